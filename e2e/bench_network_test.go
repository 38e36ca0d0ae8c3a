package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

var traceFlag = flag.Bool("trace-requests", false, "print each request that reaches the cluster in BenchmarkNetwork")

const (
	clusterRoundTrip = 60 * time.Millisecond
	// sessionManagerRate is about what one Session Manager session carries, in bytes a second.
	sessionManagerRate = 750_000
)

const networkContents = `
resource "helm_release" "many" {
  count = 10
  name  = "release-${count.index}"
  chart = %q
}
resource "kubernetes_config_map_v1" "many" {
  count = 30
  metadata { name = "object-${count.index}" }
  data = { level = "info" }
}
resource "kubernetes_manifest" "many" {
  count = 10
  manifest = {
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "manifest-${count.index}", namespace = "default" }
    data       = { level = "info" }
  }
}`

// BenchmarkNetwork compares the provider with a pasted token, for a cluster that is 60 ms away.
func BenchmarkNetwork(b *testing.B) {
	for _, program := range terraformAndTofu {
		b.Run(program, func(b *testing.B) {
			d := newDistantStack(b, program)
			b.Run("unlimited", func(b *testing.B) {
				d.compare(b, 3, step{"apply", 1, 0.25}, step{"plan", 1.05, 0}, step{"destroy", 1.05, 0})
			})
			// One round is enough here, because the link decides most of the time.
			b.Run("0.75MBps", func(b *testing.B) {
				d.link.rate.Store(sessionManagerRate)
				d.compare(b, 1, step{"apply", 0.5, 0.25})
			})
		})
	}
}

// step is a command, with the targets for its time and its bytes as ratios to a pasted token's.
type step struct {
	command             string
	mostTime, mostBytes float64
}

// distantStack is a root module whose cluster is behind a link.
type distantStack struct {
	*folder
	cluster *testkit.Cluster
	link    *link
}

func newDistantStack(b *testing.B, program string) distantStack {
	f := new(site).newFolder(newScene(b, "eks"), program)
	delete(f.Env, "GOGC")
	cluster := testkit.StartCluster(b, f.cloud.ClusterOptions(clusterName))
	address := cluster.URL
	if *traceFlag {
		address = traceRequests(b, cluster)
	}
	d := distantStack{f, cluster, newLink(b, address, clusterRoundTrip)}
	f.cloud.Publish(clusterName, d.link.url, cluster.CA)
	testkit.InterceptAll(f.cloud, delayed)
	f.write("contents.tf", fmt.Sprintf(networkContents, chartPath()))
	// The API server builds each OpenAPI document at its first request, which must not count against one side.
	cluster.Kubectl("get", "--raw", "/openapi/v2")
	cluster.Kubectl("explain", "configmap")
	return d
}

// compare runs the steps with each side in turn, and prints the medians.
func (d distantStack) compare(b *testing.B, rounds int, steps ...step) {
	measured := make([][2]traffic, len(steps))
	for range cmp.Or(*roundsFlag, rounds) {
		for side, wire := range d.wirings(d.link.url, d.cluster.CA, true) {
			for i, s := range steps {
				wire()
				measured[i][side].add(d, s.command)
			}
			d.cluster.Kubectl("delete", "--raw", "/api/v1/namespaces/default/configmaps")
			d.cluster.Kubectl("delete", "--raw", "/api/v1/namespaces/default/secrets")
			testkit.Must(b, os.Remove(d.Path(d.file("terraform.tfstate"))))
		}
	}
	fmt.Printf("\n%s\n", b.Name())
	for i, s := range steps {
		pasted, provided := measured[i][0], measured[i][1]
		ratio := median(provided.seconds) / median(pasted.seconds)
		fmt.Printf("  %-8s pasted token %s\n           provider     %s\n           time %.3fx (target %.2f)",
			s.command, pasted, provided, ratio, s.mostTime)
		b.ReportMetric(ratio, s.command+"-ratio")
		// Bytes do not depend on the machine, so a miss is a failure.
		if share := median(provided.bytes) / median(pasted.bytes); s.mostBytes > 0 {
			if fmt.Printf(", bytes %.3fx (at most %.2f)", share, s.mostBytes); share > s.mostBytes {
				b.Errorf("%s moves too many bytes", s.command)
			}
		}
		fmt.Println()
	}
}

// traffic adds to costs what each run of a command has sent over the link.
type traffic struct {
	costs
	bytes, connections []float64
}

func (t *traffic) add(d distantStack, command string) {
	if *traceFlag {
		fmt.Println("trace", command)
	}
	bytes, connections := d.link.bytes.Load(), d.link.connections.Load()
	d.measure(command, &t.costs)
	t.bytes = append(t.bytes, float64(d.link.bytes.Load()-bytes))
	t.connections = append(t.connections, float64(d.link.connections.Load()-connections))
}

func (t traffic) String() string {
	return fmt.Sprintf("%s %6.2f MB %3.0f connections", t.costs, median(t.bytes)/1e6, median(t.connections))
}
