#include "verglas/model/optics_groups.hpp"

#include <fmt/format.h>

#include <regex>

#include "optics_table.hpp"
#include "verglas/base/error.hpp"

namespace verglas::model {
namespace {

/// RELION needs as many terms in each row, since it takes their order from their number.
void put_terms(io::StarTable& table, const char* label, const std::vector<FittedOptics>& groups,
               std::vector<double> Aberrations::* list) {
  std::size_t count = 0;
  for (const FittedOptics& own : groups) count = std::max(count, (own.aberrations.*list).size());
  io::column_writer(table, groups)(label, [&](const FittedOptics& own) {
    std::vector<double> terms = own.aberrations.*list;
    terms.resize(count);
    return fmt::format("[{:.7g}]", fmt::join(terms, ","));
  });
}

/// Gives the function from a row to what sets its group apart.
std::function<std::string(Index)> key_for(const io::StarTable& table, const std::string& choice) {
  const std::string label = choice.substr(choice.starts_with('_') ? 1 : 0);
  if (label.starts_with("rln") || table.find(label) != nullptr)
    return [&column = table.require(label)](Index row) { return std::string(column[row]); };
  std::regex pattern;
  try {
    pattern = choice;
  } catch (const std::regex_error&) {
    throw Error(fmt::format("--split_optics {}: this is neither a column nor a regular expression.",
                            choice),
                "give a label such as rlnMicrographName, or a pattern such as 'Data_([0-9]+)'.");
  }
  return [&table, choice, pattern, &names = table.require("rlnMicrographName"),
          last = std::string_view(), key = std::string()](Index row) mutable {
    if (row > 0 && names[row] == last) return key;
    last = names[row];
    std::cmatch match;
    if (!std::regex_search(last.begin(), last.end(), match, pattern)) {
      throw Error(fmt::format("{}: the micrograph {} does not match --split_optics {}.",
                              table.place(row), last, choice),
                  "give a pattern that every name has, with brackets around the part that tells "
                  "the groups apart.");
    }
    return key = match.size() > 1
                     ? fmt::format(
                           "{}",
                           fmt::join(std::vector<std::string>(match.begin() + 1, match.end()), "_"))
                     : match.str();
  };
}

}  // namespace

void store_optics(ParticleSet& set, const std::vector<FittedOptics>& groups) {
  const std::vector<FittedOptics> old = fitted_optics(set);
  const auto has_changed = [&](auto&& part) {
    return !std::ranges::equal(old, groups, {}, part, part);
  };
  const auto put = io::column_writer(set.optics_table, groups);
  if (has_changed([](const FittedOptics& own) { return own.aberrations.odd; }))
    put_terms(set.optics_table, "rlnOddZernike", groups, &Aberrations::odd);
  if (has_changed([](const FittedOptics& own) { return own.aberrations.even; }))
    put_terms(set.optics_table, "rlnEvenZernike", groups, &Aberrations::even);
  if (has_changed([](const FittedOptics& own) {
        return std::pair(own.aberrations.tilt_x_mrad, own.aberrations.tilt_y_mrad);
      })) {
    put("rlnBeamTiltX", [](const FittedOptics& own) { return own.aberrations.tilt_x_mrad; });
    put("rlnBeamTiltY", [](const FittedOptics& own) { return own.aberrations.tilt_y_mrad; });
  }
  if (has_changed([](const FittedOptics& own) { return own.magnification; })) {
    for (int i = 0; i < 4; ++i)
      put(kMagnificationLabels[i], [&](const FittedOptics& own) { return own.magnification[i]; });
  }
  read_optics_groups(set, true);
}

void store_defoci(ParticleSet& set, bool with_phase_shifts, bool with_envelopes) {
  const auto put = [&](const char* label, double Defocus::* member) {
    for (Particle& own : set.particles) own.defocus.*member = io::as_stored(own.defocus.*member);
    io::column_writer(set.particle_table, set.particles)(
        label, [&](const Particle& own) { return own.defocus.*member; });
  };
  put("rlnDefocusU", &Defocus::u_angstrom);
  put("rlnDefocusV", &Defocus::v_angstrom);
  put("rlnDefocusAngle", &Defocus::angle_degrees);
  if (with_phase_shifts) put("rlnPhaseShift", &Defocus::phase_shift_degrees);
  if (!with_envelopes) return;
  put("rlnCtfBfactor", &Defocus::b_factor);
  put("rlnCtfScalefactor", &Defocus::scale);
}

std::vector<Index> micrograph_starts(const ParticleSet& set) {
  const io::StarColumn* names = set.particle_table.find("rlnMicrographName");
  std::vector<Index> starts{0};
  for (Index row = 1; row < std::ssize(set.particles); ++row) {
    if (names == nullptr || (*names)[row] != (*names)[row - 1] ||
        set.particles[row].optics_group != set.particles[row - 1].optics_group)
      starts.push_back(row);
  }
  starts.push_back(std::ssize(set.particles));
  return starts;
}

void split_optics_groups(ParticleSet& set, const std::string& column_or_pattern) {
  constexpr Index kMostGroups = 2000;
  io::StarTable& particles = set.particle_table;
  const io::StarColumn& old = particles.require("rlnOpticsGroup");
  const std::function<std::string(Index)> key_of = key_for(particles, column_or_pattern);
  std::map<std::pair<Index, std::string>, Index> numbers;
  std::vector<const Index*> own_numbers;
  for (Index row = 0; row < particles.rows(); ++row) {
    own_numbers.push_back(&numbers[{particles.integer(old, row) - 1, key_of(row)}]);
    if (std::ssize(numbers) <= kMostGroups) continue;
    throw Error(fmt::format("--split_optics {} would make over {} optics groups.",
                            column_or_pattern, kMostGroups),
                "choose what stays the same for all holes at one beam shift.");
  }
  std::vector<Index> parents;
  io::StarColumn names("rlnOpticsGroupName");
  const io::StarColumn* old_names = set.optics_table.find("rlnOpticsGroupName");
  for (auto& [group, number] : numbers) {
    parents.push_back(group.first);
    number = std::ssize(parents);
    names.append(old_names != nullptr
                     ? fmt::format("{}_{}", (*old_names)[group.first], group.second)
                     : fmt::format("opticsGroup{}_{}", group.first + 1, group.second));
  }
  set.optics_table.reorder(parents);
  set.optics_table.put(std::move(names));
  set.optics_table.put_column("rlnOpticsGroup", std::ssize(parents),
                              [](Index row) { return row + 1; });
  io::column_writer(particles, own_numbers)("rlnOpticsGroup",
                                            [](const Index* number) { return *number; });
}

}  // namespace verglas::model
