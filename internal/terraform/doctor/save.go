package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig/edit"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// changeSet holds the files to change, by their paths.
type changeSet map[string]changedFile

// changedFile has the content that was examined, and the new content.
type changedFile struct{ old, updated []byte }

func (s changeSet) add(cfg *config.Config, contents map[string][]byte) {
	for _, m := range cfg.Modules {
		for _, file := range m.Files {
			if updated, isChanged := contents[file.Path]; isChanged {
				s[file.Path] = changedFile{file.Data, updated}
			}
		}
	}
}

// save changes all the files or none. Each keeps its mode and its owner.
func (s changeSet) save(ctx context.Context) error {
	_, release := host.HoldSignals(ctx)
	defer release()
	paths := slices.Sorted(maps.Keys(s))
	for _, path := range paths {
		if err := s[path].check(path); err != nil {
			return notSaved(path, err)
		}
	}
	for i, path := range paths {
		if err := edit.Replace(path, s[path].updated); err != nil {
			for _, done := range paths[:i] {
				if undoErr := edit.Replace(done, s[done].old); undoErr != nil {
					return fmt.Errorf("cannot write %s (%w), nor restore %s: %w", path, err,
						done, undoErr)
				}
			}
			return notSaved(path, err)
		}
	}
	return nil
}

func notSaved(path string, err error) error {
	return credential.Errorf(credential.Malformed, "no file was changed, because %s cannot be written: %w", path, err)
}

func (f changedFile) check(path string) error {
	now, err := config.ReadRegular(path)
	switch {
	case err != nil:
		return err
	case !bytes.Equal(now, f.old):
		return errors.New("it changed while doctor ran")
	}
	// The root user could write a read-only file, but its owner made it read-only on purpose.
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o200 == 0 {
		return errors.New("it is read-only")
	}
	return nil
}
