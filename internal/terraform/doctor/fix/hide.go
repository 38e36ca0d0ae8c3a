package fix

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// Both markers are bare names, so Terraform refuses a pasted block that still has one.
const (
	blankPrefix = "FILL_IN_"
	keepMarker  = "KEEP_YOUR_VALUE"
)

func blank(what string) block.Expr {
	return block.Expr(blankPrefix + strings.ToUpper(block.Attribute(what)))
}

func hasBlank(text string) bool {
	return slices.ContainsFunc(tokensOf(text), func(token hclsyntax.Token) bool {
		return token.Type == hclsyntax.TokenIdent && strings.HasPrefix(string(token.Bytes), blankPrefix)
	})
}

// fragment is text that a fix writes or shows, parsed, with the values that are not to be shown.
type fragment struct {
	*config.File
	hidden []hcl.Range
}

// parseFragment hides all of a text that does not parse.
func parseFragment(text string) *fragment {
	file, err := config.Parse("", []byte(text))
	if err != nil || len(file.Nodes) == 0 {
		return &fragment{&config.File{Data: []byte(text)}, []hcl.Range{{End: hcl.Pos{Byte: len(text)}}}}
	}
	f := &fragment{File: file}
	for _, n := range file.Nodes {
		f.hide(config.Term{Node: n}, n.Name)
	}
	return f
}

// shown replaces each hidden value with keepMarker. Callers remove comments first, because those often hold old tokens.
func (f *fragment) shown() string {
	text := string(f.Data)
	for _, at := range slices.Backward(f.hidden) {
		text = text[:at.Start.Byte] + keepMarker + text[at.End.Byte:]
	}
	return text
}

// hides reports whether a token is a comment, or a literal in a hidden value.
func (f *fragment) hides(token hclsyntax.Token) bool {
	isLiteral := token.Type == hclsyntax.TokenQuotedLit || token.Type == hclsyntax.TokenStringLit ||
		token.Type == hclsyntax.TokenNumberLit
	return token.Type == hclsyntax.TokenComment || (isLiteral && slices.ContainsFunc(f.hidden, func(at hcl.Range) bool {
		return at.ContainsOffset(token.Range.Start.Byte)
	}))
}

// hide decides by the name of the setting. A name that it does not know may hold a secret.
func (f *fragment) hide(t config.Term, name string) {
	switch {
	case t.HasFields():
		f.hideFields(t)
	case name == "args" && t.IsList():
		previous := ""
		for _, item := range t.Items {
			f.hideUnless(item, isPlainArgument(previous, item))
			previous = item.Literal()
		}
	case name == "command" && t.Literal() != "":
		f.hideUnless(t.Node, check.IsProgramName(t.Literal()))
	default:
		f.hideUnless(t.Node, isPlainName(name))
	}
}

// hideFields hides all arguments of an unknown program, except for bare flags.
func (f *fragment) hideFields(t config.Term) {
	program := compat.Program(t.Field("command").Literal())
	isKnown := program == "kubetoken" || program == "kubectl" || compat.IsPeer(program)
	for _, field := range t.Fields {
		switch {
		case isKnown || field.Name != "args":
			f.hide(t.Beside(field), field.Name)
		case field.IsList():
			for _, item := range field.Items {
				f.hideUnless(item, strings.HasPrefix(item.Literal(), "--") && redact.IsFlagName(item.Literal()))
			}
		default:
			f.hide(t.Beside(field), "")
		}
	}
}

func (f *fragment) hideUnless(n *config.Node, plain bool) {
	if !isPrintable(n) || (!plain && holdsLiteral(n)) {
		f.hidden = append(f.hidden, n.Value)
	}
}

// isPlainName is true for a setting, an attribute of the kubetoken provider or a variable that holds no secret.
func isPlainName(name string) bool {
	others := []string{
		"alias", "source", "provider", "depends_on", "count", "for_each", "cluster_ca_certificate", "proxy_url",
		"cluster_proxy", "ssh_host_key", "apply_retry_count", "HOME", "KUBETOKEN_HOME", "KUBETOKEN_BROKER",
	}
	return strings.HasPrefix(name, "config_") || strings.HasPrefix(name, "ignore_") ||
		strings.HasSuffix(name, "LOGIN_METHOD") || check.IsPlainFlag("--"+name) || slices.Contains(others, name)
}

// isPlainArgument is true for a flag, a subcommand that doctor knows, and the value of a flag that takes a name.
func isPlainArgument(previous string, arg *config.Node) bool {
	flag, _, joined := strings.Cut(strings.TrimPrefix(arg.Text(), `"`), "=")
	switch text := arg.Literal(); {
	case joined && redact.IsFlagName(flag):
		return check.IsPlainFlag(flag)
	case redact.IsFlagName(previous) && check.IsPlainFlag(previous):
		return !strings.Contains(text, " ")
	default:
		return (redact.IsFlagName(text) && (strings.HasPrefix(text, "--") || !redact.IsFlagName(previous))) ||
			slices.Contains([]string{
				"eks", "aks", "gke", "gardener", "secret", "file", "token", "get-token", "gardenlogin",
				"get-client-certificate",
			}, text) && !redact.IsFlagName(previous)
	}
}

// isPrintable refuses what looks like a secret wherever it stands, and a URL with a password.
func isPrintable(n *config.Node) bool {
	text := n.Text()
	printable := text == redact.String(text) && !strings.Contains(text, config.NotUnderstood)
	eachLiteral(n, func(literal *hclsyntax.LiteralValueExpr) {
		if value := literal.Val; value.Type() == cty.String {
			spelled := value.AsString()
			if flag, rest, _ := strings.Cut(spelled, "="); redact.IsFlagName(flag) && check.IsPlainFlag(flag) {
				spelled = rest
			}
			login, _, hasAt := strings.Cut(spelled, "@")
			printable = printable && redact.Content(spelled) == "" && (!hasAt || !strings.Contains(login, ":"))
		}
	})
	return printable
}

// holdsLiteral reports whether an expression holds a text or a number, other than a key or a file's path.
func holdsLiteral(n *config.Node) (found bool) {
	var harmless []hcl.Range
	_ = hclsyntax.VisitAll(n.Expr, func(part hclsyntax.Node) hcl.Diagnostics {
		switch part := part.(type) {
		case *hclsyntax.FunctionCallExpr:
			if part.Name == "file" || part.Name == "pathexpand" {
				harmless = append(harmless, part.Range())
			}
		case *hclsyntax.IndexExpr:
			harmless = append(harmless, part.Key.Range())
		case *hclsyntax.ConditionalExpr:
			harmless = append(harmless, part.Condition.Range())
		}
		return nil
	})
	eachLiteral(n, func(literal *hclsyntax.LiteralValueExpr) {
		isValue := literal.Val.Type() == cty.Number ||
			(literal.Val.Type() == cty.String && literal.Val.AsString() != "")
		found = found || (isValue && !slices.ContainsFunc(harmless, literal.Range().Overlaps))
	})
	return found
}

func eachLiteral(n *config.Node, visit func(*hclsyntax.LiteralValueExpr)) {
	_ = hclsyntax.VisitAll(n.Expr, func(part hclsyntax.Node) hcl.Diagnostics {
		if literal, ok := part.(*hclsyntax.LiteralValueExpr); ok {
			visit(literal)
		}
		return nil
	})
}

func tokensOf(text string) hclsyntax.Tokens {
	tokens, _ := hclsyntax.LexExpression([]byte(text), "", hcl.InitialPos)
	return tokens
}

// withoutComments also removes CRs.
func withoutComments(text string) string {
	for _, token := range slices.Backward(tokensOf(text)) {
		if at, end := token.Range, ""; token.Type == hclsyntax.TokenComment {
			if strings.HasSuffix(text[:at.End.Byte], "\n") {
				end = "\n"
			}
			text = strings.TrimRight(text[:at.Start.Byte], " \t") + end + text[at.End.Byte:]
		}
	}
	return strings.ReplaceAll(text, "\r\n", "\n")
}
