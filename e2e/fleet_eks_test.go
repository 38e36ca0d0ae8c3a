package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const (
	devAccount  = aws.Account
	liveAccount = "444455556666"
	otherRegion = "us-east-2"
)

// accounts is a laptop with the profiles dev and live, which have keys of their own, and no default.
type accounts struct {
	*scene
	aws *aws.Cloud
	// servers has each account's cluster "web".
	servers map[string]*testkit.Server
	cas     map[string]*testkit.CA
}

func newAccounts(t *testing.T) *accounts {
	t.Parallel()
	a := &accounts{scene: newScene(t, "eks"), servers: map[string]*testkit.Server{}, cas: map[string]*testkit.CA{}}
	a.aws = a.cloud.(*aws.Cloud)
	delete(a.Env, "AWS_SHARED_CREDENTIALS_FILE")
	a.Env["AWS_REGION"] = aws.Region
	a.Write(".aws/credentials",
		"[dev]\n"+a.aws.UserIn(devAccount, "dev").INI()+"[live]\n"+a.aws.UserIn(liveAccount, "live").INI())
	a.replaceWeb(devAccount)
	a.replaceWeb(liveAccount)
	return a
}

// replaceWeb publishes a new server, which takes any caller: only kubetoken can keep a request from it.
func (a *accounts) replaceWeb(account string) {
	a.servers[account], a.cas[account] = a.lightCluster("unused")
	a.aws.DeleteCluster(aws.ClusterARN("unused"))
	a.servers[account].Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		markAsAPIServer(w)
		answerWith(http.StatusOK, "text/plain", "web in "+account)(w, r, next)
	})
	a.aws.SetClusterAt(aws.ARNAt(account, aws.Region, "web"), aws.Active(a.servers[account].URL, a.cas[account]))
}

func (a *accounts) add(account, region, name string) {
	a.aws.SetClusterAt(aws.ARNAt(account, region, name), aws.Active(nowhere, a.cas[account]))
}

func (a *accounts) merge(flags string, env ...string) testkit.Result {
	a.t.Helper()
	return a.With(env...).Kubetoken(strings.Fields("kubeconfig eks --merge ~/.kube/config " + flags)...)
}

func (a *accounts) kubectl(context string, env ...string) testkit.Result {
	a.t.Helper()
	return a.With(env...).Run("kubectl", "--context", context, "get", "--raw", "/api")
}

func (a *accounts) wantContexts(want ...string) {
	a.t.Helper()
	if got := a.contexts(a.Path(".kube/config")); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		a.t.Fatalf("the contexts are %q, want %q", got, want)
	}
}

func long(account, name string) string { return "eks-" + account + "-" + aws.Region + "-" + name }

func TestAPinnedEntryNeverReachesAnotherAccount(t *testing.T) {
	a := newAccounts(t)
	a.merge("--cluster web --broker --account "+devAccount, a.aws.User("dev").Env()...).OK()
	a.kubectl("eks-web", "AWS_PROFILE", "dev").Exit(0, "web in "+devAccount)
	a.kubectl("eks-web", "AWS_PROFILE", "live").Exit(1, devAccount, liveAccount)
	if requests := a.servers[liveAccount].Requests(); len(requests) > 0 {
		t.Errorf("the live cluster got %q", requests)
	}

	// A lookup or a role tells the account, in blocks too.
	for _, flags := range []string{"--profile dev", "--broker --role-arn " + aws.RoleARN("admin")} {
		a.Kubetoken(strings.Fields("kubeconfig eks --cluster web -o terraform "+flags)...).
			Exit(0, `"--account", "`+devAccount)
	}
	// The lookup's word wins over a stale setting's.
	a.With(append(a.aws.User("dev").Env(), "AWS_ACCOUNT_ID", liveAccount)...).
		Kubetoken("kubeconfig", "eks", "--cluster", "web").Exit(0, devAccount).Hides(liveAccount)
}

func TestASecondClusterOfOneNameTakesALongerName(t *testing.T) {
	a := newAccounts(t)
	a.merge("--cluster web --profile dev --namespace shop").OK()
	a.merge("--cluster web --profile live").Exit(0, `added "`+long(liveAccount, "web"),
		`"eks-web" leads to`, devAccount)
	a.add(devAccount, otherRegion, "web")
	a.merge("--profile dev --keep-current --cluster "+aws.ARNAt(devAccount, otherRegion, "web"), "AWS_REGION", "").OK()
	elsewhere := "eks-" + devAccount + "-" + otherRegion + "-web"
	a.wantContexts("eks-web", long(liveAccount, "web"), elsewhere)
	const facts = `{.current-context} {.contexts[?(@.context.namespace=="shop")].name}`
	if got := a.view(a.Path(".kube/config"), facts); got != long(liveAccount, "web")+" eks-web" {
		t.Errorf("got %s in:\n%s", got, a.Read(".kube/config"))
	}
	a.kubectl("eks-web", "AWS_PROFILE", "live").Exit(0, "web in "+devAccount)

	// Each stays under its name, also when it is replaced, and when the short one has become free.
	a.Run("kubectl", "config", "rename-context", "eks-web", "mine").OK()
	a.replaceWeb(liveAccount)
	a.merge("--cluster web --profile live").OK()
	a.wantContexts("mine", long(liveAccount, "web"), elsewhere)
	a.kubectl("mine").Exit(0, "web in "+devAccount)
	a.kubectl(long(liveAccount, "web")).Exit(0, "web in "+liveAccount)

	a.refusesToMerge("--cluster web --profile live --alias eks-web", `the context "mine"`)
	a.Run("kubectl", "config", "rename-context", "mine", "eks-web").OK()
	before := a.Read(".kube/config")
	a.merge("--cluster web --profile live --alias eks-web --dry-run").Exit(0, `would replace "eks-web"`, "would make")
	if a.Read(".kube/config") != before {
		t.Fatal("a dry run changed the file")
	}
	a.merge("--cluster web --profile live --alias eks-web").Exit(0, `replaced "eks-web": it led to`, devAccount,
		backupName)
	a.kubectl("eks-web").Exit(0, "web in "+liveAccount)
}

func TestAContextThatLeadsElsewhereKeepsItsName(t *testing.T) {
	a := newAccounts(t)
	dev := "--cluster web --broker --profile dev --account " + devAccount
	a.Write(".kube/config", "contexts: [{name: eks-web, context: {cluster: in-another-file, user: admin}}]\n")
	a.merge(dev).Exit(0, `"eks-web" leads to another cluster`)
	a.wantContexts("eks-web", long(devAccount, "web"))

	a.Write(".kube/config", "contexts: [{name: eks-web, context: {namespace: shop}}]\n")
	a.merge(dev).OK()
	a.wantContexts("eks-web")

	a.merge("--cluster web --broker --profile live --alias live --account " + liveAccount).OK()
	a.Run("kubectl", "config", "set-context", "eks-web", "--user", "live").OK()
	a.merge(dev).Exit(0, `"eks-web" leads to eks web in `+liveAccount)
	a.wantContexts("eks-web", "live", long(devAccount, "web"))
}

// released is an entry as the first release wrote it, with no account.
func (a *accounts) released(flags string) {
	cluster := fmt.Sprintf("server: %s\n    certificate-authority-data: %s", a.servers[devAccount].URL,
		testkit.JSON(a.cas[devAccount].PEM))
	if strings.Contains(flags, "--broker") {
		cluster = "server: " + a.brokerURL() + "/clusters/web"
	}
	a.Write(".kube/config", fmt.Sprintf(`apiVersion: v1
kind: Config
clusters:
- name: eks-web
  cluster:
    %s
contexts:
- name: eks-web
  context: {cluster: eks-web, user: eks-web}
users:
- name: eks-web
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: kubetoken
      args: %s
      interactiveMode: IfAvailable
`, cluster, testkit.JSON(strings.Fields("eks --cluster web --region "+aws.Region+" "+flags))))
}

func TestEntriesOfTheFirstReleaseKeepTheirCluster(t *testing.T) {
	a := newAccounts(t)
	dev, live := a.aws.User("dev").Env(), a.aws.User("live").Env()
	for _, c := range []struct {
		was, now string
		env      []string
		replaced bool
		// beside is the new entry's name, or "" if the old one is updated.
		beside, says string
	}{
		{was: "--profile dev", now: "--profile dev"},
		{was: "--profile dev", env: dev},
		{env: dev},
		{was: "--profile dev", now: "--profile dev", replaced: true, says: "it led to eks web at https://"},
		{was: "--profile dev", now: "--profile dev --broker"},
		{was: "--profile dev --broker", now: "--profile dev --broker --account " + devAccount},
		{was: "--profile dev", now: "--profile live", beside: long(liveAccount, "web")},
		{env: live, beside: long(liveAccount, "web")},
		// Nothing shows that this is not another cluster with the same name.
		{env: dev, replaced: true, beside: long(devAccount, "web")},
		{was: "--profile dev --broker", now: "--profile live --broker", beside: long(liveAccount, "web")},
		{was: "--broker", now: "--broker --account " + liveAccount, env: live, beside: long(liveAccount, "web")},
	} {
		t.Logf("%q, then %q", c.was, c.now)
		a.released(c.was)
		before := a.Read(".kube/config")
		if c.replaced {
			a.replaceWeb(devAccount)
		}
		result := a.merge("--cluster web "+c.now, c.env...).Exit(0, c.says)
		after := a.Read(".kube/config")
		_, old, _ := strings.Cut(before, "users:")
		contexts := strings.Count(after, "context:") - 1
		if c.beside == "" && (contexts != 1 || !strings.Contains(after, "installHint")) ||
			c.beside != "" && (contexts != 2 || !strings.Contains(strings.ReplaceAll(after, `", "`, `","`), old)) {
			t.Errorf("the file is now:\n%s", after)
		}
		result.Exit(0, c.beside)
	}
}

func TestOthersEntriesAreNeitherReplacedNorPruned(t *testing.T) {
	a := newAccounts(t)
	byHand := `{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: kubetoken, ` +
		`args: [eks, --cluster, gone, --region, ` + aws.Region + `, --account, "` + devAccount + `"]}}`
	a.Write(".kube/config", `clusters:
- {name: eks-web, cluster: {server: "https://kind.example"}}
- {name: hand, cluster: {server: "https://gone.example"}}
contexts:
- {name: kind, context: {cluster: eks-web}}
- {name: hand, context: {cluster: hand, user: hand}}
users:
- {name: hand, user: `+byHand+"}\n")
	a.merge("--cluster web --profile dev").Exit(0, `"eks-web" leads to https://kind.example`)
	for _, name := range []string{"gone", "shared", "hidden"} {
		a.add(devAccount, aws.Region, name)
	}
	a.add(devAccount, otherRegion, "unasked")
	a.merge("--all --profiles dev,live --regions " + aws.Region + "," + otherRegion).OK()
	shared := long(devAccount, "shared")
	a.Run("kubectl", "config", "set-context", "copy", "--cluster", shared, "--user", shared).OK()
	a.Run("kubectl", "config", "use-context", long(devAccount, "gone")).OK()

	for _, arn := range []string{
		aws.ClusterARN("gone"), aws.ClusterARN("shared"), aws.ARNAt(devAccount, otherRegion, "unasked"),
		aws.ARNAt(liveAccount, aws.Region, "web"),
	} {
		a.aws.DeleteCluster(arn)
	}
	// This listing leaves out a cluster that exists, and cannot read the live account.
	a.aws.Deny("live", "ListClusters", "")
	a.aws.EKS.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/clusters" && strings.Contains(r.Header.Get("Authorization"), a.aws.User("dev").ID) {
			testkit.WriteJSON(w, http.StatusOK, map[string][]string{"clusters": {"web"}})
			return
		}
		next.ServeHTTP(w, r)
	})
	a.merge("--all --profiles dev,live --prune").Exit(12, "1 removed", "it was the current context",
		`the context "copy"`, "is not listed, but exists", `profile "live", `+aws.Region)
	a.wantContexts("kind", "hand", "copy", shared, long(devAccount, "web"), long(devAccount, "hidden"),
		long(liveAccount, "web"), "eks-"+devAccount+"-"+otherRegion+"-unasked")
}

func TestTemplatesGiveUniqueAndStableNames(t *testing.T) {
	a := newAccounts(t)
	a.add(devAccount, aws.Region, "tools")
	a.merge("--all --profiles all --alias {name} --namespace shop").Exit(0, `"web" would stand for several clusters`)
	a.wantContexts("tools", long(devAccount, "web"), long(liveAccount, "web"))
	a.Run("kubectl", "config", "set-context", "tools", "--namespace", "mine").OK()
	before := a.Read(".kube/config")
	if a.merge("--all --profiles dev --alias {name} --namespace shop").OK(); a.Read(".kube/config") != before {
		t.Errorf("with fewer clusters of that name, the file is:\n%s", a.Read(".kube/config"))
	}
	a.add(liveAccount, aws.Region, "tools")
	a.merge("--all --profiles live --alias {name}").Exit(0, `"tools" leads to eks tools in `+devAccount)

	printed := a.Kubetoken("kubeconfig", "eks", "--all", "--profiles", "live,dev", "--broker",
		"--alias", "{profile}/{Name}@{location}").OK().Stdout
	a.Write(".kube/config", printed)
	at := "@" + aws.Region
	a.wantContexts("dev/tools"+at, "dev/web"+at, "live/tools"+at, "live/web"+at)
	a.kubectl("live/web"+at, "AWS_PROFILE", "dev").Exit(0, "web in "+liveAccount)
}

func TestARerunFollowsARenamedContext(t *testing.T) {
	a := newAccounts(t)
	a.merge("--all --profile dev").Exit(0, "1 added")
	a.Run("kubectl", "config", "rename-context", long(devAccount, "web"), "mine").OK()
	before := a.Read(".kube/config")
	if a.merge("--all --profile dev --prune").Exit(0, "1 unchanged"); a.Read(".kube/config") != before {
		t.Errorf("a rerun made this of the file:\n%s", a.Read(".kube/config"))
	}
	a.replaceWeb(devAccount)
	a.merge("--all --profile dev").Exit(0, "1 updated")
	a.wantContexts("mine")
	if server := a.view(a.Path(".kube/config"), "{.clusters[*].cluster.server}"); server != a.servers[devAccount].URL {
		t.Errorf("the replaced cluster's entry leads to %s", server)
	}
}

func TestAnEntryKeepsItsProfileAmongSeveralInOneAccount(t *testing.T) {
	a := newAccounts(t)
	a.Write(".aws/config", "[default]\nregion = eu-north-1\n[profile admin]\nsource_profile = dev\nrole_arn = "+
		aws.RoleARN("admin")+"\n")
	a.merge("--all --profiles dev,admin").Exit(0, "1 added")
	before := a.Read(".kube/config")
	if calls := a.aws.Calls("DescribeCluster"); calls != 1 || !strings.Contains(before, "- dev\n") {
		t.Fatalf("after %d descriptions, the file is:\n%s", calls, before)
	}
	a.merge("--all --profiles all --account "+devAccount).Exit(0, "0 added, 0 updated")
	a.Write(".aws/credentials", "[live]\n"+a.aws.User("live").INI())
	a.Write(".aws/config", "[profile admin]\nsource_profile = live\nrole_arn = "+aws.RoleARN("admin")+"\n")
	if a.merge("--all --profiles dev,admin").Exit(10, "kept"); a.Read(".kube/config") != before {
		t.Errorf("the file is now:\n%s", a.Read(".kube/config"))
	}
}

func TestListGoesOnPastWhatFails(t *testing.T) {
	a := newAccounts(t)
	a.Write(".aws/config", "[profile sso]\nsso_start_url = https://example.awsapps.com/start\nsso_region = us-east-1\n"+
		"sso_account_id = 777788889999\nsso_role_name = Admin\n")
	a.aws.EnableRegions(aws.Region, otherRegion)
	a.aws.SetPageSize(2)
	for i := range 5 {
		a.add(devAccount, otherRegion, fmt.Sprint("batch-", i))
	}
	a.aws.SetClusterAt(aws.ClusterARN("new"), aws.Cluster{Status: "CREATING"})
	a.aws.Deny("live", "ListClusters", otherRegion)
	var requests atomic.Int32
	a.aws.EKS.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/clusters") && requests.Add(1)%3 == 0 {
			w.Header().Set("X-Amzn-Errortype", "TooManyRequestsException")
			http.Error(w, "{}", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
	list := func(flags string) testkit.Result { return a.Kubetoken(strings.Fields("list eks " + flags)...) }

	got := decode[listed](t, list("--profiles all --regions all -o json").
		Exit(12, `profile "live", `+otherRegion, "eks:ListClusters", `profile "sso"`, "aws sso login --profile sso"))
	if len(got.Clusters) != 8 || len(got.Failures) != 2 || got.Failures[1].Code != 11 {
		t.Fatalf("got %+v", got)
	}
	if c := got.Clusters[1]; fmt.Sprintln(c.Name, c.Account, c.Location, c.State, c.Version, c.Flags["profile"]) !=
		fmt.Sprintln("web", devAccount, aws.Region, "ACTIVE", "1.33", "dev") {
		t.Errorf("got %+v", c)
	}
	list("--profiles sso,dev").Exit(11, "CREATING", "web")
	list("--profile dev --regions ap-east-1,"+aws.Region).Exit(12, "region ap-east-1 is enabled", "web")
	list("--profiles dev,live --account "+liveAccount).Exit(12, `profile "dev"`, "web")
	list("--profile dev --regions eu").Exit(2, "--regions takes")
	a.With("AWS_REGION", "").Kubetoken("list", "eks", "--profile", "dev").Exit(2, "--regions all")

	a.merge("--all --profile dev").Exit(0, "1 added", "skipped "+long(devAccount, "new"), "CREATING")
	a.merge("--all --profile dev --broker").Exit(0, "1 added, 1 updated")

	a.aws.Deny("dev", "DescribeRegions", "")
	list("--profile dev --regions all").Exit(12, "ec2:DescribeRegions")
	a.aws.Deny("dev", "DescribeCluster", "")
	list("--profile dev").Exit(12, "eks:DescribeCluster", "\nnew ", "\nweb ")
}

func TestListAsksSideBySideWithinABound(t *testing.T) {
	a := newAccounts(t)
	regions := []string{"eu-west-2", "eu-west-3", "us-east-1", "us-west-1", "us-west-2", "ca-central-1"}
	for i := range 120 {
		a.add(devAccount, regions[i%len(regions)], fmt.Sprint("c", i))
	}
	const bound = 32
	var counting sync.Mutex
	var running, most atomic.Int32
	a.aws.EKS.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		counting.Lock()
		most.Store(max(most.Load(), running.Add(1)))
		counting.Unlock()
		// Descriptions wait until the bound has been reached, which a listing in turn would never do.
		if r.URL.Path != "/clusters" {
			testkit.Eventually(t, "requests side by side", func() bool { return most.Load() >= bound })
		}
		running.Add(-1)
		next.ServeHTTP(w, r)
	})
	result := a.Kubetoken("list", "eks", "--profile", "dev", "--regions", strings.Join(regions, ",")).OK()
	if rows := strings.Count(result.Stdout, "\n"); rows != 121 || most.Load() != bound {
		t.Errorf("%d rows, with at most %d requests at once", rows, most.Load())
	}
}

func TestAScopeThatHangsCostsTheOthersNothing(t *testing.T) {
	a := newAccounts(t)
	a.aws.EKS.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), a.aws.User("live").ID) {
			testkit.Hang(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
	a.merge("--all --profiles all --timeout 8s").Exit(15, "1 added", `profile "live"`)
}
