package azure_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/providers/azure"
)

func (s scene) as(user string) scene {
	s.user = user
	return s
}

// With everything set at once, each method is taken away in turn.
func TestOrderIsAzurermsThenTheSDKsThenTheCLI(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "arm")
	s.loginCLI("cli")
	sdk := s.as("sdk")
	sdk.name("AZURE", "AZURE_CLIENT_CERTIFICATE_PATH", s.Write("sdk.pem", sdk.certificate().pem()),
		"AZURE_CLIENT_SECRET", sdk.secret(),
		"AZURE_FEDERATED_TOKEN_FILE", s.Write("token", sdk.assertion()))
	s.set(s.cloud.GitHubJob("arm")...)
	s.name("ARM", "ARM_CLIENT_CERTIFICATE_PATH", s.Write("arm.pem", s.certificate().pem()),
		"ARM_CLIENT_SECRET", s.secret(),
		"ARM_OIDC_TOKEN", s.assertion(), "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID", s.pipelinesJob(),
		"ARM_USE_OIDC", "true",
		"ARM_USE_MSI", "true", "ARM_MSI_ENDPOINT", s.cloud.MetadataURL("host"))
	for _, step := range []struct{ variable, method, user string }{
		{"ARM_CLIENT_CERTIFICATE_PATH", "client certificate", "arm"},
		{"ARM_CLIENT_SECRET", "client secret", "arm"},
		{"ARM_OIDC_TOKEN", "OIDC token", "arm"},
		{"ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID", "Azure Pipelines OIDC", "arm"},
		{"ACTIONS_ID_TOKEN_REQUEST_URL", "GitHub Actions OIDC", "arm"},
		{"ARM_USE_MSI", "managed identity", "arm"},
		{"AZURE_CLIENT_CERTIFICATE_PATH", "client certificate", "sdk"},
		{"AZURE_CLIENT_SECRET", "client secret", "sdk"},
		{"AZURE_FEDERATED_TOKEN_FILE", "OIDC token", "sdk"},
		{"nothing else", "Azure CLI", "cli"},
	} {
		cred := s.aks("--debug").Exit(0, fmt.Sprintf(`method=%q because="%s is`, step.method, step.variable)).
			Credential()
		if name := claimsOf(t, cred).Name; name != step.user {
			t.Errorf("%s gave the token of %s", step.variable, name)
		}
		s.Env[step.variable] = ""
	}
}

func TestIdentitiesAreNeverMixed(t *testing.T) {
	t.Parallel()
	cloud := standin.New(t)
	alice := standin.ClientID("alice")
	for name, test := range map[string]func(s scene){
		"the flag beats a pod's client ID": func(s scene) {
			s.as("pod").name("AZURE", "AZURE_FEDERATED_TOKEN_FILE", s.Write("token", s.assertion()))
			s.is("alice", "--client-id", alice)
		},
		"the flag picks its own family": func(s scene) {
			logins["hcp-terraform"](s.as("bob"))
			logins["secret-for-the-sdks"](s)
			s.is("bob")
			s.is("alice", "--client-id", strings.ToUpper(alice))
		},
		"flags beat every variable": func(s scene) {
			logins["certificate-in-base64"](s.as("bob"))
			s.set("ARM_TENANT_ID", standin.OtherTenant, "ARM_USE_MSI", "perhaps")
			if tenant := s.is("alice", logins["secret-in-flags"](s)...).Tenant; tenant != standin.Tenant {
				s.t.Errorf("the token is for tenant %s", tenant)
			}
		},
		"another client's secret is not sent, and az does not stand in": func(s scene) {
			logins["secret"](s.as("bob"))
			s.loginCLI("carol")
			s.aks("--client-id", alice).Exit(10, "belongs to ARM_CLIENT_ID")
			s.aks("--client-id", alice, "--login", "spn").Exit(10, "belongs to ARM_CLIENT_ID")
		},
		"a secret does not borrow another family's client": func(s scene) {
			s.name("AZURE", "ARM_CLIENT_SECRET", s.secret())
			s.aks().Exit(10, "set ARM_CLIENT_ID")
		},
		"nor its tenant": func(s scene) {
			s.name("AZURE", "ARM_CLIENT_SECRET", s.secret(), "ARM_CLIENT_ID", alice)
			s.aks().Exit(10, "set ARM_TENANT_ID")
		},
		"a failure is final": func(s scene) {
			s.loginCLI("carol")
			logins["pod"](s.as("bob"))
			s.name("ARM", "ARM_CLIENT_SECRET", "not the secret")
			s.aks().Exit(12, "AADSTS7000215", "client "+alice, "not its ID").Hides("not the secret", "Trace ID")
			s.set("ARM_CLIENT_CERTIFICATE_PATH", "absent.pfx")
			s.aks().Exit(10, "ARM_CLIENT_CERTIFICATE_PATH", "no such file")
		},
		"a job with az and another OIDC client must say which one azurerm uses": func(s scene) {
			s.name("ARM", s.cloud.GitHubJob("alice")...)
			s.loginCLI("carol")
			s.aks().Exit(2, "az is logged in as carol", "ARM_CLIENT_ID", "ARM_USE_OIDC=true")
			s.set("ARM_USE_OIDC", "true")
			s.is("alice")
			s.set("ARM_USE_OIDC", "false")
			s.is("carol")
		},
		"a job that logged az in as its OIDC client uses az": func(s scene) {
			s.name("ARM", s.cloud.GitHubJob("alice")...)
			s.loginCLI(alice)
			s.aks("--debug").Exit(0, `method="Azure CLI"`)
			s.set("ARM_TENANT_ID", standin.OtherTenant)
			s.aks().Exit(2, "two identities")
		},
		"outside a job, a client ID alone leaves az in charge": func(s scene) {
			s.name("ARM")
			s.loginCLI("carol")
			s.is("carol")
		},
		"a runner's pod does not stand in for the job's client": func(s scene) {
			logins["pod"](s.as("runner"))
			logins["github-with-use-oidc-in-hcl"](s)
			s.is("alice")
		},
		"ARM_USE_OIDC=false is obeyed": func(s scene) {
			s.name("ARM",
				append(s.cloud.GitHubJob("alice"), "ARM_OIDC_TOKEN", s.assertion(), "ARM_USE_OIDC", "false")...)
			s.cloud.LoginCLI(s.Sandbox)
			s.aks().Exit(11, "az login")
		},
		"ARM_USE_CLI=false is obeyed": func(s scene) {
			s.loginCLI("carol")
			s.set("ARM_USE_CLI", "false")
			s.aks().Exit(10, "found no secret")
		},
		"ARM_USE_CLI=true means az, whatever azurerm does not read": func(s scene) {
			s.loginCLI("carol")
			s.set("ARM_USE_CLI", "true")
			for _, login := range []string{
				"secret-for-the-sdks", "certificate-by-path", "pod", "secret-for-kubelogin",
			} {
				logins[login](s)
				s.is("carol")
			}
			s.set("AZURE_TENANT_ID", standin.OtherTenant, "AZURE_PASSWORD", "unused")
			if tenant := s.is("carol").Tenant; tenant != standin.Tenant {
				s.t.Errorf("the token is for tenant %s", tenant)
			}
			s.set("AZURE_TENANT_ID", standin.Tenant)
			s.is("alice", "--client-id", alice)
			s.cloud.LoginCLI(s.Sandbox)
			s.set(s.cloud.GitHubJob("alice")...)
			s.aks().Exit(11, "az login")
		},
		"ARM_USE_CLI=true gives way to what azurerm prefers": func(s scene) {
			s.loginCLI("carol")
			s.set("ARM_USE_CLI", "true")
			logins["hcp-terraform"](s)
			s.is("carol")
			s.set("ARM_USE_OIDC", "true")
			s.is("alice")
			logins["secret"](s.as("bob"))
			s.is("bob")
		},
		"a managed identity is used only on request": func(s scene) {
			s.cloud.LoginManaged(s.Sandbox, "host")
			s.cloud.LoginCLI(s.Sandbox)
			s.aks().Exit(11, "az login")
		},
		"an application's client ID is not a managed identity's": func(s scene) {
			logins["secret"](s)
			s.is("host", s.cloud.LoginManaged(s.Sandbox, "host")[1:]...)
		},
		"a pod and azurerm disagree": func(s scene) {
			logins["pod-for-azurerm"](s.as("pod"))
			s.set("ARM_CLIENT_ID", alice)
			s.aks().Exit(2, "ARM_CLIENT_ID and AZURE_CLIENT_ID differ")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newScene(t, cloud, "alice"))
		})
	}
}

func TestAWrongCredentialNeverGetsTheCachedToken(t *testing.T) {
	t.Parallel()
	cloud := standin.New(t)
	for _, c := range []struct {
		login, variable, value string
		code                   int
		message                string
	}{
		{"secret", "ARM_CLIENT_SECRET", "not the secret", 12, "AADSTS7000215"},
		{"secret", "ARM_CLIENT_ID", standin.ClientID("no one"), 12, "AADSTS700016"},
		{"secret", "ARM_TENANT_ID", "example.org", 12, "AADSTS90002"},
		{"secret", "AZURE_AUTHORITY_HOST", standin.New(t).Entra.URL, 12, "AADSTS700016"},
		{"certificate-in-base64", "ARM_CLIENT_CERTIFICATE_PASSWORD", "another", 16, "password is wrong"},
		{"certificate-in-base64", "ARM_CLIENT_CERTIFICATE", otherCertificate().pem(), 12, "AADSTS700027"},
		{"hcp-terraform", "ARM_OIDC_TOKEN", cloud.Assertion("bob", time.Hour), 12, "federated credential"},
		{"hcp-terraform", "ARM_OIDC_TOKEN", cloud.Assertion("alice", -time.Minute), 12, "AADSTS700024"},
		{"github", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "another job's", 12, "id-token: write"},
		{"azure-devops", "SYSTEM_ACCESSTOKEN", "another job's", 12, "Azure Pipelines refused"},
		{"azure-devops", "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID", "another&x=y", 12, "No service connection"},
		{"app-service", "IDENTITY_HEADER", "another site's", 12, "identity service refused"},
		{"virtual-machine", "ARM_CLIENT_ID", standin.ClientID("no one"), 12, "Identity not found"},
	} {
		t.Run(c.login+" "+c.variable, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, cloud, "alice")
			args := logins[c.login](s)
			s.is("alice", args...)
			s.set(c.variable, c.value)
			s.aks(args...).Exit(c.code, c.message).Hides(cloud.Secrets()...)
		})
	}
}

func TestEachExchangeHasANewAssertion(t *testing.T) {
	t.Parallel()
	for _, login := range []string{"github", "azure-devops"} {
		s := newScene(t, standin.New(t), "alice")
		s.cloud.Publish("prod", "https://127.0.0.1:1", testkit.WebCA())
		s.cloud.SetLifetime(4 * time.Minute)
		args := append(logins[login](s), s.cloud.ClusterArgs("prod")...)
		s.is("alice", args...)
		s.is("alice", args...)
		if assertions, exchanges := len(s.cloud.CI.Requests()),
			count(s.cloud.Entra.Requests(), "/token"); assertions != 3 || exchanges != 3 {
			t.Errorf("%s: %d assertions for %d exchanges, want 3 of each", login, assertions, exchanges)
		}
	}

	s := newScene(t, standin.New(t), "alice")
	s.name("AZURE", "AZURE_FEDERATED_TOKEN_FILE", s.Write("token", s.cloud.Assertion("alice", -time.Minute)))
	s.aks().Exit(12, "AADSTS700024")
	s.Write("token", s.assertion())
	s.is("alice")
}

func TestCacheFollowsTheCLIsAccount(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	for _, user := range []string{"alice", "bob"} {
		s.loginCLI(user)
		s.cloud.LoginDeveloperCLI(s.Sandbox, user)
		s.is(user)
		s.is(user, "--login", "azd")
	}
	s.cloud.LoginCLI(s.Sandbox)
	s.cloud.LoginDeveloperCLI(s.Sandbox, "")
	s.aks().Exit(11, "run `az login`").Hides("upgrade")
	s.aks("--login", "azd").Exit(11, "not logged in", "run `azd auth login`")

	runsFor := func(args ...string) int {
		before := len(standin.ProgramCalls(s.Sandbox))
		s.is("carol", args...)
		s.is("carol", args...)
		return len(standin.ProgramCalls(s.Sandbox)) - before
	}
	s.loginCLI("carol")
	s.cloud.LoginDeveloperCLI(s.Sandbox, "carol")
	testkit.Must(t, os.Rename(s.Path(".azure"), s.Path("elsewhere")))
	s.set("AZURE_CONFIG_DIR", "elsewhere")
	if runs := runsFor(); runs != 1 {
		t.Errorf("az ran %d times with a relative AZURE_CONFIG_DIR", runs)
	}
	s.Write(".azd/config.json", `{"auth":{"useAzCliAuth":"true"}}`)
	s.Write("elsewhere/azureProfile.json", "{")
	if az, azd := runsFor(), runsFor("--login", "azd"); az != 2 || azd != 2 {
		t.Errorf("with an account that cannot be known, az ran %d times and azd %d, want 2", az, azd)
	}
}

func TestWhatIsPassedToTheCLI(t *testing.T) {
	t.Parallel()
	const second = "55555555-5555-5555-5555-555555555555"
	cloud := standin.New(t)
	for _, c := range []struct {
		name         string
		managed      bool
		env, args    []string
		user, passed string
	}{
		{name: "an identity's inherited tenant", managed: true, env: []string{
			"ARM_TENANT_ID", standin.OtherTenant, "AZURE_TENANT_ID", standin.OtherTenant,
		}, user: "alice"},
		{name: "an identity's own tenant", managed: true, args: []string{"--tenant-id", standin.Tenant}, user: "alice"},
		{name: "a person's inherited tenant", env: []string{"ARM_TENANT_ID", standin.OtherTenant}, user: "alice",
			passed: " --tenant " + standin.OtherTenant},
		{name: "both inherited", env: []string{"ARM_TENANT_ID", standin.OtherTenant, "ARM_SUBSCRIPTION_ID", second},
			user: "bob", passed: " --subscription " + second},
		{name: "both given", args: []string{"--tenant-id", standin.OtherTenant, "--subscription", second}, user: "bob",
			passed: " --subscription " + second},
		{name: "a name", args: []string{"--subscription", "subscription 2"}, user: "bob",
			passed: " --subscription " + second},
		{name: "a flag against a variable", env: []string{"ARM_SUBSCRIPTION_ID", second}, args: []string{
			"--tenant-id", standin.Tenant,
		}, user: "alice"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, cloud, "alice")
			cloud.LoginCLI(s.Sandbox, standin.CLIAccount{
				User: "alice", Subscription: standin.Subscription, Tenant: standin.Tenant, Managed: c.managed,
			},
				standin.CLIAccount{User: "bob", Subscription: second, Tenant: standin.OtherTenant})
			s.set(c.env...)
			s.is(c.user, c.args...)
			if calls, want := standin.ProgramCalls(s.Sandbox), "az account get-access-token --output json --resource "+
				standin.ServerID+c.passed; !slices.Equal(calls, []string{want}) {
				t.Errorf("ran %q, want %q", calls, want)
			}
		})
	}
}

func TestCLIThatMisbehaves(t *testing.T) {
	t.Parallel()
	cloud := standin.New(t)
	const good = `cat "$HOME"/.azure/stand-in/default/home-` + standin.ServerID
	for name, c := range map[string]struct {
		script, timeout string
		code            int
		message         string
	}{
		"a notice first": {script: "echo 'A notice.'; " + good},
		"before version 2.54": {
			script: `echo '{"accessToken":"opaque","expiresOn":"2999-01-02 03:04:05.000000"}'`, message: "2999-01-02T0",
		},
		"a child that lingers": {script: "sleep 3 & " + good},
		"no token":             {script: "echo '{}'", code: 15, message: "holds no token"},
		"endless":              {script: "exec yes MARKER", code: 15, message: "limit of 1 MiB"},
		"hangs":                {script: "exec sleep 60", timeout: "1s", code: 15},
		"crashes":              {script: "echo 'Traceback MARKER' >&2; exit 3", code: 10, message: "exit status 3"},
		"offline": {
			script: "echo 'ERROR: Max retries exceeded' >&2; exit 1", code: 15, message: "cannot reach Entra",
		},
		"refused": {
			script: "echo 'ERROR: AADSTS53003: Blocked.' >&2; exit 1", code: 12, message: "AADSTS53003",
		},
		"expired": {
			script: "printf 'ERROR: AADSTS700082: Expired.\\nRun:\\naz login\\n' >&2; exit 1", code: 11,
			message: "AADSTS700082",
		},
		"a second factor": {
			script: "printf 'ERROR: AADSTS50076: No.\\naz login\\n' >&2; exit 1", code: 11,
			message: "`az login --scope " + standin.ServerID + "/.default`",
		},
		"an old OIDC token": {
			script: "printf 'ERROR: AADSTS700024: Old.\\naz login\\n' >&2; exit 1", code: 12,
			message: "ARM_USE_OIDC=true",
		},
		"a code further down": {
			script: "printf 'ERROR: Failed:\\nAADSTS53003: Blocked.\\n' >&2; exit 1", code: 12, message: "AADSTS53003",
		},
		"someone else logs in": {
			script: good + `; sed -i.old s/alice/bob/ "$HOME/.azure/azureProfile.json"`, code: 15,
			message: "account changed",
		},
		"a token with a header": {
			script: `printf %s '{"accessToken":"a\r\nX: MARKER","expires_on":32000000000}'`, code: 15,
			message: "holds no token",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, cloud, "alice")
			s.loginCLI("alice")
			s.Program("az", c.script)
			s.aks("--timeout", c.timeout).Exit(c.code, c.message).Hides("MARKER")
		})
	}
}

func TestAzsRefusalIsJudgedByItsCode(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	s.loginCLI("alice")
	logIn := "run `az login --tenant %s --scope " + standin.ServerID + "/.default`"
	for _, c := range []struct {
		said, args string
		code       int
		hint       string
	}{
		{"AADSTS7000222: The secret is old.", "", 12, "the secret has expired"},
		{"AADSTS53003: Blocked. Status: Response_Status.Status_InteractionRequired", "", 12, "Conditional Access"},
		{"AADSTS700213: No match.", "", 12, "federated credential"},
		{"AADSTS50057: The request timed out, and the user is disabled.", "", 12, "ask an administrator"},
		{"AADSTS1234567: Something new.", "", 12, "error?code=1234567"},
		{"AADSTS90033: Try again.", "", 15, "try again"},
		{"AADSTS70043: Too old.", "", 11, fmt.Sprintf(logIn, standin.Tenant)},
		{"AADSTS1234567: Status_InteractionRequired", "", 11, fmt.Sprintf(logIn, standin.Tenant)},
		{"AADSTS50076: MFA.", "--tenant-id " + standin.OtherTenant, 11, fmt.Sprintf(logIn, standin.OtherTenant)},
		{"Cannot find a token in the cache.", "", 11, fmt.Sprintf(logIn, standin.Tenant)},
	} {
		standin.RefuseCLI(s.Sandbox, c.said)
		if result := s.aks(strings.Fields(c.args)...).Exit(c.code, c.hint); c.code != 11 {
			result.Hides("az login")
		}
	}

	s.Program("az", `printf 'WARNING: AADSTS50076: MFA elsewhere.\nERROR: AADSTS7000222: Old.\n' >&2; exit 1`)
	s.aks().Exit(12, "the secret has expired")

	// An older az names no tenant, and advice that a shell would run is not passed on.
	for _, advice := range []string{"", `--tenant "$(MARKER)" --claims-challenge "a;MARKER"`} {
		s.Program("az", `printf 'ERROR: AADSTS50076: MFA.\naz login %s\n' '`+advice+`' >&2; exit 1`)
		s.aks("--tenant-id", standin.OtherTenant).Exit(11, fmt.Sprintf(logIn, standin.OtherTenant)).Hides("MARKER")
	}
}

func TestMetadataServiceIsRetriedWhileItUpdates(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	logins["virtual-machine"](s)
	s.set("ARM_MSI_API_VERSION", "2019-08-01")
	var calls atomic.Int32
	s.cloud.Identity.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if calls.Add(1) <= 6 || r.FormValue("api-version") != "2019-08-01" {
			w.WriteHeader(http.StatusGone)
			return
		}
		next.ServeHTTP(w, r)
	})
	s.is("alice", "--timeout", "2m")
}

func TestCloudShellsRefusalIsShown(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	logins["cloud-shell"](s)
	s.cloud.Identity.Intercept(answerWith(400,
		`{"error":{"code":"AudienceNotSupported","message":"No such audience."}}`))
	s.aks().Exit(12, "No such audience.")
}

// People log in again to get a token with a new group or role, whose lack is a 403 and so no rejection.
func TestLoggingInAgainGivesTheNewToken(t *testing.T) {
	t.Parallel()
	for _, login := range []string{"az", "azd"} {
		s := newScene(t, standin.New(t), "alice")
		before := s.is("alice", logins[login](s)...).Serial
		if after := s.is("alice", logins[login](s)...).Serial; after == before {
			t.Errorf("%s: the token is still that of the last login", login)
		}
	}
}

func TestRejectedTokenThatTheCLIRepeatsIsAskedForOnlyTwice(t *testing.T) {
	s := newScene(t, standin.New(t), "alice")
	s.loginCLI("alice")
	s.Enter()
	source := must(azure.New(azure.Options{Cache: cache.New(s.Path("cache"), nil)}))
	for range 6 {
		must(source.Credential(rejectedNow(t)))
	}
	if calls := standin.ProgramCalls(s.Sandbox); len(calls) != 3 {
		t.Errorf("az ran %d times, want once and two refreshes", len(calls))
	}
}

// A program that uses the library lives long enough to meet MSAL's process-wide cache.
func TestLibraryReplacesARejectedManagedIdentityToken(t *testing.T) {
	s := newScene(t, standin.New(t), "alice")
	s.cloud.LoginManaged(s.Sandbox, "alice")
	s.Enter()
	source := must(azure.New(azure.Options{Login: "msi", Cache: cache.New(s.Path("cache"), nil)}))
	serial := func(ctx context.Context) string { return claimsOf(t, must(source.Credential(ctx))).Serial }
	got := []string{serial(t.Context()), serial(t.Context()), serial(rejectedNow(t))}
	if first, second := standin.TokenID("alice", 1), standin.TokenID("alice", 2); !slices.Equal(got, []string{
		first, first, second,
	}) {
		t.Errorf("the tokens were %q", got)
	}
}

func TestKubeloginAcceptsTheStandIn(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	s.cloud.LoginManaged(s.Sandbox, "alice")
	theirs := s.Run("kubelogin", "get-token", "--login", "msi", "--server-id", standin.ServerID).Credential()
	if name, err := s.cloud.Identify("", theirs); err != nil || name != "alice" {
		t.Errorf("kubelogin's token is %q's: %v", name, err)
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	s := newScene(t, standin.New(t), "alice")
	s.name("ARM")
	s.Env["PATH"] = s.Path("bin")
	s.Write("empty", "\n")
	s.Write("lines", "MARKER\nMARKER\n")
	s.Write("one", "MARKER")
	for _, c := range []struct {
		env, args string
		code      int
		message   string
	}{
		{"", "", 10, "az is not on PATH"},
		{"", "--login azd", 10, "azd is not on PATH"},
		{"", "--login spn", 10, "no client secret or certificate"},
		{"", "--login workloadidentity", 10, "no OIDC token"},
		{"", "--login azurepipelines", 10, "no service connection"},
		{"", "--azure-pipelines-service-connection-id x", 10, "$(System.AccessToken)"},
		{"", "--login MARKER", 2, "must be one of spn"},
		{"", "--login ropc", 2, "password is not supported"},
		{"", "--username a --password MARKER", 2, "password is not supported"},
		{"AZURE_PASSWORD=MARKER", "", 2, "password is not supported"},
		{"", "--pop-enabled --pop-claims u=x", 2, "proof-of-possession"},
		{"", "--cluster /subscriptions/" + standin.Subscription +
			"/resourceGroups/g/providers/Microsoft.Kubernetes/connectedClusters/c", 2, "Azure Arc"},
		{"", "--legacy", 2, "--legacy tokens"},
		{"", "--environment AzureStackCloud", 2, "not a known cloud"},
		{"ARM_ENVIRONMENT=MARKER", "", 2, "ARM_ENVIRONMENT is not a known cloud"},
		{"ARM_METADATA_HOSTNAME=localhost", "", 2, "--authority-host"},
		{"", "--authority-host http://localhost", 2, "https://"},
		{"", "--client-secret $ARM_CLIENT_SECRET", 2, "no shell expands"},
		{"ARM_CLIENT_SECRET=$(secret)", "", 10, "unexpanded"},
		{"", "--tenant-id ../MARKER", 2, "--tenant-id is not an ID"},
		{"ARM_CLIENT_SECRET=x ARM_TENANT_ID=a/MARKER", "", 2, "ARM_TENANT_ID is not an ID"},
		{"", "--server-id a&b", 2, "--server-id must be"},
		{"", "--subscription a&b", 2, "--subscription holds"},
		{"", "--client-id a --identity-resource-id /b", 2, "give one of them"},
		{"", "--redirect-url https://example.org", 2, "http://localhost:PORT"},
		{"ARM_USE_MSI=yes", "", 2, "ARM_USE_MSI must be true or false"},
		{"ARM_USE_OIDC=true", "", 10, "id-token: write"},
		{"ARM_USE_AKS_WORKLOAD_IDENTITY=true", "", 10, "azure.workload.identity/use"},
		{"ARM_OIDC_REQUEST_URL=https://localhost", "", 10, "no request token"},
		{"ARM_OIDC_REQUEST_URL=ftp://localhost ARM_OIDC_REQUEST_TOKEN=MARKER", "", 2, "https://"},
		{"ARM_CLIENT_SECRET_FILE_PATH=MARKER", "", 10, "cannot read the file that ARM_CLIENT_SECRET_FILE_PATH names"},
		{"ARM_CLIENT_SECRET_FILE_PATH=empty", "", 10, "is empty"},
		{"ARM_OIDC_TOKEN_FILE_PATH=lines", "", 16, "one line"},
		{"ARM_CLIENT_SECRET=x ARM_CLIENT_SECRET_FILE_PATH=one", "", 2, "differs from the file"},
		{"", "--cluster-tenant-id " + standin.Tenant, 2, "needs --cluster"},
		{"", "--admin", 2, "need --cluster"},
		{"", "--cluster prod", 2, "needs --resource-group"},
		{"ARM_CLIENT_SECRET=x", "--cluster prod --resource-group g", 2, "ARM_SUBSCRIPTION_ID"},
		{"", "--cluster prod --resource-group g", 2, "`az login`"},
		{"", "--cluster prod?x --resource-group g", 2, "cluster's name"},
		{"", "--cluster prod --resource-group ..", 2, "group's name"},
		{"", "--cluster g/prod", 2, "resource ID"},
		{"", "--cluster " + standin.ResourceID("prod") + " --resource-group other", 2, "differs from the resource ID"},
		{"", "--cluster prod --resource-group g --endpoint MARKER", 2, "public or private"},
	} {
		env := strings.Fields(strings.ReplaceAll(c.env, "=", " "))
		s.With(env...).Kubetoken(append([]string{"aks"}, strings.Fields(c.args)...)...).Exit(c.code, c.message).
			Hides("MARKER")
	}
	if s.cloud.Requests() != 0 {
		t.Errorf("%d requests were made", s.cloud.Requests())
	}
}

// rejectedNow is the context of a call that follows a 401.
func rejectedNow(t *testing.T) context.Context {
	return callctx.WithRejection(t.Context(), callctx.Rejection{HandedOut: time.Now()})
}
