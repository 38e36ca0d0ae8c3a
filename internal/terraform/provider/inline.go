package provider

import (
	"context"
	"errors"
	"net/url"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// inlineName is the name of the inline source, and of its first option.
const inlineName = "kubeconfig"

// inlineSource is a cluster whose address and credential are in the configuration. Only the provider's
// worker registers it: its options are secrets, which must not be a command's arguments.
func inlineSource() source.Definition {
	return source.Definition{Name: inlineName, Declare: func(set *source.OptionSet) source.Binding {
		var in inline
		set.String(
			&in.kubeconfig,
			inlineName,
			"a kubeconfig's text, with an inline token or certificate",
			source.Secret,
		)
		set.String(&in.host, "host", "the API server's address")
		set.String(&in.ca, "cluster-ca-certificate", "the API server's CA, in PEM", source.Secret)
		set.String(&in.token, "token", "a bearer token", source.Secret)
		set.String(&in.certificate, "client-certificate", "a client certificate, in PEM", source.Secret)
		set.String(&in.key, "client-key", "the client certificate's key, in PEM", source.Secret)
		return source.Binding{Label: in.label, New: func(source.Env) (credential.Source, error) {
			src, err := in.open()
			if err != nil && in.kubeconfig != "" {
				err = source.About(inlineName, err)
			}
			return src, err
		}}
	}}
}

type inline struct{ kubeconfig, host, ca, token, certificate, key string }

func (in *inline) parse() (*kubeconfig.Untrusted, error) {
	if in.kubeconfig != "" {
		if path := in.kubeconfig; !strings.ContainsAny(path, "\n{") && !strings.Contains(path, ": ") {
			return nil, credential.Errorf(credential.Malformed, "--kubeconfig is not a kubeconfig's text").
				WithHint("for base64, use base64decode(); for a path, use file = { path = ... }")
		}
		return kubeconfig.ParseUntrusted([]byte(in.kubeconfig))
	}
	if _, ok := kubeconfig.ServerURL(in.host); !ok {
		return nil, source.About("host",
			credential.Errorf(credential.Usage, "--host must be a host name or an https:// URL"))
	}
	for _, field := range [][2]string{
		{"cluster-ca-certificate", in.ca}, {"client-certificate", in.certificate}, {"client-key", in.key},
	} {
		if name, value := field[0], field[1]; value != "" && !strings.Contains(value, "-----BEGIN ") {
			return nil, source.About(name, credential.Errorf(credential.Malformed, "--%s is not PEM", name).
				WithHint("if it is base64, put base64decode() around it"))
		}
	}
	if in.token+in.certificate+in.key == "" {
		return nil, source.About("host", credential.Errorf(credential.Usage,
			"--host needs --token, or --client-certificate and --client-key"))
	}
	return kubeconfig.SingleUntrusted(
		clientcmdapi.Cluster{Server: in.host, CertificateAuthorityData: []byte(in.ca)},
		clientcmdapi.AuthInfo{
			Token: in.token, ClientCertificateData: []byte(in.certificate), ClientKeyData: []byte(in.key),
		},
	), nil
}

// open lets an expired credential pass, so that the plan which renews it can be made.
func (in *inline) open() (credential.Source, error) {
	config, err := in.parse()
	if err != nil {
		return nil, err
	}
	if _, err := config.Cluster(""); errors.Is(err, kubeconfig.ErrProxy) {
		return nil, proxy.WithHint(err, "Remove the proxy from the kubeconfig, and set --cluster-proxy")
	} else if err != nil {
		return nil, err
	}
	if _, err := config.Credential(""); errors.Is(err, kubeconfig.ErrRefused) {
		return nil, proxy.WithHint(
			err,
			"You can also name the cluster by its source, or the kubeconfig by file = { path = ... }",
		)
	} else if credential.KindOf(err) == credential.Malformed {
		return nil, err
	}
	return inlineCluster{config}, nil
}

func (in *inline) label() string {
	config, err := in.parse()
	if err != nil {
		return ""
	}
	cluster, _ := config.Cluster("")
	server, err := url.Parse(cluster.Server)
	if err != nil {
		return ""
	}
	return "for " + server.Host
}

type inlineCluster struct{ config *kubeconfig.Untrusted }

func (c inlineCluster) Cluster(context.Context) (credential.Cluster, error) {
	return c.config.Cluster("")
}

func (c inlineCluster) Credential(context.Context) (credential.Credential, error) {
	return c.config.Credential("")
}
