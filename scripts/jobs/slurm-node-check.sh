#!/bin/bash
# Usage: sbatch --wait --nodelist=NODE slurm-node-check.sh [MORE ARGUMENTS OF rankcheck run]
# The smoke suite on one node, through CUDA and NCCL, so that a node without working GPUs cannot pass on its CPU.
#SBATCH --job-name=rankcheck-node
#SBATCH --output=rankcheck-%N-%j.log
#SBATCH --open-mode=append
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=10
#SBATCH --signal=B:USR1@120
set -eu
read -ra launcher <<<"${RANKCHECK_LAUNCHER:-srun --mpi=pmix --wait=5}"

# B: signals this shell alone. Through exec it is the launcher, which passes the signal on and the status back.
exec "${launcher[@]}" "${RANKCHECK:-rankcheck}" run smoke "$@" --backend cuda --transport nccl --keep failed \
    --timeout "${RANKCHECK_TIMEOUT:-60}" --resume --out "${RANKCHECK_OUT:-results/$SLURMD_NODENAME-$SLURM_JOB_ID}"
