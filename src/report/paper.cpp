#include "paper.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "findings.hpp"
#include "record.hpp"
#include "verglas/base/text.hpp"

namespace verglas::report {
namespace {

struct Source {
  const char* in_text;
  const char* in_list;
};

constexpr Source kRelion{"Scheres, 2012",
                         "Scheres SHW (2012). RELION: implementation of a Bayesian approach to "
                         "cryo-EM structure determination. J. Struct. Biol. 180, 519–530."};
constexpr Source kGoldStandard{"Scheres and Chen, 2012",
                               "Scheres SHW, Chen S (2012). Prevention of overfitting in cryo-EM "
                               "structure determination. Nat. Methods 9, 853–854."};
constexpr Source kThreshold{"Rosenthal and Henderson, 2003",
                            "Rosenthal PB, Henderson R (2003). Optimal determination of particle "
                            "orientation, absolute hand, and contrast loss in single-particle "
                            "electron cryomicroscopy. J. Mol. Biol. 333, 721–745."};
constexpr Source kRandomPhases{
    "Chen et al., 2013",
    "Chen S et al. (2013). High-resolution noise substitution to measure overfitting and validate "
    "resolution in 3D structure determination by single particle electron cryomicroscopy. "
    "Ultramicroscopy 135, 24–35."};
constexpr Source kCones{"Tan et al., 2017",
                        "Tan YZ et al. (2017). Addressing preferred specimen orientation in "
                        "single-particle cryo-EM through tilting. Nat. Methods 14, 793–796."};
constexpr Source kHelices{
    "He and Scheres, 2017",
    "He S, Scheres SHW (2017). Helical reconstruction in RELION. J. Struct. Biol. 198, 163–176."};
constexpr Source kBodies{
    "Nakane et al., 2018",
    "Nakane T et al. (2018). Characterisation of molecular motions in cryo-EM single-particle data "
    "by multi-body refinement in RELION. eLife 7, e36861."};
constexpr Source kAberrations{
    "Zivanov et al., 2020",
    "Zivanov J, Nakane T, Scheres SHW (2020). Estimation of high-order aberrations and anisotropic "
    "magnification from cryo-EM data sets in RELION-3.1. IUCrJ 7, 253–267."};
constexpr Source kGradient{"Kimanius et al., 2021",
                           "Kimanius D et al. (2021). New tools for automated cryo-EM "
                           "single-particle analysis in RELION-4.0. Biochem. J. 478, 4169–4185."};
constexpr Source kBlush{"Kimanius et al., 2024",
                        "Kimanius D et al. (2024). Data-driven regularization lowers the size "
                        "barrier of cryo-EM structure determination. Nat. Methods 21, 1216–1221."};
constexpr Source kTiltSeries{"Burt et al., 2024",
                             "Burt A et al. (2024). An image processing pipeline for electron "
                             "cryo-tomography in RELION-5. FEBS Open Bio 14, 1788–1804."};

/// Such as "0.8–2.2", or one number if they are all alike.
std::string span_of(const std::vector<double>& values, int digits) {
  const auto [least, most] = std::ranges::minmax(values);
  const std::string low = fmt::format("{:.{}g}", least, digits);
  const std::string high = fmt::format("{:.{}g}", most, digits);
  return low == high ? low : low + "–" + high;
}

std::string program_of(const Record& record) {
  return record.version.empty() ? "RELION" : "Verglas " + record.version;
}

const geometry::Screw* screw_of(const Subject& subject) {
  const geometry::Screw& screw = subject.model.classes.front().screw;
  return subject.helix.is_on && !subject.has_classes() && screw.rise_angstrom > 0 ? &screw
                                                                                  : nullptr;
}

Index count_sound(const std::vector<double>& weights) {
  return std::ranges::count_if(weights, [](double weight) { return weight >= 0.5; });
}

/// From the file's own text, since the CTF is parsed only for a job that needs it.
std::vector<double> numbers_in(const io::StarTable& table, const char* label) {
  std::vector<double> numbers;
  const io::StarColumn* column = table.find(label);
  for (Index row = 0; column != nullptr && row < column->size(); ++row) {
    if (const std::optional<double> number = parse_real((*column)[row])) numbers.push_back(*number);
  }
  return numbers;
}

Rows collection_rows(const model::ParticleSet& set) {
  Rows rows;
  const auto add = [&](const char* name, const std::vector<double>& values, int digits) {
    if (!values.empty()) rows.emplace_back(name, span_of(values, digits));
  };
  add("Voltage (kV)", numbers_in(set.optics_table, "rlnVoltage"), 4);
  std::vector<double> defoci = numbers_in(set.particle_table, "rlnDefocusU");
  if (const std::vector<double> other = numbers_in(set.particle_table, "rlnDefocusV");
      other.size() == defoci.size() && !set.has_tilts) {
    std::ranges::transform(defoci, other, defoci.begin(),
                           [](double u, double v) { return (u + v) / 2e4; });
    add("Defocus range (µm)", defoci, 2);
  }
  add("Pixel size of the micrographs (Å)",
      numbers_in(set.optics_table, "rlnMicrographOriginalPixelSize"), 5);
  rows.emplace_back("Pixel size of the map (Å)", fmt::format("{:g}", set.pixel_angstrom));
  rows.emplace_back("Box size (pixels)", std::to_string(set.box));
  return rows;
}

Rows table_rows(const Subject& subject, const Record& record, const std::string& local_range) {
  const Index particles = std::ssize(subject.particles.particles);
  Rows rows = collection_rows(subject.particles);
  if (!subject.is_planar()) rows.emplace_back("Symmetry imposed", capitalised(subject.symmetry));
  if (const geometry::Screw* screw = screw_of(subject)) {
    rows.emplace_back("Helical twist (°)", fmt::format("{:.2f}", screw->twist_degrees));
    rows.emplace_back("Helical rise (Å)", fmt::format("{:.2f}", screw->rise_angstrom));
  }
  rows.emplace_back("Particle images given to this job (no.)",
                    std::to_string(particles + subject.set_aside));
  rows.emplace_back("Final particle images (no.)", std::to_string(particles));
  if (const std::vector<double> weights = weights_of(subject); !weights.empty())
    rows.emplace_back("Of those, with a weight of 0.5 or more (no.)",
                      std::to_string(count_sound(weights)));
  if (subject.has_classes())
    rows.emplace_back("Classes (no.)", std::to_string(subject.model.classes.size()));
  if (subject.has_converged) {
    const auto [angstrom, is_masked] = resolution_of(subject);
    rows.emplace_back(
        fmt::format("Map resolution{}, {} (Å)", subject.model.has_bodies ? " of body 1" : "",
                    is_masked ? "masked" : "unmasked"),
        fmt::format("{:.2f}", angstrom));
    rows.emplace_back("FSC threshold", "0.143");
  }
  if (!local_range.empty())
    rows.emplace_back("Map resolution range, 5th to 95th percentile (Å)", local_range);
  if (subject.sharpening)
    rows.emplace_back(
        "Map sharpening B factor (Å²)",
        fmt::format("{:.0f}", subject.sharpening->general().real("rlnBfactorUsedForSharpening")));
  rows.emplace_back("Software", program_of(record));
  return rows;
}

/// A fit that was kept leaves a column.
bool has_fitted_optics(const Subject& subject) {
  const model::ParticleSet& set = subject.particles;
  return std::filesystem::exists(subject.root + "_phases.star") &&
         std::ranges::any_of(
             std::array{"vglInputDefocus", "rlnOddZernike", "rlnEvenZernike", "rlnMagMat00"},
             [&](const char* label) {
               return set.particle_table.find(label) != nullptr ||
                      set.optics_table.find(label) != nullptr;
             });
}

class Methods {
 public:
  Methods(const Subject& subject, const Record& record, const std::string& local_range)
      : subject_(subject), record_(record) {
    describe_job();
    describe_additions();
    if (subject.has_converged) describe_resolution();
    if (!local_range.empty())
      say("Local resolution was estimated from the half maps, and nine tenths of the molecule lay "
          "at {} Å.",
          local_range);
  }

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::vector<std::string> references() const {
    return {cited_.begin(), cited_.end()};
  }

 private:
  template <typename... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) {
    text_ += (text_.empty() ? "" : " ") + fmt::format(format, std::forward<Args>(args)...);
  }
  const char* cite(const Source& source) {
    cited_.insert(source.in_list);
    return source.in_text;
  }
  [[nodiscard]] bool has(const char* flag) const { return !record_.setting(flag).empty(); }

  void describe_job() {
    const model::ParticleSet& set = subject_.particles;
    const char* single = subject_.helix.is_on ? "helical segments" : "particle images";
    say("A set of {} {}, in boxes of {} pixels of {:g} Å, was {} in {}{} ({}).",
        set.particles.size(), set.has_tilts ? "subtomograms" : single, set.box, set.pixel_angstrom,
        subject_.has_classes()
            ? fmt::format("sorted into {} {} classes", subject_.model.classes.size(),
                          subject_.is_planar() ? "2D" : "3D")
            : "refined",
        program_of(record_),
        record_.version.empty() ? "" : ", which implements the Bayesian method of RELION",
        cite(kRelion));
    if (set.has_tilts)
      say("Each was a stack of 2D images from its tilt series ({}).", cite(kTiltSeries));
    if (has("--grad"))
      say("The maps were learned by gradient steps on batches of particles ({}).", cite(kGradient));
    if (has("--denovo_3dref")) say("No reference was used.");
    if (const auto filter = parse_real(record_.setting("--ini_high"));
        filter > 0.0 && !subject_.is_planar() && !has("--denovo_3dref"))
      say("The starting map was low-pass filtered to {:.0f} Å.", *filter);
    if (to_lower(subject_.symmetry) != "c1")
      say("{} symmetry was imposed.", capitalised(subject_.symmetry));
    if (const geometry::Screw* screw = screw_of(subject_))
      say("The helical symmetry was {} a twist of {:.2f}° and a rise of {:.2f} Å ({}).",
          subject_.helix.searched ? "refined to" : "fixed at", screw->twist_degrees,
          screw->rise_angstrom, cite(kHelices));
    if (subject_.model.has_bodies)
      say("The molecule was divided into {} rigid bodies, each with a pose of its own ({}).",
          subject_.model.classes.size(), cite(kBodies));
    if (has("--focus"))
      say("The signal outside a mask around the part of interest was subtracted from the images.");
    if (has("--skip_align")) say("The poses were kept fixed.");
    if (subject_.has_halves)
      say("Two random halves of the data were refined independently ({}).", cite(kGoldStandard));
  }

  void describe_additions() {
    if (has("--true_likelihood") && subject_.particles.has_tilts)
      say("Each tilt was scored with the noise that its premultiplication by the CTF implies.");
    if (has("--local_symmetry")) say("Copies of a subunit were averaged in every iteration.");
    if (has("--blush")) say("The maps were regularised by Blush ({}).", cite(kBlush));
    if (has("--external_reconstruct")) say("The maps were reconstructed by an external program.");
    if (has("--local_filter") && !has("--blush") && !has("--external_reconstruct") &&
        !has("--no_map") && !has("--grad"))
      say("During alignment, the references were filtered by their local signal-to-noise ratio.");
    if (has("--particle_weights"))
      say("Each particle was weighted by the probability that it was intact, and {} had a weight "
          "of at least 0.5.",
          count_sound(weights_of(subject_)));
    if (has("--refine_optics") && has_fitted_optics(subject_)) {
      const std::string fits = record_.setting("--refine_optics");
      say("The optics ({}) were fitted during the refinement ({}), and a fit was kept only if it "
          "also improved the likelihood of held-out data.",
          fits == "all" ? "defocus, astigmatism, aberrations and anisotropic magnification" : fits,
          cite(kAberrations));
    }
    if (record_.ewald_curvature != 0) say("The curvature of the Ewald sphere was corrected for.");
  }

  void describe_resolution() {
    const auto [angstrom, is_masked] = resolution_of(subject_);
    say("The resolution{} was {:.2f} Å at a Fourier shell correlation of 0.143 between the half "
        "maps ({}), {}.",
        subject_.model.has_bodies ? " of the first body" : "", angstrom, cite(kThreshold),
        is_masked ? fmt::format("under a mask whose effect was removed by phase randomisation ({})",
                                cite(kRandomPhases))
                  : "without a mask");
    if (const auto& cones = subject_.halves.directions; cones && cones->is_anisotropic()) {
      say("It was {:.2f} Å in the best direction and {:.2f} Å in the worst ({}).",
          cones->best().resolution_angstrom, cones->worst().resolution_angstrom, cite(kCones));
    }
    if (!subject_.sharpening) return;
    const io::StarTable& general = subject_.sharpening->general();
    say("The map was sharpened with a B factor of {:.0f} Å²{}.",
        general.real("rlnBfactorUsedForSharpening"),
        general.find("rlnFittedSlopeGuinierPlot") != nullptr
            ? fmt::format(", from a fit to its Guinier plot ({})", cite(kThreshold))
            : "");
  }

  const Subject& subject_;
  const Record& record_;
  std::string text_;
  std::set<std::string> cited_;
};

}  // namespace

void add_paper(Page& page, const Subject& subject, const std::string& local_range) {
  const Record record(subject.record);
  page.add(draw_table({"table1", "The processing rows of Table 1",
                       "The microscope, the exposure and the particles that earlier jobs left out "
                       "are not in this run's files, so add them yourself."},
                      {"Item", "Value"}, table_rows(subject, record, local_range)));
  const Methods methods(subject, record, local_range);
  page.paragraph(methods.text());
  page.list(methods.references());
  page.attach("methods.txt",
              fmt::format("{}\n\n{}\n", methods.text(), fmt::join(methods.references(), "\n")));
}

}  // namespace verglas::report
