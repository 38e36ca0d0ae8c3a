package gardener

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
)

// place has the project as its Area where the flags name one, since only the garden knows its namespace.
func (o *Options) place() source.Place {
	located, area := *o, cmp.Or(o.Project, o.Namespace)
	// Without GardenConfig, variables would choose the list of gardens.
	if o.GardenConfig != "" {
		located, _ = o.withGarden()
	}
	place := located.management().Place(area)
	place.Name = o.Shoot
	return place
}

// list reports one project's shoots. A project's members are not allowed to list across projects.
func (o *Options) list(ctx context.Context, env source.Env, report func(source.Scope)) error {
	options := *o
	options.Logger = env.Logger
	shoots, err := newForAnyShoot(options)
	if err != nil {
		return err
	}
	c, err := shoots.open()
	if err != nil {
		return err
	}
	defer c.garden.Close()
	scope := source.Scope{Name: "namespace " + c.Namespace, Account: c.garden.Account(), Area: c.Namespace}
	if c.Project != "" {
		scope.Name, scope.Area = "project "+c.Project, c.Project
	}
	scope.Clusters, scope.Err = c.listShoots(ctx)
	report(scope)
	return nil
}

func (c *call) listShoots(ctx context.Context) ([]source.Listed, error) {
	namespace, err := c.namespace(ctx)
	if err != nil {
		return nil, err
	}
	request := c.shoot(namespace)
	request.Kind = "ShootList"
	states, err := kube.List[shootState](ctx, c.garden, request)
	var shoots []source.Listed
	for _, state := range states {
		request.Name = state.Metadata.Name
		flags := c.garden.Pins()
		flags["shoot"], flags["namespace"] = request.Name, c.Namespace
		shoots = append(shoots, source.Listed{
			Name: request.Name, Account: cmp.Or(c.Project, namespace), Location: state.Spec.Region,
			State: state.summary(), Version: state.Spec.Kubernetes.Version,
			Flags: flags, Unusable: state.unusable(request),
		})
	}
	return shoots, err
}

func (s *shootState) summary() string {
	if s.hibernated() {
		return "Hibernated"
	}
	last := s.Status.LastOperation
	return cmp.Or(strings.TrimSpace(fmt.Sprint(last.Type, " ", last.State)), "Pending")
}

// unusable is the error that a lookup would give, where the shoot shows it.
func (s *shootState) unusable(shoot kube.Request) error {
	switch {
	case s.hibernated():
		return notReady(shoot, "is hibernated", wakeHint)
	case len(s.Status.Addresses) == 0:
		return s.unfinished(shoot)
	}
	return nil
}
