package block

import (
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// Body is the inside of a block or an object.
type Body []Item

// Item is an attribute or a nested block. One with neither Value nor Body is left out, unless Keep is set.
type Item struct {
	// Name is an attribute's name, or a block's type and labels.
	Name  string
	Value Expr
	Body  Body
	// Object writes Body as `name = { … }` instead of as a block.
	Object bool
	// Keep writes a block even if its Body is empty.
	Keep bool
	// Comment is written above the item, and may have several lines.
	Comment string
}

// IsEmpty is true for an item with neither Value nor Body.
func (item Item) IsEmpty() bool { return item.Value == "" && len(item.Body) == 0 }

// String renders the items, each line ended.
func (body Body) String() string {
	var text strings.Builder
	body.write(&text)
	return string(hclwrite.Format([]byte(text.String())))
}

func (body Body) write(text *strings.Builder) {
	for _, item := range body {
		for line := range strings.Lines(item.Comment) {
			text.WriteString("# " + strings.TrimSuffix(line, "\n") + "\n")
		}
		switch {
		case item.Value != "":
			text.WriteString(item.Name + " = " + string(item.Value) + "\n")
		case item.Keep && len(item.Body) == 0:
			text.WriteString(item.Name + " {}\n")
		case len(item.Body) > 0:
			text.WriteString(item.Name)
			if item.Object {
				text.WriteString(" =")
			}
			text.WriteString(" {\n")
			item.Body.write(text)
			text.WriteString("}\n")
		}
	}
}
