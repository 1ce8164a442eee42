#pragma once

#include "kernels/tilt_search.hpp"
#include "src/expectation/prepare_stage.hpp"
#include "verglas/expectation/pipeline.hpp"

namespace verglas::expectation {

struct TiltPose;
class PosePrior;

/// A batch of subtomograms, whose tilts have been prepared as if each were a particle.
struct PreparedTilts {
  std::span<const ParticleTask> tasks;
  std::span<const int> first_tilts;  ///< One more than there are tasks.
  const PreparedImages& images;
  const ImageFormat& format;

  /// What is left of an origin in one tilt's prepared image, in turns.
  [[nodiscard]] kernels::Complex turns(const kernels::ImageParameters& tilt,
                                       const geometry::Direction& origin_angstrom) const;
};

/// What the wide searches of all batches of subtomograms share: the references at low resolution,
/// turned to each orientation of a coarse grid.
class TiltSearch {
 public:
  /// The poses from which one particle's climbs start.
  struct Starts {
    std::vector<TiltPose> poses;
    double scale = 1;  ///< Of its images to the reference, if the search correlates.
  };

  /// `format` and `pass` must outlive the search.
  TiltSearch(const device::Context& context, const ImageFormat& format, const PassSettings& pass,
             SearchSpace space);

  [[nodiscard]] const SearchSettings& settings() const { return settings_; }
  [[nodiscard]] const device::ReferenceVolumes& references() const { return references_; }
  [[nodiscard]] const geometry::DirectionGrid& grid() const { return grid_; }
  [[nodiscard]] Index directions() const {
    return references_.classes * std::ssize(grid_.directions());
  }
  /// The shells that it sees, and its angular step in radians.
  [[nodiscard]] int shells() const {
    return static_cast<int>(static_cast<float>(radius_) * spacing_);
  }
  [[nodiscard]] double step() const {
    return geometry::radians(coarse_.coarse_angular_step_degrees());
  }

  /// What `propose` needs of its frame for a while.
  [[nodiscard]] Index scratch_bytes(Index particles, Index tilts) const;
  /// The best few peaks of each particle, or none if its priors are too narrow for any to be new.
  [[nodiscard]] std::vector<Starts> propose(const device::Context& context, memory::Frame& frame,
                                            const PreparedTilts& batch,
                                            std::span<const PosePrior> priors) const;

 private:
  struct Tables {
    kernels::HalfBall ball;
    View<const kernels::Complex> phases;
    View<const kernels::Probe> probes;
    View<kernels::TileVoxel> bank;
  };
  struct Scratch;
  struct Found;

  void lay_out_ball();
  void list_orientations();
  [[nodiscard]] bool is_needed() const;
  [[nodiscard]] double shift_step_angstrom() const;
  [[nodiscard]] Scratch take_scratch(memory::Frame& frame, Index particles, Index tilts) const;
  /// For each orientation; impossible for those that the particle may not take.
  [[nodiscard]] std::vector<float> log_priors(const PosePrior& prior) const;
  [[nodiscard]] Starts pick_peaks(std::vector<Found> found, const PosePrior& prior) const;

  const ImageFormat& format_;
  const SearchSettings& settings_;
  const geometry::DirectionGrid& grid_;
  const device::ReferenceVolumes& references_;
  geometry::Sampling coarse_;
  float spacing_;
  int radius_;
  std::vector<kernels::Vector3<float>> points_;
  std::vector<kernels::HalfBall::Row> rows_;
  std::vector<int> plane_starts_;
  std::vector<kernels::Complex> phases_;
  std::vector<geometry::Rotation> rotations_;  ///< Of one class, without fillers.
  std::vector<kernels::Probe> probes_;         ///< Of all classes, each filled up to whole tiles.
  DeviceTables<Tables> tables_;
};

}  // namespace verglas::expectation
