package e2e

import (
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

const (
	inAccount  = `account = "` + aws.Account + `", region = "` + aws.Region + `"`
	byName     = `eks = { cluster = var.cluster_name, region = "` + aws.Region + `" }`
	inPlace    = `eks = { cluster = "prod", ` + inAccount + ` }`
	asAdmin    = `eks = { cluster = "prod", ` + inAccount + `, role_arn = "` + adminRole + `" }`
	adminRole  = "arn:aws:iam::" + aws.Account + ":role/admin"
	byEndpoint = `cluster_endpoint = local.endpoint`
	byID       = `cluster_id = terraform_data.cluster.id`
)

// TestProvider runs Terraform and OpenTofu with the real kubernetes and helm providers. Run one
// case with, for example, -run 'TestProvider$/create/eks/tofu'.
func TestProvider(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	// It restarts an API server, so it runs alone, before the others.
	for _, program := range terraformAndTofu {
		t.Run("outlive/"+program, func(t *testing.T) { outlive(t, s.newFolder(newScene(t, "eks"), program)) })
	}
	for example, source := range map[string]string{
		"eks": "eks", "aks": "aks", "gke": "gke", "gardener": "gardener", "secret": "secret", "kubeconfig": "eks",
	} {
		s.eachProgram(t, "create/"+example, source, func(t *testing.T, f *folder) { createExample(t, f, example) })
	}
	for name, test := range map[string]func(*testing.T, *folder){
		"lifecycle": lifecycle, "rename": rename, "vanish": vanish, "vanish-kubeconfig": vanishWithKubeconfig,
		"same-name": sameName, "aliases": aliases, "generated": generatedBlocks, "guide": guideBlocks,
		"replace": replaceWithoutARecipe, "switch-off": switchOff, "env": envBeatsTheShell,
		"no-grant": installWithoutAGrant, "vanish-without-helm": vanishWithoutHelm, "early-read": readBeforeCreation,

		"keep/faults": keepThroughFaults, "keep/replacement": keepThroughReplacements,
		"keep/deferred": keepWithDeferredID, "keep/adoption": keepThroughAdoption, "keep/tainted": keepWhenTainted,
		"keep/changes": keepThroughRefusedChanges, "keep/gateway": keepBehindAGateway,
		"keep/variables": keepWithKubeVariables, "keep/blocks": keepWithUnsafeBlocks,
		"keep/account": keepInAnotherAccount, "keep/moved": keepWhenMoved,
	} {
		s.eachProgram(t, name, "eks", test)
	}
}

// useExample takes an example's providers.tf, with the cloud's resource replaced and the stand-in's flags added.
func (f *folder) useExample(name string) {
	text := regexp.MustCompile(`\b(?:aws|azurerm|google|digitalocean|kubernetes)_\w+\.(?:this|shoot)\.\S+`).
		ReplaceAllStringFunc(readExample(f.t, name, "providers.tf"), func(reference string) string {
			return map[string]string{
				"name": "terraform_data.cluster.triggers_replace[0]", "id": "terraform_data.cluster.id",
				"endpoint": "local.endpoint", "fqdn": "local.endpoint", "raw_config": "local.kubeconfig",
			}[reference[strings.LastIndex(reference, ".")+1:]]
		})
	text = regexp.MustCompile(`(?s)depends_on += \[.*?\]`).ReplaceAllString(text, "")
	f.Env["TF_VAR_kubeconfig"] = f.Env["KUBECONFIG"]
	for _, flag := range strings.Split(strings.Join(f.args, " "), " --")[1:] {
		name, value, hasValue := strings.Cut(flag, " ")
		if name = block.Attribute(name); !hasValue {
			value = "true"
		}
		if f.Env["TF_VAR_"+name] = value; !regexp.MustCompile(`\n +` + name + ` +=`).MatchString(text) {
			text = strings.Replace(text, f.source+" = {", f.source+" = {\n"+name+" = "+testkit.JSON(value), 1)
		}
	}
	f.write("providers.tf", text)
}

// createExample makes a cluster and its contents in one apply of a saved plan, under a HOME that cannot be written.
func createExample(t *testing.T, f *folder, example string) {
	f.direct = example == "aks" || example == "gardener"
	f.useExample(example)
	f.writeCluster("")
	f.writeRelease("")
	f.writeConfigMap("")
	f.run("plan", "-out=create").OK()

	asked := testkit.RequestCount(f.cloud)
	f.publish = func(c *tenant) {
		switch example {
		case "aks":
			f.cloud.(*azure.Cloud).Put(c.name, azure.Cluster{URL: c.url, CA: c.ca, Local: true})
			return
		case "secret":
			testkit.Eventually(t, "the Secret to be missed", func() bool {
				return testkit.RequestCount(f.cloud) > asked+3
			})
		}
		c.publish()
	}
	f.Env["HOME"] = f.Path("another")
	// The file stops root, too.
	f.Write("another/"+homeDir, "")
	testkit.Must(t, os.Chmod(f.Env["HOME"], 0o500))
	t.Cleanup(func() { _ = os.Chmod(f.Env["HOME"], 0o700) })
	f.Env["KUBETOKEN_BROKER"], f.Env[source.ExecInfoVariable] = "true", "another program's"
	f.run("apply", "create").Exit(0, "Apply complete")
	f.latest().require("app", "settings")

	// The other providers' logs are theirs to answer for, so only Terraform's and this provider's are searched.
	f.Env["TF_LOG"], f.Env["TF_LOG_PATH"], f.Env["KUBETOKEN_DEBUG"] = "trace", f.Path("log"), "true"
	f.run("plan", "-detailed-exitcode", "-out=empty").OK().Hides("Warning: kubetoken")
	var log strings.Builder
	for line := range strings.Lines(f.Read("log")) {
		if !strings.Contains(line, "provider.terraform-provider-kubernetes") {
			log.WriteString(line)
		}
	}
	if !strings.Contains(log.String(), "provider.terraform-provider-kubetoken") {
		t.Error("the log has nothing from the provider")
	}
	secrets := slices.Concat(f.cloud.Secrets(), f.latest().accepted(), []string{"k8s-aws-v1.", "PRIVATE KEY"})
	stored := f.state() + unzipped(t, f.Path(f.file("create"))) + unzipped(t, f.Path(f.file("empty")))
	for _, secret := range append(secrets, source.TicketPrefix) {
		// The state holds the kubeconfig that it was given.
		if strings.Contains(stored, secret) && secret != f.latest().token {
			t.Errorf("a plan or the state holds %q", secret)
		}
	}
	for _, secret := range secrets {
		if strings.Contains(log.String(), secret) {
			t.Errorf("the log holds %q", secret)
		}
	}
}

// accepted returns the tokens that the cluster has let in.
func (c *tenant) accepted() []string {
	c.folder.mu.Lock()
	defer c.folder.mu.Unlock()
	return slices.Collect(maps.Keys(c.users))
}

func lifecycle(t *testing.T, f *folder) {
	f.remember(byName, byEndpoint)
	f.connectKubernetes()
	f.writeCluster("")
	f.writeRelease(withTheCluster)
	f.writeConfigMap(withTheCluster)
	f.run("apply").Exit(0, "4 added")
	f.run("plan", "-var=tags=changed").Exit(0, "0 to add, 1 to change, 0 to destroy").Hides("Warning: kubetoken")

	old := f.latest()
	f.run("apply", "-var=generation=2").Exit(0, "3 added, 1 changed, 3 destroyed", "may replace the cluster eks prod").
		Hides("has been replaced by another")
	if f.latest() == old {
		t.Fatal("the cluster was not replaced")
	}
	f.latest().require("app", "settings")

	// Now nothing but the provider block ties the contents to the cluster.
	f.Env["TF_VAR_generation"] = "2"
	f.writeRelease("")
	f.writeConfigMap("")
	f.run("state", "rm", "helm_release.app").OK()
	f.run("import", "helm_release.app", f.namespace+"/app").OK()
	f.run("apply").Exit(0, "0 added")
	f.run("destroy").Exit(0, "4 destroyed")
	f.latest().requireEmptiedFirst()
}

// rename gives the cluster a name that a plan knows, and then one that it does not, as a random suffix would.
func rename(_ *testing.T, f *folder) {
	f.connectWith(byName, byEndpoint)
	f.writeCluster("")
	f.writeRelease("")
	f.run("apply").OK()
	f.keeps(func() {
		f.run("apply", "-var=cluster_name=second").Exit(1, "does not identify the cluster", "kubetoken_cluster")
	})

	f.remember(byName, byEndpoint)
	f.run("apply").Exit(0, "1 added, 0 changed, 0 destroyed")
	f.writeRelease(withTheCluster)
	// The first attempt cannot delete the old cluster.
	old, protected := f.latest(), new(atomic.Bool)
	protected.Store(true)
	f.hooks.HandleFunc("/destroy/"+old.id, func(w http.ResponseWriter, _ *http.Request) {
		if protected.Swap(false) {
			http.Error(w, "deletion protection", http.StatusConflict)
			return
		}
		old.destroy()
	})
	f.keeps(func() { f.run("apply", "-var=cluster_name=second").Exit(1, "local-exec") })
	old.require("app")
	f.run("apply", "-var=cluster_name=second").Exit(0, "2 added, 1 changed, 2 destroyed")
	f.latest().require("app")

	f.remember(byEndpoint, `eks = {
	  cluster = terraform_data.cluster.id != "" ? var.cluster_name : "none"
	  region  = "`+aws.Region+`"
	  profile = null
	}`)
	f.run("apply", "-var=cluster_name=third").Exit(0, "2 added, 1 changed, 2 destroyed")
	f.latest().require("app")
	f.run("plan", "-var=cluster_name=third", "-detailed-exitcode").OK()
}

// vanish deletes the cluster behind Terraform's back. A cloud's resource would leave the state in the next refresh.
func (f *folder) vanish() {
	f.latest().destroy()
	f.run("state", "rm", "terraform_data.cluster").OK()
}

func vanish(_ *testing.T, f *folder) {
	f.remember(byName, byEndpoint)
	f.connectKubernetes()
	f.writeCluster("")
	f.writeRelease("")
	f.writeConfigMap("")
	f.run("apply").OK()
	f.vanish()
	f.keeps(func() { f.briefly("apply").Exit(1, "KUBETOKEN_IF_MISSING=empty") })
	f.Env["KUBETOKEN_IF_MISSING"] = "empty"
	f.briefly("plan", "-out=saved").Exit(0, "Warning: kubetoken: eks prod", "treated as deleted")
	f.run("apply", "saved").Exit(0, "3 added, 1 changed, 0 destroyed")
	f.latest().require("app", "settings")
	f.vanish()
	f.briefly("destroy").OK()
	f.run("state", "list").OK().Hides("helm_release", "kubernetes_config_map")
}

// vanishWithoutHelm gets its warning when the connection closes, because Open does not wait for the check.
func vanishWithoutHelm(_ *testing.T, f *folder) {
	c := f.create(clusterName, "only").publish()
	f.write("providers.tf", "provider \"kubetoken\" {\n"+inPlace+"\n}\n"+`ephemeral "kubetoken_connection" "prod" {}`)
	f.connectKubernetes()
	f.writeConfigMap("")
	f.run("apply").OK().Hides("Warning: kubetoken")
	c.destroy()
	f.Env["KUBETOKEN_IF_MISSING"] = "empty"
	f.run("plan").Exit(0, "1 to add", "Warning: kubetoken", "treated as deleted")
}

func vanishWithKubeconfig(_ *testing.T, f *folder) {
	f.remember(byID, "kubeconfig = local.kubeconfig")
	f.writeCluster("")
	f.writeRelease("")
	f.run("apply").OK()
	// A cluster that answers is not gone, whatever the variable says.
	f.Env["KUBETOKEN_IF_MISSING"] = "empty"
	f.run("plan", "-var=generation=2").Exit(0, "1 to add, 1 to change, 1 to destroy")

	f.vanish()
	f.Env["KUBETOKEN_IF_MISSING"] = ""
	f.keeps(func() {
		f.briefly("apply").Exit(1, "kubetoken: kubeconfig for 127.0.0.1", "KUBETOKEN_IF_MISSING=empty",
			"apply -target=kubetoken_cluster.NAME")
	})
	f.Env["KUBETOKEN_IF_MISSING"] = "empty"
	f.briefly("plan", "-out=saved").OK()
	f.run("apply", "saved").Exit(0, "2 added")
	f.latest().require("app")
	f.vanish()
	f.briefly("destroy").OK()
	f.run("state", "list").OK().Hides("helm_release")
}

// readBeforeCreation has a data source that a plan would read before the cluster exists. It must not read as empty.
func readBeforeCreation(_ *testing.T, f *folder) {
	const data = `data "kubernetes_config_map_v1" "early" {
  metadata {
    name      = "early"
    namespace = var.contents
  }
`
	f.writeCluster("")
	f.connectKubernetes()
	f.write("data.tf", data+"}")
	for _, source := range []string{byName, inPlace} {
		f.remember(source, byEndpoint)
		f.briefly("plan").Exit(1, "give each data source that reads from it a depends_on")
	}
	f.write("data.tf", data+"depends_on = [kubetoken_cluster.prod]\n}")
	f.run("plan").Exit(0, "will be read during apply")
}

func sameName(t *testing.T, f *folder) {
	meant, found := f.create(clusterName, "meant"), f.create(clusterName, "found").publish()
	f.connectWith(`eks = { cluster = "prod", region = "`+aws.Region+`" }`,
		"cluster_endpoint = "+testkit.JSON(meant.url))
	f.writeRelease("")
	f.run("apply").Exit(1, "kubetoken: eks prod, at "+strings.TrimPrefix(found.url, "https://"),
		"is not the cluster at cluster_endpoint")
	// Without Helm the check runs beside the first request, which must fail too.
	f.write("release.tf", "")
	f.write("providers.tf", strings.Replace(f.Read(f.file("providers.tf")), throughConnection, "", 1))
	f.connectKubernetes()
	f.writeConfigMap("")
	f.run("apply").Exit(1, "is not the cluster at cluster_endpoint")
	if requests := found.front.Requests(); len(requests) > 0 {
		t.Errorf("the cluster with the same name was sent %v", requests)
	}
}

// aliases has two identities in each of two runs at once, under one HOME.
func aliases(t *testing.T, first *folder) {
	second := first.site.newFolder(first.with(), first.program)
	owners := map[*tenant]string{}
	for f, users := range map[*folder][]string{first: {"ann", "bob"}, second: {"cat", "dan"}} {
		var text strings.Builder
		for _, user := range users {
			owners[f.create(user+"s", user).publish()] = user
			text.WriteString(strings.NewReplacer("USER", user, "ROLE", aws.RoleARN("admin"),
				"KEYS", f.as(user, user).Env["AWS_SHARED_CREDENTIALS_FILE"], "CHART", chartPath()).Replace(`
provider "kubetoken" {
  alias = "USER"
  eks   = { cluster = "USERs", ` + inAccount + `, role_arn = ["ROLE"] }
  env   = { AWS_SHARED_CREDENTIALS_FILE = "KEYS" }
}
ephemeral "kubetoken_connection" "USER" { provider = kubetoken.USER }
provider "helm" {
  alias      = "USER"
  kubernetes = ephemeral.kubetoken_connection.USER
}
resource "helm_release" "USER" {
  provider  = helm.USER
  name      = "USER"
  namespace = var.contents
  chart     = "CHART"
}`))
		}
		f.write("main.tf", text.String())
	}
	done := make(chan testkit.Result)
	go func() { done <- second.run("apply") }()
	results := []testkit.Result{first.run("apply"), <-done}
	for _, result := range results {
		result.Exit(0, "2 added")
	}
	for c, owner := range owners {
		c.require(owner)
		c.folder.mu.Lock()
		if users := slices.Compact(slices.Sorted(maps.Values(c.users))); !slices.Equal(users, []string{
			owner + "/admin",
		}) {
			t.Errorf("%s's cluster let in %v", owner, users)
		}
		c.folder.mu.Unlock()
	}
}

// outlive has an apply go on through several credentials' lives and a restart of the API server.
func outlive(t *testing.T, f *folder) {
	// Two lives outlast the time in which a connection counts as new. The cluster's front keeps it open.
	const life = 8 * time.Second
	f.cloud.SetLifetime(life)
	c := f.create(clusterName, "only").publish()
	stopped := make(chan struct{})
	f.hooks.HandleFunc("/pause/{step}", func(_ http.ResponseWriter, r *http.Request) {
		if r.PathValue("step") != "c" {
			time.Sleep(life)
			return
		}
		c.server.Pause()
		close(stopped)
	})
	f.connectWith(asAdmin)
	f.writeRelease("")
	after := "helm_release.app"
	for _, step := range []string{"a", "b", "c"} {
		f.write(step+".tf", strings.NewReplacer("STEP", step, "AFTER", after, "HOOK", f.hook, "CHART", chartPath()).
			Replace(`
resource "terraform_data" "STEP" {
  depends_on = [AFTER]
  provisioner "local-exec" { command = "HOOK /pause/STEP" }
}
resource "helm_release" "STEP" {
  depends_on = [terraform_data.STEP]
  name       = "STEP"
  namespace  = var.contents
  chart      = "CHART"
}`))
		after = "helm_release." + step
	}
	done := make(chan testkit.Result, 1)
	go func() { done <- f.run("apply") }()
	select {
	case result := <-done:
		result.OK()
		t.Fatal("the apply ended before the restart")
	case <-stopped:
	}
	sent := len(c.front.Requests())
	testkit.Eventually(t, "a request to meet the outage", func() bool { return len(c.front.Requests()) > sent })
	c.server.Start()
	(<-done).Exit(0, "7 added")
	c.require("a", "app", "b", "c")
	if tokens := c.accepted(); len(tokens) < 3 {
		t.Errorf("the apply used %d credentials, want at least 3", len(tokens))
	}
}

func generatedBlocks(_ *testing.T, f *folder) {
	blocks := f.tool("kubeconfig", "-o", "provider", "--account", aws.Account, "--timeout", "2m").OK().Stdout
	f.Run(f.program, "fmt", "-check", "-diff", f.Write(f.file("providers.tf"), blocks)).OK()
	f.write("versions.tf", `variable "contents" {}`)
	f.create(clusterName, "only").publish()
	f.writeRelease("")
	f.writeConfigMap("")
	f.run("apply").OK()
	f.latest().require("app", "settings")
}

// guideBlocks runs the provider's blocks of docs/terraform.md as they stand, beside modules with the outputs they use.
func guideBlocks(t *testing.T, f *folder) {
	blocks := codeBlocks(t, "docs/terraform.md", "hcl", 4)
	cluster, providers, contents, byKubeconfig := blocks[0], blocks[1], blocks[2], blocks[3]
	const outputs = `
variable "cluster" {}
output "cluster_name" { value = "prod" }
output "cluster_endpoint" { value = var.cluster.endpoint }
output "id" { value = var.cluster.id }
output "kubeconfig" { value = var.cluster.kubeconfig }`
	f.write("outputs/main.tf", outputs)
	main := `variable "contents" {}` + "\n" + `variable "region" { default = "` + aws.Region + `" }
variable "role_arn" { default = "` + aws.RoleARN("deploy") + `" }`
	for _, name := range []string{"eks", "cluster"} {
		main += `
module "` + name + `" {
  source  = "./outputs"
  cluster = { id = terraform_data.cluster.id, endpoint = local.endpoint, kubeconfig = local.kubeconfig }
}`
	}
	f.write("versions.tf", main)
	f.write("providers.tf", cluster+providers)
	// This identity has access to one namespace only.
	f.write("configmap.tf", strings.Replace(contents, `"default"`, "var.contents", 1))
	f.writeCluster("")
	f.writeRelease("")
	f.run("get").OK()
	shown := strings.Split(strings.TrimSpace(codeBlocks(t, "docs/terraform.md", "text", 1)[0]), "\n…\n")
	if f.program != "terraform" {
		// OpenTofu has other words for opening a connection.
		shown = slices.Delete(shown, 1, 2)
	}
	f.run("apply").Exit(0, shown...)
	f.latest().require("app", "settings")

	f.write("providers.tf", providers+byKubeconfig)
	f.writeConfigMap("")
	f.run("apply").Exit(0, "0 added, 1 changed, 0 destroyed")
	f.run("plan", "-var=tags=changed").Exit(0, "0 to add, 2 to change, 0 to destroy")
}
