// Package compat translates the arguments of the exec plugins that kubetoken replaces, such as `aws eks get-token`,
// into a request. This package calls such a plugin a peer.
//
// A translation selects the identity that the peer would have used. Each flag of a peer is translated, or is known not
// to affect the credential, or is refused by name. No error quotes a value, because it may be a secret.
package compat

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
)

// ErrNotPeer means that the command is none that kubetoken replaces.
var ErrNotPeer = errors.New("not a plugin that kubetoken replaces")

// Translation is a peer's call in kubetoken's terms.
type Translation struct {
	// Peer names the call, such as "aws eks get-token".
	Peer string
	// Args start with the source's name, and are for writing to a file. They hold no secret.
	Args []string
	// Options are those that Args give.
	Options source.Values
	// Ignored lists the variables that the peer ignores, but that would make kubetoken choose another identity. They
	// must be unset or empty wherever Args are used. With KeepArgs, a name may end in * to stand for all with that
	// prefix.
	Ignored []string
	// Env holds the variables to set for this one call. They may be secrets, so they are never written anywhere.
	Env map[string]string
	// KeepArgs means that Args are right for this call only, because the peer takes
	// its identity from variables or files. A kubeconfig or provider block should
	// then keep the peer's arguments, and change the command alone.
	KeepArgs bool
	// Names maps kubetoken's flags and variables to what the peer has in their place.
	Names request.Names
}

// peer is one plugin's command line.
type peer struct {
	name     string
	programs []string
	// commands lists the subcommands that ask for a token, each as its words.
	commands [][]string
	// anyWords says that the peer ignores further words, such as the "true" in "--cache true".
	anyWords  bool
	syntax    func() syntax
	translate func(flags values, getenv func(string) string) (Translation, error)
}

func peers() []peer {
	return []peer{awsCLI(), authenticator(), kubelogin(), gardenlogin(), gkePlugin()}
}

// Translate returns the native form of a peer's call, in the environment that
// getenv describes. When command is kubetoken itself, the arguments tell which
// peer is meant. The error is ErrNotPeer, or says what cannot be translated.
func Translate(command string, args []string, getenv func(string) string) (Translation, error) {
	program := Program(command)
	if program == "kubetoken" && !slices.ContainsFunc(args, isPeerWord) {
		return Translation{}, ErrNotPeer
	}
	for _, p := range peers() {
		if program != "kubetoken" && !slices.Contains(p.programs, program) {
			continue
		}
		words, flags, err := p.syntax().parse(args)
		command := slices.IndexFunc(p.commands, func(c []string) bool {
			return len(words) >= len(c) && slices.Equal(words[:len(c)], c) && (len(c) > 0 || len(words) == 0)
		})
		if command < 0 {
			continue
		}
		if extra := len(words) - len(p.commands[command]); err == nil && extra > 0 && !p.anyWords {
			err = usagef("%d unexpected argument(s); is a flag's name missing?", extra)
		}
		var translation Translation
		if err == nil {
			translation, err = p.translate(flags, getenv)
		}
		if err != nil {
			return Translation{Peer: p.name}, fmt.Errorf("%s: %w", p.name, err)
		}
		translation.Peer = p.name
		// The options that all sources share cannot be typed among a peer's arguments.
		for _, option := range []string{"timeout", "debug", "no-cache"} {
			translation.Names["--"+option] = cmp.Or(translation.Names["--"+option], request.VariableFor(option))
		}
		return translation, nil
	}
	return Translation{}, ErrNotPeer
}

const placeholderPrefix = "placeholder-"

// Placeholder stands for a value that is not known yet. A translation passes it on unchecked, and the option checks the
// real value later.
func Placeholder(index int) string { return fmt.Sprintf("%s%d-x", placeholderPrefix, index) }

func isPlaceholder(value string) bool { return strings.HasPrefix(value, placeholderPrefix) }

// isPeerWord is a quick test, so that a call with kubetoken's own arguments does not build every peer's syntax.
func isPeerWord(arg string) bool {
	return arg == "get-token" || arg == "token" || arg == "get-client-certificate" ||
		strings.HasPrefix(arg, "--use_") || strings.HasPrefix(arg, "--impersonate_")
}

// Program returns a command's bare name. A kubeconfig may come from another OS, so both kinds of path count.
func Program(command string) string {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	for _, extension := range []string{".exe", ".cmd", ".bat"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}

// IsKubetoken reports whether command runs kubetoken, also as a binary that kept the name of its download.
func IsKubetoken(command string) bool {
	self, _ := os.Executable()
	name := Program(command)
	return name == "kubetoken" || strings.HasPrefix(name, "kubetoken_") || command != "" && command == self
}

// Request builds the request that the peer's call amounts to in env.
func (t Translation) Request(env host.Environment) (request.Request, error) {
	definition, _ := source.Lookup(t.Args[0])
	env = env.Without(t.Ignored...)
	for name, value := range t.Env {
		if value != env.Get(name) {
			env = env.With(name + "=" + value)
		}
	}
	return request.New(definition, t.Options, env)
}

// Masked returns a peer's arguments with secrets masked.
func Masked(args []string) []string {
	const mask = "[redacted]"
	shown := slices.Clone(args)
	for i, arg := range args {
		if shown[i] == mask {
			continue
		}
		name, value, joined := strings.Cut(arg, "=")
		isSecret := listed(secretFlags, strings.TrimPrefix(name, "--"))
		switch {
		case joined && redact.IsFlagName(name):
			if isSecret || redact.Content(value) != "" {
				shown[i] = name + "=" + mask
			}
		case isSecret && joined, redact.Content(arg) != "":
			shown[i] = mask
		case isSecret && i+1 < len(args):
			shown[i+1] = mask
		}
	}
	return shown
}

// add appends the NAME, VALUE pairs that have a value.
func (t *Translation) add(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			t.Args = append(t.Args, "--"+pair[0], pair[1])
			t.set(pair[0], pair[1])
		}
	}
}

func (t *Translation) addSwitch(name string, on bool) {
	if on {
		t.Args = append(t.Args, "--"+name)
		t.set(name, "true")
	}
}

func (t *Translation) set(option, value string) {
	if t.Options == nil {
		t.Options = source.Values{}
	}
	t.Options[option] = []string{value}
}
