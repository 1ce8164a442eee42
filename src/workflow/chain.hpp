#pragma once

#include <fmt/core.h>

#include "verglas/report/decisions.hpp"
#include "verglas/workflow/automatic.hpp"

namespace verglas::workflow {

using Words = std::vector<std::string>;

/// The words of `flags`, which must hold no name of the user's, and then `more`.
Words words_of(std::string_view flags, const Words& more = {});

/// Runs each step in a folder of its own, with its command and its log, and keeps the decisions.
class Chain {
 public:
  Chain(comm::Transport& transport, const Request& request);

  [[nodiscard]] const Request& request() const { return request_; }
  /// Of a file in the request's folder.
  [[nodiscard]] std::string path(const std::string& name) const;

  /// A `verglas refine` with these flags and those that all jobs share. Gives its --o.
  std::string refine(const std::string& step, const Words& flags, int seed_offset = 0);

  /// `work` does what `verglas` does with the words of `command`, if there are any.
  void run_tool(const std::string& step, const Words& command, const std::function<void()>& work);

  /// Logs it too.
  void decide(report::Decision decision);

  /// Passes on the warnings of the last step, which otherwise stay in its own log.
  void repeat_warnings();

  /// Writes `final_report.html`, with the report of the `run` if there is one.
  void write_report(const std::string& verdict, const report::RunFiles& run = {}) const;

  /// Says so in the report, and throws FoundNothing.
  [[noreturn]] void give_up(const std::string& reason) const;

 private:
  comm::Transport& transport_;
  const Request& request_;
  std::vector<report::Decision> decisions_;
  std::vector<std::string> last_warnings_;
};

}  // namespace verglas::workflow
