#include "verglas/tools/simulate.hpp"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <numeric>

#include "image_maker.hpp"
#include "segments.hpp"
#include "subtomograms.hpp"
#include "verglas/base/log.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::tools {
namespace {

using model::Particle;

constexpr int kPerMicrograph = 100;
constexpr double kPhantomBoxAngstrom = 200;
constexpr double kReferenceShell = 8;
const model::OpticsGroup kOptics{};
constexpr Index kMicrographDraws = 1;
constexpr Index kPoseDraws = 2;
constexpr Index kNoiseDraws = 3;

bool is_helix(const Simulation& simulation) { return simulation.screw.rise_angstrom > 0; }

Volume true_map(const Simulation& simulation) {
  if (simulation.map_path.empty()) {
    if (simulation.box % 2 != 0) {
      throw Error(fmt::format("--box {} is odd.", simulation.box), "give an even box.");
    }
    const double pixel = simulation.pixel_angstrom > 0 ? simulation.pixel_angstrom
                                                       : kPhantomBoxAngstrom / simulation.box;
    const geometry::PointGroup symmetry(simulation.symmetry);
    return is_helix(simulation)
               ? make_helical_phantom(simulation.box, pixel, symmetry, simulation.screw)
               : make_phantom(simulation.box, pixel, symmetry);
  }
  Volume map = io::read_volume(simulation.map_path);
  if (simulation.pixel_angstrom > 0) map.pixel_angstrom = simulation.pixel_angstrom;
  if (map.pixel_angstrom <= 0) {
    throw Error(fmt::format("{} has no pixel size in its header.", simulation.map_path),
                "give it with --angpix.");
  }
  return map;
}

Particle draw_particle(const Simulation& simulation, int row, double pixel_angstrom) {
  Particle particle;
  particle.location = {row / kPerMicrograph, row % kPerMicrograph};
  particle.half = row % 2;
  particle.class_index = 0;
  Random micrograph{simulation.seed, kMicrographDraws, particle.location.stack};
  Random own{simulation.seed, kPoseDraws, row};
  const double defocus = micrograph.uniform(8000, 22000) + 150 * own.normal();
  const double astigmatism = micrograph.uniform(0, 400);
  particle.defocus = {defocus + astigmatism, defocus - astigmatism, micrograph.uniform(-90, 90)};
  const double sigma = simulation.shift_sigma_pixels * pixel_angstrom;
  particle.pose = {{own.uniform(-180, 180), geometry::degrees(std::acos(own.uniform(-1, 1))),
                    own.uniform(-180, 180)},
                   sigma * own.normal(),
                   sigma * own.normal()};
  if (is_helix(simulation)) Segment(simulation, row, pixel_angstrom).place(particle);
  if (simulation.tilts > 0) make_subtomogram(simulation, row, pixel_angstrom, particle);
  return particle;
}

std::string stack_name(int stack) { return fmt::format("stacks/mic{:05}.mrcs", stack); }

void write_tables(const Simulation& simulation, const std::vector<Particle>& particles,
                  const Volume& map) {
  const std::string& folder = simulation.folder;
  io::StarTable optics{"optics"};
  optics.put_value("rlnOpticsGroupName", "opticsGroup1");
  optics.put_value("rlnOpticsGroup", 1);
  optics.put_value("rlnVoltage", kOptics.voltage_kv);
  optics.put_value("rlnSphericalAberration", kOptics.spherical_aberration_mm);
  optics.put_value("rlnAmplitudeContrast", kOptics.amplitude_contrast);
  optics.put_value("rlnImagePixelSize", map.pixel_angstrom);
  optics.put_value("rlnImageSize", map.box);
  optics.put_value("rlnImageDimensionality", 2);
  if (simulation.tilts > 0) return write_subtomogram_tables(simulation, particles, optics);
  io::StarTable table{"particles"};
  const auto put = column_writer(table, particles);
  put("rlnImageName", [](const Particle& p) {
    return fmt::format("{:06}@{}", p.location.image + 1, stack_name(p.location.stack));
  });
  put("rlnMicrographName",
      [](const Particle& p) { return fmt::format("mic{:07}.mrc", p.location.stack); });
  put("rlnOpticsGroup", [](const Particle& /*p*/) { return 1; });
  put("rlnDefocusU", [](const Particle& p) { return p.defocus.u_angstrom; });
  put("rlnDefocusV", [](const Particle& p) { return p.defocus.v_angstrom; });
  put("rlnDefocusAngle", [](const Particle& p) { return p.defocus.angle_degrees; });
  put("rlnRandomSubset", [](const Particle& p) { return p.half + 1; });
  if (is_helix(simulation)) Segment::put_columns(simulation, map.pixel_angstrom, table);
  io::write_star(folder + "/particles.star", {optics, table});
  model::put_poses(table, particles);
  io::write_star(folder + "/truth.star", {optics, table});
}

/// The gain that gives the signal its share of the variance, judged on the first few particles.
double signal_gain(ImageMaker& maker, const std::vector<Particle>& particles, const Volume& map,
                   const Simulation& simulation) {
  const Index count = std::min<Index>(32, std::ssize(particles));
  std::vector<float> image(Index{map.box} * map.box);
  double power = 0;
  for (Index i = 0; i < count; ++i) {
    maker.make(kOptics, particles[i * std::ssize(particles) / count], 1, 0, Random{}, image);
    power += std::inner_product(image.begin(), image.end(), image.begin(), 0.0);
  }
  if (power <= 0) {
    throw Error(fmt::format("{} is 0 everywhere.", simulation.map_path),
                "give a map of a particle.");
  }
  return std::sqrt(simulation.snr * static_cast<double>(count * std::ssize(image)) / power);
}

/// Gives the gain of the signal against noise of deviation 1.
double write_stacks(const Simulation& simulation, const std::vector<Particle>& particles,
                    const Volume& map) {
  const auto cpu = device::open_device(device::Kind::kCpu);
  const auto stream = cpu->runtime().make_stream(simulation.threads);
  const kernels::FourierGrid grid{map.box / 2, 2};
  memory::Pool pool(cpu->runtime(), 16 * grid.voxels() + device::volume_fft_bytes(map.box, grid));
  const memory::Lease voxels =
      device::transform_references({*cpu, pool, *stream}, {map}, grid).buffer.lease(*stream);
  const kernels::References transform{voxels.view<kernels::Complex>(), grid};
  ImageMaker first_maker(transform, map.box, map.pixel_angstrom);
  const double gain = signal_gain(first_maker, particles, map, simulation);

  std::atomic<int> next_stack = 0;
  const auto work = [&] {
    ImageMaker maker(transform, map.box, map.pixel_angstrom);
    const Index area = Index{map.box} * map.box;
    std::vector<float> images;
    for (int stack = next_stack++; stack <= particles.back().location.stack; stack = next_stack++) {
      const Index first = Index{stack} * kPerMicrograph;
      for (Index row = first;
           simulation.tilts > 0 && row < std::min(first + kPerMicrograph, std::ssize(particles));
           ++row)
        write_tilts(simulation, particles[row], row, maker, map, gain);
      if (simulation.tilts > 0) continue;
      images.resize(std::min<Index>(kPerMicrograph, std::ssize(particles) - first) * area);
      for (Index i = 0; i * area < std::ssize(images); ++i) {
        const std::span image = std::span(images).subspan(i * area, area);
        maker.make(kOptics, particles[first + i], gain, is_helix(simulation) ? 0 : 1,
                   {simulation.seed, kNoiseDraws, first + i}, image);
        if (is_helix(simulation))
          Segment(simulation, first + i, map.pixel_angstrom).add_noise(image, map.box);
      }
      io::write_stack(simulation.folder + "/" + stack_name(stack), images, map.box,
                      map.pixel_angstrom,
                      simulation.float16 ? io::MrcPrecision::kFloat16 : io::MrcPrecision::kFloat32);
    }
  };
  std::vector<std::future<void>> threads(simulation.threads);
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();
  return gain;
}

}  // namespace

void simulate(const Simulation& simulation) {
  io::warn_of_replacing(simulation.folder + "/particles.star");
  Volume map = true_map(simulation);
  if (std::error_code failure;
      !std::filesystem::create_directories(simulation.folder + "/stacks", failure) && failure) {
    throw Error(
        fmt::format("--o {}: cannot create the folder: {}.", simulation.folder, failure.message()),
        "choose a place that is writable.");
  }
  std::vector<Particle> particles;
  particles.reserve(simulation.particles);
  for (int row = 0; row < simulation.particles; ++row) {
    particles.push_back(draw_particle(simulation, row, map.pixel_angstrom));
  }
  const double gain = write_stacks(simulation, particles, map);
  // On the grey scale of the images, so that a refinement needs no --firstiter_cc.
  for (float& voxel : map.voxels) voxel *= static_cast<float>(gain);
  const double low_pass = simulation.reference_angstrom > 0
                              ? simulation.reference_angstrom
                              : map.box * map.pixel_angstrom / kReferenceShell;
  io::write_volume(simulation.folder + "/truth.mrc", map);
  io::write_volume(simulation.folder + "/reference.mrc", fourier::low_pass(map, low_pass));
  write_tables(simulation, particles, map);
  log_line("Wrote {} particles to {}: box {} at {:g} A per pixel, with a reference at {:g} A.",
           particles.size(), simulation.folder, map.box, map.pixel_angstrom, low_pass);
}

}  // namespace verglas::tools
