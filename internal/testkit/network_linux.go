package testkit

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// holderVariable makes the test binary the process that holds a Network's namespaces. Its value is a folder.
const holderVariable = "KUBETOKEN_TEST_NAMESPACE"

func init() {
	if folder := os.Getenv(holderVariable); folder != "" {
		if err := holdNamespace(folder); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(0)
	}
}

// holdNamespace sets the namespaces up. It then answers each byte on descriptor 3
// with a new socket, which stays in the namespace whichever process uses it.
func holdNamespace(folder string) error {
	err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	if err != nil {
		return err
	}
	for _, name := range namespaceFiles {
		err = errors.Join(err, unix.Mount(filepath.Join(folder, name), "/etc/"+name, "", unix.MS_BIND, ""))
	}
	loopback := must(unix.NewIfreq("lo"))
	loopback.SetUint16(unix.IFF_UP)
	socket := func() int { return must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)) }
	err = errors.Join(err, unix.IoctlIfreq(socket(), unix.SIOCSIFFLAGS, loopback))
	for request := make([]byte, 1); err == nil; {
		if n, err := unix.Read(3, request); n <= 0 && !errors.Is(err, unix.EINTR) {
			return nil
		} else if n == 1 {
			fd := socket()
			_ = unix.Sendmsg(3, request, unix.UnixRights(fd), nil, 0)
			_ = unix.Close(fd)
		}
	}
	return err
}

type namespace struct {
	pid     int
	mu      sync.Mutex
	control *net.UnixConn
}

// startNamespace needs no privilege, and gives an ordinary user inside even to root.
func startNamespace(s *Sandbox) (*namespace, error) {
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	ours, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer ours.Close()
	var output bytes.Buffer
	cmd := exec.Command(must(os.Executable()))
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = []string{holderVariable + "=" + s.Home}, []*os.File{theirs}, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: namespaceUser, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: namespaceUser, HostID: os.Getgid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN},
	}
	err := cmd.Start()
	_ = theirs.Close()
	if err != nil {
		return nil, err
	}
	n := &namespace{pid: cmd.Process.Pid, control: must(net.FileConn(ours)).(*net.UnixConn)}
	end := sync.OnceFunc(func() {
		_ = n.control.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.t.Cleanup(end)
	first, err := n.socket()
	if err != nil {
		end()
		return nil, fmt.Errorf("%w %s", err, &output)
	}
	return n, first.Close()
}

func (n *namespace) socket() (*os.File, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	rights := make([]byte, unix.CmsgSpace(4))
	if _, err := n.control.Write([]byte{0}); err != nil {
		return nil, err
	}
	if _, _, _, _, err := n.control.ReadMsgUnix(make([]byte, 1), rights); err != nil {
		return nil, err
	}
	fds := must(unix.ParseUnixRights(&must(unix.ParseSocketControlMessage(rights))[0]))
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

func loopbackPort(port string) *unix.SockaddrInet4 {
	return &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: must(strconv.Atoi(port))}
}

func (n *namespace) dial(port string) (net.Conn, error) {
	socket, err := n.socket()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if err := unix.Connect(int(socket.Fd()), loopbackPort(port)); err != nil {
		return nil, err
	}
	return net.FileConn(socket)
}

func (n *namespace) listen(port string) (net.Listener, error) {
	socket, err := n.socket()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	fd := int(socket.Fd())
	if err := errors.Join(unix.Bind(fd, loopbackPort(port)), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		return nil, err
	}
	return net.FileListener(socket)
}
