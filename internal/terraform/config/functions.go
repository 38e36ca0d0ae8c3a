package config

import (
	"sync"

	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// functions are the Terraform functions that commonly compute a count or a name, and whose results stay small.
var functions = sync.OnceValue(func() map[string]function.Function {
	all := map[string]function.Function{
		"chomp": stdlib.ChompFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc,
		"concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc, "distinct": stdlib.DistinctFunc,
		"element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc, "join": stdlib.JoinFunc,
		"keys": stdlib.KeysFunc, "lookup": stdlib.LookupFunc, "lower": stdlib.LowerFunc, "max": stdlib.MaxFunc,
		"merge": stdlib.MergeFunc, "min": stdlib.MinFunc, "setunion": stdlib.SetUnionFunc,
		"setsubtract": stdlib.SetSubtractFunc, "setintersection": stdlib.SetIntersectionFunc,
		"signum": stdlib.SignumFunc, "sort": stdlib.SortFunc, "substr": stdlib.SubstrFunc,
		"trimprefix": stdlib.TrimPrefixFunc, "trimspace": stdlib.TrimSpaceFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"upper": stdlib.UpperFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,
		"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number),
		"tostring": stdlib.MakeToFunc(cty.String), "tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)),
		"toset":  stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),
		"tomap":  stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
		"length": variadic(length), "coalesce": variadic(coalesce),
		"alltrue": variadic(every(cty.True)), "anytrue": variadic(every(cty.False)),
		"sensitive": variadic(first), "nonsensitive": variadic(first),
	}
	for name, f := range all {
		all[name] = bounded(f, cty.DynamicPseudoType)
	}
	all["try"], all["can"] = tryfunc.TryFunc, tryfunc.CanFunc
	return all
})

// lookUpFunction gives any other function an unknown result. An error would make try and can take the wrong branch.
func lookUpFunction(name string) function.Function {
	if f, ok := functions()[name]; ok {
		return f
	}
	return variadic(func([]cty.Value) cty.Value { return cty.DynamicVal })
}

// bounded gives an unknown result for an oversized value. It does so for an error too, since Terraform may accept more.
func bounded(f function.Function, result cty.Type) function.Function {
	return function.New(&function.Spec{
		Params: f.Params(), VarParam: f.VarParam(), Type: function.StaticReturnType(result),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if !oversized(cty.TupleVal(args)) {
				if value, err := f.Call(args); err == nil && !oversized(value) {
					return value, nil
				}
			}
			return cty.UnknownVal(result), nil
		},
	})
}

var boundedOperations = sync.OnceValue(func() map[*hclsyntax.Operation]*hclsyntax.Operation {
	all := map[*hclsyntax.Operation]*hclsyntax.Operation{}
	for _, op := range []*hclsyntax.Operation{
		hclsyntax.OpAdd, hclsyntax.OpSubtract, hclsyntax.OpMultiply, hclsyntax.OpDivide, hclsyntax.OpModulo,
		hclsyntax.OpNegate, hclsyntax.OpGreaterThanOrEqual, hclsyntax.OpLessThanOrEqual,
	} {
		all[op] = &hclsyntax.Operation{Impl: bounded(op.Impl, op.Type), Type: op.Type}
	}
	return all
})

func boundedOperation(op *hclsyntax.Operation) *hclsyntax.Operation {
	if replacement := boundedOperations()[op]; replacement != nil {
		return replacement
	}
	return op
}

// variadic calls f only with arguments that are known, though their parts may not be.
func variadic(f func([]cty.Value) cty.Value) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl:     func(args []cty.Value, _ cty.Type) (cty.Value, error) { return f(args), nil },
	})
}

func first(args []cty.Value) cty.Value { return append(args, cty.DynamicVal)[0] }

func length(args []cty.Value) cty.Value {
	switch value := first(args); {
	case !value.IsKnown() || value.IsNull():
	case value.Type() == cty.String:
		count, _ := stdlib.Strlen(value)
		return count
	case value.Type().IsObjectType():
		return cty.NumberIntVal(int64(value.LengthInt()))
	case value.CanIterateElements():
		return value.Length()
	}
	return cty.DynamicVal
}

func coalesce(args []cty.Value) cty.Value {
	for _, value := range args {
		if !value.IsNull() && !value.RawEquals(cty.StringVal("")) {
			return value
		}
	}
	return cty.DynamicVal
}

// every returns want if all of a list's items are want, and its opposite if one is that.
func every(want cty.Value) func([]cty.Value) cty.Value {
	return func(args []cty.Value) cty.Value {
		list, result := first(args), want
		if !list.IsKnown() || list.IsNull() || !list.CanIterateElements() {
			return cty.DynamicVal
		}
		for _, item := range list.AsValueSlice() {
			if item.RawEquals(want.Not()) {
				return item
			} else if !item.RawEquals(want) {
				result = cty.DynamicVal
			}
		}
		return result
	}
}
