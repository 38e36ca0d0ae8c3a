package broker

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// detach keeps the broker from the caller's console and its Ctrl-C. Go passes on
// only the three standard handles, so no other pipe is inherited.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}

// hideWindow keeps a child of the broker, which has no console, from opening one.
func hideWindow(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
}
