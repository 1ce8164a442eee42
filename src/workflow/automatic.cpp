#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "steps.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/geometry/point_group.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/tools/postprocess.hpp"
#include "verglas/tools/symmetry.hpp"

namespace verglas::workflow {
namespace {

/// With the name of the result, in the request's folder.
constexpr auto kResults = std::to_array<std::pair<const char*, const char*>>({
    {"5_refine/run_half1_class001_unfil.mrc", "final_half1_class001_unfil.mrc"},
    {"5_refine/run_half2_class001_unfil.mrc", "final_half2_class001_unfil.mrc"},
    {"5_refine/run_data.star", "final_data.star"},
    {"6_postprocess/post_automask.mrc", "final_mask.mrc"},
    {"6_postprocess/post.mrc", "final_post.mrc"},
    {"7_local_resolution/map_locres.mrc", "final_locres.mrc"},
});

model::ParticleSet read_picks(const Request& request) {
  model::ParticleSet picks = model::read_particles(request.picks_path, true);
  if (picks.has_tilts || picks.particle_table.find("rlnHelicalTubeID") != nullptr)
    throw Error(
        fmt::format(
            "{} holds subtomograms or helical segments, and verglas auto takes single particles.",
            request.picks_path),
        "use verglas refine.");
  if (request.diameter_angstrom > picks.box_angstrom() ||
      request.diameter_angstrom < picks.box_angstrom() / 6) {
    throw Error(fmt::format("--particle_diameter {:g} does not suit a box that is {:.0f} A wide.",
                            request.diameter_angstrom, picks.box_angstrom()),
                "give the particle's longest extent in A, with a little to spare.");
  }
  model::check_stacks(picks);
  return picks;
}

/// The halves share all that is coarser than this, so it proves nothing.
double shared_angstrom(const Request& request) { return 1.25 * shape_angstrom(request); }

std::string refine_all(Chain& chain, const model::ImageGrid& grid, const std::string& start_path) {
  const Request& request = chain.request();
  log_line(" Refining all picks; {} shows how far that is", chain.path("5_refine/log.txt"));
  const bool is_highly_symmetric = geometry::PointGroup(request.symmetry).rotations().size() >= 12;
  std::string root = chain.refine(
      "5_refine",
      words_of(fmt::format("--auto_refine --split_random_halves --best --norm --scale "
                           "--firstiter_cc --trust_ref_size --ini_high {:.1f} "
                           "--low_resol_join_halves {:.1f} --healpix_order {} "
                           "--auto_local_healpix_order 4 {}",
                           shared_angstrom(request), 1.5 * shared_angstrom(request),
                           is_highly_symmetric ? 3 : 2, wide_shifts(request, grid)),
               {"--i", request.picks_path, "--ref", start_path, "--sym", request.symmetry}));
  chain.repeat_warnings();
  return root;
}

void judge_refinement(Chain& chain, const std::string& root, double pixel_angstrom) {
  constexpr double kLeastGain = 1.5;
  const double angstrom = io::read_star(root + "_model.star", 8192)
                              .require("model_general")
                              .real("rlnCurrentResolution");
  const double start = shared_angstrom(chain.request());
  // Coarse pixels leave less room, and then half of the way to their limit will do.
  if (angstrom > std::max(start / kLeastGain, std::sqrt(start * 2 * pixel_angstrom))) {
    chain.give_up(
        fmt::format("The two halves of a refinement agree on little more than the outline that "
                    "they both started from: to {:.0f} Å, from {:.0f} Å.",
                    angstrom, start));
  }
  const std::vector weights =
      io::read_star(root + "_data.star").require("particles").reals("rlnImageWeight");
  chain.decide(
      {"The refinement",
       fmt::format("Two independent halves went from {:.0f} Å to {:.2f} Å without a mask. {} of "
                   "the {} picks are probably sound; the rest are weighed down, by rlnImageWeight.",
                   start, angstrom,
                   std::ranges::count_if(weights, [](double own) { return own >= 0.5; }),
                   weights.size())});
}

void name_point_groups(Chain& chain, const Volume& map) {
  Words names;
  for (const auto& [name, correlation] : tools::find_point_groups(map))
    names.push_back(fmt::format("{} ({:.2f})", name, correlation));
  chain.decide(
      {"Symmetry",
       names.empty()
           ? "The map seems to have no symmetry."
           : fmt::format(
                 "The map seems to have these point groups, each with the correlation of its "
                 "copies: {}. None was imposed. If you expect one, run again with --sym.",
                 fmt::join(names, ", "))});
}

/// Gives the resolution under the mask.
double sharpen(Chain& chain, const std::string& root) {
  log_line(" Masking and sharpening the map");
  const double unmasked = io::read_star(root + "_model.star", 8192)
                              .require("model_general")
                              .real("rlnCurrentResolution");
  // A B-factor is fitted from 10 A on, which needs some shells beyond that.
  const bool can_fit = unmasked < 6;
  const tools::Postprocessing job{.first_path = root + "_half1_class001_unfil.mrc",
                                  .second_path = "",
                                  .output_root = chain.path("6_postprocess/post"),
                                  .mask_path = "",
                                  .makes_mask = true,
                                  .mtf_path = "",
                                  .fits_b_factor = can_fit,
                                  .b_factor = can_fit ? 0.0 : -100.0};
  chain.run_tool("6_postprocess",
                 words_of(can_fit ? "postprocess --auto_mask --auto_bfac"
                                  : "postprocess --auto_mask --adhoc_bfac -100",
                          {"--i", job.first_path, "--o", job.output_root}),
                 [&] {
                   // Or each resumed run would warn of writing over its own files.
                   for (const char* ending : {".mrc", "_masked.mrc", "_automask.mrc"})
                     std::filesystem::remove(job.output_root + ending);
                   tools::postprocess(job);
                 });
  chain.repeat_warnings();
  const io::StarTable general = io::read_star(job.output_root + ".star").require("general");
  chain.decide(
      {"Sharpening",
       fmt::format(
           "The mask follows the map's outline at 15 Å. The B-factor is {:.0f} Å², {}.",
           general.real("rlnBfactorUsedForSharpening"),
           can_fit ? "from a fit" : "a mild guess, since the resolution is too low for a fit")});
  return general.real("rlnFinalResolution");
}

/// Gives the map of it.
std::string measure_local_resolution(Chain& chain, const model::ImageGrid& grid) {
  const io::StarTable post =
      io::read_star(chain.path("6_postprocess/post.star")).require("general");
  tools::Postprocessing job{.first_path = post.text("rlnUnfilteredMapHalf1"),
                            .second_path = "",
                            .output_root = chain.path("7_local_resolution/map"),
                            .mask_path = post.text("rlnMaskName"),
                            .mtf_path = "",
                            .b_factor = std::round(post.real("rlnBfactorUsedForSharpening")),
                            .is_local = true};
  // RELION's 25 A, unless the box or its pixels forbid that.
  job.spheres.step_angstrom =
      std::round(std::min(std::max(25.0, 4 * grid.pixel_angstrom), grid.box_angstrom() / 4));
  job.spheres.randomised_angstrom = job.spheres.step_angstrom;
  chain.run_tool("7_local_resolution",
                 words_of(fmt::format("postprocess --locres --adhoc_bfac {0:g} --locres_sampling "
                                      "{1:g} --locres_randomize_at {1:g}",
                                      job.b_factor, job.spheres.step_angstrom),
                          {"--i", job.first_path, "--mask", job.mask_path, "--o", job.output_root}),
                 [&] {
                   std::filesystem::remove(job.output_root + "_locres.mrc");
                   tools::postprocess(job);
                 });
  return job.output_root + "_locres.mrc";
}

}  // namespace

void run_automatically(comm::Transport& transport, const Request& request) {
  const JobLog log({});
  std::ignore = geometry::PointGroup(request.symmetry);
  model::ParticleSet picks = read_picks(request);
  const model::ImageGrid grid = picks;
  Chain chain(transport, request);
  std::string start_path;
  if (request.reference_path.empty()) {
    const Sample sample = take_sample(chain, std::move(picks));
    start_path = make_starting_map(chain, sample, clean_sample(chain, sample));
  } else {
    picks = {};
    start_path = put_on_axes(chain, "4_starts/given", request.reference_path);
    chain.decide({"The starting map",
                  fmt::format("The refinement starts from {}, filtered to {:.0f} Å.",
                              request.reference_path, shared_angstrom(request)),
                  {{io::read_volume(start_path), "The given map"}}});
  }
  const std::string root = refine_all(chain, grid, start_path);
  judge_refinement(chain, root, grid.pixel_angstrom);
  if (geometry::PointGroup(request.symmetry).rotations().size() == 1)
    name_point_groups(chain, io::read_volume(root + "_class001.mrc"));
  const double angstrom = sharpen(chain, root);
  const std::string local_path = measure_local_resolution(chain, grid);
  for (const auto& [source, name] : kResults)
    io::replace_file(chain.path(name), {io::read_file(chain.path(source))});
  const std::string verdict = fmt::format(
      "The map reaches {:.2f} Å under its mask.{}", angstrom,
      request.reference_path.empty()
          ? " Images cannot tell its hand, so it may be the mirror image of the molecule."
          : "");
  chain.write_report(verdict, {root, "", chain.path("6_postprocess/post.star"), local_path});
  log_line(" {}\n Look at {} and {}", verdict, chain.path("final_report.html"),
           chain.path("final_post.mrc"));
}

}  // namespace verglas::workflow
