package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var currentUser = sync.OnceValues(func() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	return user.User.Sid, nil
})

// ownerOnly is the counterpart of modes 0600 and 0700: a protected access list,
// so that nothing is inherited from the parent folder.
func ownerOnly() (*windows.SecurityAttributes, error) {
	user, err := currentUser()
	if err != nil {
		return nil, err
	}
	descriptor, err := windows.SecurityDescriptorFromString(fmt.Sprintf("O:%[1]sD:P(A;OICI;FA;;;%[1]s)", user))
	if err != nil {
		return nil, err
	}
	attributes := &windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	return attributes, nil
}

func mkdir(dir string) error {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return err
	}
	attributes, err := ownerOnly()
	if err != nil {
		return err
	}
	if err := windows.CreateDirectory(name, attributes); err != nil {
		return &fs.PathError{Op: "mkdir", Path: dir, Err: err}
	}
	return nil
}

func open(path string, flag int) (*os.File, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	attributes, err := ownerOnly()
	if err != nil {
		return nil, err
	}
	access := uint32(windows.GENERIC_READ)
	switch {
	case flag&os.O_APPEND != 0:
		access |= windows.FILE_APPEND_DATA
	case flag&(os.O_WRONLY|os.O_RDWR) != 0:
		access |= windows.GENERIC_WRITE
	}
	disposition := uint32(windows.OPEN_EXISTING)
	switch {
	case flag&os.O_EXCL != 0:
		disposition = windows.CREATE_NEW
	case flag&os.O_CREATE != 0:
		disposition = windows.OPEN_ALWAYS
	}
	// Sharing deletion lets a writer rename over a file that is being read.
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	const options = windows.FILE_FLAG_OPEN_REPARSE_POINT | windows.FILE_FLAG_BACKUP_SEMANTICS
	handle, err := windows.CreateFile(name, access, share, attributes, disposition, options, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// Rename works within one folder. os.Rename cannot replace a file that another process has open. os.Root can, unless
// that process denies deletion, as a virus scanner does. Such a process gets a second to finish.
func Rename(from, to string) error {
	dir, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer dir.Close()
	for range 50 {
		err := dir.Rename(filepath.Base(from), filepath.Base(to))
		if err == nil {
			return nil
		}
		if !errors.Is(err, windows.ERROR_SHARING_VIOLATION) && !errors.Is(err, windows.ERROR_ACCESS_DENIED) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	// A file server may support only this older kind of rename.
	return os.Rename(from, to)
}

// CheckPrivateDir fails unless dir is a real folder that only this user can change.
func CheckPrivateDir(dir string) error {
	f, err := open(dir, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return check(f, windows.FILE_ATTRIBUTE_DIRECTORY)
}

func checkFile(f *os.File) error { return check(f, 0) }

func check(f *os.File, wantType uint32) error {
	handle := windows.Handle(f.Fd())
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(handle, &info); err != nil {
		return err
	}
	if info.FileAttributes&(windows.FILE_ATTRIBUTE_DIRECTORY|windows.FILE_ATTRIBUTE_REPARSE_POINT) != wantType {
		return fmt.Errorf("%s is a link or the wrong kind of file", f.Name())
	}
	descriptor, err := windows.GetSecurityInfo(handle, windows.SE_FILE_OBJECT,
		windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return err
	}
	if owner, _, err := descriptor.Owner(); err != nil || !trusted(owner) {
		return fmt.Errorf("%s belongs to another user", f.Name())
	}
	list, _, err := descriptor.DACL()
	if err != nil || list == nil {
		return fmt.Errorf("%s is open to other users", f.Name())
	}
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(list, i, &entry); err != nil {
			return err
		}
		if admitsOthers(entry) {
			return fmt.Errorf("%s is open to other users", f.Name())
		}
	}
	return nil
}

// admitsOthers treats unusual access entries, such as conditional ones, as giving access to others.
func admitsOthers(entry *windows.ACCESS_ALLOWED_ACE) bool {
	if entry.Header.AceType == windows.ACCESS_DENIED_ACE_TYPE || entry.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0 {
		return false
	}
	return entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE ||
		!trusted((*windows.SID)(unsafe.Pointer(&entry.SidStart)))
}

// trusted accepts the system account and administrators. Like root, they can read any file anyway.
func trusted(sid *windows.SID) bool {
	user, err := currentUser()
	return err == nil && sid != nil && (sid.Equals(user) ||
		sid.IsWellKnown(windows.WinLocalSystemSid) || sid.IsWellKnown(windows.WinBuiltinAdministratorsSid))
}
