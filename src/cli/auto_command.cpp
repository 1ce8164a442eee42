#include <filesystem>

#include "launch.hpp"
#include "tool_flags.hpp"
#include "verglas/base/process.hpp"
#include "verglas/workflow/automatic.hpp"

namespace verglas::cli {
namespace {

constexpr auto kFlagsOfEachJob = std::to_array<std::string_view>(
    {"--resume", "--reproducible", "--device", "--gpu", "--j", "--device_memory", "--host_memory",
     "--scratch_dir", "--preread_images", "--checkpoint_minutes", "--rank_timeout",
     "--message_limit"});

void run_chain(const Arguments& arguments, comm::Transport& transport) {
  workflow::Request request;
  CLI::App app(
      "Goes from picked particles to a sharpened map, as in\n\n  verglas auto --i picks.star "
      "--particle_diameter 200 --sym D2 --o result\n\n"
      "Each step is an ordinary job in a folder of its own. It also runs under mpirun. The status "
      "is 4 if the picks hold no structure.",
      "verglas auto");
  app.allow_extras();
  app.footer(help_for(kFlagsOfEachJob));
  app.add_option("--i", request.picks_path, "The extracted particles, with their CTFs")->required();
  app.add_option("--o", request.folder, "The folder for all steps and results")->required();
  app.add_option("--particle_diameter", request.diameter_angstrom, "In A, with a little to spare")
      ->required()
      ->check(CLI::PositiveNumber);
  app.add_option("--sym", request.symmetry, "The point group to impose (none)");
  auto* reference =
      app.add_option("--ref", request.reference_path, "Start from this map, and make none");
  app.add_option("--starts", request.starts, "How many starting maps to choose among")
      ->capture_default_str()
      ->check(CLI::Range(1, 99))
      ->excludes(reference);
  app.add_option("--random_seed", request.seed, "Seed")
      ->capture_default_str()
      ->check(CLI::Range(0, 10000000));
  if (!parse_flags(app, arguments)) return;
  request.job_flags = app.remaining();
  const JobFlags given(request.job_flags);
  given.allow_only(kFlagsOfEachJob, app.get_name());
  if (!given.has("--j") && comm::launched_ranks() <= 1)
    request.job_flags.insert(request.job_flags.end(),
                             {"--j", std::to_string(allowed_cores().size())});
  if (std::error_code ignored; !std::filesystem::create_directories(request.folder, ignored) &&
                               !std::filesystem::is_directory(request.folder))
    throw Error(fmt::format("--o: cannot make the folder {}.", request.folder), "give another.");
  for (const char* step : {"1_sample", "5_refine"}) {
    if (given.has("--resume") ||
        !std::filesystem::exists(std::filesystem::path(request.folder) / step))
      continue;
    throw Error(fmt::format("--o {} holds the steps of an earlier run.", request.folder),
                "add --resume to go on with that run, or give another folder.");
  }
  request.should_stop = is_asked_to_stop;
  workflow::run_automatically(transport, request);
}

}  // namespace

int auto_command(const Arguments& arguments) {
  return launch_job(JobFlags(arguments),
                    [&](comm::Transport& transport) { run_chain(arguments, transport); });
}

}  // namespace verglas::cli
