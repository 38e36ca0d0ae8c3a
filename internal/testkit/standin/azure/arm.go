package azure

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const clustersVersion = "2025-02-01"

// Cluster is what Resource Manager knows of one.
type Cluster struct {
	URL string
	CA  *testkit.CA
	// Subscription and ResourceGroup default to the constants.
	Subscription, ResourceGroup string
	// Tenant is the one whose tokens it takes. The default is the constant.
	Tenant string
	// AzureRBAC makes Azure's role assignments decide what a caller may do.
	AzureRBAC bool
	// Gone is a cluster that Resource Manager still routes to AKS, which answers with a 404 of its own.
	Gone bool
	// ListingFails, if set, is the code of the 404 in place of credentials: ControlPlaneNotFound or NotFound.
	ListingFails string
	// Conflict, if set, is the code of the 409 in place of credentials, such as ScopeLocked.
	Conflict string
	// PublicURL makes it a private cluster that also has this public name.
	PublicURL string
	// ProvisioningState and PowerState default to Succeeded and Running.
	ProvisioningState, PowerState string
	// Local clusters have no Entra integration.
	Local                bool
	DisableLocalAccounts bool
	// ServerID, if set, is its own server application.
	ServerID string
	// LocalToken, if set, is listed in place of a client certificate.
	LocalToken string
	// Forbidden lists the actions that are denied: read, listClusterUserCredential, listClusterAdminCredential.
	Forbidden []string

	name   string
	absent bool
}

// Put creates or replaces a cluster.
func (c *Cloud) Put(name string, cluster Cluster) {
	defer c.lock()()
	cluster.name = name
	c.clusters[strings.ToLower(cluster.id())] = &cluster
}

func (k *Cluster) id() string {
	return resourceID(cmp.Or(k.Subscription, Subscription), cmp.Or(k.ResourceGroup, ResourceGroup), k.name)
}

// Publish makes a ready cluster with Entra integration.
func (c *Cloud) Publish(cluster, url string, ca *testkit.CA) {
	c.Put(cluster, Cluster{URL: url, CA: ca})
}

// SetState keeps the cluster's address.
func (c *Cloud) SetState(name string, state testkit.State) {
	defer c.lock()()
	id := strings.ToLower(ResourceID(name))
	cluster := cmp.Or(c.clusters[id], &Cluster{URL: "https://127.0.0.1:1", CA: testkit.WebCA(), name: name})
	cluster.absent, cluster.ProvisioningState, cluster.Forbidden = state == testkit.Absent, "", nil
	if state == testkit.Creating {
		cluster.ProvisioningState = "Creating"
	}
	if state == testkit.Forbidden {
		cluster.Forbidden = []string{"read", "listClusterUserCredential", "listClusterAdminCredential"}
	}
	c.clusters[id] = cluster
}

// RevokeARMTokens makes Resource Manager reject the tokens issued so far.
func (c *Cloud) RevokeARMTokens() {
	defer c.lock()()
	c.armEpoch++
}

// ResourceID returns a cluster's.
func ResourceID(cluster string) string { return resourceID(Subscription, ResourceGroup, cluster) }

func resourceID(subscription, group, cluster string) string {
	return "/subscriptions/" + subscription + "/resourceGroups/" + group +
		"/providers/Microsoft.ContainerService/managedClusters/" + cluster
}

func (c *Cloud) armRoutes() http.Handler {
	const path = "/subscriptions/{subscription}/resourceGroups/{group}" +
		"/providers/Microsoft.ContainerService/managedClusters/{name}"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+path, c.authorized(clustersVersion, c.serveCluster))
	mux.HandleFunc("POST "+path+"/{action}", c.authorized(clustersVersion, c.serveCluster))
	mux.HandleFunc("GET /subscriptions", c.authorized(subscriptionsVersion, c.serveSubscriptions))
	mux.HandleFunc("GET /subscriptions/{subscription}/providers/Microsoft.ContainerService/managedClusters",
		c.authorized(clustersVersion, c.serveClusters))
	return mux
}

func writeARMError(w http.ResponseWriter, status int, code, message string) {
	testkit.WriteJSON(w, status, map[string]map[string]string{"error": {"code": code, "message": message}})
}

// writeAKSError is for what AKS itself answers, which has no wrapper.
func writeAKSError(w http.ResponseWriter, status int, code, message string) {
	testkit.WriteJSON(w, status, map[string]string{"code": code, "message": message})
}

// authorized checks what Resource Manager checks of every request, and calls serve under the lock.
func (c *Cloud) authorized(version string, serve func(http.ResponseWriter, *http.Request, Claims)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer c.lock()()
		claims, err := Inspect(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), armAudience)
		subscription := r.PathValue("subscription")
		account, exists := c.subscriptions[strings.ToLower(subscription)]
		switch {
		case err != nil || claims.Epoch != c.armEpoch:
			writeARMError(w, http.StatusUnauthorized, "InvalidAuthenticationToken", "The token is not valid.")
		case r.FormValue("api-version") != version:
			writeARMError(w, http.StatusBadRequest, "InvalidApiVersionParameter", "The version is not known.")
		case subscription != "" && !exists:
			writeARMError(w, http.StatusNotFound, "SubscriptionNotFound", "There is no such subscription.")
		case subscription != "" && claims.Tenant != account.Tenant:
			writeARMError(w, http.StatusUnauthorized, "InvalidAuthenticationTokenTenant",
				"The token is from another tenant.")
		default:
			serve(w, r, claims)
		}
	}
}

func (c *Cloud) serveCluster(w http.ResponseWriter, r *http.Request, claims Claims) {
	id := resourceID(r.PathValue("subscription"), r.PathValue("group"), r.PathValue("name"))
	cluster, action := c.clusters[strings.ToLower(id)], cmp.Or(r.PathValue("action"), "read")
	switch {
	case cluster == nil && !strings.EqualFold(r.PathValue("group"), ResourceGroup):
		writeARMError(w, http.StatusNotFound, "ResourceGroupNotFound", "There is no such group.")
	case cluster == nil || cluster.absent:
		writeARMError(w, http.StatusNotFound, "ResourceNotFound", "There is no such resource.")
	case slices.Contains(cluster.Forbidden, action) || c.user(claims.Name).refused:
		writeARMError(w, http.StatusForbidden, "AuthorizationFailed", "The client may not perform "+action+".")
	case cluster.Gone:
		writeAKSError(w, http.StatusNotFound, "NotFound",
			"Could not find managed cluster resource: "+cluster.name+" in subscription: "+Subscription+".")
	case action == "read":
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, cluster.resource())
	default:
		c.serveCredentials(w, r, cluster)
	}
}

func (k *Cluster) resource() string {
	tenant := cmp.Or(k.Tenant, Tenant)
	entra := fmt.Sprintf(`{"managed":true,"enableAzureRBAC":%t,"tenantID":%q}`, k.AzureRBAC, tenant)
	if k.Local {
		entra = "null"
	} else if k.ServerID != "" {
		entra = fmt.Sprintf(`{"serverAppID":%q,"tenantID":%q}`, k.ServerID, tenant)
	}
	names := fmt.Sprintf(`"fqdn":%q,"azurePortalFQDN":"%s.portal.azmk8s.invalid"`,
		k.name+".hcp.azmk8s.invalid", k.name)
	if k.PublicURL != "" {
		names += fmt.Sprintf(`,"privateFQDN":"%s.privatelink.azmk8s.invalid"`, k.name) +
			`,"apiServerAccessProfile":{"enablePrivateCluster":true,"enablePrivateClusterPublicFQDN":true}`
	}
	// AKS spells this part of an ID in lower case.
	id := strings.Replace(k.id(), "/resourceGroups/", "/resourcegroups/", 1)
	return fmt.Sprintf(`{"id":%q,"name":%q,"location":"westeurope","properties":{"provisioningState":%q,`+
		`"powerState":{"code":%q},"kubernetesVersion":"1.34","currentKubernetesVersion":"1.34.3",%s,`+
		`"disableLocalAccounts":%t,"aadProfile":%s}}`, id, k.name, cmp.Or(k.ProvisioningState, "Succeeded"),
		cmp.Or(k.PowerState, "Running"), names, k.DisableLocalAccounts, entra)
}

func (c *Cloud) serveCredentials(w http.ResponseWriter, r *http.Request, k *Cluster) {
	name := map[string]string{
		"listClusterUserCredential": "clusterUser", "listClusterAdminCredential": "clusterAdmin",
	}[r.PathValue("action")]
	server := map[string]string{"": k.URL, "private": k.URL, "public": k.PublicURL}[r.FormValue("server-fqdn")]
	user := fmt.Sprintf(`{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: kubelogin, env: null, `+
		`args: [get-token, --server-id, %q, --client-id, %q, --tenant-id, %q, --login, devicecode]}}`,
		cmp.Or(k.ServerID, ServerID), aksClient, cmp.Or(k.Tenant, Tenant))
	switch {
	case k.Conflict != "":
		writeARMError(w, http.StatusConflict, k.Conflict, "The operation conflicts with the scope '"+k.id()+"'.")
		return
	case k.ListingFails == "NotFound":
		writeAKSError(w, http.StatusNotFound, k.ListingFails,
			"Could not find role name: "+name+" in managed cluster resource: "+k.name+".")
		return
	case k.ListingFails != "":
		writeAKSError(w, http.StatusNotFound, k.ListingFails, "Could not find control plane with ID 0.")
		return
	case name == "" || server == "":
		writeARMError(w, http.StatusBadRequest, "BadRequest", "The cluster has no such action or name.")
		return
	case name == "clusterAdmin" && k.DisableLocalAccounts:
		writeAKSError(w, http.StatusBadRequest, "BadRequest", "This cluster is set to disable local accounts.")
		return
	case name == "clusterUser" && !k.Local:
	case k.LocalToken != "":
		user = fmt.Sprintf("{token: %q}", c.remember(k.LocalToken))
	default:
		pair := k.CA.Client(name, time.Now().Add(2*365*24*time.Hour))
		user = fmt.Sprintf("{client-certificate-data: %s, client-key-data: %s}", testkit.JSON(pair.Cert),
			testkit.JSON(pair.Key))
		c.remember(strings.Split(string(pair.Key), "\n")[1])
		c.remember(strings.Trim(testkit.JSON(pair.Key), `"`))
	}
	kubeconfig := fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: aks
contexts: [{name: aks, context: {cluster: aks, user: %[1]s}}]
clusters: [{name: aks, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: %[1]s, user: %[4]s}]
`, name, server, testkit.JSON(k.CA.PEM), user)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"kubeconfigs":[{"name":%q,"value":%s}]}`, name, testkit.JSON([]byte(kubeconfig)))
}
