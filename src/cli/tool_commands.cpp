#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <thread>

#include "commands.hpp"
#include "tool_flags.hpp"
#include "verglas/report/report.hpp"
#include "verglas/tools/compare.hpp"
#include "verglas/tools/regress.hpp"
#include "verglas/tools/simulate.hpp"

namespace verglas::cli {

int simulate_command(const Arguments& arguments) {
  tools::Simulation s;
  s.threads = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  CLI::App app(
      "Makes particles with known poses: particles.star without them, truth.star with them, "
      "the stacks, truth.mrc and a low-passed reference.mrc. Refine from inside the folder.",
      "verglas simulate");
  app.option_defaults()->always_capture_default();
  app.add_option("--o", s.folder, "Output folder")->required();
  auto* map =
      app.add_option("--map", s.map_path, "Map to project, in place of the built-in phantom");
  app.add_option("--particles", s.particles, "Number of particles")
      ->check(CLI::Range(1, 100000000));
  app.add_option("--box", s.box, "Box of the phantom, in pixels")
      ->check(CLI::Range(16, 1000))
      ->excludes(map);
  app.add_option("--angpix", s.pixel_angstrom,
                 "Pixel size in A (the map's; else 200 A over the box)")
      ->check(CLI::Range(0.01, 1000.0));
  app.add_option("--sym", s.symmetry, "Point group of the phantom")->excludes(map);
  app.add_option("--snr", s.snr, "Variance of the signal over that of the noise, across the box")
      ->check(CLI::Range(1e-9, 1e9));
  app.add_option("--shift", s.shift_sigma_pixels, "Deviation of the origins, in pixels")
      ->check(CLI::Range(0.0, 100.0));
  auto* rise = app.add_option("--helical_rise", s.screw.rise_angstrom,
                              "Make segments of filaments with this rise in A")
                   ->check(CLI::Range(0.1, 1e4));
  app.add_option("--helical_twist", s.screw.twist_degrees, "And this twist in degrees")
      ->needs(rise);
  app.add_option("--helical_nr_asu", s.subunits, "New subunits in each segment")
      ->check(CLI::Range(1, 1000))
      ->needs(rise);
  app.add_option("--tilts", s.tilts,
                 "Make subtomograms, as stacks of so many tilts; --snr is then that of each before "
                 "its dose")
      ->check(CLI::Range(2, 999))
      ->excludes(rise);
  app.add_option("--ini_high", s.reference_angstrom,
                 "Resolution of the reference in A (an eighth of the box)")
      ->check(CLI::PositiveNumber);
  app.add_option("--random_seed", s.seed, "Seed");
  app.add_option("--j", s.threads, "Threads")->check(CLI::Range(1, 1024));
  app.add_flag("--float16", s.float16,
               "Write stacks of half the size, which RELION 3.1 cannot read");
  if (parse_flags(app, arguments)) tools::simulate(s);
  return 0;
}

int compare_command(const Arguments& arguments) {
  tools::Comparison c;
  CLI::App app(
      "Prints the Fourier shell correlation of two maps, and where it falls below 0.5 (for a map "
      "against the truth) "
      "and 0.143 (for half maps). Of two particle STAR files, it prints how far apart their poses "
      "are.",
      "verglas compare");
  app.add_option("A", c.first_path,
                 "A map, which is brought onto the grid of B; an atomic model; or a STAR file")
      ->required();
  app.add_option("B", c.second_path, "A map or an atomic model; or a STAR file")->required();
  app.add_option("--mask", c.mask_path, "Multiply both maps by this");
  app.add_flag("--align", c.aligns, "First turn and move A onto B, in either hand");
  app.add_option("--o", c.output_path, "Write A as it was compared, without the mask");
  app.add_option("--sym", c.symmetry, "Point group, for poses")->capture_default_str();
  if (parse_flags(app, arguments)) fmt::print("{}", tools::compare(c));
  return 0;
}

int regress_command(const Arguments& arguments) {
  tools::Regression r;
  r.program = std::filesystem::read_symlink("/proc/self/exe");
  CLI::App app(
      "Runs the cases of a suite, and checks each against its references. The status is 1 if any "
      "fails.",
      "verglas regress");
  app.add_option("SUITE", r.suite_path, "A STAR file with one block for each case")->required();
  app.add_option("--o", r.folder, "Folder for the runs, results.json and junit.xml")
      ->capture_default_str();
  app.add_option("--launcher", r.launcher,
                 "Words to put before each job, such as \"mpirun -np 3\"");
  app.add_option("--flags", r.extra_flags, "Words to put after each job, such as \"--gpu --j 4\"");
  app.add_option("--program", r.program, "The Verglas to test (this one)");
  app.add_option("--case", r.only_cases, "Run only these");
  app.add_flag("--accept", r.accepts, "Record the results as the new references");
  app.add_option("--references", r.references, "Folder of accepted references (SUITE.references)");
  return !parse_flags(app, arguments) || tools::regress(r) ? 0 : 1;
}

int report_command(const Arguments& arguments) {
  report::RunFiles run;
  std::string output;
  CLI::App app(
      "Writes a web page about a run of Verglas or RELION, with its figures, the rows of Table 1 "
      "and a "
      "methods paragraph. Run it in the project folder.",
      "verglas report");
  app.add_option("ROOT", run.root, "The run's --o, such as Refine3D/job019/run")->required();
  auto* mask = app.add_option("--mask", run.mask_path,
                              "Give the resolution under this mask (the run's solvent mask)");
  app.add_option("--post", run.sharpening_path, "Or show this post-processing, such as post.star")
      ->excludes(mask);
  app.add_option("--locres", run.local_resolution_path,
                 "Colour the map by this, such as local_locres.mrc");
  app.add_option("--o", output, "The page (ROOT_report.html)");
  if (!parse_flags(app, arguments)) return 0;
  if (output.empty()) output = run.root + "_report.html";
  report::write_report(output, run);
  fmt::print("Wrote {}\n", output);
  return 0;
}

}  // namespace verglas::cli
