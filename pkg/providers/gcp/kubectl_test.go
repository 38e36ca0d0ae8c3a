package gcp_test

import (
	"testing"

	"github.com/kubetoken/kubetoken/internal/execcred"
	google "github.com/kubetoken/kubetoken/internal/standin/gcp"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

func TestKubectl(t *testing.T) {
	cloud := google.New(t)
	cluster := testkit.StartCluster(t, cloud.ClusterOptions("prod"))
	s := testkit.NewSandbox(t)
	s.Whoami(s.Write("config", cluster.ExecKubeconfig(execcred.V1, cloud.Login(s, "ada", "prod")...))).Exit(0, google.Email("ada"))
}
