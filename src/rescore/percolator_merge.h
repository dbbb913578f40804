#pragma once

#include <span>

#include "rescore/cross_validation.h"

namespace lgpu::rescore {

// Judges the folds of one split against their starts, and merges them, as Percolator does.
Learned merge_as_percolator(const PsmTable& table, std::span<const Fold> folds,
                            const LearningOptions& options, int threads, Observer& observer);

}  // namespace lgpu::rescore
