//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

// paste runs a block as it stands, beside the real kubectl, Helm and a chart.
func (s *scene) paste(block string) testkit.Result {
	s.t.Helper()
	for _, name := range []string{"kubectl", "helm"} {
		s.Program(name, fmt.Sprintf(`exec %q "$@"`, testkit.Tool(s.t, name)))
	}
	_ = os.Symlink(chartPath(), s.Path("chart"))
	return s.Run("/bin/sh", "-ec", block).OK()
}

func TestReadmeExamplesRun(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	install, first, _ := strings.Cut(codeBlocks(t, "README.md", "sh", 1)[0], "\n")
	if _, err := os.Stat(filepath.Join(testkit.Root(), strings.TrimPrefix(install, "go install "),
		"main.go")); err != nil {
		t.Errorf("%s: %v", install, err)
	}
	if testkit.NewSandbox(t).Run("/bin/sh", "-c", first).Credential().Token == "" {
		t.Error("the first command printed no token")
	}

	cluster := s.startCluster(clusterName)
	s.OfferProvider()
	s.Write("tf/eks/main.tf", fmt.Sprintf(`
		output "cluster_name" { value = %q }
		output "cluster_endpoint" { value = %q }
		output "cluster_certificate_authority_data" { value = %s }`,
		clusterName, cluster.URL, testkit.JSON(cluster.CA.PEM)))
	for _, block := range codeBlocks(t, "README.md", "hcl", 2) {
		s.Write("tf/main.tf", block+`
			variable "region" { default = "`+aws.Region+`" }
			variable "role_arn" { default = "`+aws.RoleARN("deploy")+`" }
			module "eks" { source = "./eks" }
			data "kubernetes_all_namespaces" "all" {}
			output "names" { value = data.kubernetes_all_namespaces.all.namespaces }`)
		s.Terraform("terraform", "tf", "get").OK()
		s.Terraform("terraform", "tf", "plan").Exit(0, `"default"`)
	}
}

func TestLaptopGuideRuns(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.startCluster(clusterName)
	cloud := s.cloud.(*aws.Cloud)
	cloud.EnableRegions(aws.Region)
	delete(s.Env, "AWS_SHARED_CREDENTIALS_FILE")
	s.Write(".aws/config", "[profile live]\nregion = "+aws.Region+"\n"+cloud.User("alice").INI())
	const steps = 7
	outputs := codeBlocks(t, "docs/laptop.md", "text", steps)
	for i, commands := range codeBlocks(t, "docs/laptop.md", "sh", steps) {
		if strings.HasPrefix(commands, "kubetoken convert") {
			s.With("AWS_CA_BUNDLE", s.Env["SSL_CERT_FILE"]).
				Run("aws", "eks", "update-kubeconfig", "--name", clusterName, "--profile", "live", "--alias", "old").
				OK()
		}
		got := strings.ReplaceAll(s.paste("exec 2>&1\n"+commands).Stdout, s.Home, "/home/alice")
		// In the guide, an ellipsis stands for any text.
		want := strings.NewReplacer("…\n", ".*", "…", ".*").Replace(regexp.QuoteMeta(outputs[i]))
		if !regexp.MustCompile("(?s)^" + want).MatchString(got) {
			t.Errorf("%s printed\n%s\nand the guide shows\n%s", commands, got, outputs[i])
		}
	}
}

func TestCIGuideRuns(t *testing.T) {
	t.Parallel()
	var pipeline map[string]struct {
		IDTokens map[string]struct{ Aud string } `yaml:"id_tokens"`
		Script   []string
	}
	testkit.Must(t, yaml.Unmarshal([]byte(codeBlocks(t, "docs/ci.md", "yaml", 1)[0]), &pipeline))
	for source, job := range pipeline {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, source)
			cluster := s.startCluster(clusterName)
			var idToken string
			switch cloud := s.cloud.(type) {
			case *aws.Cloud:
				s.paste(codeBlocks(t, "docs/ci.md", "sh", 1)[0]).Exit(0, "REVISION: 1")
				s.paste("kubetoken run eks --cluster prod --region eu-west-1 -- helm uninstall app")
				delete(s.Env, "AWS_SHARED_CREDENTIALS_FILE")
				s.Env["AWS_ROLE_ARN"], idToken = aws.RoleARN("ci"), cloud.WebIdentity("gitlab")
			case *azure.Cloud:
				// No variable leads to the stand-ins, so their addresses are added to the command.
				s.Program("kubetoken", fmt.Sprintf(
					`shift 2; exec %q run aks --authority-host %s --disable-instance-discovery --arm-endpoint %s "$@"`,
					testkit.Binary(t), cloud.Entra.URL, cloud.ARM.URL))
				delete(s.Env, "ARM_CLIENT_SECRET")
				s.Env["ARM_SUBSCRIPTION_ID"], idToken = azure.Subscription, cloud.Assertion(s.user, time.Hour)
			}
			for name := range job.IDTokens {
				s.Env[name] = idToken
			}
			s.Env["TMPDIR"] = s.Home
			s.paste(strings.Join(job.Script, "\n")).Exit(0, "REVISION: 1")
			cluster.Kubectl("get", "configmap", "app")
		})
	}
}
