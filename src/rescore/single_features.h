#pragma once

// Whether the input has a score of its own that beats the model.

#include <optional>

#include "rescore/error_estimates.h"
#include "rescore/spectra.h"

namespace lgpu::rescore {

struct BetterDirection {
  Weights direction;  // a feature with its sign, or the table's default direction
  std::size_t accepted = 0;
};

// The direction that accepts the most PSMs at `fdr`, counted as those of `model` were, if the model is more
// than 3% short of it. Less is chance, and always taking the larger count would favour lucky errors.
std::optional<BetterDirection> find_better_direction(const PsmTable& table, const Spectra& spectra,
                                                     const Ranking& model, bool compete,
                                                     const ErrorMethod& method, double fdr, int threads);

}  // namespace lgpu::rescore
