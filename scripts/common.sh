# shellcheck shell=bash
# Sourced by the other scripts, in a checkout or in a bundle.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build=$root/build

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() elevate=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so these are taken to be installed already: ${missing[*]}" >&2
    return 0
  fi
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || elevate=(sudo)
  "${elevate[@]}" apt-get update -qq
  "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" >/dev/null
}

# Builds a target in $build. Further arguments go to CMake.
build_target() {
  install_packages build-essential cmake pkg-config openmpi-bin libopenmpi-dev libfftw3-dev \
    libeigen3-dev libfmt-dev libhwy-dev libcereal-dev libcli11-dev nlohmann-json3-dev libxxhash-dev \
    zlib1g-dev libpng-dev gemmi-dev tao-pegtl-dev
  cmake -S "$root" -B "$build" --log-level=WARNING "${@:2}"
  cmake --build "$build" --target "$1" --parallel "$(nproc)"
}

build_with_tests() {
  install_packages libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev
  build_target verglas_tests -DVERGLAS_TESTS=ON "$@"
}

# Puts verglas on the PATH: a bundle's own, or else a fresh build.
use_verglas() {
  if [[ -d $root/libexec ]]; then
    PATH=$root/bin:$PATH
  else
    build_target verglas
    PATH=$root/build/bin:$PATH
  fi
}

# Prints the seconds of each phase, summed over the given _run.json files.
phase_seconds() {
  awk -F '[ ":,]+' '/^  "phase_seconds"/, /}/ { if ($3 ~ /^[0-9]/) total[$2] += $3 }
    END { for (phase in total) printf "%s %.2f\n", phase, total[phase] }' "$@" | sort | paste -sd , | sed 's/,/, /g'
}

# mpirun, for root and on few cores too. Rank 0 mostly sleeps, so it needs no core of its own.
launcher=(mpirun --allow-run-as-root --oversubscribe --bind-to none)

# RELION's Refine3D defaults, for a folder that `verglas simulate` made from its phantom.
phantom_flags=(--i particles.star --ref reference.mrc --firstiter_cc --ini_high 25 --ctf
  --particle_diameter 150 --flatten_solvent --zero_mask --oversampling 1 --healpix_order 2
  --auto_local_healpix_order 3 --offset_range 5 --offset_step 2 --sym C1 --norm --scale --pad 2
  --auto_refine --split_random_halves --low_resol_join_halves 40 --random_seed 1 --preread_images
  --pool 30 --dont_combine_weights_via_disc)

export launcher phantom_flags
