name: rsi-tui verify
description: Judges whether a pull request is faster than its base, and still right.

inputs:
  base:
    description: The commit or branch to compare with.
    default: ${{ github.event.pull_request.base.sha }}
  directory:
    description: The project's folder, which holds its rsi.toml.
    default: .
  flags:
    description: More flags for `rsi-tui verify`, quoted as in a shell.
    default: ""
  fail-on:
    description: The outcomes that fail the job, from `refused` and `no-gain`.
    default: refused

outputs:
  outcome:
    description: One of `improved`, `no-gain` and `refused`.
    value: ${{ steps.verify.outputs.outcome }}
  report:
    description: The path of report.md.
    value: ${{ steps.verify.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install rsi-tui, without torch
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install"'
    - name: Judge the change
      id: verify
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        DIRECTORY: ${{ inputs.directory }}
        FLAGS: ${{ inputs.flags }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: '"$GITHUB_ACTION_PATH/verify"'
