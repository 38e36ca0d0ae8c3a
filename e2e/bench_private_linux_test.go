package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// alternate returns the median time of each action. They take turns, after one run each to warm caches.
func alternate(rounds int, actions ...func()) (medians []time.Duration) {
	times := make([][]time.Duration, len(actions))
	for range rounds + 1 {
		for i, action := range actions {
			began := time.Now()
			action()
			times[i] = append(times[i], time.Since(began))
		}
	}
	for _, all := range times {
		medians = append(medians, median(all[1:]))
	}
	return medians
}

// BenchmarkTunnelPlan times a plan that refreshes 200 ConfigMaps. The ssh -L is already logged in.
func BenchmarkTunnelPlan(b *testing.B) {
	site, s := newPrivateSite(b, 1), newScene(b, "eks")
	site.clouds.Store(s.cloud, nil)
	cluster, sshd, local := site.servers[0], testkit.StartSSHD(b, site.network), "127.0.0.1:"+testkit.FreePort(b)
	defer func(limit time.Duration) { testkit.CommandLimit = limit }(testkit.CommandLimit)
	testkit.CommandLimit = time.Hour
	s.Start("ssh", "-F", sshd.ClientConfig(s.Sandbox), "-v", "-N",
		"-L", local+":"+strings.TrimPrefix(cluster.URL, "https://"), "bastion").Expect("Local forwarding listening")
	s.OfferProvider()
	fmt.Printf("\n%s\n", b.Name())
	for _, program := range terraformAndTofu {
		run := func(endpoint, route string, args ...string) {
			s.cloud.Publish(clusterName, endpoint, cluster.CA)
			s.Write(program+"/main.tf", testkit.RequiredProvidersWithKubetoken+fmt.Sprintf(`
provider "kubetoken" {
  eks              = { cluster = "prod", region = %q }
  cluster_endpoint = %q
  %s
}
ephemeral "kubetoken_connection" "prod" {}
provider "kubernetes" {
  host                   = ephemeral.kubetoken_connection.prod.host
  cluster_ca_certificate = ephemeral.kubetoken_connection.prod.cluster_ca_certificate
  token                  = ephemeral.kubetoken_connection.prod.token
}
resource "kubernetes_config_map_v1" "many" {
  count = %d
  metadata { name = "%s-${count.index}" }
}`, aws.Region, endpoint, route, planObjects, program))
			s.Terraform(program, program, args[0], args[1:]...).OK()
		}
		builtIn := fmt.Sprintf("cluster_proxy = %q\nssh_key = %q\nssh_host_key = %q",
			sshd.Route, sshd.Key.Private, sshd.HostKeys[0].Fingerprint())
		run(cluster.URL, builtIn, "apply", "-auto-approve")
		times := alternate(planRounds,
			func() { run("https://"+local, "", "plan", "-detailed-exitcode") },
			func() { run(cluster.URL, builtIn, "plan", "-detailed-exitcode") })
		ratio := float64(times[1]) / float64(times[0])
		fmt.Printf("  %-10s ssh -L %5.2f s, ssh:// %5.2f s: %.3fx (at most 1.1)\n", program,
			times[0].Seconds(), times[1].Seconds(), ratio)
		b.ReportMetric(ratio, program+"-ratio")
	}
}

// BenchmarkTunnelSSMThroughput sends 2 MB each way through the broker, with kubetoken's client and with AWS's plugin.
func BenchmarkTunnelSSMThroughput(b *testing.B) {
	const size = 2e6
	s, network := newScene(b, "eks"), testkit.NewNetwork(b)
	ssm := s.startSSM(s.cloud.(*aws.Cloud), network)
	server, ca := s.lightCluster(clusterName, testkit.PrivateHost)
	data, private := strings.Repeat("x", size), network.Expose(b, server.URL)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/data" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Audit-Id", "benchmark")
		if received, _ := io.Copy(io.Discard, r.Body); received != size {
			_, _ = io.WriteString(w, data)
		}
	})
	s.cloud.Publish(clusterName, private, ca)
	s.cloud.Publish("forwarded", "https://"+s.startOfficialPlugin(ssm, private), ca)
	transfer := func(s *scene, method, body string, flags ...string) func() {
		client := s.connect(flags...)
		return func() {
			if r := client.do(method, "/data", body); r.status != http.StatusOK || len(r.body)+len(body) != size {
				b.Fatalf("got %d %.200s", r.status, r.body)
			}
		}
	}
	fmt.Printf("\n%s\n", b.Name())
	for _, way := range []struct{ name, method, body string }{{"up", "PUT", data}, {"down", "GET", ""}} {
		times := alternate(3, transfer(s.as(s.user, "forwarded"), way.method, way.body),
			transfer(s, way.method, way.body, "--cluster-proxy", "ssm://"+bastionInstance))
		ratio := float64(times[0]) / float64(times[1])
		fmt.Printf("  %-5s official plugin %.2f MB/s, ssm:// %.2f MB/s: %.2fx (at least 0.9)\n", way.name,
			size/1e6/times[0].Seconds(), size/1e6/times[1].Seconds(), ratio)
		b.ReportMetric(ratio, way.name+"-ratio")
	}
}

func BenchmarkTunnelWarmKubectl(b *testing.B) {
	site := newPrivateSite(b, 1)
	fmt.Printf("\n%s\n", b.Name())
	for _, kind := range []string{"ssh", "ssm", "command"} {
		s := newScene(b, "eks")
		site.clouds.Store(s.cloud, nil)
		s.cloud.Publish(clusterName, site.servers[0].URL, site.servers[0].CA)
		bastion, flags := tunnelKinds[kind](s, site.network)
		config := s.useKubeconfig("config", flags...)
		warm := alternate(benchRounds, func() {
			s.Run("kubectl", "--kubeconfig", config, "get", "namespace", "default").OK()
		})[0]
		fmt.Printf("  %-8s %6.1f ms, %d new sessions in %d warm commands (must be 0)\n", kind, warm.Seconds()*1e3,
			bastion.Logins()-1, benchRounds)
		if bastion.Logins() != 1 {
			b.Error("a warm kubectl opened a session")
		}
	}
}

// BenchmarkTunnelUnusedCost compares a plugin call with the same call to a binary that links no SSH or SSM client.
func BenchmarkTunnelUnusedCost(b *testing.B) {
	s, folder := newScene(b, "eks"), filepath.Join(testkit.Root(), "internal", "tunnel")
	clients, err := filepath.Glob(filepath.Join(folder, "ss[hm]*.go"))
	testkit.Must(b, err)
	replaced := map[string]string{
		filepath.Join(folder, "hostkey.go"): filepath.Join(testkit.Root(), "e2e", "testdata", "without-tunnels.go.txt"),
	}
	for _, path := range clients {
		replaced[path] = ""
	}
	overlay := s.Write("overlay.json", testkit.JSON(map[string]map[string]string{"Replace": replaced}))
	without, err := testkit.Build("peers/kubetoken-without-tunnels", "./cmd/kubetoken", "-tags=dialguard",
		"-overlay="+overlay)
	testkit.Must(b, err)
	call := func(binary string) func() {
		return func() { s.Run(binary, "eks", "--cluster", clusterName, "--region", aws.Region).OK() }
	}
	size := func(binary string) float64 {
		info, err := os.Stat(binary)
		testkit.Must(b, err)
		return float64(info.Size()) / 1e6
	}
	times := alternate(1000, call(without), call(testkit.Binary(b)))
	fmt.Printf("\n%s\n  %.2f ms without the clients, %.2f ms with them: %+.2f ms (under 0.3), %+.2f MB\n", b.Name(),
		times[0].Seconds()*1e3, times[1].Seconds()*1e3, (times[1]-times[0]).Seconds()*1e3,
		size(testkit.Binary(b))-size(without))
	b.ReportMetric(float64(times[1]-times[0]), "ns/op")
}
