# Needs the repository variable REGISTRY (host and path), and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: x86_64, runner: ubuntu-24.04}
          - {arch: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
      - run: make test conformance static
      - name: Collect the binaries
        run: |
          mkdir binaries
          find "target/${{ matrix.arch }}-unknown-linux-gnu/release" -maxdepth 1 -type f -executable -exec cp -t binaries {} +
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: binaries
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: actions/download-artifact@v4
        with:
          path: target/binaries
      - name: Sign in to the registry
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: printenv PASSWORD | docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
      - run: make push TAG="$GITHUB_REF_NAME" BINARIES="$(echo target/binaries/*/*)"
