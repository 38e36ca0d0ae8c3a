// Package gcp stands in for Google's OAuth, STS, IAM Credentials and Kubernetes
// Engine APIs, its metadata server and gcloud. Each checks what the real one checks.
package gcp

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Where every cluster is, unless its description names another location.
const (
	Project  = "shop"
	Location = "europe-west1"
)

const (
	scopeCloudPlatform = "https://www.googleapis.com/auth/cloud-platform"
	scopeEmail         = "https://www.googleapis.com/auth/userinfo.email"
)

var bothScopes = []string{scopeCloudPlatform, scopeEmail}

// Cloud is one project. It implements testkit.Cloud.
type Cloud struct {
	OAuth, STS, IAM, Container *testkit.Server

	t testing.TB

	mu       sync.Mutex
	lifetime time.Duration
	tokens   map[string]grant
	keys     map[string]*rsa.PrivateKey
	// proofs maps refresh tokens, subject tokens and AWS key IDs to their owners.
	proofs       map[string]string
	refused      map[string]bool
	restricted   map[string]bool
	creators     map[[2]string]bool
	payers       map[[2]string]bool
	clusters     map[string]cluster
	missingZones []string
	secrets      []string
}

type grant struct {
	principal string
	scopes    []string
	expiry    time.Time
}

var _ testkit.Cloud = (*Cloud)(nil)

// New starts the servers. They stop when the test ends.
func New(t testing.TB) *Cloud {
	c := &Cloud{
		t: t, lifetime: time.Hour, tokens: map[string]grant{}, keys: map[string]*rsa.PrivateKey{},
		proofs: map[string]string{}, restricted: map[string]bool{},
		refused: map[string]bool{}, creators: map[[2]string]bool{}, clusters: map[string]cluster{},
		payers: map[[2]string]bool{},
	}
	c.OAuth = c.serve(map[string]http.HandlerFunc{
		"POST /token": c.token, "POST /tokeninfo": c.tokenInfo, "GET /v1/userinfo": c.userInfo,
	})
	c.STS = c.serve(map[string]http.HandlerFunc{
		"POST /v1/token": c.exchange, "POST /v1/oauthtoken": c.refreshFederated,
	})
	c.IAM = c.serve(map[string]http.HandlerFunc{"POST /v1/projects/-/serviceAccounts/{call}": c.generateAccessToken})
	c.Container = c.serve(map[string]http.HandlerFunc{
		"GET /v1/projects/{project}/locations/{location}/clusters/{name}": c.getCluster,
		"GET /v1/projects/{project}/locations/{location}/clusters":        c.listClusters,
	})
	return c
}

func (c *Cloud) serve(routes map[string]http.HandlerFunc) *testkit.Server {
	mux := http.NewServeMux()
	for pattern, handler := range routes {
		mux.Handle(pattern, c.locked(handler))
	}
	return testkit.NewServer(c.t, mux)
}

func (c *Cloud) locked(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer c.lock()()
		handler(w, r)
	}
}

func (c *Cloud) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// Email returns the address of user's service account, which is the name that clusters see.
func Email(user string) string { return user + "@" + Project + ".iam.gserviceaccount.com" }

// Point sends the sandbox's calls to Google's APIs here. It gives no credentials.
func (c *Cloud) Point(s *testkit.Sandbox) {
	s.Env["GOOGLE_CONTAINER_CUSTOM_ENDPOINT"] = c.Container.URL + "/v1/"
	s.Env["GOOGLE_IAM_CREDENTIALS_CUSTOM_ENDPOINT"] = c.IAM.URL + "/v1/"
}

// Login gives the sandbox user's service account key.
func (c *Cloud) Login(s *testkit.Sandbox, user, cluster string) []string {
	c.Point(s)
	s.Env["GOOGLE_APPLICATION_CREDENTIALS"] = s.Write("google/"+user+".json", c.Key(user).String())
	return []string{"gke", "--cluster", cluster, "--location", Location, "--project", Project}
}

// Refuse disables user, however it logs in.
func (c *Cloud) Refuse(user string) {
	defer c.lock()()
	c.refused[Email(user)] = true
}

// Restrict has Context-Aware Access block user's refreshes.
func (c *Cloud) Restrict(user string) {
	defer c.lock()()
	c.restricted[Email(user)] = true
}

// AllowBilling lets user have calls billed to another project.
func (c *Cloud) AllowBilling(user, project string) {
	defer c.lock()()
	c.payers[[2]string{Email(user), project}] = true
}

// SetLifetime sets the life of tokens issued from now on.
func (c *Cloud) SetLifetime(lifetime time.Duration) {
	defer c.lock()()
	c.lifetime = lifetime
}

// Revoke ends every access token issued so far.
func (c *Cloud) Revoke() {
	defer c.lock()()
	clear(c.tokens)
}

// AccessToken issues a token as `gcloud auth print-access-token` would.
func (c *Cloud) AccessToken(user string) string { return c.ScopedToken(user, bothScopes...) }

// ScopedToken issues a token as a virtual machine with those access scopes gets it.
func (c *Cloud) ScopedToken(user string, scopes ...string) string {
	defer c.lock()()
	return c.issue(Email(user), scopes, c.lifetime)
}

func (c *Cloud) issue(principal string, scopes []string, lifetime time.Duration) string {
	token := c.secret("ya29.")
	c.tokens[token] = grant{principal, scopes, time.Now().Add(lifetime)}
	return token
}

func (c *Cloud) secret(prefix string) string {
	secret := prefix + rand.Text()
	c.secrets = append(c.secrets, secret)
	return secret
}

func (c *Cloud) live(token string) (grant, bool) {
	g, ok := c.tokens[token]
	return g, ok && time.Now().Before(g.expiry)
}

// Identify returns the token's address. As in GKE, a token without the email scope is known only by a number.
func (c *Cloud) Identify(_ string, cred credential.Credential) (string, error) {
	defer c.lock()()
	g, ok := c.live(cred.Token)
	switch {
	case !ok:
		return "", errors.New("the token is unknown, revoked or expired")
	case !slices.Contains(g.scopes, scopeCloudPlatform):
		return "", errors.New("the token lacks the cloud-platform scope")
	case !slices.Contains(g.scopes, scopeEmail):
		return "104857600000000000001", nil
	}
	return g.principal, nil
}

// ClusterOptions checks tokens through a webhook, as GKE does.
func (c *Cloud) ClusterOptions(cluster string) testkit.ClusterOptions {
	return testkit.ClusterOptions{ReviewToken: func(token string) (string, error) {
		return c.Identify(cluster, credential.Credential{Token: token})
	}}
}

// Servers returns those that a service account key leads to.
func (c *Cloud) Servers() []*testkit.Server { return []*testkit.Server{c.OAuth, c.Container} }

// Secrets returns every key, proof and token so far.
func (c *Cloud) Secrets() []string {
	defer c.lock()()
	return slices.Clone(c.secrets)
}

// bearer authenticates a call to an API, and answers it if that fails.
func (c *Cloud) bearer(w http.ResponseWriter, r *http.Request) (principal string, ok bool) {
	token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	g, ok := c.live(token)
	switch billed := r.Header.Get("X-Goog-User-Project"); {
	case !ok || !isBearer:
		APIError(w, http.StatusUnauthorized, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
	case !slices.Contains(g.scopes, scopeCloudPlatform):
		APIError(w, http.StatusForbidden, "PERMISSION_DENIED", "Request had insufficient authentication scopes.")
	case billed != "" && billed != Project && !c.payers[[2]string{g.principal, billed}]:
		APIError(w, http.StatusForbidden, "PERMISSION_DENIED",
			"Caller does not have required permission to use project "+
				billed+". Grant the caller a role with the serviceusage.services.use permission.")
	default:
		return g.principal, true
	}
	return "", false
}

// Object is a JSON object.
type Object map[string]any

// String returns the object as JSON.
func (o Object) String() string { return testkit.JSON(o) }

// APIError answers in the error format of Google's APIs.
func APIError(w http.ResponseWriter, code int, status, message string) {
	testkit.WriteJSON(w, code, Object{"error": Object{"code": code, "status": status, "message": message}})
}
