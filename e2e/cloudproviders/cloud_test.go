//go:build cloudproviders && linux

package cloudproviders

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// object is a resource of a management API. The stand-ins keep what the provider sent, and add what the cloud adds.
type object = map[string]any

// The events whose order the tests check.
const (
	createCluster   = "create cluster"
	createNodePool  = "create node pool"
	createGrant     = "create grant"
	createConfigMap = "create ConfigMap"
	updateCluster   = "update cluster"
	deleteConfigMap = "delete ConfigMap"
	deleteGrant     = "delete grant"
	deleteNodePool  = "delete node pool"
	deleteCluster   = "delete cluster"
)

// refusalsAfterGrant is how many requests a new cluster refuses although access is granted, as clouds do while a
// grant propagates. It is a count and not a time, so that the machine's speed does not matter.
const refusalsAfterGrant = 3

// cloud is what the three management APIs have in common. It holds one cluster at a time.
type cloud struct {
	t *testing.T
	// server is the real API server behind every cluster. It is emptied for each, since starting one takes seconds.
	server *testkit.Cluster
	// authorize checks a token as the cluster would. It runs under mu.
	authorize func(k *cluster, token string) access

	mu      sync.Mutex
	cluster *cluster
	events  []string
}

type access int

const (
	unauthenticated access = iota
	forbidden
	allowed
)

// cluster has an address and a CA of its own.
type cluster struct {
	name  string
	front *testkit.Server
	ca    *testkit.CA
	// resource describes the cluster, and children has its node pools and grants by their paths.
	resource object
	children map[string]object
	refusals int
}

func newCloud(t *testing.T) *cloud {
	return &cloud{t: t, server: testkit.StartCluster(t, testkit.ClusterOptions{RBAC: true})}
}

func (c *cloud) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *cloud) record(event string) { c.events = append(c.events, event) }

// named returns the cluster if it has this name, or else nil.
func (c *cloud) named(name string) *cluster {
	if c.cluster == nil || c.cluster.name != name {
		return nil
	}
	return c.cluster
}

// create makes an empty cluster.
func (c *cloud) create(name string, resource object) *cluster {
	if c.cluster != nil {
		c.t.Errorf("cluster %s was created while %s still exists", name, c.cluster.name)
	}
	for _, kind := range []string{"configmaps", "secrets"} {
		if status, body := c.server.Admin(http.MethodDelete, defaultNamespace+kind, ""); status != http.StatusOK {
			c.t.Errorf("deleting the %s: %s", kind, body)
		}
	}
	k := &cluster{
		name: name, ca: testkit.NewCA(), resource: resource, children: map[string]object{},
		refusals: refusalsAfterGrant,
	}
	k.front = testkit.NewServerTLS(c.t, c.frontOf(k), &tls.Config{Certificates: []tls.Certificate{k.ca.Server().TLS()}})
	c.cluster = k
	c.record(createCluster)
	return k
}

// remove deletes the cluster with all that belongs to it.
func (c *cloud) remove() {
	// Close waits for open requests, which may be waiting for mu.
	go c.cluster.front.Close()
	c.cluster = nil
	c.record(deleteCluster)
}

const defaultNamespace = "/api/v1/namespaces/default/"

// frontOf applies the cloud's decision on each request, but has the real API server write each 401 and 403.
func (c *cloud) frontOf(k *cluster) http.Handler {
	server, _ := url.Parse(c.server.URL)
	return &httputil.ReverseProxy{
		Transport: c.server.Client.Transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			defer c.lock()()
			decision := c.authorize(k, bearer(r.In))
			if decision == unauthenticated || c.cluster != k {
				return
			}
			r.Out.Header.Set("Authorization", "Bearer "+c.server.AdminToken)
			if decision == allowed && k.refusals > 0 && strings.HasPrefix(r.In.URL.Path, defaultNamespace) {
				k.refusals--
				decision = forbidden
			}
			if decision == forbidden {
				r.Out.Header.Set("Impersonate-User", "someone-without-access")
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			event := map[string]string{
				http.MethodPost: createConfigMap, http.MethodDelete: deleteConfigMap,
			}[resp.Request.Method]
			if event != "" && resp.StatusCode < http.StatusMultipleChoices &&
				strings.HasPrefix(resp.Request.URL.Path, defaultNamespace+"configmaps") {
				defer c.lock()()
				c.record(event)
			}
			// Helm creates an object with server-side apply.
			if resp.Request.Method == http.MethodPatch && resp.StatusCode == http.StatusCreated {
				defer c.lock()()
				c.record(createConfigMap)
			}
			return nil
		},
	}
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// childrenUnder returns the children whose paths start with prefix.
func (k *cluster) childrenUnder(prefix string) (children []object) {
	for path, child := range k.children {
		if strings.HasPrefix(path, prefix) {
			children = append(children, child)
		}
	}
	return children
}

// call is a request to a management API.
type call struct {
	*http.Request
	body   []byte
	input  object
	header http.Header
}

// route returns the status and the body of an answer.
type route func(call) (int, object)

// serve returns a handler that runs routes under mu. refuse returns a status other than 0 for a call that is not
// authenticated. A request that matches no route fails the test, since a provider might ignore the error.
func (c *cloud) serve(refuse route, routes map[string]route) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		c.t.Errorf("the stand-in does not serve %s %s", r.Method, r.URL)
		http.Error(w, "not served by the stand-in", http.StatusBadRequest)
	})
	for pattern, answer := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			request := call{Request: r, input: object{}, header: w.Header()}
			request.body, _ = io.ReadAll(r.Body)
			if len(bytes.TrimSpace(request.body)) > 0 && json.Unmarshal(request.body, &request.input) != nil {
				c.t.Errorf("%s %s: the body is not a JSON object", r.Method, r.URL)
			}
			defer c.lock()()
			status, body := refuse(request)
			if status == 0 {
				status, body = answer(request)
			}
			testkit.WriteJSON(w, status, body)
		})
	}
	return mux
}

// nested returns the object at a path of fields, and creates those that are missing.
func nested(o object, path ...string) object {
	for _, field := range path {
		child, ok := o[field].(object)
		if !ok {
			child = object{}
			o[field] = child
		}
		o = child
	}
	return o
}

func text(o object, field string) string {
	value, _ := o[field].(string)
	return value
}

// withDefaults sets the fields that o lacks.
func withDefaults(o, defaults object) object {
	for field, value := range defaults {
		if o[field] == nil {
			o[field] = value
		}
	}
	return o
}
