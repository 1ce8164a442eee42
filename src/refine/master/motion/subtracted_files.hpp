#pragma once

// What a subtraction writes. Each of these takes the values of batches, and is then finished.

#include <map>

#include "verglas/io/mrc.hpp"
#include "verglas/model/fit.hpp"
#include "verglas/refine/motion_jobs.hpp"

namespace verglas::refine {

/// A stack for each optics group, and their STAR file. No earlier file is touched before the end.
class SubtractedStacks {
 public:
  /// `poses` are the particles' about a new centre, or empty to keep the old one.
  SubtractedStacks(model::ParticleSet& set, const SubtractionChoices& choices,
                   std::vector<geometry::Pose> poses);

  void take(const model::BatchFit& fit) const;
  /// Leaves the set's tables as they were written.
  void finish();

 private:
  struct Stack {
    io::PendingFile* file;
    int box;
    io::StackWriter writer;
  };
  /// Where a particle goes, and how far it is moved on the way, in pixels.
  struct Place {
    Index image;
    int shift_x = 0;
    int shift_y = 0;
  };

  model::ParticleSet& set_;
  std::string folder_;
  std::vector<geometry::Pose> poses_;
  std::vector<Place> places_;
  io::FileSet files_;
  std::map<int, Stack> stacks_;  ///< By optics group.
};

/// The variance, in one real component, of what is subtracted, and of what is left.
class SubtractedSpectra {
 public:
  SubtractedSpectra(const model::ParticleSet& set, std::string folder);

  void take(const model::BatchFit& fit);
  void finish() const;

 private:
  const model::ParticleSet& set_;
  std::string folder_;
  std::vector<bool> is_counted_;
  Spectrum signal_;
  Spectrum noise_;
};

}  // namespace verglas::refine
