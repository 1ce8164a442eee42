#include "particle_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "cryosparc_reader.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/text.hpp"
#include "verglas/io/foreign_formats.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/record_array.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::model {
namespace {

using io::StarColumn;
using io::StarTable;

/// In the particle table of RELION 3.0 and earlier.
constexpr std::array kOpticsLabels{"rlnAmplitudeContrast",   "rlnBeamTiltX", "rlnBeamTiltY",
                                   "rlnSphericalAberration", "rlnVoltage",   "rlnDetectorPixelSize",
                                   "rlnMagnification"};

constexpr const char* kExtractStacks =
    "extract the particles again as 2D stacks, or run this job with RELION.";

bool lists_tilts(const io::StarFile& file) {
  constexpr const char* kLabel = "rlnTomoSubTomosAre2DStacks";
  const StarTable* general = file.find("general");
  return general != nullptr && general->find(kLabel) != nullptr && general->integer(kLabel) != 0;
}

void refuse_unsupported(const io::StarFile& file) {
  const auto refuse = [](const std::string& place, const char* label, const char* feature,
                         const char* hint = kExtractStacks) {
    throw Unsupported(
        fmt::format("{}: {} asks for {}, which Verglas does not support.", place, label, feature),
        hint);
  };
  const bool has_tilts = lists_tilts(file);
  for (const StarTable& table : file.tables) {
    if (table.find("rlnReconstructImageName") != nullptr)
      refuse(table.path, "rlnReconstructImageName", "separate images for the last iteration",
             "run this job with RELION.");
    if (has_tilts) continue;
    if (table.find("rlnTomoName") != nullptr && table.find("rlnImageName") != nullptr)
      refuse(table.path, "rlnTomoName without rlnTomoSubTomosAre2DStacks",
             "3D pseudo-subtomograms");
    const StarColumn* dimensions = table.find("rlnImageDimensionality");
    for (Index row = 0; dimensions != nullptr && row < table.rows(); ++row) {
      if (table.integer(*dimensions, row) != 2)
        refuse(table.place(row), "rlnImageDimensionality", "3D pseudo-subtomograms");
    }
    // Older layouts do not say so.
    const StarColumn* names = table.find("rlnImageName");
    if (names == nullptr || table.rows() == 0 || stack_in((*names)[0]) != (*names)[0] ||
        !std::filesystem::exists((*names)[0]))
      continue;
    const io::MrcReader first{std::string((*names)[0])};
    refuse_subtomogram(table, 0, {first.width(), first.height(), first.sections()});
  }
}

void warn_of_joined_files(const io::StarFile& file) {
  const auto is_particles = [](const StarTable& table) {
    return to_lower(table.name) == "particles";
  };
  if (const auto blocks = std::count_if(file.tables.begin(), file.tables.end(), is_particles);
      blocks > 1) {
    warn(
        "{} has {} data_particles blocks, and only the first is read. To join files, use "
        "relion_star_handler --combine.",
        file.path, blocks);
  }
}

/// Each combination of the old columns becomes a group.
StarTable split_off_optics(StarTable& particles) {
  StarTable optics{"optics", true, {}, particles.path};
  std::vector<const StarColumn*> sources;
  for (const char* label : kOpticsLabels) {
    if (particles.find(label) == nullptr) continue;
    sources.push_back(particles.find(label));
    optics.columns.emplace_back(label);
  }
  std::map<std::vector<double>, Index> numbers;
  std::vector<double> key(sources.size());
  particles.put_column("rlnOpticsGroup", particles.rows(), [&](Index row) {
    for (std::size_t i = 0; i < key.size(); ++i) key[i] = particles.real(*sources[i], row);
    const auto [entry, is_new] = numbers.try_emplace(key, std::ssize(numbers) + 1);
    for (std::size_t i = 0; is_new && i < key.size(); ++i)
      optics.columns[i].append((*sources[i])[row]);
    if (is_new && particles.is_loop) optics.lines.push_back(particles.lines[row]);
    return entry->second;
  });
  optics.put_column("rlnOpticsGroup", std::ssize(numbers), [](Index row) { return row + 1; });
  if (optics.find("rlnDetectorPixelSize") != nullptr &&
      optics.find("rlnMagnification") != nullptr) {
    optics.put_column("rlnImagePixelSize", optics.rows(), [&](Index row) {
      return 10000 * optics.real("rlnDetectorPixelSize", row) /
             std::max(1e-9, optics.real("rlnMagnification", row));
    });
  }
  for (const char* label : kOpticsLabels) particles.erase(label);
  optics.erase("rlnDetectorPixelSize");
  optics.erase("rlnMagnification");
  return optics;
}

/// Gives each particle's row in the optics table.
std::vector<int> number_groups(StarTable& optics, StarTable& particles) {
  std::map<Index, int> rows;
  for (int row = 0; row < std::max<Index>(optics.rows(), 1); ++row) {
    const Index number = optics.integer("rlnOpticsGroup", row);
    if (rows.emplace(number, row).second) continue;
    throw Error(fmt::format("{}: optics group {} is defined twice.", optics.place(row), number),
                "give each group its own rlnOpticsGroup.");
  }
  std::vector<int> groups(particles.rows());
  const bool is_implied = rows.size() == 1 && particles.find("rlnOpticsGroup") == nullptr;
  const StarColumn* numbers = is_implied ? nullptr : &particles.require("rlnOpticsGroup");
  for (Index row = 0; numbers != nullptr && row < particles.rows(); ++row) {
    const auto found = rows.find(particles.integer(*numbers, row));
    if (found == rows.end()) {
      throw Error(fmt::format("{}: rlnOpticsGroup is {}, which data_optics does not define.",
                              particles.place(row), (*numbers)[row]),
                  "add that group to the optics table, or correct the row.");
    }
    groups[row] = found->second;
  }
  optics.put_column("rlnOpticsGroup", optics.rows(), [](Index row) { return row + 1; });
  particles.put_column("rlnOpticsGroup", particles.rows(),
                       [&](Index row) { return groups[row] + 1; });
  return groups;
}

void complete_optics(StarTable& optics, const StarTable& particles, const std::vector<int>& groups,
                     bool needs_ctf, double missing_pixel_angstrom) {
  const auto supply = [&](const char* label, auto&& value) {
    if (optics.find(label) != nullptr) return false;
    optics.put_column(label, optics.rows(), value);
    return true;
  };
  // A group without particles takes after the first particle.
  const auto first_stack = [&](Index group) {
    const Index row =
        (std::find(groups.begin(), groups.end(), group) - groups.begin()) % std::ssize(groups);
    try {
      return std::make_unique<io::MrcReader>(
          std::string(stack_in(particles.require("rlnImageName")[row])));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", particles.place(row), error.what()), error.hint());
    }
  };
  supply("rlnOpticsGroupName", [](Index row) { return fmt::format("opticsGroup{}", row + 1); });
  supply("rlnImageSize", [&](Index row) { return first_stack(row)->width(); });
  supply("rlnImageDimensionality", [](Index /*row*/) { return 2; });
  const StarColumn* sizes = optics.find("rlnImagePixelSize");
  optics.put_column("rlnImagePixelSize", optics.rows(), [&](Index row) {
    if (sizes != nullptr && !is_missing((*sizes)[row]) && parse_real((*sizes)[row]) != 0.0)
      return std::string((*sizes)[row]);
    if (missing_pixel_angstrom > 0) return fmt::format("{:.6f}", missing_pixel_angstrom);
    const double in_header = first_stack(row)->pixel_angstrom();
    if (in_header == 0) {
      throw Error(fmt::format("{} has no pixel size, and neither has its stack.", optics.path),
                  "give it with --angpix, or as rlnImagePixelSize in the optics table.");
    }
    if (row == 0) {
      warn(
          "{} has no pixel size; taking that of the stack's header, {:g} A. If that is wrong, give "
          "it with --angpix.",
          optics.path, in_header);
    }
    return fmt::format("{:.6f}", in_header);
  });
  if (needs_ctf && supply("rlnAmplitudeContrast", [](Index /*row*/) { return 0.1; })) {
    warn("{} has no rlnAmplitudeContrast; taking 0.1.", optics.path);
  }
}

bool is_all_zero(const StarColumn& column) {
  for (Index row = 0; row < column.size(); ++row) {
    if (parse_real(column[row]) != 0.0) return false;
  }
  return true;
}

void convert_origins(StarTable& particles, const std::vector<double>& pixel_sizes,
                     const std::vector<int>& groups) {
  for (const std::string label :
       {"rlnOriginX", "rlnOriginY", "rlnOriginXPrior", "rlnOriginYPrior"}) {
    const StarColumn* pixels = particles.find(label);
    if (pixels == nullptr) continue;
    if (const StarColumn* lengths = particles.find(label + "Angst")) {
      if (label == "rlnOriginX" && is_all_zero(*lengths) && !is_all_zero(*pixels)) {
        warn(
            "{}: rlnOriginXAngst is 0 in every row, and as in RELION it overrides rlnOriginX. To "
            "use the origins in pixels, remove the columns in Angstrom.",
            particles.path);
      }
      continue;
    }
    StarColumn converted(label + "Angst");
    for (Index row = 0; row < particles.rows(); ++row) {
      // Anything else is dealt with when the row is read.
      const std::optional<double> value = parse_real((*pixels)[row]);
      value && *value != kUnknown ? converted.append(*value * pixel_sizes[groups[row]])
                                  : converted.append((*pixels)[row]);
    }
    particles.erase(label);
    particles.put(std::move(converted));
  }
}

StarTable take_particle_table(io::StarFile& file) {
  const StarTable* found = file.find("particles");
  for (const StarTable& table : file.tables) {
    if (found == nullptr && table.find("rlnImageName") != nullptr) found = &table;
  }
  if (found != nullptr && found->rows() > 0 && found->find("rlnImageName") != nullptr)
    return std::move(file.tables[found - file.tables.data()]);

  io::refuse_if_recognised(file.path, io::Wanted::kStarFile);
  for (const StarTable& table : file.tables) {
    for (const auto& [label, kind] :
         {std::pair{"cisTEMPositionInStack", "a STAR file in cisTEM's own layout"},
          {"rlnOutputRootName", "the _optimiser.star of a run, which --continue takes"},
          {"rlnReferenceImage", "a list of classes or maps, which --ref takes"},
          {"rlnCoordinateX", "a list of picks that have no rlnImageName"},
          {"rlnMicrographName", "a list of micrographs, without rlnImageName"}}) {
      if (table.rows() == 0 || table.find(label) == nullptr) continue;
      throw Error(fmt::format("{} is {}.", file.path, kind),
                  "give the particles.star of an extraction, or the _data.star of a run.");
    }
  }
  if (found != nullptr && found->rows() > 0) std::ignore = found->require("rlnImageName");
  throw Error(fmt::format("{} lists no particles.", file.path),
              "check the job that selected them; it may have kept none, or not have finished.");
}

}  // namespace

void refuse_subtomogram(const io::StarTable& table, Index row, std::array<int, 3> size) {
  if (size[2] != size[0]) return;
  const std::string_view name = table.require("rlnImageName")[row];
  if (stack_in(name) != name) return;
  throw Unsupported(
      fmt::format("{}: {} is a 3D volume, and Verglas does not support 3D subtomograms.",
                  table.place(row), name),
      kExtractStacks);
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 7> kWords{"", "<NA>", "nan", "NaN", "None", "?", "."};
  return std::find(kWords.begin(), kWords.end(), cell) != kWords.end();
}

void check_particles_are_supported(const std::string& path) {
  if (!io::RecordArray::is_one(path)) refuse_unsupported(io::read_star(path, 256 << 10));
}

std::vector<io::StarTable> read_tables(const std::string& path, bool needs_ctf,
                                       double missing_pixel_angstrom, ParticleSet& set) {
  if (io::InputFile(path).size() == 0) {
    throw Error(fmt::format("{} is empty, so it lists no particles.", path),
                "check the job that wrote it; it may have failed, or filled the disk.");
  }
  io::StarFile file = io::RecordArray::is_one(path) ? read_cryosparc_particles(path, needs_ctf)
                                                    : io::read_star(path);
  refuse_unsupported(file);
  warn_of_joined_files(file);
  set.has_tilts = lists_tilts(file);
  StarTable& particles = set.particle_table = take_particle_table(file);
  StarTable& optics = set.optics_table =
      file.find("optics") != nullptr ? *file.find("optics") : split_off_optics(particles);
  optics.name = "optics";
  particles.name = "particles";
  optics.is_loop = particles.is_loop = true;
  const std::vector<int> groups = number_groups(optics, particles);
  complete_optics(optics, particles, groups, needs_ctf, missing_pixel_angstrom);
  convert_origins(particles, optics.reals("rlnImagePixelSize"), groups);
  std::vector<StarTable> bodies;
  while (const StarTable* body = file.find(fmt::format("images_body_{}", bodies.size() + 1)))
    bodies.push_back(*body);
  return bodies;
}

}  // namespace verglas::model
