// Package broker is a Kubernetes API proxy at a fixed loopback address, so that
// a provider's host is known before its cluster exists.
//
// A plugin call mints, registers the result with its request and its
// working directory, and gets a short-lived ticket to use as its token. The ticket
// alone picks the registration. The broker knows no cloud: a worker process, in the
// registered environment, finds the cluster and mints again.
//
// Control calls share the proxy's port, under mutual TLS with a key that only the
// user can read. That one handshake proves both who may register and that the
// port is really this user's broker, and leaves no socket file to go stale.
package broker

import (
	"strconv"
	"time"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A broker can outlive an upgrade. Registering needs the same auth.Protocol on both sides, so the path holds it.
// Any version can inspect and stop any other.
const (
	controlName = "control.kubetoken.localhost"
	statusPath  = "/v1/status"
	stopPath    = "/v1/stop"
	stopNowPath = stopPath + "?now"
)

func registerPath() string { return "/v" + strconv.Itoa(auth.Protocol) + "/register" }

// Call is all that is needed to repeat a plugin call.
type Call struct {
	// Label names the source and cluster in messages.
	Label      string          `json:"label"`
	Request    request.Request `json:"request"`
	Executable []byte          `json:"executable"`
	Dir        []byte          `json:"dir"`

	// View stands for the files that the caller sees. A broker with another view must not act for it.
	View string `json:"view,omitempty"`
	// Settings is a digest of all that affects the call apart from its credentials. Identity is a digest of Settings
	// and the credential's owner. Calls with the same Identity share a registration, and so its address.
	// Without an Identity, only equal calls do.
	Settings []byte `json:"settings,omitempty"`
	Identity []byte `json:"identity,omitempty"`
	// Defaults keep the registration to its cluster when the caller's current context or subscription changes.
	Defaults request.RawStrings `json:"defaults,omitempty"`
	// Pinned says that Settings tell the cluster from others with the same name, whoever calls.
	Pinned bool `json:"pinned,omitempty"`
	// Failure, if set, is why the plugin call failed. Every request gets this error.
	Failure *failure.JSON `json:"failure,omitempty"`
}

// Findings are what a plugin call learned itself: it can prompt and the broker cannot, and it sees the caller's files.
type Findings struct {
	Credential *credential.Credential `json:"credential,omitempty"`
	Target     *kube.Target           `json:"target,omitempty"`
	// Outage is a transient error that the call has already retried for its whole timeout.
	Outage *failure.JSON `json:"outage,omitempty"`
}

type registerRequest struct {
	Call Call `json:"call"`
	// Build lets an idle broker make way for another build of kubetoken. Empty takes any.
	Build string `json:"build"`
	Findings
	// MayLocate offers to look the cluster up, if the broker does not know where it is.
	MayLocate bool `json:"mayLocate,omitempty"`
}

type registerResponse struct {
	Ticket  string        `json:"ticket"`
	Expiry  time.Time     `json:"expiry"`
	Failure *failure.JSON `json:"failure,omitempty"`
	// NeedsTarget comes in place of a ticket. The caller must locate the cluster, and register again.
	NeedsTarget bool `json:"needsTarget,omitempty"`
	// View is the broker's own.
	View string `json:"view,omitempty"`
}

// Instance describes one running broker.
type Instance struct {
	Addr    string    `json:"addr"`
	PID     int       `json:"pid"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	// Clusters has a label for each cluster and identity.
	Clusters     []string `json:"clusters"`
	OpenRequests int      `json:"openRequests"`
	Goroutines   int      `json:"goroutines"`
	// Stopping says that it was asked to stop, and waits for its clients to finish.
	Stopping bool `json:"stopping,omitempty"`
}

func cannotStart(format string, args ...any) *credential.Error {
	return credential.Errorf(failure.BrokerDown, format, args...)
}
