package faultinjection

import (
	"fmt"
	"slices"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const clusterName = "prod"

// frontEnd is the way that the client reaches the cluster.
type frontEnd struct {
	name string
	// blocks configure kubetoken's provider. The other front ends have none.
	blocks string
	// endpointUnknown changes the cluster's resource in the same run, so the plan does not know the endpoint.
	endpointUnknown bool
}

// clusterResource stands for the cloud's resource. Its output is unknown in a plan that changes its tags.
const clusterResource = `
resource "terraform_data" "cluster" {
  input = { endpoint = $ENDPOINT, tags = $TAGS }
}`

var (
	providerKnown = &frontEnd{name: "provider", blocks: `
provider "kubetoken" {
  eks              = { cluster = "` + clusterName + `", region = "` + aws.Region + `" }
  cluster_endpoint = $ENDPOINT
  $TUNNEL
}
ephemeral "kubetoken_connection" "prod" {}`}

	// Nothing remembers the endpoint here, so only the account identifies the cluster. The faults with another
	// account's keys leave it out.
	providerUnknown = &frontEnd{name: "provider-unknown", endpointUnknown: true, blocks: clusterResource + `
variable "account" { default = null }
provider "kubetoken" {
  eks              = { cluster = "` + clusterName + `", region = "` + aws.Region + `", account = var.account }
  cluster_endpoint = terraform_data.cluster.output.endpoint
}
ephemeral "kubetoken_connection" "prod" {}`}

	providerRemembered = &frontEnd{name: "provider-remembered", endpointUnknown: true, blocks: clusterResource + `
resource "kubetoken_cluster" "prod" {
  eks              = { cluster = "` + clusterName + `", region = "` + aws.Region + `" }
  cluster_endpoint = terraform_data.cluster.output.endpoint
}
provider "kubetoken" {
  alias   = "prod"
  cluster = kubetoken_cluster.prod
}
ephemeral "kubetoken_connection" "prod" { provider = kubetoken.prod }`}

	run    = &frontEnd{name: "run"}
	broker = &frontEnd{name: "broker"}

	frontEnds = []*frontEnd{providerKnown, providerUnknown, providerRemembered, run, broker}

	// withoutKubetoken is the control: the client has the gateway's address and a static token.
	withoutKubetoken = &frontEnd{name: "without-kubetoken"}
)

// sourceArguments are for `run` and the broker. They have no endpoint to check, so the ARN identifies the cluster.
func (r *rig) sourceArguments() []string {
	return slices.Concat([]string{"eks", "--cluster", aws.ClusterARN(clusterName)}, r.tunnel.flags)
}

// connection returns the client's settings for reaching the cluster.
func (r *rig) connection() string {
	settings := `host = ephemeral.kubetoken_connection.prod.host
cluster_ca_certificate = ephemeral.kubetoken_connection.prod.cluster_ca_certificate
token = ephemeral.kubetoken_connection.prod.token`
	switch r.frontEnd {
	case run:
		return ""
	case withoutKubetoken:
		settings = fmt.Sprintf("host = %q\ncluster_ca_certificate = %q\ntoken = %q", r.endpoint, r.gateway.ca.PEM,
			r.staticToken)
	case broker:
		exec := "exec"
		if r.client.name == "helm3" {
			exec = "exec ="
		}
		settings = fmt.Sprintf(`host = "https://%s/clusters/prod"
cluster_ca_certificate = file(pathexpand("~/.kube/kubetoken/ca.crt"))
%s {
  api_version = "client.authentication.k8s.io/v1beta1"
  command     = %q
  args        = %s
}`, r.sandbox.Env["KUBETOKEN_BROKER_ADDR"], exec, testkit.Binary(r.t),
			testkit.JSON(append(r.sourceArguments(), "--broker")))
	}
	if r.client.provider == "kubectl" {
		settings += "\nload_config_file = false"
	}
	return settings
}

// terraform runs a subcommand through the front end. variables are NAME, VALUE pairs for this run alone.
func (r *rig) terraform(command []string, variables ...string) testkit.Result {
	r.t.Helper()
	sandbox := r.sandbox.For(r.t).With(variables...)
	cmd := sandbox.TerraformCommand(r.program, moduleDir, command[0], command[1:]...)
	if r.frontEnd == run {
		inner := cmd
		cmd = sandbox.Command("kubetoken", slices.Concat([]string{"run"}, r.sourceArguments(), []string{"--"},
			inner.Args)...)
		cmd.Env = inner.Env
	}
	return sandbox.Finish(cmd)
}
