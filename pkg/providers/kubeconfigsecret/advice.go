package kubeconfigsecret

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// advise says which Secret err is about, and adds the flag that fixes it, if there is one.
func advise(where string, err error) error {
	placed := &credential.Error{Kind: credential.KindOf(err), Err: fmt.Errorf("%s: %w", where, err)}
	switch {
	case errors.Is(err, kubeconfig.ErrChooseContext):
		placed.Hint = "choose one with --secret-context"
	case errors.Is(err, kubeconfig.ErrNoServer):
		placed.Kind, placed.Hint = credential.Usage, "say where the cluster is with --server"
	case errors.Is(err, kubeconfig.ErrProxy):
		placed.Hint = "if you trust whoever can write the Secret to route your traffic, add --allow-proxy-url"
	case errors.Is(err, kubeconfig.ErrInsecure):
		placed.Hint = "name the cluster's CA with --certificate-authority, " +
			"or accept an unverified server with --allow-insecure-skip-tls-verify"
	}
	return placed
}

func adviseForGardener(err error, namespace, name string) error {
	shoot, ok := strings.CutSuffix(name, ".kubeconfig")
	if !ok || credential.KindOf(err) != credential.NotFound {
		return err
	}
	return credential.Errorf(credential.NotFound, "%w", err).
		WithHint("Gardener no longer makes this Secret; for a shoot, "+
			"use `kubetoken gardener --shoot %s --namespace %s`",
			shoot, namespace)
}

// checkCrossplane refuses a connection Secret to which Crossplane will never add a credential, so that nobody waits
// for one. found is what the Secret holds now.
func (s secret) checkCrossplane(where string, found candidate) error {
	fromCrossplane := strings.HasPrefix(s.Type, "connection.crossplane.io/") || len(s.Data["clusterCA"]) > 0
	// Crossplane writes the address and the credential together. For GKE it writes only the address.
	addressOnly := fromCrossplane && credential.KindOf(found.credErr) == credential.NotReady &&
		found.cluster.Server != ""
	// An EKS Cluster of Upbound's provider leaves its Secret empty.
	ofEKSCluster := len(s.Data) == 0 && slices.ContainsFunc(s.Metadata.Owners, func(o metav1.OwnerReference) bool {
		return o.Kind == "Cluster" && strings.HasPrefix(o.APIVersion, "eks.aws.") &&
			strings.Contains(o.APIVersion, ".upbound.io/")
	})
	if !addressOnly && !ofEKSCluster {
		return nil
	}
	hint := "use `kubetoken gke` for a GKE cluster, or that cloud's own source for another"
	if ofEKSCluster || strings.Contains(found.cluster.Server, ".eks.amazonaws.com") {
		hint = "create a ClusterAuth for the cluster and name its Secret, or use `kubetoken eks`"
	}
	return credential.Errorf(credential.NoCredentials, "%s: Crossplane never writes a credential there", where).
		WithHint("%s", hint)
}
