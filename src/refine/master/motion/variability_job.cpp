// Probabilistic principal components of the map (Tipping and Bishop 1999; Tagare et al. 2015), by
// expectation and maximisation on a small grid.

#include <Eigen/Dense>
#include <filesystem>
#include <numeric>

#include "component_files.hpp"
#include "src/refine/checks/job_checks.hpp"
#include "src/refine/masks.hpp"
#include "src/refine/master/parts/start.hpp"
#include "src/refine/master/posed_particles.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/refine/motion_jobs.hpp"

namespace verglas::refine {
namespace {

Eigen::Map<Eigen::VectorXf> as_vector(Volume& map) {
  return {map.voxels.data(), std::ssize(map.voxels)};
}

/// The components, as they are learned from the particles of a job.
class Learner {
 public:
  Learner(PosedParticles& job, Volume mask, int components, double shell)
      : job_(job),
        mask_(std::move(mask)),
        count_(components),
        shell_(shell),
        mean_(Volume::zeros(mask_.box, mask_.pixel_angstrom)),
        maps_(Eigen::MatrixXf::Zero(std::ssize(mask_.voxels), components)),
        moves_(maps_) {}

  /// One pass. Gives the angle, in radians, by which the first component has turned.
  double step(expectation::ComponentSettings settings) {
    model::Model shared;
    shared.classes.push_back({mean_, {}});
    for (int k = 0; k < count_; ++k) shared.classes.push_back({component(k), {}});
    share_maps(job_.workers, {&shared, 1}, job_.nodes.map);
    PassPlan plan = job_.plan_pass(Halves::kNone, shells_for(shell_, mask_.box));
    plan.iteration = ++passes_;
    plan.sums.classes = count_ + 1;
    plan.components = settings;
    const Tasks tasks = job_.tasks_for(plan);
    const std::vector<HalfOutcome> outcome = pass_at_given_poses(job_.workers, job_.nodes, tasks);
    std::vector<maximization::Reconstruction> changes;
    if (settings.inserts)
      changes = gather_symmetrised(job_.workers, tasks, outcome).unfiltered_maps();
    job_.workers.reset();
    fit_ = outcome.front().evidence.fits;
    if (!settings.inserts) return 0;
    update_noise();
    return move(changes, settings.draws_amounts);
  }

  [[nodiscard]] static int shells_for(double shell, int box) {
    return std::min(box / 2, static_cast<int>(shell) + 2);
  }
  [[nodiscard]] const Volume& mean() const { return mean_; }
  [[nodiscard]] Volume component(int k) const {
    return {mask_.box, mask_.pixel_angstrom, {maps_.col(k).begin(), maps_.col(k).end()}};
  }

  /// Of the last pass, by row: a particle's amount of a component, or else its evidence for it.
  [[nodiscard]] std::vector<double> values(int k, bool wants_evidence) const {
    std::vector<double> by_row(fit_.particles.size());
    for (std::size_t i = 0; i < by_row.size(); ++i)
      by_row[fit_.particles[i].particle] =
          fit_.values[(2 * i + (wants_evidence ? 1 : 0)) * count_ + k];
    return by_row;
  }

 private:
  void update_noise() {
    std::vector<double> counts(job_.set.optics.size());
    for (const model::Particle& own : job_.set.particles) ++counts[own.optics_group];
    // As if each group had so many more particles, that agree with the last estimate.
    constexpr double kPriorParticles = 1e-3;
    for (std::size_t g = 0; g < fit_.residuals.size(); ++g) {
      for (std::size_t s = 0; s < fit_.residuals[g].size(); ++s)
        job_.models.front().noise[g][s] *=
            (fit_.residuals[g][s] + kPriorParticles) / (counts[g] + kPriorParticles);
      Spectrum& noise = job_.models.front().noise[g];
      noise[0] = noise[1];
    }
  }

  double move(std::vector<maximization::Reconstruction>& changes, bool is_start) {
    constexpr float kMomentum = 0.6F;
    as_vector(mean_) += as_vector(changes.front().map);
    Spectrum filter(mask_.box / 2 + 1);
    for (int s = 0; s < std::ssize(filter); ++s)
      filter[s] = fourier::taper(s, shell_ / 2, shell_ / 2 + 2);
    const Eigen::MatrixXf old = maps_;
    for (int k = 0; k < count_; ++k) {
      Volume& map = changes[k + 1].map;
      as_vector(map) += maps_.col(k);
      map = fourier::masked(fourier::weigh_shells(map, filter), mask_);
      maps_.col(k) = as_vector(map);
    }
    if (is_start) return kernels::kPi / 2;
    // Amounts have the same spread in all directions, so any turn among the components fits as
    // well. This one puts first those that the images show best.
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
        Eigen::Map<Eigen::MatrixXd>(fit_.overlaps.data(), count_, count_));
    const Eigen::MatrixXf turn = solver.eigenvectors().rowwise().reverse().cast<float>();
    // Momentum hastens only their turning towards what varies. Their sizes settle at once, and
    // would swing.
    maps_ += kMomentum * (moves_ - old * old.colPivHouseholderQr().solve(moves_));
    moves_ = (maps_ - old) * turn;
    maps_ *= turn;
    const Eigen::VectorXf first = old * turn.col(0);
    return std::acos(std::min(1.F, first.normalized().dot(maps_.col(0).normalized())));
  }

  PosedParticles& job_;
  Volume mask_;
  int count_;
  double shell_;
  int passes_ = 0;
  Volume mean_;
  Eigen::MatrixXf maps_;   ///< A column for each component.
  Eigen::MatrixXf moves_;  ///< Their last changes.
  model::BatchFit fit_;
};

/// That of the run whose particles these are, if its files lie beside them.
std::string symmetry_of_run(const std::string& particles_path) {
  const std::string path =
      particles_path.substr(0, particles_path.rfind("_data.star")) + "_sampling.star";
  if (!std::filesystem::exists(path)) return "c1";
  const io::StarFile file = io::read_star(path, 8192);
  const io::StarTable* general = file.find("sampling_general");
  return general != nullptr && general->find("rlnSymmetryGroup") != nullptr
             ? general->text("rlnSymmetryGroup")
             : "c1";
}

void settle_symmetry(std::string& symmetry, const Volume& mask) {
  if (geometry::PointGroup(symmetry).rotations().size() == 1) return;
  const bool is_shared = has_symmetry(mask, symmetry, {0, 0, 0});
  const std::string advice =
      fmt::format("To see how single subunits vary, run verglas expand --sym {} first.", symmetry);
  if (is_shared) return log_line(" The components have the symmetry {}. {}", symmetry, advice);
  warn("the mask does not have the symmetry {}, so the components have none. {}", symmetry, advice);
  symmetry = "c1";
}

/// With more voxels than the particles can pin down, their noise would drown what varies. Seven
/// across suited a thousand particles, in simulations of hinges and of missing domains.
double default_resolution(const Volume& mask, Index particles) {
  const double voxels = std::accumulate(mask.voxels.begin(), mask.voxels.end(), 0.0);
  const double across = std::clamp(0.7 * std::cbrt(particles), 5.0, 20.0);
  return std::cbrt(6 * voxels / kernels::kPi) * mask.pixel_angstrom / across;
}

/// How much the particles that were held out vary along a component. White noise gives 1.
double held_out_variance(const Learner& learner, int component, int stride) {
  const std::vector<double> evidence = learner.values(component, true);
  double squares = 0;
  for (std::size_t row = 0; row < evidence.size(); row += stride)
    squares += evidence[row] * evidence[row];
  return squares / static_cast<double>(ceil_div(std::ssize(evidence), Index{stride}));
}

report::Components learn(Learner& learner, const VariabilityChoices& choices, Index particles) {
  constexpr int kMostIterations = 12;
  constexpr double kSettledRadians = 0.05;
  constexpr double kSigmas = 3.5;
  // Chance is not known any better.
  constexpr double kLeastExcess = 0.15;
  // A fifth of the particles, or enough to tell that much.
  const int stride = static_cast<int>(std::max<Index>(5, particles / 4000));
  const int count = choices.components;
  // The first pass finds the mean, and the second the noise. The third measures the variance along
  // random maps, which wrong poses and junk raise above that of the noise.
  for (int i = 0; i < 3; ++i) learner.step({.draws_amounts = true, .held_out_stride = stride});
  double chance = 0;
  for (int k = 0; k < count; ++k) chance += held_out_variance(learner, k, stride) / count;
  for (int i = 1; i <= (choices.iterations > 0 ? choices.iterations : kMostIterations); ++i) {
    const double turned = learner.step({.held_out_stride = stride});
    if (choices.iterations == 0 && turned < kSettledRadians) break;
  }
  learner.step({});
  report::Components found;
  const Index held_out = ceil_div(particles, Index{stride});
  const double error = std::sqrt(2 * (1 + 1.0 / count) / static_cast<double>(held_out));
  for (int k = 0; k < count; ++k) {
    const double ratio = held_out_variance(learner, k, stride) / std::max(1.0, chance);
    report::Component& own = found.components.emplace_back();
    own.is_real = ratio - 1 > std::max(kLeastExcess, kSigmas * error);
    own.verdict = fmt::format(
        "{} the noise: {} particles that it was not learned from vary along it {:.2f} times as "
        "much as along a random map.",
        own.is_real ? "stands above" : "does not stand above", held_out, ratio);
  }
  learner.step({.inserts = false});
  for (int k = 0; k < count; ++k) {
    found.components[k].amounts = learner.values(k, false);
    found.components[k].map = learner.component(k);
  }
  const auto real = std::ranges::count(found.components, true, &report::Component::is_real);
  found.summary = real == 0 ? "Nothing stands above the noise: within this mask and resolution, "
                              "these particles show no variability."
                            : fmt::format("{} of the {} components stand{} above the noise.", real,
                                          choices.components, real == 1 ? "s" : "");
  return found;
}

}  // namespace

void run_variability(comm::Transport& transport, Settings settings,
                     const VariabilityChoices& choices) {
  constexpr Index kLeastParticles = 50;
  const std::string root = settings.files.output_root;
  model::ParticleSet set = PosedParticles::read(settings, {});
  require(
      std::ssize(set.particles) >= kLeastParticles,
      fmt::format("{} has only {} particles.", settings.files.particles_path, set.particles.size()),
      "give thousands; it takes that many to tell variability from noise.");
  const model::ImageGrid whole = set;
  const Volume mask = read_mask(choices.mask_path, whole);
  if (!choices.has_symmetry)
    settings.sampling.symmetry = symmetry_of_run(settings.files.particles_path);
  settle_symmetry(settings.sampling.symmetry, mask);
  const double resolution = std::clamp(choices.resolution_angstrom > 0
                                           ? choices.resolution_angstrom
                                           : default_resolution(mask, std::ssize(set.particles)),
                                       2 * whole.pixel_angstrom, whole.box_angstrom() / 4);
  const double shell = whole.box_angstrom() / resolution;
  log_line(" {} components of {} particles, to {:.1f} Angstroms", choices.components,
           set.particles.size(), resolution);
  // With room for what the mask's edge adds.
  model::shrink_grid(set, fourier::quick_box(2 * static_cast<int>(shell) + 8),
                     settings.images.use_ctf);
  Volume small_mask = fourier::resample(mask, set.box);
  for (float& voxel : small_mask.voxels) voxel = std::clamp(voxel, 0.F, 1.F);
  io::warn_of_replacing(root + "_data.star");

  JobShape shape = shape_of(settings, set, transport.size() - 1);
  shape.classes = choices.components + 1;
  shape.fits_components = true;
  PosedParticles job(transport, std::move(settings), std::move(set), shape);
  transport.set_phase("the search for components");
  Learner learner(job, std::move(small_mask), choices.components, shell);
  report::Components found = learn(learner, choices, std::ssize(job.set.particles));
  found.root = root;
  found.title = fmt::format("Variability to {:.1f} Å", resolution);

  io::write_volume(root + "_mean.mrc", fourier::resample(learner.mean(), whole.box));
  const int series_box = std::min(whole.box, 2 * job.set.box);
  Volume mean = fourier::resample(learner.mean(), series_box);
  for (int k = 0; k < choices.components; ++k) {
    const report::Component& own = found.components[k];
    io::write_volume(fmt::format("{}_component{:03}.mrc", root, k + 1),
                     fourier::resample(own.map, whole.box));
    Volume change = fourier::resample(own.map, series_box);
    write_series(root, k, series_amounts(own.amounts, choices.series_maps), [&](double amount) {
      Volume map = mean;
      as_vector(map) += static_cast<float>(amount) * as_vector(change);
      return map;
    });
  }
  write_components(job.set, found);
}

}  // namespace verglas::refine
