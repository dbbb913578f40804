#include "rescore/sequences.h"

#include <fmt/format.h>

#include "rescore/row_lists.h"

namespace lgpu::rescore {
namespace {

bool is_numeral(char c) { return c >= '0' && c <= '9'; }

// The length of the modification or charge at `place`: [16], (Oxidation (M)), +15.99, /2, MSFragger's final
// digit, or its n and c for the ends. Other digits stay, as they tell anonymised peptides apart.
std::size_t annotation_length(std::string_view peptide, std::size_t place) {
  const std::string_view rest = peptide.substr(place);
  const auto is_among = [](char c, std::string_view set) { return set.find(c) != std::string_view::npos; };
  if (is_among(rest.front(), "[({")) {
    std::size_t length = 0;
    for (int depth = 0; length < rest.size() && (length == 0 || depth > 0); ++length)
      depth += is_among(rest[length], "[({") ? 1 : is_among(rest[length], "])}") ? -1 : 0;
    return length;
  }
  if (rest.starts_with("c[") || (place == 0 && rest.starts_with("n["))) return 1;
  // Small letters are modified residues, but for the label in "oxM".
  if (rest.starts_with("ox")) return 2;
  const auto number_end = [&] { return std::min(rest.find_first_not_of("0123456789.", 1), rest.size()); };
  if (is_among(rest.front(), "+-/")) return number_end();
  if (!is_numeral(rest.front()) || (place > 0 && is_numeral(peptide[place - 1]))) return 0;
  const std::string_view number = rest.substr(0, number_end());
  return rest.size() == 1 || is_among('.', number) ? number.size() : 0;
}

std::uint32_t sequence_hash(std::string_view peptide) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (std::size_t place = 0; place < peptide.size(); ++place) {
    char residue = peptide[place];
    if (residue < 'A' || residue > 'Z') {
      if (const std::size_t length = annotation_length(peptide, place); length > 0) {
        place += length - 1;
        continue;
      }
      const bool is_small_letter = residue >= 'a' && residue <= 'z';
      if (!is_small_letter && !is_numeral(residue)) continue;
      residue -= is_small_letter ? 'a' - 'A' : 0;
    }
    // No spectrum tells isoleucine from leucine.
    hash = (hash ^ static_cast<unsigned char>(residue == 'I' ? 'L' : residue)) * 0x100000001b3;
  }
  return static_cast<std::uint32_t>(hash ^ hash >> 32);
}

// A decoy whose sequence most decoys have, as no real one does; else null.
const Psm* placeholder(const PsmTable& table, const Sequences& sequences, int threads) {
  constexpr std::size_t kEnoughDecoys = 20;
  std::size_t candidate = 0, lead = 0;  // Boyer and Moore's majority vote
  for (const std::uint32_t row :
       select_rows(table.size(), threads, [&](std::size_t i) { return !table.psms[i].is_target; })) {
    if (lead == 0) candidate = row;
    lead += sequences[row] == sequences[candidate] ? 1 : -1;
  }
  if (lead == 0) return nullptr;
  const std::size_t holders =
      select_rows(table.size(), threads, [&](std::size_t row) {
        return both(!table.psms[row].is_target, sequences[row] == sequences[candidate]);
      }).size();
  return holders >= kEnoughDecoys && 2 * holders > table.decoys() ? &table.psms[candidate] : nullptr;
}

}  // namespace

Sequences hash_sequences(const PsmTable& table, int threads, Observer& observer) {
  Sequences sequences(table.size());
  for_each_row(table.size(), threads, [&](std::size_t row) {
    sequences[row] = sequence_hash(without_flanks(table.psms[row].text().peptide));
  });
  if (const Psm* psm = placeholder(table, sequences, threads)) {
    observer.warn(fmt::format(
        "most decoys have the peptide {}, so the peptides are taken for placeholders, and only spectra are "
        "kept apart in training",
        quote(psm->text().peptide)));
    std::iota(sequences.begin(), sequences.end(), 0);
  }
  return sequences;
}

}  // namespace lgpu::rescore
