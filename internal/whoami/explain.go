package whoami

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const anonymous = "system:anonymous"

// judge records the cluster's verdict. For a 401 or 403, it adds an explanation and returns an error.
func (q *inquiry) judge(parent context.Context, v verdict) error {
	q.User, q.Groups = v.user, v.groups
	switch namespace := cmp.Or(q.namespace, defaultNamespace); {
	case v.onlyOtherRights:
		q.note("This user may not list pods in the namespace %s, but has other rights there.", namespace)
	case v.refused == 0 && v.user == "":
		q.note("The cluster accepts the credential. Kubernetes before 1.27 does not report the user name.")
	}
	if v.refused == 0 {
		return nil
	}
	q.Refusal = &Refusal{Status: v.refused, Message: v.message, Explanation: q.explain(parent, v)}
	return credential.Errorf(credential.Denied, "the cluster answers HTTP %d to this identity%s", v.refused,
		source.Aside(cmp.Or(q.Principal, q.User)))
}

// explain first looks for causes that no grant would fix.
func (q *inquiry) explain(parent context.Context, v verdict) source.Explanation {
	switch unknown := v.refused == http.StatusUnauthorized; {
	case unknown && !q.Expiry.IsZero() && q.Expiry.Before(time.Now()):
		return source.Explanation{Cause: fmt.Sprintf("The credential expired at %s, by this machine's clock.",
			q.Expiry.UTC().Format(time.RFC3339))}
	case unknown && source.OversizeNote(q.cred.Token) != "":
		return source.Explanation{Cause: "No grant is likely to help" + source.OversizeNote(q.cred.Token) + "."}
	case unknown && q.Flaw != "":
		return source.Explanation{Cause: "No grant would help: " + q.Flaw + "."}
	case v.user == anonymous:
		return source.Explanation{Cause: "The cluster got no credential that it knows, so it treats the caller as " +
			"anonymous. Grant nothing to " + anonymous + ": that would let everyone in."}
	case strings.Contains(v.message, "cannot impersonate"):
		return source.Explanation{Cause: "The kubeconfig's user impersonates another user, and is not allowed to."}
	}
	e := q.askSource(parent, v)
	if v.refused == http.StatusUnauthorized {
		e.Cause = cmp.Or(e.Cause,
			"The cluster does not know this credential: it was revoked, or was issued for another cluster.")
		return e
	}
	if v.user == "" {
		e.Cause = cmp.Or(
			e.Cause,
			"The answer names no user, so a proxy or a firewall in front of the cluster may have "+
				"sent it. It says: "+cmp.Or(v.message, "nothing"),
		)
		return e
	}
	namespace := cmp.Or(q.namespace, defaultNamespace)
	e.Cause = cmp.Or(e.Cause, "The cluster knows this user, and no role lets it read in the namespace "+namespace+".")
	if len(e.Steps) == 0 {
		e.Steps = []source.Step{roleBinding(v.user, namespace)}
	}
	if q.namespace == "" {
		e.Notes = append(e.Notes, "Reading was tried in the namespace "+defaultNamespace+
			". For another, give --context-namespace.")
	}
	return e
}

func (q *inquiry) askSource(parent context.Context, v verdict) source.Explanation {
	if q.call == nil {
		return source.Explanation{}
	}
	refusal := source.Refusal{
		Status: v.refused, Message: v.message, Server: q.Cluster.Server, Credential: q.cred, Identity: q.Identity,
		User: v.user, Groups: v.groups, Namespace: q.namespace,
	}
	ctx, cancel := q.optional(parent)
	defer cancel()
	return q.call.Explain(ctx, refusal)
}

// roleBinding joins each value to its flag, so that none can be read as a flag itself.
func roleBinding(user, namespace string) source.Step {
	const longestName = 100
	words := strings.FieldsFunc(strings.ToLower(user), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	name := strings.Join(append([]string{"view"}, words...), "-")
	return source.Step{Args: []string{
		"kubectl", "create", "rolebinding", strings.TrimRight(name[:min(len(name), longestName)], "-"),
		"--clusterrole=view", "--user=" + user, "--namespace=" + namespace,
	}}
}
