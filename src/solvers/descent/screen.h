#pragma once

// All the work of one-against-the-rest training that reads every row. It takes many weight vectors at once
// and returns little, so it is the part for a GPU.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/solver.h"
#include "data/sparse_vector.h"
#include "solvers/descent/row_matrix.h"

namespace lgpu::descent {

// The two sides of a problem, and what their rows cost before their own weights.
struct Sides {
  std::span<const std::uint32_t> positives;  // ascending rows; all others are negative
  double positive_cost = 1;
  double negative_cost = 1;
};

// Weights are by packed column, in any order and without repeats. Rows of weight 0 do not
// count. No result depends on the other queries, or on the number of threads.
class Screen {
 public:
  struct Hit {
    float score;
    std::uint32_t row;
  };

  struct HighestQuery {
    const SparseVector* weights;
    float floor;
    std::size_t limit;
    std::vector<Hit> hits = {};  // by row: the `limit` highest scores above the floor. Earlier rows win ties.
  };

  struct LossQuery {
    const SparseVector* weights;
    Sides sides;
    double loss = 0;  // the sum of cost * loss, or as much more as rounding could hide
  };

  virtual ~Screen() = default;

  virtual void find_highest(std::span<HighestQuery> queries) = 0;
  virtual void sum_losses(LossKind loss, std::span<LossQuery> queries) = 0;
  // How far a score may be from that on the caller's own values, as a share of |x| |w|.
  virtual double score_error() const = 0;
  // How many queries keep it busy.
  virtual std::size_t width() const = 0;
  // Whether the threads that descend would have to do its work too.
  virtual bool is_on_cpu() const { return true; }
};

// Of these `rows` alone. The arguments must outlive it. `row_weights` is empty if all are 1.
std::unique_ptr<Screen> make_cpu_screen(const RowMatrix& x, Range rows, std::span<const double> row_weights,
                                        int threads);

// Leaves the `limit` highest of hits that ascend by row, in that order. Returns the lowest score among them.
float keep_highest(std::vector<Screen::Hit>& hits, std::size_t limit);

}  // namespace lgpu::descent
