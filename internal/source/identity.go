package source

import (
	"context"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Identifier is a source that can say who it acts as.
type Identifier interface {
	// Identify describes cred, which was just obtained with this source's options, by this process or by a kubeconfig's
	// plugin. If that failed, cred is zero, and Identify says what it can without the network. With an error, it still
	// returns what it has learnt.
	Identify(ctx context.Context, cred credential.Credential) (Identity, error)
}

// Identity describes the steps from a login to a principal. It holds no secret, and any part may be empty.
type Identity struct {
	// Origin is where the first credentials came from, such as "profile dev, through IAM Identity Center".
	Origin string `json:"origin,omitempty"`
	// Reason is why they were chosen, such as "AWS_PROFILE is set".
	Reason string `json:"reason,omitempty"`
	// Roles are those assumed or impersonated on the way, in order.
	Roles []string `json:"roles,omitempty"`
	// Principal is the name that an administrator grants access to, or knows the caller by.
	Principal string `json:"principal,omitempty"`
	// Account is the principal's account, tenant or project, which need not be the cluster's.
	Account string `json:"account,omitempty"`
	// Details are whatever else helps, under names in lower case, such as "object id".
	Details map[string]string `json:"details,omitempty"`
	// Flaw, if set, is a clause that says why any cluster would refuse this credential, whoever the principal is.
	Flaw string `json:"flaw,omitempty"`
}

// Explainer is a source that knows how its clusters grant access.
type Explainer interface {
	// Explain changes nothing. A lookup that fails, or that the caller may not make, only shortens the answer.
	Explain(ctx context.Context, refusal Refusal) Explanation
}

// Refusal is a cluster's answer of 401 or 403.
type Refusal struct {
	Status int
	// Message is the API server's own, or the start of any other answer.
	Message string
	// Server is the address that refused, or "" if a proxy hides it. A kubeconfig gave it, so it may be
	// that of another cluster than the one that the flags lead to, and the flags may name none.
	Server     string
	Credential credential.Credential
	// Identity is what Identify returned.
	Identity Identity
	// User and Groups are what the cluster sees. They are empty with 401, and with a firewall's 403.
	User   string
	Groups []string
	// Namespace is where reading was refused, or "" if the caller asked for none.
	Namespace string
}

// Explanation is the likeliest cause of a refusal, and its fix. If a source gives no Cause, a general one is shown. If
// it gives no Steps for a 403, a RoleBinding for the User is shown.
type Explanation struct {
	// Cause and Notes are whole sentences.
	Cause string   `json:"cause,omitempty"`
	Steps []Step   `json:"steps,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// Step is one command of the smallest useful grant: the right to read.
type Step struct {
	// Purpose is printed above the command, as a comment. It may be empty. It must not contain quotes or other shell
	// syntax, because zsh runs a pasted comment as a command.
	Purpose string `json:"purpose,omitempty"`
	// Args are the program and its arguments, unquoted.
	Args []string `json:"args"`
}

// WhoamiHint is the next step for an identity that a cluster refuses.
const WhoamiHint = "`kubetoken whoami`, with the same source and flags, says why and prints the grant"

// Aside puts a principal in brackets, to follow a word of a message. It is "" for none.
func Aside(principal string) string {
	if principal == "" {
		return ""
	}
	return " (" + principal + ")"
}
