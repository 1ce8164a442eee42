#include "defocus_hand.hpp"

#include <map>

#include "pass.hpp"
#include "src/refine/checks/input_checks.hpp"
#include "verglas/base/log.hpp"

namespace verglas::refine {

std::string test_defocus_hand(Workers& workers, const Nodes& nodes, const Tasks& tasks) {
  constexpr Index kMostParticles = 500;
  constexpr double kSigmas = 3;
  PassPlan plan = tasks.plan;
  plan.rows = sample_rows(tasks.set, kMostParticles, Index{1} << 50);
  // A map agrees with the defoci of its own particles, whatever those are.
  plan.swaps_references = plan.tests_hand = true;
  std::map<Index, double> gains;
  plan.take_values = [&](const model::BatchFit& fit) {
    for (std::size_t i = 0; i < fit.particles.size(); ++i)
      gains[fit.particles[i].particle] = fit.values[i];
  };
  geometry::Sampling given = tasks.sampling;
  given.skips_angles = given.skips_shifts = true;
  pass_at_given_poses(workers, nodes,
                      {plan, tasks.images, tasks.set, tasks.models, given, tasks.symmetry});
  workers.reset();

  double total = 0;
  double squares = 0;
  for (const auto& [row, gain] : gains) {
    total += gain;
    squares += gain * gain;
  }
  const double sigmas =
      total / std::sqrt(squares - total * total / static_cast<double>(gains.size()) + 1e-30);
  if (sigmas > kSigmas) {
    warn(
        "the hand of the defocus is wrong: the other one fits better, by {:.1f} standard errors. "
        "Change the sign of rlnTomoHand in the "
        "tomogram set, extract the particles again, and refine those.",
        sigmas);
    return {};
  }
  std::string text = sigmas < -kSigmas
                         ? fmt::format(
                               "The hand of the defocus, rlnTomoHand, is right: it fits better "
                               "than the other by {:.1f} standard errors.",
                               -sigmas)
                         : "The resolution is not yet enough to tell whether the hand of the "
                           "defocus, rlnTomoHand, is right.";
  log_line(" {}", text);
  return text;
}

}  // namespace verglas::refine
