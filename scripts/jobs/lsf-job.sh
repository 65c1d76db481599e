#!/bin/bash
# Usage: [RANKCHECK_ARGUMENTS='...'] bsub <lsf-job.sh
# One rank for each GPU. To resume, submit it again on the same hosts with RANKCHECK_OUT set to its folder.
#BSUB -J rankcheck
#BSUB -o rankcheck-%J.log
#BSUB -n 16
#BSUB -R "span[ptile=8]"
#BSUB -gpu "num=8"
#BSUB -x
#BSUB -W 60
#BSUB -wa USR1
#BSUB -wt 2
set -eu
read -ra launcher <<<"${RANKCHECK_LAUNCHER:-rankcheck-mpirun --bind-to none}"
read -ra arguments <<<"${RANKCHECK_ARGUMENTS:-acceptance}"

# The warning would end a shell. Through exec this is the launcher, which passes the signal on and the status back.
exec "${launcher[@]}" "${RANKCHECK:-rankcheck}" run "${arguments[@]}" \
    --resume --out "${RANKCHECK_OUT:-results/$LSB_JOBID}"
