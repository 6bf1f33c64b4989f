TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DEBUG := $(TARGET_DIR)/debug
RELEASE := $(TARGET_DIR)/release
PACKAGE_DIR := package
REFERENCE := docs/reference.md

# What ships. Each is a crate with a binary of its name. A provider has package/NAME; the chart installs the controllers.
PROVIDERS := provider-gitlab provider-bootstrap
CONTROLLERS := claim-controller runner-controller
SHIPPED := $(PROVIDERS) $(CONTROLLERS)
PACKAGES := $(PROVIDERS) provider-gitlab-runners
# What tests run in pods, in place of the CI servers' agents.
STAND_INS := stand-in-agent
# The crates that others build on.
PUBLISHED := claims-api-types $(notdir $(wildcard crates/framework/longeron*))

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
TAG ?= v$(VERSION)
# Helm wants a semantic version, so the tag v1.2.3 gives 1.2.3, and the tag main gives 0.1.0-main.
CHART_VERSION ?= $(or $(shell echo '$(TAG)' | sed -nE 's/^v?([0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9.-]+)?)$$/\1/p'),$(VERSION)-$(subst _,-,$(TAG)))
TRIPLE ?= $(shell uname -m)-unknown-linux-gnu

# `make PROFILE=dev` (Linux) fills the images from the debug build, at almost no cost: it links the shipped binaries
# statically, and the tests then run those too. Stripping them is also what keeps Cargo's copies of the two kinds apart.
PROFILE := release
ifeq ($(PROFILE),dev)
STATIC_DIR := $(TARGET_DIR)/static
DEBUG_CARGO := RUSTC_WRAPPER="$(CURDIR)/.ci/rustc-static" cargo $(patsubst %,--config profile.dev.package.%.strip=true,$(SHIPPED) $(STAND_INS))
else ifeq ($(PROFILE),release)
STATIC_DIR := $(TARGET_DIR)/$(TRIPLE)/release
DEBUG_CARGO := cargo
else
$(error PROFILE is release or dev)
endif

# BINARIES may list static binaries built elsewhere, one of each name for each architecture. A file that has none of
# the shipped names is provider-gitlab. What has no binary there is left out.
named = $(foreach name,$(1),$(filter $(name) %/$(name),$(BINARIES)))
given = $(if $(filter provider-gitlab%,$(1)),$(filter-out $(call named,$(filter-out provider-gitlab,$(SHIPPED))),$(BINARIES)),$(call named,$(1)))
binaries = $(addprefix --binary ,$(if $(BINARIES),$(call given,$(1)),$(STATIC_DIR)/$(1)))
available = $(strip $(foreach name,$(1),$(if $(call binaries,$(name)),$(name))))

XPKG := "$(DEBUG)/longeron-xpkg"
# The API domain of provider-gitlab-runners.
BESIDE := longeron.dev

# Installs etcd, kube-apiserver and kubectl on first use, and tells the command that follows where they are.
WITH_KUBE := assets=$$(hack/kube-assets) && KUBEBUILDER_ASSETS="$$assets"
DEMO := "$(DEBUG)/demo" --provider "$(DEBUG)/provider-gitlab" --examples examples $(if $(GITLAB),--gitlab "$(GITLAB)")
E2E = "$(DEBUG)/e2e" --registry "$(REGISTRY)" --tag "$(TAG)" --chart-version "$(CHART_VERSION)" \
  $(if $(AGENT_IMAGE),--agent-image "$(AGENT_IMAGE)") $(E2E_FLAGS)

# Puts each command that a foreach makes on a line of its own.
define newline


endef

.DEFAULT_GOAL := help
.PHONY: help demo dev test contract soak bench e2e e2e-crossplane compat build static package push generate lint deny docs guide
.PHONY: bench-fleets push-stand-ins debug-binaries test-binaries need-cargo need-gitlab need-registry

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: debug-binaries ## Watch Kubernetes objects become runners in a simulated GitLab. Takes GITLAB, such as 17.1 or newest,replicas=5s
	@$(WITH_KUBE) $(DEMO) run

dev: debug-binaries ## Leave the demo's cluster, provider and simulator running until Ctrl-C. Takes GITLAB
	@$(WITH_KUBE) $(DEMO) dev

test: debug-binaries ## Run every test, against a real API server
	$(WITH_KUBE) $(DEBUG_CARGO) test --workspace --locked

contract: need-gitlab debug-binaries ## Check what we assume of GitLab, in a scratch project. Takes GITLAB_URL, GITLAB_TOKEN_FILE, GROUP, CA_BUNDLE
	@"$(DEBUG)/gitlab-contract" --url "$(GITLAB_URL)" --token-file "$(GITLAB_TOKEN_FILE)" --group "$(GROUP)" \
	  $(if $(CA_BUNDLE),--ca-bundle "$(CA_BUNDLE)")

soak: debug-binaries ## Five minutes of edits, faults and kill -9, then count leaks. Takes RUNNERS, DURATION (seconds), SEED, GITLAB
	@$(WITH_KUBE) "$(DEBUG)/soak" --log "$(TARGET_DIR)/soak.log" $(if $(GITLAB),--gitlab "$(GITLAB)") \
	  $(if $(RUNNERS),--runners "$(RUNNERS)") $(if $(DURATION),--duration "$(DURATION)") $(if $(SEED),--seed "$(SEED)")

bench: bench-fleets ## Measure the release build, beside the provider at PEER=path if given. Takes N (runners), POLL (seconds), BRIEF=1
	$(WITH_KUBE) "$(RELEASE)/bench" --provider "$(RELEASE)/provider-gitlab" --output "$(TARGET_DIR)/bench" \
	  $(if $(PEER),--peer "$(PEER)") $(if $(N),--runners "$(N)") $(if $(POLL),--poll "$(POLL)") $(if $(BRIEF),--brief)

bench-fleets: need-cargo ## Only the part of that which measures the time from a queued job to its pod
	cargo build --locked --release -p provider-gitlab -p runner-controller -p longeron-tests \
	  --bin provider-gitlab --bin runner-controller --bin bench --bin bench-fleets
	$(WITH_KUBE) "$(RELEASE)/bench-fleets" --binaries "$(RELEASE)" --output "$(TARGET_DIR)/bench"

e2e: push push-stand-ins ## Test teardown, the images as pods, claims and fleets, on the throwaway cluster that KUBECONFIG names. Takes REGISTRY, AGENT_IMAGE
	$(E2E) cluster

e2e-crossplane: push push-stand-ins ## Install, upgrade, compose and claim on a throwaway cluster that has Crossplane. Takes REGISTRY, PEER
	$(E2E) crossplane --binary "$(STATIC_DIR)/provider-gitlab" \
	  $(if $(PEER),--peer "$(PEER)") $(if $(PEER_CRDS),--peer-crds "$(PEER_CRDS)")

compat: debug-binaries ## Move runners from the Go provider at PEER=path to ours, and back
	@test -x "$(PEER)" || { echo "Set PEER to the path of crossplane-contrib/provider-gitlab's binary." >&2; exit 1; }
	$(WITH_KUBE) "$(DEBUG)/compat" --peer "$(PEER)" $(if $(PEER_CRDS),--peer-crds "$(PEER_CRDS)")

build: need-cargo ## Build the release binaries into target/release
	cargo build --locked --release $(SHIPPED:%=-p %) -p longeron-xpkg -p sim-gitlab

static: need-cargo $(if $(filter dev,$(PROFILE)),debug-binaries) ## Build the static binaries that the images hold. PROFILE=dev is quick, and unoptimised
ifeq ($(PROFILE),dev)
	mkdir -p "$(STATIC_DIR)" && cp $(patsubst %,"$(DEBUG)/%",$(SHIPPED) $(STAND_INS)) "$(STATIC_DIR)"
else
# Naming the target keeps the flag away from build scripts and procedural macros, which cannot be static. Remapping
# keeps the builder's home directory out of the binary, and so out of the digest.
	RUSTFLAGS="-C target-feature=+crt-static --remap-path-prefix=$${CARGO_HOME:-$$HOME/.cargo}=cargo" \
	  cargo build --locked --release --target $(TRIPLE) $(SHIPPED:%=-p %) $(if $(filter e2e%,$(MAKECMDGOALS)),$(STAND_INS:%=-p %))
endif

package: debug-binaries $(if $(BINARIES),,static) ## Write the Crossplane packages, the controllers' images and the chart into dist/
	rm -rf dist "$(TARGET_DIR)/examples-beside" && mkdir dist
	$(foreach name,$(call available,$(PROVIDERS)),$(XPKG) build $(call binaries,$(name)) --package package/$(name) \
	  --examples examples/$(name:provider-%=%) --output dist/$(name).xpkg$(newline))
ifneq ($(call available,provider-gitlab),)
	cp -R examples/gitlab "$(TARGET_DIR)/examples-beside"
	find "$(TARGET_DIR)/examples-beside" -type f -exec sed -i '/^apiVersion:/s/crossplane\.io/$(BESIDE)/' {} +
	$(XPKG) build $(call binaries,provider-gitlab) --package package/provider-gitlab-runners \
	  --examples "$(TARGET_DIR)/examples-beside" \
	  --env PROVIDER_GITLAB_API_DOMAIN=$(BESIDE) --output dist/provider-gitlab-runners.xpkg
endif
ifneq ($(call available,$(CONTROLLERS)),)
	$(foreach name,$(CONTROLLERS),$(XPKG) image $(call binaries,$(name)) --output dist/$(name).tar$(newline))
	$(XPKG) chart --chart package/chart --version "$(CHART_VERSION)" --app-version "$(TAG)" \
	  --set image.registry="$(REGISTRY)" --output dist/longeron.tgz
endif

# Pushes dist/NAME.ENDING, or its files for each architecture, as KIND. Takes NAME, ENDING and KIND.
push-one = $(XPKG) push --kind $(3) $$(find dist -name $(1).$(2) -o -name '$(1)-a??64.$(2)') --to "$(REGISTRY)/$(1):$(TAG)"

push: need-registry package ## Publish all of that to REGISTRY=host/path, as TAG (by default, the version)
	$(foreach name,$(call available,$(PACKAGES)),$(call push-one,$(name),xpkg,package)$(newline))
ifneq ($(call available,$(CONTROLLERS)),)
	$(foreach name,$(CONTROLLERS),$(call push-one,$(name),tar,image)$(newline))
	$(XPKG) push --kind chart dist/longeron.tgz --to "$(REGISTRY)/charts/longeron:$(CHART_VERSION)"
endif

# Like GitLab's image, it stops on SIGQUIT.
push-stand-ins: need-registry debug-binaries static
	$(XPKG) image --binary "$(STATIC_DIR)/stand-in-agent" --stop-signal SIGQUIT --output "$(TARGET_DIR)/stand-in-agent.tar"
	$(XPKG) push --kind image "$(TARGET_DIR)/stand-in-agent.tar" --to "$(REGISTRY)/stand-in-agent:$(TAG)"

generate: debug-binaries ## Rewrite the CRDs and the field reference from the Rust types
	rm -rf $(PACKAGES:%="$(PACKAGE_DIR)/%/crds") "$(PACKAGE_DIR)/chart/crds"
	$(foreach name,$(PROVIDERS),"$(DEBUG)/$(name)" crds --output "$(PACKAGE_DIR)/$(name)/crds"$(newline))
	"$(DEBUG)/provider-gitlab" crds --api-domain $(BESIDE) --output "$(PACKAGE_DIR)/provider-gitlab-runners/crds"
	$(foreach name,$(CONTROLLERS),"$(DEBUG)/$(name)" crds --output "$(PACKAGE_DIR)/chart/crds"$(newline))
	"$(DEBUG)/crd-reference" $(PROVIDERS:%="$(PACKAGE_DIR)"/%/crds/*.yaml) "$(PACKAGE_DIR)"/chart/crds/*.yaml >"$(REFERENCE)"

lint: need-cargo ## Check formatting, and run Clippy
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings

docs: need-cargo ## Build the API reference, with warnings as errors, and check that the framework's crates can be packaged
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --locked --no-deps --lib
	cargo package --locked --allow-dirty $(if $(VERIFY),,--no-verify) $(PUBLISHED:%=-p %)

guide: debug-binaries ## Follow the provider author's guide outside the checkout. TEST=1 runs its conformance test there too
	hack/try-guide $(XPKG) $(if $(TEST),--test)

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

need-gitlab:
	@test -n "$(GITLAB_URL)" && test -n "$(GITLAB_TOKEN_FILE)" && test -n "$(GROUP)" || { \
	  echo "Set GITLAB_URL to a GitLab's address, GITLAB_TOKEN_FILE to a file that holds a token with the scope api, and GROUP to a group in which it may create a project." >&2; exit 1; }

need-registry:
	@test -n "$(REGISTRY)" || { echo "Set REGISTRY to where the packages go, such as registry.example.com/platform." >&2; exit 1; }
