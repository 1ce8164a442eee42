#include "launch.hpp"

#include <fmt/core.h>

#include <atomic>
#include <csignal>

#include "exit_marker.hpp"
#include "output_lock.hpp"
#include "verglas/base/log.hpp"
#include "verglas/refine/job.hpp"
#include "verglas/workflow/automatic.hpp"

namespace verglas::cli {
namespace {

std::atomic<bool> asked_to_stop = false;

bool runs_job(const JobFlags& flags) {
  return !flags.has("--dry_run") && !flags.has("--version") && !flags.asks_for_help();
}

std::string marker_prefix(const JobFlags& flags) {
  return runs_job(flags) ? flags.value_of("--pipeline_control") : "";
}

/// Only the master checks the command line and prints, so a job ends with one message.
int lead(comm::Transport& transport, const JobFlags& flags, const MasterPart& part) {
  int status = refine::kFailure;
  std::string prefix = marker_prefix(flags);
  std::optional<OutputLock> lock;
  try {
    if (const std::string root = flags.value_of("--o"); runs_job(flags) && !root.empty())
      lock.emplace(root, prefix);
    clear_exit_markers(prefix);
    part(transport);
    status = refine::kSuccess;
  } catch (const RootInUse& refusal) {
    print_error(refusal);
    if (refusal.shares_markers) prefix.clear();
  } catch (const refine::Aborted& abort) {
    log_line(" Aborted: {}", abort.what());
    status = refine::kAborted;
  } catch (const refine::Stopped& stop) {
    log_line(" Stopped at a checkpoint, for {}. To go on, add --resume to the same command",
             stop.what());
    status = refine::kStopped;
  } catch (const workflow::FoundNothing& verdict) {
    log_line(" {}", verdict.what());
    return workflow::kFoundNothing;
  } catch (const std::exception& failure) {
    print_error(failure);
  }
  leave_exit_marker(prefix, status);
  return status;
}

comm::MpiOptions mpi_options(const JobFlags& flags) {
  comm::MpiOptions mpi;
  mpi.on_loss = [&flags](const Error& loss) {
    leave_exit_marker(marker_prefix(flags), refine::kFailure);
    print_error(loss);
  };
  refine::Settings settings;
  try {
    for (const char* flag : {"--rank_timeout", "--message_limit"}) flags.apply_one(flag, settings);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The master reports it, once.
  }
  mpi.timeout_seconds = settings.cluster.rank_timeout_seconds;
  mpi.piece_bytes = settings.cluster.message_limit_bytes;
  return mpi;
}

}  // namespace

bool is_asked_to_stop() { return asked_to_stop; }

int launch_job(const JobFlags& flags, const MasterPart& part) {
  std::signal(SIGUSR1, [](int) { asked_to_stop = true; });
  // A limit on file sizes then gives an error with the path, and not a silent death.
  std::signal(SIGXFSZ, SIG_IGN);
  if (comm::launched_ranks() <= 1)
    return lead(refine::LocalWorkers(flags).transport(), flags, part);
  std::unique_ptr<comm::Transport> transport;
  try {
    transport = comm::connect_mpi(mpi_options(flags));
  } catch (const Error&) {
    if (comm::launched_rank() == 0) leave_exit_marker(marker_prefix(flags), refine::kFailure);
    throw;
  }
  if (transport->rank() > 0) return refine::run_worker(*transport);
  const int status = lead(*transport, flags, part);
  refine::dismiss_workers(*transport, status);
  return status;
}

}  // namespace verglas::cli
