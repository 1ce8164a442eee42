#include "verglas/device/volume_fft.hpp"

#include <algorithm>
#include <cmath>

#include "verglas/fourier/maps.hpp"

namespace verglas::device {
namespace {

using kernels::Axis;
using kernels::Complex;
using kernels::FourierGrid;
using kernels::LineBatch;
using kernels::MapShape;

constexpr Index kLeastScratchBytes = 1 << 20;

/// `profile(radius)` for each squared radius in a box.
template <typename Profile>
std::vector<float> radial_table(int box, FourierGrid grid, Profile&& profile) {
  std::vector<float> table((grid.planar ? 2 : 3) * (box / 2) * (box / 2) + 1);
  for (std::size_t i = 0; i < table.size(); ++i) {
    table[i] = static_cast<float>(profile(std::sqrt(static_cast<double>(i))));
  }
  return table;
}

/// Trilinear interpolation multiplies a map by sinc^2; this undoes that, and applies `scale`.
std::vector<float> interpolation_correction(int box, FourierGrid grid, double scale,
                                            Interpolated interpolated) {
  return radial_table(box, grid, [&](double radius) {
    const double angle = kernels::kPi * radius / (grid.padding * box);
    return angle == 0 || interpolated == Interpolated::kNo
               ? scale
               : scale * std::pow(angle / std::sin(angle), 2);
  });
}

/// Transforms the lines along one axis, padding them to `period` and keeping the part `to`.
struct AxisPass {
  Axis from;
  Axis to;
  Index lines;

  [[nodiscard]] AxisPass reversed() const { return {to, from, lines}; }
  [[nodiscard]] Index output_size() const { return lines * to.length; }

  void run(const Context& context, FftShape::Type type, int period, View<const Complex> source,
           View<Complex> target) const {
    if (!context.device.tuning().is_gpu()) {
      return context.launch(kernels::TransformLines{source, from, target, to, lines, period,
                                                    type == FftShape::Type::kLinesInverse});
    }
    // An odd multiple of 64 bytes keeps the lines of a block in different cache sets.
    const auto pitch = static_cast<int>(round_up(period, 16) + 8);
    const Index bytes = std::min(context.device.tuning().line_bytes,
                                 std::max(kLeastScratchBytes, context.pool.free_bytes()) / 4);
    Index per_batch =
        std::min(lines, round_up(bytes / (Index{8} * pitch) + 1, LineBatch::kLinesPerBlock));
    const auto lay_out = [&](memory::Frame& frame) {
      const Index work_bytes =
          context.device.fft_work_bytes(context.stream, {type, period, pitch, per_batch});
      return std::pair{frame.take<Complex>(per_batch * pitch), frame.take<std::byte>(work_bytes)};
    };
    // For awkward lengths cuFFT's work area is several times the lines.
    while (per_batch > 1 && memory::measure(lay_out) > context.pool.free_bytes()) per_batch /= 2;
    const Arrays scratch(context, "FFT lines", lay_out);
    for (Index first = 0; first < lines; first += per_batch) {
      const LineBatch batch{first, std::min(per_batch, lines - first), period, pitch};
      context.launch(kernels::GatherLines{source, from, batch, scratch->first});
      context.device.fft(context.stream, {type, period, pitch, batch.lines}, scratch->first.data,
                         scratch->first.data, scratch->second);
      context.launch(kernels::ScatterLines{scratch->first, batch, to, target});
    }
  }

  /// Writes from `target_first` on.
  void run(const Context& context, FftShape::Type type, int period, const Store<Complex>& source,
           const Store<Complex>& target, Index target_first) const {
    // A step takes some blocks of the outer index or, if there is only one, some of its lines.
    const bool by_lines = lines == from.inner;
    const Index item_lines = by_lines ? 1 : from.inner;
    const Index items = lines / item_lines;
    const Index step = source.at_once(context, items, 8 * item_lines * (from.length + to.length));
    for (Index first = 0; first < items; first += step) {
      const Index count = std::min(step, items - first);
      const auto region = [&](const Axis& axis, Index start) {
        return by_lines ? Region{start + first, count, axis.length, axis.inner}
                        : Region{start + first * axis.length * item_lines,
                                 count * axis.length * item_lines};
      };
      AxisPass part{from, to, count * item_lines};
      if (by_lines) part.from.inner = part.to.inner = source.pitch_of(region(from, 0));
      source.use(context, region(from, 0), Use::kRead, [&](View<Complex> in) {
        target.use(context, region(to, target_first), Use::kWrite,
                   [&](View<Complex> out) { part.run(context, type, period, in, out); });
      });
    }
  }

  [[nodiscard]] Store<Complex> run(const Context& context, FftShape::Type type, int period,
                                   const Store<Complex>& source) const {
    Store<Complex> target(context, output_size(), "a partly transformed map", source.home());
    run(context, type, period, source, target, 0);
    return target;
  }
};

int sections_of(int box, FourierGrid grid) { return grid.planar ? 1 : box; }

/// x, then y, then in 3D z.
std::vector<AxisPass> forward_passes(int box, FourierGrid grid) {
  const auto pass = [&](int length, int first, Index inner, Index outer) {
    return AxisPass{{box, -box / 2, inner}, {length, first, inner}, inner * outer};
  };
  const Index sections = sections_of(box, grid);
  std::vector passes{pass(grid.width(), 0, 1, sections * box),
                     pass(grid.side(), -grid.centre(), grid.width(), sections)};
  if (!grid.planar) passes.push_back(pass(grid.side(), -grid.centre(), grid.plane(), 1));
  return passes;
}

/// Calls `body(sections, their view of the cube, room for them as real numbers)`.
template <typename Body>
void for_each_stack(const Context& context, const Store<Complex>& cube, int box, Use use,
                    Body&& body) {
  const Index area = Index{box} * box;
  const auto depth = static_cast<int>(cube.size() / area);
  const Index step = cube.at_once(context, depth, 12 * area);
  for (Index first = 0; first < depth; first += step) {
    const MapShape shape{box, first, std::min(step, depth - first), depth};
    const memory::Lease reals =
        context.allocate<float>(shape.sections * area, "a map").lease(context.stream);
    cube.use(context, {first * area, shape.sections * area}, use,
             [&](View<Complex> view) { body(shape, view, reals.view<float>()); });
  }
}

Store<Complex> weigh_map(const Context& context, std::span<const float> map, int box,
                         const std::vector<float>& correction, Home home) {
  Store<Complex> weighed(context, std::ssize(map), "a complex map", home);
  const memory::Lease profile = context.copy_of(correction, "a profile").lease(context.stream);
  for_each_stack(
      context, weighed, box, Use::kWrite, [&](MapShape shape, View<Complex> out, View<float> in) {
        context.stream.upload_pinned(in.data, &map[shape.first_section * box * box], in.bytes());
        context.launch(kernels::WeighMap{in, shape, profile.view<float>(), out});
      });
  return weighed;
}

}  // namespace

ReferenceVolumes transform_references(const Context& context, const std::vector<Volume>& maps,
                                      FourierGrid grid, Home home) {
  std::vector<float> voxels;
  for (const Volume& map : maps) voxels.insert(voxels.end(), map.voxels.begin(), map.voxels.end());
  try {
    return transform_references(context, voxels, maps.front().box, grid, home);
  } catch (...) {
    context.stream.synchronize();  // An upload of `voxels` may still be queued.
    throw;
  }
}

ReferenceVolumes transform_references(const Context& context, std::span<const float> maps, int box,
                                      FourierGrid grid, Home home, Interpolated interpolated) {
  ReferenceVolumes references;
  constexpr auto kForward = FftShape::Type::kLinesForward;
  const Index cube = Index{box} * box * sections_of(box, grid);
  const auto classes = static_cast<int>(std::ssize(maps) / cube);
  const int period = box * grid.padding;
  const std::vector<AxisPass> passes = forward_passes(box, grid);
  const std::vector<float> correction =
      interpolation_correction(box, grid, 1.0 / box / box, interpolated);
  for (int c = 0; c < classes; ++c) {
    Store<Complex> partial =
        weigh_map(context, maps.subspan(c * cube, cube), box, correction, home);
    for (std::size_t axis = 0; axis + 1 < passes.size(); ++axis)
      partial = passes[axis].run(context, kForward, period, partial);
    // Taken late, so that a single class never holds it beside the largest of the steps above.
    if (c == 0) references = {context, grid, classes, "the references", home};
    passes.back().run(context, kForward, period, partial, references, c * grid.voxels());
    for (const FourierGrid& slab : references.slabs(context)) {
      references.use_slab(context, c, slab, Use::kUpdate, [&](View<Complex> view) {
        context.launch(kernels::ClipToSphere{slab, view});
      });
    }
  }
  context.stream.synchronize();
  return references;
}

Store<Complex> transform_to_cube(const Context& context, ReferenceVolumes quotients, int box) {
  const FourierGrid grid = quotients.grid;
  const std::vector<AxisPass> passes = forward_passes(box, grid);
  Store<Complex> partial = std::move(static_cast<Store<Complex>&>(quotients));
  for (auto pass = passes.rbegin(); pass != passes.rend(); ++pass) {
    partial =
        pass->reversed().run(context, FftShape::Type::kLinesInverse, box * grid.padding, partial);
  }
  return partial;
}

Volume transform_to_map(const Context& context, ReferenceVolumes quotients, int box,
                        double pixel_angstrom, Interpolated interpolated) {
  const FourierGrid grid = quotients.grid;
  const Store<Complex> partial = transform_to_cube(context, std::move(quotients), box);
  const std::vector<float> sphere =
      radial_table(box, grid, [&](double radius) { return fourier::taper(radius, box / 2.0, 3); });
  const std::vector<float> correction = interpolation_correction(
      box, grid, 1 / (std::pow(grid.padding, grid.planar ? 2 : 3) * sections_of(box, grid)),
      interpolated);
  struct Tables {
    View<float> mask;
    View<float> profile;
    View<double> totals;
  };
  const Arrays tables(context, "profiles", [&](memory::Frame& frame) {
    return Tables{frame.copy_of(sphere), frame.copy_of(correction),
                  frame.take<double>(2 * Index{box})};
  });
  for_each_stack(context, partial, box, Use::kRead,
                 [&](MapShape shape, View<Complex> in, View<float> /*room*/) {
                   context.launch(kernels::MeasureBackground{
                       in, shape, tables->mask,
                       tables->totals.slice(2 * shape.first_section, 2 * shape.sections)});
                 });
  Volume map = Volume::zeros(box, pixel_angstrom, grid.planar);
  for_each_stack(
      context, partial, box, Use::kRead, [&](MapShape shape, View<Complex> in, View<float> out) {
        context.launch(
            kernels::FinishMap{in, shape, tables->mask, tables->totals, tables->profile, out});
        context.stream.download(&map.voxels[shape.first_section * box * box], out.data,
                                out.bytes());
      });
  return map;
}

Index volume_fft_bytes(int box, FourierGrid grid) {
  const Index cube = Index{box} * box * sections_of(box, grid);
  const std::vector<AxisPass> passes = forward_passes(box, grid);
  const AxisPass& along_x = passes[0];
  const AxisPass& along_y = passes[1];
  const Index largest_step =
      8 * std::max({cube + cube / 2 + Index{box} * box, cube + along_x.output_size(),
                    along_x.output_size() + along_y.output_size()});
  return largest_step + kLeastScratchBytes;
}

}  // namespace verglas::device
