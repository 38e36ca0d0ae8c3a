package whoami

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// contextInquiry asks the cluster as kubectl would, with the context's own plugin. If that plugin is kubetoken, or one
// that kubetoken can replace, it repeats the call itself to learn where the credentials come from.
type contextInquiry struct {
	inquiry
	settings request.Request
	session  *kube.Session
	plugin   *kube.PluginCall
	// proxied says that the context's address and token are a proxy's, and not the cluster's.
	proxied bool
}

// OfContext reports on a kubeconfig's context. settings has the shared options.
func OfContext(ctx context.Context, settings request.Request, options kube.Options, namespace string) (Report, error) {
	session, err := kube.NewClient(nil).Open(options)
	if errors.Is(err, kube.ErrNoKubeconfig) {
		return Report{}, credential.Errorf(credential.KindOf(err), "%w", err).
			WithHint("name one with --kubeconfig, or a source, as in `kubetoken whoami eks --cluster prod`")
	} else if err != nil {
		return Report{}, err
	}
	defer session.Close()
	q := &contextInquiry{settings: settings, session: session}
	q.timeout, q.namespace = settings.Timeout, cmp.Or(namespace, session.Namespace())
	// It goes into the grant, where a * or a comma would widen the scope.
	if err := kube.CheckName("the context's namespace", q.namespace); err != nil {
		return Report{}, err
	}
	q.Context, q.Via, q.Cluster.Server = session.Name(), session.Origin(), session.Cluster().Server
	if q.plugin, q.proxied = session.Plugin(); q.proxied {
		q.Via = "`kubetoken run`"
		q.note("The login was traced with this shell's variables, which may have changed since " +
			"`kubetoken run` began.")
	}
	err = q.follow(ctx)
	q.finish(err)
	return q.Report, err
}

func (q *contextInquiry) follow(parent context.Context) error {
	ctx, cancel := auth.Start(parent, q.settings)
	defer cancel()
	var verdict verdict
	client, cred, err := q.session.Connect(ctx)
	if err == nil {
		verdict, err = apiServer{client, q.Cluster.Server}.examine(ctx, q.namespace)
	}
	if q.session.Brokered() {
		q.proxied, q.Via = true, q.Via+", through the broker"
	}
	if !q.proxied {
		q.cred, q.Principal = cred, auth.NamedIn(cred)
		q.Expiry = cmp.Or(cred.Expiry, statedExpiry(cred))
	}
	if !q.adoptPlugin(parent) {
		return cmp.Or(err, q.judge(parent, verdict))
	}
	if _, notFound := exec.LookPath(q.plugin.Command); client == nil && notFound != nil {
		verdict, err = q.askWithoutPlugin(ctx)
	} else if q.proxied {
		q.mintQuietly(parent)
	}
	q.identify(parent)
	lookupErr := q.locate(parent)
	switch {
	case err == nil:
		return q.judge(parent, verdict)
	case q.proxied && lookupErr != nil && credential.KindOf(err) == credential.Unavailable:
		// A proxy's answer has lost the failure's kind.
		return lookupErr
	}
	return err
}

func statedExpiry(cred credential.Credential) time.Time {
	if leaf, err := kubeconfig.ParseKeyPair(cred.ClientCertificate, cred.ClientKey); err == nil {
		return leaf.NotAfter
	}
	return kubeconfig.TokenExpiry(cred.Token)
}

// adoptPlugin opens the source that is equivalent to the plugin's call, and reports whether there is such a source.
func (q *contextInquiry) adoptPlugin(ctx context.Context) bool {
	if q.plugin == nil {
		return false
	}
	r, err := q.pluginRequest()
	if err == nil {
		q.call, err = auth.Open(ctx, r)
	}
	switch {
	case err == nil:
	case errors.Is(err, compat.ErrNotPeer):
		q.note("kubetoken does not know where this plugin gets its credentials.")
	default:
		q.note("The plugin's login could not be traced: %s.", err)
	}
	return err == nil
}

// pluginRequest returns the request that the plugin's arguments and variables amount to.
func (q *contextInquiry) pluginRequest() (request.Request, error) {
	env := q.settings.Env().With(q.plugin.Env...)
	for option, on := range map[string]bool{"no-cache": q.settings.NoCache, "debug": q.settings.Debug} {
		if on {
			env = env.With(request.VariableFor(option) + "=true")
		}
	}
	command, isKubetoken := q.plugin.Command, compat.IsKubetoken(q.plugin.Command)
	if isKubetoken {
		command = "kubetoken"
	}
	translation, err := compat.Translate(command, q.plugin.Args, env.Get)
	switch {
	case isKubetoken && errors.Is(err, compat.ErrNotPeer):
		return cmdline.Parse(q.plugin.Args, env)
	case err != nil:
		return request.Request{}, err
	}
	return translation.Request(env)
}

// askWithoutPlugin asks with kubetoken's own credential, for a plugin that is not installed.
func (q *contextInquiry) askWithoutPlugin(ctx context.Context) (verdict, error) {
	q.note("The plugin %s is not installed, so kubectl fails in this context. kubetoken was used instead.",
		redact.Program(q.plugin.Command))
	cred, err := q.call.Credential(ctx, time.Time{})
	if err != nil {
		return verdict{}, err
	}
	q.cred = cred
	target, err := kube.Resolve(q.session.Cluster())
	if q.call.Broker && q.call.Has("broker") {
		_, target, err = q.call.Find(ctx)
		q.proxied = true
	}
	if err != nil {
		return verdict{}, err
	}
	return q.askDirectly(ctx, target)
}

func (q *contextInquiry) mintQuietly(parent context.Context) {
	ctx, cancel := q.optional(parent)
	defer cancel()
	if cred, err := q.call.Credential(ctx, time.Time{}); err == nil {
		q.cred = cred
	} else {
		q.note("The credential that the proxy uses could not be fetched here: %s.", err)
	}
}

// locate finds the account that the flags leave open, or the address that a proxy hides.
func (q *contextInquiry) locate(parent context.Context) error {
	if q.proxied {
		q.Cluster.Server = ""
	}
	noCredential := q.cred.Token == "" && q.cred.ClientKey == nil
	if q.Cluster.Name == "" || !q.proxied && (q.Cluster.Account != "" || noCredential) {
		return nil
	}
	ctx, cancel := q.optional(parent)
	defer cancel()
	found, _, err := q.call.Find(ctx)
	switch {
	case err != nil:
		q.note("The cluster could not be looked up: %s.", err)
	case q.proxied || kube.SameServer(found.Server, q.Cluster.Server):
		q.place(ctx, found)
	default:
		q.note("A lookup by name with these credentials finds a cluster at another address: %s.", found.Server)
	}
	return err
}
