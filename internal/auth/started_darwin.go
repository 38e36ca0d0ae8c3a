package auth

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// startTime tells apart processes that had the same id.
func startTime(pid int) string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return ""
	}
	return strconv.FormatInt(info.Proc.P_starttime.Nano(), 10)
}
