// Gradient descent from nothing often ends in a wrong map. So there are several tries, and
// particles that none of them has seen choose among them.

#include <algorithm>
#include <numeric>

#include "steps.hpp"
#include "verglas/base/log.hpp"
#include "verglas/geometry/direction_grid.hpp"
#include "verglas/geometry/point_group.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/tools/symmetry.hpp"

namespace verglas::workflow {
namespace {

struct Start {
  std::string map_path;
  std::string how;
  std::vector<double> likelihoods{};  ///< The logarithm, for each judging particle.

  [[nodiscard]] double mean() const {
    return std::reduce(likelihoods.begin(), likelihoods.end()) /
           static_cast<double>(likelihoods.size());
  }
};

/// By how many standard errors one map explains the particles better than another.
double lead_over(const Start& start, const Start& other) {
  const double gain = start.mean() - other.mean();
  double squares = 1e-30;
  for (std::size_t i = 0; i < start.likelihoods.size(); ++i)
    squares += std::pow(start.likelihoods[i] - other.likelihoods.at(i) - gain, 2);
  return gain * static_cast<double>(start.likelihoods.size()) / std::sqrt(squares);
}

/// The share of the particles that prefer a map to its strongest rival. Each has one vote, since
/// the junk that is left favours lumpy maps by margins that would decide a sum.
double votes_for(const Start& start, const std::vector<Start>& all) {
  double least = 1;
  for (const Start& rival : all) {
    if (&rival == &start) continue;
    const double votes =
        std::inner_product(start.likelihoods.begin(), start.likelihoods.end(),
                           rival.likelihoods.begin(), 0.0, std::plus(), std::greater());
    least = std::min(least, votes / static_cast<double>(start.likelihoods.size()));
  }
  return least;
}

/// Its radial profile alone.
Volume featureless(Volume map) {
  std::vector<std::pair<double, double>> shells(Index{2} * map.box);
  const auto shell = [&](int x, int y, int z) -> auto& {
    return shells[std::lround(2 * std::hypot(x, y, z))];
  };
  map.for_each_voxel([&](float voxel, int x, int y, int z) {
    shell(x, y, z).first += voxel;
    ++shell(x, y, z).second;
  });
  map.for_each_voxel([&](float& voxel, int x, int y, int z) {
    voxel = static_cast<float>(shell(x, y, z).first / shell(x, y, z).second);
  });
  return map;
}

class Contest {
 public:
  Contest(Chain& chain, const Sample& sample, const std::string& clean_path)
      : chain_(chain),
        shifts_(wide_shifts(chain.request(), sample.grid)),
        learners_(chain.path("3_select/learners.star")),
        judges_(chain.path("3_select/judges.star")) {
    constexpr Index kMostJudges = 1000;
    const model::ParticleSet set = model::read_particles(clean_path, true);
    const Index all = std::ssize(set.particles);
    std::array<std::vector<Index>, 2> rows;
    for (Index row = 0; row < all; ++row)
      rows.at(row % std::max<Index>(6, all / kMostJudges) == 0 ? 1 : 0).push_back(row);
    write_rows(learners_, set, rows[0]);
    write_rows(judges_, set, rows[1]);
  }

  /// Under a symmetry, half of the tries impose it from the start, and half find its axes later.
  Start try_once(int number) {
    const std::string& symmetry = chain_.request().symmetry;
    const std::size_t copies = geometry::PointGroup(symmetry).rotations().size();
    const bool has_symmetry = copies > 1;
    const bool imposes = has_symmetry && number % 2 == 0;
    const std::string step = fmt::format("4_starts/try{}", number);
    // Coarse steps and coarse detail are quicker, and end in a wrong map less often.
    const std::string flags = fmt::format(
        "--grad --denovo_3dref --iter 100 --grad_write_iter 50 --grad_fin_subset 400 --tau2_fudge "
        "4 --pad 1 --healpix_order {} --strict_highres_exp {:.1f} {}",
        imposes && copies >= 7 ? 2 : 1, shape_angstrom(chain_.request()), shifts_);
    const std::string stem =
        chain_.refine(step, words_of(flags, {"--i", learners_, "--sym", imposes ? symmetry : "C1"}),
                      number) +
        "_it100";
    const std::string map_path = imposes
                                     ? stem + "_class001.mrc"
                                     : put_on_axes(chain_, step + "/axes", stem + "_class001.mrc");
    return judged(
        step + "/judging",
        {map_path, fmt::format("Try {}{}", number,
                               !has_symmetry ? ""
                                             : (imposes ? ", with the symmetry"
                                                        : ", first without the symmetry"))},
        kJudgingOrder, symmetry);
  }

  /// All orientations are alike for a ball, so a few stand for those that the other maps are tried
  /// in. A particle's likelihood is a sum over them.
  Start judged_ball(const std::string& step, const std::string& map_path) {
    constexpr double kFewOrientations = 12 * 6;
    const geometry::DirectionGrid grid(geometry::PointGroup(chain_.request().symmetry),
                                       kJudgingOrder);
    const auto orientations =
        static_cast<double>(std::ssize(grid.directions()) * (6 << kJudgingOrder));
    Start ball = judged(step, {map_path, ""}, 0, "C1");
    for (double& own : ball.likelihoods) own += std::log(orientations / kFewOrientations);
    return ball;
  }

 private:
  static constexpr int kJudgingOrder = 2;

  /// All maps are scored to one resolution, with one model of the noise.
  Start judged(const std::string& step, Start start, int order, const std::string& symmetry) {
    const double angstrom = shape_angstrom(chain_.request());
    const std::string root = chain_.refine(
        step,
        words_of(
            fmt::format(
                "--iter 1 --healpix_order {0} --ini_high {1:.1f} --strict_highres_exp {1:.1f} {2}",
                order, angstrom, shifts_),
            {"--i", judges_, "--ref", start.map_path, "--sym", symmetry}));
    start.likelihoods = io::read_star(root + "_it001_data.star")
                            .require("particles")
                            .reals("rlnLogLikeliContribution");
    return start;
  }

  Chain& chain_;
  std::string shifts_;
  std::string learners_;
  std::string judges_;
};

}  // namespace

std::string put_on_axes(Chain& chain, const std::string& step, const std::string& map_path) {
  const std::string& symmetry = chain.request().symmetry;
  if (geometry::PointGroup(symmetry).rotations().size() == 1) return map_path;
  const tools::SymmetryAlignment job{.input_path = map_path,
                                     .output_path = chain.path(step + "/aligned.mrc"),
                                     .symmetry = symmetry,
                                     .imposes = true};
  chain.run_tool(
      step,
      {"align_symmetry", "--i", map_path, "--o", job.output_path, "--sym", symmetry, "--apply_sym"},
      [&] { tools::align_symmetry(job); });
  return job.output_path;
}

std::string make_starting_map(Chain& chain, const Sample& sample, const std::string& clean_path) {
  constexpr double kLeastLead = 3;
  Contest contest(chain, sample, clean_path);
  std::vector<Start> starts;
  for (int number = 1; number <= chain.request().starts; ++number) {
    log_line(" Making starting map {} of {}", number, chain.request().starts);
    starts.push_back(contest.try_once(number));
  }
  const Start& best = *std::ranges::max_element(
      starts, {}, [&](const Start& own) { return votes_for(own, starts); });
  const std::string ball_path = chain.path("4_starts/featureless.mrc");
  io::write_volume(ball_path, featureless(io::read_volume(best.map_path)));
  const Start ball = contest.judged_ball("4_starts/featureless", ball_path);

  report::Decision decision{"The starting map",
                            fmt::format("{} explains best the {} picks that no try has seen. It "
                                        "beats a featureless ball by {:.1f} standard errors.",
                                        best.how.substr(0, best.how.find(',')),
                                        best.likelihoods.size(), lead_over(best, ball))};
  for (const Start& own : starts)
    decision.pictures.push_back(
        {io::read_volume(own.map_path),
         fmt::format("{}: {:.0f}% of those picks prefer it to its strongest rival", own.how,
                     100 * votes_for(own, starts))});
  chain.decide(std::move(decision));
  if (lead_over(best, ball) < kLeastLead)
    chain.give_up("No starting map explains them clearly better than a featureless ball does.");
  return best.map_path;
}

}  // namespace verglas::workflow
