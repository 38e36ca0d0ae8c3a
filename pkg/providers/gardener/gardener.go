// Package gardener gets short-lived client certificates for a Gardener shoot
// from the adminkubeconfig and viewerkubeconfig subresources of its garden.
package gardener

import (
	"cmp"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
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
	// Duration is the certificate's lifetime: an hour by default, and at least ten minutes. The garden may shorten it.
	Duration time.Duration
	// Address is the advertised address that Cluster returns: "external", "internal",
	// "wildcard-tls-seed-bound" or "unmanaged". The default is external, or without one the shoot's first.
	Address string

	// Kubeconfig is the garden's. It defaults to Garden's, to KUBECONFIG, and then to ~/.kube/config.
	Kubeconfig string
	// Context is the garden's. It defaults to Garden's, and then to the current one.
	Context string
	// ContextServer, if set, is the URL at which that context must have the garden.
	ContextServer string
	// InCluster reaches the garden as the pod's service account.
	InCluster bool
	// Garden is an identity or alias in gardenlogin's or gardenctl's configuration.
	Garden string
	// GardenConfig is that file, if it is not where those programs look.
	GardenConfig string

	// Cache, which may be nil, keeps a certificate until five minutes before it expires.
	Cache *cache.Cache
	// Logger, which may be nil, logs each step at debug level.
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

var (
	accessLevels = []string{admin, viewer, auto}
	addresses    = []string{"external", "internal", "wildcard-tls-seed-bound", "unmanaged"}
)

type shootSource struct {
	options Options
	client  *kube.Client
	// clientCA is the CA that the calling client trusts, if the client sends it. It is part of the cache key, so that
	// a recreated shoot, which has a new CA, does not get the old certificate.
	clientCA []byte
}

// New checks the options. It reads no file and uses no network.
func New(options Options) (credential.Source, error) { return newSource(options, nil) }

func newSource(o Options, clientCA []byte) (credential.Source, error) {
	if o.Shoot == "" {
		return nil, source.BadOption("shoot", "--shoot is required",
			"name the shoot, or set provideClusterInfo in a kubeconfig whose cluster has gardenlogin's extension")
	}
	s, err := newForAnyShoot(o)
	if err != nil {
		return nil, err
	}
	s.clientCA = clientCA
	return s, nil
}

func newForAnyShoot(o Options) (*shootSource, error) {
	o.Access, o.Address = cmp.Or(strings.ToLower(o.Access), admin), strings.ToLower(o.Address)
	o.Duration = cmp.Or(o.Duration, defaultDuration)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if err := o.check(); err != nil {
		return nil, err
	}
	return &shootSource{options: o, client: kube.NewClient(o.Logger)}, nil
}

func (o Options) check() error {
	switch {
	case o.Project != "" && o.Namespace != "":
		return source.BadOption("namespace", "--project and --namespace cannot be used together", "")
	case o.Duration < shortestDuration || o.Duration > longestDuration:
		return source.BadOption("duration", "--duration must be at least 10m, and under 136 years", "")
	case o.InCluster && o.Garden != "":
		return source.BadOption("garden", "--in-cluster cannot be used with --garden", "")
	}
	return cmp.Or(source.CheckChoice("access", o.Access, accessLevels),
		source.CheckChoice("address", o.Address, addresses),
		kube.CheckNameOption("shoot", o.Shoot), kube.CheckNameOption("project", o.Project),
		kube.CheckNameOption("namespace", o.Namespace), o.management().Check())
}

func (o Options) management() kube.Options {
	return kube.Options{Kubeconfig: o.Kubeconfig, Context: o.Context, InCluster: o.InCluster, Server: o.ContextServer}
}
