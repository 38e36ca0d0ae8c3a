package azure_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// A released binary saved this login for alice in tenant T, under this file name.
const (
	savedLoginName = "81d20df9a31981d24d54f72fc083f93ab4345475a0f61e23be981324a42d7053"
	savedLogin     = `{"Account":{"u.t-azure.invalid-t":{"home_account_id":"u.t","environment":"azure.invalid",` +
		`"realm":"t","local_account_id":"u","authority_type":"MSSTS","username":"alice"}},` +
		`"AppMetadata":{"appmetadata-azure.invalid-80faf920-1908-4b52-b5ef-a8e7bedfc67a":` +
		`{"client_id":"80faf920-1908-4b52-b5ef-a8e7bedfc67a","environment":"azure.invalid"}},` +
		`"IdToken":{"u.t-azure.invalid-idtoken-80faf920-1908-4b52-b5ef-a8e7bedfc67a-t":{"home_account_id":"u.t",` +
		`"environment":"azure.invalid","realm":"t","credential_type":"IdToken",` +
		`"client_id":"80faf920-1908-4b52-b5ef-a8e7bedfc67a",` +
		`"secret":"e30.eyJwcmVmZXJyZWRfdXNlcm5hbWUiOiJhbGljZSIsIm9pZCI6InUiLCJ0aWQiOiJ0In0."}},` +
		`"RefreshToken":{"u.t-azure.invalid-refreshtoken-80faf920-1908-4b52-b5ef-a8e7bedfc67a":` +
		`{"home_account_id":"u.t","environment":"azure.invalid","credential_type":"RefreshToken",` +
		`"client_id":"80faf920-1908-4b52-b5ef-a8e7bedfc67a","secret":"refresh"}}}`
)

// A change that fails this test makes every person log in again.
func TestAReleasedSavedLoginIsRedeemed(t *testing.T) {
	t.Parallel()
	// The file name depends on Entra's URL, so the server needs a fixed name in place of a random port.
	entra := testkit.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer": "https://azure.invalid/t/v2.0", "token_endpoint": "https://azure.invalid/t/token",
			"authorization_endpoint": "https://azure.invalid/t/authorize", "expires_in": 3600,
			"access_token": "token-for-%s"}`, r.PostFormValue("refresh_token"))
	}), "azure.invalid")
	proxy := testkit.ConnectProxy(t, "azure.invalid:443", strings.TrimPrefix(entra.URL, "https://"))
	s := testkit.NewSandbox(t).With("HTTPS_PROXY", proxy)
	record := fmt.Sprintf(`{"source":"aks","stored":%s,"expiry":%s,"data":%s}`,
		testkit.JSON(time.Now()), testkit.JSON(time.Now().Add(time.Hour)), testkit.JSON([]byte(savedLogin)))
	s.Write(".kube/kubetoken/cache/"+savedLoginName,
		fmt.Sprintf("kubetoken-cache 1 %x\n%s", sha256.Sum256([]byte(savedLoginName+record)), record))

	token := s.Kubetoken("aks", "--authority-host", "https://azure.invalid", "--disable-instance-discovery",
		"--login", "devicecode", "--tenant-id", "T", "--login-hint", "Alice").Credential().Token
	if token != "token-for-refresh" {
		t.Errorf("got %s", token)
	}
}
