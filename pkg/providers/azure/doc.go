// Package azure gets credentials for Azure Kubernetes Service.
package azure
