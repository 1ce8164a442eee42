#include <fmt/core.h>

#include <array>

#include "commands.hpp"
#include "launch.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/refine/job.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::cli {
namespace {

/// Those that mean what they do for `verglas refine`.
constexpr auto kSharedFlags = std::to_array<std::string_view>({"--i",
                                                               "--ios",
                                                               "--tomograms",
                                                               "--o",
                                                               "--sym",
                                                               "--ctf",
                                                               "--ctf_intact_first_peak",
                                                               "--ctf_phase_flipped",
                                                               "--only_flip_phases",
                                                               "--pad",
                                                               "--split_random_halves",
                                                               "--particle_weights",
                                                               "--reproducible",
                                                               "--device",
                                                               "--gpu",
                                                               "--j",
                                                               "--device_memory",
                                                               "--host_memory",
                                                               "--skip_gridding",
                                                               "--ewald",
                                                               "--reverse_curvature",
                                                               "--pipeline_control"});

constexpr const char* kReconstructHelp =
    R"(Usage: [mpirun --bind-to none -np N] verglas reconstruct --i FILE --o MAP.mrc FLAGS

The unfiltered map of particles at their given poses. --split_random_halves adds MAP_half1.mrc
and MAP_half2.mrc, and --particle_weights applies rlnImageWeight.

  --class N                             only the particles of this rlnClassNumber
  --subset N                            only those of half set 1 or 2
  --angpix A                            the map's pixel size, and that of particles without one
  --maxres A                            leave out all that is finer than this
  --mask_diameter A                     the particle's, which --ewald needs
  --nr_helical_asu N                    the subunits of a helix that are new in each segment
  --helical_twist DEGREES               its twist from one subunit to the next
  --helical_rise A                      and its rise
)";

/// As in RELION, -1 means that a flag is not given.
double take_number(JobFlags& flags, const std::string& flag, double most, bool is_whole) {
  const std::string text = flags.has(flag) ? flags.value_of(flag) : "-1";
  flags.forget(flag);
  const std::optional<double> value = parse_real(text);
  if (value && *value <= most && (!is_whole || parse_integer(text))) return std::max(0.0, *value);
  throw Error(fmt::format("{} {}: this is not a {} up to {:g}.", flag, text,
                          is_whole ? "whole number" : "number", most),
              "correct the value; verglas reconstruct --help gives the units.");
}

/// relion_reconstruct has other names for them than relion_refine.
void take_helix(JobFlags& flags, refine::Settings& settings) {
  for (const auto& [name, usual] : {std::pair{"--nr_helical_asu", "--helical_nr_asu"},
                                    {"--helical_twist", "--helical_twist_initial"},
                                    {"--helical_rise", "--helical_rise_initial"}}) {
    refine::Setting own = *refine::find_flag(usual);
    own.flag = name;
    if (flags.has(name)) own.set(settings, flags.value_of(name));
    flags.forget(name);
  }
  const refine::HelixSettings& helix = settings.helix;
  if (helix.subunits > 1 && helix.rise_angstrom <= 0)
    throw Error("--nr_helical_asu needs a rise, and that is 0.",
                "give it in A with --helical_rise.");
  if (helix.subunits == 1 && (helix.rise_angstrom > 0 || helix.twist_degrees != 0))
    warn("--helical_twist and --helical_rise have no effect unless --nr_helical_asu is over 1.");
}

void reconstruct(JobFlags flags, comm::Transport& transport) {
  refine::ReconstructionChoices choices;
  model::ReadingOptions& reading = choices.reading;
  reading.only_class = static_cast<int>(take_number(flags, "--class", 1e6, true));
  reading.only_half = static_cast<int>(take_number(flags, "--subset", 2, true));
  reading.missing_pixel_angstrom = reading.wanted_pixel_angstrom =
      take_number(flags, "--angpix", 1000, false);
  choices.finest_angstrom = take_number(flags, "--maxres", 1e5, false);
  const double diameter = take_number(flags, "--mask_diameter", 1e5, false);
  refine::Settings settings;
  take_helix(flags, settings);

  flags.allow_only(kSharedFlags, "verglas reconstruct");
  flags.apply(settings, false);
  if (settings.files.particles_path.empty() || settings.files.output_root.empty()) {
    throw Error("--i or --o is missing.", "give a particle STAR file, and the name of the map.");
  }
  if (flags.has("--ewald") && settings.optics.ewald != "none") {
    if (diameter == 0)
      throw Error("--ewald needs the size of the particle.", "give it in A, with --mask_diameter.");
    settings.images.use_ctf = true;
    settings.images.particle_diameter_angstrom = diameter;
  } else if (flags.has("--reverse_curvature")) {
    throw Error("--reverse_curvature has no effect without --ewald.",
                "add --ewald and --mask_diameter.");
  }
  if (reading.only_half > 0 && settings.control.split_halves) {
    throw Error("--subset takes one half set, but --split_random_halves needs both.",
                "leave out one of the two.");
  }
  if (settings.files.output_root.ends_with(".mrc"))
    settings.files.output_root.resize(settings.files.output_root.size() - 4);
  std::ignore = io::PendingFile(settings.files.output_root + ".mrc");
  refine::run_reconstruction(transport, std::move(settings), choices);
}

}  // namespace

int reconstruct_command(const Arguments& arguments) {
  const JobFlags flags(arguments);
  return launch_job(flags, [&](comm::Transport& transport) {
    flags.asks_for_help() ? fmt::print("{}{}", kReconstructHelp, help_for(kSharedFlags))
                          : reconstruct(flags, transport);
  });
}

}  // namespace verglas::cli
