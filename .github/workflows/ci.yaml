name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          components: clippy, rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-deny
      - run: make lint deny
      - run: helm lint --strict package/chart --set image.registry=registry.example.com
      - name: Generated files are current
        run: |
          make generate
          git add --intent-to-add .
          git diff --exit-code
      - run: make check demo test
      - run: make docs guide VERIFY=1 TEST=1
      - run: cargo install --debug --git "file://$PWD" provider-gitlab --root installed && installed/bin/provider-gitlab crds

  conformance:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: Swatinem/rust-cache@v2
      - run: make conformance

  e2e:
    runs-on: ubuntu-24.04
    env:
      # Docker's default bridge, which this machine, the node and its pods can all reach.
      HOST_IP: 172.17.0.1
      HOST_NAME: 172.17.0.1
      REGISTRY: 172.17.0.1:5000
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: Swatinem/rust-cache@v2
      - name: Start a registry and a cluster that pulls from it
        run: |
          docker run --detach --publish "$REGISTRY:5000" registry:2
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"
          kind create cluster --kubeconfig "$RUNNER_TEMP/kubeconfig" --wait 3m
          hosts=/etc/containerd/certs.d/$REGISTRY
          docker exec kind-control-plane mkdir -p "$hosts"
          echo "[host.\"http://$REGISTRY\"]" | docker exec -i kind-control-plane cp /dev/stdin "$hosts/hosts.toml"
      - run: make e2e PROFILE=dev
