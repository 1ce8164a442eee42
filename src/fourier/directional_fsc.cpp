#include "verglas/fourier/directional_fsc.hpp"

#include <fmt/core.h>

#include <numbers>
#include <numeric>

#include "verglas/fourier/half_transform.hpp"

namespace verglas::fourier {
namespace {

constexpr int kCones = 200;
constexpr double kHalfAngle = 20 * std::numbers::pi / 180;
/// Even views gave up to 1.31, from noise and from the molecule's own shape.
constexpr double kMostIsotropic = 1.5;
/// A cone has few voxels in a shell, so the sums of its neighbours are added, out to so many.
constexpr int kSmoothingShells = 2;

struct Products {
  double cross = 0, first = 0, second = 0;

  void add(const Products& other, double weight = 1) {
    cross += weight * other.cross;
    first += weight * other.first;
    second += weight * other.second;
  }
};

/// Directions, without their sign, as squares on three faces of a cube.
struct Patches {
  static constexpr int kSide = 17;
  static constexpr int kCount = 3 * kSide * kSide;

  static int of(const std::array<int, 3>& k) {
    const auto face =
        std::ranges::max_element(k, {}, [](int own) { return std::abs(own); }) - k.begin();
    const float scale = kSide / 2.F / static_cast<float>(k[face]);
    const auto square = [&](int step) {
      return std::min(kSide - 1, static_cast<int>(static_cast<float>(k[(face + step) % 3]) * scale +
                                                  kSide / 2.F));
    };
    return (static_cast<int>(face) * kSide + square(1)) * kSide + square(2);
  }

  static double cosine(int patch, const Offset& axis) {
    const int face = patch / kSide / kSide;
    const double u = (2 * (patch / kSide % kSide) + 1 - kSide) /
                     double{kSide};  // NOLINT(bugprone-integer-division)
    const double v = (2 * (patch % kSide) + 1 - kSide) / double{kSide};
    return (axis[face] + u * axis[(face + 1) % 3] + v * axis[(face + 2) % 3]) / std::hypot(1, u, v);
  }
};

/// A Fibonacci spiral over the upper half of the sphere.
Offset cone_axis(int index) {
  const double z = 1 - index / (kCones - 0.5);
  const double turn = index * 2 * std::numbers::pi / std::numbers::phi;
  return {std::sqrt(1 - z * z) * std::cos(turn), std::sqrt(1 - z * z) * std::sin(turn), z};
}

Spectrum smoothed_fsc(const std::vector<Products>& shells) {
  Spectrum fsc(shells.size(), 1);
  const auto count = static_cast<int>(shells.size());
  for (int s = 1; s < count; ++s) {
    Products sum;
    for (int near = std::max(1, s - kSmoothingShells);
         near <= std::min(count - 1, s + kSmoothingShells); ++near)
      sum.add(shells[near], kSmoothingShells + 1 - std::abs(near - s));
    fsc[s] = sum.first * sum.second > 0 ? sum.cross / std::sqrt(sum.first * sum.second) : 0;
  }
  return fsc;
}

/// Over about 15 degrees, so that the worst cone is the middle of a gap, and not a chance dip.
void smooth_areas(std::vector<DirectionalFsc::Cone>& cones) {
  constexpr double kSharpness = 8;
  const std::vector<DirectionalFsc::Cone> raw = cones;
  for (DirectionalFsc::Cone& cone : cones) {
    double sum = 0;
    double total = 0;
    for (const DirectionalFsc::Cone& other : raw) {
      const double cosine =
          std::inner_product(cone.axis.begin(), cone.axis.end(), other.axis.begin(), 0.0);
      const double weight = std::exp(kSharpness * (cosine * cosine - 1));
      sum += weight * other.area;
      total += weight;
    }
    cone.area = sum / total;
  }
}

std::string name_of(const Offset& axis) {
  const auto rounded = [&](int i) { return std::round(100 * axis[i]) / 100 + 0.0; };
  return fmt::format("({:.2f}, {:.2f}, {:.2f})", rounded(0), rounded(1), rounded(2));
}

}  // namespace

bool DirectionalFsc::is_anisotropic() const { return anisotropy() > kMostIsotropic; }

std::string DirectionalFsc::summary() const {
  return fmt::format(
      "The resolution is {:.2f} A in the best direction, {}, and {:.2f} A in the worst, {}. The "
      "anisotropy is {:.2f}.",
      best().resolution_angstrom, name_of(best().axis), worst().resolution_angstrom,
      name_of(worst().axis), anisotropy());
}

std::string DirectionalFsc::warning() const {
  if (!is_anisotropic()) return {};
  return fmt::format(
      "The map is anisotropic: along {} it reaches only {:.2f} A, against {:.2f} A at best, and "
      "will look smeared that way. Too few particles are seen at right angles to that axis.",
      name_of(worst().axis), worst().resolution_angstrom, best().resolution_angstrom);
}

DirectionalFsc directional_fsc(Volume first, Volume second, const Volume& mask,
                               const MaskedFsc& whole) {
  const int shells = first.box / 2 + 1;
  const double box_angstrom = first.box * first.pixel_angstrom;
  const auto transform = [&](Volume& map) {
    return HalfTransform(mask.voxels.empty() ? std::move(map) : masked(std::move(map), mask));
  };
  const HalfTransform a = transform(first);
  const HalfTransform b = transform(second);
  std::vector<Products> patches(Index{Patches::kCount} * shells);
  std::vector<Products> all(shells);
  a.for_each_frequency([&](int x, int y, int z, double radius) {
    const auto shell = std::lrint(radius);
    if (shell == 0 || shell >= shells) return;
    const std::complex<double> own = a.at(x, y, z);
    const std::complex<double> other = b.at(x, y, z);
    const Products products{own.real() * other.real() + own.imag() * other.imag(), std::norm(own),
                            std::norm(other)};
    // The plane x = 0 holds both of two Friedel mates.
    patches[Index{Patches::of({x, y, z})} * shells + shell].add(products, x == 0 ? 0.5 : 1);
    all[shell].add(products);
  });

  DirectionalFsc result;
  for (int i = 0; i < kCones; ++i) {
    const Offset axis = cone_axis(i);
    std::vector<Products> sums(shells);
    for (int patch = 0; patch < Patches::kCount; ++patch) {
      if (std::abs(Patches::cosine(patch, axis)) < std::cos(kHalfAngle)) continue;
      for (int s = 1; s < shells; ++s) {
        // Shells count alike, or the strong would drown their neighbours.
        const double power = all[s].first + all[s].second;
        if (power > 0) sums[s].add(patches[Index{patch} * shells + s], s * s / power);
      }
    }
    const Spectrum fsc = whole.correct(smoothed_fsc(sums));
    result.cones.push_back({.axis = axis,
                            .fsc = fsc,
                            .resolution_angstrom = resolution_angstrom(fsc, 0.143, box_angstrom),
                            .area = std::max(1.0, std::accumulate(fsc.begin(), fsc.end(), 0.0))});
  }
  smooth_areas(result.cones);
  std::ranges::stable_sort(result.cones, std::greater(), &DirectionalFsc::Cone::area);
  return result;
}

}  // namespace verglas::fourier
