#!/bin/sh
# Installs the programs pinned in tools.txt into .tools/env, from conda-forge.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/.tools/env
cmp -s scripts/tools.txt .tools/installed.txt && exit 0

for installer in micromamba mamba conda; do
	command -v "$installer" >/dev/null || continue
	echo "Installing the pinned programs into .tools/env with $installer"
	rm -rf "$prefix"
	if "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --file scripts/tools.txt; then
		cp scripts/tools.txt .tools/installed.txt
		exit 0
	fi
	echo "$installer could not install them; the programs on PATH will be used." >&2
	exit 0
done
echo "Found no micromamba, mamba or conda; the programs on PATH will be used." >&2
