package provider

import "golang.org/x/sys/unix"

// executableOf returns the path of a process's program, or "".
func executableOf(pid int) string {
	// The path follows a 32-bit count of the arguments.
	const countSize = 4
	arguments, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(arguments) < countSize {
		return ""
	}
	return unix.ByteSliceToString(arguments[countSize:])
}
