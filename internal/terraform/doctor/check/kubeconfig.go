package check

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// writer is a resource that writes a file during an apply: a file resource, or one with a provisioner.
type writer struct{ resource, provisioner config.Term }

func isFile(t config.Term) bool {
	return t.Name == config.Managed && (t.Type() == "local_file" || t.Type() == "local_sensitive_file")
}

func (k *checker) findWriters() {
	for _, m := range k.Modules {
		for _, resource := range slices.DeleteFunc(m.Blocks(config.Managed), config.Term.Disabled) {
			if isFile(resource) {
				k.writers = append(k.writers, writer{resource: resource})
			}
			for _, field := range resource.Fields {
				p := resource.Beside(field)
				if p.Name == "provisioner" && !slices.Contains(p.Field("when").Address(), "destroy") &&
					p.Get("command").HasText("update-kubeconfig", "get-credentials") {
					k.writers = append(k.writers, writer{resource, p})
				}
			}
		}
	}
}

// writerOf returns the resource that writes the file at path, or an absent term.
func (k *checker) writerOf(path config.Term) config.Term {
	// A cluster's resource may write the file itself, as kind's does.
	if found := path.Trace(func(o config.Origin) bool {
		return isFile(o.Term) || (o.Name == config.Managed && strings.Contains(o.Attribute(), "kubeconfig_path"))
	}); !found.Absent() {
		return found.Term
	}
	file, known := k.path(path)
	for _, w := range k.writers {
		written, _ := k.path(w.resource.Get("filename"))
		command, env := w.provisioner.Get("command"), w.provisioner.Get("environment").Resolve().Get("KUBECONFIG")
		namesFile := command.HasText("--kubeconfig", "--file", " -f ", "KUBECONFIG") || !env.Absent()
		switch {
		case command.Absent() && ((known && written == file) || isSame(w.resource.Get("filename"), path)),
			!command.Absent() && !namesFile && known && file == k.expand("~/.kube/config"),
			namesFile && slices.ContainsFunc([]config.Term{command, env}, func(t config.Term) bool {
				return t.Contains(path) || (known && t.HasText("/"+filepath.Base(file)))
			}):
			return w.resource
		}
	}
	return config.Term{}
}

func (k *checker) checkKubeconfig(c *Connection) {
	paths := k.kubeconfigPaths(c)
	if len(paths) == 0 {
		k.checkHasValues(c)
	}
	for i, path := range paths {
		if file := path.ArgumentOf("file"); !file.Absent() || holdsKubeconfig(path) {
			fault := c.add(PathHoldsContent, path, "This is a kubeconfig's text, but the provider needs its path. "+
				"The provider finds no such file, and may print the text, with its credentials, in the error.")
			if paths[i] = file; file.Absent() {
				c.Kubeconfig = path
				return
			}
			fault.Step = "Give the path without file()."
		}
	}
	for _, path := range slices.Concat(paths, c.Settings.Get("host").FilesRead()) {
		w := k.writerOf(path)
		if w.Absent() {
			continue
		}
		c.add(KubeconfigFromState, path, "This kubeconfig is written by %s, in the same state. Wherever the file "+
			"is missing, as in a fresh checkout, the plan has none, and the provider %s.", w.Title(),
			c.outcomeWithoutHost())
		c.Kubeconfig = config.FirstSet(w.Get("content"), w.Get("sensitive_content"))
		return
	}
	if len(paths) > 0 && !slices.ContainsFunc(paths, func(path config.Term) bool { return !path.Unknown().Absent() }) {
		k.loadKubeconfig(c, paths)
	}
}

// checkHasValues is for a block that loads no kubeconfig. Its address or credential may come from something that has
// no value here, such as a variable. The provider then fails, unless a run gives it a value.
func (k *checker) checkHasValues(c *Connection) {
	host := k.setting(c, "host", "KUBE_HOST")
	if len(c.Users) > 0 && c.Call == nil && !c.Opaque && !c.Settings.Get("cluster_ca_certificate").Absent() &&
		config.FirstSet(k.setting(c, "token", "KUBE_TOKEN"), k.setting(c, "client_key", "KUBE_CLIENT_KEY_DATA"),
			k.setting(c, "username", "KUBE_USER")).Absent() {
		k.skip("the credential of "+c.name, c.Block, "the block has none. Unless a KUBE_* variable gives one where "+
			"Terraform runs, every request is Unauthorized")
	}
	if len(c.Users) == 0 || host.Beginning() != "" || !host.Trace(func(config.Origin) bool { return true }).Absent() {
		return
	}
	for _, name := range []string{"host", "config_path", "config_paths"} {
		if setting := c.Settings.Get(name); !setting.IsAlwaysEmpty() && setting.Beginning() == "" {
			k.skip("the "+name+" of "+c.name, setting,
				"the files do not give its value. If it comes from a variable, set TF_VAR_NAME")
		}
	}
}

// checkKubectlLoading is for the kubectl provider, which loads a kubeconfig by default, and none if it has exec.
func (k *checker) checkKubectlLoading(c *Connection) {
	path := config.FirstSet(c.Settings.Get("config_path"), c.Settings.Get("config_paths"))
	switch hasHost := !k.setting(c, "host", "KUBE_HOST").Absent(); {
	case k.ignoresKubeconfig(c) && !hasHost && !path.Absent():
		c.add(ConflictingSettings, path, "The kubectl provider ignores %s if load_config_file is false or exec is "+
			"set. It then has no host, and %s.", path.Name, c.outcomeWithoutHost()).Step =
			"Remove load_config_file = false and any exec block, or set host."
	case c.Call == nil && !c.Opaque && path.Absent() && !c.Settings.Get("host").Empty() &&
		c.Settings.Get("config_context").Empty() && k.setting(c, "load_config_file", "KUBE_LOAD_CONFIG_FILE").Absent():
		c.add(LoadsHomeKubeconfig, c.Block, "Besides these settings, the kubectl provider also loads KUBECONFIG or "+
			"~/.kube/config. If that file is missing, the provider ignores all settings and dials localhost. "+
			"Otherwise it merges in the settings of the current context.")
	}
}

func holdsKubeconfig(path config.Term) bool {
	return strings.Contains(path.Beginning(), "apiVersion") ||
		!path.ArgumentOf("templatefile", "yamlencode", "base64decode").Absent() ||
		!path.TraceUnchanged(func(o config.Origin) bool {
			last := o.Attribute()
			return strings.HasSuffix(last, "config_raw") || last == "raw_config" || o.Source() == "secret" ||
				(last == "content" && strings.HasPrefix(o.Type(), "local_"))
		}).Absent()
}
