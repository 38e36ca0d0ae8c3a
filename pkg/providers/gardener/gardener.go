// Package gardener gets short-lived client certificates for a Gardener shoot
// from the adminkubeconfig and viewerkubeconfig subresources of its garden.
package gardener

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/management"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Options name a shoot and its garden. Only Shoot is required.
type Options struct {
	Shoot string
	// Project or Namespace says where the shoot is. Without either, it is in the garden context's namespace.
	Project   string
	Namespace string
	// Access is "admin", the default; "viewer"; or "auto", which is viewer where admin is forbidden.
	Access string
	// Duration is the life to ask for: an hour by default, and at least ten minutes. The garden may shorten it.
	Duration time.Duration
	// Address is the advertised address that Cluster returns: "external", "internal",
	// "wildcard-tls-seed-bound" or "unmanaged". The default is external, or without one the shoot's first.
	Address string

	// Kubeconfig is the garden's. It defaults to Garden's, to KUBECONFIG, and then to ~/.kube/config.
	Kubeconfig string
	// Context is the garden's. It defaults to Garden's, and then to the current one.
	Context string
	// InCluster reaches the garden as the pod's service account.
	InCluster bool
	// Garden is an identity or alias in gardenlogin's or gardenctl's configuration.
	Garden string
	// GardenConfig is that file, if it is not where those programs look.
	GardenConfig string

	// Cache, which may be nil, keeps a certificate for most of its life.
	Cache *cache.Cache
	// Logger, which may be nil, is told each step at debug level.
	Logger *slog.Logger
}

const (
	admin  = "admin"
	viewer = "viewer"
	auto   = "auto"

	defaultDuration = time.Hour
	// The garden refuses a duration outside these.
	shortestDuration = 10 * time.Minute
	longestDuration  = math.MaxUint32 * time.Second
)

var addresses = []string{"external", "internal", "wildcard-tls-seed-bound", "unmanaged"}

type shootSource struct {
	options Options
	client  *management.Client
	// clientCA is the CA that the calling client trusts, if it says. A recreated
	// shoot has a new one, so as part of the key it retires the old certificate.
	clientCA []byte
}

// New checks the options. It reads no file and uses no network.
func New(options Options) (credential.Source, error) { return newSource(options, nil) }

func newSource(o Options, clientCA []byte) (credential.Source, error) {
	o.Access, o.Address = cmp.Or(strings.ToLower(o.Access), admin), strings.ToLower(o.Address)
	o.Duration = cmp.Or(o.Duration, defaultDuration)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if err := o.check(); err != nil {
		return nil, err
	}
	return &shootSource{options: o, client: management.NewClient(o.Logger), clientCA: clientCA}, nil
}

func (o Options) check() error {
	usage := func(format string, args ...any) *credential.Error {
		return credential.Errorf(credential.Usage, format, args...)
	}
	switch {
	case o.Shoot == "":
		return usage("--shoot is required").WithHint("name the shoot, or set provideClusterInfo in a kubeconfig whose cluster has gardenlogin's extension")
	case o.Project != "" && o.Namespace != "":
		return usage("--project and --namespace cannot be used together")
	case !slices.Contains([]string{admin, viewer, auto}, o.Access):
		return usage("--access must be admin, viewer or auto")
	case o.Duration < shortestDuration || o.Duration > longestDuration:
		return usage("--duration must be at least 10m, and under 136 years")
	case o.Address != "" && !slices.Contains(addresses, o.Address):
		return usage("--address must be one of %s", strings.Join(addresses, ", "))
	case o.InCluster && o.Garden != "":
		return usage("--in-cluster cannot be used with --garden")
	}
	return cmp.Or(management.CheckName("--shoot", o.Shoot), management.CheckName("--project", o.Project), management.CheckName("--namespace", o.Namespace), o.management().Check())
}

func (o Options) management() management.Options {
	return management.Options{Kubeconfig: o.Kubeconfig, Context: o.Context, InCluster: o.InCluster}
}

// stored is a cache entry's data. The key names its version.
type stored struct {
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
	// Authority is the shoot's CA when the certificate was issued.
	Authority []byte `json:"authority"`
}

const storedVersion = "1"

func (g grant) entry() (cache.Entry, error) {
	data, err := json.Marshal(stored{Certificate: g.cred.ClientCertificate, Key: g.cred.ClientKey, Authority: g.authority()})
	return cache.Entry{Data: data, Expiry: g.cred.Expiry}, err
}

// call is one use of the garden.
type call struct {
	Options
	garden *management.Session
	key    cache.Key
}

func (s *shootSource) start(ctx context.Context) (*call, error) {
	where, _, err := s.options.locateGarden()
	if err != nil {
		return nil, err
	}
	c := &call{Options: s.options}
	if c.garden, err = s.client.Open(where); err != nil {
		return nil, err
	}
	if c.Project == "" {
		if c.Namespace = cmp.Or(c.Namespace, c.garden.Namespace()); c.Namespace == "" {
			return nil, credential.Errorf(credential.Usage, "%s has no namespace", c.garden).WithHint("say where the shoot is with --project or --namespace")
		}
	}
	who, err := c.garden.Identity(ctx)
	if err != nil {
		return nil, err
	}
	if !c.garden.Known() {
		c.Cache = nil
	}
	c.key = cache.Key{
		Source: "gardener", Label: c.Project + c.Namespace + "/" + c.Shoot + " (" + c.Access + ")",
		Identity: append([]string{storedVersion, c.Project, c.Namespace, c.Shoot, c.Access, c.Duration.String(), string(s.clientCA)}, who...),
	}
	return c, nil
}

func (s *shootSource) Credential(ctx context.Context) (credential.Credential, error) {
	c, err := s.start(ctx)
	if err != nil {
		return credential.Credential{}, err
	}
	defer c.garden.Close()
	entry, err := c.Cache.Get(ctx, c.key, func(ctx context.Context) (cache.Entry, error) {
		granted, err := c.request(ctx)
		if err != nil {
			return cache.Entry{}, err
		}
		return granted.entry()
	})
	if err != nil {
		return credential.Credential{}, err
	}
	var kept stored
	if err := json.Unmarshal(entry.Data, &kept); err != nil {
		granted, err := c.request(ctx)
		return granted.cred, err
	}
	return credential.Credential{ClientCertificate: kept.Certificate, ClientKey: kept.Key, Expiry: entry.Expiry}, nil
}

// Cluster always asks the garden, through the same subresource, so it needs no
// further permission. A new CA means a new shoot, whose certificate replaces the cached one.
func (s *shootSource) Cluster(ctx context.Context) (credential.Cluster, error) {
	c, err := s.start(ctx)
	if err != nil {
		return credential.Cluster{}, err
	}
	defer c.garden.Close()
	granted, err := c.request(ctx)
	if err != nil {
		return credential.Cluster{}, err
	}
	err = c.Cache.Update(ctx, c.key, func(_ context.Context, old cache.Entry) (cache.Entry, error) {
		var kept stored
		if json.Unmarshal(old.Data, &kept) == nil && bytes.Equal(kept.Authority, granted.authority()) {
			return cache.Entry{}, errUnchanged
		}
		return granted.entry()
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return credential.Cluster{}, err
	}
	return granted.cluster(c.Address)
}

// errUnchanged leaves an entry as it is, with the time of storing that a rejection is judged by.
var errUnchanged = errors.New("unchanged")
