#include <fmt/core.h>

#include "commands.hpp"
#include "launch.hpp"
#include "verglas/refine/job.hpp"

namespace verglas::cli {
namespace {

/// For a batch script, which then starts one program or the other.
int answer_whether_supported(const JobFlags& flags) {
  try {
    flags.check_support();
  } catch (const Unsupported& refusal) {
    log_line(" Verglas: {} The job needs RELION.", refusal.what());
    return refine::kFailure;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The job itself reports it.
  }
  return refine::kSuccess;
}

}  // namespace

int refine_command(const Arguments& arguments) {
  const JobFlags flags(arguments);
  if (flags.has("--can_run")) return answer_whether_supported(flags);
  return launch_job(flags, [&](comm::Transport& transport) {
    if (flags.asks_for_help()) {
      fmt::print("{}", refine_help(flags.has("--help-all")));
    } else if (flags.has("--version")) {
      fmt::print("{}\n", build_description());
    } else {
      refine::run_job(transport, flags, {.should_stop = is_asked_to_stop});
    }
  });
}

}  // namespace verglas::cli
