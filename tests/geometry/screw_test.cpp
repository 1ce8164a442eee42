#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/model/screw_search.hpp"

namespace verglas::model {
namespace {

Volume white_noise(int box, Random& random) {
  Volume map = Volume::zeros(box, 2);
  for (float& voxel : map.voxels) voxel = static_cast<float>(random.uniform(-1, 1));
  return map;
}

TEST(Screws, EachVoxelBecomesTheMeanOfItsCentralCopies) {
  Random random{1};
  for (int trial = 0; trial < 12; ++trial) {
    const Volume map = white_noise(24, random);
    const geometry::Screw screw{random.uniform(-180, 180), random.uniform(0.7, 14)};
    const Tube tube{0, random.uniform(10, 60), random.uniform(0.3, 1), 2};
    const double radius = std::min(10.0, tube.outer_angstrom / 4 + 2);
    const double reach = std::min(10.0, 12 * tube.central_share);
    double worst = 0;
    impose_symmetry(map, screw, tube).for_each_voxel([&](float voxel, int x, int y, int z) {
      double total = 0;
      int copies = 0;
      for (int step = -70; std::hypot(x, y) <= radius && step <= 70; ++step) {
        const double height = z + step * screw.rise_angstrom / 2;
        if (std::abs(height) > reach) continue;
        const geometry::Direction at = geometry::applied(screw.turn(step), {1.0 * x, 1.0 * y, 0});
        total += fourier::value_at(map, {at.x, at.y, height});
        ++copies;
      }
      worst = std::max(worst, std::abs(voxel - total / std::max(1, copies)));
    });
    EXPECT_LT(worst, 1e-4) << trial;
  }
}

TEST(Screws, ALandscapeHoldsTheScoresOfItsCells) {
  Random random{2};
  const Tube tube{0, 40, 0.5, 2};
  const ScrewScorer scorer(impose_symmetry(white_noise(32, random), {-50, 7}, tube), tube);
  // So narrow that each cell is sampled once, at its middle.
  const ScrewRange range{{-70, 6}, {2, 8.4}};
  const ScrewLandscape found = scorer.survey(range);
  for (int cell = 0; cell < std::ssize(found.scores); cell += 37) {
    const int row = cell / ScrewLandscape::kColumns;
    const geometry::Screw middle{-70 + 0.2 * (cell % ScrewLandscape::kColumns + 0.5),
                                 6 + 0.02 * (row + 0.5)};
    ASSERT_NEAR(found.scores[cell], scorer.score(middle), 1e-4) << cell;
  }
  EXPECT_NEAR(found.candidates.front().screw.twist_degrees, -50, 0.2);
  EXPECT_NEAR(found.candidates.front().screw.rise_angstrom, 7, 0.1);
}

}  // namespace
}  // namespace verglas::model
