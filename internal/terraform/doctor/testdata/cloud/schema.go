package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	tf "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// arguments lists what a configuration may set in each type. See newBlock for the notation.
var arguments = map[string]string{
	"aws_eks_access_entry": "cluster_name",
	"aws_eks_cluster":      "name region tags",
	"aws_eks_cluster_auth": "name",
	"aws_eks_node_group":   "cluster_name",
	"azurerm_kubernetes_cluster": "name resource_group_name tags local_account_disabled private_cluster_enabled " +
		"azure_active_directory_role_based_access_control{}",
	"azurerm_resource_group":              "name",
	"civo_kubernetes_cluster":             "",
	"digitalocean_kubernetes_cluster":     "name tags",
	"external":                            "program*",
	"google_client_config":                "",
	"google_container_cluster":            "name location project tags",
	"google_service_account_access_token": "target_service_account delegates*",
	"linode_lke_cluster":                  "",
	"local_file":                          "filename content",
	"random_id":                           "",
	"random_pet":                          "",
	"talos_cluster_kubeconfig":            "",

	"argocd_project":           "",
	"flux_bootstrap_git":       "",
	"helm_release":             "name chart set{name}",
	"kubectl_manifest":         "yaml_body",
	"kubernetes_config_map_v1": "metadata{name,namespace}",
	"kubernetes_namespace_v1":  "metadata{name}",
}

const (
	cloudSettings = "region profile access_key secret_key token allowed_account_ids* subscription_id use_oidc " +
		"project credentials access_token impersonate_service_account assume_role{role_arn,external_id}"
	connectionSettings = "host cluster_ca_certificate token client_certificate client_key config_path config_context " +
		"load_config_file ignore_annotations* ignore_labels* apply_retry_count exec{api_version,command,args*,env*}"
)

// isClient says whether the provider talks to a cluster, and not to a cloud.
func (p *provider) isClient() bool {
	return slices.Contains([]string{"kubernetes", "kubectl", "helm", "flux", "argocd"}, p.name)
}

func (p *provider) settingsSchema() *tf.Schema {
	switch {
	case !p.isClient():
		return &tf.Schema{Block: newBlock(cloudSettings)}
	case p.name == "kubernetes" || p.name == "kubectl":
		return &tf.Schema{Block: newBlock(connectionSettings)}
	case p.name == "flux" || (p.name == "helm" && os.Getenv("CLOUD_HELM_VERSION") != "2"):
		return &tf.Schema{Block: newBlock("kubernetes* git*")}
	}
	block := newBlock("install_tiller")
	block.BlockTypes = []*tf.SchemaNestedBlock{
		{TypeName: "kubernetes", Nesting: tf.SchemaNestedBlockNestingModeSingle, Block: newBlock(connectionSettings)},
	}
	return &tf.Schema{Block: block}
}

// newBlock takes optional strings. NAME* takes any type, and NAME{A,B} is a nested block.
func newBlock(names string) *tf.SchemaBlock {
	block := &tf.SchemaBlock{}
	for name := range strings.FieldsSeq(names) {
		if name, inside, isBlock := strings.Cut(name, "{"); isBlock {
			nesting := tf.SchemaNestedBlockNestingModeList
			if name == "exec" {
				// As helm 3 has it, so that all clients are read alike.
				nesting = tf.SchemaNestedBlockNestingModeSingle
			}
			block.BlockTypes = append(block.BlockTypes, &tf.SchemaNestedBlock{
				TypeName: name, Nesting: nesting,
				Block: newBlock(strings.NewReplacer(",", " ", "}", "").Replace(inside)),
			})
			continue
		}
		attribute := &tf.SchemaAttribute{Name: name, Type: tftypes.String, Optional: true}
		if name, isAny := strings.CutSuffix(name, "*"); isAny {
			attribute.Name, attribute.Type = name, tftypes.DynamicPseudoType
		}
		block.Attributes = append(block.Attributes, attribute)
	}
	return block
}

// computed returns the attributes that a type computes. A client's resources create nothing, and compute their user.
func (p *provider) computed(kind string) object {
	if p.isClient() {
		return object{"user": "@USER"}
	}
	return p.values[kind]
}

func (p *provider) schema(kind string) *tf.Schema {
	block := newBlock(arguments[kind])
	for attribute, value := range p.computed(kind) {
		block.Attributes = append(block.Attributes,
			&tf.SchemaAttribute{Name: attribute, Type: convert(value).Type(), Computed: true})
	}
	return &tf.Schema{Block: block}
}

// object is a Terraform object as encoding/json would give it.
type object = map[string]any

func text(o object, name string) string {
	value, _ := o[name].(string)
	return value
}

func blocks(o object, name string) (all []object) {
	list, _ := o[name].([]any)
	for _, item := range list {
		all = append(all, item.(object))
	}
	return all
}

func convert(value any) tftypes.Value {
	switch value := value.(type) {
	case []any:
		item := convert(value[0])
		return tftypes.NewValue(tftypes.List{ElementType: item.Type()}, []tftypes.Value{item})
	case object:
		types, fields := map[string]tftypes.Type{}, map[string]tftypes.Value{}
		for name, field := range value {
			fields[name] = convert(field)
			types[name] = fields[name].Type()
		}
		return tftypes.NewValue(tftypes.Object{AttributeTypes: types}, fields)
	}
	return tftypes.NewValue(tftypes.String, fmt.Sprint(value))
}

// plain is the reverse of convert. It returns nil for a null, an unknown value, a number and a bool.
func plain(value tftypes.Value) any {
	var (
		word   string
		items  []tftypes.Value
		fields map[string]tftypes.Value
	)
	switch {
	case value.IsNull() || !value.IsKnown():
	case value.As(&word) == nil:
		return word
	case value.As(&items) == nil:
		var list []any
		for _, item := range items {
			list = append(list, plain(item))
		}
		return list
	case value.As(&fields) == nil:
		result := object{}
		for name, field := range fields {
			result[name] = plain(field)
		}
		return result
	}
	return nil
}
