package faultinjection

import (
	"fmt"
	"strings"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// scenario is one Terraform command, before any fault is chosen.
type scenario struct {
	program   string
	frontEnd  *frontEnd
	route     *route
	client    *client
	operation *operation
}

func (s scenario) String() string {
	return strings.Join([]string{s.program, s.frontEnd.name, s.route.name, s.client.name, s.operation.name}, "/")
}

// scenariosMatching leaves out the control unless the pattern names it.
func scenariosMatching(p pattern) (all []scenario) {
	frontEnds := frontEnds
	if len(p) > 1 && strings.Contains(p[1].String(), withoutKubetoken.name) {
		frontEnds = append(frontEnds, withoutKubetoken)
	}
	for _, program := range []string{"terraform", "tofu"} {
		for _, frontEnd := range frontEnds {
			for _, route := range routes {
				for _, client := range clients {
					for _, operation := range operations {
						if s := (scenario{program, frontEnd, route, client, operation}); s.isUseful() &&
							p.matches(s.String()) {
							all = append(all, s)
						}
					}
				}
			}
		}
	}
	return all
}

func (s scenario) isUseful() bool {
	switch {
	case (s.operation.renames || s.operation.upgradeInstall) && !s.client.isHelm():
		return false
	case s.frontEnd.endpointUnknown && !s.operation.plans():
		// Only a plan has unknown values.
		return false
	}
	return s.route.covers(s)
}

// client is the Terraform provider under test. Each manages a ConfigMap named app, directly or through a release.
// A scenario has one client, because a provider that stops the run would hide the loss of another's object.
type client struct {
	name, provider, resourceType string
	// toolLists are for testkit's OfferProvider.
	toolLists []string
	// block is the body of the provider block. It takes the connection's settings.
	block string
	// resource is the body of the resource. It takes the namespace and the ConfigMap's value.
	resource string
}

func (c *client) isHelm() bool { return c.provider == "helm" }

// The OpenAPI document is not read, because parsing it costs more than the rest of a run.
const helmRelease = `name = "app"
namespace = %q
chart     = "./chart"
version   = "0.1.0"
values    = ["value: %s"]
disable_openapi_validation = true`

var clients = []*client{
	{
		name: "kubernetes", provider: "kubernetes", resourceType: "kubernetes_config_map_v1", block: "%s",
		resource: "metadata {\nname = \"app\"\nnamespace = %q\n}\ndata = { value = %q }",
	},
	{
		name: "helm2", provider: "helm", resourceType: "helm_release", toolLists: []string{"helm2"},
		block: "kubernetes {\n%s\n}", resource: helmRelease,
	},
	{
		name: "helm3", provider: "helm", resourceType: "helm_release",
		block: "kubernetes = {\n%s\n}", resource: helmRelease,
	},
	{
		name: "kubectl", provider: "kubectl", resourceType: "kubectl_manifest", toolLists: []string{"kubectl"},
		block: "%s",
		resource: `validate_schema = false
yaml_body = yamlencode({
  apiVersion = "v1", kind = "ConfigMap", metadata = { name = "app", namespace = %q }, data = { value = %q }
})`,
	},
}

// operation is what the run with the fault is asked to do.
type operation struct {
	name string
	// command is the subcommand and its arguments.
	command []string
	// savedPlan, if not nil, has the arguments of a `plan` that is made before the fault, and that command applies.
	savedPlan []string

	// fromEmpty starts with no state. Otherwise the ConfigMap exists, and its value is "old".
	fromEmpty bool
	// value is the ConfigMap's value in the configuration of the run.
	value string
	// renames gives the resource another label with no moved block, so Terraform deletes and creates the same release
	// at once. Which of them comes first is chance, so the run can fail with no fault.
	renames bool
	// delaysDelete lets a rename's create fail before its delete begins.
	delaysDelete bool
	// adopts starts with a release that is not in the state, which upgradeInstall lets the create take over.
	adopts         bool
	upgradeInstall bool
}

func (o *operation) plans() bool { return o.savedPlan == nil && o.command[0] != "refresh" }

var (
	apply      = []string{"apply", "-auto-approve"}
	applySaved = []string{"apply", "saved.plan"}

	operations = []*operation{
		{name: "create", command: apply, value: "new", fromEmpty: true},
		{name: "refresh", command: []string{"refresh"}, value: "old"},
		{name: "upgrade", command: apply, value: "new"},
		{name: "saved-upgrade", command: applySaved, savedPlan: []string{}, value: "new"},
		{
			name: "saved-upgrade-install", command: applySaved, savedPlan: []string{}, value: "new",
			upgradeInstall: true,
		},
		{
			name:           "saved-adopt",
			command:        applySaved,
			savedPlan:      []string{},
			value:          "new",
			upgradeInstall: true,
			adopts:         true,
		},
		{name: "saved-rename", command: applySaved, savedPlan: []string{}, value: "new", renames: true},
		{
			name: "saved-rename-create-first", command: applySaved, savedPlan: []string{}, value: "new",
			renames: true, delaysDelete: true,
		},
		{name: "destroy", command: []string{"destroy", "-auto-approve"}, value: "old"},
		{name: "saved-destroy", command: applySaved, savedPlan: []string{"-destroy"}, value: "old"},
	}
)

// Terraform deletes a resource after those that depended on it. A destroy-time provisioner runs only while its block
// is in the configuration, so the block stays, and its count goes to zero.
const deleteDelay = `
resource "terraform_data" "delay" {
  count = %d
  input = %s
  provisioner "local-exec" {
    when    = destroy
    command = "sleep 5"
  }
}`

// configuration returns the root module: as it was first applied, or as the run with the fault finds it.
func (r *rig) configuration(changed bool) string {
	label, value, tags := "app", "old", "old"
	if changed {
		value = r.operation.value
		if r.operation.renames {
			label = "renamed"
		}
		if r.frontEnd.endpointUnknown {
			tags = "new"
		}
	}
	resource := fmt.Sprintf(r.client.resource, r.namespace, value)
	if r.operation.upgradeInstall {
		resource += "\nupgrade_install = true"
	}
	required, blocks := "", ""
	if r.frontEnd.blocks != "" {
		required = `kubetoken = { source = "kubetoken/kubetoken" }`
		blocks = strings.NewReplacer("$ENDPOINT", testkit.JSON(r.endpoint), "$TAGS", testkit.JSON(tags),
			"$TUNNEL", r.tunnel.attributes).Replace(r.frontEnd.blocks)
	}
	switch {
	case r.operation.delaysDelete && changed:
		blocks += fmt.Sprintf(deleteDelay, 0, "null")
	case r.operation.delaysDelete:
		blocks += fmt.Sprintf(deleteDelay, 1, "helm_release.app.id")
	}
	return fmt.Sprintf(`terraform {
  required_providers {
    %[1]s = { source = "registry.terraform.io/hashicorp/%[1]s" }
    %[2]s
  }
}
%[3]s
provider %[1]q {
%[4]s
}
resource %[5]q %[6]q {
%[7]s
}
`, r.client.provider, required, blocks, fmt.Sprintf(r.client.block, r.connection()), r.client.resourceType, label,
		resource)
}
