#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/threads.h"
#include "solvers/descent/row_matrix.h"

namespace lgpu::descent {

// A panel holds this many vectors, of the matrix's precision. For sparse rows they lie side by side, so that
// an entry finds all its weights in one cache line.
inline constexpr std::size_t kPanelVectors = 16;

inline std::size_t place_in_panel(const RowMatrix& x, std::size_t vector, std::size_t column) {
  return x.dense ? vector * x.width + column : column * kPanelVectors + vector;
}

// Writes the rows' products with the first `count` vectors, vector after vector. `scores` must have room for
// all kPanelVectors.
template <class T>
void multiply_panel(const RowMatrix& x, Range rows, const T* panel, std::size_t count, T* scores);

// A sparse row with its dual variables, whose signs are left out, for a panel of problems.
struct PanelRow {
  float duals[kPanelVectors] = {};
  RowMatrix::Stored stored;
  float squares, weight;
  std::uint32_t row;
  std::uint32_t positive_in;  // a bit for each problem
};

// The hinge loss or its square.
struct PanelLoss {
  float positive_costs[kPanelVectors], negative_costs[kPanelVectors];
  bool is_squared;
  bool only_looks;    // no step is taken
  float near_margin;  // rows this far outside it are kept
};

// By problem, over the rows of a call.
struct PanelSums {
  float gaps[kPanelVectors];           // each row's before its step
  float gains[kPanelVectors];          // of the dual objective
  float support_costs[kPanelVectors];  // of the rows whose dual variable is not 0
  std::size_t kept;
};

// IntervalDual's step on each row in turn, for all problems at once. Moves the rows that are positive or
// still matter in any problem to the front.
PanelSums step_on_panel(const RowMatrix& x, const PanelLoss& loss, std::span<PanelRow> rows, float* panel);

}  // namespace lgpu::descent
