package gardener_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
)

// withFleet adds shoots enough for three pages.
func withFleet(t *testing.T) *scene {
	s := newScene(t)
	for _, name := range []string{"hibernated", "new", "stuck", "web"} {
		s.garden.Publish(name, "https://"+name+".example", s.ca)
	}
	s.garden.SetState("new", testkit.Creating)
	s.garden.Edit("hibernated", func(shoot *standin.Shoot) { shoot.HibernationWanted, shoot.Hibernated = true, true })
	s.garden.Edit("stuck", func(shoot *standin.Shoot) { shoot.Operation, shoot.OperationState = "Create", "Error" })
	return s
}

func TestListFollowsPages(t *testing.T) {
	s := withFleet(t)
	want := "NAME ACCOUNT LOCATION STATE VERSION"
	for _, shoot := range [][2]string{
		{"hibernated", "Hibernated"}, {"new", "Create Processing"}, {"prod", "Reconcile Succeeded"},
		{"stuck", "Create Error"}, {"web", "Reconcile Succeeded"},
	} {
		want += fmt.Sprintf(" %s shop %s %s %s", shoot[0], standin.Region, shoot[1], standin.Version)
	}
	list := func(flags ...string) testkit.Result {
		return s.Kubetoken(append([]string{"list", "gardener"}, flags...)...)
	}
	if got := list("--project", "shop").OK().Stdout; strings.Join(strings.Fields(got), " ") != want {
		t.Errorf("got:\n%s", got)
	}
	list("--namespace", standin.Namespace).Exit(0, "stuck")
	list().Exit(2, "--project or --namespace")
	list("--project", "absent").Exit(13, "project absent")
	s.garden.Forbid("ann", "shoots")
	list("--project", "shop").Exit(12, `verb "list" on the resource "shoots"`)
}

func TestAProjectIsMergedAndPruned(t *testing.T) {
	s := withFleet(t)
	merge := func() testkit.Result {
		return s.Kubetoken("kubeconfig", "gardener", "--project", "shop", "--all", "--alias", "{name}", "--prune",
			"--merge", s.Path("config"))
	}
	requireContexts := func(want ...string) {
		t.Helper()
		config, err := clientcmd.LoadFromFile(s.Path("config"))
		testkit.Must(t, err)
		if got := kubeconfig.ContextNames(config); !slices.Equal(got, want) {
			t.Fatalf("the contexts are %q, want %q", got, want)
		}
		s.requireHolder(s.With("KUBECONFIG", "").Kubetoken(config.AuthInfos["prod"].Exec.Args...), "ann", "admins")
	}
	merge().Exit(0, "is hibernated", "is still being created")
	requireContexts("prod", "stuck", "web")

	s.garden.SetState("web", testkit.Absent)
	s.garden.Edit("stuck", func(shoot *standin.Shoot) { shoot.HibernationWanted, shoot.Hibernated = true, true })
	s.garden.Server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("continue") {
			kubeapi.Fail(w, http.StatusGone, "Expired", "the provided continue parameter is too old")
			return
		}
		next.ServeHTTP(w, r)
	})
	merge().Exit(15, "HTTP 410")
	requireContexts("prod", "stuck", "web")
	s.garden.Server.Intercept(nil)
	merge().OK()
	requireContexts("prod", "stuck")

	// The same project in another garden, under the same file and context, is another place.
	other := standin.New(t)
	other.Login(s.Sandbox, "ann", "")
	before := s.Read("config")
	if merge().OK(); s.Read("config") != before {
		t.Errorf("another garden's listing changed the file:\n%s", s.Read("config"))
	}
}

func TestContextsAreCompleted(t *testing.T) {
	s := newScene(t)
	s.Kubetoken("__complete", "gardener", "--context", "").Exit(0, "management\n")
	other := s.Write("other", kubeapi.Kubeconfig("elsewhere", server, nil, "{}"))
	s.Kubetoken("__complete", "list", "gardener", "--kubeconfig", other, "--context", "").
		Exit(0, "elsewhere\n").Hides("management")
}
