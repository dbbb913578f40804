#include "solvers/descent/class_moves.h"

#include <algorithm>

#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

constexpr std::size_t kClassesInLine = kCacheLine / sizeof(double);  // which one thread should write
constexpr std::size_t kLeastBatchRows = 32, kMostBatchRows = 512;

}  // namespace

bool ClassMoves::pays(const DualState& state) {
  return state.task.threads > 2 && state.task.outputs >= 2 * kClassesInLine;
}

ClassMoves::ClassMoves(DualState& state, ProximalBlock* block)
    : state_(state),
      block_(block),
      stride_(round_up(state.task.outputs, kClassesInLine)),
      size_(kLeastBatchRows),
      scores_(std::min(kMostBatchRows, state.x.rows) * stride_),
      changes_(scores_.size()) {}

std::size_t ClassMoves::next_size() {
  if (size_ >= kLeastBatchRows) return size_;
  size_ = kLeastBatchRows;
  return 0;
}

// Adds up visit(row, output, its change, the score that the row saw), with the rows in order for each output.
template <class Visit>
double ClassMoves::sum_over_changes(std::span<const std::uint32_t> rows, const Visit& visit) {
  const auto add_up = [&](Range lines) {
    const std::size_t first = lines.first * kClassesInLine, last = lines.last * kClassesInLine;
    double sum = 0;
    for (std::size_t place = 0; place < rows.size(); ++place) {
      for (std::size_t c = first; c < last; ++c) {
        if (const double change = changes(place)[c]; change != 0)
          sum += visit(rows[place], c, change, scores(place)[c]);
      }
    }
    return sum;
  };
  return parallel_sum(state_.task.threads, stride_ / kClassesInLine, add_up, 1);
}

void ClassMoves::add_row(std::size_t row, double scale, std::size_t output) {
  block_ != nullptr ? block_->add_row(row, scale, output)
                    : state_.add_row(row, scale, state_.weights.data(), output);
}

void ClassMoves::apply(std::span<const std::uint32_t> rows, double fall) {
  constexpr double kCrowded = 1.5;  // the curvature over the fall, which is about 1 if rows share nothing
  // The squared norm of the weights' move.
  const double curvature =
      sum_over_changes(rows, [&](std::size_t row, std::size_t c, double change, double seen) {
        const double squares = block_ != nullptr ? block_->squares(row) : state_.x.squares(row);
        const double drift = state_.score(row, state_.weights.data(), c) - seen;
        add_row(row, change, c);
        return change * (2 * drift + change * squares);
      });
  size_ = curvature > kCrowded * fall ? size_ * 3 / 4 : std::min(size_ + size_ / 4, kMostBatchRows);
  const double share = share_to_keep(fall, curvature);
  if (share == 1) return;
  sum_over_changes(rows, [&](std::size_t row, std::size_t c, double change, double /*seen*/) {
    state_.duals[row * state_.task.outputs + c] += (share - 1) * change;
    add_row(row, (share - 1) * change, c);
    return 0.0;
  });
}

}  // namespace lgpu::descent
