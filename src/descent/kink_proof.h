#pragma once

// The proof of optim/block_proof.h for the losses with a kink, with the dual variables' room in the place of
// the curvature.

#include <span>

#include "descent/dual_state.h"

namespace lgpu::descent {

// Of X'b, relative to |X| |b|.
double product_error(const RowMatrix& x);

// The gap between the state's weights and its dual variables, once those are corrected in the task's block.
// `gradient` is w - X'b, and `of_rows` the rows' share of the gap. Returns infinity, at little cost, if the
// result would plainly exceed `useful`.
double gap_with_block(const DualState& state, std::span<const double> gradient, double of_rows,
                      double useful);

}  // namespace lgpu::descent
