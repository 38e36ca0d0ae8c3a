#!/bin/sh
# Builds aws-iam-authenticator, at the version in go.mod and with its release flags,
# into bin/peers. A scratch module keeps its server's dependencies out of go.mod.
set -eu
cd "$(dirname "$0")/.."
module=sigs.k8s.io/aws-iam-authenticator
version=$(go list -m -f '{{.Version}}' $module)
out=$PWD/bin/peers/aws-iam-authenticator
go version -m "$out" 2>/dev/null | grep -q "$version" && exit 0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
go mod init peer 2>/dev/null
go get "$module/cmd/aws-iam-authenticator@$version"
CGO_ENABLED=0 go build -ldflags='-s -w' -o "$out" $module/cmd/aws-iam-authenticator
