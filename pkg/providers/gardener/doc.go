// Package gardener gets certificates for Gardener shoots.
package gardener
