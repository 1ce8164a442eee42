#pragma once

#include <memory>

#include "src/refine/master/recipes/recipe.hpp"
#include "verglas/refine/run.hpp"

namespace verglas::refine {

/// The parts of a molecule that an iteration takes in turn, with a pass for each. Between `enter`
/// and `leave`, the run's poses and models are those of that part alone, so that all the rest of an
/// iteration is as for a whole molecule. This base class stands for a whole one.
class Parts {
 public:
  Parts() = default;
  virtual ~Parts() = default;
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  /// Adds the files that a job writes once.
  virtual void describe(const std::string& /*root*/, io::FileSet& /*files*/) const {}
  /// Before the schedule moves on.
  virtual void review(Run& /*run*/) {}
  /// Gives those that this iteration takes.
  virtual std::vector<Part> begin_iteration(Run& /*run*/) { return {Part{}}; }
  virtual void enter(Run& /*run*/, IterationPlan& /*plan*/) {}
  virtual void leave(Run& /*run*/, Part /*part*/) {}
  virtual void end_iteration(Run& /*run*/) {}
  /// The one that the report's FSC is for.
  [[nodiscard]] virtual Part first() const { return {}; }
};

/// Reads their masks, and throws Error for a bad one.
std::unique_ptr<Parts> parts_of(const Run& run);

std::unique_ptr<Parts> make_bodies(const Run& run);
std::unique_ptr<Parts> make_focus(const Run& run);

/// Those of the run, on its grid. Throws Error unless they are as many as its models have.
std::vector<model::Body> bodies_of(const Run& run);

/// Has the search take the masked maps about the part's centre, and subtract `backgrounds(model)`.
void plan_subtraction(IterationPlan& plan,
                      std::function<std::vector<Volume>(int model)> backgrounds);

}  // namespace verglas::refine
