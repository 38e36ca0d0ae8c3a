package check

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// Setting is a value in the configuration, with the flag that a source needs it in.
type Setting struct {
	Flag  string
	Value config.Term
}

// Location lists what says where a cluster is, apart from its name. A value is absent if no block sets it.
func Location(source string, cluster, provider config.Term) []Setting {
	first := func(values ...config.Term) config.Term {
		return append(slices.DeleteFunc(values, config.Term.IsAlwaysEmpty), config.Term{})[0]
	}
	switch source {
	case "eks":
		return []Setting{{"region", first(cluster.Get("region"), provider.Get("region"))}}
	case "aks":
		return []Setting{
			{"resource-group", cluster.Get("resource_group_name")}, {"subscription", provider.Get("subscription_id")},
		}
	case "gke":
		location := first(cluster.Get("location"), cluster.Get("region"), provider.Get("zone"), provider.Get("region"))
		// The registry's module puts a cluster that is not regional in the first of its zones.
		if regional := cluster.Get("regional"); !regional.Absent() && !regional.IsAlwaysTrue() {
			location = config.Term{}
			if zones, _ := cluster.Get("zones").Elements(); len(zones) > 0 && regional.IsEmptyLiteral() {
				location = zones[0]
			}
		}
		project := first(cluster.Get("project"), cluster.Get("project_id"), provider.Get("project"))
		return []Setting{{"location", location}, {"project", project}}
	}
	return nil
}

// CloudProvider is the provider block that manages or reads the cluster. Without a cluster, it is the default block of
// the source's cloud, unless that provider has aliases.
func CloudProvider(source string, cluster config.Term, in *config.Module) config.Term {
	name := cloudOf(source)
	if cluster.Source() == source || name == "" || len(in.Aliases(name)) > 0 {
		return cluster.Provider()
	}
	return in.Provider(config.ProviderRef{Name: name})
}

func cloudOf(source string) string {
	return map[string]string{"eks": "aws", "aks": "azurerm", "gke": "google"}[source]
}

// checkIdentity compares a call with the cloud provider's block. A call with credentials of its own is left alone,
// because a second identity may be intended.
func (k *checker) checkIdentity(s *Subject, call *Call, cluster config.Term) {
	native := call.AsNative(NoVariables)
	provider := CloudProvider(native.Source(), cluster, call.At.In)
	switch account := provider.Get("impersonate_service_account"); {
	case cluster.Source() != native.Source() && len(call.At.In.Aliases(cloudOf(native.Source()))) > 0:
		k.skip("the identity and the place of the "+native.Source()+" source", call.At,
			"the cloud provider has several blocks, and the files do not say which one belongs to the cluster")
	case native.Source() == "eks":
		k.checkAWSIdentity(s, call, provider)
	case call.Source() == "gke" && !account.Empty() && len(call.Env) == 0 && call.OtherEnv.Absent() &&
		!call.has("impersonate-service-account") && !call.has("login") && !call.has("account") &&
		k.Getenv("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT") == "":
		s.add(RoleNotAssumed, call.At, "The google provider impersonates a service account (%s), which kubetoken "+
			"cannot see. kubetoken logs in as the caller instead.", config.Place(account.Whole)).Wanted.Value = provider
	case call.Source() == "secret" && call.flag("name").EndsWith(GardenerSuffix):
		k.Note("%s (%s).", GardenerAdvice, config.Place(call.At.Whole))
	}
}

func (k *checker) checkAWSIdentity(s *Subject, call *Call, provider config.Term) {
	native, profile, roles := call.AsNative(NoVariables), provider.Get("profile"), provider.Roles()
	hasOwn := !call.OtherEnv.Absent() || native.has("profile") ||
		call.sets("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN")
	ownProfile := config.FirstSet(native.flag("profile"), call.Env["AWS_PROFILE"])
	if web, _ := provider.Section("assume_role_with_web_identity"); !web.Get("role_arn").Empty() && !hasOwn &&
		k.Getenv("AWS_ROLE_ARN") == "" {
		roles = append(roles, web)
	}
	role := append([]config.Term{{}}, roles...)[len(roles)]
	switch inShell := call.AsNative(k.Getenv); {
	case differ(ownProfile, profile), differ(native.flag("role-arn"), role.Get("role_arn")):
		k.Note("The role or profile at %s is not the aws provider's (%s). Check that the cluster accepts it.",
			config.Place(call.At.Whole), config.Place(provider.Whole))
	case hasOwn && !isSame(ownProfile, profile):
	case len(roles) > 0 && !native.has("role-arn") && (inShell == nil || !inShell.has("role-arn")):
		s.add(RoleNotAssumed, call.At, "The aws provider assumes a role (%s), which is not repeated here. The token "+
			"is signed as the caller instead, and a cluster that knows only the role answers Unauthorized.",
			config.Place(roles[0].Whole)).Wanted.Value = provider
	case !profile.Empty() && !hasOwn && !k.inheritsProfile(profile):
		s.add(ProfileNotPassed, call.At, "The aws provider uses a profile (%s), which is not repeated here. The token "+
			"is signed with the default credentials instead, which may be another identity or none.",
			config.Place(profile.Whole)).Wanted.Value = provider
	case call.Source() != "" && isSame(call.flag("role-arn"), role.Get("role_arn")) && !role.Get("external_id").Empty():
		s.compare(call, Setting{"external-id", role.Get("external_id")}, "STS refuses to assume the role")
	}
}

// inheritsProfile assumes that the shell's profile is the right one if the files do not determine the provider's.
func (k *checker) inheritsProfile(profile config.Term) bool {
	name, known := profile.KnownText()
	if inherited := k.Getenv("AWS_PROFILE"); inherited != "" {
		return !known || name == inherited
	}
	return name == "default"
}

// checkLocation is for a call that looks up its cluster by name.
func (s *Subject) checkLocation(call *Call, cluster config.Term) {
	if IsFullName(call) || !call.OtherEnv.Absent() {
		return
	}
	if cluster.Source() != call.Source() {
		cluster = config.Term{}
	}
	for _, setting := range Location(call.Source(), cluster, CloudProvider(call.Source(), cluster, call.At.In)) {
		// A cluster that this configuration does not mention may well be somewhere else.
		isElsewhere := cluster.Absent() && setting.Flag != "region"
		if !setting.Value.Empty() && !isElsewhere && (setting.Flag != "region" || !call.sets("AWS_REGION")) {
			s.compare(call, setting, "kubetoken may look for the cluster in the wrong place")
		}
	}
}

func (s *Subject) compare(call *Call, want Setting, outcome string) {
	problem := "differs from the value"
	if !call.has(want.Flag) {
		problem = "is missing here, but is set"
	} else if !differ(call.flag(want.Flag), want.Value) {
		return
	}
	name := strings.ReplaceAll(want.Flag, "-", " ")
	fault := s.add(SourceMismatch, call.At, "The %s %s at %s, so %s.", name, problem,
		config.Place(want.Value.Whole), outcome)
	fault.Wanted, fault.Key = want, fault.Key+" "+name
	fault.Step = "Check which " + name + " is right, and set it for kubetoken."
}

// IsFullName reports whether the cluster is named by an ARN, a resource ID or a full GKE name.
func IsFullName(call *Call) bool {
	name := call.flag("cluster")
	return strings.ContainsAny(name.Beginning(), ":/") || strings.HasPrefix(name.Beginning(), "gke_") ||
		!name.TraceUnchanged(func(o config.Origin) bool {
			return strings.HasSuffix(o.Attribute(), "arn") || o.Attribute() == "self_link" ||
				(o.Source() != "eks" && o.IsCluster() && strings.HasSuffix(o.Attribute(), "id"))
		}).Absent()
}

// checkClusterName compares the name that an EKS token is signed for with the cluster that host belongs to.
func (c *Connection) checkClusterName() {
	at, cluster, call := c.Settings.Get("token"), c.Cluster(), c.Call.AsNative(NoVariables)
	signed, name := at.TraceTo(config.EKSToken), config.Term{}
	if call.Source() == "eks" && !IsFullName(call) {
		name = call.flag("cluster")
	}
	switch {
	case !signed.Absent() && isOtherCluster(name, signed.Term):
		c.add(WrongCluster, at, "The token and the plugin are for different clusters.").Step = sameClusterStep
		return
	case !signed.Absent():
		name = signed.ClusterName()
	case c.Call != nil:
		at = c.Call.At
	}
	if cluster.Source() == "eks" && !cluster.MayBeMany() && isOtherCluster(name, cluster.Term) &&
		!c.Settings.Get("host").OnlyOrigin(config.Origin.IsCluster, false).Absent() {
		c.add(WrongCluster, at, "The token is signed for a different cluster than %s, which host comes from. "+
			"EKS answers Unauthorized to every such request.", cluster.Title()).Step = sameClusterStep
	}
}

const sameClusterStep = "Use the name and the address of the same cluster."

// isOtherCluster reports whether name is certainly not the cluster's name.
func isOtherCluster(name, cluster config.Term) bool {
	from := name.Trace(config.Origin.MakesCluster)
	return differ(name, cluster.ClusterName()) || (cluster.MakesCluster() && !from.Absent() && from.Term != cluster)
}
