// Package azure gets credentials for Azure Kubernetes Service.
//
// It logs in to Microsoft Entra ID with the variables that Terraform's azurerm
// provider and the Azure SDKs read, and asks Azure Resource Manager about a
// cluster only when Options names one.
package azure

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	sourceName = "aks"
	// aksServerID is the audience of every cluster with managed Entra integration, in every cloud.
	aksServerID = "6dae42f8-4368-4678-94ff-3960e28e3630"
)

type aks struct {
	options Options
	cloud   cloud
	// cluster is zero when none is named.
	cluster clusterID
	// usesARM is set where a cluster is named, and for a listing.
	usesARM bool
	log     *slog.Logger
	// session lets one prompt serve every token when there is no cache.
	session *sessionMemory
}

// New checks the options. It reads no credential and uses no network.
func New(options Options) (credential.Source, error) {
	a, err := newAKS(options)
	if err != nil {
		return nil, err
	}
	return a, nil
}

func newAKS(options Options) (*aks, error) {
	redact.Add(options.ClientSecret, options.ClientCertificatePassword)
	options.tidy()
	if err := options.check(); err != nil {
		return nil, err
	}
	cluster, err := parseClusterID(options)
	if err != nil {
		return nil, err
	}
	cloud, err := chooseCloud(options)
	if err != nil && options.Environment == "" && !options.needsCloud() {
		// This login does not use the cloud's name, so an invalid variable is not an error.
		unnamed := options
		unnamed.Environment = "public"
		cloud, err = chooseCloud(unnamed)
	}
	if err != nil {
		return nil, err
	}
	return &aks{
		options: options, cloud: cloud, cluster: cluster, usesARM: options.Cluster != "",
		log:     cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		session: &sessionMemory{busy: make(chan struct{}, 1)},
	}, nil
}

// Credential returns an Entra token or, for a named cluster without Entra ID, its local credential.
func (a *aks) Credential(ctx context.Context) (credential.Credential, error) {
	if a.options.Cluster != "" {
		cluster, err := a.managedCluster()
		if err != nil {
			return credential.Credential{}, err
		}
		return cluster.credential(ctx)
	}
	login, err := a.login()
	if err != nil {
		return credential.Credential{}, err
	}
	return a.token(ctx, login, cmp.Or(a.options.ServerID, aksServerID))
}

// Cluster asks Resource Manager every time, since a recreated cluster has a new address and CA.
func (a *aks) Cluster(ctx context.Context) (credential.Cluster, error) {
	found, err := a.Find(ctx)
	return found.Cluster, err
}

// Find is Cluster, with the cluster's other names and the flags that pin later calls to this cluster.
func (a *aks) Find(ctx context.Context) (source.Found, error) {
	if a.options.Cluster == "" {
		return source.Found{}, credential.Errorf(credential.Usage, "no cluster is named").
			WithHint("add --cluster with --resource-group and --subscription, or --cluster with a resource ID")
	}
	cluster, err := a.managedCluster()
	if err != nil {
		return source.Found{}, err
	}
	return cluster.find(ctx)
}
