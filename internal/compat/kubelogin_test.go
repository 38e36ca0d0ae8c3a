package compat_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

type kubeloginCase struct {
	name, args string
	env        []string
	want       string
}

// runKubeloginCases has each program log in where the machine is "host", az is "person", and
// Terraform's variables name others.
func runKubeloginCases(t *testing.T, cloud *azure.Cloud, programs []string, cases []kubeloginCase) {
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			s := testkit.NewSandbox(t).With("ARM_TENANT_ID", azure.Tenant, "ARM_CLIENT_ID", azure.ClientID("terraform"),
				"ARM_CLIENT_SECRET", cloud.Secret("terraform"), "ARM_SUBSCRIPTION_ID", azure.Subscription).
				With(test.env...)
			cloud.LoginManaged(s, "host")
			cloud.LoginDeveloperCLI(s, "developer")
			cloud.LoginCLI(s, azure.CLIAccount{
				User: "person", Subscription: azure.ClientID("own"), Tenant: azure.Tenant,
			},
				azure.CLIAccount{User: "second", Subscription: azure.Subscription, Tenant: azure.Tenant})
			s.Write("token", cloud.Assertion("pod", time.Hour))
			for _, program := range programs {
				result := s.Run(program, strings.Fields("get-token --server-id "+azure.ServerID+" "+test.args)...)
				if test.want == "" {
					result.Exit(10).Hides(cloud.Secrets()...)
				} else if got, err := cloud.Identify("", result.Credential()); err != nil || got != test.want {
					t.Errorf("%s is %s (%v), want %s", program, got, err, test.want)
				}
			}
		})
	}
}

func entraFlags(cloud *azure.Cloud) string {
	return " --disable-instance-discovery --authority-host " + cloud.Entra.URL + "/ -t " + azure.Tenant
}

// These are the modes in which kubelogin leaves the machine's keyring alone.
func TestSameIdentityAsTheRealKubelogin(t *testing.T) {
	t.Parallel()
	cloud, id := azure.New(t), azure.ClientID
	for _, user := range []string{"flag", "aad", "azure"} {
		cloud.Secret(user)
	}
	both := []string{"AAD_SERVICE_PRINCIPAL_CLIENT_ID", id("aad"), "AZURE_CLIENT_ID", id("azure")}
	msi := "-l msi --client-id " + id("flag")
	runKubeloginCases(t, cloud, []string{"kubelogin", "kubetoken"}, []kubeloginCase{
		{"Terraform's client is ignored", "-l msi", []string{"ARM_CLIENT_SECRET", ""}, "host"},
		{"a flag", msi, nil, "flag"},
		{"a variable beats the flag", msi, both[:2], "aad"},
		{"the later variable wins", msi, both, "azure"},
		{"variables turned off", "-l msi --disable-environment-override", both, "host"},
		{"Terraform's variables turned on", msi + " --use-azurerm-env-vars", both, "terraform"},
		{"a resource ID", "-l msi --identity-resource-id " + cloud.IdentityResourceID("flag"), nil, "flag"},
		{"a client beats a resource ID", "-l msi --identity-resource-id " + cloud.IdentityResourceID("flag"),
			both, "azure"},
		{"slashes after the server ID", "-l msi --server-id " + azure.ServerID + "//", nil, "host"},
		{"a scope and a slash", "-l msi --server-id " + azure.ServerID + "/.default/", nil, "host"},
		{"flags that this login ignores", "-l msi --legacy --pop-enabled --pop-claims u=x", nil, "host"},
		{"Terraform's cloud is ignored", "-l azurecli", []string{
			"ARM_ENVIRONMENT", "german", "AZURE_AUTHORITY_HOST", "login.invalid",
		}, "person"},
		{"a variable names the mode", "-l azurecli", []string{"AAD_LOGIN_METHOD", "msi"}, "host"},
		{"Terraform's subscription does not pick az's account", "-l azurecli", nil, "person"},
		{
			"GitHub's token beats a file", "-l workloadidentity --federated-token-file token" + entraFlags(cloud),
			append(cloud.GitHubJob("job"), "AZURE_CLIENT_ID", id("job")), "job",
		},
		{
			"a slash in Entra's scope, and a client by its URI",
			"-l workloadidentity --server-id " + azure.ServerID + "/" + entraFlags(cloud),
			append(cloud.GitHubJob("job"), "AZURE_CLIENT_ID", "api://"+id("job")), "job",
		},
	})
}

func TestKubeloginsOtherModes(t *testing.T) {
	t.Parallel()
	cloud, id := azure.New(t), azure.ClientID
	spn := "-l spn" + entraFlags(cloud)
	flags := spn + " --client-id " + id("flag") + " --client-secret " + cloud.Secret("flag")
	variables := []string{"AZURE_CLIENT_ID", id("azure"), "AZURE_CLIENT_SECRET", cloud.Secret("azure")}
	uri, bearer, connection := cloud.PipelinesJob("pipeline")
	runKubeloginCases(t, cloud, []string{"kubetoken"}, []kubeloginCase{
		{"a secret as a flag", flags, nil, "flag"},
		{"variables beat flags", flags, variables, "azure"},
		{"variables turned off", flags + " --disable-environment-override", variables, "flag"},
		{"Terraform's variables turned on", spn + " --use-azurerm-env-vars", variables, "terraform"},
		{"Terraform's secret is not borrowed", spn + " --client-id " + id("terraform"), nil, ""},
		{"names from two families", spn,
			[]string{"AZURE_CLIENT_ID", id("aad"), "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET", cloud.Secret("aad")}, "aad"},
		{"azd", "-l azd", nil, "developer"},
		{"a pod", "-l workloadidentity", []string{
			"AZURE_CLIENT_ID", id("pod"), "AZURE_TENANT_ID", azure.Tenant, "AZURE_FEDERATED_TOKEN_FILE", "token",
			"AZURE_AUTHORITY_HOST", cloud.Entra.URL + "/",
			"ARM_OIDC_TOKEN", cloud.Assertion("terraform", time.Hour),
		}, "pod"},
		{"a pipeline", "-l azurepipelines" + entraFlags(cloud), []string{
			"SYSTEM_OIDCREQUESTURI", uri, "SYSTEM_ACCESSTOKEN", bearer,
			"AZURESUBSCRIPTION_CLIENT_ID", id("pipeline"), "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID", connection,
		}, "pipeline"},
	})

	t.Run("a variable that no shell expanded", func(t *testing.T) {
		testkit.NewSandbox(t).Kubetoken(strings.Fields("get-token "+flags+" --client-secret $ARM_CLIENT_SECRET")...).
			Exit(2, "no shell expands")
	})
	t.Run("the default is a person's login, whatever else is at hand", func(t *testing.T) {
		s := testkit.NewSandbox(t)
		cloud.Login(s, "terraform", "prod")
		s.Kubetoken(strings.Fields("get-token --server-id " + azure.ServerID + entraFlags(cloud))...).Exit(11)
	})
}

func TestHintsNameWhatKubeloginReads(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t).With("ARM_TENANT_ID", azure.Tenant)
	for args, c := range map[string]struct{ names, hides string }{
		"-l spn":                                          {"set AZURE_CLIENT_SECRET", "ARM_"},
		"-l spn --use-azurerm-env-vars":                   {"set ARM_CLIENT_SECRET", "AZURE_"},
		"-l spn --disable-environment-override":           {"set --client-secret", "_CLIENT_"},
		"-l spn --client-secret s --client-id c":          {"without which ARM_TENANT_ID", "set ARM_"},
		"-l spn --client-secret s --use-azurerm-env-vars": {"set ARM_CLIENT_ID", "AZURE_"},
		"-l azurepipelines":                               {"AZURESUBSCRIPTION_SERVICE_CONNECTION_ID", "ARM_"},
	} {
		s.Kubetoken(strings.Fields("get-token "+args)...).Exit(10, c.names).Hides(c.hides)
	}
	for _, variable := range []string{"ARM_CLIENT_SECRET", "ARM_CLIENT_CERTIFICATE_PATH"} {
		s.With(variable, "hunter2").Kubetoken("get-token", "--login", "spn").
			Exit(10, "add --use-azurerm-env-vars", variable).Hides("hunter2")
	}
}

func TestEachCacheFolderKeepsItsOwnAccount(t *testing.T) {
	t.Parallel()
	cloud, s := azure.New(t), testkit.NewSandbox(t)
	args := func(flags string) []string {
		return strings.Fields("get-token --server-id " + azure.ServerID + entraFlags(cloud) + " " + flags)
	}
	is := func(user string, result testkit.Result) {
		t.Helper()
		if got, err := cloud.Identify("", result.Credential()); err != nil || got != user {
			t.Errorf("the folder of %s gives %s (%v)", user, got, err)
		}
	}
	for user, c := range map[string]struct{ flags, variable string }{
		"alice": {flags: "--cache-dir alice"}, "bob": {variable: "bob"}, "carol": {variable: "carol"}, "dave": {},
	} {
		s := s.With("KUBECACHEDIR", c.variable)
		s.Kubetoken(args(c.flags)...).Exit(11)
		session := s.StartInTerminal("kubetoken", args(c.flags)...)
		testkit.Eventually(t, "a device code", func() bool { return cloud.EnterCode(session.Stderr(), user) })
		is(user, session.Wait())
	}
	is("dave", s.Kubetoken(args("")...))
	is("bob", s.Kubetoken(args("--token-cache-dir bob")...))
	s = s.With("KUBECACHEDIR", "carol")
	is("alice", s.Kubetoken(args("--cache-dir alice")...))
	// The variable is the flag's default, not an override.
	is("carol", s.Kubetoken(args("--disable-environment-override")...))
}

func TestLoginHintOnlyPrefills(t *testing.T) {
	t.Parallel()
	cloud, s := azure.New(t), testkit.NewSandbox(t)
	// Such tokens are not cached, so the second call needs the saved login.
	cloud.SetLifetime(4 * time.Minute)
	s.Program("xdg-open", "true")
	port := testkit.FreePort(t)
	args := strings.Fields("get-token -l interactive --login-hint a.smith@example.org --server-id " + azure.ServerID +
		" --redirect-url https://localhost:" + port + "/done" + entraFlags(cloud))
	session := s.StartInTerminal("kubetoken", args...)
	session.Expect("\n")
	_, address, _ := strings.Cut(session.Stderr(), "go to ")
	if !strings.Contains(address, "login_hint=a.smith%40example.org") || !strings.Contains(address, "%3A"+port) {
		t.Errorf("%s lacks the hint or the port", address)
	}
	testkit.Must(t, cloud.Browse(address, "alice"))
	for _, result := range []testkit.Result{session.Wait(), s.Kubetoken(args...)} {
		if got, err := cloud.Identify("", result.Credential()); err != nil || got != "alice" {
			t.Errorf("the token is %s's (%v)", got, err)
		}
	}
	// In kubetoken's own arguments the hint is a demand, which this login does not meet.
	s.Kubetoken("aks", "--login", "interactive", "--login-hint", "a.smith@example.org", "--tenant-id", azure.Tenant,
		"--authority-host", cloud.Entra.URL).Exit(11)
}
