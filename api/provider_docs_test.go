package api

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubetoken/kubetoken/internal/terraform/provider"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

// The pages have the paths and headings that the Terraform registry expects of a provider's docs.
func TestProviderReferenceMatchesTheSchema(t *testing.T) {
	t.Parallel()
	all, err := providerserver.NewProtocol6(provider.New())().
		GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	testkit.Must(t, err)
	pages := map[string]string{"index.md": referencePage("kubetoken Provider", "", all.Provider.Block)}
	for name, schema := range all.ResourceSchemas {
		pages["resources/"+strings.TrimPrefix(name, "kubetoken_")+".md"] =
			referencePage(name+" (Resource)", "../", schema.Block)
	}
	for name, schema := range all.EphemeralResourceSchemas {
		pages["ephemeral-resources/"+strings.TrimPrefix(name, "kubetoken_")+".md"] =
			referencePage(name+" (Ephemeral Resource)", "../", schema.Block)
	}
	for name, want := range pages {
		path := filepath.Join(testkit.Root(), "docs", name)
		if *update {
			testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			testkit.Must(t, os.WriteFile(path, []byte(want), 0o644))
		}
		if got, err := os.ReadFile(path); err != nil || strings.ReplaceAll(string(got), "\r\n", "\n") != want {
			t.Errorf("docs/%s is out of date: run `make api`", name)
		}
	}
}

// referencePage takes the path from the page to docs/. Only the provider's own page has the sources' tables.
func referencePage(title, toDocs string, block *tfprotov6.SchemaBlock) string {
	var optional, readOnly, nested strings.Builder
	for _, attribute := range block.Attributes {
		kind, description := "Object", attribute.Description
		switch attribute.Type.(type) {
		case tftypes.Map:
			kind = "Map of String"
		default:
			if attribute.Type.Is(tftypes.String) {
				kind = "String"
			}
		}
		if attribute.Sensitive {
			kind += ", Sensitive"
		}
		if first, table, isSource := strings.Cut(description, "\n\n"); isSource {
			page := ""
			if toDocs == "" {
				fmt.Fprintf(&nested, "\n### Nested Schema for `%s`\n\n%s", attribute.Name, table)
			} else {
				page = toDocs + "index.md"
			}
			description = fmt.Sprintf(
				"%s (see the [nested schema](%s#nested-schema-for-%s))",
				first,
				page,
				attribute.Name,
			)
		}
		section := &optional
		if attribute.Computed {
			section = &readOnly
		}
		fmt.Fprintf(section, "- `%s` (%s) %s\n", attribute.Name, kind, description)
	}
	page := fmt.Sprintf(
		"---\n# Generated from the provider's schema by `make api`.\npage_title: %q\n---\n\n# %s\n\n%s\n\n"+
			"[The Terraform provider](%sprovider.md) explains how to use it.\n\n## Schema\n",
		title,
		title,
		block.Description,
		toDocs,
	)
	if optional.Len() > 0 {
		page += "\n### Optional\n\n" + optional.String()
	}
	if readOnly.Len() > 0 {
		page += "\n### Read-Only\n\n" + readOnly.String()
	}
	return page + nested.String()
}
