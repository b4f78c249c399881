#!/usr/bin/env bash
# A sweep with no recipe: a shell loop fills the same slots that `compare` would, so it can be stopped and run again.
# Usage: sweep.sh [DATASET [RUNS [RESULTS]]]
set -euo pipefail
dataset=${1:-german} runs=${2:-10} results=${3:-results}

fairbench train --method bl --dataset "$dataset" --runs "$runs" --results "$results" > /dev/null
for rate in 0.001 0.1 10; do
  fairbench train --method sf --dataset "$dataset" --runs "$runs" --results "$results" \
    --set multiplier_rate="$rate" > /dev/null
done
fairbench report "$results"
