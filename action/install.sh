#!/usr/bin/env bash
# Installs this copy of agentrun, with the dependencies in its lock file, for the rest of the job.
set -euo pipefail
cd "$(dirname "$0")/.." # in the checkout, uv and Python would read the repository's files
folder=$RUNNER_TEMP/agentrun

read -r -d '' -a names <<<"${INPUT_EXTRAS//,/ }" || true
flags=(--quiet --frozen --inexact --no-dev --no-editable)
for name in ${names[@]+"${names[@]}"}; do flags+=("--extra=$name"); done

if [ ! -x "$folder/venv/bin/agentrun" ] || [ ${#names[@]} != 0 ]; then
    python3 -I -m venv "$folder/uv"
    "$folder/uv/bin/pip" install --quiet --disable-pip-version-check uv==0.13.15
    UV_PROJECT_ENVIRONMENT=$folder/venv "$folder/uv/bin/uv" sync "${flags[@]}"
fi

# Only agentrun goes on PATH, so that the checks keep the job's own Python.
mkdir -p "$folder/bin"
ln -sf ../venv/bin/agentrun "$folder/bin/agentrun"
echo "$folder/bin" >>"$GITHUB_PATH"
