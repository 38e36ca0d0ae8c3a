#!/bin/sh
# Runs each fuzz target for the given time. What it finds lands in testdata/ and becomes a test.
set -eu
cd "$(dirname "$0")/.."
grep -rE --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' cmd internal pkg | while IFS=: read -r file declaration; do
	go test "./$(dirname "$file")" -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "$1"
done
