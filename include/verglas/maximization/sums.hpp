#pragma once

// What is done to the weighted sums D and W between the expectation step and the reconstruction.

#include "verglas/device/volume_fft.hpp"
#include "verglas/geometry/helix.hpp"
#include "verglas/geometry/point_group.hpp"

namespace verglas::maximization {

device::SumVolumes zero_sums(const device::Context& context, kernels::FourierGrid grid, int classes,
                             device::Home home = device::Home::kPool);

/// Rounds one class of finished sums to single precision. False if a voxel has outgrown its
/// rounding, and so depends on the order of its terms.
bool narrow_sums(const device::Context& context, const device::ExactVolumes& exact,
                 kernels::SumRounding rounding, int class_index, const device::SumVolumes& sums);

/// Completes the plane x = 0, then sums over the point group. Once for each class.
void symmetrise(const device::Context& context, const device::SumVolumes& sums,
                const geometry::PointGroup& symmetry, int class_index = 0);

/// The subunits that are new in each segment.
struct HelicalCopies {
  geometry::Screw screw{};
  int count = 1;
};

/// Sums over those, after `symmetrise`.
void add_helical_copies(const device::Context& context, const device::SumVolumes& sums,
                        int class_index, const HelicalCopies& helix, double box_angstrom);

/// The first class's voxels out to `shells`, on a grid of that size.
std::vector<kernels::Sum> read_core(const device::Context& context, const device::SumVolumes& sums,
                                    int shells);
void write_core(const device::Context& context, const device::SumVolumes& sums, int shells,
                const std::vector<kernels::Sum>& voxels);

/// Writes `<stem>_data_real.mrc`, `_data_imag.mrc` and `_weight.mrc`: half transforms of the padded
/// box, in FFTW's order.
void export_sums(const device::Context& context, const device::SumVolumes& sums, int class_index,
                 int box, const std::string& stem);

struct Average {
  std::vector<kernels::Complex> voxels;  ///< D / W.
  std::vector<float> weights{};          ///< W, if it was asked for.
};

/// One class on the unpadded grid.
Average unpadded_average(const device::Context& context, const device::SumVolumes& sums,
                         int class_index = 0, bool with_weights = false);

/// Between two results of `unpadded_average`. It is 1 at the origin, and 0 beyond `shells`.
Spectrum gold_standard_fsc(const std::vector<kernels::Complex>& first,
                           const std::vector<kernels::Complex>& second, int shells, int box);

}  // namespace verglas::maximization
