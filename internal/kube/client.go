package kube

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Options choose the cluster. With none, it is kubectl's current context.
type Options struct {
	Kubeconfig string
	Context    string
	InCluster  bool
	// Server, if set, is where the context must lead.
	Server string
}

// Declare declares the options. role is what the source calls this cluster.
func Declare(set *source.OptionSet, role string, kubeconfig, context, server *string, inCluster *bool) {
	set.String(kubeconfig, "kubeconfig",
		"the "+role+"'s kubeconfig (default: KUBECONFIG, else ~/.kube/config)", source.Path, source.ImpliesAccount)
	set.String(context, "context", "the "+role+"'s context (default: the current one)", source.ImpliesAccount)
	set.String(server, ServerFlag, "fail unless the "+role+"'s server is this `URL`")
	set.Bool(inCluster, "in-cluster", "reach the "+role+" with this pod's service account")
}

// Check refuses options that contradict each other.
func (o Options) Check() error {
	if o.InCluster && o.Kubeconfig+o.Context != "" {
		return source.BadOption("in-cluster", "--in-cluster cannot be used with --kubeconfig or --context", "")
	}
	if _, ok := serverURL(o.Server); o.Server != "" && !ok {
		return source.BadOption(ServerFlag, "--"+ServerFlag+" must be an https:// URL", "")
	}
	return nil
}

// Client opens sessions. It is safe for concurrent use.
type Client struct {
	log    *slog.Logger
	plugin pluginMemory
}

// NewClient does no I/O. The logger may be nil.
func NewClient(logger *slog.Logger) *Client {
	return &Client{log: cmp.Or(logger, slog.New(slog.DiscardHandler))}
}

// Open reads the files that the options lead to. It runs no program and uses no network.
func (c *Client) Open(options Options) (*Session, error) {
	chosen, err := options.load()
	if err != nil {
		return nil, err
	}
	if err := options.checkServer(chosen); err != nil {
		return nil, err
	}
	return c.open(chosen)
}

func (c *Client) open(chosen *entries) (*Session, error) {
	s := &Session{client: c, entries: chosen}
	if err := s.read(); err != nil {
		return nil, fmt.Errorf("%s: %w", chosen.name, err)
	}
	if s.plugin != nil && s.plugin.loops() {
		return nil, loopError(chosen)
	}
	c.log.Debug("kubeconfig read", "from", chosen.name, "files", chosen.files, "server", s.cluster.Server)
	return s, nil
}

// CheckNameOption is CheckName for the value of a source's option.
func CheckNameOption(option, name string) error {
	return source.About(option, CheckName("--"+option, name))
}

// CheckName refuses what cannot be an object's name, and so keeps it from changing a URL's path.
func CheckName(flag, name string) error {
	const edges = "abcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || (len(name) <= 253 && strings.Trim(name, edges+"-.") == "" && strings.Trim(name, "-.") == name) {
		return nil
	}
	return credential.Errorf(credential.Usage,
		"%s is not a Kubernetes name: those have at most 253 lower-case letters, digits, dashes and dots, "+
			"and start and end with a letter or digit", flag)
}
