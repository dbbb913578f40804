#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "rescore/row_lists.h"

namespace lgpu::rescore {

// Matches, peptides or proteins, from the best score down.
struct Ranking {
  RowList items;
  std::vector<float> scores;
  std::vector<std::uint8_t> is_target;

  // estimate_errors() sets these.
  std::vector<double> q_values;
  std::vector<float> peps;
  double pi0 = 1;           // mix-max: the share of the targets that match nothing
  double added_decoys = 1;  // to those that are counted, for the wrong peptide that may come next

  std::size_t size() const { return items.size(); }
  std::size_t targets() const { return std::count(is_target.begin(), is_target.end(), 1); }
  std::size_t targets_up_to(double q_value) const {
    const auto end = std::upper_bound(q_values.begin(), q_values.end(), q_value);
    return std::count(is_target.begin(), is_target.begin() + (end - q_values.begin()), 1);
  }
};

}  // namespace lgpu::rescore
