package aws_test

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/pkg/credential"
	"github.com/kubetoken/kubetoken/pkg/providers/aws"
)

const (
	otherAccount = "044455556666"
	otherRole    = "arn:aws:iam::" + otherAccount + ":role/admin"
)

func TestALookupFromAnotherAccountIsRefusedAndNeverNotFound(t *testing.T) {
	w := asAlice(t)
	refused := func(args ...string) {
		t.Helper()
		w.kubeconfig(args...).Exit(12, "--account is", otherAccount, standin.Account).Hides(endpoint)
	}
	refused("--account", otherAccount)
	w.kubeconfig("--account", standin.Account).Exit(13)
	for _, status := range []string{"CREATING", "FAILED", "ACTIVE"} {
		w.cloud.SetCluster("prod", described(status))
		refused("--account", otherAccount)
	}
	w.kubeconfig("--account", "1111-2222-3333").Exit(0, endpoint)
	w.Kubetoken("wait", "eks", "--cluster", "prod", "--account", otherAccount, "--timeout", "1m").
		Exit(12, otherAccount).Hides("gave up")

	// A role's account is known before any request.
	before := testkit.RequestCount(w.cloud)
	refused("--account", standin.Account, "--role-arn", otherRole)
	if made := testkit.RequestCount(w.cloud) - before; made != 0 {
		t.Errorf("%d requests were made", made)
	}

	// An answer that names no account proves none.
	w.cloud.EKS.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		testkit.WriteJSON(w, http.StatusOK, map[string]standin.Cluster{"cluster": described("ACTIVE")})
	})
	refused("--account", otherAccount)
	w.cloud.EKS.Intercept(nil)

	// Nor is a cluster missing while STS cannot say whose word that is.
	w.cloud.STS.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { http.NotFound(w, nil) })
	w.kubeconfig("--cluster", "other", "--account", standin.Account).Exit(15)
}

// A cluster may admit identities of other accounts, and only it can say.
func TestSigningIgnoresTheAccount(t *testing.T) {
	w := asAlice(t)
	w.signsAs("alice/admin", w.eks("--account", standin.Account, "--role-arn", otherRole))
}

// inProcess builds the source for "prod" in this process, with the world's environment.
func (w *world) inProcess(options aws.Options) credential.Source {
	w.Enter()
	options.Cluster, options.CABundle = "prod", w.Env["SSL_CERT_FILE"]
	src, err := aws.New(options)
	testkit.Must(w.t, err)
	return src
}

func TestFindGivesTheAccountAndSaysIfTheEndpointIsPrivate(t *testing.T) {
	w := newWorld(t)
	w.asUser("alice")
	src, cluster := w.inProcess(aws.Options{}), described("ACTIVE")
	for _, public := range []bool{true, false} {
		cluster.VPC = map[string]any{"endpointPublicAccess": public, "endpointPrivateAccess": true}
		w.cloud.SetCluster("prod", cluster)
		found, err := source.Find(t.Context(), src)
		if err != nil || found.Server != endpoint || found.PrivateEndpoint == public ||
			!maps.Equal(found.Pins, map[string]string{"account": standin.Account}) {
			t.Errorf("public %t: got %s (private %t) with %v, %v", public, found.Server, found.PrivateEndpoint,
				found.Pins, err)
		}
	}
}

func TestTheAccountOfPlainKeysIsFoundBeforeTheClusterExists(t *testing.T) {
	w := newWorld(t)
	w.asUser("alice")
	pins, err := w.inProcess(aws.Options{}).(source.PinFinder).FindPins(t.Context())
	if err != nil || !maps.Equal(pins, map[string]string{"account": standin.Account}) {
		t.Errorf("got %v, %v", pins, err)
	}
}

func TestWhereTheAccountIsKnownOffline(t *testing.T) {
	const (
		missing = "(missing)"
		stated  = "aws_account_id = " + otherAccount + "\n"
	)
	for _, c := range []struct {
		setUp
		want string
	}{
		{setUp{name: "an ARN needs no flag", args: "--cluster " + standin.ClusterARN("prod")}, ""},
		{setUp{name: "the last role", args: "--role-arn <role a> --role-arn " + otherRole}, otherAccount},
		{setUp{name: "a profile's role", config: fromWork, credentials: workKeys + stated}, standin.Account},
		{setUp{name: "web identity", env: envWeb}, standin.Account},
		{setUp{name: "SSO", config: "[default]\n<sso sso>"}, standin.Account},
		{setUp{name: "a console login", config: "[default]\n<login me>"}, standin.Account},
		{setUp{name: "stored keys", credentials: "[default]\n<keys a>" + stated}, otherAccount},
		{setUp{name: "a process", config: "[default]\ncredential_process = false\n" + stated}, otherAccount},
		{setUp{name: "variables", env: envKeys + "AWS_ACCOUNT_ID=" + otherAccount}, otherAccount},
		{setUp{name: "a profile that variables outrank", env: envKeys, config: "[default]\n<sso sso>"}, missing},
		{setUp{name: "a variable without its keys", env: "AWS_ACCOUNT_ID=" + otherAccount, credentials: twoUsers},
			missing},
		{setUp{name: "an alias", env: envKeys + "AWS_ACCOUNT_ID=live"}, missing},
		{setUp{name: "a container", env: envPod}, missing},
		{setUp{name: "a profile that is not written yet", args: "--profile later"}, missing},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, args := c.build(t)
			w.Enter()
			r, err := cmdline.Parse(slices.Concat([]string{"eks", "--cluster", "prod"}, args), host.Environment{})
			testkit.Must(t, err)
			pins, err := r.Bind().Pin()
			testkit.Must(t, err)
			if got := pins.Flags["account"] + strings.Replace(pins.Missing, "account", missing, 1); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if made := testkit.RequestCount(w.cloud); made != 0 {
				t.Errorf("%d requests were made", made)
			}
		})
	}
}

func TestAKubeconfigKeepsAFileHidden(t *testing.T) {
	w := asAlice(t)
	w.cloud.SetCluster("prod", described("ACTIVE"))
	w.kubeconfig().OK().Hides("AWS_CONFIG_FILE")
	w.set("AWS_CONFIG_FILE", "")
	w.kubeconfig().Exit(0, "AWS_CONFIG_FILE", os.DevNull).Hides("AWS_SHARED_CREDENTIALS_FILE")
}
