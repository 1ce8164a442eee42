#pragma once

#include <exception>
#include <span>
#include <string>
#include <vector>

namespace verglas::cli {

using Arguments = std::vector<std::string>;

// Each takes the words after its name, and gives the exit status.
int refine_command(const Arguments& arguments);
int auto_command(const Arguments& arguments);
int select_command(const Arguments& arguments);
int mask_command(const Arguments& arguments);
int align_symmetry_command(const Arguments& arguments);
int simulate_command(const Arguments& arguments);
int compare_command(const Arguments& arguments);
int reconstruct_command(const Arguments& arguments);
int ctf_refine_command(const Arguments& arguments);
int postprocess_command(const Arguments& arguments);
int subtract_command(const Arguments& arguments);
int expand_command(const Arguments& arguments);
int variability_command(const Arguments& arguments);
int flex_analyse_command(const Arguments& arguments);
int helix_search_command(const Arguments& arguments);
int regress_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int doctor_command(const Arguments& arguments);

/// With `has_all` it lists every flag, and otherwise those that most jobs need.
std::string refine_help(bool has_all);
/// The lines of that for some flags.
std::string help_for(std::span<const std::string_view> flags);

/// Lines with the version, the commit, the MPI library, and CUDA's version and architectures.
std::string build_description();

/// For the program under one of RELION's names: if the PATH has RELION's program of that name, this
/// process becomes that, and logs the `reason` unless it is empty. Otherwise it returns.
void hand_over(const std::string& name, char** argv, const std::string& reason);
/// Throws Unsupported for what only relion_ctf_refine can do.
void check_ctf_support(const Arguments& arguments);
/// As `hand_over`, if only RELION can run this refinement or CTF refinement.
void hand_over_if_unsupported(const std::string& name, char** argv, const Arguments& arguments);

/// Prints the problem and its remedy on standard error.
void print_error(const std::exception& failure);

}  // namespace verglas::cli
