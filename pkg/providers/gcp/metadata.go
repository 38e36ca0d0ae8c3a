package gcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	metadataVariable   = "GCE_METADATA_HOST"
	noMetadataVariable = "NO_GCE_CHECK"
	// The IP address is used because, outside Google Cloud, resolving metadata.google.internal is slow and any DNS
	// server could answer.
	defaultMetadataHost = "169.254.169.254"
	// Outside Google Cloud, packets to that address are usually dropped, so the wait needs its own limit.
	metadataWait = 3 * time.Second
)

// metadataServer is a host, with or without a port.
type metadataServer string

func findMetadataServer() (metadataServer, error) {
	host := cmp.Or(source.Variable(metadataVariable).Value, defaultMetadataHost)
	host = strings.TrimSuffix(strings.TrimPrefix(host, "http://"), "/")
	if !isHost(host) {
		return "", credential.Errorf(credential.Usage, "%s must be a host, with or without a port", metadataVariable)
	}
	return metadataServer(host), nil
}

func isHost(text string) bool {
	u, err := url.Parse("//" + text)
	return err == nil && u.Host == text && u.Hostname() != ""
}

// metadataLogin asks for the account on every call, because a running pod or machine can be given another account.
func (g *gke) metadataLogin(ctx context.Context) (login, error) {
	if strings.EqualFold(source.Variable(noMetadataVariable).Value, "true") {
		return login{}, g.noCredentials(noMetadataVariable + " disables the metadata server")
	}
	server, err := findMetadataServer()
	if err != nil {
		return login{}, err
	}
	probe, cancel := context.WithTimeout(ctx, metadataWait)
	defer cancel()
	// A new pod's server can take seconds to answer, so on Google's hardware it gets the whole timeout.
	expected := server == defaultMetadataHost && onGoogleHardware()
	if expected {
		probe = ctx
	}
	answer, err := server.get(probe, "email")
	switch {
	case ctx.Err() != nil || (err != nil && expected):
		return login{}, web.Unreachable(ctx, server.String(), cmp.Or(err, ctx.Err()))
	case err != nil || !fromGoogle(answer):
		return login{}, g.noCredentials("no Google metadata server answers at " + string(server))
	}
	account := strings.TrimSpace(string(answer.Body))
	l := login{
		who:      "this machine's service account",
		identity: append([]string{"metadata", string(server), account}, machineIdentity()...), fetch: server.token,
	}
	if isAccount(account) {
		l.who += " " + account
	}
	return l, server.checkStatus(answer)
}

func (g *gke) noCredentials(lastResort string) error {
	hint := applicationLoginHint + ", or set " + adcVariable
	if g.Login == auto {
		hint = "add --login gcloud to use gcloud's login, " + hint
	}
	return credential.Errorf(credential.NoCredentials,
		"no Google credentials: no variable is set, there is no application-default login, and %s", lastResort).
		WithHint("%s", hint)
}

func (m metadataServer) String() string { return "the metadata server at " + string(m) }

// get reads a property of the default service account.
func (m metadataServer) get(ctx context.Context, property string) (web.Answer, error) {
	return web.Send(ctx, web.NewDirectClient(), web.Request{
		URL:    "http://" + string(m) + "/computeMetadata/v1/instance/service-accounts/default/" + property,
		Header: map[string]string{"Metadata-Flavor": "Google"},
	})
}

func fromGoogle(answer web.Answer) bool { return answer.Header.Get("Metadata-Flavor") == "Google" }

func onGoogleHardware() bool {
	product, _ := os.ReadFile("/sys/class/dmi/id/product_name")
	return bytes.HasPrefix(product, []byte("Google"))
}

func (m metadataServer) checkStatus(answer web.Answer) error {
	switch {
	case answer.Status == http.StatusOK:
		return nil
	case fromGoogle(answer) && answer.Status == http.StatusNotFound:
		return credential.Errorf(credential.NoCredentials, "%s has no service account for this machine", m).
			WithHint("attach a service account, or check that the account in the pod's Workload " +
				"Identity annotation exists")
	case fromGoogle(answer) && answer.Status == http.StatusForbidden:
		return credential.Errorf(credential.Denied, "%s refused to issue a token", m).
			WithHint("grant the pod's service account roles/iam.workloadIdentityUser on the Google service account")
	}
	return answer.Unexpected()
}

func (m metadataServer) token(ctx context.Context) (credential.Credential, error) {
	asked := time.Now()
	answer, err := m.get(ctx, "token?scopes="+url.QueryEscape(strings.Join(scopes, ",")))
	if err = cmp.Or(err, m.checkStatus(answer)); err != nil {
		return credential.Credential{}, err
	}
	var token struct {
		Value   string `json:"access_token"`
		Seconds int32  `json:"expires_in"`
	}
	if json.Unmarshal(answer.Body, &token) != nil || token.Seconds <= 0 {
		return credential.Credential{}, noToken(m.String())
	}
	return checkIssued(m.String(), token.Value, asked.Add(time.Duration(token.Seconds)*time.Second))
}
