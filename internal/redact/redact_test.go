package redact

import "testing"

func TestString(t *testing.T) {
	t.Setenv("ARM_CLIENT_SECRET", "from-a-variable\n")
	t.Setenv("ARM_CLIENT_SECRET_FILE_PATH", "/run/secret")
	Add("added/with+signs", "added", "")
	for text, want := range map[string]string{
		"sent from-a-variable, read from /run/secret":                        "sent [redacted], read from /run/secret",
		"added/with+signs added%2Fwith%2Bsigns added":                        "[redacted] [redacted] added",
		"token k8s-aws-v1.aHR0cHM6 and ya29.a0-x":                            "token [redacted] and [redacted]",
		"jwt eyJhbGciOiJub25lIn0.e30.c2ln.":                                  "jwt [redacted].",
		"Authorization: Bearer 0123456789abcdef":                             "Authorization: Bearer [redacted]",
		"via http://me:p@ss@proxy:3128/ to https://host:443/a@b":             "via http://[redacted]@proxy:3128/ to https://host:443/a@b",
		"GET /?a=1&X-Amz-Security-Token=abc&b=2":                             "GET /?a=1&X-Amz-Security-Token=[redacted]&b=2",
		`{"SecretAccessKey": "abc", "Version": "1"}`:                         `{"SecretAccessKey": "[redacted]", "Version": "1"}`,
		"-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY-----!": "[redacted]!",
		"cut short: -----BEGIN PRIVATE KEY-----\nabc":                        "cut short: [redacted]",
		"red \x1b[31mtext\r\n":                                               "red [31mtext\n",
	} {
		if got := String(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
