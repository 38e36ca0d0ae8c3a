#!/bin/sh
# Runs every test once, then lists what was skipped and why.
set -u
cd "$(dirname "$0")/.."
KUBETOKEN_TEST_SKIPS=$(mktemp)
export KUBETOKEN_TEST_SKIPS
trap 'rm -f "$KUBETOKEN_TEST_SKIPS"' EXIT

# The race detector sees only its own process, and most tests drive the built binary. So it
# goes to the packages whose tests run goroutines side by side, and to the broker under load.
concurrent='/(internal/(broker|host|proxy|tunnel|worker)|pkg/cache)$'
status=0
# Go's test cache cannot see the built binary or the real programs, hence -count=1. `make lint` vets.
# shellcheck disable=SC2046 # one argument for each package
CGO_ENABLED=1 go test -race -count=1 -vet=off -timeout 30m $(go list ./... | grep -E "$concurrent") || status=1
# Many tests wait for a deadline or a server, so more run at once than there are processors.
# shellcheck disable=SC2046
KUBETOKEN_TEST_RACE=true go test -count=1 -vet=off -parallel 5 -timeout 60m $(go list ./... | grep -vE "$concurrent") || status=1

if [ -s "$KUBETOKEN_TEST_SKIPS" ]; then
	echo
	echo "SKIPPED $(wc -l <"$KUBETOKEN_TEST_SKIPS" | tr -d ' ') tests (under CI=true each is a failure):"
	sort "$KUBETOKEN_TEST_SKIPS" | sed 's/^/  /'
fi
exit $status
