package config

import (
	"bytes"
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// HCL has no limits of its own: its lexer takes a hundred bytes for each token, and its parser and evaluator recurse.
const (
	mostTokens       = 2_000_000
	deepestNesting   = 200
	longestOperation = 1000
	// longestChain is how many definitions a value is followed through.
	longestChain = 1000
	// A value past this size counts as unknown, so that locals which double each other stay cheap.
	largestValue   = 16 << 10
	mostIterations = 10000
	// longestExponent is in digits. HCL takes seconds to write out a number with a longer one.
	longestExponent = 4
)

// countTokens estimates the number of tokens without lexing. For valid text it is never too low.
func countTokens(data []byte) int {
	count, inWord := 0, false
	for _, b := range data {
		letter := b == '_' || (b|0x20 >= 'a' && b|0x20 <= 'z') || (b >= '0' && b <= '9')
		if b != ' ' && b != '\t' && b != '\r' && (!letter || !inWord) {
			count++
		}
		inWord = letter
	}
	return count
}

// tooDeep finds where brackets, or the operators of one expression, would make the syntax tree too deep.
func tooDeep(tokens hclsyntax.Tokens) (offset int, deep bool) {
	// outer holds, for each open bracket, the operators that came before it.
	var outer []int
	operators, afterOperator, lineStart := 0, false, false
	for _, token := range tokens {
		wasOperator := afterOperator
		afterOperator = false
		switch token.Type {
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			afterOperator, lineStart = wasOperator, true
			continue
		case hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl:
			operators++
			outer, afterOperator = append(outer, operators), true
		case hclsyntax.TokenOBrace, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			outer, afterOperator = append(outer, operators), true
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			if last := len(outer) - 1; last >= 0 {
				operators, outer = outer[last], outer[:last]
			}
		case hclsyntax.TokenComma, hclsyntax.TokenIdent, hclsyntax.TokenOQuote:
			// After a comma, or on a new line that continues nothing, another expression starts.
			if token.Type == hclsyntax.TokenComma || (lineStart && !wasOperator) {
				if operators = 0; len(outer) > 0 {
					operators = outer[len(outer)-1]
				}
			}
		case hclsyntax.TokenColon, hclsyntax.TokenDot:
			afterOperator = true
		case hclsyntax.TokenQuestion, hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus,
			hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent, hclsyntax.TokenAnd, hclsyntax.TokenOr,
			hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			operators, afterOperator = operators+1, true
		}
		if lineStart = false; len(outer) > deepestNesting || operators > longestOperation {
			return token.Range.Start.Byte, true
		}
	}
	return 0, false
}

// hugeNumber finds a number with a huge exponent, also in a string that arithmetic converts to a number.
func hugeNumber(tokens hclsyntax.Tokens) (offset int, huge bool) {
	isArithmetic := func(i int) bool {
		return i >= 0 && i < len(tokens) && slices.Contains([]hclsyntax.TokenType{
			hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash,
			hclsyntax.TokenPercent,
		}, tokens[i].Type)
	}
	for i, token := range tokens {
		isOperand := token.Type == hclsyntax.TokenQuotedLit && (isArithmetic(i-2) || isArithmetic(i+2))
		if token.Type != hclsyntax.TokenNumberLit && !isOperand {
			continue
		}
		mantissa, exponent, _ := bytes.Cut(bytes.ToLower(token.Bytes), []byte("e"))
		exponent = bytes.TrimLeft(exponent, "+-0")
		if len(exponent) > longestExponent && len(bytes.Trim(slices.Concat(mantissa, exponent), "+-.0123456789")) == 0 {
			return token.Range.Start.Byte, true
		}
	}
	return 0, false
}

// exprCost is what must be known of an expression before it is evaluated.
type exprCost struct {
	functions []string
	// loops is how deep its for expressions nest, and items how many its lists and objects spell out.
	loops, items int
	// hugeNumber would take minutes to write out.
	hugeNumber bool
	// operands are the references that arithmetic converts to numbers.
	operands []hclsyntax.Expression
	depth    int
}

// Enter also bounds arithmetic, which can make a huge number of a string.
func (s *exprCost) Enter(n hclsyntax.Node) hcl.Diagnostics {
	switch n := n.(type) {
	case *hclsyntax.ForExpr:
		s.depth++
		s.loops = max(s.loops, s.depth)
	case *hclsyntax.FunctionCallExpr:
		s.functions = append(s.functions, n.Name)
	case *hclsyntax.TupleConsExpr:
		s.items += len(n.Exprs)
	case *hclsyntax.ObjectConsExpr:
		s.items += len(n.Items)
	case *hclsyntax.LiteralValueExpr:
		s.hugeNumber = s.hugeNumber || (n.Val.Type() == cty.Number && oversized(n.Val))
	case *hclsyntax.BinaryOpExpr:
		n.Op = s.bound(n.Op, n.LHS, n.RHS)
	case *hclsyntax.UnaryOpExpr:
		n.Op = s.bound(n.Op, n.Val)
	}
	return nil
}

func (s *exprCost) bound(op *hclsyntax.Operation, operands ...hclsyntax.Expression) *hclsyntax.Operation {
	for _, operand := range operands {
		if _, isReference := operand.(*hclsyntax.ScopeTraversalExpr); isReference && op.Type == cty.Number {
			s.operands = append(s.operands, operand)
		}
	}
	return boundedOperation(op)
}

func (s *exprCost) hasHugeOperand(scope *hcl.EvalContext) bool {
	return slices.ContainsFunc(s.operands, func(operand hclsyntax.Expression) bool {
		value, _ := operand.Value(scope)
		number, err := convert.Convert(value, cty.Number)
		return err == nil && oversized(number)
	})
}

func (s *exprCost) Exit(n hclsyntax.Node) hcl.Diagnostics {
	if _, ok := n.(*hclsyntax.ForExpr); ok {
		s.depth--
	}
	return nil
}

func (s *exprCost) tooCostly() bool {
	iterations := 1
	for range s.loops {
		if iterations *= s.items; iterations > mostIterations {
			return true
		}
	}
	return s.hugeNumber
}

func oversized(value cty.Value) bool {
	size, _ := measure(value)
	return size > largestValue
}

// measure stops soon after largestValue.
func measure(value cty.Value) (size, parts int) {
	_ = cty.Walk(value, func(_ cty.Path, part cty.Value) (bool, error) {
		text, _ := knownString(part)
		size, parts = size+16+len(text), parts+1
		if part.Type() == cty.Number && part.IsKnown() && !part.IsNull() {
			exponent := part.AsBigFloat().MantExp(nil)
			size += min(largestValue, max(exponent, -exponent))
		}
		if size > largestValue {
			return false, errors.ErrUnsupported
		}
		return true, nil
	})
	return size, parts
}

func (t Term) skipTooComplex() {
	if t.In.config != nil && t.File.Path != "" {
		t.In.config.Skip("a value in "+t.File.Path, "it is too large or too complex to follow")
	}
}
