package gardener

import (
	"context"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	waitHint = "try again later, or run `kubetoken wait` with the same flags"
	wakeHint = "wake it by setting its spec.hibernation.enabled to false"
)

type shootState struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Region     string `json:"region"`
		Kubernetes struct {
			Version string `json:"version"`
		} `json:"kubernetes"`
		Hibernation struct {
			Enabled bool `json:"enabled"`
		} `json:"hibernation"`
	} `json:"spec"`
	Status struct {
		Addresses     []struct{} `json:"advertisedAddresses"`
		Hibernated    bool       `json:"hibernated"`
		LastOperation struct {
			Type  string `json:"type"`
			State string `json:"state"`
		} `json:"lastOperation"`
	} `json:"status"`
}

// readState reads the shoot, because the garden issues certificates for a shoot in any state.
// It returns nil if the caller may not read the shoot.
func (c *call) readState(ctx context.Context, shoot kube.Request) (*shootState, error) {
	var state shootState
	err := kube.Do(ctx, c.garden, shoot, &state)
	if forbidden(err) {
		c.Logger.Debug("the shoot's state is not checked", "reason", err)
		return nil, nil
	}
	return &state, err
}

// hibernated is true once the API server is gone. Deletion wakes a shoot.
func (s *shootState) hibernated() bool {
	return s != nil && s.Spec.Hibernation.Enabled && s.Status.Hibernated && s.Status.LastOperation.Type != "Delete"
}

// unfinished says what Gardener has still to do, or is nil. The API server may be running anyway.
func (s *shootState) unfinished(shoot kube.Request) error {
	if s == nil {
		return nil
	}
	last, doing, done, hint := s.Status.LastOperation, "", "", waitHint
	switch {
	case last.Type == "Delete":
		return nil
	case last.Type == "" || last.Type == "Create" && last.State != "Succeeded":
		doing, done = "is still being created", "created"
	case last.Type == "Migrate" || last.Type == "Restore" && last.State != "Succeeded":
		doing, done = "is moving to another seed", "moved to another seed"
	case s.Spec.Hibernation.Enabled:
		doing, done, hint = "is going into hibernation", "hibernated", wakeHint
	case s.Status.Hibernated:
		doing, done = "is waking up from hibernation", "woken"
	default:
		return nil
	}
	// Gardener retries after an Error, and not after Failed.
	if last.State == "Failed" {
		return source.Final(notReady(shoot, "could not be "+done, "see its status.lastOperation in the garden"))
	}
	return notReady(shoot, doing, hint)
}

func notReady(shoot kube.Request, state, hint string) error {
	return credential.Errorf(credential.NotReady, "shoot %s/%s %s", shoot.Namespace, shoot.Name, state).
		WithHint("%s", hint)
}
