package host

import (
	"errors"
	"runtime"
	"strings"
)

var errUnclosed = errors.New("has a quote or a backslash that is never closed")

// SplitWords splits a command line into its arguments by this system's rules for quotes. It expands nothing.
// Its error completes a sentence that starts with the name of the setting.
func SplitWords(line string) ([]string, error) {
	if runtime.GOOS == "windows" {
		return splitWindows(line)
	}
	return SplitPOSIX(line)
}

// words collects a command line's arguments. An argument may be empty, if quoted.
type words struct {
	done    []string
	current strings.Builder
	started bool
}

func (w *words) add(text string) {
	w.current.WriteString(text)
	w.started = true
}

func (w *words) end() []string {
	if w.started {
		w.done = append(w.done, w.current.String())
		w.current.Reset()
		w.started = false
	}
	return w.done
}

// SplitPOSIX honours a shell's quotes and backslashes, and expands nothing.
func SplitPOSIX(line string) ([]string, error) {
	var w words
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(line) {
				return nil, errUnclosed
			}
			if quote == '"' && line[i] != '"' && line[i] != '\\' {
				w.add(`\`)
			}
			w.add(line[i : i+1])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
			w.add("")
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			w.end()
		default:
			w.add(line[i : i+1])
		}
	}
	if quote != 0 {
		return nil, errUnclosed
	}
	return w.end(), nil
}

// splitWindows follows the C runtime, where backslashes are special only before a double quote.
func splitWindows(line string) ([]string, error) {
	var w words
	quoted := false
	for line != "" {
		rest := strings.TrimLeft(line, `\`)
		slashes, taken := len(line)-len(rest), 1
		switch {
		case strings.HasPrefix(rest, `"`):
			w.add(line[:slashes/2] + rest[:slashes%2])
			quoted = quoted != (slashes%2 == 0)
			taken += slashes
		case slashes > 0:
			w.add(line[:slashes])
			taken = slashes
		case !quoted && (line[0] == ' ' || line[0] == '\t'):
			w.end()
		default:
			w.add(line[:1])
		}
		line = line[taken:]
	}
	if quoted {
		return nil, errUnclosed
	}
	return w.end(), nil
}
