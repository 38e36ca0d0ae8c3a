package e2e

import (
	"archive/zip"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

var terraformAndTofu = []string{"tofu", "terraform"}

const requireKubetoken = `terraform {
  required_providers {
    kubetoken = { source = "kubetoken/kubetoken" }
  }
}
`

// site is the real API servers that the provider's tests share, since each takes seconds to start. A test's cluster
// is a namespace in one of them, behind a port and a CA of its own. A cluster and its replacement are in two.
type site struct {
	servers []*testkit.Cluster
	// reviewers maps each cluster to the function that checks a token for it.
	reviewers sync.Map
	folders   atomic.Int32
}

func newSite(t testing.TB, servers int) *site {
	s := &site{}
	for range servers {
		s.servers = append(s.servers,
			testkit.StartCluster(t, testkit.ClusterOptions{RBAC: true, ReviewToken: s.review}))
	}
	return s
}

// review is the API servers' webhook. A cluster's front puts the cluster's namespace and ID before each token.
func (s *site) review(token string) (string, error) {
	key, token, _ := strings.Cut(token, "~")
	if reviewer, ok := s.reviewers.Load(key); ok {
		return reviewer.(func(string) (string, error))(token)
	}
	return "", errors.New("no such cluster")
}

// eachProgram runs test under OpenTofu and under Terraform, beside the other tests.
func (s *site) eachProgram(t *testing.T, name, source string, test func(*testing.T, *folder)) {
	for _, program := range terraformAndTofu {
		t.Run(name+"/"+program, func(t *testing.T) {
			t.Parallel()
			test(t, s.newFolder(newScene(t, source), program))
		})
	}
}

// folder is a Terraform root module, on a machine with no kubetoken on PATH.
type folder struct {
	*scene
	site               *site
	program, namespace string
	hooks              *http.ServeMux
	// hook is a shell command that, given a path, calls hooks.
	hook string
	// direct publishes the API server itself, which a client certificate has to reach.
	direct bool
	// publish tells the cloud of a cluster that Terraform has created.
	publish func(*tenant)

	mu       sync.Mutex
	clusters []*tenant
}

// tenant is one cluster.
type tenant struct {
	folder   *folder
	name, id string
	server   *testkit.Cluster
	front    *testkit.Server
	url      string
	ca       *testkit.CA
	// token is the one in its kubeconfig.
	token string

	// These are under folder.mu. users has the user of each token that was accepted.
	users     map[string]string
	rejecting bool
	// heldAtEnd is what was in it when Terraform destroyed it.
	heldAtEnd []string
}

func (s *site) newFolder(sc *scene, program string) *folder {
	testkit.Tool(sc.t, program)
	f := &folder{
		scene:     sc,
		site:      s,
		program:   program,
		namespace: fmt.Sprint("shop", s.folders.Add(1)),
		hooks:     http.NewServeMux(),
	}
	f.OfferProvider()
	// Short-lived programs spend much of their time collecting garbage.
	f.Env["GOGC"] = "400"
	f.Env["PATH"], f.Env["KUBETOKEN_TIMEOUT"], f.Env["TF_VAR_contents"] = "/usr/bin:/bin", "2m", f.namespace
	f.hook, f.publish = hookAt(sc.t, f.hooks), func(c *tenant) { c.publish() }
	f.hooks.HandleFunc("/create/{name}/{id}", func(_ http.ResponseWriter, r *http.Request) {
		f.publish(f.create(r.PathValue("name"), r.PathValue("id")))
	})
	f.hooks.HandleFunc("/destroy/{id}", func(_ http.ResponseWriter, r *http.Request) {
		f.cluster(func(c *tenant) bool { return c.id == r.PathValue("id") }).destroy()
	})
	f.write("versions.tf", requireKubetoken+`variable "contents" {}`)
	return f
}

func (f *folder) write(name, content string) { f.Write(filepath.Join(f.namespace, name), content+"\n") }

func (f *folder) file(name string) string { return filepath.Join(f.namespace, name) }

func (f *folder) run(subcommand string, args ...string) testkit.Result {
	f.t.Helper()
	if subcommand == "apply" || subcommand == "destroy" {
		args = append([]string{"-auto-approve"}, args...)
	}
	result := f.Terraform(f.program, f.namespace, subcommand, args...)
	// Terraform breaks its messages into lines.
	result.Stdout, result.Stderr = oneLine(result.Stdout), oneLine(result.Stderr)
	return result
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// briefly is run for a command that must fail, and would wait for the whole timeout.
func (f *folder) briefly(subcommand string, args ...string) testkit.Result {
	f.t.Helper()
	f.Env["KUBETOKEN_TIMEOUT"] = "3s"
	defer func() { f.Env["KUBETOKEN_TIMEOUT"] = "2m" }()
	return f.run(subcommand, args...)
}

// clusterWithHooks stands for a cloud's resource. Its endpoint is unknown exactly
// on creation and replacement, and its kubeconfig during any change.
const clusterWithHooks = `
variable "cluster_name" { default = "prod" }
variable "generation" { default = 1 }
variable "tags" { default = "none" }

resource "terraform_data" "cluster" {
  input            = { tags = var.tags, folder = "." }
  triggers_replace = [var.cluster_name, var.generation]

  provisioner "local-exec" {
    command = "%[1]s /create/${var.cluster_name}/${self.id}"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "%[1]s /destroy/${self.id}"
  }
  %[2]s
}

locals {
  endpoint   = file("${terraform_data.cluster.id}.endpoint")
  kubeconfig = file("${terraform_data.cluster.output.folder}/${terraform_data.cluster.id}.kubeconfig")
}`

// writeCluster takes more lines for the resource.
func (f *folder) writeCluster(lines string) {
	f.write("cluster.tf", fmt.Sprintf(clusterWithHooks, f.hook, lines))
}

// writeRelease and writeConfigMap take more lines for the resource. Neither has a depends_on.
func (f *folder) writeRelease(lines string) {
	f.write("release.tf", fmt.Sprintf(`resource "helm_release" "app" {
  name      = "app"
  namespace = var.contents
  chart     = %q
  %s
}`, chartPath(), lines))
}

func (f *folder) writeConfigMap(lines string) {
	f.write("configmap.tf", `resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = "settings"
    namespace = var.contents
  }
  `+lines+"\n}")
}

const withTheCluster = "lifecycle { replace_triggered_by = [kubetoken_cluster.prod.cluster_endpoint] }"

// connectKubernetes is for the tests that need that provider, which takes as long to start as all else together.
func (f *folder) connectKubernetes() {
	f.write("kubernetes.tf", `provider "kubernetes" {
  host                   = ephemeral.kubetoken_connection.prod.host
  cluster_ca_certificate = ephemeral.kubetoken_connection.prod.cluster_ca_certificate
  token                  = ephemeral.kubetoken_connection.prod.token
}`)
}

const throughConnection = `
provider "helm" {
  kubernetes = ephemeral.kubetoken_connection.prod
}`

// connectWith writes a provider block with these lines.
func (f *folder) connectWith(lines ...string) {
	f.write("providers.tf", "provider \"kubetoken\" {\n"+strings.Join(lines, "\n")+"\n}\n"+
		`ephemeral "kubetoken_connection" "prod" {}`+throughConnection)
}

// remember writes a kubetoken_cluster with these lines, and a provider block that takes it.
func (f *folder) remember(lines ...string) {
	f.write("providers.tf", "resource \"kubetoken_cluster\" \"prod\" {\n"+strings.Join(lines, "\n")+`
}
provider "kubetoken" {
  alias   = "prod"
  cluster = kubetoken_cluster.prod
}
ephemeral "kubetoken_connection" "prod" { provider = kubetoken.prod }`+throughConnection)
}

// create makes an empty cluster that the cloud does not know yet.
func (f *folder) create(name, id string) *tenant {
	c := &tenant{folder: f, name: name, id: id, token: rand.Text(), users: map[string]string{}}
	f.mu.Lock()
	c.server = f.site.servers[len(f.clusters)%len(f.site.servers)]
	f.clusters = append(f.clusters, c)
	f.mu.Unlock()

	c.server.Admin(http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata":{"name":%q}}`, f.namespace))
	c.empty()
	c.grant(true)
	if c.url, c.ca = c.server.URL, c.server.CA; !f.direct {
		c.openFront()
	}
	f.Write(f.file(id+".endpoint"), c.url)
	f.Write(f.file(id+".ca"), string(c.ca.PEM))
	f.write(id+".kubeconfig", kubeapi.Kubeconfig(name, c.url, c.ca.PEM, "{token: "+c.token+"}"))
	return c
}

func (c *tenant) openFront() {
	f, key := c.folder, c.folder.namespace+"."+c.id
	f.site.reviewers.Store(key, func(token string) (user string, err error) {
		if user = "kubeconfig"; token != c.token {
			user, err = f.cloud.Identify(c.name, credential.Credential{Token: token})
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if c.rejecting {
			return "", errors.New("the cluster knows no one")
		}
		if err == nil {
			c.users[token] = user
		}
		return user, err
	})
	server, _ := url.Parse(c.server.URL)
	c.ca = testkit.NewCA()
	c.front = testkit.NewServerTLS(f.t, &httputil.ReverseProxy{
		Transport: c.server.Client.Transport, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			token := strings.TrimPrefix(r.In.Header.Get("Authorization"), "Bearer ")
			f.mu.Lock()
			defer f.mu.Unlock()
			if c.rejecting {
				// The API server remembers a token that it has accepted, and EKS tokens of one second are the same.
				token = "rejected"
			}
			r.Out.Header.Set("Authorization", "Bearer "+key+"~"+token)
		},
	}, &tls.Config{Certificates: []tls.Certificate{c.ca.Server().TLS()}})
	c.url = c.front.URL
}

func (c *tenant) empty() {
	for _, resource := range []string{"configmaps", "secrets"} {
		c.server.Admin(http.MethodDelete, "/api/v1/namespaces/"+c.folder.namespace+"/"+resource, "")
	}
}

func (c *tenant) publish() *tenant {
	c.folder.cloud.Publish(c.name, c.url, c.ca)
	return c
}

// grant gives everyone the namespace, or takes it away, and waits until the API server agrees.
func (c *tenant) grant(allowed bool) {
	namespace := c.folder.namespace
	bindings := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + namespace + "/rolebindings"
	if allowed {
		c.server.Admin(http.MethodPost, bindings, `{"metadata":{"name":"all"},`+
			`"subjects":[{"kind":"Group","name":"system:authenticated"}],`+
			`"roleRef":{"kind":"ClusterRole","name":"cluster-admin"}}`)
	} else {
		c.server.Admin(http.MethodDelete, bindings, "")
	}
	testkit.Eventually(c.folder.t, "the grant", func() bool {
		_, review := c.server.Admin(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
			`{"spec":{"groups":["system:authenticated"],`+
				`"resourceAttributes":{"verb":"list","resource":"secrets","namespace":"`+namespace+`"}}}`)
		return strings.Contains(review, fmt.Sprintf(`"allowed":%t`, allowed))
	})
}

func (c *tenant) reject(all bool) {
	c.folder.mu.Lock()
	defer c.folder.mu.Unlock()
	c.rejecting = all
}

func (c *tenant) destroy() {
	f, held := c.folder, c.holds()
	if f.cluster(func(other *tenant) bool { return other.name == c.name }) == c {
		f.cloud.SetState(c.name, testkit.Absent)
	}
	if c.front != nil {
		c.front.Close()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	c.heldAtEnd = append([]string{}, held...)
}

// holds asks the API server itself for the names of the ConfigMaps. The release has one named app.
func (c *tenant) holds() (names []string) {
	var list struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	_, body := c.server.Admin(http.MethodGet, "/api/v1/namespaces/"+c.folder.namespace+"/configmaps", "")
	if err := json.Unmarshal([]byte(body), &list); err != nil {
		c.folder.t.Errorf("listing ConfigMaps: %s", body)
	}
	for _, item := range list.Items {
		names = append(names, item.Metadata.Name)
	}
	return names
}

func (c *tenant) require(names ...string) {
	c.folder.t.Helper()
	if held := c.holds(); !slices.Equal(held, names) {
		c.folder.t.Fatalf("the cluster holds %v, want %v", held, names)
	}
}

// requireEmptiedFirst requires that the cluster was destroyed, and its contents before it.
func (c *tenant) requireEmptiedFirst() {
	c.folder.t.Helper()
	c.folder.mu.Lock()
	defer c.folder.mu.Unlock()
	if c.heldAtEnd == nil || len(c.heldAtEnd) > 0 {
		c.folder.t.Fatalf("the cluster was not destroyed, or still held %v", c.heldAtEnd)
	}
}

// cluster returns the latest that matches.
func (f *folder) cluster(matches func(*tenant) bool) *tenant {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range slices.Backward(f.clusters) {
		if matches(c) {
			return c
		}
	}
	return nil
}

func (f *folder) latest() *tenant { return f.cluster(func(*tenant) bool { return true }) }

func (f *folder) state() string { return f.Read(f.file("terraform.tfstate")) }

// inState returns the attributes of each resource of a type.
func (f *folder) inState(resourceType string) (all []string) {
	var state struct {
		Resources []struct {
			Type      string
			Instances []struct{ Attributes json.RawMessage }
		}
	}
	testkit.Must(f.t, json.Unmarshal([]byte(f.state()), &state))
	for _, resource := range state.Resources {
		for _, instance := range resource.Instances {
			if resource.Type == resourceType {
				all = append(all, oneLine(string(instance.Attributes)))
			}
		}
	}
	return all
}

// keeps requires that action leaves the release in the state just as it was.
func (f *folder) keeps(action func()) {
	f.t.Helper()
	before := f.inState("helm_release")
	action()
	if after := f.inState("helm_release"); len(before) == 0 || !slices.Equal(before, after) {
		f.t.Fatalf("the state held the release\n%s\nand now holds\n%s", before, after)
	}
}

// unzipped returns all that a saved plan holds.
func unzipped(t testing.TB, path string) string {
	plan, err := zip.OpenReader(path)
	testkit.Must(t, err)
	defer plan.Close()
	var all strings.Builder
	for _, file := range plan.File {
		reader, err := file.Open()
		testkit.Must(t, err)
		content, err := io.ReadAll(reader)
		testkit.Must(t, err)
		all.Write(content)
	}
	return all.String()
}
