#pragma once

#include "verglas/base/volume.hpp"
#include "verglas/fourier/masked_fsc.hpp"
#include "verglas/io/star_table.hpp"

namespace verglas::tools {

inline void put_curve(io::StarTable& table, const char* label, const Spectrum& curve) {
  table.put_column(label, std::ssize(curve), [&](Index s) { return curve[s]; });
}

/// A row for each shell of that map, with its index and resolution.
inline io::StarTable table_of_shells(std::string name, const Volume& map) {
  io::StarTable table{std::move(name)};
  const Index shells = map.box / 2 + 1;
  const auto frequency = [&](Index s) {
    return static_cast<double>(s) / (map.box * map.pixel_angstrom);
  };
  table.put_column("rlnSpectralIndex", shells, [](Index s) { return s; });
  table.put_column("rlnResolution", shells, frequency);
  table.put_column("rlnAngstromResolution", shells,
                   [&](Index s) { return s > 0 ? 1 / frequency(s) : 999; });
  return table;
}

inline void put_masked_curves(io::StarTable& table, const fourier::MaskedFsc& fsc,
                              const Spectrum& unmasked) {
  put_curve(table, "rlnFourierShellCorrelationCorrected", fsc.corrected);
  put_curve(table, "rlnFourierShellCorrelationUnmaskedMaps", unmasked);
  put_curve(table, "rlnFourierShellCorrelationMaskedMaps", fsc.masked);
  put_curve(table, "rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps", fsc.randomised);
}

}  // namespace verglas::tools
