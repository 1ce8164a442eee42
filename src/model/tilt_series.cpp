#include "verglas/model/tilt_series.hpp"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include "kernels/formulas/aberration.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::model {
namespace {

using geometry::Direction;
using geometry::Rotation;
using io::StarTable;

constexpr Index kMostTilts = 1000;

double value_or(const StarTable& table, std::string_view label, Index row, double absent) {
  return table.find(label) != nullptr ? table.bounded(label, -1e9, 1e9, row) : absent;
}

/// "[1,0,1]".
std::vector<double> list_in(const StarTable& table, std::string_view label, Index row) {
  std::string text = table.text(label, row);
  std::erase_if(text, [](char letter) { return letter == '[' || letter == ']' || letter == ' '; });
  std::vector<double> values;
  for (const auto word : std::views::split(text, ',')) {
    const std::optional<double> value = parse_real({word.begin(), word.end()});
    if (!value) {
      throw Error(fmt::format("{}: {} is not a list of numbers.", table.place(row), label),
                  "write it as [1,0,1], without spaces.");
    }
    values.push_back(*value);
  }
  return values;
}

Rotation rotation_of_tilt(const StarTable& table, Index row) {
  if (table.find("rlnTomoProjX") == nullptr) {
    const double x = geometry::radians(value_or(table, "rlnTomoXTilt", row, 0));
    const Rotation about_x{
        {1, 0, 0}, {0, std::cos(x), -std::sin(x)}, {0, std::sin(x), std::cos(x)}};
    return geometry::to_rotation(
               {0, -table.real("rlnTomoYTilt", row), -table.real("rlnTomoZRot", row)}) *
           about_x;
  }
  const auto axis = [&](const char* label) {
    std::vector<double> own = list_in(table, label, row);
    own.resize(3);
    return Direction{own[0], own[1], own[2]};
  };
  const Rotation matrix{axis("rlnTomoProjX"), axis("rlnTomoProjY"), axis("rlnTomoProjZ")};
  const auto [x, y, z] = matrix * geometry::transposed(matrix);
  if (std::max({std::abs(x.x - 1), std::abs(y.y - 1), std::abs(z.z - 1), std::abs(x.y),
                std::abs(x.z), std::abs(y.z)}) > 1e-3) {
    throw Error(
        fmt::format("{}: rlnTomoProjX, Y and Z are not the rows of a rotation.", table.place(row)),
        "export the tilt series again.");
  }
  // Rounding in the file must not take a pixel beyond the edge of a volume.
  const double sign =
      geometry::dot(matrix.z,
                    kernels::Vector3<double>{matrix.x.y * matrix.y.z - matrix.x.z * matrix.y.y,
                                             matrix.x.z * matrix.y.x - matrix.x.x * matrix.y.z,
                                             matrix.x.x * matrix.y.y - matrix.x.y * matrix.y.x}) < 0
          ? -1
          : 1;
  Rotation exact =
      geometry::to_rotation(geometry::to_angles({scaled(matrix.x, sign), matrix.y, matrix.z}));
  exact.x = scaled(exact.x, sign);
  return exact;
}

Tomogram read_tomogram(const io::StarFile& file, const StarTable& global, Index row,
                       bool needs_ctf) {
  const std::string name = global.text("rlnTomoName", row);
  const bool is_apart =
      global.find("rlnTomoTiltSeriesStarFile") != nullptr && file.find(name) == nullptr;
  const io::StarFile own =
      is_apart ? io::read_star(global.text("rlnTomoTiltSeriesStarFile", row)) : io::StarFile{};
  const StarTable& table =
      own.tables.size() == 1 ? own.tables.front() : (is_apart ? own : file).require(name);
  const double hand = global.real("rlnTomoHand", row);
  if (std::abs(hand) != 1 || table.rows() > kMostTilts) {
    throw Error(fmt::format("{}: rlnTomoHand is not 1 or -1, or {} has over {} tilts.",
                            global.place(row), name, kMostTilts),
                "correct that row.");
  }
  const double b_per_dose = value_or(global, "rlnCtfBfactorPerElectronDose", row, 0);
  Tomogram tomogram{hand * value_or(global, "rlnTomoDefocusSlope", row, 1), {}};
  for (Index i = 0; i < table.rows(); ++i) {
    Tilt& tilt = tomogram.tilts.emplace_back(Tilt{rotation_of_tilt(table, i), {}, 0});
    if (!needs_ctf) continue;
    if (table.find("rlnMicrographPreExposure") == nullptr) {
      throw Error(fmt::format("{}: the tilts of {} have no rlnMicrographPreExposure, so their dose "
                              "weights are not known.",
                              table.path, name),
                  "add each image's dose before it, in electrons per square A; give 0 if the "
                  "stacks were made without.");
    }
    const double dose = table.bounded("rlnMicrographPreExposure", 0, 1e5, i);
    const auto number = [&](const char* label) { return table.bounded(label, -1e9, 1e9, i); };
    tilt.defocus = {.u_angstrom = number("rlnDefocusU"),
                    .v_angstrom = number("rlnDefocusV"),
                    .angle_degrees = number("rlnDefocusAngle"),
                    .phase_shift_degrees = value_or(table, "rlnPhaseShift", i, 0),
                    .b_factor = std::max(0.0, b_per_dose) * dose,
                    .scale = value_or(table, "rlnCtfScalefactor", i, 1)};
    tilt.dose = b_per_dose > 0 ? 0 : dose;
  }
  return tomogram;
}

void require_same_microscope(const StarTable& global, Index row, const ParticleSet& set,
                             int group) {
  for (const char* label : {"rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast",
                            "rlnTomoTiltSeriesPixelSize"}) {
    if (global.find(label) == nullptr || set.optics_table.find(label) == nullptr ||
        std::abs(global.real(label, row) - set.optics_table.real(label, group)) <= 0.001)
      continue;
    throw Error(
        fmt::format("{}: {} is {}, but optics group {} of its particles has {}.", global.place(row),
                    label, global.text(label, row), group + 1, set.optics_table.text(label, group)),
        "use the tomogram set that the particles were extracted with.");
  }
}

std::vector<std::int16_t> visible_tilts(const StarTable& table, Index row,
                                        const Tomogram& tomogram) {
  const std::vector<double> flags = list_in(table, "rlnTomoVisibleFrames", row);
  std::vector<std::int16_t> visible;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] != 0) visible.push_back(static_cast<std::int16_t>(i));
  }
  if (flags.size() == tomogram.tilts.size() && !visible.empty()) return visible;
  throw Error(fmt::format("{}: rlnTomoVisibleFrames has {} entries, {} of them visible, but its "
                          "tomogram has {} tilts.",
                          table.place(row), flags.size(), visible.size(), tomogram.tilts.size()),
              "use the tomogram set that the particles were extracted with.");
}

/// From the tomograms alone, so that it does not change when particles are set aside.
Spectrum mean_transfers_of(const std::set<std::pair<std::string, const Tomogram*>>& tomograms,
                           const OpticsGroup& optics, const ImageGrid& grid) {
  constexpr std::size_t kMostTomograms = 20;
  constexpr double kLeast = 1e-5;
  const Spectrum rates = dose_rates(grid);
  Spectrum mean(rates.size());
  double count = 0;
  for (const auto& [name, tomogram] : tomograms | std::views::take(kMostTomograms)) {
    for (const Tilt& tilt : tomogram->tilts) {
      const kernels::Ctf ctf = make_ctf(optics, tilt.defocus, grid.box_angstrom());
      for (int s = 0; s < std::ssize(mean); ++s)
        mean[s] += mean_transfer(ctf, tilt.dose * rates[s], s);
      ++count;
    }
  }
  for (double& value : mean) value = count > 0 ? std::max(kLeast, value / count) : 1;
  return mean;
}

/// Extraction has taken those out of the images, but leaves them in the table.
void drop_odd_aberrations(std::vector<float>& polynomial) {
  for (int degree = 1; kernels::monomials_below(degree) < std::ssize(polynomial); degree += 2) {
    std::fill(polynomial.begin() + kernels::monomials_below(degree),
              polynomial.begin() +
                  std::min<Index>(kernels::monomials_below(degree + 1), std::ssize(polynomial)),
              0);
  }
}

}  // namespace

double Subtomogram::defocus_gain(const Tilt& tilt, const geometry::Pose& pose) const {
  const Direction origin{pose.origin_x_angstrom, pose.origin_y_angstrom, pose.origin_z_angstrom};
  return tomogram->defocus_slope *
         geometry::dot(tilt.rotation.z, position_angstrom - geometry::applied(frame, origin));
}

void read_tilt_series(const std::string& tomograms_path, bool needs_ctf, ParticleSet& set) {
  const io::StarFile file = io::read_star(tomograms_path);
  const StarTable& global = file.require("global");
  const StarTable& table = set.particle_table;
  std::map<std::string, std::pair<Index, std::shared_ptr<const Tomogram>>, std::less<>> tomograms;
  for (Index row = 0; row < global.rows(); ++row)
    tomograms[global.text("rlnTomoName", row)].first = row;
  std::vector<std::set<std::pair<std::string, const Tomogram*>>> by_group(set.optics.size());
  const bool is_centred = table.find("rlnCenteredCoordinateXAngst") != nullptr;
  double farthest_share = 0;
  for (Index row = 0; row < table.rows(); ++row) {
    const auto found = tomograms.find(table.require("rlnTomoName")[row]);
    if (found == tomograms.end()) {
      throw Error(fmt::format("{}: the tomogram {} is not in {}.", table.place(row),
                              table.text("rlnTomoName", row), tomograms_path),
                  "use the tomogram set that the particles were extracted with, or remove that "
                  "tomogram's particles.");
    }
    auto& [place, tomogram] = found->second;
    if (!tomogram)
      tomogram = std::make_shared<const Tomogram>(read_tomogram(file, global, place, needs_ctf));
    Particle& particle = set.particles[row];
    if (by_group[particle.optics_group].emplace(found->first, tomogram.get()).second)
      require_same_microscope(global, place, set, particle.optics_group);
    const auto coordinate = [&, at = place](char axis) {
      if (is_centred)
        return table.bounded(fmt::format("rlnCenteredCoordinate{}Angst", axis), -1e9, 1e9, row);
      const double size = global.bounded(fmt::format("rlnTomoSize{}", axis), 1, 1e9, at);
      const double pixels = table.bounded(fmt::format("rlnCoordinate{}", axis), -1e9, 1e9, row);
      farthest_share = std::max(farthest_share, pixels / size);
      return (pixels - size / 2) * global.real("rlnTomoTiltSeriesPixelSize", at);
    };
    const auto angle = [&](const char* name) {
      return value_or(table, fmt::format("rlnTomoSubtomogram{}", name), row, 0);
    };
    Subtomogram own{.tomogram = tomogram,
                    .frame = geometry::to_rotation({angle("Rot"), angle("Tilt"), angle("Psi")}),
                    .position_angstrom = {coordinate('X'), coordinate('Y'), coordinate('Z')},
                    .visible = visible_tilts(table, row, *tomogram)};
    const std::string& stack = set.stacks[particle.location.stack];
    // check_stacks reports a stack that is missing.
    own.has_blanks = own.visible.size() < tomogram->tilts.size() &&
                     std::filesystem::exists(stack) &&
                     io::MrcReader(stack).sections() == std::ssize(tomogram->tilts);
    particle.location.tilts =
        static_cast<std::int16_t>(own.has_blanks ? tomogram->tilts.size() : own.visible.size());
    particle.subtomogram = std::make_shared<const Subtomogram>(std::move(own));
  }
  for (std::size_t g = 0; g < set.optics.size(); ++g) {
    if (!needs_ctf) by_group[g].clear();
    set.optics[g].mean_transfers = mean_transfers_of(by_group[g], set.optics[g], set);
    drop_odd_aberrations(set.optics[g].aberrations);
  }
  if (is_centred || table.rows() < 20 || farthest_share > 0.4) return;
  warn(
      "{}: all particles lie in one corner of their tomograms, so rlnCoordinateX, Y and Z may be "
      "in binned pixels. As in RELION, they are "
      "read in pixels of the tilt series. If they are binned, each defocus is off, which matters "
      "beyond about 10 A.",
      table.path);
}

void require_tomograms(const ParticleSet& set, const std::string& tomograms_path) {
  if (set.has_tilts != tomograms_path.empty()) return;
  throw set.has_tilts ? Error(fmt::format("{} lists subtomograms, which need their tomogram set.",
                                          set.particle_table.path),
                              "give the optimisation set with --ios, or add --tomograms.")
                      : Error(fmt::format("{} is given, but {} does not list subtomograms.",
                                          tomograms_path, set.particle_table.path),
                              "extract them as 2D stacks, or leave out the tomograms.");
}

void check_trajectories(const std::string& path, const ParticleSet& set) {
  const io::StarFile file = io::read_star(path);
  std::set<std::string_view> blocks;
  for (const StarTable& table : file.tables) blocks.insert(table.name);
  const io::StarColumn& names = set.particle_table.require("rlnTomoParticleName");
  for (Index row = 0; row < names.size(); ++row) {
    if (blocks.contains(names[row])) continue;
    throw Error(
        fmt::format("{} has no trajectory for {}.", path, names[row]),
        "give the file that was made for these particles, or none; refinement only passes it on.");
  }
}

Spectrum dose_rates(const ImageGrid& grid) {
  Spectrum rates(grid.box / 2 + 1);
  for (int s = 1; s < std::ssize(rates); ++s)
    rates[s] = 1 / (2 * (0.245 * std::pow(s / grid.box_angstrom(), -1.665) + 2.81));
  return rates;
}

double mean_transfer(const kernels::Ctf& ctf, double fading, int shell, int order) {
  // Across the shell's width, and around it.
  constexpr std::array<std::array<float, 3>, 4> kSamples{
      {{-0.375F, 1, 0}, {-0.125F, 0, 1}, {0.125F, 0.7071F, 0.7071F}, {0.375F, 0.7071F, -0.7071F}}};
  double squares = 0;
  double fourths = 0;
  for (const auto& [offset, x, y] : kSamples) {
    const float radius = static_cast<float>(shell) + offset;
    const double square =
        std::pow(ctf.without_envelope(radius * x, radius * y) * ctf.envelope(radius * radius), 2);
    squares += square;
    fourths += square * square;
  }
  return std::exp(-2 * fading) *
         (order == 1 ? squares / kSamples.size() : fourths / (squares + 1e-30));
}

}  // namespace verglas::model
