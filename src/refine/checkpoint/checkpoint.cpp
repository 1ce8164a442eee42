#include "verglas/refine/checkpoint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "optimiser_table.hpp"
#include "src/refine/helix_choices.hpp"
#include "src/refine/tilt_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/base/version.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/model_files.hpp"
#include "verglas/model/tilt_series.hpp"

namespace verglas::refine {
namespace {

using io::StarTable;

std::string format_sampling(const Run& run, const geometry::DirectionGrid& grid) {
  const geometry::Sampling& sampling = run.sampling;
  StarTable general = StarTable::pairs("sampling_general");
  general.put_value("rlnIs3DSampling", !sampling.planar);
  general.put_value("rlnIs3DTranslationalSampling", run.particles.has_tilts);
  general.put_value("rlnHealpixOrder", sampling.healpix_order);
  general.put_value("rlnSymmetryGroup", run.settings.sampling.symmetry);
  general.put_value("rlnTiltAngleLimit", sampling.tilt_limit_degrees);
  general.put_value("rlnPsiStep", sampling.psi_step_degrees);
  general.put_value("rlnOffsetRange", sampling.offset_range_angstrom);
  general.put_value("rlnOffsetStep", sampling.offset_step_angstrom);
  general.put_value(
      "rlnHelicalOffsetStep",
      uses_rise(run.settings.helix) ? shift_step_angstrom(run.settings.helix, sampling, 0) : -1.0);
  general.put_value("rlnSamplingPerturbInstance", sampling.perturbation);
  general.put_value("rlnSamplingPerturbFactor", run.settings.sampling.perturbation_factor);
  const Settings& start = run.settings;
  general.put_value("rlnHealpixOrderOriginal", start.sampling.healpix_order);
  general.put_value(
      "rlnPsiStepOriginal",
      sampling_from(start.sampling, start.control, 1, sampling.planar).psi_step_degrees);
  general.put_value("rlnOffsetRangeOriginal",
                    start.sampling.offset_range_pixels * run.particles.pixel_angstrom);
  general.put_value("rlnOffsetStepOriginal",
                    start.sampling.offset_step_pixels * run.particles.pixel_angstrom);
  if (sampling.planar) return io::format_star_file({general});
  StarTable directions{"sampling_directions"};
  const auto& rows = grid.directions();
  directions.put_column("rlnAngleRot", std::ssize(rows),
                        [&](Index i) { return rows[i].rot_degrees; });
  directions.put_column("rlnAngleTilt", std::ssize(rows),
                        [&](Index i) { return rows[i].tilt_degrees; });
  return io::format_star_file({general, directions});
}

void read_sampling(const std::string& path, bool is_foreign, Run& run) {
  const io::StarFile file = io::read_star(path);
  const StarTable& general = file.require("sampling_general");
  const double pixel = run.particles.pixel_angstrom;
  geometry::Sampling& sampling = run.sampling;
  Settings& settings = run.settings;
  sampling.planar = general.integer("rlnIs3DSampling") == 0;
  const auto order = [&](const std::string& label) {
    return static_cast<int>(general.bounded(label, 0, geometry::kMaxHealpixOrder));
  };
  const auto length = [&](const std::string& label, double least) {
    return general.bounded(label, least, 1e6);
  };
  if (!sampling.planar) {
    sampling.healpix_order = order("rlnHealpixOrder");
    settings.sampling.symmetry = general.text("rlnSymmetryGroup");
    settings.sampling.tilt_limit_degrees = general.real("rlnTiltAngleLimit");
  }
  sampling.psi_step_degrees = general.bounded("rlnPsiStep", 0.01, 360);
  sampling.offset_step_angstrom = length("rlnOffsetStep", 1e-4);
  sampling.offset_range_angstrom =
      general.bounded("rlnOffsetRange", 0, 65 * sampling.offset_step_angstrom);
  sampling.perturbation = general.bounded("rlnSamplingPerturbInstance", -1, 1);
  settings.sampling.perturbation_factor = general.bounded("rlnSamplingPerturbFactor", 0, 1);

  // The flags gave the original grids. RELION does not update those when a run is continued.
  const std::string which = is_foreign ? "" : "Original";
  settings.sampling.healpix_order =
      sampling.planar ? sampling.healpix_order : order("rlnHealpixOrder" + which);
  settings.sampling.offset_range_pixels = length("rlnOffsetRange" + which, 0) / pixel;
  settings.sampling.offset_step_pixels = length("rlnOffsetStep" + which, 1e-4) / pixel;
  if (is_foreign && sampling.planar) settings.sampling.psi_step_degrees = sampling.psi_step_degrees;
}

constexpr Index kMomentsPerClass = 3;

void write_moments(const model::Model& model, const std::string& path, io::FileSet& files) {
  std::vector<float> values;
  for (const model::ClassModel& member : model.classes) {
    for (const Volume& moment : member.moments)
      values.insert(values.end(), moment.voxels.begin(), moment.voxels.end());
  }
  const Volume& shape = model.classes.front().map;
  io::write_stack(files, path, values, shape.box, shape.pixel_angstrom);
}

void read_moments(const std::string& path, model::Model& model) {
  const io::MrcReader stack(path);
  const Volume& shape = model.classes.front().map;
  if (stack.width() != shape.box || stack.height() != shape.box ||
      stack.sections() != kMomentsPerClass * shape.sections() * std::ssize(model.classes)) {
    throw Error(fmt::format("{} does not match the model's classes.", path),
                "continue from the unedited files of one iteration.");
  }
  Index first = 0;
  for (model::ClassModel& member : model.classes) {
    member.moments.assign(kMomentsPerClass, shape);
    for (Volume& moment : member.moments)
      stack.read(std::exchange(first, first + shape.sections()), moment.voxels);
  }
}

void write_rest(const Run::Rest& rest, io::FileSet& files) {
  std::vector<float> values;
  for (const Volume& map : *rest.maps)
    values.insert(values.end(), map.voxels.begin(), map.voxels.end());
  io::write_stack(files, rest.path, values, rest.maps->front().box,
                  rest.maps->front().pixel_angstrom);
}

Run::Rest read_rest(const std::string& path, const model::ImageGrid& grid, Index models) {
  const io::MrcReader stack(path);
  if (stack.width() != grid.box || stack.height() != grid.box ||
      stack.sections() % (models * grid.box) != 0) {
    throw Error(fmt::format("{} does not hold the rest of this run's maps.", path),
                "restore it, or start again from the run that was focused.");
  }
  std::vector maps(stack.sections() / grid.box, Volume::zeros(grid.box, grid.pixel_angstrom));
  for (Index i = 0; i < std::ssize(maps); ++i) stack.read(i * grid.box, maps[i].voxels);
  return {path, std::make_shared<const std::vector<Volume>>(std::move(maps))};
}

/// Filters each unfiltered half map by the FSC, as the iterations before the last did.
void restore_halves(Run& run, const std::string& model_path) {
  const std::string root = model_path.substr(0, model_path.rfind("_model.star"));
  run.settings.control.split_halves = true;
  model::split_into_halves(run.particles, run.settings.control.seed);
  run.models.push_back(run.models.front());
  for (int half = 0; half < 2; ++half) {
    model::Model& model = run.models[half];
    for (std::size_t c = 0; c < model.classes.size(); ++c) {
      model::ClassModel& member = model.classes[c];
      if (member.is_body_fixed) continue;
      Spectrum weights = member.spectra.fsc;
      for (std::size_t s = 0; s < weights.size(); ++s) {
        weights[s] = std::clamp(weights[s], 0.0, 0.999);
        member.spectra.ssnr[s] = weights[s] / (1 - weights[s]);
      }
      const std::string path =
          fmt::format("{}_half{}_{}{:03}_unfil.mrc", root, half + 1, model.member_word(), c + 1);
      const Volume unfiltered = io::read_volume(path);
      if (unfiltered.voxels.size() != member.map.voxels.size()) {
        throw Error(fmt::format("{} does not have the box of the run's map.", path),
                    "restore it, or give the last _itNNN_optimiser.star.");
      }
      member.map.voxels = fourier::weigh_shells(unfiltered, weights).voxels;
    }
  }
  run.schedule.resolution_shell = resolution_shell(run.models.front(), true);
}

void adopt_header(const model::ModelHeader& header, bool is_foreign, Run& run) {
  Settings& settings = run.settings;
  settings.maps.padding = header.padding;
  // In a gradient run RELION stores the T of that iteration here.
  if (!(is_foreign && settings.gradient.is_on)) settings.maps.tau2_fudge = header.tau2_fudge;
  const auto [rot, tilt, psi] = header.sigmas_degrees;
  if (rot == tilt && rot == psi) {
    settings.sampling.local_sigma_degrees = rot;
  } else {
    settings.sampling.rot_sigma_degrees = rot;
    settings.sampling.tilt_sigma_degrees = tilt;
    settings.sampling.psi_sigma_degrees = psi;
  }
  run.schedule.image_size = header.current_size;
  if (!header.helix) return;
  HelixSettings& helix = settings.helix;
  const auto& [least, most, steps] = header.helix->range;
  helix.subunits = std::max(1, header.helix->subunits);
  std::tie(helix.least_twist, helix.most_twist, helix.twist_step) =
      std::tuple(least.twist_degrees, most.twist_degrees, steps.twist_degrees);
  std::tie(helix.least_rise, helix.most_rise, helix.rise_step) =
      std::tuple(least.rise_angstrom, most.rise_angstrom, steps.rise_angstrom);
}

/// RELION does not store whether classes still await their seeding, and has other directions for
/// I4.
void adapt_foreign_run(Run& run) {
  const std::vector<model::ClassModel>& classes = run.models.front().classes;
  run.settings.files.seed_classes = run.schedule.iteration == 0 &&
                                    run.settings.control.classes > 1 &&
                                    classes[0].map.voxels == classes[1].map.voxels;
  for (model::Model& model : run.models) {
    if (to_lower(run.settings.sampling.symmetry) == "i4") model.make_directions_uniform(1);
  }
}

}  // namespace

void write_checkpoint(Run& run, const geometry::DirectionGrid& grid, io::FileSet& files) {
  const Settings& settings = run.settings;
  const int iteration = run.schedule.iteration;
  const std::string stem = file_stem(settings.files.output_root, run.schedule);
  model::ModelHeader header{
      run.schedule.image_size,
      run.resolution_angstrom(),
      settings.maps.padding,
      settings.maps.tau2_fudge,
      run.sampling.sigmas_degrees(),
      !takes_gradient_step(settings, iteration) && !run.sampling.keeps_angles()};
  if (uses_rise(settings.helix))
    header.helix = {settings.helix.subunits, search_range(settings.helix)};
  CheckpointFiles names{stem + "_data.star", stem + "_sampling.star", {}};
  for (std::size_t half = 0; half < run.models.size(); ++half) {
    const std::string own =
        run.models.size() == 1 ? stem : fmt::format("{}_half{}", stem, half + 1);
    model::write_model(files, own, run.models[half], header, run.particles, grid);
    names.models.push_back(own + "_model.star");
  }
  if (!run.models.front().classes.front().moments.empty())
    write_moments(run.models.front(), names.moments = stem + "_moments.mrcs", files);
  names.rest = run.rest.path;
  // It never changes, so only a job's first checkpoint has it written.
  if (run.rest.maps && run.checkpoint.path.empty()) write_rest(run.rest, files);
  model::write_particles(
      files, names.particles, run.particles,
      {settings.control.split_halves, iteration > 0, settings.images.weigh_particles});
  if (run.particles.has_tilts)
    files.add(stem + "_optimisation_set.star",
              {format_optimisation_set(settings, run.particles.optimisation_set, names.particles)});
  files.add(names.sampling, {format_sampling(run, grid)});
  // RELION knows an optimiser file by these first words.
  const std::string text = io::seal(io::format_star_file(
      format_optimiser(run, names, files),
      {fmt::format("RELION optimiser; version 5.0.1, written by Verglas {}", kVersion),
       settings.identity.command_line}));
  files.add(stem + "_optimiser.star", {text});
  run.checkpoint = {files.files().back().path(), files.files().back().checksum()};
}

void warn_of_edits(const std::string& optimiser_path) {
  const CheckpointRecord record = inspect_checkpoint(optimiser_path);
  if (record.is_foreign()) return;
  if (const std::vector<std::string> changed = record.find_changed_files(); !changed.empty())
    warn("{} is not as it was written. The run goes on from the files as they are.",
         changed.front());
}

void require_unfinished(const Run& run) {
  if (!run.schedule.converged) return;
  throw Error(fmt::format("--continue {}: this is the final state of a run that has converged.",
                          run.checkpoint.path),
              "to repeat its end, continue from the last _itNNN_optimiser.star.");
}

namespace {

Run read_run(const std::string& path, bool takes_final) {
  const io::StarFile optimiser = io::read_star(path);
  Run run;
  run.checkpoint = {path, io::Checksum().add_file(path).text()};
  const CheckpointFiles files = parse_optimiser(optimiser, run);
  if (!takes_final) require_unfinished(run);
  Settings& settings = run.settings;
  settings.files.particles_path = files.particles;
  run.particles = model::read_particles(files.particles, settings.images.use_ctf,
                                        {.earlier_grid = model::grid_of_model(files.models.front()),
                                         .tomograms_path = settings.tilts.tomograms_path,
                                         .with_bodies = !settings.parts.bodies_path.empty()});
  model::require_tomograms(run.particles, settings.tilts.tomograms_path);
  run.particles.optimisation_set = optimisation_set_in(
      files.particles.substr(0, files.particles.rfind("_data.star")) + "_optimisation_set.star");
  if (settings.control.split_halves) model::split_into_halves(run.particles, settings.control.seed);
  read_sampling(files.sampling, files.is_foreign, run);
  std::ignore = geometry::PointGroup(settings.sampling.symmetry);
  if (files.is_foreign) settings.identity.inputs_checksum = run.checkpoint.checksum;

  const auto shell_at = [&](double per_angstrom) {
    const double shell = std::round(run.particles.box_angstrom() * per_angstrom);
    return static_cast<int>(std::clamp(shell, 1.0, run.particles.box / 2.0));
  };
  run.schedule.best_resolution_shell =
      shell_at(optimiser.require("optimiser_general").real("rlnBestResolutionThusFar"));
  for (const std::string& model_path : files.models) {
    auto [model, header] = model::read_model(model_path, run.particles, files.folder);
    if (model.classes.front().map.is_planar() != run.sampling.planar ||
        (settings.control.split_halves && model.classes.size() > 1 && !model.has_bodies) ||
        model.has_bodies == settings.parts.bodies_path.empty() ||
        (model.has_bodies &&
         run.particles.particles.front().bodies.size() != model.classes.size())) {
      throw Error(
          fmt::format("{}: its classes do not suit this run's sampling, half sets or bodies.",
                      model_path),
          "continue from the unedited files of one iteration.");
    }
    settings.control.classes = model.has_bodies ? 1 : static_cast<int>(model.classes.size());
    adopt_header(header, files.is_foreign, run);
    run.schedule.resolution_shell = shell_at(1 / header.resolution_angstrom);
    run.models.push_back(std::move(model));
  }
  if (!files.moments.empty()) read_moments(files.moments, run.models.front());
  set_priors(run.sampling, settings.sampling);
  if (files.is_foreign) adapt_foreign_run(run);
  if (run.schedule.converged) restore_halves(run, files.models.front());
  if (!files.rest.empty()) run.rest = read_rest(files.rest, run.particles, std::ssize(run.models));
  return run;
}

}  // namespace

Run read_checkpoint(const std::string& path) { return read_run(path, false); }
Run read_any_checkpoint(const std::string& path) { return read_run(path, true); }

void check_checkpoint_is_supported(const std::string& path) {
  refuse_unsupported_run(io::read_star(path));
}

}  // namespace verglas::refine
