# A tag builds, checks and drafts a release. Publishing that draft publishes the wheel and the image.
# docs/releasing.md is the guide.
name: Release

on:
  push:
    tags: ["v*"]
  pull_request:
    paths:
      - .github/**
      - docker/**
      - packaging/**
      - pyproject.toml
      - src/agentrun/_base/selfexec.py
      - src/agentrun/install/**
      - tests/packaging/**
      - THIRD-PARTY-LICENSES.txt
      - uv.lock
  workflow_dispatch:
  release:
    types: [published]

permissions:
  contents: read

concurrency:
  group: release-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  version:
    if: github.event_name != 'release'
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      number: ${{ steps.version.outputs.number }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: packaging/check.sh tag "$GITHUB_REF_NAME"
      - id: version
        run: echo "number=$(packaging/check.sh version)" >>"$GITHUB_OUTPUT"

  ci:
    if: github.ref_type == 'tag'
    needs: version
    uses: ./.github/workflows/ci.yml

  linux:
    name: Build linux-${{ matrix.arch }}
    needs: version
    runs-on: ${{ matrix.runner }}
    # Its Python and libraries go into the binary, so it is brought up to date first.
    container: debian:12
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    steps:
      - run: apt-get update && apt-get upgrade -y && apt-get install -y ca-certificates
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: packaging/build.sh
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: linux-${{ matrix.arch }}
          path: dist
          if-no-files-found: error
          retention-days: 14

  macos:
    name: Build and test macos-${{ matrix.arch }}
    needs: version
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { arch: x86_64, runner: macos-15-intel }
          - { arch: arm64, runner: macos-15 }
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Build, sign ad hoc, verify and run
        run: packaging/build.sh
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: macos-${{ matrix.arch }}
          path: dist
          if-no-files-found: error
          retention-days: 14
      - run: packaging/test.sh

  accept:
    name: Test linux-${{ matrix.arch }}
    needs: [version, linux]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    env:
      BINARY: dist/agentrun-${{ needs.version.outputs.number }}-linux-${{ matrix.arch }}
      ENGINE: docker
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/sandbox
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: linux-${{ matrix.arch }}
          path: dist
      - name: It is static, and runs on alpine
        run: |
          chmod +x "$BINARY"
          packaging/check.sh sums dist
          packaging/check.sh binary "$BINARY"
          packaging/check.sh alpine "$BINARY"
      - run: packaging/test.sh
      - run: docker/build.sh runtime && packaging/check.sh image agentrun-runtime
      - run: docker/build.sh acceptance && docker/accept.sh "$BINARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: acceptance-${{ matrix.arch }}
          path: accept-out
          retention-days: 14

  draft:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [ci, linux, macos, accept]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: "{linux,macos}-*"
          path: builds
      - run: packaging/release.sh gather builds release "$GITHUB_REPOSITORY"
      - run: packaging/release.sh draft "$GITHUB_REF_NAME" release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

  pypi:
    # Off until the variable is set: on PyPI the name agentrun is another project's.
    if: github.event_name == 'release' && vars.PUBLISH_TO_PYPI == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: pypi
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: |
          packaging/release.sh fetch "$GITHUB_REF_NAME" release
          packaging/release.sh pypi release dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
      - uses: pypa/gh-action-pypi-publish@dc37677b2e1c63e2034f94d8a5b11f265b73ba33 # v1.14.2

  image:
    name: Push the image for ${{ matrix.runner }}
    if: github.event_name == 'release'
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    env:
      ENGINE: docker
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: packaging/release.sh fetch "$GITHUB_REF_NAME" release
      - run: docker/build.sh runtime --from release --label "org.opencontainers.image.source=https://github.com/$GH_REPO"
      - run: echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - run: docker/publish.sh push "ghcr.io/$GH_REPO"

  manifest:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
        env:
          GH_TOKEN: ${{ github.token }}
      - run: docker/publish.sh join "ghcr.io/$GITHUB_REPOSITORY"
