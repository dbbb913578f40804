#pragma once

#include <cstddef>
#include <span>

#include "kernel/matrix.h"
#include "kernel/options.h"
#include "linear/score.h"

namespace lgpu::kernel {

// How well the model of the other folds predicts each row. Folds of classes are stratified. Ranks give
// their rows and the labels as for train().
Score cross_validate(std::span<const Row> rows, std::span<const double> labels, std::size_t folds,
                     const Options& options, Resources& resources);

}  // namespace lgpu::kernel
