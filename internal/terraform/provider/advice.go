package provider

import (
	"strings"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

const applyResource = "`apply -target=kubetoken_cluster.NAME`"

func (s *settings) notKnown() error {
	advice := "give it a value that a plan knows, such as a variable, or let a kubetoken_cluster resource remember it"
	if s.viaResource {
		advice = "the kubetoken_cluster remembers nothing yet: run " + applyResource + " first"
	}
	return credential.Errorf(credential.Usage, "the cluster cannot be asked, because this plan does not know %s",
		strings.Join(s.unknown, ", ")).WithHint("%s", advice)
}

// explain puts a failure in the provider's words, and adds what only the block can tell.
func (s *settings) explain(err error) error {
	err = reworded{s.words.reword(err), err}
	if s.remembered {
		err = withAdvice(err, "this is what the kubetoken_cluster remembers; if that is out of date, run "+
			applyResource)
	}
	return err
}

// reworded has the first error's text, kind and hint, and keeps the original in its chain.
type reworded struct {
	error
	original error
}

func (r reworded) Unwrap() []error { return []error{r.error, r.original} }
