package check

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

func (k *checker) checkExec(c *Connection) {
	if c.Call.Command == "" || !c.Call.OtherArgs.Absent() {
		k.Skip("the plugin of "+c.name+" ("+config.Place(c.Call.At.Whole)+")", "its command or args are computed")
	}
	version := c.Call.At.Get("api_version")
	if text, _ := version.KnownText(); strings.HasSuffix(text, "/v1alpha1") {
		c.add(RemovedAPIVersion, version,
			"Kubernetes 1.24 removed v1alpha1 of the exec plugin API, and current providers refuse it.")
	}
	if instead := c.Call.nonPluginOutput(k.Machine); instead != "" {
		c.add(NotAPlugin, c.Call.At, "This command is not an exec plugin. It %s, but the provider needs an "+
			"ExecCredential on stdout.", instead).Step = "Set command and args to an exec plugin, such as kubetoken " +
			"with one of its sources. Keep the old command's profile, role or account."
	} else {
		k.checkArguments(&c.Subject, c.Call)
	}
	k.checkVariablesInArguments(c)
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

func firstWord(command config.Term) string {
	line, _ := command.KnownText()
	shown := redact.Program(line)
	if first, _, _ := strings.Cut(shown, " "); strings.Contains(first, "=") || IsProgramName(first) {
		return shown
	}
	return "not shown"
}

func (k *checker) checkCommand(c *Connection) {
	at, command, name := c.Call.At.Get("command"), c.Call.Command, "The command"
	if IsProgramName(command) {
		name = command
	}
	switch {
	case command == "" || k.finds(command):
	case strings.Contains(command, " "):
		c.add(CommandNotFound, at, "command has several words (%s). No shell splits them, so the provider looks for "+
			"one program with that whole name.", firstWord(at)).Step =
			"Put only the program in command, each further word in args, and variables in env."
	case strings.HasPrefix(command, "~"):
		c.add(CommandNotFound, at, "No shell expands the ~ in command, so the plugin cannot start.").Step =
			"Wrap the command in pathexpand()."
	case k.RunsRemotely():
		k.Skip("the command at "+config.Place(at.Whole), "runs are remote. The runners must have it")
	case strings.ContainsAny(command, `/\`):
		c.add(CommandNotFound, at, "%s is not an executable file, so the plugin cannot start.", name)
	default:
		c.add(CommandNotFound, at, "%s is not on PATH, so the plugin cannot start.", name)
	}
}

func isShell(command string) bool {
	return slices.Contains([]string{
		"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "env", "cmd", "pwsh", "powershell",
	}, compat.Program(command))
}

// nonPluginOutput says what a well-known program does with these arguments, if it prints no ExecCredential.
func (c *Call) nonPluginOutput(machine Machine) string {
	// Look inside a shell that runs one plain command.
	if isShell(c.Program) && len(c.Args) == 2 && c.Args[0] == "-c" &&
		!strings.ContainsAny(c.Args[1], "\"'|;&$\\`<>(\n") {
		if words := strings.Fields(c.Args[1]); len(words) > 0 {
			c = &Call{Program: compat.Program(words[0]), Args: words[1:]}
		}
	}
	has := func(words ...string) bool {
		return slices.ContainsFunc(c.Args, func(arg string) bool { return slices.Contains(words, arg) })
	}
	output, query := c.Value("output"), c.Value("query")
	switch tool := slices.Contains([]string{"aws", "az", "gcloud", "doctl", "kubelogin"}, c.Program); {
	case !c.OtherArgs.Absent(), strings.Contains(strings.Join(c.Args, " "), "ExecCredential"):
	// A cluster or a profile may be named like a subcommand.
	case c.Program == "aws" && has("get-token") && query == "" && !slices.Contains([]string{"text", "table"}, output):
	case tool && has("update-kubeconfig", "get-credentials", "convert-kubeconfig", "save"):
		return "writes a kubeconfig"
	case tool && has("print-access-token", "print-identity-token"), c.Program == "echo",
		c.Program == "aws" && strings.Contains(query, "token"),
		c.Program == "aws-iam-authenticator" && has("--token-only"),
		c.Program == "kubectl" && has("create") && has("token"),
		c.Program == "kubetoken" && (output == "token" || has("-otoken", "-o=token") || has("-o") && has("token")):
		return "prints a bare token"
	case c.Program == "az", c.Program == "gcloud", c.Program == "aws" && has("describe-cluster", "sts"),
		c.Program == "aws" && slices.Contains([]string{"text", "table"}, output):
		return "prints a format of its own"
	case c.Program == "kubetoken" && len(c.Args) > 0 && c.Source() == "" && machine.Flags(c.Args[0]) != nil:
		if _, isSource := source.Lookup(c.Args[0]); !isSource {
			return "is another of kubetoken's commands"
		}
	}
	return ""
}

// checkArguments compares the arguments of a call of kubetoken with its flags.
func (k *checker) checkArguments(s *Subject, call *Call) {
	for _, arg := range call.Written {
		if arg.Evaluate().IsNull() {
			s.add(BadArgument, arg, "This argument is null, and the provider stops with: Null value found in "+
				"list.").Step = `Wrap the argument as try(coalesce(VALUE), ""). kubetoken ignores an empty value.`
		}
	}
	if call.Program != "kubetoken" || len(call.Args) == 0 {
		return
	} else if call.Source() == "" {
		k.checkPeerArguments(s, call)
		return
	}
	types := map[string]source.Type{}
	for _, flag := range k.Flags(call.Source()) {
		types[flag.Name] = flag.Type
	}
	for i := 1; i < len(call.Args); i++ {
		written, _, joined := strings.Cut(call.Args[i], "=")
		name, isLong := strings.CutPrefix(written, "--")
		_, known := call.Known(name)
		switch kind, exists := types[name]; {
		case !isLong || !known || name == "":
		case !exists:
			s.addMisspelling(call.Written[i], "kubetoken's "+call.Source()+" source has no such flag.",
				nearest(name, slices.Collect(maps.Keys(types))), "--")
		case !joined && kind != source.Bool:
			i++
		}
	}
}

func (s *Subject) addMisspelling(at config.Term, message, right, prefix string) {
	if right != "" {
		message += " Did you mean " + prefix + right + "?"
	}
	s.add(BadArgument, at, "%s", message).Step =
		"Correct the name at " + config.Place(at.Whole) + ". `kubetoken SOURCE --help` lists the flags."
}

// spell writes a flag's name as the call needs it: with dashes in args, and as an attribute in the provider.
func (c *Call) spell(flag string) string {
	if c.At.Field("command") != nil {
		return "--" + flag
	}
	return strings.ReplaceAll(flag, "-", "_")
}

func (k *checker) checkPeerArguments(s *Subject, call *Call) {
	_, err := call.Translate("kubetoken", k.Getenv)
	switch isPeer := !errors.Is(err, compat.ErrNotPeer); {
	case err == nil, !call.Part(call.Args[0]).Absent(),
		isPeer && slices.ContainsFunc(call.Args, func(arg string) bool { return !call.Part(arg).Absent() }):
		// A computed argument may be the one that the translation misses.
	case isPeer:
		s.add(BadArgument, call.At.Get("command"), "kubetoken reads these as another plugin's arguments, and "+
			"refuses them: %v.", err).Step = "Correct the arguments."
	case !strings.HasPrefix(call.Args[0], "-"):
		s.addMisspelling(call.Written[0], "kubetoken's first argument must be one of "+
			strings.Join(sourceNames(), ", ")+".", nearest(call.Args[0], sourceNames()), "")
	}
}

// nearest returns the only name that is within two typing errors of typed, or "".
func nearest(typed string, names []string) string {
	typed = strings.ToLower(strings.ReplaceAll(typed, "_", "-"))
	for distance := range 3 {
		matches := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return len(typed) > 64 || distance >= len(name)-1 ||
				levenshtein.Distance(typed, strings.ReplaceAll(name, "_", "-"), nil) != distance
		})
		if len(matches) == 1 {
			return matches[0]
		} else if len(matches) > 1 {
			break
		}
	}
	return ""
}

// cutVariable finds $NAME or ${NAME}. Only capitals count, because a real password may hold a $.
func cutVariable(text string) (before, name, after string) {
	before, rest, _ := strings.Cut(text, "$")
	rest, braced := strings.CutPrefix(rest, "{")
	after = strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
	name = rest[:len(rest)-len(after)]
	if len(name) < 2 || name[0] < 'A' || braced != strings.HasPrefix(after, "}") ||
		(after != "" && after[0] >= 'a' && after[0] <= 'z') {
		return "", "", ""
	}
	return before, name, strings.TrimPrefix(after, "}")
}

func (k *checker) checkVariablesInArguments(c *Connection) {
	call := c.Call
	if call.Program == "" || isShell(call.Program) ||
		slices.ContainsFunc(call.Args, func(arg string) bool { return isShell(arg) || arg == "-c" }) {
		return
	}
	for i, arg := range call.Args {
		text, _ := call.Known(arg)
		before, name, after := cutVariable(text)
		flag := strings.TrimSuffix(before, "=")
		if strings.HasPrefix(before, "--") {
			flag, _, _ = strings.Cut(before, "=")
		} else if i > 0 {
			flag = call.Args[i-1]
		}
		whole := after == "" && (before == "" || before == flag+"=")
		// In a value that may be a secret, $NAME counts only if there is a sign that it is a variable.
		sure := IsPlainFlag(flag) || (whole && (k.Getenv(name) != "" || redact.SecretName(name)))
		if name != "" && sure && (whole || text == arg) {
			c.add(UnexpandedVariable, call.Written[i], "The provider runs the plugin without a shell, so the plugin "+
				"gets the text $%s and not the variable's value.", name).Step =
				"Use a Terraform variable in place of $" + name + ", and set TF_VAR_" + strings.ToLower(name) + "."
		}
	}
}

// IsPlainFlag is true for a flag whose value is a name or a place, and not a secret.
func IsPlainFlag(flag string) bool {
	name := strings.NewReplacer("_", "-").Replace(strings.ToLower(flag))
	if !strings.HasPrefix(name, "-") || strings.HasSuffix(name, "-key-id") || strings.HasSuffix(name, "-secret-id") {
		return false
	}
	last := name[strings.LastIndex(name, "-")+1:]
	return name == "--key" || name == "--source-identity" || slices.Contains([]string{
		"access", "account", "addr", "address", "arn", "bundle", "chain", "cluster", "config", "configuration",
		"context", "dir", "duration", "endpoint", "environment", "file", "garden", "group", "host", "i", "id",
		"identity", "kubeconfig", "l", "location", "login", "missing", "n", "name", "namespace", "o", "output", "path",
		"profile", "project", "query", "r", "region", "role", "seconds", "server", "shoot", "subscription", "timeout",
		"version", "zone",
	}, last)
}
