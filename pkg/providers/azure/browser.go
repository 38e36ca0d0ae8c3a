package azure

import (
	"errors"
	"os/exec"
	"runtime"
	"strings"
)

// openBrowser does not wait, since some openers last as long as the browser, and gives them no
// stdout, which is the credential's. MSAL's own opener does both.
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
	return errors.New("no program to open one is on PATH")
}
