package aws

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	canonical "sigs.k8s.io/aws-iam-authenticator/pkg/arn"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Two of the three authentication modes. The third, API_AND_CONFIG_MAP, uses both mechanisms.
const (
	configMapOnly = "CONFIG_MAP"
	entriesOnly   = "API"
)

const crossAccountNote = "If cross-account access is intended, an administrator of the cluster's " +
	"account must run the commands."

// explanation collects what can be learned about a 401 or 403. The rejected caller often may not read any of it.
type explanation struct {
	source.Explanation
	*session
	refusal   source.Refusal
	principal principal
	access    access
	// mode is the authentication mode, or "" if the cluster could not be described.
	mode string
}

// Explain finds out whether an access entry or an aws-auth mapping is missing, and returns the commands that add the
// access entry.
func (e *eks) Explain(ctx context.Context, refusal source.Refusal) source.Explanation {
	// A 403 that names no user came from a proxy or firewall in front of the cluster.
	if refusal.Status == http.StatusForbidden && refusal.User == "" {
		return source.Explanation{}
	}
	s, err := e.open()
	if err != nil {
		return source.Explanation{}
	}
	signer, err := s.signer()
	if err != nil {
		return source.Explanation{}
	}
	x, callerARN := &explanation{session: s, refusal: refusal}, refusal.Identity.Principal
	caller, err := signer.get(ctx)
	if err == nil {
		var who *sts.GetCallerIdentityOutput
		if who, err = s.callerIdentity(ctx, caller); err == nil {
			callerARN = *who.Arn
		}
	}
	if kind := credential.KindOf(err); kind == credential.Denied || kind == credential.NoCredentials {
		x.Cause = fmt.Sprintf("The cluster checks each token with STS, and STS rejects these credentials: %s.", err)
		x.note("To fix this, %s.", cmp.Or(credential.HintOf(err), "renew them"))
		return x.Explanation
	}
	if !isEKSName(s.name) || accountOf(callerARN) == "" {
		return source.Explanation{}
	}
	// If STS is unreachable, use the last role as the principal, and skip the other AWS calls.
	x.principal = principal{arn: callerARN}
	if err == nil {
		x.principal = s.principalOf(ctx, caller, signer, callerARN)
		if !x.examineCluster(ctx, caller, accountOf(callerARN)) {
			return x.Explanation
		}
	}
	switch {
	case refusal.Status == http.StatusForbidden:
		x.explainForbidden()
	case x.principal.arn == "":
		x.Cause = "An access entry names an IAM user or role, and " + callerARN + " is neither."
		x.note("Assume a role with --role-arn, and grant access to that role.")
	default:
		x.explainUnknown()
	}
	return x.Explanation
}

// examineCluster describes the cluster that rejected the token, and ignores a different cluster with the same name. It
// reports whether granting access could help.
func (x *explanation) examineCluster(ctx context.Context, caller keys, account string) bool {
	if x.Account != "" && x.Account != account {
		x.Cause = fmt.Sprintf("The credentials are in account %s, and the cluster is in %s: "+
			"the profile or the keys are likely the wrong ones.", account, x.Account)
		x.note(crossAccountNote)
		return true
	}
	if x.region == "" {
		x.note("Add the cluster's --region to the commands.")
		return true
	}
	described, err := x.describe(ctx, caller, x.name)
	elsewhere := err == nil && x.refusal.Server != "" && !kube.SameServer(x.refusal.Server, described.endpoint())
	switch {
	case codeOf(err) == "ResourceNotFoundException":
		x.Cause = fmt.Sprintf("Account %s has no cluster %s in %s: the credentials belong to another account, "+
			"or the token is signed for the wrong name.", account, x.name, x.region)
		x.note(crossAccountNote)
	case elsewhere && x.Account != "":
		x.Cause = fmt.Sprintf(
			"The cluster %s is at %s, but the context points to another address.",
			x.name,
			described.endpoint(),
		)
		x.note("If the cluster was replaced, write the context again with `kubetoken kubeconfig`.")
		x.note(
			"If that address is a tunnel to the cluster, `kubetoken whoami eks` with the same flags prints the grant.",
		)
		return false
	case elsewhere:
		x.Cause = fmt.Sprintf("The context does not point to the cluster %s of account %s, which is at %s: "+
			"the profile or the keys are likely the wrong ones.", x.name, account, described.endpoint())
		x.note(crossAccountNote)
	case err == nil && x.requireSignedID(described) != nil:
		mismatch := x.requireSignedID(described)
		x.Cause = fmt.Sprintf("The token is signed for the wrong name: %s; %s.", mismatch, credential.HintOf(mismatch))
		return false
	default:
		if x.mode = described.authenticationMode(); x.mode != configMapOnly && x.principal.arn != "" {
			x.access = x.accessOf(ctx, caller, x.principal)
		}
	}
	return true
}

func (x *explanation) explainUnknown() {
	p, a := x.principal, x.access
	switch {
	case x.Cause != "":
	case x.mode == configMapOnly:
		x.Cause = "The cluster reads only the aws-auth ConfigMap, and that does not map " + x.pathless() + "."
		x.step("This enables access entries for the cluster, and cannot be undone.", "update-cluster-config",
			"--name", x.name, "--access-config", "authenticationMode=API_AND_CONFIG_MAP")
		x.step("", "wait", "cluster-active", "--name", x.name)
	case a.entry != "" && !p.guessed && a.entry != p.arn:
		x.Cause = fmt.Sprintf("The access entry is for %s, and the role is %s: an entry needs the role's own path.",
			a.entry, p.arn)
	case a.entry != "" && !a.created.IsZero() && p.created.After(a.created):
		x.Cause = "The role was deleted and created again, and its access entry still refers to the old role."
		x.step("This also removes the groups and policies of the old entry.", "delete-access-entry",
			"--cluster-name", x.name, "--principal-arn", a.entry)
	case a.entry != "":
		x.Cause = "The cluster has an access entry for " + a.entry + ", but still rejects it."
		x.note("A new entry takes a few seconds to take effect.")
		x.note("If the user or role was deleted and created again, delete and create its entry too.")
		return
	case a.listed:
		x.Cause = "The cluster has no access entry for " + p.arn + "."
	default:
		x.Cause = "Most likely the cluster has no access entry for " + p.arn + ", though its entries could not be read."
	}
	x.confirmARN()
	x.step("", "create-access-entry", "--cluster-name", x.name, "--principal-arn", p.arn)
	x.associate(p.arn, nil)
	switch {
	case x.mode == entriesOnly:
		x.note("This cluster ignores the aws-auth ConfigMap.")
	case p.role != "":
		x.note("In the aws-auth ConfigMap, write the role without its path: %s. An ARN with a path never matches.",
			x.pathless())
	case x.mode == configMapOnly:
		x.note("You can also add the user under mapUsers in the aws-auth ConfigMap.")
	}
}

func (x *explanation) explainForbidden() {
	a := x.access
	// The cluster authenticated the caller, so the note about another account does not apply.
	x.Notes = slices.DeleteFunc(x.Notes, func(note string) bool { return note == crossAccountNote })
	if x.mode == configMapOnly || a.listed && a.entry == "" || x.principal.arn == "" {
		x.Cause = "The aws-auth ConfigMap maps this principal, and no role is bound to its user or groups."
		x.note("An access entry would replace that mapping and its groups.")
		x.note("If the user's name changes with each session, bind one of its groups instead.")
		return
	}
	entry := cmp.Or(a.entry, x.principal.arn)
	switch {
	case a.policies == nil:
		x.Cause = "The cluster knows " + entry + ", and no access policy or bound group lets it read."
		x.note("If the entry has that policy for other namespaces, name those too: the new scope replaces the old.")
	case len(a.policies) == 0:
		x.Cause = "The access entry for " + entry + " has no policy, and none of its groups is bound to a role."
	default:
		var policies []string
		for _, policy := range a.policies {
			scope := cmp.Or(strings.Join(policy.AccessScope.Namespaces, ", "), "the cluster")
			policies = append(policies, path.Base(*policy.PolicyArn)+" for "+scope)
		}
		x.Cause = "The access entry's policies do not allow reading. They are " + strings.Join(policies, "; ") + "."
	}
	if a.entry == "" {
		x.confirmARN()
		x.note("If the aws-auth ConfigMap maps the principal, it has no entry, and needs a RoleBinding instead.")
	}
	x.associate(entry, a.policies)
}

// associate adds the step that grants the view policy. A new scope replaces the old scope, so the step repeats the
// namespaces that the policy already covers.
func (x *explanation) associate(principalARN string, held []accessPolicy) {
	policy := "arn:" + partitionOf(x.signingRegion()).id + ":eks::aws:cluster-access-policy/AmazonEKSViewPolicy"
	var namespaces []string
	if i := slices.IndexFunc(held, func(p accessPolicy) bool { return *p.PolicyArn == policy }); i >= 0 {
		namespaces = held[i].AccessScope.Namespaces
		if held[i].AccessScope.Type == "cluster" || slices.Contains(namespaces, x.refusal.Namespace) {
			x.note("A new policy takes a few seconds to take effect, so try again first.")
			return
		}
	}
	scope := "type=cluster"
	if x.refusal.Namespace != "" {
		scope = "type=namespace,namespaces=" + strings.Join(append(namespaces, x.refusal.Namespace), ",")
	}
	x.step("", "associate-access-policy", "--cluster-name", x.name, "--principal-arn", principalARN,
		"--policy-arn", policy, "--access-scope", scope)
}

func (x *explanation) confirmARN() {
	if x.principal.guessed {
		x.Steps = append(x.Steps, source.Step{
			Purpose: "An entry needs the path of the role, which STS leaves out. If this prints " +
				"another ARN, use that ARN.",
			Args: []string{
				"aws", "iam", "get-role", "--role-name=" + x.principal.role, "--query", "Role.Arn", "--output", "text",
				"--region", x.signingRegion(),
			},
		})
	}
}

func (x *explanation) pathless() string {
	if x.principal.role == "" {
		return x.principal.arn
	}
	pathless, _ := canonical.StripPath(x.principal.arn)
	return pathless
}

func (x *explanation) step(purpose string, args ...string) {
	args = append([]string{"aws", "eks"}, args...)
	if x.region != "" {
		args = append(args, "--region", x.region)
	}
	x.Steps = append(x.Steps, source.Step{Purpose: purpose, Args: args})
}

func (x *explanation) note(format string, args ...any) {
	x.Notes = append(x.Notes, fmt.Sprintf(format, args...))
}
