package convert

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/kubetoken/kubetoken/internal/compat"
)

// commandInPlaceOf returns an absolute path if the old command was a path too. Desktop clients often run with a short
// PATH, where they would not find a bare kubetoken.
func (c Converter) commandInPlaceOf(old string) string {
	// LookPath keeps a package manager's link, which outlives an upgrade.
	if path, err := exec.LookPath(c.Command); err == nil && filepath.IsAbs(path) && strings.ContainsAny(old, `/\`) {
		return path
	}
	return c.Command
}

// isShellLine reports whether a command also holds variables or arguments, which may be secrets.
// A space alone does not count, because folder names can have spaces.
func isShellLine(command string) bool {
	words := strings.Fields(command)
	if len(words) > 1 && !strings.ContainsAny(words[0], `/\`) {
		return true
	}
	for _, word := range words[min(len(words), 1):] {
		// A dash alone is part of a folder's name, as in "OneDrive - Contoso".
		if word != "-" && strings.ContainsAny(word[:1], `-/~.$`) {
			return true
		}
	}
	return strings.ContainsAny(command, "=;|") || strings.ContainsFunc(command, unicode.IsControl)
}

// programName quotes a command's last part only if it looks like a program's name, and not like a pasted token.
func programName(command string) string {
	const longest = 32
	name := compat.Program(command)
	if len(name) > longest || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-_.") != "" {
		return "its command"
	}
	return strconv.Quote(name)
}

// shownCommand leaves out folders whose names have spaces, which could also be arguments.
func shownCommand(command string) string {
	if folder := strings.LastIndexAny(command, `/\`); strings.Contains(command[:max(folder, 0)], " ") {
		return "..." + command[folder:]
	}
	return command
}
