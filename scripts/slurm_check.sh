#!/usr/bin/env bash
# Checks the batch scripts in slurm/ on a private Slurm of two nodes. Each job must meet its
# wall-time signal, requeue itself, and end with the bytes of an unbroken run. It needs root on
# Debian 12, and takes the program from $VERGLAS_PROGRAM or else builds it.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

readonly results=(class001.mrc half1_class001_unfil.mrc half2_class001_unfil.mrc data.star)
readonly flags=("${phantom_flags[@]}" --reproducible --j 1)
# The check has no GPUs, and three ranks are enough.
readonly one_node=(--gres=none --ntasks=3) two_nodes=(--gres=none --nodes=2 --ntasks-per-node=2)

fail() {
  echo "FAILED   $*" >&2
  exit 1
}

# Runs this script again in namespaces of its own. Its network has only loopback, and the kernel
# ends its processes and drops its files however it stops.
isolate() {
  ((EUID == 0)) || fail "Run this as root: it makes namespaces and starts Slurm's daemons."
  install_packages slurm-wlm munge openmpi-bin iproute2
  if [[ -z ${VERGLAS_PROGRAM:-} ]]; then use_verglas; fi
  VERGLAS_PROGRAM=$(command -v "${VERGLAS_PROGRAM:-verglas}") || fail "The program was not found."
  work=$(mktemp -d)
  trap 'rmdir "$work"' EXIT
  VERGLAS_PROGRAM=$(realpath -s "$VERGLAS_PROGRAM") setpriv --pdeathsig KILL \
    unshare --net --uts --ipc --pid --mount-proc --kill-child "$BASH" "$0" --isolated "$work"
}

start_slurm() {
  local node
  ip link set lo up
  ip address add 127.0.0.2/8 dev lo # With 127.0.0.1 alone, getaddrinfo takes IPv4 to be absent.
  hostname localhost
  export SLURM_CONF=$work/slurm.conf
  # The nodes claim room for all jobs at once. A requeued job waits for cred_expire seconds.
  cat >"$SLURM_CONF" <<EOF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/%n.pid
SlurmdSpoolDir=$work/%n
TmpFS=$work/%n
MailProg=/bin/true
MinJobAge=3600
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node[1-2] NodeAddr=127.0.0.1,127.0.0.1 Port=6821,6822 CPUs=128 RealMemory=1000000
PartitionName=check Nodes=ALL Default=YES
EOF
  mungekey --keyfile="$work/munge.key"
  munged --key-file="$work/munge.key" --socket="$work/munge.socket" --pid-file="$work/munged.pid" \
    --seed-file="$work/munged.seed" --log-file="$work/munged.log"
  slurmctld -D &>"$work/slurmctld.log" &
  # Host names of their own make MPI treat the nodes as separate computers.
  for node in node1 node2; do
    mkdir "$work/$node"
    unshare --uts sh -c "hostname $node && exec slurmd -D -N $node" &>"$work/$node.log" &
  done
  for _ in {1..60}; do
    [[ $(sinfo --noheader --format='%D %T') == '2 idle' ]] && return
    sleep 1
  done
  tail "$work"/*.log >&2
  fail "Slurm did not start."
}

# Puts on the PATH a verglas that notes each rank's process, host and arguments, and a stand-in for
# relion_refine_mpi.
make_programs() {
  mkdir "$work/bin" "$work/ranks"
  cat >"$work/bin/verglas" <<'EOF'
#!/bin/sh
printf '%s\n' $$ "$(hostname)" "$@" >"${0%/*}/../ranks/$SLURM_JOB_ID.$PMIX_RANK"
exec nice "$VERGLAS_PROGRAM" "$@"
EOF
  printf '#!/bin/sh\necho "RELION ran"\n' >"$work/bin/relion_refine_mpi"
  chmod +x "$work"/bin/*
  PATH=$work/bin:$PATH
}

# The functions below concern the job $job, whose files and log are in the folder $name.

# submit ARGUMENTS FOR sbatch
submit() {
  mkdir -p "$name"
  job=$(sbatch --parsable --output="$name/run.out" --error="$name/run.out" "$@")
}

# submit_as_relion FLAGS: fills in the template as RELION's GUI does.
submit_as_relion() {
  mkdir -p "$name"
  sed -e "s|XXXcommandXXX|\`which relion_refine_mpi\` $* --pipeline_control $name/|" \
    -e "s|XXXnameXXX|$name/|; s|XXXoutfileXXX|$name/run.out|; s|XXXerrfileXXX|$name/run.err|" \
    -e 's|XXXmpinodesXXX|3|; s|XXXthreadsXXX|1|; s|XXXqueueXXX|check|' \
    "$root/scripts/slurm/relion_template.sh" >"$name/run_submit.script"
  job=$(sbatch --parsable --gres=none "$name/run_submit.script")
}

field() { scontrol show job "$job" | grep -oP "\b$1=\K\S+"; }

ended() { [[ $(field JobState) =~ ^(COMPLETED|FAILED|CANCELLED|TIMEOUT|NODE_FAIL)$ ]]; }

# expect WHAT COMMAND...
expect() {
  "${@:2}" && return
  tail -n 20 "$name"/run.{out,err} >&2 2>/dev/null || true
  fail "$name: expected $1. The job is $(field JobState), with ExitCode $(field ExitCode)" \
    "and Restarts $(field Restarts)."
}

# Polls a command until it succeeds. Gives up when the job has ended, or after ten minutes.
await() {
  local poll
  for ((poll = 1; poll <= 6000; poll++)); do
    "$@" && return
    if ((poll % 20 == 0)) && ended; then break; fi
    sleep 0.1
  done
  "$@"
}

# expect_end STATUS RESTARTS
expect_end() {
  await ended || true
  expect "status $1 after $2 restarts" test "$(field ExitCode) $(field Restarts)" = "$1:0 $2"
  expect "an end" ended
}

# Whether SIGUSR1, signal 10, is pending for a process.
signalled() { ((0x$(awk '/^ShdPnd/ { print $2 }' "/proc/$1/status") & 1 << 9)); }

# Freezes the ranks in mid-run and shortens the job's limit to the five minutes at which the scripts
# ask to be warned. The ranks go on once the signal has reached the master, so it meets the run on a
# computer of any speed.
meet_time_limit() {
  local ranks
  expect "iteration 2" await test -e "$name/run_it002_optimiser.star"
  mapfile -t ranks < <(head -qn 1 "$work/ranks/$job".*)
  expect "ranks that are still running" kill -STOP "${ranks[@]}"
  scontrol update JobId="$job" TimeLimit=5
  expect "the signal to reach rank 0" await signalled "${ranks[0]}"
  scontrol update JobId="$job" TimeLimit=60
  kill -CONT "${ranks[@]}"
}

# expect_restart NODES
expect_restart() {
  local result
  meet_time_limit
  expect_end 0 1
  expect "ranks on $1 nodes" test "$(awk 'FNR == 2' "$work/ranks/$job".* | sort -u | wc -l)" = "$1"
  for result in "${results[@]}"; do
    expect "the unbroken run's $result" cmp {unbroken,"$name"}/run_"$result"
  done
}

# Each check takes its folder and launcher from $name and $VERGLAS_LAUNCHER.

check_single_node() {
  submit "${one_node[@]}" "$root/scripts/slurm/single_node.sh" "${flags[@]}" --o "$name/run"
  expect_restart 1
}

check_several_nodes() {
  OMPI_MCA_osc=sm,pt2pt submit "${two_nodes[@]}" "$root/scripts/slurm/several_nodes.sh" \
    "${flags[@]}" --o "$name/run"
  expect_restart 2
}

check_failure() {
  local absent="no \"such\" 'file' \$(true) *.star"
  submit "${one_node[@]}" "$root/scripts/slurm/single_node.sh" --i "$absent" "${flags[@]:2}" \
    --o "$name/run"
  expect_end 1 0
  expect "arguments as they were given" grep -qxF "$absent" "$work/ranks/$job.0"
}

check_relion_refinement() {
  submit_as_relion "${flags[@]}" --o "$name/run"
  expect_restart 1
  expect "the marker of success alone" \
    test "$(echo "$name"/RELION_JOB_EXIT_*)" = "$name/RELION_JOB_EXIT_SUCCESS"
}

check_relion_killed() {
  local ranks
  submit_as_relion "${flags[@]}" --o "$name/run"
  expect "iteration 1" await test -e "$name/run_it001_optimiser.star"
  mapfile -t ranks < <(head -qn 1 "$work/ranks/$job".*)
  expect "ranks that are still running" kill -KILL "${ranks[@]}"
  expect "an end" await ended
  expect "the marker of failure" test -e "$name/RELION_JOB_EXIT_FAILURE"
}

check_relion_other_job() {
  submit_as_relion --NN --o "$name/run"
  expect_end 0 0
  expect "RELION's own program" grep -q 'RELION ran' "$name/run.out"
}

# start CHECK FOLDER [LAUNCHER]. The checks run together, since they mostly wait for Slurm.
start() {
  (
    name=$2
    export VERGLAS_LAUNCHER=${3:-mpirun}
    "check_$1"
    echo "PASSED   ${1//_/ } under $VERGLAS_LAUNCHER"
  ) &
  checks+=($!)
}

if [[ ${1:-} != --isolated ]]; then
  isolate
  exit
fi

work=$2
trap 'exit 130' INT # The first process of a namespace gets only the signals that it handles.
mount -t tmpfs -o mode=755 tmpfs "$work"
mount -t tmpfs tmpfs /dev/shm
unset "${!SLURM_@}" "${!SBATCH_@}"
export TMPDIR=$work OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
  OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1
cd "$work"
start_slurm
export SLURM_PTY_PORT=1 # As if the jobs were submitted from an interactive one.
make_programs

"$VERGLAS_PROGRAM" simulate --o case --particles 1000 --box 48 --snr 0.1 >/dev/null
cd case
mkdir unbroken
"${launcher[@]}" -np 3 "$VERGLAS_PROGRAM" refine "${flags[@]}" --o unbroken/run >/dev/null

checks=()
for way in mpirun srun; do
  for check in single_node several_nodes failure; do start "$check" "$check-$way" "$way"; done
done
start relion_refinement Refine3D/job001
start relion_other_job Refine3D/job002
start relion_killed Refine3D/job003

failures=0
for check in "${checks[@]}"; do wait "$check" || failures=$((failures + 1)); done
echo "$failures failed, in $SECONDS s."
((failures == 0))
