#pragma once

// Fits of what all the images of an optics group share.

#include <span>

#include "verglas/model/optics_evidence.hpp"
#include "verglas/model/optics_groups.hpp"

namespace verglas::maximization {

/// One kind of change to one group's optics, as a list of coefficients.
class GroupFit {
 public:
  enum class Kind : std::uint8_t {
    kTilt,  ///< Coma, and the shift that goes with it.
    kOdd,   ///< All Zernike terms of odd degree, up to the given one.
    kEven,
    kAnisotropy,  ///< The part of the magnification that neither poses nor the map can take up.
    kMagnification,
  };
  using Totals = std::span<const model::Moments>;

  GroupFit(Kind kind, int degree, const model::Patches& patches, const model::ParticleSet& set,
           int group);

  /// The most likely change.
  [[nodiscard]] std::vector<double> solve(Totals totals) const;
  /// What a change adds to the log-likelihood.
  [[nodiscard]] double gain(const std::vector<double>& change, Totals totals) const;
  /// Its root-mean-square phase in the outer patches; for a magnification, at a `radius` from the
  /// particle's centre.
  [[nodiscard]] double radians(const std::vector<double>& change, double radius_angstrom) const;
  /// Coma goes into the tilt, unless there is no spherical aberration. Without `keeps_shift`, the
  /// terms of degree 1 are dropped.
  void apply(const std::vector<double>& change, model::FittedOptics& optics,
             bool keeps_shift = true) const;

 private:
  struct Slope {
    double gain, first, second;
  };
  /// A patch's share of one equation.
  struct Row {
    int patch;
    std::vector<double> terms;
    std::vector<double> y_terms{};  ///< A magnification moves frequencies along two axes.
  };

  [[nodiscard]] bool is_magnification() const { return kind_ >= Kind::kAnisotropy; }
  [[nodiscard]] model::Moments moments_of(const Row& row, Totals totals) const;
  [[nodiscard]] Slope slope_at(const model::Moments& own, double phase) const;
  [[nodiscard]] std::array<double, 4> as_matrix(const std::vector<double>& change) const;
  void take_step(std::vector<double>& change, Totals totals, int end_patch) const;

  Kind kind_;
  double coma_per_mrad_;
  double box_angstrom_;
  std::vector<Row> rows_;
  std::size_t terms_ = 0;
};

/// Changes the astigmatism of a group's particles so that their CTFs stay as they were, now that
/// its magnification has gone from `old` to `now`. Each micrograph gets one change.
void keep_ctfs(model::ParticleSet& set, std::span<const model::FittedOptics> old,
               std::span<const model::FittedOptics> now);

}  // namespace verglas::maximization
