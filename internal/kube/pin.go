package kube

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ServerFlag pins a context to its server, since another cluster may come to have the context's name.
const ServerFlag = "context-server"

// Call is how a kubeconfig's user would run the source that is being pinned.
type Call struct{ Source, Flag, Value string }

// Pin returns the files, context and server that the options lead to now, and
// that context's namespace. Without them, a generated context would lead back
// to itself as soon as it became current.
func (o Options) Pin(self Call) (pins source.Pins, namespace string, err error) {
	pins = source.Pins{Flags: map[string]string{}, Env: map[string]string{}}
	if o.InCluster {
		return pins, "", nil
	}
	chosen, err := o.load()
	// A file that does not exist yet may be written before the first use.
	if errors.Is(err, ErrNoKubeconfig) && o.Kubeconfig+o.Context != "" {
		if o.Server == "" {
			pins.Missing = ServerFlag
		}
		paths, err := kubeconfig.Paths(o.Kubeconfig)
		pinFiles(pins, paths)
		return pins, "", err
	}
	if err != nil {
		return pins, "", err
	}
	if o.Context == "" && chosen.user.Exec != nil && self.matches(chosen.user.Exec.Args) {
		return pins, "", loopError(chosen)
	}
	pinFiles(pins, chosen.files)
	pins.Flags["context"] = chosen.context
	pins.Flags[ServerFlag], _ = serverURL(chosen.cluster.Server)
	return pins, chosen.namespace, nil
}

func pinFiles(pins source.Pins, paths []string) {
	if len(paths) == 1 {
		pins.Flags["kubeconfig"] = paths[0]
	} else {
		pins.Env["KUBECONFIG"] = strings.Join(paths, string(os.PathListSeparator))
	}
}

// checkServer refuses a context that now leads to another server than the pinned one.
func (o Options) checkServer(chosen *entries) error {
	pinned, actual := canonical(o.Server), canonical(chosen.cluster.Server)
	// A server that is no URL is reported when the entries are read.
	if pinned == "" || actual == "" || pinned == actual {
		return nil
	}
	return credential.Errorf(credential.Usage, "%s leads to %s, and --%s pins it to %s",
		chosen.name, actual, ServerFlag, pinned).
		WithHint("restore that context or, if its cluster has moved, change the flag or generate this entry again")
}

func (c Call) matches(args []string) bool {
	flag := slices.Index(args, c.Flag)
	return slices.Index(args, c.Source) == 0 &&
		(slices.Contains(args, c.Flag+"="+c.Value) || (flag > 0 && slices.Index(args[flag+1:], c.Value) == 0))
}

func loopError(chosen *entries) error {
	return credential.Errorf(credential.Usage, "%s leads back to this same call", chosen.name).
		WithHint("name the context that holds the credentials with --context, or use another kubeconfig")
}
