package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// chainVariable lists the plugins that are waiting for this process.
	chainVariable = "KUBETOKEN_CHAIN"
	longestChain  = 8

	execExtension = "client.authentication.k8s.io/exec"
)

// plugin is a user's exec section.
type plugin struct {
	clientcmdapi.ExecConfig
	// id is a digest of the plugin's settings and its cluster.
	id string
	// cluster is nil without provideClusterInfo.
	cluster *clientauth.Cluster
}

func newPlugin(chosen *entries, cluster credential.Cluster) (*plugin, error) {
	p := &plugin{ExecConfig: *chosen.user.Exec}
	if p.APIVersion != source.ExecV1 && p.APIVersion != source.ExecV1beta1 {
		return nil, malformed("its user's exec has an apiVersion that is not supported").
			WithHint("use %s or %s", source.ExecV1beta1, source.ExecV1)
	}
	var config runtime.RawExtension
	if p.ProvideClusterInfo {
		if extension, ok := chosen.cluster.Extensions[execExtension].(*runtime.Unknown); ok {
			config.Raw = extension.Raw
		}
		p.cluster = &clientauth.Cluster{
			Server: chosen.cluster.Server, TLSServerName: cluster.TLSServerName, ProxyURL: cluster.ProxyURL,
			InsecureSkipTLSVerify:    cluster.InsecureSkipTLSVerify,
			CertificateAuthorityData: cluster.CertificateAuthority,
			DisableCompression:       chosen.cluster.DisableCompression, Config: config,
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", cluster.Server, p.Command, p.Args, p.Env, config.Raw))
	p.id = hex.EncodeToString(sum[:16])
	return p, nil
}

func chain() []string { return strings.Fields(os.Getenv(chainVariable)) }

// loops reports whether this process was started by the same plugin that it is about to run.
func (p *plugin) loops() bool {
	return slices.Contains(chain(), p.id) || len(chain()) >= longestChain
}

func (p *plugin) environment(interactive bool) ([]string, error) {
	// v1beta1 has the same fields.
	info, err := json.Marshal(clientauth.ExecCredential{
		TypeMeta: metav1.TypeMeta{Kind: source.ExecKind, APIVersion: p.APIVersion},
		Spec:     clientauth.ExecCredentialSpec{Cluster: p.cluster, Interactive: interactive},
	})
	var environment []string
	for _, variable := range p.Env {
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	return append(environment, source.ExecInfoVariable+"="+string(info),
		chainVariable+"="+strings.Join(append(chain(), p.id), " ")), err
}

// redactSettings covers a plugin that repeats its own arguments or variables when it fails.
func (p *plugin) redactSettings() {
	for _, variable := range p.Env {
		if redact.SecretName(variable.Name) {
			redact.Add(variable.Value)
		}
	}
	for i, arg := range p.Args {
		flag, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(p.Args) {
			value = p.Args[i+1]
		}
		if strings.HasPrefix(flag, "-") && redact.SecretName(strings.ReplaceAll(flag, "-", "_")) {
			redact.Add(value)
		}
	}
}

// name is for messages. People put whole command lines, secrets included, into a command.
func (p *plugin) name() string { return redact.Program(p.Command) }

func (p *plugin) run(ctx context.Context, log *slog.Logger) (credential.Credential, error) {
	terminal := credential.TerminalFrom(ctx)
	interactive := terminal != nil && p.InteractiveMode != clientcmdapi.NeverExecInteractiveMode &&
		term.IsTerminal(int(os.Stdin.Fd()))
	if p.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode && !interactive {
		return credential.Credential{}, credential.Errorf(credential.LoginRequired,
			"its plugin %s always needs a terminal, and there is none", p.name()).
			WithHint("run this from a terminal, or set that user's interactiveMode to IfAvailable")
	}
	p.redactSettings()
	env, err := p.environment(interactive)
	if err != nil {
		return credential.Credential{}, err
	}
	stderr := &pluginStderr{terminal: terminal}
	log.Debug("running the context's plugin", "command", p.name(), "interactive", interactive)
	output, err := host.Command{
		Args: append([]string{p.Command}, p.Args...), Env: env, Interactive: interactive, Stderr: stderr,
		Name: "its plugin " + p.name(), InstallHint: strings.TrimSpace(p.InstallHint),
	}.Run(ctx)
	if stderr.told {
		callctx.RestartTimeout(ctx)
	}
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return p.decode(output.Stdout)
	case exited:
		return credential.Credential{}, stderr.failure(p.name(), exit.ExitCode())
	case errors.Is(err, host.ErrTooMuchOutput):
		return credential.Credential{}, malformed("%w", err)
	}
	return credential.Credential{}, fmt.Errorf("%w%s", err, stderr.summary())
}

func (p *plugin) decode(output []byte) (credential.Credential, error) {
	// A script may answer in YAML, which client-go takes too.
	version, cred, err := source.DecodeExecCredential(kubeconfig.ToJSON(output))
	redact.Add(cred.Token)
	switch {
	case err != nil:
		err = fmt.Errorf("%s: %w", p.name(), err)
	case version != p.APIVersion:
		err = malformed("its plugin %s did not answer in %s, which the kubeconfig asks for", p.name(), p.APIVersion)
	case cred.Token == "" && len(cred.ClientCertificate) == 0:
		err = credential.Errorf(credential.NoCredentials, "its plugin %s gave no token and no client certificate",
			p.name())
	default:
		err = kubeconfig.CheckToken(cred.Token)
	}
	if err != nil {
		return credential.Credential{}, err
	}
	return cred, nil
}
