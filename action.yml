# docs/guides/github.md is the guide. The steps are the scripts in action/.
name: agentrun
description: Give a task to a coding agent in a sandbox, check its change, and open a pull request.

inputs:
  command:
    description: delegate, verify, or publish for the result of an earlier job
    default: delegate
  prompt:
    description: The task for the agent
  prompt-file:
    description: A file that contains the task
  agent:
    description: The agents to try, one on each line
  install:
    description: The runtimes whose CLI to install, such as claude-code or codex
  extras:
    description: The extras of agentrun to install, such as bedrock
  check:
    description: Commands that must pass, one on each line
  setup:
    description: Commands that prepare each checkout, one on each line
  scope:
    description: Patterns of what may change, one on each line
  repo:
    description: The folder of the checkout
    default: .
  base:
    description: The commit to start from (default HEAD), or for verify to compare with (default the pull request's base)
  ref:
    description: The commit to verify (default HEAD)
  trust-project:
    description: The SHA-256 of a .agentrun.toml whose every setting is trusted
  args:
    description: More flags for delegate or verify, quoted as in a shell
  upload:
    description: Whether to upload the evidence of a failure, or the result of a pass
    default: "true"
  publish:
    description: Whether delegate also publishes a pass, in this job
    default: "false"
  id:
    description: For the command publish, the id of the delegation
  publish-args:
    description: More flags for agentrun publish, quoted as in a shell
  token:
    description: The token that pushes and opens the pull request
    default: ${{ github.token }}

outputs:
  id:
    description: The id of the delegation or verification
    value: ${{ steps.run.outputs.id }}
  status:
    description: pass, unchanged, failed, host-fallback-authorized, interrupted or rejected
    value: ${{ steps.run.outputs.status }}
  proof:
    description: proven, unproven, tests-changed or weakened, or empty if there is no proof
    value: ${{ steps.run.outputs.proof }}
  commit:
    description: The commit that passed
    value: ${{ steps.run.outputs.commit }}
  artifact:
    description: The name of the uploaded artifact
    value: ${{ steps.run.outputs.artifact }}
  pull-request-url:
    description: The address of the pull request
    value: ${{ steps.publish.outputs.url }}

# Inputs reach the scripts only as variables. With -Es, Python loads no module from the checkout.
runs:
  using: composite
  steps:
    - name: Install agentrun
      shell: bash
      env:
        GH_TOKEN: ""
        GITHUB_TOKEN: ""
        INPUT_EXTRAS: ${{ inputs.extras }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"

    - name: Read the inputs, and check that the agent can get no token
      id: prepare
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_PROMPT_FILE: ${{ inputs.prompt-file }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_SCOPE: ${{ inputs.scope }}
        INPUT_REPO: ${{ inputs.repo }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_REF: ${{ inputs.ref }}
        INPUT_TRUST_PROJECT: ${{ inputs.trust-project }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_UPLOAD: ${{ inputs.upload }}
        INPUT_PUBLISH: ${{ inputs.publish }}
        INPUT_ID: ${{ inputs.id }}
        INPUT_PUBLISH_ARGS: ${{ inputs.publish-args }}
        INPUT_TOKEN: ${{ inputs.token }}
        JOB_TOKEN: ${{ github.token }}
      run: exec "$RUNNER_TEMP/agentrun/venv/bin/python" -BEs "$GITHUB_ACTION_PATH/action/prepare.py"

    - name: Install the agent CLIs
      if: inputs.install != ''
      shell: bash
      env:
        GH_TOKEN: ""
        GITHUB_TOKEN: ""
        JOB_FOLDER: ${{ steps.prepare.outputs.folder }}
      run: exec "$RUNNER_TEMP/agentrun/venv/bin/python" -BEs "$GITHUB_ACTION_PATH/action/install_clis.py"

    - name: Delegate or verify
      id: run
      if: steps.prepare.outputs.command != 'publish'
      shell: bash
      env:
        GH_TOKEN: ""
        GITHUB_TOKEN: ""
        JOB_FOLDER: ${{ steps.prepare.outputs.folder }}
      # The runner adds the first two after `env`, in a job that may request an identity token.
      run: |
        unset ACTIONS_ID_TOKEN_REQUEST_TOKEN ACTIONS_ID_TOKEN_REQUEST_URL ACTIONS_RUNTIME_TOKEN
        exec "$RUNNER_TEMP/agentrun/venv/bin/python" -BEs "$GITHUB_ACTION_PATH/action/run.py"

    - name: Upload the evidence or the result
      if: always() && steps.run.outputs.artifact != ''
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.run.outputs.artifact }}
        path: ${{ steps.prepare.outputs.folder }}/artifact
        if-no-files-found: error
        retention-days: 14

    - name: Download the result
      if: steps.prepare.outputs.command == 'publish'
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: agentrun-${{ steps.prepare.outputs.id }}
        path: ${{ steps.prepare.outputs.folder }}/artifact

    - name: Publish
      id: publish
      if: steps.prepare.outputs.command == 'publish' || (steps.prepare.outputs.publish == 'true' && steps.run.outputs.status == 'pass')
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        GITHUB_TOKEN: ""
        JOB_FOLDER: ${{ steps.prepare.outputs.folder }}
        DELEGATION_ID: ${{ steps.run.outputs.id || steps.prepare.outputs.id }}
      run: exec "$RUNNER_TEMP/agentrun/venv/bin/python" -BEs "$GITHUB_ACTION_PATH/action/publish.py"
