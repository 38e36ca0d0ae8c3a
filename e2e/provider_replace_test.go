package e2e

import (
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// replaceWithoutARecipe never ends in a success with an empty cluster. It then follows the clean-up recipe.
func replaceWithoutARecipe(_ *testing.T, f *folder) {
	f.remember(byName, byEndpoint, "depends_on = [terraform_data.cluster]")
	f.writeCluster("")
	f.writeRelease("")
	f.run("apply").OK()

	f.Env["TF_VAR_generation"] = "2"
	f.run("plan", "-out=saved").Exit(0, "may replace the cluster eks prod", "replace_triggered_by", "destroy -target")
	f.keeps(func() { f.run("apply", "saved").Exit(1, "the new cluster is empty", "apply again") })
	f.latest().require()
	// The state still has the mark of that apply, which a run without a refresh must not take for its own.
	f.run("plan", "-destroy", "-refresh=false").OK()
	f.run("apply").Exit(0, "1 added, 0 changed, 0 destroyed")
	old := f.latest()
	old.require("app")

	f.Env["TF_VAR_cluster_name"] = "second"
	f.run("destroy", "-target=kubetoken_cluster.prod").Exit(0, "2 destroyed")
	f.run("apply").Exit(0, "3 added, 0 changed, 1 destroyed")
	old.requireEmptiedFirst()
	f.latest().require("app")
}

// keepInAnotherAccount has an unknown endpoint, and credentials that find no cluster or the wrong cluster.
func keepInAnotherAccount(t *testing.T, f *folder) {
	f.remember(byName, byEndpoint)
	f.writeCluster("")
	f.writeRelease("")
	f.run("apply").OK()

	const other = "444455556666"
	cloud, meant := f.cloud.(*aws.Cloud), f.latest()
	f.Env["AWS_SHARED_CREDENTIALS_FILE"] = f.Write("other", "[default]\n"+cloud.UserIn(other, "eve").INI())
	f.Env["TF_VAR_generation"] = "2"
	f.keeps(func() {
		f.briefly("apply").Exit(1, other, "KUBETOKEN_IF_MISSING=empty", "assume_role")
		// The remembered endpoint still answers.
		f.Env["KUBETOKEN_IF_MISSING"] = "empty"
		f.briefly("apply").Exit(1, "kubetoken: eks prod")

		elsewhere := f.site.newFolder(f.with(), f.program).create(clusterName, "elsewhere")
		cloud.SetClusterAt(aws.ARNAt(other, aws.Region, clusterName), aws.Active(elsewhere.url, elsewhere.ca))
		f.briefly("apply").Exit(1, "is not the cluster at", "assume_role")
		if requests := elsewhere.front.Requests(); len(requests) > 0 {
			t.Errorf("the other account's cluster was sent %v", requests)
		}
	})
	meant.require("app")
}

// switchOff sets `create = false` on a stack that has contents, and then follows the error's steps.
func switchOff(_ *testing.T, f *folder) {
	f.write("main.tf", `variable "create" { default = true }`)
	f.remember(`eks = { cluster = var.create ? "prod" : "" , region = "`+aws.Region+`" }`,
		`cluster_endpoint = var.create ? file("only.endpoint") : null`)
	c := f.create(clusterName, "only").publish()
	f.writeRelease(`count = tobool(var.create) ? 1 : 0`)
	f.run("apply").OK()
	f.keeps(func() {
		f.run("apply", "-var=create=false").Exit(1, "names no cluster", "destroy -target=kubetoken_cluster.NAME")
		f.run("plan", "-var=create=false", "-refresh=false").
			Exit(0, "switches off the cluster eks prod", "destroy -target=kubetoken_cluster.NAME")
	})
	f.run("destroy", "-target=kubetoken_cluster.prod").Exit(0, "2 destroyed")
	c.require()
	f.run("apply", "-var=create=false").OK()

	// A cluster without contents needs no extra step.
	f.write("release.tf", "")
	f.run("apply").OK()
	f.run("apply", "-var=create=false").Exit(0, "1 changed")
}

// keepWhenMoved has a cluster_endpoint that a plan knows, and that changes, as a data source's does in another account.
func keepWhenMoved(_ *testing.T, f *folder) {
	f.write("main.tf", `variable "id" { default = "first" }`)
	f.remember(inPlace, `cluster_endpoint = file("${var.id}.endpoint")`)
	first := f.create(clusterName, "first").publish()
	f.writeRelease("")
	f.run("apply").OK()

	second := f.create(clusterName, "second").publish()
	f.Env["TF_VAR_id"] = "second"
	f.keeps(func() { f.run("destroy").Exit(1, "the old cluster may still be running", "apply -target") })
	first.front.Close()
	f.run("apply").Exit(0, "1 added, 1 changed", "has been replaced by another cluster")
	second.require("app")
}
