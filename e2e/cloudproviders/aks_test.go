//go:build cloudproviders && linux

package cloudproviders

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

const (
	clusterAdminRole = "Azure Kubernetes Service RBAC Cluster Admin"
	roleDefinitions  = "/providers/Microsoft.Authorization/roleDefinitions"
	clusterAdminID   = "/subscriptions/" + azure.Subscription + roleDefinitions +
		"/b1ff04bb-8a4e-4dc4-8eb5-8693973ce19b"
)

// aks serves managed clusters, their agent pools and role assignments. Entra is the usual stand-in.
type aks struct{ *cloud }

func setUpAKS(s *stack) {
	tenant, api := azure.New(s.t), aks{s.cloud}
	tenant.Login(s.Sandbox, "alice", "")
	s.cloud.authorize = func(k *cluster, token string) access {
		claims, err := azure.Inspect(token, azure.ServerID)
		switch {
		case err != nil:
			return unauthenticated
		case !slices.ContainsFunc(k.childrenUnder("assignment "), func(assignment object) bool {
			return text(nested(assignment, "properties"), "principalId") == claims.ObjectID
		}):
			return forbidden
		}
		return allowed
	}
	const (
		cluster = "/subscriptions/" + azure.Subscription + "/resourceGroups/" + azure.ResourceGroup +
			"/providers/Microsoft.ContainerService/managedClusters/{cluster}"
		pool       = cluster + "/agentPools/{pool}"
		assignment = cluster + "/providers/Microsoft.Authorization/roleAssignments/{assignment}"
	)
	arm := testkit.NewServer(s.t, s.cloud.serve(api.refuse, map[string]route{
		"GET /operations/succeeded": answerWith(object{"status": "Succeeded"}),
		"PUT " + cluster:            api.putCluster,
		"GET " + cluster:            api.getCluster,
		"DELETE " + cluster:         api.deleteCluster,
		"POST " + cluster + "/listClusterUserCredential": api.listCredential,
		"GET " + cluster + "/maintenanceConfigurations/": func(call) (int, object) { return armNotFound() },
		"PUT " + pool:                      api.putPool,
		"GET " + pool:                      api.getChild,
		"DELETE " + pool:                   api.deleteChild(deleteNodePool),
		"GET " + cluster + roleDefinitions: listRoles,
		"GET " + clusterAdminID:            answerWith(clusterAdminDefinition()),
		"PUT " + assignment:                api.putAssignment,
		"GET " + assignment:                api.getChild,
		"DELETE " + assignment:             api.deleteChild(deleteGrant),
	}))
	s.Env["HTTPS_PROXY"] = proxyHosts(s.t, map[string]*testkit.Server{
		"login.microsoftonline.com": tenant.Entra, "management.azure.com": arm,
	})
	// The stand-in has no list of locations or of resource providers.
	s.Env["ARM_PROVIDER_ENHANCED_VALIDATION"], s.Env["ARM_RESOURCE_PROVIDER_REGISTRATIONS"] = "false", "none"
	// azurerm's managed identity login would dial a metadata address.
	s.Env["ARM_USE_CLI"], s.Env["ARM_USE_MSI"] = "false", "false"
	s.setVariables("subscription", azure.Subscription, "resource_group", azure.ResourceGroup, "location", "westeurope")
}

func answerWith(body object) route { return func(call) (int, object) { return http.StatusOK, body } }

func armError(status int, code, message string) (int, object) {
	return status, object{"error": object{"code": code, "message": message}}
}

func armNotFound() (int, object) {
	return armError(http.StatusNotFound, "ResourceNotFound", "There is no such resource.")
}

func (a aks) refuse(c call) (int, object) {
	// Resource Manager has two audiences. kubetoken asks for the first, and azurerm for the second.
	_, err := azure.Inspect(bearer(c.Request), "https://management.core.windows.net/", "https://management.azure.com")
	name := c.PathValue("cluster")
	switch creates := c.Method == http.MethodPut && strings.HasSuffix(c.Pattern, "{cluster}"); {
	case err != nil:
		return armError(http.StatusUnauthorized, "InvalidAuthenticationToken", "The token is not valid.")
	case c.FormValue("api-version") == "":
		return armError(http.StatusBadRequest, "MissingApiVersionParameter", "The api-version is required.")
	case name != "" && a.named(name) == nil && !creates:
		return armNotFound()
	}
	return 0, nil
}

// accepted starts a long-running operation that has already succeeded. Without Retry-After, azurerm waits 10 s.
func accepted(c call, resource object) (int, object) {
	c.header.Set("Azure-AsyncOperation", "https://"+c.Host+"/operations/succeeded?"+c.URL.RawQuery)
	c.header.Set("Retry-After", "0")
	return http.StatusOK, resource
}

func (a aks) putCluster(c call) (int, object) {
	name := c.PathValue("cluster")
	if k := a.named(name); k != nil {
		k.resource = c.input
		a.record(updateCluster)
		return accepted(c, k.resource)
	}
	k, properties := a.create(name, c.input), nested(c.input, "properties")
	maps.Copy(k.resource, object{"id": azure.ResourceID(name), "name": name})
	maps.Copy(properties, object{
		"provisioningState": "Succeeded", "powerState": object{"code": "Running"}, "kubernetesVersion": "1.34",
		"currentKubernetesVersion": "1.34.3", "nodeResourceGroup": "MC_" + name,
		// kubetoken dials this address to see whether a cluster was really deleted, so it must be on loopback.
		"fqdn": strings.TrimPrefix(k.front.URL, "https://"),
	})
	return accepted(c, k.resource)
}

func (a aks) getCluster(call) (int, object) { return http.StatusOK, a.cluster.resource }

func (a aks) deleteCluster(call) (int, object) {
	a.remove()
	return http.StatusAccepted, object{}
}

func (a aks) listCredential(call) (int, object) {
	kubeconfig := fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: aks
contexts: [{name: aks, context: {cluster: aks, user: clusterUser}}]
clusters: [{name: aks, cluster: {server: %q, certificate-authority-data: %s}}]
users:
- name: clusterUser
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: kubelogin
      args: [get-token, --server-id, %q, --tenant-id, %q, --login, devicecode]
`, a.cluster.front.URL, testkit.JSON(a.cluster.ca.PEM), azure.ServerID, azure.Tenant)
	return http.StatusOK, object{"kubeconfigs": []object{{"name": "clusterUser", "value": []byte(kubeconfig)}}}
}

func childPath(c call) string {
	if pool := c.PathValue("pool"); pool != "" {
		return "pool " + pool
	}
	return "assignment " + c.PathValue("assignment")
}

func (a aks) getChild(c call) (int, object) {
	if child := a.cluster.children[childPath(c)]; child != nil {
		return http.StatusOK, child
	}
	return armNotFound()
}

func (a aks) deleteChild(event string) route {
	return func(c call) (int, object) {
		status, body := a.getChild(c)
		if status == http.StatusOK {
			delete(a.cluster.children, childPath(c))
			a.record(event)
		}
		if status == http.StatusOK && event == deleteNodePool {
			status = http.StatusAccepted
		}
		return status, body
	}
}

func (a aks) putPool(c call) (int, object) {
	maps.Copy(c.input, object{"id": c.URL.Path, "name": c.PathValue("pool")})
	nested(c.input, "properties")["provisioningState"] = "Succeeded"
	a.cluster.children[childPath(c)] = c.input
	a.record(createNodePool)
	return accepted(c, c.input)
}

func clusterAdminDefinition() object {
	return object{"id": clusterAdminID, "properties": object{"roleName": clusterAdminRole}}
}

func listRoles(c call) (int, object) {
	roles := []object{}
	if c.FormValue("$filter") == "roleName eq '"+clusterAdminRole+"'" {
		roles = append(roles, clusterAdminDefinition())
	}
	return http.StatusOK, object{"value": roles}
}

func (a aks) putAssignment(c call) (int, object) {
	properties := nested(c.input, "properties")
	if text(properties, "roleDefinitionId") != clusterAdminID {
		return armError(http.StatusBadRequest, "RoleDefinitionDoesNotExist", "There is no such role.")
	}
	maps.Copy(properties, object{"scope": azure.ResourceID(a.cluster.name), "principalType": "ServicePrincipal"})
	maps.Copy(c.input, object{"id": c.URL.Path, "name": c.PathValue("assignment")})
	a.cluster.children[childPath(c)] = c.input
	a.record(createGrant)
	return http.StatusCreated, c.input
}
