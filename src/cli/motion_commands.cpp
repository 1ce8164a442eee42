// subtract, expand, variability, and that under the name of relion_flex_analyse.

#include <array>
#include <filesystem>

#include "launch.hpp"
#include "tool_flags.hpp"
#include "verglas/refine/motion_jobs.hpp"
#include "verglas/tools/expand.hpp"

namespace verglas::cli {
namespace {

/// Those that mean what they do for `verglas refine`.
constexpr auto kMachineFlags = std::to_array<std::string_view>(
    {"--reproducible", "--device", "--gpu", "--j", "--device_memory", "--host_memory",
     "--preread_images", "--verb", "--pipeline_control"});

/// From the words that a command's own flags have left.
refine::Settings machine_settings(const CLI::App& app) {
  const JobFlags flags(app.remaining());
  flags.allow_only(kMachineFlags, app.get_name());
  refine::Settings settings;
  flags.apply(settings, false);
  return settings;
}

void describe_job(CLI::App& app) {
  app.option_defaults()->always_capture_default();
  app.allow_extras();
  app.footer(help_for(kMachineFlags));
}

void subtract(const Arguments& arguments, comm::Transport& transport) {
  refine::SubtractionChoices c;
  std::string reverted;
  std::array<double, 3> centre{};
  CLI::App app(
      "Takes all but a masked part of the map out of the images, as relion_particle_subtract does. "
      "It also runs under "
      "mpirun. To refine or classify that part, verglas refine --focus needs no new stacks.",
      "verglas subtract");
  describe_job(app);
  app.add_option("--i", c.optimiser_path, "The _optimiser.star of a 3D run");
  app.add_option("--o", c.folder, "Folder for particles_subtracted.star and its stacks");
  auto* mask = app.add_option("--mask", c.mask_path, "What to keep (nothing)");
  app.add_option("--data", c.particles_path, "Some of the run's particles, in place of all");
  app.add_flag("--ignore_class", c.ignores_classes, "Subtract class 1 from every particle");
  auto* on_mask = app.add_flag("--recenter_on_mask", c.centres_on_mask,
                               "Move the mask's centre to that of the box")
                      ->needs(mask);
  auto* x = app.add_option("--center_x", centre[0], "Or this point, in voxels from the centre")
                ->excludes(on_mask);
  for (const int axis : {1, 2})
    x->needs(app.add_option(fmt::format("--center_{}", "xyz"[axis]), centre[axis], "Likewise")
                 ->needs(x));
  app.add_option("--new_box", c.box, "Crop the images to this many pixels");
  app.add_flag("--float16", c.in_half_precision, "Write stacks of half the size");
  app.add_flag("--ssnr", c.only_measures,
               "Write only the power of what is subtracted and of what is left");
  app.add_option("--revert", reverted,
                 "Write original.star, with the old images of these subtracted particles");
  if (!parse_flags(app, arguments)) return;
  const refine::Settings settings = machine_settings(app);
  c.folder = (std::filesystem::path(c.folder) / "").string();
  if (std::error_code ignored; !std::filesystem::create_directories(c.folder, ignored) &&
                               !std::filesystem::is_directory(c.folder))
    throw Error(fmt::format("--o: cannot make the folder {}.", c.folder), "give another.");
  if (!reverted.empty()) return refine::revert_subtraction(reverted, c.folder);
  if (c.optimiser_path.empty())
    throw Error("--i is missing.", "give the _optimiser.star of a 3D run.");
  if (x->count() > 0) c.centre_voxels = centre;
  refine::run_subtraction(transport, settings, c);
}

void require_folder(const std::string& root) {
  const std::filesystem::path folder = std::filesystem::path(root).parent_path();
  if (folder.empty() || std::filesystem::is_directory(folder)) return;
  throw Error(fmt::format("--o: the folder {} does not exist.", folder.string()),
              "create it first.");
}

void find_variability(const Arguments& arguments, comm::Transport& transport) {
  refine::VariabilityChoices c;
  std::string particles;
  std::string root;
  std::string symmetry = "C1";
  bool lacks_ctf = false;
  bool is_flipped = false;
  CLI::App app(
      "Finds the main ways in which the map varies among refined particles. Given the particles of "
      "a multi-body run and "
      "no mask, it does that for the poses of the bodies. It also runs under mpirun.",
      "verglas variability");
  describe_job(app);
  app.add_option("--i", particles, "The _data.star of a refinement")->required();
  app.add_option("--o", root, "Start of the output files' names")->required();
  auto* mask = app.add_option("--mask", c.mask_path, "A soft mask around all that may move");
  app.add_option("--components", c.components, "How many to find")->check(CLI::Range(1, 20));
  app.add_option("--resolution", c.resolution_angstrom,
                 "Look at nothing finer, in A (by the mask and the number of particles)")
      ->check(CLI::PositiveNumber)
      ->needs(mask);
  app.add_option("--iter", c.iterations, "Iterations (until the components have settled)")
      ->check(CLI::Range(1, 1000))
      ->needs(mask);
  app.add_option("--maps_per_movie", c.series_maps, "Maps in the series along each component")
      ->check(CLI::Range(2, 999));
  const auto* given =
      app.add_option("--sym", symmetry, "Point group of the components (that of the run)")
          ->needs(mask);
  app.add_flag("--no_ctf", lacks_ctf, "The images have no CTF")->needs(mask);
  app.add_flag("--ctf_phase_flipped", is_flipped, "The images are phase-flipped already")
      ->needs(mask);
  app.add_flag("--resume")->description("Accepted; the job starts afresh");
  if (!parse_flags(app, arguments)) return;
  refine::Settings settings = machine_settings(app);
  require_folder(root);
  if (std::error_code ignored; std::filesystem::equivalent(root + "_data.star", particles, ignored))
    throw Error(fmt::format("--o {} would overwrite the run's own files.", root),
                "give another, such as Variability/run.");
  if (c.mask_path.empty()) {
    if (!refine::has_body_poses(particles))
      throw Error("--mask is missing, and the particles are not those of a multi-body run.",
                  "give a soft mask around all that may move.");
    return refine::analyse_body_motions({.particles_path = particles,
                                         .root = root,
                                         .components = c.components,
                                         .series_maps = c.series_maps});
  }
  settings.files.particles_path = particles;
  settings.files.output_root = root;
  settings.sampling.symmetry = symmetry;
  settings.images.use_ctf = !lacks_ctf;
  settings.images.ctf_phase_flipped = is_flipped;
  // It takes many passes.
  settings.resources.keep_images = true;
  c.has_symmetry = given->count() > 0;
  refine::run_variability(transport, std::move(settings), c);
}

}  // namespace

int subtract_command(const Arguments& arguments) {
  const JobFlags flags(arguments);
  // Before the job locks it. The master reports a failure, once.
  std::error_code ignored;
  std::filesystem::create_directories(flags.value_of("--o"), ignored);
  return launch_job(flags, [&](comm::Transport& transport) { subtract(arguments, transport); });
}

int variability_command(const Arguments& arguments) {
  return launch_job(JobFlags(arguments),
                    [&](comm::Transport& transport) { find_variability(arguments, transport); });
}

int flex_analyse_command(const Arguments& arguments) {
  refine::BodyMotionChoices c{.root = "analyse", .makes_maps = false, .components = -1};
  CLI::App app("The principal components of the poses of a multi-body run's bodies.",
               "relion_flex_analyse");
  app.add_option("--data", c.particles_path, "The run's _data.star")->required();
  app.add_option("--model", c.model_path, "Its _model.star");
  app.add_option("--bodies", c.bodies_path, "Its file of bodies");
  app.add_option("--o", c.root, "Start of the output files' names");
  app.add_flag("--PCA_orient")->description("This is the only mode");
  app.add_flag("--do_maps", c.makes_maps, "Write a series of maps along each component");
  app.add_option("--k", c.components, "How many components");
  app.add_option("--v", c.explained_share, "Or as many as explain this share of the variance")
      ->check(CLI::Range(0.0, 1.0));
  app.add_option("--maps_per_movie", c.series_maps, "Maps in each series")
      ->check(CLI::Range(2, 999));
  app.add_flag("--write_pca_projections", c.lists_scores,
               "List each particle's scores as plain text");
  app.add_option("--select_eigenvalue", c.selected_component, "Select particles by this component");
  app.add_option("--select_eigenvalue_min", c.least_score, "Those above this score");
  app.add_option("--select_eigenvalue_max", c.most_score, "And below this one");
  for (const char* flag : {"--bins", "--verb"}) app.add_option(flag)->description("Accepted");
  return run_tool(app, arguments, [&] {
    // How RELION's GUI says that there is no limit.
    constexpr double kNoLimit = 99998;
    if (c.least_score < -kNoLimit) c.least_score = -HUGE_VAL;
    if (c.most_score > kNoLimit) c.most_score = HUGE_VAL;
    require_folder(c.root);
    refine::analyse_body_motions(c);
  });
}

int expand_command(const Arguments& arguments) {
  tools::Expansion job;
  CLI::App app(
      "Lists each particle once for each copy of the asymmetric unit, as "
      "relion_particle_symmetry_expand does.",
      "verglas expand");
  app.option_defaults()->always_capture_default();
  app.add_option("--i", job.input_path, "Particles with poses")->required();
  app.add_option("--o", job.output_path, "The STAR file to write");
  app.add_option("--sym", job.symmetry, "The point group");
  auto* helix = app.add_flag("--helix", job.is_helical, "Expand along a helix instead");
  app.add_option("--twist", job.screw.twist_degrees, "Its twist in degrees")->needs(helix);
  app.add_option("--rise", job.screw.rise_angstrom, "Its rise in A")->needs(helix);
  app.add_option("--asu", job.subunits, "The subunits that are new in each segment")
      ->check(CLI::Range(1, 10000))
      ->needs(helix);
  app.add_option("--frac_sampling", job.fractions, "Or so many steps within one subunit")
      ->check(CLI::Range(1, 10000))
      ->needs(helix);
  app.add_option("--frac_range", job.fraction_range, "Up to this share of it on either side")
      ->check(CLI::Range(0.0, 100.0))
      ->needs(helix);
  app.add_option("--angpix")->description("Accepted; origins are in A");
  return run_tool(app, arguments, [&] { tools::expand(job); });
}

}  // namespace verglas::cli
