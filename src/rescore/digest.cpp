#include "rescore/digest.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <functional>

#include "core/text.h"
#include "core/threads.h"
#include "io/decompress.h"
#include "io/line_reader.h"
#include "io/messages.h"

namespace lgpu::rescore {
namespace {

constexpr std::size_t kShortestPeptide = 6, kLongestPeptide = 50, kMissedCleavages = 2;

constexpr std::array<Enzyme, 13> kEnzymes{{{"trypsin", "KR", "P", ""},
                                           {"trypsinp", "KR", "", ""},
                                           {"chymotrypsin", "FWYL", "P", ""},
                                           {"elastase", "LVAG", "P", ""},
                                           {"pepsin", "FLWY", "", "FLWY"},
                                           {"proteinasek", "AEFILTVWY", "", ""},
                                           {"thermolysin", "", "", "AFILMV"},
                                           {"lys-c", "K", "P", ""},
                                           {"lys-n", "", "", "K"},
                                           {"arg-c", "R", "P", ""},
                                           {"asp-n", "", "", "D"},
                                           {"glu-c", "E", "P", ""},
                                           {"no_enzyme", "", "", ""}}};

struct FastaEntry {
  std::string name, sequence;
};

std::vector<FastaEntry> read_fasta(const std::string& path) {
  InputFile file(path, "FASTA");
  LineReader reader(decompressed(file), file.path());
  std::vector<FastaEntry> entries;
  while (const std::optional<std::string_view> next = reader.next()) {
    std::string_view line = trimmed(*next);
    if (line.empty() || line.starts_with(';') || line.starts_with('#')) continue;
    if (line.starts_with('>')) {
      line.remove_prefix(std::min(line.find_first_not_of("> \t"), line.size()));
      entries.push_back({std::string(line.substr(0, line.find_first_of(" \t\r"))), {}});
      continue;
    }
    if (entries.empty()) {
      reader.refuse(
          fmt::format("{}:{}: expected a FASTA header, which starts with >", path, reader.number()));
    }
    for (const unsigned char residue : line) {
      if (std::isalpha(residue) != 0) entries.back().sequence += static_cast<char>(std::toupper(residue));
    }
  }
  if (entries.empty()) throw FileError(path + ": the FASTA file has no proteins");
  return entries;
}

// The sorted hashes of its peptides. Without an enzyme, all stretches of one length stand for them.
std::vector<std::size_t> peptides_of(std::string_view sequence, const Enzyme& enzyme) {
  constexpr std::size_t kStretch = 8;
  const auto has = [](std::string_view residues, char residue) {
    return residues.find(residue) != std::string_view::npos;
  };
  std::vector<std::size_t> cuts{0}, hashes;
  const auto add = [&](std::size_t first, std::size_t length) {
    if (length < kShortestPeptide || length > kLongestPeptide) return;
    hashes.push_back(std::hash<std::string_view>()(sequence.substr(first, length)));
  };
  if (enzyme.after.empty() && enzyme.before.empty()) {
    for (std::size_t first = 0; first + kStretch <= sequence.size(); ++first) add(first, kStretch);
  } else {
    for (std::size_t i = 1; i <= sequence.size(); ++i) {
      const bool cut = i == sequence.size() || has(enzyme.before, sequence[i]) ||
                       (has(enzyme.after, sequence[i - 1]) && !has(enzyme.unless_before, sequence[i]));
      if (!cut) continue;
      for (const std::size_t first : std::span(cuts).last(std::min(cuts.size(), kMissedCleavages + 1)))
        add(first, i - first);
      cuts.push_back(i);
    }
  }
  std::sort(hashes.begin(), hashes.end());
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  return hashes;
}

}  // namespace

const Enzyme& enzyme_named(std::string_view name) {
  std::string names;
  for (const Enzyme& enzyme : kEnzymes) {
    if (enzyme.name == name) return enzyme;
    names += fmt::format("{} {}", names.empty() ? "" : ",", enzyme.name);
  }
  throw Error(fmt::format("unknown enzyme {}. There are{}", quote(name), names));
}

std::vector<DigestedProtein> digest_fasta(const std::string& path, const Enzyme& enzyme,
                                          const DecoyPattern& decoys, int threads) {
  std::vector<FastaEntry> entries = read_fasta(path);
  std::erase_if(entries, [&](const FastaEntry& entry) { return decoys.marks(entry.name); });
  std::vector<std::vector<std::size_t>> peptides(entries.size());
  parallel_for(threads, entries.size(),
               [&](std::size_t p) { peptides[p] = peptides_of(entries[p].sequence, enzyme); });
  using Holder = std::pair<std::size_t, std::size_t>;  // a peptide, and a protein that has it
  std::vector<Holder> holders;
  for (std::size_t p = 0; p < entries.size(); ++p) {
    for (const std::size_t peptide : peptides[p]) holders.emplace_back(peptide, p);
  }
  std::sort(holders.begin(), holders.end());

  std::vector<DigestedProtein> proteins(entries.size());
  parallel_for(threads, entries.size(), [&](std::size_t p) {
    // Whatever has all of its peptides has the rarest of them.
    std::span<const Holder> rarest;
    for (const std::size_t peptide : peptides[p]) {
      const auto first = std::lower_bound(holders.begin(), holders.end(), Holder(peptide, 0));
      const std::span<const Holder> own(first,
                                        std::upper_bound(first, holders.end(), Holder(peptide, SIZE_MAX)));
      if (rarest.empty() || own.size() < rarest.size()) rarest = own;
      if (rarest.size() == 1) break;
    }
    std::size_t leader = p;
    for (const auto& [peptide, other] : rarest) {
      const bool leads =
          std::pair(peptides[other].size(), leader) > std::pair(peptides[leader].size(), other);
      if (leads && std::includes(peptides[other].begin(), peptides[other].end(), peptides[p].begin(),
                                 peptides[p].end())) {
        leader = other;
      }
    }
    proteins[p] = {entries[p].name, leader, peptides[leader].size() > peptides[p].size()};
  });
  return proteins;
}

}  // namespace lgpu::rescore
