package gcp

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// The variables of Terraform's google provider, in its order.
var (
	projectVariables = []string{"GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT"}
	regionVariables  = []string{"GOOGLE_REGION", "GCLOUD_REGION", "CLOUDSDK_COMPUTE_REGION"}
	zoneVariables    = []string{"GOOGLE_ZONE", "GCLOUD_ZONE", "CLOUDSDK_COMPUTE_ZONE"}
)

// clusterName identifies a cluster. Any part may be empty, because a token needs none of them.
type clusterName struct{ project, location, cluster string }

func (n clusterName) String() string {
	return "projects/" + n.project + "/locations/" + n.location + "/clusters/" + n.cluster
}

// parseClusterName reads the three flags, and no variable.
func parseClusterName(cluster, location, project string) (clusterName, error) {
	flags := clusterName{fold(project), fold(location), fold(cluster)}
	name, whole := splitClusterID(flags.cluster)
	if !whole {
		return flags, flags.check()
	}
	if err := name.check(); err != nil {
		return clusterName{}, source.About("cluster", err)
	}
	if cmp.Or(flags.project, name.project) != name.project || cmp.Or(flags.location, name.location) != name.location {
		return clusterName{}, source.BadOption("cluster",
			fmt.Sprintf("--cluster names %s, which conflicts with --project or --location", name),
			"leave out --project and --location")
	}
	return name, nil
}

// fold trims a part and puts it in lower case. That is safe, because Google allows no capitals in these names.
func fold(part string) string { return strings.ToLower(strings.TrimSpace(part)) }

// splitClusterID reads Terraform's id and self_link, and gcloud's context name.
func splitClusterID(id string) (name clusterName, ok bool) {
	if parts := strings.Split(id, "_"); len(parts) == 4 && parts[0] == "gke" {
		name = clusterName{parts[1], parts[2], parts[3]}
	} else if _, path, found := strings.Cut("/"+id, "/projects/"); found {
		parts := strings.Split(strings.TrimSuffix(path, "/"), "/")
		if len(parts) == 5 && (parts[1] == "locations" || parts[1] == "zones") && parts[3] == "clusters" {
			name = clusterName{parts[0], parts[2], parts[4]}
		}
	}
	return name, name.project != "" && name.location != "" && name.cluster != ""
}

// check ensures that each part is a single segment of a URL path.
func (n clusterName) check() error {
	switch {
	case n.cluster != "" && !isName(n.cluster, "-"):
		return source.BadOption("cluster", "the value of --cluster is not a GKE cluster",
			"give --cluster a name, or projects/PROJECT/locations/LOCATION/clusters/NAME")
	case n.location != "" && !isName(n.location, "-"):
		return source.BadOption("location", "the cluster's location is not a region or zone",
			"give --location a value such as europe-west1 or europe-west1-b")
	case n.project != "" && !isName(n.project, "-.:"):
		return source.BadOption("project", "the cluster's project is not a project ID",
			"give --project the project's ID, not its display name")
	}
	return nil
}

// statedProject returns the project from a flag or a variable.
func (g *gke) statedProject() string {
	return cmp.Or(g.name.project, fold(source.Variable(projectVariables...).Value))
}

// project also uses gcloud's current project, if --login is gcloud. It returns "" if no project is set.
func (g *gke) project() string {
	if project := g.statedProject(); project != "" {
		return project
	}
	return fold(g.gcloudConfig().property("core", "project").Value)
}

// fullName completes the name from the variables. Its error says which part is still missing.
func (g *gke) fullName() (clusterName, error) {
	n := g.name
	n.project = g.project()
	if n.cluster == "" {
		return n, credential.Errorf(credential.Usage, "no cluster is named").
			WithHint("add --cluster, --location and --project")
	}
	if n.location == "" {
		region, zone := source.Variable(regionVariables...), source.Variable(zoneVariables...)
		// A wrong guess would look like a deleted cluster.
		if region.Given() && zone.Given() {
			return n, credential.Errorf(credential.Usage, "%s and %s are both set, and cluster %s could be in either",
				region.Name, zone.Name, n.cluster).
				WithHint("add --location")
		}
		n.location = fold(region.Value + zone.Value)
	}
	switch {
	case n.location == "":
		return n, credential.Errorf(credential.Usage, "the location of cluster %s is not known", n.cluster).
			WithHint("add --location, or set GOOGLE_REGION or GOOGLE_ZONE")
	case n.project == "":
		return n, credential.Errorf(credential.Usage, "the project of cluster %s is not known", n.cluster).
			WithHint("add --project, or set GOOGLE_PROJECT")
	}
	return n, n.check()
}

// namePins returns the parts of name that came from the environment and not from flags.
func (g *gke) namePins(name clusterName) map[string]string {
	pins := map[string]string{}
	if g.name.project == "" {
		pins["project"] = name.project
	}
	if g.name.location == "" {
		pins["location"] = name.location
	}
	return pins
}
