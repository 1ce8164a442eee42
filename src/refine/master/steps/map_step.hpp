#pragma once

#include <fmt/core.h>

#include <functional>
#include <future>
#include <vector>

#include "src/refine/master/gathered_sums.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/model/bodies.hpp"

namespace verglas::refine {

/// What one pass aligns and reconstructs: the whole molecule, or a region of it. The search and the
/// sums have a region's centre in the middle of the box, but the models' maps never do.
struct Part {
  const model::Region* region = nullptr;
  int body = -1;

  /// In the names of files.
  [[nodiscard]] std::string name(int class_index) const {
    return body >= 0 ? fmt::format("body{:03}", body + 1)
                     : fmt::format("class{:03}", class_index + 1);
  }
  void move_to_middle(Volume& map) const { move(map, -1); }
  void move_back(Volume& map) const { move(map, 1); }

 private:
  void move(Volume& map, double sign) const {
    if (region == nullptr) return;
    const auto [x, y, z] = scaled(region->centre, sign);
    map = fourier::shifted(map, {x, y, z});
  }
};

/// What map steps work on, and what they leave for the steps after them.
struct MapWork {
  GatheredSums& sums;
  std::vector<model::Model>& models;
  Schedule& schedule;
  const std::vector<DeviceOpened>& devices;
  io::FileSet& files;  ///< These are published with the iteration's checkpoint.
  Part part{};
  std::vector<Spectrum>
      signals{};  ///< The power of each class's reference, if the plan asks for it.
  std::vector<Core> cores{};
  std::vector<maximization::Reconstruction> unfiltered{};
  Spectrum fsc{};
  std::vector<maximization::SignalPrior> priors{};  ///< Those of the maps, as `sums.ids()` go.

  template <typename Visit>
  void for_each_class(Visit&& visit) {
    for (model::Model& model : models) {
      for (model::ClassModel& member : model.classes) visit(member);
    }
  }

  /// The same, on a thread for each half set, since the workers wait meanwhile.
  template <typename Visit>
  void for_each_class_by_halves(Visit&& visit) {
    std::vector<std::future<void>> halves;
    halves.reserve(models.size());
    for (model::Model& model : models)
      halves.push_back(
          std::async(std::launch::async, [&] { std::ranges::for_each(model.classes, visit); }));
    for (std::future<void>& half : halves) half.get();
  }
};

/// What makes a step gives an empty one if the job does not ask for it.
using MapStep = std::function<void(MapWork& work)>;

class MapChain {
 public:
  void add(MapStep step) {
    if (step) steps_.push_back(std::move(step));
  }
  void add(const MapChain& more) {
    steps_.insert(steps_.end(), more.steps_.begin(), more.steps_.end());
  }

  [[nodiscard]] bool is_empty() const { return steps_.empty(); }
  void run(MapWork& work) const {
    for (const MapStep& step : steps_) step(work);
  }

 private:
  std::vector<MapStep> steps_;
};

}  // namespace verglas::refine
