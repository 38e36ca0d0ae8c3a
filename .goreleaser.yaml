# Run by scripts/dist.sh, which sets the variables. Every time, mode and owner is
# fixed here, so that one commit and one Go version give the same bytes anywhere.
version: 2
project_name: kubetoken

env:
  - CGO_ENABLED=0
  - GOWORK=off
  # Replaces the builder's own flags, build tags among them.
  - GOFLAGS=-trimpath -buildvcs=false

before:
  hooks:
    - scripts/dist-files.sh bin/dist-files

snapshot:
  version_template: "{{ .Env.DIST_VERSION }}"

builds:
  - id: kubetoken
    main: ./cmd/kubetoken
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    ldflags: -s -w -funcalign=16 -X github.com/kubetoken/kubetoken/internal/cli.stampedVersion=v{{ .Version }}
    mod_timestamp: "{{ .Env.SOURCE_DATE_EPOCH }}"
  - id: terraform-provider-kubetoken
    main: ./cmd/terraform-provider-kubetoken
    binary: "terraform-provider-kubetoken_v{{ .Env.DIST_PROVIDER_VERSION }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    ldflags: -s -w -funcalign=16
    mod_timestamp: "{{ .Env.SOURCE_DATE_EPOCH }}"

archives:
  - id: kubetoken
    ids: [kubetoken]
    name_template: "kubetoken_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    builds_info: &program { owner: root, group: root, mode: 0755, mtime: "{{ .Env.DIST_TIME }}" }
    files:
      - src: LICENSE
        info: &plain { owner: root, group: root, mode: 0644, mtime: "{{ .Env.DIST_TIME }}" }
      - { src: README.md, info: *plain }
      - { src: CHANGELOG.md, info: *plain }
      - { src: docs/*.md, info: *plain }
      - { src: bin/dist-files/THIRD_PARTY_NOTICES, strip_parent: true, info: *plain }
      - { src: bin/dist-files/completions/*, dst: completions, strip_parent: true, info: *plain }
  - id: provider
    ids: [terraform-provider-kubetoken]
    name_template: "terraform-provider-kubetoken_{{ .Env.DIST_PROVIDER_VERSION }}_{{ .Os }}_{{ .Arch }}"
    formats: [zip]
    builds_info: *program
    files:
      - { src: LICENSE, info: *plain }
      - { src: bin/dist-files/provider/THIRD_PARTY_NOTICES, strip_parent: true, info: *plain }

nfpms:
  - ids: [kubetoken]
    formats: [deb, rpm]
    file_name_template: "kubetoken_{{ .Version }}_{{ .Arch }}"
    homepage: https://github.com/kubetoken/kubetoken
    rpm: { buildhost: localhost }
    maintainer: The kubetoken maintainers
    license: Apache-2.0
    section: admin
    description: |-
      fresh Kubernetes credentials for Terraform, kubectl, Helm and Argo CD
      An exec plugin and loopback broker for EKS, AKS, GKE, Gardener and
      kubeconfigs kept in Secrets.
    recommends: [ca-certificates]
    mtime: "{{ .Env.DIST_TIME }}"
    contents:
      # rpm removes only the folders that a package names.
      - dst: /usr/share/doc/kubetoken
        type: dir
        packager: rpm
        file_info: { mode: 0755, mtime: "{{ .Env.DIST_TIME }}" }
      - src: LICENSE
        dst: /usr/share/doc/kubetoken/copyright
        file_info: &installed { mode: 0644, mtime: "{{ .Env.DIST_TIME }}" }
      - src: bin/dist-files/THIRD_PARTY_NOTICES
        dst: /usr/share/doc/kubetoken/THIRD_PARTY_NOTICES
        file_info: *installed
      - src: bin/dist-files/completions/kubetoken.bash
        dst: /usr/share/bash-completion/completions/kubetoken
        file_info: *installed
      - src: bin/dist-files/completions/kubetoken.zsh
        dst: /usr/share/zsh/vendor-completions/_kubetoken
        packager: deb
        file_info: *installed
      - src: bin/dist-files/completions/kubetoken.zsh
        dst: /usr/share/zsh/site-functions/_kubetoken
        packager: rpm
        file_info: *installed
      - src: bin/dist-files/completions/kubetoken.fish
        dst: /usr/share/fish/vendor_completions.d/kubetoken.fish
        file_info: *installed

# scripts/release writes them, once it has added its files.
checksum:
  disable: true
