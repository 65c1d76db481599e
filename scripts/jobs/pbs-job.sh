#!/bin/bash
# Usage: [RANKCHECK_ARGUMENTS='...'] qsub pbs-job.sh
# For PBS Professional and OpenPBS. To resume, submit it again on the same nodes with RANKCHECK_OUT set to its folder.
#PBS -N rankcheck
#PBS -l select=2:ncpus=8:mpiprocs=8:ngpus=8
#PBS -l place=scatter:excl
#PBS -l walltime=01:00:00
#PBS -j oe
#PBS -V
set -eu
cd "$PBS_O_WORKDIR"
read -ra launcher <<<"${RANKCHECK_LAUNCHER:-rankcheck-mpirun --bind-to none}"
read -ra arguments <<<"${RANKCHECK_ARGUMENTS:-acceptance}"

# PBS gives no warning, so a timer signals the launcher, and it alone. Keep RANKCHECK_STOP_AFTER below the walltime.
exec timeout --foreground --preserve-status --signal=USR1 "${RANKCHECK_STOP_AFTER:-58m}" \
    "${launcher[@]}" "${RANKCHECK:-rankcheck}" run "${arguments[@]}" \
    --resume --out "${RANKCHECK_OUT:-results/$PBS_JOBID}"
