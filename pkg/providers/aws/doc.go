// Package aws signs tokens for Amazon EKS.
package aws
