#pragma once

#include <functional>

#include "verglas/device/volume_fft.hpp"

namespace verglas::device {

/// Takes a map apart into bands of resolution, and makes a new one from them, with gains that vary
/// from place to place. Powers and gains are maps of the same field in a coarse box of `cells`.
class BandMixer {
 public:
  /// The map has nothing beyond `shells`. The context must outlive this.
  BandMixer(const Context& context, const Volume& map, int shells, int cells, Home home);

  /// `weight(radius)` selects the band, and is 0 from `end` on. `gains_for` turns its mean square
  /// in each cell into the gains that it is added with.
  void add_band(const std::function<double(double radius)>& weight, double end,
                const std::function<Volume(Volume power)>& gains_for);

  /// The sum of the bands, in a box of any size that holds its shells.
  [[nodiscard]] Volume finish(int box) &&;

  /// The most memory that it needs, beside what its last transform does.
  static Index bytes(int box, kernels::FourierGrid grid, int cells);

 private:
  template <typename Body>
  void for_each_stack(const Store<kernels::Complex>& band, Body&& body) const;
  [[nodiscard]] Volume measure(const Store<kernels::Complex>& band) const;
  void add(const Store<kernels::Complex>& band, const Volume& gains) const;

  const Context& context_;
  int box_;
  double box_angstrom_;
  int cells_;
  ReferenceVolumes transform_;
  Store<float> mixed_;
};

}  // namespace verglas::device
