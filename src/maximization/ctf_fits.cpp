#include "verglas/maximization/ctf_fits.hpp"

#include <Eigen/Dense>
#include <algorithm>
#include <numeric>

#include "verglas/geometry/rotation.hpp"
#include "verglas/model/optics_groups.hpp"

namespace verglas::maximization {
namespace {

using model::CtfEvidence;
using Terms = Eigen::Vector<double, CtfEvidence::kTerms>;
using Curvature = Eigen::Matrix<double, CtfEvidence::kTerms, CtfEvidence::kTerms>;

/// In nats, on data that a fit has not seen. Noise seldom gains over a few.
constexpr double kLeastCtfGain = 10;

/// The part of the evidence that each micrograph has.
std::vector<std::span<const CtfEvidence>> by_micrograph(const std::vector<Index>& starts,
                                                        std::span<const CtfEvidence> evidence) {
  std::vector<std::span<const CtfEvidence>> parts;
  for (std::size_t m = 1; m < starts.size(); ++m) {
    const Index count = std::ranges::lower_bound(evidence, starts[m], {}, &CtfEvidence::particle) -
                        evidence.begin();
    parts.push_back(evidence.first(count));
    evidence = evidence.subspan(count);
  }
  return parts;
}

/// A Gaussian likelihood.
struct Reading {
  double weighted = 0;  ///< Its centre times its precision.
  double precision = 0;

  [[nodiscard]] double centre() const { return precision > 0 ? weighted / precision : 0; }
  [[nodiscard]] double gain(double at) const { return at * (weighted - at * precision / 2); }
  [[nodiscard]] Reading less(double shift) const {
    return {weighted - shift * precision, precision};
  }
  /// If its subject is itself uncertain by a `variance`.
  [[nodiscard]] Reading widened(double variance) const {
    return {weighted / (1 + variance * precision), precision / (1 + variance * precision)};
  }
  /// Under a prior about 0.
  [[nodiscard]] double estimate(double variance) const {
    return variance * widened(variance).weighted;
  }
  Reading operator+(const Reading& other) const {
    return {weighted + other.weighted, precision + other.precision};
  }
};

/// The variance of what pairs of readings with independent noise have in common.
class CommonVariance {
 public:
  void add(const Reading& a, const Reading& b, double share_left = 1) {
    if (!(a.precision > 0 && b.precision > 0)) return;
    const double weight = 1 / (1 / a.precision + 1 / b.precision);
    products_ += weight * a.centre() * b.centre();
    weights_ += weight * share_left;
  }
  [[nodiscard]] double value() const {
    return weights_ > 0 ? std::max(0.0, products_ / weights_) : 0;
  }

 private:
  double products_ = 0;
  double weights_ = 0;
};

/// The error of a particle's input defocus has three parts: a share of how far it stands from its
/// neighbours, its micrograph's, and its own.
struct DefocusError {
  double standing;
  std::array<Reading, 2> readings;
};
using Neighbours = std::vector<DefocusError>;

struct DefocusPrior {
  double share_of_standing = 0;
  double micrograph_variance = 0;
  double own_variance = 0;

  explicit DefocusPrior(const std::vector<Neighbours>& micrographs) {
    Reading share;
    for (const Neighbours& members : micrographs) {
      for (const auto& [standing, readings] : members) {
        const Reading own = readings[0] + readings[1];
        share = share + Reading{-standing * own.weighted, standing * standing * own.precision};
      }
    }
    share_of_standing = std::clamp(share.estimate(1), 0.0, 1.0);
    CommonVariance within;
    CommonVariance between;
    for (const Neighbours& members : micrographs) {
      std::array<Reading, 2> means;
      for (const DefocusError& own : members) {
        for (const int set : {0, 1}) means[set] = means[set] + rest_of(own, own.readings[set]);
      }
      between.add(means[0], means[1]);
      for (const DefocusError& own : members) {
        within.add(rest_of(own, own.readings[0]).less(means[0].centre()),
                   rest_of(own, own.readings[1]).less(means[1].centre()),
                   1 - 1 / static_cast<double>(members.size()));
      }
    }
    own_variance = within.value();
    micrograph_variance = between.value();
  }

  [[nodiscard]] Reading rest_of(const DefocusError& own, const Reading& reading) const {
    return reading.less(-share_of_standing * own.standing);
  }

  /// The corrections that follow from `read(a particle's two readings)`.
  template <typename Read>
  [[nodiscard]] std::vector<double> estimate(const Neighbours& members, Read&& read) const {
    Reading all;
    for (const DefocusError& own : members)
      all = all + rest_of(own, read(own.readings)).widened(own_variance);
    const double common = all.estimate(micrograph_variance);
    std::vector<double> corrections;
    for (const DefocusError& own : members) {
      corrections.push_back(common - share_of_standing * own.standing +
                            rest_of(own, read(own.readings)).less(common).estimate(own_variance));
    }
    return corrections;
  }
};

Terms terms_of(const model::Defocus& own) {
  const auto [along, across] = own.astigmatism_angstrom();
  return {
      geometry::radians(own.phase_shift_degrees), own.mean_angstrom(), along, across, own.b_factor,
      std::log(std::max(own.scale, 1e-3))};
}

void set_terms(model::Defocus& own, const Terms& terms, const Owners& owners) {
  const auto is_fitted = [&](int term) { return owners[term] != Owner::kNobody; };
  if (is_fitted(CtfEvidence::kPhase))
    own.phase_shift_degrees = geometry::degrees(terms[CtfEvidence::kPhase]);
  own.set(terms[CtfEvidence::kDefocus],
          {terms[CtfEvidence::kAstigmatismX], terms[CtfEvidence::kAstigmatismXY]});
  own.b_factor = terms[CtfEvidence::kBFactor];
  if (is_fitted(CtfEvidence::kScale)) own.scale = std::exp(terms[CtfEvidence::kScale]);
}

Terms mask_of(const Owners& owners, Owner wanted) {
  return Terms::NullaryExpr([&](Index term) { return owners[term] == wanted ? 1.0 : 0.0; });
}

/// The inverse over the terms of the mask that have data, and 0 elsewhere.
Curvature partial_inverse(const Curvature& curvature, const Terms& mask) {
  const Terms scale =
      (curvature.diagonal().array() > 0)
          .select(mask.array() * curvature.diagonal().array().abs().max(1e-300).rsqrt(), 0);
  Curvature scaled = scale.asDiagonal() * curvature * scale.asDiagonal();
  scaled.diagonal().setConstant(1 + 1e-5);
  return scale.asDiagonal() * scaled.inverse() * scale.asDiagonal();
}

Curvature curvature_of(const CtfEvidence& own) {
  return Curvature::NullaryExpr(
      [&](Index a, Index b) { return own.curvature(static_cast<int>(a), static_cast<int>(b)); });
}

}  // namespace

std::optional<std::vector<double>> estimate_defoci(const model::ParticleSet& set,
                                                   std::span<const CtfEvidence> evidence,
                                                   std::span<const double> input) {
  std::vector<Neighbours> micrographs;
  for (const auto members : by_micrograph(model::micrograph_starts(set), evidence)) {
    double mean = 0;
    for (const CtfEvidence& own : members)
      mean += input[own.particle] / static_cast<double>(members.size());
    Neighbours& errors = micrographs.emplace_back();
    for (const CtfEvidence& own : members) {
      const double moved = set.particles[own.particle].defocus.mean_angstrom() +
                           own.offset_angstrom - input[own.particle];
      const auto reading = [&](int i) {
        return Reading{own.split_gradient[i], own.split_curvature[i]}.less(-moved);
      };
      errors.push_back({input[own.particle] - mean, {reading(0), reading(1)}});
    }
  }
  const DefocusPrior prior(micrographs);
  double gain = 0;
  std::vector<double> defoci;
  for (const Neighbours& members : micrographs) {
    for (const int seen : {0, 1}) {
      const std::vector<double> trial =
          prior.estimate(members, [&](const auto& both) { return both[seen]; });
      for (std::size_t i = 0; i < members.size(); ++i)
        gain += members[i].readings[1 - seen].gain(trial[i]);
    }
    for (const double correction :
         prior.estimate(members, [](const auto& both) { return both[0] + both[1]; }))
      defoci.push_back(input[evidence[defoci.size()].particle] + correction);
  }
  return gain > kLeastCtfGain ? std::optional(defoci) : std::nullopt;
}

std::optional<std::vector<std::array<double, 2>>> estimate_astigmatism(
    const model::ParticleSet& set, std::array<std::span<const CtfEvidence>, 2> halves) {
  const std::vector<Index> starts = model::micrograph_starts(set);
  // [micrograph and term][half]. The two terms are all but independent.
  std::vector<std::array<Reading, 2>> readings(2 * (starts.size() - 1));
  for (const int half : {0, 1}) {
    const auto parts = by_micrograph(starts, halves[half]);
    for (std::size_t i = 0; i < readings.size(); ++i) {
      const int term = CtfEvidence::kAstigmatismX + static_cast<int>(i % 2);
      for (const CtfEvidence& own : parts[i / 2])
        readings[i][half] =
            readings[i][half] + Reading{own.gradient[term], own.curvature(term, term)};
    }
  }
  CommonVariance variance;
  for (const auto& [first, second] : readings) variance.add(first, second);
  double gain = 0;
  std::vector<std::array<double, 2>> changes(starts.size() - 1);
  for (std::size_t i = 0; i < readings.size(); ++i) {
    const auto& [first, second] = readings[i];
    gain += first.gain(second.estimate(variance.value())) +
            second.gain(first.estimate(variance.value()));
    changes[i / 2][i % 2] = (first + second).estimate(variance.value());
  }
  return gain > kLeastCtfGain ? std::optional(changes) : std::nullopt;
}

void share_terms(model::ParticleSet& set, const Owners& owners) {
  const std::vector<Index> starts = model::micrograph_starts(set);
  const Terms shared = mask_of(owners, Owner::kMicrograph);
  for (std::size_t m = 0; m + 1 < starts.size(); ++m) {
    const Terms first = terms_of(set.particles[starts[m]].defocus);
    for (Index row = starts[m]; row < starts[m + 1]; ++row) {
      model::Defocus& own = set.particles[row].defocus;
      if (set.optics[set.particles[row].optics_group].has_plain_ctf())
        set_terms(own, (shared.array() > 0).select(first, terms_of(own)), owners);
    }
  }
}

double step_ctfs(model::ParticleSet& set, std::span<const CtfEvidence> evidence,
                 const Owners& owners) {
  // The quadratic holds about so far.
  constexpr double kLongestStep = 0.5;
  const Terms own_terms = mask_of(owners, Owner::kParticle);
  const auto size_of = [](const Terms& step, const Curvature& curvature) {
    const double whole = curvature(CtfEvidence::kScale, CtfEvidence::kScale);
    return whole > 0 ? std::sqrt(std::max(0.0, step.dot(curvature * step)) / whole) : 0;
  };
  const auto limited = [&](const Terms& step, const Curvature& curvature) -> Terms {
    return step / std::max(1.0, size_of(step, curvature) / kLongestStep);
  };
  const auto gradient_of = [](const CtfEvidence& own) -> Terms {
    return Eigen::Vector<float, CtfEvidence::kTerms>(own.gradient.data()).cast<double>();
  };
  double squares = 0;
  for (const auto members : by_micrograph(model::micrograph_starts(set), evidence)) {
    // The micrograph's step, given that each particle will take its own.
    Curvature all = Curvature::Zero();
    Curvature reduced = Curvature::Zero();
    Terms gradient = Terms::Zero();
    for (const CtfEvidence& own : members) {
      const Curvature curvature = curvature_of(own);
      const Curvature left =
          Curvature::Identity() - curvature * partial_inverse(curvature, own_terms);
      all += curvature;
      reduced += left * curvature;
      gradient += left * gradient_of(own);
    }
    const Terms common =
        limited(partial_inverse(reduced, mask_of(owners, Owner::kMicrograph)) * gradient, all);
    for (const CtfEvidence& own : members) {
      const Curvature curvature = curvature_of(own);
      Terms step = common + limited(partial_inverse(curvature, own_terms) *
                                        (gradient_of(own) - curvature * common),
                                    curvature);
      step[CtfEvidence::kDefocus] += own.offset_angstrom;
      model::Defocus& defocus = set.particles[own.particle].defocus;
      set_terms(defocus, terms_of(defocus) + step, owners);
      squares += std::pow(size_of(step, curvature), 2);
    }
  }
  return std::sqrt(squares / std::max(1.0, static_cast<double>(evidence.size())));
}

}  // namespace verglas::maximization
