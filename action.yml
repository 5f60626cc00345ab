name: gpuprobe gate
description: Fails unless your binaries run on the GPUs and drivers that you promise. It needs no GPU or CUDA toolkit.
inputs:
  binary:
    description: Files, packages or directories, one on each line
    required: true
  machines:
    description: Descriptions or reports, one on each line, such as cc>=pascal,driver>=535
    required: true
  options:
    description: More arguments of `gpuprobe check`, one on each line, such as --junit=gpu-coverage.xml
  executable:
    description: A gpuprobe to use. By default, the action downloads the release of its own tag.
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/tools/run_action"'
      env:
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_MACHINES: ${{ inputs.machines }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_EXECUTABLE: ${{ inputs.executable }}
        GH_REPO: ${{ github.action_repository || github.repository }}
        GH_TOKEN: ${{ github.token }}
