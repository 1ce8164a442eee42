#include "verglas/maximization/sums.hpp"
#include "verglas/device/workspace.hpp"
#include "verglas/io/mrc.hpp"

#include <algorithm>
#include <cmath>

namespace verglas::maximization {

using device::SumVolumes;
using device::Use;
using kernels::Complex;
using kernels::FourierGrid;
using kernels::Sum;
using memory::Lease;

namespace {

/// One class of some sums.
struct Member {
  const SumVolumes* sums;
  int index;

  template <typename Body>
  void use(const device::Context& context, const FourierGrid& slab, Use how, Body&& body) const {
    sums->use_slab(context, index, slab, how, body);
  }
};

void fold_friedel_plane(const device::Context& context, const SumVolumes& sums, int class_index) {
  const FourierGrid& grid = sums.grid;
  const device::Region plane{class_index * grid.voxels(), 1, Index{grid.depth()} * grid.side(),
                             grid.width()};
  sums.use(context, plane, Use::kUpdate, [&](View<Sum> view) {
    context.launch(kernels::FoldFriedelPlane{grid, view, sums.pitch_of(plane)});
  });
}

/// Carries out the stages that are on the lattice, all at once, and takes them off the list.
void sum_orbits(const device::Context& context, Member member,
                std::vector<geometry::PointGroup::Stage>& stages) {
  const auto whole = [](const geometry::Direction& row) {
    return kernels::Vector3<int>{static_cast<int>(row.x), static_cast<int>(row.y),
                                 static_cast<int>(row.z)};
  };
  std::vector<kernels::Matrix3<int>> group(1);
  for (; !stages.empty() && stages.front().on_lattice; stages.erase(stages.begin())) {
    const std::vector<kernels::Matrix3<int>> summed = group;
    for (const auto& [x, y, z] : stages.front().rotations) {
      for (const kernels::Matrix3<int>& own : summed)
        group.push_back(kernels::Matrix3<int>{whole(x), whole(y), whole(z)} * own);
    }
  }
  if (group.size() == 1) return;
  const Lease lease = context.copy_of(group, "a point group").lease(context.stream);
  member.use(context, member.sums->grid, Use::kUpdate, [&](View<Sum> view) {
    context.launch(
        kernels::SumOrbits{member.sums->grid, lease.view<kernels::Matrix3<int>>(), view});
  });
}

/// A rotation takes a slab across all others, so each slab of the target sees the whole source.
void add_rotated(const device::Context& context, Member source,
                 View<const kernels::Matrix3<float>> rotations, bool on_lattice, Member target,
                 View<const float> rises = {}) {
  const std::vector<FourierGrid> slabs = target.sums->slabs(context, 2 * sizeof(Sum));
  for (const FourierGrid& to : slabs) {
    target.use(context, to, Use::kWrite, [&](View<Sum> out) {
      for (const FourierGrid& from :
           device::cut_into_slabs(source.sums->grid, slabs.front().planes(), 1)) {
        source.use(context, from, Use::kRead, [&](View<Sum> in) {
          context.launch(kernels::AddRotatedSums{from, in, rotations, on_lattice, to, out, rises});
        });
      }
    });
  }
}

template <bool kIsHelix>
void add_spun(const device::Context& context, Member source,
              View<const kernels::Matrix3<float>> rotations, Member target,
              View<const Complex> phases = {}) {
  const FourierGrid& grid = source.sums->grid;
  target.use(context, grid, Use::kWrite, [&](View<Sum> out) {
    source.use(context, grid, Use::kRead, [&](View<Sum> in) {
      context.launch(kernels::AddSpunSums<kIsHelix>{grid, in, rotations, out, phases});
    });
  });
}

bool spins_in_place(const device::Context& context, const SumVolumes& sums) {
  return !context.device.tuning().is_gpu() && !sums.on_host() && !sums.grid.planar;
}

void spin_in_place(const device::Context& context, Member member,
                   View<const kernels::Matrix3<float>> rotations, View<const Complex> phases = {}) {
  const FourierGrid& grid = member.sums->grid;
  member.use(context, grid, Use::kUpdate, [&](View<Sum> view) {
    context.launch(kernels::SpinSumsInPlace{grid, rotations, view, phases});
  });
}

void copy_member(const device::Context& context, Member source, Member target) {
  for (const FourierGrid& slab : target.sums->slabs(context, 2 * sizeof(Sum))) {
    target.use(context, slab, Use::kWrite, [&](View<Sum> out) {
      source.use(context, slab, Use::kRead,
                 [&](View<Sum> in) { context.stream.copy(out.data, in.data, in.bytes()); });
    });
  }
}

/// Copies the sphere of the smaller grid, in the first class.
void copy_core(const device::Context& context, const SumVolumes& source, const SumVolumes& target) {
  const FourierGrid core = source.grid.shells < target.grid.shells ? source.grid : target.grid;
  const Index plane_bytes = (source.grid.plane() + target.grid.plane()) * Index{sizeof(Sum)};
  for (const FourierGrid& slab :
       device::cut_into_slabs(core, source.at_once(context, core.side(), plane_bytes), 0)) {
    const auto matching = [&](const FourierGrid& grid) {
      return grid.slab(slab.first_plane + grid.centre() - core.centre(), slab.planes());
    };
    const FourierGrid from = matching(source.grid);
    const FourierGrid to = matching(target.grid);
    source.use_slab(context, 0, from, Use::kRead, [&](View<Sum> in) {
      target.use_slab(context, 0, to, Use::kUpdate, [&](View<Sum> out) {
        context.launch(kernels::CopyCore{slab, from, in, to, out});
      });
    });
  }
}

}  // namespace

SumVolumes zero_sums(const device::Context& context, FourierGrid grid, int classes,
                     device::Home home) {
  SumVolumes sums(context, grid, classes, "the weighted sums", home);
  sums.fill_with_zeros(context);
  return sums;
}

bool narrow_sums(const device::Context& context, const device::ExactVolumes& exact,
                 kernels::SumRounding rounding, int class_index, const SumVolumes& sums) {
  const Lease inexact = context.copy_of(std::vector<Index>{0}, "a count").lease(context.stream);
  for (const FourierGrid& slab : exact.slabs(context, sizeof(kernels::ExactSum) + sizeof(Sum))) {
    exact.use_slab(context, class_index, slab, Use::kRead, [&](View<kernels::ExactSum> in) {
      sums.use_slab(context, class_index, slab, Use::kWrite, [&](View<Sum> out) {
        context.launch(kernels::NarrowSums{in, rounding, out, inexact.view<Index>()});
      });
    });
  }
  return memory::download(context.stream, inexact.view<Index>()).front() == 0;
}

void symmetrise(const device::Context& context, const SumVolumes& sums,
                const geometry::PointGroup& symmetry, int class_index) {
  auto stages = symmetry.summation_stages();
  fold_friedel_plane(context, sums, class_index);
  if (!sums.on_host()) sum_orbits(context, {&sums, class_index}, stages);
  SumVolumes spare;
  Member source{&sums, class_index};
  Member target{&spare, 0};
  for (const auto& stage : stages) {
    std::vector<kernels::Matrix3<float>> rotations;
    rotations.reserve(stage.rotations.size());
    for (const geometry::Rotation& rotation : stage.rotations)
      rotations.push_back(geometry::to_float(rotation));
    const bool keeps_z = std::ranges::all_of(
        rotations, [](const kernels::Matrix3<float>& own) { return own.z.z == 1; });
    const bool is_in_place = keeps_z && spins_in_place(context, sums);
    if (!is_in_place && spare.classes == 0)
      spare = SumVolumes(context, sums.grid, 1, "symmetrised sums", sums.home());
    const Lease lease = context.copy_of(rotations, "a point group").lease(context.stream);
    const auto view = lease.view<kernels::Matrix3<float>>();
    if (is_in_place) {
      spin_in_place(context, source, view);
      continue;
    }
    if (keeps_z && !sums.on_host() && !sums.grid.planar) {
      add_spun<false>(context, source, view, target);
    } else {
      add_rotated(context, source, view, stage.on_lattice, target);
    }
    std::swap(source, target);
  }
  if (source.sums != &sums) copy_member(context, source, target);
}

void add_helical_copies(const device::Context& context, const SumVolumes& sums, int class_index,
                        const HelicalCopies& helix, double box_angstrom) {
  const FourierGrid& grid = sums.grid;
  std::vector<kernels::Matrix3<float>> rotations;
  std::vector<float> rises;
  std::vector<Complex> phases;
  for (int step = -helix.count / 2; step < (helix.count + 1) / 2; ++step) {
    if (step == 0) continue;
    // A row times a turn is that turn undone.
    rotations.push_back(geometry::to_float(helix.screw.turn(step)));
    rises.push_back(
        static_cast<float>(-step * helix.screw.rise_angstrom / (grid.padding * box_angstrom)));
    for (int plane = 0; plane < grid.side(); ++plane)
      phases.push_back(kernels::phasor(rises.back() * static_cast<float>(grid.z_of(plane))));
  }
  if (rotations.empty()) return;
  const bool is_in_place = spins_in_place(context, sums);
  const SumVolumes spare =
      is_in_place ? SumVolumes() : SumVolumes(context, grid, 1, "symmetrised sums", sums.home());
  const device::Arrays arrays(context, "a helix", [&](memory::Frame& frame) {
    return std::tuple{frame.copy_of(rotations), frame.copy_of(rises), frame.copy_of(phases)};
  });
  const auto& [own_rotations, own_rises, own_phases] = *arrays;
  const Member member{&sums, class_index};
  if (is_in_place) return spin_in_place(context, member, own_rotations, own_phases);
  sums.on_host() ? add_rotated(context, member, own_rotations, false, {&spare, 0}, own_rises)
                 : add_spun<true>(context, member, own_rotations, {&spare, 0}, own_phases);
  copy_member(context, {&spare, 0}, member);
}

std::vector<Sum> read_core(const device::Context& context, const SumVolumes& sums, int shells) {
  const SumVolumes core = zero_sums(context, {shells, sums.grid.padding}, 1, sums.home());
  copy_core(context, sums, core);
  return core.read(context, 0, core.size());
}

void write_core(const device::Context& context, const SumVolumes& sums, int shells,
                const std::vector<Sum>& voxels) {
  const SumVolumes core(context, {shells, sums.grid.padding}, 1, "the joined low resolutions",
                        sums.home());
  core.write(context, voxels);
  copy_core(context, core, sums);
}

void export_sums(const device::Context& context, const SumVolumes& sums, int class_index, int box,
                 const std::string& stem) {
  const FourierGrid& grid = sums.grid;
  const int period = box * grid.padding;
  const int width = period / 2 + 1;
  const auto frequency = [&](int index) { return index < width ? index : index - period; };
  const auto write = [&](const char* ending, float Sum::* part) {
    io::write_sections(
        stem + ending, {width, period, period}, [&](int section, std::span<float> values) {
          const int z = frequency(section);
          if (std::abs(z) > grid.radius()) return;
          const Index start = grid.index(0, -grid.centre(), z);
          const std::vector<Sum> plane =
              sums.read(context, class_index * grid.voxels() + start, grid.plane());
          for (int row = 0; row < period; ++row) {
            for (int x = 0, y = frequency(row);
                 x * x + y * y + z * z <= grid.radius() * grid.radius(); ++x) {
              values[Index{row} * width + x] = plane[grid.index(x, y, z) - start].*part;
            }
          }
        });
  };
  write("_data_real.mrc", &Sum::re);
  write("_data_imag.mrc", &Sum::im);
  write("_weight.mrc", &Sum::weight);
}

Average unpadded_average(const device::Context& context, const SumVolumes& sums, int class_index,
                         bool with_weights) {
  const FourierGrid& grid = sums.grid;
  const FourierGrid unpadded{grid.shells, 1, grid.planar};
  Average average{std::vector<Complex>(unpadded.voxels()),
                  std::vector<float>(with_weights ? unpadded.voxels() : 0)};
  const Index plane_bytes = (grid.padding + 1) * grid.plane() * Index{sizeof(Sum)};
  for (const FourierGrid& slab :
       device::cut_into_slabs(unpadded, sums.at_once(context, unpadded.depth(), plane_bytes), 0)) {
    kernels::AverageSums kernel{grid, {}, slab, {}};
    const auto plane_of = [&](int z) { return std::clamp(z - grid.z_of(0), 0, grid.depth() - 1); };
    const int first = plane_of(kernel.lowest(slab.z_of(0)));
    kernel.grid =
        grid.slab(first, plane_of(kernel.highest(slab.z_of(slab.planes() - 1))) + 1 - first);
    const Index count = slab.planes() * slab.plane();
    const device::Arrays out(context, "the unpadded sums", [&](memory::Frame& frame) {
      return std::pair{frame.take<Complex>(count), frame.take<float>(with_weights ? count : 0)};
    });
    std::tie(kernel.averages, kernel.weights) = *out;
    sums.use_slab(context, class_index, kernel.grid, Use::kRead, [&](View<Sum> in) {
      kernel.sums = in;
      context.launch(kernel);
    });
    const Index start = slab.first_plane * slab.plane();
    context.stream.download(&average.voxels[start], kernel.averages.data, kernel.averages.bytes());
    if (with_weights)
      context.stream.download(&average.weights[start], kernel.weights.data, kernel.weights.bytes());
  }
  return average;
}

Spectrum gold_standard_fsc(const std::vector<Complex>& first, const std::vector<Complex>& second,
                           int shells, int box) {
  const FourierGrid grid{shells, 1};
  Spectrum fsc(box / 2 + 1);
  Spectrum first_power = fsc;
  Spectrum second_power = fsc;
  for (int z = -shells; z <= shells; ++z) {
    for (int y = -shells; y <= shells; ++y) {
      for (int x = 0; x * x + y * y + z * z <= shells * shells; ++x) {
        const int shell = kernels::ShellPair(grid, x * x + y * y + z * z).nearest;
        const Complex a = first[grid.index(x, y, z)];
        const Complex b = second[grid.index(x, y, z)];
        fsc[shell] += dot(a, b);
        first_power[shell] += power(a);
        second_power[shell] += power(b);
      }
    }
  }
  for (std::size_t s = 1; s < fsc.size(); ++s) {
    const double norm = std::sqrt(first_power[s] * second_power[s]);
    fsc[s] = norm > 0 ? fsc[s] / norm : 0;
  }
  fsc[0] = 1;
  return fsc;
}

}  // namespace verglas::maximization
