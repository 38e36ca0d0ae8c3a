package e2e

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const bastionInstance = "i-0abc123"

// tunnelKinds start a bastion in a network, and return the flags for a tunnel through that bastion.
var tunnelKinds = map[string]func(*scene, *testkit.Network) (testkit.Bastion, []string){
	"ssh": func(s *scene, network *testkit.Network) (testkit.Bastion, []string) {
		sshd := testkit.StartSSHD(s.t, network)
		return sshd, sshd.Flags(s.Sandbox)
	},
	"ssm": func(s *scene, network *testkit.Network) (testkit.Bastion, []string) {
		return s.startSSM(s.cloud.(*aws.Cloud), network), []string{"--cluster-proxy", "ssm://tag:Name=bastion"}
	},
	"command": func(s *scene, network *testkit.Network) (testkit.Bastion, []string) {
		sshd := testkit.StartSSHD(s.t, network)
		s.useSSH(sshd.ClientConfig(s.Sandbox))
		return sshd, []string{"--cluster-proxy", "command:ssh -W %h:%p bastion"}
	},
}

func (s *scene) startSSM(cloud *aws.Cloud, network *testkit.Network) *aws.SSM {
	ssm := aws.NewSSM(s.t, cloud, network.Dial)
	ssm.SetNodes(aws.Node{ID: bastionInstance, Tags: map[string]string{"Name": "bastion"}})
	ssm.Connect(s.Sandbox)
	return ssm
}

// useSSH puts the real ssh on PATH, with config in place of the real user's configuration.
func (s *scene) useSSH(config string) {
	s.Program("ssh", fmt.Sprintf(`exec %q -F %q "$@"`, testkit.Tool(s.t, "ssh"), config))
}

// privateLightCluster publishes a lightCluster under a name that only the network resolves.
func (s *scene) privateLightCluster(network *testkit.Network) *testkit.Server {
	server, ca := s.lightCluster(clusterName, testkit.PrivateHost)
	s.cloud.Publish(clusterName, network.Expose(s.t, server.URL), ca)
	return server
}

// eachTunnel runs test with an EKS scene whose arguments lead through a bastion to a lightCluster.
func eachTunnel(t *testing.T, test func(*testing.T, *scene, testkit.Bastion, *testkit.Server)) {
	t.Parallel()
	for kind, start := range tunnelKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, network := newScene(t, "eks"), testkit.NewNetwork(t)
			bastion, flags := start(s, network)
			s.args = s.argsWith(flags...)
			test(t, s, bastion, s.privateLightCluster(network))
		})
	}
}

func requireSessionsEnded(t testing.TB, bastion testkit.Bastion) {
	t.Helper()
	testkit.Eventually(t, "the tunnel's sessions to end", func() bool { return bastion.Open() == 0 })
}

// secretsOf returns the cloud's secrets, and a line of each private key among the flags' files.
func (s *scene) secretsOf(flags []string) []string {
	secrets := s.cloud.Secrets()
	if i := slices.Index(flags, "--ssh-key"); i >= 0 {
		secrets = append(secrets, keyLine(s.Read(strings.TrimPrefix(flags[i+1], s.Home))))
	}
	return secrets
}

// keyLine returns a line of an Ed25519 key that holds part of the secret.
func keyLine(private string) string { return strings.Split(private, "\n")[4] }

// startOfficialPlugin forwards a local port to address with the AWS CLI and session-manager-plugin.
// It returns the local address.
func (s *scene) startOfficialPlugin(ssm *aws.SSM, address string) string {
	s.t.Helper()
	ssm.SetBehaviour(aws.AgentBehaviour{AllowUnsigned: true})
	s.Program("session-manager-plugin", fmt.Sprintf(`exec %q "$@"`, testkit.Tool(s.t, "session-manager-plugin")))
	name, port, _ := strings.Cut(strings.TrimPrefix(address, "https://"), ":")
	local := testkit.FreePort(s.t)
	cmd := s.With("AWS_CA_BUNDLE", s.Env["SSL_CERT_FILE"]).Command("aws", "ssm", "start-session",
		"--region", aws.Region, "--endpoint-url", ssm.Server.URL, "--target", bastionInstance,
		"--document-name", "AWS-StartPortForwardingSessionToRemoteHost",
		"--parameters", fmt.Sprintf("host=%s,portNumber=%s,localPortNumber=%s", name, port, local))
	var stderr testkit.Buffer
	cmd.SysProcAttr, cmd.Stderr = &syscall.SysProcAttr{Setpgid: true}, &stderr
	stdout, err := cmd.StdoutPipe()
	testkit.Must(s.t, err)
	testkit.Must(s.t, cmd.Start())
	s.t.Cleanup(func() {
		// The plugin removes its socket file on SIGINT.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "Waiting for connections") {
			return "127.0.0.1:" + local
		}
	}
	s.t.Fatalf("the official plugin did not start: %s", &stderr)
	return ""
}
