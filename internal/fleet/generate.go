package fleet

import (
	"cmp"
	"context"
	"maps"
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
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// generatedMark starts the install hint of each entry that is written, and is how pruning knows one. Keep it as is.
	generatedMark = "kubetoken generated this entry"
	installHint   = generatedMark + ", and must be on PATH for it to work."

	lookupsAtOnce = 8
)

// Generator makes entries that hold no credential, and mean the same in any shell.
type Generator struct {
	APIVersion string
	Namespace  string
	// Alias is one cluster's name, or the template for a listing's. It may be empty.
	Alias string
	// BrokerAddr is "" for entries that reach their cluster directly.
	BrokerAddr string
}

// Generated is one cluster's entry, under the name that it would like.
type Generated struct {
	kubeconfig.Entry
	// Request has the pinned options.
	Request request.Request
	// Missing is the flag that the entry lacks to be told from its namesakes, or "".
	Missing string

	generator Generator
	// aliased entries take their name from any other. Listed ones leave a namespace that is set.
	aliased, listed bool
}

// One generates the entry for the request's cluster. Through the broker it needs no network.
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
	// Skipped clusters cannot be used now, which is no fault of the listing's.
	Skipped, Failures []Failure
}

// All generates an entry for each cluster that can be used. CheckAll must have passed.
func (g Generator) All(ctx context.Context, listing *Listing) Batch {
	type outcome struct {
		entry *Generated
		err   error
	}
	outcomes := source.Parallel(lookupsAtOnce, listing.Clusters, func(cluster Cluster) outcome {
		entry, err := g.listed(ctx, cluster)
		return outcome{entry, err}
	})
	var batch Batch
	settled := map[source.Place]bool{}
	for _, o := range outcomes {
		if o.err == nil {
			batch.Entries, settled[o.entry.place()] = append(batch.Entries, o.entry), true
		}
	}
	for i, o := range outcomes {
		cluster := listing.Clusters[i]
		place := unlabelled(cluster.request.Place())
		if settled[place] {
			continue
		}
		settled[place] = true
		failure := Failure{longName(cluster.request), o.err}
		// A cluster that went between the listing and its lookup is no failure either.
		if kind := credential.KindOf(o.err); cluster.Unusable != nil || kind == credential.NotReady ||
			kind == credential.NotFound {
			batch.Skipped = append(batch.Skipped, failure)
		} else {
			batch.Failures = append(batch.Failures, failure)
		}
	}
	slices.SortStableFunc(batch.Entries, func(a, b *Generated) int { return cmp.Compare(a.Name, b.Name) })
	return batch
}

// CheckAll refuses, before any request, what All could do for no cluster.
func (g Generator) CheckAll(r request.Request) error {
	return cmp.Or(r.RefuseSecrets(), CheckProxy(r.ClusterProxy), checkTemplate(g.Alias, r))
}

func (g Generator) listed(ctx context.Context, cluster Cluster) (*Generated, error) {
	// The broker finds a cluster when it is used, so one that is still being made can have its entry now.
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
	entry.spell()
	entry.lengthen(longName(entry.Request))
	if g.Alias != "" {
		entry.Name = cmp.Or(expand(g.Alias, cluster.Listed, entry.Request), entry.Name)
	}
	return entry, nil
}

// generate looks the cluster up unless its address is known or the broker's.
func (g Generator) generate(ctx context.Context, r request.Request, known credential.Cluster) (*Generated, error) {
	// Opened ahead of Pin, whose account may be a stale setting's word, and must not refuse the lookup.
	call, err := auth.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := call.RequireCluster(ctx); err != nil {
		return nil, err
	}
	e := &Generated{generator: g, Entry: kubeconfig.Entry{
		Name: call.Definition.Name + "-" + call.Cluster, Namespace: g.Namespace,
		APIVersion: g.APIVersion, Command: Command(), InstallHint: installHint,
	}}
	pinned, pins, err := call.Pin(ctx)
	if err != nil {
		return nil, err
	}
	e.Request, e.Env, e.Missing = pinned, pins.Env, pins.Missing
	if e.Namespace == "" {
		e.Namespace = pinned.Namespace()
	}

	found := source.Found{Cluster: known}
	found.ProxyURL = cmp.Or(call.ClusterProxy, known.ProxyURL)
	switch {
	case g.BrokerAddr != "":
		err = e.throughBroker(call.Cluster)
	case known.Server == "":
		found, _, err = call.Find(ctx)
	}
	if err == nil && g.BrokerAddr == "" {
		e.Cluster = found.Cluster
		_, err = kube.Target{Cluster: e.Cluster}.URL()
	}
	if err = cmp.Or(err, CheckProxy(cmp.Or(call.ClusterProxy, e.Cluster.ProxyURL))); err != nil {
		return nil, err
	}
	learnt := maps.Clone(found.Pins)
	maps.DeleteFunc(learnt, func(name, value string) bool { return value == "" || r.Has(name) })
	return e, e.pin(learnt)
}

// pin sets flags over those that the entry has, and spells its arguments.
func (e *Generated) pin(flags map[string]string) (err error) {
	if e.Request, err = e.Request.With(flags); e.Request.Has(e.Missing) {
		e.Missing = ""
	}
	e.spell()
	return err
}

func (e *Generated) spell() {
	e.Args = cmdline.Arguments(e.Request, "no-cache", "timeout")
	if e.listed {
		// That timeout was for the whole listing.
		e.Args = cmdline.Arguments(e.Request, "no-cache")
	}
	if addr := e.generator.BrokerAddr; addr != "" {
		e.Args = slices.Concat(
			e.Args,
			cmdline.SharedFlags(e.Request, "if-missing", "cluster-proxy"),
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
	e.Cluster.Server, e.CAFile = proxy.URL(e.generator.BrokerAddr, label), broker.CAPath(home)
	// The broker must be the one whose CA this is.
	if os.Getenv("KUBETOKEN_HOME") != "" {
		e.Env["KUBETOKEN_HOME"] = home
	} else {
		e.DefaultHome = true
	}
	return nil
}

// Prepare makes the files that the entries name, which is the broker's CA.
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

// lengthen gives the entry a name that tells it from its namesakes, and an address that does too: kubectl keeps
// what it discovers under the address.
func (e *Generated) lengthen(name string) {
	e.Name = name
	if addr := e.generator.BrokerAddr; addr != "" {
		e.Cluster.Server = proxy.URL(addr, longName(e.Request))
	}
}

func (e *Generated) place() source.Place { return unlabelled(e.Request.Place()) }

// CheckProxy refuses a proxy whose address is unfit for a file.
func CheckProxy(address string) error {
	if via, err := url.Parse(address); err != nil || via.User != nil {
		return credential.Errorf(credential.Usage, "the proxy's URL holds a login, which is never written to a file").
			WithHint("put it in HTTPS_PROXY instead")
	}
	return nil
}

// Command is the bare name where PATH finds it, which survives an upgrade and suits another machine.
func Command() string {
	if _, err := exec.LookPath("kubetoken"); err != nil {
		if path, err := os.Executable(); err == nil {
			return path
		}
	}
	return "kubetoken"
}
