#include <array>
#include <filesystem>

#include "launch.hpp"
#include "tool_flags.hpp"
#include "verglas/refine/job.hpp"

namespace verglas::cli {
namespace {

/// Those that mean what they do for `verglas refine`.
constexpr auto kJobFlags = std::to_array<std::string_view>(
    {"--i", "--pad", "--split_optics", "--reproducible", "--device", "--gpu", "--j",
     "--device_memory", "--host_memory", "--preread_images", "--verb", "--pipeline_control"});

/// RELION's that Verglas does not have.
constexpr auto kRelionOnly = std::to_array<std::string_view>(
    {"--min_MG", "--max_MG", "--ctf_pad", "--bf1", "--bf_only", "--legacy_astig", "--part_astig",
     "--xr0_t", "--xr1_t", "--xr0_a", "--xr1_a", "--diag", "--debug"});

void add_fits(CLI::App& app, refine::CtfChoices& c) {
  const auto add = [&](const char* flag, const char* limit, refine::CtfChoices::Fit& fit,
                       const char* help) {
    app.add_flag(flag, fit.is_on, help);
    app.add_option(limit, fit.coarsest_angstrom, "From this resolution in A")
        ->check(CLI::PositiveNumber);
  };
  add("--fit_defocus", "--kmin_defocus", c.defocus, "Fit the CTFs");
  app.add_option("--fit_mode", c.mode,
                 "Phase shift, defocus, astigmatism, Cs, B-factor: each p (particle), m "
                 "(micrograph) or f (fixed)")
      ->check([](const std::string& mode) {
        return mode.size() == 5 && mode.find_first_not_of("pmf") == std::string::npos
                   ? ""
                   : mode + " is not five letters, each p, m or f";
      });
  app.add_option("--max_defocus_iters", c.most_steps, "The most steps")->check(CLI::PositiveNumber);
  add("--fit_bfacs", "--kmin_bfac", c.b_factors, "Fit B-factors and scales alone");
  app.add_flag("--bfac_per_mg", c.shares_b_factors, "One for each micrograph");
  app.add_option("--bfac_min_B", c.least_b_factor, "The least, in A^2")
      ->check(CLI::Range(-1e4, 0.0));
  app.add_option("--bfac_max_B", c.most_b_factor, "The most")->check(CLI::Range(0.0, 1e4));
  app.add_option("--bfac_min_scale", c.least_scale, "The least scale");
  add("--fit_beamtilt", "--kmin_tilt", c.tilt, "Fit each optics group's beam tilt");
  app.add_option("--odd_aberr_max_n", c.odd_degree,
                 "With odd aberrations up to this degree; 3 adds trefoil")
      ->check(CLI::Range(0, 7));
  add("--fit_aberr", "--kmin_aberr", c.even, "Fit its even aberrations");
  app.add_option("--even_aberr_max_n", c.even_degree, "Up to this degree")->check(CLI::Range(0, 8));
  add("--fit_aniso", "--kmin_mag", c.magnification, "Fit its magnification");
  app.add_flag("--keep_astig", c.keeps_astigmatism,
               "Do not change the astigmatism to make up for that");
}

void refine_ctfs(const Arguments& arguments, comm::Transport& transport) {
  refine::CtfChoices c;
  std::string folder;
  bool scans = false;
  double scan_angstrom = 2000;
  CLI::App app(
      "Fits defoci, aberrations and magnification at given poses, as relion_ctf_refine does. It "
      "also runs under mpirun.",
      "verglas ctf_refine");
  app.option_defaults()->always_capture_default();
  app.allow_extras();
  app.footer(help_for(kJobFlags));
  app.add_option("--o", folder, "Folder for particles_ctf_refine.star")->required();
  app.add_option("--f", c.postprocess_path, "The STAR file of a post-processing with a mask")
      ->required();
  auto* first = app.add_option("--m1", c.half_map_paths[0],
                               "The first half map, in place of the one that it names");
  first->needs(app.add_option("--m2", c.half_map_paths[1], "The second")->needs(first));
  app.add_option("--mask", c.mask_path, "The mask, likewise");
  app.add_option("--angpix_ref", c.map_pixel_angstrom,
                 "The maps' pixel size in A (their header's)");
  add_fits(app, c);
  app.add_flag("--bf0", scans, "First scan each particle's defocus");
  app.add_option("--bf_range", scan_angstrom, "So far, in A")->check(CLI::Range(0.0, 1e5));
  app.add_flag("--only_do_unfinished")->description("Accepted; the job starts afresh");
  if (!parse_flags(app, arguments)) return;
  check_ctf_support(arguments);
  const JobFlags flags(app.remaining());
  flags.allow_only(kJobFlags, "verglas ctf_refine");
  refine::Settings settings;
  flags.apply(settings, false);
  if (settings.files.particles_path.empty())
    throw Error("--i is missing.", "give the _data.star of a refinement.");
  if (!(c.defocus.is_on || c.b_factors.is_on || c.tilt.is_on || c.even.is_on ||
        c.magnification.is_on))
    throw Error("nothing is to be fitted.",
                "add --fit_defocus, --fit_beamtilt, --fit_aberr, --fit_aniso or --fit_bfacs.");
  c.scan_angstrom = scans ? scan_angstrom : 0;
  settings.files.output_root = (std::filesystem::path(folder) / "").string();
  if (!std::filesystem::is_directory(folder))
    throw Error(fmt::format("--o: cannot make the folder {}.", folder), "give another.");
  refine::run_ctf_refinement(transport, std::move(settings), c);
}

}  // namespace

void check_ctf_support(const Arguments& arguments) {
  const JobFlags flags(arguments);
  const auto refuse = [](std::string_view what) {
    throw Unsupported(fmt::format("Verglas does not support {} in CTF refinement.", what),
                      "run this job with RELION.");
  };
  for (const std::string_view flag : kRelionOnly) {
    if (flags.has(flag)) refuse(flag);
  }
  const std::string mode = flags.value_of("--fit_mode");
  if (mode.size() == 5 && mode[3] != 'f') refuse("a fit of the spherical aberration by --fit_mode");
}

int ctf_refine_command(const Arguments& arguments) {
  const JobFlags flags(arguments);
  // Before the job locks it. The master reports a failure, once.
  std::error_code ignored;
  std::filesystem::create_directories(flags.value_of("--o"), ignored);
  return launch_job(flags, [&](comm::Transport& transport) { refine_ctfs(arguments, transport); });
}

}  // namespace verglas::cli
