#include <algorithm>
#include <cmath>

#include "batch.hpp"
#include "fine_pass.hpp"
#include "tilts/tilt_batch.hpp"

namespace verglas::expectation {

kernels::SumRounding sum_rounding(const std::vector<Spectrum>& noise, int shells) {
  double largest = 0;
  for (const Spectrum& group : noise) {
    largest = std::max(largest, *std::max_element(group.begin(), group.begin() + shells + 1));
  }
  // A pixel adds about 1 / sigma to D, and 1 / sigma^2 to W.
  return {kernels::Rounding::below(0x1p-18 / std::sqrt(largest)),
          kernels::Rounding::below(0x1p-18 / largest)};
}

Pipeline::Pipeline(const device::Context& context, ImageFormat format, PassSettings settings,
                   device::SumTarget sums, std::optional<SearchSpace> space)
    : stages_(
          std::make_unique<Stages>(context, std::move(format), std::move(settings), sums, space)) {}

Pipeline::~Pipeline() = default;

bool Pipeline::sweeps_volumes() const { return stages_->slab_bytes > 0; }

Index Pipeline::suggested_bytes(const device::Context& context, Index particles) const {
  // The fine pass can take its particles a few at a time, so this need only be generous on average.
  constexpr Index kSamplesPerParticle = 1024;
  const auto& groups = stages_->format.groups;
  const auto largest =
      std::ranges::max_element(groups, {}, [](const auto& own) { return own.grid.box; });
  ParticleTask typical{.observations = {{}}, .angles = {83, 57, 0}};
  typical.observations.front().image.optics_group = static_cast<int>(largest - groups.begin());
  if (stages_->settings.tilts) {
    typical.observations.resize(stages_->settings.observations,
                                Observation(typical.observations.front()));
    return TiltBatch(*stages_, context, std::vector(particles, typical)).bytes();
  }
  const Index least = Batch(*stages_, context, std::vector(particles, typical)).least_bytes();
  if (!stages_->search) return least;
  const Index samples = particles * kSamplesPerParticle;
  return round_up(least + (least - stages_->slab_bytes) / 4 +
                      FinePass::bytes_for(*stages_->search, particles, samples, samples),
                  memory::kAlignment);
}

BatchOutcome Pipeline::process(const device::Context& context, std::span<const ParticleTask> tasks,
                               const ImageReader& reader, Index block_bytes,
                               const MayCommit& may_commit) const {
  if (stages_->settings.tilts)
    return TiltBatch(*stages_, context, tasks).run(reader, block_bytes, may_commit);
  return Batch(*stages_, context, tasks).run(reader, block_bytes, may_commit);
}

Index Pipeline::child_grids_for(const device::Context& context,
                                std::span<const ParticleTask> sample, const ImageReader& reader,
                                Index particles) const {
  Index heavy = 1;  // So that a sample without any still leaves some room.
  for (const Index items : Batch(*stages_, context, sample).survey(reader)) {
    heavy += items > kernels::kMostItemsOfAParent ? 1 : 0;
  }
  return std::min(particles, ceil_div(2 * heavy * particles, std::ssize(sample)));
}

std::vector<model::Moments> Pipeline::optics_totals() const {
  return stages_->optics ? stages_->optics->totals() : std::vector<model::Moments>();
}

std::vector<double> Pipeline::direction_sums(const device::Context& context) const {
  std::vector<double> sums;
  if (stages_->tilt_search) sums.resize(stages_->tilt_search->directions());
  if (stages_->search)
    sums = memory::download(context.stream,
                            stages_->search->tables.lease(context.stream).direction_sums);
  const std::scoped_lock lock(stages_->mutex);
  for (const auto& [place, count] : stages_->settled_directions) sums[place] += count;
  return sums;
}

}  // namespace verglas::expectation
