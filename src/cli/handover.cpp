#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "commands.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/process.hpp"
#include "verglas/comm/transport.hpp"
#include "verglas/refine/job_flags.hpp"

namespace verglas::cli {

void hand_over(const std::string& name, char** argv, const std::string& reason) {
  // Set, so that a wrapper that leads back here ends in a refusal and not a loop.
  constexpr const char* kMark = "VERGLAS_HANDED_OVER";
  if (std::getenv(kMark) != nullptr) return;
  for (std::string& program : find_on_path(name)) {
    std::error_code ignored;
    if (std::filesystem::canonical(program, ignored).filename() == "verglas") continue;
    if (!reason.empty() && comm::launched_rank() == 0)
      log_line(" Verglas: {} The job goes to {}", reason, program);
    ::setenv(kMark, "1", 1);
    char* const own_name = std::exchange(argv[0], program.data());
    ::execv(program.c_str(), argv);
    argv[0] = own_name;
  }
}

void hand_over_if_unsupported(const std::string& name, char** argv, const Arguments& arguments) {
  try {
    name.starts_with("relion_ctf") ? check_ctf_support(arguments)
                                   : refine::JobFlags(arguments).check_support();
  } catch (const Unsupported& refusal) {
    hand_over(name, argv, refusal.what());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The master reports it, once.
  }
}

}  // namespace verglas::cli
