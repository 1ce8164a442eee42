#include "verglas/maximization/group_fits.hpp"

#include <Eigen/Dense>
#include <numbers>
#include <numeric>

namespace verglas::maximization {
namespace {

using model::Patches;
using Square = Eigen::Matrix<double, 2, 2, Eigen::RowMajor>;

// Places in rlnOddZernike.
constexpr int kShiftY = 0;
constexpr int kShiftX = 1;
constexpr int kComaY = 3;
constexpr int kComaX = 4;

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Eigen::Map<const Eigen::VectorXd> as_vector(const std::vector<double>& values) {
  return {values.data(), std::ssize(values)};
}

void add_terms(std::vector<double>& list, const std::vector<double>& change, double sign) {
  if (std::ranges::all_of(change, [](double own) { return own == 0; })) return;
  list.resize(std::max(list.size(), change.size()));
  for (std::size_t i = 0; i < change.size(); ++i) list[i] += sign * change[i];
}

}  // namespace

GroupFit::GroupFit(Kind kind, int degree, const Patches& patches, const model::ParticleSet& set,
                   int group)
    : kind_(kind),
      coma_per_mrad_(model::coma_per_mrad(set.optics[group])),
      box_angstrom_(set.box_angstrom()) {
  for (int patch = 0; patch < Patches::kCount; ++patch) {
    const auto [x, y] = patches.frequency(patch, set.optics[group].stretch, box_angstrom_);
    if (x == 0 && y == 0) continue;
    const double kx = x * box_angstrom_;
    const double ky = y * box_angstrom_;
    if (kind == Kind::kAnisotropy) {
      rows_.push_back({patch, {kx, ky}, {-ky, kx}});
    } else if (kind == Kind::kMagnification) {
      rows_.push_back({patch, {kx, ky, 0, 0}, {0, 0, kx, ky}});
    } else {
      rows_.push_back({patch, model::zernike_terms(kind == Kind::kEven ? 0 : 1,
                                                   kind == Kind::kTilt ? 3 : degree, x, y)});
    }
    if (kind == Kind::kTilt) rows_.back().terms[kComaY - 1] = rows_.back().terms[kComaX + 1] = 0;
    terms_ = rows_.back().terms.size();
  }
}

/// The anisotropy is fitted against a regularised map, whose steps would overshoot; see
/// model::bend_of.
model::Moments GroupFit::moments_of(const Row& row, Totals totals) const {
  model::Moments own = totals[row.patch];
  if (kind_ != Kind::kAnisotropy || !(own.sine_sine > 0)) return own;
  for (double* stiffness : {&own.stiff_xx, &own.stiff_xy, &own.stiff_yy})
    *stiffness *= std::max(1.0, own.cross_sine / own.sine_sine);
  return own;
}

GroupFit::Slope GroupFit::slope_at(const model::Moments& own, double phase) const {
  const std::complex<double> turn = std::polar(1.0, phase);
  if (kind_ == Kind::kEven) {
    const model::Moments moved = model::with_more_phase(own, turn);
    return {model::score_of(moved) - model::score_of(own), moved.cross_cosine - moved.sine_cosine,
            std::max(moved.cosine_cosine, model::bend_of(moved))};
  }
  const std::complex<double> cross = std::complex(own.cross_sine, own.turned) * std::conj(turn);
  return {cross.real() - own.cross_sine, cross.imag(), std::max(own.sine_sine, std::abs(cross))};
}

/// One of Gauss and Newton's.
void GroupFit::take_step(std::vector<double>& change, Totals totals, int end_patch) const {
  const auto size = static_cast<Index>(terms_);
  Eigen::MatrixXd curvature = Eigen::MatrixXd::Zero(size, size);
  Eigen::VectorXd gradient = Eigen::VectorXd::Zero(size);
  for (const Row& row : rows_) {
    if (row.patch >= end_patch) break;
    const model::Moments own = moments_of(row, totals);
    const auto x = as_vector(row.terms);
    if (is_magnification()) {
      const auto y = as_vector(row.y_terms);
      gradient += own.pull_x * x + own.pull_y * y;
      curvature += (own.stiff_xx * x + own.stiff_xy * y) * x.transpose() +
                   (own.stiff_xy * x + own.stiff_yy * y) * y.transpose();
    } else {
      const Slope slope = slope_at(own, dot(row.terms, change));
      gradient += slope.first * x;
      curvature += slope.second * x * x.transpose();
    }
  }
  // The terms differ by orders of magnitude, and some may have no data.
  const Eigen::VectorXd scale = (curvature.diagonal().array() + 1e-300).rsqrt();
  curvature = scale.asDiagonal() * curvature * scale.asDiagonal();
  curvature.diagonal().array() += 1e-12;
  const Eigen::VectorXd step =
      scale.asDiagonal() * curvature.ldlt().solve(scale.asDiagonal() * gradient);
  for (Index i = 0; i < size; ++i) change[i] += step[i];
}

std::vector<double> GroupFit::solve(Totals totals) const {
  constexpr int kSteps = 12;
  std::vector<double> change(terms_);
  if (is_magnification()) {
    take_step(change, totals, Patches::kCount);
    return change;
  }
  // A large phase wraps in the outer patches. So a second try works its way out from the middle.
  std::vector<double> outwards = change;
  for (int step = 1; step <= kSteps; ++step) {
    take_step(change, totals, Patches::kCount);
    take_step(outwards, totals, Patches::kCount * (step + 1) / kSteps);
  }
  for (int step = 0; step < kSteps; ++step) take_step(outwards, totals, Patches::kCount);
  if (gain(outwards, totals) > gain(change, totals)) change = outwards;
  return gain(change, totals) > 0 ? change : std::vector<double>(terms_);
}

double GroupFit::gain(const std::vector<double>& change, Totals totals) const {
  double sum = 0;
  for (const Row& row : rows_) {
    const model::Moments own = moments_of(row, totals);
    const double x = dot(row.terms, change);
    const double y = dot(row.y_terms, change);
    sum += is_magnification() ? x * (own.pull_x - x * own.stiff_xx / 2 - y * own.stiff_xy) +
                                    y * (own.pull_y - y * own.stiff_yy / 2)
                              : slope_at(own, x).gain;
  }
  return sum;
}

double GroupFit::radians(const std::vector<double>& change, double radius_angstrom) const {
  const std::span outer = std::span(rows_).subspan(rows_.size() / 2);
  double squares = 0;
  for (const Row& row : outer)
    squares += std::pow(dot(row.terms, change), 2) + std::pow(dot(row.y_terms, change), 2);
  const double per_unit =
      is_magnification() ? 2 * std::numbers::pi * radius_angstrom / box_angstrom_ : 1;
  return per_unit * std::sqrt(squares / std::max(1.0, static_cast<double>(outer.size())));
}

std::array<double, 4> GroupFit::as_matrix(const std::vector<double>& change) const {
  if (kind_ == Kind::kAnisotropy) return {1 + change[0], change[1], change[1], 1 - change[0]};
  return {1 + change[0], change[1], change[2], 1 + change[3]};
}

void GroupFit::apply(const std::vector<double>& change, model::FittedOptics& optics,
                     bool keeps_shift) const {
  if (change.empty()) return;
  model::Aberrations& aberrations = optics.aberrations;
  if (is_magnification()) {
    Eigen::Map<Square> matrix(optics.magnification.data());
    matrix = Square(as_matrix(change).data()) * matrix;
  } else if (kind_ == Kind::kEven) {
    add_terms(aberrations.even, change, -1);
  } else {
    std::vector<double> rest = change;
    // A term of coma is (3 |f|^2 - 2) times fx or fy.
    for (const auto& [shift, coma, tilt] : {std::tuple{kShiftX, kComaX, &aberrations.tilt_x_mrad},
                                            {kShiftY, kComaY, &aberrations.tilt_y_mrad}}) {
      if (!keeps_shift) rest[shift] = 2 * rest[coma];
      if (coma_per_mrad_ == 0) continue;
      *tilt += 3 * rest[coma] / coma_per_mrad_;
      rest[shift] -= 2 * std::exchange(rest[coma], 0);
    }
    add_terms(aberrations.odd, rest, 1);
  }
}

void keep_ctfs(model::ParticleSet& set, std::span<const model::FittedOptics> old,
               std::span<const model::FittedOptics> now) {
  const std::vector<Index> starts = model::micrograph_starts(set);
  for (std::size_t m = 0; m + 1 < starts.size(); ++m) {
    const std::span members(set.particles.begin() + starts[m],
                            set.particles.begin() + starts[m + 1]);
    const int group = members.front().optics_group;
    if (old[group].magnification == now[group].magnification) continue;
    const Square back =
        Square(old[group].magnification.data()) * Square(now[group].magnification.data()).inverse();
    const auto change_of = [&](const model::Defocus& own) {
      const auto [along, across] = own.astigmatism_angstrom();
      const Square z{{own.mean_angstrom() + along, across}, {across, own.mean_angstrom() - along}};
      return Square(back.transpose() * z * back - z);
    };
    Square mean = Square::Zero();
    for (const model::Particle& own : members)
      mean += change_of(own.defocus) / static_cast<double>(members.size());
    for (model::Particle& own : members) {
      const auto [along, across] = own.defocus.astigmatism_angstrom();
      own.defocus.set(own.defocus.mean_angstrom() + change_of(own.defocus).trace() / 2,
                      {along + (mean(0, 0) - mean(1, 1)) / 2, across + mean(0, 1)});
    }
  }
}

}  // namespace verglas::maximization
