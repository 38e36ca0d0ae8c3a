// Package aws signs tokens for Amazon EKS, and for any cluster that runs
// aws-iam-authenticator.
//
// For the same variables and files it signs as the identity that the AWS CLI
// would, or fails and says why. The Go SDK and aws-iam-authenticator
// choose differently, and SDKChain follows them. Variables and files are read
// again on every call.
//
// Signing needs no network. Role credentials are cached; tokens and long-lived
// keys never are.
package aws
