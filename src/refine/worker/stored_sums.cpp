#include "stored_sums.hpp"

#include "verglas/maximization/sums.hpp"

namespace verglas::refine {
namespace {

using device::ClassVolumes;

template <typename Voxel>
device::Region region_of(const ClassVolumes<Voxel>& sums, int class_index, Index first,
                         Index bytes) {
  return {class_index * sums.grid.voxels() + first / Index{sizeof(Voxel)},
          bytes / Index{sizeof(Voxel)}};
}

template <typename Voxel>
void add_on_host(View<const std::byte> addend, void* target) {
  const auto* terms = reinterpret_cast<const Voxel*>(addend.data);
  auto* total = static_cast<Voxel*>(target);
  const Index count = addend.size / Index{sizeof(Voxel)};
  std::transform(terms, terms + count, total, total, std::plus());
}

}  // namespace

void add_voxels(bool exact, View<const std::byte> addend, View<std::byte> total) {
  // Messages promise no alignment beyond a double's.
  exact ? add_on_host<double>(addend, total.data) : add_on_host<float>(addend, total.data);
}

void StoredSums::set_rules(const Rules& rules) {
  rules_ = rules;
  make_room(0);
  make_room(1);
}

Index StoredSums::class_bytes() const {
  return rules_.grid.voxels() *
         (rules_.exact ? Index{sizeof(kernels::ExactSum)} : Index{sizeof(kernels::Sum)});
}

void StoredSums::make_room(int other) {
  if (rules_.both_fit || !halves_.at(other)) return;
  std::visit([&](auto& sums) { sums.move_to(context_, device::Home::kHost); }, *halves_.at(other));
}

StoredSums::Volumes& StoredSums::find_or_start(int half) {
  std::optional<Volumes>& own = halves_.at(half);
  if (own) return *own;
  make_room(1 - half);
  const auto start = [&]<typename Voxel>(Voxel /*kind*/) -> Volumes& {
    ClassVolumes<Voxel> sums(context_, rules_.grid, rules_.classes, "the weighted sums",
                             rules_.home);
    sums.fill_with_zeros(context_);
    return own.emplace(std::move(sums));
  };
  return rules_.exact ? start(kernels::ExactSum{}) : start(kernels::Sum{});
}

StoredSums::Volumes& StoredSums::bring_into_use(int half) {
  make_room(1 - half);
  Volumes& own = find_or_start(half);
  std::visit([&](auto& sums) { sums.move_to(context_, rules_.home); }, own);
  return own;
}

device::SumTarget StoredSums::for_search(int half) {
  return std::visit([](const auto& sums) { return device::SumTarget(&sums); },
                    bring_into_use(half));
}

const device::SumVolumes& StoredSums::for_maps(int half) {
  return std::get<device::SumVolumes>(bring_into_use(half));
}

void StoredSums::read(int half, int class_index, Index first, View<std::byte> bytes) {
  const auto copy = [&]<typename Voxel>(const ClassVolumes<Voxel>& sums) {
    const device::Region region = region_of(sums, class_index, first, bytes.size);
    if (sums.on_host())
      return void(std::memcpy(bytes.data, sums.host() + region.first, bytes.size));
    sums.use(context_, region, device::Use::kRead, [&](View<Voxel> voxels) {
      context_.stream.download_pinned(bytes.data, voxels.data, bytes.size);
    });
    context_.stream.synchronize();
  };
  std::visit(copy, find_or_start(half));
}

void StoredSums::add(int half, int class_index, Index first, View<const std::byte> bytes) {
  const auto add_to = [&]<typename Voxel>(const ClassVolumes<Voxel>& sums) {
    const device::Region region = region_of(sums, class_index, first, bytes.size);
    const auto add_directly = [&](View<Voxel> total) {
      add_voxels(std::is_same_v<Voxel, kernels::ExactSum>, bytes,
                 {reinterpret_cast<std::byte*>(total.data), bytes.size});
    };
    if (sums.on_host()) return add_directly({sums.host() + region.first, region.count});
    if (!context_.device.tuning().is_gpu())
      return sums.use(context_, region, device::Use::kUpdate, add_directly);
    const memory::Lease addend =
        context_.allocate<Voxel>(region.count, "another worker's sums").lease(context_.stream);
    context_.stream.upload_pinned(addend.view<Voxel>().data, bytes.data, bytes.size);
    sums.use(context_, region, device::Use::kUpdate, [&](View<Voxel> total) {
      context_.launch(kernels::AddSums<Voxel>{addend.view<Voxel>(), total});
    });
    context_.stream.synchronize();
  };
  std::visit(add_to, find_or_start(half));
}

bool StoredSums::narrow(int half, const std::vector<int>& classes, kernels::SumRounding rounding) {
  Volumes& own = bring_into_use(half);
  device::SumVolumes sums(context_, rules_.grid, rules_.classes, "the weighted sums", rules_.home);
  bool were_exact = true;
  for (const int c : classes) {
    were_exact &=
        maximization::narrow_sums(context_, std::get<device::ExactVolumes>(own), rounding, c, sums);
  }
  own = std::move(sums);
  return were_exact;
}

}  // namespace verglas::refine
