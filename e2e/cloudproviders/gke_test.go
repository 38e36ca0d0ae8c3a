//go:build cloudproviders && linux

package cloudproviders

import (
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const defaultPool = "default-pool"

// gke serves clusters, their node pools, and the project's IAM policy. OAuth is the usual stand-in.
type gke struct {
	*cloud
	policy object
}

func setUpGKE(s *stack) {
	project, api := gcp.New(s.t), &gke{cloud: s.cloud, policy: object{"etag": "AA==", "version": 1}}
	key := project.Key("alice")
	key["token_uri"] = "https://oauth2.googleapis.com/token"
	s.Env["GOOGLE_APPLICATION_CREDENTIALS"] = s.Write("google/alice.json", key.String())
	s.cloud.authorize = func(_ *cluster, token string) access {
		email, err := project.Identify("", credential.Credential{Token: token})
		switch {
		case err != nil:
			return unauthenticated
		case !slices.Contains(api.developers(), "serviceAccount:"+email):
			return forbidden
		}
		return allowed
	}
	const (
		clusters = "/v1/projects/" + gcp.Project + "/locations/" + gcp.Location + "/clusters"
		pools    = clusters + "/{cluster}/nodePools"
	)
	management := testkit.NewServer(s.t, s.cloud.serve(func(c call) (int, object) {
		if _, err := project.Identify("", credential.Credential{Token: bearer(c.Request)}); err != nil {
			return googleError(http.StatusUnauthorized, "UNAUTHENTICATED", "Request had invalid credentials.")
		}
		if name, _, _ := strings.Cut(c.PathValue("cluster"), ":"); name != "" && api.named(name) == nil {
			return googleNotFound(c)
		}
		return 0, nil
	}, map[string]route{
		"POST " + clusters:                                   api.createCluster,
		"GET " + clusters + "/{cluster}":                     api.getCluster,
		"POST " + clusters + "/{cluster}":                    api.setLabels,
		"DELETE " + clusters + "/{cluster}":                  api.deleteCluster,
		"POST " + pools:                                      api.createPool,
		"GET " + pools:                                       api.listPools,
		"GET " + pools + "/{pool}":                           api.getPool,
		"DELETE " + pools + "/{pool}":                        api.deletePool,
		"POST /v1/projects/" + gcp.Project + ":getIamPolicy": api.getPolicy,
		"POST /v1/projects/" + gcp.Project + ":setIamPolicy": api.setPolicy,
	}))
	s.Env["HTTPS_PROXY"] = proxyHosts(s.t, map[string]*testkit.Server{
		"oauth2.googleapis.com": project.OAuth, "openidconnect.googleapis.com": project.OAuth,
		"container.googleapis.com": management, "cloudresourcemanager.googleapis.com": management,
	})
	s.setVariables("project", gcp.Project, "location", gcp.Location, "member", "serviceAccount:"+gcp.Email("alice"))
}

func googleError(code int, status, message string) (int, object) {
	return code, object{"error": object{"code": code, "status": status, "message": message}}
}

func googleNotFound(c call) (int, object) {
	return googleError(http.StatusNotFound, "NOT_FOUND", "Not found: "+strings.TrimPrefix(c.URL.Path, "/v1/")+".")
}

// done is an operation that has already ended, which the provider does not poll.
func done() (int, object) {
	return http.StatusOK, object{"name": "operation-" + rand.Text(), "status": "DONE"}
}

func (g *gke) createCluster(c call) (int, object) {
	resource := nested(c.input, "cluster")
	if g.named(text(resource, "name")) != nil {
		return googleError(http.StatusConflict, "ALREADY_EXISTS", "The cluster already exists.")
	}
	k := g.create(text(resource, "name"), resource)
	host := strings.TrimPrefix(k.front.URL, "https://")
	maps.Copy(resource, object{
		"status": "RUNNING", "location": gcp.Location, "currentMasterVersion": "1.34.1-gke.1000", "endpoint": host,
		"masterAuth": object{"clusterCaCertificate": k.ca.PEM}, "labelFingerprint": rand.Text(),
	})
	maps.Copy(nested(resource, "controlPlaneEndpointsConfig", "ipEndpointsConfig"),
		object{"enabled": true, "enablePublicEndpoint": true, "publicEndpoint": host})
	dnsName := "gke-" + strings.ToLower(rand.Text()) + ".gke.invalid"
	nested(resource, "controlPlaneEndpointsConfig", "dnsEndpointConfig")["endpoint"] = dnsName
	maps.Copy(nested(resource, "networkConfig"), object{
		"network":    "projects/" + gcp.Project + "/global/networks/default",
		"subnetwork": "projects/" + gcp.Project + "/regions/" + gcp.Location + "/subnetworks/default",
	})
	withDefaults(resource, object{"legacyAbac": object{}, "shieldedNodes": object{"enabled": true}})
	k.children[defaultPool] = object{"name": defaultPool, "status": "RUNNING"}
	return done()
}

func (g *gke) getCluster(call) (int, object) {
	g.cluster.resource["nodePools"] = g.cluster.childrenUnder("")
	return http.StatusOK, g.cluster.resource
}

func (g *gke) setLabels(c call) (int, object) {
	if !strings.HasSuffix(c.URL.Path, ":setResourceLabels") ||
		c.input["labelFingerprint"] != g.cluster.resource["labelFingerprint"] {
		return googleError(http.StatusBadRequest, "INVALID_ARGUMENT", "The method or the fingerprint is wrong.")
	}
	maps.Copy(g.cluster.resource, object{"resourceLabels": c.input["resourceLabels"], "labelFingerprint": rand.Text()})
	g.record(updateCluster)
	return done()
}

func (g *gke) deleteCluster(call) (int, object) {
	g.remove()
	return done()
}

func (g *gke) createPool(c call) (int, object) {
	pool := nested(c.input, "nodePool")
	pool["status"] = "RUNNING"
	g.cluster.children[text(pool, "name")] = pool
	g.record(createNodePool)
	return done()
}

func (g *gke) listPools(call) (int, object) {
	return http.StatusOK, object{"nodePools": g.cluster.childrenUnder("")}
}

func (g *gke) getPool(c call) (int, object) {
	if pool := g.cluster.children[c.PathValue("pool")]; pool != nil {
		return http.StatusOK, pool
	}
	return googleNotFound(c)
}

func (g *gke) deletePool(c call) (int, object) {
	name := c.PathValue("pool")
	if g.cluster.children[name] == nil {
		return googleNotFound(c)
	}
	delete(g.cluster.children, name)
	if name != defaultPool {
		g.record(deleteNodePool)
	}
	return done()
}

func (g *gke) getPolicy(call) (int, object) { return http.StatusOK, g.policy }

func (g *gke) setPolicy(c call) (int, object) {
	policy, before := nested(c.input, "policy"), len(g.developers())
	if policy["etag"] != g.policy["etag"] {
		return googleError(http.StatusConflict, "ABORTED", "There were concurrent policy changes.")
	}
	g.policy, policy["etag"] = policy, rand.Text()[:8]
	switch after := len(g.developers()); {
	case after > before:
		g.record(createGrant)
	case after < before:
		g.record(deleteGrant)
	}
	return http.StatusOK, policy
}

// developers returns the members who may change the objects in a cluster.
func (g *gke) developers() (members []string) {
	bindings, _ := g.policy["bindings"].([]any)
	for _, binding := range bindings {
		if binding := binding.(object); binding["role"] == "roles/container.developer" {
			listed, _ := binding["members"].([]any)
			for _, member := range listed {
				members = append(members, member.(string))
			}
		}
	}
	return members
}
