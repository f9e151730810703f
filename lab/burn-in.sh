#!/bin/bash
# Burns in each of some Slurm nodes, and then compares their GPUs in a job that follows. See docs/burn-in.md.
#
#   burn-in.sh NODES DEVICES TIME FOLDER [more arguments of `gpuspec run`]
#
# As `burn-in.sh 'gpu[01-16]' cuda:all 4h results/delivery`. The nodes must see FOLDER, which must be new, and gpuspec
# under the same paths. OUTLIERS is the share for `report --outliers`: 5% if it is unset, and no comparison if it is empty.
# Prints the id of the merging job. With SBATCH_WAIT=1 it waits for that job, and exits as it does.
set -euo pipefail

# Slurm runs a copy of this script for each job, with the job's command as its arguments.
if [[ ${1-} == --as-job ]]; then
    exec "${@:2}"
fi

fail() {
    echo "error: $1" >&2
    exit 2
}

[[ $# -ge 4 ]] || fail "usage: $0 NODES DEVICES TIME FOLDER [more arguments of gpuspec run]"
devices=$2 time=$3 folder=$(realpath -m -- "$4") outliers=${OUTLIERS-5%}
[[ $time =~ ^[0-9.]+[smh]$ ]] || fail "\`$time\` is no time. Write it as 90s, 10m or 4h"
command -v sbatch >/dev/null || fail "sbatch is not on the PATH. Run this on a Slurm login node"
gpuspec=$(command -v "${GPUSPEC:-gpuspec}") || fail "gpuspec is not on the PATH. Set GPUSPEC to its file"
mapfile -t nodes < <(scontrol show hostnames "$1")
[[ ${#nodes[@]} -gt 0 ]] || fail "\`$1\` is no list of nodes. Write it as 'gpu[01-16]'"
shift 4
[[ ! -e $folder ]] || fail "$folder exists. Give each run a new folder"
mkdir -p -- "$folder/nodes"
logs=${folder//%/%%}

after=afterany reports=()
for node in "${nodes[@]}"; do
    report=$folder/nodes/$node.json
    # A node whose job never starts leaves this, which fails the merge under its name.
    printf '{"format": 1, "complete": false, "results": [], "devices": [%s]}\n' \
        "{\"id\": \"none on $node\", \"host\": \"$node\", \"name\": \"\", \"backend\": \"\", \"arch\": \"\", \"hardware\": false}" >"$report"
    # A job that ran again would write over the report of a node that has died.
    job=$(env -u SBATCH_WAIT sbatch --parsable --job-name gpuspec-burn --nodelist "$node" --exclusive --no-requeue \
        --output "$logs/nodes/$node.log" "$0" --as-job \
        "$gpuspec" run --tag burn --device "$devices" --for "$time" --json "$report" "$@")
    after+=:${job%%;*} reports+=("$report")
done

# The merge needs no GPU, and runs however the jobs ended.
unset SBATCH_GPUS SBATCH_GPUS_PER_NODE SBATCH_GPUS_PER_TASK SBATCH_GRES SBATCH_CPUS_PER_GPU SBATCH_MEM_PER_GPU
exec sbatch --parsable --job-name gpuspec-merge --dependency "$after" --output "$logs/summary.txt" "$0" --as-job \
    "$gpuspec" report "${reports[@]}" ${outliers:+--outliers "$outliers"} \
    --json "$folder/report.json" --junit "$folder/junit.xml" --html "$folder/report.html" --ocp "$folder/report.ocp.jsonl"
