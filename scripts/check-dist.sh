#!/usr/bin/env bash
# Builds the platforms named in scratch repositories, and uses the result as a user would.
# It needs Linux and what scripts/system-packages.sh names. It installs nothing and leaves the checkout alone.
set -euo pipefail
cd "$(dirname "$0")/.."
module=$(go list -m)
arch=$(go env GOHOSTARCH)
tag=v0.99.0
provider=terraform-provider-kubetoken
modules=$(go env GOMODCACHE)
go mod download

scratch=$(mktemp -d)
export GNUPGHOME=$scratch/gnupg
trap 'wait; gpgconf --kill gpg-agent; rm -rf "$scratch"' EXIT
step() { echo "check-dist: $*"; }
fail() { echo "check-dist: FAILED: $*" >&2; exit 1; }

# dist REPOSITORY PLATFORM...
dist() {
	make -C "$1" -o tools dist PLATFORMS="${*:2}" >"$1.log" 2>&1 || fail "make dist: $(cat "$1.log")"
	(cd "$1/dist" && sha256sum --check --quiet checksums.txt)
	[[ $(find "$1/dist" -mindepth 1 | wc -l) == $(($(wc -l <"$1/dist/checksums.txt") + 1)) ]] ||
		fail "checksums.txt must list every other file"
}

# packaged VERSION
packaged() {
	local name=$first/dist/kubetoken_$1_$arch found
	for found in "$(dpkg-deb --show "$name.deb")" "$(rpm --dbpath "$scratch/rpmdb" -qp --qf '%{NAME}\t%{VERSION}' "$name.rpm")"; do
		[[ $found == kubetoken$'\t'"$1" ]] || fail "a package is '$found', not $1"
	done
}

holds_test_code() { grep -aqE "$module/internal/testkit|dial guard: |testing\.tRunner" "$1"; }

# works BINARY VERSION
works() {
	local home version token url
	home=$(mktemp -d -p "$scratch")
	local run=(env -i -C "$home" HOME="$home" AWS_EC2_METADATA_DISABLED=true
		AWS_ACCESS_KEY_ID=AKIAEXAMPLE AWS_SECRET_ACCESS_KEY=example "$1")
	version=$("${run[@]}" version)
	[[ $version == "kubetoken $2 linux/$arch" ]] || fail "$1 says '$version', not $2"
	token=$("${run[@]}" eks --cluster demo --region eu-west-1 |
		sed -n 's/^{"kind":"ExecCredential",.*"token":"k8s-aws-v1\.\([^"]*\)".*/\1/p' | tr _- /+)
	while ((${#token} % 4)); do token+='='; done
	url=$(base64 -d <<<"$token")
	[[ $url == https://sts.eu-west-1.amazonaws.com/*Credential=AKIAEXAMPLE*x-k8s-aws-id* && $url == *X-Amz-Signature=* ]] ||
		fail "$1 printed no signed EKS token"
	! holds_test_code "$1" || fail "$1 holds test code"
}

# has FOLDER FILE...
has() { for file in "${@:2}"; do [[ -s $1/$file ]] || fail "$1 lacks $file"; done; }

# unpack ARCHIVE FOLDER
unpack() {
	mkdir "$2"
	case $1 in
	*.zip) unzip -q "$1" -d "$2" ;;
	*) tar -xzf "$1" -C "$2" ;;
	esac
}

# ships FOLDER BINARY PLATFORM SBOM
ships() {
	local built kind path version setting
	has "$1" "$2" LICENSE THIRD_PARTY_NOTICES
	built=$(go version -m "$1/$2")
	for setting in CGO_ENABLED=0 "GOOS=${3%/*}" "GOARCH=${3#*/}"; do
		[[ $built == *$setting* ]] || fail "$1/$2 was not built with $setting"
	done
	jq -r '.components[] | .name + " " + .version' "$4" >"$scratch/listed"
	while read -r kind path version _; do
		[[ $kind == dep ]] || continue
		grep -qF "= $path $version: " "$1/THIRD_PARTY_NOTICES" || fail "$1/$2 has no notice for $path"
		grep -qxF "$path $version" "$scratch/listed" || fail "$4 lacks $path"
	done <<<"$built"
	! holds_test_code "$1/$2" || fail "$1/$2 holds test code"
}

# plans HOME: Terraform and OpenTofu find the provider there with no settings. They have a proxy that leads nowhere for a network.
plans() {
	local program folder
	for program in tofu terraform; do
		folder=$(mktemp -d -p "$scratch")
		cp scripts/check-dist.tf "$folder/main.tf"
		local run=(env -i -C "$folder" HOME="$1" CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true
			HTTPS_PROXY=http://127.0.0.1:1 HTTP_PROXY=http://127.0.0.1:1 "$(command -v $program)")
		{ "${run[@]}" init -no-color && "${run[@]}" plan -no-color; } >"$scratch/log" 2>&1 &&
			grep -q 'ephemeral.kubetoken_connection.demo: Clos' "$scratch/log" && grep -q '1 to add' "$scratch/log" ||
			fail "$program made no plan with the provider: $(cat "$scratch/log")"
	done
}

plans_from_mirror() {
	local home
	home=$(mktemp -d -p "$scratch")
	mkdir -p "$home/.terraform.d/plugins"
	tar -xzf "$1" -C "$home/.terraform.d/plugins"
	plans "$home"
}

first=$scratch/first second="$scratch/another folder"
mkdir -p "$first"
git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -T - -c | tar -x -C "$first"
# From here on git knows the module's address as the scratch repository, and can reach nothing else.
export GIT_CONFIG_GLOBAL=$scratch/gitconfig GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=file
git config --global "url.file://$first.insteadOf" "https://$module"
git config --global user.name check-dist
git config --global user.email check-dist@example.com
git -C "$first" init -q -b main
git -C "$first" add -A
git -C "$first" commit -q -m Snapshot

step "a repository with no tag and no remote"
dist "$first" "linux/$arch"
untagged=$(TZ=UTC0 git -C "$first" log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=0.0.0+%cd.g%h)
unpack "$first/dist/kubetoken_${untagged}_linux_$arch.tar.gz" "$scratch/untagged"
works "$scratch/untagged/kubetoken" "v$untagged"
packaged "$untagged"
plans_from_mirror "$first/dist/${provider}_0.0.$(git -C "$first" log -1 --format=%ct)_mirror.tar.gz"

step "the archives of a tag: $*"
git -C "$first" tag -m 'A candidate, which the release outranks' $tag-rc.1
git -C "$first" tag $tag
dist "$first" "$@"
# The checks below keep one processor busy, so the build for the last of them starts now.
(umask 077 && git clone -q "$first" "$second" && TZ=Asia/Tokyo dist "$second" "$@") &
rebuild=$!
own=$first/dist/kubetoken_${tag#v} registry=$first/dist/${provider}_${tag#v}
for platform; do
	name=${platform/\//_} suffix='' format=tar.gz installer=kubetoken.rb
	[[ $platform == windows/* ]] && suffix=.exe format=zip installer=kubetoken.json
	case $platform in
	windows/amd64) heading='"64bit":' ;;
	windows/arm64) heading='"arm64":' ;;
	*/amd64) heading=on_intel ;;
	*) heading=on_arm ;;
	esac
	unpack "${own}_$name.$format" "$scratch/$name"
	has "$scratch/$name" README.md completions/kubetoken.{bash,zsh,fish,ps1}
	ships "$scratch/$name" kubetoken$suffix "$platform" "$own.cdx.json"
	read -r sum _ < <(sha256sum "${own}_$name.$format")
	[[ $(grep -C1 -F "/$tag/kubetoken_${tag#v}_$name.$format\"" "$first/dist/$installer") == *$heading*\"$sum\"* ]] ||
		fail "$installer does not offer $platform"
	[[ $installer != *.json ]] || jq empty "$first/dist/$installer"

	unpack "${registry}_$name.zip" "$scratch/provider_$name"
	ships "$scratch/provider_$name" "${provider}_$tag$suffix" "$platform" "$registry.cdx.json"
done
works "$scratch/linux_$arch/kubetoken" $tag

step "the provider's registry files, signed with a new key, and a plan from its mirror"
(cd "$first/dist" && sha256sum --check --quiet "${registry}_SHA256SUMS")
[[ $(wc -l <"${registry}_SHA256SUMS") == $(($# + 1)) ]] || fail "SHA256SUMS must list each zip and the manifest"
[[ $(jq -c .metadata.protocol_versions "${registry}_manifest.json") == '["6.0"]' ]] || fail "the manifest's protocol"
mkdir -m 700 "$GNUPGHOME"
gpg=(gpg --batch --quiet --pinentry-mode loopback --passphrase example)
"${gpg[@]}" --quick-generate-key check-dist@example.com rsa2048 sign
SIGNING_KEY=$("${gpg[@]}" --armor --export-secret-keys) SIGNING_PASSPHRASE=example make -s -C "$first" sign
for list in "$first/dist/checksums.txt" "${registry}_SHA256SUMS"; do
	gpg --verify "$list.sig" "$list" 2>"$scratch/log" || fail "$list: $(cat "$scratch/log")"
	! grep -q 'BEGIN PGP' "$list.sig" || fail "the registries take no armored signature"
done
plans_from_mirror "${registry}_mirror.tar.gz"

step "the RPM and Debian packages"
packaged ${tag#v}
mkdir "$scratch/rpm"
rpm --dbpath "$scratch/rpmdb" --checksig --quiet "${own}_$arch.rpm" || fail "the RPM's digests are wrong"
rpm2archive - <"${own}_$arch.rpm" | tar -xz -C "$scratch/rpm"
has "$scratch/rpm/usr/share" doc/kubetoken/THIRD_PARTY_NOTICES zsh/site-functions/_kubetoken
works "$scratch/rpm/usr/bin/kubetoken" $tag
dpkg-deb --extract "${own}_$arch.deb" "$scratch/root"
has "$scratch/root/usr/share" doc/kubetoken/{copyright,THIRD_PARTY_NOTICES} bash-completion/completions/kubetoken \
	zsh/vendor-completions/_kubetoken fish/vendor_completions.d/kubetoken.fish
works "$scratch/root/usr/bin/kubetoken" $tag

step "go install $module/cmd/kubetoken@$tag"
# The made-up version stays in a scratch module cache. Its dependencies come from the real one, already verified.
env -C "$scratch" CGO_ENABLED=0 GOBIN="$scratch/gobin" GOMODCACHE="$scratch/modules" GOFLAGS='-modcacherw -trimpath' \
	GOPRIVATE="$module" GOPROXY="file://$modules/cache/download" GOSUMDB=off \
	go install "$module/cmd/kubetoken@$tag" 2>"$scratch/log" || fail "go install: $(cat "$scratch/log")"
# Its many files are far quicker to remove before they reach the disk.
rm -rf "$scratch/modules"
works "$scratch/gobin/kubetoken" $tag

step "the search for test code finds a dial guard"
CGO_ENABLED=0 go build -C "$first" -trimpath -ldflags='-s -w' -tags dialguard -o "$scratch/guarded" ./cmd/kubetoken
holds_test_code "$scratch/guarded" || fail "it does not"

step "make install-provider in a clone"
git clone -q "file://$first" "$scratch/my clone" 2>/dev/null
env -u XDG_CONFIG_HOME HOME="$scratch/my home" GOCACHE="$(go env GOCACHE)" GOMODCACHE="$modules" GOPROXY=off \
	make -C "$scratch/my clone" install-provider >"$scratch/log" 2>&1 || fail "$(cat "$scratch/log")"
plans "$scratch/my home"

step "the same bytes from another folder, umask and time zone"
wait $rebuild
diff "$first/dist/checksums.txt" "$second/dist/checksums.txt" || fail "the builds differ"
step ok
