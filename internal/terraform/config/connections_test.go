package config

import (
	"strings"
	"testing"
)

func TestUnsafeConnections(t *testing.T) {
	const (
		cluster = "resource \"terraform_data\" \"cluster\" {}\n"
		helm3   = "provider \"helm\" { kubernetes = ephemeral.kubetoken_connection.this }\n"
		helm2   = "provider \"helm\" {\nkubernetes { host = ephemeral.kubetoken_connection.this.host }\n}\n"
		call    = "module \"child\" {\nsource = \"./child\"\n"
	)
	connection := func(body string) string {
		return "ephemeral \"kubetoken_connection\" \"this\" {\n" + body + "\n}\n"
	}
	dependent := connection("depends_on = [terraform_data.cluster]")
	for name, c := range map[string]struct{ root, child, fix string }{
		"plain":              {cluster + connection("") + helm3, "", ""},
		"unused":             {cluster + dependent, "", ""},
		"depends_on":         {cluster + dependent + helm3, "", "Move depends_on"},
		"depends_on, helm 2": {cluster + dependent + helm2, "", "Move depends_on"},
		"depends_on a resource that is switched off": {
			"resource \"terraform_data\" \"cluster\" { count = 0 }\n" + dependent + helm3, "", "Move depends_on",
		},
		"depends_on a local": {
			cluster + "locals { id = terraform_data.cluster.id }\n" + connection("depends_on = [local.id]") + helm3,
			"", "Move depends_on",
		},
		"depends_on, through an iterator": {
			cluster + dependent + "provider \"helm\" {\ndynamic \"kubernetes\" {\n" +
				"for_each = [ephemeral.kubetoken_connection.this]\ncontent { host = kubernetes.value.host }\n}\n}",
			"", "Move depends_on",
		},
		"depends_on, and no instance": {
			cluster + connection("count = 0\ndepends_on = [terraform_data.cluster]") + helm3, "", "Move depends_on",
		},
		"for_each": {cluster + connection("for_each = terraform_data.cluster") + helm3, "", "independent"},
		"only its provider waits": {
			cluster + "provider \"kubetoken\" { cluster_endpoint = terraform_data.cluster.id }\n" +
				connection("") + helm3,
			"", "",
		},
		"precondition": {
			cluster + helm3 +
				connection("lifecycle {\nprecondition { condition = terraform_data.cluster.id != \"\" }\n}"),
			"", "Remove the precondition",
		},
		"the module's depends_on": {
			cluster + call + "depends_on = [terraform_data.cluster]\n}", connection("") + helm3, "out of the module",
		},
		"through a variable": {
			connection("") + call + "connection = ephemeral.kubetoken_connection.this\n}",
			"variable \"connection\" {}\nprovider \"helm\" { kubernetes = var.connection }", "",
		},
		"into a module and out again": {
			connection("") + call + "in = ephemeral.kubetoken_connection.this\n}\n" +
				"provider \"helm\" { kubernetes = module.child.out }",
			"variable \"in\" {}\noutput \"out\" { value = var.in }", "use no output",
		},
		"beside another output": {
			connection("") + call + "}\nprovider \"helm\" {\nkubernetes = ephemeral.kubetoken_connection.this\n" +
				"burst_limit = module.child.out\n}",
			"output \"out\" { value = 1 }", "",
		},
		"through an output": {
			call + "}\nprovider \"helm\" { kubernetes = module.child.connection }",
			connection("") + "output \"connection\" { value = ephemeral.kubetoken_connection.this }", "use no output",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := loadMain(t, c.root, c.child)
			if found := cfg.UnsafeConnections(); len(found) != min(1, len(c.fix)) ||
				(c.fix != "" && !strings.Contains(found[0].Fix, c.fix)) {
				t.Fatalf("got %+v; want a fix that says %q", found, c.fix)
			}
		})
	}
}
