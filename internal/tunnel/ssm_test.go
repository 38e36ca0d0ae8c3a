package tunnel_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestSSMSurvivesLostAndRepeatedFrames(t *testing.T) {
	t.Parallel()
	s := newSSMScene(t)
	s.SetBehaviour(aws.AgentBehaviour{Lossy: true})
	conn := connect(t, open(t, "ssm://"+instance, s.options()), s.private)
	testkit.Must(t, echo(conn, 300<<10))
	requireLogins(t, s, 1)
}

func TestSSMResumesWithFreshCredentials(t *testing.T) {
	t.Parallel()
	s := newSSMScene(t)
	var log bytes.Buffer
	// These keys come as from a cache, which replaces them only when told of a rejection.
	cached := s.cloud.Temporary("alice", time.Hour)
	options := s.optionsWith(func(ctx context.Context) aws.Keys {
		if callctx.RejectionOf(ctx).Seen {
			cached = s.cloud.Temporary("alice", time.Hour)
		}
		return cached
	})
	options.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	via := open(t, "ssm://"+instance, options)
	conn := connect(t, via, s.private)

	s.cloud.Revoke()
	s.CloseSockets()
	testkit.Must(t, echo(conn, 100))

	var closer sync.WaitGroup
	closer.Go(func() {
		time.Sleep(20 * time.Millisecond)
		s.CloseSockets()
	})
	testkit.Must(t, echo(conn, 60<<10))
	closer.Wait()
	testkit.Must(t, echo(conn, 100))
	if requireLogins(t, s, 1); s.cloud.Calls("OpenDataChannel") != 3 {
		t.Errorf("%d sockets, want 3", s.cloud.Calls("OpenDataChannel"))
	}

	via.Close()
	for _, secret := range s.cloud.Secrets() {
		if !strings.Contains(log.String(), "resuming") || strings.Contains(log.String(), secret) {
			t.Fatalf("the log lacks the resume, or holds a secret:\n%s", &log)
		}
	}
}

func TestSSMStartsAgainWhenItCannotResume(t *testing.T) {
	t.Parallel()
	s := newSSMScene(t)
	via := open(t, "ssm://"+instance, s.options())
	conn := connect(t, via, s.private)
	s.cloud.Deny("alice", "ResumeSession", "")
	s.CloseSockets()
	requireFailure(t, echo(conn, 1), credential.Unavailable, "ssm:ResumeSession")

	testkit.Eventually(t, "a new session", func() bool { return exchange(via, s.private) == nil })
	conn = connect(t, via, s.private)
	s.CloseSessions("the session reached its maximum duration")
	requireFailure(t, echo(conn, 1), credential.Unavailable, "maximum duration")
	testkit.Eventually(t, "a new session", func() bool { return exchange(via, s.private) == nil })
}

func TestSSMSessionIsEndedOneWayOrTheOther(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(ssmScene){
		"without the permission": func(s ssmScene) { s.cloud.Deny("alice", "TerminateSession", "") },
		"without the agent":      func(s ssmScene) { s.Silence() },
		"with expired keys": func(s ssmScene) {
			s.Silence()
			s.cloud.Revoke()
		},
	} {
		s := newSSMScene(t)
		via := open(t, "ssm://"+instance,
			s.optionsWith(func(context.Context) aws.Keys { return s.cloud.Temporary("alice", time.Hour) }))
		connect(t, via, s.private)
		spoil(s)
		via.Close()
		testkit.Eventually(t, "the end of the session "+name, func() bool { return s.Sessions()[0].Terminated })
	}
}

func TestSSMChoosesTheNewestOnlineInstance(t *testing.T) {
	t.Parallel()
	s := newSSMScene(t)
	tags, day := map[string]string{"Name": "bastion"}, func(n int) time.Time { return time.Unix(int64(n)*86400, 0) }
	nodes := []aws.Node{
		{ID: "i-01", Tags: tags, Launched: day(1)},
		{ID: "i-05", Tags: tags, Launched: day(5), Offline: true},
		{ID: "i-04", Tags: tags, Launched: day(4), Terminated: true},
		{ID: "i-06", Tags: map[string]string{"Name": "database"}, Launched: day(6)},
		{ID: "i-02", Tags: tags, Launched: day(2)},
		{ID: "i-03", Tags: tags, Launched: day(3)},
	}
	s.SetNodes(nodes...)
	via := open(t, "ssm://tag:Name=bastion", s.options())
	testkit.Must(t, exchange(via, s.private))

	// One online instance needs no second permission.
	s.cloud.Deny("alice", "DescribeInstanceProperties", "")
	s.SetNodes(nodes[:2]...)
	testkit.Eventually(t, "the remaining instance", func() bool { return exchange(via, s.private) == nil })
	if sessions := s.Sessions(); len(sessions) != 2 || sessions[0].Target != "i-03" || sessions[1].Target != "i-01" {
		t.Errorf("sessions: %+v", sessions)
	}
	requireFailure(t, exchange(open(t, "ssm://tag:Name=other", s.options()), s.private), credential.NotReady,
		`tag "Name"="other"`, "no instance with this tag", aws.Region)
}

func TestSSMReplacesASessionThatCannotConnect(t *testing.T) {
	t.Parallel()
	s := newSSMScene(t)
	via := open(t, "ssm://"+instance, s.options())
	working, closed := connect(t, via, s.private), "127.0.0.1:"+testkit.FreePort(t)
	for range 2 {
		requireFailure(t, exchange(via, closed), credential.Unavailable, closed, "security group")
	}
	requireLogins(t, s, 3)
	testkit.Eventually(t, "the end of the failed sessions", func() bool { return s.Open() == 1 })
	testkit.Must(t, echo(working, 100))
}

// Unreachable can make a cluster count as deleted, so a server that accepts connections must never cause it.
func TestSSMIsUnreachableOnlyIfTheAgentSaysSo(t *testing.T) {
	t.Parallel()
	s := newSSMScene(t)
	hangsUp, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer hangsUp.Close()
	go func() {
		for conn, err := hangsUp.Accept(); err == nil; conn, err = hangsUp.Accept() {
			_ = conn.Close()
		}
	}()
	via := open(t, "ssm://"+instance, s.options())
	closed := "127.0.0.1:" + testkit.FreePort(t)
	for address, want := range map[string]bool{hangsUp.Addr().String(): false, closed: true} {
		err := exchange(via, address)
		if failed, ok := errors.AsType[*tunnel.Error](err); !ok || failed.Unreachable != want {
			t.Errorf("want Unreachable to be %t for: %v", want, err)
		}
	}
}

func TestSSMFailures(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) func(ssmScene) {
		return func(s ssmScene) {
			s.Server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.WriteHeader(status)
				_, _ = w.Write([]byte(body))
			})
		}
	}
	deny := func(action string) func(ssmScene) { return func(s ssmScene) { s.cloud.Deny("alice", action, "") } }
	for _, c := range []struct {
		query string
		spoil func(ssmScene)
		kind  credential.Kind
		text  string
	}{
		{"", deny("StartSession"), credential.Denied, "on the document AWS-StartPortForwardingSessionToRemoteHost"},
		{"", deny("OpenDataChannel"), credential.Denied, "ssmmessages:OpenDataChannel"},
		{"?region=us-east-1", func(ssmScene) {}, credential.NotReady, "not connected to Session Manager in us-east-1"},
		{"", answer(400, `{"__type":"a#ThrottlingException"}`), credential.Unavailable, "with ThrottlingException"},
		{"", answer(404, "<html>"), credential.Unavailable, "not in the format of AWS"},
		{"", answer(200, `{"SessionId":"a","StreamUrl":"ftp://127.0.0.1/"}`), credential.Unavailable, "wss://"},
		{"", func(s ssmScene) {
			s.SetBehaviour(aws.AgentBehaviour{Actions: []string{"KMSEncryption"}})
		}, credential.Usage, "KMSEncryption"},
	} {
		s := newSSMScene(t)
		c.spoil(s)
		via := open(t, "ssm://"+instance+c.query, s.options())
		requireFailure(t, exchange(via, s.private), c.kind, c.text)
		via.Close()
		testkit.Eventually(t, "the end of the session: "+c.text, func() bool { return s.Open() == 0 })
	}
}
