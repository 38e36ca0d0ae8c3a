package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	everyLocation    = "-"
	parallelProjects = 8
	// The list has no pages, and full descriptions with node pools can exceed the limit on a response's size.
	listedFields = "missingZones,clusters(name,location,currentMasterVersion,status,statusMessage,endpoint," +
		"masterAuth/clusterCaCertificate,controlPlaneEndpointsConfig,privateClusterConfig)"
)

// list covers every location unless --location is given. It ignores a region in a variable, which would hide the zonal
// clusters.
func (g *gke) list(ctx context.Context, projects []string, report func(source.Scope)) error {
	projects, err := g.projectsToList(projects)
	if err != nil {
		return err
	}
	source.Parallel(parallelProjects, projects, func(_ int, project string) {
		scope := source.Scope{Name: "project " + project, Account: project, Area: g.name.location}
		scope.Clusters, scope.Err = g.listProject(ctx, project)
		report(scope)
	})
	return nil
}

func (g *gke) projectsToList(given []string) ([]string, error) {
	var projects []string
	for _, project := range given {
		if project = fold(project); project != "" && !slices.Contains(projects, project) {
			projects = append(projects, project)
		}
	}
	switch {
	case len(projects) > 0 && g.name.project != "":
		return nil, credential.Errorf(credential.Usage, "give either --project or --projects")
	case slices.Contains(projects, "all"):
		return nil, credential.Errorf(credential.Usage, "--projects takes project IDs, and not \"all\"").
			WithHint("`gcloud projects list` shows the IDs")
	case len(projects) == 0 && g.project() == "":
		return nil, credential.Errorf(credential.Usage, "no project is named").
			WithHint("add --project or --projects, or set GOOGLE_PROJECT")
	case len(projects) == 0:
		projects = []string{g.project()}
	}
	for _, project := range projects {
		if err := (clusterName{project: project}).check(); err != nil {
			return nil, err
		}
	}
	return projects, nil
}

// listProject returns what it found even with an error.
func (g *gke) listProject(ctx context.Context, project string) ([]source.Listed, error) {
	scope := clusterName{project: project, location: cmp.Or(g.name.location, everyLocation)}
	body, err := g.getContainer(ctx, scope, "?fields="+url.QueryEscape(listedFields))
	if err != nil {
		return nil, err
	}
	var answer *struct {
		Clusters []struct {
			description
			Name     string `json:"name"`
			Location string `json:"location"`
			Version  string `json:"currentMasterVersion"`
		} `json:"clusters"`
		MissingZones []string `json:"missingZones"`
	}
	unusable := credential.Errorf(credential.Unavailable, "the answer is not a usable list of clusters").
		WithHint(proxyHint)
	if json.Unmarshal(body, &answer) != nil || answer == nil {
		return nil, unusable
	}
	var clusters []source.Listed
	for _, c := range answer.Clusters {
		name := clusterName{project, c.Location, c.Name}
		if c.Name == "" || c.Location == "" || name.check() != nil {
			err = unusable
			continue
		}
		listed := source.Listed{
			Name: c.Name, Account: project, Location: c.Location, State: c.Status, Version: c.Version,
			Flags: map[string]string{"cluster": c.Name, "location": c.Location, "project": project},
		}
		found, unusable := c.found(name, g.Endpoint)
		listed.Cluster, listed.Unusable = found.Cluster, unusable
		clusters = append(clusters, listed)
	}
	if len(answer.MissingZones) > 0 {
		err = credential.Errorf(credential.Unavailable, "Google could not list the clusters in %s",
			redact.Excerpt(strings.Join(answer.MissingZones, ", "))).WithHint("try again later")
	}
	return clusters, err
}
