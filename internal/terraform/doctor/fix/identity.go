package fix

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// loginFor returns the source that has the identity with which Terraform reads o.
func (d *draft) loginFor(o config.Origin) *login {
	l := d.newLogin(o.Source())
	if o.Type() == config.EKSToken {
		l.setFlag("cluster", l.copy(o.ClusterName(), "cluster"))
		l.copyFlag("region", config.FirstSet(o.Get("region"), o.Provider().Get("region")))
	}
	if l.source == "secret" {
		l.copySecret(o)
	} else if l.copyIdentity(o.Provider()); o.Type() == config.AccountToken {
		l.copyImpersonation(o.Get("target_service_account"), o.Get("delegates"))
	}
	return l
}

// suggestIdentity adds the cloud provider's role or profile, if a fault says that it is missing. That changes who
// sends the requests, so the fix is manual.
func (l *login) suggestIdentity(faults check.Faults) {
	if fault, lacks := faults.Find(check.RoleNotAssumed, check.ProfileNotPassed); lacks {
		l.copyIdentity(fault.Wanted.Value)
		l.leave("The new settings have the cloud provider's identity. Check that the cluster grants it access.")
	}
}

// copyIdentity repeats what a cloud provider's block says about its identity, because kubetoken cannot see that block.
func (l *login) copyIdentity(provider config.Term) {
	l.checkProviderIsOwn(provider)
	for name := range strings.FieldsSeq("assume_role_with_web_identity shared_config_files shared_credentials_files " +
		"shared_credentials_file access_token") {
		if value := provider.Get(name); l.mayBeSet(value) || provider.HasDynamic(name) {
			l.leave("Repeat the cloud provider's %s (%s) for kubetoken, with the variables that the source's "+
				"documentation lists.", name, config.Place(provider.Whole))
		}
	}
	switch l.source {
	case "eks":
		l.copyAWSIdentity(provider)
	case "gke":
		if l.copyVariable("GOOGLE_CREDENTIALS", provider.Get("credentials")) {
			l.hideVariables("GOOGLE_OAUTH_ACCESS_TOKEN")
		}
		l.copyImpersonation(provider.Get("impersonate_service_account"),
			provider.Get("impersonate_service_account_delegates"))
	case "aks":
		for _, flag := range []string{"tenant-id", "client-id", "environment"} {
			l.copyFlag(flag, provider.Get(block.Attribute(flag)))
		}
		l.copyFlag("client-certificate", provider.Get("client_certificate_path"))
		l.copyFlag("federated-token-file", provider.Get("oidc_token_file_path"))
		for name := range strings.FieldsSeq("use_msi use_oidc use_cli use_aks_workload_identity client_id_file_path " +
			"client_secret client_secret_file_path client_certificate client_certificate_password oidc_token " +
			"oidc_request_token oidc_request_url msi_endpoint ado_pipeline_service_connection_id") {
			if value := provider.Get(name); value.Text() == "false" {
				l.env["ARM_"+strings.ToUpper(name)] = `"false"`
			} else {
				l.copyVariable("ARM_"+strings.ToUpper(name), value)
			}
		}
	}
}

// checkProviderIsOwn makes the fix manual if the cloud provider comes from callers that doctor may not see.
func (d *draft) checkProviderIsOwn(provider config.Term) {
	mayBeGenerated := (d.cfg.Unit == nil && d.UsesTerragrunt) || (d.cfg.Unit != nil && !d.cfg.Unit.IsCopy)
	if (provider.Absent() || provider.In != d.in) && (d.isShared() || mayBeGenerated) {
		d.leave("%s gets its cloud provider from its callers, which may have different identities and regions. "+
			"Pass those in as variables, and add them here.", d.in.Dir)
	}
}

func (l *login) copyAWSIdentity(provider config.Term) {
	if l.env["AWS_PROFILE"] == "" {
		l.copyFlag("profile", provider.Get("profile"))
	}
	hasKeys := l.copyVariable("AWS_ACCESS_KEY_ID", provider.Get("access_key"))
	l.copyVariable("AWS_SECRET_ACCESS_KEY", provider.Get("secret_key"))
	if l.copyVariable("AWS_SESSION_TOKEN", provider.Get("token")); hasKeys {
		l.hideVariables("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_CREDENTIAL_EXPIRATION")
	}
	if hasKeys && l.value("profile") != "" {
		l.leave("The aws provider (%s) prefers its keys to its profile, and kubetoken prefers the profile. Keep only "+
			"the one that is used.", config.Place(provider.Whole))
	}
	if l.value("role-arn") == "" {
		l.copyRoles(provider)
	}
}

func (l *login) copyRoles(provider config.Term) {
	roles, known := provider.Sections("assume_role")
	if !known || provider.HasDynamic("assume_role") {
		l.leave("The aws provider (%s) may assume a role in some runs only. Give the role the same condition here; "+
			"an empty value counts as no role.", config.Place(provider.Whole))
	}
	roles = slices.DeleteFunc(roles, func(role config.Term) bool { return !l.mayBeSet(role.Get("role_arn")) })
	for _, role := range roles {
		l.flags = append(l.flags, block.Item{Name: "role-arn", Value: l.copy(role.Get("role_arn"), "role-arn")})
		if l.mayBeSet(role.Get("tags")) {
			l.leave("kubetoken sends no session tags. Check that the role (%s) can be assumed without them.",
				config.Place(role.Whole))
		}
	}
	for _, flag := range []string{"external-id", "session-name", "source-identity"} {
		name := block.Attribute(flag)
		for _, role := range slices.Backward(roles) {
			value := role.Get(name)
			l.copyFlag(flag, value)
			if l.mayBeSet(value) && (l.value(flag) != l.copy(value, flag) || role.Get("role_arn").MayBeEmpty()) {
				l.leave("kubetoken takes one %s for all roles, and only with a role. Set it only in runs that have "+
					"the role (%s), or put the chain of roles into an AWS profile.", name, config.Place(role.Whole))
			}
		}
	}
}

func (l *login) copyImpersonation(account, delegates config.Term) {
	const flag = "impersonate-service-account"
	if l.mayBeSet(account) && (l.mayBeSet(delegates) || l.value(flag) != "") {
		l.leave("Give --%s the whole chain of service accounts (%s), separated by commas.", flag,
			config.Place(account.Whole))
	}
	l.copyFlag(flag, account)
}

func (l *login) copySecret(o config.Origin) {
	metadata, _ := o.Section("metadata")
	provider := o.Provider()
	l.checkProviderIsOwn(provider)
	l.setFlag("name", l.copy(metadata.Get("name"), "name"))
	if l.copyFlag("namespace", metadata.Get("namespace")); l.value("namespace") == "" {
		l.setFlag("namespace", `"default"`)
	}
	// kubetoken finds separate keys, such as token and ca.crt, by itself.
	if key := append(slices.Clone(o.Path), "", "")[1]; strings.Contains(key, "conf") ||
		strings.HasPrefix(key, "value") {
		l.setFlag("key", block.String(key))
	} else if key != "token" && key != "ca.crt" {
		l.leave("kubetoken reads a kubeconfig, or a bare token under the key token. Check the keys of %s.", o.Title())
	}
	l.setFlag("kubeconfig", "pathexpand("+l.copy(provider.Get("config_path"), "kubeconfig")+")")
	l.copyFlag("context", provider.Get("config_context"))
	if l.Getenv("KUBE_CTX") != "" || slices.ContainsFunc(provider.Children(), func(field *config.Node) bool {
		return isConnectionSetting(field.Name) && field.Name != "config_path" && field.Name != "config_context"
	}) {
		l.leave("kubetoken reads the Secret with a kubeconfig and a context alone. Check that they give the same " +
			"cluster and identity as the provider that reads it now.")
	}
	if metadata.Get("name").EndsWith(check.GardenerSuffix) {
		l.step("%s.", check.GardenerAdvice)
	}
}
