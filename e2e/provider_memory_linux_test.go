package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/worker"
)

// BenchmarkProviderMemory measures kubetoken's processes in an apply, while 20 connections are open and each has
// assumed a role, found its cluster and made a request. It adds up proportional set sizes, which count the pages of
// the shared program once.
func BenchmarkProviderMemory(b *testing.B) {
	const aliases, limitMB = 20, 450
	f := newSite(b, 1).newFolder(newScene(b, "eks"), "terraform")
	delete(f.Env, "GOGC")
	f.create(clusterName, "only").publish()
	var text, hosts strings.Builder
	for i := range aliases {
		fmt.Fprintf(&text, `provider "kubetoken" {
  alias = "a%[1]d"
  %[2]s
}
ephemeral "kubetoken_connection" "a%[1]d" { provider = kubetoken.a%[1]d }
`, i, asAdmin)
		fmt.Fprintf(&hosts, "ephemeral.kubetoken_connection.a%d.host, ", i)
	}
	f.write("main.tf", text.String()+fmt.Sprintf(`resource "terraform_data" "measure" {
  provisioner "local-exec" {
    command     = "%s /measure"
    environment = { HOSTS = join(" ", [%s]) }
  }
}`, f.hook, &hosts))

	type usage struct{ providers, workers, kB int }
	measured := make(chan usage, 1)
	f.hooks.HandleFunc("/measure", func(http.ResponseWriter, *http.Request) {
		var u usage
		for pid, line := range descendants(strconv.Itoa(os.Getpid())) {
			switch {
			case !strings.Contains(line, "terraform-provider-kubetoken"):
				continue
			case strings.Contains(line, worker.Argument):
				u.workers++
			default:
				u.providers++
			}
			rollup, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup")
			_, pss, _ := strings.Cut(string(rollup), "\nPss:")
			var kB int
			if _, err := fmt.Sscan(pss, &kB); err != nil {
				b.Errorf("the memory of %s: %v", line, err)
			}
			u.kB += kB
		}
		measured <- u
	})
	f.run("apply").OK().Hides("kubetoken: ")
	u := <-measured
	megabytes := float64(u.kB) * 1024 / 1e6
	fmt.Printf("\n%s\n  %d providers and %d workers: %.0f MB (at most %d)\n", b.Name(), u.providers, u.workers,
		megabytes, limitMB)
	b.ReportMetric(megabytes, "MB")
	if u.providers != aliases || u.workers == 0 || megabytes > limitMB {
		b.Error("want one provider for each alias, with their workers, within the limit")
	}
}
