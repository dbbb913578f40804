#pragma once

// When and how the method of subspace_multipliers.cpp proves its gap.

#include <algorithm>
#include <cmath>
#include <vector>

#include "solvers/descent/kink_proof.h"
#include "solvers/descent/subspace_state.h"

namespace lgpu::descent {

template <class T, class RowLoss>
class SubspaceProof {
 public:
  SubspaceProof(SubspaceState<T, RowLoss>& state, bool exact_zeros)
      : state_(state), exact_zeros_(exact_zeros) {}

  // In the objective, as of the last proof.
  double noise() const { return noise_; }

  // With a block, only the proof can tell the gap.
  double expected_gap() const {
    const double gap = state_.test.gap(state_.point.objective);
    return state_.task.block != nullptr
               ? std::min(gap, state_.point.of_rows + state_.point.gradient_squares / 2)
               : gap;
  }

  // Where exact zeros would cost the proof, further steps may make room for them.
  bool is_solved(bool may_go_on) {
    constexpr int kStepsBetweenTries = 4;
    if (!prove()) return false;
    if (!exact_zeros_ || clear_unsupported_columns()) return true;
    next_proof_ = state_.steps + kStepsBetweenTries;
    return !may_go_on;
  }

  bool is_worth_proving() const {
    return state_.steps >= next_proof_ &&
           expected_gap() + noise_ <= state_.test.allowed_gap(state_.point.objective);
  }

 private:
  // Judges the weights by scores that are fresh.
  bool prove() {
    state_.multiply(state_.weights(), state_.scores(), state_.outputs());
    state_.evaluate(0, 0);
    state_.find_diagonal([&](std::size_t row) { return state_.task.examples[row].cost; }, state_.scales());
    state_.curvature_of_scales = 0;
    const RoundingModel::Noise noise =
        state_.measure_noise(state_.sweep(state_.job.data->columns(), [&](Range own) {
          double sum = 0;
          for (std::size_t c = 0; c < state_.outputs(); ++c) {
            const T* const w = state_.weights() + c * state_.job.vector_stride();
            for (std::size_t j = own.first; j < own.last; ++j)
              sum += double{state_.scales()[j]} * w[j] * w[j];
          }
          return sum;
        }));
    noise_ = noise.objective;
    state_.for_each_in_block([&](std::size_t a, std::size_t j) {
      noise_ += state_.all_costs * state_.task.block->score_error(a, state_.weights()[j]);
    });
    const double residual =
        std::sqrt(state_.point.gradient_squares + state_.point.block_squares) + noise.residual;
    state_.test.raise_bound(state_.point.objective - state_.point.of_rows - 2 * noise_ -
                            residual * residual / 2);
    if constexpr (std::is_same_v<T, double>) {
      if (state_.task.block != nullptr && !state_.test.is_met(state_.point.objective, noise_))
        raise_bound_with_block();
    }
    return state_.test.is_met(state_.point.objective, noise_);
  }

  void raise_bound_with_block() {
    next_proof_ = state_.steps + 1;
    const auto times_room = [&](std::size_t column, std::span<const double> along, std::span<double> out) {
      ++next_proof_;  // so the proofs that fail take no longer than the steps
      state_.task.on_progress(0);
      multiply_by_room(column, along, out.data());
    };
    const KinkBlockPoint point{state_.task,
                               {state_.job.vector_stride(), state_.outputs()},
                               {state_.weights(), state_.column_length},
                               {state_.gradient(), state_.column_length},
                               state_.point.of_rows,
                               std::sqrt(state_.point.dual_squares),
                               state_.rounding.product_error(),
                               times_room};
    state_.test.raise_bound(state_.point.objective - 2 * noise_ - gap_with_block(point, kInfinity));
  }

  // KinkBlockPoint::multiply
  void multiply_by_room(std::size_t column, std::span<const double> along, T* out) {
    T *const unit = state_.spare_by_column(), *const by_row = state_.spare_by_row();
    for_each_index(state_.job.data->columns(), state_.job.threads,
                   [&](std::size_t j) { unit[j] = j == column ? 1 : 0; });
    state_.multiply(unit, by_row, 1);
    state_.sweep(state_.job.data->rows, [&](Range own) {
      std::vector<double> b(state_.outputs()), change(state_.outputs());
      for (std::size_t row = own.first; row < own.last; ++row) {
        for (std::size_t c = 0; c < state_.outputs(); ++c) {
          b[c] = state_.duals()[c * state_.row_stride + row];
          change[c] = by_row[row] * along[c];
        }
        const bool has_room = state_.loss.has_room(state_.task.examples[row], b.data());
        if (has_room) state_.loss.apply_room(state_.task.examples[row], b.data(), change.data());
        for (std::size_t c = 0; c < state_.outputs(); ++c)
          by_row[c * state_.row_stride + row] = has_room ? change[c] : 0;
      }
      return 0;
    });
    state_.accumulate(by_row, out);
  }

  // For one output. Returns false, and leaves the weights alone, if it would undo the proof.
  bool clear_unsupported_columns() {
    T *const cleared = state_.spare_by_column(), *const its_scores = state_.spare_by_row();
    const std::size_t columns = state_.job.data->columns();
    state_.find_diagonal([&](std::size_t row) { return state_.duals()[row] != 0; }, cleared);
    const double squares = sum_by_index(columns, state_.job.threads, [&](std::size_t j) {
      const double weight = cleared[j] = cleared[j] != 0 ? state_.weights()[j] : 0;
      return weight * weight;
    });
    state_.multiply(cleared, its_scores, 1);
    const double objective = squares / 2 + state_.sweep_rows([&](std::size_t row, const Example& example,
                                                                 double* s, SweepTotals& totals) {
      *s = its_scores[row];
      totals[0] += state_.loss.loss(example, s);
    })[0];
    if (!state_.test.is_met(objective, noise_)) return false;
    for_each_index(columns, state_.job.threads, [&](std::size_t j) { state_.weights()[j] = cleared[j]; });
    state_.point.objective = objective;
    return true;
  }

  SubspaceState<T, RowLoss>& state_;
  const bool exact_zeros_;
  int next_proof_ = 0;  // the first step at which it may be tried
  double noise_ = 0;
};

}  // namespace lgpu::descent
