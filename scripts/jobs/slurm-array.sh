#!/bin/bash
# Usage: sbatch [OPTIONS] slurm-array.sh [ARGUMENTS OF rankcheck run]
# One task for each dtype. To resume one, submit it again with --array=INDEX, its node, and RANKCHECK_OUT.
#SBATCH --job-name=rankcheck-dtypes
#SBATCH --output=rankcheck-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --array=0-2
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=60
#SBATCH --signal=B:USR1@120
set -eu
read -ra launcher <<<"${RANKCHECK_LAUNCHER:-srun --mpi=pmix --wait=5}"
dtypes=(bf16 fp16 fp32)
dtype=${dtypes[SLURM_ARRAY_TASK_ID]:-}
[[ -n $dtype ]] || { echo "slurm-array.sh: --array must lie within 0-2" >&2 && exit 2; }

# B: signals this shell alone. Through exec it is the launcher, which passes the signal on and the status back.
exec "${launcher[@]}" "${RANKCHECK:-rankcheck}" run "$@" --set "dtype=$dtype" \
    --resume --out "${RANKCHECK_OUT:-results/$SLURM_ARRAY_JOB_ID}/$dtype"
