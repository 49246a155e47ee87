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
# With KERNFUZZ_PROGRAM set, it runs that installed command, and needs no checkout.
# Task I writes to nightly/JOB/shard-I, and keeps its pool in nightly/pool-I for the next night.
set -euo pipefail

id=${SLURM_ARRAY_TASK_ID:-0} first=${SLURM_ARRAY_TASK_MIN:-0} last=${SLURM_ARRAY_TASK_MAX:-0}
job=${SLURM_ARRAY_JOB_ID:-${SLURM_JOB_ID:?submit this with sbatch}}
# An array such as 1,2,7 has no even step. Each number in its range is then a shard, and some of
# those do not run.
step=${SLURM_ARRAY_TASK_STEP:-1}
((step > 0 && last - first == step * (${SLURM_ARRAY_TASK_COUNT:-1} - 1))) || step=1
shard=$(((id - first) / step + 1))

command=("$SLURM_SUBMIT_DIR/ci/nightly")
[[ -z ${KERNFUZZ_PROGRAM:-} ]] || command=("$KERNFUZZ_PROGRAM" nightly)
exec "${command[@]}" --seed "$job" --shard "$shard/$(((last - first) / step + 1))" \
  --jobs "${SLURM_CPUS_PER_TASK:-1}" \
  --out "nightly/$job/shard-$shard" --pool "nightly/pool-$shard" "$@"
