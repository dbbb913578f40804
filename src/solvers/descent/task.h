#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "backend/column_block.h"
#include "core/buffer.h"
#include "data/dataset.h"
#include "data/solver.h"
#include "solvers/termination.h"

namespace lgpu::descent {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Example {
  double target = 0;  // +1 or -1, a regression target, or the number of the row's own output
  double cost = 0;    // a row of cost 0 is absent
};

// One objective over the rows of a packed matrix.
struct Task {
  LossKind loss = LossKind::kHinge;
  std::span<const Example> examples;  // one for each row
  std::size_t outputs = 1;            // more than one for Crammer and Singer's loss only
  double insensitivity = 0;
  double ridge = 0;                          // an L1 penalty has this times |w|^2 / 2 added to it
  Precision precision = Precision::kDouble;  // of the packed values
  const ColumnBlock* block = nullptr;        // by packed column, if an L2 penalty has heavy columns

  int most_iterations = 0;
  std::uint64_t seed = 0;
  int threads = 1;
  // Hears often, from any of the threads, how much is done, from 0 to 1. It may throw to cancel.
  std::function<void(double)> on_progress;
};

struct Solution {
  Termination termination = Termination::kConverged;
  int iterations = 0;
  double objective = 0;
  double lower_bound = 0;       // the dual's value, where there is one
  std::size_t support = 0;      // dual variables, or under an L1 penalty weights, that are not 0
  double rho = 0;               // one-class only
  double violation_goal = 0;    // L1 only: see L1Start
  Buffer<double> weights = {};  // by packed column

  double gap() const { return std::max(objective - lower_bound, 0.0); }
};

}  // namespace lgpu::descent
