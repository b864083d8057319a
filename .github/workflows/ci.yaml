name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds an earlier release from the history.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - uses: actions/setup-go@v5
        with:
          go-version-file: conformance/go.mod
          cache-dependency-path: conformance/go.sum
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the local cluster's namespaces and bridge
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo modprobe br_netfilter
      - run: .ci/run
