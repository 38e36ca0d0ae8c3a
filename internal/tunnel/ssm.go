package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/xtaci/smux"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	portForwardingDocument = "AWS-StartPortForwardingSessionToRemoteHost"
	terminateTimeout       = 3 * time.Second
	// DescribeInstanceProperties takes at most 40 IDs.
	mostTagged = 40
	mostPages  = 100

	notConnectedHint = "check the account and region, and that the instance runs the SSM agent with the policy " +
		"AmazonSSMManagedInstanceCore; a new instance can take 6 minutes to connect, so --timeout may be too short"
)

// ssmRoute has an instance or a tag.
type ssmRoute struct{ instance, tagKey, tagValue, profile, region string }

func (r ssmRoute) String() string {
	return "Session Manager (" + cmp.Or(r.instance, "tag "+redact.Quote(r.tagKey)+"="+redact.Quote(r.tagValue)) + ")"
}

func (r ssmRoute) connector(options Options) connector { return ssmConnector{r, options} }

type ssmConnector struct {
	ssmRoute
	options Options
}

// The agent resolves the host once for each session, and connects one stream at a
// time without a timeout. So one failed lookup or lost packet can make a session unusable.
func (ssmConnector) perAddress() bool { return true }

func (c ssmConnector) connect(ctx context.Context, address string, fail func(error)) (session, error) {
	var started sessionTicket
	client, err := c.withClient(ctx, func(client *ssmClient) (err error) {
		started, err = c.start(ctx, client, address)
		return err
	})
	if err != nil {
		return nil, err
	}
	s := &ssmSession{connector: c, client: client, id: started.SessionID}
	s.logger = c.options.Logger.With("session", s.id)
	s.logger.Debug("started an SSM session")
	if err := s.attach(ctx, started, fail); err != nil {
		// Closing the session reports a failure too, and only the first failure is kept.
		fail(err)
		s.close()
		return nil, err
	}
	return s, nil
}

// start tries the newest instance first. A terminated instance is listed as online for some minutes.
func (c ssmConnector) start(ctx context.Context, client *ssmClient, address string) (sessionTicket, error) {
	instances, err := c.instances(ctx, client)
	if err != nil {
		return sessionTicket{}, err
	}
	name, port, _ := net.SplitHostPort(address)
	type request struct {
		Target, DocumentName, Reason string
		Parameters                   map[string][]string
	}
	for _, instance := range instances {
		started, err := callSSM[sessionTicket](ctx, client, "StartSession", request{
			Target: instance, DocumentName: portForwardingDocument, Reason: "kubetoken",
			Parameters: map[string][]string{"host": {name}, "portNumber": {port}},
		})
		if codeOf(err) != "TargetNotConnected" {
			return started, err
		}
	}
	problem := "the instance is not connected to Session Manager"
	if c.instance == "" {
		problem = "no instance with this tag is connected to Session Manager"
	}
	return sessionTicket{}, credential.Errorf(credential.NotReady, "%s in %s", problem, client.config.Region).
		WithHint(notConnectedHint)
}

// instances returns the route's online instances, newest first.
func (c ssmConnector) instances(ctx context.Context, client *ssmClient) ([]string, error) {
	if c.instance != "" {
		return []string{c.instance}, nil
	}
	// The API does not combine a tag with other filters.
	tagged, err := listSSM(ctx, client, "DescribeInstanceInformation",
		listRequest{Filters: []tagFilter{{Key: "tag:" + c.tagKey, Values: []string{c.tagValue}}}})
	var online []string
	for _, instance := range tagged {
		if instance.PingStatus == "Online" {
			online = append(online, instance.InstanceID)
		}
	}
	switch {
	case err != nil || len(online) < 2:
		return online, err
	case len(online) > mostTagged:
		return nil, credential.Errorf(credential.Usage, "more than %d online instances have this tag", mostTagged).
			WithHint("use a tag that only the bastions have")
	}
	// Only this call has an EC2 instance's launch time.
	described, err := listSSM(ctx, client, "DescribeInstanceProperties",
		listRequest{InstancePropertyFilterList: []propertyFilter{{Key: "InstanceIds", ValueSet: online}}})
	launched := map[string]float64{}
	for _, instance := range described {
		launched[instance.InstanceID] = cmp.Or(instance.LaunchTime, instance.RegistrationDate)
	}
	slices.SortStableFunc(online, func(a, b string) int { return cmp.Compare(launched[b], launched[a]) })
	return online, err
}

// ssmSession is a port-forwarding session. Each smux stream is one TCP connection from the instance.
type ssmSession struct {
	connector ssmConnector
	// client has the credentials that started the session.
	client  *ssmClient
	id      string
	logger  *slog.Logger
	channel *dataChannel
	mux     *smux.Session
}

// attach opens the data channel, and waits for the agent's handshake.
func (s *ssmSession) attach(ctx context.Context, ticket sessionTicket, fail func(error)) error {
	s.channel = newDataChannel()
	socket, err := s.client.openSocket(ctx, ticket, s.channel.clientID)
	if err != nil {
		return err
	}
	go func() { fail(lost(s.channel.run(socket, s.resume))) }()
	select {
	case <-s.channel.ready:
	case <-ctx.Done():
		return fmt.Errorf("the SSM agent did not finish its handshake: %w", context.Cause(ctx))
	}
	config := smux.DefaultConfig()
	// The agent acknowledges smux's keep-alives but sends none of its own, so the data channel watches for silence.
	config.KeepAliveInterval, config.KeepAliveTimeout = keepAliveInterval, math.MaxInt64
	if s.mux, err = smux.Client(s.channel, config); err != nil {
		return err
	}
	go func() {
		// The agent opens no stream, so this returns when the data cannot be parsed, or the session has ended.
		_, err := s.mux.AcceptStream()
		fail(lost(cmp.Or(err, errors.New("the SSM agent opened a stream"))))
	}()
	return nil
}

// resume replaces the socket, which AWS closes about once an hour. The first credentials may have expired by then.
func (s *ssmSession) resume(ctx context.Context) (*websocket.Conn, error) {
	s.logger.Debug("resuming the SSM session")
	var ticket sessionTicket
	client, err := s.connector.withClient(ctx, func(client *ssmClient) (err error) {
		ticket, err = callSSM[sessionTicket](ctx, client, "ResumeSession", sessionName{s.id})
		return err
	})
	if err == nil && ticket.TokenValue == "" {
		err = errors.New("AWS has ended the session")
	}
	if err != nil {
		// The kind is dropped, because a new session may work where this one cannot be resumed.
		return nil, errors.New(err.Error())
	}
	return client.openSocket(ctx, ticket, s.channel.clientID)
}

func (s *ssmSession) open(_ context.Context, address string) (io.ReadWriteCloser, error) {
	stream, err := s.mux.OpenStream()
	return &ssmStream{ReadWriteCloser: stream, channel: s.channel, address: address}, err
}

// ssmStream tells a failed connection from a lost session, and from a server
// that accepts a connection and closes it. smux can report all three as io.EOF.
type ssmStream struct {
	io.ReadWriteCloser
	channel  *dataChannel
	address  string
	answered bool
}

func (s *ssmStream) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	if s.answered = s.answered || n > 0; errors.Is(err, io.EOF) && !s.answered && s.channel.connectFailed.Load() {
		err = reportedUnreachable(s.address, "the SSM agent reports that the connection failed")
	}
	return n, err
}

// close tells both the agent and the API, so that the session ends even if the socket is dead or the call is denied.
func (s *ssmSession) close() {
	ctx, cancel := context.WithTimeout(context.Background(), terminateTimeout)
	defer cancel()
	var toAgent sync.WaitGroup
	defer s.channel.Close()
	if s.mux != nil {
		defer s.mux.Close()
		// Closing the channel ends a write to a dead socket.
		context.AfterFunc(ctx, func() { _ = s.channel.Close() })
		defer toAgent.Wait()
		toAgent.Go(s.channel.terminate)
	}
	terminate := func(client *ssmClient) error {
		_, err := callSSM[sessionName](ctx, client, "TerminateSession", sessionName{s.id})
		return err
	}
	err := terminate(s.client)
	if isStaleCredential(err) {
		_, err = s.connector.withClient(ctx, terminate)
	}
	if err != nil {
		s.logger.Debug("could not terminate the SSM session", "cause", redact.Line(err.Error()))
	}
}
