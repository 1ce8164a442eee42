#include "verglas/maximization/optics_refinement.hpp"

#include <fmt/core.h>

#include <numbers>
#include <numeric>

#include "verglas/maximization/ctf_fits.hpp"
#include "verglas/maximization/group_fits.hpp"

namespace verglas::maximization {
namespace {

using model::Moments;
using model::Patches;
using Kind = GroupFit::Kind;

/// A smaller error of phase costs a thousandth of the signal, and may be the model's own.
constexpr double kLeastRadians = 0.05;
/// In nats, on the half set that a fit has not seen.
constexpr double kLeastGroupGain = 10;

class OpticsRound {
 public:
  OpticsRound(model::ParticleSet& set, std::span<const Evidence> halves, const Patches& patches,
              double diameter_angstrom)
      : set_(set),
        halves_(halves),
        patches_(patches),
        diameter_angstrom_(diameter_angstrom),
        old_particles_(set.particles.size()),
        old_groups_(model::fitted_optics(set)),
        groups_(old_groups_) {
    std::ranges::transform(set.particles, old_particles_.begin(), &model::Particle::defocus);
    for (const int half : {0, 1}) {
      totals_[half] = halves[half].optics_totals;
      totals_[half].resize(groups_.size() * Patches::kCount);
    }
  }

  OpticsChange run(OpticsFits fits) && {
    if (fits.defocus) fit_defoci();
    if (fits.astigmatism) fit_astigmatism();
    allow_for_new_ctfs();
    const bool has_new_ctfs = !change_.notes.empty();
    if (fits.tilt || fits.odd)
      fit_groups(fits.odd ? Kind::kOdd : Kind::kTilt, 3, fits.odd ? "tilt and trefoil" : "tilt");
    if (fits.even) fit_groups(Kind::kEven, 4, "even aberrations");
    const bool is_stretched =
        fits.magnification && fit_groups(Kind::kAnisotropy, 1, "magnification");
    list_phases();
    keep_ctfs(set_, old_groups_, groups_);
    if (has_new_ctfs || is_stretched) model::store_defoci(set_);
    model::store_optics(set_, groups_);
    return std::move(change_);
  }

 private:
  /// Near the resolution, for a root-mean-square change of defocus.
  [[nodiscard]] double radians_for(double angstrom) const {
    return std::numbers::pi * set_.optics.front().wavelength_angstrom() * angstrom * 0.75 *
           std::pow(patches_.radius() / set_.box_angstrom(), 2);
  }

  bool keeps(double radians, std::string note) {
    if (!(radians > kLeastRadians)) return false;
    change_.radians = std::max(change_.radians, radians);
    change_.notes.push_back(std::move(note));
    return true;
  }

  void fit_defoci() {
    io::StarTable& table = set_.particle_table;
    std::vector<double> input(set_.particles.size());
    std::ranges::transform(old_particles_, input.begin(), [](const model::Defocus& own) {
      return io::as_stored(own.mean_angstrom());
    });
    if (table.find(model::kInputDefocusLabel) != nullptr)
      input = table.reals(model::kInputDefocusLabel);
    std::vector<std::pair<Index, double>> found;
    double squares = 0;
    for (const Evidence& half : halves_) {
      const std::vector<double> defoci =
          estimate_defoci(set_, half.fits.ctfs, input).value_or(std::vector<double>());
      for (std::size_t i = 0; i < defoci.size(); ++i) {
        const Index row = found.emplace_back(half.fits.ctfs[i].particle, defoci[i]).first;
        squares += std::pow(defoci[i] - old_particles_[row].mean_angstrom(), 2);
      }
    }
    const double typical = std::sqrt(squares / static_cast<double>(input.size()));
    if (!keeps(radians_for(typical), fmt::format("defoci, by {:.0f} A", typical))) return;
    io::column_writer(table, input)(model::kInputDefocusLabel, [](double own) { return own; });
    for (const auto& [row, defocus] : found)
      set_.particles[row].defocus.set(defocus, old_particles_[row].astigmatism_angstrom());
  }

  void fit_astigmatism() {
    const auto changes = estimate_astigmatism(set_, {halves_[0].fits.ctfs, halves_[1].fits.ctfs});
    if (!changes) return;
    double squares = 0;
    for (const auto& [along, across] : *changes) squares += along * along + across * across;
    const double typical = std::sqrt(squares / static_cast<double>(changes->size()));
    if (!keeps(radians_for(typical) / std::sqrt(2),
               fmt::format("astigmatism, by {:.0f} A", 2 * typical)))
      return;
    const std::vector<Index> starts = model::micrograph_starts(set_);
    for (std::size_t m = 0; m < changes->size(); ++m) {
      for (Index row = starts[m]; row < starts[m + 1]; ++row) {
        model::Defocus& own = set_.particles[row].defocus;
        const auto [along, across] = own.astigmatism_angstrom();
        own.set(own.mean_angstrom(), {along + (*changes)[m][0], across + (*changes)[m][1]});
      }
    }
  }

  /// Or the even aberrations would make up once more for what a group's particles have in common.
  void allow_for_new_ctfs() {
    for (const int half : {0, 1}) {
      std::vector<std::array<double, 4>> sums(groups_.size());
      for (const model::CtfEvidence& own : halves_[half].fits.ctfs) {
        const model::Defocus& now = set_.particles[own.particle].defocus;
        const model::Defocus& old = old_particles_[own.particle];
        const double weight =
            own.curvature(model::CtfEvidence::kDefocus, model::CtfEvidence::kDefocus);
        auto& [total, mean, along, across] = sums[set_.particles[own.particle].optics_group];
        total += weight;
        mean += weight * (now.mean_angstrom() - old.mean_angstrom());
        along += weight * (now.astigmatism_angstrom()[0] - old.astigmatism_angstrom()[0]);
        across += weight * (now.astigmatism_angstrom()[1] - old.astigmatism_angstrom()[1]);
      }
      for (Index i = 0; i < std::ssize(totals_[half]); ++i) {
        const model::OpticsGroup& optics = set_.optics[i / Patches::kCount];
        const auto [total, mean, along, across] = sums[i / Patches::kCount];
        if (total == 0) continue;
        const auto [x, y] = patches_.frequency(static_cast<int>(i % Patches::kCount),
                                               optics.stretch, set_.box_angstrom());
        const double path = mean * (x * x + y * y) + along * (x * x - y * y) + across * 2 * x * y;
        totals_[half][i] = model::with_more_phase(
            totals_[half][i],
            std::polar(1.0, std::numbers::pi * optics.wavelength_angstrom() * path / total));
      }
    }
  }

  [[nodiscard]] GroupFit::Totals totals_of(int half, int group) const {
    return std::span(totals_[half]).subspan(Index{group} * Patches::kCount, Patches::kCount);
  }
  [[nodiscard]] std::vector<Moments> both_totals(int group) const {
    std::vector<Moments> both(totals_of(0, group).begin(), totals_of(0, group).end());
    for (int patch = 0; patch < Patches::kCount; ++patch)
      both[patch].add(totals_of(1, group)[patch]);
    return both;
  }

  bool fit_groups(Kind kind, int degree, const char* name) {
    int kept = 0;
    double largest = 0;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      const GroupFit fit(kind, degree, patches_, set_, group);
      const double gain = fit.gain(fit.solve(totals_of(0, group)), totals_of(1, group)) +
                          fit.gain(fit.solve(totals_of(1, group)), totals_of(0, group));
      if (!(gain > kLeastGroupGain)) continue;
      const std::vector<double> change = fit.solve(both_totals(group));
      const double radians = fit.radians(change, diameter_angstrom_ / 4);
      if (!(radians > kLeastRadians)) continue;
      fit.apply(change, groups_[group]);
      largest = std::max(largest, radians);
      ++kept;
    }
    return keeps(largest, groups_.size() > 1
                              ? fmt::format("{} of {} of the {} groups", name, kept, groups_.size())
                              : name);
  }

  /// In radians, in the signs of RELION's Zernike terms.
  static std::array<double, 2> phases_of(const model::Aberrations& own,
                                         const model::OpticsGroup& optics, double x, double y) {
    const auto sum = [&](const std::vector<double>& list, int first_n) {
      int last_n = first_n;
      for (int count = first_n + 1; count < std::ssize(list); count += last_n + 1) last_n += 2;
      return std::inner_product(list.begin(), list.end(),
                                model::zernike_terms(first_n, last_n, x, y).begin(), 0.0);
    };
    return {sum(own.odd, 1) + model::coma_per_mrad(optics) * (x * x + y * y) *
                                  (x * own.tilt_x_mrad + y * own.tilt_y_mrad),
            sum(own.even, 0)};
  }

  void list_phases() {
    struct Row {
      int group;
      int patch;
      std::array<double, 4> phases;
    };
    std::vector<Row> rows;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      const std::vector<Moments> totals = both_totals(group);
      for (int patch = 0; patch < Patches::kCount; ++patch) {
        const Moments& own = totals[patch];
        if (!(own.sine_sine > 0 && own.cosine_cosine > 0)) continue;
        const model::OpticsGroup& optics = set_.optics[group];
        const auto [x, y] = patches_.frequency(patch, optics.stretch, set_.box_angstrom());
        const auto [odd, even] = phases_of(old_groups_[group].aberrations, optics, x, y);
        const auto [new_odd, new_even] = phases_of(groups_[group].aberrations, optics, x, y);
        const double more =
            std::atan2(own.cross_cosine * own.sine_sine - own.cross_sine * own.sine_cosine,
                       own.cross_sine * own.cosine_cosine - own.cross_cosine * own.sine_cosine);
        rows.push_back(
            {group,
             patch,
             {odd + std::atan2(own.turned, own.cross_sine), new_odd, even - more, new_even}});
      }
    }
    const auto put = io::column_writer(change_.phases, rows);
    put("rlnOpticsGroup", [](const Row& row) { return row.group + 1; });
    put("vglPatch", [](const Row& row) { return row.patch; });
    for (std::size_t i = 0; i < model::kPhaseLabels.size(); ++i)
      put(model::kPhaseLabels[i], [&](const Row& row) { return row.phases[i]; });
  }

  model::ParticleSet& set_;
  std::span<const Evidence> halves_;
  const Patches& patches_;
  double diameter_angstrom_;
  std::vector<model::Defocus> old_particles_;
  std::vector<model::FittedOptics> old_groups_;
  std::vector<model::FittedOptics> groups_;
  std::array<std::vector<Moments>, 2> totals_;
  OpticsChange change_;
};

}  // namespace

OpticsChange refine_optics(model::ParticleSet& set, std::span<const Evidence> halves,
                           const Patches& patches, OpticsFits fits, double diameter_angstrom) {
  VERGLAS_ASSERT(halves.size() == 2);
  return OpticsRound(set, halves, patches, diameter_angstrom).run(fits);
}

int find_curvature(std::span<const Evidence> halves) {
  // In standard errors. The test is repeated in each iteration, and a wrong answer stays.
  constexpr double kSure = 5;
  double sum = 0;
  double squares = 0;
  for (const Evidence& half : halves) {
    for (const model::CtfEvidence& own : half.fits.ctfs) {
      sum += own.curving;
      squares += std::pow(own.curving, 2);
    }
  }
  if (!(std::abs(sum) > kSure * std::sqrt(squares))) return 0;
  return sum > 0 ? 1 : -1;
}

}  // namespace verglas::maximization
