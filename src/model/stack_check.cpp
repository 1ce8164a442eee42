#include <fmt/core.h>

#include "particle_tables.hpp"
#include "verglas/io/mrc.hpp"
#include "verglas/model/particle_set.hpp"

namespace verglas::model {

void check_stacks(const ParticleSet& set) {
  std::vector<std::array<int, 3>> sizes(set.stacks.size());
  for (Index row = 0; row < std::ssize(set.particles); ++row) {
    const ImageLocation& location = set.particles[row].location;
    const std::string& path = set.stacks[location.stack];
    auto& [width, height, images] = sizes[location.stack];
    try {
      if (images == 0) {
        const io::MrcReader reader(path);
        sizes[location.stack] = {reader.width(), reader.height(), reader.sections()};
      }
      if (const int box = set.optics[set.particles[row].optics_group].box;
          width != box || height != box) {
        throw Error(fmt::format("{} holds images of {} x {}, but rlnImageSize is {}.", path, width,
                                height, box),
                    "use the STAR file from the extraction that made this stack.");
      }
      if (set.particles[row].subtomogram && (location.image > 0 || images != location.tilts)) {
        throw Error(fmt::format("{} holds {} images, but rlnTomoVisibleFrames has {} visible.",
                                path, images, location.tilts),
                    "use the STAR file from the extraction that made this stack.");
      }
      if (location.image >= images) {
        throw Error(
            fmt::format("rlnImageName asks for image {} of {}, but that stack holds {}.",
                        location.image + 1, path, images),
            "if the particles were extracted again, use the STAR file from that extraction.");
      }
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", set.particle_table.place(row), error.what()), error.hint());
    }
    if (location.image == 0 && !set.has_tilts)
      refuse_subtomogram(set.particle_table, row, sizes[location.stack]);
  }
}

}  // namespace verglas::model
