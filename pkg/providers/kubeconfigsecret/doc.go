// Package kubeconfigsecret reads a cluster's credential from a Secret in another cluster.
package kubeconfigsecret
