#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/job.h"
#include "core/buffer.h"
#include "math/kernels.h"

namespace lgpu::cpu {

// How many rows to form an explicit Hessian from: all, a sample, or none where that would not repay its cost.
std::size_t hessian_rows(const Job& job);
// About what forming and factoring it from a sample costs.
double passes_per_sampled_factor(const Job& job);

// X'DX as a matrix, and the Cholesky factor of I + X'DX, for each problem of a batch. Formed from all rows it
// replaces CG's passes over X. Formed from a sample it is a preconditioner.
template <class T>
class ExplicitHessian {
 public:
  ExplicitHessian(const Job& job, const Kernels<T>& kernels, std::size_t sample_rows);

  bool uses_all_rows() const { return sample_rows_ >= job_.data->rows; }

  // `curvatures` holds D for each slot of the batch, and `totals` its sum. Writes the matrices' diagonals.
  void form(std::span<const std::size_t> all_slots, const T* curvatures, std::span<const double> totals,
            T* diagonals);

  // Whether multiply() is as good as a pass over X.
  bool is_exact(std::size_t slot) const { return exact_[slot] != 0; }
  void multiply(std::size_t slot, const T* in, T* out) const;
  // out = (I + X'DX / Job::row_share)^-1 in
  void solve(std::size_t slot, const T* in, T* out);

 private:
  // These two keep each slot's X'DX in `parts` consecutive matrices of sums_. `totals` is as for form().
  void add_up(std::span<const std::size_t> slots, std::size_t parts, const T* curvatures,
              std::span<const double> totals);
  void factor(std::span<const std::size_t> slots, std::size_t parts, T* diagonals);
  template <class U>
  void regularise(const double* sums, double extra, Range rows, U* lower) const;
  void factor_exactly(std::size_t slot, const double* sums);
  template <class U>
  Rows<U> rows_of(const U* matrix) const {
    return {matrix, size_, 0, 1, starts_.data()};
  }
  void copy(std::size_t from, std::size_t to, T* diagonals);

  Job job_;
  const Kernels<T>& kernels_;
  std::size_t sample_rows_;
  std::size_t size_, area_;
  std::vector<std::uint32_t> starts_;  // of a matrix's rows
  std::size_t most_parts_;             // threads that may share one problem's rows
  // These are packed lower triangles.
  Buffer<double> sums_;        // for each thread
  Buffer<T> sampled_factors_;  // a sample's factor has too large a diagonal for its rounding to matter
  Buffer<double> exact_factors_, unfactored_;  // if all rows are used
  Buffer<double> solutions_;
  std::vector<char> exact_;
};

}  // namespace lgpu::cpu
