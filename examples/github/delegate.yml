# Gives a task to an agent on a stock GitHub runner. If the result passes your checks, it is pushed
# as a branch. Copy this to .github/workflows/, fill in RELEASE, and add the secret ANTHROPIC_API_KEY.
name: Delegate

on:
  workflow_dispatch:
    inputs:
      task:
        description: The task for the agent
        required: true

permissions: {}

env:
  # The URL of an agentrun release's files.
  RELEASE: https://github.com/OWNER/agentrun/releases/download/v0.1.0

jobs:
  delegate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # only the step that pushes gets the token
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false # otherwise the token would be in a file that the agent can read

      - name: Install agentrun and Claude Code
        shell: bash
        run: |
          curl -fsSL "$RELEASE/install.sh" | sudo sh -s -- --to /usr/local/bin
          npm install --global @anthropic-ai/claude-code
          agentrun exec -- claude --version # checks that the CLI runs in the sandbox

      - name: Delegate
        shell: bash
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }} # the agent gets a placeholder
          TASK: ${{ inputs.task }} # as a variable, so that the shell never reads it as code
        run: |
          printf '%s' "$TASK" | agentrun delegate --agent claude-code \
            --scope src/ --scope tests/ --check "make test" --repair 2 \
            --timeout 1800 --max-turns 100 --format jsonl | tee "$RUNNER_TEMP/events.jsonl"

      - name: Push the branch
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          branch=$(agentrun apply "$(tail -n 1 "$RUNNER_TEMP/events.jsonl" | jq -r .id)")
          git -c credential.helper='!gh auth git-credential' push origin "$branch"
          echo "The result is on the branch \`$branch\`." >>"$GITHUB_STEP_SUMMARY"

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: events
          path: ${{ runner.temp }}/events.jsonl
          retention-days: 14
