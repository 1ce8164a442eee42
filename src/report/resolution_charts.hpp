#pragma once

#include "page.hpp"
#include "verglas/fourier/masked_fsc.hpp"
#include "verglas/report/sharpening.hpp"

namespace verglas::report {

using Curves = std::vector<std::pair<std::string, Spectrum>>;

std::string angstrom_text(double angstrom);

/// A resolution of 0 is not marked.
Figure draw_fsc(const Curves& curves, double box_angstrom, double resolution_angstrom);
Curves curves_of(const fourier::MaskedFsc& fsc);
Figure draw_directions(const Spectrum& best, const Spectrum& worst, double box_angstrom,
                       std::string note);

/// The FSC, whole and by direction, and the Guinier plot.
void add_sharpening(Page& page, const Sharpening& sharpening);

/// The local resolutions inside a map's surface, from the best to the worst.
class LocalResolutions {
 public:
  LocalResolutions(const Volume& map, const Volume& local_angstrom);

  /// That of nine tenths of the voxels, such as "3.1–4.5"; empty if there are none.
  [[nodiscard]] std::string range() const;
  [[nodiscard]] Figure histogram() const;

 private:
  std::vector<double> sorted_;
};

}  // namespace verglas::report
