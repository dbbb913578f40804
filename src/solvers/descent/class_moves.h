#pragma once

// Dual descent on many classes, with many threads. The rows of a batch choose their steps at once, each as if
// the others stood still, and then each thread moves the weights of some classes. Rows seldom share the
// classes that matter to them, so that is nearly as good as one after the other. Where it is not, the batch's
// move is shortened, so that it still gains, and later batches are smaller.

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/buffer.h"
#include "solvers/descent/dual_state.h"
#include "solvers/descent/proximal_block.h"

namespace lgpu::descent {

class ClassMoves {
 public:
  static bool pays(const DualState& state);

  // `block` is null if the task has none.
  ClassMoves(DualState& state, ProximalBlock* block);

  // The rows that the next batch should have, or 0 if that is too few for threads. The caller then visits
  // kRowsAlone rows one by one before it asks again.
  std::size_t next_size();
  static constexpr std::size_t kRowsAlone = 512;

  // The caller fills these for each row of a batch: what its step saw, and did to its dual variables.
  double* scores(std::size_t place) { return &scores_[place * stride_]; }
  double* changes(std::size_t place) { return &changes_[place * stride_]; }

  // Brings the weights into line. `fall` is what the changes would gain if no score moved.
  void apply(std::span<const std::uint32_t> rows, double fall);

 private:
  template <class Visit>
  double sum_over_changes(std::span<const std::uint32_t> rows, const Visit& visit);
  void add_row(std::size_t row, double scale, std::size_t output);

  DualState& state_;
  ProximalBlock* block_;
  std::size_t stride_, size_;
  Buffer<double> scores_, changes_;
};

}  // namespace lgpu::descent
