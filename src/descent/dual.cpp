#include "descent/dual.h"

#include <algorithm>
#include <cmath>

#include "descent/dual_state.h"
#include "descent/loops.h"

namespace lgpu::descent {
namespace {

bool has_kink(Loss loss) {
  return loss == Loss::kHinge || loss == Loss::kInsensitive || loss == Loss::kCrammerSinger;
}

// Descent is the faster where it works at all, but it crawls on unscaled or correlated columns. Giving it
// about as long as a Newton method takes costs at most twice the time of the better choice.
Ending run_methods(DualState& state) {
  constexpr double kPassesBeforeTron = 150;
  constexpr double kPassesBeforeConjugateGradients = 500;
  constexpr std::size_t kFewColumns = 64;
  constexpr std::size_t kManyRowsPerColumn = 100;
  if (!has_kink(state.task.loss)) return descend(state, kPassesBeforeTron);

  const RowMatrix& x = state.x;
  const std::size_t unknowns = x.columns() * state.task.outputs;
  if (unknowns > kFewColumns || x.rows < kManyRowsPerColumn * unknowns) {
    const auto newton_work = factored_multipliers_work(x, state.task.outputs);
    const Ending ending = descend(state, newton_work.value_or(kPassesBeforeConjugateGradients));
    if (ending != Ending::kCrawling) return ending;
  }
  return run_multipliers(state);
}

void clear_unsupported_columns(const DualState& state, Buffer<double>& weights) {
  Buffer<double> support(weights.size());
  for (std::size_t row = 0; row < state.x.rows; ++row) {
    if (state.duals[row] != 0) state.x.add_squares(row, 1, support.data(), 1);
  }
  for (std::size_t j = 0; j < weights.size(); ++j) {
    if (support[j] == 0) weights[j] = 0;
  }
}

}  // namespace

// Where the weights exceed the cache, a sparse row finds all outputs of a column in one place.
Layout::Layout(const RowMatrix& x, std::size_t outputs) : size(x.width * outputs) {
  constexpr std::size_t kCachedWeights = 1 << 12;
  const bool interleaved = !x.dense && size > kCachedWeights;
  step = interleaved ? outputs : 1;
  output_step = interleaved ? 1 : x.width;
}

DualState::DualState(const RowMatrix& matrix, const Task& problem, double gap_share)
    : x(matrix),
      task(problem),
      layout(matrix, problem.outputs),
      goal(gap_share),
      weights(layout.size),
      duals(matrix.rows * problem.outputs),
      best_weights(layout.size) {}

std::optional<Ending> DualState::record(double objective_now, double dual_value) {
  if (!std::isfinite(objective_now) || !std::isfinite(dual_value)) return Ending::kNotFinite;
  lower_bound = std::max(lower_bound, dual_value);
  if (objective_now - lower_bound <= goal * objective_now) {
    objective = objective_now;
    return Ending::kConverged;
  }
  if (objective_now < objective) {
    objective = objective_now;
    std::copy(weights.begin(), weights.end(), best_weights.begin());
  }
  done = share_done(1, 1 - lower_bound / objective, goal);
  if (iterations >= task.most_iterations) return Ending::kOutOfIterations;
  return std::nullopt;
}

Solution solve_dual(const RowMatrix& x, const Task& task, double gap, bool exact_zeros) {
  DualState state(x, task, gap);
  Solution solution{.ending = run_methods(state)};
  const bool converged = solution.ending == Ending::kConverged;
  solution.iterations = state.iterations;
  solution.objective = state.objective;
  solution.lower_bound = state.lower_bound;
  solution.support = state.duals.size() - std::count(state.duals.begin(), state.duals.end(), 0.0);
  solution.weights = std::move(converged ? state.weights : state.best_weights);
  if (exact_zeros && converged) clear_unsupported_columns(state, solution.weights);
  return solution;
}

}  // namespace lgpu::descent
