package provider

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/mint"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// words maps flags, which the sources' messages speak of, to what a user of the provider can set.
type words map[string]string

// attributeWords puts prefix before the names of the call's own flags.
func attributeWords(call *mint.Call, prefix string) words {
	w := words{
		"--timeout": "timeout", "--cluster-proxy": "cluster_proxy",
		"--debug": "KUBETOKEN_DEBUG=true and TF_LOG=debug",
	}
	call.Own.VisitAll(func(flag *pflag.Flag) { w["--"+flag.Name] = prefix + block.Attribute(flag.Name) })
	return w
}

// reword renames the options in err.
func (w words) reword(err error) error {
	return request.Names(w).Error(err)
}

func (w words) text(text string) string { return w.reword(errors.New(text)).Error() }

// summary and detail are a diagnostic's two parts.
func summary(err error) string { return "kubetoken: " + redact.String(err.Error()) }

func detail(err error) string { return redact.String(credential.HintOf(err)) }

// withAdvice adds to err's hint.
func withAdvice(err error, advice string) error {
	if hint := credential.HintOf(err); hint != "" {
		advice = hint + "; " + advice
	}
	return &credential.Error{Kind: credential.KindOf(err), Err: err, Hint: advice}
}
