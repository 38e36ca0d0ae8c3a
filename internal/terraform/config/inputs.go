package config

import (
	"os"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// readInputs sets the root's variables in Terraform's order, in which the last one wins.
func (c *Config) readInputs() {
	inputs := map[string]cty.Value{}
	// A source of values that cannot be read may set any variable.
	makeUnknown := func() {
		for _, variable := range c.Root.Blocks("variable") {
			inputs[variable.Labels[0]] = cty.DynamicVal
		}
	}
	if c.Unit != nil {
		makeUnknown()
	}
	for _, variable := range c.Root.Blocks("variable") {
		if value := c.getenv("TF_VAR_" + variable.Labels[0]); value != "" {
			inputs[variable.Labels[0]] = cty.StringVal(value)
			if want, _ := variable.constraint(); variable.Field("type") != nil && !want.IsPrimitiveType() {
				inputs[variable.Labels[0]] = standalone(value).literalValue()
			}
		}
	}
	for _, name := range c.InputFiles() {
		file, ok := c.readFile(c.Path(name))
		if !ok {
			makeUnknown()
		}
		if file == nil {
			continue
		}
		for _, n := range file.Nodes {
			inputs[n.Name] = Term{n, emptyModule()}.literalValue()
		}
	}
	c.Root.inputs = inputs
}

func (t Term) literalValue() cty.Value {
	if t.Absent() {
		return cty.DynamicVal
	}
	return t.Evaluate()
}

// InputFiles names the files of variables that Terraform reads without -var-file.
func (c *Config) InputFiles() []string {
	var usual, automatic []string
	entries, _ := os.ReadDir(c.Root.Dir)
	for _, entry := range entries {
		if name := strings.TrimSuffix(entry.Name(), ".json"); name == "terraform.tfvars" {
			usual = append(usual, entry.Name())
		} else if strings.HasSuffix(name, ".auto.tfvars") {
			automatic = append(automatic, entry.Name())
		}
	}
	return append(usual, automatic...)
}
