#!/usr/bin/env bash
# Builds Verglas, simulates a small data set, refines it under mpirun and compares the map with the
# truth. Usage: demo.sh [FOLDER [FLAGS FOR verglas refine]]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

folder=${1:-demo}
use_verglas
verglas simulate --o "$folder" --particles 1000 --box 64 --snr 0.05
cd "$folder"
"${launcher[@]}" -np 3 verglas refine "${phantom_flags[@]}" --o run "${@:2}" |
  grep --line-buffered -E 'Verglas|Worker|refine: Resolution|took|% of|Final|Finished'
echo
echo "The map is $folder/run_class001.mrc. Against the truth:"
verglas compare run_class001.mrc truth.mrc | grep 'FSC 0.5:'
echo "Open $folder/run_report.html in a web browser to see it."
