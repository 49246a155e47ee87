name: kernfuzz
description: Fuzzes attention and norm kernels against an FP64 oracle, or verifies a patch to them, on Linux.

inputs:
  mode:
    description: nightly replays and fuzzes; verify compares each file of targets with its base revision
    default: nightly
  install:
    description: What pip is to install, such as a wheel's path or URL. If empty, the action's own source is built
    default: ""
  base:
    description: For verify, the revision before the patch
    default: ${{ github.event.pull_request.base.sha }}
  sarif:
    description: If true, findings with a source line go to code scanning, which takes security-events write permission
    default: "false"
  targets:
    description: One target a line, as for kernfuzz fuzz
    required: true
  target-options:
    description: Options for the targets, such as --python=python3 or --cxxflags=-Isrc; one a line
    default: ""
  time:
    description: For fuzzing. The default is 30m for a night, and 2m for each file that is verified
    default: ""
  shard:
    description: I/N, in a matrix of N jobs
    default: 1/1
  corpus:
    description: A folder of saved cases to replay first
    default: ""
  known:
    description: The list of accepted findings
    default: ""
  allow-incomplete:
    description: If true, a run that left something untested passes, as long as it judged some cases
    default: "false"
  name:
    description: Tells apart the artifacts and caches of several uses in one repository
    default: kernfuzz

outputs:
  folder:
    description: Holds the reports, and new findings under findings/
    value: ${{ steps.names.outputs.out }}

runs:
  using: composite
  steps:
    # A cache cannot have ".." or "." in its path, and hashFiles sees only the workspace.
    - id: names
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        SHARD: ${{ inputs.shard }}
      run: |
        root=$(realpath "$GITHUB_ACTION_PATH")
        {
          echo "root=$root"
          echo "environment=$({ echo "$root"; cat "$root/environment.yml"; } | sha256sum | cut -c1-16)"
          echo "id=$NAME-shard-${SHARD%%/*}"
          echo "out=$RUNNER_TEMP/$NAME-shard-${SHARD%%/*}"
          echo "pool=$RUNNER_TEMP/$NAME-pool"
        } >>"$GITHUB_OUTPUT"

    # Into the job's own Python, which has the libraries that its targets import.
    - name: Install
      if: inputs.install != ''
      shell: bash
      env:
        PACKAGE: ${{ inputs.install }}
      run: |
        python3 -m pip install -- "$PACKAGE"
        program=$(python3 -c 'import sysconfig; print(sysconfig.get_path("scripts"))')/kernfuzz
        [[ -x $program ]] || program=$(python3 -m site --user-base)/bin/kernfuzz
        echo "KERNFUZZ_PROGRAM=$program" >>"$GITHUB_ENV"

    - if: inputs.install == ''
      uses: mamba-org/setup-micromamba@v3
      with:
        init-shell: none

    # Restored and saved in steps of their own, since a job that fails saves no cache by itself.
    - id: environment
      if: inputs.install == ''
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.names.outputs.root }}/build/env
        key: kernfuzz-env-${{ runner.os }}-${{ runner.arch }}-${{ steps.names.outputs.environment }}

    - name: Build
      if: inputs.install == ''
      shell: bash
      env:
        ROOT: ${{ steps.names.outputs.root }}
      run: |
        "$ROOT/kernfuzz" --version
        echo "KERNFUZZ_PROGRAM=$ROOT/kernfuzz" >>"$GITHUB_ENV"

    - if: inputs.install == '' && steps.environment.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.names.outputs.root }}/build/env
        key: ${{ steps.environment.outputs.cache-primary-key }}

    - id: pool
      if: inputs.mode == 'nightly'
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.names.outputs.pool }}
        key: ${{ steps.names.outputs.id }}-pool-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.names.outputs.id }}-pool-

    - name: Run
      shell: bash
      env:
        ROOT: ${{ steps.names.outputs.root }}
        MODE: ${{ inputs.mode }}
        BASE: ${{ inputs.base }}
        OUT: ${{ steps.names.outputs.out }}
        POOL: ${{ steps.names.outputs.pool }}
        TARGETS: ${{ inputs.targets }}
        TARGET_OPTIONS: ${{ inputs.target-options }}
        TIME: ${{ inputs.time }}
        SHARD: ${{ inputs.shard }}
        CORPUS: ${{ inputs.corpus }}
        KNOWN: ${{ inputs.known }}
        ALLOW_INCOMPLETE: ${{ inputs.allow-incomplete }}
      run: |
        "$ROOT/ci/action.sh"

    - name: Summary
      if: always()
      shell: bash
      env:
        OUT: ${{ steps.names.outputs.out }}
      # GitHub drops a summary of over 1 MiB whole.
      run: |
        if [[ -f $OUT/summary.md ]]; then head -c 1000000 "$OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi

    - if: always() && steps.pool.outcome == 'success'
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.names.outputs.pool }}
        key: ${{ steps.pool.outputs.cache-primary-key }}

    - if: always() && inputs.sarif == 'true'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.names.outputs.out }}/findings.sarif
        category: ${{ steps.names.outputs.id }}

    - if: always()
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.names.outputs.id }}
        path: ${{ steps.names.outputs.out }}
        overwrite: true
