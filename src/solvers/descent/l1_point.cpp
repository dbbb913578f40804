#include "solvers/descent/l1_point.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "math/kernels.h"
#include "solvers/descent/l1_step.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

struct Totals {
  double loss = 0, slope_squares = 0;

  Totals operator+(const Totals& more) const {
    return {loss + more.loss, slope_squares + more.slope_squares};
  }
};

}  // namespace

L1Point::L1Point(const L1Matrix& matrix, const L1Block& its_block, const Task& its_task, ColumnScreen& screen)
    : x(matrix),
      block(its_block),
      task(its_task),
      model(x.make_model(task, screen)),
      batches(model->shared() != nullptr
                  ? std::make_unique<Batches>(*model->shared(), task.examples.size(), task.seed)
                  : nullptr),
      weights(x.map().packed_columns),
      scores(task.examples.size()),
      changes(scores.size()),
      slopes(scores.size()),
      curvatures(scores.size()),
      wanted_(block.packed),
      true_curvatures_(scores.size()),
      targets_(scores.size()),
      costs_(scores.size()),
      folds_(scores.size()),
      kept_curvature_(task.loss == LossKind::kLogistic ? 0 : 0.3) {
  std::sort(wanted_.begin(), wanted_.end());
}

void L1Point::read_examples() {
  for_each_index(costs_.size(), task.threads, [&](std::size_t row) {
    targets_[row] = task.examples[row].target;
    costs_[row] = task.examples[row].cost;
  });
}

void L1Point::clear(std::span<double> vector) const {
  for_each_index(vector.size(), task.threads, [&](std::size_t i) { vector[i] = 0; });
}

double L1Point::start_at(std::span<const double> initial) {
  read_examples();
  if (std::ranges::any_of(initial, [](double weight) { return weight != 0; })) {
    const double at_zero =
        sum_by_index(costs_.size(), task.threads, [&](std::size_t row) { return costs_[row]; }) *
        (task.loss == LossKind::kLogistic ? std::numbers::ln2 : 1);
    for_each_index(initial.size(), task.threads, [&](std::size_t j) { weights[j] = initial[j]; });
    model->score(weights, scores);
    objective = evaluate(0);
    linearise();
    objective += penalty().at(0);
    if (objective < at_zero) return at_zero;
    clear(weights);
    clear(scores);
    clear(curvatures);
  }
  objective = evaluate(0);
  linearise();
  return objective;
}

void L1Point::take_up_costs() {
  read_examples();
  clear(curvatures);
  objective = evaluate(0) + penalty().at(0);
  linearise();
}

void L1Point::score_afresh() {
  model->score(weights, scores);
  objective = evaluate(0) + penalty().at(0);
}

// Finds the rows' slopes and curvatures this far along the step, and returns the sum of their losses.
double L1Point::evaluate(double length) {
  const Problem problem{.loss = task.loss, .positive_label = 1};
  const RowFacts<double> facts{targets_.data(), costs_.data(), folds_.data()};
  const Totals totals = sum_over(scores.size(), task.threads, [&](Range rows) {
    for (std::size_t row = rows.first; row < rows.last; ++row)
      slopes[row] = scores[row] + length * changes[row];
    cpu::LossSums sums;
    cpu::kernels<double>().evaluate_rows(problem, facts.from(rows.first), &slopes[rows.first],
                                         &true_curvatures_[rows.first], rows.size(), sums);
    return Totals{sums.loss, sums.slope_squares};
  });
  slope_norm = std::sqrt(totals.slope_squares);
  return totals.loss;
}

double L1Point::ridge_of(const Coordinate& at) const { return task.ridge * at.penalty(); }

double L1Point::penalty_gradient_norm() const {
  return sum_over_coordinates([&](const Coordinate& at) {
    return weights[at.column] != 0 ? at.penalty() + ridge_of(at) * std::abs(weights[at.column]) : 0;
  });
}

Coordinates L1Point::list_columns(std::span<const double> row_slopes,
                                  std::span<const double> row_curvatures) {
  Coordinates listed = model->list(row_slopes, row_curvatures, weights, wanted_);
  for (std::size_t place = 0; place < block.size(); ++place) {
    const auto at = std::partition_point(listed.begin(), listed.end(), [&](const Coordinate& each) {
      return each.column < block.packed[place];
    });
    at->place = static_cast<std::uint32_t>(place + 1);
    at->is_free = block.is_free(place);
  }
  if (task.ridge > 0) {
    for_each_index(listed.size(), task.threads, [&](std::size_t i) {
      listed[i].gradient += ridge_of(listed[i]) * weights[listed[i].column];
    });
  }
  return listed;
}

bool L1Point::is_light(std::size_t column) const {
  return !std::binary_search(wanted_.begin(), wanted_.end(), column);
}

void L1Point::linearise() {
  constexpr double kLeastKept = 1e-4;  // of the cost
  for_each_index(curvatures.size(), task.threads, [&](std::size_t row) {
    const double kept = kept_curvature_ * curvatures[row];
    curvatures[row] = std::max(true_curvatures_[row], kept > kLeastKept * costs_[row] ? kept : 0);
  });
  coordinates = list_columns(slopes, curvatures);
  const auto [all, light] = sum_over_coordinates([&](const Coordinate& at) {
    const double size = std::isfinite(x.norms[at.column] * slope_norm)
                            ? violation(weights[at.column], at.gradient, at.penalty())
                            : kInfinity;
    return TwoSums{size, at.place == 0 ? size : 0};
  });
  violations = {all, light};
}

// The squared hinge's model is blind to rows that a step brings back into play, unless they keep some.
void L1Point::adapt_kept_curvature(double length) {
  if (task.loss == LossKind::kLogistic) return;
  kept_curvature_ = length < 1 ? (1 + kept_curvature_) / 2 : std::max(0.1, 0.8 * kept_curvature_);
}

// The logistic loss flattens along the early steps, which are therefore too short. One round of Newton's
// method on the length goes beyond 1, where the rows have just been evaluated. Returns the length, and its
// objective.
double L1Point::lengthen(double& reached) {
  constexpr double kWorthTrying = 1.1, kLongest = 2;
  TwoSums sums = parallel_sum(task.threads, scores.size(), [&](Range rows) {
    double slope = 0, curvature = 0;
#pragma omp simd reduction(+ : slope, curvature)
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      slope += slopes[row] * changes[row];
      curvature += true_curvatures_[row] * changes[row] * changes[row];
    }
    return TwoSums{slope, curvature};
  });
  sums += sum_over_coordinates([&](const Coordinate& at) {
    return TwoSums{ridge_of(at) * (weights[at.column] + at.step) * at.step, ridge_of(at) * at.step * at.step};
  });
  const double slope = sums.first + penalty().norm_at(kLongest) - penalty().norm_at(1),
               curvature = sums.second;
  const double length = std::min(1 - slope / curvature, kLongest);
  if (!(length > kWorthTrying)) return 1;
  if (const double there = evaluate(length) + penalty().at(length); there < reached) {
    reached = there;
    return length;
  }
  evaluate(1);
  return 1;
}

double L1Point::take_step() {
  auto [length, reached] =
      backtrack(penalty(), objective, kRoundoff * objective, [&](double tried) { return evaluate(tried); });
  if (length == 0) {
    clear(changes);
    evaluate(0);
  } else {
    if (length == 1 && task.loss == LossKind::kLogistic && reached < (1 - kLargeGain) * objective)
      length = lengthen(reached);
    for_each_coordinate([&, taken = length](const Coordinate& at) { weights[at.column] += taken * at.step; });
    for_each_index(scores.size(), task.threads,
                   [&, taken = length](std::size_t row) { scores[row] += taken * changes[row]; });
    objective = reached;
  }
  adapt_kept_curvature(length);
  return length;
}

}  // namespace lgpu::descent
