package aws

import (
	"io"
	"net/http"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// Cluster is what DescribeCluster says. Its name and ARN are filled in.
type Cluster struct {
	Name         string            `json:"name"`
	ARN          string            `json:"arn"`
	ID           string            `json:"id,omitempty"`
	Status       string            `json:"status"`
	Version      string            `json:"version,omitempty"`
	AccessConfig map[string]string `json:"accessConfig,omitempty"`
	Endpoint     string            `json:"endpoint,omitempty"`
	CA           struct {
		PEM []byte `json:"data,omitempty"`
	} `json:"certificateAuthority"`
	VPC       map[string]any    `json:"resourcesVpcConfig,omitempty"`
	Outpost   map[string]string `json:"outpostConfig,omitempty"`
	Connector map[string]string `json:"connectorConfig,omitempty"`

	state testkit.State
}

// SetCluster makes a cluster exist in Region, as described.
func (c *Cloud) SetCluster(name string, cluster Cluster) { c.SetClusterAt(ClusterARN(name), cluster) }

// Publish makes the cluster ACTIVE at url.
func (c *Cloud) Publish(name, url string, ca *testkit.CA) { c.SetCluster(name, Active(url, ca)) }

// Active describes a cluster that is ready at url.
func Active(url string, ca *testkit.CA) Cluster {
	cluster := Cluster{Status: "ACTIVE", Version: "1.33", Endpoint: url}
	cluster.CA.PEM = ca.PEM
	return cluster
}

// SetState keeps what was published, for when the state is Ready again.
func (c *Cloud) SetState(name string, state testkit.State) {
	defer c.lock()()
	cluster := c.clusters[ClusterARN(name)]
	cluster.state = state
	c.clusters[ClusterARN(name)] = cluster
}

// eksCall is a request that has proved its signer.
type eksCall struct {
	*http.Request
	body   []byte
	caller *principal
	region string
}

// clusterARN names the cluster in the path. EKS answers for the caller's account alone.
func (call eksCall) clusterARN() string {
	return ARNAt(call.caller.account, call.region, call.PathValue("name"))
}

// eksAction returns the answer's fields.
type eksAction func(eksCall) (map[string]any, *fault)

func (c *Cloud) routeEKS() http.HandlerFunc {
	mux := http.NewServeMux()
	route := func(pattern, action string, act eksAction) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c.calls[action]++
			if answer, failed := c.actOnEKS(r, action, act); failed != nil {
				writeJSONError(w, failed)
			} else {
				testkit.WriteJSON(w, http.StatusOK, answer)
			}
		})
	}
	const entries = "/clusters/{name}/access-entries"
	route("GET /clusters", "ListClusters", c.listClusters)
	route("GET /clusters/{name}", "DescribeCluster", c.describeCluster)
	route("POST /clusters/{name}/update-config", "UpdateClusterConfig", c.updateClusterConfig)
	route("GET "+entries, "ListAccessEntries", c.listAccessEntries)
	route("POST "+entries, "CreateAccessEntry", c.createAccessEntry)
	route("GET "+entries+"/{principal}", "DescribeAccessEntry", c.describeAccessEntry)
	route("DELETE "+entries+"/{principal}", "DeleteAccessEntry", c.deleteAccessEntry)
	route("GET "+entries+"/{principal}/access-policies", "ListAssociatedAccessPolicies", c.listPolicies)
	route("POST "+entries+"/{principal}/access-policies", "AssociateAccessPolicy", c.associatePolicy)
	mux.HandleFunc("/{$}", c.serveQuery)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeJSONError(w, &fault{http.StatusNotFound, "UnknownOperationException", ""})
	})
	return mux.ServeHTTP
}

func (c *Cloud) actOnEKS(r *http.Request, action string, act eksAction) (map[string]any, *fault) {
	body, _ := io.ReadAll(r.Body)
	caller, failed := c.authenticate(r, body, "eks")
	if failed != nil {
		failed.code = map[string]string{
			"InvalidClientTokenId": "UnrecognizedClientException", "SignatureDoesNotMatch": "InvalidSignatureException",
			"ExpiredToken":               "ExpiredTokenException",
			"MissingAuthenticationToken": "MissingAuthenticationTokenException",
		}[failed.code]
		return nil, failed
	}
	call := eksCall{r, body, caller, regionOf(r)}
	switch state := c.clusters[call.clusterARN()].state; {
	case !c.isEnabled(call.region):
		return nil, forbidden("UnrecognizedClientException", "The security token included in the request is invalid")
	case state == testkit.Forbidden || c.denies(caller, action, call.region):
		return nil, forbidden("AccessDeniedException", "User: %s is not authorized to perform: eks:%s", caller.ARN,
			action)
	case state == testkit.Absent && r.PathValue("name") != "":
		return nil, &fault{
			http.StatusNotFound, "ResourceNotFoundException", "No cluster found for name: " + r.PathValue("name") + ".",
		}
	}
	return act(call)
}

func (c *Cloud) describeCluster(call eksCall) (map[string]any, *fault) {
	cluster := c.clusters[call.clusterARN()]
	if cluster.state == testkit.Creating {
		cluster = Cluster{Status: "CREATING"}
	}
	cluster.Name, cluster.ARN = call.PathValue("name"), call.clusterARN()
	return map[string]any{"cluster": cluster}, nil
}

// ClusterARN names a cluster in Account and Region.
func ClusterARN(name string) string { return ARNAt(Account, Region, name) }

func writeJSONError(w http.ResponseWriter, f *fault) {
	w.Header().Set("X-Amzn-Errortype", f.code)
	testkit.WriteJSON(w, f.status, map[string]string{"message": f.message})
}
