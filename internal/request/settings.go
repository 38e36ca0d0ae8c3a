package request

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// DefaultTimeout is a call's deadline unless the user gives another.
	DefaultTimeout = 30 * time.Second
	// DefaultBrokerAddr is where the broker listens unless the user gives another address.
	DefaultBrokerAddr = "127.0.0.1:17443"
)

// Settings are the options that all sources share.
type Settings struct {
	NoCache, Debug bool
	Timeout        time.Duration
	// ClusterProxy is an HTTP or SOCKS proxy, or a tunnel. SSHKey is a key's text, which only the provider takes.
	ClusterProxy                   string
	SSHKeyFile, SSHKey, SSHHostKey string
	// IfMissing is "error" or "empty".
	IfMissing string

	// The rest say how the exec plugin answers.
	Broker                         bool
	BrokerAddr, Output, APIVersion string
}

func (s *Settings) declare(set *source.OptionSet) {
	s.Timeout, s.BrokerAddr = DefaultTimeout, DefaultBrokerAddr
	set.Bool(&s.NoCache, "no-cache", "do not read or store cached credentials [KUBETOKEN_NO_CACHE]")
	set.Duration(&s.Timeout, "timeout", "timeout, not counting an interactive login [KUBETOKEN_TIMEOUT]")
	set.Bool(&s.Debug, "debug", "log each step to stderr, without secrets [KUBETOKEN_DEBUG]")
	set.String(
		&s.ClusterProxy,
		"cluster-proxy",
		"tunnel or proxy to the cluster: a `URL` (ssm://INSTANCE, ssh://USER@HOST, http://, socks5://) "+
			"or command:PROGRAM",
	)
	set.String(&s.SSHKeyFile, "ssh-key", "private key `file` for an ssh:// tunnel (default: ssh-agent)", source.Path)
	set.String(&s.SSHKey, "ssh-key-text", "", source.Secret, source.Hidden)
	set.String(&s.SSHHostKey, "ssh-host-key",
		"the SSH bastion's SHA256: `fingerprint`, or the word any to skip the check (default: known_hosts)")
	set.Bool(&s.Broker, "broker", "connect through the local broker, with a ticket as the token [KUBETOKEN_BROKER]")
	set.String(&s.BrokerAddr, "broker-addr", "the broker's loopback `address` [KUBETOKEN_BROKER_ADDR]")
	set.Choice(&s.IfMissing, "if-missing",
		"whether a deleted cluster is an error or counts as empty [KUBETOKEN_IF_MISSING]", "error", "empty")
	set.Choice(&s.Output, "output", "output format", "execcredential", "token").Short = "o"
	set.String(
		&s.APIVersion,
		"api-version",
		"ExecCredential version, v1beta1 or v1 (default: the client's, else v1beta1)",
	)
}

// SharedOptions returns the named options of Settings, or all of them if none is named.
func SharedOptions(names ...string) []source.Option {
	var set source.OptionSet
	new(Settings).declare(&set)
	return slices.DeleteFunc(set.All(), func(option source.Option) bool {
		return len(names) > 0 && !slices.Contains(names, option.Name)
	})
}

// VariableFor returns the variable that stands for a shared option.
func VariableFor(option string) string {
	return "KUBETOKEN_" + strings.ToUpper(strings.ReplaceAll(option, "-", "_"))
}

// EmptyIfMissing reports whether the user has asked for a deleted cluster to count as empty.
func (s Settings) EmptyIfMissing() bool { return s.IfMissing == "empty" }

// WithDefaultTimeout returns a copy with this timeout, unless the user has given one.
func (r Request) WithDefaultTimeout(timeout time.Duration) Request {
	if !r.Has("timeout") && strings.TrimSpace(r.env.Get(VariableFor("timeout"))) == "" {
		r.Timeout = timeout
	}
	return r
}

func readSettings(given source.Values, env host.Environment) (Settings, error) {
	var s Settings
	var set source.OptionSet
	s.declare(&set)
	for _, option := range SharedOptions("no-cache", "timeout", "debug", "broker", "broker-addr", "if-missing") {
		variable := VariableFor(option.Name)
		if text := strings.TrimSpace(env.Get(variable)); text != "" && given[option.Name] == nil {
			value, err := option.Normalize(text)
			if err != nil {
				return s, credential.Errorf(credential.Usage, "%s must be %s", variable, option.Type.Describe())
			}
			set.Assign(source.Values{option.Name: {value}})
		}
	}
	set.Assign(given)
	if s.Timeout <= 0 || s.Timeout > 24*time.Hour {
		return s, source.About("timeout",
			credential.Errorf(credential.Usage, "--timeout must be above zero and at most 24h"))
	}
	if s.Broker || s.HasTunnel() {
		var err error
		if s.BrokerAddr, err = ParseBrokerAddr(s.BrokerAddr); err != nil {
			return s, err
		}
	}
	return s, s.checkRoute()
}

// ParseBrokerAddr accepts a loopback IP address, or localhost, with a port.
func ParseBrokerAddr(addr string) (string, error) {
	if port, ok := strings.CutPrefix(strings.ToLower(addr), "localhost:"); ok {
		addr = "127.0.0.1:" + port
	}
	parsed, err := netip.ParseAddrPort(addr)
	if ip := parsed.Addr().String(); err != nil || parsed.Port() == 0 || (ip != "127.0.0.1" && ip != "::1") {
		return "", credential.Errorf(credential.Usage,
			"the broker's address (--broker-addr or KUBETOKEN_BROKER_ADDR) must be 127.0.0.1:PORT or [::1]:PORT")
	}
	return parsed.String(), nil
}
