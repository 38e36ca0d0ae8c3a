package gcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const awsEnvironment = "aws1"

func checkSubject(s *externalaccount.CredentialSource) error {
	if s == nil {
		return errors.New(`has no "credential_source"`)
	}
	for _, value := range s.Headers {
		redact.Add(value, strings.TrimPrefix(strings.TrimPrefix(value, "Bearer "), "bearer "))
	}
	for _, address := range []string{s.URL, s.RegionURL, s.IMDSv2SessionTokenURL} {
		if u, err := url.Parse(address); address != "" &&
			(err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
			return errors.New(`has an address in "credential_source" that is not a URL`)
		}
	}
	switch {
	case s.EnvironmentID != "" && s.EnvironmentID != awsEnvironment:
		return errors.New(`has an "environment_id" other than ` + awsEnvironment)
	case s.Format.Type != "" && s.Format.Type != "text" && s.Format.Type != "json":
		return errors.New(`has a "format" other than text and json`)
	case s.Format.Type == "json" && s.Format.SubjectTokenFieldName == "":
		return errors.New(`has no "subject_token_field_name"`)
	case s.EnvironmentID == "" && s.File == "" && s.URL == "" &&
		(s.Executable == nil || strings.TrimSpace(s.Executable.Command) == ""):
		return errors.New(`has a "credential_source" with no file, url or executable`)
	}
	return nil
}

// fixedSubject gives the library a subject token that kubetoken has already read.
type fixedSubject string

func (s fixedSubject) SubjectToken(context.Context, externalaccount.SupplierOptions) (string, error) {
	return string(s), nil
}

// federatedLogin puts the subject token in the cache key, because many callers may share one configuration.
// Google's library does not reveal the subject token that it reads, so kubetoken reads that token itself.
func federatedLogin(ctx context.Context, c *credentials, from origin) (l login, err error) {
	l = login{who: "the federated identity in " + from.String(), identity: []string{c.fingerprint()}}
	var subject string
	switch s := c.Subject; {
	case s.EnvironmentID == awsEnvironment:
		id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
		l.identity = append(l.identity, id, secret, os.Getenv("AWS_SESSION_TOKEN"))
		if id == "" || secret == "" {
			// The library then uses the instance's role, which can change at any time. So nothing is cached.
			l.identity = nil
		}
	case s.File == "" && s.URL != "" && hasAuthorization(s.Headers):
		// As in GitHub Actions, the header identifies the caller. So the URL is requested only on a cache miss.
	default:
		if subject, err = c.subjectToken(ctx); err != nil {
			return login{}, err
		}
		l.identity = append(l.identity, subject)
	}
	l.fetch = func(ctx context.Context) (credential.Credential, error) {
		return c.federate(ctx, l.who, from, subject)
	}
	return l, nil
}

func hasAuthorization(headers map[string]string) bool {
	for name := range headers {
		if strings.EqualFold(name, "Authorization") {
			return true
		}
	}
	return false
}

// federate exchanges the subject token at Google's STS. It gets the subject token first if subject is empty.
func (c *credentials) federate(
	ctx context.Context, who string, from origin, subject string,
) (_ credential.Credential, err error) {
	fromAWS, asked := c.Subject.EnvironmentID == awsEnvironment, scopes
	if c.ImpersonationURL != "" {
		asked = []string{scopeCloudPlatform}
	}
	if subject == "" && !fromAWS {
		if subject, err = c.subjectToken(ctx); err != nil {
			return credential.Credential{}, err
		}
	}
	return exchange{
		who: who,
		hint: "check that the subject token is current, and the pool provider's issuer, audience " +
			"and attribute condition",
		invalid: malformed(
			from,
			`has a "workforce_pool_user_project" outside a workforce pool, or lacks the addresses `+
				`of AWS's metadata service`,
		),
		token: func(ctx context.Context) (*oauth2.Token, error) {
			if fromAWS {
				return c.token(ctx, asked)
			}
			tokens, err := externalaccount.NewTokenSource(ctx, externalaccount.Config{
				Audience: c.Audience, SubjectTokenType: c.SubjectTokenType, TokenURL: c.TokenURL, Scopes: asked,
				ClientID: c.ClientID, ClientSecret: c.ClientSecret, WorkforcePoolUserProject: c.UserProject,
				SubjectTokenSupplier: fixedSubject(subject),
			})
			if err != nil {
				return nil, err
			}
			return tokens.Token()
		},
	}.run(ctx)
}

func (c *credentials) subjectToken(ctx context.Context) (token string, err error) {
	switch s := c.Subject; {
	case s.File != "":
		token, err = subjectFromFile(s)
	case s.URL != "":
		token, err = subjectFromURL(ctx, s)
	default:
		token, err = c.subjectFromProgram(ctx)
	}
	redact.Add(token)
	return token, err
}

func subjectFromFile(s *externalaccount.CredentialSource) (string, error) {
	data, err := host.ReadSecret("the subject token file "+s.File, s.File)
	if err != nil {
		return "", err
	}
	token := extractSubject(host.CleanText(data), s.Format)
	if token == "" {
		return "", credential.Errorf(credential.Malformed,
			"the subject token file %s is empty, or not in the configured format", s.File).
			WithHint("check the program that writes the file")
	}
	return token, nil
}

func subjectFromURL(ctx context.Context, s *externalaccount.CredentialSource) (string, error) {
	answer, err := web.Send(ctx, web.DefaultClient(), web.Request{URL: s.URL, Header: s.Headers})
	switch {
	case err != nil:
		return "", err
	case answer.Status == http.StatusUnauthorized || answer.Status == http.StatusForbidden:
		return "", credential.Errorf(credential.Denied, "%s refused to issue a subject token (HTTP %d)", answer.Host,
			answer.Status).
			WithHint("a CI job's configuration lasts only as long as the job; " +
				"in GitHub Actions it needs the id-token: write permission")
	case answer.Status != http.StatusOK:
		return "", answer.Unexpected()
	}
	token := extractSubject(answer.Body, s.Format)
	if token == "" || token[0] == '<' {
		return "", fmt.Errorf("no subject token in the configured format: %w", answer.Unexpected())
	}
	return token, nil
}

// extractSubject returns "" if data holds no token.
func extractSubject(data []byte, format externalaccount.Format) string {
	token := string(data)
	if format.Type == "json" {
		var fields map[string]json.RawMessage
		token = ""
		if json.Unmarshal(data, &fields) != nil || json.Unmarshal(fields[format.SubjectTokenFieldName], &token) != nil {
			return ""
		}
	}
	return strings.TrimSpace(token)
}
