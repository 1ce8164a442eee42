// select, mask and align_symmetry.

#include "tool_flags.hpp"
#include "verglas/tools/mask.hpp"
#include "verglas/tools/select.hpp"
#include "verglas/tools/symmetry.hpp"

namespace verglas::cli {

int select_command(const Arguments& arguments) {
  tools::Selection s;
  CLI::App app(
      "Keeps the particles that pass all that you ask for, as in\n\n  verglas select --i "
      "run_it025_optimiser.star --min_score 0.6 --o good.star",
      "verglas select");
  app.add_option("--i", s.input_path, "Particles, or the _optimiser.star of a run")->required();
  app.add_option("--o", s.output_path, "The STAR file to write")->required();
  auto* tests = app.add_option_group("What to keep")->require_option(1, 0);
  tests->add_option("--class", s.classes, "These classes, as in 1,4,7")
      ->delimiter(',')
      ->check(CLI::PositiveNumber);
  tests
      ->add_option("--min_score", s.least_class_score,
                   "The classes with this share of the best one's detail; 0.6 suits 2D classes")
      ->check(CLI::Range(0.001, 1.0));
  auto* label = tests->add_option("--select", s.label,
                                  "The rows where this column is from --minval to --maxval");
  tests->add_option("--min_weight", s.least_weight, "The rows with at least this rlnImageWeight")
      ->check(CLI::Range(0.001, 1.0));
  auto* apart = tests
                    ->add_option("--remove_duplicates", s.duplicate_angstrom,
                                 "Only the first of picks that lie within so many A")
                    ->check(CLI::PositiveNumber);
  app.add_option("--minval", s.least, "The least value for --select")->needs(label);
  app.add_option("--maxval", s.most, "The greatest")->needs(label);
  app.add_option("--image_angpix", s.micrograph_pixel_angstrom,
                 "Pixel size of the coordinates in A (the micrographs')")
      ->needs(apart);
  return run_tool(app, arguments, [&] { tools::select_particles(s); });
}

int mask_command(const Arguments& arguments) {
  tools::MaskRecipe m;
  bool is_shell = false;
  CLI::App app(
      "Makes a soft mask, with the flags of relion_mask_create, as in\n\n  verglas mask --i "
      "map.mrc --lowpass 15 --ini_threshold 0.02 --extend_inimask 3 --width_soft_edge 6",
      "verglas mask");
  app.option_defaults()->always_capture_default();
  auto* map = app.add_option("--i", m.map_path, "The map");
  app.add_option("--o", m.output_path, "The mask");
  app.add_option("--angpix", m.pixel_angstrom, "Pixel size in A (the header's)");
  auto* model = app.add_option("--model", m.model_path,
                               "Mask the atoms of this PDB or mmCIF file, on the map's grid")
                    ->needs(map);
  app.add_option("--chains", m.chains, "Only these chains, as in A,B")
      ->delimiter(',')
      ->needs(model);
  app.add_option("--atom_radius", m.atom_radius_angstrom, "Around each atom, in A")
      ->check(CLI::Range(0.0, 100.0))
      ->needs(model);
  app.add_option("--lowpass", m.low_pass_angstrom, "First filter the map to this resolution in A")
      ->excludes(model);
  app.add_option("--ini_threshold", m.threshold, "The contour");
  app.add_option("--extend_inimask", m.extension,
                 "Widen it by so many pixels, or shrink it if negative")
      ->check(CLI::Range(-1000.0, 1000.0));
  app.add_option("--width_soft_edge", m.edge, "Pixels of the soft edge")
      ->check(CLI::Range(0.0, 1000.0));
  app.add_flag("--invert", m.inverts, "Give 1 minus the mask");
  auto* others =
      app.add_option_group("With a second map, at the same contour")->require_option(0, 1);
  for (const auto& [flag, help] : {std::pair<std::string, const char*>{"--and", "What is in both"},
                                   {"--or", "What is in either"},
                                   {"--and_not", "What is in the first alone"},
                                   {"--or_not", "What is in the first, or outside the second"}}) {
    others
        ->add_option_function<std::string>(
            flag,
            [&m, name = flag](const std::string& path) {
              m.other = {path, name.starts_with("--or"), name.ends_with("_not")};
            },
            help)
        ->needs(map);
  }
  app.add_flag("--helix", m.is_helical, "Keep only the central part along z")->needs(map);
  app.add_option("--z_percentage", m.central_share, "That part, as a share of the box")
      ->check(CLI::Range(0.1, 0.9));
  auto* shell =
      app.add_flag("--denovo", is_shell, "Make a sphere or a shell, from no map")->excludes(map);
  shell->needs(
      app.add_option("--box_size", m.box, "Its box")->check(CLI::Range(2, 2048))->needs(shell));
  app.add_option("--inner_radius", m.inner_radius, "In pixels")->needs(shell);
  app.add_option("--outer_radius", m.outer_radius, "In pixels")->needs(shell);
  for (int axis = 0; axis < 3; ++axis)
    app.add_option(fmt::format("--center_{}", "xyz"[axis]), m.centre.at(axis),
                   "In pixels from the centre of the box")
        ->needs(shell);
  app.add_option("--j")->description("Accepted");
  return run_tool(app, arguments, [&] {
    if (m.map_path.empty() && !is_shell)
      throw Error("--i is missing.", "give a map, or --denovo for a sphere.");
    tools::write_mask(m);
  });
}

int align_symmetry_command(const Arguments& arguments) {
  tools::SymmetryAlignment a;
  CLI::App app(
      "Turns a map onto the axes of its point group, with the flags of relion_align_symmetry, as "
      "in\n\n  verglas align_symmetry --i map.mrc --sym D2 --apply_sym --o aligned.mrc",
      "verglas align_symmetry");
  app.option_defaults()->always_capture_default();
  app.add_option("--i", a.input_path, "The map, or a _model.star")->required();
  app.add_option("--o", a.output_path, "The aligned map");
  app.add_option("--sym", a.symmetry, "The point group");
  app.add_flag("--apply_sym", a.imposes, "Also average the map over the group");
  app.add_flag("--flip_hand", a.flips_hand, "Also mirror the map, and the poses with it");
  auto* particles =
      app.add_option("--particles", a.particles_path, "Particles whose poses go with the map");
  particles->needs(app.add_option("--o_particles", a.particles_output_path,
                                  "Where to write those, with their new poses")
                       ->needs(particles));
  auto* largest =
      app.add_flag("--select_largest_class", a.takes_largest_class,
                   "Of a _model.star, take the largest class and not the most symmetric");
  app.add_flag("--select_highest_resol", a.takes_finest_class,
               "Or the one with the best resolution")
      ->excludes(largest);
  app.add_flag("--keep_centre", a.keeps_centre, "Turn the map, but do not move it");
  app.add_flag("--only_rot", a.only_about_z, "Turn it only about z");
  app.add_option("--angpix", a.pixel_angstrom, "Pixel size in A (the header's)");
  for (const char* flag : {"--box_size", "--nr_uniform", "--maxres", "--local_search_range",
                           "--local_search_step", "--pad", "--r_min_nn", "--verb"})
    app.add_option(flag)->description(
        "Accepted; the search covers all turns, and sets its own steps");
  return run_tool(app, arguments, [&] { tools::align_symmetry(a); });
}

}  // namespace verglas::cli
