// Package convert moves a kubeconfig's users from other exec plugins to kubetoken.
package convert

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/kubeconfig/edit"
	"github.com/kubetoken/kubetoken/internal/source"
)

const (
	retiredVersion = "client.authentication.k8s.io/v1alpha1"
	installHint    = "Install kubetoken, and put it on PATH."
)

// Converter holds what a conversion must know of the machine.
type Converter struct {
	// Command is how a converted user runs kubetoken.
	Command string
	// Getenv reads the environment in which the kubeconfig is assumed to be used.
	Getenv func(string) string
	// Check says why kubetoken would refuse these arguments in its own syntax.
	// partial is true if the cluster's extension may supply more of them.
	Check func(args []string, partial bool) error
}

// Result is one file's conversion.
type Result struct {
	// Data is the new file. If no user was moved, it is the old file.
	Data  []byte
	Moved []Moved
	Left  []Left
}

// Moved is a user that now runs kubetoken.
type Moved struct {
	edit.User
	To clientcmdapi.ExecConfig
	// KeptArgs means that only the command changed, for the reason that compat.Translation.KeepArgs gives.
	KeptArgs bool
}

// Left is a user that goes on running another plugin.
type Left struct {
	edit.User
	Why error
}

// Convert changes nothing on disk.
func (c Converter) Convert(data []byte) (Result, error) {
	document, err := edit.Parse(data)
	if err != nil {
		return Result{}, err
	}
	var result Result
	execs := map[string]clientcmdapi.ExecConfig{}
	for _, user := range document.Users() {
		switch {
		case user.Exec == nil && user.AuthProvider != nil:
			result.Left = append(result.Left, Left{user, authProviderReason(user.AuthProvider.Name)})
		case user.Exec == nil || (c.runsKubetoken(*user.Exec) && !halfMoved(*user.Exec)):
		default:
			if moved, err := c.move(user); err != nil {
				result.Left = append(result.Left, Left{user, err})
			} else {
				execs[user.Name] = moved.To
				result.Moved = append(result.Moved, moved)
			}
		}
	}
	document.SetExecs(execs)
	result.Data, err = document.Bytes()
	return result, err
}

func (c Converter) runsKubetoken(exec clientcmdapi.ExecConfig) bool {
	return exec.Command == c.Command || compat.Program(exec.Command) == "kubetoken"
}

// halfMoved reports whether someone changed only the command of a GKE user, which is not enough.
func halfMoved(exec clientcmdapi.ExecConfig) bool {
	_, err := compat.Translate("kubetoken", exec.Args, func(string) string { return "" })
	return errors.Is(err, compat.ErrNotPeer) && compat.MayBeGKEPlugin(exec.Args)
}

func (c Converter) move(user edit.User) (Moved, error) {
	from := *user.Exec
	if c.runsKubetoken(from) {
		// gcloud writes both the install hint and the name's prefix.
		if !strings.Contains(from.InstallHint, compat.GKEPlugin) && !strings.HasPrefix(user.Name, "gke_") {
			return Moved{},
				fmt.Errorf("its arguments name no source; if it ran %s, put that command back and convert again",
					compat.GKEPlugin)
		}
		from.Command = compat.GKEPlugin
	}
	if from.Command == "" {
		return Moved{}, errors.New("its exec needs a command")
	}
	if isShellLine(from.Command) {
		return Moved{}, errors.New("its command holds variables or arguments, and no shell runs it; " +
			"move them to env and args, and convert again")
	}
	here, err := compat.Translate(from.Command, from.Args, overlay(from.Env, c.Getenv))
	if errors.Is(err, compat.ErrNotPeer) {
		return Moved{}, fmt.Errorf("what it runs with %s is %w", programName(from.Command), err)
	}
	if err != nil {
		return Moved{}, err
	}
	if err := c.Check(here.Args, from.ProvideClusterInfo); err != nil {
		return Moved{}, fmt.Errorf("kubetoken %s would refuse it: %w", here.Args[0], err)
	}

	// This shell's variables never reach the file. If they make a difference,
	// the old plugin's arguments stay, and are translated on every call.
	alone, err := compat.Translate(from.Command, from.Args, overlay(from.Env, func(string) string { return "" }))
	moved := Moved{User: user, To: from}
	moved.KeptArgs = err != nil || here.KeepArgs || alone.KeepArgs || !slices.Equal(alone.Args, here.Args)
	if !moved.KeptArgs {
		moved.To.Args, moved.To.Env = alone.Args, slices.Clone(from.Env)
		for _, name := range alone.Ignored {
			moved.To.Env = append(moved.To.Env, clientcmdapi.ExecEnvVar{Name: name})
		}
	}
	moved.To.Command = c.commandInPlaceOf(user.Exec.Command)
	if from.APIVersion == retiredVersion {
		moved.To.APIVersion = source.ExecV1beta1
	}
	if from.InstallHint != "" {
		moved.To.InstallHint = installHint
	}
	return moved, nil
}

// overlay looks in a user's env first, where the last entry of a name wins, as it does for kubectl.
func overlay(env []clientcmdapi.ExecEnvVar, getenv func(string) string) func(string) string {
	return func(name string) string {
		for _, variable := range slices.Backward(env) {
			if variable.Name == name {
				return variable.Value
			}
		}
		return getenv(name)
	}
}

func authProviderReason(name string) error {
	if cloud := map[string]string{"azure": "aks", "gcp": "gke"}[name]; cloud != "" {
		return fmt.Errorf("kubectl has dropped the %s auth-provider; "+
			"`kubetoken kubeconfig %s --merge` writes a new entry", name, cloud)
	}
	return fmt.Errorf("it uses the %q auth-provider, not an exec plugin", name)
}
