#pragma once

// A simulated database search of known truth, with one match for each spectrum.

#include <cstddef>

#include "rescore/psm_table.h"

namespace lgpu::kit {

inline constexpr std::size_t kMatchFeatures = 20;

// A wrong match is a target or a decoy by the toss of a coin.
bool is_right_match(std::size_t row);
rescore::PsmTable draw_matches(std::size_t rows, int threads);

}  // namespace lgpu::kit
