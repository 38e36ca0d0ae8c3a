version: "2"
run:
  allow-serial-runners: true
  build-tags: [dialguard, cloudproviders]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      # Imports point down only. Each rule names a layer, and the folders that lie too low to import it.
      rules:
        cli:
          files:
            - "!$test"
            - "**/internal/{fleet,whoami,terraform,compat,run,broker,mint,proxy,kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{providers,cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/cli
        fleet:
          files:
            - "!$test"
            - "**/internal/{terraform,compat,run,broker,mint,proxy,kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{providers,cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/fleet
            - pkg: github.com/kubetoken/kubetoken/internal/whoami
        terraform:
          files:
            - "!$test"
            - "**/internal/{compat,run,broker,mint,proxy,kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{providers,cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/terraform
        compat:
          files:
            - "!$test"
            - "**/internal/{run,broker,mint,proxy,kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{providers,cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/compat
        broker:
          files:
            - "!$test"
            - "**/internal/{mint,proxy,kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{providers,cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/broker
            - pkg: github.com/kubetoken/kubetoken/internal/run
        mint:
          files:
            - "!$test"
            - "**/internal/{proxy,kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{providers,cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/mint
        proxy:
          files:
            - "!$test"
            - "**/internal/{kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{providers,cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/proxy
        providers:
          # The layers above know no source by name either.
          files:
            - "!$test"
            - "**/internal/{cli,fleet,whoami,terraform,compat,run,broker,mint,proxy,kube,kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/pkg/providers
            - pkg: github.com/kubetoken/kubetoken/internal/sourcetable
        kube:
          files:
            - "!$test"
            - "**/internal/{kubeconfig,source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/kube$
        kubeconfig:
          files:
            - "!$test"
            - "**/internal/{source,web,host,redact,callctx,diff}/**"
            - "**/pkg/{cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/kubeconfig
        source:
          files:
            - "!$test"
            - "**/internal/{web,host,redact,callctx,diff}/**"
            - "**/pkg/{cache,credential}/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/source
        cache:
          files:
            - "!$test"
            - "**/internal/{web,host,redact,callctx,diff}/**"
            - "**/pkg/credential/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/pkg/cache
        base:
          files:
            - "!$test"
            - "**/pkg/credential/**"
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal
        plugin-framework:
          files: ["$all", "!$test", "!**/internal/terraform/provider/**", "!**/cmd/terraform-provider-kubetoken/**"]
          deny:
            - pkg: github.com/hashicorp/terraform-plugin
            - pkg: google.golang.org/grpc
        shipped:
          files: ["$all", "!$test", "!**/internal/testkit/**"]
          deny:
            - pkg: github.com/kubetoken/kubetoken/internal/testkit
            - pkg: k8s.io/client-go/kubernetes
        cobra:
          files: ["$all", "!$test", "!**/internal/cli/**"]
          deny:
            - pkg: github.com/spf13/cobra
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      # Prose is British; protocol names are not.
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [unparam]
formatters:
  enable: [gofmt, goimports, golines]
  settings:
    golines:
      max-len: 120
      tab-len: 4
      reformat-tags: false
    goimports:
      local-prefixes: [github.com/kubetoken/kubetoken]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
