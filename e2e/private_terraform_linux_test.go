package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// privateSite is two real API servers in one private network: a cluster and its replacement.
type privateSite struct {
	network *testkit.Network
	servers []*testkit.Cluster
	// clouds has each stack's cloud as a key.
	clouds sync.Map
}

func newPrivateSite(t testing.TB, servers int) *privateSite {
	p := &privateSite{network: testkit.NewNetwork(t)}
	for range servers {
		p.servers = append(p.servers,
			testkit.StartCluster(t, testkit.ClusterOptions{Network: p.network, ReviewToken: p.review}))
	}
	return p
}

func (p *privateSite) review(token string) (string, error) {
	for cloud := range p.clouds.Range {
		if user, err := cloud.(testkit.Cloud).Identify(clusterName, credential.Credential{Token: token}); err == nil {
			return user, nil
		}
	}
	return "", errors.New("no cloud knows this token")
}

// privateStack is a Terraform folder that creates a cluster, a bastion, and contents in a namespace of its own.
type privateStack struct {
	*scene
	site          *privateSite
	program, name string
	key           testkit.SSHKey
	// ssm is nil where the bastions are SSH servers.
	ssm *aws.SSM

	mu sync.Mutex
	// spare has the SSH servers that are not in use yet.
	spare              []*testkit.SSHD
	bastion            testkit.Bastion
	clusters, bastions int
	// bootTime is how long the next bastion is down after Terraform has created it.
	bootTime time.Duration
}

const privateResources = `
resource "terraform_data" "%[2]s" {
  provisioner "local-exec" {
    command = "%[1]s /create/%[2]s/${self.id}"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "%[1]s /destroy/%[2]s"
  }
}

locals {
  %[2]s = jsondecode(file("${terraform_data.%[2]s.id}.json"))
}
`

const privateContents = `
resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = "settings"
    namespace = %[1]q
  }
  data = { level = var.level }
  lifecycle { replace_triggered_by = [kubetoken_cluster.prod.cluster_endpoint] }
}

resource "helm_release" "app" {
  name      = "app"
  namespace = %[1]q
  chart     = %[2]q
  lifecycle { replace_triggered_by = [kubetoken_cluster.prod.cluster_endpoint] }
}
`

func (p *privateSite) newStack(t *testing.T, program, kind string) *privateStack {
	k := &privateStack{scene: newScene(t, "eks"), site: p, program: program, name: program + "-" + kind}
	p.clouds.Store(k.cloud, nil)
	k.OfferProvider()
	// As on a hosted runner, there is no kubetoken, ssh or plugin to run.
	k.Env["PATH"], k.Env["GOGC"], k.Env["TF_VAR_region"] = k.Path("bin"), "400", aws.Region
	k.key = testkit.NewSSHKey()

	// The SSM stacks have the example's blocks, and the SSH stacks the guide's.
	example := regexp.MustCompile(`(["\.])this\b`).
		ReplaceAllString(readExample(t, "private", "providers.tf"), "${1}prod")
	blocks := example
	if kind == "ssm" {
		k.ssm = k.startSSM(k.cloud.(*aws.Cloud), p.network)
		k.ssm.SetNodes()
	} else {
		_, clients, _ := strings.Cut(example, "provider = kubetoken.prod\n}")
		blocks = codeBlocks(t, "docs/private-clusters.md", "hcl", 2)[1] + `variable "region" {}` + clients
		k.Env["TF_VAR_ssh_key"] = k.key.Private
		k.spare = []*testkit.SSHD{testkit.StartSSHD(t, p.network), testkit.StartSSHD(t, p.network)}
	}
	k.Write("tf/providers.tf", testkit.RequiredProvidersWithKubetoken+strings.NewReplacer(
		"aws_eks_cluster.prod", "local.cluster", "module.eks.cluster_", "local.cluster.",
		"aws_instance.bastion", "local.bastion", "var.bastion_", "local.bastion.",
		"aws_vpc_security_group_ingress_rule.from_bastion", "", "[module.eks]", "[local.cluster]").Replace(blocks))

	hooks := http.NewServeMux()
	hooks.HandleFunc("/create/{what}/{id}", func(_ http.ResponseWriter, r *http.Request) {
		k.Write("tf/"+r.PathValue("id")+".json", testkit.JSON(k.create(r.PathValue("what"))))
	})
	hooks.HandleFunc("/destroy/{what}", func(_ http.ResponseWriter, r *http.Request) { k.destroy(r.PathValue("what")) })
	hook := hookAt(t, hooks)
	k.Write("tf/main.tf", fmt.Sprintf(privateResources, hook, "cluster")+fmt.Sprintf(privateResources, hook, "bastion")+
		`variable "level" { default = "info" }`+fmt.Sprintf(privateContents, k.name, chartPath()))
	return k
}

// create returns the new resource's attributes.
func (k *privateStack) create(what string) map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if what == "cluster" {
		server := k.site.servers[k.clusters]
		k.clusters++
		server.Admin(http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata":{"name":%q}}`, k.name))
		k.cloud.Publish(clusterName, server.URL, server.CA)
		return map[string]string{"name": clusterName, "endpoint": server.URL}
	}
	k.bastions++
	attributes := map[string]string{"id": fmt.Sprint("i-0", k.bastions)}
	if k.ssm != nil {
		k.ssm.SetNodes(aws.Node{ID: attributes["id"]})
		k.bastion = k.ssm
	} else {
		sshd := k.spare[0]
		sshd.Authorize(k.key.Public)
		k.bastion, k.spare = sshd, k.spare[1:]
		attributes["address"], attributes["fingerprint"] = sshd.Address, sshd.HostKeys[0].Fingerprint()
	}
	booting := k.bastion
	booting.SetDown(true)
	time.AfterFunc(k.bootTime, func() { booting.SetDown(false) })
	k.bootTime = time.Second
	return attributes
}

func (k *privateStack) destroy(what string) {
	if what == "cluster" {
		k.cloud.SetState(clusterName, testkit.Absent)
	} else {
		k.current().SetDown(true)
	}
}

func (k *privateStack) current() testkit.Bastion {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.bastion
}

func (k *privateStack) run(subcommand string, args ...string) testkit.Result {
	k.t.Helper()
	result := k.Terraform(k.program, "tf", subcommand, args...)
	result.Stdout, result.Stderr = oneLine(result.Stdout), oneLine(result.Stderr)
	return result
}

// planAndApply goes through a saved plan, and requires that no secret is left behind.
func (k *privateStack) planAndApply(summary string, args ...string) {
	k.t.Helper()
	k.run("plan", append(args, "-out=saved")...).Exit(0, summary)
	k.run("apply", "saved").OK()
	requireSessionsEnded(k.t, k.current())
	stored := k.Read("tf/terraform.tfstate") + unzipped(k.t, k.Path("tf/saved"))
	for _, secret := range append(k.cloud.Secrets(), keyLine(k.key.Private)) {
		if strings.Contains(stored, secret) {
			k.t.Fatal("the state or the saved plan holds a secret")
		}
	}
}

// requireContents asks an API server itself. A level of "" means that the contents are gone.
func (k *privateStack) requireContents(server int, level string) {
	k.t.Helper()
	_, list := k.site.servers[server].Admin(http.MethodGet, "/api/v1/namespaces/"+k.name+"/configmaps", "")
	whole := strings.Contains(list, `"level":"`+level+`"`) && strings.Contains(list, `"name":"app"`)
	if empty := strings.Contains(list, `"items":[]`); level == "" && !empty || level != "" && !whole {
		k.t.Fatalf("want the contents at level %q, but the cluster holds %s", level, list)
	}
}

func TestPrivateClusterInTerraform(t *testing.T) {
	t.Parallel()
	site := newPrivateSite(t, 2)
	for _, program := range terraformAndTofu {
		for _, kind := range []string{"ssh", "ssm"} {
			t.Run(program+"/"+kind, func(t *testing.T) {
				t.Parallel()
				testPrivateLifecycle(t, site.newStack(t, program, kind))
			})
		}
	}
}

func testPrivateLifecycle(t *testing.T, k *privateStack) {
	if k.bootTime = time.Second; k.name == "terraform-ssm" {
		k.bootTime = request.DefaultTimeout + 15*time.Second
	}
	k.planAndApply("5 to add")
	k.requireContents(0, "info")

	// The contents are only updated, through the new bastion.
	k.Env["TF_VAR_level"] = "debug"
	k.planAndApply("1 to add, 2 to change, 1 to destroy", "-replace=terraform_data.bastion")
	k.requireContents(0, "debug")

	// The cloud's NotFound and the user's consent are not enough while the tunnel is down.
	k.current().SetDown(true)
	k.cloud.SetState(clusterName, testkit.Absent)
	impatient := k.with("KUBETOKEN_IF_MISSING", "empty", "KUBETOKEN_TIMEOUT", "3s")
	failed := impatient.Terraform(k.program, "tf", "refresh")
	if state := k.Read("tf/terraform.tfstate"); failed.Code != 1 || !strings.Contains(state, `"helm_release"`) ||
		!strings.Contains(state, `"kubernetes_config_map_v1"`) {
		t.Fatalf("exit %d: %s%s\nthe state is now %s", failed.Code, failed.Stdout, failed.Stderr, state)
	}
	k.current().SetDown(false)
	k.cloud.SetState(clusterName, testkit.Ready)

	k.planAndApply("3 to add, 1 to change, 3 to destroy", "-replace=terraform_data.cluster")
	k.requireContents(1, "debug")

	k.run("destroy", "-auto-approve").Exit(0, "5 destroyed")
	k.requireContents(1, "")
}
