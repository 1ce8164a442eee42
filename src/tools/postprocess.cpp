#include "verglas/tools/postprocess.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "auto_mask.hpp"
#include "fsc_table.hpp"
#include "half_map_checks.hpp"
#include "local_resolution.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/version.hpp"
#include "verglas/fourier/directional_fsc.hpp"
#include "verglas/fourier/half_transform.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/fourier/masked_fsc.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/mask_check.hpp"
#include "verglas/model/mtf.hpp"
#include "verglas/report/sharpening.hpp"

namespace verglas::tools {
namespace {

constexpr double kGoldStandard = 0.143;
constexpr double kNoAmplitude = -99;

struct Line {
  double slope = 0;
  double intercept = 0;
  double squared_correlation = 0;
};

class Postprocessor {
 public:
  explicit Postprocessor(Postprocessing job) : job_(std::move(job)) {}

  void run() {
    read_halves();
    Volume map = first_;
    for (std::size_t i = 0; i < map.voxels.size(); ++i)
      map.voxels[i] = (map.voxels[i] + second_.voxels[i]) / 2;
    const Volume mask = keep_central_part(choose_mask(map));
    if (job_.is_local) return run_locally(std::move(map), mask);
    measure(mask);
    map = sharpen(map);
    require_finite(map);

    const std::string& root = job_.output_root;
    io::warn_of_replacing(root + ".mrc");
    io::write_volume(files_, root + ".mrc", map);
    if (job_.screw.rise_angstrom > 0) {
      io::write_volume(files_, root + "_symmetrised.mrc",
                       fourier::masked(model::impose_symmetry(map, job_.screw, job_.tube),
                                       model::tube_mask(map.box, map.pixel_angstrom, job_.tube)));
    }
    if (has_mask()) {
      map = fourier::masked(std::move(map), mask);
      io::write_volume(files_, root + "_masked.mrc", map);
    }
    write_curves();
    report::Sharpening result{.tables = {}, .map = std::move(map)};
    result.tables.tables = {general_table(),    fsc_table(),   guinier_,
                            anisotropy_table(), cones_table(), directional_table()};
    files_.add(
        root + ".star",
        {io::format_star_file(
            result.tables.tables,
            {fmt::format("RELION postprocess; version 5.0.1, written by Verglas {}", kVersion)})});
    files_.publish();
    log_line("B-factor applied: {:.1f} A^2\nFinal resolution: {:.3f} A", job_.b_factor,
             resolution());
    // A helix has signal only on its layer lines, so it always differs by direction.
    if (job_.tube.outer_angstrom <= 0) {
      log_line("{}", directions_.summary());
      if (directions_.is_anisotropic()) warn("{}", directions_.warning());
    }
    report::write_report(root, result);
    log_line("The sharpened map is {0}.mrc. Look at {0}.html for its plots.", root);
  }

 private:
  void run_locally(Volume map, const Volume& mask) {
    fourier::HalfTransform transform(std::move(map));
    const std::function<double(double)> undo_mtf = mtf_correction();
    std::vector<float> gains(3 * shells() * shells());
    for (Index square = 0; square < shells() * shells(); ++square) {
      const double radius = std::sqrt(static_cast<double>(square));
      if (std::lrint(radius) < shells())
        gains[square] = static_cast<float>(undo_mtf(radius) * sharpening(radius));
    }
    transform.for_each_frequency([&](int x, int y, int z, double /*radius*/) {
      transform.at(x, y, z) *= gains[x * x + y * y + z * z];
    });
    map = std::move(transform).to_map(first_.pixel_angstrom);
    require_finite(map);
    fsc_.unmasked = fourier::fourier_shell_correlation(first_, second_);
    check_fsc(fsc_, fourier::last_shell_above(fsc_.unmasked, kGoldStandard), job_.mask_path);
    const LocalResolution local =
        measure_local_resolution(first_, second_, map, job_.spheres, job_.threads);
    write_local_resolution(local, fsc_.unmasked, mask, job_.output_root, files_);
    files_.publish();
    report::write_report(job_.output_root + "_locres", local.filtered, local.angstrom);
    log_line("Look at {}_locres.html, where the map is coloured by it.", job_.output_root);
  }

  [[nodiscard]] std::function<double(double radius)> mtf_correction() const {
    if (job_.mtf_path.empty()) return [](double /*radius*/) { return 1.0; };
    const double pixel =
        job_.detector_pixel_angstrom > 0 ? job_.detector_pixel_angstrom : first_.pixel_angstrom;
    return [this, pixel, mtf = model::Mtf(job_.mtf_path)](double radius) {
      return 1 / mtf.at(frequency(radius) * pixel);
    };
  }
  [[nodiscard]] double sharpening(double radius) const {
    return std::exp(-job_.b_factor * std::pow(frequency(radius), 2) / 4);
  }

  [[nodiscard]] bool has_mask() const { return !job_.mask_path.empty(); }
  [[nodiscard]] double frequency(double shell) const {
    return shell / (first_.box * first_.pixel_angstrom);
  }
  [[nodiscard]] double resolution() const { return 1 / frequency(std::max(1, resolved_shell_)); }
  [[nodiscard]] Index shells() const { return first_.box / 2 + 1; }

  void require_grid(const Volume& map, const std::string& path) const {
    if (map.voxels.size() == first_.voxels.size() && !map.is_planar()) return;
    throw Error(fmt::format("{} has a box of {}, and {} of {}; both must be 3D, and alike.", path,
                            map.box, job_.first_path, first_.box),
                "give the two half maps of one refinement, and a mask on their grid.");
  }

  /// With room to spare, since other programs sum the squares in single precision.
  void require_finite(const Volume& map) const {
    constexpr float kLargestValue = 1e15F;
    if (std::ranges::all_of(map.voxels, [](float own) { return std::abs(own) < kLargestValue; }))
      return;
    throw Error(
        fmt::format("with a B-factor of {:g} A^2 at {:g} A per pixel, the map's values overflow.",
                    job_.b_factor, map.pixel_angstrom),
        "check --adhoc_bfac, which is usually from -20 to -300, and the pixel size.");
  }

  void read_halves() {
    first_ = io::read_volume(job_.first_path);
    if (job_.second_path.empty()) {
      const std::size_t half = job_.first_path.rfind("half1");
      if (half == std::string::npos)
        throw Error(fmt::format("{} has no half1 in its name.", job_.first_path),
                    "give the other half with --i2.");
      job_.second_path = std::string(job_.first_path).replace(half, 5, "half2");
    }
    second_ = io::read_volume(job_.second_path);
    require_grid(second_, job_.second_path);
    check_half_maps({job_.first_path, first_}, {job_.second_path, second_});
    if (job_.pixel_angstrom <= 0)
      check_same_pixels({job_.first_path, first_}, {job_.second_path, second_});
    if (job_.pixel_angstrom > 0) first_.pixel_angstrom = job_.pixel_angstrom;
    if (first_.pixel_angstrom <= 0)
      throw Error(fmt::format("{} has no pixel size in its header.", job_.first_path),
                  "give it with --angpix.");
  }

  /// Only there has a helix had all of its symmetry.
  Volume keep_central_part(const Volume& mask) {
    if (job_.tube.outer_angstrom <= 0) return mask;
    const double box_angstrom = first_.box * first_.pixel_angstrom;
    if (job_.tube.outer_angstrom > box_angstrom ||
        job_.screw.rise_angstrom > job_.tube.central_share * box_angstrom) {
      throw Error(fmt::format("the tube is wider than the box of {:g} A, or its central part is "
                              "shorter than its rise.",
                              box_angstrom),
                  "check --helical_outer_diameter, --helical_rise and --helical_z_percentage.");
    }
    job_.tube.edge_pixels = job_.mask_edge_pixels;
    Volume central = model::tube_mask(first_.box, first_.pixel_angstrom, job_.tube, true);
    if (has_mask()) central = fourier::masked(std::move(central), mask);
    io::write_volume(files_, job_.mask_path = job_.output_root + "_central_mask.mrc", central);
    return central;
  }

  Volume choose_mask(const Volume& map) {
    if (job_.makes_mask) {
      Volume mask =
          make_mask(map, job_.mask_threshold, job_.mask_extension_pixels, job_.mask_edge_pixels);
      io::write_volume(files_, job_.mask_path = job_.output_root + "_automask.mrc", mask);
      return mask;
    }
    if (!has_mask()) return {};
    Volume mask = io::read_volume(job_.mask_path);
    require_grid(mask, job_.mask_path);
    if (const auto [least, most] = std::ranges::minmax(mask.voxels);
        least < -1e-3 || most > 1.001 || most == 0) {
      throw Error(fmt::format("{} runs from {:g} to {:g}, but a mask runs from 0 to 1.",
                              job_.mask_path, least, most),
                  "make one with --auto_mask or relion_mask_create.");
    }
    if (job_.pixel_angstrom <= 0)
      check_same_pixels({job_.first_path, first_}, {job_.mask_path, mask});
    model::check_mask_shape(mask, job_.mask_path);
    return mask;
  }

  void measure(const Volume& mask) {
    if (has_mask()) {
      fsc_ = fourier::masked_fsc(first_, second_, mask, job_.randomising_fsc);
      if (fsc_.first_random_shell == 0)
        warn(
            "the FSC never falls below {:g}, so the mask's effect is not known and it is not used.",
            job_.randomising_fsc);
    } else {
      fsc_.corrected = fsc_.unmasked = fourier::fourier_shell_correlation(first_, second_);
    }
    resolved_shell_ = fourier::last_shell_above(fsc_.corrected, kGoldStandard);
    if (const int unmasked = fourier::last_shell_above(fsc_.unmasked, kGoldStandard);
        unmasked > resolved_shell_ && !job_.forces_mask) {
      warn(
          "the unmasked FSC reaches further than the corrected one, so it is used. The mask may be "
          "too tight or too sharp.");
      resolved_shell_ = unmasked;
      fsc_.corrected = fsc_.unmasked;
    }
    check_fsc(fsc_, resolved_shell_, job_.mask_path);
    directions_ = fourier::directional_fsc(first_, second_, mask, fsc_);
  }

  /// Multiplies by `gain(radius)`, and adds a column of the shells' log amplitudes to the Guinier
  /// table.
  template <typename Gain>
  Spectrum filter(fourier::HalfTransform& transform, const char* label, Gain&& gain) {
    transform.for_each_frequency([&](int x, int y, int z, double radius) {
      transform.at(x, y, z) *= std::lrint(radius) < shells() ? static_cast<float>(gain(radius)) : 0;
    });
    Spectrum logs = transform.shell_sums([&](int x, int y, int z) {
      return std::sqrt(std::norm(std::complex<double>(transform.at(x, y, z))));
    });
    const Spectrum counts = transform.shell_sums([](int, int, int) { return 1; });
    for (Index s = 0; s < shells(); ++s)
      logs[s] = logs[s] > 0 ? std::log(logs[s] / counts[s]) : kNoAmplitude;
    guinier_.put_column(label, shells(), [&](Index s) { return logs[s]; });
    return logs;
  }

  Volume sharpen(const Volume& map) {
    fourier::HalfTransform transform(map);
    guinier_.put_column("rlnResolutionSquared", shells(),
                        [&](Index s) { return std::pow(frequency(static_cast<double>(s)), 2); });
    filter(transform, "rlnLogAmplitudesOriginal", [](double /*radius*/) { return 1; });
    if (!job_.mtf_path.empty()) filter(transform, "rlnLogAmplitudesMTFCorrected", mtf_correction());
    const int last = fourier::last_shell_above(fsc_.corrected, 1e-4);
    const Spectrum logs = filter(transform, "rlnLogAmplitudesWeighted", [&](double radius) {
      const double fsc =
          std::lrint(radius) <= last ? std::max(0.0, fsc_.corrected[std::lrint(radius)]) : 0;
      return job_.skips_weighting ? 1 : std::sqrt(2 * fsc / (1 + fsc));
    });
    if (job_.fits_b_factor) {
      fit_ = fit_guinier(logs);
      job_.b_factor = 4 * fit_.slope;
    }
    filter(transform, "rlnLogAmplitudesSharpened",
           [&](double radius) { return sharpening(radius); });
    guinier_.put_column("rlnLogAmplitudesIntercept", shells(),
                        [&](Index /*s*/) { return fit_.intercept; });
    Volume sharpened = std::move(transform).to_map(map.pixel_angstrom);
    if (job_.low_pass_angstrom == 0) return sharpened;
    return fourier::low_pass(sharpened,
                             job_.low_pass_angstrom > 0 ? job_.low_pass_angstrom : resolution());
  }

  [[nodiscard]] Line fit_guinier(const Spectrum& logs) const {
    double n = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;
    for (int s = 1; s < shells(); ++s) {
      const double square = std::pow(frequency(s), 2);
      if (logs[s] == kNoAmplitude || 1 / frequency(s) > job_.fit_from_angstrom ||
          1 / frequency(s) < job_.fit_to_angstrom)
        continue;
      ++n;
      x += square;
      y += logs[s];
      xx += square * square;
      xy += square * logs[s];
      yy += logs[s] * logs[s];
    }
    if (n < 3) {
      throw Error(
          fmt::format("--auto_bfac: {} shells beyond {:g} A have signal, which is too few to fit.",
                      n, job_.fit_from_angstrom),
          "raise --autob_lowres, or give --adhoc_bfac.");
    }
    const double slope = (n * xy - x * y) / (n * xx - x * x);
    return {slope, (y - slope * x) / n, slope * slope * (n * xx - x * x) / (n * yy - y * y)};
  }

  [[nodiscard]] io::StarTable general_table() const {
    io::StarTable table = io::StarTable::pairs("general");
    table.put_value("rlnFinalResolution", resolution());
    table.put_value("rlnBfactorUsedForSharpening", job_.b_factor);
    table.put_value("rlnUnfilteredMapHalf1", job_.first_path);
    table.put_value("rlnUnfilteredMapHalf2", job_.second_path);
    if (has_mask()) {
      table.put_value("rlnMaskName", job_.mask_path);
      table.put_value("rlnRandomiseFrom",
                      fsc_.first_random_shell > 0 ? 1 / frequency(fsc_.first_random_shell) : -1.0);
    }
    if (!job_.fits_b_factor) return table;
    table.put_value("rlnFittedSlopeGuinierPlot", fit_.slope);
    table.put_value("rlnFittedInterceptGuinierPlot", fit_.intercept);
    table.put_value("rlnCorrelationFitGuinierPlot", fit_.squared_correlation);
    return table;
  }

  [[nodiscard]] io::StarTable fsc_table() const {
    io::StarTable table = table_of_shells("fsc", first_);
    has_mask() ? put_masked_curves(table, fsc_, fsc_.unmasked)
               : put_curve(table, "rlnFourierShellCorrelation", fsc_.corrected);
    return table;
  }

  [[nodiscard]] io::StarTable anisotropy_table() const {
    io::StarTable table = io::StarTable::pairs("anisotropy");
    table.put_value("vglAnisotropy", directions_.anisotropy());
    table.put_value("vglIsAnisotropic", directions_.is_anisotropic());
    for (const auto& [name, cone] :
         {std::pair{"Best", directions_.best()}, {"Worst", directions_.worst()}}) {
      table.put_value(fmt::format("vgl{}Resolution", name), cone.resolution_angstrom);
      for (int i = 0; i < 3; ++i)
        table.put_value(fmt::format("vgl{}Axis{}", name, "XYZ"[i]), cone.axis[i]);
    }
    return table;
  }

  [[nodiscard]] io::StarTable cones_table() const {
    io::StarTable table{"cones"};
    const auto put = io::column_writer(table, directions_.cones);
    for (int i = 0; i < 3; ++i)
      put(fmt::format("vglAxis{}", "XYZ"[i]), [&](const auto& cone) { return cone.axis[i]; });
    put("rlnAngstromResolution", [](const auto& cone) { return cone.resolution_angstrom; });
    return table;
  }

  [[nodiscard]] io::StarTable directional_table() const {
    io::StarTable table = table_of_shells("directional_fsc", first_);
    put_curve(table, "vglBestFsc", directions_.best().fsc);
    put_curve(table, "vglWorstFsc", directions_.worst().fsc);
    return table;
  }

  /// The first is in EMDB's format for deposition.
  void write_curves() {
    std::string xml =
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<fsc title=\"Verglas FSC\" xaxis=\"Resolution "
        "(A-1)\" yaxis=\"Correlation Coefficient\">\n";
    std::string plain;
    for (int s = 0; s < shells(); ++s) {
      xml += fmt::format("  <coordinate>\n    <x>{:.6f}</x>\n    <y>{:.6f}</y>\n  </coordinate>\n",
                         frequency(s), fsc_.corrected[s]);
      plain += fmt::format("{:.6f} {:.6f}\n", frequency(s), fsc_.corrected[s]);
    }
    files_.add(job_.output_root + "_fsc.xml", {xml, "</fsc>\n"});
    files_.add(job_.output_root + "_fsc.dat", {plain});
  }

  Postprocessing job_;
  Volume first_;
  Volume second_;
  fourier::MaskedFsc fsc_;
  fourier::DirectionalFsc directions_;
  int resolved_shell_ = 0;
  Line fit_;
  io::StarTable guinier_{"guinier"};
  io::FileSet files_;
};

}  // namespace

void postprocess(Postprocessing job) { Postprocessor(std::move(job)).run(); }

}  // namespace verglas::tools
