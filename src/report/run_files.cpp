#include <fmt/core.h>

#include <filesystem>
#include <future>

#include "run_page.hpp"
#include "verglas/base/text.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/model_files.hpp"
#include "verglas/report/report.hpp"

namespace verglas::report {
namespace {

using std::filesystem::exists;

constexpr const char* kModelFiles = R"(_it(\d{1,9})(?:_half1)?_model\.star)";

Step read_step(int iteration, const std::string& model_path, const std::string& stem) {
  // The first block is at the top, and the rest may be large.
  Step step{iteration,
            io::read_star(model_path, 8192).require("model_general").real("rlnCurrentResolution")};
  if (!exists(stem + "_optimiser.star")) return step;
  const io::StarTable table = io::read_star(stem + "_optimiser.star").require("optimiser_general");
  step.angle_change_degrees = table.real("rlnChangesOptimalOrientations");
  step.offset_change_angstrom = table.real("rlnChangesOptimalOffsets");
  step.class_change_share = table.real("rlnChangesOptimalClasses");
  return step;
}

std::string stem_at(const std::string& root, int iteration) {
  return fmt::format("{}_it{:03}", root, iteration);
}

/// `otherwise` if the file or the label is missing.
std::string label_in(const std::string& path, const char* block, const char* label,
                     const char* otherwise) {
  if (!exists(path)) return otherwise;
  const io::StarFile file = io::read_star(path, 1 << 16);
  const io::StarTable* table = file.find(block);
  return table != nullptr && table->find(label) != nullptr ? table->text(label) : otherwise;
}

HalfMaps compare(const std::string& root, Volume mask, const std::string& name, bool by_direction) {
  Volume first = io::read_volume(fmt::format("{}_half1_{}_unfil.mrc", root, name));
  Volume second = io::read_volume(fmt::format("{}_half2_{}_unfil.mrc", root, name));
  if (mask.pixel_angstrom == 0) mask.pixel_angstrom = first.pixel_angstrom;
  if (first.voxels.size() != second.voxels.size() || mask.is_planar() ||
      !(first.pixel_angstrom > 0)) {
    throw Error(
        fmt::format("the half maps of {} and the mask cannot be brought onto one grid.", root),
        "give a 3D mask for this run.");
  }
  HalfMaps halves;
  if (!mask.voxels.empty()) {
    mask = fourier::regrid(mask, first.box, first.pixel_angstrom);
    halves.masked = fourier::masked_fsc(first, second, mask);
  }
  if (!by_direction) return halves;
  halves.directions = fourier::directional_fsc(std::move(first), std::move(second), mask,
                                               halves.masked.value_or(fourier::MaskedFsc()));
  return halves;
}

void require_grid(const Volume& map, const std::string& path, const Subject& subject) {
  if (!subject.is_planar() && map.voxels.size() == subject.model.classes.front().map.voxels.size())
    return;
  throw Error(fmt::format("{} does not have the box of the maps of {}.", path, subject.root),
              "give what was made from this run's half maps.");
}

void add_later_steps(Subject& subject, const RunFiles& files) {
  if (!files.local_resolution_path.empty()) {
    subject.local_angstrom = io::read_volume(files.local_resolution_path);
    require_grid(subject.local_angstrom, files.local_resolution_path, subject);
  }
  if (files.sharpening_path.empty()) return;
  const Sharpening& own = subject.sharpening.emplace(read_sharpening(files.sharpening_path));
  require_grid(own.map, files.sharpening_path, subject);
  const std::string theirs = own.general().text("rlnUnfilteredMapHalf1");
  const std::string ours =
      fmt::format("{}_half1_{}001_unfil.mrc", files.root, subject.model.member_word());
  if (subject.has_converged &&
      (!exists(theirs) || !exists(ours) || io::read_file(theirs) == io::read_file(ours)))
    return;
  throw Error(fmt::format("{} was made from {}, which is not the result of {}.",
                          files.sharpening_path, theirs, files.root),
              "give the post-processing of this run, or leave out --post.");
}

}  // namespace

std::vector<Step> read_history(const std::string& root, int last) {
  std::vector<Step> history;
  for (const auto& [path, numbers] : io::find_outputs(root, kModelFiles)) {
    if (numbers[0] == 0 || numbers[0] > last) continue;
    try {
      history.insert(history.begin(), read_step(numbers[0], path, stem_at(root, numbers[0])));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A gap in a chart is no reason to end a job.
    }
  }
  return history;
}

Index count_set_aside(const std::string& root) {
  Index count = 0;
  for (const io::OutputFile& file : io::find_outputs(root, R"((?:_it\d+)?_rejected\.star)"))
    count += io::read_star(file.path).tables.back().rows();
  return count;
}

HalfMaps compare_half_maps(const std::string& root, Volume mask, const std::string& name) {
  return compare(root, std::move(mask), name, true);
}

HalfMaps compare_helical_half_maps(const std::string& root, Volume mask, const Volume& map,
                                   const model::Tube& tube) {
  auto screws = std::async(std::launch::async, [&] {
    const model::ScrewScorer scorer(map, tube);
    return scorer.survey(scorer.widest_range());
  });
  if (mask.voxels.empty()) mask = model::tube_mask(map.box, map.pixel_angstrom, tube, true);
  // A helix has signal only on its layer lines, so it differs by direction however good the views
  // are.
  HalfMaps halves = compare(root, std::move(mask), "class001", false);
  halves.screws = screws.get();
  return halves;
}

void write_report(const std::string& path, const RunFiles& files) {
  read_subject(files, [&](const Subject& subject) { write_report(path, subject); });
}

void read_subject(const RunFiles& files, const std::function<void(const Subject&)>& use) {
  const std::string& root = files.root;
  const bool has_folder =
      std::filesystem::is_directory(std::filesystem::absolute(root).parent_path());
  const std::vector<io::OutputFile> models =
      has_folder ? io::find_outputs(root, kModelFiles) : std::vector<io::OutputFile>();
  const bool has_converged = exists(root + "_model.star");
  if (models.empty() && !has_converged) {
    throw Error(fmt::format("there is no {0}_model.star or {0}_itNNN_model.star.", root),
                "give the run's --o, such as Refine3D/job019/run.");
  }
  const int last = models.empty() ? 0 : models.front().numbers[0];
  const std::string stem = has_converged ? root : stem_at(root, last);
  const std::string model_path = has_converged ? root + "_model.star" : models.front().path;
  const model::ParticleSet particles = model::read_particles(
      stem + "_data.star", false, {.earlier_grid = model::grid_of_model(model_path)});
  const auto [model, header] = model::read_model(model_path, particles);

  Subject subject{root,
                  particles,
                  model,
                  label_in(stem + "_sampling.star", "sampling_general", "rlnSymmetryGroup", "C1"),
                  has_converged || model_path.ends_with("_half1_model.star"),
                  has_converged,
                  header.resolution_angstrom,
                  read_history(root, last),
                  count_set_aside(root),
                  exists(root + "_run.json") ? io::read_file(root + "_run.json") : ""};
  subject.is_initial_model =
      label_in(stem + "_optimiser.star", "optimiser_verglas", "vglDeNovo", "0") != "0";
  if (has_converged) subject.history.push_back(read_step(last + 1, model_path, root));
  add_later_steps(subject, files);
  std::string mask_path = files.mask_path;
  if (subject.sharpening && subject.sharpening->has_mask() &&
      exists(subject.sharpening->general().text("rlnMaskName")))
    mask_path = subject.sharpening->general().text("rlnMaskName");
  const std::string mask = mask_path.empty()
                               ? label_in(stem_at(root, last) + "_optimiser.star",
                                          "optimiser_general", "rlnSolventMaskName", "None")
                               : mask_path;
  const bool has_mask = !mask_path.empty() || (mask != "None" && exists(mask));
  const auto stored = [&](const char* label) {
    return parse_real(label_in(stem + "_optimiser.star", "optimiser_general", label, "0"))
        .value_or(0);
  };
  subject.helix.is_on = stored("rlnDoHelicalRefine") != 0 && !subject.is_planar();
  if (header.helix && stored("rlnHelicalSymmetryLocalRefinement") != 0)
    subject.helix.searched = header.helix->range;
  if (!mask_path.empty() || (has_converged && exists(root + "_half2_class001_unfil.mrc"))) {
    Volume own = has_mask ? io::read_volume(mask) : Volume();
    subject.halves = subject.helix.is_on
                         ? compare_helical_half_maps(
                               root, std::move(own), model.classes.front().map,
                               {stored("rlnHelicalMaskTubeInnerDiameter"),
                                stored("rlnHelicalMaskTubeOuterDiameter"),
                                stored("rlnHelicalCentralProportion"), stored("rlnWidthMaskEdge")})
                         : compare_half_maps(root, std::move(own));
  }
  use(subject);
}

}  // namespace verglas::report
