// A sphere is transformed in a box that just holds it, and not in the map's. Its transform is
// smooth on that scale, so the map's own shells can be interpolated.
#include "local_resolution.hpp"

#include <fmt/core.h>

#include <complex>

#include "verglas/base/error.hpp"
#include "verglas/fourier/fftw_plan.hpp"
#include "verglas/fourier/maps.hpp"

namespace verglas::tools {
namespace {

using Point = std::array<int, 3>;
using Frequencies = std::vector<std::complex<float>>;

/// What one thread works in.
struct SphereRoom {
  explicit SphereRoom(int box)
      : voxels(Index{box} * box * box),
        first(Index{box} * box * (box / 2 + 1)),
        second(first.size()) {}

  std::vector<float> voxels;
  Frequencies first;
  Frequencies second;
};

class Sphere {
 public:
  Sphere(int radius, int edge, int map_box)
      : box_(fourier::quick_box(2 * (radius + edge))),
        map_box_(map_box),
        weights_(fourier::spherical_mask(box_, 1, radius, edge).voxels),
        room_(box_),
        forward_(fourier::FftKind::kRealForward, {box_, box_, box_}, room_.voxels.data(),
                 room_.first.data()),
        inverse_(fourier::FftKind::kRealInverse, {box_, box_, box_}, room_.first.data(),
                 room_.voxels.data()) {
    for (int row = 0; row < box_ * box_; ++row) {
      const int y = std::min(row % box_, box_ - row % box_);
      const int z = std::min(row / box_, box_ - row / box_);
      for (int x = 0; x <= box_ / 2; ++x) squares_.push_back(x * x + y * y + z * z);
    }
  }

  [[nodiscard]] const SphereRoom& room() const { return room_; }

  /// Calls `visit(index in the map, index in the sphere's box, length)` for each row that they
  /// share.
  template <typename Visit>
  void for_each_row(const Point& centre, Visit&& visit) const {
    Point low{};
    Point high{};
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::max(0, box_ / 2 - centre[axis] - map_box_ / 2);
      high[axis] = std::min(box_, box_ / 2 - centre[axis] + map_box_ - map_box_ / 2);
    }
    const auto in_map = [&](int axis, int own) {
      return Index{own - box_ / 2 + centre[axis] + map_box_ / 2};
    };
    for (int z = low[2]; z < high[2]; ++z) {
      for (int y = low[1]; y < high[1]; ++y) {
        visit((in_map(2, z) * map_box_ + in_map(1, y)) * map_box_ + in_map(0, low[0]),
              (Index{z} * box_ + y) * box_ + low[0], high[0] - low[0]);
      }
    }
  }

  [[nodiscard]] const std::vector<float>& weights() const { return weights_; }

  /// On the map's shells.
  Spectrum fsc(const Volume& first, const Volume& second, const Point& centre,
               SphereRoom& room) const {
    transform(first, centre, true, room.voxels, room.first);
    transform(second, centre, true, room.voxels, room.second);
    std::vector<std::array<double, 3>> rings(std::ranges::max(squares_) + 1);
    for (std::size_t i = 0; i < squares_.size(); ++i) {
      const std::complex<float> a = room.first[i];
      const std::complex<float> b = room.second[i];
      std::array<double, 3>& ring = rings[squares_[i]];
      ring[0] += a.real() * b.real() + a.imag() * b.imag();
      ring[1] += a.real() * a.real() + a.imag() * a.imag();
      ring[2] += b.real() * b.real() + b.imag() * b.imag();
    }
    // Wide enough to span the gap between the first two rings.
    const double reach = std::max(1.0, 0.6 * shell_of(1));
    std::vector<std::array<double, 3>> shells(map_box_ / 2 + 1);
    for (int square = 0; square < std::ssize(rings); ++square) {
      const double shell = shell_of(square);
      const int last = std::min(map_box_ / 2, static_cast<int>(shell + reach));
      for (int s = std::max(0, static_cast<int>(std::ceil(shell - reach))); s <= last; ++s) {
        for (int i = 0; i < 3; ++i)
          shells[s][i] += (1 - std::abs(s - shell) / reach) * rings[square][i];
      }
    }
    Spectrum curve;
    for (const auto& [cross, aa, bb] : shells)
      curve.push_back(aa * bb > 0 ? cross / std::sqrt(aa * bb) : 0);
    curve[0] = 1;
    return curve;
  }

  /// Leaves that part of the map in `room.voxels`, weighed by `gain(the map's shell)`.
  template <typename Gain>
  void filter(const Volume& map, const Point& centre, Gain&& gain, SphereRoom& room) const {
    transform(map, centre, false, room.voxels, room.first);
    std::vector<float> gains(3 * (box_ / 2) * (box_ / 2) + 1);
    for (int square = 0; square < std::ssize(gains); ++square)
      gains[square] =
          static_cast<float>(gain(shell_of(square)) / static_cast<double>(weights_.size()));
    for (std::size_t i = 0; i < squares_.size(); ++i) room.first[i] *= gains[squares_[i]];
    inverse_.run(room.first.data(), room.voxels.data());
  }

 private:
  [[nodiscard]] double shell_of(int square) const { return std::sqrt(square) * map_box_ / box_; }

  void transform(const Volume& map, const Point& centre, bool is_masked, std::vector<float>& voxels,
                 Frequencies& out) const {
    std::ranges::fill(voxels, 0.F);
    for_each_row(centre, [&](Index from, Index to, int length) {
      for (int x = 0; x < length; ++x)
        voxels[to + x] = map.voxels[from + x] * (is_masked ? weights_[to + x] : 1);
    });
    forward_.run(voxels.data(), out.data());
  }

  int box_;
  int map_box_;
  std::vector<float> weights_;
  std::vector<int> squares_;  ///< The squared radius of each frequency.
  SphereRoom room_;
  fourier::FftwPlan forward_;
  fourier::FftwPlan inverse_;
};

int voxels_in(const char* flag, double angstrom, const Volume& map) {
  const double voxels = std::round(angstrom / map.pixel_angstrom);
  if (voxels >= 1 && 2 * voxels <= map.box) return static_cast<int>(voxels);
  throw Error(fmt::format("{} is {:g} A, which is under a pixel or over half of the box of {:g} A.",
                          flag, angstrom, map.box * map.pixel_angstrom),
              "give another value, or correct the pixel size with --angpix.");
}

std::vector<LocalResolution::Sample> grid_of_samples(int box, int step, int radius) {
  std::vector<LocalResolution::Sample> samples;
  for (int z = -box / 2; z < box / 2; z += step) {
    for (int y = -box / 2; y < box / 2; y += step) {
      for (int x = -box / 2; x < box / 2; x += step) {
        if (2 * (std::hypot(x, y, z) + radius) < box) samples.push_back({{x, y, z}, {}});
      }
    }
  }
  if (!samples.empty()) return samples;
  throw Error("no sphere of --locres_maskrad fits in the box at any point of the grid.",
              "lower --locres_sampling or --locres_maskrad.");
}

}  // namespace

LocalResolution measure_local_resolution(const Volume& first, const Volume& second,
                                         const Volume& sharpened, const LocalSpheres& spheres,
                                         int threads) {
  const int box = first.box;
  const double box_angstrom = box * first.pixel_angstrom;
  const auto length = [&](const char* flag, double given, double share_of_step) {
    return voxels_in(flag, given > 0 ? given : share_of_step * spheres.step_angstrom, first);
  };
  const int step = length("--locres_sampling", 0, 1);
  const int radius = length("--locres_maskrad", spheres.radius_angstrom, 0.5);
  const Sphere sphere(radius, length("--locres_edgwidth", spheres.edge_angstrom, 1), box);
  const int first_random =
      std::max(1, static_cast<int>(box_angstrom / spheres.randomised_angstrom));
  const std::pair<Volume, Volume> random = fourier::with_random_phases(first, second, first_random);

  LocalResolution local{.angstrom = Volume::zeros(box, first.pixel_angstrom),
                        .filtered = Volume::zeros(box, first.pixel_angstrom),
                        .samples = grid_of_samples(box, step, radius)};
  std::vector<float> totals(first.voxels.size());
  SphereRoom room = sphere.room();
#pragma omp parallel for ordered schedule(dynamic) firstprivate(room) num_threads(threads)
  for (LocalResolution::Sample& sample : local.samples) {
    fourier::MaskedFsc& fsc = sample.fsc;
    fsc.masked = sphere.fsc(first, second, sample.centre, room);
    fsc.randomised = sphere.fsc(random.first, random.second, sample.centre, room);
    fsc.first_random_shell = first_random;
    fsc.corrected = fsc.correct(fsc.masked);
    const double resolved = std::max<double>(fourier::last_shell_above(fsc.corrected, 0.143),
                                             box_angstrom / spheres.worst_angstrom);
    const int last = fourier::last_shell_above(fsc.corrected, 1e-4);
    const auto gain = [&](double shell) {
      const double own = std::lrint(shell) <= last ? fsc.corrected[std::lrint(shell)] : 0;
      return std::sqrt(2 * own / (1 + own)) * fourier::low_pass_weight(shell, std::round(resolved));
    };
    sphere.filter(sharpened, sample.centre, gain, room);
    const auto frequency = static_cast<float>(resolved / box_angstrom);
#pragma omp ordered
    sphere.for_each_row(sample.centre, [&](Index to, Index from, int count) {
      for (int x = 0; x < count; ++x) {
        const float weight = sphere.weights()[from + x];
        totals[to + x] += weight;
        local.angstrom.voxels[to + x] += weight * frequency;
        local.filtered.voxels[to + x] += weight * room.voxels[from + x];
      }
    });
  }
  for (std::size_t i = 0; i < totals.size(); ++i) {
    if (totals[i] == 0) continue;
    local.angstrom.voxels[i] = totals[i] / local.angstrom.voxels[i];
    local.filtered.voxels[i] /= totals[i];
  }
  return local;
}

}  // namespace verglas::tools
