package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/pkg/cache"
)

const (
	issuerDelay = 50 * time.Millisecond
	benchRounds = 60
)

var roundsFlag = flag.Int("rounds", 0, "how often a benchmark runs each command, in place of its own number")

// contender is one command in a comparison. Ratios are to the first.
type contender struct {
	name    string
	sandbox *testkit.Sandbox
	command []string
}

func run(name string, s *testkit.Sandbox, program string, args ...string) contender {
	return contender{name, s, append([]string{program}, args...)}
}

func median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func helperProgram(b *testing.B, name string) string {
	path, err := testkit.Build(filepath.Join("peers", name), "./e2e/testdata/programs/"+name)
	testkit.Must(b, err)
	return path
}

// compare times whole processes in turn, so that all meet the same noise, after
// one run each to warm caches. It returns the ratio of the second's time to the first's.
func compare(b *testing.B, contenders ...contender) float64 {
	contenders = append(contenders, run("empty Go program", contenders[0].sandbox, helperProgram(b, "empty")))
	measured := make([]costs, len(contenders))
	for round := range cmp.Or(*roundsFlag, benchRounds) + 1 {
		for i, c := range contenders {
			// A client sends its request, and each run is a new client: a repeat would read as a rejection.
			s := c.sandbox.With(source.ExecInfoVariable, execInfo, "CLIENT", strconv.Itoa(round))
			if measured[i].add(s, s.Command(c.command[0], c.command[1:]...)); round == 0 {
				measured[i] = costs{}
			}
		}
	}
	fmt.Printf("\n%s\n", b.Name())
	peak, first := helperProgram(b, "peak"), median(measured[0].seconds)
	for i, c := range contenders {
		path := c.sandbox.Command(c.command[0]).Path
		info, err := os.Stat(path)
		testkit.Must(b, err)
		kibibytes, err := strconv.ParseFloat(c.sandbox.Run(peak, append([]string{path}, c.command[1:]...)...).
			OK().Stdout, 64)
		testkit.Must(b, err)
		seconds := median(measured[i].seconds)
		fmt.Printf("  %-32s %7.2f ms %7.2fx %7.2f CPU ms %6.1f MB resident %6.1f MB file\n", c.name, seconds*1e3,
			seconds/first, median(measured[i].cpuSeconds)*1e3, kibibytes*1024/1e6, float64(info.Size())/1e6)
	}
	b.ReportMetric(first*1e9, "ns/op")
	return median(measured[1].seconds) / first
}

// costs has the wall time and the CPU time of each run of a command. The CPU time includes the command's children.
type costs struct{ seconds, cpuSeconds []float64 }

func (c *costs) add(s *testkit.Sandbox, cmd *exec.Cmd) {
	began := time.Now()
	s.Finish(cmd).OK()
	c.seconds = append(c.seconds, time.Since(began).Seconds())
	c.cpuSeconds = append(c.cpuSeconds, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
}

func (c costs) String() string {
	return fmt.Sprintf("%6.2f s %6.2f CPU s", median(c.seconds), median(c.cpuSeconds))
}

// distantScene has issuers that take as long as a nearby cloud's.
func distantScene(b *testing.B, source string) *scene {
	s := newScene(b, source)
	s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
	testkit.InterceptAll(s.cloud, delayed)
	return s
}

func delayed(w http.ResponseWriter, r *http.Request, next http.Handler) {
	time.Sleep(issuerDelay)
	next.ServeHTTP(w, r)
}

func BenchmarkEKSStaticKeys(b *testing.B) {
	s := distantScene(b, "eks")
	ratio := compare(b,
		run("kubetoken", s.Sandbox, "kubetoken", "eks", "--cluster", clusterName, "--region", aws.Region),
		run("aws-iam-authenticator", s.Sandbox, testkit.Authenticator(b), "token", "-i", clusterName,
			"--region", aws.Region),
		run("aws eks get-token", s.Sandbox, "aws", "eks", "get-token", "--cluster-name", clusterName,
			"--region", aws.Region))
	if ratio < 2 {
		b.Error("kubetoken is not twice as fast as aws-iam-authenticator")
	}
}

func BenchmarkEKSRoleWarm(b *testing.B) {
	s := distantScene(b, "eks")
	compare(b,
		run("kubetoken", s.Sandbox, "kubetoken", s.args...),
		run("aws-iam-authenticator --cache", s.Sandbox, testkit.Authenticator(b), "token", "-i",
			clusterName, "--region",
			aws.Region, "-r", aws.RoleARN("admin"), "--cache"))
}

func BenchmarkAKSManagedIdentityWarm(b *testing.B) {
	s := distantScene(b, "aks")
	cloud := s.cloud.(*azure.Cloud)
	cloud.Identity.Intercept(delayed)
	host := cloud.Sandbox(b)
	compare(b,
		run("kubetoken", host, "kubetoken", cloud.LoginManaged(host, s.user)...),
		run("kubelogin", host, "kubelogin", "get-token", "--login", "msi", "--server-id", azure.ServerID))
}

// Both read a real API server, since kubectl needs its discovery, which it then caches.
func BenchmarkSecret(b *testing.B) {
	cluster, s := testkit.StartCluster(b, testkit.ClusterOptions{}), testkit.NewSandbox(b)
	cluster.Kubectl("create", "secret", "generic", clusterName,
		"--from-literal=value="+cluster.TokenKubeconfig("target"))
	front := testkit.NewServerTLS(b, adminProxy(b, cluster), &tls.Config{
		Certificates: []tls.Certificate{cluster.CA.Server().TLS()},
	})
	s.Env["KUBECONFIG"] = s.Write("config",
		strings.Replace(cluster.TokenKubeconfig("robot"), cluster.URL, front.URL, 1))
	for name, delay := range map[string]testkit.Interceptor{"50ms": delayed, "no-delay": nil} {
		front.Intercept(delay)
		b.Run(name, func(b *testing.B) {
			compare(b,
				run("kubetoken", s, "kubetoken", "secret", "--name", clusterName, "--namespace", "default"),
				run("kubectl get secret", s, "kubectl", "get", "secret", clusterName, "--namespace", "default",
					"-o", "json"))
		})
	}
}

func BenchmarkOtherWarmCalls(b *testing.B) {
	var contenders []contender
	for _, source := range []string{"gke", "gardener", "aks"} {
		s := distantScene(b, source)
		contenders = append(contenders, run(source, s.Sandbox, "kubetoken", s.args...))
	}
	s := distantScene(b, "eks")
	compare(b,
		append(contenders, run("a ticket from a running broker", s.Sandbox, "kubetoken", s.argsWith("--broker")...))...)
}

func BenchmarkFullCache(b *testing.B) {
	s := distantScene(b, "eks")
	full := s.With("KUBETOKEN_HOME", s.Path("full"))
	testkit.Must(b, os.MkdirAll(s.Path("full/cache"), 0o700))
	// Entries are made apart and moved in, since each write prunes its whole folder.
	store := cache.New(s.Path("one"), nil)
	for i := range 9999 {
		_, err := store.Get(b.Context(), cache.Key{Source: "eks", Identity: []string{strconv.Itoa(i)}},
			func(context.Context) (cache.Entry, error) {
				return cache.Entry{Data: make([]byte, 1500), Expiry: time.Now().Add(time.Hour)}, nil
			})
		testkit.Must(b, err)
		files, err := os.ReadDir(s.Path("one"))
		testkit.Must(b, err)
		for _, file := range files {
			testkit.Must(b, os.Rename(s.Path("one/"+file.Name()), s.Path("full/cache/"+file.Name())))
		}
	}
	compare(b, run("1 entry", s.Sandbox, "kubetoken", s.args...), run("10,000 entries", full, "kubetoken", s.args...))
}
