#!/bin/sh
# Builds dist/ for the platforms named, such as linux/amd64. It publishes nothing.
set -eu
cd "$(dirname "$0")/.."
# The Debian package takes the binary's mode from the disk.
umask 022

commit() { TZ=UTC0 git log -1 --no-show-signature --format="$1" ${2:+"$2"} --abbrev=12; }

# A clean tagged commit is its tag. Any other adds its time and hash, and so sorts after the last tag.
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null) || tag=
dirty=$(git status --porcelain)
version=${tag:-v0.0.0}
if [ -z "$tag" ] || [ -n "$dirty" ] || [ "$(git rev-list --count "$tag..HEAD")" != 0 ]; then
	version=$version+$(commit %cd.g%h --date=format-local:%Y%m%d%H%M%S)${dirty:+.dirty}
fi

# GoReleaser's own commit time is zero in a clone with no remote.
export DIST_VERSION="${version#v}" DIST_TIME SOURCE_DATE_EPOCH
DIST_TIME=$(commit %cd --date=format-local:%Y-%m-%dT%H:%M:%SZ)
SOURCE_DATE_EPOCH=$(commit %ct)

# GoReleaser has no flag for some of the targets, and only a snapshot works without a tag and a remote.
targets=$(echo "${*:?name at least one platform}" | tr '/ ' '_,')
sed "s/^\( *targets:\).*/\1 [$targets]/" .goreleaser.yaml | goreleaser release --config - --snapshot --clean --timeout 2h
