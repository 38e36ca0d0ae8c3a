// Package aws signs tokens for Amazon EKS, and for any cluster that runs
// aws-iam-authenticator.
//
// It finds credentials in the AWS CLI's order, which is not the Go SDK's. For
// the same variables and files it signs as the identity that the CLI would, or
// fails and names the conflict. Both are read again on every call.
//
// Signing needs no network. Role credentials are cached; tokens and long-lived
// keys never are.
package aws
