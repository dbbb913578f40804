#include "solvers/descent/kink_proof.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "solvers/block_proof.h"
#include "solvers/descent/dual_losses.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

// Of X'b, relative to |X| |b|.
double product_error(const RowMatrix& x) { return 0x1p-53 * (8 + std::sqrt(static_cast<double>(x.rows))); }

// Orthonormal directions in which a row's dual variables can move. Coupled ones must keep their sum of 0, so
// theirs are Helmert's contrasts.
std::vector<std::vector<double>> directions_for(std::size_t outputs) {
  if (outputs == 1) return {{1}};
  std::vector<std::vector<double>> all;
  for (std::size_t last = 1; last < outputs; ++last) {
    const auto count = static_cast<double>(last);
    std::vector<double>& direction = all.emplace_back(last, 1 / std::sqrt(count * (count + 1)));
    direction.push_back(-count * direction[0]);
    direction.resize(outputs);
  }
  return all;
}

// The block has an axis for each of its columns and each direction.
class KinkProof {
 public:
  explicit KinkProof(const KinkBlockPoint& at)
      : at_(at),
        outputs_(at.task.outputs),
        columns_(at.task.block->columns),
        directions_(directions_for(outputs_)),
        work_(at.layout.size) {}

  double find_gap(double useful) {
    BlockPoint point{.gradient = {},
                     .slope_norm = at_.dual_norm,
                     .rows = static_cast<double>(at_.task.examples.size()),
                     .product_error = at_.product_error * static_cast<double>(outputs_),
                     .reach = 1};
    for_each_index(work_.size(), at_.task.threads, [&](std::size_t j) { work_[j] = at_.gradient[j]; });
    const double light_squares = split(point.gradient) + uncorrected_squares();
    if (at_.of_rows + light_squares / 2 > useful) return kInfinity;
    point.light_norm = std::sqrt(light_squares);

    ColumnBlock axes = *at_.task.block;
    axes.columns.clear();
    BlockHessian hessian;
    for (const ColumnBlock::Column& column : columns_) {
      for (const std::vector<double>& direction : directions_) {
        axes.columns.push_back(column);
        at_.multiply(column.number, direction, work_);
        hessian.light_squares.push_back(split(hessian.entries));
      }
    }
    // A row's share of the gap is linear within its room, so it grows by no more than the moves times itself.
    const BlockVerdict verdict = prove_with_block(axes, point, hessian);
    return verdict.gap + (1 + 2 * verdict.largest_move) * at_.of_rows;
  }

 private:
  // Takes the block out of `work_`, appends its parts along the axes, and returns the squares of the rest.
  double split(std::vector<double>& parts) {
    std::vector<double> taken(outputs_);
    for (const ColumnBlock::Column& column : columns_) {
      for (std::size_t c = 0; c < taken.size(); ++c)
        taken[c] = std::exchange(work_[at_.layout.place(column.number, c)], 0);
      for (const std::vector<double>& direction : directions_) parts.push_back(dot(direction, taken));
    }
    return squared_norm(work_, at_.task.threads);
  }

  // Of the gradient in the block but off its axes. X'b has no such part, so this needs no allowance for it.
  double uncorrected_squares() const {
    if (outputs_ == 1) return 0;
    double squares = 0;
    for (const ColumnBlock::Column& column : columns_) {
      double sum = 0;
      for (std::size_t c = 0; c < outputs_; ++c) sum += at_.weights[at_.layout.place(column.number, c)];
      squares += sum * sum / static_cast<double>(outputs_);
    }
    return squares;
  }

  const KinkBlockPoint& at_;
  std::size_t outputs_;
  const std::vector<ColumnBlock::Column>& columns_;
  const std::vector<std::vector<double>> directions_;
  Buffer<double> work_;
};

// KinkBlockPoint::multiply
template <class RowLoss>
void multiply_by_room(const DualState& state, std::size_t column, std::span<const double> direction,
                      std::span<double> out) {
  const RowMatrix& x = state.x;
  const RowLoss loss(state.task);
  Buffer<double> unit(x.width);
  unit[column] = 1;
  std::ranges::fill(out, 0.0);
  add_in_parts(x.rows, x.entries, state.task.threads, out, [&](Range range, double* sum) {
    state.on_progress();
    std::vector<double> change(direction.size());
    for (std::size_t row = range.first; row < range.last; ++row) {
      const Example& example = state.task.examples[row];
      const double* duals = &state.duals[row * change.size()];
      if (!loss.has_room(example, duals)) continue;
      const double value = x.dot(row, unit.data(), 1);
      for (std::size_t c = 0; c < change.size(); ++c) change[c] = value * direction[c];
      loss.apply_room(example, duals, change.data());
      for (std::size_t c = 0; c < change.size(); ++c) {
        if (change[c] != 0) state.add_row(row, change[c], sum, c);
      }
    }
  });
}

}  // namespace

double gap_with_block(const KinkBlockPoint& point, double useful) {
  constexpr std::size_t kMostAxes = 1024;  // their square is inverted
  if (point.task.block->size() * (point.task.outputs - 1) > kMostAxes) return kInfinity;
  return KinkProof(point).find_gap(useful);
}

Gap measure_gap(const DualState& state, RowSums sums, Buffer<double>& gradient) {
  const RowMatrix& x = state.x;
  const std::size_t outputs = state.task.outputs;
  std::fill(gradient.begin(), gradient.end(), 0.0);
  add_in_parts(x.rows, x.entries, state.task.threads, gradient, [&](Range range, double* sum) {
    for (std::size_t row = range.first; row < range.last; ++row) {
      for (std::size_t c = 0; c < outputs; ++c) {
        if (const double b = state.duals[row * outputs + c]; b != 0) state.add_row(row, b, sum, c);
      }
    }
  });
  const double objective = sums.loss + dot(state.weights, state.weights) / 2;
  const double of_rows = std::max(sums.loss - sums.dual_term + dot(state.weights, gradient), 0.0);
  for (std::size_t j = 0; j < gradient.size(); ++j) gradient[j] = state.weights[j] - gradient[j];
  const double dual_norm = std::sqrt(dot(state.duals, state.duals));
  const double residual =
      std::sqrt(dot(gradient, gradient)) + product_error(x) * std::sqrt(x.sum_of_squares()) * dual_norm;
  const double plain = of_rows + residual * residual / 2;
  if (state.task.block == nullptr) return {objective, of_rows, plain};
  const auto multiply = [&](std::size_t column, std::span<const double> direction, std::span<double> out) {
    (outputs > 1 ? multiply_by_room<CrammerSingerDual> : multiply_by_room<IntervalDual>)(state, column,
                                                                                         direction, out);
  };
  const double with_block = gap_with_block(
      {state.task, state.layout, state.weights, gradient, of_rows, dual_norm, product_error(x), multiply},
      (objective - state.test.bound()) / 2);
  return {objective, of_rows, std::min(plain, with_block)};
}

}  // namespace lgpu::descent
