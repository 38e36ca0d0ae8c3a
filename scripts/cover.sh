#!/bin/sh
# Measures which statements the tests run, in their own process and in the built binaries.
# It prints each package's share, and writes bin/cover/profile.txt for `go tool cover`.
#
# Usage: scripts/cover.sh [PACKAGE...]    The default is every package.
set -eu
cd "$(dirname "$0")/.."
export KUBETOKEN_TEST_COVERDIR="$PWD/bin/cover/data"
rm -rf bin/cover
mkdir -p "$KUBETOKEN_TEST_COVERDIR"
[ $# -gt 0 ] || set -- ./...
product=$(go list ./cmd/... ./internal/... ./pkg/... | grep -v /testkit | paste -sd, -)
status=0
go test -count=1 -vet=off -parallel 5 -timeout 60m -covermode=atomic -coverpkg="$product" "$@" \
	-args -test.gocoverdir="$KUBETOKEN_TEST_COVERDIR" >bin/cover/tests.log 2>&1 || status=1
go tool covdata percent -i="$KUBETOKEN_TEST_COVERDIR" -pkg="$product"
go tool covdata textfmt -i="$KUBETOKEN_TEST_COVERDIR" -pkg="$product" -o bin/cover/profile.txt
go tool cover -func bin/cover/profile.txt | tail -n 1
[ $status = 0 ] || echo "Some tests failed: see bin/cover/tests.log." >&2
exit $status
