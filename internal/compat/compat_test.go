package compat

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// translate reads "NAME=VALUE... command args...", where two apostrophes are an empty argument.
func translate(line string, asKubetoken bool) (Translation, error) {
	words, env := strings.Split(strings.ReplaceAll(line, "''", ""), " "), map[string]string{}
	for ; strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		env[name] = value
	}
	if asKubetoken {
		words[0] = "/opt/bin/kubetoken"
	}
	return Translate(words[0], words[1:], func(name string) string { return env[name] })
}

var translations = map[string]string{
	"aws --region r eks get-token --cluster-name c --output " +
		"json --role a": "eks --cluster c --region r --role-arn a --session-name EKSGetTokenAuth",
	"aws eks --prof=p get-token --cluster-i u --r r " +
		"--ca b --debug": "eks --cluster-id u --region r --profile p --ca-bundle b --debug",
	"aws eks get-token --cluster-name x --cluster-name get-token " +
		"--role-arn '' ''": "eks --cluster get-token",
	"aws eks get-token --cluster-name " +
		"arn:aws:eks:r:1:cluster/c": "eks --cluster-id arn:aws:eks:r:1:cluster/c",
	"aws eks get-token --cluster-name c --query status.token " +
		"--output text": "eks --cluster c --output token",
	"aws --no-cli-pager eks get-token --cluster-name c --endpoint-url " +
		"u --color off": "eks --cluster c",
	"aws eks get-token --cluster-name c " +
		"--cli-read-timeout 30": "eks --cluster c --timeout 1m30s",
	"aws eks get-token --cluster-name c " +
		"--cli-connect-timeout 0": "eks --cluster c --timeout 24h0m0s",
	"aws-iam-authenticator token -i c -r a -e x -ss " +
		"--cache --region=r": "eks --cluster c --region r --role-arn a --external-id x --session-name s " +
		"--credential-chain sdk",
	"aws-iam-authenticator -v debug --cluster-id k8s.example.com token " +
		"--token-only": "eks --cluster k8s.example.com --credential-chain sdk --output token",
	"DEFAULT_ROLE=a aws-iam-authenticator token -i c " +
		"--forward-session-name": "eks --cluster c --role-arn a --forward-session-name --credential-chain sdk",
	"DEFAULT_ROLE=a KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID=c " +
		"aws-iam-authenticator token -r b": "eks --cluster c --role-arn b --credential-chain sdk",
	"kubelogin -v 5 get-token --server-id s --client-id c -t t " +
		"--legacy=false": "aks --login devicecode --server-id s --tenant-id t --client-id c --environment " +
		"AzurePublicCloud",
	"kubelogin get-token -l interactive -e azurechinacloud --login-hint h " +
		"--timeout 2m": "aks --login interactive --environment azurechinacloud --login-hint h --any-account " +
		"--timeout 2m",
	"kubelogin get-token -e Global --server-id api://x/": "aks --login devicecode --server-id api://x " +
		"--environment AzurePublicCloud",
	"AZURE_CLI_TIMEOUT=60 kubelogin get-token -l azurecli --client-id c -s s " +
		"--cache-dir d": "aks --login azurecli --subscription s",
	"AAD_LOGIN_METHOD=azd AZURE_TENANT_ID=v AZURE_CLI_TIMEOUT=5s kubelogin " +
		"get-token -t t": "aks --login azd --tenant-id v --timeout 5s",
	"AZURE_CLIENT_ID=v kubelogin get-token -l msi " +
		"--identity-resource-id r": "aks --login msi --client-id v",
	"AZURE_CLIENT_ID=v kubelogin get-token -l msi --client-id c " +
		"--disable-environment-override": "aks --login msi --client-id c",
	"AZURE_CLIENT_ID=v ARM_CLIENT_ID=a kubelogin get-token -l msi " +
		"--use-azurerm-env-vars": "aks --login msi --client-id a",
	"AZURE_AUTHORITY_HOST=v kubelogin get-token -l spn --client-secret s -e Stack " +
		"--authority-host h": "aks --login spn --authority-host h",
	"AZURE_AUTHORITY_HOST=h AZURE_FEDERATED_TOKEN_FILE=f kubelogin get-token -l " +
		"workloadidentity": "aks --login workloadidentity --authority-host h --federated-token-file f",
	"AZURESUBSCRIPTION_CLIENT_ID=v AZURESUBSCRIPTION_SERVICE_CONNECTION_ID=s kubelogin get-token -l azurepipelines " +
		"--client-id c": "aks --login azurepipelines --client-id c --environment AzurePublicCloud " +
		"--azure-pipelines-service-connection-id s",
	"kubectl gardenlogin " +
		"get-client-certificate": "gardener --access auto --duration 900s",
	"GL_ACCESS_LEVEL=viewer GL_NAME=v kubectl-gardenlogin get-client-certificate --name s --namespace n " +
		"--garden_cluster_identity g --expiration-seconds=600 -v=4 --skip-headers": "gardener --shoot s " +
		"--namespace n " +
		"--garden g --access viewer --duration 600s",
	"gke-gcloud-auth-plugin " +
		"--use_application_default_credentials": "gke --login adc",
	"gke-gcloud-auth-plugin --use_application_default_credentials true --impersonate_service_account s " +
		"--legacy_stderr_threshold_behavior=false": "gke --login adc",
	"CLOUDSDK_AUTH_ACCESS_TOKEN=t gke-gcloud-auth-plugin --account a " +
		"--impersonate_service_account s": "gke --login gcloud",
	"gke-gcloud-auth-plugin --account=a --project p --impersonate_service_account s " +
		"--location l": "gke --login gcloud --account a --project p --impersonate-service-account s",
}

func TestTranslations(t *testing.T) {
	for line, want := range translations {
		for _, asKubetoken := range []bool{false, true} {
			if got, err := translate(line, asKubetoken); err != nil || strings.Join(got.Args, " ") != want {
				t.Errorf("%s\n got %v (%v)\nwant %s", line, got.Args, err, want)
			}
		}
	}
}

var refusals = map[string]string{
	"aws eks get-token": "either --cluster-name or --cluster-id",
	"aws eks get-token --cluster-name a " +
		"--cluster-id b": "either --cluster-name or --cluster-id",
	"aws eks get-token " +
		"--cluster hunter2": "--cluster is ambiguous",
	"aws eks get-token --cluster-name --region r": "--cluster-name " +
		"needs a value",
	"aws eks get-token --cluster-name c --no-verify": "--no-verify-ssl " +
		"is not supported",
	"aws eks get-token --cluster-name c " +
		"--no-sign-request": "--no-sign-request is not supported",
	"aws eks get-token --cluster-name c --query hunter2": "--query is " +
		"not supported",
	"aws eks get-token --cluster-name c --output table": "--output is " +
		"not supported",
	"aws eks get-token --cluster-name c --cli-read-timeout hunter2": "whole number",
	"aws --new hunter2 eks get-token " +
		"--cluster-name c": `unknown flag "--new"`,
	"aws eks get-token " +
		"--cluster-name c hunter2": "1 unexpected argument",
	"aws-iam-authenticator token":                                  "no cluster is named",
	"aws-iam-authenticator token -i c -s s --forward-session-name": "not both",
	"aws-iam-authenticator token -i c --cache=hunter2":             "true or false",
	"kubelogin get-token --legacy": "--legacy is " +
		"not supported",
	"kubelogin get-token --pop-claims u=hunter2": "--pop-claims is " +
		"not supported",
	"kubelogin get-token -l spn --pop-enabled --pop-claims u=x": "--pop-enabled is not supported",
	"kubelogin get-token -xhunter2":                             `unknown flag "-x"`,
	"kubelogin get-token -e china": "--environment " +
		"names no cloud",
	"AAD_LOGIN_METHOD=ropc kubelogin get-token " +
		"--password hunter2": "ropc is not supported",
	"kubelogin get-token -l hunter2": "login modes",
	"gardenlogin get-client-certificate " +
		"--access-level hunter2": "--access-level must be",
	"gardenlogin get-client-certificate --expiration-seconds hunter2": "whole number",
	"gke-gcloud-auth-plugin --use_edge_cloud": "--use_edge_cloud " +
		"is not supported",
}

func TestRefusalsNameTheFlagAndQuoteNoValue(t *testing.T) {
	for line, want := range refusals {
		_, err := translate(line, true)
		if credential.KindOf(err) != credential.Usage || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
	_, err := Translate("kubelogin", []string{"get-token", "--client-secret hunter2"}, os.Getenv)
	if err == nil || !strings.Contains(err.Error(), "are one argument") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a flag and its value in one argument: %v", err)
	}
}

func TestOtherCallsAreNoPeers(t *testing.T) {
	for _, line := range []string{
		"kubetoken", "kubetoken eks --cluster c -o token", "kubetoken -o token eks",
		"kubetoken eks --no-cache --cluster get-token",
		"kubetoken secret --key token", "kubetoken kubeconfig eks --cluster get-token", "kubetoken help token",
		"kubetoken __complete eks -o token",
		"kubetoken --project p", "kubetoken gke --use_application_default_credentials",
		"aws sts get-caller-identity", "aws token", "kubectl oidc-login get-token", "sh -c get-token",
	} {
		if got, err := translate(line, false); !errors.Is(err, ErrNotPeer) {
			t.Errorf("%s: got %v (%v)", line, got.Args, err)
		}
	}
}

func TestANativeCallPaysNothingForDetection(t *testing.T) {
	args := strings.Fields("eks --cluster prod --region eu-west-1")
	if allocations := testing.AllocsPerRun(10, func() {
		_, _ = Translate("kubetoken", args, os.Getenv)
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestSecretsNeverBecomeArguments(t *testing.T) {
	for line, variable := range map[string]string{
		"kubelogin get-token -l spn " +
			"--client-secret hunter2": "AZURE_CLIENT_SECRET",
		"AAD_SERVICE_PRINCIPAL_CLIENT_SECRET=hunter2 kubelogin get-token -l spn " +
			"--client-secret other": "AZURE_CLIENT_SECRET",
		"ARM_CLIENT_SECRET=hunter2 kubelogin get-token -l spn " +
			"--use-azurerm-env-vars": "AZURE_CLIENT_SECRET",
		"AZURE_CLIENT_CERTIFICATE_PASSWORD=hunter2 kubelogin get-token -l spn " +
			"--client-certificate pfx": "AZURE_CLIENT_CERTIFICATE_PASSWORD",
	} {
		got, err := translate(line, false)
		if err != nil || slices.Contains(got.Args, "hunter2") ||
			!maps.Equal(got.Env, map[string]string{variable: "hunter2"}) || !got.KeepArgs {
			t.Errorf("%s: got %+v (%v)", line, got, err)
		}
	}
}

func TestConfigFiles(t *testing.T) {
	const garden = "HOME=DIR gardenlogin get-client-certificate"
	for _, test := range []struct{ file, text, line, want string }{
		{"c.yaml", "clusterID: c\nrole: a\nforwardSessionName: true\nserver: {port: 1}",
			"aws-iam-authenticator token -c DIR/c.yaml",
			"eks --cluster c --role-arn a --forward-session-name --credential-chain sdk"},
		{"c.json", "\ufeff{\"CLUSTERID\": 12,\r\n\"tokenOnly\": true}",
			"aws-iam-authenticator token -c DIR/c.json --token-only=false", "eks --cluster 12 --credential-chain sdk"},
		{"c.toml", "\ufeffclusterID = 12 # mine\r\nrole = 'a'\r\ntokenOnly = true\r\n[server]\r\nregion = 'x'",
			"aws-iam-authenticator token -c DIR/c.toml",
			"eks --cluster 12 --role-arn a --credential-chain sdk --output token"},
		{"c.toml", "clusterID = hunter2", "aws-iam-authenticator token -c DIR/c.toml", "is not TOML"},
		{".garden/gardenlogin.yaml", "accessLevel: viewer", garden, "gardener --access viewer --duration 900s"},
		{".garden/gardenctl-v2.yaml", "expirationSeconds: 3600", garden, "gardener --access auto --duration 3600s"},
		{"other/mine.yml", "accessLevel: viewer\nname: s",
			"GL_HOME=~/other GL_CONFIG_NAME=mine GL_ACCESS_LEVEL=admin " +
				garden, "gardener --shoot s --access admin --duration 900s"},
		{"c.yaml", "accessLevel: viewer", garden + " --config ~/c.yaml",
			"gardener --garden-config ~/c.yaml --access viewer --duration 900s"},
		{".garden/gardenlogin.yaml", "hunter2", garden, "is not a YAML or JSON mapping"},
		{".garden/gardenlogin.yaml", "accessLevel: viewer\naccesslevel: admin", garden, "letter case"},
		{"c.yaml", "", "aws-iam-authenticator token -c DIR/missing.yaml", "cannot read its config file"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, test.file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700),
			os.WriteFile(path, []byte(test.text), 0o600)); err != nil {
			t.Fatal(err)
		}
		got, err := translate(strings.ReplaceAll(test.line, "DIR", dir), false)
		if err == nil && (strings.Join(got.Args, " ") != test.want || !got.KeepArgs) ||
			err != nil && (credential.KindOf(err) != credential.Malformed ||
				!strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s with %q: got %+v (%v), want %s", test.line, test.text, got, err, test.want)
		}
	}
}

func FuzzTranslate(f *testing.F) {
	for _, lines := range []map[string]string{translations, refusals} {
		for line := range lines {
			_, args, _ := strings.Cut(line, " ")
			f.Add(args)
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "/") {
			t.Skip("a config file's path could lead anywhere")
		}
		none := func(string) string { return "" }
		got, err := Translate("kubetoken", strings.Split(line, " "), none)
		if err != nil {
			return
		}
		if !listed("eks aks gardener gke", got.Args[0]) || slices.Contains(got.Args, "") {
			t.Fatalf("got %q", got.Args)
		}
		if again, err := Translate("kubetoken", got.Args, none); !errors.Is(err, ErrNotPeer) {
			t.Fatalf("native %q is taken for %s", got.Args, again.Peer)
		}
	})
}
