// Package gcp gets tokens for Google Kubernetes Engine.
package gcp
