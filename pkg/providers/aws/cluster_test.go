package aws_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const (
	endpoint  = "https://abc123.gr7.eu-west-1.eks.example"
	outpostID = "0f6c2a52-7c1e-4f0e-9d55-3b1f6f0c9a11"
)

func (w *world) kubeconfig(args ...string) testkit.Result {
	w.t.Helper()
	return w.Kubetoken(append([]string{"kubeconfig", "eks", "--cluster", "prod"}, args...)...)
}

func described(status string) standin.Cluster {
	cluster := standin.Cluster{Status: status, Endpoint: endpoint}
	cluster.CA.PEM = slices.Concat(testkit.NewCA().PEM, testkit.NewCA().PEM)
	return cluster
}

func TestClusterStatuses(t *testing.T) {
	w := asAlice(t)
	w.kubeconfig().Exit(13, "eu-west-1", "list-clusters")
	for _, status := range []string{"ACTIVE", "UPDATING"} {
		cluster := described(status)
		w.cloud.SetCluster("prod", cluster)
		w.kubeconfig().Exit(0, endpoint, base64.StdEncoding.EncodeToString(cluster.CA.PEM))
	}
	w.kubeconfig("--region", "us-east-1").Exit(13, "us-east-1")
	for _, status := range []string{"CREATING", "PENDING", "DELETING", "FAILED", "SOMETHING_NEW"} {
		w.cloud.SetCluster("prod", described(status))
		w.kubeconfig().Exit(14, status)
	}
	for status, timeout := range map[string]string{"FAILED": "1m", "DELETING": "2s"} {
		w.cloud.SetCluster("prod", described(status))
		result := w.Kubetoken("wait", "eks", "--cluster", "prod", "--timeout", timeout)
		if waited := strings.Contains(result.Stderr, "gave up"); result.Code == 0 || waited == (status == "FAILED") {
			t.Errorf("waiting on %s: exit %d, %s", status, result.Code, result.Stderr)
		}
	}
	w.cloud.SetCluster("prod", standin.Cluster{Status: "ACTIVE"})
	w.kubeconfig().Exit(14, "no endpoint")
	w.cloud.SetCluster("prod", standin.Cluster{Status: "ACTIVE", Connector: map[string]string{"provider": "OTHER"}})
	w.kubeconfig().Exit(2, "Connector")
	w.cloud.SetState("prod", testkit.Forbidden)
	w.kubeconfig().Exit(12, "eks:DescribeCluster", "user/alice")
}

func TestNotFoundNamesTheAccountRegionAndIdentity(t *testing.T) {
	w := asAlice(t)
	w.kubeconfig().Exit(13, "account "+standin.Account, "region eu-west-1", ":user/alice", "AWS_ACCESS_KEY_ID")
	w.kubeconfig("--role-arn", otherRole, "--region", "us-east-2").
		Exit(13, "account "+otherAccount, "region us-east-2", otherRole)
	w.Write(".aws/credentials", w.expand(workKeys))
	w.kubeconfig("--profile", "work").Exit(13, ":user/work", `profile "work"`)

	w.cloud.STS.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { http.NotFound(w, nil) })
	w.kubeconfig().Exit(13, "account unknown", "region eu-west-1", "AWS_ACCESS_KEY_ID")
}

func TestJSONThatIsNotFromEKSIsNeitherAClusterNorAnEmptyList(t *testing.T) {
	w := asAlice(t)
	w.Kubetoken("list", "eks").OK()
	for _, body := range []string{"", "null", "{}", `{"cluster": {}}`, `{"status": "ok"}`, "[]", "<html>MARKER"} {
		w.cloud.EKS.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = io.WriteString(w, body)
		})
		w.kubeconfig().Exit(15, "not in AWS's format").Hides("MARKER")
		w.Kubetoken("list", "eks").Exit(15, "not in AWS's format").Hides("MARKER")
	}
}

func TestOnlyEKSItselfCanSayThatAClusterIsMissing(t *testing.T) {
	w := asAlice(t)
	w.cloud.SetCluster("prod", described("ACTIVE"))
	elsewhere := "arn:aws:eks:eu-west-1:444455556666:cluster/"
	w.kubeconfig("--cluster", elsewhere+"prod").Exit(12, "444455556666", standin.Account)
	w.kubeconfig("--cluster", elsewhere+"other").Exit(12, "444455556666", standin.Account)
	w.kubeconfig("--cluster", standin.ClusterARN("other")).Exit(13)
	w.kubeconfig("--cluster", standin.ClusterARN("prod")).Exit(0, endpoint)

	for _, body := range []string{
		"<html>Not Found</html>", `{"message": "no route"}`, `{"__type": "UnknownOperationException"}`, "",
	} {
		w.cloud.EKS.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			http.Error(w, body, http.StatusNotFound)
		})
		w.kubeconfig().Exit(15)
	}
}

func TestALookupReplacesACachedSessionThatAWSRefuses(t *testing.T) {
	t.Parallel()
	const denial = "not authorized to perform: eks:DescribeCluster with an explicit deny in an identity-based policy"
	for name, end := range map[string]func(*standin.Cloud){
		"unknown": (*standin.Cloud).Revoke,
		"denied": func(cloud *standin.Cloud) {
			cloud.EKS.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				cloud.EKS.Intercept(nil)
				testkit.WriteJSON(w, http.StatusForbidden,
					map[string]string{"__type": "AccessDeniedException", "message": denial})
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := asAlice(t)
			w.cloud.SetCluster("prod", described("ACTIVE"))
			chain := []string{"--role-arn", role("a"), "--role-arn", role("b")}
			w.kubeconfig(chain...).OK()
			end(w.cloud)
			w.kubeconfig(chain...).Exit(0, endpoint)
			w.signsAs("alice/a/b", w.eks(chain...))
			w.wantCalls("AssumeRole", 4)

			// A lack of permission is not worth a new session.
			w.cloud.SetState("prod", testkit.Forbidden)
			w.kubeconfig(chain...).Exit(12)
			w.wantCalls("AssumeRole", 4)
		})
	}
}

func TestFindingAClusterNeedsItsNameAndRegion(t *testing.T) {
	w := asAlice(t)
	w.cloud.SetCluster("prod", described("ACTIVE"))
	w.kubeconfig("--cluster", "../other").Exit(2, "--cluster")
	w.Kubetoken("kubeconfig", "eks", "--cluster-id", outpostID).Exit(2, "--cluster")
	w.set("AWS_REGION", "")
	w.kubeconfig().Exit(2, "--region")
	w.kubeconfig("--broker", "--account", standin.Account).Exit(2, "give --region")
	w.onInstance(standin.Instance{Region: standin.Region})
	w.kubeconfig().Exit(0, endpoint, "- --region\n")
	w.kubeconfig("--broker").Exit(0, "- --region\n", standin.Region, standin.Account)
}

func TestOutpostsKubeconfigsSignTheRightID(t *testing.T) {
	w := asAlice(t)
	cluster := described("ACTIVE")
	cluster.ID, cluster.Outpost = outpostID, map[string]string{"controlPlaneInstanceType": "m5.large"}
	w.cloud.SetCluster("prod", cluster)
	w.kubeconfig().Exit(2, "add --cluster-id "+outpostID)
	w.kubeconfig("--cluster-id", "of-an-older-cluster").Exit(2, "add --cluster-id "+outpostID)
	w.kubeconfig("--cluster-id", outpostID).Exit(0, outpostID)

	cluster.Outpost = map[string]string{"etcdInstanceType": "m5.large"}
	w.cloud.SetCluster("prod", cluster)
	w.kubeconfig().OK().Hides(outpostID)
	w.kubeconfig("--cluster-id", outpostID).Exit(2, "leave out --cluster-id")
}
