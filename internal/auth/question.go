package auth

import (
	"time"

	"github.com/kubetoken/kubetoken/internal/awsconfig"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

type questionKind string

const (
	// askOpen only has the source check its options.
	askOpen        questionKind = "open"
	askPins        questionKind = "pins"
	askMissingPins questionKind = "missing pins"
	askCredential  questionKind = "credential"
	askCluster     questionKind = "cluster"
	askIdentity    questionKind = "identity"
	askExplanation questionKind = "explanation"
	// askAWS is for a tunnel in the same process. askConnection is answered by the tunnel, not by the source.
	askAWS        questionKind = "aws"
	askConnection questionKind = "connection"
)

// question is one thing to ask of a source. Each field is for one kind of question, apart from Defaults.
type question struct {
	Kind questionKind
	// Defaults keep the answer to the cluster that the request meant at first. See Description.
	Defaults request.RawStrings

	// Rejected is when a credential that the cluster refused was handed out. RejectionSeen is false for a guess.
	Rejected      time.Time
	RejectionSeen bool
	Credential    credential.Credential
	Refusal       source.Refusal
	Address       string
}

// answer has the field that the question asked for.
type answer struct {
	// Cluster is the short name, for any question.
	Cluster string
	// Defaults are the ones that were in effect, for a question that brought none.
	Defaults request.RawStrings

	Pins        source.Pins
	Credential  credential.Credential
	Found       source.Found
	Target      kube.Target
	Identity    source.Identity
	Explanation source.Explanation
	AWS         awsconfig.Provider `json:"-"`
}
