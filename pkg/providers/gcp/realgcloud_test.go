package gcp_test

import (
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	google "github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

// One story, since each run of gcloud takes seconds.
func TestRealGcloud(t *testing.T) {
	const dir = "scratch-gcloud"
	s := newScene(t)
	s.Env["KUBETOKEN_TIMEOUT"] = "4m"
	gcloud := s.cloud.InstallRealGcloud(s.Sandbox, dir)
	requireRuns := func(want int, after string) {
		t.Helper()
		if runs := gcloud.Runs(); len(runs) != want {
			t.Fatalf("after %s, gcloud has run %d times, want %d: %q", after, len(runs), want, runs)
		}
	}
	gcloud.Login("guest")
	gcloud.Login("admin")

	// Google's plugin succeeds with gcloud's live token, and asks no one.
	asked := s.requests()
	stored := s.Read(dir + "/credentials.db")
	token := s.is("admin", viaGcloud...)
	if s.requests() != asked {
		t.Error("gcloud was made to refresh a live token")
	}
	if s.Read(dir+"/credentials.db") == stored {
		t.Error("gcloud no longer rewrites its store, as the stand-in does")
	}
	for range 2 {
		if s.is("admin", viaGcloud...) != token {
			t.Error("a warm call gave another token")
		}
	}
	requireRuns(1, "three calls")
	// The account in the flag takes precedence over each credential that the shell holds.
	s.with("CLOUDSDK_AUTH_ACCESS_TOKEN", token, "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", s.Write("token", token),
		"CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", s.Write("override.json", s.cloud.UserLogin("admin").String())).
		is("guest", "--account", google.Email("guest"))
	s.is("admin", viaGcloud...)
	requireRuns(2, "another account's call")
	if listed := s.Kubetoken("cache", "list").OK().Stdout; strings.Count(listed, "\ngke") != 2 {
		t.Errorf("the cache holds:\n%s", listed)
	}

	// The lookup meets a 401, so gcloud must refresh a token that it still trusts.
	s.cloud.Publish("prod", "https://192.0.2.1", testkit.NewCA())
	s.cloud.AllowBilling("admin", "payer")
	delete(s.Env, "GOOGLE_CONTAINER_CUSTOM_ENDPOINT")
	s.Run("gcloud", "config", "set", "billing/quota_project", "payer").OK()
	s.Run("gcloud", "config", "set", "api_endpoint_overrides/container", s.cloud.Container.URL+"/").OK()
	s.cloud.Revoke()
	billed := s.watchBilling()
	s.kubeconfig(viaGcloud...).Exit(0, "192.0.2.1")
	if got := <-billed; got != "payer" {
		t.Errorf("the project billed is %q", got)
	}
	s.is("admin", viaGcloud...)
	requireRuns(4, "a new configuration and a rejection")

	// Commands that use or refresh the login leave the cache key alone. A new login changes it.
	s.Run("gcloud", "auth", "print-access-token").OK()
	s.Run("gcloud", "config", "config-helper", "--force-auth-refresh").OK()
	s.is("admin", viaGcloud...)
	requireRuns(4, "two commands of the user's")
	gcloud.Login("admin")
	s.is("admin", viaGcloud...)
	requireRuns(5, "a new login")

	s.cloud.Revoke()
	s.cloud.Restrict("admin")
	s.kubeconfig(viaGcloud...).Exit(12, "Context Aware Access", "your administrator").Hides("auth login")

	// The cache holds guest's token until the logout.
	guest := []string{"--account", google.Email("guest")}
	s.cloud.Revoke()
	s.kubeconfig(guest...).Exit(12, "may not bill")
	s.is("guest", guest...)
	gcloud.Logout("guest")
	s.fails(10, saying("does not have any valid credentials"), guest...)
}
