#pragma once

// Which proteins of a FASTA file no peptide could tell apart.

#include <string>
#include <string_view>
#include <vector>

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

// Entries whose names start with `decoy_prefix` are left out. Throws FileError.
std::vector<DigestedProtein> digest_fasta(const std::string& path, const Enzyme& enzyme,
                                          std::string_view decoy_prefix, int threads);

}  // namespace lgpu::rescore
