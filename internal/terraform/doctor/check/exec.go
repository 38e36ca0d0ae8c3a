package check

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

func (k *checker) checkExec(c *Connection) {
	if c.Call.Command == "" || !c.Call.OtherArgs.Absent() {
		k.skip("the plugin of "+c.name, c.Call.At, "its command or args are computed")
	}
	version, supported := c.Call.At.Get("api_version"), []string{source.ExecV1beta1, source.ExecV1}
	if text, known := version.KnownText(); version.EndsWith("/v1alpha1") {
		c.add(RemovedAPIVersion, version,
			"Kubernetes 1.24 removed v1alpha1 of the exec plugin API, and current providers refuse it.")
	} else if known && !version.Absent() && !slices.Contains(supported, text) {
		c.addMisspelling(version, "There is no such api_version", text, supported)
	}
	if k.printsNoCredential(c.Call) {
		c.add(NotAPlugin, c.Call.At, "This command is not an exec plugin. It writes a kubeconfig, or prints a bare "+
			"token or another format, but the provider needs an ExecCredential on stdout.").Step = "Set command and " +
			"args to an exec plugin, such as kubetoken with one of its sources. Keep the old profile, role or account."
	} else if c.Call.Program == "kubetoken" && len(c.Call.Args) > 0 {
		k.checkFlags(c)
	}
	k.checkArguments(c)
	k.checkCommand(c)
}

func (k *checker) finds(command string) bool {
	if strings.ContainsAny(command, `/\`) {
		command, _ = filepath.Abs(k.Path(command))
	}
	return k.Finds(command)
}

// IsProgramName is false for a command that may be something else, such as a secret or a line that holds one.
func IsProgramName(command string) bool {
	const lower = "abcdefghijklmnopqrstuvwxyz"
	program := command[strings.LastIndexAny(command, `/\`)+1:]
	plainWord := len(program) <= 24 && strings.Trim(program, lower+"-_") == ""
	return strings.Trim(strings.ToLower(command), lower+`0123456789-_.~/\:`) == "" && program != "" &&
		(plainWord || slices.Contains([]string{".sh", ".py", ".ps1", ".exe", ".cmd", ".bat"}, filepath.Ext(program)))
}

func (k *checker) checkCommand(c *Connection) {
	at, command, name := c.Call.At.Get("command"), c.Call.Command, "The command"
	if IsProgramName(command) {
		name = command
	}
	switch {
	case command == "" || k.finds(command):
	case strings.Contains(command, " "):
		c.add(CommandNotFound, at, "command has several words. No shell splits them, so the provider looks for one "+
			"program with that whole name.").Step =
			"Put only the program in command, each further word in args, and variables in env."
	case strings.HasPrefix(command, "~"):
		c.add(CommandNotFound, at, "No shell expands the ~ in command, so the plugin cannot start.").Step =
			"Wrap the command in pathexpand()."
	case k.RunsRemotely():
		k.skip("the command", at, "runs are remote. The runners must have it")
	default:
		c.add(CommandNotFound, at, "%s is not on PATH or is not executable, so the plugin cannot start.", name)
	}
}

func isShell(command string) bool {
	return slices.Contains([]string{
		"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "env", "cmd", "pwsh", "powershell",
	}, compat.Program(command))
}

// printsNoCredential knows what some programs do with their arguments.
func (k *checker) printsNoCredential(c *Call) bool {
	// Look inside a shell that runs one plain command.
	if isShell(c.Program) && len(c.Args) == 2 && c.Args[0] == "-c" &&
		!strings.ContainsAny(c.Args[1], "\"'|;&$\\`<>(\n") {
		words := append(strings.Fields(c.Args[1]), "")
		c = &Call{Program: compat.Program(words[0]), Args: words[1:]}
	}
	has := func(words ...string) bool {
		return slices.ContainsFunc(c.Args, func(arg string) bool { return slices.Contains(words, arg) })
	}
	output := strings.Join(c.values("output"), "")
	if !c.OtherArgs.Absent() || strings.Contains(strings.Join(c.Args, " "), "ExecCredential") {
		return false
	}
	switch c.Program {
	case "az", "gcloud", "echo":
		return true
	// A cluster or a profile may be named like a subcommand.
	case "aws":
		return output == "text" || output == "table" ||
			strings.Contains(strings.Join(c.values("query"), ""), "token") ||
			(!has("get-token") && has("update-kubeconfig", "get-credentials", "describe-cluster", "sts"))
	case "kubetoken":
		_, isSource := source.Lookup(append(c.Args, "")[0])
		return output == "token" || has("-otoken", "-o=token") || (has("-o") && has("token")) ||
			(!isSource && len(c.Args) > 0 && k.Flags(c.Args[0]) != nil)
	case "doctl", "kubelogin", "aws-iam-authenticator":
		return has("save", "convert-kubeconfig", "--token-only")
	}
	return c.Program == "kubectl" && has("create") && has("token")
}

// checkFlags compares the arguments of a call of kubetoken with its flags.
func (k *checker) checkFlags(c *Connection) {
	call, types := c.Call, map[string]source.Type{}
	isComputed := func(arg string) bool { return !call.Part(arg).Absent() }
	switch _, err := call.Translate("kubetoken", k.Getenv); {
	case call.Source() != "":
	// A computed argument may be the one that the translation misses.
	case err != nil && !errors.Is(err, compat.ErrNotPeer) && !slices.ContainsFunc(call.Args, isComputed):
		c.add(BadArgument, call.At.Get("command"), "kubetoken reads these as another plugin's arguments, and "+
			"refuses them: %v.", err).Step = "Correct the arguments."
	case errors.Is(err, compat.ErrNotPeer) && !isComputed(call.Args[0]) && !strings.HasPrefix(call.Args[0], "-"):
		c.addMisspelling(call.Written[0], "kubetoken has no such source", call.Args[0], source.Names())
	}
	for _, flag := range k.Flags(call.Source()) {
		types["--"+flag.Name] = flag.Type
	}
	for i := 1; i < len(call.Args) && call.Source() != ""; i++ {
		name, _, joined := strings.Cut(call.Args[i], "=")
		if kind, exists := types[name]; exists && !joined && kind != source.Bool {
			i++
		} else if !exists && strings.HasPrefix(name, "--") && name != "--" && !call.term(name).Absent() {
			c.addMisspelling(call.Written[i], "kubetoken's "+call.Source()+" source has no such flag", name,
				slices.Sorted(maps.Keys(types)))
		}
	}
}

func (s *Subject) addMisspelling(at config.Term, problem, written string, allowed []string) {
	s.add(BadArgument, at, "%s: %s", problem, source.Suggest(written, allowed)).Step =
		"Correct the name at " + config.Place(at.Whole) + "."
}

// checkArguments finds a null, and $NAME or ${NAME}. Only capitals count, because a real password may hold a $.
func (k *checker) checkArguments(c *Connection) {
	call := c.Call
	hasShell := call.Program == "" || isShell(call.Program) ||
		slices.ContainsFunc(call.Args, func(arg string) bool { return isShell(arg) || arg == "-c" })
	for i, arg := range call.Written {
		if arg.Evaluate().IsNull() {
			c.add(BadArgument, arg, "This argument is null, and the provider stops with: Null value found in "+
				"list.").Step = `Wrap the argument as try(coalesce(VALUE), ""). kubetoken ignores an empty value.`
		}
		text, _ := arg.KnownText()
		flag, value, joined := strings.Cut(text, "=")
		if !joined || !strings.HasPrefix(flag, "--") {
			flag, value = call.Args[max(0, i-1)], text
		}
		var name string
		rest := os.Expand(value, func(found string) string {
			if len(found) > 1 && found[0] >= 'A' && strings.Trim(found, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == "" {
				name = found
			}
			return ""
		})
		// In a value that may be a secret, $NAME counts only if there is a sign that it is a variable.
		isPlain := strings.HasPrefix(flag, "-") && IsPlainName(flag)
		if name != "" && !hasShell && (isPlain || (rest == "" && (k.Getenv(name) != "" || redact.SecretName(name)))) {
			c.add(UnexpandedVariable, arg, "The provider runs the plugin without a shell, so the plugin gets the text "+
				"$%s and not the variable's value.", name).Step =
				"Use a Terraform variable in place of $" + name + ", and set TF_VAR_" + strings.ToLower(name) + "."
		}
	}
}

// IsPlainName is true for a flag, a setting or a variable whose value is a name or a place, and not a secret.
// A variable's name can mean anything, so only a few are known.
func IsPlainName(written string) bool {
	endings := `arn client-id home login-method profile region subscription-id tenant-id`
	if written == strings.ToLower(written) {
		endings += ` access account addr address alias annotations bundle chain cluster cluster-ca-certificate
			cluster-id config configuration context count dir duration endpoint environment external-id file garden
			group host i identity kubeconfig l labels location login missing n name namespace o on output path paths
			project project-id provider query r role seconds server server-id shoot source subscription timeout version
			zone`
	}
	name := "-" + strings.ReplaceAll(strings.ToLower(written), "_", "-")
	endsWith := func(ending string) bool { return strings.HasSuffix(name, "-"+ending) }
	return written == "--key" || slices.ContainsFunc(strings.Fields(endings), endsWith)
}
