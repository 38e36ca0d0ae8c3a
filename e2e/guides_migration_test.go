//go:build unix

package e2e

import (
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

func TestMigrationGuideRuns(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.startCluster(clusterName)
	s.With("AWS_CA_BUNDLE", s.Env["SSL_CERT_FILE"]).
		Run(testkit.Tool(t, "aws"), "eks", "update-kubeconfig", "--name", clusterName, "--region", aws.Region).OK()
	blocks := codeBlocks(t, "docs/migration.md", "sh", 2)
	s.paste(blocks[0]).Exit(0, "-command: aws", "+args: [eks, --cluster, prod, --region, eu-west-1]",
		"Nothing was changed; --write converts 1 user(s) and keeps a backup")
	s.paste(blocks[1]).Exit(0, "Converted 1 user", ".kube/config.kubetoken-backup", s.user)
}

// The cluster stands both for Argo CD's own and for the one that it manages.
func TestArgoCDGuideRegistersTheCluster(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	cluster := s.startCluster(clusterName)
	cluster.Kubectl("create", "namespace", "argocd")
	s.Kubetoken("kubeconfig", "eks", "--cluster", clusterName, "--region", aws.Region, "--merge", ".kube/config").OK()
	s.Write("examples/argocd/eks.yaml", readFile(t, testkit.Root(), "examples", "argocd", "eks.yaml"))
	s.paste(codeBlocks(t, "docs/argocd.md", "sh", 3)[1]).Exit(0, codeBlocks(t, "docs/argocd.md", "text", 1)[0])
	cluster.Kubectl("get", "secret", "eks-prod", "-n", "argocd", "-o",
		"go-template={{range .data}}{{base64decode .}}{{end}}").
		Exit(0, cluster.URL, `"caData": `+testkit.JSON(cluster.CA.PEM))
}
