package gcp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
)

const (
	// roleClusterViewer lets a principal look up a cluster, reach its DNS endpoint and authenticate, and nothing else.
	roleClusterViewer = "roles/container.clusterViewer"
	// roleViewer also reads the Kubernetes objects of every cluster in the project.
	roleViewer = "roles/container.viewer"
)

// Explain names the IAM role that lets a principal authenticate. For reading, it prefers a RoleBinding, which grants
// less than any IAM role.
func (g *gke) Explain(ctx context.Context, r source.Refusal) source.Explanation {
	switch {
	case r.Status == http.StatusUnauthorized:
		if cause := g.tokenProblem(ctx, r.Credential.Token); cause != "" {
			return source.Explanation{Cause: cause}
		}
		return g.grantClusterViewer(r,
			"GKE authenticates only principals that have container.clusters.get in the cluster's project.",
			"That role grants no access inside the cluster. To read objects, add a RoleBinding or "+roleViewer+".")
	case strings.Contains(r.Message, "container.clusters.connect"):
		return g.grantClusterViewer(r, "The DNS endpoint admits only principals with container.clusters.connect.")
	case r.User == "":
		// A proxy or firewall in front of the cluster denied the request, so no role would help.
		return source.Explanation{}
	case strings.Trim(r.User, "0123456789") == "":
		return source.Explanation{
			Cause: "The cluster sees this account by number, because its token lacks the userinfo.email scope. " +
				"Bindings that name its email address do not match.",
			Notes: []string{"On a virtual machine, add that scope to the machine's access scopes."},
		}
	}
	return source.Explanation{
		Cause: "Neither an IAM role nor a Kubernetes binding gives this principal read access.",
		Notes: []string{"The IAM role " + roleViewer + " also grants this, for every cluster in the project."},
	}
}

// tokenProblem asks Google why the token is invalid. It returns "" if the token is valid or Google is unreachable.
func (g *gke) tokenProblem(ctx context.Context, token string) string {
	_, tokenURL := g.describeCaller()
	if tokenURL == "" {
		return ""
	}
	switch info, err := askTokenInfo(ctx, tokenURL, token); {
	case errors.Is(err, errTokenRejected) && g.givenToken().Given() && len(g.chain) == 0:
		return "Google no longer accepts the token in " + g.givenToken().Name + ", which is never renewed."
	case errors.Is(err, errTokenRejected):
		return "Google no longer accepts the token: it was revoked, or its account is disabled. Log in again."
	case err == nil && !slices.Contains(strings.Fields(info.Scope), scopeCloudPlatform):
		return "The token lacks the cloud-platform scope. On a virtual machine, " +
			"add that scope to the machine's access scopes."
	}
	return ""
}

// grantClusterViewer returns the command that grants the role. If no flag names the cluster, it prints a placeholder,
// because gcloud's current project may be a different project.
func (g *gke) grantClusterViewer(r source.Refusal, cause string, notes ...string) source.Explanation {
	project := g.name.project
	if g.name.cluster != "" {
		project = g.project()
	}
	if project == "" {
		project = "PROJECT_ID"
		notes = append(notes, "Put the cluster's project in place of PROJECT_ID.")
	}
	member := cmp.Or(iamMember(r.User), iamMember(r.Identity.Principal))
	if member == "" {
		member = "PRINCIPAL"
		notes = append(notes, "Put the principal, as IAM writes it, in place of PRINCIPAL.")
	}
	return source.Explanation{
		Cause: cause,
		Steps: []source.Step{{Args: []string{
			"gcloud", "projects", "add-iam-policy-binding", project, "--member=" + member,
			"--role=" + roleClusterViewer, "--condition=None",
		}}},
		Notes: append(notes, "A change in IAM can take several minutes to apply."),
	}
}

// iamMember returns name as an IAM member, or "" if IAM does not accept it, as for an account's number.
func iamMember(name string) string {
	switch {
	case strings.HasPrefix(name, "principal://") || strings.HasPrefix(name, "serviceAccount:"):
		return name
	case strings.HasSuffix(name, ".gserviceaccount.com"):
		return "serviceAccount:" + name
	case strings.Contains(name, "@"):
		return "user:" + name
	}
	return ""
}
