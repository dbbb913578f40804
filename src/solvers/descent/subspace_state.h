#pragma once

// Where the method of subspace_multipliers.cpp stands, and the passes over X that its steps and its proof
// share.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "backend/cpu/add_up.h"
#include "backend/cpu/pass.h"
#include "solvers/descent/task.h"
#include "solvers/gap_test.h"
#include "solvers/newton/rounding.h"
#include "solvers/newton/subspace_model.h"

namespace lgpu::descent {

// What a sweep over the rows or the columns adds up. Each names its own.
struct SweepTotals : std::array<double, 6> {
  SweepTotals& operator+=(const SweepTotals& more) {
    for (std::size_t i = 0; i < size(); ++i) (*this)[i] += more[i];
    return *this;
  }
};

// The objective, and what the dual variables b that its scores imply say of it.
struct KinkPoint {
  double objective = 0;
  double of_rows = 0;           // the rows' share of the gap
  double gradient_squares = 0;  // of w - X'b, outside the block
  double block_squares = 0;     // and in it
  double curvature = 0;         // of all rows
  double dual_squares = 0;
  std::size_t support = 0;
};

// Vectors of columns and of rows hold one output after another.
template <class T, class RowLoss>
class SubspaceState {
  using Pass = cpu::Pass<T>;

 public:
  SubspaceState(const Dataset& x, const Task& problem, double gap)
      : task(problem),
        loss(task),
        job{.data = &x, .labels = {}, .width = task.outputs, .threads = task.threads},
        test(gap),
        rounding(x),
        row_stride(round_up(x.rows, cpu::kAddUpUnit)),
        row_length(task.outputs * row_stride),
        column_length(task.outputs * job.vector_stride()),
        runner_(x.is_dense() ? cpu::make_dense_runner(job, kernels) : cpu::make_sparse_runner(job, kernels)),
        slots_(task.outputs),
        by_column_((kBasisSize + 3) * column_length),
        by_row_((kBasisSize + 4) * row_length) {
    std::iota(slots_.begin(), slots_.end(), 0);
  }

  std::size_t outputs() const { return loss.outputs(); }
  // The basis comes first in both arrays.
  T* direction(std::size_t place) { return &by_column_[place * column_length]; }
  T* weights() { return direction(kBasisSize); }
  T* gradient() { return direction(kBasisSize + 1); }
  T* scales() { return direction(kBasisSize + 2); }  // the inverse of the preconditioner, for any output
  T* changes(std::size_t place) { return &by_row_[place * row_length]; }
  T* scores() { return changes(kBasisSize); }
  T* centre() { return changes(kBasisSize + 1); }
  T* duals() { return changes(kBasisSize + 2); }
  T* curvatures() { return changes(kBasisSize + 3); }
  // Between steps, the place that the next one takes is scratch.
  T* spare_by_column() { return direction(BasisPlaces::plain(steps).newest); }
  T* spare_by_row() { return changes(BasisPlaces::plain(steps).newest); }

  // Calls visit(place in the block, place among the weights).
  template <class Visit>
  void for_each_in_block(const Visit& visit) const {
    for (std::size_t a = 0; task.block != nullptr && a < task.block->size(); ++a) {
      for (std::size_t c = 0; c < outputs(); ++c)
        visit(a, c * job.vector_stride() + task.block->columns[a].number);
    }
  }

  template <class Part>
  auto sweep(std::size_t count, const Part& part) {
    decltype(part(Range{})) total{};
    cpu::add_up(
        job.threads, std::span(slots_).first(1), count, [&](std::size_t, Range own) { return part(own); },
        [&](std::size_t, const auto& sum) { total = sum; });
    return total;
  }

  // Calls visit(row, its example, scratch for three numbers by output, totals) for the rows that are present.
  template <class Visit>
  SweepTotals sweep_rows(const Visit& visit) {
    return sweep(job.data->rows, [&](Range own) {
      std::conditional_t<RowLoss::kCoupled, std::vector<double>, std::array<double, 3>> scratch{};
      if constexpr (RowLoss::kCoupled) scratch.resize(3 * outputs());
      SweepTotals totals{};
      for (std::size_t row = own.first; row < own.last; ++row) {
        if (task.examples[row].cost != 0) visit(row, task.examples[row], scratch.data(), totals);
      }
      return totals;
    });
  }

  // out = X in
  void multiply(const T* in, T* out, std::size_t outputs) {
    const auto keep = [&](std::size_t, std::size_t c, Range rows, T* products) {
      std::copy_n(products, rows.size(), out + c * row_stride + rows.first);
    };
    runner_->run({.slots = std::span(slots_).first(outputs), .in = in, .transform = keep});
  }

  // out = X' in
  void accumulate(const T* in, T* out) {
    const auto give = [&](std::size_t, std::size_t c, Range rows, T* multipliers) {
      std::copy_n(in + c * row_stride + rows.first, rows.size(), multipliers);
    };
    runner_->run({.slots = slots_, .transform = give, .out = out, .accumulation = Pass::kPrecise});
  }

  // Of X'HX, where weight(row) is H.
  template <class Weight>
  void find_diagonal(const Weight& weight, T* out) {
    const auto give = [&](std::size_t, std::size_t, Range rows, T* multipliers) {
      for (std::size_t row = rows.first; row < rows.last; ++row) *multipliers++ = static_cast<T>(weight(row));
    };
    runner_->run(
        {.slots = std::span(slots_).first(1), .transform = give, .out = out, .accumulation = Pass::kSquares});
  }

  // Sets `b` to the dual variables that these scores imply. `held` is scratch.
  void imply(std::size_t row, const Example& example, const double* s, double at_width, double* held,
             double* b) {
    for (std::size_t c = 0; c < outputs(); ++c) held[c] = centre()[c * row_stride + row];
    loss.step(example, s, held, at_width / example.cost, b);
  }

  // Goes `length` along the step. With a `centre_width`, the centre moves to what that width implies there.
  void evaluate(double length, double centre_width) {
    const T* const change = changes(BasisPlaces::plain(steps).newest);
    const double sharpness = 1 / width;
    const auto [losses, dual_term, overlap, curvature, dual_squares, support] = std::array<double, 6>(
        sweep_rows([&](std::size_t row, const Example& example, double* s, SweepTotals& totals) {
          double *held = s + outputs(), *b = held + outputs();
          for (std::size_t c = 0, at = row; c < outputs(); ++c, at += row_stride)
            s[c] = scores()[at] += static_cast<T>(length) * change[at];
          if (centre_width > 0) {
            imply(row, example, s, centre_width, held, b);
            for (std::size_t c = 0; c < outputs(); ++c) centre()[c * row_stride + row] = static_cast<T>(b[c]);
          }
          imply(row, example, s, width, held, b);
          totals[0] += loss.loss(example, s);
          totals[1] += loss.dual_term(example, b);
          for (std::size_t c = 0, at = row; c < outputs(); ++c, at += row_stride) {
            duals()[at] = static_cast<T>(b[c]);
            totals[2] += b[c] * s[c];
            totals[3] += curvatures()[at] =
                static_cast<T>(example.cost * sharpness * loss.is_free(example, b, c));
            totals[4] += b[c] * b[c];
            totals[5] += b[c] != 0;
          }
        }));
    accumulate(duals(), gradient());
    // The block's sums would drown the others, so they stay out of the sweep.
    const T* const step = direction(BasisPlaces::plain(steps).newest);
    std::vector<std::pair<std::size_t, double>> in_block;
    for_each_in_block([&](std::size_t, std::size_t j) {
      in_block.emplace_back(j, std::exchange(gradient()[j], static_cast<T>(weights()[j] + length * step[j])));
    });
    SweepTotals squares = sweep(column_length, [&](Range own) {
      T *const w = weights(), *const g = gradient();
      const auto along = static_cast<T>(length);
      double of_weights = 0, of_sums = 0, of_gradient = 0;
#pragma omp simd reduction(+ : of_weights, of_sums, of_gradient)
      for (std::size_t j = own.first; j < own.last; ++j) {
        const double weight = w[j] += along * step[j], sum = g[j];
        g[j] = static_cast<T>(weight - sum);
        of_weights += weight * weight;
        of_sums += sum * sum;
        of_gradient += (weight - sum) * (weight - sum);
      }
      return SweepTotals{{of_weights, of_sums, of_gradient}};
    });
    for (const auto& [j, sum] : in_block) {
      gradient()[j] = static_cast<T>(weights()[j] - sum);
      squares[1] += sum * sum;
      squares[3] += double{gradient()[j]} * gradient()[j];
    }
    point = {.objective = losses + squares[0] / 2,
             .of_rows = std::max(losses - dual_term + overlap, 0.0),
             .gradient_squares = squares[2],
             .block_squares = squares[3],
             .curvature = curvature,
             .dual_squares = dual_squares,
             .support = static_cast<std::size_t>(support)};
    // This bound holds however far the scores have drifted from X w.
    test.raise_bound(dual_term - std::pow(std::sqrt(squares[1]) + measure_noise(0).residual, 2) / 2);
  }

  // `weighted_squares` is the sum of cost * (value * weight)^2 over all entries.
  RoundingModel::Noise measure_noise(double weighted_squares) const {
    ProblemState state;
    // A row's loss is no steeper than its cost, in each of at most two scores.
    state.trial = {.loss = all_costs * (RowLoss::kCoupled ? 2 : 0.5),
                   .slope_squares = point.dual_squares,
                   .objective = point.objective,
                   .weighted_squares = weighted_squares};
    return rounding.noise(state, job.data->sum_of_squares, 0);
  }

  const Task& task;
  const RowLoss loss;
  const cpu::Kernels<T>& kernels = cpu::kernels<T>();
  const Job job;
  GapTest test;
  const RoundingModel rounding;
  const std::size_t row_stride, row_length, column_length;
  KinkPoint point;
  int steps = 0;
  double all_costs = 0;
  double width = 0;                // of the rounded kink
  double curvature_of_scales = 0;  // that of all rows when scales() was made, or 0 if it is stale

 private:
  const std::unique_ptr<cpu::PassRunner<T>> runner_;
  std::vector<std::size_t> slots_;  // the outputs
  Buffer<T> by_column_, by_row_;
};

}  // namespace lgpu::descent
