#pragma once

#include "solvers/descent/l1_block.h"
#include "solvers/descent/l1_model.h"
#include "solvers/descent/task.h"

namespace lgpu::descent {

// After a warm start, the subgradient's goal is instead the share `gap` of the penalty's own gradient.
struct L1Options {
  double subgradient = 0;  // the least subgradient's 1-norm must fall to this share of that at w = 0,
  double gap = 0;          // and the duality gap to this share of the objective
};

// What a problem takes over from earlier ones.
struct L1Start {
  std::span<const double> weights;  // by packed column; empty for w = 0
  ColumnScreen& screen;
  double violation_goal = 0;  // for that 1-norm, if these weights are of an earlier try at this problem
};

// Minimises |w|_1 + ridge |w|^2 / 2 + sum of cost * loss, for the logistic or the squared hinge loss.
Solution solve_l1(const L1Matrix& x, const L1Block& block, const Task& task, const L1Options& options,
                  const L1Start& start);

}  // namespace lgpu::descent
