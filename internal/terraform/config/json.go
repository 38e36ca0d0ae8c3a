package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
)

// parseJSON gives each value the native expression that it stands for, so that other code handles only one syntax.
func parseJSON(f *File) ([]*Node, *SyntaxError) {
	if bytes.HasPrefix(f.Data, []byte("\ufeff")) {
		return nil, &SyntaxError{
			f.position(0), "The file starts with a byte order mark, which Terraform refuses in JSON",
		}
	}
	// Unlike HCL's parser, this one bounds its depth.
	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(f.Data, new(json.RawMessage))); ok {
		return nil, &SyntaxError{f.position(max(0, int(err.Offset)-1)), "Invalid JSON"}
	}
	root, diags := hcljson.ParseExpression(f.Data, f.Path)
	if diags.HasErrors() {
		return nil, firstError(f, diags)
	}
	reader := jsonReader{file: f}
	var nodes []*Node
	for _, pair := range jsonPairs(root) {
		name := jsonString(pair.Key)
		if labels, isBlock := labelCount(name); isBlock && !strings.Contains(f.Path, ".tfvars") {
			nodes = append(nodes, reader.blocks(name, nil, labels, pair.Value)...)
		} else {
			nodes = append(nodes, reader.field(pair, 0))
		}
	}
	return nodes, reader.failure
}

type jsonReader struct {
	file    *File
	failure *SyntaxError
}

func (r *jsonReader) blocks(name string, labels []string, count int, expr hcl.Expression) []*Node {
	var blocks []*Node
	if items, diags := hcl.ExprList(expr); !diags.HasErrors() {
		for _, item := range items {
			blocks = append(blocks, r.blocks(name, labels, count, item)...)
		}
		return blocks
	}
	if _, diags := hcl.ExprMap(expr); diags.HasErrors() {
		return nil
	}
	if len(labels) < count {
		for _, pair := range jsonPairs(expr) {
			blocks = append(blocks,
				r.blocks(name, append(slices.Clone(labels), jsonString(pair.Key)), count, pair.Value)...)
		}
		return blocks
	}
	block := &Node{File: r.file, Name: name, Labels: labels, Whole: expr.Range(), Value: expr.Range()}
	for _, pair := range jsonPairs(expr) {
		block.Fields = append(block.Fields, r.field(pair, 0))
	}
	return []*Node{block}
}

func (r *jsonReader) field(pair hcl.KeyValuePair, depth int) *Node {
	n := r.value(pair.Value, depth)
	n.Name, n.Whole = jsonString(pair.Key), hcl.RangeBetween(pair.Key.Range(), n.Value)
	return n
}

func (r *jsonReader) value(expr hcl.Expression, depth int) *Node {
	n := &Node{File: r.file, Whole: expr.Range(), Value: expr.Range()}
	text := string(expr.Range().SliceBytes(r.file.Data))
	var texts []string
	switch {
	case depth > deepestNesting:
		r.failure, text = tooDeepError(n.Whole), "null"
	case strings.HasPrefix(text, "["):
		items, _ := hcl.ExprList(expr)
		for _, item := range items {
			n.Items = append(n.Items, r.value(item, depth+1))
			texts = append(texts, string(n.Items[len(n.Items)-1].source))
		}
		text = "[" + strings.Join(texts, ", ") + "]"
	case strings.HasPrefix(text, "{"):
		for _, pair := range jsonPairs(expr) {
			field := r.field(pair, depth+1)
			n.Fields = append(n.Fields, field)
			texts = append(texts, string(block.String(field.Name))+" = "+string(field.source))
		}
		text = "{ " + strings.Join(texts, ", ") + " }"
	case strings.HasPrefix(text, `"`):
		text = nativeTemplate(jsonString(expr))
	}
	// Each level of nesting is parsed again, so large lists and objects are known by their parts alone.
	if len(texts) > 0 && len(text) > 4*largestValue {
		text = NotUnderstood
	}
	if n.Expr = parseExpression(text); n.Expr == nil {
		text = NotUnderstood
		n.Expr = parseExpression(text)
	}
	n.source = []byte(text)
	if n.Fields == nil && n.Items == nil {
		// "${[…]}" is a list too.
		inner := n.part(n.Expr)
		n.Fields, n.Items = inner.Fields, inner.Items
	}
	return n
}

// NotUnderstood stands for a value that has no native form here. Like any unknown name, it is unknown.
const NotUnderstood = "not_understood"

func nativeTemplate(text string) string {
	if !strings.Contains(text, "{") {
		return string(block.String(text))
	}
	tokens, _ := hclsyntax.LexTemplate([]byte(text), "", hcl.InitialPos)
	if _, deep := tooDeep(tokens); deep {
		return NotUnderstood
	}
	expr, diags := hclsyntax.ParseTemplate([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return NotUnderstood
	}
	if wrap, ok := expr.(*hclsyntax.TemplateWrapExpr); ok {
		return string(wrap.Wrapped.Range().SliceBytes([]byte(text)))
	}
	if plain, ok := literalText(expr); ok {
		return string(block.String(plain))
	}
	template, ok := expr.(*hclsyntax.TemplateExpr)
	if !ok {
		return NotUnderstood
	}
	native := ""
	for _, part := range template.Parts {
		if literal, ok := part.(*hclsyntax.LiteralValueExpr); ok && literal.Val.Type() == cty.String {
			native += unquoted(block.String(literal.Val.AsString()))
		} else {
			native += "${" + string(part.Range().SliceBytes([]byte(text))) + "}"
		}
	}
	return `"` + native + `"`
}

func unquoted(quoted block.Expr) string { return string(quoted[1 : len(quoted)-1]) }

// jsonPairs leaves out comments.
func jsonPairs(expr hcl.Expression) []hcl.KeyValuePair {
	pairs, _ := hcl.ExprMap(expr)
	return slices.DeleteFunc(pairs, func(pair hcl.KeyValuePair) bool { return jsonString(pair.Key) == "//" })
}

func jsonString(expr hcl.Expression) string {
	value, _ := expr.Value(nil)
	text, _ := knownString(value)
	return text
}
