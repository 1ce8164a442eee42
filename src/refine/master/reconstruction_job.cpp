#include <fmt/core.h>

#include <numeric>

#include "posed_particles.hpp"
#include "src/refine/optics_choices.hpp"
#include "src/refine/tilt_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"

namespace verglas::refine {
namespace {

struct Maps {
  Volume whole;
  std::vector<maximization::Reconstruction> halves;
};

Maps reconstruct_all(PosedParticles& job, PassPlan plan, int curvature) {
  plan.curvature = curvature;
  GatheredSums sums = insert_at_given_poses(job.workers, job.nodes, job.tasks_for(plan));
  Maps maps;
  if (plan.sums.halves() == 2) {
    maps.halves = sums.unfiltered_maps();
    sums.join_halves();
  }
  maps.whole = std::move(sums.unfiltered_maps().front().map);
  job.workers.reset();
  return maps;
}

/// The mean FSC of the halves, within the particle's sphere.
double agreement_of(const Maps& maps, double diameter_angstrom, int shells) {
  const Volume mask = fourier::spherical_mask(
      maps.whole.box, 1, diameter_angstrom / (2 * maps.whole.pixel_angstrom), 5);
  const Spectrum fsc = fourier::fourier_shell_correlation(
      fourier::masked(maps.halves[0].map, mask), fourier::masked(maps.halves[1].map, mask));
  return std::accumulate(fsc.begin() + 1, fsc.begin() + shells + 1, 0.0) / shells;
}

Maps with_better_curvature(PosedParticles& job, PassPlan plan) {
  if (plan.sums.split == Halves::kNone) plan.sums.split = Halves::kEvenAndOdd;
  std::array maps{reconstruct_all(job, plan, 1), reconstruct_all(job, plan, -1)};
  const auto agreement = [&](int i) {
    return agreement_of(maps[i], job.settings.images.particle_diameter_angstrom,
                        plan.sums.grid.shells);
  };
  const double normal = agreement(0);
  const double reversed = agreement(1);
  log_line(
      "The mean FSC of the halves is {:.4f} with the normal curvature, and {:.4f} with the "
      "reversed one.",
      normal, reversed);
  // Of what the halves disagree by. Data with a flat sphere gave up to a quarter of this.
  constexpr double kLeastShare = 0.02;
  const bool is_clear =
      std::abs(normal - reversed) > kLeastShare * (1 - std::min(normal, reversed));
  log_line("{}.", is_clear ? describe_curvature(normal > reversed ? 1 : -1)
                           : "That is too close to say anything of the hand");
  return std::move(maps[normal > reversed ? 0 : 1]);
}

}  // namespace

void run_reconstruction(comm::Transport& transport, Settings settings,
                        const ReconstructionChoices& choices) {
  const std::string root = settings.files.output_root;
  const bool split_halves = settings.control.split_halves;
  for (const char* ending : {".mrc", "_half1.mrc", "_half2.mrc"}) {
    io::warn_of_replacing(root + ending);
    if (!split_halves) break;
  }
  const bool seeks_curvature = uses_ewald(settings.optics) && curvature_of(settings.optics) == 0;
  model::ParticleSet set = PosedParticles::read(settings, choices.reading, true);
  settle_tilts(settings, set, false);
  check_optics_choices(settings, set, false);
  JobShape shape = shape_of(settings, set, transport.size() - 1);
  if (seeks_curvature) shape.halves = 2;
  PosedParticles job(transport, std::move(settings), std::move(set), shape);
  transport.set_phase("the reconstruction");
  const double shells =
      std::min(std::ceil(job.set.box_angstrom() / std::max(choices.finest_angstrom, 1e-3)),
               job.set.box / 2.0);
  PassPlan plan =
      job.plan_pass(split_halves ? Halves::kHalfSets : Halves::kNone, static_cast<int>(shells));
  const HelixSettings& helix = job.settings.helix;
  plan.sums.helical_subunits = helix.subunits;
  job.models.front().classes.emplace_back().screw = {helix.twist_degrees, helix.rise_angstrom};
  const Maps maps = seeks_curvature ? with_better_curvature(job, plan)
                                    : reconstruct_all(job, plan, curvature_of(job.settings.optics));

  io::FileSet files;
  for (int half = 0; split_halves && half < 2; ++half)
    io::write_volume(files, fmt::format("{}_half{}.mrc", root, half + 1), maps.halves[half].map);
  io::write_volume(files, root + ".mrc", maps.whole);
  files.publish();
  log_line("Wrote {}.mrc{} from {} particles.", root, split_halves ? " and its half maps" : "",
           job.set.particles.size());
}

}  // namespace verglas::refine
