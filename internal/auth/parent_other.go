//go:build !windows

package auth

import "os"

func parentID() int { return os.Getppid() }
