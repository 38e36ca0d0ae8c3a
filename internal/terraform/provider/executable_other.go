//go:build !darwin && !windows

package provider

import "strconv"

// executableOf returns a path to a process's program. It exists on Linux.
func executableOf(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/exe" }
