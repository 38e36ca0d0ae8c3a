package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const (
	homeConfig = ".kube/config"
	backupName = homeConfig + ".kubetoken-backup"
)

func (a *accounts) args() string { return a.view(a.Path(homeConfig), "{.users[0].user.exec.args[*]}") }

// refusesToMerge requires an error, and that the file stays as it is.
func (a *accounts) refusesToMerge(flags string, says ...string) {
	a.t.Helper()
	before := a.Read(homeConfig)
	if a.merge(flags).Exit(2, says...); a.Read(homeConfig) != before {
		a.t.Errorf("%s changed the file to:\n%s", flags, a.Read(homeConfig))
	}
}

func TestARerunKeepsTheRole(t *testing.T) {
	a := newAccounts(t)
	admin, viewer := "--role-arn "+aws.RoleARN("admin"), "--role-arn "+aws.RoleARN("viewer")
	a.Write(".aws/config", "[profile another]\n"+a.aws.UserIn(devAccount, "another").INI())
	a.merge("--all --profile dev --external-id x "+admin).Exit(0, "1 added")
	before := a.Read(homeConfig)
	for _, flags := range []string{
		"--all --profile dev", "--all --profiles another,dev", "--cluster web --profile dev",
	} {
		a.merge(flags+" --keep-current").Exit(0, "kept --role-arn, --external-id")
		if a.Read(homeConfig) != before {
			t.Fatalf("%s changed the file to:\n%s", flags, a.Read(homeConfig))
		}
	}
	a.replaceWeb(devAccount)
	a.merge("--all", a.aws.User("dev").Env()...).Exit(0, "1 updated", "kept --profile, --role-arn")
	a.kubectl(long(devAccount, "web")).Exit(0, "web in "+devAccount)

	a.merge("--all --profile dev "+viewer).Exit(0, "changed --role-arn")
	if args := a.args(); !strings.Contains(args, viewer) || strings.Contains(args, admin) ||
		!strings.Contains(args, "--external-id x") {
		t.Errorf("the arguments are %s", args)
	}
	before = a.Read(homeConfig)
	a.merge("--all --profile dev --overwrite").Exit(0, "replaced", a.Path(backupName))
	if strings.Contains(a.args(), "--role-arn") || a.Read(backupName) != before {
		t.Errorf("the arguments are %s, and the backup is:\n%s", a.args(), a.Read(backupName))
	}
}

func TestARerunKeepsWhatTheUserAdded(t *testing.T) {
	a := newAccounts(t)
	a.merge("--cluster web --profile dev --api-version v1").OK()
	a.Write(homeConfig, strings.NewReplacer(
		"    server:", "    tls-server-name: localhost # mine\n    disable-compression: true\n    server:",
		"    exec:\n", "    as: auditor\n    x-owner: me\n    exec:\n      env: [{name: MINE, value: kept}]\n",
		"command: kubetoken", "command: "+testkit.Binary(t), "IfAvailable", "Never",
		"  context:\n", "  context:\n    extensions: [{name: colour, extension: {is: red}}]\n",
	).Replace(a.Read(homeConfig)))
	before := a.Read(homeConfig)
	if a.merge("--cluster web --profile dev").OK(); a.Read(homeConfig) != before {
		t.Fatalf("a rerun changed the file to:\n%s", a.Read(homeConfig))
	}
	a.replaceWeb(devAccount)
	a.merge("--cluster web --profile dev").OK()
	a.kubectl("eks-web").Exit(0, "web in "+devAccount)
	for _, added := range []string{
		"localhost # mine", "disable-compression: true", "as: auditor", "x-owner: me", "{name: MINE, value: kept}",
		testkit.Binary(t), "interactiveMode: Never", "is: red", "k8s.io/v1\n",
	} {
		if !strings.Contains(a.Read(homeConfig), added) {
			t.Errorf("%q is gone from:\n%s", added, a.Read(homeConfig))
		}
	}
	if _, err := os.Stat(a.Path(backupName)); err == nil {
		t.Error("nothing was removed, but there is a backup")
	}

	// kubectl refuses this field beside a CA, so it cannot stay.
	a.Run("kubectl", "config", "set-cluster", "eks-web", "--insecure-skip-tls-verify").OK()
	a.merge("--cluster web --profile dev").Exit(0, "removed insecure-skip-tls-verify", a.Path(backupName))
	a.merge("--cluster web --profile dev --broker --cluster-proxy http://127.0.0.1:1").
		Exit(0, "removed tls-server-name")
	a.refusesToMerge("--cluster web --profile dev", "--cluster-proxy needs the broker")
}

func TestAMergeNeverTakesAnotherCredential(t *testing.T) {
	a := newAccounts(t)
	write := func(name, contexts string) {
		a.Write(homeConfig, fmt.Sprintf(`clusters:
- {name: %[1]s, cluster: {server: %[2]q, certificate-authority-data: %[3]s}}
- {name: kind, cluster: {server: "https://kind.example"}}
users: [{name: %[1]s, user: {token: the-only-token}}]
contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s}}, %[4]s]
`, name, a.servers[devAccount].URL, testkit.JSON(a.cas[devAccount].PEM), contexts))
	}
	const dev = "--cluster web --profile dev"
	for _, cluster := range []string{"kind", "eks-web"} {
		write("eks-web", "{name: other, context: {cluster: "+cluster+", user: eks-web}}")
		a.refusesToMerge(dev+" --alias eks-web", `the context "other"`)
		a.refusesToMerge(dev+" --alias eks-web --overwrite", `the context "other"`)
		a.merge(dev).Exit(0, `added "`+long(devAccount, "web"), "not kubetoken's")
		if !strings.Contains(a.Read(homeConfig), "the-only-token") {
			t.Errorf("the token is gone:\n%s", a.Read(homeConfig))
		}
	}

	write("web", "")
	a.refusesToMerge(dev+" --alias web", "not kubetoken's", "--overwrite")
	a.merge(dev+" --alias web --overwrite").Exit(0, `replaced "web"`)
	if strings.Contains(a.Read(homeConfig), "the-only-token") ||
		!strings.Contains(a.Read(backupName), "the-only-token") {
		t.Errorf("the file is:\n%s\nand its backup:\n%s", a.Read(homeConfig), a.Read(backupName))
	}

	// kubetoken's own user can be shared too, and so can a user that another file of KUBECONFIG defines.
	a.Run("kubectl", "config", "set-context", "other", "--cluster", "kind", "--user", "web").OK()
	a.merge(dev + " --alias web").OK()
	a.refusesToMerge(dev+" --alias web --role-arn "+aws.RoleARN("admin"), `the context "other"`)
	a.Run("kubectl", "config", "set-context", "other", "--user", "elsewhere").OK()
	a.refusesToMerge(dev+" --alias elsewhere", `the context "other"`)
}

func TestAllLeavesAContextsOwnChoiceOfUser(t *testing.T) {
	a := newAccounts(t)
	name := long(devAccount, "web")
	a.merge("--all --profile dev").OK()
	a.Run("kubectl", "config", "set-credentials", "viewer", "--token", "t").OK()
	a.Run("kubectl", "config", "set-context", name, "--user", "viewer").OK()
	a.replaceWeb(devAccount)
	a.merge("--all --profile dev").Exit(0, "1 updated")
	got := strings.Fields(a.view(a.Path(homeConfig), "{.contexts[*].context.user} {.clusters[*].cluster.server}"))
	if !slices.Equal(got, []string{"viewer", a.servers[devAccount].URL}) {
		t.Errorf("got %q", got)
	}
}

func TestAllFailsIfItWritesNothing(t *testing.T) {
	a := newAccounts(t)
	a.aws.SetClusterAt(aws.ARNAt(devAccount, aws.Region, "web"), aws.Cluster{Status: "CREATING"})
	a.merge("--all --profile dev").Exit(14, "every cluster was skipped", "CREATING")
	if printed := a.Kubetoken("kubeconfig", "eks", "--all", "--profile", "dev").Exit(14).Stdout; printed != "" {
		t.Errorf("it printed %q", printed)
	}
	a.merge("--all --profile dev --region "+otherRegion).Exit(13, "no clusters were found")
	// With --prune, an empty listing is a valid result.
	a.merge("--all --profile dev --prune --region " + otherRegion).OK()
}

// Without the cluster, plain keys or a file are all that say which cluster is meant.
func TestEveryGeneratedFormIsPinned(t *testing.T) {
	a := newAccounts(t)
	keys := a.aws.User("dev").Env()
	a.merge("--cluster web --broker", keys...).OK()
	a.kubectl("eks-web", "AWS_PROFILE", "live").Exit(1, devAccount)
	if requests := a.servers[liveAccount].Requests(); len(requests) > 0 {
		t.Errorf("the live cluster got %q", requests)
	}
	for _, form := range []string{"--broker", "--broker -o terraform", "-o provider"} {
		generate := strings.Fields("kubeconfig eks --cluster not-created-yet " + form)
		a.With(keys...).Kubetoken(generate...).Exit(0, devAccount)
		if printed := a.Kubetoken(generate...).Exit(10, "give --account").Stdout; printed != "" {
			t.Errorf("%s without credentials printed %q", form, printed)
		}
		a.Kubetoken(append(generate, "--account", devAccount)...).OK()
		a.Kubetoken(strings.Fields("kubeconfig secret --name web --kubeconfig absent "+form)...).
			Exit(2, "give --context-server")
	}
}

func TestPruneKeepsWhatItCannotShowToBeUnused(t *testing.T) {
	a := newAccounts(t)
	name := long(devAccount, "web")
	a.merge("--all --profile dev").OK()
	a.aws.DeleteCluster(aws.ARNAt(devAccount, aws.Region, "web"))
	a.Run("kubectl", "config", "set-credentials", "viewer", "--token", "t").OK()
	a.Run("kubectl", "config", "set-context", name, "--user", "viewer").OK()
	a.merge("--all --profile dev --prune").Exit(0, "0 removed", "its context was changed")

	a.Run("kubectl", "config", "set-context", name, "--user", name).OK()
	a.aws.Deny("dev", "DescribeCluster", aws.Region)
	a.merge("--all --profile dev --prune").Exit(0, "0 removed", "may only be hidden")
	a.wantContexts(name)
}
