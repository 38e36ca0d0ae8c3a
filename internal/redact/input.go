package redact

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	lowercase = "abcdefghijklmnopqrstuvwxyz"
	uppercase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits    = "0123456789"

	// No file system allows a longer name.
	longestName = 255
	longestFlag = 48
	shortestKey = 32
)

// Quote returns a name or path that the user gave, in quotes. If Content finds that the value is neither, the value is
// left out. Do not use Quote for a value that was refused: name its flag or variable, and say what that takes.
func Quote(value string) string {
	if Content(value) != "" {
		return mask
	}
	return strconv.Quote(value)
}

// Content says what value is, such as "JSON", if it cannot plausibly be a name or a path. Otherwise it returns "".
func Content(value string) string {
	value = strings.TrimSpace(value)
	if kind := Document(value); kind != "" {
		return kind
	}
	key, _, isPair := strings.Cut(value, ": ")
	switch {
	case isPair && consistsOf(key, lowercase+uppercase+"_-"):
		return "YAML"
	case opensMapping(value), strings.Contains(value, "apiVersion:"):
		return "JSON or YAML"
	case JoinedFlag(value) != "":
		return "a flag with its value"
	case holdsAssignment(value):
		return "a variable with its value"
	case holdsLogin(value):
		return "a URL with a login"
	case looksRandom(value), strings.Contains(value, ";base64,"):
		return "a key, a token or base64"
	case slices.ContainsFunc(strings.FieldsFunc(value, endsPathElement), isTooLong):
		return "a long text"
	}
	return ""
}

// Document is Content for only the kinds that are certain enough to refuse a value: JSON, PEM and the like.
func Document(value string) string {
	value = strings.TrimSpace(value)
	members, isObject := strings.CutPrefix(value, "{")
	switch {
	case strings.Contains(value, "-----BEGIN "):
		return "PEM"
	case isObject && strings.Contains(members, `":`):
		return "JSON"
	case strings.ContainsAny(value, "\r\n"):
		return "several lines of text"
	case strings.Contains(value, "apiVersion: "):
		return "YAML"
	}
	return ""
}

// JoinedFlag finds a flag with its value inside a text that should be one value, as
// in "prod --client-secret x" or "--client-secret=x". It returns the flag, or "".
func JoinedFlag(value string) string {
	words := strings.Fields(value)
	for i, word := range words {
		name, _, hasValue := strings.Cut(word, "=")
		if strings.HasPrefix(name, "--") && IsFlagName(name) && (hasValue || i+1 < len(words)) {
			return name
		}
	}
	return ""
}

// IsFlagName reports whether an unknown flag is safe to show: plain words after two dashes, or one letter after one
// dash.
func IsFlagName(typed string) bool {
	if name, isLong := strings.CutPrefix(typed, "--"); isLong {
		return len(name) <= longestFlag && consistsOf(name, lowercase+"-_") && name[0] != '-'
	}
	return len(typed) == 2 && typed[0] == '-' && consistsOf(typed[1:], lowercase+uppercase)
}

// Program returns the part of an exec plugin's command that is safe to show. People put whole command lines there:
// "TOKEN=x aws eks get-token" gives "TOKEN=[redacted] ...", and "aws eks" gives "aws ...".
func Program(command string) string {
	words := strings.Fields(command)
	if len(words) == 0 {
		return ""
	}
	shown := words[0]
	if name, _, assigns := strings.Cut(shown, "="); assigns && isVariableName(name) && !looksRandom(shown) {
		shown = name + "=" + mask
	} else if assigns || Document(command) != "" || Content(shown) != "" {
		return mask
	}
	if len(words) > 1 {
		return shown + " ..."
	}
	return shown
}

// opensMapping also recognises JSON whose quotes a shell has removed. A template such as {account}:{name} does not
// count.
func opensMapping(value string) bool {
	members, _, _ := strings.Cut(value, "}")
	return strings.HasPrefix(members, "{") && strings.Contains(members, ":")
}

// holdsAssignment also finds NAME=VALUE in an INI or .env file whose line ends have become spaces or \n.
func holdsAssignment(value string) bool {
	value = strings.ReplaceAll(strings.Join(strings.Fields(value), " "), " = ", "=")
	return slices.ContainsFunc(strings.Fields(strings.ReplaceAll(value, `\n`, " ")), isAssignment)
}

func isAssignment(word string) bool {
	name, value, _ := strings.Cut(word, "=")
	return value != "" && isVariableName(name) && (SecretName(name) || name == strings.ToUpper(name))
}

func holdsLogin(value string) bool {
	_, rest, isURL := strings.Cut(value, "://")
	authority, _, _ := strings.Cut(rest, "/")
	return isURL && strings.Contains(authority, "@")
}

func isVariableName(name string) bool { return consistsOf(name, lowercase+uppercase+digits+"_") }

func isTooLong(name string) bool { return len(name) > longestName }

func endsPathElement(r rune) bool { return strings.ContainsRune(`/\:;`, r) }

// looksRandom distinguishes base64 and generated keys from words: upper and lower case are both frequent, and are mixed
// within a word.
func looksRandom(value string) bool {
	if len(value) < shortestKey || !consistsOf(value, lowercase+uppercase+digits+"+/=_~.-") {
		return false
	}
	var upper, lower, breaks int
	var last rune
	for _, r := range value {
		switch {
		case unicode.IsUpper(r):
			upper++
		case unicode.IsLower(r):
			lower++
		}
		if unicode.IsLower(last) && (unicode.IsUpper(r) || unicode.IsDigit(r)) ||
			unicode.IsDigit(last) && unicode.IsLetter(r) {
			breaks++
		}
		last = r
	}
	return min(upper, lower, breaks)*5 >= len(value)
}

func consistsOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }
