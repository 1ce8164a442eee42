#include "component_stage.hpp"

#include <Eigen/Dense>

namespace verglas::expectation {
namespace {

/// Of a particle's amount of the mean map, about 1. Ice and normalisation make it vary, which would
/// otherwise be the first component.
constexpr double kContrastSigma = 0.2;

/// Sums over particles are rounded to this, so that their order does not matter.
double order_free(double value) { return std::ldexp(std::round(std::ldexp(value, 16)), -16); }

}  // namespace

ComponentStage::ComponentStage(ComponentSettings settings,
                               const device::ReferenceVolumes& references)
    : settings_(settings), references_(references), maps_(references.classes) {
  const DiscTable disc(references.grid.shells);
  pixels_ = std::ssize(disc.pixels);
  for (int shell = 0; shell <= disc.radius; ++shell) {
    for (int i = 0; i < pixels_; ++i) {
      if (disc.pixels[i].shell == shell) shell_pixels_.push_back(i);
    }
    shell_starts_.push_back(static_cast<int>(shell_pixels_.size()));
  }
}

ComponentStage::Arrays ComponentStage::take_arrays(memory::Frame& frame, Index particles) const {
  const Index all = particles * maps_;
  return {.probes = frame.take<kernels::Probe>(particles),
          .slices = frame.zeros<kernels::Complex>(all * pixels_),
          .products = frame.take<float>(all * (maps_ + 1)),
          .gradients = frame.take<kernels::SumPixel>(all * pixels_),
          .noise = frame.take<float>(particles * (references_.grid.shells + 1)),
          .parameters = frame.take<kernels::ImageParameters>(all),
          .poses = frame.take<kernels::WeightedPose>(all),
          .unused_fits = frame.zeros<double>(all * 2 * (references_.grid.shells + 1)),
          .shell_starts = frame.copy_of(shell_starts_),
          .shell_pixels = frame.copy_of(shell_pixels_)};
}

void ComponentStage::infer(const ParticleTask& task, std::span<float> products,
                           model::BatchFit& fit) const {
  using Table = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::Map<Table> table(products.data(), maps_, maps_ + 1);
  const Eigen::MatrixXd overlaps =
      table.leftCols(maps_).cast<double>().eval().selfadjointView<Eigen::Lower>();
  const Eigen::VectorXd beyond_mean = table.col(maps_).cast<double>() - overlaps.col(0);
  Eigen::MatrixXd precision = overlaps + Eigen::MatrixXd::Identity(maps_, maps_);
  precision(0, 0) += 1 / (kContrastSigma * kContrastSigma) - 1;
  Eigen::MatrixXd covariance = precision.llt().solve(Eigen::MatrixXd::Identity(maps_, maps_));
  Eigen::VectorXd amounts = covariance * beyond_mean;
  amounts[0] += 1;
  if (settings_.draws_amounts) {
    covariance.setZero();
    for (int map = 0; map < maps_; ++map)
      amounts[map] = map == 0 || kernels::stir(task.first_image().seed, map) >> 31U == 0 ? 1 : -1;
  }
  table.leftCols(maps_) = (covariance + amounts * amounts.transpose()).cast<float>();
  table.col(maps_) = amounts.cast<float>();

  for (int map = 1; map < maps_; ++map) fit.values.push_back(static_cast<float>(amounts[map]));
  fit.overlaps.resize(Index{maps_ - 1} * (maps_ - 1));
  auto total = fit.overlaps.begin();
  const double mean_power = overlaps(0, 0) + 1e-30;
  // All without what a change of contrast could explain.
  const auto own_overlap = [&](int row, int column) {
    return overlaps(row, column) - overlaps(row, 0) * overlaps(column, 0) / mean_power;
  };
  for (int map = 1; map < maps_; ++map) {
    const double cross = beyond_mean[map] - overlaps(map, 0) * beyond_mean[0] / mean_power;
    fit.values.push_back(
        static_cast<float>(cross / std::sqrt(std::max(own_overlap(map, map), 1e-20))));
    for (int other = 1; other < maps_; ++other) *total++ += order_free(own_overlap(map, other));
  }
}

model::BatchFit ComponentStage::run(const device::Context& context, const PreparedImages& images,
                                    std::span<const ParticleTask> tasks,
                                    std::span<const kernels::WeightedPose> poses,
                                    const InsertStage& insert, const Arrays& arrays,
                                    View<std::byte> slab_room) const {
  std::vector<kernels::Probe> probes;
  std::vector<kernels::ImageParameters> parameters;
  std::vector<kernels::WeightedPose> inserted;
  for (kernels::WeightedPose pose : poses) {
    const ParticleTask& task = tasks[pose.particle];
    probes.push_back({pose.particle, 0, kernels::PoseList{}.rotation(pose), {0, 0}});
    for (pose.class_index = 0; pose.class_index < maps_; ++pose.class_index) {
      pose.particle = static_cast<int>(parameters.size());
      parameters.push_back(task.first_image());
      if (settings_.inserts && !is_held_out(task)) inserted.push_back(pose);
    }
  }
  memory::upload(context.stream, arrays.probes, probes);
  device::sweep(context, references_, slab_room, [&](const kernels::References& part) {
    context.launch(kernels::ExtractSlices{.references = part,
                                          .disc = images.disc,
                                          .parameters = images.parameters,
                                          .probes = arrays.probes,
                                          .maps = maps_,
                                          .slices = arrays.slices});
  });
  context.launch(kernels::MeasureOverlaps{.disc = images.disc,
                                          .images = images.weighed,
                                          .slices = arrays.slices,
                                          .maps = maps_,
                                          .overlaps = arrays.products});
  std::vector<float> products = memory::download(context.stream, arrays.products);
  model::BatchFit fit;
  const Index each = Index{maps_} * (maps_ + 1);
  for (Index i = 0; i < std::ssize(tasks); ++i)
    infer(tasks[i], std::span(products).subspan(i * each, each), fit);
  memory::upload(context.stream, arrays.products, products);
  context.launch(kernels::WeighComponents{.disc = images.disc,
                                          .shell_starts = arrays.shell_starts,
                                          .shell_pixels = arrays.shell_pixels,
                                          .images = images.weighed,
                                          .slices = arrays.slices,
                                          .maps = maps_,
                                          .moments = arrays.products,
                                          .gradients = arrays.gradients,
                                          .noise = arrays.noise});
  if (!inserted.empty()) {
    const View<kernels::WeightedPose> list = arrays.poses.slice(0, std::ssize(inserted));
    memory::upload(context.stream, list, inserted);
    memory::upload(context.stream, arrays.parameters, parameters);
    PreparedImages gradients = images;
    gradients.parameters = arrays.parameters;
    gradients.weighed = arrays.gradients;
    insert.run(context, gradients, {list}, slab_room, arrays.unused_fits);
  }

  const std::vector<float> noise = memory::download(context.stream, arrays.noise);
  const int shells = references_.grid.shells + 1;
  for (Index i = 0; i < std::ssize(tasks); ++i) {
    const std::size_t group = tasks[i].first_image().optics_group;
    fit.residuals.resize(std::max(fit.residuals.size(), group + 1), Spectrum(shells));
    for (int s = 0; s < shells; ++s) fit.residuals[group][s] += order_free(noise[i * shells + s]);
  }
  return fit;
}

}  // namespace verglas::expectation
