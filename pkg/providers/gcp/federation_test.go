package gcp_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	google "github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

// actionsIssuer gives a new subject token on each request that bears the job's secret.
func actionsIssuer(s scene, user string) (*testkit.Server, object) {
	header := "Bearer " + s.cloud.SubjectToken("no-one")
	issuer := testkit.NewServer(s.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != header {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		testkit.WriteJSON(w, http.StatusOK, object{"count": 1, "value": s.cloud.SubjectToken(user)})
	}))
	return issuer, object{
		"url": issuer.URL + "/idtoken", "headers": object{"Authorization": header},
		"format": object{"type": "json", "subject_token_field_name": "value"},
	}
}

func withAWSKey(s scene, user string) scene {
	return s.with("AWS_ACCESS_KEY_ID", s.cloud.AWSKeyID(user), "AWS_SECRET_ACCESS_KEY", "secret-of-"+user,
		"AWS_REGION", "eu-west-1")
}

func TestAnotherJobsConfigurationIsAMiss(t *testing.T) {
	s := newScene(t)
	_, source := actionsIssuer(s, "ada")
	s.using(s.cloud.Federation(source)).is("ada")
	s.using(s.cloud.Federation(edited(source, "headers", object{"Authorization": "Bearer ended"}))).
		fails(12, saying("id-token: write"))
}

func TestAURLWithoutProofIsAskedWhoIsCalling(t *testing.T) {
	s := newScene(t)
	var subject atomic.Value
	issuer := testkit.NewPlainServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(subject.Load().(string)))
	}))
	s = s.using(s.cloud.Federation(object{"url": issuer.URL}))
	for _, user := range []string{"admin", "guest"} {
		subject.Store(s.cloud.SubjectToken(user))
		if first := s.is(user); s.is(user) != first {
			t.Error("one subject token was exchanged twice")
		}
	}
}

func TestFederationFromAnEC2Instance(t *testing.T) {
	s := newScene(t)
	var keyID atomic.Value
	instance := testkit.NewPlainServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answers := map[string]string{
			"/zone":  "eu-west-1a",
			"/roles": "node",
			"/roles/node": object{
				"AccessKeyId":     keyID.Load(),
				"SecretAccessKey": "secret",
				"Token":           "session",
			}.String(),
		}
		switch {
		case r.Method == http.MethodPut:
			_, _ = w.Write([]byte("imds-session"))
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != "imds-session":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = w.Write([]byte(answers[r.URL.Path]))
		}
	}))
	s = s.using(s.cloud.Federation(object{
		"environment_id": "aws1", "region_url": instance.URL + "/zone", "url": instance.URL +
			"/roles", "imdsv2_session_token_url": instance.URL + "/token",
	}))
	// The instance is given another role between the calls.
	for _, user := range []string{"admin", "guest"} {
		keyID.Store(s.cloud.AWSKeyID(user))
		s.is(user)
	}
}

func programAnswer(token string, life time.Duration) string {
	return object{
		"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": token,
		"expiration_time": time.Now().Add(life).Unix(),
	}.String()
}

func TestFederationByExecutable(t *testing.T) {
	s := newScene(t)
	const allow = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"
	program := s.Program("issue", `env > "$HOME/env"; cat "$HOME/$1"`)
	executable := object{"command": program + " answer"}
	config := s.cloud.Federation(object{"executable": executable})
	s.Write("env", "")
	s.using(config).fails(10, saying(allow+"=1"))
	if s.Read("env") != "" {
		t.Fatal("the program ran without being allowed")
	}

	s = s.using(config).with(allow, "1")
	for _, user := range []string{"admin", "guest"} {
		s.Write("answer", programAnswer(s.cloud.SubjectToken(user), time.Hour))
		s.is(user)
	}
	if env := s.Read("env"); !strings.Contains(env, "GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE="+google.Audience+"\n") {
		t.Errorf("the program was not told the audience:\n%s", env)
	}

	executable["output_file"] = s.Write("saved", programAnswer(s.cloud.SubjectToken("saved"), time.Hour))
	s.using(config).is("saved")
	s.Write("saved", programAnswer(s.cloud.SubjectToken("saved"), -time.Minute))
	s.is("guest")

	for _, c := range []struct {
		script string
		code   int
		want   string
	}{
		{`echo '{"version": 1, "success": false, "code": "401", "message": "log in first"}'; exit 1`, 10,
			"401: log in first"},
		{"echo MARKER >&2; exit 3", 10, "exit status 3"},
		{"echo MARKER", 16, "not version 1"},
		{"echo '" + programAnswer("MARKER", -time.Minute) + "'", 10, "expired"},
		{"exec yes MARKER", 15, "limit of 1 MiB"},
	} {
		s.Program("issue", c.script)
		s.fails(c.code, saying(c.want)).Hides("MARKER")
	}
	misplaced := s.cloud.Federation(object{"executable": object{"command": "TOKEN=MARKER issue"}})
	s.using(misplaced).fails(10, saying("cannot be run")).Hides("MARKER")
	s.using(misplaced).with(allow, "").fails(10, saying("not allowed")).Hides("MARKER")
	s.Program("issue", "exec sleep 600")
	executable["timeout_millis"] = 200
	s.using(config).fails(15, saying("did not finish in time"))
}
