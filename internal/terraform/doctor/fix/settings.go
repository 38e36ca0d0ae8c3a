package fix

import (
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// fixSetting corrects a fault that concerns one setting.
func (r *rewiring) fixSetting(fault check.Fault) {
	switch name, old := fault.Value.Name, fault.Value; fault.Kind {
	case check.NotDecoded:
		r.change(name, "base64decode("+r.copy(old, name)+")")
		if old.HasAlternatives() {
			r.leave("%s differs between runs. Decode only the alternative that needs it.", name)
		}
	case check.ContextNotFound:
		r.change("config_context", blank("context"))
	case check.LoadsHomeKubeconfig:
		if r.change("load_config_file", "false"); !r.hasCredential() {
			r.leave("The block has no credential of its own. If it needs the one in that file, set config_path.")
		}
	case check.RemovedArgument:
		if name != "load_config_file" {
			r.set(r.Block, block.Item{Name: name})
		} else if r.change(name, ""); !old.IsEmptyLiteral() && r.Settings.Field("config_path") == nil {
			r.leave("The provider no longer loads ~/.kube/config by default. If it needs that file, set config_path.")
		}
	case check.RemovedAPIVersion:
		r.set(r.Call.At, block.Item{Name: "api_version", Value: block.APIVersion})
	case check.BrokerCA:
		r.needsBrokerCA = true
	}
}
