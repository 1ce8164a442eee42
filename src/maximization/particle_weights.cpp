// Junk has less of the predicted signal than a sound particle, and often other signal in its place.
// No single score separates the two, but they form two clouds in the space of several. A mixture of
// two Student's t distributions is fitted to those, and a weight is a posterior probability. The
// constants were set on six simulated sets with junk and five without, of three molecules.
#include "verglas/maximization/particle_weights.hpp"

#include <Eigen/Dense>
#include <algorithm>
#include <cmath>
#include <numeric>

namespace verglas::maximization {
namespace {

constexpr double kLeastWeight = 0.01;
constexpr Index kLeastParticles = 50;
constexpr Index kMostFittedParticles = 20000;
constexpr int kRounds = 40;
constexpr double kDegreesOfFreedom = 8;
/// The mixture starts with so many of the particles, the worst, as junk.
constexpr double kFirstJunkShare = 0.3;
/// Of the detail of sound particles. With more, one population would be cut in two.
constexpr double kMostDetailOfJunk = 0.7;
/// Clean particles yield a small cloud of "junk" too, from their own tail. So the odds of junk are
/// cut if it is less than this share, and particles that are still likely sound keep all their
/// weight.
constexpr double kSureJunkShare = 0.25;
/// The junk's spread starts from the sound particles', with the weight of so many.
constexpr double kPriorParticles = 20;

/// The share of the predicted signal in each band, and then the logarithms of the residuals.
constexpr int kBands = 3;
constexpr int kScores = kBands + 2;
using Scores = Eigen::Matrix<double, kScores, 1>;
using Spread = Eigen::Matrix<double, kScores, kScores>;

struct Judged {
  Index row;
  Scores scores;
  Scores widths;  ///< Of its errors, against a usual particle's; they go with defocus and view.
};

double quantile(std::vector<double> values, double share) {
  const auto place =
      values.begin() + static_cast<Index>(share * static_cast<double>(values.size()));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

class Cloud {
 public:
  /// `chances` are those of belonging to it.
  void find_centre(const std::vector<Judged>& sample, const std::vector<double>& chances) {
    pulls_.resize(sample.size());
    Scores sum = Scores::Zero();
    double total = 1e-9;
    count_ = 0;
    for (std::size_t i = 0; i < sample.size(); ++i) {
      pulls_[i] =
          chances[i] * (kDegreesOfFreedom + kScores) / (kDegreesOfFreedom + distance(sample[i]));
      sum += pulls_[i] * sample[i].scores;
      total += pulls_[i];
      count_ += chances[i];
    }
    centre = sum / total;
  }

  /// Gives the spread, in which `prior` counts as so many particles.
  Spread find_spread(const std::vector<Judged>& sample, const Spread& prior, double particles) {
    Spread spread = prior * particles;
    for (std::size_t i = 0; i < sample.size(); ++i) {
      const Scores own = offset(sample[i]);
      spread += pulls_[i] * own * own.transpose();
    }
    spread /= count_ + particles;
    precision_ = spread.inverse();
    log_height_ = std::log(count_ + 0.1) - std::log(spread.determinant()) / 2;
    return spread;
  }

  [[nodiscard]] double log_density(const Judged& own) const {
    return log_height_ -
           (kDegreesOfFreedom + kScores) / 2 * std::log1p(distance(own) / kDegreesOfFreedom);
  }

  Scores centre = Scores::Zero();

 private:
  [[nodiscard]] Scores offset(const Judged& own) const {
    return (own.scores - centre).cwiseQuotient(own.widths);
  }
  [[nodiscard]] double distance(const Judged& own) const {
    const Scores away = offset(own);
    return away.dot(precision_ * away);
  }

  Spread precision_ = Spread::Zero();
  double log_height_ = 0;
  double count_ = 0;
  std::vector<double> pulls_;
};

/// The noise at low resolution comes largely from the ice, and so rises with the defocus.
void remove_defocus_trend(std::vector<Judged>& all, const std::vector<model::Particle>& particles) {
  const auto defocus = [&](const Judged& own) { return particles[own.row].defocus.u_angstrom; };
  double mean = 0;
  for (const Judged& own : all) mean += defocus(own) / static_cast<double>(all.size());
  Eigen::Vector2d slopes = Eigen::Vector2d::Zero();
  double squares = 1;
  for (const Judged& own : all) {
    slopes += (defocus(own) - mean) * own.scores.tail<2>();
    squares += std::pow(defocus(own) - mean, 2);
  }
  for (Judged& own : all) own.scores.tail<2>() -= slopes * (defocus(own) - mean) / squares;
}

/// `detail` becomes the weights of the scores in a particle's share of all but the outline.
std::vector<Judged> score(const std::vector<model::ParticleFit>& fits, Scores& detail) {
  std::vector<Judged> all;
  Eigen::Array3d usual = Eigen::Array3d::Zero();
  for (const model::ParticleFit& fit : fits) {
    if (!(std::ranges::min(fit.band_norm) > 0 && std::ranges::min(fit.band_residual) > 0)) continue;
    const Eigen::Array3d norms(fit.band_norm.data());
    Judged& own = all.emplace_back(Judged{fit.particle, Scores::Zero(), Scores::Ones()});
    own.scores << Eigen::Array3d(fit.band_cross.data()) / norms, std::log(fit.band_residual[0]),
        std::log(fit.band_residual[1]);
    own.widths.head<kBands>() = norms;
    usual += norms;
  }
  detail << 0, usual[1], usual[2], 0, 0;
  detail /= detail.sum();
  usual /= static_cast<double>(all.size());
  // About half of a share's variance is noise, and the rest real differences in contrast.
  for (Judged& own : all)
    own.widths.head<kBands>() = ((1 + usual / own.widths.head<kBands>().array()) / 2).sqrt();
  return all;
}

}  // namespace

void weigh_particles(const std::vector<model::ParticleFit>& fits,
                     std::vector<model::Particle>& particles) {
  Scores detail;
  std::vector<Judged> all = score(fits, detail);
  if (std::ssize(all) < kLeastParticles) return;
  remove_defocus_trend(all, particles);
  std::vector<Judged> sample;
  std::vector<double> details;
  for (Index i = 0; i < std::ssize(all); i += ceil_div(std::ssize(all), kMostFittedParticles))
    details.push_back(detail.dot(sample.emplace_back(all[i]).scores));

  const double cut = quantile(details, kFirstJunkShare);
  std::vector<double> chances(sample.size());
  std::ranges::transform(details, chances.begin(), [&](double own) { return own < cut ? 0 : 1; });
  Cloud sound;
  Cloud junk;
  double discount = 1;
  const auto chance_of = [&](const Judged& own) {
    return 1 / (1 + discount * std::exp(junk.log_density(own) - sound.log_density(own)));
  };
  for (int round = 0; round < kRounds; ++round) {
    sound.find_centre(sample, chances);
    const Spread spread = sound.find_spread(sample, 1e-4 * Spread::Identity(), 1);
    for (double& chance : chances) chance = 1 - chance;
    junk.find_centre(sample, chances);
    const double excess = detail.dot(junk.centre - kMostDetailOfJunk * sound.centre);
    junk.centre.segment<kBands - 1>(1).array() -= std::max(0.0, excess);
    junk.find_spread(sample, spread, kPriorParticles);
    std::ranges::transform(sample, chances.begin(), chance_of);
  }
  const double share = 1 - std::accumulate(chances.begin(), chances.end(), 0.0) /
                               static_cast<double>(chances.size());
  discount = std::pow(std::min(1.0, share / kSureJunkShare), 3);
  // Until the map explains the images, nothing is known of them.
  const bool is_known = detail.dot(sound.centre) > 0;
  for (const Judged& own : all) {
    const double chance = chance_of(own);
    const bool is_spared = !is_known || (share < kSureJunkShare && chance > 0.5);
    particles[own.row].weight = is_spared ? 1 : std::max(kLeastWeight, chance);
  }
}

}  // namespace verglas::maximization
