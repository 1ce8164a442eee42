// From picked particles to a sharpened map, as a chain of ordinary jobs.

#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "verglas/comm/transport.hpp"

namespace verglas::workflow {

inline constexpr int kFoundNothing = 4;  ///< The exit status for the next.

/// The picks hold no structure that could be found. The report has been written.
struct FoundNothing : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Request {
  std::string picks_path;
  std::string folder;
  double diameter_angstrom = 0;
  std::string symmetry = "C1";
  std::string reference_path{};
  int seed = 1;
  int starts = 6;
  std::vector<std::string> job_flags{};  ///< For each `verglas refine`: the machine, and resuming.
  std::function<bool()> should_stop{};
};

/// Rank 0's part of `verglas auto`. With the same request, the steps between its jobs write the
/// same bytes again, so the jobs' own --resume resumes the whole.
void run_automatically(comm::Transport& transport, const Request& request);

}  // namespace verglas::workflow
