// The method of multipliers (see multipliers.cpp) with TRON's subspace steps inside. The centre moves after a
// few steps, and the subspace stays useful when it does.

#include "solvers/descent/subspace_multipliers.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/basis.h"
#include "solvers/descent/dual_losses.h"
#include "solvers/descent/rounded_kink.h"
#include "solvers/descent/subspace_proof.h"
#include "solvers/descent/subspace_state.h"

namespace lgpu::descent {
namespace {

// An iteration has so many steps that a limit which is enough for descent's passes is enough here too.
constexpr int kStepsPerIteration = 8;
constexpr int kMostSubspaceSteps = 400;

template <class T, class RowLoss>
class SubspaceMultipliers {
 public:
  SubspaceMultipliers(const Dataset& x, const Task& task, double gap, bool exact_zeros)
      : state_(x, task, gap), proof_(state_, exact_zeros) {}

  Solution run() {
    Solution solution{.termination = iterate()};
    solution.iterations = (state_.steps + kStepsPerIteration - 1) / kStepsPerIteration;
    solution.objective = state_.point.objective;
    solution.lower_bound = state_.test.bound() - proof_.noise();
    solution.support = state_.point.support;
    const std::size_t columns = state_.job.data->columns();
    solution.weights = Buffer<double>(state_.outputs() * columns);
    state_.sweep(columns, [&](Range own) {
      for (std::size_t c = 0; c < state_.outputs(); ++c)
        std::copy_n(state_.weights() + c * state_.job.vector_stride() + own.first, own.size(),
                    solution.weights.data() + c * columns + own.first);
      return SweepTotals{};
    });
    return solution;
  }

 private:
  Termination iterate() {
    constexpr int kEasySteps = 3;
    constexpr double kNarrowing = 0.7;
    start();
    bool only_block = false;
    for (int steps_here = 1;; ++steps_here, ++state_.steps) {
      if (!std::isfinite(state_.point.objective + state_.point.gradient_squares))
        return Termination::kCrawling;
      const bool is_close = state_.steps > 0 && proof_.is_worth_proving();
      // The proof charges far more for a gradient in the block, so a step in the block alone comes first.
      only_block = is_close && state_.task.block != nullptr && !only_block;
      if (is_close && !only_block) {
        if (proof_.is_solved(/*may_go_on=*/true)) return Termination::kConverged;
        if (4 * proof_.noise() > state_.test.allowed_gap(state_.point.objective))
          return Termination::kCrawling;
      }
      state_.task.on_progress(
          share_done(1, proof_.expected_gap() / state_.point.objective, state_.test.tolerance()));
      if (state_.steps == kMostSubspaceSteps ||
          state_.steps / kStepsPerIteration >= state_.task.most_iterations) {
        if (proof_.is_solved(/*may_go_on=*/false)) return Termination::kConverged;
        return state_.steps == kMostSubspaceSteps ? Termination::kCrawling : Termination::kOutOfIterations;
      }
      const double length = take_step(only_block);
      // Once the rows' share of the gap is small enough, all that is left is to bring the gradient down.
      const bool moves_centre =
          !only_block &&
          state_.point.of_rows >
              std::max(state_.point.gradient_squares, state_.test.allowed_gap(state_.point.objective)) / 2;
      const double old_width = state_.width;
      if (moves_centre && std::exchange(steps_here, 0) <= kEasySteps)
        state_.width = std::max(kNarrowing * state_.width, least_width_);
      state_.evaluate(length, moves_centre ? old_width : 0);
    }
  }

  void start() {
    const SweepTotals at_zero =
        state_.sweep_rows([&](std::size_t, const Example& example, const double* zeros, SweepTotals& totals) {
          totals[0] += state_.loss.loss(example, zeros);
          totals[1] += example.cost;
        });
    state_.all_costs = at_zero[1];
    const double light_squares =
        state_.task.block != nullptr ? state_.task.block->other_squares : state_.job.data->sum_of_squares;
    const KinkWidths widths =
        first_widths(at_zero[0], state_.all_costs, light_squares, state_.job.data->rows);
    state_.width = widths.first;
    least_width_ = widths.least;
    state_.evaluate(0, 0);
  }

  // All outputs share one diagonal, so that each column's weights keep their sum of 0.
  void renew_scales() {
    if (state_.point.curvature < 2 * state_.curvature_of_scales &&
        2 * state_.point.curvature > state_.curvature_of_scales)
      return;
    state_.curvature_of_scales = state_.point.curvature;
    const auto mean_curvature = [&](std::size_t row) {
      T sum = 0, most = 0;
      for (std::size_t at = row; at < state_.row_length; at += state_.row_stride) {
        sum += state_.curvatures()[at];
        most = std::max(most, state_.curvatures()[at]);
      }
      return RowLoss::kCoupled ? (sum - most) / static_cast<T>(state_.outputs()) : sum;
    };
    state_.find_diagonal(mean_curvature, state_.scales());
    const std::size_t columns = state_.job.data->columns(), sampling = columns / 4096 + 1;
    DiagonalFloor sample;
    for (std::size_t j = 0; j < columns; j += sampling) sample.add(state_.scales()[j]);
    state_.sweep(columns, [&, floor = static_cast<T>(sample.floor())](Range own) {
      for (T& scale : std::span(state_.scales() + own.first, own.size())) scale = 1 / (scale + floor);
      return 0;
    });
  }

  // Coupled outputs can only move against each other: this much of the basis's curvature is not there.
  InnerProducts measure_coupling(std::size_t count, Range rows) {
    InnerProducts found;
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      Coefficients pulls;
      double total = 0;
      for (std::size_t at = row; at < state_.row_length; at += state_.row_stride) {
        if (state_.curvatures()[at] == 0) continue;
        total += state_.curvatures()[at];
        for (std::size_t a = 0; a < count; ++a) pulls[a] += state_.curvatures()[at] * state_.changes(a)[at];
      }
      for (std::size_t a = 0; a < count && total > 0; ++a) {
        for (std::size_t b = 0; b < count; ++b) found.of[a][b] -= pulls[a] * pulls[b] / total;
      }
    }
    return found;
  }

  // Leaves the step in the newest place of the basis, and returns how far to go along it.
  double take_step(bool only_block) {
    constexpr double kLeastShare = std::is_same_v<T, float> ? 1e-4 : 1e-10;
    const BasisPlaces places = BasisPlaces::plain(state_.steps);
    const std::size_t count = places.count, newest = places.newest;
    renew_scales();
    state_.sweep(state_.job.data->columns(), [&](Range own) {
      for (std::size_t first = 0; first < state_.column_length; first += state_.job.vector_stride()) {
        const T *const g = state_.gradient() + first, *const scale = state_.scales();
        T* const to = state_.direction(newest) + first;
        for (std::size_t j = own.first; j < own.last; ++j) to[j] = only_block ? 0 : g[j] * scale[j];
      }
      return 0;
    });
    state_.for_each_in_block([&](std::size_t, std::size_t j) {
      if (only_block)
        state_.direction(newest)[j] = state_.gradient()[j] * state_.scales()[j % state_.job.vector_stride()];
    });
    state_.multiply(state_.direction(newest), state_.changes(newest), state_.outputs());

    const cpu::Rows<T> directions{state_.direction(0), count, state_.column_length, state_.column_length};
    const cpu::Rows<T> basis{state_.changes(0), count, state_.row_length, state_.row_length};
    const std::uint32_t others[] = {static_cast<std::uint32_t>(newest), kBasisSize, kBasisSize + 1};
    const InnerProducts by_column = state_.sweep(state_.column_length, [&](Range own) {
      return cpu::inner_products<T>(
          state_.kernels,
          {state_.direction(0), std::size(others), state_.column_length, state_.column_length, others},
          directions, own);
    });
    InnerProducts hessian = state_.sweep(state_.row_length, [&](Range own) {
      return cpu::weighted_products(state_.kernels, basis, state_.curvatures(), own);
    });
    if constexpr (RowLoss::kCoupled)
      hessian += state_.sweep(state_.job.data->rows, [&](Range own) { return measure_coupling(count, own); });
    const SubspaceModel::Step step = model_.minimise(places, by_column, hessian, kLeastShare);
    state_.sweep(state_.column_length, [&](Range own) {
      return cpu::combine(directions, step.coefficients, own, state_.direction(newest)), 0;
    });
    state_.sweep(state_.row_length, [&](Range own) {
      return cpu::combine(basis, step.coefficients, own, state_.changes(newest)), 0;
    });
    if (!(step.predicted_decrease > 0)) return 0;

    const T* const change = state_.changes(newest);
    return find_flat_length(-2 * step.predicted_decrease, [&](double length) {
      return step.ws + length * step.ss -
             state_.sweep_rows([&](std::size_t row, const Example& example, double* s, SweepTotals& totals) {
               double *held = s + state_.outputs(), *b = held + state_.outputs();
               for (std::size_t c = 0, at = row; c < state_.outputs(); ++c, at += state_.row_stride)
                 s[c] = state_.scores()[at] + length * change[at];
               state_.imply(row, example, s, state_.width, held, b);
               for (std::size_t c = 0; c < state_.outputs(); ++c)
                 totals[0] += b[c] * change[c * state_.row_stride + row];
             })[0];
    });
  }

  SubspaceState<T, RowLoss> state_;
  SubspaceProof<T, RowLoss> proof_;
  SubspaceModel model_;
  double least_width_ = 0;
};

template <class RowLoss>
Solution solve_with(const Dataset& x, const Task& task, double gap, bool exact_zeros) {
  return x.precision == Precision::kSingle
             ? SubspaceMultipliers<float, RowLoss>(x, task, gap, exact_zeros).run()
             : SubspaceMultipliers<double, RowLoss>(x, task, gap, exact_zeros).run();
}

}  // namespace

Solution solve_in_passes(const Dataset& x, const Task& task, double gap, bool exact_zeros) {
  return task.loss == LossKind::kCrammerSinger ? solve_with<CrammerSingerDual>(x, task, gap, exact_zeros)
                                               : solve_with<IntervalDual>(x, task, gap, exact_zeros);
}

}  // namespace lgpu::descent
