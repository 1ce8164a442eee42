#include "tests/support/microscope.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <complex>
#include <numbers>

#include "tests/support/oracle.hpp"
#include "tests/support/program.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/half_transform.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::testing {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kAtomSigma = 2.2;
constexpr double kAtomHeight = 1.8;

std::vector<oracle::Point> molecule_atoms() {
  Random random{7};
  std::vector<oracle::Point> atoms;
  while (atoms.size() < 60) {
    const oracle::Point atom{random.uniform(-28, 28), random.uniform(-22, 22),
                             random.uniform(-18, 18)};
    if (std::hypot(atom[0], atom[1], atom[2]) < 28) atoms.push_back(atom);
  }
  return atoms;
}

struct Exposure {
  geometry::Pose pose;
  double defocus;
};

double wavelength_at(double kilovolts) {
  return 0.387832 / std::sqrt(kilovolts * (1 + 0.978466e-3 * kilovolts));
}

/// The CTF and the odd phase at one true frequency.
std::pair<double, double> transfer_at(const Microscope& scope, double defocus, double x, double y) {
  const double wavelength = wavelength_at(scope.voltage_kv);
  const double r2 = x * x + y * y;
  const std::array odd{y,
                       x,
                       3 * x * x * y - y * y * y,
                       (3 * r2 - 2) * y,
                       (3 * r2 - 2) * x,
                       x * x * x - 3 * x * y * y};
  const std::array even{1.0,
                        2 * x * y,
                        2 * r2 - 1,
                        x * x - y * y,
                        4 * x * y * (x * x - y * y),
                        (4 * r2 - 3) * 2 * x * y,
                        6 * r2 * r2 - 6 * r2 + 1,
                        (4 * r2 - 3) * (x * x - y * y),
                        r2 * r2 - 8 * x * x * y * y};
  double chi = kTurn / 2 * wavelength * defocus * r2 -
               kTurn / 4 * scope.cs_mm * 1e7 * std::pow(wavelength, 3) * r2 * r2 +
               scope.phase_shift_degrees * kTurn / 360 + std::asin(0.1);
  double phase = -kTurn * scope.cs_mm * 1e7 * wavelength * wavelength * r2 *
                 (x * scope.tilt_mrad[0] + y * scope.tilt_mrad[1]) / 1000;
  for (std::size_t i = 0; i < even.size(); ++i) chi -= scope.even[i] * even[i];
  for (std::size_t i = 0; i < odd.size(); ++i) phase += scope.odd[i] * odd[i];
  return {std::sin(chi), phase};
}

std::vector<float> expose(const Microscope& scope, const std::vector<oracle::Point>& atoms,
                          const Exposure& exposure, Random& random) {
  Volume image = Volume::zeros(scope.box, scope.pixel_angstrom, true);
  for (float& pixel : image.voxels) pixel = static_cast<float>(scope.noise * random.normal());
  fourier::HalfTransform transform(image);
  const oracle::Matrix a = oracle::rotation(exposure.pose.angles);
  const double field = scope.box * scope.pixel_angstrom;
  // The sum of one atom's voxels on the default grid, over the pixels of that grid in this field.
  const double mass =
      kAtomHeight * std::pow(kTurn, 1.5) * std::pow(kAtomSigma / 3, 3) * std::pow(3 / field, 2);
  transform.for_each_frequency([&](int kx, int ky, int /*kz*/, double radius) {
    const std::array<double, 4>& m = scope.magnification;
    const double x = (m[0] * kx + m[1] * ky) / field;
    const double y = (m[2] * kx + m[3] * ky) / field;
    const auto [ctf, phase] = transfer_at(scope, exposure.defocus, x, y);
    std::complex<double> signal;
    for (const oracle::Point& atom : atoms) {
      double turns = 0;
      double height = 0;
      for (int i = 0; i < 3; ++i) {
        turns += (x * a[0][i] + y * a[1][i]) * atom[i];
        height += scope.curvature * a[2][i] * atom[i];
      }
      signal += std::polar(mass, -kTurn * turns) *
                (height == 0 ? ctf : transfer_at(scope, exposure.defocus - height, x, y).first);
    }
    const double shift =
        (kx * exposure.pose.origin_x_angstrom + ky * exposure.pose.origin_y_angstrom) / field +
        (kx + ky) / 2.0;
    signal *= std::polar(std::exp(-kTurn * kTurn / 2 * kAtomSigma * kAtomSigma * (x * x + y * y)),
                         phase + kTurn * shift);
    double gain = std::lerp(1, scope.mtf_at_nyquist, std::min(1.0, 2 * radius / scope.box));
    if (scope.flips_phases && ctf < 0) gain = -gain;
    if (scope.premultiplies) gain *= ctf;
    transform.at(kx, ky, 0) =
        (transform.at(kx, ky, 0) + std::complex<float>(signal)) * static_cast<float>(gain);
  });
  return std::move(transform).to_map(scope.pixel_angstrom).voxels;
}

std::string loop_of(const char* block, std::initializer_list<const char*> labels) {
  return fmt::format("\n# version 30001\n\ndata_{}\n\nloop_\n_rln{}\n", block,
                     fmt::join(labels, "\n_rln"));
}

std::string optics_block(const std::vector<Microscope>& groups) {
  std::string text =
      loop_of("optics", {"OpticsGroup", "OpticsGroupName", "ImageSize", "ImagePixelSize",
                         "MicrographOriginalPixelSize", "ImageDimensionality", "Voltage",
                         "SphericalAberration", "AmplitudeContrast", "OddZernike", "EvenZernike",
                         "MagMat00", "MagMat01", "MagMat10", "MagMat11",
                         "CtfDataAreCtfPremultiplied", "MtfFileName", "BeamTiltX", "BeamTiltY"});
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const Microscope& scope = groups[g];
    const std::string mtf = fmt::format("mtf{}.star", scope.mtf_at_nyquist);
    write_text(mtf, loop_of("mtf", {"ResolutionInversePixel", "MtfValue"}) +
                        fmt::format("0 1\n0.5 {}\n", scope.mtf_at_nyquist));
    text += fmt::format("{0} g{0} {1} {2} {2} 2 {9} {10} 0.1 [{3}] [{4}] {5} {6:d} {7} {8}\n",
                        g + 1, scope.box, scope.pixel_angstrom, fmt::join(scope.odd, ","),
                        fmt::join(scope.even, ","), fmt::join(scope.magnification, " "),
                        scope.premultiplies, mtf, fmt::join(scope.tilt_mrad, " "), scope.voltage_kv,
                        scope.cs_mm);
  }
  return text;
}

}  // namespace

Volume molecule_map() {
  Volume map = Volume::zeros(32, 3);
  for (const oracle::Point& atom : molecule_atoms()) {
    map.for_each_voxel([&](float& voxel, int x, int y, int z) {
      const double squared = std::pow(3 * x - atom[0], 2) + std::pow(3 * y - atom[1], 2) +
                             std::pow(3 * z - atom[2], 2);
      if (squared < 200)
        voxel +=
            static_cast<float>(kAtomHeight * std::exp(-squared / (2 * kAtomSigma * kAtomSigma)));
    });
  }
  return map;
}

void take_images(const std::vector<Microscope>& groups, int particles, double junk_share) {
  Random random{particles};
  std::vector<std::vector<float>> stacks(groups.size());
  std::string stated =
      loop_of("particles", {"ImageName", "MicrographName", "OpticsGroup", "RandomSubset",
                            "DefocusU", "DefocusV", "DefocusAngle", "AngleRot", "AngleTilt",
                            "AnglePsi", "OriginXAngst", "OriginYAngst", "PhaseShift"});
  std::string unstated = stated;
  for (int row = 0; row < particles; ++row) {
    const auto [image, g] = std::div(row, static_cast<int>(groups.size()));
    const Exposure exposure{
        {{random.uniform(-180, 180), std::acos(random.uniform(-1, 1)) * 360 / kTurn,
          random.uniform(-180, 180)},
         random.uniform(-4, 4),
         random.uniform(-4, 4)},
        random.uniform(3000, 7000) * wavelength_at(300) / wavelength_at(groups[g].voltage_kv)};
    std::vector<oracle::Point> atoms = molecule_atoms();
    for (oracle::Point& atom : atoms) {
      for (double& coordinate : atom)
        coordinate += row >= particles * (1 - junk_share) ? 9 * random.normal() : 0;
    }
    const std::vector<float> pixels = expose(groups[g], atoms, exposure, random);
    stacks[g].insert(stacks[g].end(), pixels.begin(), pixels.end());
    const geometry::Pose& pose = exposure.pose;
    const std::string start = fmt::format(
        "{0}@group{1}.mrcs mic{1:03}.mrc {1} {2} {3} {3} 0 {4} {5} {6} {7} {8}", image + 1, g + 1,
        image % 2 + 1, exposure.defocus, pose.angles.rot, pose.angles.tilt, pose.angles.psi,
        pose.origin_x_angstrom, pose.origin_y_angstrom);
    stated += fmt::format("{} {}\n", start, groups[g].phase_shift_degrees);
    unstated += start + " 0\n";
  }
  std::vector<Microscope> plain;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    io::write_stack(fmt::format("group{}.mrcs", g + 1), stacks[g], groups[g].box,
                    groups[g].pixel_angstrom);
    plain.push_back({.box = groups[g].box,
                     .pixel_angstrom = groups[g].pixel_angstrom,
                     .voltage_kv = groups[g].voltage_kv,
                     .cs_mm = groups[g].cs_mm});
  }
  write_text("stated.star", optics_block(groups) + stated);
  write_text("unstated.star", optics_block(plain) + unstated);
  io::write_volume("truth.mrc", molecule_map());
}

}  // namespace verglas::testing
