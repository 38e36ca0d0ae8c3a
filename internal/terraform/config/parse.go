package config

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// SyntaxError leaves out the parser's detail text, which can quote a secret from the file.
type SyntaxError struct {
	At      hcl.Range
	Summary string
}

// Parse fails only for a file past the limits. Broken syntax leaves the file without nodes.
func Parse(path string, data []byte) (*File, error) {
	if countTokens(data) > mostTokens {
		return nil, credential.Errorf(credential.Malformed, "%s has more than %d tokens, which is the limit",
			path, mostTokens)
	}
	f := &File{Path: path, Data: data, CRLF: bytes.Contains(data, []byte("\r\n"))}
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		f.broken = &SyntaxError{f.position(0), "The file is UTF-16, and Terraform reads only UTF-8"}
	case bytes.IndexByte(data[:min(len(data), 64)], 0) >= 0:
		f.broken = &SyntaxError{f.position(0), "The file is binary, or encrypted as by git-crypt"}
	case f.IsJSON():
		f.Nodes, f.broken = parseJSON(f)
	default:
		f.Nodes, f.broken = parseNative(f)
	}
	return f, nil
}

func parseNative(f *File) ([]*Node, *SyntaxError) {
	tokens, _ := hclsyntax.LexConfig(f.Data, "", hcl.InitialPos)
	if at, deep := tooDeep(tokens); deep {
		return nil, tooDeepError(f.position(at))
	}
	if at, huge := hugeNumber(tokens); huge {
		return nil, &SyntaxError{f.position(at), fmt.Sprintf(
			"A number's exponent is longer than kubetoken's limit of %d digits", longestExponent)}
	}
	// Such a file parses if it starts with a comment, which then swallows the rest.
	if cr := bytes.IndexByte(f.Data, '\r'); cr >= 0 && !bytes.Contains(f.Data, []byte("\n")) {
		return nil, &SyntaxError{f.position(cr), "Lines end in CR alone, and Terraform needs LF or CRLF"}
	}
	parsed, diags := hclsyntax.ParseConfig(f.Data, f.Path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, firstError(f, diags)
	}
	return bodyNodes(f, parsed.Body.(*hclsyntax.Body)), nil
}

// firstError ignores later errors, which mostly follow from the first.
func firstError(f *File, diags hcl.Diagnostics) *SyntaxError {
	if diags[0].Subject == nil {
		return &SyntaxError{f.position(0), diags[0].Summary}
	}
	return &SyntaxError{*diags[0].Subject, diags[0].Summary}
}

func tooDeepError(at hcl.Range) *SyntaxError {
	return &SyntaxError{at, fmt.Sprintf("Nested deeper than kubetoken's limit of %d levels, or %d operators in a row",
		deepestNesting, longestOperation)}
}

// parseExpression returns nil for text that is not an expression.
func parseExpression(text string) hclsyntax.Expression {
	// A heredoc's last line must end.
	source := []byte(text + "\n")
	tokens, _ := hclsyntax.LexConfig(source, "", hcl.InitialPos)
	if _, deep := tooDeep(tokens); deep {
		return nil
	}
	expr, diags := hclsyntax.ParseExpression(source, "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil
	}
	return expr
}

func (f *File) position(offset int) hcl.Range {
	before := f.Data[:offset]
	pos := hcl.Pos{
		Byte: offset, Line: 1 + bytes.Count(before, []byte("\n")),
		Column: 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]),
	}
	return hcl.Range{Filename: f.Path, Start: pos, End: pos}
}
