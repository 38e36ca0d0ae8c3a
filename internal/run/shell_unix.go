//go:build unix

package run

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

var shells = []string{"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh", "nu", "elvish", "xonsh"}

const (
	environmentFollows = "kubetoken-environment"
	guardHint          = `skip that line when ` + runVariable + ` is set, as in: [ -n "$` + runVariable + `" ] || `
)

// checkStartUpFiles refuses a shell whose start-up files would lead its commands to
// another cluster. To find out, it starts the shell once to print its environment.
func checkStartUpFiles(cmd *exec.Cmd, timeout time.Duration) error {
	shell := filepath.Base(cmd.Path)
	if !slices.Contains(shells, shell) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	options := startUpOptions(cmd.Args[1:], term.IsTerminal(int(os.Stdin.Fd())))
	trial := exec.CommandContext(ctx, cmd.Path, append(options, "-c", "echo "+environmentFollows+"; /usr/bin/env")...)
	// In a session of its own it cannot take the terminal. An agent that it starts may keep the pipe open.
	trial.Env, trial.SysProcAttr, trial.WaitDelay = cmd.Env, &syscall.SysProcAttr{Setsid: true}, time.Second
	output, _ := trial.Output()
	_, printed, started := strings.Cut(string(output), environmentFollows+"\n")
	if !started {
		return credential.Errorf(credential.Usage, "cannot tell which cluster %s would reach: its start-up files "+
			"exit, wait or start another program, such as tmux", shell).WithHint("%s", guardHint+"exec tmux")
	}
	var none host.Environment
	if name := changedVariable(none.With(cmd.Env...), none.With(strings.Split(printed, "\n")...)); name != "" {
		return credential.Errorf(credential.Usage, "the start-up files of %s change %s, so its commands "+
			"could reach another cluster", shell, name).WithHint("%s", guardHint+"export "+name+"=…")
	}
	return nil
}

// startUpOptions returns those of a shell's arguments that decide which start-up files it reads.
func startUpOptions(args []string, hasTerminal bool) (options []string) {
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		switch option := args[0]; {
		case (option == "--rcfile" || option == "--init-file") && len(args) > 1:
			options, args = append(options, args[:2]...), args[1:]
		case option == "--login" || option == "--interactive" || strings.HasPrefix(option, "--no"):
			options = append(options, option)
		case !strings.HasPrefix(option, "--"):
			for _, letter := range "fil" {
				if strings.ContainsRune(option, letter) {
					options = append(options, "-"+string(letter))
				}
			}
			// The name of a shell option follows, as in -euo pipefail.
			if strings.HasSuffix(strings.ToLower(option), "o") && len(args) > 1 {
				args = args[1:]
			}
		}
	}
	if len(args) == 0 && hasTerminal {
		options = append(options, "-i")
	}
	return options
}

// changedVariable returns the first controlled variable that differs, or "".
func changedVariable(before, after host.Environment) string {
	for _, name := range controlled {
		was, is := before.Get(name), after.Get(name)
		// In a list of kubeconfigs the first one decides.
		if is != was && (name != "KUBECONFIG" || !strings.HasPrefix(is, was+":")) {
			return name
		}
	}
	return ""
}
