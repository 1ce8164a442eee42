#pragma once

#include <string>

#include "verglas/refine/run.hpp"

namespace verglas::refine {

/// Stored in each `_optimiser.star`. Every later release reads every earlier version.
inline constexpr int kCheckpointVersion = 1;

/// Adds RELION's files for the run's iteration or, once it has converged and has a single model,
/// its final files. `_optimiser.star` comes last, with the checksums of all others in the set. The
/// run must have been rounded to what the files hold.
void write_checkpoint(Run& run, const geometry::DirectionGrid& grid, io::FileSet& files);

/// Warns if one of its files has been edited, which users of RELION do on purpose.
void warn_of_edits(const std::string& optimiser_path);

/// Throws Unsupported as `read_checkpoint` does, but reads only the one file.
void check_checkpoint_is_supported(const std::string& path);

/// Takes an `_optimiser.star` of Verglas, or of RELION 3.1 or later. The settings have no output
/// root, and default resources.
Run read_checkpoint(const std::string& path);

/// The same, but also the final files of a run that has converged. Its half sets then get models of
/// their own again, from its unfiltered half maps.
Run read_any_checkpoint(const std::string& path);

/// Throws Error for such a run, which cannot go on.
void require_unfinished(const Run& run);

}  // namespace verglas::refine
