//go:build unix

package edit

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func appending(text string) func([]byte) ([]byte, error) {
	return func(old []byte) ([]byte, error) { return append(old, text...), nil }
}

// TestMain doubles as a writer in a process of its own.
func TestMain(m *testing.M) {
	path, line := os.Getenv("UPDATE_PATH"), os.Getenv("UPDATE_LINE")
	if path == "" {
		os.Exit(m.Run())
	}
	err := Update(context.Background(), path, func(old []byte) ([]byte, error) {
		if line == "" {
			fmt.Println("holding")
			_, _ = io.ReadAll(os.Stdin)
			line = "#held"
		}
		return appending(line + "\n")(old)
	})
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func writer(t *testing.T, path, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = []string{"UPDATE_PATH=" + path, "UPDATE_LINE=" + line}
	return cmd
}

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(data)
}

func stat(t *testing.T, path string) os.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	testkit.Must(t, err)
	return info
}

func requireAlone(t *testing.T, path string) {
	t.Helper()
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v (%v)", entries, err)
	}
}

func TestParallelUpdatesLoseNothing(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "new", "config")
	var writers sync.WaitGroup
	for i := range 32 {
		writers.Go(func() {
			if out, err := writer(t, path, fmt.Sprint("# line ", i)).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	writers.Wait()
	if lines := slices.Compact(slices.Sorted(strings.Lines(contents(t, path)))); len(lines) != 32 {
		t.Errorf("%d lines are left of 32", len(lines))
	}
	if mode := stat(t, path).Mode(); mode != 0o600 {
		t.Errorf("a new file has mode %v", mode)
	}
	requireAlone(t, path)
}

// hold returns a writer that has the lock, and keeps it until its input is closed.
func hold(t *testing.T, path string) (*exec.Cmd, io.Closer) {
	holder := writer(t, path, "")
	in, err := holder.StdinPipe()
	testkit.Must(t, err)
	out, err := holder.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, holder.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	testkit.Must(t, err)
	return holder, in
}

func TestASignalLeavesNoLock(t *testing.T) {
	t.Parallel()
	for _, ending := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		// A shell's background job, or nohup, passes the ignoring of a signal on to the writer.
		if signal.Ignored(ending) {
			continue
		}
		path := filepath.Join(t.TempDir(), "config")
		holder, in := hold(t, path)
		testkit.Must(t, holder.Process.Signal(ending))
		// If the signal came after the writer's end, the test would show nothing.
		time.Sleep(300 * time.Millisecond)
		testkit.Must(t, in.Close())
		_ = holder.Wait()
		// On SIGQUIT, a Go program prints its stacks and exits with 2.
		status := holder.ProcessState.Sys().(syscall.WaitStatus)
		if quit := ending == syscall.SIGQUIT && status.ExitStatus() == 2; !quit && status.Signal() != ending {
			t.Errorf("after %s the writer ended with %s", ending, holder.ProcessState)
		}
		if got := contents(t, path); got != "#held\n" {
			t.Errorf("after %s the file holds %q", ending, got)
		}
		requireAlone(t, path)
	}
}

func TestAKilledHolderDoesNotBlockForGood(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "config")
	testkit.Must(t, os.WriteFile(path, []byte("#old\n"), 0o600))
	holder, _ := hold(t, path)

	// However old its lock file, a holder that lives is waited for.
	past := time.Now().Add(-time.Hour)
	testkit.Must(t, os.Chtimes(path+".lock", past, past))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := Update(ctx, path, appending("too soon\n")); credential.KindOf(err) != credential.Unavailable {
		t.Fatalf("beside a living holder: %v", err)
	}

	testkit.Must(t, holder.Process.Kill())
	_ = holder.Wait()
	testkit.Must(t, Update(t.Context(), path, appending("#new\n")))
	if got := contents(t, path); got != "#old\n#new\n" {
		t.Errorf("got %q", got)
	}
	requireAlone(t, path)
}

func TestKubectlAndUpdateExcludeEachOther(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t)
	target, link := s.Write("dotfiles/config", "kind: Config\napiVersion: v1\n"), s.Path("config")
	testkit.Must(t, os.Symlink(target, link))
	testkit.Must(t, Update(t.Context(), link, func(old []byte) ([]byte, error) {
		for _, path := range []string{link, target} {
			s.Run("kubectl", "--kubeconfig", path, "config", "set-context", "x").Exit(1, "config.lock")
		}
		return old, nil
	}))
	s.Run("kubectl", "--kubeconfig", link, "config", "set-context", "x").OK()

	for _, locked := range []string{link, target} {
		testkit.Must(t, os.WriteFile(locked+".lock", nil, 0))
		// A slow holder's lock looks like this, and so does any on a file server whose clock is behind.
		past := time.Now().Add(-time.Hour)
		testkit.Must(t, os.Chtimes(locked+".lock", past, past))
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if err := Update(ctx, link, appending("#")); credential.KindOf(err) != credential.Unavailable {
			t.Errorf("while kubectl holds %s: %v", locked, err)
		}
		cancel()
		testkit.Must(t, os.Remove(locked+".lock"))
	}

	testkit.Must(t, os.WriteFile(target+".lock", []byte("kubetoken on another machine\n"), 0o600))
	if err := Update(t.Context(), target, appending("#")); !strings.Contains(credential.HintOf(err),
		"remove "+target+".lock") {
		t.Errorf("while another machine holds the lock: %v", err)
	}
}

func TestUpdateKeepsModeOwnerAndLinks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	target, link := filepath.Join(dir, "real", "config"), filepath.Join(dir, "link")
	testkit.Must(t, os.Symlink("real/config", filepath.Join(dir, "middle")))
	testkit.Must(t, os.Symlink("middle", link))
	testkit.Must(t, Update(t.Context(), link, appending("#a")))
	testkit.Must(t, os.Chmod(target, 0o664))
	if os.Geteuid() == 0 {
		testkit.Must(t, os.Chown(target, 1234, 5678))
	}
	before := stat(t, target).Sys().(*syscall.Stat_t)
	testkit.Must(t, Update(t.Context(), link, appending("b")))
	after := stat(t, target).Sys().(*syscall.Stat_t)
	if contents(t, target) != "#ab" || stat(t, link).Mode()&os.ModeSymlink == 0 || after.Mode != before.Mode ||
		after.Uid != before.Uid || after.Gid != before.Gid {
		t.Errorf("from %+v to %+v with %q", before, after, contents(t, target))
	}
}

func TestUpdateLeavesTheFileAloneUnlessItChanges(t *testing.T) {
	t.Parallel()
	path, refusal := filepath.Join(t.TempDir(), "config"), errors.New("no")
	testkit.Must(t, os.WriteFile(path, []byte("#old"), 0o600))
	before := stat(t, path)
	testkit.Must(t, Update(t.Context(), path, appending("")))
	if err := Update(t.Context(), path, func([]byte) ([]byte, error) {
		return []byte("new"), refusal
	}); !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
	if err := Update(t.Context(), path, appending("\nusers: 1")); credential.KindOf(err) != credential.Malformed {
		t.Errorf("a result that is no kubeconfig: %v", err)
	}
	if os.Geteuid() != 0 {
		testkit.Must(t, os.Chmod(path, 0o400))
		if err := Update(t.Context(), path, appending("new")); !errors.Is(err, os.ErrPermission) {
			t.Errorf("a read-only file: %v", err)
		}
	}
	if !os.SameFile(before, stat(t, path)) || contents(t, path) != "#old" {
		t.Error("the file was replaced")
	}
	requireAlone(t, path)
}

func TestUpdateRefusesWhatIsNoKubeconfigFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fifo, huge := filepath.Join(dir, "fifo"), filepath.Join(dir, "huge")
	testkit.Must(t, syscall.Mkfifo(fifo, 0o600))
	testkit.Must(t, os.WriteFile(huge, nil, 0o600))
	testkit.Must(t, os.Truncate(huge, kubeconfig.MaxSize+1))
	for _, path := range []string{dir, fifo, huge} {
		if err := Update(t.Context(), path, appending("x")); credential.KindOf(err) != credential.Malformed {
			t.Errorf("%s: %v", path, err)
		}
	}
}
