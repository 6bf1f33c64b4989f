TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DEBUG := $(TARGET_DIR)/debug
PACKAGE_DIR := package
REFERENCE := docs/reference.md

TAG ?= v$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
TRIPLE ?= $(shell uname -m)-unknown-linux-gnu
STATIC := $(TARGET_DIR)/$(TRIPLE)/release/provider-gitlab
XPKG := "$(DEBUG)/longeron-xpkg"
# BINARIES may list static binaries built elsewhere, one for each architecture.
XPKG_BUILD = $(XPKG) build $(addprefix --binary ,$(or $(BINARIES),$(STATIC)))
# The API domain of provider-gitlab-runners.
BESIDE := longeron.dev

# Installs etcd, kube-apiserver and kubectl on first use, and tells the command that follows where they are.
WITH_KUBE := assets=$$(hack/kube-assets) && KUBEBUILDER_ASSETS="$$assets"
DEMO := "$(DEBUG)/demo" --provider "$(DEBUG)/provider-gitlab" --examples examples

.DEFAULT_GOAL := help
.PHONY: help demo dev test soak e2e e2e-crossplane compat build static package push generate lint deny
.PHONY: debug-binaries need-cargo need-registry

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: debug-binaries ## Watch Kubernetes objects become runners in a simulated GitLab
	@$(WITH_KUBE) $(DEMO) run

dev: debug-binaries ## Leave the demo's cluster, provider and simulator running until Ctrl-C
	@$(WITH_KUBE) $(DEMO) dev

test: debug-binaries ## Run every test, against a real API server
	$(WITH_KUBE) cargo test --workspace --locked

soak: debug-binaries ## Five minutes of edits, faults and kill -9, then count leaks. Takes RUNNERS, DURATION (seconds), SEED
	@$(WITH_KUBE) "$(DEBUG)/soak" --log "$(TARGET_DIR)/soak.log" \
	  $(if $(RUNNERS),--runners "$(RUNNERS)") $(if $(DURATION),--duration "$(DURATION)") $(if $(SEED),--seed "$(SEED)")

e2e: push ## Test teardown, and the image as a pod, on the throwaway cluster that KUBECONFIG names. Takes REGISTRY
	"$(DEBUG)/e2e" --registry "$(REGISTRY)" --tag "$(TAG)" cluster

e2e-crossplane: static push ## Install, upgrade and compose on a throwaway cluster that has Crossplane. Takes REGISTRY, PEER
	"$(DEBUG)/e2e" --registry "$(REGISTRY)" --tag "$(TAG)" crossplane --binary "$(STATIC)" \
	  $(if $(PEER),--peer "$(PEER)") $(if $(PEER_CRDS),--peer-crds "$(PEER_CRDS)")

compat: debug-binaries ## Move runners from the Go provider at PEER=path to ours, and back
	@test -x "$(PEER)" || { echo "Set PEER to the path of crossplane-contrib/provider-gitlab's binary." >&2; exit 1; }
	$(WITH_KUBE) "$(DEBUG)/compat" --peer "$(PEER)" $(if $(PEER_CRDS),--peer-crds "$(PEER_CRDS)")

build: need-cargo ## Build the release binaries into target/release
	cargo build --locked --release -p provider-gitlab -p longeron-xpkg -p sim-gitlab

# Naming the target keeps the flag away from build scripts and procedural macros, which cannot be static. Remapping
# keeps the builder's home directory out of the binary, and so out of the digest.
static: need-cargo ## Build the static provider binary that the packages hold
	RUSTFLAGS="-C target-feature=+crt-static --remap-path-prefix=$${CARGO_HOME:-$$HOME/.cargo}=cargo" \
	  cargo build --locked --release --target $(TRIPLE) -p provider-gitlab

package: debug-binaries $(if $(BINARIES),,static) ## Write both Crossplane packages into dist/
	rm -rf dist "$(TARGET_DIR)/examples-beside" && mkdir dist
	$(XPKG_BUILD) --package package/provider-gitlab --examples examples/gitlab --output dist/provider-gitlab.xpkg
	cp -R examples/gitlab "$(TARGET_DIR)/examples-beside"
	find "$(TARGET_DIR)/examples-beside" -type f -exec sed -i '/^apiVersion:/s/crossplane\.io/$(BESIDE)/' {} +
	$(XPKG_BUILD) --package package/provider-gitlab-runners --examples "$(TARGET_DIR)/examples-beside" \
	  --env PROVIDER_GITLAB_API_DOMAIN=$(BESIDE) --output dist/provider-gitlab-runners.xpkg

push: need-registry package ## Publish both packages to REGISTRY=host/path, as TAG (by default, the version)
	for name in provider-gitlab provider-gitlab-runners; do \
	  $(XPKG) push $$(find dist -name $$name.xpkg -o -name "$$name-a??64.xpkg") --to "$(REGISTRY)/$$name:$(TAG)" || exit; \
	done

generate: debug-binaries ## Rewrite the CRDs and the field reference from the Rust types
	rm -rf "$(PACKAGE_DIR)/provider-gitlab/crds" "$(PACKAGE_DIR)/provider-gitlab-runners/crds"
	"$(DEBUG)/provider-gitlab" crds --api-domain $(BESIDE) --output "$(PACKAGE_DIR)/provider-gitlab-runners/crds"
	"$(DEBUG)/provider-gitlab" crds --output "$(PACKAGE_DIR)/provider-gitlab/crds"
	"$(DEBUG)/crd-reference" "$(PACKAGE_DIR)"/provider-gitlab/crds/*.yaml >"$(REFERENCE)"

lint: need-cargo ## Check formatting, and run Clippy
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings

deny: need-cargo ## Check dependencies' licences, and that there is one TLS stack. Needs cargo-deny
	cargo deny --locked check licenses bans

# --examples makes Cargo choose dependency features as `cargo test` does, without building the tests. So the demo and
# the tests share one build of the dependencies.
debug-binaries: need-cargo
	cargo build --workspace --locked --bins --examples

need-cargo:
	@command -v cargo >/dev/null || { \
	  echo "cargo is not on PATH. Install Rust (https://rustup.rs), open a new shell and try again." >&2; exit 1; }
	@command -v "$(firstword $(CC))" >/dev/null || { \
	  echo "$(firstword $(CC)) is not on PATH. Rust needs a C compiler: install gcc or clang and try again." >&2; exit 1; }

need-registry:
	@test -n "$(REGISTRY)" || { echo "Set REGISTRY to where the packages go, such as registry.example.com/platform." >&2; exit 1; }
