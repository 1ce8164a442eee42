#include "run_record.hpp"

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "src/refine/optics_choices.hpp"
#include "verglas/base/log.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/version.hpp"
#include "verglas/io/file.hpp"
#include "verglas/io/file_set.hpp"
#include "verglas/refine/setting_table.hpp"
#include "verglas/report/report.hpp"

namespace verglas::refine {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

Json memory_of(const memory::PoolStatistics& pool) {
  return {{"capacity_bytes", pool.capacity_bytes},
          {"peak_bytes", pool.peak_bytes},
          {"compactions", pool.compactions},
          {"bytes_moved", pool.bytes_moved}};
}

/// Those that bear on the result, and differ from their defaults.
Json settings_of(const Settings& settings) {
  Json given = Json::object();
  for (const Setting& own : all_settings()) {
    if (own.flag.empty() || own.scope == Scope::kEveryStart) continue;
    if (const std::string value = own.get(settings); value != own.get({}))
      given[std::string(own.flag)] = value;
  }
  return given;
}

}  // namespace

void list_recorded_warnings(const std::string& root) {
  if (!std::filesystem::exists(root + "_run.json")) return;
  for (std::string& text : report::recorded_warnings(io::read_file(root + "_run.json")))
    list_warning(std::move(text));
}

void RunRecord::enter(const std::string& phase) {
  const double elapsed = seconds() - charged_seconds_;
  charged_seconds_ += elapsed;
  totals_[phase_] += elapsed;
  if (phase_ != "setup") current_[phase_] += elapsed;
  phase_ = phase;
}

void RunRecord::count(const Dispatcher::Counts& counts) {
  counts_.batches += counts.batches;
  counts_.aborted += counts.aborted;
  counts_.repeated += counts.repeated;
  counts_.largest_batch = std::max(counts_.largest_batch, counts.largest_batch);
}

double RunRecord::end_iteration(const Run& run, std::vector<Usage> usage) {
  enter(phase_);
  usage_ = std::move(usage);
  double total = 0;
  for (const auto& [phase, time] : current_) total += time;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  iterations_.push_back({run.schedule.iteration, run.schedule.image_size,
                         run.sampling.healpix_order, run.resolution_angstrom(),
                         std::exchange(current_, {}), now.count() - total,
                         std::exchange(counts_.largest_batch, 0)});
  for (const Usage& own : usage_) {
    iterations_.back().pool_peak_bytes =
        std::max(iterations_.back().pool_peak_bytes, own.pool.recent_peak_bytes);
    for (const std::string& text : own.warnings) list_warning(text);
  }
  return total;
}

std::string RunRecord::write(const Run& run) const {
  memory::PoolStatistics fullest;
  Index launches = 0;
  Index waits = 0;
  Json workers = Json::array();
  for (std::size_t i = 0; i < usage_.size(); ++i) {
    if (usage_[i].pool.peak_bytes > fullest.peak_bytes) fullest = usage_[i].pool;
    launches += usage_[i].kernel_launches;
    waits += usage_[i].host_waits;
    const Traffic& traffic = usage_[i].traffic;
    workers.push_back({{"device", devices_[i].description},
                       {"host", devices_[i].host},
                       {"images_read", traffic.images_read},
                       {"image_bytes_fetched", traffic.image_bytes_fetched},
                       {"map_bytes_sent", traffic.map_bytes_sent},
                       {"sum_bytes_sent", traffic.sum_bytes_sent},
                       {"kernel_launches", usage_[i].kernel_launches},
                       {"host_peak_bytes", usage_[i].host_peak_bytes},
                       {"memory", memory_of(usage_[i].pool)}});
  }
  Json iterations = Json::array();
  for (const Iteration& iteration : iterations_) {
    iterations.push_back({{"iteration", iteration.number},
                          {"image_size", iteration.image_size},
                          {"healpix_order", iteration.healpix_order},
                          {"resolution_angstrom", iteration.resolution_angstrom},
                          {"began_unix_seconds", iteration.began_unix_seconds},
                          {"batch_particles", iteration.batch_particles},
                          {"pool_peak_bytes", iteration.pool_peak_bytes},
                          {"phase_seconds", iteration.phases}});
  }
  const Json record{
      {"format_version", kFormatVersion},
      {"verglas_version", kVersion},
      {"job", kind_of_job(run.settings, run.sampling.planar)},
      {"warnings", listed_warnings()},
      {"settings", settings_of(run.settings)},
      {"ewald_curvature", run.sampling.is_local() ? curvature_of(run.settings.optics) : 0},
      {"device", device::name_of(run.settings.resources.device)},
      {"threads", run.settings.resources.threads},
      {"search", run.settings.sampling.exhaustive_search ? "exhaustive" : "fast"},
      {"reproducible", run.settings.control.reproducible},
      {"particles", run.particles.particles.size()},
      {"converged", run.schedule.converged},
      {"resolution_angstrom", run.resolution_angstrom()},
      {"wall_seconds", seconds()},
      {"phase_seconds", totals_},
      {"batches", counts_.batches},
      {"batches_aborted", counts_.aborted},
      {"batches_repeated", counts_.repeated},
      {"kernel_launches", launches},
      {"host_waits", waits},
      {"memory", memory_of(fullest)},
      {"master_host_peak_bytes", peak_resident_bytes()},
      {"workers", workers},
      {"iterations", iterations}};
  std::string text = record.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  io::replace_file(run.settings.files.output_root + "_run.json", {text});
  return text;
}

}  // namespace verglas::refine
