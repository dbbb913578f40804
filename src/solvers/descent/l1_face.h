#pragma once

#include <cstddef>

#include "solvers/descent/l1_step.h"

namespace lgpu::descent {

// While no weight changes its sign, the step's model is a plain quadratic in those that are not 0. This moves
// them towards its minimum, and returns about the work that it took, in sweeps.
std::size_t jump_on_face(StepProblem& problem, double violation_goal, std::size_t most_sweeps);

}  // namespace lgpu::descent
