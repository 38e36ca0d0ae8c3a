package broker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// plugin is the caller's half of a brokered call.
type plugin struct {
	*auth.Call
	home        string
	request     registerRequest
	hasTerminal bool
	// failure is why the findings are incomplete.
	failure error
}

// Ticket registers the call with the broker, which it starts if need be, and returns the client's token.
//
// It mints here, which shows who is calling, and locates here where the broker cannot. Most failures are left for
// the broker to meet again, since its messages reach Terraform's user and a plugin's do not.
func Ticket(ctx context.Context, r request.Request) (credential.Credential, error) {
	call, err := auth.Open(ctx, r)
	if err != nil {
		return credential.Credential{}, err
	}
	p := &plugin{Call: call}
	if err := p.describe(); err != nil {
		return credential.Credential{}, err
	}
	response, err := p.register(callctx.WithMemory(ctx))
	if err != nil {
		return credential.Credential{}, err
	}
	ticket := credential.Credential{Token: response.Ticket, Expiry: response.Expiry}
	// Such a broker cannot mint again, so the client must come back in time.
	if cred := p.request.Credential; p.isForeign(response) && cred.Expiry.Before(ticket.Expiry) {
		ticket.Expiry = cred.Expiry
	}
	return ticket, nil
}

// FailingTicket returns a ticket with which every request gets the error cause.
func FailingTicket(ctx context.Context, r request.Request, cause error) (credential.Credential, error) {
	home, err := Home()
	if err != nil {
		return credential.Credential{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	response, err := register(ctx, home, r.BrokerAddr, registerRequest{
		Call: Call{Label: r.Label(), Request: r, View: thisView(), Failure: failure.Encode(cause)},
	})
	return credential.Credential{Token: response.Ticket, Expiry: response.Expiry}, err
}

func (p *plugin) describe() error {
	executable, err := os.Executable()
	if err != nil {
		return cannotStart("cannot use the broker: %w", err)
	}
	// A folder that was deleted has no name, and nothing in it to read.
	dir, _ := os.Getwd()
	p.request.Call = Call{
		Label: p.Label(), Request: p.Request, Executable: []byte(executable), Dir: []byte(dir), View: thisView(),
	}
	p.home, err = Home()
	return err
}

func (p *plugin) register(ctx context.Context) (registerResponse, error) {
	if err := p.find(ctx, p.identify); err != nil {
		return registerResponse{}, err
	}
	// Looking the cluster up may need a person too.
	p.request.MayLocate = p.hasTerminal && p.failure == nil && p.request.Target == nil
	response, err := p.send(ctx)
	if err != nil || !response.NeedsTarget {
		return response, err
	}
	if p.HasTunnel() && p.isForeign(response) {
		return registerResponse{}, credential.Errorf(credential.Usage,
			"%s: the broker cannot open a tunnel for a caller in another container, whose files it cannot see",
			p.Label()).WithHint("set --broker-addr to start a broker in this container, or %s", runHint)
	}
	p.request.MayLocate = false
	if p.failure == nil {
		err = p.find(ctx, func(ctx context.Context) error {
			if p.isForeign(response) {
				return p.findAlone(ctx)
			}
			return p.locate(ctx)
		})
	}
	if err == nil && p.isForeign(response) {
		err = p.failure
	}
	if err != nil {
		return registerResponse{}, err
	}
	return p.send(ctx)
}

func (p *plugin) isForeign(response registerResponse) bool {
	return response.View != p.request.Call.View
}

func (p *plugin) send(ctx context.Context) (registerResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	return register(ctx, p.home, p.BrokerAddr, p.request)
}

// find runs one step under the call's deadline. It returns only a failure that the broker could not report itself.
func (p *plugin) find(parent context.Context, step func(context.Context) error) error {
	ctx, cancel := p.Start(parent, p.Timeout)
	defer cancel()
	if err := p.RequireCluster(ctx); err != nil {
		return err
	}
	p.hasTerminal = credential.TerminalFrom(ctx) != nil
	if p.failure = step(ctx); p.NeedsPerson(ctx, p.failure) {
		return p.failure
	}
	if credential.KindOf(p.failure) == credential.Unavailable && callctx.Remaining(ctx, 0) < p.Timeout/2 {
		p.request.Outage = failure.Encode(p.failure)
	}
	return nil
}

// identify gets a credential, and records the settings and the identity that it is for.
func (p *plugin) identify(ctx context.Context) error {
	call := &p.request.Call
	if description, _ := p.Describe(ctx); description.Pins != nil {
		call.Settings, call.Defaults = digest(p.settings(description)...), description.Defaults
		call.Pinned = description.Pins.Missing == ""
	}
	cred, err := p.Credential(ctx, time.Time{})
	if err != nil {
		return err
	}
	p.request.Credential = &cred
	var target string
	if len(p.Definition.Variables) == 0 {
		if err := p.locate(ctx); err != nil {
			return err
		}
		// Private clusters can have one address, behind different proxies.
		target = fmt.Sprintf("%#v", *p.request.Target)
	}
	if call.Settings != nil {
		call.Identity = digest(string(call.Settings), kube.Subject(cred.Token), string(cred.ClientCertificate), target)
	}
	return nil
}

// settings returns all that affects the call apart from its credentials: its options, its pins, and the variables that
// the source or the network code reads. It may hold secrets.
func (p *plugin) settings(description auth.Description) []string {
	all := slices.Concat([]string{p.Label(), fmt.Sprint(p.NoCache, description.Pins.Env)},
		[]string{p.ClusterProxy, p.SSHKeyFile, p.SSHHostKey}, description.Defaults)
	for _, option := range p.Options() {
		all = append(all, fmt.Sprintf("%s=%q", option.Name, p.Given(option.Name)))
		// The same relative path is another file in another folder.
		if option.Has(source.Path) {
			path, _ := host.AbsPath(p.Value(option.Name))
			all = append(all, path)
		}
	}
	prefixes := slices.Concat(p.Definition.Variables,
		[]string{"HOME=", "USERPROFILE=", "HTTPS_PROXY=", "HTTP_PROXY=", "NO_PROXY=", "SSL_CERT_"})
	return append(all, p.Env().StartingWith(prefixes)...)
}

func (p *plugin) locate(ctx context.Context) error {
	_, target, err := p.Find(ctx)
	if err == nil {
		p.request.Target = &target
	}
	return err
}

// findAlone is for a broker that cannot see this caller's files. Such a broker passes a 401 on to the client, so an
// early rerun of the plugin means that the credential was rejected.
func (p *plugin) findAlone(ctx context.Context) error {
	cred, err := p.CredentialForClient(ctx)
	if err != nil {
		return err
	}
	p.request.Credential = &cred
	return p.locate(ctx)
}

func digest(parts ...string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return sum[:]
}
