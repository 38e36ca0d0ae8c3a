//go:build cloudproviders && linux

package cloudproviders

import (
	"maps"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const clusterAdminPolicy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"

// eks serves clusters, their tags, node groups, access entries and access policies. STS and IAM are the usual
// stand-ins.
type eks struct{ *cloud }

func setUpEKS(s *stack) {
	account, api := aws.New(s.t), eks{s.cloud}
	account.Login(s.Sandbox, "alice", "")
	account.CreateRole(aws.RoleARN("deploy"), time.Now())
	s.cloud.authorize = func(k *cluster, token string) access {
		identity, err := account.Verify("aws", k.name, token)
		role := aws.RoleARN(path.Base(path.Dir(identity.ARN)))
		switch {
		case err != nil || k.children[entryPath(role)] == nil:
			return unauthenticated
		case k.children[policyPath(role, clusterAdminPolicy)] == nil:
			return forbidden
		}
		return allowed
	}
	const (
		cluster = "/clusters/{cluster}"
		group   = cluster + "/node-groups/{group}"
		entry   = cluster + "/access-entries/{principal}"
	)
	s.Env["AWS_ENDPOINT_URL_EKS"] = testkit.NewServer(s.t, s.cloud.serve(func(c call) (int, object) {
		if _, err := account.Authenticate(c.Request, c.body, "eks"); err != nil {
			return eksError(c, http.StatusForbidden, "UnrecognizedClientException", err.Error())
		}
		if name := c.PathValue("cluster"); name != "" && api.named(name) == nil {
			return eksNotFound(c, "No cluster found for name: "+name+".")
		}
		return 0, nil
	}, map[string]route{
		"POST /clusters":                                api.createCluster,
		"GET " + cluster:                                api.describeCluster,
		"DELETE " + cluster:                             api.deleteCluster,
		"POST /tags/{arn}":                              api.tagCluster,
		"POST " + cluster + "/node-groups":              api.createNodeGroup,
		"GET " + group:                                  api.describeNodeGroup,
		"DELETE " + group:                               api.deleteNodeGroup,
		"POST " + cluster + "/access-entries":           api.createEntry,
		"GET " + entry:                                  api.describeEntry,
		"DELETE " + entry:                               api.deleteEntry,
		"POST " + entry + "/access-policies":            api.associatePolicy,
		"GET " + entry + "/access-policies":             api.listPolicies,
		"DELETE " + entry + "/access-policies/{policy}": api.disassociatePolicy,
	})).URL
	s.setVariables("region", aws.Region, "role_arn", aws.RoleARN("deploy"), "cluster_role_arn", aws.RoleARN("cluster"),
		"node_role_arn", aws.RoleARN("node"), "subnet_ids", `["subnet-0a", "subnet-0b"]`)
}

func groupPath(name string) string      { return "group " + name }
func entryPath(principal string) string { return "entry " + principal }

func policyPath(principal, policy string) string { return "policy " + principal + " " + policy }

func eksError(c call, status int, code, message string) (int, object) {
	c.header.Set("X-Amzn-Errortype", code)
	return status, object{"message": message}
}

func eksNotFound(c call, message string) (int, object) {
	return eksError(c, http.StatusNotFound, "ResourceNotFoundException", message)
}

func eksInUse(c call, message string) (int, object) {
	return eksError(c, http.StatusConflict, "ResourceInUseException", message)
}

func (e eks) createCluster(c call) (int, object) {
	name := text(c.input, "name")
	if e.named(name) != nil {
		return eksInUse(c, "Cluster already exists with name: "+name)
	}
	k := e.create(name, c.input)
	maps.Copy(k.resource, object{
		"arn": aws.ClusterARN(name), "status": "ACTIVE", "createdAt": time.Now().Unix(), "platformVersion": "eks.1",
		"endpoint": k.front.URL, "certificateAuthority": object{"data": k.ca.PEM},
	})
	withDefaults(k.resource, object{"version": "1.34"})
	withDefaults(nested(k.resource, "resourcesVpcConfig"), object{"vpcId": "vpc-0a"})
	withDefaults(nested(k.resource, "kubernetesNetworkConfig"),
		object{"ipFamily": "ipv4", "serviceIpv4Cidr": "10.100.0.0/16"})
	// EKS never returns this setting.
	delete(nested(k.resource, "accessConfig"), "bootstrapClusterCreatorAdminPermissions")
	return e.describeCluster(c)
}

func (e eks) describeCluster(call) (int, object) {
	return http.StatusOK, object{"cluster": e.cluster.resource}
}

func (e eks) deleteCluster(c call) (int, object) {
	if len(e.cluster.childrenUnder(groupPath(""))) > 0 {
		return eksInUse(c, "Cluster has nodegroups attached")
	}
	defer e.remove()
	return e.describeCluster(c)
}

func (e eks) tagCluster(c call) (int, object) {
	k := e.named(strings.TrimPrefix(c.PathValue("arn"), aws.ClusterARN("")))
	if k == nil {
		return eksError(c, http.StatusNotFound, "NotFoundException", "There is no such cluster.")
	}
	maps.Copy(nested(k.resource, "tags"), nested(c.input, "tags"))
	e.record(updateCluster)
	return http.StatusOK, object{}
}

func (e eks) createNodeGroup(c call) (int, object) {
	name := text(c.input, "nodegroupName")
	if e.cluster.children[groupPath(name)] != nil {
		return eksInUse(c, "NodeGroup already exists with name "+name)
	}
	e.cluster.children[groupPath(name)] = withDefaults(c.input, object{
		"clusterName": e.cluster.name, "status": "ACTIVE", "version": e.cluster.resource["version"],
		"nodegroupArn": strings.Replace(aws.ClusterARN(e.cluster.name), ":cluster/", ":nodegroup/", 1) + "/" + name,
	})
	e.record(createNodePool)
	return http.StatusOK, object{"nodegroup": c.input}
}

func (e eks) describeNodeGroup(c call) (int, object) {
	group := e.cluster.children[groupPath(c.PathValue("group"))]
	if group == nil {
		return eksNotFound(c, "No node group found for name: "+c.PathValue("group")+".")
	}
	return http.StatusOK, object{"nodegroup": group}
}

func (e eks) deleteNodeGroup(c call) (int, object) {
	status, body := e.describeNodeGroup(c)
	if status == http.StatusOK {
		delete(e.cluster.children, groupPath(c.PathValue("group")))
		e.record(deleteNodePool)
	}
	return status, body
}

func (e eks) createEntry(c call) (int, object) {
	principal := text(c.input, "principalArn")
	switch {
	case !strings.HasPrefix(principal, "arn:aws:iam::"):
		return eksError(c, http.StatusBadRequest, "InvalidParameterException", "The principalArn is not an IAM ARN.")
	case e.cluster.children[entryPath(principal)] != nil:
		return eksInUse(c, "The access entry is already in use.")
	}
	e.cluster.children[entryPath(principal)] = withDefaults(c.input, object{
		"clusterName": e.cluster.name, "createdAt": time.Now().Unix(), "modifiedAt": time.Now().Unix(),
		"accessEntryArn": strings.Replace(aws.ClusterARN(e.cluster.name), ":cluster/", ":access-entry/", 1),
	})
	return http.StatusOK, object{"accessEntry": c.input}
}

func (e eks) describeEntry(c call) (int, object) {
	entry := e.cluster.children[entryPath(c.PathValue("principal"))]
	if entry == nil {
		return eksNotFound(c, "The principalArn could not be found.")
	}
	return http.StatusOK, object{"accessEntry": entry}
}

func (e eks) deleteEntry(c call) (int, object) {
	defer delete(e.cluster.children, entryPath(c.PathValue("principal")))
	return e.describeEntry(c)
}

func (e eks) associatePolicy(c call) (int, object) {
	if status, body := e.describeEntry(c); status != http.StatusOK {
		return status, body
	}
	e.cluster.children[policyPath(c.PathValue("principal"), text(c.input, "policyArn"))] = withDefaults(c.input,
		object{"associatedAt": time.Now().Unix(), "modifiedAt": time.Now().Unix()})
	e.record(createGrant)
	return http.StatusOK, object{"associatedAccessPolicy": c.input}
}

func (e eks) listPolicies(c call) (int, object) {
	if status, body := e.describeEntry(c); status != http.StatusOK {
		return status, body
	}
	return http.StatusOK, object{
		"associatedAccessPolicies": e.cluster.childrenUnder(policyPath(c.PathValue("principal"), "")),
	}
}

func (e eks) disassociatePolicy(c call) (int, object) {
	policy := policyPath(c.PathValue("principal"), c.PathValue("policy"))
	if e.cluster.children[policy] == nil {
		return eksNotFound(c, "The policy is not associated with this entry.")
	}
	delete(e.cluster.children, policy)
	e.record(deleteGrant)
	return http.StatusOK, object{}
}
