package tunnel

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Route is a parsed ssm://, ssh:// or command: value of --cluster-proxy.
type Route interface {
	// String names the route in messages. It leaves out a command's arguments, which may hold secrets.
	String() string
	connector(Options) connector
}

// The schemes of a route.
const (
	SSM     = "ssm"
	SSH     = "ssh"
	Command = "command"
)

// Scheme returns "" unless value is meant as a tunnel, and not as an HTTP or SOCKS proxy. Parse may still refuse it.
func Scheme(value string) string {
	scheme, _, found := strings.Cut(strings.TrimSpace(value), ":")
	if scheme = strings.ToLower(scheme); found && (scheme == SSM || scheme == SSH || scheme == Command) {
		return scheme
	}
	return ""
}

// Parse does no I/O. Its errors never quote value.
func Parse(value string) (Route, error) {
	_, rest, _ := strings.Cut(strings.TrimSpace(value), ":")
	switch Scheme(value) {
	case SSM:
		return parseSSM(rest)
	case SSH:
		return parseSSH(rest)
	case Command:
		return parseCommand(rest)
	}
	return nil, invalid("a tunnel must start with ssm://, ssh:// or command:")
}

// NamesInstance reports whether value is ssm://INSTANCE-ID. Any other value can stay the same for a new bastion.
func NamesInstance(value string) bool {
	route, _ := Parse(value)
	ssm, _ := route.(ssmRoute)
	return ssm.instance != ""
}

func invalid(problem string) *credential.Error {
	return credential.Errorf(credential.Usage, "--cluster-proxy: %s", problem)
}

func parseSSM(rest string) (Route, error) {
	malformed := invalid("an SSM tunnel must be ssm://INSTANCE-ID or ssm://tag:KEY=VALUE")
	rest, isURL := strings.CutPrefix(rest, "//")
	target, rawQuery, _ := strings.Cut(rest, "?")
	query, queryErr := url.ParseQuery(rawQuery)
	target, err := url.PathUnescape(target)
	if !isURL || err != nil || queryErr != nil {
		return nil, malformed
	}
	r := ssmRoute{profile: query.Get("profile"), region: query.Get("region")}
	for name, values := range query {
		if name != "profile" && name != "region" || len(values) != 1 || values[0] == "" {
			return nil, invalid("an SSM tunnel takes only ?profile=NAME&region=NAME, each once and with a value")
		}
	}
	if !web.IsPlainName(r.region, "-") {
		return nil, invalid("the SSM tunnel's region is not a region's name, such as eu-west-1")
	}
	if tag, isTag := strings.CutPrefix(target, "tag:"); isTag {
		if r.tagKey, r.tagValue, _ = strings.Cut(tag, "="); r.tagKey == "" || r.tagValue == "" {
			return nil, malformed
		}
		return r, nil
	}
	r.instance = strings.TrimSuffix(target, "/")
	kind, digits, _ := strings.Cut(r.instance, "-")
	if kind != "i" && kind != "mi" || digits == "" || strings.Trim(digits, "0123456789abcdef") != "" {
		return nil, malformed
	}
	return r, nil
}

func parseSSH(rest string) (Route, error) {
	malformed := invalid("an SSH tunnel must be ssh://USER@HOST or ssh://USER@HOST:PORT")
	u, err := url.Parse("ssh:" + rest)
	if err != nil || u.User.Username() == "" || u.RawQuery != "" || u.Fragment != "" || u.Path != "" && u.Path != "/" {
		return nil, malformed
	}
	if password, given := u.User.Password(); given {
		redact.Add(password)
		return nil, invalid("an SSH tunnel takes no password").WithHint("use ssh-agent or --ssh-key")
	}
	// known_hosts has its names in lower case.
	bastion := net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "22"))
	if !isAddress(bastion) {
		return nil, malformed
	}
	return sshRoute{user: u.User.Username(), bastion: bastion}, nil
}

func parseCommand(line string) (Route, error) {
	words, err := host.SplitWords(line)
	switch {
	case err != nil:
		return nil, invalid("the command " + err.Error())
	case len(words) == 0 || words[0] == "":
		return nil, invalid("command: must be followed by a program, as in command:ssh -W %h:%p bastion")
	case strings.Contains(words[0], "%h") || strings.Contains(words[0], "%p"):
		return nil, invalid("%h and %p may be in the command's arguments, but not in the program's name")
	}
	return commandRoute(words), nil
}

// isAddress accepts a host name or IP address with a port. A cluster's address
// can come from a Secret, and must not become an option or shell syntax in a command.
func isAddress(address string) bool {
	name, port, _ := net.SplitHostPort(address)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return false
	}
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.Zone() == ""
	}
	return name != "" && len(name) <= 254 && web.IsPlainName(name, ".-_")
}
