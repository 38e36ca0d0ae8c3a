package doctor_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// scene is one real API server that every cloud's stand-in knows as "prod". As "for-role" and
// "for-profile", EKS has it accept one identity alone, which is not the sandbox's default.
type scene struct {
	*testkit.Cluster
	aws    *aws.Cloud
	azure  *azure.Cloud
	clouds []testkit.Cloud
	// plugins holds testdata/cloud under the name of each provider that it stands in for.
	plugins string
}

func cloudProviders() []string {
	return []string{"aws", "azurerm", "google", "digitalocean", "local", "random", "civo", "external",
		"linode", "talos"}
}

func startScene(t *testing.T) *scene {
	c := &scene{aws: aws.New(t), azure: azure.New(t), plugins: t.TempDir()}
	c.clouds = []testkit.Cloud{c.aws, gcp.New(t), c.azure}
	c.Cluster = testkit.StartCluster(t, testkit.ClusterOptions{ReviewToken: c.review})
	for _, cloud := range c.clouds {
		cloud.Publish("prod", c.URL, c.CA)
	}
	for _, name := range []string{"for-role", "for-profile", "prod-1a2b"} {
		c.aws.Publish(name, c.URL, c.CA)
	}
	c.azure.Put("local", azure.Cluster{URL: c.URL, CA: c.CA, Local: true})
	c.Kubectl("create", "namespace", "garden-shop")
	for _, namespace := range []string{"default", "garden-shop"} {
		c.Kubectl("create", "secret", "generic", "prod.kubeconfig", "--namespace", namespace,
			"--from-literal=kubeconfig="+c.TokenKubeconfig(c.AdminToken))
	}

	built, err := testkit.Build("test/cloud-provider", "./internal/terraform/doctor/testdata/cloud")
	testkit.Must(t, err)
	for _, name := range cloudProviders() {
		testkit.Must(t, os.Symlink(built, filepath.Join(c.plugins, "terraform-provider-"+name)))
	}
	return c
}

// kubeconfig has the contexts that the archives name.
func (c *scene) kubeconfig() string {
	return fmt.Sprintf(`{current-context: prod, users: [{name: a, user: {token: %q}}],
  clusters: [{name: a, cluster: {server: %q, certificate-authority-data: %s}}],
  contexts: [{name: prod, context: {cluster: a, user: a}}, {name: ops, context: {cluster: a, user: a}}]}`,
		c.AdminToken, c.URL, base64.StdEncoding.EncodeToString(c.CA.PEM))
}

func (c *scene) review(token string) (string, error) {
	cred := credential.Credential{Token: token}
	for _, cloud := range c.clouds {
		if user, err := cloud.Identify("prod", cred); err == nil {
			return user, nil
		}
	}
	for cluster, want := range map[string]string{
		"for-role": "alice/deploy", "for-profile": "ops", "prod-1a2b": "alice",
	} {
		if user, _ := c.aws.Identify(cluster, cred); user == want {
			return user, nil
		}
	}
	return "", errors.New("unknown token")
}

// cloudValues are what the clouds' resources compute. The short-lived tokens have expired, unless fresh.
func (c *scene) cloudValues(fresh bool) string {
	type object = map[string]any
	encode := base64.StdEncoding.EncodeToString
	ca, client, token := encode(c.CA.PEM), c.CA.Client("masterclient", time.Now().Add(time.Hour)), "expired"
	if fresh {
		token = c.AdminToken
	}
	access := []object{{
		"host": c.URL, "cluster_ca_certificate": ca, "token": c.AdminToken,
		"client_certificate": encode(client.Cert), "client_key": encode(client.Key),
	}}
	address := strings.TrimPrefix(c.URL, "https://")
	return testkit.JSON(object{
		"aws_eks_cluster": object{
			"id": "prod", "endpoint": c.URL, "certificate_authority": []object{{"data": ca}},
		},
		"aws_eks_cluster_auth": object{"token": token},
		"azurerm_kubernetes_cluster": object{
			"id": "1", "fqdn": address, "private_fqdn": "", "kube_config": access, "kube_admin_config": access,
		},
		"civo_kubernetes_cluster":             object{"id": "1", "kubeconfig": c.TokenKubeconfig(c.AdminToken)},
		"external":                            object{"result": object{"token": token}},
		"google_service_account_access_token": object{"access_token": token},
		"linode_lke_cluster": object{
			"id": "1", "api_endpoints": []string{c.URL}, "kubeconfig": encode([]byte(c.TokenKubeconfig(c.AdminToken))),
		},
		"random_pet":               object{"id": "otter"},
		"talos_cluster_kubeconfig": object{"kubernetes_client_configuration": access[0]},
		"digitalocean_kubernetes_cluster": object{
			"id": "1", "endpoint": c.URL, "kube_config": access, "raw_config": c.TokenKubeconfig(c.AdminToken),
		},
		"google_client_config": object{"access_token": token},
		"google_container_cluster": object{
			"id": "clusters/prod", "endpoint": address, "master_auth": access,
			"private_cluster_config": []object{{"private_endpoint": address}},
		},
		"local_file": object{"id": "1"},
		"random_id":  object{"hex": "1a2b"},
	})
}

// liveCase is an archive of testdata/live, for one program. In its files, a word such as @HOST stands for what
// unpack gives it, and @OBJECT and @RELEASE for the inside of a resource whose object is looked for afterwards.
// Each line of its comment starts with one of these words:
//
//	finds KIND...    the kinds of all the findings
//	env NAME=VALUE   a variable, and "then NAME=VALUE" one that a step of the fix asks for
//	later NAME=VALUE a variable that doctor does not see, and the apply does
//	fails TEXT       how an apply fails before the fix; not given where that would dial port 80, which no test owns
//	paste            --fix leaves the fixes to a person, who pastes what doctor prints
//	works            an apply succeeds before the fix, so the fix is adopted on a live state
//	replaces ADDRESS a plan that replaces this resource works after the fix
type liveCase struct {
	*testkit.Sandbox
	t             *testing.T
	program, name string
	says          map[string][]string
	objects       []string
	hasModules    bool
	words         *strings.Replacer
}

// newSandbox is logged in to every cloud as alice, and has the AWS profile ops. lists name further providers.
func (c *scene) newSandbox(t *testing.T, freshTokens bool, lists ...string) *testkit.Sandbox {
	s := testkit.NewSandbox(t)
	for _, cloud := range c.clouds {
		cloud.Login(s, "alice", "prod")
	}
	s.Write("aws-alice/credentials", s.Read("aws-alice/credentials")+"[ops]\n"+c.aws.User("ops").INI())
	s.Env["PATH"], s.Env["AWS_REGION"] = filepath.Dir(testkit.Binary(t)), aws.Region
	s.Env["CLOUD_VALUES"] = c.cloudValues(freshTokens)
	s.Env["KUBETOKEN_TIMEOUT"] = "2m"
	c.offerProviders(s, lists)
	s.Write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	s.Write("chart/templates/app.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"}}`)
	return s
}

func (c *scene) unpack(t *testing.T, path, program string) *liveCase {
	archive, err := txtar.ParseFile(path)
	testkit.Must(t, err)
	l := &liveCase{
		t: t, program: program, name: strings.TrimSuffix(filepath.Base(path), ".txtar") + "-" + program,
		says: map[string][]string{},
	}
	for line := range strings.Lines(string(archive.Comment)) {
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		l.says[word] = append(l.says[word], rest)
	}
	s := c.newSandbox(t, l.says["works"] != nil)
	l.Sandbox = s
	ca := "file(" + testkit.JSON(s.Write("ca.crt", string(c.CA.PEM))) + ")"
	words := strings.NewReplacer(
		"@HOST", testkit.JSON(c.URL), "@CA", ca, "@ADDRESS", strings.TrimPrefix(c.URL, "https://"),
		"@ROLE", aws.RoleARN("deploy"),
		"@KUBECONFIG", s.Write("kubeconfig", c.TokenKubeconfig(c.AdminToken)), "@V1BETA1",
		"client.authentication.k8s.io/v1beta1",
		"@SUBSCRIPTION", azure.Subscription, "@GROUP", azure.ResourceGroup, "@LOCATION", gcp.Location,
		"@PROJECT", gcp.Project, "@ACCOUNT", aws.Account, "@REGION", aws.Region,
		"@KEY", c.aws.User("ops").ID, "@SECRET", c.aws.User("ops").Secret,
		"@OTHER_KEY", c.aws.User("mallory").ID, "@OTHER_SECRET", c.aws.User("mallory").Secret,
	)
	l.words = words
	for _, f := range archive.Files {
		l.hasModules = l.hasModules || strings.Contains(f.Name, "/")
		s.Write(filepath.Join(folder, f.Name), l.nameObjects(words.Replace(string(f.Data))))
	}
	l.setVariables("env")
	return l
}

func (c *scene) offerProviders(s *testkit.Sandbox, lists []string) {
	s.OfferProvider(lists...)
	overrides := "dev_overrides {\n"
	for _, name := range cloudProviders() {
		for _, registry := range []string{"registry.terraform.io", "registry.opentofu.org"} {
			overrides += fmt.Sprintf("%q = %q\n", registry+"/hashicorp/"+name, c.plugins)
		}
	}
	// The archives do not say where the kubectl provider comes from.
	settings := regexp.MustCompile(`\w+/kubectl" =`).
		ReplaceAllString(s.Read(filepath.Base(s.Env["TF_CLI_CONFIG_FILE"])),
			`hashicorp/kubectl" =`)
	s.Env["TF_CLI_CONFIG_FILE"] = s.Write("clouds.tfrc", strings.Replace(settings, "dev_overrides {\n", overrides, 1))
}

func (l *liveCase) nameObjects(text string) string {
	for word, inside := range map[string]string{
		"@OBJECT": "metadata { name = %q }", "@RELEASE": "name = %q\nchart = " + testkit.JSON(l.Path("chart")),
	} {
		for strings.Contains(text, word) {
			l.objects = append(l.objects, fmt.Sprint(l.name, "-", len(l.objects)))
			text = strings.Replace(text, word, fmt.Sprintf(inside, l.objects[len(l.objects)-1]), 1)
		}
	}
	return text
}

func (l *liveCase) setVariables(word string) {
	for _, assignment := range l.says[word] {
		name, value, _ := strings.Cut(assignment, "=")
		l.Env[name] = l.words.Replace(value)
	}
}

func (l *liveCase) run(subcommand string, args ...string) testkit.Result {
	l.t.Helper()
	return l.Terraform(l.program, folder, subcommand, args...)
}

func (l *liveCase) doctor(args ...string) testkit.Result {
	l.t.Helper()
	return l.Kubetoken(append([]string{"doctor", folder}, args...)...)
}

// pointAtAzure adds what only the stand-in needs, and no file of a real configuration would tell.
func (c *scene) pointAtAzure(text string) string {
	return regexp.MustCompile(`aks += \{\n`).ReplaceAllString(text, fmt.Sprintf(
		"aks = {\nauthority_host = %q\narm_endpoint = %q\ndisable_instance_discovery = true\n",
		c.azure.Entra.URL, c.azure.ARM.URL))
}

func (c *scene) breakFixAndApply(l *liveCase) {
	var kinds []string
	for _, finding := range decode(l.t, l.doctor("-o", "json")).Findings {
		kinds = append(kinds, string(finding.Kind))
	}
	if slices.Sort(kinds); strings.Join(slices.Compact(kinds), " ") != l.says["finds"][0] {
		l.t.Fatalf("found %v, want %v", kinds, l.says["finds"])
	}
	if l.hasModules {
		l.run("get").OK()
	}
	// One program is enough to show that the configuration is broken.
	if l.says["fails"] != nil && l.program == "tofu" {
		result := l.run("apply", "-auto-approve").Exit(1)
		if text := strings.Join(strings.Fields(result.Stderr), " "); !strings.Contains(text, l.says["fails"][0]) {
			l.t.Fatalf("the apply does not fail with %q:\n%s", l.says["fails"][0], result.Stderr)
		}
	} else if l.says["works"] != nil {
		l.run("apply", "-auto-approve").OK()
	}

	fixed := l.doctor("--fix")
	for _, assignment := range l.says["then"] {
		name, _, _ := strings.Cut(assignment, "=")
		fixed.Exit(fixed.Code, name)
	}
	l.setVariables("then")
	if l.says["paste"] != nil {
		l.pastePrintedFixes()
	}
	l.doctor().OK()
	l.setVariables("later")
	l.Write(folder+"/main.tf", c.pointAtAzure(l.Read(folder+"/main.tf")))

	applied := l.run("apply", "-auto-approve").Exit(0, "0 changed, 0 destroyed")
	if l.says["works"] != nil {
		applied.Hides("kubernetes_config_map_v1.app: Creat", "helm_release.app: Creat")
	}
	for _, name := range l.objects {
		if status, body := c.Admin(http.MethodGet, "/api/v1/namespaces/default/configmaps/"+name,
			""); status != http.StatusOK {
			l.t.Errorf("%s was not created: %s", name, body)
		}
	}
	if state, err := os.ReadFile(l.Path(folder + "/terraform.tfstate")); err == nil &&
		strings.Contains(string(state), c.aws.User("ops").Secret) {
		l.t.Error("the state holds a secret key")
	}
	for _, address := range l.says["replaces"] {
		l.run("plan", "-replace="+address).Exit(0, "will be replaced, as requested").Hides(" has been deleted")
	}
}

func TestTerraformAndOpenTofuApplyEachFix(t *testing.T) {
	t.Parallel()
	c := startScene(t)
	paths, _ := filepath.Glob("testdata/live/*.txtar")
	for _, path := range paths {
		for _, program := range []string{"tofu", "terraform"} {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar")+"/"+program, func(t *testing.T) {
				t.Parallel()
				c.breakFixAndApply(c.unpack(t, path, program))
			})
		}
	}
}
