package kube

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestPodUsesItsServiceAccount(t *testing.T) {
	s, server := testkit.NewSandbox(t), testkit.NewServer(t, http.HandlerFunc(echo))
	address, err := url.Parse(server.URL)
	testkit.Must(t, err)
	s.With("KUBERNETES_SERVICE_HOST", address.Hostname(), "KUBERNETES_SERVICE_PORT", address.Port()).Enter()
	s.Write("pod/ca.crt", string(testkit.WebCA().PEM))
	s.Write("pod/namespace", "tools\n")
	for _, token := range []string{"first", "rotated"} {
		s.Write("pod/token", token)
		pod, err := loadPod(s.Path("pod"))
		testkit.Must(t, err)
		session, err := NewClient(nil).open(pod)
		testkit.Must(t, err)
		var got seen
		testkit.Must(t, Do(t.Context(), session, probe, &got))
		if got.Header["authorization"][0] != "Bearer "+token || session.Namespace() != "tools" {
			t.Errorf("sent %v in %q", got.Header, session.Namespace())
		}
	}
}

func TestSubjectOutlivesRenewalAndTellsPeopleApart(t *testing.T) {
	eks := func(key, date string) string {
		return "k8s-aws-v1." +
			base64.RawURLEncoding.EncodeToString([]byte("https://sts.example/?X-Amz-Credential="+key+"%2F"+date+
				"%2Fsts&X-Amz-Signature="+date))
	}
	ann := secret.JWT(`{"iss":"i","sub":"ann","exp":1,"jti":"a"}`)
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{ann, secret.JWT(`{"jti":"b","exp":2,"sub":"ann","iss":"i"}`), true},
		{ann, secret.JWT(`{"iss":"i","sub":"bob"}`), false},
		{ann, secret.JWT(`{"iss":"other","sub":"ann"}`), false},
		{ann, secret.JWT(`{"iss":"i","sub":"ann","groups":["admins"]}`), false},
		{secret.JWT(`{"exp":1}`), secret.JWT(`{"exp":1}`), false},
		{eks("AKIAANN", "1"), eks("AKIAANN", "2"), true},
		{eks("AKIAANN", "1"), eks("AKIABOB", "1"), false},
		{"opaque", "another", false},
	} {
		if (Subject(c.a) == Subject(c.b)) != c.same {
			t.Errorf("%s and %s: want same=%t", Subject(c.a), Subject(c.b), c.same)
		}
	}
}

func FuzzPluginOutput(f *testing.F) {
	f.Add(`{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","status":{"token":"a.e30.c"}}`)
	f.Add("kind: ExecCredential\napiVersion: client.authentication.k8s.io/v1\nstatus: {token: k8s-aws-v1.aa}")
	f.Add("kubetoken: failed\nkubetoken: hint: User \"a\"\n")
	f.Fuzz(func(t *testing.T, output string) {
		p := plugin{ExecConfig: clientcmdapi.ExecConfig{APIVersion: source.ExecV1}}
		cred, err := p.decode([]byte(output))
		if credential.KindOf(err) == credential.Unexpected || strings.ContainsAny(cred.Token, "\r\n") {
			t.Fatalf("got %q, %v", cred.Token, err)
		}
		stderr := pluginStderr{text: []byte(output)}
		if kind := credential.KindOf(stderr.failure("plugin", 13)); kind != credential.NoCredentials {
			t.Fatalf("a plugin's exit 13 became %d", kind)
		}
		if name := describeUser(metav1.Status{Message: output}); name != "the user" &&
			!strings.Contains(output, strings.TrimPrefix(name, "user ")) {
			t.Fatalf("a refusal's user became %s", name)
		}
	})
}

func TestRefusalNamesItsUser(t *testing.T) {
	for message, want := range map[string]string{
		`secrets "a" is forbidden: User "ann" cannot get resource "secrets"`: `user "ann"`,
		`User "a \"b\"" cannot`:                   `user "a \"b\""`,
		`User "cut sho`:                           "the user",
		`User "` + strings.Repeat("a", 257) + `"`: "the user",
		"forbidden":                               "the user",
	} {
		if got := describeUser(metav1.Status{Message: message}); got != want {
			t.Errorf("%s: got %s", message, got)
		}
	}
}
