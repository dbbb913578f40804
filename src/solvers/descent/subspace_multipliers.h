#pragma once

#include "data/dataset.h"
#include "solvers/descent/task.h"

namespace lgpu::descent {

// Does what solve_dual() does for a loss with a kink, by whole passes over X that all threads share. The
// weights are by output, then packed column. A block needs float64. Where the columns' scales or a large cost
// hold it back, it ends in Termination::kCrawling, and solve_dual() should start afresh.
Solution solve_in_passes(const Dataset& x, const Task& task, double gap, bool exact_zeros);

}  // namespace lgpu::descent
