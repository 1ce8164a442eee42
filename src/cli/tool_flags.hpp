#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "exit_marker.hpp"
#include "verglas/base/error.hpp"
#include "verglas/base/text.hpp"
#include "verglas/refine/job.hpp"

namespace verglas::cli {

/// False if the help was asked for, and has been printed.
inline bool parse_flags(CLI::App& app, const Arguments& arguments) {
  for (CLI::Option* option : app.get_options()) {
    if (!option->get_type_name().starts_with("FLOAT")) continue;
    option->check([](const std::string& text) {
      return parse_real(text) ? "" : text + " is not a finite number";
    });
  }
  try {
    app.parse(Arguments(arguments.rbegin(), arguments.rend()));
    return true;
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return false;
  } catch (const CLI::ParseError& failure) {
    throw Error(failure.what(), fmt::format("{} --help lists the flags.", app.get_name()));
  }
}

/// Reads the flags and does the work, in one process, with RELION's exit files. Gives the status.
inline int run_tool(CLI::App& app, const Arguments& arguments, const std::function<void()>& work) {
  // RELION's GUI starts some tools under mpirun.
  if (comm::launched_rank() > 0) return 0;
  // Known even if the rest of the line is bad.
  std::string prefix = refine::JobFlags(arguments).value_of("--pipeline_control");
  app.add_option("--pipeline_control", prefix, "Where RELION's exit files go");
  try {
    if (!parse_flags(app, arguments)) return 0;
    clear_exit_markers(prefix);
    work();
  } catch (...) {
    leave_exit_marker(prefix, refine::kFailure);
    throw;
  }
  leave_exit_marker(prefix, refine::kSuccess);
  return 0;
}

}  // namespace verglas::cli
