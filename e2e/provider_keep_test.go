package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// These tests have a Helm release alone in the cluster. The kubernetes provider
// would stop a run by itself, and so hide that the helm provider does not.

func keepThroughFaults(t *testing.T, f *folder) {
	c := f.create(clusterName, "only").publish()
	f.Env["AWS_REGION"] = aws.Region
	sound := `eks = { cluster = "prod" }` + "\ncluster_endpoint = " + testkit.JSON(c.url)
	f.connectWith(sound)
	f.writeRelease("")
	f.run("apply").OK()
	f.run("plan", "-destroy", "-out=destroy").OK()
	// A name is unknown in an apply, too, if it comes from a resource that a destroy will never create.
	f.write("later.tf", `resource "terraform_data" "later" { input = "prod" }`)
	const unknown = `eks = { cluster = terraform_data.later.output }`
	f.connectWith(unknown)
	f.run("plan", "-destroy", "-refresh=false", "-out=destroy-unknown").OK()
	state := f.state()

	for _, fault := range []struct {
		name, says, saved string
		set               func(on bool)
	}{
		{"401", "the cluster rejects this identity", "destroy", c.reject},
		{"403", "with HTTP 403", "destroy", func(on bool) { c.grant(!on) }},
		{"region", "region", "destroy", func(on bool) {
			f.Env["AWS_REGION"] = map[bool]string{true: "us-east-1", false: aws.Region}[on]
		}},
		{"unknown", "this plan does not know eks.cluster", "destroy-unknown", func(bool) { f.connectWith(unknown) }},
		{"outage", "cannot reach 127.0.0.1", "destroy", func(bool) { c.front.Close() }},
	} {
		f.connectWith(sound)
		fault.set(true)
		for _, command := range [][]string{{"plan", "-out=spoilt"}, {"refresh"}, {"destroy"}, {"apply", fault.saved}} {
			t.Logf("%s during %s", fault.name, command)
			f.Write(f.file("terraform.tfstate"), state)
			f.keeps(func() { f.briefly(command[0], command[1:]...).Exit(1, "Error:", "kubetoken: ", fault.says) })
			if strings.Contains(f.state(), "placeholder") {
				t.Fatalf("the state holds the placeholder:\n%s", f.state())
			}
		}
		fault.set(false)
		f.Write(f.file("terraform.tfstate"), state)
		f.keeps(func() { f.run("apply", "spoilt").Exit(1, "Cannot apply incomplete plan") })
		testkit.Must(t, os.Remove(f.Path(f.file("spoilt"))))
	}
	c.require("app")
}

func keepThroughReplacements(t *testing.T, f *folder) {
	f.connectWith(inPlace, byEndpoint)
	f.writeCluster("lifecycle { create_before_destroy = true }")
	f.writeRelease("")
	f.run("apply").OK()
	first := f.latest()

	// The replacement fails.
	f.hooks.HandleFunc("/create/prod/{id}", func(w http.ResponseWriter, r *http.Request) {
		if _, err := os.Stat(f.Path("fail")); err == nil {
			http.Error(w, "no capacity", http.StatusInternalServerError)
			return
		}
		f.create(clusterName, r.PathValue("id")).publish()
	})
	f.Write("fail", "")
	state := f.state()
	f.keeps(func() { f.run("apply", "-var=generation=2").Exit(1, "local-exec") })
	testkit.Must(t, os.Remove(f.Path("fail")))
	first.require("app")

	// The replacement is interrupted before it has made a cluster.
	f.Write(f.file("terraform.tfstate"), state)
	f.keeps(func() { f.interrupt("-var=generation=2") })
	f.Write(f.file("terraform.tfstate"), state)

	// With a replacement pending, the release is deleted from the old cluster.
	f.run("destroy", "-var=generation=2", "-target=helm_release.app").Exit(0, "1 destroyed")
	first.require()
	f.run("apply").Exit(0, "1 added")

	// Without replace_triggered_by, a replacement takes two applies, in either order of creation and destruction.
	for _, generation := range []string{"2", "3"} {
		f.Env["TF_VAR_generation"] = generation
		f.keeps(func() {
			f.run("apply").Exit(0, "1 added, 0 changed, 1 destroyed", "this plan may replace the cluster eks prod",
				"Apply a second time")
		})
		f.latest().require()
		f.run("apply").Exit(0, "1 added, 0 changed, 0 destroyed").Hides("may replace")
		f.latest().require("app")
		f.writeCluster("")
	}

	f.run("destroy", "-var=generation=4").Exit(0, "2 destroyed")
	f.latest().requireEmptiedFirst()
}

// interrupt stops an apply, as Ctrl-C would, while it creates the cluster.
func (f *folder) interrupt(args ...string) {
	hooks := f.hook
	defer func() {
		f.hook = hooks
		f.writeCluster("lifecycle { create_before_destroy = true }")
	}()
	reached := make(chan struct{})
	f.hook = hookAt(f.t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(reached)
		<-r.Context().Done()
	}))
	f.writeCluster("lifecycle { create_before_destroy = true }")
	cmd := f.TerraformCommand(f.program, f.namespace, "apply", append(args, "-auto-approve")...)
	testkit.Must(f.t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		f.t.Fatalf("the apply ended before the interrupt: %v", err)
	case <-reached:
	}
	testkit.Must(f.t, cmd.Process.Signal(os.Interrupt))
	if <-ended == nil {
		f.t.Fatal("the interrupted apply succeeded")
	}
}

// keepThroughRefusedChanges has Helm meet the placeholder in an upgrade, an import and an install.
func keepThroughRefusedChanges(t *testing.T, f *folder) {
	c := f.create(clusterName, "only").publish()
	f.connectWith(asAdmin)
	f.writeRelease("")
	f.run("apply").OK()
	f.writeRelease(`values = ["changed: true"]`)
	f.run("plan", "-out=upgrade").OK()
	c.grant(false)
	f.keeps(func() { f.briefly("apply", "upgrade").Exit(1, "with HTTP 403", "assumed-role/admin") })
	f.run("state", "rm", "helm_release.app").OK()
	f.briefly("import", "helm_release.app", f.namespace+"/app").Exit(1, "with HTTP 403")
	c.reject(true)
	f.briefly("apply").Exit(1, "cannot re-use a name", "Warning: kubetoken: eks prod", "rejects this identity",
		"assumed-role/admin", "whoami")
	if held := f.inState("helm_release"); len(held) > 0 {
		t.Errorf("the state holds %s", held)
	}

	// A grant that arrives during the apply is waited for.
	c.grant(true)
	c.empty()
	f.run("plan", "-out=install").OK()
	sent, done := len(c.front.Requests()), make(chan testkit.Result)
	go func() { done <- f.run("apply", "install") }()
	testkit.Eventually(t, "some refusals", func() bool { return len(c.front.Requests()) > sent+4 })
	c.reject(false)
	(<-done).Exit(0, "1 added")
}

// installWithoutAGrant has an identity that the cluster accepts, and that gets one namespace later.
func installWithoutAGrant(_ *testing.T, f *folder) {
	f.publish = func(c *tenant) { c.publish().grant(false) }
	f.remember(asAdmin, byEndpoint)
	f.writeCluster("")
	f.writeRelease("")
	f.write("second.tf", `ephemeral "kubetoken_connection" "second" { provider = kubetoken.prod }`)
	warnsOf := func(namespace string) []string {
		return []string{
			"Warning: kubetoken: eks prod",
			"assumed-role/admin",
			"list Secrets in the namespace " + namespace,
			"whoami",
		}
	}
	// The first apply creates the cluster.
	for range 2 {
		f.briefly("apply").Exit(1, warnsOf(f.namespace)...)
	}
	f.latest().grant(true)
	f.run("apply").Exit(0, "1 added").Hides("Warning: kubetoken")

	f.write("other.tf", strings.NewReplacer(`"app" {`, `"other" {`, "var.contents", `"other"`).
		Replace(f.Read(f.file("release.tf"))))
	f.briefly("apply").Exit(1, warnsOf("other")...)
}

// keepWithDeferredID has an ID that is unknown for an innocent reason.
func keepWithDeferredID(_ *testing.T, f *folder) {
	c := f.create(clusterName, "only").publish()
	f.write("cluster.state", `{"version": 4, "outputs": {"id": {"value": "only", "type": "string"}}}`)
	f.write("main.tf", `
variable "cluster_name" { default = "prod" }
variable "tags" { default = "none" }
resource "terraform_data" "network" { input = var.tags }
data "terraform_remote_state" "cluster" {
  backend    = "local"
  config     = { path = "cluster.state" }
  depends_on = [terraform_data.network]
}`)
	f.remember("cluster_id = data.terraform_remote_state.cluster.outputs.id", inPlace)
	f.writeRelease("")
	f.run("apply").OK()
	f.keeps(func() {
		f.run("apply", "-var=tags=changed").Exit(0, "will be read during apply", "0 added")
		c.front.Close()
		f.briefly("apply", "-var=tags=again").Exit(1, "kubetoken: eks prod: cannot reach")
	})
}

// keepThroughAdoption adds a kubetoken_cluster while a pending change hides its inputs.
func keepThroughAdoption(_ *testing.T, f *folder) {
	f.writeCluster("")
	f.writeRelease("")
	f.connectWith("kubeconfig = local.kubeconfig")
	f.run("apply").OK()
	f.Env["TF_VAR_tags"], f.Env["KUBETOKEN_IF_MISSING"] = "changed", "empty"
	f.keeps(func() {
		f.run("apply").Exit(1, "this plan does not know kubeconfig", "let a kubetoken_cluster resource remember it")
		f.remember(byID, `host = local.endpoint`, `token = yamldecode(local.kubeconfig).users[0].user.token`,
			`cluster_ca_certificate = base64decode(`+
				`yamldecode(local.kubeconfig).clusters[0].cluster.certificate-authority-data)`)
		f.run("apply").Exit(1, "apply -target=kubetoken_cluster.NAME")
		f.run("apply", "-refresh-only").Exit(1, "apply -target=kubetoken_cluster.NAME")
		f.run("apply", "-target=kubetoken_cluster.prod").OK()
		f.run("plan", "-var=tags=again").Exit(0, "0 to add, 2 to change, 0 to destroy")
	})
}

func keepWhenTainted(_ *testing.T, f *folder) {
	f.remember(byID, "kubeconfig = local.kubeconfig")
	f.writeCluster("")
	f.writeRelease("")
	f.run("apply").OK()
	f.keeps(func() {
		f.run("taint", "kubetoken_cluster.prod").OK()
		f.run("apply").Exit(0, "1 added, 0 changed, 1 destroyed")
	})

	// A replacement with -target leaves the remembered kubeconfig dead, and the error names the fix.
	f.Env["TF_VAR_generation"] = "2"
	f.run("apply", "-target=terraform_data.cluster").OK()
	f.Env["TF_VAR_tags"] = "changed"
	f.keeps(func() { f.briefly("apply").Exit(1, "cannot reach", "apply -target=kubetoken_cluster.NAME") })
	f.run("apply", "-target=kubetoken_cluster.prod").OK()
	f.run("apply").Exit(0, "1 added")
	f.latest().require("app")

	// Only the kubetoken_cluster ties the release to the cluster here.
	f.run("destroy").Exit(0, "3 destroyed")
	f.latest().requireEmptiedFirst()
}
