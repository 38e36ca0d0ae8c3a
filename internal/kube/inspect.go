package kube

import (
	"context"
	"encoding/json"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Connect logs in as kubectl would, and returns a client that sends the credential, and the credential.
func (s *Session) Connect(ctx context.Context) (*http.Client, credential.Credential, error) {
	err := s.connect(ctx)
	return s.http, s.cred, err
}

// PluginCall is the command that gets a credential.
type PluginCall struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
	// Env holds NAME=VALUE, over the caller's own.
	Env []string `json:"env,omitempty"`
}

// ProxiedExtension is in a context that leads to a private proxy, and holds the equivalent PluginCall.
const ProxiedExtension = "kubetoken/proxied"

// Extension returns the call as a context's ProxiedExtension.
func (c PluginCall) Extension() (runtime.Object, error) {
	raw, err := json.Marshal(c)
	return &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON}, err
}

// Plugin returns the user's own call, or the one behind the proxy that the context leads to. It is nil for neither.
func (s *Session) Plugin() (call *PluginCall, proxied bool) {
	if extension, ok := s.entries.extensions[ProxiedExtension].(*runtime.Unknown); ok && s.plugin == nil {
		if json.Unmarshal(extension.Raw, &call) != nil {
			return nil, true
		}
		return call, true
	}
	if s.plugin == nil {
		return nil, false
	}
	env, err := s.plugin.environment(false)
	if err != nil {
		return nil, false
	}
	return &PluginCall{Command: s.plugin.Command, Args: s.plugin.Args, Env: env}, false
}

// SameServer reports whether two URLs are one server's.
func SameServer(a, b string) bool { return canonical(a) != "" && canonical(a) == canonical(b) }
