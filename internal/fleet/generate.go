package fleet

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"os/exec"
	"slices"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// generatedMark starts the install hint of each generated entry. --prune looks for it, so it must never change.
	generatedMark = "kubetoken generated this entry"
	installHint   = generatedMark + ", and must be on PATH for it to work."

	homeVariable  = "KUBETOKEN_HOME"
	lookupsAtOnce = 8
)

// Generator makes entries that hold no credential, and reach the same cluster in any shell.
type Generator struct {
	// APIVersion and Namespace are empty unless the user gave them.
	APIVersion, Namespace string
	// Alias is one cluster's name, or the template for the names of a listing. It may be empty.
	Alias string
	// BrokerAddr is "" for entries that reach their cluster directly.
	BrokerAddr string
	// ForTerraform means that the result becomes provider blocks, not a kubeconfig.
	ForTerraform bool
}

// Generated is one cluster's entry. A merge may still change its name.
type Generated struct {
	kubeconfig.Entry
	Pinned

	generator Generator
	// An aliased entry may replace any entry of its name. A listed entry comes from --all.
	aliased, listed bool
}

func (e *Generated) brokered() bool { return e.generator.BrokerAddr != "" }

// One generates the entry for the request's cluster. With the broker, the cluster need not exist.
func (g Generator) One(ctx context.Context, r request.Request) (*Generated, error) {
	entry, err := g.generate(ctx, r, credential.Cluster{})
	if err != nil {
		return nil, err
	}
	entry.aliased = g.Alias != ""
	entry.Name = cmp.Or(g.Alias, entry.Name)
	return entry, nil
}

// Batch is the entries for a listing.
type Batch struct {
	Entries []*Generated
	// Skipped clusters cannot be used now, for example because they are stopped or still being created.
	Skipped, Failures []Failure
}

// All generates an entry for each cluster that can be used. CheckAll must have passed.
func (g Generator) All(ctx context.Context, listing *Listing) Batch {
	entries, errs := make([]*Generated, len(listing.Clusters)), make([]error, len(listing.Clusters))
	source.Parallel(lookupsAtOnce, listing.Clusters, func(i int, cluster Cluster) {
		entries[i], errs[i] = g.listed(ctx, cluster)
	})
	batch := Batch{Entries: slices.DeleteFunc(entries, func(entry *Generated) bool { return entry == nil })}
	settled := map[source.Place]bool{}
	for _, entry := range batch.Entries {
		settled[entry.place()] = true
	}
	for i, cluster := range listing.Clusters {
		place := unlabelled(cluster.request.Place())
		if settled[place] {
			continue
		}
		settled[place] = true
		failure := Failure{longName(cluster.request), errs[i]}
		// A cluster that was deleted between the listing and its lookup is skipped too.
		if kind := credential.KindOf(errs[i]); cluster.Unusable != nil || kind == credential.NotReady ||
			kind == credential.NotFound {
			batch.Skipped = append(batch.Skipped, failure)
		} else {
			batch.Failures = append(batch.Failures, failure)
		}
	}
	slices.SortStableFunc(batch.Entries, func(a, b *Generated) int { return cmp.Compare(a.Name, b.Name) })
	return batch
}

// CheckAll refuses, before any request is sent, the options that would fail for every cluster.
func (g Generator) CheckAll(r request.Request) error {
	return cmp.Or(r.RefuseSecrets(), CheckProxy(r.ClusterProxy), checkTemplate(g.Alias, r))
}

func (g Generator) listed(ctx context.Context, cluster Cluster) (*Generated, error) {
	// The broker looks a cluster up when it is used, so a cluster that is still being created can have an entry now.
	waitable := g.BrokerAddr != "" && credential.KindOf(cluster.Unusable) == credential.NotReady &&
		!source.IsFinal(cluster.Unusable)
	if cluster.Unusable != nil && !waitable {
		return nil, cluster.Unusable
	}
	entry, err := g.generate(ctx, cluster.request, cluster.Cluster)
	if err != nil {
		return nil, err
	}
	entry.listed = true
	entry.setArgs()
	entry.rename(longName(entry.Request))
	alias, _ := expand(g.Alias, cluster.Listed, entry.Request)
	entry.Name = cmp.Or(alias, entry.Name)
	return entry, nil
}

// generate looks the cluster up, unless its address is known or the entry uses the broker.
func (g Generator) generate(ctx context.Context, r request.Request, known credential.Cluster) (*Generated, error) {
	call, err := auth.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	// Refuse what cannot be written to a file before any request is sent.
	if err := cmp.Or(r.RefuseSecrets(), CheckProxy(r.ClusterProxy)); err != nil {
		return nil, err
	}
	if err := call.RequireCluster(ctx); err != nil {
		return nil, err
	}
	// Pin also refuses a current context that is this very entry, where the lookup would ask the wrong cluster.
	if _, _, err := call.Pin(ctx); err != nil {
		return nil, err
	}
	found := source.Found{Cluster: known}
	found.ProxyURL = cmp.Or(call.ClusterProxy, known.ProxyURL)
	if g.BrokerAddr == "" && known.Server == "" {
		if found, _, err = call.Find(ctx); err != nil {
			return nil, err
		}
	}
	pinned, err := g.Pin(ctx, call, found.Pins)
	if err != nil {
		return nil, err
	}
	e := &Generated{generator: g, Pinned: pinned, Entry: kubeconfig.Entry{
		Name: call.Definition.Name + "-" + call.Cluster, Cluster: found.Cluster,
		Namespace: cmp.Or(g.Namespace, pinned.Request.Namespace()), Env: pinned.Variables,
		APIVersion: cmp.Or(g.APIVersion, source.ExecV1beta1), Command: Command(), InstallHint: installHint,
	}}
	e.setArgs()
	if e.brokered() {
		return e, e.throughBroker(call.Cluster)
	}
	_, err = kube.Target{Cluster: e.Cluster}.URL()
	return e, cmp.Or(err, CheckProxy(e.Cluster.ProxyURL))
}

func (e *Generated) setArgs() {
	e.Args = cmdline.Arguments(e.Request, "no-cache", "timeout")
	if e.listed {
		// That timeout was for the whole listing.
		e.Args = cmdline.Arguments(e.Request, "no-cache")
	}
	if addr := e.generator.BrokerAddr; addr != "" {
		e.Args = slices.Concat(
			e.Args,
			cmdline.SharedFlags(e.Request, append([]string{"if-missing"}, request.RouteOptions()...)...),
			[]string{"--broker"},
		)
		if addr != request.DefaultBrokerAddr {
			e.Args = append(e.Args, "--broker-addr", addr)
		}
	}
}

func (e *Generated) throughBroker(label string) error {
	home, err := broker.Home()
	if err != nil {
		return err
	}
	e.Cluster, e.CAFile = credential.Cluster{Server: proxy.URL(e.generator.BrokerAddr, label)}, broker.CAPath(home)
	// The entry must use the broker that has this CA.
	if e.Request.Env().Get(homeVariable) != "" {
		e.Env[homeVariable] = home
	} else {
		e.DefaultHome = true
	}
	return nil
}

// Prepare creates the broker's CA file, if the entries refer to it.
func (g Generator) Prepare(ctx context.Context) error {
	if g.BrokerAddr == "" {
		return nil
	}
	home, err := broker.Home()
	if err != nil {
		return err
	}
	return broker.Init(ctx, home)
}

// rename also gives a brokered entry a unique address, because kubectl's discovery cache is keyed by the address.
func (e *Generated) rename(name string) {
	e.Name = name
	if addr := e.generator.BrokerAddr; addr != "" {
		e.Cluster.Server = proxy.URL(addr, longName(e.Request))
	}
}

func (e *Generated) place() source.Place { return unlabelled(e.Request.Place()) }

// CheckProxy refuses a proxy URL that holds a password, which must not be written to a file.
func CheckProxy(address string) error {
	if tunnel.Scheme(address) != "" {
		return nil
	}
	if via, err := url.Parse(address); err != nil || via.User != nil {
		return credential.Errorf(credential.Usage, "the proxy's URL holds a login, which is never written to a file").
			WithHint("put it in HTTPS_PROXY instead")
	}
	return nil
}

// Command returns the bare name if PATH finds it, because that still works after an upgrade or on another machine.
func Command() string {
	if _, err := exec.LookPath("kubetoken"); err != nil {
		if path, err := os.Executable(); err == nil {
			return path
		}
	}
	return "kubetoken"
}
