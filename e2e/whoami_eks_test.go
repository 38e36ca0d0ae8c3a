package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/whoami"
)

// eksAccess is a real API server that goes by the stand-in's access entries, and an administrator with the AWS CLI.
type eksAccess struct {
	*scene
	t       *testing.T
	aws     *aws.Cloud
	cluster *testkit.Cluster
	admin   *testkit.Sandbox
}

// in gives a subtest keys of its own, for a session of a role whose path they do not tell.
func (e eksAccess) in(t *testing.T, user, roleARN string) eksAccess {
	e.t, e.scene = t, e.with(e.aws.Assumed(user, roleARN, user).Env()...)
	e.Sandbox, e.scene.t, e.admin = e.For(t), t, e.admin.For(t)
	e.args = []string{"eks", "--cluster", clusterName, "--region", aws.Region}
	e.aws.CreateRole(roleARN, time.Now().Add(-time.Hour))
	return e
}

// grantWorks requires that the printed commands, as they stand, let the caller in.
func (e eksAccess) grantWorks(refused testkit.Result, flags ...string) {
	e.t.Helper()
	paste(e.t, e.admin, grantIn(refused), "aws")
	e.tool("whoami", flags...).OK()
}

func TestWhoamiPrintsEKSGrantsThatTheAWSCLITakes(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.Env["AWS_CA_BUNDLE"] = s.Env["SSL_CERT_FILE"]
	e := eksAccess{scene: s, aws: s.cloud.(*aws.Cloud)}
	e.cluster, e.admin = testkit.StartCluster(t, e.aws.AccessOptions(t, clusterName)),
		s.With(e.aws.User("root").Env()...)
	e.aws.Publish(clusterName, e.cluster.URL, e.cluster.CA)
	e.aws.SetPageSize(1)

	t.Run("only aws-auth", func(t *testing.T) {
		e := e.in(t, "ada", aws.RoleARN("teams/a+b/deploy"))
		e.aws.SetAuthenticationMode(clusterName, "CONFIG_MAP")
		e.grantWorks(e.tool("whoami").Exit(12, "401", "reads only the aws-auth", "cannot be undone",
			"without its path: "+aws.RoleARN("deploy"), "--principal-arn "+aws.RoleARN("teams/a+b/deploy")))
	})
	t.Run("an SSO role that may read nothing of AWS", func(t *testing.T) {
		role := aws.RoleARN("aws-reserved/sso.amazonaws.com/eu-central-1/AWSReservedSSO_Dev_0123456789abcdef")
		e := e.in(t, "bob", role)
		e.Env["AWS_CONFIG_FILE"] = e.Write("sso-config", "[default]\nsso_region = eu-central-1\n")
		e.aws.Deny("bob", "GetRole", "")
		e.aws.Deny("bob", "ListAccessEntries", "")
		e.grantWorks(e.tool("whoami").Exit(12, "could not be read", "aws iam get-role", "--principal-arn "+role))
	})
	t.Run("no policy, then one for another namespace", func(t *testing.T) {
		role := aws.RoleARN("teams/viewer")
		e := e.in(t, "cleo", role)
		e.aws.Deny("cleo", "GetRole", "")
		e.aws.AddAccessEntry(clusterName, role, time.Now())
		e.grantWorks(e.tool("whoami", "-n", "shop").Exit(12, "403", role+" has no policy"), "-n", "shop")
		e.grantWorks(e.tool("whoami", "-n", "blog").Exit(12, "AmazonEKSViewPolicy for shop", "namespaces=shop,blog"),
			"-n", "blog")
		e.tool("whoami", "-n", "shop").OK()
	})
	t.Run("a role that was made again", func(t *testing.T) {
		e := e.in(t, "dan", aws.RoleARN("reborn"))
		e.aws.AddAccessEntry(clusterName, aws.RoleARN("reborn"), time.Now().Add(-48*time.Hour))
		e.grantWorks(e.tool("whoami").Exit(12, "deleted and created again", "delete-access-entry"))
	})
	t.Run("an entry with another path", func(t *testing.T) {
		e := e.in(t, "eve", aws.RoleARN("new/moved"))
		e.aws.SetAuthenticationMode(clusterName, "API")
		e.aws.AddAccessEntry(clusterName, aws.RoleARN("moved"), time.Now())
		e.tool("whoami").Exit(12, "needs the role's own path", "ignores the aws-auth",
			"create-access-entry --cluster-name prod --principal-arn "+aws.RoleARN("new/moved"))
	})
	t.Run("the AWS CLI's own context", func(t *testing.T) {
		e := e.in(t, "fay", aws.RoleARN("legacy"))
		paste(t, e.Sandbox, "aws eks update-kubeconfig --name prod --region "+aws.Region, "aws")
		e.Kubetoken("whoami").Exit(12, "is not installed", "assumed-role/legacy/fay", "no access entry")

		// The CLI signs for STS's overridden address, so it is run with none.
		e.Program("aws", `unset AWS_ENDPOINT_URL_STS; exec `+testkit.Tool(t, "aws")+` "$@"`)
		got := decode[whoami.Report](t, e.Kubetoken("whoami", "-o", "json").Exit(12))
		if !strings.Contains(got.Via, "the plugin aws") || got.Cluster.Account != aws.Account || len(got.Notes) > 0 ||
			!slices.Contains(got.Refusal.Steps[0].Args, aws.RoleARN("legacy")) {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("another account", func(t *testing.T) {
		e := e.in(t, "gus", "arn:aws:iam::"+liveAccount+":role/outsider")
		use := func(flags ...string) testkit.Result {
			config := e.cluster.ExecKubeconfig("client.authentication.k8s.io/v1", e.argsWith(flags...)...)
			return e.Kubetoken("whoami", "--kubeconfig", e.Write("outsider", config))
		}
		use("--account", aws.Account).Exit(12, "are in account "+liveAccount+", and the cluster is in "+aws.Account)
		use().Exit(12, "Account "+liveAccount+" has no cluster prod")
		e.aws.SetClusterAt(aws.ARNAt(liveAccount, aws.Region, clusterName), aws.Active(nowhere, e.cluster.CA))
		use().Exit(12, "does not point to the cluster prod of account "+liveAccount).Hides("Cluster's account")
		e.Env["AWS_SECRET_ACCESS_KEY"] = "mistyped-secret"
		use().Exit(12, "STS rejects these credentials", "SignatureDoesNotMatch").Hides("access-entry", "mistyped")
	})
	t.Run("the chain", func(t *testing.T) {
		s := s.with("AWS_PROFILE", "ops")
		s.Sandbox = s.For(t)
		s.Write(".aws/config", "[profile ops]\nsource_profile = default\nrole_arn = "+aws.RoleARN("hop")+"\n")
		got := decode[whoami.Report](t, s.tool("whoami", "-o", "json").Exit(12))
		if !slices.Equal(got.Roles, []string{aws.RoleARN("hop"), aws.RoleARN("admin")}) || got.Account != aws.Account ||
			!strings.HasPrefix(got.Origin, `profile "default" in `) || got.Reason != `AWS_PROFILE is "ops"` {
			t.Errorf("got %+v", got)
		}
		s.with(e.aws.User("hal").Env()...).tool("whoami").
			Exit(12, "AWS_ACCESS_KEY_ID is set, which wins over AWS_PROFILE")
	})
}
