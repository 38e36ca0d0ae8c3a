package request_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	_ "github.com/kubetoken/kubetoken/internal/sourcetable"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func eks(values source.Values, variables ...string) (request.Request, error) {
	definition, _ := source.Lookup("eks")
	return request.New(definition, values, host.Environment{}.With(variables...))
}

func TestRequestNeverChanges(t *testing.T) {
	values := source.Values{"cluster": {"prod"}, "region": {"eu-west-1"}}
	r, err := eks(values)
	testkit.Must(t, err)
	values["cluster"][0], r.Given("cluster")[0] = "the caller's map", "a returned slice"
	derived, err := r.With(map[string]string{"cluster": "dev", "region": ""})
	testkit.Must(t, err)
	if want := (source.Place{Area: "eu-west-1", Name: "prod"}); r.Place() != want {
		t.Errorf("the original names %+v", r.Place())
	}
	if derived.Place() != (source.Place{Name: "dev"}) {
		t.Errorf("the copy names %+v", derived.Place())
	}
}

func TestOptionWinsOverItsVariable(t *testing.T) {
	r, err := eks(source.Values{"timeout": {"60s"}, "no-cache": {"false"}, "region": {""}},
		"KUBETOKEN_TIMEOUT=nonsense", "KUBETOKEN_NO_CACHE=true", "KUBETOKEN_IF_MISSING= Empty ")
	testkit.Must(t, err)
	r = r.WithDefaultTimeout(time.Hour)
	if r.Timeout != time.Minute || r.NoCache || !r.EmptyIfMissing() || r.Has("if-missing") || r.Has("region") {
		t.Errorf("got %+v", r.Settings)
	}
}

func TestErrorCarriesItsOptionAndNotTheValue(t *testing.T) {
	for option, value := range map[string]string{
		"duration": "hunter2", "forward-session-name": "hunter2", "if-missing": "hunter2", "timeout": "-1s",
		"cluster": `{"key": "hunter2"}`, "ca-bundle": "a\nhunter2", "cluster-proxy": "hunter2", "role-arns": "hunter2",
	} {
		_, err := eks(source.Values{option: {value}})
		if credential.KindOf(err) != credential.Usage || source.FieldOf(err) != option ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, about %q", option, err, source.FieldOf(err))
		}
	}
}

func TestRequestSurvivesJSONWithBytesThatAreNotUTF8(t *testing.T) {
	roles := []string{"b=1,2", "a"}
	sent, err := eks(source.Values{"cluster": {"prod"}, "role-arn": roles, "ca-bundle": {"/caf\xe9.pem"}}, "HOME=/\xff")
	testkit.Must(t, err)
	var got request.Request
	testkit.Must(t, json.Unmarshal([]byte(testkit.JSON(sent.WithDefaultTimeout(time.Hour))), &got))
	if !slices.Equal(got.Given("role-arn"), roles) || got.Value("ca-bundle") != "/caf\xe9.pem" ||
		got.Env().Get("HOME") != "/\xff" || got.Timeout != time.Hour {
		t.Errorf("got %+v", got)
	}
}
