package gardener_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
	"github.com/kubetoken/kubetoken/pkg/credential"
	"github.com/kubetoken/kubetoken/pkg/providers/gardener"
)

func (s *scene) find() source.Found {
	s.t.Helper()
	shoot, err := gardener.New(gardener.Options{
		Shoot: "prod", Project: standin.Project, Kubeconfig: s.Env["KUBECONFIG"],
	})
	testkit.Must(s.t, err)
	found, err := source.Find(s.t.Context(), shoot)
	testkit.Must(s.t, err)
	return found
}

func TestAStuckShootGetsItsCertificateAndIsStillWaitedFor(t *testing.T) {
	s := newScene(t)
	for _, c := range []struct {
		operation, state   string
		wanted, hibernated bool
		unfinished         string
	}{
		{"", "", false, false, "is still being created"},
		{"Create", "Processing", false, false, "is still being created"},
		{"Create", "Error", false, false, "is still being created"},
		{"Create", "Failed", false, false, "could not be created"},
		{"Reconcile", "Processing", true, false, "is going into hibernation"},
		{"Reconcile", "Failed", true, false, "could not be hibernated"},
		{"Reconcile", "Error", false, true, "is waking up"},
		{"Reconcile", "Failed", false, true, "could not be woken"},
		{"Migrate", "Succeeded", false, false, "is moving to another seed"},
		{"Restore", "Failed", false, false, "could not be moved"},
		{"Create", "Succeeded", false, false, ""},
		{"Restore", "Succeeded", false, false, ""},
		{"Reconcile", "Failed", false, false, ""},
		{"Delete", "Processing", true, true, ""},
	} {
		s.garden.Edit("prod", func(shoot *standin.Shoot) {
			shoot.Operation, shoot.OperationState = c.operation, c.state
			shoot.HibernationWanted, shoot.Hibernated = c.wanted, c.hibernated
		})
		s.requireHolder(s.mint("--no-cache"), "ann", "admins")
		s.generate("--no-cache").Exit(0, server)
		if c.state == "Failed" && c.unfinished != "" {
			s.Kubetoken(append([]string{"wait"}, s.args...)...).Exit(14, c.unfinished).Hides("gave up")
		}
		err := s.find().Unfinished
		if c.unfinished == "" && err == nil {
			continue
		}
		if c.unfinished == "" || credential.KindOf(err) != credential.NotReady ||
			!strings.Contains(err.Error(), c.unfinished) || source.IsFinal(err) != (c.state == "Failed") {
			t.Errorf("%+v: got %v, final: %t", c, err, source.IsFinal(err))
		}
	}
}

func TestShootsThatGetNoCertificate(t *testing.T) {
	s := newScene(t)
	s.mint("--shoot", "absent").Exit(13, "shoot "+standin.Namespace+"/absent does not exist")
	s.mint("--project", "absent").Exit(13, "project absent does not exist")
	s.garden.Edit("prod", func(shoot *standin.Shoot) { shoot.HibernationWanted, shoot.Hibernated = true, true })
	s.mint().Exit(14, "is hibernated", "spec.hibernation.enabled")
	s.generate().Exit(14, "is hibernated")
	s.garden.Edit("prod", func(shoot *standin.Shoot) {
		shoot.HibernationWanted, shoot.Hibernated, shoot.Addresses = false, false, nil
		shoot.Operation, shoot.OperationState = "Create", "Failed"
	})
	s.mint().Exit(14, "could not be created")

	s.garden.Forbid("ann", "shoots")
	s.garden.Publish("prod", server, s.ca)
	s.mint("--no-cache").OK()
	s.mint("--shoot", "absent").Exit(13)
	s.garden.Edit("prod", func(shoot *standin.Shoot) { shoot.ClientCA = nil })
	s.mint().Exit(14, "is still being created")
	s.garden.Edit("prod", func(shoot *standin.Shoot) { shoot.Addresses = shoot.Addresses[1:] })
	s.mint().Exit(14, "is still being created")
}

func TestFindGivesTheOtherAddressesAndTheGarden(t *testing.T) {
	s := newScene(t)
	s.garden.Edit("prod", func(shoot *standin.Shoot) {
		shoot.Addresses = append(shoot.Addresses, standin.Address{Name: "internal", URL: "https://internal.example"})
	})
	found := s.find()
	if found.Server != server || !slices.Equal(found.OtherAddresses, []string{"https://internal.example"}) ||
		found.Pins["context-server"] != s.garden.Server.URL {
		t.Errorf("got %+v", found)
	}
}
