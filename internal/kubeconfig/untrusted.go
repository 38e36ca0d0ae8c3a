package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// MaxUntrustedSize is the most that a Kubernetes Secret can hold.
const MaxUntrustedSize = 1 << 20

var (
	// ErrChooseContext is wrapped by errors that naming another context would fix.
	ErrChooseContext = errors.New("its contexts are")
	// ErrRefused is wrapped by the error for a user with fields other than an inline credential.
	ErrRefused = errors.New("only an inline token or client certificate is taken from it")
	// ErrEmpty is wrapped by the error for a document with no clusters and no users.
	ErrEmpty = errors.New("has no clusters and no users")
)

// Untrusted is an untrusted kubeconfig. Where its methods take a context's name, ""
// means the current context or, if none is current, the only one.
type Untrusted struct{ file *clientcmdapi.Config }

// ParseUntrusted reads YAML or JSON. Its errors are Malformed.
func ParseUntrusted(data []byte) (*Untrusted, error) {
	if len(data) > MaxUntrustedSize {
		return nil, malformed("the kubeconfig is larger than the limit of %d MiB", MaxUntrustedSize>>20)
	}
	file, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	if len(file.Clusters)+len(file.AuthInfos) == 0 {
		return nil, malformed("the kubeconfig %w", ErrEmpty)
	}
	return &Untrusted{file}, nil
}

// SingleUntrusted returns the Untrusted of one cluster and one user, for credentials kept in another shape.
func SingleUntrusted(cluster clientcmdapi.Cluster, user clientcmdapi.AuthInfo) *Untrusted {
	return &Untrusted{&clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"": &cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"": &user},
	}}
}

// Contexts returns the contexts' names in order.
func (c *Untrusted) Contexts() []string { return ContextNames(c.file) }

func (c *Untrusted) context(name string) (*clientcmdapi.Context, error) {
	wanted, names := cmp.Or(name, c.file.CurrentContext), c.Contexts()
	if context, ok := c.file.Contexts[wanted]; ok {
		return context, nil
	}
	switch {
	case name != "":
		return nil, credential.Errorf(credential.Usage, "the kubeconfig has no context %s; %w %s", redact.Quote(name),
			ErrChooseContext, cmp.Or(List(names...), "none"))
	case wanted == "" && len(names) == 1:
		return c.file.Contexts[names[0]], nil
	case len(names) > 0:
		return nil, malformed("none of the kubeconfig's contexts is current; %w %s", ErrChooseContext,
			List(names...))
	case len(c.file.Clusters) > 1 || len(c.file.AuthInfos) > 1:
		return nil, malformed("the kubeconfig has several clusters or users, and no context that pairs them")
	}
	return &clientcmdapi.Context{Cluster: onlyName(c.file.Clusters), AuthInfo: onlyName(c.file.AuthInfos)}, nil
}

func onlyName[T any](entries map[string]T) string {
	return strings.Join(slices.Collect(maps.Keys(entries)), "")
}

// Credential returns the context's token, client certificate or both. One that
// has expired is NoCredentials, and a user who has none yet is NotReady.
func (c *Untrusted) Credential(context string) (credential.Credential, error) {
	chosen, err := c.context(context)
	if err != nil {
		return credential.Credential{}, err
	}
	user, ok := c.file.AuthInfos[chosen.AuthInfo]
	if !ok && len(c.file.AuthInfos) > 0 {
		return credential.Credential{}, malformed("the kubeconfig's context names none of its users")
	}
	user = cmp.Or(user, &clientcmdapi.AuthInfo{})
	if fields := refusedFields(user); len(fields) > 0 {
		return credential.Credential{},
			malformed("the kubeconfig's user sets %s, which is refused: %w", strings.Join(fields, ", "), ErrRefused).
				WithHint("give the user only a token, or client-certificate-data and client-key-data")
	}
	return CheckCredential(user.Token, user.ClientCertificateData, user.ClientKeyData)
}

func refusedFields(user *clientcmdapi.AuthInfo) []string {
	return append(namesOf(map[string]bool{
		"exec":               user.Exec != nil,
		"auth-provider":      user.AuthProvider != nil,
		"tokenFile":          user.TokenFile != "",
		"client-certificate": user.ClientCertificate != "",
		"client-key":         user.ClientKey != "",
	}), UnsupportedFields(user)...)
}

// UnsupportedFields names the user's fields that an ExecCredential cannot hold. Dropping one changes the identity.
func UnsupportedFields(user *clientcmdapi.AuthInfo) []string {
	return namesOf(map[string]bool{
		"as":            user.Impersonate != "",
		"as-uid":        user.ImpersonateUID != "",
		"as-groups":     len(user.ImpersonateGroups) > 0,
		"as-user-extra": len(user.ImpersonateUserExtra) > 0,
		"username":      user.Username != "",
		"password":      user.Password != "",
	})
}

func namesOf(isSet map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(isSet)), func(name string) bool { return !isSet[name] })
}
