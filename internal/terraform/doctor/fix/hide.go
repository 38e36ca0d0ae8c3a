package fix

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// keepMarker stands for a value that is not shown.
const keepMarker = "KEEP_YOUR_VALUE"

// mayBeSecret is true for an expression with a text that looks like a secret. Unless the setting's name is known to be
// harmless, it is true for any text or number, other than a key, a file's path or a part of a condition. No name is
// harmless for an object, or for a text that is encoded, decoded or put into a template.
func mayBeSecret(n *config.Node, name string) bool {
	isPlain := check.IsPlainName(name) || (name == "command" && check.IsProgramName(n.Literal()))
	found := n.Text() != redact.String(n.Text()) || strings.Contains(n.Text(), config.NotUnderstood)
	var harmless []hcl.Range
	_ = hclsyntax.VisitAll(n.Expr, func(part hclsyntax.Node) hcl.Diagnostics {
		switch part := part.(type) {
		case *hclsyntax.FunctionCallExpr:
			if part.Name == "file" || part.Name == "pathexpand" {
				harmless = append(harmless, part.Range())
			}
			isPlain = isPlain && !strings.HasSuffix(part.Name, "code") && !strings.HasPrefix(part.Name, "template")
		case *hclsyntax.ObjectConsExpr:
			isPlain = false
		case *hclsyntax.IndexExpr:
			harmless = append(harmless, part.Key.Range())
		case *hclsyntax.ConditionalExpr:
			harmless = append(harmless, part.Condition.Range())
		case *hclsyntax.LiteralValueExpr:
			isValue := part.Val.Type() == cty.Number
			if part.Val.Type() == cty.String {
				text := part.Val.AsString()
				login, _, hasAt := strings.Cut(text, "@")
				isValue, found = text != "", found || redact.Content(text) != "" ||
					(hasAt && strings.Contains(login, ":"))
			}
			found = found || (isValue && !isPlain && !slices.ContainsFunc(harmless, part.Range().Overlaps))
		}
		return nil
	})
	return found
}

func tokensOf(text string) hclsyntax.Tokens {
	tokens, _ := hclsyntax.LexExpression([]byte(text), "", hcl.InitialPos)
	return tokens
}

// withoutComments also removes CRs. Comments are never shown, because they often hold old tokens.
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
