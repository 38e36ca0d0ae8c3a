package aws

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// SSM stands in for Session Manager: its API, its message service, and the agents of its instances.
// The cloud's Deny and Calls work for its actions, and for OpenDataChannel.
type SSM struct {
	Server *testkit.Server

	t     testing.TB
	cloud *Cloud
	dial  func(ctx context.Context, network, address string) (net.Conn, error)

	mu        sync.Mutex
	instances []Node
	sessions  []*agent
	down      bool
	behaviour AgentBehaviour
}

var _ testkit.Bastion = (*SSM)(nil)

// Node is a managed instance in Region.
type Node struct {
	ID       string
	Tags     map[string]string
	Launched time.Time
	// Offline is an agent that has not connected. Terminated is one that is gone, but is still listed as online.
	Offline, Terminated bool
}

// AgentBehaviour applies to sessions that start later.
type AgentBehaviour struct {
	// Lossy drops, repeats and reorders some frames in both directions.
	Lossy bool
	// AllowUnsigned admits a WebSocket without a signature, as older plugins open it.
	AllowUnsigned bool
	// Actions are requested in the handshake, beside SessionType.
	Actions []string
}

// SessionRecord is how a session was started, and whether a client has ended it.
type SessionRecord struct {
	Target, Address string
	Caller          Identity
	Terminated      bool
}

// NewSSM starts the service without instances. Agents make their connections with dial.
func NewSSM(t testing.TB, cloud *Cloud, dial func(context.Context, string, string) (net.Conn, error)) *SSM {
	s := &SSM{t: t, cloud: cloud, dial: dial}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{$}", s.serveAPI)
	mux.HandleFunc("GET /v1/data-channel/{session}", s.serveSocket)
	s.Server = testkit.NewServer(t, mux)
	t.Cleanup(s.Cut)
	return s
}

// Connect points the sandbox at the service.
func (s *SSM) Connect(sandbox *testkit.Sandbox) { sandbox.Env["AWS_ENDPOINT_URL_SSM"] = s.Server.URL }

func (s *SSM) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// SetNodes replaces the instances. Sessions of an instance that is gone end.
func (s *SSM) SetNodes(nodes ...Node) {
	defer s.lock()()
	s.instances = nodes
	for _, a := range s.sessions {
		if !s.isConnected(a.Target) {
			a.end()
		}
	}
}

// SetBehaviour changes how later sessions behave.
func (s *SSM) SetBehaviour(behaviour AgentBehaviour) {
	defer s.lock()()
	s.behaviour = behaviour
}

func (s *SSM) each(do func(*agent)) {
	unlock := s.lock()
	sessions := slices.Clone(s.sessions)
	unlock()
	for _, a := range sessions {
		do(a)
	}
}

// Cut ends the sessions, so that they cannot be resumed.
func (s *SSM) Cut() { s.each(func(a *agent) { a.end() }) }

// Silence stops the agents of the open sessions. The service keeps their sockets open.
func (s *SSM) Silence() { s.each(func(a *agent) { a.silent.Store(true) }) }

// CloseSockets does what AWS does about once an hour. The sessions can be resumed.
func (s *SSM) CloseSockets() { s.each((*agent).closeSocket) }

// CloseSessions ends the sessions with a reason, as a time limit or an administrator does.
func (s *SSM) CloseSessions(reason string) { s.each(func(a *agent) { a.closeWith(reason) }) }

// SetDown disconnects every agent, until it is called with false.
func (s *SSM) SetDown(down bool) {
	unlock := s.lock()
	s.down = down
	unlock()
	if down {
		s.Cut()
	}
}

// Sessions returns all sessions so far, the oldest first.
func (s *SSM) Sessions() []SessionRecord {
	defer s.lock()()
	var records []SessionRecord
	for _, a := range s.sessions {
		records = append(records, SessionRecord{a.Target, a.address, a.caller, a.terminated.Load()})
	}
	return records
}

// Logins counts the sessions so far.
func (s *SSM) Logins() int { return len(s.Sessions()) }

// Open counts the sessions that have not ended. As in AWS, losing its socket does not end a session.
func (s *SSM) Open() (count int) {
	s.each(func(a *agent) {
		if a.ctx.Err() == nil {
			count++
		}
	})
	return count
}

// authorize checks the signature and the caller's permission.
func (s *SSM) authorize(r *http.Request, body []byte, service, action string) (Identity, *fault) {
	c := s.cloud
	defer c.lock()()
	c.calls[action]++
	caller, failed := c.authenticate(r, body, service)
	if failed != nil {
		return Identity{}, &fault{http.StatusBadRequest, map[string]string{
			"InvalidClientTokenId": "UnrecognizedClientException", "SignatureDoesNotMatch": "InvalidSignatureException",
			"ExpiredToken":               "ExpiredTokenException",
			"MissingAuthenticationToken": "MissingAuthenticationTokenException",
		}[failed.code], failed.message}
	}
	if c.denies(caller, action, regionOf(r)) {
		return Identity{}, badRequest("AccessDeniedException", "User: %s is not authorized to perform: %s:%s",
			caller.ARN, service, action)
	}
	return caller.Identity, nil
}

func badRequest(code, format string, args ...any) *fault {
	return &fault{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// ssmRequest has the fields of every action.
type ssmRequest struct {
	Target, DocumentName, SessionID, NextToken string
	Parameters                                 map[string][]string
	Filters                                    []struct {
		Key    string
		Values []string
	}
	InstancePropertyFilterList []struct {
		Key      string
		ValueSet []string
	}
}

func (s *SSM) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonSSM.")
	caller, failed := s.authorize(r, body, "ssm", action)
	var request ssmRequest
	if failed == nil &&
		(r.Header.Get("Content-Type") != "application/x-amz-json-1.1" || json.Unmarshal(body, &request) != nil) {
		failed = badRequest("SerializationException", "")
	}
	var answer map[string]any
	if failed == nil {
		answer, failed = s.act(action, request, caller, regionOf(r))
	}
	if failed != nil {
		testkit.WriteJSON(w, failed.status, map[string]string{"__type": failed.code, "Message": failed.message})
		return
	}
	testkit.WriteJSON(w, http.StatusOK, answer)
}

func (s *SSM) act(action string, request ssmRequest, caller Identity, region string) (map[string]any, *fault) {
	defer s.lock()()
	session := s.session(request.SessionID)
	switch {
	case action == "StartSession":
		return s.startSession(request, caller, region)
	case action == "DescribeInstanceInformation" || action == "DescribeInstanceProperties":
		return s.describe(action, request, region)
	case action == "ResumeSession" && session != nil && session.ctx.Err() == nil:
		return s.ticket(session), nil
	case action == "ResumeSession":
		return nil, badRequest("DoesNotExistException", "Session %s does not exist", request.SessionID)
	case action == "TerminateSession" && session != nil:
		session.terminated.Store(true)
		session.end()
		return map[string]any{"SessionId": session.id}, nil
	}
	return nil, badRequest("ValidationException", "%s is not valid here", action)
}

func (s *SSM) session(id string) *agent {
	if i := slices.IndexFunc(s.sessions, func(a *agent) bool { return a.id == id }); i >= 0 {
		return s.sessions[i]
	}
	return nil
}

func (s *SSM) isConnected(id string) bool {
	return !s.down &&
		slices.ContainsFunc(s.instances, func(n Node) bool { return n.ID == id && !n.Offline && !n.Terminated })
}

func (s *SSM) startSession(request ssmRequest, caller Identity, region string) (map[string]any, *fault) {
	host, port := request.Parameters["host"], request.Parameters["portNumber"]
	switch {
	case request.DocumentName != "AWS-StartPortForwardingSessionToRemoteHost":
		return nil, badRequest("InvalidDocument", "Document %s does not exist", request.DocumentName)
	case len(host) != 1 || len(port) != 1:
		return nil, badRequest("InvalidParameters", "host and portNumber each take one value")
	case region != Region || !s.isConnected(request.Target):
		return nil, badRequest("TargetNotConnected", "%s is not connected.", request.Target)
	}
	a := newAgent(s, request, caller, net.JoinHostPort(host[0], port[0]))
	s.sessions = append(s.sessions, a)
	return s.ticket(a), nil
}

// ticket replaces the session's token and URL.
func (s *SSM) ticket(a *agent) map[string]any {
	unlock := s.cloud.lock()
	a.token, a.cell = s.cloud.newSecret(), rand.Text()
	unlock()
	address := "wss" + strings.TrimPrefix(s.Server.URL, "https") + "/v1/data-channel/" + a.id
	return map[string]any{
		"SessionId":  a.id,
		"TokenValue": a.token,
		"StreamUrl":  address + "?role=publish_subscribe&cell-number=" + a.cell,
	}
}

// describe answers in pages of two. As in AWS, only DescribeInstanceProperties says when an instance was launched.
func (s *SSM) describe(action string, request ssmRequest, region string) (map[string]any, *fault) {
	tags, ids := request.Filters, request.InstancePropertyFilterList
	field, matches := "InstanceInformationList", func(n Node) bool {
		return slices.Contains(tags[0].Values, n.Tags[strings.TrimPrefix(tags[0].Key, "tag:")])
	}
	valid := len(tags) == 1 && strings.HasPrefix(tags[0].Key, "tag:")
	if action == "DescribeInstanceProperties" {
		field, matches = "InstanceProperties", func(n Node) bool { return slices.Contains(ids[0].ValueSet, n.ID) }
		valid = len(ids) == 1 && ids[0].Key == "InstanceIds"
	}
	if !valid {
		return nil, badRequest("InvalidFilterKey", "")
	}
	listed := []map[string]any{}
	for _, n := range s.instances {
		if region != Region || !matches(n) {
			continue
		}
		entry := map[string]any{"InstanceId": n.ID, "PingStatus": "Online"}
		if n.Offline || s.down {
			entry["PingStatus"] = "ConnectionLost"
		}
		if action == "DescribeInstanceProperties" {
			entry["LaunchTime"] = float64(n.Launched.UnixMilli()) / 1000
		}
		listed = append(listed, entry)
	}
	start, _ := strconv.Atoi(request.NextToken)
	answer := map[string]any{field: listed[min(start, len(listed)):min(start+2, len(listed))]}
	if start+2 < len(listed) {
		answer["NextToken"] = strconv.Itoa(start + 2)
	}
	return answer, nil
}

func (s *SSM) serveSocket(w http.ResponseWriter, r *http.Request) {
	unlock := s.lock()
	a := s.session(r.PathValue("session"))
	if a == nil || a.cell != r.URL.Query().Get("cell-number") {
		unlock()
		http.NotFound(w, r)
		return
	}
	token := a.token
	unlock()
	if r.Header.Get("Authorization") != "" || !a.AllowUnsigned {
		if _, failed := s.authorize(r, nil, "ssmmessages", "OpenDataChannel"); failed != nil {
			http.Error(w, failed.message, http.StatusForbidden)
			return
		}
	}
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	var greeting struct{ MessageSchemaVersion, RequestID, ClientID, TokenValue string }
	kind, data, err := socket.Read(a.ctx)
	if err != nil {
		return
	}
	if kind != websocket.MessageText || json.Unmarshal(data, &greeting) != nil || greeting.TokenValue != token ||
		greeting.MessageSchemaVersion != "1.0" || len(greeting.RequestID) != 36 || len(greeting.ClientID) != 36 {
		s.t.Error("the data channel's first message is not valid")
		return
	}
	a.serve(socket)
}
