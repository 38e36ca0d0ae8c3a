// Package gcp gets tokens for Google Kubernetes Engine, and finds its clusters by name.
//
// A token is an ordinary Google access token. It is not bound to a cluster, so
// every cluster that one identity uses shares it.
package gcp
