#!/usr/bin/env bash
# Checks the format of all sources, and runs clang-tidy, ShellCheck, flake8 and mypy.
# It needs a configured build/.
# Kernel bodies are linted as the emulated device compiles them, since clang-tidy cannot parse CUDA 13.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages clang-format-19 clang-tidy-22 libomp-22-dev shellcheck flake8 mypy
cd "$root"
shellcheck -x scripts/*.sh scripts/slurm/*.sh .ci/run packaging/{completion.bash,verglas_relion_home}
flake8 --max-line-length 100 scripts
mypy --strict scripts/*.py
find data include src kernels tests \( -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh' \) -print0 |
  xargs -0 clang-format-19 --dry-run --Werror
# clang takes g++ 12's own std::stable_sort for a use of a deprecated function, and objects to the
# __COUNTER__ in Google Benchmark's macros. Version 22 does not search the headers of libraries, which
# makes it three times as fast as 19. Leaving their unused templates unparsed saves more.
sed -n 's/^ *"file": "\(.*\.c[px][px]\)".*/\1/p' build/compile_commands.json |
  xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy-22 -p build --quiet --config-file=.clang-tidy \
    --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-deprecated-declarations \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-c2y-extensions \
    --extra-arg=-fdelayed-template-parsing --extra-arg=-Wno-delayed-template-parsing-in-cxx20
echo "Lint is clean."
