name: tfgate
description: Install tfgate from this action's own checkout, and run it.
branding:
  icon: git-merge
  color: purple

inputs:
  args:
    description: The arguments of tfgate, quoted as in a shell. No shell reads them. Empty only installs.
    default: check
  working-directory:
    description: The folder that holds tfgate.hcl.
    default: .
  python:
    description: Python 3.11 or newer.
    default: python3
  token:
    description: For ci comment and ci fetch-review. No other command gets it.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 succeeded, 1 failed, 2 wrong usage, 3 a person is needed.
    value: ${{ steps.run.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Install tfgate
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        tools="$RUNNER_TEMP/tfgate-action"
        if [ ! -e "$tools/path/tfgate" ]; then
          "$PYTHON" -m venv "$tools"
          "$tools/bin/pip" install --quiet "${GITHUB_ACTION_PATH}[store]"
          mkdir -p "$tools/path"
          ln -s "$tools/bin/tfgate" "$tools/path"
          echo "$tools/path" >> "$GITHUB_PATH"
        fi
    - name: Run tfgate
      id: run
      if: inputs.args != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TFGATE_ACTION_ARGS: ${{ inputs.args }}
        TFGATE_ACTION_TOKEN: ${{ inputs.token }}
      run: exec "$RUNNER_TEMP/tfgate-action/bin/python" -P -m tfgate.cli.action
