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
	body, err := g.getContainer(ctx, name.project, name.String(), func(f googleError, who string) error {
		return lookupFailure(f, name, who)
	})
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

// getContainer reads a resource of the Kubernetes Engine API.
func (g *gke) getContainer(
	ctx context.Context, project, path string, explain func(f googleError, who string) error,
) ([]byte, error) {
	base, err := g.apiBase("container", containerVariable)
	if err != nil {
		return nil, err
	}
	quota, err := g.quotaProject(project)
	if err != nil {
		return nil, err
	}
	caller, err := g.caller(ctx)
	if err != nil {
		return nil, err
	}
	return g.callAPI(ctx, caller, apiCall{
		url: base + "/" + path, quotaProject: quota,
		explain: func(f googleError) error { return explain(f, caller.who) },
	})
}

func lookupFailure(f googleError, name clusterName, who string) error {
	switch f.code {
	case "NOT_FOUND":
		// Google also returns NOT_FOUND for an unknown method, and for a caller's deleted account.
		if !strings.Contains(f.message, "/clusters/"+name.cluster) {
			break
		}
		return credential.Errorf(
			credential.NotFound,
			"GKE has no cluster %s in project %s, location %s; looked up as %s",
			name.cluster,
			name.project,
			name.location,
			who,
		).
			WithHint("check the project and the location; a zonal cluster is not found by its region")
	case "INVALID_ARGUMENT":
		return credential.Errorf(credential.Usage, "Google does not accept the name %s: %s", name, f).
			WithHint("check --cluster, --location and --project")
	case "PERMISSION_DENIED", "FAILED_PRECONDITION":
		return credential.Errorf(credential.Denied, "%s may not read cluster %s: %s", who, name, f).
			WithHint("the identity needs container.clusters.get, as in %s, and the project needs "+
				"the Kubernetes Engine API",
				roleClusterViewer)
	}
	return credential.Errorf(credential.Unavailable, "looking up cluster %s failed: %s", name, f).WithHint(proxyHint)
}
