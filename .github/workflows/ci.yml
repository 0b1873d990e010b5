# Fusion Stack's own checks. `fusion init` copies the other workflows into each new project.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
          cache: pip
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/cache@v6
        with:
          path: ~/.cache/fusion-stack
          key: tools-${{ hashFiles('tests/support/real/tools.py', 'tests/support/real/maven/*') }}
      - run: .ci/run
