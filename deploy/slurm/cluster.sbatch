#!/usr/bin/env bash
# The dispatcher and its rank groups, here two of four ranks:
#   sbatch deploy/slurm/cluster.sbatch /shared/sifter.toml /shared/results
# The settings name the brokers and the model. Have pulsar-sifter's environment on the PATH.
#SBATCH --job-name=sifter-cluster
#SBATCH --ntasks=9
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=1G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
# A second clusterer would only stand by, so a second job of this name waits without holding its nodes.
#SBATCH --dependency=singleton
set -uo pipefail

usage="usage: sbatch cluster.sbatch SETTINGS RESULT_FOLDER"
settings=${1:?$usage}
results=${2:?$usage}
stopping=""
trap 'stopping=yes; kill -TERM "$ranks"' TERM

# One dead rank ends them all, so start them again. After 1 or 2 they have said what is wrong.
for _ in {1..10}; do
  mpiexec -n "$SLURM_NTASKS" sifter cluster --config "$settings" --group-size "${GROUP_SIZE:-4}" --wait inf \
    --metrics-host 0.0.0.0 --metrics-file "$results/targets/clusterer.json" &
  ranks=$!
  wait "$ranks"
  status=$?
  if [[ $stopping ]]; then
    wait "$ranks"
    exit
  fi
  ((status > 2)) || break
done
exit "$status"
