#pragma once

#include <span>

#include "verglas/base/random.hpp"
#include "verglas/device/volume_fft.hpp"
#include "verglas/fourier/fftw_plan.hpp"
#include "verglas/geometry/rotation.hpp"
#include "verglas/model/particle.hpp"

namespace verglas::tools {

/// Makes images of one transformed map, on the host. One for each thread.
class ImageMaker {
 public:
  ImageMaker(kernels::References map, int box, double pixel_angstrom);

  /// gain x the CTF-modulated projection, plus white noise of deviation `noise`.
  void make(const model::OpticsGroup& optics, const model::Particle& particle, double gain,
            double noise, Random random, std::span<float> image);

  /// The same for one image of a subtomogram: its signal has faded by these weights for each shell,
  /// and the whole has then been multiplied by that CTF.
  void make_tilt(const kernels::Ctf& ctf, const Spectrum& fading,
                 const geometry::Rotation& rotation, const geometry::Direction& origin_angstrom,
                 double gain, Random random, std::span<float> image);

 private:
  /// Fills the transform with `weigh(slice, kx, ky)`.
  template <typename Weigh>
  void project(const geometry::Rotation& rotation, double origin_x_angstrom,
               double origin_y_angstrom, Weigh&& weigh);

  kernels::References map_;
  int box_;
  double pixel_angstrom_;
  std::vector<kernels::Complex> transform_;
  std::vector<float> pixels_;
  fourier::FftwPlan plan_;
};

}  // namespace verglas::tools
