#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "verglas/base/text.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/model_files.hpp"

namespace verglas::model {
namespace {

constexpr const char* kUneditedHint = "continue from the unedited files of one iteration.";

Spectrum read_spectrum(const io::StarTable& table, std::string_view label, int box) {
  if (table.rows() == box / 2 + 1) return table.reals(label);
  throw Error(fmt::format("{}: data_{} has {} rows, but these particles call for {}.", table.path,
                          table.name, table.rows(), box / 2 + 1),
              kUneditedHint);
}

ClassModel read_class(const io::StarFile& file, const Model& model, Index c, bool planar,
                      const ParticleSet& set, const io::MovedFolder& folder) {
  const io::StarTable& classes = file.require(model.members_block());
  const io::StarTable& shells =
      file.require(fmt::format("model_{}_{}", model.member_word(), c + 1));
  const auto spectrum = [&](const char* label) { return read_spectrum(shells, label, set.box); };
  std::string map_path = classes.text("rlnReferenceImage", c);
  const std::string map_file = io::file_of_volume(map_path);
  map_path.replace(map_path.rfind(map_file), map_file.size(), folder.locate(map_file));
  ClassModel member{
      io::read_volume(map_path),
      {spectrum("rlnSsnrMap"), spectrum("rlnGoldStandardFsc"), spectrum("rlnFourierCompleteness"),
       spectrum("rlnReferenceSigma2"), spectrum("rlnReferenceTau2")},
      classes.bounded("rlnClassDistribution", 0, 2, c),
      {},
      classes.real("rlnAccuracyRotations", c),
      classes.real("rlnAccuracyTranslationsAngst", c)};
  member.direction_weights =
      planar ? std::vector{member.weight}
             : file.require(fmt::format("model_pdf_orient_{}_{}", model.member_word(), c + 1))
                   .reals("rlnOrientationDistribution");
  if (member.map.box != set.box || member.map.is_planar() != planar) {
    throw Error(
        fmt::format("{} is {}D with a box of {}, but the model is {}D and the particles have {}.",
                    map_path, member.map.is_planar() ? 2 : 3, member.map.box, planar ? 2 : 3,
                    set.box),
        "start a new run with this map as --ref, and add --trust_ref_size.");
  }
  member.map.pixel_angstrom = set.pixel_angstrom;
  if (model.has_bodies) {
    member.weight = 1;
    member.body_direction = {classes.real("rlnBodyRotateDirectionX", c),
                             classes.real("rlnBodyRotateDirectionY", c),
                             classes.real("rlnBodyRotateDirectionZ", c)};
    member.is_body_fixed = classes.integer("rlnBodyKeepFixed", c) != 0;
  }
  return member;
}

/// RELION 3.1 has a spectrum for each scale group. An optics group takes its particles' mean.
/// `numbers` are the scale groups' in the file.
std::vector<Spectrum> noise_by_scale_group(const io::StarFile& file, const ParticleSet& set,
                                           const std::vector<Index>& numbers) {
  std::unordered_map<std::string_view, const io::StarTable*> blocks;
  for (const io::StarTable& table : file.tables) blocks.emplace(table.name, &table);
  std::vector<Spectrum> spectra(numbers.size());
  std::vector<Spectrum> noise(set.optics.size() + 1, Spectrum(set.box / 2 + 1));
  std::vector<double> counts(noise.size());
  for (const Particle& particle : set.particles) {
    Spectrum& own = spectra[particle.scale_group];
    const auto block =
        own.empty() ? blocks.find(fmt::format("model_group_{}", numbers[particle.scale_group]))
                    : blocks.end();
    if (block != blocks.end()) own = read_spectrum(*block->second, "rlnSigma2Noise", set.box);
    if (own.empty()) continue;
    for (const std::size_t group :
         {static_cast<std::size_t>(particle.optics_group), set.optics.size()}) {
      ++counts[group];
      for (std::size_t s = 0; s < own.size(); ++s)
        noise[group][s] += (own[s] - noise[group][s]) / counts[group];
    }
  }
  for (std::size_t group = 0; group < noise.size(); ++group) {
    if (counts[group] == 0) noise[group] = Spectrum(noise.back());
  }
  noise.pop_back();
  return noise;
}

/// Groups are matched by name, so that rows may have been removed. Gives their numbers in the file.
std::vector<Index> read_scales(const io::StarTable& table, const ParticleSet& set, Model& model) {
  std::unordered_map<std::string_view, Index> rows;
  for (Index row = 0; row < table.rows(); ++row)
    rows.emplace(table.require("rlnGroupName")[row], row);
  // RELION makes up its own name for a lone group.
  if (table.rows() == 1 && set.scale_groups.size() == 1) rows.emplace(set.scale_groups.front(), 0);
  std::vector<Index> numbers;
  for (const std::string& name : set.scale_groups) {
    const auto found = rows.find(name);
    if (found == rows.end())
      throw Error(fmt::format("{} has no group \"{}\".", table.path, name), kUneditedHint);
    model.group_scales.push_back(
        table.bounded("rlnGroupScaleCorrection", 1e-6, 1e6, found->second));
    model.group_particles.push_back(table.integer("rlnGroupNrParticles", found->second));
    numbers.push_back(found->second + 1);
  }
  return numbers;
}

void read_noise(const io::StarFile& file, const ParticleSet& set, const std::vector<Index>& numbers,
                Model& model) {
  if (file.require("model_general").find("rlnNrOpticsGroups") == nullptr) {
    model.noise = noise_by_scale_group(file, set, numbers);
  }
  for (std::size_t g = model.noise.size(); g < set.optics.size(); ++g) {
    // RELION leaves out a group that has no particles.
    const io::StarTable* table = file.find(fmt::format("model_optics_group_{}", g + 1));
    model.noise.push_back(table != nullptr ? read_spectrum(*table, "rlnSigma2Noise", set.box)
                                           : Spectrum{0});
  }
  const auto is_usable = [](const Spectrum& own) {
    return *std::min_element(own.begin(), own.end()) > 1e-30;
  };
  const auto usable = std::find_if(model.noise.begin(), model.noise.end(), is_usable);
  if (usable == model.noise.end())
    throw Error(fmt::format("{} has no positive rlnSigma2Noise.", file.path), kUneditedHint);
  std::replace_if(model.noise.begin(), model.noise.end(), std::not_fn(is_usable),
                  Spectrum(*usable));
}

}  // namespace

ImageGrid grid_of_model(const std::string& path) {
  // The first block is at the top, and the rest may be large.
  const io::StarFile start = io::read_star(path, 8192);
  const io::StarTable* general = start.find("model_general");
  if (general == nullptr || general->find("rlnOriginalImageSize") == nullptr ||
      general->find("rlnPixelSize") == nullptr)
    return {};
  return {static_cast<int>(general->bounded("rlnOriginalImageSize", 0, 1e4)),
          general->real("rlnPixelSize")};
}

std::pair<Model, ModelHeader> read_model(const std::string& path, const ParticleSet& particles,
                                         const io::MovedFolder& folder) {
  const io::StarFile file = io::read_star(path);
  const io::StarTable& general = file.require("model_general");
  const bool planar = general.integer("rlnReferenceDimensionality") == 2;
  Model model;
  model.has_bodies = file.find("model_bodies") != nullptr;
  const double count =
      general.bounded(model.has_bodies ? "rlnNrBodies" : "rlnNrClasses", 1, kMostClasses);
  for (Index c = 0; c < static_cast<Index>(count); ++c)
    model.classes.push_back(read_class(file, model, c, planar, particles, folder));
  read_noise(file, particles, read_scales(file.require("model_groups"), particles, model), model);
  model.mean_norm = general.bounded("rlnNormCorrectionAverage", 1e-12, 1e12);
  model.offset_sigma_angstrom = general.bounded("rlnSigmaOffsetsAngst", 0, 1e6);
  model.log_likelihood = general.real("rlnLogLikelihood");
  model.mean_max_probability = general.real("rlnAveragePmax");

  ModelHeader header{static_cast<int>(general.bounded("rlnCurrentImageSize", 0, 1e4)),
                     general.bounded("rlnCurrentResolution", 0.01, 1e12),
                     static_cast<int>(general.bounded("rlnPaddingFactor", 1, 2)),
                     general.bounded("rlnTau2FudgeFactor", 1e-6, 1e9)};
  if (general.integer("rlnOrientationalPriorMode") != 0) {
    const auto sigma = [&](const char* label) { return general.bounded(label, 0, 1e4); };
    header.sigmas_degrees = {sigma("rlnSigmaPriorRotAngle"), sigma("rlnSigmaPriorTiltAngle"),
                             sigma("rlnSigmaPriorPsiAngle")};
  }
  if (general.find("rlnIsHelix") != nullptr && general.integer("rlnIsHelix") != 0) {
    const auto screw = [&](const char* which) {
      return geometry::Screw{general.real(fmt::format("rlnHelicalTwist{}", which)),
                             general.real(fmt::format("rlnHelicalRise{}", which))};
    };
    header.helix = {static_cast<int>(general.bounded("rlnNrHelicalAsymUnits", 0, 1e4)),
                    {screw("Min"), screw("Max"), screw("InitialStep")}};
    const io::StarTable& classes = file.require(model.members_block());
    for (Index c = 0; c < std::ssize(model.classes); ++c)
      model.classes[c].screw = {classes.real("rlnHelicalTwist", c),
                                classes.bounded("rlnHelicalRise", 0, 1e6, c)};
  }
  return {std::move(model), header};
}

}  // namespace verglas::model
