package check

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// setting returns an argument of the block or, if that is null, the first of the variables that is set.
// A term that comes from a variable is named after the variable, and is located at the block.
func (k *checker) setting(c *Connection, name string, variables ...string) config.Term {
	if value := c.Settings.Get(name); !value.Empty() {
		return value
	} else if _, isEmptyText := value.KnownText(); isEmptyText && c.CanHideVariables() {
		return config.Term{}
	}
	for _, variable := range variables {
		if text := k.Getenv(variable); text != "" {
			return k.literal(c, variable, text)
		}
	}
	return config.Term{}
}

// CanHideVariables reports whether a setting that is "" hides its KUBE_* variable. Helm provider 2 takes it for null.
func (c *Connection) CanHideVariables() bool { return c.Type != "helm" || c.Block.IsHelm3() }

func (k *checker) literal(c *Connection, name, text string) config.Term {
	t := k.Root.Expression(string(block.String(text)))
	t.Name, t.Whole = name, config.FirstSet(append([]config.Term{c.Block}, c.Users...)...).Whole
	return t
}

// ignoresKubeconfig is true for a kubectl provider that loads no file.
func (k *checker) ignoresKubeconfig(c *Connection) bool {
	loads, known := k.setting(c, "load_config_file", "KUBE_LOAD_CONFIG_FILE").Truth()
	return c.Type == "kubectl" && (c.Call != nil || (known && !loads))
}

// kubeconfigPaths lists the files that the provider loads, in its own order of preference.
func (k *checker) kubeconfigPaths(c *Connection) []config.Term {
	variables := []string{"KUBE_CONFIG_PATH"}
	switch {
	case k.ignoresKubeconfig(c):
		return nil
	case c.Type == "kubectl":
		variables = []string{"KUBE_CONFIG", "KUBECONFIG", "KUBE_CONFIG_PATH"}
	case !needsCluster(c.Type):
		variables = nil
	}
	path := config.FirstSet(c.Block.Get("kubeconfig_path"), k.setting(c, "config_path", variables...))
	if !path.Absent() {
		return []config.Term{path}
	}
	list := k.setting(c, "config_paths", "KUBE_CONFIG_PATHS")
	paths, listed := list.Elements()
	switch {
	case c.Type == "kubectl" && list.Absent() && k.setting(c, "host", "KUBE_HOST").Absent() && !k.inPod():
		return []config.Term{k.literal(c, "the default path", "~/.kube/config")}
	case listed || variables == nil:
		return paths
	case list.Name == "config_paths":
		return []config.Term{list}
	}
	for _, path := range filepath.SplitList(list.Literal()) {
		paths = append(paths, k.literal(c, list.Name, path))
	}
	return paths
}

// loadKubeconfig loads the files with client-go, as the provider does, and checks the context that it selects.
func (k *checker) loadKubeconfig(c *Connection, paths []config.Term) {
	var files []string
	at := paths[0]
	if k.RunsRemotely() {
		k.skip("the kubeconfig of "+c.name, at, "runs are remote")
		return
	}
	for _, path := range paths {
		file, known := k.path(path)
		if !known || isSpecialFile(file) {
			k.skip("the kubeconfig of "+c.name, at, "its path is computed, or is not a regular file")
			return
		}
		// A path beneath the current folder is shown as the report shows the configuration's files.
		if inside, err := filepath.Rel(config.RealPath("."), file); err == nil && filepath.IsLocal(inside) {
			file = inside
		}
		files = append(files, file)
	}
	hasHost := !k.setting(c, "host", "KUBE_HOST").Absent()
	switch loaded, found, err := kubeconfig.Load(files); {
	case err != nil:
		c.add(KubeconfigUnusable, at, "The provider cannot load %s, so it %s: %v.", cmp.Or(at.Name, "config_paths"),
			c.outcomeWithoutHost(), err).Step = "Correct the kubeconfig."
	// client-go skips missing files in a list, but not a single file.
	case len(found) == 0 && (len(files) == 1 || !hasHost):
		c.add(KubeconfigUnusable, at, "The kubeconfig in %s, %s, does not exist. The provider ignores all its "+
			"settings, and %s.", cmp.Or(at.Name, "config_paths"), redact.Quote(files[0]), c.outcomeWithoutHost()).Step =
			"Correct the path, or write the file before Terraform runs. `kubetoken kubeconfig` writes one."
	default:
		k.checkContext(c, loaded, at, hasHost)
	}
}

func (k *checker) checkContext(c *Connection, loaded *clientcmdapi.Config, path config.Term, hasHost bool) {
	const mostListed = 20
	at := config.FirstSet(k.setting(c, "config_context", "KUBE_CTX"), c.Block.Get("context"))
	want, known := at.KnownText()
	problem := "no context with the name in " + config.FirstSet(at, path).Name
	if at.Absent() {
		at, want, known, problem = path, loaded.CurrentContext, true, "no valid current-context, and config_context "+
			"is not set, so the provider "+c.outcomeWithoutHost()
	}
	switch {
	case !known:
		k.skip("the context of "+c.name, at, "its name is computed")
	case loaded.Contexts[want] != nil:
		k.checkContextUse(c, loaded, loaded.Contexts[want], path)
	case want != "" || (!hasHost && k.setting(c, "config_context_cluster", "KUBE_CTX_CLUSTER").Absent()):
		names := kubeconfig.ContextNames(loaded)
		for i := range names {
			names[i] = redact.Quote(names[i])
		}
		c.add(ContextNotFound, at, "The kubeconfig has %s. Its contexts include: %s.", problem,
			cmp.Or(strings.Join(names[:min(len(names), mostListed)], ", "), "none")).Step =
			"Set config_context or KUBE_CTX to the context that you mean."
	}
}

// checkContextUse checks the cluster and the user of the selected context.
func (k *checker) checkContextUse(c *Connection, loaded *clientcmdapi.Config, context *clientcmdapi.Context,
	at config.Term,
) {
	clusterName, _ := k.setting(c, "config_context_cluster", "KUBE_CTX_CLUSTER").KnownText()
	userName, _ := k.setting(c, "config_context_auth_info", "KUBE_CTX_AUTH_INFO").KnownText()
	cluster := cmp.Or(loaded.Clusters[cmp.Or(clusterName, context.Cluster)], &clientcmdapi.Cluster{})
	user := cmp.Or(loaded.AuthInfos[cmp.Or(userName, context.AuthInfo)], &clientcmdapi.AuthInfo{})
	const convert = "Correct the user in the kubeconfig. `kubetoken convert` replaces a cloud's plugin with kubetoken."
	switch expiry, problem := kubeconfig.TokenExpiry(user.Token), c.contextProblem(cluster, user); {
	case cluster.Server == "" && k.setting(c, "host", "KUBE_HOST").Absent():
		c.add(KubeconfigUnusable, at, "The kubeconfig's context has no cluster with a server, so the provider %s.",
			c.outcomeWithoutHost()).Step = "Correct the kubeconfig."
	case problem != "":
		c.add(KubeconfigUnusable, at, "The provider cannot use the kubeconfig's context, because %s.", problem).Step =
			"Correct the kubeconfig."
	case c.Opaque || !c.Settings.Get("token").Empty():
	case (c.Call != nil || user.Exec != nil) &&
		user.Token+user.TokenFile+user.Username+user.ClientCertificate+string(user.ClientCertificateData) != "":
		c.add(ExecDisabled, at, "The kubeconfig's user has a token, a certificate or a user name, which takes "+
			"precedence over exec.").Step = "Remove the user's own credential, or do not load that kubeconfig."
	case c.Call != nil:
	case !expiry.IsZero() && expiry.Before(time.Now()):
		c.add(StaticToken, at, "The kubeconfig's user has a token that expired at %s.",
			expiry.Format(time.RFC3339)).Step = "Write the kubeconfig with `kubetoken kubeconfig`."
	case user.AuthProvider != nil && user.AuthProvider.Name != "oidc":
		c.add(RemovedAPIVersion, at, "The kubeconfig's user has an auth-provider that Kubernetes removed.").Step =
			convert
	case user.Exec != nil:
		exec := block.Exec{
			APIVersion: block.String(user.Exec.APIVersion), Command: block.String(user.Exec.Command),
			Args: block.Strings(user.Exec.Args...), Env: map[string]block.Expr{},
		}
		for _, variable := range user.Exec.Env {
			exec.Env[variable.Name] = block.String(variable.Value)
		}
		written := c.Block.In.Expression("{\n" + exec.Body().String() + "}")
		written.MoveTo(at.Whole)
		plugin := &Connection{Subject: &Subject{name: c.name}, Call: k.readExec(written)}
		k.checkCredentials(plugin)
		for _, fault := range plugin.Faults {
			c.add(fault.Kind, at, "In the kubeconfig's user: %s", fault.Message).Step = cmp.Or(fault.Step, convert)
		}
	}
}

// contextProblem says why client-go refuses a context, or returns "". A setting of the block replaces the kubeconfig's.
func (c *Connection) contextProblem(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) string {
	keepsCA := config.FirstSet(c.Settings.Get("cluster_ca_certificate"), c.Settings.Get("insecure")).Absent()
	hasCA := cluster.CertificateAuthority != "" || len(cluster.CertificateAuthorityData) > 0
	isMissing := func(path, setting string) bool {
		return path != "" && !exists(path) && c.Settings.Get(setting).Empty()
	}
	switch {
	case keepsCA && isMissing(cluster.CertificateAuthority, "cluster_ca_certificate"):
		return "its certificate-authority file does not exist"
	case keepsCA && cluster.InsecureSkipTLSVerify && hasCA:
		return "it has both insecure-skip-tls-verify and a CA"
	case isMissing(user.ClientCertificate, "client_certificate"), isMissing(user.ClientKey, "client_key"):
		return "its client-certificate or client-key file does not exist"
	case user.Token == "" && isMissing(user.TokenFile, "token"):
		return "its tokenFile does not exist"
	case c.Call == nil && user.Exec != nil && user.Exec.InteractiveMode == "" &&
		strings.HasSuffix(user.Exec.APIVersion, "/v1"):
		return "its exec plugin has no interactiveMode, which v1 requires"
	}
	return ""
}

// checkBypass reports the block's own settings that keep a client from using a kubetoken connection.
func (c *Connection) checkBypass() {
	// checkHelmBypasses has stricter rules for such a block.
	if c.Block.IsHelm3() {
		return
	}
	for _, name := range []string{"insecure", "proxy_url", "tls_server_name", "username", "password"} {
		if value := c.Settings.Get(name); value.IsTrue() || (name != "insecure" && value.Beginning() != "") {
			c.add(ConnectionBypassed, value, "%s keeps the %s provider from using the kubetoken connection.", name,
				c.Type).Step = "Remove " + name + ". For a proxy, set cluster_proxy instead."
		}
	}
}

// checkHelmBypasses makes the provider's own check. A release without a provider block may have another finding
// already, or get its provider from a caller.
func (k *checker) checkHelmBypasses() {
	run, err := k.ForRun()
	if err != nil {
		k.Skip("the helm provider's use of kubetoken", err.Error())
		return
	}
	skipsReleases := FaultsOf(k.subjects).Has(NoProvider, AliasNotSelected) || k.looksReusable()
	for _, bypass := range run.HelmBypasses() {
		if !bypass.OfRelease || !skipsReleases {
			s := &Subject{At: bypass.At, name: bypass.At.In.Prefix() + bypass.Problem}
			s.add(ConnectionBypassed, bypass.At, "%s", bypass.Problem).Step = bypass.Fix
			k.subjects = append(k.subjects, s)
		}
	}
}

// checkKubeVariables makes the provider's own check, with paths resolved as in the root module's folder.
func (k *checker) checkKubeVariables(s *Setup) {
	err := config.CheckKubeVariables("https://127.0.0.1", "", "token", func(name string) string {
		if !strings.HasPrefix(name, "KUBE_CONFIG_PATH") {
			return k.Getenv(name)
		}
		paths := filepath.SplitList(k.Getenv(name))
		for i, path := range paths {
			paths[i] = k.expand(path)
		}
		return strings.Join(slices.DeleteFunc(paths, isSpecialFile), string(filepath.ListSeparator))
	})
	if err != nil && !k.RunsRemotely() {
		s.add(ConnectionBypassed, s.Ephemeral, "The provider stops the run: %v.", err).Step =
			"Where Terraform runs, " + credential.HintOf(err) + "."
	}
}
