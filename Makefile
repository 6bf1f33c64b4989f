TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DEBUG := $(TARGET_DIR)/debug
PACKAGE_DIR := package
REFERENCE := docs/reference.md

# Installs etcd, kube-apiserver and kubectl on first use, and tells the command that follows where they are.
WITH_KUBE := assets=$$(hack/kube-assets) && KUBEBUILDER_ASSETS="$$assets"
DEMO := "$(DEBUG)/demo" --provider "$(DEBUG)/provider-gitlab" --examples examples

.DEFAULT_GOAL := help
.PHONY: e2e compat help demo dev test soak build generate lint debug-binaries need-cargo

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: debug-binaries ## Watch Kubernetes objects become runners in a simulated GitLab
	@$(WITH_KUBE) $(DEMO) run

dev: debug-binaries ## Leave the demo's cluster, provider and simulator running until Ctrl-C
	@$(WITH_KUBE) $(DEMO) dev

test: debug-binaries ## Run every test, against a real API server
	$(WITH_KUBE) cargo test --workspace --locked

soak: debug-binaries ## Five minutes of edits, faults and kill -9, then count leaks. Takes RUNNERS, DURATION (seconds), SEED
	@$(WITH_KUBE) "$(DEBUG)/soak" --log "$(TARGET_DIR)/soak.log" \
	  $(if $(RUNNERS),--runners "$(RUNNERS)") $(if $(DURATION),--duration "$(DURATION)") $(if $(SEED),--seed "$(SEED)")

e2e: debug-binaries ## Test teardown on the cluster that KUBECONFIG names, such as kind's
	"$(DEBUG)/e2e"

compat: debug-binaries ## Move runners from the Go provider at PEER=path to ours, and back
	@test -x "$(PEER)" || { echo "Set PEER to the path of crossplane-contrib/provider-gitlab's binary." >&2; exit 1; }
	$(WITH_KUBE) "$(DEBUG)/compat" --peer "$(PEER)" $(if $(PEER_CRDS),--peer-crds "$(PEER_CRDS)")

build: need-cargo ## Build the release binaries into target/release
	cargo build --workspace --locked --release

generate: debug-binaries ## Rewrite the CRDs and the field reference from the Rust types
	rm -rf "$(PACKAGE_DIR)/provider-gitlab/crds"
	"$(DEBUG)/provider-gitlab" crds --output "$(PACKAGE_DIR)/provider-gitlab/crds"
	"$(DEBUG)/crd-reference" "$(PACKAGE_DIR)"/provider-gitlab/crds/*.yaml >"$(REFERENCE)"

lint: need-cargo ## Check formatting, and run Clippy
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings

# --examples makes Cargo choose dependency features as `cargo test` does, without building the tests. So the demo and
# the tests share one build of the dependencies.
debug-binaries: need-cargo
	cargo build --workspace --locked --bins --examples

need-cargo:
	@command -v cargo >/dev/null || { \
	  echo "cargo is not on PATH. Install Rust (https://rustup.rs), open a new shell and try again." >&2; exit 1; }
	@command -v "$(firstword $(CC))" >/dev/null || { \
	  echo "$(firstword $(CC)) is not on PATH. Rust needs a C compiler: install gcc or clang and try again." >&2; exit 1; }
