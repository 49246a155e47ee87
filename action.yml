name: kernfuzz nightly
description: Replays a corpus and fuzzes attention and norm kernels against an FP64 oracle, on Linux.

inputs:
  targets:
    description: One target a line, as for kernfuzz fuzz
    required: true
  target-options:
    description: Options for the targets, such as --python=python3 or --cxxflags=-Isrc; one a line
    default: ""
  time:
    description: For fuzzing
    default: 30m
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
    description: If true, a night that left something untested passes, as long as it judged some cases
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

    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none

    # Restored and saved in steps of their own, since a job that fails saves no cache by itself.
    - id: environment
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.names.outputs.root }}/build/env
        key: kernfuzz-env-${{ runner.os }}-${{ runner.arch }}-${{ steps.names.outputs.environment }}

    - name: Build
      shell: bash
      env:
        ROOT: ${{ steps.names.outputs.root }}
      run: |
        "$ROOT/kernfuzz" --version

    - if: steps.environment.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.names.outputs.root }}/build/env
        key: ${{ steps.environment.outputs.cache-primary-key }}

    - id: pool
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.names.outputs.pool }}
        key: ${{ steps.names.outputs.id }}-pool-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.names.outputs.id }}-pool-

    - name: Replay and fuzz
      shell: bash
      env:
        ROOT: ${{ steps.names.outputs.root }}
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
        mapfile -t names < <(grep . <<<"$TARGETS")
        mapfile -t options < <(grep . <<<"$TARGET_OPTIONS")
        if [[ $ALLOW_INCOMPLETE == true ]]; then names+=(--allow-incomplete); fi
        "$ROOT/ci/nightly" --time "$TIME" --seed "$GITHUB_RUN_ID" --shard "$SHARD" \
          --corpus "$CORPUS" --known "$KNOWN" --out "$OUT" --pool "$POOL" \
          "${names[@]}" -- "${options[@]}"

    - name: Summary
      if: always()
      shell: bash
      env:
        OUT: ${{ steps.names.outputs.out }}
      # GitHub drops a summary of over 1 MiB whole.
      run: |
        if [[ -f $OUT/summary.md ]]; then head -c 1000000 "$OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi

    - if: always() && steps.pool.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.names.outputs.pool }}
        key: ${{ steps.pool.outputs.cache-primary-key }}

    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.names.outputs.id }}
        path: ${{ steps.names.outputs.out }}
        overwrite: true
