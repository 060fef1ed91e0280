# Runs the checks in .agentrun.toml on each pull request, and says whether its tests prove it.
# Copy this to .github/workflows/, and fill in agentrun's owner and commit.
name: Verify

on: pull_request

permissions: {}

jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # with the base branch
          persist-credentials: false
      - uses: OWNER/agentrun@0000000000000000000000000000000000000000
        with:
          command: verify
