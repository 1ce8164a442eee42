#pragma once

#include "insert_stage.hpp"
#include "verglas/model/fit.hpp"

namespace verglas::expectation {

/// Finds each particle's amounts of the components, and adds what it has to say of them to the sums
/// (Tipping and Bishop 1999; Tagare et al. 2015).
class ComponentStage {
 public:
  struct Arrays {
    View<kernels::Probe> probes;
    View<kernels::Complex> slices;
    View<float> products;  ///< The overlaps, and then in their place the moments.
    View<kernels::SumPixel> gradients;
    View<float> noise;
    View<kernels::ImageParameters> parameters;  ///< This and the next have an entry for each map.
    View<kernels::WeightedPose> poses;
    View<double> unused_fits;
    View<const int> shell_starts;
    View<const int> shell_pixels;
  };

  /// `references` must outlive the stage.
  ComponentStage(ComponentSettings settings, const device::ReferenceVolumes& references);

  [[nodiscard]] Arrays take_arrays(memory::Frame& frame, Index particles) const;

  /// The fit's residuals are the noise that is left, as a share of what was assumed, summed over
  /// the particles of each group.
  [[nodiscard]] model::BatchFit run(const device::Context& context, const PreparedImages& images,
                                    std::span<const ParticleTask> tasks,
                                    std::span<const kernels::WeightedPose> poses,
                                    const InsertStage& insert, const Arrays& arrays,
                                    View<std::byte> slab_room) const;

 private:
  /// Turns one particle's overlaps into its moments, and adds its values and overlaps to `fit`.
  void infer(const ParticleTask& task, std::span<float> products, model::BatchFit& fit) const;
  [[nodiscard]] bool is_held_out(const ParticleTask& task) const {
    return settings_.held_out_stride > 0 && task.particle % settings_.held_out_stride == 0;
  }

  ComponentSettings settings_;
  const device::ReferenceVolumes& references_;
  int maps_;
  Index pixels_;
  std::vector<int> shell_starts_{0};
  std::vector<int> shell_pixels_;
};

}  // namespace verglas::expectation
