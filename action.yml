name: tekrun check
description: Finds the workloads and systemd units that cannot start, and annotates their lines.
inputs:
  path:
    description: The file or folder to check.
    default: .
  nodes:
    description: The nodes' architectures, such as amd64,arm64. By default, those of .tekrun.yaml.
    default: ""
  base:
    description: The revision with whose Jobs to compare. It must have been fetched.
    default: ""
runs:
  using: composite
  steps:
    - name: Build tekrun, unless it is installed
      shell: bash
      # In the checkout, its own rust-toolchain.toml would choose the compiler.
      working-directory: ${{ github.action_path }}
      run: command -v tekrun || cargo install --locked --path crates/tekrun
    - name: Check
      shell: bash
      env:
        CHECK_PATH: ${{ inputs.path }}
        CHECK_NODES: ${{ inputs.nodes }}
        CHECK_BASE: ${{ inputs.base }}
      run: tekrun check -o github ${CHECK_NODES:+"--nodes=$CHECK_NODES"} ${CHECK_BASE:+"--base=$CHECK_BASE"} -- "$CHECK_PATH"
