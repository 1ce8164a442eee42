#include "image_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "verglas/fourier/maps.hpp"

namespace verglas::refine {
namespace {

/// Data sets have tens of thousands of stacks, and processes a limit on open files.
constexpr std::size_t kMostOpenStacks = 64;
constexpr Index kMostBytesAhead = Index{64} << 20;

}  // namespace

/// Keeps fetches running ahead of a reader that mostly takes its images in order.
class ImageStore::Prefetcher {
 public:
  Prefetcher(ImageStore& store, std::span<const expectation::ParticleTask> tasks) : store_(store) {
    for (const expectation::ParticleTask& task : tasks) {
      for (const expectation::Observation& own : task.observations) {
        const bool is_first = own.location.tilts == 1 || &own == &task.observations.front();
        if (is_first && store.find_on_other_node(own.location.copy) != nullptr)
          wanted_.push_back(own.location.copy);
      }
    }
    top_up();
  }

  std::string take(Index copy) {
    auto started = started_.extract(copy);
    top_up();
    return (started ? std::move(started.mapped()) : store_.fetch(copy)).get();
  }

 private:
  void top_up() {
    for (; !wanted_.empty() && std::ssize(started_) * store_.image_bytes_ < kMostBytesAhead;
         wanted_.pop_front()) {
      started_.emplace(wanted_.front(), store_.fetch(wanted_.front()));
    }
  }

  ImageStore& store_;
  std::deque<Index> wanted_;
  std::multimap<Index, std::future<std::string>> started_;
};

ImageStore::ImageStore(comm::Transport& transport, const OpenDevice& job, const OpenWindow& plan,
                       View<std::byte> window)
    : transport_(transport),
      stacks_(job.stacks),
      nodes_(plan.nodes),
      node_(nodes_.node_of[worker_of(transport.rank())]),
      image_bytes_(plan.layout.image_bytes()),
      window_(window) {
  if (!plan.scratch_path.empty()) scratch_.emplace(plan.scratch_path, image_bytes_);
}

ImagesStored ImageStore::store(const StoreImages& command, int threads) {
  memories_.assign(command.ranges.begin(), command.ranges.begin() + nodes_.nodes());
  on_scratch_ = command.ranges[nodes_.nodes() + node_];
  if (scratch_) scratch_->remove_name();
  const bool has_memory = memories_.back().first + memories_.back().count > 0;
  const bool leads = rank_of(nodes_.members[node_].front()) == transport_.rank();
  can_fetch_ =
      nodes_.nodes() > 1 && has_memory && transport_.expose(leads ? window_ : View<std::byte>{});

  const auto load = [&](Index first, Index end) {
    std::vector<model::ScreenedImage> screened;
    std::vector<float> pixels(image_bytes_ / sizeof(float));
    for (const model::ImageLocation& image :
         std::span(command.images).subspan(first, end - first)) {
      float* place = find_in_window(image.copy);
      const std::span target(place != nullptr ? place : pixels.data(),
                             static_cast<std::size_t>(image.window) * image.window * image.tilts);
      screened.push_back(read_original(image, target));
      screened.back().strength = model::strength_of(target);
      if (on_scratch_.holds(image.copy)) scratch_->write(image.copy - on_scratch_.first, target);
    }
    return screened;
  };
  const Index count = std::ssize(command.images);
  std::vector<std::future<std::vector<model::ScreenedImage>>> parts;
  parts.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    parts.push_back(
        std::async(std::launch::async, load, count * i / threads, count * (i + 1) / threads));
  }
  ImagesStored answer{can_fetch_};
  for (auto& part : parts) {
    const std::vector<model::ScreenedImage> own = part.get();
    answer.images.insert(answer.images.end(), own.begin(), own.end());
  }
  return answer;
}

expectation::ImageReader ImageStore::reader_for(std::span<const expectation::ParticleTask> tasks) {
  const auto read_whole = [this, ahead = std::make_shared<Prefetcher>(*this, tasks)](
                              model::ImageLocation location, std::span<float> pixels) {
    if (find_on_other_node(location.copy) == nullptr) return read_on_this_node(location, pixels);
    std::memcpy(pixels.data(), ahead->take(location.copy).data(), pixels.size_bytes());
  };
  const auto find = [this](model::ImageLocation location) -> const float* {
    const float* whole = find_in_window(location.copy);
    return whole != nullptr ? whole + Index{location.tilt} * location.window * location.window
                            : nullptr;
  };
  /// The subtomogram that was last read from, since its tilts are wanted one after another.
  struct Held {
    int stack = -1;
    std::vector<float> pixels;
  };
  const auto read = [read_whole, find, held = std::make_shared<Held>()](
                        model::ImageLocation location, std::span<float> pixels) {
    if (location.tilts == 1) return read_whole(location, pixels);
    const float* tilt = find(location);
    if (tilt == nullptr && std::exchange(held->stack, location.stack) != location.stack) {
      held->pixels.resize(pixels.size() * location.tilts);
      read_whole(location, held->pixels);
    }
    std::copy_n(tilt != nullptr ? tilt : &held->pixels[pixels.size() * location.tilt],
                pixels.size(), pixels.begin());
  };
  return {read, find};
}

float* ImageStore::find_in_window(Index copy) const {
  const ImageRange& range = memories_[node_];
  if (!range.holds(copy)) return nullptr;
  return reinterpret_cast<float*>(window_.data + (copy - range.first) * image_bytes_);
}

const ImageRange* ImageStore::find_on_other_node(Index copy) const {
  const auto range = std::partition_point(
      memories_.begin(), memories_.end(),
      [&](const ImageRange& other) { return other.first + other.count <= copy; });
  return can_fetch_ && range != memories_.end() && range->holds(copy) && range->node != node_
             ? &*range
             : nullptr;
}

std::future<std::string> ImageStore::fetch(Index copy) {
  const ImageRange& range = *find_on_other_node(copy);
  bytes_fetched_ += image_bytes_;
  return transport_.fetch(rank_of(nodes_.members[range.node].front()),
                          (copy - range.first) * image_bytes_, image_bytes_);
}

void ImageStore::read_on_this_node(model::ImageLocation location, std::span<float> pixels) {
  if (const float* image = find_in_window(location.copy)) {
    std::copy_n(image, pixels.size(), pixels.begin());
  } else if (!on_scratch_.holds(location.copy) ||
             !scratch_->read(location.copy - on_scratch_.first, pixels)) {
    read_original(location, pixels);
  }
}

model::ScreenedImage ImageStore::read_original(model::ImageLocation location,
                                               std::span<float> pixels) {
  std::unique_lock lock(mutex_);
  if (open_stacks_.size() >= kMostOpenStacks && !open_stacks_.contains(location.stack))
    open_stacks_.clear();
  auto& entry = open_stacks_[location.stack];
  if (!entry) entry = std::make_shared<io::MrcReader>(stacks_.at(location.stack));
  const std::shared_ptr<const io::MrcReader> stack = entry;
  lock.unlock();
  ++images_read_;
  const auto require_unchanged = [&](bool holds) {
    if (holds) return;
    throw Error(fmt::format("particle {} of {} has changed since the job began.",
                            location.image + 1, stacks_[location.stack]),
                "restore the stack, and add --resume; or start afresh from the new extraction.");
  };
  const int box = location.box;
  require_unchanged(stack->width() == box && stack->height() == box &&
                    location.image + location.tilts <= stack->sections());
  const std::size_t area = static_cast<std::size_t>(box) * box;
  std::vector<float> own(box == location.window ? 0 : area * location.tilts);
  const std::span<float> source = own.empty() ? pixels : own;
  stack->read(location.image, source);
  const std::uint64_t fingerprint = model::fingerprint_of(source);
  const model::ImageState state =
      location.tilts == 1 ? model::check_and_mend(source, box) : model::check_tilts(source, box);
  require_unchanged(location.fingerprint == 0 ||
                    (location.fingerprint == static_cast<std::uint32_t>(fingerprint) &&
                     model::fault_of(state).empty()));
  for (auto [from, to] = std::pair{own.begin(), pixels.begin()}; from != own.end();
       from += static_cast<Index>(area))
    to = std::ranges::copy(
             fourier::rebox({box, 1, {from, from + static_cast<Index>(area)}}, location.window)
                 .voxels,
             to)
             .out;
  return {location, state, 0, fingerprint};
}

}  // namespace verglas::refine
