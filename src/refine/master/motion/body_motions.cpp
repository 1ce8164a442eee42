// The principal components of the bodies' poses (Nakane et al. 2018).

#include <fmt/format.h>

#include <Eigen/Dense>
#include <filesystem>

#include "component_files.hpp"
#include "src/refine/checks/job_checks.hpp"
#include "src/refine/masks.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/bodies.hpp"
#include "verglas/model/model_files.hpp"
#include "verglas/refine/motion_jobs.hpp"

namespace verglas::refine {
namespace {

using geometry::Direction;

/// Of one body: its three angles less their starting values, and its move in the map, in voxels.
constexpr Index kNumbers = 6;
using Motion = Eigen::Vector<double, kNumbers>;

/// Calls `visit(index, place)` for each voxel that the moved body may reach, with the place in its
/// own map that comes to lie there.
template <typename Visit>
void for_each_moved(const model::Body& body, const Motion& motion, Visit&& visit) {
  const geometry::Rotation turn = body.turn({motion[0], 90 + motion[1], motion[2]});
  const model::Region& region = body.region;
  const Direction centre = region.centre + Direction{motion[3], motion[4], motion[5]};
  const double reach = region.reach_angstrom / region.mask.pixel_angstrom + 3;
  region.mask.for_each_voxel([&](const float& voxel, int x, int y, int z) {
    const Direction place{x - centre.x, y - centre.y, z - centre.z};
    if (geometry::dot(place, place) > reach * reach) return;
    const Direction source = place * turn + region.centre;
    visit(&voxel - region.mask.voxels.data(), fourier::Offset{source.x, source.y, source.z});
  });
}

/// The bodies, and their masked maps.
struct Assembly {
  /// How much the map changes as each number of each body grows by 1.
  [[nodiscard]] Eigen::VectorXd weights() const {
    Eigen::VectorXd all(kNumbers * std::ssize(bodies));
    for (Index b = 0; b < std::ssize(bodies); ++b) {
      for (Index number = 0; number < 4; ++number) {
        double squares = 0;
        for_each_moved(bodies[b], Motion::Unit(number), [&](Index i, const fourier::Offset& from) {
          squares += std::pow(fourier::value_at(maps[b], from) - maps[b].voxels[i], 2);
        });
        // One weight for all three moves keeps their direction.
        all.segment(kNumbers * b + number, number < 3 ? 1 : 3)
            .setConstant(std::sqrt(squares) + 1e-12);
      }
    }
    return all;
  }

  [[nodiscard]] Volume moved(const Eigen::VectorXd& motions) const {
    Volume sum = Volume::zeros(maps.front().box, maps.front().pixel_angstrom);
    std::vector<float> masks(sum.voxels.size());
    for (Index b = 0; b < std::ssize(bodies); ++b) {
      for_each_moved(bodies[b], motions.segment<kNumbers>(kNumbers * b),
                     [&](Index i, const fourier::Offset& from) {
                       sum.voxels[i] += fourier::value_at(maps[b], from);
                       masks[i] += fourier::value_at(bodies[b].region.mask, from);
                     });
    }
    for (std::size_t i = 0; i < masks.size(); ++i) sum.voxels[i] /= std::max(1.F, masks[i]);
    return sum;
  }

  std::vector<model::Body> bodies;
  std::vector<Volume> maps;
};

/// A row for each particle.
Eigen::MatrixXd motions_of(const model::ParticleSet& set) {
  Eigen::MatrixXd motions(set.particles.size(),
                          kNumbers * std::ssize(set.particles.front().bodies));
  for (Index row = 0; row < motions.rows(); ++row) {
    const model::Particle& particle = set.particles[row];
    for (Index b = 0; b < std::ssize(particle.bodies); ++b) {
      const auto& [angles, x, y, z] = particle.bodies[b];
      const Direction move = scaled(Direction{x, y, z}, -1 / set.pixel_angstrom) *
                             geometry::to_rotation(particle.pose.angles);
      motions.row(row).segment<kNumbers>(kNumbers * b) << std::remainder(angles.rot, 360),
          angles.tilt - 90, std::remainder(angles.psi, 360), move.x, move.y, move.z;
    }
  }
  return motions;
}

Assembly read_assembly(BodyMotionChoices choices, const model::ParticleSet& set) {
  const std::string stem =
      choices.particles_path.substr(0, choices.particles_path.rfind("_data.star"));
  if (choices.model_path.empty())
    choices.model_path =
        stem +
        (std::filesystem::exists(stem + "_half1_model.star") ? "_half1_model.star" : "_model.star");
  if (choices.bodies_path.empty())
    choices.bodies_path = io::read_star(stem + "_optimiser.star")
                              .require("optimiser_general")
                              .text("rlnBodyStarFile");
  const model::Model model = model::read_model(choices.model_path, set).first;
  Assembly assembly{
      model::read_bodies(choices.bodies_path,
                         [&](const std::string& path) { return read_mask(path, set); }),
      {}};
  require(model.has_bodies && model.classes.size() == assembly.bodies.size() &&
              set.particles.front().bodies.size() == assembly.bodies.size(),
          fmt::format("{}, {} and {} do not have the same bodies.", choices.particles_path,
                      choices.model_path, choices.bodies_path),
          "give the files of one multi-body run.");
  for (std::size_t b = 0; b < assembly.bodies.size(); ++b)
    assembly.maps.push_back(fourier::masked(model.classes[b].map, assembly.bodies[b].region.mask));
  return assembly;
}

std::string format_rows(const std::string& header, const Eigen::MatrixXd& rows,
                        const std::function<std::string(Index)>& name) {
  std::string text = header;
  for (Index row = 0; row < rows.rows(); ++row)
    text += fmt::format("{}{:12.6f}\n", name(row),
                        fmt::join(rows.row(row).begin(), rows.row(row).end(), " "));
  return text;
}

void write_numbers(const std::string& root, const Eigen::VectorXd& weights,
                   const Eigen::MatrixXd& vectors) {
  const Index bodies = weights.size() / kNumbers;
  std::string header;
  for (Index b = 1; b <= bodies; ++b)
    header +=
        fmt::format(" rot-body-{0} tilt-body-{0} psi-body-{0} x-body-{0} y-body-{0} z-body-{0}", b);
  io::replace_file(root + "_eigenvectors.dat",
                   {format_rows(header + "\n", vectors.transpose(), [](Index) { return ""; })});
  io::replace_file(root + "_pca_weights.dat",
                   {format_rows("body rot tilt psi offset\n",
                                weights.reshaped(kNumbers, bodies).topRows(4).transpose(),
                                [](Index b) { return fmt::format("{:4} ", b + 1); })});
}

void write_selection(const BodyMotionChoices& choices, const model::ParticleSet& set,
                     const Eigen::MatrixXd& scores) {
  require(choices.selected_component <= scores.cols(),
          fmt::format("--select_eigenvalue {}: there are only {} components.",
                      choices.selected_component, scores.cols()),
          "give the number of one, from 1.");
  std::vector<Index> rows;
  for (Index row = 0; row < scores.rows(); ++row) {
    const double score = scores(row, choices.selected_component - 1);
    if (score > choices.least_score && score < choices.most_score) rows.push_back(row);
  }
  const auto limit = [](const char* word, double value) {
    return std::isfinite(value) ? fmt::format("_{}{}", word, std::lround(value)) : "";
  };
  const std::string path =
      fmt::format("{}_eval{:03}_select{}{}.star", choices.root, choices.selected_component,
                  limit("min", choices.least_score), limit("max", choices.most_score));
  io::StarTable table = set.particle_table;
  table.reorder(rows);
  io::write_star(path, {set.optics_table, table});
  log_line(" Wrote {} particles to {}", rows.size(), path);
}

/// For the log and the report: the body that the component moves the most, and how.
std::string describe(const Eigen::VectorXd& motions, const Eigen::VectorXd& vector, double share,
                     double pixel_angstrom) {
  Index body = 0;
  vector.reshaped(kNumbers, Eigen::AutoSize).colwise().norm().maxCoeff(&body);
  return fmt::format(
      "explains {:.1f}% of the variance. One standard deviation of it turns body {} by {:.1f} "
      "degrees, and moves it by {:.1f} A.",
      100 * share, body + 1, motions.segment<3>(kNumbers * body).norm(),
      motions.segment<3>(kNumbers * body + 3).norm() * pixel_angstrom);
}

}  // namespace

bool has_body_poses(const std::string& particles_path) {
  return !model::read_particles(particles_path, false, {.with_bodies = true})
              .particles.front()
              .bodies.empty();
}

void analyse_body_motions(const BodyMotionChoices& choices) {
  model::ParticleSet set =
      model::read_particles(choices.particles_path, false, {.with_bodies = true});
  const Assembly assembly = read_assembly(choices, set);
  const Eigen::VectorXd weights = assembly.weights();
  Eigen::MatrixXd motions = motions_of(set) * weights.asDiagonal();
  const Eigen::VectorXd mean = motions.colwise().mean();
  motions.rowwise() -= mean.transpose();
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(motions.transpose() * motions /
                                                              motions.rows());
  const Eigen::VectorXd variances = solver.eigenvalues().reverse().cwiseMax(1e-30);
  const Eigen::MatrixXd vectors = solver.eigenvectors().rowwise().reverse();
  const Eigen::MatrixXd scores = motions * vectors;
  write_numbers(choices.root, weights, vectors);
  if (choices.lists_scores) {
    io::replace_file(choices.root + "_projections_along_eigenvectors_all_particles.txt",
                     {format_rows("", scores, [&](Index row) {
                       return set.particle_table.text("rlnImageName", row) + " ";
                     })});
  }

  Index count = std::clamp<Index>(choices.components, 1, variances.size());
  while (choices.components <= 0 && count < variances.size() &&
         variances.head(count).sum() < choices.explained_share * variances.sum())
    ++count;
  report::Components found{.root = choices.root, .title = "Motions of the bodies"};
  found.summary = fmt::format(
      "These explain {:.1f}% of the variance of the poses, which includes the errors of their "
      "alignment.",
      100 * variances.head(count).sum() / variances.sum());
  for (int k = 0; k < count; ++k) {
    const auto map_at = [&](double score) {
      return assembly.moved((mean + score * vectors.col(k)).cwiseQuotient(weights));
    };
    const double sigma = std::sqrt(variances[k]);
    report::Component& own = found.components.emplace_back();
    own.amounts.assign(scores.col(k).begin(), scores.col(k).end());
    own.verdict = describe((sigma * vectors.col(k)).cwiseQuotient(weights), vectors.col(k),
                           variances[k] / variances.sum(), set.pixel_angstrom);
    own.map = map_at(sigma);
    const Volume opposite = map_at(-sigma);
    for (std::size_t i = 0; i < opposite.voxels.size(); ++i)
      own.map.voxels[i] = (own.map.voxels[i] - opposite.voxels[i]) / 2;
    if (!choices.makes_maps) continue;
    io::write_volume(fmt::format("{}_component{:03}.mrc", choices.root, k + 1), own.map);
    write_series(choices.root, k, series_amounts(own.amounts, choices.series_maps), map_at);
  }
  write_components(set, found);
  if (choices.selected_component > 0) write_selection(choices, set, scores);
}

}  // namespace verglas::refine
