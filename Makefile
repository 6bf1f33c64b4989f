TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DEBUG := $(TARGET_DIR)/debug
RELEASE := $(TARGET_DIR)/release
# Where `make generate` writes.
PACKAGE_DIR := package
REFERENCE := docs/reference.md

# The binaries that ship, and the crates that build them.
SHIPPED := provider-gitlab provider-bootstrap claim-controller runner-controller
SHIPPED_CRATES := $(SHIPPED:provider-bootstrap=connector-bootstrap)
# What tests run in pods, in place of the CI servers' agents.
STAND_INS := stand-in-agent
# The crates that others build on.
PUBLISHED := claims-api-types $(notdir $(wildcard crates/framework/longeron*))

TRIPLE ?= $(shell uname -m)-unknown-linux-gnu

# `make PROFILE=dev` (Linux only) builds the images from the debug binaries, which saves a release build. It strips the
# shipped binaries, and .ci/rustc-static links every stripped binary statically. The tests then run the same binaries.
# The strip setting also makes Cargo cache the static and the dynamic builds separately.
PROFILE := release
ifeq ($(PROFILE),dev)
STATIC_DIR := $(TARGET_DIR)/static
DEBUG_CARGO := RUSTC_WRAPPER="$(CURDIR)/.ci/rustc-static" cargo $(patsubst %,--config profile.dev.package.%.strip=true,$(SHIPPED_CRATES) $(STAND_INS))
else ifeq ($(PROFILE),release)
STATIC_DIR := $(TARGET_DIR)/$(TRIPLE)/release
DEBUG_CARGO := cargo
else
$(error PROFILE is release or dev)
endif

# The tests mostly wait for other processes, so `make test` runs at least 6 at a time, even on fewer cores.
TEST_THREADS ?= $(shell cores=$$(getconf _NPROCESSORS_ONLN); echo $$((cores > 6 ? cores : 6)))

# Installs etcd, kube-apiserver and kubectl on first use, and tells the command that follows where they are.
WITH_KUBE := assets=$$(hack/kube-assets) && KUBEBUILDER_ASSETS="$$assets"
# The same for PostgreSQL, which the example provider's tests start.
WITH_SERVERS := postgres=$$(hack/postgres-assets) && $(WITH_KUBE) POSTGRES_ASSETS="$$postgres"
# The program in crates/dev/xtask. `xtask help COMMAND` describes the flags, and so the variables that set them.
XTASK := "$(DEBUG)/xtask"
# $(call flag,name,VALUE) is `--name "VALUE"`, or nothing if the value is empty.
flag = $(if $(2),--$(1) "$(2)")
RELEASE_FLAGS = $(call flag,registry,$(REGISTRY)) $(call flag,tag,$(TAG)) $(call flag,chart-version,$(CHART_VERSION))
PEER_FLAGS = $(call flag,peer,$(PEER)) $(call flag,peer-crds,$(PEER_CRDS))
E2E = $(XTASK) e2e $(RELEASE_FLAGS) $(call flag,agent-image,$(AGENT_IMAGE)) $(E2E_FLAGS)

.DEFAULT_GOAL := help
.PHONY: help demo dev check test conformance fuzz contract soak bench bench-fleets e2e e2e-agent e2e-crossplane compat build static package push
.PHONY: push-stand-ins generate lint docs guide deny debug-binaries test-binaries need-agent need-cargo need-gitlab need-registry

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: debug-binaries ## Watch Kubernetes objects become runners in a simulated GitLab. Takes GITLAB, such as 17.1 or newest,replicas=5s
	@$(WITH_KUBE) $(XTASK) demo $(call flag,gitlab,$(GITLAB))

dev: debug-binaries ## Leave the demo's cluster, provider and simulator running until Ctrl-C. Takes GITLAB
	@$(WITH_KUBE) $(XTASK) dev $(call flag,gitlab,$(GITLAB))

check: need-cargo ## Check formatting, and run the tests that need no cluster
	cargo fmt --all --check
	hack/test-without-cluster

test: debug-binaries ## Check formatting and run every test, with three fault points of each story. Takes TEST_THREADS
	cargo fmt --all --check
	$(WITH_SERVERS) LONGERON_FAULT_SAMPLE=$${LONGERON_FAULT_SAMPLE:-3} $(DEBUG_CARGO) test --workspace --locked -- --test-threads $(TEST_THREADS)

conformance: debug-binaries ## Run every fault point of every story
	unset LONGERON_FAULT_SAMPLE && $(WITH_SERVERS) $(DEBUG_CARGO) test --workspace --locked --no-fail-fast --test '*' -- conformance

fuzz: need-cargo ## Feed mutated input to each parser of ours. Takes CASES (for each parser) and SEED
	seed=$(or $(SEED),$$(date +%s)) && echo "SEED=$$seed" && \
	  LONGERON_SEED=$$seed LONGERON_FUZZ_CASES=$(or $(CASES),50000) $(DEBUG_CARGO) test --workspace --locked --lib --no-fail-fast -- ::fuzz_

contract: need-gitlab debug-binaries ## Check what we assume of GitLab, in a scratch project. Takes GITLAB_URL, GITLAB_TOKEN_FILE, GROUP, CA_BUNDLE
	@"$(DEBUG)/gitlab-contract" --url "$(GITLAB_URL)" --token-file "$(GITLAB_TOKEN_FILE)" --group "$(GROUP)" \
	  $(call flag,ca-bundle,$(CA_BUNDLE))

soak: debug-binaries ## Five minutes of edits, faults and kill -9, then count leaks. Takes RUNNERS, DURATION (seconds), SEED, GITLAB
	@$(WITH_KUBE) $(XTASK) soak --log "$(TARGET_DIR)/soak.log" $(call flag,gitlab,$(GITLAB)) \
	  $(call flag,runners,$(RUNNERS)) $(call flag,duration,$(DURATION)) $(call flag,seed,$(SEED))

bench: bench-fleets ## Measure the release build, beside the provider at PEER=path if given. Takes N (runners), TEAMS, POLL (seconds), SHAPE, BRIEF=1, DIFF=1
	$(WITH_KUBE) "$(RELEASE)/xtask" bench --provider "$(RELEASE)/provider-gitlab" --output "$(TARGET_DIR)/bench" \
	  $(call flag,peer,$(PEER)) $(call flag,runners,$(N)) $(call flag,teams,$(TEAMS)) \
	  $(call flag,poll,$(POLL)) $(call flag,shape,$(SHAPE)) $(if $(BRIEF),--brief) $(if $(DIFF),--diff)

bench-fleets: need-cargo ## Measure only the time from a queued job to its pod
	cargo build --locked --release -p provider-gitlab -p runner-controller -p xtask
	$(WITH_KUBE) "$(RELEASE)/xtask" bench-fleets --binaries "$(RELEASE)" --output "$(TARGET_DIR)/bench"

e2e: push push-stand-ins ## Test teardown, the images as pods, claims and fleets, on the throwaway cluster that KUBECONFIG names. Takes REGISTRY, AGENT_IMAGE
	$(E2E) cluster

e2e-agent: need-agent push ## Run real jobs on fleets of the gitlab-runner in AGENT=folder, on such a cluster. Takes REGISTRY, BASE_IMAGE
	$(E2E) agent --directory "$(AGENT)" $(call flag,base-image,$(BASE_IMAGE))

e2e-crossplane: push push-stand-ins ## Install, upgrade, compose and claim on a throwaway cluster that has Crossplane. Takes REGISTRY, PEER
	$(E2E) crossplane --binary "$(STATIC_DIR)/provider-gitlab" $(PEER_FLAGS)

compat: debug-binaries ## Move objects of every kind from the Go provider at PEER=path to ours, and back
	@test -x "$(PEER)" || { echo "Set PEER to the path of crossplane-contrib/provider-gitlab's binary." >&2; exit 1; }
	$(WITH_KUBE) $(XTASK) compat $(PEER_FLAGS)

build: need-cargo ## Build the release binaries into target/release
	cargo build --locked --release $(SHIPPED_CRATES:%=-p %) -p longeron-xpkg -p sim-gitlab

static: need-cargo $(if $(filter dev,$(PROFILE)),debug-binaries) ## Build the static binaries that the images hold. PROFILE=dev is quick, and unoptimised
ifeq ($(PROFILE),dev)
	mkdir -p "$(STATIC_DIR)" && cp $(patsubst %,"$(DEBUG)/%",$(SHIPPED) $(STAND_INS)) "$(STATIC_DIR)"
else
# Naming the target keeps the flag away from build scripts and procedural macros, which cannot be static. Remapping
# keeps the builder's home directory out of the binary, and so out of the digest.
	RUSTFLAGS="-C target-feature=+crt-static --remap-path-prefix=$${CARGO_HOME:-$$HOME/.cargo}=cargo" \
	  cargo build --locked --release --target $(TRIPLE) $(SHIPPED_CRATES:%=-p %) $(if $(filter e2e%,$(MAKECMDGOALS)),$(STAND_INS:%=-p %))
endif

package: debug-binaries $(if $(BINARIES),,static) ## Write the Crossplane packages, the controllers' images and the chart into dist/. Takes BINARIES
	$(XTASK) package $(RELEASE_FLAGS) --static-dir "$(STATIC_DIR)" $(BINARIES)

push: need-registry debug-binaries $(if $(BINARIES),,static) ## Package, and publish to REGISTRY=host/path as TAG (by default, the version)
	$(XTASK) push $(RELEASE_FLAGS) --static-dir "$(STATIC_DIR)" $(BINARIES)

push-stand-ins: need-registry debug-binaries static
	$(XTASK) push-stand-ins $(RELEASE_FLAGS) --static-dir "$(STATIC_DIR)"

generate: debug-binaries ## Rewrite the CRDs and the field reference from the Rust types
	$(XTASK) generate $(call flag,package-dir,$(PACKAGE_DIR)) $(call flag,reference,$(REFERENCE))

lint: need-cargo ## Check formatting, run Clippy, and compile the first release's examples in tests/api1
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings

docs: need-cargo ## Build the API reference, with warnings as errors, and check that the framework's crates can be packaged
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --locked --no-deps --lib
	cargo package --locked --allow-dirty $(if $(VERIFY),,--no-verify) $(PUBLISHED:%=-p %)

guide: debug-binaries ## Follow the provider author's guide outside the checkout. TEST=1 runs its conformance test there too
	hack/try-guide "$(DEBUG)/longeron-xpkg" $(if $(TEST),--test)

deny: need-cargo ## Check dependencies' licences, and that there is one TLS stack. Needs cargo-deny
	cargo deny --locked check licenses bans

# --examples makes Cargo choose dependency features as `cargo test` does, without building the tests. So the demo and
# the tests share one build of the dependencies.
debug-binaries: need-cargo
	$(DEBUG_CARGO) build --workspace --locked --bins --examples

test-binaries: need-cargo
	$(DEBUG_CARGO) test --workspace --locked --no-run

need-cargo:
	@command -v cargo >/dev/null || { \
	  echo "cargo is not on PATH. Install Rust (https://rustup.rs), open a new shell and try again." >&2; exit 1; }
	@command -v "$(firstword $(CC))" >/dev/null || { \
	  echo "$(firstword $(CC)) is not on PATH. Rust needs a C compiler: install gcc or clang and try again." >&2; exit 1; }

need-agent:
	@test -x "$(AGENT)/gitlab-runner" && test -x "$(AGENT)/gitlab-runner-helper" || { \
	  echo "Set AGENT to a folder that holds gitlab-runner and gitlab-runner-helper, built for Linux." >&2; exit 1; }

need-gitlab:
	@test -n "$(GITLAB_URL)" && test -n "$(GITLAB_TOKEN_FILE)" && test -n "$(GROUP)" || { \
	  echo "Set GITLAB_URL to a GitLab's address, GITLAB_TOKEN_FILE to a file that holds a token with the scope api, and GROUP to a group in which it may create a project." >&2; exit 1; }

need-registry:
	@test -n "$(REGISTRY)" || { echo "Set REGISTRY to where the packages go, such as registry.example.com/platform." >&2; exit 1; }
