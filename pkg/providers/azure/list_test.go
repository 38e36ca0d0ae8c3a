package azure_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// listed runs `list aks`, and returns each row of its table with single spaces.
func (s scene) listed(code int, args ...string) (rows []string, result testkit.Result) {
	s.t.Helper()
	result = s.Kubetoken(append([]string{"list", "aks", "--arm-endpoint", s.cloud.ARM.URL}, args...)...).Exit(code)
	_, table, _ := strings.Cut(result.Stdout, "\n")
	for line := range strings.Lines(table) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	return rows, result
}

const (
	sales = "66666666-6666-6666-6666-666666666666"
	guest = "77777777-7777-7777-7777-777777777777"
)

// withFleet has a "prod" in Subscription, in sales and in OtherTenant's guest, and several pages of others.
func withFleet(t *testing.T) scene {
	s, _ := withCluster(t, standin.Cluster{})
	s.cloud.AddSubscription(standin.Account{ID: sales, Name: "Sales"})
	s.cloud.AddSubscription(standin.Account{ID: guest, Tenant: standin.OtherTenant})
	s.cloud.AddSubscription(standin.Account{ID: standin.ClientID("empty")})
	s.cloud.AddSubscription(standin.Account{ID: standin.ClientID("deleted"), State: "Deleted", Forbidden: true})
	s.put(standin.Cluster{Subscription: sales, ResourceGroup: "Größe(1)"})
	s.put(standin.Cluster{Subscription: guest, Tenant: standin.OtherTenant})
	for name, cluster := range map[string]standin.Cluster{
		"asleep": {PowerState: "Stopped"}, "new": {ProvisioningState: "Creating"},
	} {
		cluster.URL, cluster.CA = server, testkit.WebCA()
		s.cloud.Put(name, cluster)
	}
	return s
}

func TestListAcrossSubscriptions(t *testing.T) {
	t.Parallel()
	s := withFleet(t)
	row := func(name, subscription, state string) string {
		return name + " " + subscription + " westeurope " + state + " 1.34.3"
	}
	home := []string{
		row("asleep", standin.Subscription, "Stopped"), row("new", standin.Subscription, "Creating"),
		row("prod", standin.Subscription, "Running"),
	}
	inSales := []string{row("prod", sales, "Running")}
	want := func(code int, want []string, args ...string) testkit.Result {
		t.Helper()
		rows, result := s.listed(code, args...)
		if !slices.Equal(rows, want) {
			t.Errorf("%q lists %q, want %q", args, rows, want)
		}
		return result
	}
	s.set("ARM_SUBSCRIPTION_ID", sales)
	want(0, slices.Concat(home, inSales))
	want(0, home, "--subscription", standin.Subscription)
	want(0, inSales, "--subscriptions", "sales, "+sales)
	want(0, inSales, "--resource-group", "größe(1)")
	want(12, inSales, "--subscriptions", "Sales,Marketing").Exit(12, "Marketing")
	want(12, inSales, "--subscriptions", sales+","+guest).Exit(12, "subscription "+guest, "--tenant-id")
	want(2, nil, "--subscription", sales, "--subscriptions", "all")
	want(2, nil, "--cluster", "prod")

	s.cloud.AddSubscription(standin.Account{ID: sales, Forbidden: true})
	want(12, home).Exit(12, "subscription "+sales, "AuthorizationFailed")

	// Two subscriptions of one user and tenant share a token.
	s.cloud.AddSubscription(standin.Account{ID: sales})
	s.cloud.LoginCLI(s.Sandbox,
		standin.CLIAccount{User: "alice", Subscription: standin.Subscription, Tenant: standin.Tenant},
		standin.CLIAccount{User: "alice", Subscription: sales, Tenant: standin.Tenant},
		standin.CLIAccount{User: "bob", Subscription: guest, Tenant: standin.OtherTenant})
	want(0, slices.Concat(home, inSales, []string{row("prod", guest, "Running")}), "--login", "azurecli")
	if calls := standin.ProgramCalls(s.Sandbox); len(calls) != 2 {
		t.Errorf("az ran as %q", calls)
	}
	want(0, slices.Concat(home, inSales), "--login", "azurecli", "--tenant-id", standin.Tenant)
}

func TestOnePromptServesAWholeFleet(t *testing.T) {
	t.Parallel()
	s := withFleet(t)
	// Its subscription shows it, and its tenant is another.
	s.put(standin.Cluster{Tenant: standin.OtherTenant})
	args := []string{
		"kubeconfig", "aks", "--login", "devicecode", "--arm-endpoint", s.cloud.ARM.URL, "--all", "--merge", "config",
		"--prune",
	}
	users := func() map[string]*clientcmdapi.AuthInfo {
		return must(clientcmd.LoadFromFile(s.Path("config"))).AuthInfos
	}
	session := s.StartInTerminal("kubetoken", args...)
	s.enterCode(session, "alice")
	session.Wait()
	home, inSales := "aks-"+standin.Subscription+"-platform-prod", "aks-"+sales+"-größe(1)-prod"
	if names := slices.Sorted(maps.Keys(users())); !slices.Equal(names, []string{home, inSales}) {
		t.Fatalf("the users are %q", names)
	}
	s.isGuest("alice", users()[home].Exec.Args[1:]...)
	s.is("alice", users()[inSales].Exec.Args[1:]...)
	if s.prompts() != 1 {
		t.Errorf("%d prompts", s.prompts())
	}

	// A listing leaves out what the login may not read, so that is no word that a cluster is gone.
	s.put(standin.Cluster{Subscription: sales, ResourceGroup: "Größe(1)", Forbidden: []string{"read"}})
	s.cloud.SetState("prod", testkit.Absent)
	s.Kubetoken(args...)
	if names := slices.Sorted(maps.Keys(users())); !slices.Equal(names, []string{inSales}) {
		t.Errorf("after pruning, the users are %q", names)
	}
}

func TestLoginIsCompleted(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"aks", "list aks", "whoami aks", "kubeconfig aks"} {
		testkit.NewSandbox(t).Kubetoken(append(strings.Fields("__complete "+command+" --login"), "")...).
			Exit(0, "spn\n", "azurecli\n", "interactive\n")
	}
}

// scopes lists in this process, which has entered the scene.
func (s scene) scopes(args ...string) (scopes []source.Scope) {
	list := bind(s.t, append([]string{"--arm-endpoint", s.cloud.ARM.URL}, args...)...).List
	var mu sync.Mutex
	testkit.Must(s.t, list(s.t.Context(), source.Env{}, func(scope source.Scope) {
		mu.Lock()
		defer mu.Unlock()
		scopes = append(scopes, scope)
	}))
	return scopes
}

// A scope without an error lets --prune remove entries.
func TestOnlyAWholeListingIsComplete(t *testing.T) {
	s, _ := withCluster(t, standin.Cluster{})
	s.Enter()
	elsewhere := testkit.NewServer(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the token went to another host")
	}))
	prod := `{"id":"` + standin.ResourceID("prod") + `","properties":{"provisioningState":"Succeeded"}}`
	self := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		fmt.Fprintf(w, `{"value":[],"nextLink":%q}`, s.cloud.ARM.URL+r.URL.RequestURI())
	}
	for name, c := range map[string]struct {
		answer testkit.Interceptor
		kept   int
	}{
		"no list":              {answerWith(200, `{}`), 0},
		"a portal's page":      {answerWith(200, `<html>`), 0},
		"a 404":                {answerWith(404, `{"error":{"code":"ResourceNotFound"}}`), 0},
		"a link to itself":     {self, 0},
		"a link to elsewhere":  {answerWith(200, `{"value":[`+prod+`],"nextLink":"`+elsewhere.URL+`/next"}`), 1},
		"something else in it": {answerWith(200, `{"value":[{},{"id":"a/b"},`+prod+`]}`), 1},
		"another's cluster": {
			answerWith(200, `{"value":[`+strings.Replace(prod, standin.Subscription, standin.Tenant, 1)+`]}`), 0,
		},
	} {
		s.cloud.ARM.Intercept(c.answer)
		scopes := s.scopes("--subscription", standin.Subscription)
		if len(scopes) != 1 || credential.KindOf(scopes[0].Err) != credential.Unavailable ||
			len(scopes[0].Clusters) != c.kept {
			t.Errorf("%s: %+v", name, scopes)
		}
	}
}

func TestListingIsBoundedAndRetriesThrottling(t *testing.T) {
	s, _ := withCluster(t, standin.Cluster{})
	s.Enter()
	const subscriptions, bound = 20, 8
	for i := range subscriptions - 1 {
		id := standin.ClientID(fmt.Sprint(i))
		s.cloud.AddSubscription(standin.Account{ID: id})
		s.put(standin.Cluster{Subscription: id})
	}
	var running, arrived atomic.Int32
	var throttled sync.Map
	full := make(chan struct{})
	s.cloud.ARM.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := throttled.LoadOrStore(r.URL.String(), true); !again {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if strings.HasSuffix(r.URL.Path, "managedClusters") {
			if running.Add(1) > bound {
				t.Error("more requests than the bound run at once")
			}
			// None is answered until as many as may run have come.
			if arrived.Add(1) == bound {
				close(full)
			}
			<-full
			running.Add(-1)
		}
		next.ServeHTTP(w, r)
	})
	scopes := s.scopes()
	if len(scopes) != subscriptions || slices.ContainsFunc(scopes, func(scope source.Scope) bool {
		return scope.Err != nil || len(scope.Clusters) != 1
	}) {
		t.Errorf("%+v", scopes)
	}
	if tokens := count(s.cloud.Entra.Requests(), "/token"); tokens != 1 {
		t.Errorf("%d tokens were fetched", tokens)
	}
}

func TestPlaceComesFromFlagsAlone(t *testing.T) {
	t.Setenv("ARM_SUBSCRIPTION_ID", standin.Subscription)
	id := strings.ToUpper(standin.ClientID("subscription"))
	whole := source.Place{Account: strings.ToLower(id), Area: "platform", Name: "prod"}
	for args, want := range map[string]source.Place{
		"--cluster Prod --resource-group PLATFORM --subscription " + id:                         whole,
		"--cluster " + strings.Replace(standin.ResourceID("Prod"), standin.Subscription, id, 1): whole,
		"--cluster prod --resource-group platform": {
			Area: "platform", Name: "prod",
		},
		"--cluster prod --resource-group platform --subscription Sales": {
			Area: "platform", Name: "prod",
		},
		"--cluster a/b": {},
	} {
		if binding := bind(t, strings.Fields(args)...); binding.Place() != want {
			t.Errorf("%s is at %+v", args, binding.Place())
		}
	}
}
