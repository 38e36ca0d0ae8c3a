//go:build unix

package tunnel_test

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestCommandWithRealSSH(t *testing.T) {
	s, home := newSSHScene(t), testkit.NewSandbox(t)
	route := "command:" + testkit.Tool(t, "ssh") + " -F " + s.ClientConfig(home) + " -W %h:%p bastion"
	home.Enter()
	via := open(t, route, tunnel.Options{})
	testkit.Must(t, echo(connect(t, via, s.private), 1<<20))
	s.Authorize()
	requireFailure(t, exchange(via, s.private), credential.Unavailable, "exit status 255", "Permission denied")
	via.Close()
	testkit.Eventually(t, "the end of ssh", func() bool { return s.Open() == 0 })
}

func TestCommandGetsWordsAndNoShell(t *testing.T) {
	t.Parallel()
	program := testkit.NewSandbox(t).Program("words", `printf '<%s>' "$@"`)
	via := open(t, "command:"+program+` %h:%p "a %h" %p %%h %C $HOME ';'`, tunnel.Options{})
	for address, want := range map[string]string{
		"api.test:443":   "<api.test:443><a api.test><443><%h><%C><$HOME><;>",
		"[fd00::1]:6443": "<[fd00::1]:6443><a fd00::1><6443><%h><%C><$HOME><;>",
	} {
		conn, err := via.Dial(t.Context(), "tcp", address)
		testkit.Must(t, err)
		if got, err := io.ReadAll(conn); string(got) != want || err != nil {
			t.Errorf("got %s, %v", got, err)
		}
	}
}

func TestOnlyAnAddressReachesTheCommand(t *testing.T) {
	t.Parallel()
	home := testkit.NewSandbox(t)
	via := open(t, "command:"+home.Program("record", ": >"+home.Path("ran"))+" %h %p", tunnel.Options{})
	for _, address := range []string{
		"-oOption=x:443", "a b:443", "a;b:443", "$(a):443", "a'b:443", "a\nb:443", "[fe80::1%a]:443", "a@b:443", ":443",
		"a:https", "a:-1", "a", "ä:443", strings.Repeat("a", 300) + ":443",
	} {
		requireFailure(t, exchange(via, address), credential.Malformed, "not a valid host name")
	}
	if _, err := os.Stat(home.Path("ran")); err == nil {
		t.Error("the command ran")
	}
}

func TestCommandFailures(t *testing.T) {
	t.Parallel()
	home := testkit.NewSandbox(t)
	try := func(program string) error {
		return exchange(open(t, "command:"+program+" --token marker-argument", tunnel.Options{}), "api.test:443")
	}
	requireFailure(t, try(home.Path("missing")), credential.Usage, "was not found")
	requireFailure(t, try(home.Program("quiet", "")), credential.Unavailable, "ended before the cluster answered")
	err := try(home.Program("loud",
		"seq 100000 >&2; echo 'sent Bearer marker-0123456789abcdef' >&2; echo 'no route' >&2; exit 3"))
	requireFailure(t, err, credential.Unavailable, "exit status 3", "no route")
	if strings.Contains(err.Error(), "marker") || len(err.Error()) > 1000 {
		t.Errorf("the error shows too much: %v", err)
	}
	testkit.Must(t, try(home.Program("warns", "echo 'WARNING: install NumPy' >&2; exec cat")))
}

func TestCloseEndsTheCommand(t *testing.T) {
	t.Parallel()
	home := testkit.NewSandbox(t)
	program := home.Program("stubborn", "trap '' TERM; echo $$ >"+home.Path("pid")+"; cat; sleep 600")
	via := open(t, "command:"+program, tunnel.Options{})
	connect(t, via, "api.test:443")
	pid, err := strconv.Atoi(strings.TrimSpace(home.Read("pid")))
	testkit.Must(t, err)
	if group, _ := syscall.Getpgid(pid); group != pid {
		t.Error("the command is in this process's group, where Ctrl-C would end it")
	}
	if via.Close(); syscall.Kill(pid, 0) == nil {
		t.Error("the command is still running")
	}
}
