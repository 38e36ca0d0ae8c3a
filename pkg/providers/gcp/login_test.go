package gcp_test

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	google "github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

func TestCredentialsAreFoundInTerraformsOrder(t *testing.T) {
	s := newScene(t)
	s.cloud.Metadata(s.Sandbox, "machine")
	s.is("machine")
	s.Write(adcFile, s.cloud.UserLogin("default-login").String())
	s.is("default-login")
	s.Write("other/application_default_credentials.json", s.cloud.UserLogin("other-login").String())
	s.Env["CLOUDSDK_CONFIG"] = s.Path("other")
	s.is("other-login")
	s.is("default-login", "--login", "adc")

	for _, step := range []struct{ variable, user, value string }{
		{"GOOGLE_APPLICATION_CREDENTIALS", "adc", s.Write("adc.json", s.cloud.Key("adc").String())},
		{"GCLOUD_KEYFILE_JSON", "inline", s.cloud.UserLogin("inline").String()},
		{"GOOGLE_CLOUD_KEYFILE_JSON", "tilde",
			"~" + strings.TrimPrefix(s.Write("key", s.cloud.WorkforceLogin("tilde").String()), s.Home)},
		{"GOOGLE_CREDENTIALS", "padded", "\ufeff\r\n " + s.cloud.Key("padded").String() + "\r\n"},
		{"GOOGLE_OAUTH_ACCESS_TOKEN", "token", s.cloud.AccessToken("token") + "\n"},
	} {
		s.Env[step.variable] = step.value
		s.is(step.user)
		s.is("adc", "--login", "ADC")
	}
	s.with("GOOGLE_OAUTH_ACCESS_TOKEN", "", "GOOGLE_CREDENTIALS", " ").is("tilde")
}

// logins gives a scene each way to be "ada", and returns any further server that it uses.
var logins = map[string]func(s scene) (scene, []*testkit.Server){
	"key":       func(s scene) (scene, []*testkit.Server) { return s.using(s.cloud.Key("ada")), nil },
	"person":    func(s scene) (scene, []*testkit.Server) { return s.using(s.cloud.UserLogin("ada")), nil },
	"workforce": func(s scene) (scene, []*testkit.Server) { return s.using(s.cloud.WorkforceLogin("ada")), nil },
	"token": func(s scene) (scene, []*testkit.Server) {
		return s.with("GOOGLE_OAUTH_ACCESS_TOKEN", s.cloud.AccessToken("ada")), nil
	},
	"metadata": func(s scene) (scene, []*testkit.Server) {
		return s, []*testkit.Server{s.cloud.Metadata(s.Sandbox, "ada")}
	},
	"federation by file": func(s scene) (scene, []*testkit.Server) {
		return s.using(s.cloud.Federation(object{"file": s.Write("subject", s.cloud.SubjectToken("ada")+"\r\n")})), nil
	},
	"federation as in GitHub Actions": func(s scene) (scene, []*testkit.Server) {
		issuer, source := actionsIssuer(s, "ada")
		return s.using(s.cloud.Federation(source)), []*testkit.Server{issuer}
	},
	"federation from AWS": func(s scene) (scene, []*testkit.Server) {
		return withAWSKey(s.using(s.cloud.Federation(object{"environment_id": "aws1"})), "ada"), nil
	},
	"federation with a service account": func(s scene) (scene, []*testkit.Server) {
		s.cloud.AllowImpersonation("job", "ada")
		config := s.cloud.Federation(object{"file": s.Write("subject", s.cloud.SubjectToken("job"))})
		return s.using(edited(config, "service_account_impersonation_url", s.cloud.ImpersonationURL("ada"))), nil
	},
	"impersonating login": func(s scene) (scene, []*testkit.Server) {
		s.cloud.AllowImpersonation("bob", "relay")
		s.cloud.AllowImpersonation("relay", "ada")
		return s.using(object{
			"type": "impersonated_service_account", "source_credentials": s.cloud.UserLogin("bob"),
			"delegates": []string{
				google.Email("relay"),
			}, "service_account_impersonation_url": s.cloud.ImpersonationURL("ada"),
		}), nil
	},
}

func TestEveryLoginImpersonatesAndIsSilentWhenWarm(t *testing.T) {
	t.Parallel()
	for name, login := range logins {
		t.Run(name, func(t *testing.T) {
			s, servers := login(newScene(t))
			s.cloud.AllowImpersonation("ada", "deploy")
			byFlag := []string{"--impersonate-service-account", google.Email("deploy")}
			own, acting := s.is("ada"), s.is("deploy", byFlag...)

			before := s.requests(servers...)
			byVariable := s.with("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", google.Email("deploy"))
			if s.is("ada", "--cluster", "another") != own || byVariable.is("deploy") != acting ||
				s.requests(servers...) != before {
				t.Errorf("warm calls gave other tokens, or made %d requests", s.requests(servers...)-before)
			}
			byVariable.fails(12, saying("may not impersonate "+google.Email("root"), "serviceAccountTokenCreator"),
				"--impersonate-service-account", google.Email("root"))
			if log := s.gke(append(byFlag, "--debug", "--no-cache")...).
				OK().Stderr; slices.ContainsFunc(s.cloud.Secrets(), func(secret string) bool {
				return strings.Contains(log, secret)
			}) {
				t.Errorf("--debug shows a secret: %s", log)
			}
		})
	}
}

func TestDelegates(t *testing.T) {
	s := newScene(t)
	s = s.using(s.cloud.UserLogin("ada"))
	s.cloud.AllowImpersonation("ada", "relay")
	s.cloud.AllowImpersonation("relay", "deploy")
	s.is("deploy", "--impersonate-service-account",
		google.Email("relay")+", projects/shop/serviceAccounts/"+google.Email("deploy"))
	s.fails(12, saying("may not impersonate"), "--impersonate-service-account", google.Email("deploy"))
}

func TestAnotherCallerIsAMiss(t *testing.T) {
	s := newScene(t)
	deploy := []string{"--impersonate-service-account", google.Email("deploy")}
	s.cloud.AllowImpersonation("admin", "deploy")
	subject := object{"file": s.Path("subject")}
	for _, become := range []func(user string) scene{
		func(user string) scene { return s.using(s.cloud.Key(user)) },
		func(user string) scene { return s.using(s.cloud.UserLogin(user)) },
		func(user string) scene { return s.with("GOOGLE_OAUTH_ACCESS_TOKEN", s.cloud.AccessToken(user)) },
		func(user string) scene {
			return withAWSKey(s.using(s.cloud.Federation(object{"environment_id": "aws1"})), user)
		},
		func(user string) scene {
			s.Write("subject", s.cloud.SubjectToken(user))
			return s.using(s.cloud.Federation(subject))
		},
		func(user string) scene {
			s.cloud.Metadata(s.Sandbox, user)
			return s
		},
	} {
		admin := become("admin")
		admin.is("admin")
		admin.is("deploy", deploy...)
		guest := become("guest")
		guest.is("guest")
		guest.fails(12, saying("may not impersonate"), deploy...)
	}

	// Knowing an account's address and key ID is not enough to be given its cached token.
	s.using(s.cloud.Key("admin")).is("admin")
	s.using(edited(s.cloud.Key("admin"), "private_key", s.cloud.Key("guest")["private_key"])).
		fails(12, saying("Invalid JWT Signature"))
}

func TestAFailedLoginIsFinal(t *testing.T) {
	s := newScene(t)
	metadata := s.cloud.Metadata(s.Sandbox, "machine")
	s.cloud.Refuse("ada")
	s.Write(adcFile, s.cloud.UserLogin("ada").String())
	s.fails(11, saying("expired or revoked", "gcloud auth application-default login"))
	testkit.Must(t, os.Remove(s.Path(adcFile)))
	testkit.Must(t, os.Symlink("gone", s.Path(adcFile)))
	s.fails(10, saying("cannot read", adcFile))

	s.using(s.cloud.Key("ada")).fails(12, saying("refused "+google.Email("ada"), "account not found"))
	s.cloud.Restrict("bob")
	s.using(s.cloud.UserLogin("bob")).fails(12, saying("Context-Aware Access")).Hides("application-default login")
	s.using(s.cloud.WorkforceLogin("ada")).fails(11, saying("invalid_grant"))
	s.using(s.cloud.Federation(object{"file": s.Write("subject", s.cloud.SubjectToken("ada"))})).
		fails(12, saying("attribute condition"))
	s.using(s.cloud.Federation(object{"file": s.Path("gone")})).fails(10, saying("subject token file"))
	s.using(s.cloud.Key("bob")).with("GOOGLE_CREDENTIALS", "gone.json").
		fails(10, saying("gone.json (GOOGLE_CREDENTIALS)"))
	s.with("GOOGLE_CREDENTIALS", s.Home).fails(10, saying("is a directory"))
	if requests := metadata.Requests(); len(requests) > 0 {
		t.Errorf("the metadata server was asked: %q", requests)
	}
}

func TestMalformedCredentialsAreNeverQuoted(t *testing.T) {
	s := newScene(t)
	const marker = "MARKER"
	key := func(field string, value any) string { return edited(s.cloud.Key("ada"), field, value).String() }
	federation := func(source object) string { return s.cloud.Federation(source).String() }
	whole := key("note", marker)
	nested := s.cloud.UserLogin("ada")
	for range 8 {
		nested = object{
			"type":                              "impersonated_service_account",
			"service_account_impersonation_url": s.cloud.ImpersonationURL("ada"), "source_credentials": nested,
		}
	}
	for _, c := range []struct{ content, want string }{
		{" \n", "is empty"},
		{whole[:len(whole)-9], "not valid JSON (line 1)"},
		{"{\n\"type\":\n" + marker + "}", "not valid JSON (line 3)"},
		{testkit.JSON(whole), "not a JSON object"},
		{`{"installed": {"client_secret": "` + marker + `"}}`, `has no "type"`},
		{key("type", marker), `"type" other than`},
		{key("private_key", nil), `has no "private_key"`},
		{key("private_key", marker), "not an RSA key"},
		{strings.ReplaceAll(whole, `\n`, `\\n`), "not an RSA key"},
		{key("private_key", []string{marker}), `wrong kind of value in "private_key"`},
		{key("client_email", marker+"\n"), "not an email address"},
		{key("token_uri", "http://"+marker+".invalid/token"), "not an https:// URL"},
		{key("universe_domain", marker), "not supported"},
		{edited(s.cloud.UserLogin("ada"), "refresh_token", nil).String(), `has no "refresh_token"`},
		{federation(nil), `has no "credential_source"`},
		{federation(object{"certificate": object{"location": marker}}), "no file, url or executable"},
		{federation(object{"url": marker}), "not a URL"},
		{federation(object{"environment_id": marker}), "other than aws1"},
		{federation(object{"file": s.Write("subject", marker), "format": object{
			"type": "json", "subject_token_field_name": "value",
		}}), "not in the configured format"},
		{nested.String(), "limit of 8"},
		{whole + strings.Repeat(" ", 1<<20), "limit of 1024 KiB"},
	} {
		s.with("GOOGLE_CREDENTIALS", s.Write("bad.json", c.content)).fails(16, saying(c.want)).Hides(marker)
	}

	encoded := base64.StdEncoding.EncodeToString([]byte(whole))
	for _, c := range []struct{ variable, value, want string }{
		{"GOOGLE_CREDENTIALS", whole[:len(whole)-9], "not valid JSON"},
		{"GOOGLE_CREDENTIALS", encoded, "base64"},
		{"GOOGLE_CREDENTIALS", "'" + whole + "'", "neither a JSON object nor the path"},
		{"GOOGLE_APPLICATION_CREDENTIALS", whole, "must hold the path"},
		{"GOOGLE_OAUTH_ACCESS_TOKEN", "Bearer " + marker, "the token alone"},
	} {
		s.with(c.variable, c.value).fails(16, saying(c.variable, c.want)).Hides(marker, encoded[:24])
	}
	if s.requests() > 0 {
		t.Errorf("malformed credentials led to %d requests", s.requests())
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	s := newScene(t)
	indented, err := json.MarshalIndent(s.cloud.Key("ada"), "", "  ")
	testkit.Must(t, err)
	crlf := strings.ReplaceAll(string(indented), "\n", "\r\n") + "\r\n"
	want := s.using(s.cloud.Key("ada")).is("ada")
	for _, content := range []string{
		crlf, "\ufeff" + crlf, "\xff\xfe" + strings.Join(strings.Split(crlf, ""), "\x00") + "\x00",
	} {
		if s.with("GOOGLE_CREDENTIALS", s.Write("my key.json", content)).is("ada") != want {
			t.Errorf("the key that starts %q did not share the cached token", content[:6])
		}
	}
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"key", "person", "metadata", "federation by file", "impersonating login"} {
		t.Run(name, func(t *testing.T) {
			s, _ := logins[name](newScene(t))
			s.cloud.SetLifetime(4 * time.Minute)
			start := time.Now()
			first := s.gke().Credential()
			if first.Expiry.Before(start.Add(2*time.Minute)) || time.Until(first.Expiry) > 210*time.Second {
				t.Errorf("a four-minute token is reported to end in %s", time.Until(first.Expiry))
			}
			if s.is("ada") == first.Token {
				t.Error("a token with under five minutes left came from the cache")
			}
		})
	}
}

func TestAnswersWithoutATokenAreUnavailable(t *testing.T) {
	t.Parallel()
	issuers := map[string]func(scene, []*testkit.Server) *testkit.Server{
		"key":                             func(s scene, _ []*testkit.Server) *testkit.Server { return s.cloud.OAuth },
		"person":                          func(s scene, _ []*testkit.Server) *testkit.Server { return s.cloud.OAuth },
		"federation by file":              func(s scene, _ []*testkit.Server) *testkit.Server { return s.cloud.STS },
		"impersonating login":             func(s scene, _ []*testkit.Server) *testkit.Server { return s.cloud.IAM },
		"metadata":                        func(_ scene, own []*testkit.Server) *testkit.Server { return own[0] },
		"federation as in GitHub Actions": func(_ scene, own []*testkit.Server) *testkit.Server { return own[0] },
	}
	for name, pick := range issuers {
		t.Run(name, func(t *testing.T) {
			s, servers := logins[name](newScene(t))
			issuer := pick(s, servers)
			for _, answer := range []struct {
				status int
				body   string
			}{
				{200, `{}`}, {200, `<html>MARKER`}, {404, `<html>MARKER`}, {302, ``}, {503,
					`{"error": "backend_error"}`},
				{200,
					`{"access_token": "MARKER\n", "accessToken": "MARKER\n", "expires_in": 3600, "expireTime": ` +
						`"2100-01-01T00:00:00Z"}`},
			} {
				issuer.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if strings.HasSuffix(r.URL.Path, "/email") {
						next.ServeHTTP(w, r)
						return
					}
					w.Header().Set("Content-Type", "application/json")
					w.WriteHeader(answer.status)
					_, _ = w.Write([]byte(answer.body))
				})
				s.fails(15, nil).Hides("MARKER")
			}
			issuer.Intercept(nil)
			s.is("ada")
		})
	}
}

func TestARefusalThatEchoesTheProofIsRedacted(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"key", "person", "federation by file", "federation from AWS"} {
		t.Run(name, func(t *testing.T) {
			s, _ := logins[name](newScene(t))
			echo := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				proof := r.FormValue("assertion") + r.FormValue("refresh_token") + r.FormValue("subject_token")
				testkit.WriteJSON(w, http.StatusBadRequest, object{
					"error": "invalid_request", "error_description": "cannot use " + proof,
				})
			}
			s.cloud.OAuth.Intercept(echo)
			s.cloud.STS.Intercept(echo)
			s.fails(12, saying("cannot use [redacted]\n"))
		})
	}
}

func TestMetadataServer(t *testing.T) {
	s := newScene(t)
	none := saying("no Google credentials", "--login gcloud")
	s.cloud.Metadata(s.Sandbox, "")
	s.fails(10, saying("no service account"))

	server := s.cloud.Metadata(s.Sandbox, "ada")
	s.with("NO_GCE_CHECK", "True").fails(10, none)
	if len(server.Requests()) > 0 {
		t.Error("NO_GCE_CHECK did not keep the server from being asked")
	}
	s.cloud.Refuse("ada")
	s.fails(12, saying("workloadIdentityUser"))

	// Another cloud's service has the same address.
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write([]byte("latest")) })
	s.fails(10, none)
	// Had the wait lasted until --timeout, the code would be 15.
	server.Intercept(testkit.Hang)
	s.fails(10, none, "--timeout", "2m")
	s.with("GCE_METADATA_HOST", "127.0.0.1/path").fails(2, saying("GCE_METADATA_HOST"))
}

func TestAMachineThatIsGivenAnotherAccountIsAMiss(t *testing.T) {
	s := newScene(t)
	guest, err := url.Parse(s.cloud.Metadata(s.Sandbox, "guest").URL)
	testkit.Must(t, err)
	server := s.cloud.Metadata(s.Sandbox, "admin")
	s.is("admin")
	server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		httputil.NewSingleHostReverseProxy(guest).ServeHTTP(w, r)
	})
	s.is("guest")
}

func TestGcloudsEndpointVariables(t *testing.T) {
	s := newScene(t)
	s.cloud.AllowImpersonation("ada", "deploy")
	s.cloud.Publish("prod", "https://127.0.0.1:1", testkit.NewCA())
	s = s.with("GOOGLE_CONTAINER_CUSTOM_ENDPOINT", "", "GOOGLE_IAM_CREDENTIALS_CUSTOM_ENDPOINT", "",
		"CLOUDSDK_AUTH_TOKEN_HOST", s.cloud.OAuth.URL+"/token",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER", s.cloud.Container.URL+"/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS", s.cloud.IAM.URL+"/")
	s.using(edited(s.cloud.UserLogin("ada"), "token_uri", nil)).is("deploy", "--impersonate-service-account",
		google.Email("deploy"))
	s.using(edited(s.cloud.Key("ada"), "token_uri", nil)).kubeconfig().Exit(0, "https://127.0.0.1:1")
}

func TestBadFlags(t *testing.T) {
	s := newScene(t)
	for want, args := range map[string][]string{
		"auto, adc, gcloud":          {"--login", "browser"},
		"auto, public, private, dns": {"--endpoint", "internal"},
		"does not use":               {"--login", "adc", "--account", "ada@example.com"},
		"gcloud auth list":           {"--account", "ada@example.com&dir"},
		"configurations list":        {"--configuration", "../x"},
		"email address":              {"--impersonate-service-account", "deploy"},
		"limit of 16":                {"--impersonate-service-account", strings.Repeat("a@b,", 17) + "a@b"},
		"not a GKE cluster":          {"--cluster", "prod/../other"},
		"not a region or zone":       {"--location", "europe-west1?x"},
		"display name":               {"--project", "My Shop"},
		"conflicts with":             {"--cluster", "gke_shop_europe-west1_prod", "--project", "other"},
	} {
		s.fails(2, saying(want), args...).Hides("../", "?x", "My Shop", "my shop")
	}
}
