#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands.hpp"
#include "verglas/base/error.hpp"
#include "verglas/comm/transport.hpp"
#include "verglas/refine/job_flags.hpp"

namespace verglas::cli {
namespace {

constexpr const char* kUsage = R"(Verglas: cryo-EM single-particle refinement

Usage:
  verglas auto FLAGS           from picked particles to a sharpened map, in one command
  verglas refine FLAGS         refinement and classification, with the flags of relion_refine
  verglas postprocess FLAGS    FSC, sharpening and local resolution, from two half maps
  verglas ctf_refine FLAGS     defoci and aberrations, with the flags of relion_ctf_refine
  verglas reconstruct FLAGS    maps from given poses
  verglas variability FLAGS    the main ways in which a map varies among its particles
  verglas subtract FLAGS       images with all but one part of the map taken out
  verglas expand FLAGS         a row for each symmetric copy of each particle
  verglas helix_search FLAGS   the twist and rise of a helical map
  verglas select FLAGS         particles by class, column or weight, or without duplicates
  verglas mask FLAGS           a soft mask, from a map or an atomic model
  verglas align_symmetry FLAGS a map, and its poses, on the axes of its point group
  verglas report ROOT          a web page about a run, with figures and methods for a paper
  verglas compare A B          a map with a map or a model by their FSC, or two files of poses
  verglas regress SUITE        run cases against their references
  verglas simulate FLAGS       make particles with known poses
  verglas doctor FLAGS         check the launcher, ranks, cores and GPUs
  verglas --version

Each command explains itself with --help.
)";

int dispatch(const Arguments& words) {
  const std::string command = words.empty() ? "--help" : words.front();
  const Arguments rest(words.begin() + (words.empty() ? 0 : 1), words.end());
  if (command == "refine") return refine_command(rest);
  if (command == "auto") return auto_command(rest);
  if (command == "select") return select_command(rest);
  if (command == "mask") return mask_command(rest);
  if (command == "align_symmetry") return align_symmetry_command(rest);
  if (command == "simulate") return simulate_command(rest);
  if (command == "compare") return compare_command(rest);
  if (command == "reconstruct") return reconstruct_command(rest);
  if (command == "ctf_refine") return ctf_refine_command(rest);
  if (command == "postprocess") return postprocess_command(rest);
  if (command == "subtract") return subtract_command(rest);
  if (command == "expand") return expand_command(rest);
  if (command == "variability") return variability_command(rest);
  if (command == "helix_search") return helix_search_command(rest);
  if (command == "regress") return regress_command(rest);
  if (command == "report") return report_command(rest);
  if (command == "doctor") return doctor_command(rest);
  if (command == "--version") {
    fmt::print("{}\n", build_description());
  } else if (command == "--help" || command == "-h") {
    fmt::print("{}", kUsage);
  } else {
    throw Error(fmt::format("\"{}\" is not a command.", command),
                "verglas --help lists them; RELION's flags go after refine.");
  }
  return 0;
}

}  // namespace

void print_error(const std::exception& failure) {
  std::fprintf(stderr, "error: %s\nhint:  %s\n", failure.what(), hint_for(failure).c_str());
}

}  // namespace verglas::cli

int main(int argc, char** argv) {
  try {
    verglas::cli::Arguments arguments(argv + 1, argv + argc);
    const std::string name = std::filesystem::path(argv[0]).filename();
    if (name.starts_with("relion_postprocess")) {
      // RELION's other jobs of this name take seconds, and their PDF has the plots.
      if (std::ranges::count(arguments, "--locres") == 0) verglas::cli::hand_over(name, argv, "");
      return verglas::cli::postprocess_command(arguments);
    }
    if (name.starts_with("relion_particle_subtract"))
      return verglas::cli::subtract_command(arguments);
    if (name == "relion_particle_symmetry_expand") return verglas::cli::expand_command(arguments);
    if (name == "relion_mask_create") return verglas::cli::mask_command(arguments);
    if (name == "relion_align_symmetry") return verglas::cli::align_symmetry_command(arguments);
    if (name == "relion_flex_analyse") {
      if (std::ranges::count(arguments, "--3dmodels") > 0)
        verglas::cli::hand_over(name, argv, "Verglas does not write a map for each particle.");
      return verglas::cli::flex_analyse_command(arguments);
    }
    const bool fits_ctfs = name.starts_with("relion_ctf_refine");
    if (!fits_ctfs && !name.starts_with("relion_refine")) return verglas::cli::dispatch(arguments);
    // Pipelines choose their flags by this line, so it gives the RELION that Verglas stands in for.
    if (std::ranges::count(arguments, "--version") > 0 && verglas::comm::launched_rank() <= 0)
      fmt::print("RELION version: 5.0.1\n");
    verglas::cli::hand_over_if_unsupported(name, argv, arguments);
    // Scripts look for a flag in RELION's help, to learn whether they may give it.
    if (!fits_ctfs && verglas::refine::JobFlags(arguments).asks_for_help())
      arguments.emplace_back("--help-all");
    return fits_ctfs ? verglas::cli::ctf_refine_command(arguments)
                     : verglas::cli::refine_command(arguments);
  } catch (const std::exception& failure) {
    verglas::cli::print_error(failure);
    return 1;
  }
}
