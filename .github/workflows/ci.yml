name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  all:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # The install checks clone this checkout, which cargo cannot do from a shallow one.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup default 1.95.0 && rustup component add clippy rustfmt
      - run: .ci/run

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup default 1.95.0
      - run: cargo test --locked
      - run: echo "$GITHUB_WORKSPACE/target/debug" >>"$GITHUB_PATH"
      - id: whyoom
        uses: ./
        with:
          logs: fixtures/captured/pretrain_qwen.log
          source: fixtures/captured
      - run: test "$FAILED" = true
        env:
          FAILED: ${{ steps.whyoom.outputs.failed }}
