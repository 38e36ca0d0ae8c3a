//go:build cloudproviders && linux

// Package cloudproviders runs examples/eks, examples/aks and examples/gke with the real aws, azurerm and google
// providers, against loopback stand-ins for the clouds' management APIs. `make test-providers` runs it.
package cloudproviders

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const isolatedVariable = "KUBETOKEN_TEST_ISOLATED"

// TestMain runs the tests in a network namespace that has only loopback. The clouds' providers are not built with
// the dial guard, and some of their clients ignore the sandbox's proxy. Here such a dial cannot leave the machine,
// and the kernel counts it.
func TestMain(m *testing.M) {
	run := func() error { return runGuarded(m) }
	if os.Getenv(isolatedVariable) == "" {
		run = rerunInNamespace
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func rerunInNamespace() error {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"=true"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("these tests need permission to create user and network namespaces: %w", err)
	}
	return cmd.Wait()
}

func runGuarded(m *testing.M) error {
	// Loopback is still down, so a dial to it has no route either. That shows that the count works.
	_, _ = net.Dial("tcp", "127.0.0.1:1")
	before := strayDials()
	if before == 0 {
		return errors.New("the kernel did not count a dial that has no route, so the guard would not work")
	}
	if err := enableLoopback(); err != nil {
		return fmt.Errorf("cannot enable loopback in the network namespace: %w", err)
	}
	// The providers wait between their polls: the aws provider up to a minute before it deletes a cluster.
	testkit.CommandLimit = 20 * time.Minute
	code := m.Run()
	if stray := strayDials() - before; stray > 0 {
		return fmt.Errorf("%d dials or DNS queries tried to leave loopback; `strace -f -e connect` shows them", stray)
	}
	if code != 0 {
		return errors.New("the tests failed")
	}
	return nil
}

func enableLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// strayDials counts this namespace's packets that had no route, and its UDP packets that had no listener. The
// latter are DNS queries on a machine whose resolver is on loopback.
func strayDials() (count int) {
	add := func(number string) {
		n, _ := strconv.Atoi(number)
		count += n
	}
	// Each protocol has a line of names, and then a line of numbers.
	ipv4, _ := os.ReadFile("/proc/self/net/snmp")
	for pair := range slices.Chunk(strings.Split(strings.TrimSpace(string(ipv4)), "\n"), 2) {
		for i, name := range strings.Fields(pair[0]) {
			if name == "OutNoRoutes" || name == "NoPorts" {
				add(strings.Fields(pair[1])[i])
			}
		}
	}
	ipv6, _ := os.ReadFile("/proc/self/net/snmp6")
	for pair := range slices.Chunk(strings.Fields(string(ipv6)), 2) {
		if pair[0] == "Ip6OutNoRoutes" || pair[0] == "Udp6NoPorts" {
			add(pair[1])
		}
	}
	return count
}
