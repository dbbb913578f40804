#pragma once

// Which proteins of a FASTA file no peptide could tell apart.

#include <string>
#include <string_view>
#include <vector>

#include "rescore/decoy_pattern.h"

namespace lgpu::rescore {

// It cuts behind a residue of `after`, unless one of `unless_before` follows, and in front of one of
// `before`.
struct Enzyme {
  std::string_view name, after, unless_before, before;
};

// Throws Error, which lists the names.
const Enzyme& enzyme_named(std::string_view name);

struct DigestedProtein {
  std::string name;
  std::size_t leader = 0;    // the protein with the most peptides among those that have all of this one's
  bool is_fragment = false;  // whether that has more
};

// Decoys are left out. Throws FileError.
std::vector<DigestedProtein> digest_fasta(const std::string& path, const Enzyme& enzyme,
                                          const DecoyPattern& decoys, int threads);

}  // namespace lgpu::rescore
