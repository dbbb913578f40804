#pragma once

#include <cstddef>

#include "solvers/descent/row_matrix.h"
#include "solvers/descent/task.h"

namespace lgpu::descent {

// Output c's weight of column j is element j * step + c * output_step of a solution's weights.
struct WeightLayout {
  WeightLayout(const RowMatrix& x, std::size_t outputs);
  // One output after another.
  WeightLayout(std::size_t stride, std::size_t outputs)
      : step(1), output_step(stride), size(stride * outputs) {}

  std::size_t place(std::size_t column, std::size_t output) const {
    return column * step + output * output_step;
  }

  std::size_t step, output_step, size;
};

// Minimises |w|^2 / 2 + sum of cost * loss, until the duality gap is at most `gap` times that. With a smooth
// loss it may end in Termination::kCrawling, and a primal Newton method should then go on from its weights.
// `exact_zeros` clears the columns that no row with a dual variable other than 0 has, unless that
// would undo the proof.
Solution solve_dual(const RowMatrix& x, const Task& task, double gap, bool exact_zeros);

}  // namespace lgpu::descent
