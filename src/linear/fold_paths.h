#pragma once

// Classifiers for a grid of folds and costs, which the caller scores.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "linear/method.h"

namespace lgpu {

struct FoldGrid {
  std::size_t folds = 1;
  std::span<const std::int32_t> fold_of_row;  // the fold that holds it out, or `folds` if none does
  std::span<const double> costs;
};

// Trains the folds as a batch, cost after cost, each from the solutions before it. A GPU takes a few costs
// at a time. Every model has all classes, with their labels rising. Of two, the larger is the positive one.
//
// `weights` gets the models by fold, cost, output and column. The result is by cost, fold and subproblem,
// and takes the place of warnings that training stopped short. Throws as train() does.
std::vector<Convergence> train_fold_paths(RowSource& rows, std::span<const double> labels,
                                          const TrainOptions& options, const FoldGrid& grid, double* weights,
                                          Observer& observer, PackedCopies* kept);

}  // namespace lgpu
