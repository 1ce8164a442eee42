#include "tool_flags.hpp"
#include "verglas/base/process.hpp"
#include "verglas/tools/postprocess.hpp"

namespace verglas::cli {
namespace {

/// The other flags must be there already.
void add_local_flags(CLI::App& app, tools::Postprocessing& job) {
  auto* local =
      app.add_flag("--locres", job.is_local, "Give the local resolution, and filter by it");
  for (const char* other : {"--auto_bfac", "--force_mask", "--randomize_at_fsc",
                            "--skip_fsc_weighting", "--low_pass", "--helical_rise"})
    local->excludes(other);
  const auto add = [&](const char* flag, double& angstrom, const char* help, double least) {
    app.add_option(flag, angstrom, help)->check(CLI::Range(least, 1e4))->needs(local);
  };
  tools::LocalSpheres& spheres = job.spheres;
  add("--locres_sampling", spheres.step_angstrom,
      "Distance in A between the spheres that it is measured in", 0.1);
  add("--locres_maskrad", spheres.radius_angstrom, "Their radius in A (half that distance)", -1);
  add("--locres_edgwidth", spheres.edge_angstrom, "Their soft edge in A (that distance)", -1);
  add("--locres_randomize_at", spheres.randomised_angstrom,
      "Randomise phases from this resolution in A", 0.1);
  add("--locres_minres", spheres.worst_angstrom, "The worst resolution to give, in A", 0.1);
  app.add_option("--j", job.threads, "Threads for --locres")->check(CLI::Range(1, 1024));
  app.add_option("--verb")->description("Accepted; the log has one level");
}

}  // namespace

int postprocess_command(const Arguments& arguments) {
  tools::Postprocessing p;
  p.threads = std::max(1, static_cast<int>(allowed_cores().size()));
  CLI::App app(
      "Gives the resolution of two half maps under a mask, and their sharpened sum, in the files "
      "of relion_postprocess.",
      "verglas postprocess");
  app.option_defaults()->always_capture_default();
  app.add_option("--i", p.first_path, "The first unfiltered half map")->required();
  app.add_option("--i2", p.second_path, "The second (its name with half2 for half1)");
  app.add_option("--o", p.output_root, "Start of the output files' names");
  app.add_option("--angpix", p.pixel_angstrom, "Pixel size in A (the header's)")
      ->check(CLI::Range(-1.0, 1000.0));
  auto* mask = app.add_option("--mask", p.mask_path, "A soft mask");
  app.add_flag("--auto_mask", p.makes_mask, "Make one from the map at 15 A")->excludes(mask);
  app.add_option("--inimask_threshold", p.mask_threshold,
                 "Its contour (chosen from the map's histogram)");
  app.add_option("--extend_inimask", p.mask_extension_pixels, "Pixels to widen it by")
      ->check(CLI::Range(0.0, 100.0));
  app.add_option("--width_mask_edge", p.mask_edge_pixels, "Pixels of its soft edge")
      ->check(CLI::Range(1.0, 100.0));
  app.add_flag("--force_mask", p.forces_mask,
               "Report the masked resolution even if the unmasked one is better");
  app.add_option("--randomize_at_fsc", p.randomising_fsc,
                 "Randomise phases from where the FSC is below this")
      ->check(CLI::Range(0.0, 1.0));
  app.add_option("--mtf", p.mtf_path, "STAR file of the detector's MTF");
  app.add_option("--mtf_angpix", p.detector_pixel_angstrom,
                 "Pixel size of the micrographs in A (the map's)");
  auto* automatic = app.add_flag("--auto_bfac", p.fits_b_factor, "Fit the B-factor");
  app.add_option("--autob_lowres", p.fit_from_angstrom, "From this resolution in A")
      ->check(CLI::PositiveNumber);
  app.add_option("--autob_highres", p.fit_to_angstrom, "Up to this one (the last with signal)");
  app.add_option("--adhoc_bfac", p.b_factor, "Apply this B-factor in A^2; negative sharpens")
      ->excludes(automatic);
  app.add_flag("--skip_fsc_weighting", p.skips_weighting, "Do not weigh the shells by their FSC");
  app.add_option("--low_pass", p.low_pass_angstrom,
                 "Filter to this resolution in A; negative takes the map's own");
  auto* tube = app.add_option("--helical_outer_diameter", p.tube.outer_angstrom,
                              "Mask the central part of a helix of this width in A")
                   ->check(CLI::PositiveNumber);
  app.add_option("--helical_inner_diameter", p.tube.inner_angstrom, "Without a core of this width")
      ->needs(tube);
  app.add_option("--helical_z_percentage", p.tube.central_share, "That part, as a share of the box")
      ->check(CLI::Range(0.01, 0.95))
      ->needs(tube);
  auto* rise = app.add_option("--helical_rise", p.screw.rise_angstrom,
                              "Impose this rise in A on the sharpened map")
                   ->check(CLI::Range(0.01, 1e5))
                   ->needs(tube);
  rise->needs(app.add_option("--helical_twist", p.screw.twist_degrees, "With this twist in degrees")
                  ->needs(rise));
  add_local_flags(app, p);
  return run_tool(app, arguments, [&] { tools::postprocess(p); });
}

}  // namespace verglas::cli
