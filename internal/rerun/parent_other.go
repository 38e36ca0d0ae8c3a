//go:build !windows

package rerun

import "os"

func parentID() int { return os.Getppid() }
