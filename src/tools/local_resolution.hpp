#pragma once

#include <array>

#include "verglas/fourier/masked_fsc.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/tools/postprocess.hpp"

namespace verglas::tools {

struct LocalResolution {
  struct Sample {
    std::array<int, 3> centre;  ///< x, y and z.
    fourier::MaskedFsc fsc;
  };

  Volume angstrom;  ///< 0 where no sphere reaches, as is the next.
  Volume filtered;
  std::vector<Sample> samples;
};

/// RELION's method: the corrected FSC under a soft sphere at each point of a grid. Throws Error if
/// the spheres do not suit the box.
LocalResolution measure_local_resolution(const Volume& first, const Volume& second,
                                         const Volume& sharpened, const LocalSpheres& spheres,
                                         int threads);

/// Adds RELION's files and a ChimeraX script, and logs the range of resolutions. That is taken
/// within the `mask` or, if it is empty, where the map is dense.
void write_local_resolution(const LocalResolution& local, const Spectrum& whole_fsc,
                            const Volume& mask, const std::string& root, io::FileSet& files);

}  // namespace verglas::tools
