#pragma once

// The products of a proximal Newton step s on dense columns, from D X s. Each thread has a part of the rows.
//
// Dense columns are too correlated to move at once, and one visit is too short to share. So the threads find
// the products of the next few columns, the window, and those columns' part of X'DX. Visits in the window
// then need no rows, and give what they would on one thread. Their moves are made as the next window opens.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.h"
#include "core/threads.h"
#include "solvers/descent/column_kernels.h"
#include "solvers/descent/l1_model.h"

namespace lgpu::descent {

template <class T>
class DenseStep {
 public:
  // X's columns follow each other in `values`, each as long as D. Both must outlive it.
  DenseStep(const T* values, std::span<const T> curvatures, int threads);

  void forget();
  // These are StepProducts'.
  void expect(std::span<Coordinate* const> next);
  double product(std::size_t column);
  void move(std::size_t column, double change);
  void products(std::span<const std::uint32_t> columns, std::span<double> out);
  void move_all(std::span<const std::uint32_t> columns, std::span<const double> changes);
  void multiply(std::span<const std::uint32_t> columns, std::span<const double> in, std::span<double> out);

  // Adds these rows' share of X'DX in these columns to the lower triangle of a square.
  void add_gram(std::span<const std::uint32_t> columns, Range rows, double* square) const;

 private:
  const T* values_of(std::size_t column, Range rows) const {
    return values_ + column * curvatures_.size() + rows.first;
  }
  // In these rows: pulls += D X scales, and out = X'pulls.
  void add(std::span<const std::uint32_t> columns, std::span<const double> scales, Range rows,
           T* pulls) const;
  void gather(std::span<const std::uint32_t> columns, Range rows, const T* pulls, double* out) const;
  // Makes the window's moves and closes it. Then it calls work(rows, sums that are 0) for each part, and adds
  // up their sums in `totals`.
  void on_parts(std::span<double> totals, FunctionRef<void(Range, double*)> work);
  void open_window(std::vector<std::uint32_t> columns);
  // In the window, which it opens if need be.
  std::size_t place_of(std::size_t column);

  const ColumnKernels<T> kernels_ = column_kernels<T>();
  const T* values_;
  std::span<const T> curvatures_;
  Buffer<T> pulls_, scratch_;              // D X s, but for the window's moves; and the same for multiply()
  std::vector<std::vector<double>> sums_;  // by part
  std::vector<std::uint32_t> window_;
  std::vector<double> moves_;
  std::vector<double> known_;  // the window's products, and then its square of X'DX
};

}  // namespace lgpu::descent
