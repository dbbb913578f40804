// The method of multipliers (see multipliers.cpp) with TRON's subspace steps inside. The centre moves after a
// few steps, and the subspace stays useful when it does.

#include "solvers/descent/subspace_multipliers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backend/cpu/add_up.h"
#include "backend/cpu/basis.h"
#include "backend/cpu/pass.h"
#include "solvers/descent/dual_losses.h"
#include "solvers/descent/kink_proof.h"
#include "solvers/descent/rounded_kink.h"
#include "solvers/gap_test.h"
#include "solvers/newton/rounding.h"
#include "solvers/newton/subspace_model.h"

namespace lgpu::descent {
namespace {

// An iteration has so many steps that a limit which is enough for descent's passes is enough here too.
constexpr int kStepsPerIteration = 8;
constexpr int kMostSubspaceSteps = 400;

// What a sweep over the rows or the columns adds up. Each names its own.
struct Totals : std::array<double, 6> {
  Totals& operator+=(const Totals& more) {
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
class SubspaceMultipliers {
  using Pass = cpu::Pass<T>;

 public:
  SubspaceMultipliers(const Dataset& x, const Task& task, double gap, bool exact_zeros)
      : task_(task),
        exact_zeros_(exact_zeros),
        loss_(task),
        job_{.data = &x, .labels = {}, .width = task.outputs, .threads = task.threads},
        runner_(x.is_dense() ? cpu::make_dense_runner(job_, kernels_)
                             : cpu::make_sparse_runner(job_, kernels_)),
        test_(gap),
        rounding_(x),
        slots_(task.outputs),
        row_stride_(round_up(x.rows, cpu::kAddUpUnit)),
        row_length_(task.outputs * row_stride_),
        length_(task.outputs * job_.vector_stride()),
        by_column_((kBasisSize + 3) * length_),
        by_row_((kBasisSize + 4) * row_length_) {
    std::iota(slots_.begin(), slots_.end(), 0);
  }

  Solution run() {
    Solution solution{.termination = iterate()};
    solution.iterations = (steps_ + kStepsPerIteration - 1) / kStepsPerIteration;
    solution.objective = point_.objective;
    solution.lower_bound = test_.bound() - noise_;
    solution.support = point_.support;
    const std::size_t columns = job_.data->columns();
    solution.weights = Buffer<double>(outputs() * columns);
    sweep(columns, [&](Range own) {
      for (std::size_t c = 0; c < outputs(); ++c)
        std::copy_n(weights() + c * job_.vector_stride() + own.first, own.size(),
                    solution.weights.data() + c * columns + own.first);
      return Totals{};
    });
    return solution;
  }

 private:
  Termination iterate() {
    constexpr int kEasySteps = 3;
    constexpr double kNarrowing = 0.7;
    start();
    bool only_block = false;
    for (int steps_here = 1;; ++steps_here, ++steps_) {
      if (!std::isfinite(point_.objective + point_.gradient_squares)) return Termination::kCrawling;
      const bool is_close = steps_ > 0 && is_worth_proving();
      // The proof charges far more for a gradient in the block, so a step in the block alone comes first.
      only_block = is_close && task_.block != nullptr && !only_block;
      if (is_close && !only_block) {
        if (is_solved(/*may_go_on=*/true)) return Termination::kConverged;
        if (4 * noise_ > test_.allowed_gap(point_.objective)) return Termination::kCrawling;
      }
      task_.on_progress(share_done(1, expected_gap() / point_.objective, test_.tolerance()));
      if (steps_ == kMostSubspaceSteps || steps_ / kStepsPerIteration >= task_.most_iterations) {
        if (is_solved(/*may_go_on=*/false)) return Termination::kConverged;
        return steps_ == kMostSubspaceSteps ? Termination::kCrawling : Termination::kOutOfIterations;
      }
      const double length = take_step(only_block);
      // Once the rows' share of the gap is small enough, all that is left is to bring the gradient down.
      const bool moves_centre =
          !only_block &&
          point_.of_rows > std::max(point_.gradient_squares, test_.allowed_gap(point_.objective)) / 2;
      const double old_width = width_;
      if (moves_centre && std::exchange(steps_here, 0) <= kEasySteps)
        width_ = std::max(kNarrowing * width_, least_width_);
      evaluate(length, moves_centre ? old_width : 0);
    }
  }

  // With a block, only the proof can tell the gap.
  double expected_gap() const {
    const double gap = test_.gap(point_.objective);
    return task_.block != nullptr ? std::min(gap, point_.of_rows + point_.gradient_squares / 2) : gap;
  }

  // Where exact zeros would cost the proof, further steps may make room for them.
  bool is_solved(bool may_go_on) {
    constexpr int kStepsBetweenTries = 4;
    if (!prove()) return false;
    if (!exact_zeros_ || clear_unsupported_columns()) return true;
    next_proof_ = steps_ + kStepsBetweenTries;
    return !may_go_on;
  }

  bool is_worth_proving() const {
    return steps_ >= next_proof_ && expected_gap() + noise_ <= test_.allowed_gap(point_.objective);
  }

  std::size_t outputs() const { return loss_.outputs(); }
  // The basis comes first in both arrays.
  T* direction(std::size_t place) { return &by_column_[place * length_]; }
  T* weights() { return direction(kBasisSize); }
  T* gradient() { return direction(kBasisSize + 1); }
  T* scales() { return direction(kBasisSize + 2); }  // the inverse of the preconditioner, for any output
  T* changes(std::size_t place) { return &by_row_[place * row_length_]; }
  T* scores() { return changes(kBasisSize); }
  T* centre() { return changes(kBasisSize + 1); }
  T* duals() { return changes(kBasisSize + 2); }
  T* curvatures() { return changes(kBasisSize + 3); }
  // Between steps, the place that the next one takes is scratch.
  T* spare_by_column() { return direction(BasisPlaces::plain(steps_).newest); }
  T* spare_by_row() { return changes(BasisPlaces::plain(steps_).newest); }

  // Calls visit(place in the block, place among the weights).
  template <class Visit>
  void for_each_in_block(const Visit& visit) const {
    for (std::size_t a = 0; task_.block != nullptr && a < task_.block->size(); ++a) {
      for (std::size_t c = 0; c < outputs(); ++c)
        visit(a, c * job_.vector_stride() + task_.block->columns[a].number);
    }
  }

  template <class Part>
  auto sweep(std::size_t count, const Part& part) {
    decltype(part(Range{})) total{};
    cpu::add_up(
        job_.threads, std::span(slots_).first(1), count, [&](std::size_t, Range own) { return part(own); },
        [&](std::size_t, const auto& sum) { total = sum; });
    return total;
  }

  // Calls visit(row, its example, scratch for three numbers by output, totals) for the rows that are present.
  template <class Visit>
  Totals sweep_rows(const Visit& visit) {
    return sweep(job_.data->rows, [&](Range own) {
      std::conditional_t<RowLoss::kCoupled, std::vector<double>, std::array<double, 3>> scratch{};
      if constexpr (RowLoss::kCoupled) scratch.resize(3 * outputs());
      Totals totals{};
      for (std::size_t row = own.first; row < own.last; ++row) {
        if (task_.examples[row].cost != 0) visit(row, task_.examples[row], scratch.data(), totals);
      }
      return totals;
    });
  }

  // out = X in
  void multiply(const T* in, T* out, std::size_t outputs) {
    const auto keep = [&](std::size_t, std::size_t c, Range rows, T* products) {
      std::copy_n(products, rows.size(), out + c * row_stride_ + rows.first);
    };
    runner_->run({.slots = std::span(slots_).first(outputs), .in = in, .transform = keep});
  }

  // out = X' in
  void accumulate(const T* in, T* out) {
    const auto give = [&](std::size_t, std::size_t c, Range rows, T* multipliers) {
      std::copy_n(in + c * row_stride_ + rows.first, rows.size(), multipliers);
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

  void start() {
    const Totals at_zero =
        sweep_rows([&](std::size_t, const Example& example, const double* zeros, Totals& totals) {
          totals[0] += loss_.loss(example, zeros);
          totals[1] += example.cost;
        });
    all_costs_ = at_zero[1];
    const double light_squares =
        task_.block != nullptr ? task_.block->other_squares : job_.data->sum_of_squares;
    const KinkWidths widths = first_widths(at_zero[0], all_costs_, light_squares, job_.data->rows);
    width_ = widths.first;
    least_width_ = widths.least;
    evaluate(0, 0);
  }

  // Sets `b` to the dual variables that these scores imply. `held` is scratch.
  void imply(std::size_t row, const Example& example, const double* s, double width, double* held,
             double* b) {
    for (std::size_t c = 0; c < outputs(); ++c) held[c] = centre()[c * row_stride_ + row];
    loss_.step(example, s, held, width / example.cost, b);
  }

  // Goes `length` along the step. With a `centre_width`, the centre moves to what that width implies there.
  void evaluate(double length, double centre_width) {
    const T* const change = changes(BasisPlaces::plain(steps_).newest);
    const double sharpness = 1 / width_;
    const auto [loss, dual_term, overlap, curvature, dual_squares, support] = std::array<double, 6>(
        sweep_rows([&](std::size_t row, const Example& example, double* s, Totals& totals) {
          double *held = s + outputs(), *b = held + outputs();
          for (std::size_t c = 0, at = row; c < outputs(); ++c, at += row_stride_)
            s[c] = scores()[at] += static_cast<T>(length) * change[at];
          if (centre_width > 0) {
            imply(row, example, s, centre_width, held, b);
            for (std::size_t c = 0; c < outputs(); ++c)
              centre()[c * row_stride_ + row] = static_cast<T>(b[c]);
          }
          imply(row, example, s, width_, held, b);
          totals[0] += loss_.loss(example, s);
          totals[1] += loss_.dual_term(example, b);
          for (std::size_t c = 0, at = row; c < outputs(); ++c, at += row_stride_) {
            duals()[at] = static_cast<T>(b[c]);
            totals[2] += b[c] * s[c];
            totals[3] += curvatures()[at] =
                static_cast<T>(example.cost * sharpness * loss_.is_free(example, b, c));
            totals[4] += b[c] * b[c];
            totals[5] += b[c] != 0;
          }
        }));
    accumulate(duals(), gradient());
    // The block's sums would drown the others, so they stay out of the sweep.
    const T* const step = direction(BasisPlaces::plain(steps_).newest);
    std::vector<std::pair<std::size_t, double>> in_block;
    for_each_in_block([&](std::size_t, std::size_t j) {
      in_block.emplace_back(j, std::exchange(gradient()[j], static_cast<T>(weights()[j] + length * step[j])));
    });
    Totals squares = sweep(length_, [&](Range own) {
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
      return Totals{{of_weights, of_sums, of_gradient}};
    });
    for (const auto& [j, sum] : in_block) {
      gradient()[j] = static_cast<T>(weights()[j] - sum);
      squares[1] += sum * sum;
      squares[3] += double{gradient()[j]} * gradient()[j];
    }
    point_ = {.objective = loss + squares[0] / 2,
              .of_rows = std::max(loss - dual_term + overlap, 0.0),
              .gradient_squares = squares[2],
              .block_squares = squares[3],
              .curvature = curvature,
              .dual_squares = dual_squares,
              .support = static_cast<std::size_t>(support)};
    // This bound holds however far the scores have drifted from X w.
    test_.raise_bound(dual_term - std::pow(std::sqrt(squares[1]) + measure_noise(0).residual, 2) / 2);
  }

  // `weighted_squares` is the sum of cost * (value * weight)^2 over all entries.
  RoundingModel::Noise measure_noise(double weighted_squares) const {
    ProblemState state;
    // A row's loss is no steeper than its cost, in each of at most two scores.
    state.trial = {.loss = all_costs_ * (RowLoss::kCoupled ? 2 : 0.5),
                   .slope_squares = point_.dual_squares,
                   .objective = point_.objective,
                   .weighted_squares = weighted_squares};
    return rounding_.noise(state, job_.data->sum_of_squares, 0);
  }

  // Judges the weights by scores that are fresh.
  bool prove() {
    multiply(weights(), scores(), outputs());
    evaluate(0, 0);
    find_diagonal([&](std::size_t row) { return task_.examples[row].cost; }, scales());
    curvature_of_scales_ = 0;
    const RoundingModel::Noise noise = measure_noise(sweep(job_.data->columns(), [&](Range own) {
      double sum = 0;
      for (std::size_t c = 0; c < outputs(); ++c) {
        const T* const w = weights() + c * job_.vector_stride();
        for (std::size_t j = own.first; j < own.last; ++j) sum += double{scales()[j]} * w[j] * w[j];
      }
      return sum;
    }));
    noise_ = noise.objective;
    for_each_in_block([&](std::size_t a, std::size_t j) {
      noise_ += all_costs_ * task_.block->score_error(a, weights()[j]);
    });
    const double residual = std::sqrt(point_.gradient_squares + point_.block_squares) + noise.residual;
    test_.raise_bound(point_.objective - point_.of_rows - 2 * noise_ - residual * residual / 2);
    if constexpr (std::is_same_v<T, double>) {
      if (task_.block != nullptr && !test_.is_met(point_.objective, noise_)) raise_bound_with_block();
    }
    return test_.is_met(point_.objective, noise_);
  }

  void raise_bound_with_block() {
    next_proof_ = steps_ + 1;
    const auto times_room = [&](std::size_t column, std::span<const double> along, std::span<double> out) {
      ++next_proof_;  // so the proofs that fail take no longer than the steps
      task_.on_progress(0);
      multiply_by_room(column, along, out.data());
    };
    const KinkBlockPoint point{
        task_,          {job_.vector_stride(), outputs()}, {weights(), length_},      {gradient(), length_},
        point_.of_rows, std::sqrt(point_.dual_squares),    rounding_.product_error(), times_room};
    test_.raise_bound(point_.objective - 2 * noise_ - gap_with_block(point, kInfinity));
  }

  // KinkBlockPoint::multiply
  void multiply_by_room(std::size_t column, std::span<const double> along, T* out) {
    T *const unit = spare_by_column(), *const by_row = spare_by_row();
    for_each_index(job_.data->columns(), job_.threads, [&](std::size_t j) { unit[j] = j == column ? 1 : 0; });
    multiply(unit, by_row, 1);
    sweep(job_.data->rows, [&](Range own) {
      std::vector<double> b(outputs()), change(outputs());
      for (std::size_t row = own.first; row < own.last; ++row) {
        for (std::size_t c = 0; c < outputs(); ++c) {
          b[c] = duals()[c * row_stride_ + row];
          change[c] = by_row[row] * along[c];
        }
        const bool has_room = loss_.has_room(task_.examples[row], b.data());
        if (has_room) loss_.apply_room(task_.examples[row], b.data(), change.data());
        for (std::size_t c = 0; c < outputs(); ++c) by_row[c * row_stride_ + row] = has_room ? change[c] : 0;
      }
      return 0;
    });
    accumulate(by_row, out);
  }

  // For one output. Returns false, and leaves the weights alone, if it would undo the proof.
  bool clear_unsupported_columns() {
    T *const cleared = spare_by_column(), *const its_scores = spare_by_row();
    const std::size_t columns = job_.data->columns();
    find_diagonal([&](std::size_t row) { return duals()[row] != 0; }, cleared);
    const double squares = sum_by_index(columns, job_.threads, [&](std::size_t j) {
      const double weight = cleared[j] = cleared[j] != 0 ? weights()[j] : 0;
      return weight * weight;
    });
    multiply(cleared, its_scores, 1);
    const double objective =
        squares / 2 + sweep_rows([&](std::size_t row, const Example& example, double* s, Totals& totals) {
          *s = its_scores[row];
          totals[0] += loss_.loss(example, s);
        })[0];
    if (!test_.is_met(objective, noise_)) return false;
    for_each_index(columns, job_.threads, [&](std::size_t j) { weights()[j] = cleared[j]; });
    point_.objective = objective;
    return true;
  }

  // All outputs share one diagonal, so that each column's weights keep their sum of 0.
  void renew_scales() {
    if (point_.curvature < 2 * curvature_of_scales_ && 2 * point_.curvature > curvature_of_scales_) return;
    curvature_of_scales_ = point_.curvature;
    const auto mean_curvature = [&](std::size_t row) {
      T sum = 0, most = 0;
      for (std::size_t at = row; at < row_length_; at += row_stride_) {
        sum += curvatures()[at];
        most = std::max(most, curvatures()[at]);
      }
      return RowLoss::kCoupled ? (sum - most) / static_cast<T>(outputs()) : sum;
    };
    find_diagonal(mean_curvature, scales());
    const std::size_t columns = job_.data->columns(), sampling = columns / 4096 + 1;
    DiagonalFloor sample;
    for (std::size_t j = 0; j < columns; j += sampling) sample.add(scales()[j]);
    sweep(columns, [&, floor = static_cast<T>(sample.floor())](Range own) {
      for (T& scale : std::span(scales() + own.first, own.size())) scale = 1 / (scale + floor);
      return 0;
    });
  }

  // Coupled outputs can only move against each other: this much of the basis's curvature is not there.
  InnerProducts measure_coupling(std::size_t count, Range rows) {
    InnerProducts found;
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      Coefficients pulls;
      double total = 0;
      for (std::size_t at = row; at < row_length_; at += row_stride_) {
        if (curvatures()[at] == 0) continue;
        total += curvatures()[at];
        for (std::size_t a = 0; a < count; ++a) pulls[a] += curvatures()[at] * changes(a)[at];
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
    const BasisPlaces places = BasisPlaces::plain(steps_);
    const std::size_t count = places.count, newest = places.newest;
    renew_scales();
    sweep(job_.data->columns(), [&](Range own) {
      for (std::size_t first = 0; first < length_; first += job_.vector_stride()) {
        const T *const g = gradient() + first, *const scale = scales();
        T* const to = direction(newest) + first;
        for (std::size_t j = own.first; j < own.last; ++j) to[j] = only_block ? 0 : g[j] * scale[j];
      }
      return 0;
    });
    for_each_in_block([&](std::size_t, std::size_t j) {
      if (only_block) direction(newest)[j] = gradient()[j] * scales()[j % job_.vector_stride()];
    });
    multiply(direction(newest), changes(newest), outputs());

    const cpu::Rows<T> directions{direction(0), count, length_, length_};
    const cpu::Rows<T> basis{changes(0), count, row_length_, row_length_};
    const std::uint32_t others[] = {static_cast<std::uint32_t>(newest), kBasisSize, kBasisSize + 1};
    const InnerProducts by_column = sweep(length_, [&](Range own) {
      return cpu::inner_products<T>(kernels_, {direction(0), std::size(others), length_, length_, others},
                                    directions, own);
    });
    InnerProducts hessian = sweep(
        row_length_, [&](Range own) { return cpu::weighted_products(kernels_, basis, curvatures(), own); });
    if constexpr (RowLoss::kCoupled)
      hessian += sweep(job_.data->rows, [&](Range own) { return measure_coupling(count, own); });
    const SubspaceModel::Step step = model_.minimise(places, by_column, hessian, kLeastShare);
    sweep(length_,
          [&](Range own) { return cpu::combine(directions, step.coefficients, own, direction(newest)), 0; });
    sweep(row_length_,
          [&](Range own) { return cpu::combine(basis, step.coefficients, own, changes(newest)), 0; });
    if (!(step.predicted_decrease > 0)) return 0;

    const T* const change = changes(newest);
    return find_flat_length(-2 * step.predicted_decrease, [&](double length) {
      return step.ws + length * step.ss -
             sweep_rows([&](std::size_t row, const Example& example, double* s, Totals& totals) {
               double *held = s + outputs(), *b = held + outputs();
               for (std::size_t c = 0, at = row; c < outputs(); ++c, at += row_stride_)
                 s[c] = scores()[at] + length * change[at];
               imply(row, example, s, width_, held, b);
               for (std::size_t c = 0; c < outputs(); ++c) totals[0] += b[c] * change[c * row_stride_ + row];
             })[0];
    });
  }

  const Task& task_;
  const bool exact_zeros_;
  const RowLoss loss_;
  const cpu::Kernels<T>& kernels_ = cpu::kernels<T>();
  const Job job_;
  const std::unique_ptr<cpu::PassRunner<T>> runner_;
  GapTest test_;
  const RoundingModel rounding_;
  std::vector<std::size_t> slots_;  // the outputs
  const std::size_t row_stride_, row_length_, length_;
  Buffer<T> by_column_, by_row_;
  SubspaceModel model_;
  KinkPoint point_;
  int steps_ = 0;
  int next_proof_ = 0;  // the first step at which it may be tried
  double all_costs_ = 0, width_ = 0, least_width_ = 0;
  double curvature_of_scales_ = 0;
  double noise_ = 0;  // in the objective, as of the last proof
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
