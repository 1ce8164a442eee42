#include "surface.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <future>

#include "verglas/fourier/maps.hpp"

namespace verglas::report {
namespace {

using fourier::Offset;

/// The axes of the map that point right, up and at the viewer; the last has a sign.
struct Viewpoint {
  int right;
  int up;
  int front;
  int sign;
  const char* label;
};

constexpr std::array<Viewpoint, 3> kViewpoints{{
    {1, 2, 0, 1, "From x, with z up"},
    {0, 2, 1, -1, "From −y, with z up"},
    {0, 1, 2, 1, "From z, with y up"},
}};

/// Where a ray meets the surface. Lengths are in voxels.
struct Hit {
  float height = -INFINITY;  ///< Towards the viewer.
  float light = 0;
  float gloss = 0;
  float value = 0;  ///< Of the map that colours the surface.

  [[nodiscard]] bool is_miss() const { return std::isinf(height); }
};

class Surface {
 public:
  Surface(const Volume& map, const Volume* values)
      : map_(map), values_(values), level_(contour_level(map)) {
    for (std::vector<int>& own : tops_) own.assign(Index{map.box} * map.box, -map.box);
    std::array low{map.box, map.box, map.box};
    std::array high{-map.box, -map.box, -map.box};
    map.for_each_voxel([&](float voxel, int x, int y, int z) {
      if (voxel <= level_) return;
      const std::array at{x, y, z};
      for (int i = 0; i < 3; ++i) {
        const Viewpoint& view = kViewpoints[i];
        int& top = tops_[i][column(at[view.right], at[view.up])];
        top = std::max(top, view.sign * at[view.front]);
        low[i] = std::min(low[i], at[i]);
        high[i] = std::max(high[i], at[i]);
      }
    });
    for (int i = 0; i < 3; ++i) {
      centre_[i] = (low[i] + high[i]) / 2.0;
      width_ = std::max(width_, 1.08 * (high[i] - low[i] + 2));
    }
  }

  [[nodiscard]] float level() const { return level_; }
  [[nodiscard]] double width_voxels() const { return width_; }

  /// A square of parallel rays.
  [[nodiscard]] std::vector<Hit> cast(int viewpoint, int pixels) const {
    const Viewpoint& view = kViewpoints[viewpoint];
    std::vector<Hit> hits(Index{pixels} * pixels);
    for (int row = 0; row < pixels; ++row) {
      for (int i = 0; i < pixels; ++i) {
        Offset at{};
        at[view.right] = centre_[view.right] + width_ * ((i + 0.5) / pixels - 0.5);
        at[view.up] = centre_[view.up] + width_ * ((row + 0.5) / pixels - 0.5);
        if (march(viewpoint, at)) hits[Index{row} * pixels + i] = shade(view, at);
      }
    }
    return hits;
  }

 private:
  [[nodiscard]] Index column(int u, int v) const {
    const auto inside = [&](int place) {
      return std::clamp(place + map_.box / 2, 0, map_.box - 1);
    };
    return Index{inside(v)} * map_.box + inside(u);
  }

  /// Moves `at` onto the surface, if its ray meets that. Along an axis the interpolated map is
  /// straight between voxels, so whole steps miss nothing.
  bool march(int viewpoint, Offset& at) const {
    const Viewpoint& view = kViewpoints[viewpoint];
    const auto u = static_cast<int>(std::floor(at[view.right]));
    const auto v = static_cast<int>(std::floor(at[view.up]));
    const std::vector<int>& tops = tops_[viewpoint];
    const int top = std::max({tops[column(u, v)], tops[column(u + 1, v)], tops[column(u, v + 1)],
                              tops[column(u + 1, v + 1)]});
    const double back = view.sign * centre_[view.front] - width_ / 2;
    float before = 0;
    for (int height = top + 1; height > back; --height) {
      at[view.front] = view.sign * height;
      const float value = fourier::value_at(map_, at);
      if (value > level_) {
        at[view.front] += view.sign * static_cast<double>((value - level_) / (value - before));
        return true;
      }
      before = value;
    }
    return false;
  }

  /// Lit from the upper left.
  [[nodiscard]] Hit shade(const Viewpoint& view, const Offset& at) const {
    const auto fall = [&](int axis) {
      Offset ahead = at;
      Offset behind = at;
      ahead[axis] += 0.6;
      behind[axis] -= 0.6;
      return fourier::value_at(map_, behind) - fourier::value_at(map_, ahead);
    };
    const double right = fall(view.right);
    const double up = fall(view.up);
    const double front = view.sign * static_cast<double>(fall(view.front));
    const double length = std::hypot(right, up, front) + 1e-30;
    const double lit = std::max(0.0, (-0.42 * right + 0.52 * up + 0.74 * front) / length);
    const double mirrored = std::max(0.0, (-0.22 * right + 0.28 * up + 0.93 * front) / length);
    return {static_cast<float>(view.sign * at[view.front]),
            static_cast<float>(0.2 + 0.58 * lit + 0.27 * std::max(0.0, front / length)),
            static_cast<float>(0.22 * std::pow(mirrored, 40)),
            values_ != nullptr ? fourier::value_at(*values_, at) : 0};
  }

  const Volume& map_;
  const Volume* values_;
  float level_;
  std::array<std::vector<int>, 3> tops_;  ///< For each view and column, its nearest voxel inside.
  Offset centre_{};
  double width_ = 1;
};

/// How much of the light reaches a pixel, past the nearer parts around it.
float openness(const std::vector<Hit>& hits, int pixels, int x, int y, double pixel_voxels) {
  constexpr std::array<std::array<int, 2>, 12> kAround{{{1, 0},
                                                        {-1, 0},
                                                        {0, 1},
                                                        {0, -1},
                                                        {2, 2},
                                                        {-2, 2},
                                                        {2, -2},
                                                        {-2, -2},
                                                        {5, 0},
                                                        {-5, 0},
                                                        {0, 5},
                                                        {0, -5}}};
  const int step = std::max(1, pixels / 80);
  const float own = hits[Index{y} * pixels + x].height;
  double blocked = 0;
  for (const auto& [dx, dy] : kAround) {
    const Hit& other = hits[Index{std::clamp(y + step * dy, 0, pixels - 1)} * pixels +
                            std::clamp(x + step * dx, 0, pixels - 1)];
    const double rise = std::max(0.F, other.height - own);
    blocked += rise / (rise + 2 * pixel_voxels * step * (std::abs(dx) + std::abs(dy)));
  }
  return static_cast<float>(1 - 0.9 * blocked / kAround.size());
}

Bitmap paint(const std::vector<Hit>& hits, int pixels, double pixel_voxels,
             const std::optional<ColourScale>& scale) {
  constexpr Colour kPlain{160, 195, 235};
  Bitmap bitmap{pixels, pixels, std::vector<std::uint8_t>(3 * hits.size(), 255)};
  for (int i = 0; i < std::ssize(hits); ++i) {
    const Hit& hit = hits[i];
    if (hit.is_miss()) continue;
    const Colour colour = scale ? scale->at(hit.value) : kPlain;
    const float open = openness(hits, pixels, i % pixels, i / pixels, pixel_voxels);
    for (int c = 0; c < 3; ++c)
      bitmap.bytes[3 * i + c] = static_cast<std::uint8_t>(
          std::min(255.F, open * (colour[c] * hit.light + 255 * hit.gloss)));
  }
  return bitmap;
}

/// All but the outer fiftieths of what is seen.
std::optional<ColourScale> scale_for(const std::array<std::vector<Hit>, 3>& views) {
  std::vector<float> seen;
  for (const std::vector<Hit>& hits : views) {
    for (const Hit& hit : hits) {
      if (hit.value > 0) seen.push_back(hit.value);
    }
  }
  if (seen.empty()) return {};
  const auto percentile = [&](Index percent) {
    const auto place = seen.begin() + std::ssize(seen) * percent / 100;
    std::ranges::nth_element(seen, place);
    return static_cast<double>(*place);
  };
  const double best = percentile(2);
  return ColourScale{Palette::kResolution, best, std::max(percentile(98), 1.1 * best),
                     "Local resolution (Å)"};
}

/// All three at once.
template <typename Work>
auto for_each_viewpoint(const Work& work) {
  auto first = std::async(std::launch::async, work, 0);
  auto second = std::async(std::launch::async, work, 1);
  auto third = work(2);
  return std::array{first.get(), second.get(), std::move(third)};
}

Gallery surface_gallery(Caption caption, const Volume& map, const Volume* values, int pixels) {
  const Surface surface(map, values);
  const std::array views = for_each_viewpoint([&](int i) { return surface.cast(i, pixels); });
  Gallery gallery{
      .caption = std::move(caption), .columns = {"Contour level"}, .scale = scale_for(views)};
  const std::array panels = for_each_viewpoint([&](int i) {
    return Panel{data_url(paint(views[i], pixels, surface.width_voxels() / pixels, gallery.scale)),
                 kViewpoints[i].label,
                 surface.width_voxels() * map.pixel_angstrom,
                 {surface.level()}};
  });
  gallery.panels.assign(panels.begin(), panels.end());
  return gallery;
}

}  // namespace

float contour_level(const Volume& map) {
  constexpr std::size_t kSample = 200000;
  constexpr double kShareInside = 0.8;
  // The surface encloses that share of the squared density. Noise adds as much below 0 as above, so
  // what lies below is taken off.
  std::vector<float> dense;
  double rest = 0;
  for (std::size_t i = 0; i < map.voxels.size(); i += (map.voxels.size() / kSample) | 1U) {
    const double value = map.voxels[i];
    rest += kShareInside * value * std::abs(value);
    if (value > 0) dense.push_back(map.voxels[i]);
  }
  std::ranges::sort(dense, std::greater());
  for (const double value : dense) {
    rest -= value * value;
    if (rest <= 0) return std::min(static_cast<float>(value), dense.front() / 2);
  }
  return 0;
}

Figure draw_surface(Caption caption, const Volume& map, const Volume* local_angstrom) {
  Gallery gallery = surface_gallery(std::move(caption), map, local_angstrom, 520);
  gallery.is_large = true;
  gallery.caption.note += fmt::format("The surface is drawn at a level of {:.3g}.",
                                      gallery.panels.front().numbers.front());
  return draw(gallery);
}

Figure draw_overview(Caption caption, const Volume& map) {
  Gallery gallery = surface_gallery(std::move(caption), map, nullptr, 220);
  std::ranges::move(slices_of(map), std::back_inserter(gallery.panels));
  return draw(gallery);
}

}  // namespace verglas::report
