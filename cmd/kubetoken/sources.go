package main

// The table of sources. Each package registers its own subcommand.
import (
	_ "github.com/kubetoken/kubetoken/pkg/providers/aws"              // eks
	_ "github.com/kubetoken/kubetoken/pkg/providers/azure"            // aks
	_ "github.com/kubetoken/kubetoken/pkg/providers/gardener"         // gardener
	_ "github.com/kubetoken/kubetoken/pkg/providers/gcp"              // gke
	_ "github.com/kubetoken/kubetoken/pkg/providers/kubeconfigsecret" // secret
)
