#pragma once

// The gap of a loss with a kink, between any weights and any feasible dual variables. In heavy columns it is
// the proof of solvers/block_proof.h, with the dual variables' room in the place of the curvature.

#include <span>

#include "core/function_ref.h"
#include "solvers/descent/dual_state.h"

namespace lgpu::descent {

struct Gap {
  double objective = 0;
  double of_rows = 0;  // what would be left if the weights were X'b
  double total = 0;
};

// `sums` are those at the state's weights and dual variables. It sets the gradient, w - X'b.
Gap measure_gap(const DualState& state, RowSums sums, Buffer<double>& gradient);

// Weights and dual variables b of a task that has a block, however the method stores X and b.
struct KinkBlockPoint {
  const Task& task;
  WeightLayout layout;
  std::span<const double> weights, gradient;
  double of_rows;
  double dual_norm;
  double product_error;  // of X'b, relative to |X| |b|
  // Sets `out` to X' room X times the weights that are 0 but in this column, where they are `direction`.
  FunctionRef<void(std::size_t column, std::span<const double> direction, std::span<double> out)> multiply;
};

// Infinity, at little cost, if the result would plainly exceed `useful`.
double gap_with_block(const KinkBlockPoint& point, double useful);

}  // namespace lgpu::descent
