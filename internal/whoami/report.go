// Package whoami traces an identity from its login to the user that a cluster sees, and explains a 401 or 403.
// It only reads, and knows no cloud.
package whoami

import (
	"maps"
	"time"

	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
)

// Report is all that was learnt, up to a failure if there was one. Any part may be empty.
type Report struct {
	// Context names the kubeconfig's context, and Via says how that gets its credential.
	Context string `json:"context,omitempty"`
	Via     string `json:"via,omitempty"`
	Source  string `json:"source,omitempty"`
	source.Identity
	Expiry  time.Time `json:"expiry,omitzero"`
	Cluster Cluster   `json:"cluster,omitzero"`
	// User and Groups are what the cluster sees.
	User   string   `json:"user,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Notes say why a part is missing, or how to read it.
	Notes   []string      `json:"notes,omitempty"`
	Refusal *Refusal      `json:"refusal,omitempty"`
	Failure *failure.JSON `json:"failure,omitempty"`
}

// Cluster is the cluster that the credential was sent to.
type Cluster struct {
	Name    string `json:"name,omitempty"`
	Account string `json:"account,omitempty"`
	// Area is as in source.Place.
	Area   string `json:"area,omitempty"`
	Server string `json:"server,omitempty"`
}

// Refusal is an answer of 401 or 403, explained.
type Refusal struct {
	Status  int    `json:"status"`
	Message string `json:"message,omitempty"`
	source.Explanation
}

// finish records how the inquiry ended, and masks any secret that came from a server or a file.
func (r *Report) finish(err error) {
	r.Failure = failure.Encode(err)
	r.Expiry = r.Expiry.UTC().Truncate(time.Second)
	texts := []*string{
		&r.Context, &r.Via, &r.Origin, &r.Reason, &r.Principal, &r.Account, &r.Flaw, &r.User,
		&r.Cluster.Name, &r.Cluster.Account, &r.Cluster.Area, &r.Cluster.Server,
	}
	lists := [][]string{r.Roles, r.Groups, r.Notes}
	if refusal := r.Refusal; refusal != nil {
		texts, lists = append(texts, &refusal.Message, &refusal.Cause), append(lists, refusal.Notes)
		for i := range refusal.Steps {
			texts, lists = append(texts, &refusal.Steps[i].Purpose), append(lists, refusal.Steps[i].Args)
		}
	}
	for _, list := range lists {
		for i := range list {
			texts = append(texts, &list[i])
		}
	}
	for _, text := range texts {
		*text = redact.String(*text)
	}
	maps.DeleteFunc(r.Details, func(_, value string) bool { return value == "" })
	for name, value := range r.Details {
		r.Details[name] = redact.String(value)
	}
}
