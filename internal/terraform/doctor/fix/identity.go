package fix

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

const newIdentityStep = "The new settings have the cloud provider's identity. Check that the cluster grants it access."

// kubetokenName returns the flag, or in capitals the variable, for a setting of the provider that reads the source's
// token. It is "" if kubetoken has none.
func kubetokenName(source, setting string) string {
	return map[string]string{
		"eks profile": "profile", "eks access_key": "AWS_ACCESS_KEY_ID", "eks secret_key": "AWS_SECRET_ACCESS_KEY",
		"eks token": "AWS_SESSION_TOKEN", "eks role_arn": "role-arn", "eks external_id": "external-id",
		"eks session_name": "session-name", "eks source_identity": "source-identity",
		"gke credentials": "GOOGLE_CREDENTIALS", "gke impersonate_service_account": "impersonate-service-account",
		"aks tenant_id": "tenant-id", "aks client_id": "client-id", "aks environment": "environment",
		"aks client_secret": "ARM_CLIENT_SECRET", "aks use_oidc": "ARM_USE_OIDC", "aks use_msi": "ARM_USE_MSI",
		"secret config_path": "kubeconfig", "secret config_context": "context",
	}[source+" "+setting]
}

// isIdentityNeutral is true for the settings of a cloud provider that kubetoken need not repeat.
func isIdentityNeutral(setting string) bool {
	return strings.HasPrefix(setting, "skip_") || slices.Contains(strings.Fields(
		"alias version region zone project subscription_id features default_tags ignore_tags default_labels duration "+
			"allowed_account_ids forbidden_account_ids max_retries retry_mode billing_project user_project_override "+
			"request_timeout resource_provider_registrations add_terraform_attribution_label"), setting)
}

// loginAs returns a source with the identity of a cloud provider's block, which kubetoken cannot see.
func (d *draft) loginAs(source string, provider config.Term) *login {
	l := d.newLogin(source)
	l.copySettings(provider)
	if provider.Absent() && d.cfg.IsLaidOutAsModule() {
		d.leave("This folder looks like a module for others to call, and has no block for the cloud provider. Pass " +
			"its callers' role, profile or service account on to kubetoken.")
	}
	// An empty entry hides a variable of the shell that would otherwise mix with the block's credentials.
	for name, others := range map[string]string{
		"AWS_ACCESS_KEY_ID":  "AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_CREDENTIAL_EXPIRATION",
		"GOOGLE_CREDENTIALS": "GOOGLE_OAUTH_ACCESS_TOKEN",
	} {
		for other := range strings.FieldsSeq(others) {
			if l.env[name] != "" {
				l.env[other] = cmp.Or(l.env[other], `""`)
			}
		}
	}
	// The aws provider prefers its keys to its profile, and kubetoken prefers the profile.
	if l.env["AWS_ACCESS_KEY_ID"] != "" && l.value("profile") != "" {
		l.cannotKeep(provider.Get("profile"))
	}
	return l
}

// copySettings makes the fix manual for any setting that it does not know.
func (l *login) copySettings(from config.Term) {
	for _, field := range from.Children() {
		switch name, value := kubetokenName(l.source, field.Name), from.Beside(field); {
		case !isSet(value) || isIdentityNeutral(field.Setting()):
		case field.Name == "assume_role" && value.HasFields():
			// kubetoken takes each option of a role once, and only with a role.
			if l.value("role-arn") != "" || (len(value.Fields) > 1 && value.Get("role_arn").MayBeEmpty()) {
				l.cannotKeep(value)
			}
			l.copySettings(value)
		case name == "role-arn":
			l.flags = append(l.flags, block.Item{Name: name, Value: l.copy(value, name)})
		case name != strings.ToUpper(name):
			l.copyFlag(name, value)
		// An empty entry would hide the shell's variable, which the cloud provider then uses.
		case name == "" || value.MayBeEmpty():
			l.cannotKeep(value)
		default:
			l.env[name] = l.copy(value, name)
		}
	}
}

// loginFor returns the source that has the identity with which Terraform reads o.
func (d *draft) loginFor(o config.Origin) *login {
	l := d.loginAs(o.Source(), o.Provider())
	switch {
	case o.Type() == config.EKSToken:
		l.flags = slices.Insert(l.flags, 0, block.Item{Name: "cluster", Value: l.copy(o.ClusterName(), "cluster")})
		l.copyFlag("region", config.FirstSet(o.Get("region"), o.Provider().Get("region")))
	case o.Type() == config.AccountToken:
		if l.value("impersonate-service-account") != "" || isSet(o.Get("delegates")) {
			l.leave("Give kubetoken the whole chain of service accounts of %s, comma-separated.", o.Title())
		}
		l.copyFlag("impersonate-service-account", o.Get("target_service_account"))
	case l.source == "secret":
		metadata, _ := o.Section("metadata")
		l.setFlag("name", l.copy(metadata.Get("name"), "name"))
		l.setFlag("namespace", `"default"`)
		l.copyFlag("namespace", metadata.Get("namespace"))
		l.leave("Check that kubetoken reads %s from the same cluster, as the same identity. It finds a kubeconfig, or "+
			"a token under the key token; give any other key as --key.", o.Title())
		if metadata.Get("name").EndsWith(check.GardenerSuffix) {
			l.leave("%s.", check.GardenerAdvice)
		}
	}
	return l
}

// suggest adds what the faults say is missing. That changes the identity or the place, so the fix is manual.
func (l *login) suggest() {
	for _, fault := range l.faults {
		if fault.Kind == check.SourceMismatch {
			l.copyFlag(fault.Wanted.Flag, fault.Wanted.Value)
		} else if fault.Step == "" && !fault.Wanted.Value.Absent() {
			cloud := l.loginAs(l.source, fault.Wanted.Value)
			isGiven := func(flag block.Item) bool { return l.value(flag.Name) != "" }
			l.flags = append(l.flags, slices.DeleteFunc(cloud.flags, isGiven)...)
			maps.Copy(l.env, cloud.env)
			l.leave(newIdentityStep)
		}
	}
}

// checkMayLookUp makes the fix manual for an AWS identity other than the aws provider's. Signing a token needs no
// permission, so that identity may lack eks:DescribeCluster.
func (l *login) checkMayLookUp(provider config.Term) {
	cloud := (&draft{planner: l.planner, in: l.in}).loginAs(l.source, provider)
	if l.source == "eks" && (l.value("role-arn") != cloud.value("role-arn") ||
		l.value("profile") != cloud.value("profile") || l.env["AWS_ACCESS_KEY_ID"] != cloud.env["AWS_ACCESS_KEY_ID"]) {
		l.leave("kubetoken looks the cluster up as the identity that signs the token, which is not the aws " +
			"provider's. Check that it is in the cluster's account, and has the permission eks:DescribeCluster.")
	}
}
