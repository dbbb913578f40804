#pragma once

// Trains a model for each fold of each split.

#include <span>

#include "rescore/folds.h"
#include "rescore/learning.h"

namespace lgpu::rescore {

struct Fold {
  LabelledRows held_out;
  Weights start;  // training begins there, unless initial weights are given
  Weights model;
  ScoreScale model_scale;  // by the training set's decoys, so no held-out label touches it
  ScoreScale start_scale;  // likewise; only for Percolator's folds
};

// `on_split` hears the folds of one split after another.
void cross_validate(const PsmTable& table, const Spectra& spectra, const FoldDealer& dealer,
                    std::size_t splits, const LearningOptions& options, const Machine& machine,
                    Observer& observer, FunctionRef<void(std::span<const Fold>)> on_split);

}  // namespace lgpu::rescore
