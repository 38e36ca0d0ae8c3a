package edit

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// checkResult refuses a result that is not a kubeconfig. It also refuses a new entry that replaces the context from
// which it gets its own credential: the plugin would call itself, and that credential would be lost.
func checkResult(path string, old, updated []byte) error {
	after, err := kubeconfig.Parse(updated)
	if err != nil {
		return err
	}
	for name, user := range after.AuthInfos {
		context := contextRead(user.Exec, path)
		if read := after.Contexts[context]; context == "" || read == nil || read.AuthInfo != name {
			continue
		}
		if before, err := kubeconfig.Parse(old); err != nil || !reflect.DeepEqual(before.AuthInfos[name], user) {
			return credential.Errorf(credential.Usage,
				"the entry %q would replace the context %q that it gets its credential from", name, context).
				WithHint("give it another name with --alias, or merge into another file")
		}
	}
	return nil
}

// contextRead returns the context of the file at path that a plugin is told to use, or "".
func contextRead(exec *clientcmdapi.ExecConfig, path string) string {
	if exec == nil {
		return ""
	}
	flag := slices.Index(exec.Args, "--context")
	if flag < 0 || flag+1 == len(exec.Args) {
		return ""
	}
	named := slices.Clone(exec.Args)
	for _, variable := range exec.Env {
		if variable.Name == "KUBECONFIG" {
			named = append(named, filepath.SplitList(variable.Value)...)
		}
	}
	if !slices.ContainsFunc(named, func(other string) bool { return filepath.IsAbs(other) && sameFile(path, other) }) {
		return ""
	}
	return exec.Args[flag+1]
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return a == b
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
