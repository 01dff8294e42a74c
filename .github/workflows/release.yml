name: Release

# A tag gives a draft release with wheels and archives; a manual run only builds them.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # manylinux2014 runs on the old systems that clusters keep.
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2014"
          rust-toolchain: 1.95.0
          args: --release --out wheels
      - name: Try the wheel
        run: |
          python -m pip install wheels/*.whl
          whyoom fixtures/captured/pretrain_qwen.log --fail-on never --format json | grep '"outcome": "fatal"'
          test "$GITHUB_REF_TYPE" != tag || test "$(whyoom --version)" = "whyoom ${GITHUB_REF_NAME#v}"
      - name: Pack the program with its man page and completions
        env:
          NAME: whyoom-${{ matrix.target }}
        run: |
          mkdir -p "$NAME/completions" dist
          python -m zipfile --extract wheels/*.whl unpacked
          install unpacked/*.data/scripts/whyoom* "$NAME"
          cp README.md LICENSE-* "$NAME"
          whyoom man >"$NAME/whyoom.1"
          for shell in bash zsh fish powershell; do whyoom completions "$shell" >"$NAME/completions/whyoom.$shell"; done
          tar -czf "dist/$NAME.tar.gz" "$NAME"
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: |
          sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes -- * "$RUNNER_TEMP/SHA256SUMS"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
