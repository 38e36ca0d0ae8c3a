package gcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
)

// The types of credentials in JSON.
const (
	typeServiceAccount = "service_account"
	typeUser           = "authorized_user"
	typeFederated      = "external_account"
	typeFederatedUser  = "external_account_authorized_user"
	typeImpersonated   = "impersonated_service_account"
)

const (
	publicUniverse = "googleapis.com"
	maxNesting     = 8
)

// credentials is Google's JSON format for all types of credentials. Each type uses some of the fields.
type credentials struct {
	Type           string `json:"type"`
	UniverseDomain string `json:"universe_domain"`
	TokenURI       string `json:"token_uri"`
	TokenURL       string `json:"token_url"`

	ClientEmail  string `json:"client_email"`
	PrivateKey   string `json:"private_key"`
	PrivateKeyID string `json:"private_key_id"`

	Account      string `json:"account"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	RefreshToken string `json:"refresh_token"`

	Audience         string                            `json:"audience"`
	SubjectTokenType string                            `json:"subject_token_type"`
	Subject          *externalaccount.CredentialSource `json:"credential_source"`
	UserProject      string                            `json:"workforce_pool_user_project"`

	ImpersonationURL string `json:"service_account_impersonation_url"`
	Impersonation    struct {
		Seconds int `json:"token_lifetime_seconds"`
	} `json:"service_account_impersonation"`
	Delegates []string     `json:"delegates"`
	Source    *credentials `json:"source_credentials"`
}

// parseCredentials returns errors that complete a sentence after the file's name. They quote nothing from data.
func parseCredentials(data []byte) (*credentials, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("is empty")
	}
	var c credentials
	err := json.Unmarshal(data, &c)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("is not valid JSON (line %d)",
			1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")))
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return nil, fmt.Errorf("has the wrong kind of value in %q", mismatch.Field)
	}
	if err != nil {
		return nil, errors.New("is not a JSON object")
	}
	return &c, c.check(1)
}

func (c *credentials) check(depth int) error {
	redact.Add(c.PrivateKey, c.ClientSecret, c.RefreshToken)
	if cmp.Or(c.UniverseDomain, publicUniverse) != publicUniverse {
		return errors.New(`has a "universe_domain" other than ` + publicUniverse + ", which is not supported")
	}
	if err := cmp.Or(checkURLField("token_uri", &c.TokenURI), checkURLField("token_url", &c.TokenURL),
		checkURLField("service_account_impersonation_url", &c.ImpersonationURL)); err != nil {
		return err
	}
	switch c.Type {
	case typeServiceAccount:
		if c.ClientEmail != "" && !isAccount(c.ClientEmail) {
			return errors.New(`has a "client_email" that is not an email address`)
		}
		return cmp.Or(requireField("client_email", c.ClientEmail), requireField("private_key", c.PrivateKey))
	case typeUser, typeFederatedUser:
		return cmp.Or(requireField("client_id", c.ClientID), requireField("refresh_token", c.RefreshToken))
	case typeFederated:
		return cmp.Or(requireField("audience", c.Audience), requireField("subject_token_type", c.SubjectTokenType),
			checkSubject(c.Subject))
	case typeImpersonated:
		if c.Source == nil {
			return errors.New(`has no "source_credentials"`)
		}
		if depth == maxNesting {
			return fmt.Errorf(`nests "source_credentials" past the limit of %d`, maxNesting)
		}
		return cmp.Or(requireField("service_account_impersonation_url", c.ImpersonationURL),
			c.Source.check(depth+1))
	case "":
		return errors.New(`has no "type"`)
	}
	return fmt.Errorf(`has a "type" other than %s, %s, %s, %s and %s`, typeServiceAccount, typeUser, typeFederated,
		typeFederatedUser, typeImpersonated)
}

func requireField(name, value string) error {
	if value == "" {
		return fmt.Errorf("has no %q", name)
	}
	return nil
}

// checkURLField also trims the field.
func checkURLField(name string, value *string) error {
	*value = strings.TrimSpace(*value)
	if _, err := web.ParseEndpoint(name, *value); err != nil && *value != "" {
		return fmt.Errorf("has a %q that is not an https:// URL", name)
	}
	return nil
}
