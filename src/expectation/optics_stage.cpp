#include "optics_stage.hpp"

#include <numbers>

#include "disc_table.hpp"

namespace verglas::expectation {
namespace {

using model::CtfEvidence;
using model::Moments;
using model::Patches;

/// One particle's likelihood along the defocus.
struct DefocusCurve {
  std::array<Moments, Patches::kRings> rings{};
  std::array<double, Patches::kRings> radians_per_angstrom{};
  double prior_precision = 0;

  struct Point {
    double score, slope, curvature, bend;
  };

  [[nodiscard]] std::complex<double> turn(int ring, double offset) const {
    const kernels::Complex own = kernels::phasor(
        static_cast<float>(radians_per_angstrom[ring] * offset / (2 * std::numbers::pi)));
    return {own.re, own.im};
  }

  [[nodiscard]] Point at(double offset) const {
    Point point{-prior_precision * offset * offset / 2, -prior_precision * offset, prior_precision,
                prior_precision};
    for (int ring = 0; ring < Patches::kRings; ++ring) {
      const Moments own = model::with_more_phase(rings[ring], turn(ring, offset));
      const double rate = radians_per_angstrom[ring];
      point.score += model::score_of(own);
      point.slope += rate * (own.cross_cosine - own.sine_cosine);
      point.curvature += rate * rate * own.cosine_cosine;
      point.bend += rate * rate * model::bend_of(own);
    }
    return point;
  }

  [[nodiscard]] double best(double reach) const {
    constexpr int kMostSteps = 20;
    constexpr double kNegligibleAngstrom = 0.5;
    const double step = 1 / std::ranges::max(radians_per_angstrom);
    double offset = 0;
    Point top = at(0);
    if (!(top.curvature > 0)) return 0;
    for (auto i = -std::lround(reach / step); i <= std::lround(reach / step); ++i) {
      if (const Point own = at(static_cast<double>(i) * step); own.score > top.score) {
        top = own;
        offset = static_cast<double>(i) * step;
      }
    }
    double limit = step;
    for (int i = 0; i < kMostSteps; ++i) {
      const double move = std::clamp(top.slope / std::max(top.curvature, top.bend), -limit, limit);
      if (std::abs(move) < kNegligibleAngstrom) break;
      if (const Point own = at(offset + move); own.score > top.score) {
        top = own;
        offset += move;
      } else {
        limit = std::abs(move) / 2;
      }
    }
    return offset;
  }
};

Moments widened(const kernels::OpticsMoments<float>& moments) {
  Moments own;
  own.add(moments);
  return own;
}

}  // namespace

OpticsStage::OpticsStage(const device::Context& context, const ImageFormat& format,
                         const OpticsSettings& settings, const device::ReferenceVolumes& references)
    : format_(format),
      settings_(settings),
      references_(references),
      patches_(settings.shell_weights),
      totals_(settings.groups.size() * Patches::kCount) {
  const DiscTable disc(references.grid.shells);
  std::vector<std::vector<int>> members(Patches::kCount);
  for (int i = 0; i < std::ssize(disc.pixels); ++i) {
    const kernels::Pixel pixel = disc.pixels[i];
    if (const int patch = patches_.of(pixel.kx, pixel.ky); patch >= 0 && pixel.counted != 0)
      members[patch].push_back(i);
  }
  patch_starts_.push_back(0);
  for (const std::vector<int>& own : members) {
    patch_pixels_.insert(patch_pixels_.end(), own.begin(), own.end());
    patch_starts_.push_back(static_cast<int>(patch_pixels_.size()));
  }
  tables_.upload(context, "the tables of the optics", [this](memory::Frame& frame) {
    return Tables{frame.copy_of(patch_starts_), frame.copy_of(patch_pixels_),
                  frame.copy_of(settings_.shell_weights)};
  });
}

OpticsStage::Arrays OpticsStage::take_arrays(memory::Frame& frame, Index particles) {
  return {frame.take<kernels::Probe>(particles),
          frame.take<kernels::OpticsMoments<float>>(particles * Patches::kCount)};
}

std::vector<CtfEvidence> OpticsStage::run(const device::Context& context,
                                          const PreparedImages& images,
                                          std::span<const ParticleTask> tasks,
                                          std::vector<kernels::Probe> probes, const Arrays& arrays,
                                          View<std::byte> slab_room) const {
  std::erase_if(probes, [&](const kernels::Probe& own) {
    return !settings_.groups[tasks[own.particle].first_image().optics_group].is_measured;
  });
  if (probes.empty()) return {};
  const auto tables = tables_.lease(context.stream);
  const View<kernels::Probe> on_device = arrays.probes.slice(0, std::ssize(probes));
  const auto moments = arrays.moments.slice(0, on_device.size * Patches::kCount);
  memory::upload(context.stream, on_device, probes);
  context.stream.zero(moments.data, moments.bytes());
  device::sweep(context, references_, slab_room, [&](const kernels::References& part) {
    context.launch(kernels::MeasureOptics{.references = part,
                                          .disc = images.disc,
                                          .patch_starts = tables.patch_starts,
                                          .patch_pixels = tables.patch_pixels,
                                          .shell_weights = tables.shell_weights,
                                          .box = format_.box,
                                          .inverse_noise = images.inverse_noise,
                                          .aberrations = images.aberrations,
                                          .aberration_degree = images.aberration_degree,
                                          .parameters = images.part_of(images.parameters, 0),
                                          .images = images.part_of(images.weighed, 0),
                                          .probes = on_device,
                                          .moments = moments});
  });
  const std::vector found = memory::download(context.stream, moments);
  // So that the totals do not depend on the order of the particles.
  const kernels::Rounding rounding = kernels::Rounding::below(0x1p-18);
  std::vector<CtfEvidence> evidence;
  for (std::size_t i = 0; i < probes.size(); ++i) {
    const ParticleTask& task = tasks[probes[i].particle];
    const ImageMoments own = std::span(found).subspan(i * Patches::kCount, Patches::kCount);
    evidence.push_back(weigh_ctf(task, own));
    const std::scoped_lock lock(mutex_);
    Moments* total = &totals_[Index{task.first_image().optics_group} * Patches::kCount];
    for (const auto& patch : own)
      (total++)->zip(patch, [&](double& sum, float term) { sum += rounding.round(term); });
  }
  return evidence;
}

CtfEvidence OpticsStage::weigh_ctf(const ParticleTask& task, ImageMoments moments) const {
  const kernels::ImageParameters& image = task.first_image();
  const double rate = std::numbers::pi * settings_.groups[image.optics_group].wavelength_angstrom;
  const auto frequency = [&](int patch) {
    return patches_.frequency(patch, image.stretch, format_.box * format_.pixel_angstrom);
  };
  DefocusCurve curve{.prior_precision =
                         settings_.prior_angstrom > 0 ? std::pow(settings_.prior_angstrom, -2) : 0};
  for (int patch = 0; patch < Patches::kCount; ++patch) {
    const auto [x, y] = frequency(patch);
    curve.rings[patch / Patches::kSectors].add(moments[patch]);
    curve.radians_per_angstrom[patch / Patches::kSectors] +=
        rate * (x * x + y * y) * moments[patch].cosine_cosine;
  }
  CtfEvidence evidence{.particle = task.particle};
  for (int ring = 0; ring < Patches::kRings; ++ring) {
    if (curve.rings[ring].cosine_cosine > 0)
      curve.radians_per_angstrom[ring] /= curve.rings[ring].cosine_cosine;
    evidence.curving += static_cast<float>(curve.rings[ring].curving);
  }
  if (settings_.moves_defocus)
    evidence.offset_angstrom = static_cast<float>(curve.best(settings_.scan_angstrom));
  const DefocusCurve::Point top = curve.at(evidence.offset_angstrom);
  const double stiffness = top.curvature > 0 ? std::max(1.0, top.bend / top.curvature) : 1;
  for (int patch = 0; patch < Patches::kCount; ++patch) {
    const Moments own = model::with_more_phase(
        widened(moments[patch]), curve.turn(patch / Patches::kSectors, evidence.offset_angstrom));
    const auto [x, y] = frequency(patch);
    const std::array<double, CtfEvidence::kTerms> terms{
        1, rate * (x * x + y * y), rate * (x * x - y * y), rate * 2 * x * y, -(x * x + y * y) / 4,
        1};
    // The first terms move the phase, and the others the amplitude.
    const std::array slopes{own.cross_cosine - own.sine_cosine, own.cross_sine - own.sine_sine};
    const std::array curvatures{stiffness * own.cosine_cosine, own.sine_cosine, own.sine_sine};
    const auto kind = [](int term) { return term < CtfEvidence::kBFactor ? 0 : 1; };
    for (int a = 0; a < CtfEvidence::kTerms; ++a) {
      evidence.gradient[a] += static_cast<float>(terms[a] * slopes[kind(a)]);
      for (int b = 0; b <= a; ++b)
        evidence.curvatures[CtfEvidence::place(a, b)] +=
            static_cast<float>(terms[a] * terms[b] * curvatures[kind(a) + kind(b)]);
    }
    const double per_angstrom = terms[CtfEvidence::kDefocus];
    evidence.split_gradient[patch % 2] += static_cast<float>(per_angstrom * slopes[0]);
    evidence.split_curvature[patch % 2] +=
        static_cast<float>(per_angstrom * per_angstrom * curvatures[0]);
  }
  return evidence;
}

std::vector<Moments> OpticsStage::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

}  // namespace verglas::expectation
