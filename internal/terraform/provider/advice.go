package provider

import (
	"errors"
	"strings"

	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const applyResource = "`apply -target=kubetoken_cluster.NAME`"

// notCreatedHint is for a plan that sends a request although it may be about to create the cluster.
const notCreatedHint = "If this run creates the cluster, give each data source that reads from it a depends_on " +
	"on the kubetoken_cluster, or on the cluster's resource"

const replacementRecipes = `A new cluster starts empty. If the resources in it already have replace_triggered_by, ` +
	`do nothing. Otherwise choose how to fill it:

- In one apply. Nothing is deleted from the old cluster first. Add this to each resource in the cluster, ` +
	`with cluster_id if that is what you set:

    lifecycle { replace_triggered_by = [kubetoken_cluster.NAME.cluster_endpoint] }

- If load balancers or volumes must be cleaned up, first delete the contents from the old cluster, and then apply:

    destroy -target=kubetoken_cluster.NAME

  ` + allInstances + `

With neither, the apply replaces the cluster and then fails, and a second apply fills the new cluster.`

const switchOffSteps = "If the cluster has contents, delete them before you switch it off: restore the cluster's " +
	"name, run `destroy -target=kubetoken_cluster.NAME`, and then empty the name again. " + allInstances

const allInstances = "If the kubetoken_cluster has count or for_each, that destroy empties all its clusters, so " +
	"target the one cluster's contents instead."

func noCluster() error {
	return credential.Errorf(credential.Usage, "this connection's provider block names no cluster").
		WithHint("If the cluster's provider block has an alias, add provider = kubetoken.ALIAS to the connection. " +
			"Otherwise give the block a cluster.\n\n" + switchOffSteps)
}

func (s *settings) notKnown() error {
	advice := "give it a value that a plan knows, such as a variable, or let a kubetoken_cluster resource remember it"
	if s.viaResource {
		advice = "the kubetoken_cluster remembers nothing yet: run " + applyResource + " first"
	}
	return credential.Errorf(credential.Usage, "no request was sent to the cluster, because this plan does not know %s",
		strings.Join(s.unknown, ", ")).WithHint("%s", advice)
}

// notIdentified is for a name that could lead to a cluster in another account or region.
func (s *settings) notIdentified(placeOptions []string) error {
	const line = ":\n\n  cluster_endpoint = <the endpoint attribute of the cluster's resource>"
	advice := "add this line to the provider block" + line
	switch {
	case s.pending && s.viaResource:
		advice = "the cluster's endpoint is not known in this plan, and the kubetoken_cluster remembers none. " +
			"Make sure that it has a cluster_endpoint, and run " + applyResource + " first. " +
			notCreatedHint + "."
	case s.pending:
		advice = "cluster_endpoint is not known in this plan. Move the source and cluster_endpoint into a " +
			"kubetoken_cluster, which remembers them, and apply that before you replace the cluster. " +
			notCreatedHint + "."
	case s.viaResource:
		advice = "add this line to the kubetoken_cluster" + line
	}
	// The remembered options are in use, so new ones would not help this plan.
	if len(placeOptions) > 0 && !s.remembered {
		advice += "\n\nOr say where the cluster is, in " + block.Attribute(s.Source) + " = { … }:\n"
		for _, option := range placeOptions {
			advice += "\n  " + block.Attribute(option) + ` = "…"`
		}
	}
	return credential.Errorf(credential.Usage, "%s: the name alone does not identify the cluster, so no request "+
		"was sent: a cluster somewhere else may have the same name", s.label).WithHint("%s", advice)
}

func (s *settings) oldClusterAnswers() error {
	return credential.Errorf(credential.Usage, "%s: cluster_endpoint has changed, but the old cluster may still be "+
		"running, so its contents are kept in the state", s.label).
		WithHint("if you did not expect the change, check the account, the region and the cluster's name. To move to " +
			"the new cluster and leave the old cluster's contents as they are, run " + applyResource + " first")
}

func (s *settings) leftEmpty() error {
	return credential.Errorf(credential.NotReady, "%s: the new cluster is empty: apply again", s.label).
		WithHint("this apply replaced the cluster and wrote nothing to the new one, because its plan was made " +
			"against the old cluster. The next apply creates the contents. To do both in one apply, give the " +
			"contents replace_triggered_by = [kubetoken_cluster.NAME.cluster_endpoint]")
}

// explain renames the flags in err, and adds the advice that only the provider can give.
func (s *settings) explain(err error) error {
	err = s.names().Error(err)
	if errors.Is(err, proxy.ErrDeleted) {
		return err
	}
	// An SSH login has nothing to do with the cloud's credentials or with the cluster's grants.
	_, inTunnel := errors.AsType[*tunnel.Error](err)
	denied := credential.KindOf(err) == credential.Denied && (!inTunnel || tunnel.Scheme(s.Proxy) == tunnel.SSM)
	// The sources that have Overrides are the clouds, whose own providers take credentials too.
	if len(s.request.Definition.Overrides) > 0 && (proxy.IsMissing(err) || denied) {
		err = proxy.WithHint(err, "kubetoken cannot see the cloud provider's block: if that block sets assume_role, "+
			"profile or other credentials, repeat them in "+block.Attribute(s.Source)+" = { … } or in env")
	}
	if s.pending && !s.remembered && proxy.IsMissing(err) {
		err = proxy.WithHint(err, notCreatedHint)
	}
	if s.remembered {
		err = proxy.WithHint(err, "This plan uses the values that the kubetoken_cluster remembers: if they are out of "+
			"date, run "+applyResource)
	} else if s.viaResource && proxy.IsRefusal(err) {
		err = proxy.WithHint(err, "If this configuration grants the access and the grant was deleted, "+applyResource+
			" restores everything in that resource's depends_on")
	}
	return err
}

// summary and detail are a diagnostic's two parts.
func summary(err error) string { return "kubetoken: " + redact.String(err.Error()) }

func detail(err error) string { return redact.String(credential.HintOf(err)) }

func paragraphs(first, second string) string { return strings.TrimSpace(first + "\n\n" + second) }
