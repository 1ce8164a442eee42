// A job as its command line gives it, in the groups of settings.def.

#pragma once

#include <string>

#include "verglas/base/view.hpp"
#include "verglas/device/kind.hpp"

namespace verglas::refine {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define GROUP(Type, ...) struct Type {
#define SETTING(Type, member, initial, ...) Type member = initial;
#define STATE(Type, member, ...) Type member{};
#define FLAG(...)
#define END_GROUP \
  }               \
  ;
#include "verglas/refine/settings.def"

struct Settings {
#define GROUP(Type, member, ...) Type member{};
#define SETTING(...)
#define STATE(...)
#define FLAG(...)
#define END_GROUP
#include "verglas/refine/settings.def"
};
// NOLINTEND(bugprone-macro-parentheses)

inline bool samples_automatically(const ControlSettings& control) {
  return control.auto_refine || control.auto_sampling;
}

inline bool refines_parts(const PartSettings& parts) {
  return !parts.bodies_path.empty() || !parts.focus_path.empty();
}

inline int last_iteration(const ControlSettings& control) {
  return control.auto_refine ? control.auto_iteration_limit : control.iterations;
}

/// The reference may be on any grey scale, so this iteration's map only serves to start the next.
inline bool finds_grey_scale(const FileSettings& files, int iteration) {
  return files.correlate_first && iteration == 1;
}

inline bool takes_gradient_step(const Settings& settings, int iteration) {
  return settings.gradient.is_on && iteration > 0 && !finds_grey_scale(settings.files, iteration) &&
         iteration <= settings.control.iterations - settings.gradient.closing_em_iterations;
}

inline bool launches_children(const Resources& resources) {
  return resources.device != device::Kind::kCpu && resources.dispatch == device::Dispatch::kChild;
}

}  // namespace verglas::refine
