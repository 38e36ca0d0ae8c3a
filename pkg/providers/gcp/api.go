package gcp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

var errTokenRejected = errors.New("does not accept the token")

// apiBase returns a Google API's v1 URL with no trailing slash. Terraform's
// variable for it includes the version, and gcloud's property does not.
func (g *gke) apiBase(service, terraformVariable string) (string, error) {
	const section = "api_endpoint_overrides"
	override := cmp.Or(source.Variable(terraformVariable, propertyVariable(section, service)),
		g.gcloudConfig().property(section, service))
	if !override.Given() {
		return "https://" + service + "." + publicUniverse + "/v1", nil
	}
	base, err := web.ParseEndpoint(override.Name, override.Value)
	if err != nil {
		return "", err
	}
	if override.Name != terraformVariable || strings.Trim(base.Path, "/") == "" {
		base = base.JoinPath("v1")
	}
	return strings.TrimRight(base.String(), "/"), nil
}

// quotaProject follows Terraform's user_project_override and billing_project, then gcloud's property.
func (g *gke) quotaProject(clusterProject string) (string, error) {
	override, err := strconv.ParseBool(cmp.Or(fold(source.Variable("USER_PROJECT_OVERRIDE").Value), "false"))
	if err != nil {
		return "", credential.Errorf(credential.Usage, "USER_PROJECT_OVERRIDE must be true or false")
	}
	project := g.gcloudConfig().property("billing", "quota_project")
	if override {
		project = cmp.Or(source.Variable("GOOGLE_BILLING_PROJECT"), source.Flag("--project", clusterProject))
	}
	switch project.Value {
	// These are gcloud's values for the current project, which this API bills by default.
	case "", "LEGACY", "CURRENT_PROJECT", "CURRENT_PROJECT_WITH_FALLBACK":
		return "", nil
	}
	if !isName(project.Value, "-.:") {
		return "", credential.Errorf(credential.Usage, "%s must be a project ID", project.Name)
	}
	return project.Value, nil
}

// apiCall is a request to one of Google's APIs.
type apiCall struct {
	url string
	// body makes the request a POST.
	body []byte
	// quotaProject, if set, is billed for the call.
	quotaProject string
	// explain turns Google's error response into an error. It is not called for a rejected token.
	explain func(googleError) error
}

// callAPI returns the response body if the status is 200, and otherwise an error.
func (g *gke) callAPI(ctx context.Context, as login, call apiCall) (body []byte, err error) {
	err = g.withToken(ctx, as, func(token string) error {
		g.Logger.Debug("calling Google", "url", call.url)
		answer, err := web.Send(ctx, web.DefaultClient(), web.Request{
			URL: call.url, Body: call.body,
			Header: map[string]string{"Authorization": "Bearer " + token, "X-Goog-User-Project": call.quotaProject},
		})
		if err != nil || answer.Status == http.StatusOK {
			body = answer.Body
			return err
		}
		failure := parseAPIError(answer)
		switch {
		case !failure.isRejection(answer):
			return failure.unexpected(answer)
		case answer.Status == http.StatusUnauthorized:
			return credential.Errorf(credential.Denied, "%s %w for %s", answer.Host, errTokenRejected, as.who).
				WithHint("renew the credentials; a token given in a variable lasts an hour and is never refreshed")
		case call.quotaProject != "" && strings.Contains(failure.message, "serviceusage.services.use"):
			return credential.Errorf(credential.Denied, "%s may not bill project %s: %s", as.who,
				call.quotaProject, failure).
				WithHint("the identity needs roles/serviceusage.serviceUsageConsumer in that " +
					"project; or unset gcloud's " +
					"billing/quota_project, or USER_PROJECT_OVERRIDE")
		}
		return call.explain(failure)
	})
	return body, err
}
