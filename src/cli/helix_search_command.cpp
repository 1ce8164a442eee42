#include "tool_flags.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/report/helix.hpp"

namespace verglas::cli {
namespace {

struct HelixSearch {
  std::string map_path;
  std::string root = "helix_search";
  double pixel_angstrom = 0;
  model::Tube tube;
  model::ScrewRange range{{-180, 0}, {180, 0}};
};

void search(HelixSearch job) {
  Volume map = io::read_volume(job.map_path);
  if (job.pixel_angstrom > 0) map.pixel_angstrom = job.pixel_angstrom;
  if (map.is_planar() || map.box < 16 || map.pixel_angstrom <= 0)
    throw Error(fmt::format("{} is not a 3D map with a pixel size.", job.map_path),
                "give a map, with --angpix if its header has none.");
  const double box_angstrom = map.box * map.pixel_angstrom;
  if (job.tube.outer_angstrom <= 0) job.tube.outer_angstrom = 0.8 * box_angstrom;
  if (job.tube.outer_angstrom > box_angstrom ||
      job.tube.inner_angstrom + 4 * map.pixel_angstrom > job.tube.outer_angstrom) {
    throw Error(
        fmt::format("the tube is wider than the box of {:g} A, or has no wall.", box_angstrom),
        "give both diameters in A.");
  }
  const model::ScrewScorer scorer(map, job.tube);
  auto& [least, most, steps] = job.range;
  if (least.rise_angstrom <= 0) least.rise_angstrom = scorer.widest_range().least.rise_angstrom;
  if (most.rise_angstrom <= 0) most.rise_angstrom = scorer.widest_range().most.rise_angstrom;
  const double longest = job.tube.central_share * box_angstrom / 2;
  if (least.twist_degrees >= most.twist_degrees || least.rise_angstrom >= most.rise_angstrom ||
      most.rise_angstrom > std::max(longest, scorer.widest_range().most.rise_angstrom)) {
    throw Error(fmt::format("the range of twists or rises is empty, or the central part is too "
                            "short for a rise of {:g} A.",
                            most.rise_angstrom),
                fmt::format("give each minimum below its maximum, and rises up to {:.1f} A; or "
                            "raise --z_percentage.",
                            longest));
  }
  const model::ScrewLandscape found = scorer.survey(job.range);

  io::StarTable table{"candidates"};
  const auto put = io::column_writer(table, found.candidates);
  put("rlnHelicalTwist", [](const model::ScoredScrew& own) { return own.screw.twist_degrees; });
  put("rlnHelicalRise", [](const model::ScoredScrew& own) { return own.screw.rise_angstrom; });
  put("vglHelicalScore", [](const model::ScoredScrew& own) { return own.score; });
  io::write_star(job.root + ".star", {table});
  report::write_report(job.root + "_report.html", job.map_path, map, found);
  log_line("Twist (degrees)  Rise (A)  Score");
  for (const auto& [screw, score] : found.candidates)
    log_line("{:15.3f} {:9.3f} {:6.2f}", screw.twist_degrees, screw.rise_angstrom, score);
  if (found.fold > 1) log_line("The map also seems to have the symmetry C{}.", found.fold);
  log_line(
      "A mirrored map has the opposite twist and fits the images as well, so check the hand by "
      "other means.\n"
      "{}_report.html shows the whole landscape.",
      job.root);
  for (const std::string& doubt : found.doubts()) warn("{}", doubt);
}

}  // namespace

int helix_search_command(const Arguments& arguments) {
  HelixSearch job;
  CLI::App app(
      "Finds the twist and rise of a helical map, whose axis is z, with no starting values.",
      "verglas helix_search");
  app.option_defaults()->always_capture_default();
  app.add_option("--i", job.map_path, "The map, best without helical symmetry imposed")->required();
  app.add_option("--o", job.root, "Start of the output files' names");
  app.add_option("--angpix", job.pixel_angstrom, "Pixel size in A (the header's)")
      ->check(CLI::Range(0.0, 1000.0));
  app.add_option("--cyl_outer_diameter,--helical_outer_diameter", job.tube.outer_angstrom,
                 "Width of the filament in A (80% of the box)");
  app.add_option("--cyl_inner_diameter,--helical_inner_diameter", job.tube.inner_angstrom,
                 "Width of its empty core in A");
  app.add_option("--z_percentage,--helical_z_percentage", job.tube.central_share,
                 "The central part to use, as a share of the box")
      ->check(CLI::Range(0.05, 0.95));
  app.add_option("--twist_min", job.range.least.twist_degrees, "The least twist in degrees")
      ->check(CLI::Range(-360.0, 360.0));
  app.add_option("--twist_max", job.range.most.twist_degrees, "The most")
      ->check(CLI::Range(-360.0, 360.0));
  app.add_option("--rise_min", job.range.least.rise_angstrom, "The least rise in A (one pixel)")
      ->check(CLI::Range(0.1, 1e4));
  app.add_option("--rise_max", job.range.most.rise_angstrom,
                 "The most (a third of the central part)")
      ->check(CLI::Range(0.1, 1e4));
  return run_tool(app, arguments, [&] { search(job); });
}

}  // namespace verglas::cli
