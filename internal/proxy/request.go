package proxy

import (
	"net/http"
	"strings"
)

// apiPath is a request's path, taken apart as the API server does.
type apiPath struct {
	// root is /api or /apis, and empty for any other path.
	root string
	// groupVersion is "v1" or such as "apps/v1".
	groupVersion                           string
	namespace, resource, name, subresource string
}

func parsePath(path string) (p apiPath) {
	rest := strings.TrimPrefix(path, "/")
	next := func() (part string) {
		part, rest, _ = strings.Cut(rest, "/")
		return part
	}
	switch next() {
	case "api":
		p.root, p.groupVersion = "/api", next()
	case "apis":
		p.root, p.groupVersion = "/apis", strings.Trim(next()+"/"+next(), "/")
	default:
		return p
	}
	if p.resource, p.name = next(), next(); p.resource == "namespaces" && rest != "" {
		p.namespace, p.resource, p.name = p.name, next(), next()
	}
	p.subresource = next()
	return p
}

func (p apiPath) isDiscovery() bool { return p.root != "" && p.resource == "" }

// isForService matches the proxy subresource, whose answers come from a pod, a service, a node
// or whatever an aggregated API passes requests on to.
func (p apiPath) isForService() bool { return p.subresource == "proxy" }

// needsGrant leaves out discovery and the access reviews, which every authenticated user may request.
func (p apiPath) needsGrant() bool {
	return p.resource != "" && !strings.HasPrefix(p.resource, "selfsubject")
}

func isUpgrade(req *http.Request) bool { return req.Header.Get("Upgrade") != "" }

// isRead leaves out upgrades: kubectl exec is a GET, and starts a process.
func isRead(req *http.Request) bool {
	return (req.Method == http.MethodGet || req.Method == http.MethodHead) && !isUpgrade(req)
}

// isWrite reports whether req changes an object.
func isWrite(req *http.Request) bool {
	return !isRead(req) && !isUpgrade(req) && parsePath(req.URL.Path).needsGrant() && !req.URL.Query().Has("dryRun")
}

// fromTerraform matches the providers, which send either "HashiCorp/1.0 Terraform/VERSION" or the
// name of their binary. They do so under OpenTofu too.
func fromTerraform(req *http.Request) bool {
	return fromKubectlProvider(req) || strings.HasPrefix(req.UserAgent(), "terraform-provider-")
}

// fromKubectlProvider also matches most resources of the kubernetes provider, which send the same User-Agent.
func fromKubectlProvider(req *http.Request) bool {
	return strings.HasPrefix(req.UserAgent(), "HashiCorp/")
}

const helmProvider = "terraform-provider-helm"

func fromHelmProvider(req *http.Request) bool {
	return strings.HasPrefix(req.UserAgent(), helmProvider)
}

// ignoresErrors reports whether req comes from a helm provider that takes a failed request for a missing release.
// Version 2 reports the failure. If its binary's name has no version it is matched too, which is safe.
func ignoresErrors(req *http.Request) bool {
	return fromHelmProvider(req) && !strings.HasPrefix(req.UserAgent(), helmProvider+"_v2.")
}
