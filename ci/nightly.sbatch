#!/usr/bin/env bash
#SBATCH --job-name=kernfuzz
#SBATCH --array=1-8
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --output=kernfuzz-%A-%a.log
#
# One shard of ci/nightly for each task of an array. From the root of a checkout that every node
# sees, and in which ./kernfuzz targets has been run once, so that no task needs the network:
#
#   sbatch ci/nightly.sbatch --time 45m [OTHER ARGUMENTS OF ci/nightly]
#
# Task I writes to nightly/JOB/shard-I, and keeps its pool in nightly/pool-I for the next night.
set -euo pipefail

: "${SLURM_ARRAY_TASK_ID:?submit this with sbatch, as a job array}"
shard=$(((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN) / ${SLURM_ARRAY_TASK_STEP:-1} + 1))
exec "$SLURM_SUBMIT_DIR/ci/nightly" --seed "$SLURM_ARRAY_JOB_ID" \
  --shard "$shard/$SLURM_ARRAY_TASK_COUNT" --jobs "${SLURM_CPUS_PER_TASK:-1}" \
  --out "nightly/$SLURM_ARRAY_JOB_ID/shard-$shard" --pool "nightly/pool-$shard" "$@"
