#pragma once

#include "verglas/io/output_files.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {

/// The files that an `_optimiser.star` points to.
struct CheckpointFiles {
  std::string particles;
  std::string sampling;
  std::vector<std::string> models;
  std::string moments{};     ///< If there has been a gradient step.
  std::string rest{};        ///< Of a focused run.
  bool is_foreign = false;   ///< RELION wrote them.
  io::MovedFolder folder{};  ///< Already applied to the paths above.
};

/// RELION's block, a versioned block with what RELION does not store, and the checksums of
/// `written`.
std::vector<io::StarTable> format_optimiser(const Run& run, const CheckpointFiles& files,
                                            const io::FileSet& written);

/// What an `_optimiser.star` says of its origin and its files.
struct CheckpointRecord {
  std::string path;
  bool is_readable = false;
  bool is_sealed = false;
  std::string inputs_checksum{};  ///< Empty if RELION wrote it.
  std::string job_checksum{};
  std::vector<std::pair<std::string, std::string>> checksums{};  ///< By path.

  [[nodiscard]] bool is_foreign() const { return is_readable && inputs_checksum.empty(); }

  /// Those that are edited, damaged or missing. Nothing reads the pictures of the angles, so they
  /// do not count.
  [[nodiscard]] std::vector<std::string> find_changed_files() const;
};

CheckpointRecord inspect_checkpoint(const std::string& path);

/// Fills the run's settings and schedule, apart from what is measured in shells.
CheckpointFiles parse_optimiser(const io::StarFile& file, Run& run);

/// Throws Unsupported for a run of RELION's that uses what Verglas does not have.
void refuse_unsupported_run(const io::StarFile& file);

}  // namespace verglas::refine
