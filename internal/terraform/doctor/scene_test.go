package doctor_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// scene is one real API server that every cloud's stand-in knows as "prod". Each credential is a different user there.
type scene struct {
	*testkit.Cluster
	aws    *aws.Cloud
	azure  *azure.Cloud
	gcp    *gcp.Cloud
	garden *gardener.Cloud
	// plugins holds testdata/cloud under the name of each program that it stands in for.
	plugins string
}

const (
	// storedMark starts a long-lived token that a resource or a Secret holds. The rest of the token is its user.
	// A token that the state must not gain starts with secretMark instead.
	storedMark = "stored-"
	// withExternalID follows the name of an AWS role's user, if the role was assumed with an external id.
	withExternalID = " with external id "
)

// cloudProviders are the providers for which testdata/cloud always stands in.
func cloudProviders() []string {
	return strings.Fields("aws azurerm google digitalocean local random civo external linode talos flux argocd")
}

// clientProviders are real, except where the identity is measured.
func clientProviders() []string { return []string{"kubernetes", "helm", "kubectl"} }

// eksNames are the names that the archives give to an EKS cluster.
func eksNames() []string { return strings.Fields("prod prod-1a2b shop shop-prod made a") }

func startScene(t *testing.T) *scene {
	c := &scene{aws: aws.New(t), azure: azure.New(t), gcp: gcp.New(t), garden: gardener.New(t), plugins: t.TempDir()}
	c.Cluster = testkit.StartCluster(t, testkit.ClusterOptions{ReviewToken: c.review})
	for _, cloud := range []testkit.Cloud{c.azure, c.gcp, c.garden} {
		cloud.Publish("prod", c.URL, c.CA)
	}
	for _, name := range eksNames() {
		for _, region := range []string{aws.Region, "eu-west-2"} {
			c.aws.SetClusterAt(aws.ARNAt(aws.Account, region, name), aws.Active(c.URL, c.CA))
		}
	}
	// A cluster cannot see who impersonated an account. Only a refusal shows that alice's login was used by mistake.
	for account, users := range map[string]string{"deploy": "alice eve mallory ops", "trudy": "mallory ops"} {
		for user := range strings.FieldsSeq(users) {
			c.gcp.AllowImpersonation(user, account)
		}
	}
	c.azure.Put("prod", azure.Cluster{URL: c.URL, PublicURL: c.URL, CA: c.CA, ResourceGroup: "shop"})
	c.azure.Put("local", azure.Cluster{URL: c.URL, CA: c.CA, Local: true})
	c.Kubectl("create", "secret", "generic", "prod.kubeconfig",
		"--from-literal=kubeconfig="+c.TokenKubeconfig(storedMark+"secret"))

	built, err := testkit.Build("test/cloud-provider", "./internal/terraform/doctor/testdata/cloud")
	testkit.Must(t, err)
	for _, name := range append(cloudProviders(), clientProviders()...) {
		testkit.Must(t, os.Symlink(built, filepath.Join(c.plugins, "terraform-provider-"+name)))
	}
	testkit.Must(t, os.Symlink(built, filepath.Join(c.plugins, "gardenlogin")))
	return c
}

// review is the API server's token webhook.
func (c *scene) review(token string) (string, error) {
	for _, mark := range []string{storedMark, secretMark + "-"} {
		if user, isStored := strings.CutPrefix(token, mark); isStored {
			return user, nil
		}
	}
	for name, cloud := range map[string]testkit.Cloud{"azure:": c.azure, "google:": c.gcp} {
		if user, err := cloud.Identify("prod", credential.Credential{Token: token}); err == nil {
			return name + user, nil
		}
	}
	presigned, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(token, "k8s-aws-v1."))
	for _, name := range eksNames() {
		identity, err := c.aws.Verify("aws", name, token)
		if strings.HasPrefix(string(presigned), c.aws.STS.URL) {
			// The AWS CLI signs for the stand-in's own host.
			identity, err = c.aws.Signer(name, string(presigned))
		}
		if err != nil {
			continue
		}
		user := "aws:" + identity.Path
		for _, session := range identity.Sessions {
			if session.ExternalID != "" {
				user += withExternalID + strings.TrimPrefix(session.ExternalID, secretMark)
			}
		}
		return user, nil
	}
	return "", errors.New("unknown token")
}

// kubeconfig has the contexts that the archives name, each with a user of its own.
func (c *scene) kubeconfig(name string) string {
	return fmt.Sprintf(`{current-context: prod,
  users: [{name: a, user: {token: %[1]s-prod}}, {name: b, user: {token: %[1]s-ops}}],
  clusters: [{name: a, cluster: {server: %q, certificate-authority-data: %s}}],
  contexts: [{name: prod, context: {cluster: a, user: a}}, {name: ops, context: {cluster: a, user: b}}]}`,
		secretMark+"-"+name, c.URL, testkit.JSON(c.CA.PEM))
}

// cloudValues are what the clouds' resources compute. The short-lived tokens have expired, unless fresh.
// A cluster also has caller, which is a token of the identity that created or read the cluster.
func (c *scene) cloudValues(fresh bool) string {
	type object = map[string]any
	encode := base64.StdEncoding.EncodeToString
	ca, address, token := encode(c.CA.PEM), strings.TrimPrefix(c.URL, "https://"), "expired"
	if fresh {
		token = "@TOKEN"
	}
	access := func(user string) []object {
		client := c.CA.Client(user+"-certificate", time.Now().Add(time.Hour))
		return []object{{
			"host": c.URL, "cluster_ca_certificate": ca, "username": user, "token": storedMark + user,
			"client_certificate": encode(client.Cert), "client_key": encode(client.Key),
		}}
	}
	kubeconfig := func(user string) string { return c.TokenKubeconfig(storedMark + user + "-kubeconfig") }
	return testkit.JSON(object{
		"aws_eks_cluster": object{
			"id": "@NAME", "caller": token, "endpoint": c.URL, "certificate_authority": []object{{"data": ca}},
		},
		"aws_eks_cluster_auth": object{"token": token},
		"azurerm_kubernetes_cluster": object{
			"id": "1", "caller": token, "fqdn": address, "private_fqdn": "",
			"kube_config": access("clusterUser"), "kube_admin_config": access("clusterAdmin"),
		},
		"civo_kubernetes_cluster": object{"id": "1", "kubeconfig": kubeconfig("civo")},
		"digitalocean_kubernetes_cluster": object{
			"id": "1", "endpoint": c.URL, "kube_config": access("do"), "raw_config": kubeconfig("do"),
		},
		"external":             object{"result": object{"token": storedMark + "external"}},
		"google_client_config": object{"access_token": token},
		"google_container_cluster": object{
			"id": "clusters/prod", "caller": token, "endpoint": address, "master_auth": access("gke"),
			"private_cluster_config": []object{{"private_endpoint": address}},
		},
		"google_service_account_access_token": object{"access_token": token},
		"linode_lke_cluster": object{
			"id": "1", "api_endpoints": []string{c.URL}, "kubeconfig": encode([]byte(kubeconfig("linode"))),
		},
		"local_file":               object{"id": "1"},
		"random_id":                object{"hex": "1a2b"},
		"random_pet":               object{"id": "otter"},
		"talos_cluster_kubeconfig": object{"kubernetes_client_configuration": access("talos")[0]},
	})
}

// newSandbox is logged in to every cloud as alice, through files alone.
// It also has the AWS profiles ops and mallory, and a Google key for ops.
func (c *scene) newSandbox(t *testing.T, freshTokens bool) *testkit.Sandbox {
	s := testkit.NewSandbox(t)
	c.aws.Connect(s)
	s.Write(".aws/credentials", "[default]\n"+c.aws.User("alice").INI()+"[ops]\n"+c.aws.User("ops").INI()+
		"[mallory]\n"+c.aws.User("mallory").INI())
	c.gcp.Login(s, "alice", "prod")
	s.Write("google/ops.json", c.gcp.Key("ops").String())
	c.azure.LoginCLI(s, azure.CLIAccount{User: "alice", Subscription: azure.Subscription, Tenant: azure.Tenant})
	s.Write(".garden/gardenctl-v2.yaml", "gardens: [{identity: live, kubeconfig: "+
		s.Write(".garden/live.yaml", c.garden.Kubeconfig("{token: "+c.garden.Token("alice")+"}"))+"}]")
	s.Write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	s.Write("chart/templates/app.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"}}`)
	return s.With("AWS_REGION", aws.Region, "AWS_CA_BUNDLE", s.Env["SSL_CERT_FILE"], "KUBETOKEN_TIMEOUT", "2m",
		"AZURE_AUTHORITY_HOST", c.azure.Entra.URL, "CLOUD_VALUES", c.cloudValues(freshTokens),
		// Most of a short run goes into starting providers. These two halve that time.
		"TF_DISABLE_PLUGIN_TLS", "1", "GOGC", "800")
}

// offerProviders offers kubetoken's provider and the real ones in lists, with testdata/cloud in place of standIns.
func (c *scene) offerProviders(s *testkit.Sandbox, standIns []string, lists ...string) {
	s.OfferProvider(lists...)
	// The archives do not say where the kubectl provider comes from.
	settings := regexp.MustCompile(`\w+/kubectl" =`).
		ReplaceAllString(s.Read(filepath.Base(s.Env["TF_CLI_CONFIG_FILE"])), `hashicorp/kubectl" =`)
	settings = regexp.MustCompile(`.*/(`+strings.Join(standIns, "|")+`)" = .*\n`).ReplaceAllString(settings, "")
	overrides := "dev_overrides {\n"
	for _, name := range standIns {
		for _, registry := range []string{"registry.terraform.io", "registry.opentofu.org"} {
			overrides += fmt.Sprintf("%q = %q\n", registry+"/hashicorp/"+name, c.plugins)
		}
	}
	s.Env["TF_CLI_CONFIG_FILE"] = s.Write("clouds.tfrc", strings.Replace(settings, "dev_overrides {\n", overrides, 1))
}

// pointAtAzure adds what only the stand-in needs, and no file of a real configuration would tell.
func (c *scene) pointAtAzure(text string) string {
	return regexp.MustCompile(`aks += \{\s*`).ReplaceAllString(text, fmt.Sprintf(
		"aks = { authority_host = %q, arm_endpoint = %q, disable_instance_discovery = true, ",
		c.azure.Entra.URL, c.azure.ARM.URL))
}
