package check

import (
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// checkVersion finds what the provider's version, as locked or constrained, does not accept.
func (k *checker) checkVersion(c *Connection) {
	if c.Type != "kubernetes" && !IsNested(c.Type) {
		return
	}
	versions := k.ProviderVersions(c.Type)
	if old := c.Settings.Get("load_config_file"); !old.Absent() && versions.AllFrom(config.Version{2}) {
		c.add(RemovedArgument, old, "Version 2 of the %s provider removed load_config_file: "+
			"Terraform says Unsupported argument.", c.Type)
	}
	if !IsNested(c.Type) || c.Block.Absent() || c.Block.File.IsJSON() {
		return
	}
	for _, field := range c.Block.Fields {
		switch isBlock := field.Expr == nil; {
		case field.Setting() != "kubernetes":
		case isBlock && (c.Type == "flux" || versions.AllFrom(config.Version{3})):
			c.add(WrongSyntax, c.Block.Beside(field), "This version of the %s provider takes kubernetes = { … }, "+
				"not a block: Terraform says Unsupported block type.", c.Type).Step =
				"Write kubernetes = { … } and exec = { … }. Version 3 of helm also takes set = [{ … }] and registries."
		case !isBlock && c.Type == "helm" && versions.AllBefore(config.Version{3}):
			c.add(WrongSyntax, c.Block.Beside(field), "Before version 3, the helm provider takes kubernetes { … } "+
				"as a block: Terraform says Unsupported argument.").Step = "Write kubernetes { … } and exec { … }."
		}
	}
}

// AllowsEphemeral is false if required_version allows only versions without ephemeral resources.
func AllowsEphemeral(cfg *config.Config) bool {
	first := config.Version{1, 10}
	if cfg.UsesOpenTofu() {
		first = config.Version{1, 11}
	}
	return !cfg.TerraformVersions().AllBefore(first)
}
