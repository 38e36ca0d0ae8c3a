package testkit

import (
	"time"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Cloud is the face that every source's stand-ins show to the tests that all
// sources share: the contract, the faults, the broker and the benchmarks.
// Its methods are safe for concurrent use.
type Cloud interface {
	// Login gives the sandbox, through variables and files of user's own, the means
	// to be user, and returns kubetoken's arguments for the named cluster. They are
	// the same for every user, and a first call with them must ask the issuer.
	Login(s *Sandbox, user, cluster string) []string
	// Refuse makes the issuer refuse user from now on.
	Refuse(user string)
	// SetLifetime sets the life of what is issued from now on. It starts at an hour.
	SetLifetime(time.Duration)
	// Revoke makes Identify, and clusters where they can tell, reject all that was issued so far.
	Revoke()

	// Identify checks a credential as the cluster would, and returns a name that contains the user's.
	Identify(cluster string, cred credential.Credential) (string, error)
	// ClusterOptions makes a real API server accept what is issued for the cluster.
	ClusterOptions(cluster string) ClusterOptions
	// Publish makes the cluster exist and be ready at url, in place of any other
	// by that name. ca signs its serving certificate and its client certificates.
	Publish(cluster, url string, ca *CA)
	// SetState changes what the cloud says of a cluster. All start Absent.
	SetState(cluster string, state State)

	// Servers returns every server that kubetoken calls after Login.
	Servers() []*Server
	// Secrets returns every secret that was given to a sandbox or issued so far.
	Secrets() []string
}

// State is what a cloud says when asked where a cluster is.
type State int

// The states, with the exit codes that they lead to.
const (
	Absent    State = iota // 13
	Creating               // 14
	Forbidden              // 12
	Ready
)

// RequestCount sums the requests that the cloud's servers have seen.
func RequestCount(cloud Cloud) int {
	count := 0
	for _, server := range cloud.Servers() {
		count += len(server.Requests())
	}
	return count
}

// InterceptAll puts f before every one of the cloud's servers.
func InterceptAll(cloud Cloud, f Interceptor) {
	for _, server := range cloud.Servers() {
		server.Intercept(f)
	}
}
