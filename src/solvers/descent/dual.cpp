#include "solvers/descent/dual.h"

#include <algorithm>
#include <cmath>

#include "solvers/descent/dual_losses.h"
#include "solvers/descent/dual_state.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

// Descent is the faster where it works at all, but it crawls on unscaled or correlated columns. Giving it
// about as long as a Newton method takes costs at most twice the time of the better choice.
Termination run_methods(DualState& state) {
  constexpr double kPassesBeforeTron = 150;
  constexpr double kPassesBeforeConjugateGradients = 500;
  constexpr std::size_t kFewColumns = 64;
  constexpr std::size_t kManyRowsPerColumn = 100;
  if (describe(state.task.loss).smooth) return descend(state, kPassesBeforeTron);

  const RowMatrix& x = state.x;
  const std::size_t unknowns = x.columns() * state.task.outputs;
  const bool newton_is_cheap = unknowns <= kFewColumns && x.rows >= kManyRowsPerColumn * unknowns;
  const auto newton_work = factored_multipliers_work(x, state.task.outputs);
  if (!newton_is_cheap && (state.task.block == nullptr || !newton_work)) {
    // Beyond two threads, which the estimate allows for, only the Newton method gains from more.
    const double speed = std::max(state.task.threads / 2, 1);
    const Termination termination =
        descend(state, newton_work ? *newton_work / speed : kPassesBeforeConjugateGradients);
    if (termination != Termination::kCrawling) return termination;
  }
  return run_multipliers(state);
}

// A row's loss moves with its score by its dual variables, or by its whole cost if it may be at a kink.
double steepest_slope(const DualState& state, std::size_t row) {
  double slope = 0;
  for (std::size_t c = 0; c < state.task.outputs; ++c)
    slope += std::abs(state.duals[row * state.task.outputs + c]);
  return slope > 0 && !describe(state.task.loss).smooth ? std::max(slope, state.task.examples[row].cost)
                                                        : slope;
}

// Of the sum of slope * |value * weight| over all entries. It takes a pass, but on wide data it is far below
// the bound from the norms of the rows and the weights.
double bound_terms_by_column(const DualState& state, const Buffer<double>& weights) {
  const RowMatrix& x = state.x;
  Buffer<double> squares(x.width);
  double steepest = 0, sum = 0;
  for (std::size_t row = 0; row < x.rows; ++row) {
    const double slope = steepest_slope(state, row);
    if (slope > 0) x.add_squares(row, slope, squares.data(), 1);
    steepest = std::max(steepest, slope);
  }
  for (std::size_t j = 0; j < x.width; ++j) {
    for (std::size_t c = 0; c < state.task.outputs; ++c)
      sum += squares[j] * std::pow(weights[state.layout.place(j, c)], 2);
  }
  return std::sqrt(sum * steepest * static_cast<double>(x.entries));
}

// Those weights are 0 in X'b, but the weights need not be exactly that. So the proof must still hold
// afterwards.
void clear_unsupported_columns(DualState& state) {
  Buffer<double> cleared(state.weights.size());
  for (std::size_t row = 0; row < state.x.rows; ++row) {
    if (state.duals[row] != 0) state.x.add_squares(row, 1, cleared.data(), 1);
  }
  for (std::size_t j = 0; j < cleared.size(); ++j) cleared[j] = cleared[j] != 0 ? state.weights[j] : 0;
  const IntervalDual loss(state.task);
  double objective = dot(cleared, cleared) / 2;
  for (std::size_t row = 0; row < state.x.rows; ++row) {
    const double score = state.score(row, cleared.data(), 0);
    objective += loss.loss(state.task.examples[row], &score);
  }
  if (!state.test.is_met(objective, 2 * state.noise)) return;
  state.weights = std::move(cleared);
  state.objective = objective;
}

}  // namespace

// Where the weights exceed the cache, a sparse row finds all outputs of a column in one place.
WeightLayout::WeightLayout(const RowMatrix& x, std::size_t outputs) : size(x.width * outputs) {
  constexpr std::size_t kCachedWeights = 1 << 12;
  const bool interleaved = !x.dense && size > kCachedWeights;
  step = interleaved ? outputs : 1;
  output_step = interleaved ? 1 : x.width;
}

DualState::DualState(const RowMatrix& matrix, const Task& problem, double gap_share)
    : x(matrix),
      task(problem),
      layout(matrix, problem.outputs),
      test(gap_share),
      weights(layout.size),
      duals(matrix.rows * problem.outputs),
      best_weights(layout.size) {}

std::optional<Termination> DualState::record(double objective_now, double dual_value) {
  if (!std::isfinite(objective_now) || !std::isfinite(dual_value)) return Termination::kNotFinite;
  test.raise_bound(dual_value);
  if (test.is_met(objective_now, 2 * noise)) {
    measure_noise(weights);
    if (test.is_met(objective_now, 2 * noise)) {
      objective = objective_now;
      return Termination::kConverged;
    }
    if (4 * noise > test.allowed_gap(objective_now)) {
      if (task.precision == Precision::kSingle) return Termination::kTooCoarse;
      noise = 0;  // measured anew each time, until the method gives up
    }
  }
  if (objective_now < objective) {
    objective = objective_now;
    // Both begin at 0.
    for_each_index(iterations > 0 ? weights.size() : 0, task.threads,
                   [&](std::size_t j) { best_weights[j] = weights[j]; });
  }
  done = share_done(1, test.gap(objective) / objective, test.tolerance());
  if (iterations >= task.most_iterations) return Termination::kOutOfIterations;
  return std::nullopt;
}

void DualState::measure_noise(const Buffer<double>& at) {
  double block_error = 0;
  for (std::size_t a = 0; task.block != nullptr && a < task.block->size(); ++a) {
    for (std::size_t c = 0; c < task.outputs; ++c)
      block_error += task.block->score_error(a, at[layout.place(task.block->columns[a].number, c)]);
  }
  noise = 0x1p-53 * (8 + std::sqrt(static_cast<double>(x.rows))) * test.bound();
  const auto sum_over_slopes = [&](const auto& factor) {
    return sum_over(x.rows, task.threads, [&](Range rows) {
      double sum = 0;
      for (std::size_t row = rows.first; row < rows.last; ++row)
        sum += steepest_slope(*this, row) * factor(row);
      return sum;
    });
  };
  if (block_error > 0) noise += sum_over_slopes([&](std::size_t) { return block_error; });
  if (task.precision == Precision::kDouble) return;
  double terms = std::sqrt(squared_norm(at, task.threads)) *
                 sum_over_slopes([&](std::size_t row) { return std::sqrt(x.squares(row)); });
  if (16 * 0x1p-24 * terms > test.allowed_gap(test.bound()))
    terms = std::min(terms, bound_terms_by_column(*this, at));
  noise += 0x1p-24 * terms;
}

Solution solve_dual(const RowMatrix& x, const Task& task, double gap, bool exact_zeros) {
  DualState state(x, task, gap);
  Solution solution{.termination = run_methods(state)};
  const bool converged = solution.termination == Termination::kConverged;
  if (exact_zeros && converged) clear_unsupported_columns(state);
  solution.iterations = state.iterations;
  solution.objective = state.objective;
  if (!converged) state.measure_noise(state.best_weights);
  solution.lower_bound = state.test.bound() - 2 * state.noise;
  solution.support = sum_by_index(state.duals.size(), task.threads,
                                  [&](std::size_t i) -> std::size_t { return state.duals[i] != 0; });
  solution.weights = std::move(converged ? state.weights : state.best_weights);
  return solution;
}

}  // namespace lgpu::descent
