package auth

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// parentID asks about this process alone; os.Getppid lists every process on the machine.
func parentID() int {
	var info windows.PROCESS_BASIC_INFORMATION
	if windows.NtQueryInformationProcess(windows.CurrentProcess(), windows.ProcessBasicInformation,
		unsafe.Pointer(&info), uint32(unsafe.Sizeof(info)), nil) != nil {
		return os.Getppid()
	}
	return int(info.InheritedFromUniqueProcessId)
}
