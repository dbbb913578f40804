#pragma once

// False discovery rates from the scores of targets and decoys.

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/observer.h"
#include "rescore/row_lists.h"

namespace lgpu::rescore {

// Accepts the longest list, from the best score down, in which (decoys + added_decoys) / targets is below
// `fdr`.
struct FdrRule {
  double fdr = 0;
  std::size_t added_decoys = 0;
  bool or_equal = false;
};

struct Accepted {
  std::size_t targets = 0;
  float above = INFINITY;  // the scores above this
};

// The scores may be in any order. It takes about linear time.
Accepted accept(std::span<const float> targets, std::span<const float> decoys, const FdrRule& rule,
                int threads);

// Matches, peptides or proteins, from the best score down.
struct Ranking {
  RowList items;
  std::vector<float> scores;
  std::vector<std::uint8_t> is_target;

  std::vector<double> q_values;
  std::vector<float> peps;
  double pi0 = 1;  // mix-max: the share of the targets that match nothing

  std::size_t size() const { return items.size(); }
  std::size_t targets() const { return std::count(is_target.begin(), is_target.end(), 1); }
  std::size_t targets_up_to(double q_value) const;
};

struct Entrant {
  float score = 0;
  bool is_target = false;
};

// Sorts the items. Their errors are still to be estimated.
Ranking rank(std::span<const std::uint32_t> items, FunctionRef<Entrant(std::uint32_t item)> entrant,
             int threads);

// Whether so few targets score like the decoys that these cannot stand for wrong matches.
bool decoys_are_given_away(const Ranking& ranking);

// Sets q_values, peps and pi0.
void estimate_errors(Ranking& ranking, bool mix_max, int threads, Observer& observer);

}  // namespace lgpu::rescore
