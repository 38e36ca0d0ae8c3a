package e2e

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

var (
	networkRounds = flag.Int("network.rounds", 3, "how often BenchmarkNetwork runs each command")
	networkTrace  = flag.Bool("network.trace", false, "print each request that reaches the cluster in BenchmarkNetwork")
)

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
	for _, engine := range engines {
		b.Run(engine, func(b *testing.B) {
			d := newDistantStack(b, engine)
			b.Run("60ms", func(b *testing.B) {
				d.compare(b, 0, step{"apply", 1, 0.25}, step{"plan", 1.05, 0}, step{"destroy", 1.05, 0})
			})
			b.Run("60ms-0.75MBps", func(b *testing.B) { d.compare(b, sessionManagerRate, step{"apply", 0.5, 0.25}) })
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

func newDistantStack(b *testing.B, engine string) distantStack {
	f := new(site).newFolder(newScene(b, "eks"), engine)
	delete(f.Env, "GOGC")
	cluster := testkit.StartCluster(b, f.cloud.ClusterOptions(clusterName))
	address := cluster.URL
	if *networkTrace {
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
func (d distantStack) compare(b *testing.B, rate int64, steps ...step) {
	sides := []func(){func() { d.pasteToken(d.link.url, d.cluster.CA) }, func() { d.useProvider(d.link.url) }}
	costs := make([][2]costs, len(steps))
	d.link.rate.Store(rate)
	for range *networkRounds {
		for side, wire := range sides {
			for i, s := range steps {
				wire()
				costs[i][side].add(d.folder, d.link, s.command)
			}
			d.cluster.Kubectl("delete", "--raw", "/api/v1/namespaces/default/configmaps")
			d.cluster.Kubectl("delete", "--raw", "/api/v1/namespaces/default/secrets")
			testkit.Must(b, os.Remove(d.Path(d.file("terraform.tfstate"))))
		}
	}
	fmt.Printf("\n%s\n", b.Name())
	for i, s := range steps {
		pasted, provided := costs[i][0], costs[i][1]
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

// costs has one entry in each list for each run of a command.
type costs struct{ seconds, cpuSeconds, bytes, connections []float64 }

func (c *costs) add(f *folder, l *link, command string) {
	args := []string{"-auto-approve"}
	if command == "plan" {
		args = []string{"-detailed-exitcode"}
	}
	if *networkTrace {
		fmt.Println("trace", command)
	}
	cmd := f.TerraformCommand(f.engine, f.namespace, command, args...)
	bytes, connections, began := l.bytes.Load(), l.connections.Load(), time.Now()
	f.Finish(cmd).OK()
	c.seconds = append(c.seconds, time.Since(began).Seconds())
	c.cpuSeconds = append(c.cpuSeconds, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
	c.bytes = append(c.bytes, float64(l.bytes.Load()-bytes))
	c.connections = append(c.connections, float64(l.connections.Load()-connections))
}

func (c costs) String() string {
	return fmt.Sprintf("%6.2f s %6.2f CPU s %6.2f MB %3.0f connections", median(c.seconds), median(c.cpuSeconds),
		median(c.bytes)/1e6, median(c.connections))
}

// pasteToken takes kubetoken out of the module. The token is an EKS token too, so the API server does the same work.
func (f *folder) pasteToken(host string, ca *testkit.CA) {
	lines := fmt.Sprintf("host = %q\ncluster_ca_certificate = %q\ntoken = %q\n", host, ca.PEM,
		f.plugin().Credential().Token)
	f.write("versions.tf", `variable "contents" {}`)
	f.write("providers.tf", "provider \"helm\" {\nkubernetes = {\n"+lines+"}\n}")
	f.write("kubernetes.tf", "provider \"kubernetes\" {\n"+lines+"}")
}

// useProvider also empties kubetoken's cache, so the next command assumes a role and looks the cluster up.
func (f *folder) useProvider(endpoint string) {
	f.write("versions.tf", requireKubetoken+`variable "contents" {}`)
	f.connectWith(fmt.Sprintf(`eks = { cluster = "prod", region = %q, role_arn = %q }`, aws.Region,
		aws.RoleARN("admin")), fmt.Sprintf("cluster_endpoint = %q", endpoint))
	f.connectKubernetes()
	testkit.Must(f.t, os.RemoveAll(f.Path(homeDir)))
}
