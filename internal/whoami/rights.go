package whoami

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	authorizationAPI = "authorization.k8s.io/v1"
	// Each rule costs one request.
	mostRulesChecked = 100
)

type resourceRule struct{ Verbs, APIGroups, Resources, ResourceNames []string }

// hasOwnRights reports whether someone has granted this user anything in the namespace, as for a service account with
// a narrow role. Rights that every user has do not count. Kubernetes grants some, and add-ons such as Calico add more.
func (a apiServer) hasOwnRights(ctx context.Context, namespace string) bool {
	type spec struct {
		Namespace string `json:"namespace"`
	}
	var status struct{ ResourceRules []resourceRule }
	review(ctx, a, "SelfSubjectRulesReview", spec{namespace}, &status)
	rules := status.ResourceRules[:min(len(status.ResourceRules), mostRulesChecked)]
	return slices.ContainsFunc(rules, func(rule resourceRule) bool { return a.isOwnRule(ctx, namespace, rule) })
}

// isOwnRule asks why the rule's first action is allowed. RBAC's reason ends with the subject of the binding.
func (a apiServer) isOwnRule(ctx context.Context, namespace string, rule resourceRule) bool {
	first := func(values []string) string { return append(values, "")[0] }
	resource, subresource, _ := strings.Cut(first(rule.Resources), "/")
	spec := map[string]map[string]string{"resourceAttributes": {
		"namespace": namespace, "verb": first(rule.Verbs), "group": first(rule.APIGroups),
		"resource": resource, "subresource": subresource, "name": first(rule.ResourceNames),
	}}
	var status struct {
		Allowed bool
		Reason  string
	}
	review(ctx, a, "SelfSubjectAccessReview", spec, &status)
	return status.Allowed && !strings.HasSuffix(status.Reason, ` to Group "system:authenticated"`) &&
		!strings.HasSuffix(status.Reason, ` to Group "system:serviceaccounts"`)
}

// review leaves status unchanged if the request fails.
func review[Spec, Status any](ctx context.Context, a apiServer, kind string, spec Spec, status *Status) {
	encoded, _ := json.Marshal(spec)
	answer, err := a.send(ctx, "/apis/"+authorizationAPI+"/"+strings.ToLower(kind)+"s",
		fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"spec":%s}`, authorizationAPI, kind, encoded))
	if err == nil {
		_ = json.Unmarshal(answer.Body, &struct{ Status *Status }{status})
	}
}
