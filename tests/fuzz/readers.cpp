// libFuzzer's entry point for the reader that VERGLAS_FUZZ names. It writes files in the working
// directory. Any exception but Error is a finding.

#include <cstdlib>
#include <string_view>

#include "verglas/fourier/maps.hpp"
#include "verglas/io/atomic_model.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/bodies.hpp"
#include "verglas/model/filaments.hpp"
#include "verglas/model/tilt_series.hpp"
#include "verglas/refine/checkpoint.hpp"
#include "verglas/report/report.hpp"

namespace verglas {
namespace {

void read_as_star(std::string_view bytes) {
  io::replace_file("input.star", {bytes});
  model::ParticleSet set = model::read_particles("input.star", true);
  model::split_into_halves(set, 1);
  // What is written must be read again.
  const std::string text = io::format_star(set.particle_table);
  try {
    VERGLAS_ASSERT(io::parse_star(text, "again").tables.front().rows() ==
                   set.particle_table.rows());
  } catch (const Error&) {
    std::abort();
  }
}

void read_as_mrc(std::string_view bytes) {
  io::replace_file("input.mrc", {bytes});
  std::ignore = io::read_volume(bytes.size() % 3 == 0 ? "1@input.mrc" : "input.mrc");
  const io::MrcReader stack("input.mrc");
  std::vector<float> image(Index{stack.width()} * stack.height());
  stack.read(stack.sections() - 1, image);
}

/// The input has a form feed after each.
void write_files(std::string_view bytes, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const std::size_t end = std::min(bytes.find('\f'), bytes.size());
    io::replace_file(name, {bytes.substr(0, end)});
    bytes.remove_prefix(std::min(end + 1, bytes.size()));
  }
}

/// The maps are there already.
void read_as_checkpoint(std::string_view bytes) {
  write_files(bytes, {"run_it001_optimiser.star", "run_it001_sampling.star", "run_it001_model.star",
                      "run_it001_data.star"});
  std::ignore = refine::read_checkpoint("run_it001_optimiser.star").sampling.shifts();
  refine::warn_of_edits("run_it001_optimiser.star");
}

void read_as_model(std::string_view bytes) {
  const char* name = bytes.starts_with("data_") ? "input.cif" : "input.pdb";
  io::replace_file(name, {bytes});
  std::ignore = io::read_atoms(name);
}

void read_as_bodies(std::string_view bytes) {
  io::replace_file("bodies.star", {bytes});
  const std::vector<model::Body> bodies =
      model::read_bodies("bodies.star", [](const std::string& name) {
        return fourier::shifted(fourier::spherical_mask(12, 5, 2, 1),
                                {static_cast<double>(name.size() % 5), 0, 0});
      });
  std::ignore = model::format_bodies(bodies);
  std::ignore = model::masks_beside(bodies, 0);
}

void read_as_tilts(std::string_view bytes) {
  write_files(bytes, {"input.star", "input_tomograms.star"});
  model::check_stacks(
      model::read_particles("input.star", true, {.tomograms_path = "input_tomograms.star"}));
}

void read_as_filaments(std::string_view bytes) {
  io::replace_file("input.star", {bytes});
  model::ParticleSet set = model::read_particles("input.star", true);
  model::start_from_priors(set, false);
  model::split_filaments_into_halves(set, 1);
  model::check_filaments_for_smoothing(set);
  model::Model model;
  model.classes.emplace_back().screw = {30, 20};
  for (model::Particle& own : set.particles) own.class_index = 0;
  model::smooth_priors(set, model, {100, 10, false});
  std::ignore = model::compare_neighbours(set, model, 1);
}

/// The rest of the run is there already.
void read_as_results(std::string_view bytes) {
  write_files(bytes, {"post.star", "run_run.json"});
  report::write_report("page.html",
                       report::RunFiles{.root = "run", .sharpening_path = "post.star"});
}

}  // namespace
}  // namespace verglas

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::string_view reader = std::getenv("VERGLAS_FUZZ");
  try {
    if (reader == "star" || reader == "cryosparc") verglas::read_as_star({data, size});
    if (reader == "mrc") verglas::read_as_mrc({data, size});
    if (reader == "checkpoint") verglas::read_as_checkpoint({data, size});
    if (reader == "model") verglas::read_as_model({data, size});
    if (reader == "bodies") verglas::read_as_bodies({data, size});
    if (reader == "tilts") verglas::read_as_tilts({data, size});
    if (reader == "filaments") verglas::read_as_filaments({data, size});
    if (reader == "results") verglas::read_as_results({data, size});
  } catch (const verglas::Error&) {  // NOLINT(bugprone-empty-catch)
    // A refusal is the right answer to most inputs.
  }
  return 0;
}
