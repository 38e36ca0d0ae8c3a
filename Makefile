# The pinned programs come first; without them, those on PATH serve.
export PATH := $(CURDIR)/.tools/env/bin:$(PATH)
# Every target compiles as a release does, so that all share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath $(filter-out -trimpath,$(GOFLAGS))
# The linter's cache keeps findings with their paths, so one that two checkouts share reports the other's files.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: build install-provider tools test test-short test-platforms test-providers lint vet vet-platforms demo bench soak faults fuzz clean

# On amd64 the default alignment of functions adds 200 KB of padding.
build:
	go build -ldflags='-s -w -funcalign=16' -o bin/ ./cmd/kubetoken

# DIR=FOLDER lays it out in that root module, to commit for hosted runners.
install-provider:
	@scripts/install-provider.sh "$(if $(filter command line,$(origin DIR)),$(DIR))"

tools:
	@scripts/tools.sh

test: tools
	@scripts/test.sh

# Needs only Go. The sources have long suites of their own, and are tested here through the binary.
CORE := auth broker cli failure host kubeconfig proxy redact request source web worker
test-short:
	go test -short -count=1 -vet=off ./api ./pkg/credential $(CORE:%=./internal/%) ./internal/terraform/doctor
	go test -short -count=1 -vet=off ./e2e -run '^Test(CommandLine|Contract|Docs|Misplaced|No|Platform)'

cover: tools
	@scripts/cover.sh

test-platforms:
	scripts/test-platforms.sh $(filter windows/amd64 linux/arm64,$(PLATFORMS))

# The clouds' Terraform providers are too large for `make test`. These tests have no network, so the modules are
# downloaded first. They mostly wait for the providers' polls, so all run at once. CI=true makes a skip a failure.
test-providers: tools
	@scripts/tools.sh clouds
	go mod download
	CI=true go test -tags cloudproviders -count=1 -v -parallel 6 -timeout 60m ./e2e/cloudproviders

lint: tools
	golangci-lint run ./...
	go mod tidy -diff

vet: vet-platforms
	go vet -tags dialguard,cloudproviders ./...

# Only the packages with files for one system differ there.
vet-platforms:
	scripts/vet-platforms.sh darwin/arm64 windows/amd64

demo: tools
	@go test ./e2e -count=1 -v -run '^TestDemo$$'

bench: tools
	scripts/bench-peer.sh
	go test ./e2e -run '^$$' -bench . -benchtime 1x -timeout 30m

soak: tools
	go test ./e2e -count=1 -v -run '^TestBrokerUnderLoad$$' -timeout 30m -soak 10m

# CASES=PATTERN runs only the cases that match, whether or not the journal has them. See docs/testing.md.
FAULTTIME ?= 10m
faults: tools
	go test ./e2e/faultinjection -count=1 -v -timeout 0 -run '^TestAllFaults$$' -faults.time $(FAULTTIME) $(FAULTFLAGS) \
		$(if $(CASES),-faults.cases '$(CASES)',-faults.journal '$(CURDIR)/bin/faults/journal.txt')

FUZZTIME ?= 30s
fuzz:
	scripts/fuzz.sh $(FUZZTIME)

clean:
	rm -rf bin dist

.PHONY: cover release-check dist sign check-dist lint-release api

# The packages, and the other systems. No code differs by processor, so each system is packaged for one, and Linux for both.
release-check:
	scripts/system-packages.sh
	$(MAKE) lint-release vet-platforms test-platforms check-dist PLATFORMS='linux/amd64 linux/arm64 darwin/arm64 windows/amd64'

dist: tools
	scripts/dist.sh $(PLATFORMS)

sign:
	@scripts/sign.sh

check-dist: tools
	scripts/check-dist.sh $(PLATFORMS)

lint-release: tools
	actionlint

# Rewrites the listings in api/. A line that changes or goes is a break.
api:
	go test ./api -count=1 -update
