// Package check finds the faults that keep a configuration from reaching its cluster. It writes no fix.
//
// A value that the files and the environment do not determine is never a fault.
// No message quotes a value that could be a secret.
package check

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// Kind names a sort of fault. Programs match on it.
type Kind string

// The kinds of fault. docs/doctor.md explains each.
const (
	Syntax              Kind = "syntax"
	NoProvider          Kind = "no-provider"
	AliasNotSelected    Kind = "alias-not-selected"
	UnknownDuringPlan   Kind = "unknown-during-plan"
	KubeconfigFromState Kind = "kubeconfig-from-same-state"
	StaticToken         Kind = "static-token"
	EmptyCredential     Kind = "empty-credential"
	ExecDisabled        Kind = "exec-disabled"
	PlainHTTP           Kind = "plain-http"
	NotDecoded          Kind = "certificate-not-decoded"
	PathHoldsContent    Kind = "config-path-holds-content"
	ContextNotFound     Kind = "context-not-found"
	LoadsHomeKubeconfig Kind = "loads-home-kubeconfig"
	WrongSyntax         Kind = "wrong-syntax-for-version"
	RemovedArgument     Kind = "removed-argument"
	RemovedAPIVersion   Kind = "removed-api-version"
	CommandNotFound     Kind = "command-not-found"
	NotAPlugin          Kind = "not-a-plugin"
	BadArgument         Kind = "bad-argument"
	UnexpandedVariable  Kind = "unexpanded-variable"
	RoleNotAssumed      Kind = "role-not-assumed"
	ProfileNotPassed    Kind = "profile-not-passed"
	BrokerMismatch      Kind = "broker-mismatch"
	BrokerCA            Kind = "broker-ca"
	MissingDependency   Kind = "missing-dependency"
	ConnectionDeferred  Kind = "connection-deferred"
	ConnectionInOutput  Kind = "connection-through-output"
	ConnectionBypassed  Kind = "connection-bypassed"
	NotPinned           Kind = "cluster-not-pinned"
	SourceMismatch      Kind = "source-mismatch"
	WrongCluster        Kind = "wrong-cluster"
	KubeconfigUnusable  Kind = "kubeconfig-unusable"
	ConflictingSettings Kind = "conflicting-settings"
)

// Machine is the place where Terraform would run.
type Machine struct {
	Getenv func(name string) string
	// Finds reports whether a client could run the command.
	Finds func(command string) bool
	// Flags returns the flags of one of kubetoken's commands, or nil if there is no such command.
	Flags func(command string) []source.Option
	// Kubetoken is the command by which a fix runs kubetoken.
	Kubetoken  string
	BrokerAddr string
	// BrokerCA is where the broker keeps its CA file, and HasBrokerCA whether that is there.
	BrokerCA    string
	HasBrokerCA bool
	// UsesTerragrunt means that a folder without provider blocks may get them from a Terragrunt unit.
	UsesTerragrunt bool
}

// Home is the user's home folder.
func (m Machine) Home() string { return cmp.Or(m.Getenv("HOME"), m.Getenv("USERPROFILE")) }

// inPod reports whether an unconfigured provider would find a cluster here.
func (m Machine) inPod() bool { return m.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// Fault is one thing that is wrong.
type Fault struct {
	Kind    Kind
	At      hcl.Range
	Message string
	// Key is the same before and after an edit that leaves the fault in place.
	Key string

	// Value is the setting, argument or block at fault.
	Value config.Term
	// Wanted is what is missing: a source's option, or the cloud provider's block whose identity a call lacks.
	Wanted Setting
	// Step is set for a fault that only a person can fix, and says how.
	Step string
}

// Faults are those of one subject.
type Faults []Fault

// Has reports whether there is a fault of one of the kinds.
func (faults Faults) Has(kinds ...Kind) bool {
	return slices.ContainsFunc(faults, func(fault Fault) bool { return slices.Contains(kinds, fault.Kind) })
}

// Subject is a block that can have faults. Connection or Setup is set if the block is one of those.
type Subject struct {
	Faults     Faults
	At         config.Term
	Connection *Connection
	Setup      *Setup

	name string
}

// add returns the new fault, so that the caller can set its other fields.
func (s *Subject) add(kind Kind, at config.Term, format string, args ...any) *Fault {
	s.Faults = append(s.Faults, Fault{
		Kind: kind, At: at.Whole, Message: fmt.Sprintf(format, args...), Key: s.name + " " + string(kind), Value: at,
	})
	return &s.Faults[len(s.Faults)-1]
}

// FaultsOf lists the faults of all subjects.
func FaultsOf(subjects []*Subject) (all Faults) {
	for _, s := range subjects {
		all = append(all, s.Faults...)
	}
	return all
}

type checker struct {
	*config.Config
	Machine
	subjects []*Subject
	// connections holds each provider configuration that connects to a cluster, used or not, and byName finds them.
	connections []*Connection
	byName      map[string]*Connection
	// writers are the resources that write a kubeconfig, or may.
	writers []writer
}

// Run returns the subjects that have faults. Advice that is not a fault goes to cfg.Notes.
func Run(cfg *config.Config, machine Machine) []*Subject {
	k := &checker{Config: cfg, Machine: machine, byName: map[string]*Connection{}}
	k.assignUsers()
	k.findWriters()
	for _, c := range k.connections {
		k.checkConnection(c)
		// A whole command line in command works nowhere, and may hold a secret, so it is a fault even unused.
		if len(c.Users) > 0 || (c.Faults.Has(CommandNotFound) && c.Call != nil && c.Call.Program == "") {
			k.subjects = append(k.subjects, c.Subject)
		} else if len(c.Faults) > 0 {
			k.Note("Nothing uses the provider %s (%s). Once something does, it has a fault: %s.", c.name,
				config.Place(c.Block.Whole), c.Faults[0].Kind)
		}
	}
	k.checkSetups()
	k.checkHelmBypasses()
	return slices.DeleteFunc(k.subjects, func(s *Subject) bool {
		// What seems to be missing may be in the file that could not be read.
		return len(s.Faults) == 0 || (cfg.Incomplete && (s.Connection == nil || s.Faults.Has(NoProvider)))
	})
}

// skip records that something at a place in the files is not checked.
func (k *checker) skip(what string, at config.Term, reason string) {
	k.Skip(what+" ("+config.Place(at.Whole)+")", reason)
}

// path is the file that a value names, if the files determine it.
func (k *checker) path(t config.Term) (string, bool) {
	if inner := t.ArgumentOf("pathexpand", "abspath"); !inner.Absent() {
		t = inner
	}
	text, known := t.KnownText()
	return k.expand(text), known && text != ""
}

func (k *checker) expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok {
		path = k.Home() + rest
	}
	path, _ = filepath.Abs(k.Path(path))
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isSpecialFile is true for a FIFO or a device, which doctor must not read.
func isSpecialFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func andMore(users []config.Term) string {
	if len(users) > 1 {
		return fmt.Sprintf("%s and %d more", users[0].Title(), len(users)-1)
	}
	return users[0].Title()
}
