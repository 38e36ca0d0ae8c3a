package kube

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
)

// inCluster stands for the cluster of whichever pod makes the call.
const inCluster = "in-cluster"

// Place has the server's URL as its Account. Its Area is namespace or, if that is empty, the context's namespace.
// It reads the options and the file that they name, and no variable.
func (o Options) Place(namespace string) source.Place {
	place, server := source.Place{Area: namespace}, o.Server
	if o.InCluster {
		place.Account = inCluster
		return place
	}
	// A merge asks this of every entry, and those that are pinned need no file.
	if o.Kubeconfig != "" && (server == "" || namespace == "") {
		if chosen, err := o.load(); err == nil {
			server, place.Area = cmp.Or(server, chosen.cluster.Server), cmp.Or(namespace, chosen.namespace)
		}
	}
	place.Account = canonical(server)
	if address, err := url.Parse(place.Account); err == nil {
		place.AccountLabel = cmp.Or(o.Context, address.Hostname())
	}
	return place
}

// canonical gives all URLs of one server the same spelling. It returns "" for an invalid URL.
func canonical(server string) string {
	server, ok := serverURL(server)
	if !ok {
		return ""
	}
	return strings.TrimSuffix(strings.Replace(strings.ToLower(server)+"/", ":443/", "/", 1), "/")
}

// Contexts returns the names that Context can take, or none if the files cannot be read.
func (o Options) Contexts() []string {
	paths, err := kubeconfig.Paths(o.Kubeconfig)
	if err != nil {
		return nil
	}
	config, _, err := kubeconfig.Load(paths)
	if err != nil {
		return nil
	}
	return kubeconfig.ContextNames(config)
}

// Reason says why the options lead to the context that they do.
func (o Options) Reason() string {
	switch {
	case o.InCluster:
		return "--in-cluster is given"
	case o.Context != "":
		return "that context is named"
	case o.Kubeconfig == "" && os.Getenv("KUBECONFIG") != "":
		return "that is the current context of the files in KUBECONFIG"
	}
	return "that is the file's current context"
}

// Origin says where the session's credentials come from, and holds none of them.
func (s *Session) Origin() string {
	var kinds []string
	switch {
	case s.plugin != nil:
		kinds = append(kinds, "the plugin "+filepath.Base(s.plugin.name()))
	case s.basic != "":
		kinds = append(kinds, "the password")
	case s.entries.user.TokenFile != "":
		kinds = append(kinds, "the token file")
	case s.cred.Token != "":
		kinds = append(kinds, "the token")
	}
	if s.plugin == nil && len(s.cred.ClientCertificate) > 0 {
		kinds = append(kinds, "the client certificate")
	}
	origin := s.entries.name
	if len(kinds) > 0 {
		origin = strings.Join(kinds, " and ") + " of " + origin
	}
	if files := s.entries.files; len(files) > 0 {
		origin += " in " + strings.Join(files, ", ")
	}
	if as := s.entries.user.Impersonate; as != "" {
		origin += fmt.Sprintf(", acting as %q", as)
	}
	return origin
}

// lookedUpAs ends a message with the context's user. A pod's service account is already named as the context.
func (s *Session) lookedUpAs() string {
	if s.entries.userName == "" {
		return ""
	}
	return ", looked up as user " + redact.Quote(s.entries.userName) + " of " + s.entries.user.LocationOfOrigin
}

// Name returns the context's name.
func (s *Session) Name() string { return cmp.Or(s.entries.context, inCluster) }

// Pins returns the flag that pins later calls to this cluster. --in-cluster needs none.
func (s *Session) Pins() map[string]string {
	if s.entries.context == "" {
		return map[string]string{}
	}
	return map[string]string{ServerFlag: s.cluster.Server}
}

// Account returns what Place.Account is for options with this session's Pins.
func (s *Session) Account() string {
	if s.entries.context == "" {
		return inCluster
	}
	return canonical(s.cluster.Server)
}
