// Package redact removes secrets from text on its way to a person or a log.
//
// People type secrets in the wrong place. So the first defence is that a message leaves out a file's content, any value
// that was not understood, and any name or path that looks like something else (see Content). String is the second
// defence, for text that libraries and servers write.
package redact

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

const (
	mask = "[redacted]"
	// Masking anything shorter would also mask ordinary words.
	shortestSecret = 6
	// A long-running program that uses the library must not collect an unlimited number of secrets.
	mostRemembered = 256
)

var known struct {
	sync.Mutex
	secrets []string
}

// Add marks values as secret for this process.
func Add(secrets ...string) {
	known.Lock()
	defer known.Unlock()
	for _, secret := range secrets {
		if !slices.Contains(known.secrets, secret) {
			known.secrets = append(known.secrets, secret)
		}
	}
	if extra := len(known.secrets) - mostRemembered; extra > 0 {
		known.secrets = slices.Delete(known.secrets, 0, extra)
	}
}

// Compiled on first use, so that a call that succeeds never pays for them.
var shapes = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)`),
		regexp.MustCompile(`()(?:k8s-aws-v1|ya29|kubetoken-ticket)\.[\w.-]+`),
		regexp.MustCompile(`()eyJ[\w-]{6,}\.[\w-]+\.[\w-]*`),
		regexp.MustCompile(`(\bBearer )[\w.~+/=-]{16,}`),
		regexp.MustCompile(`(://)[^/\s]+(@)`),
		regexp.MustCompile(`(?i)([?&][\w-]*(?:token|secret|password|signature|assertion|sig)=)[^&\s"]+`),
		regexp.MustCompile(`(?i)("[\w-]*(?:token|secret|password|secretaccesskey|private_key|keydata)"\s*:\s*")[^"]+`),
	}
})

// String masks the secrets that were added, the values of variables with secret-looking names, any variable that holds
// Content, and anything shaped like a token or key. It also removes control characters, so that a server's text cannot
// control the terminal.
func String(text string) string {
	// This comes first, because removing control characters can join the parts of a secret, as in UTF-16.
	text = withoutControls(text)
	for _, secret := range secrets() {
		for _, form := range forms(secret) {
			if len(form) >= shortestSecret {
				text = strings.ReplaceAll(text, form, mask)
			}
		}
	}
	for _, shape := range shapes() {
		text = shape.ReplaceAllString(text, "${1}"+mask+"${2}")
	}
	return text
}

// forms returns the ways in which a message or a URL can spell a value.
func forms(secret string) []string {
	quoted := strconv.Quote(secret)
	return []string{
		withoutControls(secret), strings.ToLower(secret), quoted[1 : len(quoted)-1],
		url.QueryEscape(secret), url.PathEscape(secret),
	}
}

func withoutControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// secrets returns the longest first, so that a secret that contains another is masked whole.
func secrets() []string {
	known.Lock()
	all := slices.Clone(known.secrets)
	known.Unlock()
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if SecretName(name) && !isOwnWord(value) || Content(value) != "" {
			all = append(all, value)
		}
	}
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	all = slices.DeleteFunc(all, func(s string) bool { return len(s) < shortestSecret })
	slices.SortFunc(all, func(a, b string) int { return len(b) - len(a) })
	return all
}

// isOwnWord exempts values such as DB_PASSWORD=secret and KUBETOKEN=kubetoken. Masking a word of kubetoken's own
// messages would make them unreadable, and the gap would reveal the value.
func isOwnWord(value string) bool {
	return slices.Contains([]string{"kubetoken", "secret", "password", "cluster", "default"}, strings.ToLower(value))
}

// SecretName reports whether a variable of this name usually holds a secret.
func SecretName(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc([]string{
		"SECRET", "SECRET_KEY", "SECRET_ACCESS_KEY", "TOKEN", "PASSWORD", "PRIVATE_KEY", "CLIENT_CERTIFICATE",
		"IDENTITY_HEADER",
	}, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
