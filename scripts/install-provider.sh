#!/bin/sh
# Builds the provider, and puts it where Terraform and OpenTofu find it with no settings, root or network.
#
# usage: install-provider.sh [DIR]
#
# DIR is where Terraform starts. It gets a terraform.d/plugins to commit, for this machine and for
# linux/amd64, which hosted runners are. PROVIDER_PLATFORMS names others in place of the latter.
set -eu
unset CDPATH
checkout=$(cd "$(dirname "$0")/.." && pwd)
own=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
platforms=$own

dir=${1:-}
# make leaves the tilde of DIR=~/infra as it is.
case $dir in \~ | \~/*) dir=$HOME${dir#\~} ;; esac
if [ -n "$dir" ]; then
	dir=${dir%/}
	dir=${dir%terraform.d/plugins}
	plugins=${dir:-.}/terraform.d/plugins
	platforms=$(echo "$own ${PROVIDER_PLATFORMS:-linux/amd64}" | tr ' ' '\n' | sort -u)
elif [ "${own%/*}" = windows ]; then
	plugins=$APPDATA/terraform.d/plugins
elif [ -n "${XDG_CONFIG_HOME:-}" ] && [ -d "$XDG_CONFIG_HOME/opentofu" ] && [ ! -e "$HOME/.terraform.d" ]; then
	# Once ~/.terraform.d exists, OpenTofu no longer reads its logins from there. Terraform and OpenTofu both look here too.
	plugins=${XDG_DATA_HOME:-$HOME/.local/share}/terraform/plugins
	[ "${own%/*}" != darwin ] || plugins="$HOME/Library/Application Support/io.terraform/plugins"
else
	plugins=$HOME/.terraform.d/plugins
fi
mkdir -p -- "$plugins"
plugins=$(cd -- "$plugins" && pwd)
registries="registry.terraform.io registry.opentofu.org"

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
for platform in $platforms; do
	(cd "$checkout" && CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -buildvcs=false \
		-ldflags='-s -w -funcalign=16' -o "$built/${platform%/*}_${platform#*/}" ./cmd/terraform-provider-kubetoken)
done

# each COMMAND VERSION runs COMMAND with every build and its place.
each() {
	for registry in $registries; do
		for build in "$built"/*; do
			place=$plugins/$registry/kubetoken/kubetoken/$2/${build##*/}/terraform-provider-kubetoken_v$2
			case ${build##*/} in windows_*) place=$place.exe ;; esac
			"$1" "$build" "$place" || return
		done
	done
}
same() { cmp -s "$1" "$2"; }
put() { mkdir -p "${2%/*}" && cp "$1" "$2" && chmod 755 "$2"; }

# A lock file holds a version's checksum, and `init` refuses another binary under that version, even with
# -upgrade. So each new build is a new version, and the old ones stay for the lock files that name them.
latest=0
for folder in "$plugins"/*/kubetoken/kubetoken/0.0.*; do
	case ${folder##*.} in *[!0-9]*) continue ;; esac
	[ "${folder##*.}" -le "$latest" ] || latest=${folder##*.}
done
if each same "0.0.$latest"; then
	echo "kubetoken/kubetoken 0.0.$latest in $plugins is up to date."
	exit
fi
now=$(date +%s)
version=0.0.$((now > latest ? now : latest + 1))
each put "$version"
echo "Installed kubetoken/kubetoken $version in $plugins."
[ "$latest" = 0 ] || echo "A folder keeps the version in its lock file until you run init -upgrade there."
