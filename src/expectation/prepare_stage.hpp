#pragma once

#include <map>

#include "device_tables.hpp"
#include "image_stage.hpp"

namespace verglas::expectation {

/// A batch's images, with their optics and noise folded in. A particle with fewer observations than
/// others has blank ones at the end.
struct PreparedImages {
  int observations;
  View<const kernels::ImageParameters> parameters;  ///< [observation][particle].
  View<float> power;                                ///< The same, by the stage's power groups.
  View<kernels::SumPixel> weighed;                  ///< The same, by the pixels of `disc`.
  kernels::PixelDisc disc{};
  View<const float> inverse_noise{};
  View<const float> aberrations{};
  int aberration_degree = 0;

  /// One observation's part of an array that is laid out like these.
  template <typename T>
  [[nodiscard]] View<T> part_of(View<T> all, int observation) const {
    const Index size = all.size / observations;
    return all.slice(observation * size, size);
  }
};

/// The first stage of a batch. Each image is masked and transformed at its own size.
class PrepareStage {
 public:
  struct Tables {
    std::map<int, ImageStage::Tables> by_box;
    View<const float> inverse_noise;
    kernels::PixelDisc disc;
    View<const float> coordinates;
    View<const kernels::Complex> factors;
    View<const float> aberrations;
    int aberration_degree;
    kernels::WeighImages::Tilts tilts;
  };

  /// `format` must outlive the stage.
  PrepareStage(const device::Context& context, const ImageFormat& format,
               const PassSettings& settings, int shells);
  PrepareStage(const PrepareStage&) = delete;
  PrepareStage& operator=(const PrepareStage&) = delete;

  /// Those of an image on the map's grid: the shells, then for correlation the cropped plane.
  [[nodiscard]] const PowerGroups& power_groups() const { return by_box_.at(format_.box).groups(); }
  [[nodiscard]] DeviceTables<Tables>::Leased lease(runtime::Stream& stream) const {
    return tables_.lease(stream);
  }

  [[nodiscard]] PreparedImages take_arrays(memory::Frame& frame,
                                           std::span<const ParticleTask> tasks) const;
  /// What `run` needs of its frame for a while.
  [[nodiscard]] Index scratch_bytes(const device::Context& context,
                                    std::span<const ParticleTask> tasks) const;
  /// Quickest if the tasks of each box are together. `backgrounds` may be empty.
  [[nodiscard]] PreparedImages run(const device::Context& context, const Tables& tables,
                                   memory::Frame& frame, std::span<const ParticleTask> tasks,
                                   const ImageReader& reader, View<const float> backgrounds) const;

 private:
  /// Neighbouring tasks whose images have one box.
  struct Alike {
    int box;
    Index first;
    Index count;
  };

  [[nodiscard]] std::vector<Alike> group_by_box(std::span<const ParticleTask> tasks) const;

  const ImageFormat& format_;
  int observations_;
  Subtraction subtraction_;
  Index most_pixels_;  ///< Of the images that go through together, if there are several.
  std::map<int, ImageStage> by_box_;
  std::vector<float> precision_;
  DiscTable disc_;
  std::vector<float> coordinates_;  ///< This and the next three are for kernels::WeighImages.
  std::vector<kernels::Complex> factors_;
  int aberration_degree_;
  std::vector<float> aberrations_;
  std::vector<float> dose_rates_;
  std::vector<float> mean_transfers_;
  DeviceTables<Tables> tables_;
};

}  // namespace verglas::expectation
