# Gives a task to an agent. If the result passes the checks in .agentrun.toml, it becomes a draft
# pull request. Copy this to .github/workflows/, and fill in agentrun's owner and commit twice.
name: Delegate

on:
  workflow_dispatch:
    inputs:
      task:
        description: The task for the agent
        required: true

permissions: {}

jobs:
  delegate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: agentrun # it has the secret ANTHROPIC_API_KEY
    permissions:
      contents: read
    outputs:
      id: ${{ steps.agentrun.outputs.id }}
      status: ${{ steps.agentrun.outputs.status }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: OWNER/agentrun@0000000000000000000000000000000000000000
        id: agentrun
        with:
          install: claude-code
          agent: claude-code
          prompt: ${{ inputs.task }}
          args: --timeout 1800 --max-turns 100
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }} # the agent gets a placeholder

  # Only this job may write, and it runs nothing that the agent wrote.
  publish:
    needs: delegate
    if: needs.delegate.outputs.status == 'pass'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: OWNER/agentrun@0000000000000000000000000000000000000000
        with:
          command: publish
          id: ${{ needs.delegate.outputs.id }}
