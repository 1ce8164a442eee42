#pragma once

#include "verglas/maximization/reconstruction.hpp"

namespace verglas::maximization {

/// A box that holds so many shells with room to spare, and is quick to transform. It is never
/// larger than the map's own.
int local_filter_box(int shells, int box);

/// Weighs each place of a map, at each resolution, by the share of its power there that is signal.
/// `raw` is all but unregularised, and has nothing beyond `shells`. The result has the box of
/// `spectra`, which must have followed from `prior`.
Volume filter_locally(const device::Context& context, const Volume& raw, int shells,
                      const SignalPrior& prior, const model::ClassSpectra& spectra,
                      device::Home home);

/// The most of a pool that it needs, for sums on that grid.
Index local_filter_bytes(int box, kernels::FourierGrid grid);

}  // namespace verglas::maximization
