#pragma once

#include <fmt/core.h>

#include "map_step.hpp"
#include "src/refine/helix_choices.hpp"
#include "src/refine/masks.hpp"
#include "verglas/fourier/half_transform.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::refine::steps {

/// Its voxels are those of a half transform, in FFTW's order.
inline Volume read_fourier_mask(const std::string& path, model::ImageGrid grid, bool planar) {
  const io::MrcReader file(path);
  const int width = grid.box / 2 + 1;
  const int depth = planar ? 1 : grid.box;
  if (file.width() != width || file.height() != grid.box || file.sections() != depth) {
    throw Error(fmt::format("--fourier_mask: {} has {} x {} x {} voxels, not {} x {} x {}.", path,
                            file.width(), file.height(), file.sections(), width, grid.box, depth),
                "give half of a transform of the particles' box, with the origin in its corner.");
  }
  const Index area = Index{width} * grid.box;
  Volume mask{grid.box, grid.pixel_angstrom, std::vector<float>(area * depth)};
  for (int z = 0; z < depth; ++z) file.read(z, std::span(mask.voxels).subspan(z * area, area));
  const auto is_share = [](float value) { return value >= 0 && value <= 1.001F; };
  if (!std::ranges::all_of(mask.voxels, is_share) || std::ranges::max(mask.voxels) == 0) {
    throw Error(fmt::format("--fourier_mask: {} is not a mask.", path),
                "give one whose values lie between 0 and 1, and are not all 0.");
  }
  return mask;
}

/// That of --fourier_mask, or of --helical_exclude_resols; null without either.
inline const Volume* fourier_mask(const Settings& settings, Masks& masks) {
  if (const std::string& list = settings.helix.excluded_resolutions; !list.empty()) {
    if (!settings.maps.fourier_mask_path.empty())
      throw Error("--fourier_mask and --helical_exclude_resols exclude each other.",
                  "leave out one of the two.");
    return &masks.get(list, [&] { return layer_line_mask(list, masks.grid(), masks.is_planar()); });
  }
  const std::string& path = settings.maps.fourier_mask_path;
  if (path.empty()) return nullptr;
  return &masks.get(path, [&] { return read_fourier_mask(path, masks.grid(), masks.is_planar()); });
}

inline MapStep mask_transforms(const Settings& settings, Masks& masks) {
  if (fourier_mask(settings, masks) == nullptr) return {};
  return [&mask = *fourier_mask(settings, masks)](MapWork& work) {
    work.for_each_class([&](model::ClassModel& member) {
      fourier::HalfTransform transform(std::move(member.map));
      transform.for_each_frequency([&](int x, int y, int z, double /*radius*/) {
        transform.at(x, y, z) *= mask.voxels[transform.index(x, y, z)];
      });
      member.map = std::move(transform).to_map(mask.pixel_angstrom);
    });
  };
}

/// As in RELION, the power of a masked reference is a mean over what the mask leaves of each shell.
inline MapStep measure_signal_within_mask(const Settings& settings, Masks& masks) {
  if (fourier_mask(settings, masks) == nullptr) return {};
  const Volume& mask = *fourier_mask(settings, masks);
  const fourier::HalfTransform layout(mask.box, masks.is_planar());
  const Spectrum all = layout.shell_sums([](int, int, int) { return 1; });
  const Spectrum kept =
      layout.shell_sums([&](int x, int y, int z) { return mask.voxels[layout.index(x, y, z)]; });
  return [=](MapWork& work) {
    for (Spectrum& signal : work.signals) {
      for (std::size_t s = 0; s < signal.size(); ++s)
        signal[s] *= kept[s] > 0 ? all[s] / kept[s] : 0;
    }
  };
}

}  // namespace verglas::refine::steps
