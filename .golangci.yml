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
    - forbidigo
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
      # api/layers_test.go checks the imports between this project's own packages.
      rules:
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
        pflag:
          files: ["$all", "!$test", "!**/internal/{cli,cmdline}/**"]
          deny:
            - pkg: github.com/spf13/pflag
    forbidigo:
      forbid:
        - pattern: ^os\.(Setenv|Unsetenv|Clearenv)$
          msg: a request has its own environment; see docs/architecture.md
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
      - path: _test\.go|^internal/testkit/
        linters: [forbidigo]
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
