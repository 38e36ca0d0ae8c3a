//go:build wine

package host

import _ "unsafe" // for linkname

// Wine 8 lacks the system call behind os.RemoveAll, and reports that with an error that Go does not recognise. So tests
// under Wine make Go use its fallback for older versions of Windows.
//
//go:linkname useOlderDelete internal/syscall/windows.TestDeleteatFallback
var useOlderDelete bool

func init() { useOlderDelete = true }
