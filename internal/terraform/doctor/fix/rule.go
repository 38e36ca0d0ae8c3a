package fix

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// A blank is a bare name, so Terraform refuses a pasted block that still has one.
const blankPrefix = "FILL_IN_"

func blank(what string) block.Expr {
	return block.Expr(blankPrefix + strings.ToUpper(block.Attribute(what)))
}

// isSet is also true for a variable that is empty now, because another run may set it.
func isSet(t config.Term) bool { return !t.IsEmptyLiteral() }

// copy returns the expression for the setting of that name, or a blank if the expression cannot be copied.
func (d *draft) copy(t config.Term, name string) block.Expr {
	if !d.canCopy(t) || mayBeSecret(t.Node, name) {
		return blank(name)
	}
	return block.Expr(withoutComments(t.Text()))
}

// canCopy reports whether an expression means the same anywhere in the draft's module, and in every run.
func (d *draft) canCopy(t config.Term) bool {
	isHeredoc := func(token hclsyntax.Token) bool { return token.Type == hclsyntax.TokenOHeredoc }
	if t.Absent() || t.Expr == nil || t.In != d.in || t.Calls("uuid", "timestamp", "plantimestamp", "bcrypt") ||
		slices.ContainsFunc(tokensOf(t.Text()), isHeredoc) {
		return false
	}
	owner := config.Term{Node: t.File.BlockAt(t.Whole.Start.Byte)}
	_, isReference := t.Expr.(*hclsyntax.ScopeTraversalExpr)
	for _, traversal := range t.Expr.Variables() {
		path := config.Steps(traversal)
		referent, rest := d.in.Referent(path)
		isNamedValue := slices.Contains([]string{"var", config.Local, "path", "terraform"}, path[0])
		// With count or for_each, an expression may fail in the runs where its owner has no instance.
		mayNotExist := owner.Repeats() && (referent.Repeats() || (isNamedValue && (len(rest) > 0 || !isReference)))
		if isIterator := referent.Absent() && !isNamedValue; isIterator || mayNotExist {
			return false
		}
	}
	return true
}

// whyNotEditable returns "" for a block, or a part of one, that --fix may edit.
func (d *draft) whyNotEditable(t config.Term) string {
	info, err := os.Lstat(t.File.Path)
	firstLine, _, _ := bytes.Cut(t.File.Data, []byte("\n"))
	switch top, generator := t.File.BlockAt(t.Whole.Start.Byte), d.cfg.GeneratedBy(t.File); {
	case generator != "":
		return "Terragrunt generates that file. Make the change in " + generator
	case bytes.Contains(bytes.ToUpper(firstLine), []byte("DO NOT EDIT")):
		return "its first line says DO NOT EDIT. Make the change where the file is generated"
	case d.cfg.Unit != nil, d.UsesTerragrunt:
		return "Terragrunt may copy it, and add provider blocks. Make the change in the unit's source module"
	case t.In.Downloaded:
		return "it belongs to a downloaded module, which `init` overwrites. Make the change in the module's source"
	case t.In.CalledTwice(), d.Shared(t.In.Dir):
		return "the module has, or may have, several callers. They may need different changes"
	case d.cfg.Incomplete:
		return "another file cannot be read"
	case t.File.IsJSON():
		return "it is JSON. The change is shown as HCL"
	case t.File.IsOverride(), t.Overridden, d.at.Overridden:
		return "the block is defined more than once, as with an override file"
	case t.In.MixesTofuFiles:
		return "the module has both .tf and .tofu files, so Terraform and OpenTofu read different configurations"
	case err != nil || info.Mode()&os.ModeSymlink != 0:
		return "it is a symbolic link, which other folders may share"
	case t.In != d.in, top == nil, top.Name == "locals", top.Name == "variable":
		return "the settings are defined outside the block, and may have other uses"
	case !d.manual && parseBody(inside(t.Node)) == nil:
		return "the settings have commas or quoted names"
	}
	return ""
}

// review makes the draft manual if it breaks the rule in the package's comment.
func (d *draft) review() {
	edited, text := []config.Term{}, strings.Join(d.additions, "")
	for _, c := range d.changes {
		edited, text = appendNew(edited, c.parent), text+block.Body{c.item}.String()
	}
	if len(d.additions) > 0 || (!d.at.Absent() && d.cfg.GeneratedBy(d.at.File) != "") {
		edited = append(edited, d.at)
	}
	for _, t := range edited {
		if why := d.whyNotEditable(t); why != "" {
			d.leave("--fix does not edit %s, because %s.", t.File.Path, why)
		}
	}
	if strings.Contains(text, blankPrefix) || strings.Contains(text, keepMarker) {
		d.leave("Replace each %s… with the value. doctor copies only expressions of the same module that give "+
			"the same result in every run, and no text that may be a secret.", blankPrefix)
	}
}
