#include <algorithm>
#include <numeric>

#include "steps.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/geometry/point_group.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/model/image_check.hpp"
#include "verglas/tools/select.hpp"

namespace verglas::workflow {
namespace {

std::vector<Index> random_rows(Index all, Index wanted, int seed) {
  Random random{seed};
  std::vector<Index> rows;
  for (Index row = 0; row < all; ++row) {
    if (random.below(all - row) < wanted - std::ssize(rows)) rows.push_back(row);
  }
  return rows;
}

/// Binning has taken out much of the noise, and the jobs expect a deviation of 1.
void normalise_rim(Volume& image) {
  double count = 0;
  double sum = 0;
  double squares = 0;
  image.for_each_voxel([&](double pixel, int x, int y, int /*z*/) {
    if (std::hypot(x, y) < 0.4 * image.box) return;
    ++count;
    sum += pixel;
    squares += pixel * pixel;
  });
  const double deviation = std::sqrt(std::max(1e-30, squares / count - std::pow(sum / count, 2)));
  for (float& pixel : image.voxels) pixel = static_cast<float>((pixel - sum / count) / deviation);
}

}  // namespace

void write_rows(const std::string& path, model::ParticleSet set, std::span<const Index> rows) {
  set.particle_table.reorder(rows);
  io::FileSet files;
  model::write_tables(files, path, set);
  files.publish();
}

double shape_angstrom(const Request& request) {
  const auto copies =
      static_cast<double>(geometry::PointGroup(request.symmetry).rotations().size());
  return request.diameter_angstrom / (10 * std::pow(copies, 1.0 / 6));
}

std::string wide_shifts(const Request& request, const model::ImageGrid& grid) {
  const double range = request.diameter_angstrom / 9 / grid.pixel_angstrom;
  return fmt::format("--offset_range {:.3f} --offset_step {:.3f}", range, range / 2.01);
}

Sample take_sample(Chain& chain, model::ParticleSet picks) {
  constexpr Index kMostParticles = 20000;
  constexpr double kPixelsPerWave = 3;
  log_line(" Taking a sample of the picks, as small images");
  const Request& request = chain.request();
  const Index all = std::ssize(picks.particles);
  const auto small_box = [&](const model::OpticsGroup& group) {
    const double wanted =
        kPixelsPerWave * group.box * group.pixel_angstrom / shape_angstrom(request);
    return std::min(group.box, fourier::quick_box(static_cast<int>(wanted)));
  };
  const auto stack_of = [&](std::size_t group) {
    return chain.path(fmt::format("1_sample/group{}.mrcs", group + 1));
  };
  Sample sample{chain.path("1_sample/particles.star"), {}, 0};
  chain.run_tool("1_sample", {}, [&] {
    std::vector<std::vector<float>> stacks(picks.optics.size());
    std::vector<std::string> names(all);
    std::vector<Index> rows;
    for (const Index row : random_rows(all, kMostParticles, request.seed)) {
      const model::Particle& particle = picks.particles[row];
      const int box = small_box(picks.optics[particle.optics_group]);
      Volume image = Volume::zeros(picks.optics[particle.optics_group].box, 1, true);
      io::MrcReader(picks.stacks[particle.location.stack])
          .read(particle.location.image, image.voxels);
      // The refinement lists those.
      if (!model::fault_of(model::check_and_mend(image.voxels, image.box)).empty()) continue;
      image = fourier::resample(image, box);
      normalise_rim(image);
      std::vector<float>& stack = stacks[particle.optics_group];
      stack.insert(stack.end(), image.voxels.begin(), image.voxels.end());
      names[row] = fmt::format("{:06}@{}", stack.size() / image.voxels.size(),
                               stack_of(particle.optics_group));
      rows.push_back(row);
    }
    const auto small_pixel = [&](const model::OpticsGroup& group) {
      return group.pixel_angstrom * group.box / small_box(group);
    };
    for (std::size_t g = 0; g < stacks.size(); ++g) {
      const model::OpticsGroup& group = picks.optics[g];
      if (stacks[g].empty()) continue;
      io::write_stack(stack_of(g), stacks[g], small_box(group), small_pixel(group));
      if (sample.grid.box == 0) sample.grid = {small_box(group), small_pixel(group)};
    }
    const auto put = io::column_writer(picks.optics_table, picks.optics);
    put("rlnImageSize", small_box);
    put("rlnImagePixelSize", small_pixel);
    picks.particle_table.put_column("rlnImageName", all, [&](Index row) { return names[row]; });
    for (const char* label :
         {"rlnOriginX", "rlnOriginY", "rlnNormCorrection", "rlnRandomSubset", "rlnImageWeight"})
      picks.particle_table.erase(label);
    sample.particles = std::ssize(rows);
    write_rows(sample.path, std::move(picks), rows);
  });
  constexpr Index kFewestParticles = 100;
  if (sample.particles < kFewestParticles) {
    throw Error(fmt::format("{} has {} usable picks, and a starting map needs at least {}.",
                            request.picks_path, sample.particles, kFewestParticles),
                "pick more particles, or give a map with --ref.");
  }
  chain.decide({"The sample", fmt::format("The early steps use {} of the {} picks, at {:.1f} Å per "
                                          "pixel, which is enough to see their shape.",
                                          sample.particles, all, sample.grid.pixel_angstrom)});
  return sample;
}

std::string clean_sample(Chain& chain, const Sample& sample) {
  constexpr double kGoodScore = 0.6;
  constexpr double kLeastShare = 0.4;
  log_line(" Sorting the sample into 2D classes");
  const std::string stem =
      chain.refine(
          "2_classes",
          words_of(fmt::format("--K {} --iter 15 --tau2_fudge 2 --center_classes --psi_step 12 "
                               "--norm --scale --strict_highres_exp {:.1f} {} --i",
                               std::clamp<Index>(sample.particles / 60, 8, 100),
                               shape_angstrom(chain.request()) / 1.4,
                               wide_shifts(chain.request(), sample.grid)),
                   {sample.path})) +
      "_it015";
  tools::Selection selection{stem + "_optimiser.star", chain.path("3_select/particles.star")};
  report::Decision decision{"Cleaning", ""};
  double share = 0;
  Words classes;
  for (tools::RankedClass& own : tools::rank_classes(stem + "_model.star")) {
    const bool is_kept = own.score >= kGoodScore || share < kLeastShare;
    if (is_kept) {
      share += own.share;
      selection.classes.push_back(own.number);
      classes.push_back(std::to_string(own.number));
    }
    decision.pictures.push_back(
        {std::move(own.map), fmt::format("Class {}, {}\nScore {:.2f}, {:.0f} picks", own.number,
                                         is_kept ? "kept" : "left out", own.score,
                                         own.share * static_cast<double>(sample.particles))});
  }
  classes.insert(classes.begin(),
                 {"select", "--i", selection.input_path, "--o", selection.output_path, "--class"});
  Index kept = 0;
  chain.run_tool("3_select", classes, [&] { kept = tools::select_particles(selection); });
  decision.reason = fmt::format(
      "The starting map is made from the {} picks in the {} classes that hold the most detail. The "
      "refinement looks at all picks again.",
      kept, selection.classes.size());
  chain.decide(std::move(decision));
  return selection.output_path;
}

}  // namespace verglas::workflow
