package gcp

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"slices"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	endpointPublic  = "public"
	endpointPrivate = "private"
	endpointDNS     = "dns"
)

// description is the part of Google's Cluster resource that says how to connect.
type description struct {
	Status        string `json:"status"`
	StatusMessage string `json:"statusMessage"`
	Endpoint      string `json:"endpoint"`
	Auth          struct {
		CA []byte `json:"clusterCaCertificate"`
	} `json:"masterAuth"`
	Endpoints struct {
		DNS struct {
			Endpoint string `json:"endpoint"`
			Open     bool   `json:"allowExternalTraffic"`
		} `json:"dnsEndpointConfig"`
		IP *struct {
			Enabled       bool   `json:"enabled"`
			PublicEnabled bool   `json:"enablePublicEndpoint"`
			Public        string `json:"publicEndpoint"`
			Private       string `json:"privateEndpoint"`
		} `json:"ipEndpointsConfig"`
	} `json:"controlPlaneEndpointsConfig"`
	// Legacy is where older versions of the API put the addresses.
	Legacy struct {
		PrivateOnly bool   `json:"enablePrivateEndpoint"`
		Public      string `json:"publicEndpoint"`
		Private     string `json:"privateEndpoint"`
	} `json:"privateClusterConfig"`
}

func invalidDescription(name clusterName) error {
	return credential.Errorf(credential.Unavailable, "the answer for cluster %s is not a usable description of it",
		name).WithHint(proxyHint)
}

func parseCluster(body []byte, name clusterName, endpoint string) (source.Found, error) {
	var d description
	if json.Unmarshal(body, &d) != nil || d.Status == "" {
		return source.Found{}, invalidDescription(name)
	}
	return d.found(name, endpoint)
}

// found accepts a cluster that is RECONCILING, DEGRADED or in ERROR, as gcloud does, because its API may still answer.
func (d description) found(name clusterName, endpoint string) (source.Found, error) {
	notReady := credential.Errorf(credential.NotReady, "cluster %s is not ready: %s", name,
		googleError{d.Status, d.StatusMessage})
	var failed error
	switch {
	case d.Status == "ERROR":
		failed = source.Final(notReady.WithHint("`gcloud container operations list` shows what failed"))
	case d.Status == "PROVISIONING" || d.Status == "STOPPING" || d.Endpoint+d.Endpoints.DNS.Endpoint == "":
		return source.Found{}, notReady.WithHint("if it is being created, `kubetoken wait` waits for it")
	}
	cluster, err := d.connection(name, endpoint)
	if err != nil {
		return source.Found{}, cmp.Or(failed, err)
	}
	private := d.Legacy.Private
	if d.Endpoints.IP != nil {
		private = cmp.Or(d.Endpoints.IP.Private, private)
	}
	return source.Found{
		Cluster: cluster, OtherAddresses: d.otherHosts(cluster.Server), Unfinished: failed,
		PrivateEndpoint: cluster.Server == "https://"+private,
	}, nil
}

// otherHosts returns the cluster's hosts except server. It includes endpoints that are turned off, because Terraform
// reports those too.
func (d description) otherHosts(server string) []string {
	hosts := []string{d.Endpoint, d.Endpoints.DNS.Endpoint, d.Legacy.Public, d.Legacy.Private}
	if ip := d.Endpoints.IP; ip != nil {
		hosts = append(hosts, ip.Public, ip.Private)
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool {
		return !isHost(host) || "https://"+host == server
	})
}

func (d description) connection(name clusterName, endpoint string) (credential.Cluster, error) {
	host, endpoint := d.address(endpoint)
	switch {
	case host == "":
		return credential.Cluster{},
			credential.Errorf(credential.Usage, "cluster %s has no %s endpoint", name, endpoint).
				WithHint("enable that endpoint, or choose another endpoint with --endpoint")
	case !isHost(host):
		return credential.Cluster{}, invalidDescription(name)
	case endpoint == endpointDNS && !d.Endpoints.DNS.Open:
		return credential.Cluster{},
			credential.Errorf(credential.Denied, "the DNS endpoint of cluster %s does not allow "+
				"external traffic", name).
				WithHint("set allow_external_traffic, or run `gcloud container clusters update --enable-dns-access`")
	case endpoint == endpointDNS:
		// Google's front end serves this name with a public certificate, which the cluster's CA would reject.
		return credential.Cluster{Server: "https://" + host}, nil
	case !x509.NewCertPool().AppendCertsFromPEM(d.Auth.CA):
		return credential.Cluster{}, invalidDescription(name)
	}
	return credential.Cluster{Server: "https://" + host, CertificateAuthority: d.Auth.CA}, nil
}

// address returns "" for an endpoint that is turned off. "auto" selects "dns" if the cluster has no IP endpoint.
func (d description) address(endpoint string) (host, chosen string) {
	dns, ip := d.Endpoints.DNS.Endpoint, d.Endpoints.IP
	dnsOnly := dns != "" && (d.Endpoint == dns || d.Endpoint == "" || (ip != nil && !ip.Enabled))
	switch {
	case endpoint == endpointDNS || (endpoint == auto && dnsOnly):
		return dns, endpointDNS
	case dnsOnly:
		return "", endpoint
	case endpoint == auto:
		return d.Endpoint, endpoint
	case endpoint == endpointPrivate && ip != nil:
		return cmp.Or(ip.Private, d.Legacy.Private), endpoint
	case endpoint == endpointPrivate:
		return d.Legacy.Private, endpoint
	case ip != nil && ip.PublicEnabled:
		return cmp.Or(ip.Public, d.Endpoint), endpoint
	case ip == nil && !d.Legacy.PrivateOnly:
		return d.Endpoint, endpoint
	}
	return "", endpoint
}
