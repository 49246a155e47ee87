name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: For fuzzing, in each shard
        default: 30m

permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: ./
        with:
          targets: |
            cpu.*
            torch.*
          time: ${{ inputs.time || '30m' }}
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          corpus: corpus
          known: ci/known.json

  slow-tests:
    name: The tests that are too slow for CI
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: ci/python-nightly
      - run: ci/test --sanitize
        if: ${{ !cancelled() }}

  mutants:
    name: How many fresh mutants of the built-in kernels are found
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: ci/bench mutants | tee -a "$GITHUB_STEP_SUMMARY"
        shell: bash

  wheel:
    name: The wheel that is fit to publish
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: ci/wheel dist
      - run: ci/check-wheel dist/*.whl
      - uses: actions/upload-artifact@v7
        with:
          name: wheel
          path: dist
          overwrite: true

  merge:
    name: Merge the new findings
    needs: fuzz
    if: failure()
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/download-artifact@v8
        with:
          pattern: kernfuzz-shard-*
          path: shards
      - name: Merge
        run: |
          shopt -s nullglob
          folders=(shards/*/findings)
          ((${#folders[@]} > 0)) || exit 0
          ./kernfuzz corpus merge "${folders[@]}" --corpus findings
          ./kernfuzz corpus list findings | sed 's/^/    /' >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        with:
          name: findings
          path: findings
          if-no-files-found: ignore
          overwrite: true
