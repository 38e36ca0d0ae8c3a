//go:build cloudproviders && linux

package cloudproviders

import (
	"slices"
	"testing"
)

type example struct {
	name  string
	setUp func(*stack)
	// resource is the type of the cluster.
	resource string
	// labels is the variable that changes the cluster in place.
	labels string
	// grantIsProjectWide says that the grant outlives the cluster.
	grantIsProjectWide bool
}

var examples = []example{
	{name: "eks", setUp: setUpEKS, resource: "aws_eks_cluster", labels: "tags"},
	{name: "aks", setUp: setUpAKS, resource: "azurerm_kubernetes_cluster", labels: "tags"},
	{name: "gke", setUp: setUpGKE, resource: "google_container_cluster", labels: "labels", grantIsProjectWide: true},
}

var (
	contentsCreated = []string{createConfigMap, createConfigMap}
	contentsDeleted = []string{deleteConfigMap, deleteConfigMap}
)

// TestExamples takes each example through a cluster's life. Run one with, for example, -run TestExamples/gke/tofu.
func TestExamples(t *testing.T) {
	for _, e := range examples {
		for _, program := range []string{"terraform", "tofu"} {
			t.Run(e.name+"/"+program, func(t *testing.T) {
				t.Parallel()
				s := newStack(t, program, e)
				for _, step := range []func(*stack){
					e.createFromSavedPlan, e.changeInPlace, e.replace, e.rename, e.recreateAfterDeletion, e.destroy,
				} {
					step(s)
				}
			})
		}
	}
}

func (example) createFromSavedPlan(s *stack) {
	s.run("plan", "-out="+savedPlan).OK()
	s.requireEvents()
	s.run("apply", savedPlan).OK()
	s.requireEvents([]string{createCluster, createNodePool, createGrant}, contentsCreated)
	s.requireContents()
	s.run("plan", "-detailed-exitcode").OK().Hides("Warning: kubetoken")
}

func (e example) changeInPlace(s *stack) {
	s.setVariables(e.labels, `{ team = "shop" }`)
	s.run("apply").Exit(0, "0 added, 1 changed, 0 destroyed")
	s.requireEvents([]string{updateCluster})
}

// recreated returns the events that give a stack a new cluster.
func (e example) recreated() []string {
	if e.grantIsProjectWide {
		return []string{createCluster, createNodePool}
	}
	return []string{createCluster, createNodePool, createGrant}
}

// requireReplaced requires that one apply deleted the old cluster, created the new one, and filled it.
func (e example) requireReplaced(s *stack) {
	s.t.Helper()
	deleted := []string{deleteNodePool, deleteGrant}
	if e.grantIsProjectWide {
		deleted = []string{deleteNodePool}
	}
	s.requireEvents(deleted, []string{deleteCluster}, e.recreated(), contentsCreated)
	s.requireContents()
}

func (e example) replace(s *stack) {
	s.run("apply", "-replace="+e.resource+".this").OK()
	e.requireReplaced(s)
}

func (e example) rename(s *stack) {
	s.setVariables("cluster", "renamed")
	s.run("apply").OK()
	e.requireReplaced(s)
}

// recreateAfterDeletion deletes the cluster behind Terraform's back.
func (e example) recreateAfterDeletion(s *stack) {
	unlock := s.cloud.lock()
	s.cloud.remove()
	unlock()
	s.requireEvents([]string{deleteCluster})

	s.setTimeout("5s")
	s.run("apply").Exit(1, "renamed", "KUBETOKEN_IF_MISSING=empty")
	s.requireEvents()
	if types := s.managedTypes(); !slices.Contains(types, "helm_release") ||
		!slices.Contains(types, "kubernetes_config_map_v1") {
		s.t.Fatalf("the failed run removed contents from the state, which now has %q", types)
	}

	s.setTimeout("2m")
	s.Env["KUBETOKEN_IF_MISSING"] = "empty"
	s.run("apply").OK()
	delete(s.Env, "KUBETOKEN_IF_MISSING")
	s.requireEvents(e.recreated(), contentsCreated)
	s.requireContents()
}

func (example) destroy(s *stack) {
	s.run("destroy").OK()
	s.requireEvents(contentsDeleted, []string{deleteNodePool, deleteGrant, deleteCluster})
	if types := s.managedTypes(); len(types) > 0 {
		s.t.Fatalf("the state still has %q", types)
	}
}
