VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX ?= /usr/local
ARCHES ?= amd64 arm64
# The upgrade test takes over from this commit.
RELEASED := 06faee1
AS_ROOT := $(CURDIR)/scripts/as-root

# The binary is the first process of every node, whatever C library the image has.
export CGO_ENABLED := 0
# Builds are then the same in every checkout, and share Go's cache.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath
# golangci-lint remembers findings by content but looks for their directives by
# path, so a cache shared with another checkout gives false ones.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: help build install dist deps image demo test test-race test-install lint generate bench chaos test-vm test-kubernetes bench-kubernetes
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/muster
	go build -ldflags '-X github.com/muster-hpc/muster/internal/cli.version=$(VERSION)' -o bin/muster ./cmd/muster

install: build ## Copy bin/muster to PREFIX/bin
	install -D -m 755 bin/muster "$(DESTDIR)$(PREFIX)/bin/muster"

dist: build ## Build binaries, .deb and .rpm packages, and checksums, in dist/
	@scripts/install-nfpm
	scripts/dist $(VERSION) $(ARCHES)

deps: ## Install the Debian or Ubuntu packages that Muster needs
	@scripts/install-packages runc slirp4netns mmdebstrap nftables iproute2 mount e2fsprogs ca-certificates

image: deps build ## Build the stock node images, unless they are cached
	scripts/as-root bin/muster image build systemd

demo: deps build ## Run an MPI job on a cluster that starts from zero nodes
	scripts/as-root bin/muster demo

# Go cannot tell when a result depends on bin/muster or the image, so it reuses none.
# Vetting is left to `make lint`, because each set of build flags would vet every library again.
GO_TEST := go test -count=1 -vet=off -timeout=30m

# Only the test binaries run as root, so Go's caches stay the user's.
# Tests wait on Slurm's timers for part of their time, so four at once keep two cores busy.
test: image ## Run every test
	@scripts/install-aws-cli
	@scripts/install-opentofu
	@scripts/install-cdk
	@scripts/install-promtool
	@scripts/install-job-tools
	@scripts/install-packages openssh-client mergerfs uidmap git
	@scripts/build-release $(RELEASED) >/dev/null
	@command -v chromium >/dev/null || scripts/install-packages chromium
	MUSTER_TEST_BINARY="$(CURDIR)/bin/muster" $(GO_TEST) -parallel=4 -exec '"$(AS_ROOT)"' ./...

# The race detector needs cgo. The binary, and some tests' binaries, are also the
# first process of nodes, so they are linked statically and use none of the C library's look-ups.
RACE := -race -tags netgo,osusergo -ldflags '-linkmode external -extldflags -static'
# -race also checks pointer arithmetic, which slows SQLite, a translation from C, and finds no race.
RACE += -gcflags='modernc.org/...=-d=checkptr=0'
# EC2's client is huge and only tests use it, so optimising it takes longer than they run.
RACE += -gcflags='github.com/aws/aws-sdk-go-v2/service/ec2=-N -l'
SIMULATION := ./internal/pcs/fleet/simulation
test-race: image ## Run the unit tests and one journey under the race detector
	@scripts/install-packages gcc libc6-dev
	CGO_ENABLED=1 $(GO_TEST) $(RACE) -exec '"$(AS_ROOT)" env GORACE=atexit_sleep_ms=0' $$(go list ./internal/... | grep -v '/simulation$$')
	CGO_ENABLED=1 $(GO_TEST) $(RACE) $(SIMULATION) -sim.seeds=4 -skip 'WithAKillAtEachStep|RepeatsItself'
	CGO_ENABLED=1 go build $(RACE) -o bin/race/muster ./cmd/muster
	MUSTER_TEST_BINARY="$(CURDIR)/bin/race/muster" $(GO_TEST) -exec '"$(AS_ROOT)"' ./test/e2e -run '^TestBusyClusterHasNoDataRace$$'

test-install test-vm: ARCHES = $(shell go env GOARCH)

test-install: image dist ## Test the .deb, a host without mmdebstrap, and the README in a fresh clone
	@scripts/install-aws-cli
	@scripts/install-packages git curl uidmap
	scripts/as-root scripts/cache-debian
	MUSTER_TEST_BINARY="$(CURDIR)/bin/muster" $(GO_TEST) -tags install -exec '"$(AS_ROOT)"' ./test/install

lint: ## Run golangci-lint, go vet, and the console's checks
	@scripts/install-golangci-lint
	.tools/bin/golangci-lint run ./...
	go vet -tags vm,install,kubernetes ./...
	@scripts/install-templ
	.tools/bin/templ generate -check -path internal/console
	@scripts/install-typescript
	.tools/bin/tsc --strict --project internal/console

generate: ## Regenerate the console's Go code and the manual's references
	@scripts/install-templ
	.tools/bin/templ generate -path internal/console
	go test ./internal/cli ./internal/server/config -run ReferenceIsCurrent -update

# BENCH names some measures, after any flags: make bench BENCH='-nodes 512 scale'
bench: image ## Measure speed and memory, each beside its baseline
	@scripts/install-moto
	scripts/as-root bin/muster image list | grep -q '^bench-lammps ' || scripts/as-root bin/muster image build --name bench-lammps --package lammps
	go test -c -o bin/ $(SIMULATION) ./internal/api/muster ./internal/pcs/history
	MUSTER_TEST_BINARY="$(CURDIR)/bin/muster" go run -exec '"$(AS_ROOT)"' ./bench $(BENCH)

# A SEED of 0 picks one, which the run prints.
SEED ?= 0
JOBS ?= 1000
FAULTS ?= 200
LONGEST ?= 20
SIM_SEEDS ?= 1000
chaos: image ## Run 1,000 jobs through 200 faults on real Slurm
	go test -count=1 -timeout=0 -run "^TestSimulation$$" $(SIMULATION) -sim.seeds=$(SIM_SEEDS)
	MUSTER_TEST_BINARY="$(CURDIR)/bin/muster" go test -v -count=1 -timeout=0 -exec '"$(AS_ROOT)"' ./test/chaos \
		-seed=$(SEED) -jobs=$(JOBS) -faults=$(FAULTS) -longest=$(LONGEST)

# Each package boots a guest of its own, one at a time.
# The tests of cores, memory and containers run there from the same source as on this host.
VM_TESTS ?= ./test/vm ./test/e2e ./internal/provider/local/loopdisk -parallel=1 -run '^Test(CgroupV2|TheService|SystemdLeaves|ANodeIsAsBig|MemoryIsTaken|JobsRunContainers|AVolumeGrows)'
test-vm: image dist ## Test under cgroup v2, in a QEMU virtual machine
	@scripts/install-packages qemu-system-x86 e2fsprogs
	@scripts/install-job-tools
	go test -tags vm -v -p 1 -count=1 -timeout=0 -exec '"$(AS_ROOT)" "$(CURDIR)/scripts/test-vm"' $(VM_TESTS)

# With the build tag, the rig starts its servers on a real Kubernetes, so these
# journeys of the local provider run there from the same source.
JOURNEYS ?= TestAccountingUnderARunningJob|TestExec|TestShellHasATerminal|TestScriptsRunInOrderAsTyped|TestUserDataOnANode|TestFailingScriptLeavesEvidenceAndPausesTheGroup|TestRollingUpdateSparesItsJobThroughRestarts|TestDeployPlansWhatBecomesOfNodesAndJobs
TEST_KUBERNETES = MUSTER_TEST_BINARY="$(CURDIR)/bin/muster" $(GO_TEST) -tags kubernetes -parallel=4 -exec '"$(AS_ROOT)"'
test-kubernetes: image ## Test the provider and the Helm chart on a real Kubernetes
	@scripts/install-aws-cli
	@scripts/install-kubernetes
	$(TEST_KUBERNETES) ./test/kubernetes
	$(TEST_KUBERNETES) ./test/e2e -run '^($(JOURNEYS))$$'

bench-kubernetes: image ## Measure a cold start on Kubernetes, and 2,048 simulated Pods
	@scripts/install-kubernetes
	@scripts/install-kwok
	MUSTER_TEST_BINARY="$(CURDIR)/bin/muster" go run -tags kubernetes -exec '"$(AS_ROOT)"' ./bench -samples 8 $(BENCH)
