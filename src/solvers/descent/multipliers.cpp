// The method of multipliers with a semismooth Newton method inside (as in Li, Sun and Toh, 2018).
//
// Holding the dual variables near a centre rounds the loss's kink off over a `width` of scores. Newton's
// method minimises that smooth objective, whatever the columns' scales, and only the rows on the rounded part
// add to its Hessian. The dual variables that the minimum implies become the next centre.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/workers.h"
#include "math/cholesky.h"
#include "math/conjugate_gradients.h"
#include "math/kernels.h"
#include "solvers/descent/dual_losses.h"
#include "solvers/descent/dual_state.h"
#include "solvers/descent/kink_proof.h"
#include "solvers/descent/loops.h"
#include "solvers/descent/rounded_kink.h"

namespace lgpu::descent {
namespace {

constexpr int kMostCgSteps = 200;
constexpr double kUsualSteps = 15;  // of Newton's method

// Of forming the Hessian from so many rows and factoring it, in entries.
double factoring_work(const RowMatrix& x, std::size_t outputs, double rows) {
  constexpr double kFactoredPerEntry = 24;  // a third of a cube, by fast matrix products
  const auto size = static_cast<double>(x.width * outputs);
  return rows * gram_work_per_row(x) + size * size * size / kFactoredPerEntry;
}

template <class RowLoss>
class Multipliers {
 public:
  explicit Multipliers(DualState& state)
      : state_(state),
        x_(state.x),
        examples_(state.task.examples),
        loss_(state.task),
        threads_(state.task.threads),
        centre_(state.duals.size()),
        scores_(state.duals.size()),
        changes_(state.duals.size()),
        curvatures_(state.duals.size()),
        gradient_(state.layout.size),
        step_(state.layout.size) {}

  Termination run() {
    constexpr int kMostIdleSteps = 50;
    constexpr double kRoughlySolved = 0.3;
    constexpr double kNarrowing = 0.4;
    constexpr int kMostSteps = 2000;
    constexpr int kEasySteps = 4;
    start();
    const int last_iteration = state_.iterations + kMostSteps;
    int steps_here = 0;  // with this centre
    double least_gap = kInfinity, least_of_rows = kInfinity, best_bound = 0;
    for (int idle_steps = 0; idle_steps < kMostIdleSteps; ++idle_steps) {
      const Gap gap = evaluate();
      if (const auto termination = state_.record(gap.objective, gap.objective - gap.total))
        return *termination;
      if (const double now = state_.test.gap(state_.objective);
          now < 0.999 * least_gap || state_.test.bound() > 1.001 * best_bound) {
        least_gap = now;
        best_bound = state_.test.bound();
        idle_steps = 0;
      }
      // The bound may come only at the very end.
      if (gap.of_rows < least_of_rows / 2) {
        least_of_rows = gap.of_rows;
        idle_steps = 0;
      }
      if (2 * idle_steps == kMostIdleSteps) cg_work_ = kInfinity;
      if (state_.iterations >= last_iteration) return Termination::kOutOfIterations;
      find_step();
      const double decrease = -dot(gradient_, step_) / 2;
      const double length = take_step();
      ++state_.iterations;
      ++steps_here;
      kept_curvature_ = length < 0.5 ? 0.5F : length < 0.9 ? 0.25F : 0.1F;
      // Once the rows' share of the gap is small enough, all that is left is to bring the gradient down.
      if (length > 0.3 && decrease < kRoughlySolved * gap.of_rows &&
          gap.of_rows > state_.test.allowed_gap(gap.objective) / 2) {
        move_centre();
        if (std::exchange(steps_here, 0) <= kEasySteps) width_ = std::max(kNarrowing * width_, least_width_);
      }
    }
    return Termination::kStalled;
  }

 private:
  std::size_t outputs() const { return loss_.outputs(); }
  double stiffness(std::size_t row) const { return width_ / examples_[row].cost; }

  // Calls visit(row, its first place in an array by row and output, scratch for two such rows) for the rows
  // that are present, and adds up the results.
  template <class Visit>
  auto sum_over_rows(const Visit& visit) {
    return sum_over(x_.rows, threads_, [&](Range range) {
      state_.on_progress();
      std::vector<double> scratch(2 * outputs());
      decltype(visit(0, 0, nullptr)) sum{};
      for (std::size_t row = range.first; row < range.last; ++row) {
        if (examples_[row].cost != 0) sum = sum + visit(row, row * outputs(), scratch.data());
      }
      return sum;
    });
  }

  void multiply(const Buffer<double>& vector, Buffer<double>& products) {
    sum_over_rows([&](std::size_t row, std::size_t at, double*) {
      for (std::size_t c = 0; c < outputs(); ++c) products[at + c] = state_.score(row, vector.data(), c);
      return 0;
    });
  }

  // From the best point of an earlier method, if there was one.
  void start() {
    double cost = 0, loss = 0;
    for (const Example& example : examples_) {
      cost += example.cost;
      if (example.cost != 0) loss += loss_.loss(example, scores_.data());
    }
    const double light_squares =
        state_.task.block != nullptr ? state_.task.block->other_squares : x_.sum_of_squares();
    const KinkWidths widths = first_widths(loss, cost, light_squares, x_.rows);
    width_ = widths.first;
    least_width_ = widths.least;
    if (state_.iterations == 0) return;
    if (state_.test.bound() > state_.objective / 2) width_ /= 8;
    std::copy(state_.duals.begin(), state_.duals.end(), centre_.begin());
    std::copy(state_.best_weights.begin(), state_.best_weights.end(), state_.weights.begin());
    multiply(state_.weights, scores_);
  }

  void imply_duals(std::size_t row, const double* scores, double* duals) const {
    loss_.step(examples_[row], scores, &centre_[row * outputs()], stiffness(row), duals);
  }

  void move_centre() {
    sum_over_rows([&](std::size_t row, std::size_t at, double* scratch) {
      imply_duals(row, &scores_[at], scratch);
      std::copy_n(scratch, outputs(), &centre_[at]);
      return 0;
    });
  }

  // Sets the dual variables b that the scores imply, and the gradient w - X'b.
  Gap evaluate() {
    const RowSums sums = sum_over_rows([&](std::size_t row, std::size_t at, double*) {
      imply_duals(row, &scores_[at], &state_.duals[at]);
      return RowSums{loss_.loss(examples_[row], &scores_[at]),
                     loss_.dual_term(examples_[row], &state_.duals[at])};
    });
    return measure_gap(state_, sums, gradient_);
  }

  // A row adds x x' / stiffness to the Hessian for each output, times this.
  double curvature(std::size_t row, std::size_t output) const {
    return curvatures_[row * outputs() + output];
  }

  // Coupled outputs can only move against each other, so for each pair of them, this times both their
  // curvatures comes off.
  double coupling(std::size_t row) const {
    if constexpr (!RowLoss::kCoupled) return 0;
    double sum = 0;
    for (std::size_t c = 0; c < outputs(); ++c) sum += curvature(row, c);
    return 1 / sum;
  }

  double block_weight(std::size_t row, std::size_t c, std::size_t other) const {
    return curvature(row, c) * ((c == other ? 1 : 0) - curvature(row, other) * coupling(row)) /
           stiffness(row);
  }

  // A row that has left the rounded part keeps some curvature, or the next step would drive it straight back.
  void find_curvatures() {
    constexpr float kNegligible = 0.02F;
    for_each_index(x_.rows, threads_, [&](std::size_t row) {
      for (std::size_t c = 0, at = row * outputs(); c < outputs() && examples_[row].cost != 0; ++c) {
        const float kept = kept_curvature_ * curvatures_[at + c];
        const bool free = loss_.is_free(examples_[row], &state_.duals[at], c);
        curvatures_[at + c] = free ? 1 : kept > kNegligible ? kept : 0;
      }
    });
    const auto is_curved = [&](std::size_t row) {
      std::size_t curved_outputs = 0;
      for (std::size_t c = 0; c < outputs(); ++c) curved_outputs += curvature(row, c) > 0 ? 1 : 0;
      return curved_outputs > (RowLoss::kCoupled ? 1 : 0);
    };
    select_indices(
        x_.rows, threads_, is_curved, [&](std::size_t count) { curved_.resize(count); },
        [&](std::size_t place, std::size_t row) { curved_[place] = static_cast<std::uint32_t>(row); });
  }

  void find_step() {
    find_curvatures();
    if (should_factor()) {
      solve_by_factoring();
    } else {
      solve_by_conjugate_gradients();
    }
  }

  // With few rows, a whole solve by conjugate gradients can take less time than one factor. But they need
  // more Newton steps and may fail, so they get only the time that the factors would take.
  bool should_factor() const {
    if (state_.layout.size > kMostFactored) return false;
    const double factoring = factoring_work(x_, outputs(), static_cast<double>(curved_.size()));
    return factoring < kMostCgSteps * product_work() || cg_work_ > kUsualSteps * factoring;
  }

  // Of one step of conjugate gradients, in entries.
  double product_work() const {
    const std::size_t visits = x_.entries / x_.rows * curved_.size() + state_.layout.size;
    return static_cast<double>(4 * visits);
  }

  void solve_by_factoring() {
    constexpr double kRounding = 1e-14;  // of the diagonal, which keeps the pivots positive
    const std::size_t size = state_.layout.size;
    Buffer<double> hessian(size * size);
    std::vector<std::uint32_t> rows;
    std::vector<double> weights;
    for (std::size_t c = 0; c < outputs(); ++c) {
      for (std::size_t other = 0; other <= c; ++other) {
        state_.on_progress();
        rows.clear();
        weights.clear();
        for (const std::uint32_t row : curved_) {
          if (curvature(row, c) == 0 || curvature(row, other) == 0) continue;
          rows.push_back(row);
          weights.push_back(block_weight(row, c, other));
        }
        const Buffer<double> block = gram_matrix(x_, rows, weights, threads_);
        for (std::size_t j = 0; j < x_.width; ++j) {
          std::copy_n(&block[j * x_.width], x_.width, &hessian[(c * x_.width + j) * size + other * x_.width]);
        }
      }
    }
    if constexpr (RowLoss::kCoupled) stiffen_sums(hessian);
    for (std::size_t j = 0; j < size; ++j) {
      hessian[j * size + j] += 1 + kRounding * hessian[j * size + j];
      step_[j] = -gradient_[j];
    }
    cpu::factor_cholesky(hessian.data(), size, size, threads_);
    cpu::kernels<double>().solve_factored({hessian.data(), size, size, size}, step_.data());
  }

  // Moving a column's weights all alike changes no loss, so the penalty alone holds their sum at 0. In a
  // heavy column rounding would drown that, so the factored matrix gets more of it. The step stays the same.
  void stiffen_sums(Buffer<double>& hessian) const {
    const std::size_t size = state_.layout.size;
    for (std::size_t j = 0; j < x_.width; ++j) {
      double trace = 0;
      for (std::size_t at = j; at < size; at += x_.width) trace += hessian[at * size + at];
      for (std::size_t at = j; at < size; at += x_.width) {
        for (std::size_t other = j; other <= at; other += x_.width)
          hessian[at * size + other] += trace / static_cast<double>(outputs() * outputs());
      }
    }
  }

  // Subtracts each column's mean over coupled outputs.
  void centre_outputs(std::span<double> vector) const {
    if constexpr (!RowLoss::kCoupled) return;
    const WeightLayout& layout = state_.layout;
    for (std::size_t j = 0; j < x_.width; ++j) {
      double* column = &vector[j * layout.step];
      double sum = 0;
      for (std::size_t c = 0; c < outputs(); ++c) sum += column[c * layout.output_step];
      for (std::size_t c = 0; c < outputs(); ++c)
        column[c * layout.output_step] -= sum / static_cast<double>(outputs());
    }
  }

  void multiply_hessian(std::span<const double> vector, std::span<double> product) {
    std::copy(vector.begin(), vector.end(), product.begin());
    add_in_parts(curved_.size(), x_.entries / x_.rows * curved_.size(), threads_, product,
                 [&](Range range, double* sum) {
                   std::vector<double> scores(outputs());
                   for (std::size_t i = range.first; i < range.last; ++i) {
                     x_.expect(std::span(curved_).subspan(i), vector.data(), state_.layout.step);
                     add_row_product(curved_[i], vector.data(), scores.data(), sum);
                   }
                 });
  }

  void add_row_product(std::size_t row, const double* vector, double* scores, double* sum) const {
    double total = 0;
    for (std::size_t c = 0; c < outputs(); ++c) {
      if (curvature(row, c) == 0) continue;
      scores[c] = state_.score(row, vector, c);
      total += curvature(row, c) * scores[c];
    }
    const double shared = total * coupling(row);
    for (std::size_t c = 0; c < outputs(); ++c) {
      if (curvature(row, c) == 0) continue;
      state_.add_row(row, curvature(row, c) * (scores[c] - shared) / stiffness(row), sum, c);
    }
  }

  // Preconditioned by the diagonal.
  void solve_by_conjugate_gradients() {
    constexpr double kForcing = 0.02;  // step i must gain this over i of the decrease so far
    const WeightLayout& layout = state_.layout;
    Buffer<double> diagonal(layout.size), residual(layout.size);
    for (const std::uint32_t row : curved_) {
      for (std::size_t c = 0; c < outputs(); ++c) {
        if (curvature(row, c) == 0) continue;
        x_.add_squares(row, block_weight(row, c, c), &diagonal[c * layout.output_step], layout.step);
      }
    }
    DiagonalFloor elements;
    for (const double element : diagonal) elements.add(element);
    const double floor = elements.floor();
    for (std::size_t j = 0; j < layout.size; ++j) {
      diagonal[j] = 1 / (diagonal[j] + floor);
      residual[j] = -gradient_[j];
      step_[j] = 0;
    }
    const auto precondition = [&](std::span<double> rest, std::span<double> z) {
      cg_work_ += product_work();
      state_.on_progress();
      centre_outputs(rest);
      double rz = 0;
      for (std::size_t j = 0; j < layout.size; ++j) {
        z[j] = rest[j] * diagonal[j];
        rz += rest[j] * rest[j] * diagonal[j];
      }
      return rz;
    };
    const auto multiply_centred = [&](std::span<double> direction, std::span<double> product) {
      centre_outputs(direction);
      multiply_hessian(direction, product);
      return dot(direction, product);
    };
    double decrease = 0;
    conjugate_gradients(step_, residual, kMostCgSteps, precondition, multiply_centred,
                        [&](std::size_t steps, double gain) {
                          decrease += gain;
                          return !(static_cast<double>(steps) * gain < kForcing * decrease);
                        });
  }

  // Returns the length taken.
  double take_step() {
    const double first_slope = dot(gradient_, step_);
    if (!(first_slope < 0)) return 1;  // at the minimum already
    multiply(step_, changes_);
    const double step_squares = dot(step_, step_);
    const auto slope_at = [&](double length) {
      return first_slope + length * step_squares +
             sum_over_rows([&](std::size_t row, std::size_t at, double* s) {
               double* duals = s + outputs();
               for (std::size_t c = 0; c < outputs(); ++c) s[c] = scores_[at + c] + length * changes_[at + c];
               imply_duals(row, s, duals);
               double rise = 0;
               for (std::size_t c = 0; c < outputs(); ++c) {
                 rise += (state_.duals[at + c] - duals[c]) * changes_[at + c];
               }
               return rise;
             });
    };
    const double length = find_flat_length(first_slope, slope_at);
    for (std::size_t j = 0; j < step_.size(); ++j) state_.weights[j] += length * step_[j];
    sum_over_rows([&](std::size_t, std::size_t at, double*) {
      for (std::size_t c = 0; c < outputs(); ++c) scores_[at + c] += length * changes_[at + c];
      return 0;
    });
    return length;
  }

  DualState& state_;
  const RowMatrix& x_;
  std::span<const Example> examples_;
  const RowLoss loss_;
  int threads_;
  double width_ = 0;
  double least_width_ = 0;
  double cg_work_ = 0;
  float kept_curvature_ = 0;
  Buffer<double> centre_, scores_, changes_;  // by row, then output
  Buffer<float> curvatures_;                  // likewise; 1 on the rounded part
  Buffer<double> gradient_, step_;
  std::vector<std::uint32_t> curved_;  // the rows that add to the Hessian
};

}  // namespace

Termination run_multipliers(DualState& state) {
  if (state.task.loss == LossKind::kCrammerSinger) return Multipliers<CrammerSingerDual>(state).run();
  return Multipliers<IntervalDual>(state).run();
}

std::optional<double> factored_multipliers_work(const RowMatrix& x, std::size_t outputs) {
  constexpr double kCurvedShare = 0.1;
  if (x.width * outputs > kMostFactored) return std::nullopt;
  const double factoring = factoring_work(x, outputs, kCurvedShare * static_cast<double>(x.rows));
  return kUsualSteps * (1 + factoring / static_cast<double>(x.entries + x.rows) / 2);
}

}  // namespace lgpu::descent
