#include "chain.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <ranges>

#include "verglas/base/process.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/refine/job.hpp"

namespace verglas::workflow {

Words words_of(std::string_view flags, const Words& more) {
  Words words;
  for (const auto word : std::views::split(flags, ' '))
    words.emplace_back(word.begin(), word.end());
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

Chain::Chain(comm::Transport& transport, const Request& request)
    : transport_(transport), request_(request) {}

std::string Chain::path(const std::string& name) const {
  return std::filesystem::path(request_.folder) / name;
}

std::string Chain::refine(const std::string& step, const Words& flags, int seed_offset) {
  std::string root = path(step + "/run");
  Words words = words_of(
      fmt::format("--ctf --flatten_solvent --zero_mask --particle_diameter {:g} --random_seed {}",
                  request_.diameter_angstrom, 100 * request_.seed + seed_offset),
      flags);
  words.insert(words.end(), {"--o", root});
  words.insert(words.end(), request_.job_flags.begin(), request_.job_flags.end());
  run_tool(step, words_of("refine", words), [&] {
    last_warnings_ =
        refine::run_job(transport_, refine::JobFlags(words), {.should_stop = request_.should_stop})
            .warnings;
  });
  return root;
}

void Chain::run_tool(const std::string& step, const Words& command,
                     const std::function<void()>& work) {
  std::filesystem::create_directories(path(step));
  if (!command.empty())
    io::replace_file(path(step + "/command.txt"), {"verglas ", shell_line(command), "\n"});
  std::ofstream file(path(step + "/log.txt"), std::ios::app);
  const JobLog log([&](LogKind kind, const std::string& text) {
    file << (kind == LogKind::kWarning ? "warning: " : "") << text << '\n' << std::flush;
  });
  last_warnings_.clear();
  work();
  if (last_warnings_.empty()) last_warnings_ = listed_warnings();
}

void Chain::decide(report::Decision decision) {
  log_line("   {}", decision.reason);
  decisions_.push_back(std::move(decision));
}

void Chain::repeat_warnings() {
  const std::vector<std::string> given = listed_warnings();
  for (const std::string& text : last_warnings_) {
    if (std::ranges::count(given, text) == 0) warn("{}", text);
  }
}

void Chain::write_report(const std::string& verdict, const report::RunFiles& run) const {
  report::write_report(path("final_report.html"), verdict, decisions_, run);
}

void Chain::give_up(const std::string& reason) const {
  const std::string verdict = fmt::format(
      "Verglas found no structure in these picks, so there is no map. {} Check the picks, their "
      "contrast and --particle_diameter.",
      reason);
  write_report(verdict);
  throw FoundNothing(fmt::format("{} See {}", verdict, path("final_report.html")));
}

}  // namespace verglas::workflow
