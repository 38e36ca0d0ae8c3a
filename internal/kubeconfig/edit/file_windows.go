package edit

import (
	"context"
	"io/fs"
	"os"

	"github.com/kubetoken/kubetoken/internal/host"
)

// lockFolder has nothing to do: Windows does not remove a lock file that its holder has open.
func lockFolder(context.Context, string) (end func(), exclusive bool) { return func() {}, true }

// setAccess leaves the file as it was created, open to its owner alone.
func setAccess(*os.File, fs.FileMode, fs.FileInfo) error { return nil }

func rename(from, to string) error { return host.Rename(from, to) }
