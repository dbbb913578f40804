#pragma once

#include "kernel/problems.h"

namespace lgpu::kernel {

// Solves all problems, in turn or side by side, and writes LIBSVM's log. Every rank gets all solutions.
Solutions solve_problems(TrainingData& data, const Problems& problems);

}  // namespace lgpu::kernel
