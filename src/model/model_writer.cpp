#include "verglas/model/model_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"

namespace verglas::model {
namespace {

using io::StarTable;

std::string class_stem(const std::string& stem, const Model& model, Index class_index) {
  return fmt::format("{}_{}{:03}", stem, model.member_word(), class_index + 1);
}

bool is_planar(const Model& model) { return model.classes.front().map.is_planar(); }

StarTable general_table(const Model& model, const ModelHeader& header, const ParticleSet& set) {
  StarTable table = StarTable::pairs("model_general");
  table.put_value("rlnReferenceDimensionality", is_planar(model) ? 2 : 3);
  table.put_value("rlnDataDimensionality", 2);
  table.put_value("rlnOriginalImageSize", set.box);
  table.put_value("rlnCurrentResolution", header.resolution_angstrom);
  table.put_value("rlnCurrentImageSize", header.current_size);
  table.put_value("rlnPaddingFactor", static_cast<double>(header.padding));
  table.put_value("rlnIsHelix", header.helix.has_value());
  if (const auto& helix = header.helix) {
    const auto& [least, most, steps] = helix->range;
    table.put_value("rlnNrHelicalAsymUnits", helix->subunits);
    table.put_value("rlnHelicalTwistMin", least.twist_degrees);
    table.put_value("rlnHelicalTwistMax", most.twist_degrees);
    table.put_value("rlnHelicalTwistInitialStep", steps.twist_degrees);
    table.put_value("rlnHelicalRiseMin", least.rise_angstrom);
    table.put_value("rlnHelicalRiseMax", most.rise_angstrom);
    table.put_value("rlnHelicalRiseInitialStep", steps.rise_angstrom);
  }
  table.put_value("rlnFourierSpaceInterpolator", 1);
  table.put_value("rlnMinRadiusNnInterpolation", 10);
  table.put_value("rlnPixelSize", set.pixel_angstrom);
  table.put_value("rlnNrClasses", model.has_bodies ? 1 : std::ssize(model.classes));
  table.put_value("rlnNrBodies", model.has_bodies ? std::ssize(model.classes) : 1);
  table.put_value("rlnNrGroups", std::ssize(model.group_scales));
  table.put_value("rlnNrOpticsGroups", std::ssize(model.noise));
  table.put_value("rlnTau2FudgeFactor", header.tau2_fudge);
  table.put_value("rlnNormCorrectionAverage", model.mean_norm);
  table.put_value("rlnSigmaOffsetsAngst", model.offset_sigma_angstrom);
  const auto [rot, tilt, psi] = header.sigmas_degrees;
  table.put_value("rlnOrientationalPriorMode", rot + tilt + psi > 0);
  table.put_value("rlnSigmaPriorRotAngle", rot);
  table.put_value("rlnSigmaPriorTiltAngle", tilt);
  table.put_value("rlnSigmaPriorPsiAngle", psi);
  table.put_value("rlnLogLikelihood", model.log_likelihood);
  table.put_value("rlnAveragePmax", model.mean_max_probability);
  return table;
}

double shell_angstrom(Index shell, const ParticleSet& set) {
  return shell == 0 ? kUnknown : set.box_angstrom() / static_cast<double>(shell);
}

/// Over the voxels of the resolved shells.
double overall_completeness(const ClassSpectra& spectra) {
  double covered = 0;
  double voxels = 0;
  for (int s = 1; s <= spectra.resolved_shell(); ++s) {
    covered += spectra.completeness[s] * s * s;
    voxels += s * s;
  }
  return voxels > 0 ? covered / voxels : 0;
}

StarTable classes_table(const std::string& stem, const Model& model, const ParticleSet& set) {
  StarTable table{model.members_block()};
  const auto put = column_writer(table, model.classes);
  table.put_column("rlnReferenceImage", std::ssize(model.classes), [&](Index c) {
    return is_planar(model) ? fmt::format("{:06}@{}_classes.mrcs", c + 1, stem)
                            : class_stem(stem, model, c) + ".mrc";
  });
  put("rlnClassDistribution", [](const ClassModel& c) { return c.weight; });
  put("rlnAccuracyRotations", [](const ClassModel& c) { return c.angle_accuracy_degrees; });
  put("rlnAccuracyTranslationsAngst",
      [](const ClassModel& c) { return c.shift_accuracy_angstrom; });
  put("rlnEstimatedResolution",
      [&](const ClassModel& c) { return shell_angstrom(c.spectra.resolved_shell(), set); });
  put("rlnOverallFourierCompleteness",
      [](const ClassModel& c) { return overall_completeness(c.spectra); });
  for (const char* label : {"rlnClassPriorOffsetX", "rlnClassPriorOffsetY"}) {
    if (is_planar(model)) put(label, [](const ClassModel& /*c*/) { return 0.0; });
  }
  if (model.has_bodies) {
    put("rlnBodyRotateDirectionX", [](const ClassModel& c) { return c.body_direction.x; });
    put("rlnBodyRotateDirectionY", [](const ClassModel& c) { return c.body_direction.y; });
    put("rlnBodyRotateDirectionZ", [](const ClassModel& c) { return c.body_direction.z; });
    put("rlnBodyKeepFixed", [](const ClassModel& c) { return c.is_body_fixed; });
  }
  return table;
}

template <typename T>
void put_all(StarTable& table, const char* label, const std::vector<T>& values) {
  table.put_column(label, std::ssize(values), [&](Index i) { return values[i]; });
}

StarTable shell_table(std::string name, const ParticleSet& set) {
  StarTable table{std::move(name)};
  table.put_column("rlnSpectralIndex", set.box / 2 + 1, [](Index s) { return s; });
  table.put_column("rlnResolution", set.box / 2 + 1,
                   [&](Index s) { return static_cast<double>(s) / set.box_angstrom(); });
  return table;
}

StarTable spectra_table(const Model& model, Index class_index, const ParticleSet& set) {
  const ClassSpectra& spectra = model.classes[class_index].spectra;
  StarTable table =
      shell_table(fmt::format("model_{}_{}", model.member_word(), class_index + 1), set);
  table.put_column("rlnAngstromResolution", table.rows(),
                   [&](Index s) { return shell_angstrom(s, set); });
  put_all(table, "rlnSsnrMap", spectra.ssnr);
  put_all(table, "rlnGoldStandardFsc", spectra.fsc);
  put_all(table, "rlnFourierCompleteness", spectra.completeness);
  put_all(table, "rlnReferenceSigma2", spectra.noise);
  put_all(table, "rlnReferenceTau2", spectra.signal);
  return table;
}

StarTable groups_table(const Model& model, const ParticleSet& set) {
  StarTable table{"model_groups"};
  table.put_column("rlnGroupNumber", std::ssize(set.scale_groups), [](Index g) { return g + 1; });
  put_all(table, "rlnGroupName", set.scale_groups);
  put_all(table, "rlnGroupNrParticles", model.group_particles);
  put_all(table, "rlnGroupScaleCorrection", model.group_scales);
  return table;
}

StarTable noise_table(std::string name, const Spectrum& noise, const ParticleSet& set) {
  StarTable table = shell_table(std::move(name), set);
  put_all(table, "rlnSigma2Noise", noise);
  return table;
}

/// RELION 3.1 looks for a spectrum for each scale group. They are left out where they would be
/// larger than the particle file.
std::string format_noise_by_scale_group(const Model& model, const ParticleSet& set) {
  if (std::ssize(set.scale_groups) * (set.box / 2) >
      std::max<Index>(100000, 10 * std::ssize(set.particles)))
    return {};
  std::vector<std::string> rows(model.noise.size());
  std::string text;
  int next = 0;
  for (const Particle& particle : set.particles) {
    if (particle.scale_group < next) continue;
    std::string& own = rows[particle.optics_group];
    if (own.empty()) {
      own = io::format_star(noise_table("", model.noise[particle.optics_group], set));
      own.erase(0, own.find("loop_"));
    }
    text += fmt::format("\ndata_model_group_{}\n\n{}", ++next, own);
  }
  return text;
}

}  // namespace

std::vector<float> stacked_maps(const Model& model) {
  std::vector<float> voxels;
  for (const ClassModel& member : model.classes)
    voxels.insert(voxels.end(), member.map.voxels.begin(), member.map.voxels.end());
  return voxels;
}

void write_model(io::FileSet& files, const std::string& stem, const Model& model,
                 const ModelHeader& header, const ParticleSet& particles,
                 const geometry::DirectionGrid& grid) {
  std::vector<StarTable> tables{general_table(model, header, particles),
                                classes_table(stem, model, particles)};
  if (header.helix) {
    const auto put = column_writer(tables.back(), model.classes);
    put("rlnHelicalRise", [](const ClassModel& c) { return c.screw.rise_angstrom; });
    put("rlnHelicalTwist", [](const ClassModel& c) { return c.screw.twist_degrees; });
  }
  for (Index c = 0; c < std::ssize(model.classes); ++c)
    tables.push_back(spectra_table(model, c, particles));
  tables.push_back(groups_table(model, particles));
  for (std::size_t g = 0; g < model.noise.size(); ++g) {
    tables.push_back(
        noise_table(fmt::format("model_optics_group_{}", g + 1), model.noise[g], particles));
  }
  if (is_planar(model))
    io::write_stack(files, stem + "_classes.mrcs", stacked_maps(model), particles.box,
                    particles.pixel_angstrom);
  for (Index c = 0; !is_planar(model) && c < std::ssize(model.classes); ++c) {
    const ClassModel& member = model.classes[c];
    io::write_volume(files, class_stem(stem, model, c) + ".mrc", member.map);
    tables.push_back({fmt::format("model_pdf_orient_{}_{}", model.member_word(), c + 1)});
    put_all(tables.back(), "rlnOrientationDistribution", member.direction_weights);
    if (!header.draws_distributions) continue;
    files.add(
        class_stem(stem, model, c) + "_angdist.bild",
        {format_angular_distribution(member.direction_weights, grid, particles.box_angstrom())});
  }
  files.add(stem + "_model.star",
            {io::format_star_file(tables), format_noise_by_scale_group(model, particles)});
}

}  // namespace verglas::model
