#include "gpu/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/buffer.h"
#include "core/threads.h"
#include "math/kernels.h"

namespace lgpu::kit {
namespace {

struct Point {
  double objective = 0;
  double gradient_norm = 0;
};

// Adds these rows' share of the gradient, and returns their loss.
double add_rows(const Task& task, Range rows, std::span<const double> weights, std::span<double> gradient) {
  double loss = 0;
  for (std::size_t row = rows.first; row < rows.last; ++row) {
    const double label = task.rows.y[row];
    double margin = 0;
    for (const feature_node* node = task.rows.x[row]; node->index != -1; ++node) {
      margin += label * node->value * weights[node->index - 1];
    }
    const bool logistic = task.solver == Solver::kLogistic;
    const double shortfall = std::max(1 - margin, 0.0);
    loss +=
        logistic ? std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin))) : shortfall * shortfall;
    const double slope = -label * (logistic ? 1 / (1 + std::exp(margin)) : 2 * shortfall);
    for (const feature_node* node = task.rows.x[row]; node->index != -1; ++node) {
      gradient[node->index - 1] += slope * node->value;
    }
  }
  return loss;
}

Point evaluate(const Task& task, std::span<const double> weights) {
  constexpr int kMostParts = 16;  // each has a gradient of its own
  const auto parts = static_cast<std::size_t>(std::min(task.threads, kMostParts));
  std::vector<Buffer<double>> gradients(parts);
  std::vector<double> losses(parts);
  parallel_for(task.threads, parts, [&](std::size_t part) {
    gradients[part] = Buffer<double>(weights.size());
    losses[part] = add_rows(task, even_part(task.rows.l, parts, part), weights, gradients[part]);
  });
  Point point;
  for (const double loss : losses) point.objective += loss;
  double squares = 0;
  for (std::size_t j = 0; j < weights.size(); ++j) {
    double slope = weights[j];
    for (const Buffer<double>& gradient : gradients) slope += gradient[j];
    squares += slope * slope;
    point.objective += weights[j] * weights[j] / 2;
  }
  point.gradient_norm = std::sqrt(squares);
  return point;
}

// is_positive(output, row) and write_weights(output, zeros) say what each output stands for.
Quality judge_some(const Task& task, std::size_t outputs,
                   FunctionRef<bool(std::size_t, std::size_t)> is_positive,
                   FunctionRef<void(std::size_t, std::span<double>)> write_weights) {
  constexpr std::size_t kMostJudged = 10;
  std::vector<double> sides(task.rows.l);
  Task one = task;
  one.rows.y = sides.data();
  Quality total;
  const std::size_t judged = std::min(outputs, kMostJudged);
  for (std::size_t k = 0; k < judged; ++k) {
    const std::size_t output = k * (outputs - 1) / std::max<std::size_t>(judged - 1, 1);
    for (std::size_t row = 0; row < sides.size(); ++row) sides[row] = is_positive(output, row) ? 1 : -1;
    std::vector<double> weights(task.rows.n);
    write_weights(output, weights);
    const Quality quality = judge(one, weights);
    total.objective += quality.objective;
    total.gradient_ratio = std::max(total.gradient_ratio, quality.gradient_ratio);
  }
  return total;
}

// Softmax's, or the sum of all classes' logistic losses.
double loss_of_row(Solver solver, std::span<const double> scores, std::size_t own) {
  const double top = std::ranges::max(scores);
  double sum = 0;
  for (const double score : scores)
    sum += is_softmax(solver) ? std::exp(score - top)
                              : std::max(score, 0.0) + std::log1p(std::exp(-std::abs(score)));
  return (is_softmax(solver) ? top + std::log(sum) : sum) - scores[own];
}

// Plain loops would take longer than the training, so the scores come from the CPU's product.
double whole_objective(const Task& task, const double* weights, std::span<const int> classes) {
  constexpr std::size_t kRowsAtOnce = 24;
  const auto rows = static_cast<std::size_t>(task.rows.l), columns = static_cast<std::size_t>(task.rows.n);
  const std::size_t count = classes.size(), stride = round_up(columns, Dataset::kStrideUnit);
  Buffer<double> by_class(count * stride);
  for (std::size_t e = 0; e < count * columns; ++e) by_class[e % count * stride + e / count] = weights[e];
  std::vector<double> losses(divide_up(rows, kRowsAtOnce));
  parallel_for(task.threads, losses.size(), [&](std::size_t part) {
    const std::size_t first = part * kRowsAtOnce, size = std::min(kRowsAtOnce, rows - first);
    Buffer<double> x(size * stride), scores(size * count);
    for (std::size_t i = 0; i < size; ++i)
      std::copy_n(&task.array[(first + i) * columns], columns, &x[i * stride]);
    cpu::kernels<double>().multiply({by_class.data(), count, stride, stride},
                                    {x.data(), size, stride, stride}, scores.data(), count);
    for (std::size_t i = 0; i < size; ++i) {
      const auto own = std::ranges::find(classes, static_cast<int>(task.rows.y[first + i]));
      losses[part] += loss_of_row(task.solver, {&scores[i * count], count}, own - classes.begin());
    }
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0) +
         std::inner_product(by_class.begin(), by_class.end(), by_class.begin(), 0.0) / 2;
}

}  // namespace

Quality judge(const Task& task, std::span<const double> weights) {
  const Point at_model = evaluate(task, weights);
  const Point at_zero = evaluate(task, std::vector<double>(weights.size()));
  const auto positives = static_cast<int>(std::count(task.rows.y, task.rows.y + task.rows.l, 1.0));
  const double smaller_share =
      std::max(std::min(positives, task.rows.l - positives), 1) / (1.0 * task.rows.l);
  return {at_model.objective,
          at_model.gradient_norm / (task.tolerance * smaller_share * at_zero.gradient_norm)};
}

Quality judge_model(const Task& task, const double* weights, std::span<const int> classes) {
  if (is_softmax(task.solver)) return {whole_objective(task, weights, classes), 0};
  const std::size_t outputs = classes.size() == 2 ? 1 : classes.size();
  Quality quality = judge_some(
      task, outputs, [&](std::size_t output, std::size_t row) { return task.rows.y[row] == classes[output]; },
      [&](std::size_t output, std::span<double> own) {
        for (std::size_t j = 0; j < own.size(); ++j) own[j] = weights[j * outputs + output];
      });
  if (outputs > 1 && !task.array.empty()) quality.objective = whole_objective(task, weights, classes);
  return quality;
}

// Pruned weights need not meet the rule for the gradient.
Quality judge_labels(const Task& task, const MultilabelModel& model) {
  const auto has_label = [&](std::size_t number, std::size_t row) {
    return std::ranges::binary_search(task.labels->of(row), model.labels[number]);
  };
  const auto spread = [&](std::size_t number, std::span<double> own) {
    const SparseVector& weights = model.weights[number];
    for (std::size_t e = 0; e < weights.size(); ++e) own[weights.indices[e]] = weights.values[e];
  };
  return {judge_some(task, model.labels.size(), has_label, spread).objective, 0};
}

}  // namespace lgpu::kit
