name: CI

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    # The same suite everywhere, so tests/sandbox runs under bubblewrap and under Seatbelt.
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    if: github.event_name != 'schedule'
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
        python: ["3.11", "3.x"] # the oldest that is supported, and the newest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # a test installs from this clone by git
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        id: python
        with:
          python-version: ${{ matrix.python }}
      - uses: ./.github/actions/sandbox
      - name: Choose the Python
        run: echo "UV_PYTHON=$CHOSEN" >>"$GITHUB_ENV"
        env:
          CHOSEN: ${{ steps.python.outputs.python-path }}
      - name: Test the sandbox
        run: scripts/setup.sh tests && .venv/bin/pytest -q tests/sandbox
      - name: Run all checks
        run: scripts/test.sh --maxfail 20

  package:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/sandbox
      - run: packaging/build.sh
      - run: packaging/test.sh

  interop:
    name: Interop ${{ matrix.arguments }}
    if: github.event_name == 'schedule' || (github.event_name == 'workflow_dispatch' && github.workflow == 'CI')
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        arguments: ["", --landlock]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # a test installs from this clone by git
          persist-credentials: false
      - uses: ./.github/actions/sandbox
      # The tests of images and of other users need root.
      - run: |
          sudo chown -R root .
          sudo env "PATH=$PATH" scripts/interop.sh ${ARGUMENTS:+"$ARGUMENTS"}
        env:
          ARGUMENTS: ${{ matrix.arguments }}

  drift:
    name: Acceptance with the newest CLIs
    if: github.event_name == 'schedule' || (github.event_name == 'workflow_dispatch' && github.workflow == 'CI')
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/sandbox
      - run: packaging/accept.sh --newest .venv/bin/agentrun --label newest
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: acceptance-newest
          path: accept-out
          retention-days: 14
