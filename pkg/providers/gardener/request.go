package gardener

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	apiGroup   = "core.gardener.cloud"
	apiVersion = "v1beta1"
)

// grant is the garden's answer: a kubeconfig with one user, and a context for each address.
type grant struct {
	config *kubeconfig.Untrusted
	cred   credential.Credential
	// prefix comes before an address in a context's name.
	prefix string
	// unfinished is set for a shoot that Gardener is still working on, or has given up on.
	unfinished error
}

func (c *call) request(ctx context.Context) (grant, error) {
	namespace, err := c.namespace(ctx)
	if err != nil {
		return grant{}, err
	}
	shoot := c.shoot(namespace)
	state, err := c.readState(ctx, shoot)
	if err != nil {
		return grant{}, err
	}
	if state.hibernated() {
		return grant{}, notReady(shoot, "is hibernated", wakeHint)
	}
	granted, err := c.issue(ctx, shoot, c.Access != viewer)
	if c.Access == auto && forbidden(err) {
		c.Logger.Debug("admin access is forbidden, so asking for a viewer's")
		granted, err = c.issue(ctx, shoot, false)
	}
	granted.unfinished = state.unfinished(shoot)
	if credential.KindOf(err) == credential.NotReady {
		err = cmp.Or(granted.unfinished, err)
	}
	return granted, err
}

func forbidden(err error) bool { return kube.StatusOf(err).Code == http.StatusForbidden }

// authenticate checks that the garden accepts the caller's token. A 403 counts as accepted: a bad token gets a 401.
func (c *call) authenticate(ctx context.Context) (err error) {
	if c.Project != "" {
		_, err = c.namespace(ctx)
	} else {
		err = kube.Do(ctx, c.garden, c.shoot(c.Namespace), &struct{}{})
	}
	if forbidden(err) && !strings.Contains(kube.StatusOf(err).Message, "system:anonymous") {
		return nil
	}
	return err
}

func (c *call) shoot(namespace string) kube.Request {
	return kube.Request{
		Group: apiGroup, Version: apiVersion, Namespace: namespace, Resource: "shoots", Name: c.Shoot, Kind: "Shoot",
	}
}

// namespace reads the Project, because the namespace is not always garden-<project>.
func (c *call) namespace(ctx context.Context) (string, error) {
	if c.Project == "" {
		return c.Namespace, nil
	}
	var project struct {
		Spec struct {
			Namespace string `json:"namespace"`
		} `json:"spec"`
	}
	err := kube.Do(ctx, c.garden, kube.Request{
		Group: apiGroup, Version: apiVersion, Resource: "projects", Name: c.Project, Kind: "Project",
	}, &project)
	if forbidden(err) && credential.KindOf(err) == credential.Denied {
		return "", credential.Errorf(credential.Denied, "%w", err).
			WithHint("check the project's name, or give --namespace instead, which needs no such rule")
	}
	if err == nil && project.Spec.Namespace == "" {
		return "", credential.Errorf(credential.NotReady, "project %s is still being created and has no namespace yet",
			c.Project).WithHint(waitHint)
	}
	return project.Spec.Namespace, err
}

func (c *call) issue(ctx context.Context, r kube.Request, asAdmin bool) (grant, error) {
	r.Subresource, r.Kind = "viewerkubeconfig", "ViewerKubeconfigRequest"
	if asAdmin {
		r.Subresource, r.Kind = "adminkubeconfig", "AdminKubeconfigRequest"
	}
	r.Body = fmt.Appendf(nil,
		`{"apiVersion":"authentication.gardener.cloud/v1alpha1","kind":%q,"spec":{"expirationSeconds":%d}}`, r.Kind,
		int64(c.Duration/time.Second))
	var answer struct {
		Status struct {
			Kubeconfig []byte `json:"kubeconfig"`
		} `json:"status"`
	}
	err := kube.Do(ctx, c.garden, r, &answer)
	switch {
	case awaitsControlPlane(kube.StatusOf(err)):
		return grant{}, notReady(r, "is still being created: it has no address or CA yet", waitHint)
	case asAdmin && forbidden(err) && credential.KindOf(err) == credential.Denied:
		return grant{}, credential.Errorf(credential.Denied, "%w", err).
			WithHint("bind it to a role with that rule, or use --access viewer")
	case err != nil:
		return grant{}, err
	}

	g := grant{prefix: r.Namespace + "--" + r.Name + "-"}
	if g.config, err = kubeconfig.ParseUntrusted(answer.Status.Kubeconfig); err == nil {
		g.cred, err = g.config.Credential("")
	}
	switch {
	case len(answer.Status.Kubeconfig) == 0 || credential.KindOf(err) == credential.NotReady ||
		(err == nil && g.cred.ClientKey == nil):
		return grant{}, credential.Errorf(credential.Unavailable, "%s answered without a client certificate", c.garden).
			WithHint("try again later")
	case err != nil:
		return grant{}, fmt.Errorf("the answer of %s: %w", c.garden, err)
	}
	return g, nil
}

// awaitsControlPlane recognises a new shoot by the subresource's errors, for callers who may not read the shoot.
func awaitsControlPlane(status metav1.Status) bool {
	says := func(text string) bool { return strings.Contains(status.Message, text) }
	return (status.Code == http.StatusUnprocessableEntity && says("advertised address")) ||
		(status.Code == http.StatusInternalServerError && says(" CA ") && says("not found"))
}

func (g grant) cluster(address string) (credential.Cluster, error) {
	var advertised []string
	for _, context := range g.config.Contexts() {
		advertised = append(advertised, strings.TrimPrefix(context, g.prefix))
	}
	switch {
	case slices.Contains(advertised, address):
		return g.config.Cluster(g.prefix + address)
	case address != "":
		return credential.Cluster{}, credential.Errorf(credential.Usage, "the shoot has no %s address", address).
			WithHint("choose one of %s with --address", kubeconfig.List(advertised...))
	case slices.Contains(advertised, "external"):
		return g.config.Cluster(g.prefix + "external")
	}
	return g.config.Cluster("")
}

// otherAddresses returns the shoot's other advertised URLs.
func (g grant) otherAddresses(server string) (others []string) {
	for _, context := range g.config.Contexts() {
		if cluster, err := g.config.Cluster(context); err == nil && cluster.Server != server {
			others = append(others, cluster.Server)
		}
	}
	return others
}

// authority returns the shoot's own CA, which every address but the wildcard one has.
func (g grant) authority() []byte {
	for _, context := range g.config.Contexts() {
		if cluster, err := g.config.Cluster(context); err == nil && len(cluster.CertificateAuthority) > 0 {
			return cluster.CertificateAuthority
		}
	}
	return nil
}
