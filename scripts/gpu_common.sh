# shellcheck shell=bash
# Sourced by gpu_check.sh and gpu_bench.sh. It moves to the bundle's copy of the script, reads its
# flags, and sets device (empty if not given), out and report.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

script=$(basename "$0")
if [[ ! -d $root/libexec ]]; then
  [[ -d $root/bundle ]] && exec bash "$root/bundle/scripts/$script" "$@"
  echo "error: there is no bundle. Run scripts/bundle.sh first." >&2
  exit 1
fi
device='' out=${OUT:-$(basename "${script/_/-}" .sh)}
while (($# > 0)); do
  case "$1:${2:-}" in
    --device:cuda | --device:emulated) device=$2 ;;
    --out:?*) out=$2 ;;
    *) sed -n 's/^# Usage/usage/p' "$0" >&2 && exit 1 ;;
  esac
  shift 2
done
use_verglas
mkdir -p "$out" && out=$(cd "$out" && pwd) || exit 1
report=$out/report.txt
: >"$report"

say() { echo "$*" | tee -a "$report"; }

# Sets device, by a trial in the working directory.
choose_device() {
  say "$(verglas --version) on $(uname -sm), $(nproc) cores"
  verglas simulate --o probe --particles 20 --box 32 >/dev/null || exit 1
  local wanted=${device:-cuda} found
  if ! found=$(cd probe && verglas refine "${phantom_flags[@]}" --o run --auto_iter_max 0 --device "$wanted" 2>&1); then
    say "The $wanted device failed to start: ${found%%$'\n'*}"
    # Only the absence of a GPU calls for a rehearsal; a GPU that fails is a result.
    [[ -z $device && $found =~ no\ NVIDIA\ driver|no\ GPU|without\ CUDA ]] || exit 1
    device=emulated
  fi
  device=${device:-cuda}
  if [[ $device == cuda ]]; then
    say "Device: cuda, $(sed -n 's/^ Worker 1 on [^:]*: \(.*\), [0-9]* stream.*/\1/p' <<<"$found")"
  else
    say "Device: emulated. This is a rehearsal: nothing below ran on a GPU, and no time is a GPU's."
  fi
}
