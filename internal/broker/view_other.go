//go:build !linux

package broker

import (
	"os"
	"runtime"
)

// thisView is the same for every process here. A container on such a machine runs Linux.
func thisView() string { return runtime.GOOS }

// restartWithoutTrustedCAs has nothing to do on macOS and Windows, where no variable changes the system's CAs.
func restartWithoutTrustedCAs() error { return nil }

func thisExecutable() (string, error) { return os.Executable() }
