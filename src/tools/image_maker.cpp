#include "image_maker.hpp"

#include <algorithm>
#include <cmath>

#include "verglas/geometry/rotation.hpp"

namespace verglas::tools {

namespace {

/// Box and Muller's method makes two normal numbers from the two halves of one draw.
kernels::Complex normal_pair(Random& random, double deviation) {
  const std::uint64_t bits = random();
  const float length = std::sqrt(-2 * std::log(static_cast<float>((bits >> 40U) + 1) * 0x1p-24F));
  return kernels::phasor(static_cast<float>(bits & 0xFFFFFFU) * 0x1p-24F) *
         (length * static_cast<float>(deviation));
}

}  // namespace

ImageMaker::ImageMaker(kernels::References map, int box, double pixel_angstrom)
    : map_(map),
      box_(box),
      pixel_angstrom_(pixel_angstrom),
      transform_(Index{box} * (box / 2 + 1)),
      pixels_(Index{box} * box),
      plan_(fourier::FftKind::kRealInverse, {box, box}, transform_.data(), pixels_.data()) {}

template <typename Weigh>
void ImageMaker::project(const geometry::Rotation& rotation, double origin_x_angstrom,
                         double origin_y_angstrom, Weigh&& weigh) {
  const double box_angstrom = box_ * pixel_angstrom_;
  const auto plane = kernels::SlicePlane::of(geometry::to_float(rotation), map_.grid.padding);
  // The particle sits at minus its origin, and half a turn for each index centres it in the box.
  const auto turns_x = static_cast<float>(origin_x_angstrom / box_angstrom + 0.5);
  const auto turns_y = static_cast<float>(origin_y_angstrom / box_angstrom + 0.5);
  const int radius = box_ / 2;
  std::fill(transform_.begin(), transform_.end(), kernels::Complex{0, 0});
  for (int ky = 1 - radius; ky < radius; ++ky) {
    // A large transform is far bigger than the cache, so each row asks for the next one's voxels.
    for (int kx = 0; kx * kx + ky * ky < radius * radius; ++kx) {
      const kernels::Cell next(map_.grid, plane.at(kx, ky + 1));
      for (const Index row : {Index{0}, Index{map_.grid.width()}}) {
        __builtin_prefetch(map_.voxels.data + next.corner + row);
        __builtin_prefetch(map_.voxels.data + next.corner + row + map_.grid.plane());
      }
      const kernels::Complex shift =
          kernels::phasor(static_cast<float>(kx) * turns_x + static_cast<float>(ky) * turns_y);
      transform_[kernels::ImageTransforms{{}, box_}.index(kx, ky)] = weigh(
          kernels::interpolate(map_.voxels.data, 0, map_.grid, plane.at(kx, ky)) * shift, kx, ky);
    }
  }
  plan_.run(transform_.data(), pixels_.data());
}

void ImageMaker::make_tilt(const kernels::Ctf& ctf, const Spectrum& fading,
                           const geometry::Rotation& rotation,
                           const geometry::Direction& origin_angstrom, double gain, Random random,
                           std::span<float> image) {
  project(
      rotation, origin_angstrom.x, origin_angstrom.y, [&](kernels::Complex slice, int kx, int ky) {
        const float transfer =
            ctf.at(kx, ky) * static_cast<float>(fading[std::lrint(std::sqrt(kx * kx + ky * ky))]);
        // The inverse transform keeps only half of the noise in the column kx = 0.
        const double deviation = std::sqrt(kx == 0 ? 1 : 0.5) / box_;
        return (slice * (transfer * static_cast<float>(gain)) + normal_pair(random, deviation)) *
               transfer;
      });
  std::ranges::copy(pixels_, image.begin());
}

void ImageMaker::make(const model::OpticsGroup& optics, const model::Particle& particle,
                      double gain, double noise, Random random, std::span<float> image) {
  const kernels::Ctf ctf = model::make_ctf(optics, particle.defocus, box_ * pixel_angstrom_);
  project(geometry::to_rotation(particle.pose.angles), particle.pose.origin_x_angstrom,
          particle.pose.origin_y_angstrom, [&](kernels::Complex slice, int kx, int ky) {
            return slice * (ctf.at(kx, ky) * static_cast<float>(gain));
          });
  for (std::size_t i = 0; i < pixels_.size(); i += 2) {
    const kernels::Complex pair = normal_pair(random, noise);
    image[i] = pixels_[i] + pair.re;
    image[i + 1] = pixels_[i + 1] + pair.im;
  }
}

}  // namespace verglas::tools
