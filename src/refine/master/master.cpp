#include "master.hpp"

#include <fmt/core.h>

#include "checkpoint_writer.hpp"
#include "defocus_hand.hpp"
#include "live_report.hpp"
#include "optics_update.hpp"
#include "parts/parts.hpp"
#include "run_log.hpp"
#include "run_record.hpp"
#include "screening.hpp"
#include "src/refine/checkpoint/stored_precision.hpp"
#include "starting_models.hpp"
#include "stop_rules.hpp"
#include "verglas/base/log.hpp"
#include "verglas/expectation/pipeline.hpp"
#include "verglas/refine/checkpoint.hpp"

namespace verglas::refine {
namespace {

/// Carries out the plans of a recipe, and keeps the run's files.
class Master {
 public:
  Master(comm::Transport& transport, Run run, std::function<bool()> should_stop)
      : transport_(transport),
        workers_(transport),
        run_(std::move(run)),
        recipe_(recipe_for(run_.settings, run_.particles, run_.sampling.planar)),
        parts_(parts_of(run_)),
        rules_(run_.settings.cluster, run_.settings.files.pipeline_prefix, std::move(should_stop)),
        symmetry_(run_.settings.sampling.symmetry),
        grid_(run_.sampling.directions(symmetry_)),
        may_have_saved_pass_(!run_.checkpoint.path.empty()) {}

  JobResult refine() {
    set_up();
    while (!recipe_->has_finished(run_.schedule)) {
      stop_if_asked();
      try {
        iterate();
      } catch (const WorkerLost&) {
        go_back_to_checkpoint();
      } catch (const expectation::UnscorableParticle& failure) {
        throw Error(
            fmt::format("{}: no pose of this particle has a finite likelihood.",
                        run_.particles.particle_table.place(failure.particle)),
            "look for extreme values in its image, its row and the reference; or remove the row.");
      }
    }
    writer_.await(run_);
    writer_.await_followers();
    log_optics(run_.settings, run_.particles, run_.schedule, run_.sampling);
    const Part part = parts_->first();
    const report::HalfMaps halves = report_.judge_result(run_, part, recipe_->masks().solvent());
    report_.write(run_, record_.write(run_), halves);
    log_.end_of_job(part.name(0), record_.seconds());
    return {.checkpoint_path = run_.checkpoint.path,
            .iteration = run_.schedule.iteration,
            .has_converged = run_.schedule.converged,
            .resolution_angstrom = run_.resolution_angstrom()};
  }

 private:
  [[nodiscard]] const std::string& root() const { return run_.settings.files.output_root; }

  /// The checkpoint that it starts from must be on the disk.
  [[nodiscard]] PassName pass_name() const {
    return {root(), run_.schedule.iteration, run_.checkpoint.checksum};
  }

  void enter(const std::string& phase) {
    record_.enter(phase);
    transport_.set_phase(
        fmt::format("the {} phase of iteration {}", phase, run_.schedule.iteration));
  }

  void set_up() {
    const Settings& settings = run_.settings;
    model::ParticleSet& set = run_.particles;
    const bool is_resumed = !run_.checkpoint.path.empty();
    const bool is_new = run_.models.front().noise.empty();
    if (is_resumed) list_recorded_warnings(root());
    const OpenDevice job = describe_job(settings, set, shape_of(run_, workers_.size()));
    devices_ = workers_.ask_all<DeviceOpened>(job);
    log_job(settings, set, run_.sampling.planar);
    log_devices(settings.resources, devices_);
    record_.set_devices(devices_);
    nodes_ = set_up_nodes(workers_, job, devices_, set.particles, root());
    is_resumed ? require_usable_particles(set, nodes_)
               : screen_particles(set, run_.models, nodes_, settings.images,
                                  settings.control.split_halves);
    require_same_images();
    report_rejections(set, root(), run_.schedule.iteration, is_new);
    for (bool has_models = !is_new; !has_models;) {
      try {
        start_models(workers_, nodes_, settings, set, run_.sampling.planar, run_.models);
        complete_start(run_);
        has_models = true;
      } catch (const WorkerLost&) {
        workers_.reset();
      }
    }
    if (is_new) remove_phases(root());
    report_ = LiveReport(run_);
    if (is_resumed) return;
    io::FileSet once;
    parts_->describe(root(), once);
    write_files(std::move(once));
  }

  void require_same_images() {
    const std::string found = checksum_of_images(nodes_);
    const std::string earlier = std::exchange(run_.settings.identity.images_checksum, found);
    if (earlier.empty() || earlier == found) return;
    throw Error(fmt::format("--resume: the stacks, such as {}, have changed since {} was written.",
                            run_.particles.stacks.front(), run_.checkpoint.path),
                "restore them; or, if the poses suit the new images, go on with --continue.");
  }

  /// For a worker that is lost outside a pass, when its sums may be mixed with others'.
  void go_back_to_checkpoint() {
    workers_.reset();
    writer_.await(run_);
    Run stored = read_checkpoint(run_.checkpoint.path);
    stored.settings = run_.settings;
    run_ = std::move(stored);
    note_image_copies(run_.particles, nodes_);
    grid_ = run_.sampling.directions(symmetry_);
    is_checkpointed_ = true;
    may_have_saved_pass_ = true;
  }

  void stop_if_asked() {
    rules_.check_for_abort();
    const std::string reason = rules_.reason_to_stop();
    if (reason.empty()) return;
    if (!is_checkpointed_) write_files({});
    writer_.await(run_);
    throw Stopped(reason);
  }

  /// What the passes of an iteration leave for its end.
  struct Harvest {
    io::FileSet files{};
    std::vector<PoseChanges> changes{};  ///< One for each pass.
    std::vector<Usage> usage{};
    bool needs_checkpoint = false;
  };

  void iterate() {
    const double mean_max_probability = run_.models.front().mean_max_probability;
    parts_->review(run_);
    follow_sampling();
    recipe_->advance(run_.schedule, run_.sampling, mean_max_probability);
    log_.start();
    Harvest harvest;
    for (const Part& part : parts_->begin_iteration(run_)) {
      IterationPlan plan = recipe_->plan(run_.schedule, run_.sampling, mean_max_probability, part);
      parts_->enter(run_, plan);
      carry_out(plan, harvest);
      parts_->leave(run_, part);
    }
    parts_->end_iteration(run_);
    note_changes(run_.schedule, mean_of(harvest.changes), run_.sampling);
    recipe_->conclude(run_.schedule, run_.sampling, run_.models.front(), run_.particles);

    enter("output");
    is_checkpointed_ = false;
    const bool is_last = recipe_->has_finished(run_.schedule);
    harvest.needs_checkpoint || is_last || rules_.is_checkpoint_due()
        ? write_files(std::move(harvest.files))
        : round_as_stored(run_);
    log_.end(record_.end_iteration(run_, std::move(harvest.usage)));
    if (!is_checkpointed_ || is_last) return;
    const std::string record = record_.write(run_);
    if (!report_.is_due(record_.seconds())) return;
    writer_.follow_with(
        [report = report_, record](const Run& copy) { report.write(copy, record, {}); });
  }

  void carry_out(IterationPlan& plan, Harvest& harvest) {
    const bool is_first_pass = harvest.changes.empty();
    io::FileSet& files = harvest.files;
    const Tasks tasks{.plan = plan.pass,
                      .images = run_.settings.images,
                      .set = run_.particles,
                      .models = run_.models,
                      .sampling = run_.sampling,
                      .symmetry = symmetry_};
    SavedPass pass;
    pass.evidence.resize(plan.pass.sums.halves());
    if (std::exchange(may_have_saved_pass_, false))
      pass = read_saved_pass(pass_name()).value_or(pass);
    GatheredSums sums(workers_, plan.pass.sums);
    MapWork work = work_on(run_.models, sums, files, plan.part);

    enter("references");
    plan.before.run(work);
    std::vector<model::Model> copies;
    if (!plan.references.is_empty()) {
      MapWork on_copies = work_on(copies = run_.models, sums, files, plan.part);
      plan.references.run(on_copies);
    }
    share_maps(workers_, copies.empty() ? run_.models : copies, nodes_.map);
    copies.clear();
    if (plan.tests_hand) report_.note_finding(test_defocus_hand(workers_, nodes_, tasks));
    // After iteration 1, the accuracy of these references may yet refine the sampling.
    const int iteration = run_.schedule.iteration;
    const Loaded loaded = load_references(
        workers_, plan.pass,
        pose_bytes(run_.settings, run_.particles, run_.sampling, iteration, iteration > 1 ? 1 : 0));
    if (plan.measures_signal)
      work.signals = workers_.ask<Spectra>(workers_.owner_of(0), MeasureSignal{}).values;

    enter("accuracy");
    if (plan.estimates_accuracy) estimate_accuracy(tasks, pass, plan.adapts_sampling);
    recipe_->settle(plan, run_.schedule, run_.sampling);
    if (plan.pass.search && is_first_pass)
      log_.expectation(plan.pass.search->coarse_size, std::ssize(plan.pass.rows));
    doubts_grey_scale_ = plan.doubts_grey_scale;
    run_pass(tasks, loaded, pass, sums, is_first_pass);

    enter("maximization");
    sums.narrow(tasks);
    complete_evidence(pass.evidence, run_.models.size(), run_.particles.particles, run_.sampling);
    if (plan.pass.filaments.most_slide_angstrom > 0)
      count_offsets_across(pass.evidence, run_.particles.particles);
    if (update_optics(run_.settings, run_.particles, plan.pass, pass.evidence, files))
      postpone_convergence(run_.schedule);
    harvest.changes.push_back(measure_changes(run_.particles.particles, pass.evidence, symmetry_));
    learn_from(std::move(pass.evidence), plan.estimates);
    plan.maps.run(work);
    harvest.usage = workers_.reset();
    harvest.needs_checkpoint = plan.needs_checkpoint;
  }

  MapWork work_on(std::vector<model::Model>& models, GatheredSums& sums, io::FileSet& files,
                  Part part) {
    return {.sums = sums,
            .models = models,
            .schedule = run_.schedule,
            .devices = devices_,
            .files = files,
            .part = part};
  }

  void estimate_accuracy(const Tasks& tasks, SavedPass& pass, bool adapts_sampling) {
    if (pass.part == 0)
      pass.accuracies =
          workers_.ask<Accuracies>(workers_.owner_of(0), tasks.accuracy_sample()).classes;
    adopt_accuracies(pass.accuracies, run_.models, run_.schedule);
    log_.accuracy();
    if (adapts_sampling) recipe_->adapt_sampling(run_.schedule, run_.sampling);
    follow_sampling();
  }

  void follow_sampling() {
    if (run_.sampling.healpix_order == grid_.order()) return;
    grid_ = run_.sampling.directions(symmetry_);
    for (model::Model& model : run_.models)
      model.make_directions_uniform(grid_.directions().size());
  }

  void learn_from(std::vector<maximization::Evidence> evidence, const EstimateRules& rules) {
    update_estimates(run_.particles, run_.models, std::move(evidence), rules);
    if (!run_.sampling.keeps_angles()) return;
    // Given angles lie on no grid.
    for (model::Model& model : run_.models)
      model.make_directions_uniform(model.classes.front().direction_weights.size());
  }

  /// As soon as the first iteration has a sample.
  void watch_grey_scale(const Dispatcher& dispatcher) {
    constexpr Index kSample = 200;
    if (!doubts_grey_scale_ || (dispatcher.rows_done() < kSample && !dispatcher.has_ended()))
      return;
    doubts_grey_scale_ = false;
    maximization::Evidence sample;
    for (const HalfOutcome& half : dispatcher.outcomes()) sample.add(half.evidence);
    check_grey_scale(sample.fits.particles);
  }

  /// Leaves the evidence of all the iteration's particles in `pass`, and gathers their sums.
  /// Only an iteration's first pass starts from a checkpoint, and so can be saved on its way.
  void run_pass(const Tasks& tasks, Loaded loaded, SavedPass& pass, GatheredSums& sums,
                bool is_first) {
    const Index rows = std::ssize(tasks.plan.rows);
    if (pass.part > 0)
      log_line(" Going on from a checkpoint with {} of the {} particles", pass.rows(), rows);
    PassProgress progress(rows - pass.rows());
    for (const Index resumed = pass.rows();;) {
      enter("expectation");
      const Index before = pass.rows() - resumed;
      const PartOfPass part = run_part_of_pass(
          workers_, nodes_, tasks, loaded, pass.evidence, [&](const Dispatcher& dispatcher) {
            progress.update(before + dispatcher.rows_done());
            watch_grey_scale(dispatcher);
            writer_.collect_if_done(run_);
            rules_.check_for_abort();
            if (!is_first) stop_if_asked();
            const Pause pause = is_checkpointed_ && is_first ? rules_.pause() : Pause::kNo;
            return pause == Pause::kSoon && dispatcher.rows_done() == 0 ? Pause::kNo : pause;
          });
      record_.count(part.counts);

      enter("reduction");
      const Stopwatch pause;
      sums.gather(part.halves, pass.sums);
      for (std::size_t half = 0; half < pass.evidence.size(); ++half)
        pass.evidence[half].add(part.halves[half].evidence);
      VERGLAS_ASSERT(pass.rows() <= rows);
      if (pass.rows() == rows) return;

      enter("output");
      writer_.await(run_);
      pass.sums = sums.save(pass_name(), ++pass.part);
      write_saved_pass(pass_name(), pass);
      log_line(" Wrote a checkpoint with {} of the {} particles", pass.rows(), rows);
      stop_if_asked();
      workers_.reset();
      enter("references");
      loaded = load_references(workers_, tasks.plan, loaded.poses);
      rules_.note_pass_checkpoint(pause.seconds());
    }
  }

  void write_files(io::FileSet files) {
    writer_.start(run_, grid_, std::move(files));
    rules_.note_iteration_checkpoint();
    is_checkpointed_ = true;
    report_.note_iteration(run_);
  }

  comm::Transport& transport_;
  Workers workers_;
  RunRecord record_;
  Run run_;
  std::unique_ptr<const Recipe> recipe_;
  IterationLog log_{run_};
  std::unique_ptr<Parts> parts_;
  StopRules rules_;
  geometry::PointGroup symmetry_;
  geometry::DirectionGrid grid_;
  std::vector<DeviceOpened> devices_;
  Nodes nodes_;
  bool may_have_saved_pass_;
  bool is_checkpointed_ = true;  ///< The last finished iteration has been written.
  bool doubts_grey_scale_ = false;
  LiveReport report_;
  CheckpointWriter writer_;
};

}  // namespace

JobResult run_master(comm::Transport& transport, Run run, std::function<bool()> should_stop) {
  return Master(transport, std::move(run), std::move(should_stop)).refine();
}

}  // namespace verglas::refine
