package request

import (
	"maps"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// HasTunnel reports whether ClusterProxy is a tunnel that kubetoken opens, and not a proxy that any client can use.
func (s Settings) HasTunnel() bool { return tunnel.Scheme(s.ClusterProxy) != "" }

// RouteOptions returns the names of the shared flags that say how the cluster is reached.
func RouteOptions() []string { return []string{"cluster-proxy", "ssh-key", "ssh-host-key"} }

// WithAbsoluteKeyFile returns a copy whose --ssh-key means the same file in any folder.
func (r Request) WithAbsoluteKeyFile() (_ Request, err error) {
	if r.SSHKeyFile != "" {
		r.SSHKeyFile, err = host.AbsPath(r.SSHKeyFile)
		r.given = maps.Clone(r.given)
		r.given["ssh-key"] = []string{r.SSHKeyFile}
	}
	return r, err
}

// checkRoute checks the options that say how the cluster is reached.
func (s Settings) checkRoute() (err error) {
	if s.HasTunnel() {
		_, err = tunnel.Parse(s.ClusterProxy)
	} else if _, notProxy := kube.ParseProxy(s.ClusterProxy); s.ClusterProxy != "" && notProxy != nil {
		err = credential.Errorf(credential.Usage,
			"--cluster-proxy must start with ssm://, ssh://, command:, http://, https:// or socks5://")
	}
	if err != nil {
		return source.About("cluster-proxy", err)
	}
	for _, option := range [][2]string{{"ssh-key", s.SSHKeyFile + s.SSHKey}, {"ssh-host-key", s.SSHHostKey}} {
		if option[1] != "" && tunnel.Scheme(s.ClusterProxy) != tunnel.SSH {
			return source.About(option[0], credential.Errorf(credential.Usage,
				"--%s does nothing unless --cluster-proxy starts with ssh://", option[0]))
		}
	}
	return source.About("ssh-host-key", tunnel.CheckHostKey(s.SSHHostKey))
}
