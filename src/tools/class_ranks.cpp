// Images of one view of one molecule agree in detail, and junk agrees only in outline. So a class
// is ranked by the information that it holds beyond its outline.

#include <algorithm>

#include "verglas/io/mrc.hpp"
#include "verglas/io/star_file.hpp"
#include "verglas/tools/select.hpp"

namespace verglas::tools {

std::vector<RankedClass> rank_classes(const std::string& model_path) {
  constexpr std::size_t kFirstShellOfDetail = 6;
  const io::StarFile file = io::read_star(model_path);
  const io::StarTable& table = file.require("model_classes");
  std::vector<RankedClass> classes;
  double best = 1e-30;
  for (int c = 0; c < table.rows(); ++c) {
    const double share = table.real("rlnClassDistribution", c);
    if (share <= 0) continue;
    const std::vector ssnr =
        file.require("model_class_" + std::to_string(c + 1)).reals("rlnSsnrMap");
    double information = 0;
    for (std::size_t shell = kFirstShellOfDetail; shell < ssnr.size(); ++shell)
      information += std::log1p(std::max(0.0, ssnr[shell]));
    best = std::max(best, information);
    classes.push_back({c + 1, information, share, table.real("rlnEstimatedResolution", c),
                       io::read_volume(table.text("rlnReferenceImage", c))});
  }
  for (RankedClass& own : classes) own.score /= best;
  std::ranges::stable_sort(classes, std::greater(), &RankedClass::score);
  return classes;
}

}  // namespace verglas::tools
