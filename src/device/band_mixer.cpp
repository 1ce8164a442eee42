#include "verglas/device/band_mixer.hpp"

#include <algorithm>
#include <cmath>

namespace verglas::device {
namespace {

using kernels::BetweenCells;
using kernels::Complex;
using kernels::FourierGrid;

ReferenceVolumes cut_band(const Context& context, const ReferenceVolumes& transform, int shells,
                          const std::function<double(double radius)>& weight) {
  std::vector<float> table(Index{shells} * shells);
  for (std::size_t i = 0; i < table.size(); ++i)
    table[i] = static_cast<float>(weight(std::sqrt(static_cast<double>(i))));
  const FourierGrid& whole = transform.grid;
  ReferenceVolumes band(context, {shells, 1, whole.planar}, 1, "a band", transform.home());
  const memory::Lease weights = context.copy_of(table, "a profile").lease(context.stream);
  const Index planes = band.at_once(context, band.grid.depth(), 16 * whole.plane());
  for (const FourierGrid& to : cut_into_slabs(band.grid, planes, 0)) {
    const FourierGrid from = whole.slab(to.z_of(0) - whole.z_of(0), to.planes());
    transform.use_slab(context, 0, from, Use::kRead, [&](View<Complex> in) {
      band.use_slab(context, 0, to, Use::kWrite, [&](View<Complex> out) {
        context.launch(kernels::CutBand{from, in, weights.view<float>(), to, out});
      });
    });
  }
  return band;
}

/// Cell i has the voxels from i box / cells on.
std::vector<BetweenCells> places_between_cells(int box, int cells) {
  const auto centre = [&](int cell) {
    const int ends = cell * box / cells + (cell + 1) * box / cells - 1;
    return static_cast<float>(ends) / 2;
  };
  std::vector<BetweenCells> places;
  for (int voxel = 0, below = 0; voxel < box; ++voxel) {
    const auto at = static_cast<float>(voxel);
    while (below + 2 < cells && centre(below + 1) <= at) ++below;
    const float share = (at - centre(below)) / (centre(below + 1) - centre(below));
    places.push_back({below, std::clamp(share, 0.F, 1.F)});
  }
  return places;
}

}  // namespace

BandMixer::BandMixer(const Context& context, const Volume& map, int shells, int cells, Home home)
    : context_(context), box_(map.box), box_angstrom_(map.box * map.pixel_angstrom), cells_(cells) {
  try {
    transform_ = transform_references(context, map.voxels, box_, {shells, 1, map.is_planar()}, home,
                                      Interpolated::kNo);
  } catch (...) {
    context.stream.synchronize();  // An upload of the map may still be queued.
    throw;
  }
  mixed_ = {context, std::ssize(map.voxels), "a filtered map", home};
  mixed_.fill_with_zeros(context);
}

/// Calls `body(the first section, the band's sections from there)`.
template <typename Body>
void BandMixer::for_each_stack(const Store<Complex>& band, Body&& body) const {
  const Index area = Index{box_} * box_;
  const Index depth = band.size() / area;
  const Index step = band.at_once(context_, depth, 16 * area);
  for (Index first = 0; first < depth; first += step) {
    band.use(context_, {first * area, std::min(step, depth - first) * area}, Use::kRead,
             [&](View<Complex> view) { body(first, kernels::BandSections{view, box_, cells_}); });
  }
}

Volume BandMixer::measure(const Store<Complex>& band) const {
  const bool planar = transform_.grid.planar;
  const Index area = Index{cells_} * cells_;
  Volume power = Volume::zeros(cells_, box_angstrom_ / cells_, planar);
  for_each_stack(band, [&](Index first, const kernels::BandSections& sections) {
    const memory::Lease room =
        context_.allocate<float>(sections.blocks() * area, "a band's power").lease(context_.stream);
    context_.launch(kernels::MeasureBand{sections, room.view<float>()});
    const std::vector<float> found = memory::download(context_.stream, room.view<float>());
    for (Index z = first; z < first + sections.blocks(); ++z) {
      const Index cell = ((z + 1) * cells_ - 1) / box_;
      const Index thickness = planar ? 1 : (cell + 1) * box_ / cells_ - cell * box_ / cells_;
      for (Index i = 0; i < area; ++i)
        power.voxels[cell * area + i] +=
            found[(z - first) * area + i] / static_cast<float>(thickness);
    }
  });
  return power;
}

void BandMixer::add(const Store<Complex>& band, const Volume& gains) const {
  const std::vector<BetweenCells> places = places_between_cells(box_, cells_);
  const Index area = Index{cells_} * cells_;
  const Index next = gains.is_planar() ? 0 : area;
  for_each_stack(band, [&](Index first, const kernels::BandSections& sections) {
    std::vector<float> own(sections.blocks() * area);
    for (Index z = 0; z < sections.blocks(); ++z) {
      const auto [below, share] = places[first + z];
      const float* lower = &gains.voxels[below * area];
      for (Index i = 0; i < area; ++i)
        own[z * area + i] = lower[i] + share * (lower[i + next] - lower[i]);
    }
    const Arrays tables(context_, "a band's gains", [&](memory::Frame& frame) {
      return std::pair{frame.copy_of(places), frame.copy_of(own)};
    });
    mixed_.use(context_, {first * box_ * box_, sections.voxels.size}, Use::kUpdate,
               [&](View<float> map) {
                 context_.launch(kernels::AddBand{sections, tables->first, tables->second, map});
               });
  });
}

void BandMixer::add_band(const std::function<double(double radius)>& weight, double end,
                         const std::function<Volume(Volume power)>& gains_for) {
  const int shells = std::min(transform_.grid.shells, static_cast<int>(std::ceil(end)));
  const double scale = transform_.grid.planar ? 1 : 1.0 / box_;
  const auto scaled = [&](double radius) { return scale * weight(radius); };
  const Store<Complex> band =
      transform_to_cube(context_, cut_band(context_, transform_, shells, scaled), box_);
  add(band, gains_for(measure(band)));
}

Volume BandMixer::finish(int box) && {
  const FourierGrid grid = std::exchange(transform_, {}).grid;
  const Home home = mixed_.home();
  const std::vector<float> mixed = mixed_.read(context_, 0, mixed_.size());
  mixed_ = {};
  ReferenceVolumes whole;
  try {
    whole = cut_band(context_,
                     transform_references(context_, mixed, box_, grid, home, Interpolated::kNo),
                     grid.shells, [](double /*radius*/) { return 1.0; });
  } catch (...) {
    context_.stream.synchronize();
    throw;
  }
  return transform_to_map(context_, std::move(whole), box, box_angstrom_ / box, Interpolated::kNo);
}

Index BandMixer::bytes(int box, FourierGrid grid, int cells) {
  grid.padding = 1;
  const Index sections = grid.planar ? 1 : box;
  return 8 * grid.voxels() + 4 * sections * (Index{box} * box + Index{cells} * cells) +
         volume_fft_bytes(box, grid);
}

}  // namespace verglas::device
