package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// The tests in this file need no program but kubetoken and their own, so scripts/test-platforms.sh runs them anywhere.

const roleVariable = "KUBETOKEN_TEST_ROLE"

// TestMain lets this program be one that kubetoken starts.
func TestMain(m *testing.M) {
	role, address, _ := strings.Cut(os.Getenv(roleVariable), " ")
	if role == "" {
		m.Run()
		return
	}
	if err := play(role, address); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func play(role, address string) error {
	switch role {
	case "client":
		return askCluster()
	case "echo":
		connection, err := net.Dial("tcp", address)
		if err == nil {
			_, err = io.Copy(connection, connection)
		}
		return err
	}
	// The other roles are a credential_process with a child.
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), roleVariable+"=echo "+address)
	if role == "hang" {
		return child.Run()
	}
	fmt.Println(`{"Version": 1, "AccessKeyId": "AKIAEXAMPLE", "SecretAccessKey": "example-secret"}`)
	return child.Start()
}

// askCluster does what kubectl would with KUBECONFIG, and exits with 7.
func askCluster() error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	resp, err := client.Get(config.Host + "/api")
	if err != nil {
		return err
	}
	body, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); err == nil {
		fmt.Printf("%s %s %q\n", resp.Status, body, os.Args[1:])
		os.Exit(7)
	}
	return err
}

func thisProgram(t *testing.T) string {
	path, err := os.Executable()
	testkit.Must(t, err)
	return path
}

func TestPlatformConcurrentCallersShareOneFetch(t *testing.T) {
	s := newScene(t, "eks")
	testkit.InterceptAll(s.cloud, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// Long enough for others to meet the lock.
		time.Sleep(2 * time.Second)
		next.ServeHTTP(w, r)
	})
	for _, result := range concurrently(16, func() testkit.Result { return s.plugin("--timeout", "4m") }) {
		s.accepted(result)
	}
	if got := testkit.RequestCount(s.cloud); got != 1 {
		t.Errorf("16 callers made %d requests", got)
	}
}

// On Windows the SDK is given a copy of such a file, which holds keys.
func TestPlatformReadsNotepadsAWSFileAndLeavesNoCopy(t *testing.T) {
	t.Parallel()
	s, temporary := newScene(t, "eks"), t.TempDir()
	name := "aws-" + s.user + "/credentials"
	s.Write(name, "\ufeff"+strings.ReplaceAll(s.Read(name), "\n", "\r\n"))
	s.accepted(s.with("TEMP", temporary, "TMPDIR", temporary).plugin("--credential-chain", "sdk"))
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("the temporary folder holds %v, %v", left, err)
	}
}

func TestPlatformMerge(t *testing.T) {
	s, _ := lightScene(t)
	const before = "\ufeff# Mine.\r\napiVersion: v1\r\nkind: Config\r\nusers:\r\n- name: me\r\n" +
		"  user: {token: mine}\r\n"
	path := s.Write("My Clusters/config", before)
	for _, alias := range []string{"first", "second"} {
		s.tool("kubeconfig", "--merge", path, "--alias", alias).OK()
	}
	after := s.Read("My Clusters/config")
	if !strings.HasPrefix(after, before) || strings.Count(after, "\n") != strings.Count(after, "\r\n") ||
		!strings.Contains(after, "name: first") {
		t.Errorf("the file became %q", after)
	}
	if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 1 {
		t.Errorf("the folder holds %v, %v", files, err)
	}
	s.With(roleVariable, "client", "KUBECONFIG", path).Run(thisProgram(t)).Exit(7, "200 OK", s.user)
}

func TestPlatformDoctorFixesCRLFFiles(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t)
	files := map[string]string{
		"main.tf": `# The cluster.
resource "aws_eks_cluster" "prod" {
  name = "prod"
}

module "app" {
  source = "./modules/app"
}

provider "kubernetes" {
  host                   = aws_eks_cluster.prod.endpoint
  cluster_ca_certificate = base64decode(aws_eks_cluster.prod.certificate_authority[0].data)
  token                  = data.aws_eks_cluster_auth.prod.token
}

data "aws_eks_cluster_auth" "prod" {
  name = aws_eks_cluster.prod.name
}
`,
		"modules/app/main.tf": "resource \"kubernetes_namespace\" \"app\" {\n}\n",
	}
	for name, text := range files {
		s.Write("LF/"+name, text)
		s.Write("My CRLF/"+name, strings.ReplaceAll(text, "\n", "\r\n"))
	}
	for _, dir := range []string{"LF", "My CRLF"} {
		s.Kubetoken("doctor", s.Path(dir)).Exit(1, "main.tf:")
		s.Kubetoken("doctor", s.Path(dir), "--fix").OK()
		s.Kubetoken("doctor", s.Path(dir)).OK()
	}
	want := strings.ReplaceAll(s.Read("LF/main.tf"), "\n", "\r\n")
	if got := s.Read("My CRLF/main.tf"); got != want || !strings.Contains(got, "kubetoken_connection") {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPlatformRun(t *testing.T) {
	s, _ := lightScene(t)
	temp := t.TempDir()
	s.with(roleVariable, "client", "TMPDIR", temp, "TEMP", temp).
		tool("run", "--", thisProgram(t), `a "b" c\`, "").Exit(7, "200 OK", s.user, `["a \"b\" c\\" ""]`)
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestPlatformBrokeredRequest(t *testing.T) {
	s, _ := lightScene(t)
	path := s.Write("config", s.tool("kubeconfig", "--broker").OK().Stdout)
	s.With(roleVariable, "client", "KUBECONFIG", path).Run(thisProgram(t)).Exit(7, "200 OK", s.user)
	s.Kubetoken("broker", "status").Exit(0, "gke prod")
	s.Kubetoken("broker", "stop").Exit(0, "the broker at")
	testkit.Eventually(t, "the broker to end", func() bool { return len(s.brokers()) == 0 })
}

func TestPlatformHelpersChildEndsOnlyWithATimeout(t *testing.T) {
	for role, want := range map[string]struct {
		timeout string
		code    int
	}{"hang": {"15s", 15}, "leave": {"4m", 0}} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			testkit.SkipIfShort(t)
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			testkit.Must(t, err)
			defer listener.Close()
			s := testkit.NewSandbox(t).With(roleVariable, role+" "+listener.Addr().String())
			s.Write(".aws/config", "[default]\nregion = eu-west-1\ncredential_process = \""+thisProgram(t)+"\"\n")
			// Windows cannot remove a folder in which the child still runs.
			call := s.Command("kubetoken", "eks", "--cluster", clusterName, "--timeout", want.timeout)
			call.Dir = os.TempDir()
			s.Finish(call).Exit(want.code)

			limit := time.Now().Add(time.Minute)
			testkit.Must(t, listener.SetDeadline(limit))
			child, err := listener.Accept()
			testkit.Must(t, err)
			defer child.Close()
			testkit.Must(t, child.SetDeadline(limit))
			_, _ = io.WriteString(child, "?")
			if _, err := child.Read(make([]byte, 1)); (err == nil) != (role == "leave") || os.IsTimeout(err) {
				t.Errorf("asking the helper's child gave %v", err)
			}
		})
	}
}
