#pragma once

#include "disc_table.hpp"
#include "verglas/device/workspace.hpp"
#include "verglas/expectation/settings.hpp"

namespace verglas::expectation {

/// The groups of pixels whose power kernels::MeasurePower sums.
struct PowerGroups {
  int image_box;  ///< Pixels that an image of this box lacks are left out.
  std::vector<int> members{};
  std::vector<int> starts{0};

  [[nodiscard]] Index count() const { return std::ssize(starts) - 1; }

  /// Adds a group for each shell, of the stored pixels that `accept(kx, ky, shell)`.
  void add_shells(int box, const std::function<bool(int, int, int)>& accept);
  /// Adds one group: the half plane cropped to `radius`, corners included.
  void add_cropped_plane(int radius);

 private:
  [[nodiscard]] bool has(int kx, int ky) const;
};

/// 1/sigma^2, laid out as the kernels take it.
std::vector<float> inverse_noise(const std::vector<Spectrum>& noise);

/// Takes raw images of one box to their masked and unmasked transforms.
class ImageStage {
 public:
  /// The device's copy of what is the same for every batch.
  struct Tables {
    View<const float> mask;
    View<const int> power_members;
    View<const int> power_starts;
    View<const float> filters;
  };

  /// What one batch needs for a while.
  struct Scratch {
    View<float> raw;
    View<float> prepared;
    View<kernels::Complex> transforms;
    View<std::byte> fft_work;
  };

  ImageStage(const ImageFormat& format, PowerGroups groups);

  [[nodiscard]] const PowerGroups& groups() const { return groups_; }
  [[nodiscard]] Tables copy_tables(memory::Frame& frame) const;
  [[nodiscard]] Scratch take_scratch(const device::Context& context, memory::Frame& frame,
                                     Index images) const;
  /// Fills `scratch.raw`.
  void upload(const device::Context& context, std::span<const model::ImageLocation> images,
              const ImageReader& reader, const Scratch& scratch) const;

  /// What kernels::PrepareImages takes out of the images.
  struct Background {
    View<const float> images;
    bool leaves_sums;
  };

  /// Also fills `power`, [image][group], from the masked images. Given `inverse_noise`, they are
  /// filled with that noise outside the mask.
  kernels::ImageTransforms run(const device::Context& context, const Tables& tables,
                               const Scratch& scratch,
                               View<const kernels::ImageParameters> parameters, View<float> power,
                               View<const float> inverse_noise = {},
                               Background background = {}) const;

 private:
  [[nodiscard]] device::FftShape fft_shape(Index images) const {
    return {device::FftShape::Type::kImages, box_, 0, 2 * images};
  }

  int box_;
  int shells_;  ///< In a spectrum of the map's.
  std::vector<float> filters_;
  std::vector<float> mask_;
  float background_area_ = 0;
  float tube_radius_;  ///< This and the next are in its own pixels.
  float edge_;
  PowerGroups groups_;
};

}  // namespace verglas::expectation
