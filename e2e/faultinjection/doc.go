// Package faultinjection tests that no fault loses Terraform state or reaches the wrong cluster.
//
// A scenario is one Terraform command, run through one of kubetoken's front ends with one provider. The test runs it
// once with no fault, to learn which requests it makes. A case then runs it again from the same state, with one fault
// that begins at one of those requests, and checks the invariants. docs/testing.md says how to run the cases.
package faultinjection
