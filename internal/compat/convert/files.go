package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/kubeconfig/edit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Paths finds the files as kubectl does, which skips those in KUBECONFIG that do not exist.
func Paths(flag string) ([]string, error) {
	listed, err := kubeconfig.Listed(flag)
	if err != nil {
		return nil, err
	}
	var named, paths []string
	var seen []fs.FileInfo
	for _, path := range listed {
		path, err := host.ExpandPath(path)
		if credential.KindOf(err) == credential.NoCredentials {
			err = credential.Errorf(credential.Usage, "%w", err).WithHint("name the file with --kubeconfig")
		}
		if err != nil {
			return nil, err
		}
		named = append(named, path)
		info, err := os.Stat(path)
		repeated := err == nil && slices.ContainsFunc(seen, func(other fs.FileInfo) bool {
			return os.SameFile(info, other)
		})
		// Scripts put the null device in KUBECONFIG to stand for an empty file.
		if !errors.Is(err, fs.ErrNotExist) && !repeated && path != os.DevNull {
			paths, seen = append(paths, path), append(seen, info)
		}
	}
	if len(paths) == 0 {
		return nil, credential.Errorf(credential.Usage, "there is no kubeconfig at %s", strings.Join(named, " or ")).
			WithHint("name one file with --kubeconfig, or several in KUBECONFIG")
	}
	return paths, nil
}

// Preview converts a file, and changes nothing on disk.
func (c Converter) Preview(path string) (Result, error) {
	data, err := edit.Read(path)
	if err != nil {
		return Result{}, credential.Errorf(credential.Malformed, "cannot read the kubeconfig: %w", err)
	}
	result, err := c.Convert(data)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

// Apply reads the file again under the lock, converts it, and keeps a backup if it changes.
func (c Converter) Apply(ctx context.Context, path string) (result Result, backup string, err error) {
	backup, err = edit.UpdateWithBackup(ctx, path, func(old []byte) (_ []byte, backUp bool, err error) {
		result, err = c.Convert(old)
		return result.Data, len(result.Moved) > 0, err
	})
	if err != nil {
		return Result{}, "", fmt.Errorf("%s is unchanged: %w", path, err)
	}
	return result, backup, nil
}
