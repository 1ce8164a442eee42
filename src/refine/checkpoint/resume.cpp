#include "verglas/refine/resume.hpp"

#include <filesystem>
#include <utility>

#include "optimiser_table.hpp"
#include "src/refine/map_inputs.hpp"
#include "verglas/base/log.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

using std::filesystem::exists;

constexpr const char* kResultEndings =
    R"((?:_half\d)?(?:_data\.star|_(?:class|body)\d+(?:_unfil)?\.mrc|_classes\.mrcs))";

[[noreturn]] void refuse_to_overwrite(const std::string& problem) {
  throw Error(fmt::format("--resume: {}, and a finished run is never overwritten.", problem),
              "give another --o, with --continue from an earlier iteration to make the results "
              "again; or leave out --resume to start afresh here.");
}

/// Its files may since have been edited or tidied away, but its maps and particles must be there.
void check_finished(const CheckpointRecord& record) {
  if (!record.is_readable) refuse_to_overwrite(record.path + " is damaged");
  const std::vector<std::string> changed = record.find_changed_files();
  for (const std::string& path : changed) {
    if (!exists(path) && (path.ends_with("_data.star") || !path.ends_with(".star")))
      refuse_to_overwrite(fmt::format("this job has finished, but {} is missing", path));
  }
  if (changed.empty()) return;
  warn("{} has changed since this job finished, and is left as it is. Check that this was meant.",
       changed.front());
}

/// Of results whose `_optimiser.star` has been removed, or that another job made.
void protect_results(const std::string& last_stem, bool has_own_checkpoint) {
  const std::vector<io::OutputFile> results = io::find_outputs(last_stem, kResultEndings);
  const std::string optimiser = last_stem + "_optimiser.star";
  // A job that was killed as it published them leaves the first. The second was warned of.
  if (results.empty() || exists(optimiser + ".tmp") || (has_own_checkpoint && exists(optimiser)))
    return;
  refuse_to_overwrite(results.front().path + " already exists");
}

}  // namespace

void identify_job(Settings& settings, const std::string& decisive_flags) {
  if (settings.identity.inputs_checksum.empty()) {
    io::Checksum inputs;
    inputs.add_file(settings.files.particles_path);
    if (!settings.tilts.tomograms_path.empty()) inputs.add_file(settings.tilts.tomograms_path);
    for (const std::vector<std::string>& names :
         reference_names(settings.files, settings.control.split_halves)) {
      std::string last;
      for (const std::string& name : names) {
        const std::string path = io::file_of_volume(name);
        if (std::exchange(last, path) != path) inputs.add_file(path);
      }
    }
    settings.identity.inputs_checksum = inputs.text();
  }
  io::Checksum job;
  job.add(decisive_flags);
  for (const Setting& own : all_settings()) {
    if (own.is_input && own.scope != Scope::kNewRun && !own.get(settings).empty())
      job.add_file(io::file_of_volume(own.get(settings)));
  }
  settings.identity.job_checksum = job.text();
}

std::optional<OwnCheckpoint> find_own_checkpoint(const Settings& settings,
                                                 std::optional<int> parent_iteration) {
  std::vector<io::OutputFile> files =
      io::find_outputs(settings.files.output_root, R"(_it(\d{1,9})_optimiser\.star)");
  const std::string final_path = settings.files.output_root + "_optimiser.star";
  if (exists(final_path))
    files.insert(files.begin(), {final_path, {std::numeric_limits<int>::max()}});
  std::optional<Error> refusal;
  std::optional<OwnCheckpoint> own;
  for (const auto& [path, numbers] : files) {
    if (own || numbers[0] < parent_iteration.value_or(0)) break;
    const CheckpointRecord record = inspect_checkpoint(path);
    const bool has_inputs = record.inputs_checksum == settings.identity.inputs_checksum;
    if (record.is_readable &&
        (!has_inputs || record.job_checksum != settings.identity.job_checksum)) {
      if (refusal || ((has_inputs || record.is_foreign()) && parent_iteration)) continue;
      refusal.emplace(fmt::format("--resume: {} was made {}.", path,
                                  has_inputs ? "with other flags or another mask"
                                             : "from other particles or another reference"),
                      "give the command at the top of that file, or another --o; or leave out "
                      "--resume to start afresh.");
    } else if (path == final_path ||
               (!settings.control.auto_refine && numbers[0] >= settings.control.iterations)) {
      check_finished(record);
      return OwnCheckpoint{path, numbers[0], path == final_path};
    } else if (const auto damaged = record.find_changed_files(); !damaged.empty()) {
      warn("{} is damaged or missing, so that checkpoint is passed over.", damaged.front());
    } else {
      own = {path, numbers[0], false};
    }
  }
  if (refusal && !own) throw Error(*refusal);
  if (settings.control.auto_refine) {
    protect_results(settings.files.output_root, own.has_value());
  } else if (settings.control.iterations > parent_iteration.value_or(0)) {
    protect_results(
        fmt::format("{}_it{:03}", settings.files.output_root, settings.control.iterations),
        own.has_value());
  }
  return own;
}

void warn_of_earlier_results(const std::string& root, int iteration) {
  std::vector<io::OutputFile> results = io::find_outputs(root, kResultEndings);
  if (results.empty())
    results = io::find_outputs(root, (std::string(R"(_it(\d{1,9}))") + kResultEndings).c_str());
  if (results.empty() ||
      (!results.front().numbers.empty() && results.front().numbers[0] <= iteration))
    return;
  warn(
      "--o {} already holds the results of an earlier run, such as {}, and this job will overwrite "
      "them. To keep them, stop it and give another --o.",
      root, results.front().path);
}

}  // namespace verglas::refine
