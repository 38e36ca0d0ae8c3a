package provider

import (
	"context"
	"os"
	"slices"
	"sync/atomic"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/mint"
	"github.com/kubetoken/kubetoken/internal/proxy"
)

func newBackend(s *settings) (proxy.Backend, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := child{mint.Child{
		Label: s.call.Label(), Command: []string{executable, answerCommand}, Timeout: s.timeout, Stderr: os.Stderr,
		Args: slices.Concat(s.call.Arguments(), s.sharedFlags), Env: slices.Concat(os.Environ(), s.env),
		Learned: new(atomic.Pointer[mint.Words]),
	}}
	return c, nil
}

// child also reports the cluster's other addresses, which cluster_endpoint may name.
type child struct{ mint.Child }

func (c child) Locate(ctx context.Context) (kube.Target, error) {
	answer, err := c.Ask(ctx, mint.Question{Locate: true})
	answer.Target.OtherAddresses = answer.OtherAddresses
	return answer.Target, err
}
