#pragma once

// With a large cost on nearly separable data, the rows that a squared loss bends on change a few at a time,
// and Newton's method takes thousands of steps to find them. They are nearly the same for a cost that is a
// few times smaller. So a solve that drags on starts again at a small cost, and raises it in stages.

#include <vector>

#include "core/function_ref.h"
#include "solvers/newton/tron.h"

namespace lgpu {

inline constexpr int kIterationsBeforeStages = 30;
// A share of the stage's objective. Its bound holds for all larger costs too, and the optimum of separable
// data soon stops growing with the cost, so the last stages often need no proof of their own.
inline constexpr double kStageGap = 0.003;

// The stages before the last, as ascending shares of the cost. `stiffness` is the cost times the rows' mean
// squared norm. There are none if that is small.
std::vector<double> cost_stages(double stiffness);

// Whether one more stage would leave the true cost its share of the iterations.
inline bool has_room_for_stage(int iterations_left) { return iterations_left >= 2 * kIterationsBeforeStages; }

// Solves the batch, from the weights that the last call left if `warm`.
using SolveBatch = FunctionRef<std::vector<SolverStatus>(const Batch& batch, bool warm)>;

// TRON, with stages for the problems that need them. Their iterations all count. `row_squares` is the rows'
// mean squared norm times their weight.
std::vector<SolverStatus> solve_in_stages(const Batch& batch, bool warm, double row_squares,
                                          SolveBatch solve);

}  // namespace lgpu
