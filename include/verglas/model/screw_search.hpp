// The search for a helix's twist and rise.

#pragma once

#include <string>

#include "verglas/model/helical_maps.hpp"

namespace verglas::model {

struct ScrewRange {
  geometry::Screw least;
  geometry::Screw most;
  geometry::Screw steps{};  ///< If given, the first grid is at least so fine.

  /// Whether a twist or rise that was free to move lies at one of its limits.
  [[nodiscard]] bool is_at_limit(const geometry::Screw& screw) const;
};

struct ScoredScrew {
  geometry::Screw screw;
  double score = 0;
};

/// All that a wide search has seen.
struct ScrewLandscape {
  static constexpr int kColumns = 360;
  static constexpr int kRows = 120;

  ScrewRange range;
  std::vector<float> scores;  ///< The best in each cell: [rise][twist].
  /// The best first, and then its rivals. None follows from another, as its multiples do.
  std::vector<ScoredScrew> candidates;
  int fold = 1;  ///< Of the rotational symmetry about the axis that the map seems to have.

  /// What makes the first candidate doubtful, with what to do, in plain text.
  [[nodiscard]] std::vector<std::string> doubts() const;
};

/// How well the central part of a map matches itself under any screw about z. It is worked out
/// once, for all turns and heights, from the power of the map's Bessel orders on each layer line
/// (Klug, Crick and Wyckoff 1958). So a trial costs a few look-ups.
class ScrewScorer {
 public:
  ScrewScorer(const Volume& map, const Tube& tube);

  /// The correlation of all pairs of copies: 1 for a perfect helix, and about 0 by chance. One less
  /// this is the share of the variance that RELION's search minimises.
  [[nodiscard]] double score(const geometry::Screw& screw) const;

  [[nodiscard]] ScoredScrew best_within(const ScrewRange& range) const;

  /// Any twist, and rises from one voxel to a third of the central part.
  [[nodiscard]] ScrewRange widest_range() const;
  [[nodiscard]] ScrewLandscape survey(const ScrewRange& range) const;

 private:
  [[nodiscard]] const float* row_of_table(int row) const;
  /// Calls `visit(steps, height)` for each copy that is compared, and gives their total weight.
  template <typename Visit>
  double for_each_copy(double rise_angstrom, Visit&& visit) const;
  /// The scores of evenly spaced twists at one rise, far sooner than one by one.
  [[nodiscard]] std::vector<float> scores_along(const geometry::Screw& first, double step_degrees,
                                                int count) const;
  /// At any turn, in degrees, and height, in voxels.
  [[nodiscard]] double correlation(double turn, double height) const;
  /// The steps in which no peak near this rise is missed.
  [[nodiscard]] geometry::Screw steps_at(double rise_angstrom) const;
  [[nodiscard]] ScoredScrew climb(ScoredScrew start, const ScrewRange& range, double finest) const;
  [[nodiscard]] bool implies(const geometry::Screw& screw, const geometry::Screw& other,
                             int fold) const;
  [[nodiscard]] ScoredScrew smallest_step(const ScoredScrew& peak, const ScrewRange& range,
                                          int fold) const;
  [[nodiscard]] int find_fold(double score) const;

  double pixel_angstrom_;
  int planes_;
  int columns_;                  ///< Of the table, over a whole turn.
  int rows_;                     ///< Over twice the planes.
  std::vector<float> table_;     ///< The correlation, times the overlap at that height.
  std::vector<double> overlap_;  ///< Of the window with itself, at each whole height.
  double turn_width_ = 0;        ///< Of the peak at the origin, in degrees.
  double height_width_ = 0;      ///< Likewise, in voxels.
};

}  // namespace verglas::model
