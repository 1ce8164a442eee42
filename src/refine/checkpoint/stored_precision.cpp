#include "stored_precision.hpp"
#include "verglas/refine/setting_table.hpp"

namespace verglas::refine {
namespace {

void round_one(double& value) { value = io::as_stored(value); }

void round_one(geometry::Pose& pose) {
  for (double* value : {&pose.angles.rot, &pose.angles.tilt, &pose.angles.psi,
                        &pose.origin_x_angstrom, &pose.origin_y_angstrom, &pose.origin_z_angstrom})
    round_one(*value);
}

template <typename T>
void round_one(std::vector<T>& values) {
  for (T& value : values) round_one(value);
}

template <typename... Values>
void round_all(Values&... values) {
  (round_one(values), ...);
}

}  // namespace

void round_as_stored(Run& run) {
  for (const Setting& own : all_settings()) {
    const Setting::Member member = own.member(run.settings);
    if (own.scope != Scope::kEveryStart && std::holds_alternative<double*>(member))
      round_one(*std::get<double*>(member));
  }
  geometry::Sampling& sampling = run.sampling;
  round_all(sampling.psi_step_degrees, sampling.offset_range_angstrom,
            sampling.offset_step_angstrom, sampling.perturbation, sampling.local_sigma_degrees,
            sampling.own_sigmas_degrees.rot, sampling.own_sigmas_degrees.tilt,
            sampling.own_sigmas_degrees.psi);
  Schedule& schedule = run.schedule;
  round_all(schedule.angle_accuracy_degrees, schedule.shift_accuracy_angstrom);
  for (PoseChanges* changes : {&schedule.changes, &schedule.smallest_changes}) {
    round_all(changes->angle_degrees, changes->offset_angstrom, changes->class_share);
  }
  for (model::Model& model : run.models) {
    round_all(model.noise, model.group_scales, model.mean_norm, model.offset_sigma_angstrom,
              model.mean_max_probability);
    for (model::ClassModel& member : model.classes)
      round_all(member.weight, member.direction_weights, member.spectra.ssnr,
                member.angle_accuracy_degrees, member.shift_accuracy_angstrom,
                member.screw.twist_degrees, member.screw.rise_angstrom);
  }
  for (model::Particle& particle : run.particles.particles)
    round_all(particle.pose, particle.bodies, particle.norm, particle.weight);
}

}  // namespace verglas::refine
