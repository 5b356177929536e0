name: template-reconciler preview
description: Shows in a pull request what its resources and packs would change.

inputs:
  paths:
    description: One file, folder or kustomization a line. Each is an environment, with a comment of its own.
    default: ""
  environments:
    description: An environments file, in place of paths or beside them. All its environments share one comment.
    default: ""
  arguments:
    description: Further arguments of reconciler diff, such as --packs packs, split as a shell would.
    default: ""
  base:
    description: The git revision to compare with. Empty with --live among the arguments.
    default: origin/${{ github.base_ref }}
  token:
    description: Needs pull-requests write for comments. Without that, only the job summary is written.
    default: ${{ github.token }}
  fail-on:
    description: The concerns that fail the step, with spaces between them.
    default: error refused
  drivers:
    description: Python packages with the drivers that your packs name, one a line, as pip takes them.
    default: ""
  python:
    description: A Python of a version that the README lists.
    default: python3

outputs:
  changed:
    description: true if anything would change.
    value: ${{ steps.preview.outputs.changed }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        DRIVERS: ${{ inputs.drivers }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/reconciler"
        printf '%s\n' "$DRIVERS" > "$RUNNER_TEMP/drivers.txt"
        "$RUNNER_TEMP/reconciler/bin/pip" install --quiet "$GITHUB_ACTION_PATH" --requirement "$RUNNER_TEMP/drivers.txt"
    - id: preview
      shell: bash
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ENVIRONMENTS: ${{ inputs.environments }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
      # -I keeps the pull request's own files from being imported.
      run: |
        "$RUNNER_TEMP/reconciler/bin/python" -I -m reconciler.github
