package host

import (
	"os"
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

// processTree is a child process and its descendants, in a job object. Until release is called, they are killed when
// this process ends for any reason. A program may ask to leave the job, as the broker or a browser does.
type processTree struct {
	cmd *exec.Cmd
	job windows.Handle
}

// newProcessTree works without a job if it cannot create one. Only the child itself can then be stopped.
func newProcessTree(cmd *exec.Cmd) *processTree {
	tree := &processTree{cmd: cmd}
	tree.job, _ = windows.CreateJobObject(nil, nil)
	tree.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
	return tree
}

func (t *processTree) limit(flags uint32) {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	// The system call takes the address as a number, which Go would not update if the stack moved.
	var pinner runtime.Pinner
	pinner.Pin(&limits)
	defer pinner.Unpin()
	_, _ = windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
}

// start adds the child to the job while the child is still loading, because os/exec cannot start it inside a job.
func (t *processTree) start() error {
	if err := t.cmd.Start(); err != nil {
		return err
	}
	_ = t.cmd.Process.WithHandle(func(process uintptr) {
		_ = windows.AssignProcessToJobObject(t.job, windows.Handle(process))
	})
	return nil
}

// release leaves any remaining descendants running.
func (t *processTree) release() {
	t.limit(0)
	_ = windows.CloseHandle(t.job)
}

func (t *processTree) end() {
	_ = windows.TerminateJobObject(t.job, 1)
	_ = t.cmd.Process.Kill()
}

// EndBy exits with the status of a Windows program that does not handle Ctrl-C.
func EndBy(os.Signal) { windows.ExitProcess(uint32(windows.STATUS_CONTROL_C_EXIT)) }
