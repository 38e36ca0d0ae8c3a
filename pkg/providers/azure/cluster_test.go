package azure_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

const server = "https://127.0.0.1:1"

// withCluster logs in with a secret, puts the cluster "prod", and returns its flags.
func withCluster(t *testing.T, cluster standin.Cluster) (scene, []string) {
	s := newScene(t, standin.New(t), "alice")
	logins["secret"](s)
	s.put(cluster)
	return s, s.cloud.ClusterArgs("prod")
}

func (s scene) put(cluster standin.Cluster) {
	cluster.URL, cluster.CA = server, testkit.WebCA()
	s.cloud.Put("prod", cluster)
}

func (s scene) kubeconfig(args ...string) testkit.Result {
	s.t.Helper()
	return s.Kubetoken(append([]string{"kubeconfig", "aks"}, args...)...)
}

func TestClusterStatesAreToldApart(t *testing.T) {
	t.Parallel()
	const user, admin = "listClusterUserCredential", "listClusterAdminCredential"
	for name, c := range map[string]struct {
		cluster standin.Cluster
		flags   string
		code    int
		message string
	}{
		"upgrading":          {cluster: standin.Cluster{ProvisioningState: "Upgrading"}},
		"a failed upgrade":   {cluster: standin.Cluster{ProvisioningState: "Failed"}},
		"may list, not read": {cluster: standin.Cluster{Forbidden: []string{"read"}}},
		"creating": {
			cluster: standin.Cluster{ProvisioningState: "Creating"}, code: 14, message: "still creating",
		},
		"stuck starting": {cluster: standin.Cluster{ProvisioningState: "Starting", PowerState: "Stopped"}},
		"stuck stopping": {cluster: standin.Cluster{ProvisioningState: "Stopping"}},
		"locked": {
			cluster: standin.Cluster{Local: true, Conflict: "ScopeLocked"}, code: 12, message: "az lock list",
		},
		"a disabled subscription": {
			cluster: standin.Cluster{Local: true, Conflict: "ReadOnlyDisabledSubscription"},
			code:    12, message: "ReadOnlyDisabledSubscription",
		},
		"busy": {
			cluster: standin.Cluster{Local: true, Conflict: "OperationNotAllowed"}, code: 14, message: "not ready",
		},
		"stopped": {cluster: standin.Cluster{PowerState: "Stopped"}, code: 14, message: "az aks start"},
		"deleting": {
			cluster: standin.Cluster{ProvisioningState: "Deleting"}, code: 14, message: "being deleted",
		},
		"AKS's own word": {cluster: standin.Cluster{Gone: true}, code: 13, message: "no such cluster"},
		"the same, to a role that may not read": {
			cluster: standin.Cluster{Gone: true, Forbidden: []string{"read"}}, code: 13, message: "no such cluster",
		},
		"no role name": {
			cluster: standin.Cluster{Local: true, ListingFails: "NotFound"}, code: 15, message: "role name",
		},
		"no control plane": {
			cluster: standin.Cluster{Local: true, ListingFails: "ControlPlaneNotFound"}, code: 14, message: "not ready",
		},
		"no cluster": {
			flags: "--cluster other", code: 13, message: "resource group " + standin.ResourceGroup +
				" of subscription " + standin.Subscription + " (ResourceNotFound), looked up with the client secret " +
				"login of client " + standin.ClientID("alice"),
		},
		"no group":        {flags: "--resource-group Größe(1)", code: 13, message: "ResourceGroupNotFound"},
		"no subscription": {flags: "--subscription " + standin.Tenant, code: 12, message: "SubscriptionNotFound"},
		"another tenant": {
			flags: "--tenant-id " + standin.OtherTenant, code: 12, message: "the subscription's tenant",
		},
		"denied": {
			cluster: standin.Cluster{Forbidden: []string{"read", user}}, code: 12, message: "Cluster User Role",
		},
		"admin denied": {cluster: standin.Cluster{
			Forbidden: []string{admin},
		}, flags: "--admin", code: 12, message: "Cluster Admin Role"},
		"no local accounts": {cluster: standin.Cluster{
			DisableLocalAccounts: true,
		}, flags: "--admin", code: 12, message: "local accounts disabled"},
		"the same, and unread": {
			cluster: standin.Cluster{DisableLocalAccounts: true, Forbidden: []string{
				"read",
			}}, flags: "--admin", code: 12, message: "local accounts disabled",
		},
		"no public name": {
			cluster: standin.Cluster{Local: true}, flags: "--endpoint public", code: 2, message: "private clusters",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, args := withCluster(t, c.cluster)
			args = append(args, strings.Fields(c.flags)...)
			s.aks(args...).Exit(c.code, c.message)
			s.kubeconfig(args...).Exit(c.code, c.message)
			if c.flags != "--admin" && count(s.cloud.ARM.Requests(), admin) > 0 {
				t.Error("the administrator's credential was asked for")
			}
		})
	}
}

func TestOnlyResourceManagerCanSayThatAClusterIsMissing(t *testing.T) {
	t.Parallel()
	s, args := withCluster(t, standin.Cluster{Local: true})
	listing := func(kubeconfig string) string {
		return `{"kubeconfigs":[{"value":` + testkit.JSON([]byte(kubeconfig)) + `}]}`
	}
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		for _, answer := range []testkit.Interceptor{
			answerWith(404, "<html>ResourceNotFound MARKER"), answerWith(404,
				`{"error":{"code":"NoRegisteredProviderFound"}}`),
			answerWith(400, `{"error":{"code":"ResourceNotFound"}}`), answerWith(403, "<html>MARKER"),
			answerWith(200, "{}"), answerWith(404, `{"code":"NotFound","message":"No such path."}`),
			answerWith(500, `{"code":"NotFound","message":"Could not find managed cluster resource"}`),
			answerWith(200, listing("MARKER")), answerWith(200,
				listing("users: [{name: a, user: {tokenFile: /MARKER}}]")),
		} {
			s.cloud.ARM.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == method {
					answer(w, r, next)
				} else {
					next.ServeHTTP(w, r)
				}
			})
			s.aks(append(args, "--no-cache")...).Exit(15).Hides("MARKER")
			s.kubeconfig(args...).Exit(15).Hides("MARKER")
		}
	}
}

func TestResourceManagerIsAskedOnlyWhenNeeded(t *testing.T) {
	t.Parallel()
	s, args := withCluster(t, standin.Cluster{})
	s.set("ARM_SUBSCRIPTION_ID", standin.Subscription)
	s.is("alice", "--arm-endpoint", s.cloud.ARM.URL)
	s.kubeconfig("--arm-endpoint", s.cloud.ARM.URL).Exit(2, "--cluster")
	if requests := s.cloud.ARM.Requests(); len(requests) != 0 {
		t.Fatalf("without --cluster: %q", requests)
	}
	s.is("alice", args...)
	before := s.cloud.Requests()
	s.is("alice", args...)
	s.is("alice", "--arm-endpoint", s.cloud.ARM.URL, "--cluster", strings.ToLower(standin.ResourceID("prod"))+"/")
	if requests := s.cloud.ARM.Requests(); len(requests) != 1 || s.cloud.Requests() != before {
		t.Errorf("a cold call and two warm ones asked %q, and the warm ones made %d requests", requests,
			s.cloud.Requests()-before)
	}

	s.cloud.RevokeARMTokens()
	s.kubeconfig(args...).Exit(0, server)
}

func TestClustersOwnServerIDIsUsed(t *testing.T) {
	t.Parallel()
	for _, forbidden := range [][]string{nil, {"read"}} {
		s, args := withCluster(t, standin.Cluster{ServerID: standin.OwnServerID, Forbidden: forbidden})
		_, err := standin.Inspect(s.aks(args...).Credential().Token, standin.OwnServerID)
		testkit.Must(t, err)
		s.is("alice", append(args, "--server-id", standin.ServerID)...)
	}
}

// stored returns all that kubetoken keeps, with each cache entry's data decoded.
func (s scene) stored() string {
	var all []byte
	testkit.Must(s.t, filepath.WalkDir(s.Path(".kube"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		raw := must(os.ReadFile(path))
		_, body, _ := bytes.Cut(raw, []byte("\n"))
		var record struct{ Data []byte }
		_ = json.Unmarshal(body, &record)
		all = slices.Concat(all, raw, record.Data)
		return nil
	}))
	return string(all)
}

func TestLocalCredentialsAreNeverWrittenToDisk(t *testing.T) {
	t.Parallel()
	s, args := withCluster(t, standin.Cluster{Local: true})
	first, second, admin := s.aks(args...).Credential(), s.aks(args...).Credential(),
		s.aks(append(args, "--admin")...).Credential()
	if bytes.Equal(first.ClientKey, second.ClientKey) || time.Until(first.Expiry) > time.Hour {
		t.Errorf("a rotation would go unnoticed: the same key twice, or an expiry of %s", first.Expiry)
	}
	s.put(standin.Cluster{Local: true, LocalToken: "a-local-token"})
	if token := s.aks(args...).Credential().Token; token != "a-local-token" {
		t.Errorf("the token is %q", token)
	}
	stored := s.stored()
	if !strings.Contains(stored, `"token":"eyJ`) {
		t.Fatal("the search cannot see into the cache, where Resource Manager's token is")
	}
	for _, secret := range []string{
		"a-local-token", s.secret(), "PRIVATE KEY", base64.StdEncoding.EncodeToString(first.ClientKey),
		base64.StdEncoding.EncodeToString(admin.ClientKey),
	} {
		if strings.Contains(stored, secret) {
			t.Errorf("%.20s... is on disk", secret)
		}
	}

	s.put(standin.Cluster{})
	s.is("alice", args...)
}

func TestGeneratedKubeconfigKeepsWhatTheEnvironmentGave(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	s.put(standin.Cluster{PublicURL: "https://127.0.0.1:2"})
	s.loginCLI("alice")
	s.set("AZURE_CONFIG_DIR", ".azure")
	args := []string{"--cluster", "prod", "--resource-group", standin.ResourceGroup, "--arm-endpoint", s.cloud.ARM.URL}
	s.kubeconfig(args...).Exit(0, server, standin.Subscription, s.cloud.Entra.URL, s.Path(".azure"))
	s.kubeconfig(append(args, "--subscription", "Subscription 1", "--endpoint", "public")...).
		Exit(0, "https://127.0.0.1:2")
	s.set("ARM_ENVIRONMENT", "AzureChinaCloud")
	s.kubeconfig(append(args, "--broker")...).Exit(0, "china")
}

func TestAGeneratedEntryKeepsItsKindOfLogin(t *testing.T) {
	t.Parallel()
	// useIn runs the entry's plugin as kubectl would, in another shell.
	useIn := func(shell scene, generated testkit.Result) string {
		config := must(clientcmd.Load([]byte(generated.OK().Stdout)))
		exec := config.AuthInfos[config.CurrentContext].Exec
		for _, variable := range exec.Env {
			shell.set(variable.Name, variable.Value)
		}
		return claimsOf(t, shell.Kubetoken(exec.Args...).Credential()).Name
	}
	s := newScene(t, standin.New(t), "alice")
	s.put(standin.Cluster{})
	s.loginCLI("carol")
	s.set("ARM_USE_CLI", "true")
	generated := s.kubeconfig(s.cloud.ClusterArgs("prod")...)
	s.set("ARM_USE_CLI", "")
	logins["secret-for-the-sdks"](s)
	if user := useIn(s, generated); user != "carol" {
		t.Errorf("an entry for az gave the token of %s", user)
	}

	s = newScene(t, s.cloud, "alice")
	logins["virtual-machine-by-client-id"](s)
	generated = s.kubeconfig(s.cloud.ClusterArgs("prod")...)
	s.set("ARM_USE_MSI", "", "ARM_CLIENT_ID", "")
	s.loginCLI("carol")
	if user := useIn(s, generated); user != "alice" {
		t.Errorf("an entry for a managed identity gave the token of %s", user)
	}
}

func TestGeneratedKubeconfigKeepsAPersonsTenant(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	s.set("ARM_TENANT_ID", standin.OtherTenant)
	for _, login := range []string{"devicecode", "interactive", "azd"} {
		s.kubeconfig(append(s.cloud.ClusterArgs("prod"), "--broker", "--login", login)...).Exit(0, standin.OtherTenant)
	}
	// An application's tenant stays with its client and proof, in the variables.
	s.kubeconfig(append(s.cloud.ClusterArgs("prod"), "--broker")...).OK().Hides(standin.OtherTenant)
}

func TestWaitStopsOnlyForAFailedClusterThatDoesNotRun(t *testing.T) {
	t.Parallel()
	const gone = "ControlPlaneNotFound"
	for name, c := range map[string]struct {
		cluster standin.Cluster
		final   bool
	}{
		"a failed creation":    {standin.Cluster{ProvisioningState: "Failed", ListingFails: gone}, true},
		"a cancelled creation": {standin.Cluster{ProvisioningState: "Canceled", ListingFails: "NotFound"}, true},
		"a failed start":       {standin.Cluster{ProvisioningState: "Failed", PowerState: "Stopped"}, true},
		"an outage":            {cluster: standin.Cluster{ListingFails: gone}},
		"stopped":              {cluster: standin.Cluster{PowerState: "Stopped"}},
		"being replaced":       {cluster: standin.Cluster{ProvisioningState: "Deleting"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, args := withCluster(t, c.cluster)
			session := s.StartInTerminal("kubetoken", append([]string{"wait", "aks"}, args...)...)
			if c.final {
				session.Wait().Exit(14, "state is "+c.cluster.ProvisioningState).Hides("gave up")
				return
			}
			testkit.Eventually(t, "a second look", func() bool { return count(s.cloud.ARM.Requests(), "GET") > 1 })
		})
	}
}

func TestWaitWaitsForAStartAndNotForALock(t *testing.T) {
	t.Parallel()
	s, args := withCluster(t, standin.Cluster{ProvisioningState: "Starting"})
	session := s.StartInTerminal("kubetoken", append([]string{"wait", "aks"}, args...)...)
	testkit.Eventually(t, "a second look", func() bool { return count(s.cloud.ARM.Requests(), "POST") > 1 })
	s.put(standin.Cluster{Conflict: "ScopeLocked"})
	session.Wait().Exit(12, "still starting", "ScopeLocked").Hides("gave up")
}

func TestBadServerIDIsNotRemembered(t *testing.T) {
	t.Parallel()
	s, args := withCluster(t, standin.Cluster{ServerID: "a&b"})
	s.aks(args...).Exit(15, "server ID")
	s.put(standin.Cluster{})
	s.is("alice", args...)
}
