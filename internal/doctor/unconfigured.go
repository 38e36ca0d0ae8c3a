package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/tfblock"
)

// stray is a resource whose provider configuration names no cluster.
type stray struct {
	term
	kind string
	// block is that configuration, if it is written out at all, and ref its name.
	block term
	ref   providerRef
}

func (e *examination) checkProviderUse() {
	var selections []*selection
	var missing [][]stray
	for _, s := range e.strays() {
		site, choices := s.aliasSite()
		if site.absent() {
			i := slices.IndexFunc(missing, func(group []stray) bool { return group[0].ref == s.ref && group[0].block.node == s.block.node })
			if i < 0 {
				i, missing = len(missing), append(missing, nil)
			}
			missing[i] = append(missing[i], s)
			continue
		}
		i := slices.IndexFunc(selections, func(other *selection) bool { return other.site.node == site.node })
		if i < 0 {
			i, selections = len(selections), append(selections, &selection{site: site, draft: draft{in: site.in}, example: s})
		}
		selections[i].choose(s, choices)
	}
	for _, selection := range selections {
		e.reportSelection(selection)
	}
	for _, group := range missing {
		e.reportMissing(group)
	}
}

func (e *examination) strays() []stray {
	var strays []stray
	for _, m := range e.modules {
		for _, block := range m.all(managed, data, ephemeral) {
			s := stray{term: term{block, m}}
			if s.kind = m.providerType(s.providerRef().name); !isClusterProvider(s.kind) || s.disabled() || !s.needsCluster() {
				continue
			}
			// Terraform itself explains an alias that is not defined.
			if s.block, s.ref = m.followProvider(s.providerRef()); s.block.namesCluster() || (s.block.absent() && s.ref.alias != "") {
				continue
			}
			if !e.environmentNamesCluster(s) {
				strays = append(strays, s)
			}
		}
	}
	return strays
}

func (e *examination) inPod() bool { return e.Getenv("KUBERNETES_SERVICE_HOST") != "" }

func (e *examination) environmentNamesCluster(s stray) bool {
	isSet := func(name string) bool { return e.Getenv(name) != "" }
	if slices.ContainsFunc([]string{"KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "KUBE_HOST"}, isSet) {
		return true
	}
	// Unlike the other two, the kubectl provider reads the usual kubeconfig unless told not to.
	if loads, known := s.block.get("load_config_file").truth(); s.kind == "kubectl" && (loads || !known) {
		_, err := os.Stat(filepath.Join(cmp.Or(e.Getenv("HOME"), e.Getenv("USERPROFILE")), ".kube", "config"))
		if err == nil || isSet("KUBECONFIG") || isSet("KUBE_CONFIG") {
			return true
		}
	}
	if e.inPod() && s.block.absent() && (isSet("KUBECONFIG") || len(e.root.aliases(s.kind)) > 0) {
		e.note("The default %s provider is not configured, so in this pod it talks to the pod's own cluster. It ignores KUBECONFIG.", s.kind)
	}
	return e.inPod()
}

func outcomeWithoutHost(kind string) string {
	if kind == "helm" {
		return "finds no cluster (Kubernetes cluster unreachable)"
	}
	return "falls back on localhost (dial tcp 127.0.0.1:80: connection refused)"
}

// site is the resource itself, or the call in the root that leads to it.
func (s stray) site() term {
	site := s.term
	for site.in.parent != nil {
		site = site.in.caller()
	}
	return site
}

func (e *examination) reportMissing(group []stray) {
	s := group[0]
	if s.block.absent() && e.looksReusable() {
		e.note("This folder configures no %s provider and looks like a module for others to call. Examine the root module too; "+
			"if this is the root, run `init` in it first.", s.kind)
		return
	}
	subject := s.title() + " uses"
	if len(group) > 1 {
		subject = fmt.Sprintf("%s and %d more use", s.title(), len(group)-1)
	}
	cause, at := "which has no configuration", s.site().whole
	if !s.block.absent() {
		cause, at = "whose block names no cluster", s.block.whole
	}
	ignored := ""
	if e.Getenv("KUBECONFIG") != "" && s.kind != "kubectl" {
		ignored = " KUBECONFIG is set, but the provider ignores it."
	}
	e.report(NoProvider, at, e.configure(s), "%s the %s provider, %s, so it %s.%s", subject, s.kind, cause, outcomeWithoutHost(s.kind), ignored)
}

// looksReusable tells a module that its callers configure from a root that lacks a provider.
func (e *examination) looksReusable() bool {
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	settings := e.root.block("terraform")
	dir, _ := filepath.Abs(e.root.dir)
	switch {
	case exists(e.inRoot("terragrunt.hcl")),
		slices.ContainsFunc(e.root.all(requiredKind), func(n *node) bool { return n.field("value").field("configuration_aliases") != nil }):
		return true
	case len(e.root.all("provider")) > 0, settings.field("backend") != nil, settings.field("cloud") != nil,
		exists(e.inRoot("terraform.tfstate")), len(e.inputFiles()) > 0:
		return false
	case filepath.Base(filepath.Dir(dir)) == "modules", exists(e.inRoot("examples")):
		return true
	}
	return !exists(e.dataDir()) && len(e.root.all("variable")) > 0
}

// configure writes the missing connection: another provider's, else the one cluster's, else a kubeconfig's.
func (e *examination) configure(s stray) *Fix {
	in := cmp.Or(s.block.in, e.root)
	c := e.connectionToCopy(in, s)
	if c == nil {
		c = &cure{examination: e, draft: draft{in: in}, kind: s.kind, settings: term{&node{}, in}}
		if clusters := e.clusters(); len(clusters) == 1 {
			c.plugin = c.pluginFor(clusters[0])
			c.pointAtBroker(clusters[0])
		} else {
			c.useKubeconfig()
		}
	}
	object := s.kind == "helm" && e.usesHelm3(s)
	connection := slices.DeleteFunc(c.body(object), func(item tfblock.Item) bool {
		return !slices.Contains([]string{
			"host", "cluster_ca_certificate", "tls_server_name", "proxy_url", "insecure", "token", "client_certificate", "client_key",
			"username", "password", "exec",
		}, item.Name) && !strings.HasPrefix(item.Name, "config_")
	})
	if s.kind == "kubectl" && slices.ContainsFunc(connection, func(item tfblock.Item) bool { return item.Name == "host" }) {
		connection = slices.Insert(connection, 0, tfblock.Item{Name: "load_config_file", Value: "false"})
	}
	if s.kind == "helm" {
		connection = tfblock.Body{{Name: "kubernetes", Body: connection, Object: object}}
	}
	item := tfblock.Item{Name: "provider " + string(tfblock.String(s.ref.name)), Body: connection}
	if s.block.absent() {
		home := in.fileForBlocks(s.site().file)
		text := tfblock.Body{item}.String()
		return c.fix("Add this to "+home.path+":", text, home.appendBlock(text))
	}
	var kept tfblock.Body
	for _, field := range s.block.fields {
		if !slices.ContainsFunc(connection, func(item tfblock.Item) bool { return item.Name == field.setting() }) {
			kept = append(kept, c.copySetting(term{field, in}))
		}
	}
	item.Body = append(kept, connection...)
	return c.replace(s.block.node, item)
}

func (e *examination) connectionToCopy(in *module, s stray) *cure {
	for _, block := range in.all("provider") {
		if other := (term{block, in}); block.field("alias").literal() == s.ref.alias && other.namesCluster() {
			if c := e.examineBlock(other); c != nil && !c.opaque {
				c.variables = nil
				return c
			}
		}
	}
	return nil
}

// clusters lists those that the configuration makes or, if it makes none, those that it looks up.
func (e *examination) clusters() []origin {
	var made, read []origin
	for _, m := range e.modules {
		for _, block := range m.all(managed, data, "module") {
			switch t := (term{block, m}); {
			case !t.isCluster() || t.disabled() || (t.name == "module" && m.children[t.labels[0]] != nil):
			case t.makesCluster():
				made = append(made, origin{term: t})
			default:
				read = append(read, origin{term: t})
			}
		}
	}
	if len(made) > 0 {
		return made
	}
	return read
}

func (c *cure) useKubeconfig() {
	switch paths := slices.DeleteFunc(filepath.SplitList(c.Getenv("KUBECONFIG")), func(path string) bool { return path == "" }); len(paths) {
	case 0:
		c.set("config_path", tfblock.String("~/.kube/config"))
		c.doubt("Check that this kubeconfig's current context is the cluster that you mean, or name one with config_context.")
	case 1:
		c.set("config_path", tfblock.String(paths[0]))
		c.step(`Or leave the files alone, and set the variable that the provider reads: export KUBE_CONFIG_PATH="$KUBECONFIG"`)
	default:
		c.set("config_paths", tfblock.List(tfblock.Strings(paths...)...))
	}
}

// usesHelm3 goes by the lock file, then the way the configuration is written, then its constraints.
func (e *examination) usesHelm3(s stray) bool {
	path := e.inRoot(".terraform.lock.hcl")
	content, _ := readRegular(path)
	locks, _ := parse(&file{path: path, data: content})
	for _, lock := range locks {
		if len(lock.labels) == 1 && strings.HasSuffix(lock.labels[0], "/helm") {
			return !strings.HasPrefix(lock.field("version").literal(), "2.")
		}
	}
	if written := cmp.Or(s.block.field("kubernetes"), s.field("set")); written != nil && !written.file.isJSON() {
		return written.expr != nil
	}
	return !slices.ContainsFunc(e.modules, func(m *module) bool {
		required := m.block(requiredKind, m.localName("helm")).field("value")
		constraints := strings.Split(strings.ReplaceAll(cmp.Or(required.field("version").literal(), required.literal()), " ", ""), ",")
		return slices.ContainsFunc(constraints, func(constraint string) bool {
			return strings.HasPrefix(strings.TrimLeft(strings.TrimPrefix(constraint, "~>"), "<="), "2.") || strings.HasPrefix(constraint, "<3")
		})
	})
}
