package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Node is a block or a value. Blocks and objects look alike here because the same
// settings are one in helm 2 and the other in helm 3, and JSON does not tell them apart.
type Node struct {
	File *File
	// Name and Labels are empty for a list's item.
	Name   string
	Labels []string
	// Whole includes the name. Value is the expression or the braces alone, and empty for a piece of a JSON string.
	Whole, Value hcl.Range

	Fields, Items []*Node
	// Expr is nil for a block. Its ranges index source, which for JSON is not the file.
	Expr   hclsyntax.Expression
	source []byte
	// Overridden is true for a block that was merged from several, as with an override file.
	Overridden bool
}

func blockNode(f *File, block *hclsyntax.Block) *Node {
	return &Node{
		File: f, Name: block.Type, Labels: block.Labels, Fields: bodyNodes(f, block.Body),
		Whole: block.Range(), Value: hcl.RangeBetween(block.OpenBraceRange, block.CloseBraceRange),
	}
}

func bodyNodes(f *File, body *hclsyntax.Body) []*Node {
	var nodes []*Node
	for _, attribute := range body.Attributes {
		n := exprNode(f, f.Data, attribute.Expr)
		n.Name, n.Whole = attribute.Name, attribute.SrcRange
		nodes = append(nodes, n)
	}
	for _, block := range body.Blocks {
		nodes = append(nodes, blockNode(f, block))
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return a.Whole.Start.Byte - b.Whole.Start.Byte })
	return nodes
}

func exprNode(f *File, source []byte, expr hclsyntax.Expression) *Node {
	n := &Node{File: f, Expr: expr, source: source, Whole: expr.Range(), Value: expr.Range()}
	switch expr := expr.(type) {
	case *hclsyntax.TupleConsExpr:
		for _, item := range expr.Exprs {
			n.Items = append(n.Items, exprNode(f, source, item))
		}
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			field := exprNode(f, source, item.ValueExpr)
			field.Name, field.Whole = keyName(item.KeyExpr), hcl.RangeBetween(item.KeyExpr.Range(), field.Value)
			n.Fields = append(n.Fields, field)
		}
	}
	return n
}

// keyName is empty for a computed key.
func keyName(key hclsyntax.Expression) string {
	wrapper, ok := key.(*hclsyntax.ObjectConsKeyExpr)
	if !ok || wrapper.ForceNonLiteral {
		return ""
	}
	if traversal, diags := hcl.AbsTraversalForExpr(wrapper.Wrapped); !diags.HasErrors() {
		return strings.Join(Steps(traversal), ".")
	}
	name, _ := literalText(wrapper.Wrapped)
	return name
}

// part returns a piece of the node's expression.
func (n *Node) part(expr hclsyntax.Expression) *Node {
	part := exprNode(n.File, n.source, expr)
	if n.File.IsJSON() {
		part.MoveTo(n.Whole)
	}
	return part
}

// MoveTo sets the position of a value that has none of its own, such as a piece of a JSON string.
func (n *Node) MoveTo(whole hcl.Range) {
	n.Whole, n.Value = whole, hcl.Range{}
	for _, child := range slices.Concat(n.Fields, n.Items) {
		child.MoveTo(whole)
	}
}

// Field may be called on nil, so that lookups chain.
func (n *Node) Field(name string) *Node {
	if n != nil {
		for _, field := range n.Fields {
			if field.Name == name {
				return field
			}
		}
	}
	return nil
}

// Children is Fields, and may be called on nil.
func (n *Node) Children() []*Node {
	if n == nil {
		return nil
	}
	return n.Fields
}

// IsList is true for a list that is written out.
func (n *Node) IsList() bool {
	_, ok := n.Expr.(*hclsyntax.TupleConsExpr)
	return ok
}

// HasFields is true for a block, and for an object whose keys are all written out.
func (n *Node) HasFields() bool {
	_, object := n.Expr.(*hclsyntax.ObjectConsExpr)
	return (object || n.Expr == nil) && n.Field("") == nil
}

// Text is empty for a block.
func (n *Node) Text() string {
	if n == nil || n.Expr == nil {
		return ""
	}
	return string(n.Expr.Range().SliceBytes(n.source))
}

// Literal returns the text of a plain quoted string, else "".
func (n *Node) Literal() string {
	if n == nil {
		return ""
	}
	text, _ := literalText(n.Expr)
	return text
}

func literalText(expr hclsyntax.Expression) (string, bool) {
	template, ok := expr.(*hclsyntax.TemplateExpr)
	if !ok {
		return "", false
	}
	var text strings.Builder
	for _, part := range template.Parts {
		literal, ok := part.(*hclsyntax.LiteralValueExpr)
		if !ok || literal.Val.Type() != cty.String {
			return "", false
		}
		text.WriteString(literal.Val.AsString())
	}
	return text.String(), true
}

// Address reads a bare reference, as in provider and depends_on. JSON and old configurations quote it.
func (n *Node) Address() []string {
	if references := n.unquoted(); len(references) > 0 {
		return Steps(references[0])
	}
	return nil
}

func (n *Node) unquoted() []hcl.Traversal {
	if n == nil {
		return nil
	}
	expr := n.Expr
	if text := n.Literal(); text != "" {
		expr = parseExpression(text)
	}
	if expr == nil {
		return nil
	}
	return expr.Variables()
}

// AnyKey is a step by a number, or by a key that is not known.
const AnyKey = "*"

// Steps names the steps of a reference.
func Steps(traversal hcl.Traversal) []string {
	var names []string
	for _, step := range traversal {
		name := AnyKey
		switch step := step.(type) {
		case hcl.TraverseRoot:
			name = step.Name
		case hcl.TraverseAttr:
			name = step.Name
		case hcl.TraverseIndex:
			if step.Key.Type() == cty.String {
				name = step.Key.AsString()
			}
		}
		names = append(names, name)
	}
	return names
}

// override merges as Terraform does: each name in n replaces all of that name in base.
func (n *Node) override(base *Node) *Node {
	merged := *n
	merged.Overridden = true
	merged.Fields = slices.DeleteFunc(slices.Clone(base.Fields), func(old *Node) bool {
		return slices.ContainsFunc(n.Fields, func(field *Node) bool { return field.Setting() == old.Setting() })
	})
	merged.Fields = append(merged.Fields, n.Fields...)
	return &merged
}

// HasDynamic reports whether a dynamic block makes blocks of that name.
func (n *Node) HasDynamic(name string) bool {
	return slices.ContainsFunc(n.Children(), func(field *Node) bool {
		return field.Name == "dynamic" && field.Setting() == name
	})
}

// Setting is the node's name, or that of the blocks which a dynamic block makes.
func (n *Node) Setting() string {
	if n.Name == "dynamic" && len(n.Labels) == 1 {
		return n.Labels[0]
	}
	return n.Name
}
