#include "optimiser_table.hpp"

#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <type_traits>

#include "verglas/base/text.hpp"
#include "verglas/io/file.hpp"
#include "verglas/refine/checkpoint.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

using io::StarTable;

using Range = Setting::Range;

/// Calls `field(label, member, range)`, so that writing and reading cannot differ.
template <typename ScheduleType, typename Field>
void for_each_schedule_field(ScheduleType& schedule, Field&& field) {
  field("rlnIncrementImageSize", schedule.extra_shells, Range{0, 1e4});
  field("rlnNumberOfIterWithoutResolutionGain", schedule.stalled_resolutions);
  field("rlnNumberOfIterWithoutChangingAssignments", schedule.stalled_poses);
  field("rlnOverallAccuracyRotations", schedule.angle_accuracy_degrees);
  field("rlnOverallAccuracyTranslationsAngst", schedule.shift_accuracy_angstrom);
  field("rlnChangesOptimalOrientations", schedule.changes.angle_degrees);
  field("rlnChangesOptimalOffsets", schedule.changes.offset_angstrom);
  field("rlnChangesOptimalClasses", schedule.changes.class_share);
  field("rlnSmallestChangesOrientations", schedule.smallest_changes.angle_degrees);
  field("rlnSmallestChangesOffsets", schedule.smallest_changes.offset_angstrom);
  field("rlnHasConverged", schedule.converged);
  field("rlnHasHighFscAtResolLimit", schedule.fsc_is_high_at_limit);
}

/// Calls `field(setting, member)` for each setting whose label starts so, and that this run stores.
template <typename Field>
void for_each_stored(Settings& settings, std::string_view prefix, Field&& field) {
  for (const Setting& own : all_settings()) {
    if (!own.label.starts_with(prefix) ||
        (own.stored == Stored::kWithGradient && !settings.gradient.is_on))
      continue;
    const auto visit = [&]<typename Pointer>(Pointer value) {
      if constexpr (std::is_pointer_v<Pointer> && !std::is_enum_v<std::remove_pointer_t<Pointer>>)
        field(own, *value);
    };
    std::visit(visit, own.member(settings));
  }
}

auto reader_of(const StarTable& table) {
  return [&table]<typename T>(std::string_view label, T& value, Range range = {}) {
    value = static_cast<T>(table.bounded(label, range.low, range.high));
  };
}

std::string or_none(const std::string& path) { return path.empty() ? "None" : path; }

/// Empty for "None", and for a label that is absent.
std::string path_in(const StarTable& table, std::string_view label) {
  const std::string path = table.find(label) != nullptr ? table.text(label) : "";
  return path == "None" ? "" : path;
}

void write_settings(Settings settings, std::string_view prefix, StarTable& table) {
  for_each_stored(settings, prefix, [&]<typename T>(const Setting& own, T value) {
    if (own.stored == Stored::kIfGiven && value == T()) return;
    if constexpr (std::is_same_v<T, std::string>) value = own.is_path() ? or_none(value) : value;
    if constexpr (std::is_same_v<T, bool>) value = value != (own.stored == Stored::kNegated);
    table.put_value(std::string(own.label), value);
  });
}

void read_settings(const StarTable& table, std::string_view prefix, Settings& settings) {
  for_each_stored(settings, prefix, [&]<typename T>(const Setting& own, T& value) {
    const bool is_required = own.stored == Stored::kRequired || own.stored == Stored::kNegated;
    if (!is_required && table.find(own.label) == nullptr) return;
    if constexpr (std::is_same_v<T, std::string>) {
      value = own.is_path() ? path_in(table, own.label) : table.text(own.label);
    } else {
      reader_of(table)(own.label, value, own.range);
    }
    if constexpr (std::is_same_v<T, bool>) value = value != (own.stored == Stored::kNegated);
  });
}

void read_own_block(const StarTable& own, Run& run, CheckpointFiles& files) {
  if (const Index version = own.integer("vglCheckpointVersion"); version > kCheckpointVersion) {
    throw Error(
        fmt::format(
            "--continue {}: the checkpoint has format version {}, and this Verglas reads up to {}.",
            own.path, version, kCheckpointVersion),
        "continue it with the release that wrote it, or a later one.");
  }
  read_settings(own, "vgl", run.settings);
  reader_of(own)("vglSamplingIsFineEnough", run.schedule.sampling_is_fine_enough);
  files.moments = path_in(own, "vglMomentsFile");
  files.rest = path_in(own, "vglRestFile");
}

/// A checkpoint's files are taken from beside it if they are gone from where it names them, or if
/// the first of them is there too, as in a copy of the folder.
io::MovedFolder folder_of(const io::StarFile& file) {
  namespace fs = std::filesystem;
  const StarTable& general = file.require("optimiser_general");
  const fs::path model = general.text("rlnModelStarFile");
  const io::MovedFolder folder{model.parent_path(), fs::path(file.path).parent_path()};
  const StarTable* list = file.find("optimiser_verglas_files");
  const bool is_beside =
      !fs::exists(model) ||
      (list != nullptr && folder.from != folder.to &&
       io::has_checksum(folder.locate(list->text("vglFileName")), list->text("vglChecksum")));
  return is_beside ? folder : io::MovedFolder{};
}

}  // namespace

std::vector<StarTable> format_optimiser(const Run& run, const CheckpointFiles& files,
                                        const io::FileSet& written) {
  const Settings& settings = run.settings;
  StarTable table = StarTable::pairs("optimiser_general");
  table.put_value("rlnOutputRootName", settings.files.output_root);
  table.put_value("rlnModelStarFile", files.models.front());
  if (files.models.size() > 1) table.put_value("rlnModelStarFile2", files.models.back());
  table.put_value("rlnExperimentalDataStarFile", files.particles);
  table.put_value("rlnOrientSamplingStarFile", files.sampling);
  table.put_value("rlnCurrentIteration", run.schedule.converged ? -1 : run.schedule.iteration);
  table.put_value("rlnNumberOfIterations", settings.control.auto_refine
                                               ? Settings().control.auto_iteration_limit
                                               : settings.control.iterations);
  table.put_value("rlnDoSplitRandomHalves", files.models.size() > 1);
  table.put_value("rlnBestResolutionThusFar",
                  run.schedule.best_resolution_shell / run.particles.box_angstrom());
  table.put_value("rlnSmallestChangesClasses",
                  static_cast<Index>(run.schedule.smallest_changes.class_share));
  for_each_schedule_field(run.schedule, [&](const char* label, auto value, Range /*range*/ = {}) {
    table.put_value(label, value);
  });
  write_settings(settings, "rln", table);
  if (settings.gradient.is_on) table.put_value("rlnTau2FudgeArg", settings.maps.tau2_fudge);
  table.put_value("rlnTauSpectrumName", "None");
  table.put_value("rlnHasLargeSizeIncreaseIterationsAgo", 0);
  table.put_value("rlnMaxNumberOfPooledParticles", 1);

  StarTable own = StarTable::pairs("optimiser_verglas");
  own.put_value("vglCheckpointVersion", kCheckpointVersion);
  write_settings(settings, "vgl", own);
  own.put_value("vglSamplingIsFineEnough", run.schedule.sampling_is_fine_enough);
  own.put_value("vglMomentsFile", or_none(files.moments));
  if (!files.rest.empty()) own.put_value("vglRestFile", files.rest);

  StarTable list{"optimiser_verglas_files"};
  const Index count = std::ssize(written.files());
  list.put_column("vglFileName", count, [&](Index i) { return written.files()[i].path(); });
  list.put_column("vglChecksum", count, [&](Index i) { return written.files()[i].checksum(); });
  return {table, own, list};
}

std::vector<std::string> CheckpointRecord::find_changed_files() const {
  std::vector<std::string> changed;
  if (!is_readable || !is_sealed) changed.push_back(path);
  for (const auto& [name, checksum] : checksums) {
    if (!name.ends_with(".bild") && !io::has_checksum(name, checksum)) changed.push_back(name);
  }
  return changed;
}

CheckpointRecord inspect_checkpoint(const std::string& path) {
  const std::string text = io::read_file(path);
  CheckpointRecord record{path, true, io::is_sealed(text)};
  try {
    const io::StarFile file = io::parse_star(text, path);
    std::ignore = file.require("optimiser_general");
    if (text.find("written by Verglas") == std::string::npos) return record;
    const StarTable& own = file.require("optimiser_verglas");
    record.inputs_checksum = own.text("vglInputsChecksum");
    record.job_checksum = own.text("vglJobChecksum");
    const StarTable& list = file.require("optimiser_verglas_files");
    const io::MovedFolder folder = folder_of(file);
    for (Index row = 0; row < list.rows(); ++row) {
      record.checksums.emplace_back(folder.locate(list.text("vglFileName", row)),
                                    list.text("vglChecksum", row));
    }
  } catch (const Error&) {
    record.is_readable = false;
  }
  return record;
}

void refuse_unsupported_run(const io::StarFile& file) {
  const StarTable& table = file.require("optimiser_general");
  for (const auto& [label, feature] :
       {std::pair{"rlnTauSpectrumName", "a given signal spectrum"},
        {"rlnDoStochasticGradientDescent", "the gradient descent of RELION 3"},
        {"rlnOffsetRangeX", "a fixed prior on shifts"},
        {"rlnOffsetRangeY", "a fixed prior on shifts"}}) {
    const std::string value = path_in(table, label);
    if (value.empty() || parse_real(value).value_or(1) <= 0) continue;
    // RELION 4 sets this label for its own algorithm too.
    if (std::string_view(label).ends_with("Descent") && table.find("rlnGradEmIters") != nullptr)
      continue;
    throw Unsupported(fmt::format("{}: {} asks for {}, which Verglas does not support.", file.path,
                                  label, feature),
                      "continue this run with RELION.");
  }
}

CheckpointFiles parse_optimiser(const io::StarFile& file, Run& run) {
  refuse_unsupported_run(file);
  const StarTable& table = file.require("optimiser_general");
  Settings& settings = run.settings;
  CheckpointFiles files{table.text("rlnExperimentalDataStarFile"),
                        table.text("rlnOrientSamplingStarFile"),
                        {table.text("rlnModelStarFile")}};
  files.is_foreign = file.find("optimiser_verglas") == nullptr;
  if (!files.is_foreign) read_own_block(file.require("optimiser_verglas"), run, files);

  const auto read = reader_of(table);
  for_each_schedule_field(run.schedule, read);
  read_settings(table, "rln", settings);
  if (settings.gradient.is_on && table.find("rlnTau2FudgeArg") != nullptr) {
    read("rlnTau2FudgeArg", settings.maps.tau2_fudge);
    // RELION's way to store the default of --grad.
    if (settings.maps.tau2_fudge <= 0) settings.maps.tau2_fudge = 4;
  }
  run.schedule.converged = run.schedule.converged && table.real("rlnCurrentIteration") < 0;
  if (!run.schedule.converged) read("rlnCurrentIteration", run.schedule.iteration, Range{0, 1e6});
  read("rlnNumberOfIterations", settings.control.iterations, Range{0, 1e6});
  read("rlnDoSplitRandomHalves", settings.control.split_halves);
  read("rlnSmallestChangesClasses", run.schedule.smallest_changes.class_share);
  if (settings.control.split_halves) files.models.push_back(table.text("rlnModelStarFile2"));
  files.folder = folder_of(file);
  for (std::string* path : {&files.particles, &files.sampling, &files.models.front(),
                            &files.models.back(), &files.moments, &files.rest}) {
    if (!path->empty()) *path = files.folder.locate(*path);
  }
  return files;
}

}  // namespace verglas::refine
