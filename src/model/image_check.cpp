#include "verglas/model/image_check.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace verglas::model {
namespace {

using Image = Eigen::Map<Eigen::ArrayXXf>;

/// Sums in a fixed order. Eigen's order depends on alignment, which a result must not.
template <typename Term>
float mean_of(std::span<const float> pixels, Term term) {
  constexpr std::size_t kLanes = 16;
  std::array<float, kLanes> lanes{};
  const std::size_t whole = pixels.size() / kLanes * kLanes;
  for (std::size_t first = 0; first < whole; first += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += term(pixels[first + lane]);
  }
  for (const float pixel : pixels.subspan(whole)) lanes[0] += term(pixel);
  return std::accumulate(lanes.begin(), lanes.end(), 0.0F) / static_cast<float>(pixels.size());
}

float mean_square(std::span<const float> pixels) {
  return mean_of(pixels, [](float pixel) { return pixel * pixel; });
}

bool mend_hot_pixels(Image& image, float mean, float limit) {
  const auto last = image.rows() - 1;
  bool mended = false;
  for (Eigen::Index y = 0; y <= last; ++y) {
    for (Eigen::Index x = 0; x <= last; ++x) {
      const float excess = std::abs(image(x, y) - mean);
      if (excess <= limit) continue;
      std::array<float, 9> around{};
      for (int i = 0; i < 9; ++i) {
        around[i] = std::abs(
            image((x + last + i % 3) % (last + 1), (y + last + i / 3) % (last + 1)) - mean);
      }
      std::sort(around.begin(), around.end());
      if (excess < 10 * around[4]) continue;
      image(x, y) = mean;
      mended = true;
    }
  }
  return mended;
}

}  // namespace

ImageState check_and_mend(std::span<float> pixels, int box) {
  Image image(pixels.data(), box, box);
  const float mean = mean_of(pixels, [](float pixel) { return pixel; });
  if (!std::isfinite(mean)) return image.allFinite() ? ImageState::kHuge : ImageState::kNotFinite;
  const float lowest = image.minCoeff();
  const float highest = image.maxCoeff();
  if (std::max(-lowest, highest) > 1e12F) return ImageState::kHuge;
  if (lowest == highest) return ImageState::kBlank;

  // From the mean distance, which a hot pixel hardly moves.
  const float limit =
      25 * 1.25F * mean_of(pixels, [&](float pixel) { return std::abs(pixel - mean); });
  if (std::max(mean - lowest, highest - mean) > limit && mend_hot_pixels(image, mean, limit))
    return ImageState::kMended;
  const float edge = (mean_square(pixels.first(box)) + mean_square(pixels.last(box))) / 2;
  return edge < 0.16F || edge > 4 ? ImageState::kUnnormalised : ImageState::kSound;
}

ImageState check_tilts(std::span<float> pixels, int box) {
  const std::size_t area = static_cast<std::size_t>(box) * box;
  ImageState found = ImageState::kBlank;
  for (; !pixels.empty(); pixels = pixels.subspan(area)) {
    const ImageState own = check_and_mend(pixels.first(area), box);
    if (own == ImageState::kBlank) continue;
    if (!fault_of(own).empty()) return own;
    // They are never normalised.
    found = own == ImageState::kMended || found == ImageState::kMended ? ImageState::kMended
                                                                       : ImageState::kSound;
  }
  return found;
}

std::uint64_t fingerprint_of(std::span<const float> pixels) {
  // FNV-1a over a sample, by a step that meets every row and column.
  constexpr std::size_t kStep = 13;
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (std::size_t i = 0; i < pixels.size(); i += kStep)
    hash = std::rotl((hash ^ std::bit_cast<std::uint32_t>(pixels[i])) * 0x100000001b3U, 23);
  return hash | 1U;
}

float strength_of(std::span<const float> pixels) { return std::sqrt(mean_square(pixels)); }

std::string_view fault_of(ImageState state) {
  if (state == ImageState::kNotFinite) return "its image holds a value that is not a finite number";
  if (state == ImageState::kBlank) return "its image is blank";
  return state == ImageState::kHuge ? "its image holds values beyond 1e12" : "";
}

}  // namespace verglas::model
