package broker

import (
	"bytes"
	"fmt"
	"os"
	"syscall"

	"github.com/kubetoken/kubetoken/internal/host"
)

// thisView differs in a container, in a chroot and on another machine.
func thisView() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	var root syscall.Stat_t
	_ = syscall.Stat("/", &root)
	return fmt.Sprintf("linux %s %s %d:%d", bytes.TrimSpace(boot), mounts, root.Dev, root.Ino)
}

// thisExecutable can be run even after its file was deleted.
func thisExecutable() (string, error) { return "/proc/self/exe", nil }

// restartWithoutTrustedCAs is for a broker that was started by hand. Go takes the system's CAs from two variables,
// and only a caller's own environment may decide which CAs are trusted for its cluster.
func restartWithoutTrustedCAs() error {
	own := host.ProcessEnvironment()
	clean := own.Without("SSL_CERT_FILE", "SSL_CERT_DIR")
	if clean.Equal(own) {
		return nil
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(executable, os.Args, clean.List())
}
