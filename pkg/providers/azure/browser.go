package azure

import (
	"errors"
	"os/exec"
	"runtime"
	"strings"
)

// openBrowser replaces MSAL's opener. That one waits for the program, which may run as long as the browser, and lets
// the program write to stdout, which is reserved for the credential.
func openBrowser(address string) error {
	// The address comes from the authority, and an opener would also run a file.
	if !strings.HasPrefix(address, "https://") {
		return errors.New("the address is not https")
	}
	openers := [][]string{{"xdg-open"}, {"wslview"}, {"x-www-browser"}}
	switch runtime.GOOS {
	case "darwin":
		openers = [][]string{{"open"}}
	case "windows":
		openers = [][]string{{"rundll32", "url.dll,FileProtocolHandler"}}
	}
	for _, opener := range openers {
		cmd := exec.Command(opener[0], append(opener[1:], address)...)
		if cmd.Start() == nil {
			go func() { _ = cmd.Wait() }()
			return nil
		}
	}
	return errors.New("no program to open a browser is on PATH")
}
