package gcp

import (
	"context"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	containerVariable       = "GOOGLE_CONTAINER_CUSTOM_ENDPOINT"
	containerGcloudVariable = "CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER"
)

// Cluster calls the Kubernetes Engine API each time, because a cluster can be replaced by another with the same name.
func (g *gke) Cluster(ctx context.Context) (credential.Cluster, error) {
	found, err := g.Find(ctx)
	return found.Cluster, err
}

// Find is like Cluster. It also returns the cluster's other addresses, and the flags that identify it in any shell.
func (g *gke) Find(ctx context.Context) (source.Found, error) {
	name, err := g.fullName()
	if err != nil {
		return source.Found{}, err
	}
	body, err := g.getContainer(ctx, name, "")
	if credential.KindOf(err) == credential.NotFound && g.statedProject() == "" {
		// `gcloud config set project` in another shell must not make a cluster look deleted.
		err = credential.Errorf(credential.Usage, "gcloud's current project %s has no cluster %s in %s",
			name.project, name.cluster, name.location).WithHint("add --project, and check the location")
	}
	if err != nil {
		return source.Found{}, err
	}
	found, err := parseCluster(body, name, g.Endpoint)
	if err == nil {
		found.Pins = g.namePins(name)
	}
	return found, err
}

// getContainer reads the cluster from the Kubernetes Engine API, or the list of clusters if name has no cluster.
func (g *gke) getContainer(ctx context.Context, name clusterName, query string) ([]byte, error) {
	base, err := g.apiBase("container", containerVariable)
	if err != nil {
		return nil, err
	}
	quota, err := g.quotaProject(name.project)
	if err != nil {
		return nil, err
	}
	caller, err := g.caller(ctx)
	if err != nil {
		return nil, err
	}
	return g.callAPI(ctx, caller, apiCall{
		url: base + "/" + strings.TrimSuffix(name.String(), "/") + query, quotaProject: quota,
		explain: func(f googleError) error { return explainContainer(f, name, caller.who) },
	})
}

// explainContainer returns NotFound only for one cluster, and never for a list.
func explainContainer(f googleError, name clusterName, who string) error {
	action, permission := "read cluster "+name.String(), "get"
	if name.cluster == "" {
		action, permission = "list clusters", "list"
	}
	switch {
	// Google also returns NOT_FOUND for an unknown method, and for a caller's deleted account.
	case f.code == "NOT_FOUND" && name.cluster != "" && strings.Contains(f.message, "/clusters/"+name.cluster):
		return credential.Errorf(credential.NotFound, "GKE has no cluster %s in project %s, location %s; "+
			"looked up as %s", name.cluster, name.project, name.location, who).
			WithHint("check the project and the location; a zonal cluster is not found by its region")
	case f.code == "INVALID_ARGUMENT":
		return credential.Errorf(credential.Usage, "cannot %s: %s", action, f).
			WithHint("check --project, --location and any --cluster")
	case f.code == "PERMISSION_DENIED" || f.code == "FAILED_PRECONDITION":
		return credential.Errorf(credential.Denied, "%s may not %s: %s", who, action, f).
			WithHint("the identity needs container.clusters.%s, as in %s, and the project needs "+
				"the Kubernetes Engine API", permission, roleClusterViewer)
	}
	return credential.Errorf(credential.Unavailable, "cannot %s: %s", action, f).WithHint(proxyHint)
}
