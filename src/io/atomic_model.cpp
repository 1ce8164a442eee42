#include "verglas/io/atomic_model.hpp"

#include <fmt/core.h>

#include <gemmi/c4322.hpp>
#include <gemmi/cif.hpp>
#include <gemmi/fileutil.hpp>
#include <gemmi/gz.hpp>
#include <gemmi/mmcif.hpp>
#include <gemmi/pdb.hpp>

#include "verglas/base/error.hpp"

namespace verglas::io {
namespace {

bool has_ending(const std::string& path, const std::string& ending) {
  return gemmi::giends_with(path, ending);
}

bool names_cif(const std::string& path) {
  return has_ending(path, ".cif") || has_ending(path, ".mmcif");
}

/// Lines that do not bear on the atoms are left empty, since gemmi 0.5 reads past the end of a
/// short SSBOND or LINK line.
std::string atom_lines(const std::string& path) {
  const gemmi::CharArray bytes = gemmi::read_into_buffer(gemmi::MaybeGzipped(path));
  std::string kept;
  for (const std::string& line : gemmi::split_str(std::string(bytes.data(), bytes.size()), '\n')) {
    for (const char* record : {"atom", "hetatm", "model", "ter", "end"}) {
      if (gemmi::istarts_with(line, record)) kept += line;
    }
    kept += '\n';
  }
  return kept;
}

gemmi::Structure read_structure(const std::string& path) {
  try {
    return names_cif(path) ? gemmi::make_structure(gemmi::cif::read(gemmi::MaybeGzipped(path)))
                           : gemmi::read_pdb_string(atom_lines(path), path);
  } catch (const std::exception& failure) {
    throw Error(fmt::format("cannot read the model {}: {}", path, failure.what()),
                "give a whole PDB or mmCIF file, whose name ends in .pdb or .cif.");
  }
}

}  // namespace

bool names_atomic_model(const std::string& path) {
  return names_cif(path) || has_ending(path, ".pdb") || has_ending(path, ".ent");
}

std::vector<Atom> read_atoms(const std::string& path) {
  using Table = gemmi::C4322<double>;
  const gemmi::Structure structure = read_structure(path);
  std::vector<Atom> atoms;
  for (std::size_t c = 0; !structure.models.empty() && c < structure.models.front().chains.size();
       ++c) {
    const gemmi::Chain& chain = structure.models.front().chains[c];
    for (const gemmi::Residue& residue : chain.residues) {
      for (const gemmi::Atom& atom : residue.atoms) {
        if (!std::isfinite(atom.pos.length_sq() + atom.occ + atom.b_iso)) {
          throw Error(
              fmt::format("{}: atom {} has a value that is not a number.", path, atom.serial),
              "correct or remove that atom.");
        }
        const gemmi::El element = Table::has(atom.element) ? atom.element.elem : gemmi::El::C;
        atoms.push_back({{atom.pos.x, atom.pos.y, atom.pos.z},
                         atom.occ * Table::get(element).calculate_sf(0),
                         atom.b_iso,
                         chain.name});
      }
    }
  }
  if (atoms.empty())
    throw Error(fmt::format("{} holds no atoms.", path),
                "give a PDB or mmCIF file with coordinates.");
  return atoms;
}

}  // namespace verglas::io
