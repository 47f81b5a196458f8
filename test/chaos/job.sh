#!/bin/bash
# job.sh NAME SECONDS [PARENT]: each task sleeps and gives its rank. The result
# is a digest of those and of the parent's result. 75 is the cluster's RequeueExit.
set -euo pipefail
name=$1${SLURM_ARRAY_TASK_ID:+.$SLURM_ARRAY_TASK_ID} seconds=$2 parent=${3:-}
id=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
nodes=$SLURM_JOB_NODELIST${SLURM_JOB_NODELIST_HET_GROUP_1:+,$SLURM_JOB_NODELIST_HET_GROUP_1}

log() { echo "$EPOCHREALTIME $name $id $nodes $1" >>runs; }

# A node that loses touch with slurmctld as the job is requeued may report the signal as a failure.
trap 'log terminated; exit 75' TERM

log started
input=
[ -z "$parent" ] || input=$(<"results/$parent")
if [ "$SLURM_JOB_NUM_NODES" = 1 ] && [ -z "${SLURM_HET_SIZE:-}" ]; then
	sleep "$seconds"
	ranks=0
elif ! ranks=$(srun --mpi=none --kill-on-bad-exit ${SLURM_HET_SIZE:+--het-group=0,1} sh -c "sleep $seconds && echo \$SLURM_PROCID" | sort -n | paste -sd,); then
	# A step can notice a dead node before Slurm does.
	log step-failed
	exit 75
fi
partial=results/.$name.$SLURMD_NODENAME.$$
printf '%s' "$name $ranks $input" | sha256sum | cut -d' ' -f1 >"$partial"
mv "$partial" "results/$name"
log finished
