package block

import "slices"

// APIVersion is the ExecCredential version that every release of the providers accepts.
const APIVersion Expr = `"client.authentication.k8s.io/v1beta1"`

// BrokerCA reads the broker's CA from its default home, again in each run.
const BrokerCA Expr = `file(pathexpand("~/.kube/kubetoken/ca.crt"))`

// File reads a file again in each run, as for the broker's CA in a home that is not the default.
func File(path string) Expr { return "file(" + String(path) + ")" }

// Syntax is where a provider keeps its connection settings.
type Syntax int

// The providers' syntaxes.
const (
	Flat  Syntax = iota // kubernetes and kubectl: in the provider block itself
	Helm2               // in a kubernetes block
	Helm3               // in a kubernetes attribute
)

// Provider is a provider block that connects to a cluster.
type Provider struct {
	// Name is the block's label, such as kubernetes or helm.
	Name   string
	Alias  string
	Syntax Syntax

	Host, CA, TLSServerName, ProxyURL, Insecure Expr
	// Exec is left out if it has no Command.
	Exec Exec

	// Settings are further items for the block itself, and Connection for the place beside Host.
	Settings, Connection Body
}

// Exec is the credential plugin's call.
type Exec struct {
	// APIVersion defaults to the constant of that name.
	APIVersion Expr
	Command    Expr
	Args       []Expr
	Env        map[string]Expr
}

// String renders the block, with a final newline.
func (p Provider) String() string {
	connection := slices.Concat(Body{
		{Name: "host", Value: p.Host},
		{Name: "cluster_ca_certificate", Value: p.CA},
		{Name: "tls_server_name", Value: p.TLSServerName},
		{Name: "proxy_url", Value: p.ProxyURL},
		{Name: "insecure", Value: p.Insecure},
	}, p.Connection, Body{{Name: "exec", Body: p.Exec.Body(), Object: p.Syntax == Helm3}})
	if p.Syntax != Flat {
		connection = Body{{Name: "kubernetes", Body: connection, Object: p.Syntax == Helm3}}
	}
	var alias Body
	if p.Alias != "" {
		alias = Body{{Name: "alias", Value: String(p.Alias)}}
	}
	return Body{
		{Name: "provider " + string(String(p.Name)), Body: slices.Concat(alias, p.Settings, connection)},
	}.String()
}

// Body is the inside of the exec block.
func (e Exec) Body() Body {
	if e.Command == "" {
		return nil
	}
	if e.APIVersion == "" {
		e.APIVersion = APIVersion
	}
	body := Body{{Name: "api_version", Value: e.APIVersion}, {Name: "command", Value: e.Command}}
	if len(e.Args) > 0 {
		body = append(body, Item{Name: "args", Value: List(e.Args...)})
	}
	return append(body, Env(e.Env))
}
