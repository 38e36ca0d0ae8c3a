package config

import (
	"os"
	"path/filepath"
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
		"through an output": {
			call + "}\nprovider \"helm\" { kubernetes = module.child.connection }",
			connection("") + "output \"connection\" { value = ephemeral.kubetoken_connection.this }", "into the module",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for path, content := range map[string]string{"main.tf": c.root, "child/main.tf": c.child} {
				_ = os.MkdirAll(filepath.Join(dir, "child"), 0o700)
				if err := os.WriteFile(filepath.Join(dir, path), []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			cfg, err := new(Reader).Load(dir, func(string) string { return "" })
			if err != nil {
				t.Fatal(err)
			}
			if found := cfg.UnsafeConnections(); len(found) != min(1, len(c.fix)) ||
				(c.fix != "" && !strings.Contains(found[0].Fix, c.fix)) {
				t.Fatalf("got %+v; want a fix that says %q", found, c.fix)
			}
		})
	}
}
