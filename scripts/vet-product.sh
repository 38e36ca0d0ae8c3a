#!/bin/sh
# Vets the code that ships, without its tests, for the GOOS and GOARCH that are set.
set -eu
cd "$(dirname "$0")/.."
# go vet always loads a package's tests, so an overlay hides them.
overlay=$(mktemp)
trap 'rm -f "$overlay"' EXIT
printf '{"Replace":{%s}}' "$(find cmd internal pkg -name '*_test.go' | sed 's/.*/"&":""/' | paste -sd, -)" >"$overlay"
# -trimpath lets the release builds reuse what is compiled here.
# shellcheck disable=SC2046 # one argument for each package
go vet -trimpath -overlay "$overlay" $(go list -deps -f '{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}' ./cmd/kubetoken)
