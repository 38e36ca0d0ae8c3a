package fix

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// checkResource makes the fix manual if a kubetoken_cluster could not be planned, or would add a secret to the state.
func (d *draft) checkResource(c block.Connection) {
	secrets := []string{"token", "client_key", "client_secret", "client_certificate_password"}
	inputs := slices.Concat(c.Cluster, block.Body{{Name: "cluster_endpoint", Value: c.Endpoint}})
	for ; len(inputs) > 0; inputs = inputs[1:] {
		name, value := inputs[0].Name, d.in.Expression(string(inputs[0].Value))
		if inputs = append(inputs, inputs[0].Body...); value.Absent() || inputs[0].Value == blank(name) {
			continue
		}
		isSecret := slices.Contains(secrets, name) || (name == "kubeconfig" && c.Cluster[0].Name == name)
		if value.RefersTo(isSensitive) || value.Calls("sensitive") || (isSecret && !isStoredAttribute(value)) {
			d.leave("A kubetoken_cluster keeps %s in the state, and the value may be a secret that is not in the "+
				"state now. Use a source that needs no secret, or put the secret in the provider's env. Use the "+
				"block as it is only if the state may hold that secret.", name)
		}
		if found := value.Unknown(); !found.Absent() && found.IsRead() && found.Deferral().Fails {
			d.leave("%s comes from %s, which fails until the cluster exists. Take the value from an output of the "+
				"module that creates the cluster.", name, found.Title())
		}
	}
}

// prerequisites returns what a kubetoken_cluster must depend on. The fix is manual if the aws-auth ConfigMap would then
// wait for nodes: EKS creates that ConfigMap with the first nodes, and Terraform could no longer create it.
func (d *draft) prerequisites(cluster config.Term, users []config.Term) []config.Term {
	blocks := check.Prerequisites(d.cfg, cluster, d.in)
	nodes := slices.IndexFunc(blocks, func(t config.Term) bool { return !strings.Contains(t.Type(), "_access_") })
	for _, user := range users {
		metadata, _ := user.Section("metadata")
		if name, _ := metadata.Get("name").KnownText(); name == "aws-auth" && nodes >= 0 &&
			user.Name == config.Managed && strings.TrimSuffix(user.Type(), "_v1") == "kubernetes_config_map" {
			d.leave("EKS creates aws-auth with the first nodes, so %s must not wait for %s. Make the nodes depend on "+
				"the ConfigMap, and run doctor again.", user.Title(), blocks[nodes].Title())
		}
	}
	return blocks
}

// isSensitive is true for a reference to a sensitive variable, or to anything ephemeral.
func isSensitive(in *config.Module, path []string) bool {
	if call, rest := in.PossibleInstance(path); !call.Absent() && call.Child() != nil {
		return slices.ContainsFunc(call.Child().Blocks("output"), func(output config.Term) bool {
			return output.Get("ephemeral").IsTrue() && (len(rest) == 0 || rest[0] == output.Labels[0])
		})
	}
	variable := in.Find("variable", path[1])
	return path[0] == config.Ephemeral ||
		(path[0] == "var" && (variable.Get("sensitive").IsTrue() || variable.Get("ephemeral").IsTrue()))
}

// isStoredAttribute reports whether a value, if set, is an attribute that the state holds, decoded or not.
func isStoredAttribute(value config.Term) bool {
	isStored := func(o config.Origin) bool {
		return o.Name != config.Ephemeral && !strings.HasSuffix(o.Attribute(), "_wo")
	}
	return !slices.ContainsFunc(value.Choices(), func(choice config.Term) bool {
		return isSet(choice) && choice.OnlyOrigin(isStored, true).Absent()
	})
}

// idOf returns a cluster_id for a kubeconfig that comes from a managed resource, or "".
func (d *draft) idOf(kubeconfig config.Term) block.Expr {
	if made := kubeconfig.Unknown().Term; !made.Absent() && made.Name == config.Managed {
		return d.attributeOf(made, "id")
	}
	return ""
}

// label names a new connection after the block's alias or the cluster. Equal connections get the same label.
func (d *draft) label(c block.Connection, cluster config.Term) string {
	base := "cluster"
	if site := cluster.SeenFrom(d.in); !site.Absent() {
		base = site.Labels[len(site.Labels)-1]
	}
	base = block.Identifier(cmp.Or(d.at.Field("alias").Literal(), base))
	for name, n := base, 2; ; name, n = fmt.Sprintf("%s_%d", base, n), n+1 {
		key, connection := [2]string{d.in.Dir, name}, d.in.Find(config.Ephemeral, config.Connection, name)
		isTaken := connection != d.at && !config.FirstSet(connection, d.in.Find("provider", "kubetoken", name)).Absent()
		if !isTaken && d.in.Find(config.Managed, config.Cluster, name).Absent() &&
			cmp.Or(d.labels[key], c.String()) == c.String() {
			d.labels[key], d.connection = c.String(), name
			return name
		}
	}
}

// requireProvider adds the kubetoken provider to required_providers, of which a module can have only one.
func (d *draft) requireProvider() {
	if !check.AllowsEphemeral(d.cfg) {
		d.leave("Raise required_version: the kubetoken provider needs Terraform 1.10 or OpenTofu 1.11.")
	}
	if d.in.ProviderSource("kubetoken") != "" {
		return
	}
	committed, _ := filepath.Glob(d.cfg.Path("terraform.d/plugins/*/" + block.ProviderSource))
	if d.cfg.RunsRemotely() && len(committed) == 0 {
		d.leave("Runs are remote, so the runner needs the kubetoken provider in the root module. In kubetoken's " +
			"source folder, run `make install-provider DIR=ROOT_MODULE`. Commit the terraform.d that it creates, " +
			"and run doctor again.")
	} else {
		d.steps = append(d.steps, "Install the kubetoken provider, with `make install-provider` in kubetoken's "+
			"source folder. It needs Terraform 1.10 or OpenTofu 1.11. Then run `init`, and then `apply` once.")
	}
	requirement := block.Requirement()
	for _, settings := range d.in.Blocks("terraform") {
		if list, _ := settings.Section("required_providers"); !list.Absent() && !settings.File.IsOverride() {
			d.set(list, requirement.Body[0].Body...)
			return
		}
	}
	d.additions = append(d.additions, block.Body{requirement}.String())
}
