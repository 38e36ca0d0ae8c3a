package doctor_test

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

// runnable copies a configuration into a new sandbox, in which it reaches only the scene.
// testdata/cloud takes the place of the providers in standIns.
func (c *scene) runnable(e *example, files map[string]string, standIns []string) *testkit.Sandbox {
	s, all, lists := c.newSandbox(e.t, true), testkit.JSON(files), []string{"kubectl"}
	maps.Copy(s.Env, e.variables)
	if strings.Contains(all, "  kubernetes {") {
		lists, s.Env["CLOUD_HELM_VERSION"] = append(lists, "helm2"), "2"
	}
	c.offerProviders(s, standIns, lists...)
	// Without this, a real provider that has no host would dial port 80, which no test owns.
	s.Env["KUBE_HOST"] = c.URL
	// Most archives leave out the CA, so it becomes one of the system's roots.
	s.Write(".roots/cluster.pem", string(c.CA.PEM))
	for _, name := range []string{"east", "west", "garden"} {
		s.Write(".kube/"+name, c.kubeconfig(name))
	}
	testkit.Must(e.t, os.CopyFS(s.Path("modules"), os.DirFS("testdata/modules")))
	places := strings.NewReplacer("https://example.test", c.URL, "https://api.example.test", c.URL,
		`"garden-shop"`, `"`+gardener.Namespace+`"`)
	for name, text := range files {
		if strings.HasPrefix(name, ".terraform") {
			continue
		}
		if text = c.pointAtAzure(places.Replace(text)); strings.HasSuffix(name, ".tf") {
			text = c.complete(e, s, text, filepath.Dir(name) == ".")
		}
		s.Write(filepath.Join(folder, name), text)
	}
	if strings.Contains(all, "module ") {
		s.Terraform("tofu", folder, "get").OK()
	}
	return s
}

// valueOf returns a value for a variable without a default. A sensitive variable gets one of the secrets.
func (c *scene) valueOf(variable *hclwrite.Block) string {
	name, keys := variable.Labels()[0], c.aws.User("keys")
	value := "prod"
	if regexp.MustCompile(`sensitive|token|secret|key`).Match(variable.BuildTokens(nil).Bytes()) {
		value = secretMark + "-" + name
	}
	return cmp.Or(map[string]string{
		"key": keys.ID, "secret": keys.Secret, "region": aws.Region, "project": gcp.Project,
	}[name], value)
}

// complete adds the arguments and variables that the archives leave out, and removes what would need the network.
func (c *scene) complete(e *example, s *testkit.Sandbox, text string, isRoot bool) string {
	file := e.parse(text)
	for _, block := range file.Body().Blocks() {
		body, labels := block.Body(), append(block.Labels(), "", "")
		switch kind := block.Type() + " " + labels[0]; {
		case block.Type() == "terraform":
			body.RemoveAttribute("required_version")
		case block.Type() == "variable" && isRoot && body.GetAttribute("default") == nil:
			s.Env["TF_VAR_"+labels[0]] = cmp.Or(s.Env["TF_VAR_"+labels[0]], c.valueOf(block))
		case block.Type() == "module":
			source := expression(body, "source")
			for _, name := range []string{"auth", "engine", "eks"} {
				if strings.Contains(source, "-modules/") && strings.Contains(source, name) {
					body.SetAttributeValue("source", cty.StringVal("../modules/"+name))
					body.RemoveAttribute("version")
					break
				}
			}
		case strings.HasPrefix(kind, "resource kubernetes_") && body.FirstMatchingBlock("metadata", nil) == nil:
			setDefault(body.AppendNewBlock("metadata", nil).Body(), "name", "app")
		case kind == "provider helm":
			// The provider would log in to these.
			body.RemoveAttribute("registries")
			body.RemoveBlock(body.FirstMatchingBlock("registry", nil))
		case kind == "resource helm_release":
			setDefault(body, "name", "app")
			setDefault(body, "chart", s.Path("chart"))
		case kind == "resource kubectl_manifest":
			setDefault(body, "yaml_body", "{apiVersion: v1, kind: Namespace, metadata: {name: app}}")
		}
	}
	return string(file.Bytes())
}

// parse returns a file whose top-level blocks each span several lines, so that they can take more arguments.
func (e *example) parse(text string) *hclwrite.File {
	text = regexp.MustCompile(`(?m)^(\w[^{\n]*\{)(.*)\}$`).ReplaceAllString(text, "$1\n$2\n}")
	file, diags := hclwrite.ParseConfig([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		e.t.Fatal(diags)
	}
	return file
}

func setDefault(body *hclwrite.Body, name, value string) {
	if body.GetAttribute(name) == nil {
		body.SetAttributeValue(name, cty.StringVal(value))
	}
}

// expression returns an argument's text without quotes, or "" if the argument is absent.
func expression(body *hclwrite.Body, name string) string {
	if body.GetAttribute(name) == nil {
		return ""
	}
	return strings.Trim(string(body.GetAttribute(name).Expr().BuildTokens(nil).Bytes()), ` "`)
}

// probed returns a sandbox in which each Kubernetes resource creates nothing, and records its user at each refresh.
// The old plugins are installed there.
//
// Two changes let a faulty configuration show its identity. A .tfvars file that does not parse is left out.
// With pin, each kubetoken block gets the cluster_endpoint without which its requests are refused.
func (c *scene) probed(e *example, files map[string]string, pin bool) *testkit.Sandbox {
	changed := maps.Clone(files)
	for name, text := range files {
		if _, diags := hclwrite.ParseConfig([]byte(text), "", hcl.InitialPos); diags.HasErrors() &&
			strings.HasSuffix(name, ".tfvars") {
			delete(changed, name)
		} else if pin && strings.HasSuffix(name, ".tf") {
			file := e.parse(text)
			for _, block := range providerBlocks(file) {
				if block.Labels()[0] == "kubetoken" {
					setDefault(block.Body(), "cluster_endpoint", c.URL)
				}
			}
			changed[name] = string(file.Bytes())
		}
	}
	s := c.runnable(e, changed, append(cloudProviders(), clientProviders()...))
	c.installPlugins(e, s, testkit.JSON(files))
	return s
}

// installPlugins adds the plugins that kubetoken replaces. gardenlogin and Google's plugin are stand-ins.
func (c *scene) installPlugins(e *example, s *testkit.Sandbox, config string) {
	gardenlogin := filepath.Join(c.plugins, "gardenlogin")
	programs := map[string]string{"gardenlogin": gardenlogin, "kubectl-gardenlogin": gardenlogin}
	for _, name := range []string{"aws", "kubelogin", "kubectl"} {
		programs[name] = testkit.Tool(e.t, name)
	}
	if strings.Contains(config, "aws-iam-authenticator") {
		programs["aws-iam-authenticator"] = testkit.Authenticator(e.t)
	}
	for name, path := range programs {
		s.Program(name, "exec "+path+` "$@"`)
	}
	// gcloud's user is not the google provider's.
	c.gcp.InstallGcloud(s).Login(".config/gcloud", "default", "carol")
	s.Program("gke-gcloud-auth-plugin", `[ $# = 0 ] || exit 2
token=$(gcloud config config-helper --format=json | sed 's/.*"access_token":\("[^"]*"\).*/\1/')
echo '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":'$token'}}'`)
}

// providerBlocks returns a file's provider blocks by NAME or NAME.ALIAS.
func providerBlocks(file *hclwrite.File) map[string]*hclwrite.Block {
	blocks := map[string]*hclwrite.Block{}
	for _, block := range file.Body().Blocks() {
		if block.Type() == "provider" {
			blocks[strings.TrimSuffix(block.Labels()[0]+"."+expression(block.Body(), "alias"), ".")] = block
		}
	}
	return blocks
}
