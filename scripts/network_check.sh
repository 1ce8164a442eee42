#!/usr/bin/env bash
# Refines across three hosts that are network namespaces of this computer, over Open MPI's TCP
# transport. It checks the result, the reads of images and the bytes between hosts against
# docs/developers/cluster.md. It needs root, and takes the program from $VERGLAS_PROGRAM or else builds it.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

readonly particles=1000 box=64 hosts=3
readonly flags=("${phantom_flags[@]}" --reproducible --auto_iter_max 4)

fail() {
  echo "FAILED   $*" >&2
  exit 1
}

# Runs this script again in namespaces of its own, which the kernel removes however it stops.
isolate() {
  ((EUID == 0)) || fail "Run this as root: it makes namespaces."
  install_packages openmpi-bin iproute2 jq strace
  if [[ -z ${VERGLAS_PROGRAM:-} ]]; then use_verglas; fi
  VERGLAS_PROGRAM=$(command -v "${VERGLAS_PROGRAM:-verglas}") || fail "The program was not found."
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT
  VERGLAS_PROGRAM=$(realpath -s "$VERGLAS_PROGRAM") \
    unshare --net --uts --ipc --pid --mount-proc --kill-child "$BASH" "$0" --isolated "$work"
}

make_hosts() {
  local n
  mount -t tmpfs none /run
  ip link set lo up
  ip link add switch type bridge
  ip address add 192.0.2.254/24 dev switch
  ip link set switch up
  for ((n = 1; n <= hosts; ++n)); do
    ip netns add "192.0.2.$n"
    ip link add "port$n" type veth peer name eth0 netns "192.0.2.$n"
    ip link set "port$n" master switch up
    ip -n "192.0.2.$n" address add "192.0.2.$n/24" dev eth0
    ip -n "192.0.2.$n" link set eth0 up
    ip -n "192.0.2.$n" link set lo up
  done
  # mpirun calls this in place of ssh.
  cat >agent <<'EOF'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname host${host##*.}; $*"
EOF
  chmod +x agent
}

# What the hosts have sent, as the switch has counted it.
wire_bytes() {
  ip -json -statistics link show master switch | jq '[.[].stats64.rx.bytes] | add'
}

check() {
  local record=run_run.json reads maps sums images wire before
  "$VERGLAS_PROGRAM" simulate --o . --particles $particles --box $box >/dev/null
  "$VERGLAS_PROGRAM" refine "${flags[@]}" --o alone --j 2 >/dev/null

  before=$(wire_bytes)
  "${launcher[@]}" --host 192.0.2.1:3,192.0.2.2:2,192.0.2.3:2 --mca plm_rsh_agent "$PWD/agent" \
    --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl self,vader,tcp --mca osc sm,pt2pt -np 7 \
    strace --seccomp-bpf -ff -qq -y -e trace=pread64 -o trace \
    "$VERGLAS_PROGRAM" refine "${flags[@]}" --o run | grep Worker
  wire=$(($(wire_bytes) - before))

  cmp run_it004_half1_class001.mrc alone_it004_half1_class001.mrc || fail "The maps differ."
  cmp run_it004_data.star alone_it004_data.star || fail "The poses differ."
  echo "PASSED   The maps and poses are those of one process"

  reads=$(cat trace.* | grep -c "\.mrcs>.* = $((4 * box * box))$")
  ((reads == particles)) || fail "$reads images were read, for $particles particles."
  echo "PASSED   $reads reads of an image, for $particles particles"

  # Each host has a worker on each half, so all hold sums for both.
  maps=$(jq "(.iterations | length) * 2 * ($hosts - 1) * 4 * pow($box; 3)" $record)
  sums=$(jq "[.iterations[].image_size | (. + 2) * pow(2 * . + 3; 2)] | add * 24 * 2 * ($hosts - 1)" $record)
  images=$(jq '[.workers[].image_bytes_fetched] | add' $record)
  echo "         The formula gives $maps + $sums + $images bytes of maps, sums and images"
  jq -e "$wire / ($maps + $sums + $images) | . > 1 and . < 1.05" $record >/dev/null ||
    fail "$wire bytes crossed between hosts."
  echo "PASSED   $wire bytes crossed between hosts"
}

if [[ ${1:-} == --isolated ]]; then
  cd "$2"
  make_hosts
  check
else
  isolate
fi
