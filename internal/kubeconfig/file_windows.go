package kubeconfig

import (
	"context"
	"io/fs"
	"os"
	"time"
)

// waitForTurn has nothing to do: Windows does not remove a lock file that its holder has open.
func waitForTurn(context.Context, string) (end func(), exclusive bool) { return func() {}, true }

// setAccess leaves the file as it was created, open to its owner alone.
func setAccess(*os.File, fs.FileMode, fs.FileInfo) error { return nil }

// rename tries for a second, because it fails while a reader or a virus scanner has the file open.
func rename(from, to string) (err error) {
	for range 20 {
		if err = os.Rename(from, to); err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}
