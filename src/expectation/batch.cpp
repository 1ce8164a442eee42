#include "batch.hpp"

#include <algorithm>

#include "fine_pass.hpp"
#include "outcome.hpp"

namespace verglas::expectation {

Stages::Stages(const device::Context& context, ImageFormat image_format, PassSettings pass,
               device::SumTarget sums, std::optional<SearchSpace> space)
    : format(std::move(image_format)),
      settings(std::move(pass)),
      shells(space ? space->references.grid.shells
                   : std::visit([](const auto* own) { return own->grid.shells; }, sums)),
      search(settings.search && !settings.tilts
                 ? std::make_unique<SearchPlan>(
                       context, format, settings, space.value(),
                       std::holds_alternative<const device::ExactVolumes*>(sums))
                 : nullptr),
      prepare(context, format, settings, shells),
      insert{.sums = sums,
             .rounding = sum_rounding(settings.noise, shells),
             .residuals = settings.residuals,
             .references = settings.search ? &space.value().references : nullptr,
             .occupied_radius = search ? search->occupied_radius : shells},
      optics(settings.optics ? std::make_unique<OpticsStage>(context, format, *settings.optics,
                                                             space.value().references)
                             : nullptr),
      slab_bytes(
          space
              ? device::sweep_bytes(context, space->references, 0.5)
              : std::visit([&](const auto* own) { return device::sweep_bytes(context, *own, 0.5); },
                           sums)) {
  if (space && space->background != nullptr)
    background.emplace(format, settings, *space->background);
  if (settings.tilts && settings.search)
    tilt_search = std::make_unique<TiltSearch>(context, format, settings, space.value());
  if (settings.components) components.emplace(*settings.components, space.value().references);
  context.stream.synchronize();
}

/// What outlasts the stages.
struct Batch::Arrays {
  View<std::byte> slab_room;
  View<double> shell_fits;
  View<kernels::Selection> fine_selections;
  View<kernels::WeightedPose> poses;  ///< Of the particles that need no grid.
  View<float> blurs;
  Climb::Arrays climb;
  OpticsStage::Arrays optics;
  View<float> backgrounds;
  ComponentStage::Arrays components;
};

/// A batch's block of the pool, once its images are prepared.
struct Batch::Work {
  Work(const Batch& batch, const ImageReader& reader, Index bytes, std::string label)
      : workspace(batch.context_, bytes, std::move(label)),
        tables(batch.stages_.prepare.lease(batch.context_.stream)),
        arrays(batch.take_arrays(workspace.frame())) {
    const Stages& stages = batch.stages_;
    if (stages.background) {
      stages.background->run(batch.context_, tables, workspace.frame(), batch.tasks_,
                             arrays.slab_room, arrays.backgrounds);
    }
    if (stages.settings.only_subtracts()) return;
    images = stages.prepare.run(batch.context_, tables, workspace.frame(), batch.tasks_, reader,
                                arrays.backgrounds);
  }

  device::Workspace workspace;
  DeviceTables<PrepareStage::Tables>::Leased tables;
  Arrays arrays;
  PreparedImages images{};
};

Batch::Batch(const Stages& stages, const device::Context& context,
             std::span<const ParticleTask> tasks)
    : stages_(stages), context_(context), tasks_(tasks.begin(), tasks.end()) {
  std::ranges::stable_sort(tasks_, {}, [&](const ParticleTask& task) {
    return stages.format.grid_of(task.first_image().optics_group).box;
  });
}

Batch::Arrays Batch::take_arrays(memory::Frame& frame) const {
  const Index searched = stages_.search ? size() : 0;
  const Index climbing = stages_.search && stages_.search->terrain ? size() : 0;
  return {
      .slab_room = frame.take<std::byte>(stages_.slab_bytes),
      .shell_fits = frame.zeros<double>(size() * 2 * (stages_.shells + 1)),
      .fine_selections = frame.take<kernels::Selection>(searched),
      .poses = frame.take<kernels::WeightedPose>(size() - searched + climbing * Summit::kMostPoses),
      .blurs = frame.take<float>(climbing),
      .climb = Climb::take_arrays(frame, climbing),
      .optics = OpticsStage::take_arrays(frame, stages_.optics ? size() : 0),
      .backgrounds =
          stages_.background ? stages_.background->take_images(frame, tasks_) : View<float>{},
      .components = stages_.components ? stages_.components->take_arrays(frame, size())
                                       : ComponentStage::Arrays{}};
}

std::optional<CoarsePass> Batch::coarse_for_all() const {
  if (!stages_.search) return std::nullopt;
  return CoarsePass(*stages_.search, tasks_, std::vector(size(), true));
}

Index Batch::bytes_with(const std::optional<CoarsePass>& coarse) const {
  const Index kept = memory::measure([&](memory::Frame& frame) {
    return std::pair{take_arrays(frame), stages_.prepare.take_arrays(frame, tasks_)};
  });
  return kept +
         std::max({stages_.prepare.scratch_bytes(context_, tasks_),
                   stages_.background ? stages_.background->scratch_bytes(context_, tasks_) : 0,
                   coarse ? coarse->kept_bytes() + coarse->scratch_bytes() : 0});
}

BatchOutcome Batch::run(const ImageReader& reader, Index block_bytes,
                        const MayCommit& may_commit) const {
  const bool climbs = stages_.search && stages_.search->terrain;
  std::optional<CoarsePass> coarse = climbs ? std::nullopt : coarse_for_all();
  if (const Index bytes = bytes_with(coarse); bytes > block_bytes) return NeedsMoreMemory{bytes};
  Work work(*this, reader, block_bytes, "a batch of particles");
  if (!stages_.search) return finish_as_given(work, reader, may_commit);
  bool is_granted = false;
  return search_and_insert(work, std::move(coarse), block_bytes,
                           [&] { return is_granted = is_granted || may_commit(); });
}

std::vector<kernels::WeightedPose> Batch::given_poses() const {
  std::vector<kernels::WeightedPose> poses;
  poses.reserve(tasks_.size());
  for (const ParticleTask& task : tasks_) {
    // Rounded as a search that keeps the angles has them, so that both give one map.
    const auto [rot, tilt, psi] = task.angles;
    poses.push_back(
        {.particle = static_cast<int>(poses.size()),
         .class_index = std::max(0, task.only_class),
         .angles = kernels::PackedAngles::of(rot / 360, tilt / 360, psi / 360).unpacked<float>(),
         .weight = 1,
         .shift = {0, 0}});
  }
  return poses;
}

std::vector<float> Batch::subtracted_images(const Work& work, const ImageReader& reader) const {
  std::vector images = memory::download(context_.stream, work.arrays.backgrounds);
  const bool keeps_both = stages_.settings.subtraction == Subtraction::kAloneWithBackground;
  std::vector<float> both;
  std::vector<float> raw;
  auto next = images.begin();
  for (const ParticleTask& task : tasks_) {
    const auto& [location, image] = task.observations.front();
    raw.resize(Index{location.window} * location.window);
    const std::span own(std::exchange(next, next + std::ssize(raw)), raw.size());
    reader.read(location, raw);
    const std::span rest = keeps_both ? std::span(raw) : own;
    for (std::size_t i = 0; i < raw.size(); ++i) rest[i] = image.gain * raw[i] - own[i];
    if (!keeps_both) continue;
    for (const std::span<float> part : {rest, own})
      both.insert(both.end(), part.begin(), part.end());
  }
  return keeps_both ? std::move(both) : std::move(images);
}

BatchOutcome Batch::finish_as_given(Work& work, const ImageReader& reader,
                                    const MayCommit& may_commit) const {
  const Arrays& arrays = work.arrays;
  memory::upload(context_.stream, arrays.poses, given_poses());
  if (!may_commit()) return Withdrawn{};
  model::BatchFit fit;
  if (stages_.optics) {
    fit.ctfs = measure_optics(work, {});
  } else if (stages_.settings.only_subtracts()) {
    fit.values = subtracted_images(work, reader);
  } else if (stages_.components) {
    fit = stages_.components->run(context_, work.images, tasks_, given_poses(), stages_.insert,
                                  arrays.components, arrays.slab_room);
  } else {
    stages_.insert.run(context_, work.images, {arrays.poses}, arrays.slab_room, arrays.shell_fits);
  }
  context_.stream.synchronize();
  for (const ParticleTask& task : tasks_) fit.particles.emplace_back().particle = task.particle;
  return fit;
}

BatchOutcome Batch::search_and_insert(Work& work, std::optional<CoarsePass> coarse,
                                      Index block_bytes, const MayCommit& may_commit) const {
  const SearchPlan& plan = *stages_.search;
  std::vector<std::optional<Summit>> summits(size());
  if (plan.terrain) {
    summits =
        Climb::run(context_, plan, tasks_, work.images, work.arrays.climb, work.arrays.slab_room);
    std::vector<bool> is_lost(size());
    for (Index i = 0; i < size(); ++i) is_lost[i] = !summits[i];
    if (std::count(is_lost.begin(), is_lost.end(), true) > 0) coarse.emplace(plan, tasks_, is_lost);
    if (const Index bytes = bytes_with(coarse); bytes > block_bytes) return NeedsMoreMemory{bytes};
  }
  std::vector<model::ParticleFit> found(size());
  if (coarse) {
    BatchOutcome outcome = search_grids(work, *coarse, block_bytes, may_commit);
    if (!std::holds_alternative<model::BatchFit>(outcome)) return outcome;
    found = std::move(std::get<model::BatchFit>(outcome).particles);
  }
  if (!may_commit()) return Withdrawn{};
  insert_summits(work, summits);
  for (Index i = 0; i < size(); ++i) {
    if (const std::optional<Summit>& summit = summits[i]) found[i] = summit->fit;
  }
  model::BatchFit fit = collect(work, found);
  if (stages_.optics) fit.ctfs = measure_optics(work, found);
  return fit;
}

std::vector<model::CtfEvidence> Batch::measure_optics(
    const Work& work, std::span<const model::ParticleFit> found) const {
  std::vector<kernels::Probe> probes;
  for (int i = 0; i < size(); ++i) {
    const ParticleTask& task = tasks_[i];
    if (found.empty()) {
      probes.push_back({i, 0, geometry::to_float(geometry::to_rotation(task.angles)), {0, 0}});
      continue;
    }
    const geometry::Pose& pose = found[i].pose;
    const auto [x, y] = stages_.search->prepared_origin_angstrom(task.first_image());
    const double field = stages_.format.grid_of(task.first_image().optics_group).box_angstrom();
    const bool keeps_angles = stages_.search->settings.sampling.keeps_angles();
    probes.push_back(
        {i,
         found[i].class_index,
         geometry::to_float(geometry::to_rotation(keeps_angles ? task.angles : pose.angles)),
         {static_cast<float>((pose.origin_x_angstrom - x) / field),
          static_cast<float>((pose.origin_y_angstrom - y) / field)}});
  }
  return stages_.optics->run(context_, work.images, tasks_, std::move(probes), work.arrays.optics,
                             work.arrays.slab_room);
}

void Batch::insert_summits(Work& work, std::span<const std::optional<Summit>> summits) const {
  const geometry::DirectionGrid& grid = stages_.search->grid;
  std::vector<kernels::WeightedPose> poses;
  std::vector<float> blurs(size());
  for (const std::optional<Summit>& summit : summits) {
    if (!summit) continue;
    poses.insert(poses.end(), summit->poses.begin(), summit->poses.end());
    blurs[poses.back().particle] = summit->blur;
    const int nearest =
        grid.neighbours(geometry::to_rotation(summit->fit.pose.angles).z, 0).front().direction;
    const std::scoped_lock lock(stages_.mutex);
    ++stages_.settled_directions[summit->fit.class_index * std::ssize(grid.directions()) + nearest];
  }
  if (poses.empty()) return;
  const Arrays& arrays = work.arrays;
  const View<kernels::WeightedPose> on_device = arrays.poses.slice(0, std::ssize(poses));
  memory::upload(context_.stream, on_device, poses);
  memory::upload(context_.stream, arrays.blurs, blurs);
  stages_.insert.run(context_, work.images,
                     {.poses = on_device, .shift_turns = 1, .blurs = arrays.blurs},
                     arrays.slab_room, arrays.shell_fits);
}

BatchOutcome Batch::search_grids(Work& work, const CoarsePass& pass, Index block_bytes,
                                 const MayCommit& may_commit) const {
  const SearchPlan& plan = *stages_.search;
  const Arrays& arrays = work.arrays;
  memory::Frame& frame = work.workspace.frame();
  const auto tables = plan.tables.lease(context_.stream);

  const CoarseResult coarse = pass.run(context_, tables, frame, work.images, arrays.slab_room);
  const auto require_samples = [&](std::span<const kernels::Selection> selections) {
    for (Index i = 0; i < size(); ++i) {
      if (selections[i].samples == 0 && (!plan.terrain || coarse.host_segments[i].tiles > 0))
        throw UnscorableParticle(tasks_[i].particle);
    }
  };
  require_samples(coarse.host_selections);
  const auto insert = [&](const kernels::PoseList& list) {
    stages_.insert.run(context_, work.images, list, arrays.slab_room, arrays.shell_fits);
  };
  FinePass fine(plan, context_, coarse,
                {.slab_room = arrays.slab_room,
                 .direction_sums = tables.direction_sums,
                 .selections = arrays.fine_selections,
                 .may_commit = may_commit,
                 .use = insert});
  if (const Index missing = fine.least_bytes() - frame.free_bytes(); missing > 0)
    return NeedsMoreMemory{block_bytes + missing};
  const auto summaries = fine.run(frame);
  if (!summaries) return Withdrawn{};
  const std::vector selections = memory::download(context_.stream, arrays.fine_selections);
  require_samples(selections);
  model::BatchFit fit;
  for (Index i = 0; i < size(); ++i) {
    fit.particles.push_back(
        fit_on_grid(plan, tasks_[i], coarse.host_selections[i], selections[i], (*summaries)[i]));
  }
  return fit;
}

std::vector<Index> Batch::survey(const ImageReader& reader) const {
  const SearchPlan& plan = *stages_.search;
  const std::optional<CoarsePass> pass = coarse_for_all();
  Work work(*this, reader, bytes_with(pass), "a pilot batch");
  const CoarseResult coarse =
      pass.value().run(context_, plan.tables.lease(context_.stream), work.workspace.frame(),
                       work.images, work.arrays.slab_room);
  std::vector<Index> items;
  items.reserve(tasks_.size());
  for (const kernels::Selection& selection : coarse.host_selections)
    items.push_back(Index{selection.orientations} * FinePass::shape(plan).tiles_per_sample);
  return items;
}

model::BatchFit Batch::collect(const Work& work, std::span<const model::ParticleFit> found) const {
  const std::vector power = memory::download(context_.stream, work.images.power);
  const std::vector shell_fits = memory::download(context_.stream, work.arrays.shell_fits);
  const PowerGroups& groups = stages_.prepare.power_groups();
  const Index fits = std::ssize(shell_fits) / size();
  model::BatchFit fit;
  fit.residuals.assign(stages_.settings.noise.size(), Spectrum(stages_.format.box / 2 + 1));
  for (Index i = 0; i < size(); ++i) {
    ParticleOutcome outcome{.power = std::vector<double>(groups.count()),
                            .power_starts = groups.starts,
                            .shell_fits = std::span(shell_fits).subspan(i * fits, fits)};
    for (Index own = 0; own < std::ssize(tasks_[i].observations); ++own) {
      if (tasks_[i].observations[own].is_second_cap()) continue;
      for (Index g = 0; g < groups.count(); ++g)
        outcome.power[g] += power[(own * size() + i) * groups.count() + g];
    }
    interpret(stages_.settings, stages_.shells, tasks_[i], found[i], outcome, fit);
  }
  return fit;
}

}  // namespace verglas::expectation
