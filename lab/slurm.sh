#!/bin/bash
# Runs a suite as a Slurm job array, and merges the shards in a job that follows it. See docs/lab.md.
#
#   slurm.sh SHARDS FOLDER [arguments of `gpuspec run`]
#
# FOLDER must be new, and the nodes must see it, the specs and gpuspec under the same paths.
# sbatch takes its options from its own variables: SBATCH_PARTITION, SBATCH_GPUS, SBATCH_TIMELIMIT and so on.
# Prints the id of the merging job. With SBATCH_WAIT=1 it waits for that job, and exits as it does.
set -euo pipefail

# Slurm runs a copy of this script for each job, with the job's role as the first argument.
case ${1-} in
--as-shard)
    gpuspec=$2 shards=$3 folder=$4
    shift 4
    exec "$gpuspec" run --shard "$SLURM_ARRAY_TASK_ID/$shards" --json "$folder/shards/$SLURM_ARRAY_TASK_ID.json" "$@"
    ;;
--as-merge)
    gpuspec=$2 folder=$3
    exec "$gpuspec" report "$folder"/shards/*.json \
        --json "$folder/report.json" --junit "$folder/junit.xml" --html "$folder/report.html"
    ;;
esac

fail() {
    echo "error: $1" >&2
    exit 2
}

[[ $# -ge 2 && $1 =~ ^[1-9][0-9]*$ ]] || fail "usage: $0 SHARDS FOLDER [arguments of gpuspec run]"
shards=$1 folder=$(realpath -m -- "$2")
shift 2
command -v sbatch >/dev/null || fail "sbatch is not on the PATH. Run this on a Slurm login node"
gpuspec=$(command -v "${GPUSPEC:-gpuspec}") || fail "gpuspec is not on the PATH. Set GPUSPEC to its file"
# A shard left by an earlier run could stand in for one that this run loses.
[[ ! -e $folder ]] || fail "$folder exists. Give each run a new folder"
mkdir -p -- "$folder/shards"
logs=${folder//%/%%}

array=$(env -u SBATCH_WAIT sbatch --parsable --job-name gpuspec --array "1-$shards" \
    --output "$logs/shards/%a.log" "$0" --as-shard "$gpuspec" "$shards" "$folder" "$@")

# The merge needs no GPU, and runs however the shards ended: it is what finds a lost one.
unset SBATCH_GPUS SBATCH_GPUS_PER_NODE SBATCH_GPUS_PER_TASK SBATCH_GRES SBATCH_CPUS_PER_GPU SBATCH_MEM_PER_GPU
exec sbatch --parsable --job-name gpuspec-merge --dependency "afterany:${array%%;*}" \
    --output "$logs/summary.txt" "$0" --as-merge "$gpuspec" "$folder"
