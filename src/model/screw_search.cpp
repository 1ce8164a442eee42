#include "verglas/model/screw_search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <complex>
#include <numeric>
#include <span>

#include "map_columns.hpp"
#include "verglas/fourier/fftw_plan.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::model {
namespace {

using geometry::Screw;

/// The table is so much finer than the map, so that cubic interpolation leaves no trace in a peak.
constexpr int kTurnOversampling = 2;
constexpr int kHeightOversampling = 8;
/// A score that is this share of another is as good as that.
constexpr double kNearShare = 0.85;
/// Where a climb ends, in widths of its peak. The rough one is within a percent of the top.
constexpr double kRoughly = 0.1;
constexpr double kExactly = 1e-4;

/// Catmull and Rom's weights for the four points around a fraction.
std::array<double, 4> cubic(double t) {
  return {t * (-0.5 + t * (1 - 0.5 * t)), 1 + t * t * (1.5 * t - 2.5),
          t * (0.5 + t * (2 - 1.5 * t)), t * t * (0.5 * t - 0.5)};
}

/// [layer line][Bessel order], summed over the radii of the tube. The mean on each is left out.
std::vector<float> power_by_order(const Volume& map, const Tube& tube,
                                  const std::vector<double>& window, int angles) {
  const auto planes = static_cast<int>(window.size());
  std::vector<float> sheet(Index{2} * planes * angles);
  std::vector<std::complex<float>> transform(Index{2} * planes * (angles / 2 + 1));
  const fourier::FftwPlan plan(fourier::FftKind::kRealForward, {2 * planes, angles}, sheet.data(),
                               transform.data());
  std::vector<float> power(transform.size());
  const double last = std::min(map.box / 2.0 - 2, tube.outer_angstrom / (2 * map.pixel_angstrom));
  const int middle = planes / 2;
  const MapColumns columns(map, middle);
  std::vector<float> column(planes);
  for (auto radius =
           static_cast<int>(std::max(1.0, tube.inner_angstrom / (2 * map.pixel_angstrom)));
       radius <= last; ++radius) {
    for (int a = 0; a < angles; ++a) {
      const kernels::Complex place =
          kernels::phasor(static_cast<float>(a) / static_cast<float>(angles)) *
          static_cast<float>(radius);
      columns.add(place.re, place.im, -middle, column);
      for (int z = 0; z < planes; ++z) sheet[z * angles + a] = std::exchange(column[z], 0);
    }
    const double mean =
        std::reduce(sheet.begin(), sheet.begin() + Index{planes} * angles, 0.0) / (planes * angles);
    for (Index z = 0; z < planes; ++z) {
      for (float& value : std::span(sheet).subspan(z * angles, angles))
        value = static_cast<float>((value - mean) * window[z]);
    }
    plan.run(sheet.data(), transform.data());
    for (std::size_t i = 0; i < power.size(); ++i)
      power[i] += static_cast<float>(radius) * std::norm(transform[i]);
  }
  return power;
}

Screw clamped(const Screw& screw, const ScrewRange& range) {
  const bool goes_round = range.most.twist_degrees - range.least.twist_degrees >= 360;
  return {goes_round ? std::remainder(screw.twist_degrees, 360)
                     : std::clamp(screw.twist_degrees, range.least.twist_degrees,
                                  range.most.twist_degrees),
          std::clamp(screw.rise_angstrom, range.least.rise_angstrom, range.most.rise_angstrom)};
}

int intervals(double span, double step, int most) {
  return static_cast<int>(std::clamp(std::ceil(span / step), span > 0 ? 5.0 : 0.0, 1.0 * most));
}

}  // namespace

bool ScrewRange::is_at_limit(const Screw& screw) const {
  const auto is_near = [](double value, double low, double high) {
    return high > low && high - low < 360 &&
           std::min(value - low, high - value) < 1e-3 * (high - low);
  };
  return is_near(screw.twist_degrees, least.twist_degrees, most.twist_degrees) ||
         is_near(screw.rise_angstrom, least.rise_angstrom, most.rise_angstrom);
}

std::vector<std::string> ScrewLandscape::doubts() const {
  constexpr double kLeastScore = 0.2;
  const auto& [screw, score] = candidates.front();
  // A noisy map scores low throughout, but its helix still stands far above the rest.
  constexpr double kLeastContrast = 2;
  std::vector<float> sorted = scores;
  const auto high = sorted.begin() + std::ssize(sorted) / 100;
  std::ranges::nth_element(sorted, high, std::greater());
  if (score < kLeastScore && score < kLeastContrast * *high) {
    return {
        fmt::format("The map shows no helical symmetry: the best score is only {:.2f}. Check that "
                    "its axis is z, "
                    "through the centre of the box, and that the diameters hold the filament.",
                    score)};
  }
  std::vector<std::string> found;
  if (range.is_at_limit(screw))
    found.emplace_back(
        "The best twist or rise lies at a limit of the search, so the true one may lie beyond. "
        "Widen the range.");
  if (candidates.size() > 1 && candidates[1].score > kNearShare * score) {
    found.push_back(fmt::format(
        "A twist of {:.3f} degrees with a rise of {:.3f} A fits nearly as well as {:.3f} with "
        "{:.3f}: it scores {:.2f} against "
        "{:.2f}. Refine with each, and keep the one that gives the features of a protein.",
        candidates[1].screw.twist_degrees, candidates[1].screw.rise_angstrom, screw.twist_degrees,
        screw.rise_angstrom, candidates[1].score, score));
  }
  return found;
}

ScrewScorer::ScrewScorer(const Volume& map, const Tube& tube)
    : pixel_angstrom_(map.pixel_angstrom),
      planes_(std::clamp(2 * static_cast<int>(std::ceil(map.box * tube.central_share / 2)) + 3, 7,
                         map.box - 3)) {
  // Sharp ends would ring, and pull the rise towards whole voxels.
  std::vector<double> window(planes_);
  for (int z = 0; z < planes_; ++z)
    window[z] =
        fourier::taper(std::abs(z - (planes_ - 1) / 2.0), planes_ / 4.0, planes_ / 4.0 + 0.5);
  const double around =
      kernels::kPi * std::min(tube.outer_angstrom / pixel_angstrom_, 1.0 * map.box);
  const auto angles = static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(8.0, around))));
  const std::vector<float> power = power_by_order(map, tube, window, angles);

  columns_ = kTurnOversampling * angles;
  rows_ = kHeightOversampling * 2 * planes_;
  std::vector<std::complex<float>> padded(Index{rows_} * (columns_ / 2 + 1));
  for (int line = 1 - planes_; line < planes_; ++line) {
    std::copy_n(&power[Index{(line + 2 * planes_) % (2 * planes_)} * (angles / 2 + 1)], angles / 2,
                &padded[Index{(line + rows_) % rows_} * (columns_ / 2 + 1)]);
  }
  table_.resize(Index{rows_} * columns_);
  fourier::FftwPlan(fourier::FftKind::kRealInverse, {rows_, columns_}, padded.data(), table_.data())
      .run(padded.data(), table_.data());
  const float top = std::max(table_.front(), 1e-30F);
  for (float& value : table_) value /= top;
  for (int height = 0; height <= planes_; ++height) {
    overlap_.push_back(
        std::inner_product(window.begin() + height, window.end(), window.begin(), 0.0) /
        std::inner_product(window.begin(), window.end(), window.begin(), 0.0));
  }
  // From the curvature at the origin, as if the peak were a Gaussian.
  turn_width_ = std::min(30.0, 360.0 / columns_ / std::sqrt(std::max(1e-6, 2.0 * (1 - table_[1]))));
  height_width_ = std::min(
      3.0, 1.0 / kHeightOversampling / std::sqrt(std::max(1e-6, 2.0 * (1 - table_[columns_]))));
}

const float* ScrewScorer::row_of_table(int row) const {
  return &table_[Index{row < 0 ? row + rows_ : row} * columns_];
}

double ScrewScorer::correlation(double turn, double height) const {
  const double column = (turn / 360 - std::floor(turn / 360)) * columns_;
  const double row = height * kHeightOversampling;
  const auto left = static_cast<int>(column);
  const auto below = static_cast<int>(row);
  const std::array across = cubic(column - left);
  const std::array up = cubic(row - below);
  double value = 0;
  for (int i = 0; i < 4; ++i) {
    const float* own = row_of_table(below + i - 1);
    for (int j = 0; j < 4; ++j) value += up[i] * across[j] * own[(left + j - 1) & (columns_ - 1)];
  }
  return value;
}

template <typename Visit>
double ScrewScorer::for_each_copy(double rise_angstrom, Visit&& visit) const {
  const double rise = rise_angstrom / pixel_angstrom_;
  // A very short rise is judged by every few steps.
  const double stride = std::ceil(0.5 / rise);
  double weight = 1e-9;
  for (int i = 1; i * stride * rise < planes_ - 1; ++i) {
    const double height = i * stride * rise;
    const auto below = static_cast<int>(height);
    const std::array up = cubic(height - below);
    visit(i * stride, height);
    for (int k = 0; k < 4; ++k) weight += up[k] * overlap_[std::abs(below + k - 1)];
  }
  return weight;
}

double ScrewScorer::score(const Screw& screw) const {
  double total = 0;
  const double weight = for_each_copy(screw.rise_angstrom, [&](double steps, double height) {
    total += correlation(steps * screw.twist_degrees, height);
  });
  return total / weight;
}

std::vector<float> ScrewScorer::scores_along(const Screw& first, double step_degrees,
                                             int count) const {
  // Turns are counted in parts of 2^64, which go round by themselves.
  const auto in_parts = [](double degrees) {
    return static_cast<std::uint64_t>(0x1p63 * (degrees / 360 - std::floor(degrees / 360))) * 2;
  };
  const int bits = std::countr_zero(static_cast<unsigned>(columns_));
  std::vector<float> totals(count);
  std::vector<float> line(columns_);
  std::vector<std::array<float, 4>> cubics(columns_);
  const double weight = for_each_copy(first.rise_angstrom, [&](double steps, double height) {
    const auto below = static_cast<int>(height * kHeightOversampling);
    const std::array up = cubic(height * kHeightOversampling - below);
    std::ranges::fill(line, 0);
    for (int i = 0; i < 4; ++i) {
      const float* own = row_of_table(below + i - 1);
      for (int c = 0; c < columns_; ++c) line[c] += static_cast<float>(up[i]) * own[c];
    }
    for (int c = 0; c < columns_; ++c) {
      const auto at = [&](int ahead) { return line[(c + ahead) & (columns_ - 1)]; };
      cubics[c] = {at(0), (at(1) - at(-1)) / 2, at(-1) - 2.5F * at(0) + 2 * at(1) - at(2) / 2,
                   1.5F * (at(0) - at(1)) + (at(2) - at(-1)) / 2};
    }
    std::uint64_t turn = in_parts(steps * first.twist_degrees);
    const std::uint64_t step = in_parts(steps * step_degrees);
    for (float& total : totals) {
      const auto& [a, b, c, d] = cubics[turn >> (64 - bits)];
      const float t = 0x1p-24F * static_cast<float>(static_cast<int>(turn << bits >> 40U));
      total += a + t * (b + t * (c + t * d));
      turn += step;
    }
  });
  for (float& total : totals) total /= static_cast<float>(weight);
  return totals;
}

Screw ScrewScorer::steps_at(double rise_angstrom) const {
  const double copies = std::max(1.0, planes_ * pixel_angstrom_ / (2 * rise_angstrom));
  return {turn_width_ / copies, height_width_ * pixel_angstrom_ / copies};
}

ScoredScrew ScrewScorer::climb(ScoredScrew start, const ScrewRange& range, double finest) const {
  const Screw steps = steps_at(start.screw.rise_angstrom);
  double size = 1;
  for (int round = 0; size > finest && round < 200; ++round) {
    const ScoredScrew from = start;
    for (const int twist : {-1, 0, 1}) {
      for (const int rise : {-1, 0, 1}) {
        if (twist == 0 && rise == 0) continue;
        const Screw own = clamped({from.screw.twist_degrees + twist * size * steps.twist_degrees,
                                   from.screw.rise_angstrom + rise * size * steps.rise_angstrom},
                                  range);
        if (const double value = score(own); value > start.score) start = {own, value};
      }
    }
    if (start.score == from.score) size /= 2;
  }
  return start;
}

ScoredScrew ScrewScorer::best_within(const ScrewRange& range) const {
  const auto& [least, most, given] = range;
  const Screw steps = steps_at(least.rise_angstrom);
  const auto count = [](double span, double own, double asked) {
    return intervals(span, asked > 0 ? std::min(own, asked) : own, 1000);
  };
  const int twists =
      count(most.twist_degrees - least.twist_degrees, steps.twist_degrees, given.twist_degrees);
  const int rises =
      count(most.rise_angstrom - least.rise_angstrom, steps.rise_angstrom, given.rise_angstrom);
  ScoredScrew best{least, -HUGE_VAL};
  for (int r = 0; r <= rises; ++r) {
    for (int t = 0; t <= twists; ++t) {
      const Screw own{
          std::lerp(least.twist_degrees, most.twist_degrees, t / std::max(1.0, 1.0 * twists)),
          std::lerp(least.rise_angstrom, most.rise_angstrom, r / std::max(1.0, 1.0 * rises))};
      if (const double value = score(own); value > best.score) best = {own, value};
    }
  }
  return climb(best, range, kExactly);
}

ScrewRange ScrewScorer::widest_range() const {
  return {{-180, pixel_angstrom_}, {180, planes_ * pixel_angstrom_ / 3}};
}

bool ScrewScorer::implies(const Screw& screw, const Screw& other, int fold) const {
  const double steps = std::round(other.rise_angstrom / screw.rise_angstrom);
  return steps > 0 &&
         std::abs(other.rise_angstrom - steps * screw.rise_angstrom) <
             height_width_ * pixel_angstrom_ &&
         std::abs(std::remainder(other.twist_degrees - steps * screw.twist_degrees, 360.0 / fold)) <
             turn_width_;
}

/// Every multiple of a helix's step is a symmetry too, and may score higher by chance.
ScoredScrew ScrewScorer::smallest_step(const ScoredScrew& peak, const ScrewRange& range,
                                       int fold) const {
  for (auto parts = static_cast<int>(peak.screw.rise_angstrom / range.least.rise_angstrom);
       parts > 0; --parts) {
    ScoredScrew best{{}, -HUGE_VAL};
    for (int turns = 0; turns < parts; ++turns) {
      const double twist =
          std::remainder((peak.screw.twist_degrees + 360.0 * turns / fold) / parts, 360.0 / fold);
      const Screw own = clamped({twist, peak.screw.rise_angstrom / parts}, range);
      if (const double value = score(own); value > best.score) best = {own, value};
    }
    if (best.score >= (parts > 1 ? 0.9 : 0.97) * peak.score) return climb(best, range, kRoughly);
    // Overlapping segments share their noise, which favours the step from one to the next. A true
    // step within that then scores far less, but is still a peak, exactly where it should be.
    // Under two voxels a map cannot show layers, and any step along a strand scores as well.
    if (parts == 1 || best.score < 0.7 * peak.score ||
        best.screw.rise_angstrom < 2 * pixel_angstrom_)
      continue;
    const ScoredScrew top = climb(best, range, kRoughly);
    if (std::lround(peak.screw.rise_angstrom / top.screw.rise_angstrom) == parts &&
        implies(top.screw, peak.screw, fold))
      return top;
  }
  return peak;
}

int ScrewScorer::find_fold(double score) const {
  constexpr int kMostFold = 24;
  for (int fold = std::min(kMostFold, static_cast<int>(360 / (4 * turn_width_))); fold > 1;
       --fold) {
    double least = 1;
    for (int i = 1; i < fold; ++i) least = std::min(least, correlation(360.0 * i / fold, 0));
    if (least > kNearShare * score) return fold;
  }
  return 1;
}

ScrewLandscape ScrewScorer::survey(const ScrewRange& range) const {
  constexpr int kColumns = ScrewLandscape::kColumns;
  constexpr int kRows = ScrewLandscape::kRows;
  constexpr std::size_t kMostCandidates = 5;
  constexpr int kMostClimbs = 300;
  const auto& [least, most, unused] = range;
  const double rises = most.rise_angstrom - least.rise_angstrom;
  const double twists = most.twist_degrees - least.twist_degrees;
  std::vector<ScoredScrew> cells(Index{kRows} * kColumns, {least, -1});
  for (int row = 0; row < kRows; ++row) {
    const Screw steps = steps_at(least.rise_angstrom + rises * row / kRows);
    // Twice as coarse still lands on the side of every peak.
    const auto count = [](double span, double step) {
      return static_cast<int>(std::clamp(std::ceil(span / (2 * step)), 1.0, 24.0));
    };
    const int heights = count(rises / kRows, steps.rise_angstrom);
    const int turns = count(twists / kColumns, steps.twist_degrees);
    for (int r = 0; r < heights; ++r) {
      const double step = twists / (kColumns * turns);
      const Screw first{least.twist_degrees + step / 2,
                        least.rise_angstrom + rises * (row + (r + 0.5) / heights) / kRows};
      const std::vector<float> scores = scores_along(first, step, kColumns * turns);
      for (Index column = 0; column < kColumns; ++column) {
        const auto best =
            std::ranges::max_element(std::span(scores).subspan(column * turns, turns));
        const auto place = static_cast<double>(&*best - scores.data());
        ScoredScrew& cell = cells[Index{row} * kColumns + column];
        if (*best > cell.score)
          cell = {{first.twist_degrees + step * place, first.rise_angstrom}, *best};
      }
    }
  }
  ScrewLandscape found{.range = range, .scores = {}, .candidates = {}};
  for (const ScoredScrew& cell : cells) found.scores.push_back(static_cast<float>(cell.score));
  std::ranges::stable_sort(cells, std::greater(), &ScoredScrew::score);
  const std::span leaders = std::span(cells).first(kMostClimbs);
  for (ScoredScrew& cell : leaders) cell = climb(cell, range, kRoughly);
  std::ranges::stable_sort(leaders, std::greater(), &ScoredScrew::score);
  found.fold = find_fold(cells.front().score);
  const auto is_known = [&](const Screw& own) {
    return std::ranges::any_of(found.candidates, [&](const ScoredScrew& known) {
      return implies(known.screw, own, found.fold) || implies(own, known.screw, found.fold);
    });
  };
  int climbs = 0;
  for (const ScoredScrew& cell : cells) {
    if (is_known(cell.screw)) continue;
    if (found.candidates.size() == kMostCandidates || ++climbs > 10 * kMostClimbs) break;
    const ScoredScrew peak = climb(cell, range, kRoughly);
    if (is_known(peak.screw)) continue;
    const ScoredScrew step = smallest_step(peak, range, found.fold);
    if (!is_known(step.screw)) found.candidates.push_back(climb(step, range, kExactly));
  }
  std::ranges::stable_sort(std::span(found.candidates).subspan(1), std::greater(),
                           &ScoredScrew::score);
  return found;
}

}  // namespace verglas::model
