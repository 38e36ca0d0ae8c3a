package azure_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

func (s scene) whoami(args ...string) testkit.Result {
	s.t.Helper()
	return s.Kubetoken(append([]string{"whoami"}, args...)...).Hides(s.cloud.Secrets()...)
}

func TestWhoamiShowsTheChain(t *testing.T) {
	t.Parallel()
	cloud := standin.New(t)
	for login, texts := range map[string][]string{
		"secret":      {"client secret login", "ARM_CLIENT_SECRET is set", standin.ClientID("alice")},
		"app-service": {"managed identity login", "--login is msi"},
		"az":          {"Azure CLI login of alice", "nothing else is configured", "alice@example.org"},
	} {
		s := newScene(t, cloud, "alice")
		s.whoami(append([]string{"aks"}, logins[login](s)...)...).
			Exit(0, append(texts, standin.ObjectID("alice"), standin.Tenant, standin.ServerID, standin.Group)...)
	}
	s := newScene(t, cloud, "alice")
	s.name("ARM", "ARM_CLIENT_SECRET", "not the secret")
	s.whoami("aks").Exit(12, "ARM_CLIENT_SECRET is set", "AADSTS7000215").Hides("not the secret")
	if requests := cloud.ARM.Requests(); len(requests) > 0 {
		t.Errorf("with no cluster named: %q", requests)
	}
}

// grantOf returns the one command that `whoami -o json` gives for a refusal.
func grantOf(t *testing.T, result testkit.Result) []string {
	t.Helper()
	var report struct {
		Refusal struct{ Steps []struct{ Args []string } }
	}
	testkit.Must(t, json.Unmarshal([]byte(result.Exit(12).Stdout), &report))
	if len(report.Refusal.Steps) != 1 {
		t.Fatalf("not one step: %s", result.Stdout)
	}
	return report.Refusal.Steps[0].Args
}

// A real API server refuses here. It takes AKS's tokens of Tenant, and grants no one anything.
func TestWhoamiExplainsARefusal(t *testing.T) {
	t.Parallel()
	cloud := standin.New(t)
	options := cloud.ClusterOptions("")
	options.RBAC = true
	cluster := testkit.StartCluster(t, options)
	// No controller runs here to fill in the role.
	cluster.Kubectl("patch", "clusterrole", "view", "--patch",
		`{"rules":[{"apiGroups":[""],"resources":["pods"],"verbs":["list"]}]}`).OK()
	// The authenticator fetches Entra's keys in the background.
	probe := newScene(t, cloud, "probe")
	static := probe.Write("static", cluster.TokenKubeconfig(probe.aks(logins["secret"](probe)...).Credential().Token))
	testkit.Eventually(t, "the JWT authenticator", func() bool { return probe.Whoami(static).Code == 0 })

	// named puts a cluster that has the user's name, and returns whoami's arguments for it.
	named := func(s scene, k standin.Cluster, flags ...string) []string {
		k.URL, k.CA = cluster.URL, cluster.CA
		cloud.Put(s.user, k)
		return slices.Concat([]string{"aks"}, cloud.ClusterArgs(s.user), flags)
	}
	// byAddress writes a context like `az aks get-credentials`'s, which has the cluster's host name and not its ID.
	byAddress := func(s scene, args ...string) string {
		host := s.user + ".hcp.azmk8s.invalid:443"
		proxy := testkit.ConnectProxy(s.t, host, strings.TrimPrefix(cluster.URL, "https://"))
		return s.Write("kubeconfig", fmt.Sprintf(`current-context: c
contexts: [{name: c, context: {cluster: c, user: c}}]
clusters: [{name: c, cluster: {server: "https://%s", proxy-url: %q, tls-server-name: localhost,
  certificate-authority-data: %s}}]
users: [{name: c, user: {exec: {apiVersion: %s, command: kubetoken, args: %s}}}]`, host, proxy,
			testkit.JSON(cluster.CA.PEM), v1beta1,
			testkit.JSON(append([]string{"aks", "--arm-endpoint", cloud.ARM.URL}, args...))))
	}
	assignment := func(s scene, scope string) []string {
		return []string{
			"az", "role", "assignment", "create", "--role", "Azure Kubernetes Service RBAC Reader",
			"--assignee", standin.ObjectID(s.user), "--scope", scope,
		}
	}
	wantGrant := func(s scene, want []string, args ...string) {
		s.t.Helper()
		if got := grantOf(s.t, s.whoami(append(args, "-o", "json")...)); !slices.Equal(got, want) {
			s.t.Errorf("the grant is %q, want %q", got, want)
		}
	}
	for name, test := range map[string]func(s scene){
		"binding": func(s scene) {
			args := named(s, standin.Cluster{})
			s.whoami(args...).Exit(12, "403", "Kubernetes RBAC").Hides("az role")
			cluster.Kubectl(grantOf(s.t, s.whoami(append(args, "-o", "json")...))[1:]...).OK()
			testkit.Eventually(s.t, "the binding to count", func() bool { return s.whoami(args...).Code == 0 })
			s.whoami(args...).Exit(0, standin.Subscription, cluster.URL)
		},
		"assignment": func(s scene) {
			args := named(s, standin.Cluster{AzureRBAC: true})
			wantGrant(s, assignment(s, standin.ResourceID(s.user)), args...)
			wantGrant(s, assignment(s, standin.ResourceID(s.user)+"/namespaces/shop"),
				append(args, "--context-namespace", "shop")...)
		},
		"found-by-address": func(s scene) {
			named(s, standin.Cluster{AzureRBAC: true})
			wantGrant(s, assignment(s, standin.ResourceID(s.user)), "--kubeconfig", byAddress(s))
		},
		"not-the-named-one": func(s scene) {
			named(s, standin.Cluster{AzureRBAC: true})
			cloud.Put("other", standin.Cluster{URL: server, CA: cluster.CA, AzureRBAC: true})
			wantGrant(s, assignment(s, standin.ResourceID(s.user)),
				"--kubeconfig", byAddress(s, "--cluster", standin.ResourceID("other")))
		},
		"audience": func(s scene) {
			s.whoami(named(s, standin.Cluster{}, "--server-id", standin.OwnServerID)...).
				Exit(12, "401", "audience is "+standin.OwnServerID, "--server-id "+standin.ServerID)
		},
		"tenant": func(s scene) {
			// The subscription is the login's, so that Resource Manager shows the cluster, and the cluster is not.
			subscription := standin.ClientID(s.user)
			cloud.AddSubscription(standin.Account{ID: subscription, Tenant: standin.OtherTenant})
			named(s, standin.Cluster{Subscription: subscription})
			s.whoami("--kubeconfig", byAddress(s, "--tenant-id", standin.OtherTenant)).
				Exit(12, "401", "from tenant "+standin.OtherTenant, "--tenant-id "+standin.Tenant)
		},
		"tenant-of-a-hidden-cluster": func(s scene) {
			s.whoami("--kubeconfig", byAddress(s, "--tenant-id", standin.OtherTenant)).
				Exit(12, "401", "may take another tenant's")
		},
		"groups": func(s scene) {
			cloud.JoinManyGroups(s.user)
			args := named(s, standin.Cluster{})
			s.whoami(args...).Exit(12, "401", "application is in more than 200 groups")
			s.loginCLI(s.user)
			s.whoami(append(args, "--login", "azurecli")...).Exit(12, "403", "more than 200, so the token holds none")
		},
		"local": func(s scene) {
			s.whoami(named(s, standin.Cluster{Local: true, LocalToken: cluster.AdminToken}, "--admin")...).
				Exit(0, "local account clusterAdmin")
		},
		"kubelogin": func(s scene) {
			cloud.LoginManaged(s.Sandbox, s.user)
			config := strings.Replace(
				cluster.ExecKubeconfig(v1beta1, "get-token", "-l", "msi", "--server-id", standin.ServerID),
				"kubetoken", testkit.Tool(s.t, "kubelogin"), 1)
			s.whoami("--kubeconfig", s.Write("kubeconfig", config)).
				Exit(12, "kubelogin", "managed identity login", standin.ObjectID(s.user), "create rolebinding")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, cloud, "whoami-"+name)
			logins["secret"](s)
			test(s)
		})
	}
}
