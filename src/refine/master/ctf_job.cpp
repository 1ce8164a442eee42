// The fits of relion_ctf_refine (Zivanov et al., 2018 and 2020). Each image is compared with a
// masked half map, weighted by the FSC, with no model of the noise and no prior.

#include <fmt/core.h>

#include "optics_update.hpp"
#include "posed_particles.hpp"
#include "src/refine/map_grids.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/maximization/ctf_fits.hpp"
#include "verglas/maximization/group_fits.hpp"

namespace verglas::refine {
namespace {

using maximization::GroupFit;
using maximization::Owner;

/// On the particles' grid.
struct HalfMaps {
  std::vector<model::Model> models;
  std::vector<float> fsc;
};

HalfMaps read_half_maps(const CtfChoices& choices, const model::ParticleSet& set) {
  const io::StarFile file = io::read_star(choices.postprocess_path);
  const auto read = [&](const std::string& given, const char* label) {
    const std::string path = given.empty() ? file.require("general").text(label) : given;
    return std::pair{io::read_volume(path), path};
  };
  const auto [mask, mask_path] = read(choices.mask_path, "rlnMaskName");
  HalfMaps maps{std::vector<model::Model>(2), std::vector<float>(set.box / 2 + 1)};
  double field = 0;
  for (const int half : {0, 1}) {
    auto [map, path] = read(choices.half_map_paths[half],
                            half == 0 ? "rlnUnfilteredMapHalf1" : "rlnUnfilteredMapHalf2");
    if (choices.map_pixel_angstrom > 0) map.pixel_angstrom = choices.map_pixel_angstrom;
    if (map.voxels.size() != mask.voxels.size() || map.is_planar() || !(map.pixel_angstrom > 0)) {
      throw Error(
          fmt::format("{} and the mask {} must be 3D, with one box and a pixel size.", path,
                      mask_path),
          "give the files of one post-processing job, and --angpix_ref if their headers lack it.");
    }
    require_resamplable(path, map, set);
    field = map.box * map.pixel_angstrom;
    maps.models[half].classes.push_back(
        {onto_grid(fourier::masked(std::move(map), mask), set), {}, 1});
  }
  const std::vector<double> fsc = file.require("fsc").reals("rlnFourierShellCorrelationCorrected");
  for (int shell = 1; shell < set.box / 2; ++shell) {
    const long row = std::lround(shell * field / set.box_angstrom());
    if (row < std::ssize(fsc) && fsc[row] >= 0.143) maps.fsc[shell] = static_cast<float>(fsc[row]);
  }
  return maps;
}

class CtfRefinement {
 public:
  CtfRefinement(PosedParticles& job, const CtfChoices& choices, std::vector<float> fsc)
      : job_(job), choices_(choices), fsc_(std::move(fsc)) {}

  void run() {
    if (choices_.defocus.is_on) fit_ctfs();
    if (choices_.b_factors.is_on) fit_b_factors();
    // These all see the optics table as it came.
    const std::vector<model::FittedOptics> old = model::fitted_optics(job_.set);
    std::vector<model::FittedOptics> groups = old;
    const bool has_zernikes = choices_.odd_degree >= 3;
    fit_groups(choices_.tilt, has_zernikes ? GroupFit::Kind::kOdd : GroupFit::Kind::kTilt,
               choices_.odd_degree, groups);
    fit_groups(choices_.even, GroupFit::Kind::kEven, choices_.even_degree, groups);
    fit_groups(choices_.magnification, GroupFit::Kind::kMagnification, 1, groups);
    if (choices_.magnification.is_on && !choices_.keeps_astigmatism) {
      maximization::keep_ctfs(job_.set, old, groups);
      model::store_defoci(job_.set);
    }
    model::store_optics(job_.set, groups);
    if (choices_.tilt.is_on || choices_.magnification.is_on) log_optics_groups(job_.set);
  }

 private:
  [[nodiscard]] std::vector<float> weights_for(const CtfChoices::Fit& fit) const {
    std::vector<float> weights = fsc_;
    for (int shell = 0;
         shell < std::ssize(weights) && shell * fit.coarsest_angstrom < job_.set.box_angstrom();
         ++shell)
      weights[shell] = 0;
    if (std::ranges::max(weights) > 0) return weights;
    throw Error(fmt::format("{}: no shell finer than {:g} A has an FSC over 0.143.",
                            choices_.postprocess_path, fit.coarsest_angstrom),
                "refine the map further before its CTFs.");
  }

  maximization::Evidence measure(expectation::OpticsSettings settings,
                                 bool against_other_half = false) {
    const int shells = model::Patches(fsc_).radius() + 1;
    PassPlan plan = job_.plan_pass(Halves::kHalfSets, shells);
    plan.optics = std::move(settings);
    plan.swaps_references = against_other_half;
    maximization::Evidence evidence;
    for (const HalfOutcome& half :
         pass_at_given_poses(job_.workers, job_.nodes, job_.tasks_for(plan)))
      evidence.add(half.evidence);
    std::ranges::sort(evidence.fits.ctfs, {}, &model::CtfEvidence::particle);
    evidence.optics_totals.resize(job_.set.optics.size() * model::Patches::kCount);
    return evidence;
  }

  void climb(const CtfChoices::Fit& fit, const maximization::Owners& owners) {
    // A few Angstrom of defocus at 3 A.
    constexpr double kSettled = 0.02;
    constexpr int kMostPasses = 12;
    maximization::share_terms(job_.set, owners);
    for (int pass = 0; pass < std::min(kMostPasses, choices_.most_steps); ++pass) {
      const maximization::Evidence evidence =
          measure({.shell_weights = weights_for(fit),
                   .moves_defocus = owners[model::CtfEvidence::kDefocus] == Owner::kParticle,
                   .scan_angstrom = pass == 0 ? choices_.scan_angstrom : 0});
      const double step = maximization::step_ctfs(job_.set, evidence.fits.ctfs, owners);
      log_line(" Pass {} changed the CTFs by {:.3f} radians", pass + 1, step);
      if (step < kSettled) break;
    }
  }

  void fit_ctfs() {
    const auto owner = [&](int letter) { return static_cast<Owner>(choices_.mode[letter]); };
    climb(choices_.defocus, {owner(0), owner(1), owner(2), owner(2), owner(4), owner(4)});
    model::store_defoci(job_.set, owner(0) != Owner::kNobody, owner(4) != Owner::kNobody);
  }

  void fit_b_factors() {
    maximization::Owners owners;
    owners.fill(Owner::kNobody);
    owners[model::CtfEvidence::kBFactor] = owners[model::CtfEvidence::kScale] =
        choices_.shares_b_factors ? Owner::kMicrograph : Owner::kParticle;
    climb(choices_.b_factors, owners);
    for (model::Particle& own : job_.set.particles) {
      // RELION stores them so, and never negative.
      own.defocus.b_factor =
          std::clamp(own.defocus.b_factor, choices_.least_b_factor, choices_.most_b_factor) -
          choices_.least_b_factor;
      own.defocus.scale = std::max(own.defocus.scale, choices_.least_scale);
    }
    model::store_defoci(job_.set, false, true);
  }

  void fit_groups(const CtfChoices::Fit& choice, GroupFit::Kind kind, int degree,
                  std::vector<model::FittedOptics>& groups) {
    if (!choice.is_on) return;
    // A map agrees with the aberrations of its own particles, whatever those are.
    const std::pair wanted{weights_for(choice), kind != GroupFit::Kind::kMagnification};
    if (std::exchange(measured_, wanted) != wanted)
      totals_ = measure({.shell_weights = wanted.first}, wanted.second).optics_totals;
    const model::Patches patches(wanted.first);
    for (int group = 0; group < std::ssize(groups); ++group) {
      const GroupFit fit(kind, degree, patches, job_.set, group);
      fit.apply(fit.solve(std::span(totals_).subspan(Index{group} * model::Patches::kCount,
                                                     model::Patches::kCount)),
                groups[group], kind != GroupFit::Kind::kTilt);
    }
  }

  PosedParticles& job_;
  const CtfChoices& choices_;
  std::vector<float> fsc_;
  std::pair<std::vector<float>, bool> measured_;  ///< What `totals_` were measured with.
  std::vector<model::Moments> totals_;
};

void warn_of_small_groups(const model::ParticleSet& set) {
  constexpr Index kFewParticles = 50;
  std::vector<Index> counts(set.optics.size());
  for (const model::Particle& own : set.particles) ++counts[own.optics_group];
  for (std::size_t g = 0; g < counts.size(); ++g) {
    if (counts[g] == 0 || counts[g] >= kFewParticles) continue;
    warn(
        "optics group {} has only {} particles, so its aberrations will be mostly noise. Merge it "
        "with another, or use refine --refine_optics, which tests each fit.",
        g + 1, counts[g]);
  }
}

}  // namespace

void run_ctf_refinement(comm::Transport& transport, Settings settings, const CtfChoices& choices) {
  const std::string path = settings.files.output_root + "particles_ctf_refine.star";
  settings.images.use_ctf = settings.control.split_halves = true;
  settings.optics.fits = "all";
  model::ParticleSet set =
      PosedParticles::read(settings, {.split_optics = settings.optics.split_by});
  if (!set.has_given_halves) {
    throw Error(
        fmt::format("{} has no half sets in rlnRandomSubset.", settings.files.particles_path),
        "give the _data.star of the refinement that made the half maps.");
  }
  for (std::size_t g = 0; g < set.optics.size(); ++g) {
    if (set.optics[g].has_plain_ctf()) continue;
    throw Error(fmt::format("the images of optics group {} are premultiplied or corrected for "
                            "their CTF, so it cannot be fitted.",
                            g + 1),
                "extract the particles again without that.");
  }
  if (choices.tilt.is_on || choices.even.is_on || choices.magnification.is_on)
    warn_of_small_groups(set);
  io::warn_of_replacing(path);
  HalfMaps maps = read_half_maps(choices, set);
  const JobShape shape = shape_of(settings, set, transport.size() - 1);
  PosedParticles job(transport, std::move(settings), std::move(set), shape);
  transport.set_phase("the CTF refinement");
  share_maps(job.workers, std::exchange(maps.models, {}), job.nodes.map);
  CtfRefinement(job, choices, std::move(maps.fsc)).run();

  io::FileSet files;
  job.set.particle_table.erase(model::kInputDefocusLabel);
  model::write_tables(files, path, job.set);
  files.publish();
  log_line(" Wrote {}", path);
}

}  // namespace verglas::refine
