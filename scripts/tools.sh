#!/bin/sh
# Installs pinned programs from conda-forge: tools.txt into .tools/env, and each tools-NAME.txt into .tools/env-NAME.
# A list with a prefix of its own can hold a second version of a program.
#
# Usage: scripts/tools.sh [NAME...]    With no name, it installs every list but "clouds", which is over 1 GB.
set -eu
cd "$(dirname "$0")/.."

# install takes "" or "-NAME". It does nothing if the list has not changed since it was installed.
install() {
	list=scripts/tools$1.txt prefix=.tools/env$1 stamp=.tools/installed$1.txt
	[ -f "$list" ] || { echo "$list does not exist." >&2; exit 2; }
	cmp -s "$list" "$stamp" && return
	for installer in micromamba mamba conda; do
		command -v "$installer" >/dev/null || continue
		echo "Installing $list into $prefix with $installer"
		rm -rf "$prefix" "$stamp"
		mkdir -p .tools
		if "$installer" create --yes --quiet --prefix "$(cd .tools && pwd -P)/env$1" \
			--override-channels --channel conda-forge --file "$list"; then
			cp "$list" "$stamp"
		else
			echo "$installer could not install $list; the programs on PATH will be used." >&2
		fi
		return
	done
	echo "Found no micromamba, mamba or conda; the programs on PATH will be used." >&2
	exit 0
}

for name; do install "-$name"; done
[ $# -gt 0 ] || for file in scripts/tools.txt scripts/tools-*.txt; do
	suffix=${file#scripts/tools}
	[ "$suffix" = -clouds.txt ] || install "${suffix%.txt}"
done
