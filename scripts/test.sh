#!/bin/sh
# Runs every test under the race detector, then lists what was skipped and why.
set -u
cd "$(dirname "$0")/.."
KUBETOKEN_TEST_SKIPS=$(mktemp)
export KUBETOKEN_TEST_SKIPS
trap 'rm -f "$KUBETOKEN_TEST_SKIPS"' EXIT

# Go's test cache cannot see the built binary or the real programs, hence -count=1.
CGO_ENABLED=1 go test -race -count=1 -timeout 60m ./...
status=$?

if [ -s "$KUBETOKEN_TEST_SKIPS" ]; then
	echo
	echo "SKIPPED $(wc -l <"$KUBETOKEN_TEST_SKIPS" | tr -d ' ') tests (under CI=true each is a failure):"
	sort "$KUBETOKEN_TEST_SKIPS" | sed 's/^/  /'
fi
exit $status
