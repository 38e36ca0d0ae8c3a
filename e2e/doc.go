// Package e2e holds the tests and benchmarks that every source shares, and those
// of the broker. All run the built binary, against loopback only.
package e2e
