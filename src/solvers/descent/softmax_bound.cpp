#include "solvers/descent/softmax_bound.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "math/conjugate_gradients.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

// A sum that carries its rounding errors along, as if it had twice the digits.
struct LongSum {
  void add(double term, double small = 0) {
    const double next = sum + term, taken = next - sum;
    lost += (sum - (next - taken)) + (term - taken) + small;
    sum = next;
  }

  double sum = 0, lost = 0;
};

// A row's slopes are cost * (p - its own class's unit vector), for any probabilities p. The other classes'
// slopes define the point. One float64 each would leave a timestamp's gradient coarser than the penalty, so
// each has a low part too.
class DualPoint {
 public:
  // The other classes' slopes may add up to the cost and this share more, which the final factor takes off.
  static constexpr double kLeeway = 1e-13;

  DualPoint(const SoftmaxColumns& x, const Task& task, ClassTable& slopes)
      : x_(x), task_(task), slopes_(slopes), low_parts_(task.outputs, task.examples.size()) {}

  // By class.
  std::vector<double> precise_gradient(std::size_t column) const {
    std::vector<LongSum> sums(task_.outputs);
    for (std::size_t k = 0; k < task_.outputs; ++k) {
      for (const auto& [i, value] : x_[column].entries) {
        if (own_class(i) == k) continue;
        const double product =
            std::fma(value, slopes_[k][i], 0.0);  // a plain one could be fused with the sums
        const double small = std::fma(value, slopes_[k][i], -product) + value * low_parts_[k][i];
        sums[k].add(product, small);
        sums[own_class(i)].add(-product, -small);
      }
    }
    std::vector<double> gradient(sums.size());
    std::ranges::transform(sums, gradient.begin(), [](LongSum each) { return each.sum + each.lost; });
    return gradient;
  }

  // Brings these columns' gradients within their penalties, by Newton's steps in their weights, taken to
  // first order in the probabilities.
  void correct(std::span<const std::size_t> columns, int rounds) {
    constexpr double kInside = 1 - 1e-9;
    const std::size_t classes = task_.outputs;
    Buffer<double> values(task_.examples.size() * columns.size());
    std::vector<double> goals;
    for (std::size_t m = 0; m < columns.size(); ++m) {
      for (const auto& [i, value] : x_[columns[m]].entries) values[i * columns.size() + m] = value;
    }
    for (int round = 0; round < rounds; ++round) {
      std::vector<double> residual;
      for (const std::size_t column : columns) {
        const std::vector<double> gradient = precise_gradient(column);
        double largest = 1;
        for (const double each : gradient) largest = std::max(largest, std::abs(each));
        for (std::size_t k = 0; k < classes; ++k) {
          if (round == 0) goals.push_back(x_.is_free(column) ? 0 : kInside * gradient[k] / largest);
          residual.push_back(goals[residual.size()] - gradient[k]);
        }
      }
      take_step(values, newton_step(values, std::move(residual)));
    }
  }

  // A free bias needs each class's slopes to add up to 0. Giving this share of every row's probability to one
  // suitable distribution would see to that.
  double imbalance() const {
    if (!x_.has_free_bias()) return 0;
    std::vector<double> masses(task_.outputs);
    for (const Example& row : task_.examples) masses[static_cast<std::size_t>(row.target)] += row.cost;
    const std::vector<double> excess = precise_gradient(x_.size() - 1);
    double share = 0;
    for (std::size_t k = 0; k < excess.size(); ++k) share = std::max(share, std::abs(excess[k]) / masses[k]);
    return share / std::abs(x_[x_.size() - 1].entries.front().value);
  }

  // Of the slopes times `factor`: the sum of cost * entropy.
  double entropy(double factor) const {
    double sum = 0;
    for (std::size_t k = 0; k < task_.outputs; ++k) {
      for (std::size_t i = 0; i < task_.examples.size(); ++i) {
        if (slopes_[k][i] == 0) continue;
        const double cost = task_.examples[i].cost, share = factor * slopes_[k][i] / cost;
        if (share > 0) sum -= cost * share * std::log(share);
        if (share < 0 && share > -1) sum -= cost * (1 + share) * std::log1p(share);
      }
    }
    return sum;
  }

 private:
  std::size_t own_class(std::size_t i) const { return static_cast<std::size_t>(task_.examples[i].target); }

  // Calls visit(row, its `values`, p, d), where p * d is what `step` does to p. A step is by column and
  // class.
  template <class Visit>
  void for_each_row(std::span<const double> values, std::span<const double> step, const Visit& visit) const {
    const std::size_t classes = task_.outputs, width = step.size() / classes;
    std::vector<double> p(classes), d(classes);
    for (std::size_t i = 0; i < task_.examples.size(); ++i) {
      if (task_.examples[i].cost == 0) continue;
      const std::span row = values.subspan(i * width, width);
      for (std::size_t k = 0; k < classes; ++k) {
        p[k] = slopes_[k][i] / task_.examples[i].cost;
        d[k] = 0;
        for (std::size_t m = 0; m < width; ++m) d[k] += row[m] * step[m * classes + k];
      }
      p[own_class(i)] = std::max(p[own_class(i)] + 1, 0.0);
      const double own = d[own_class(i)];  // taking it off first keeps the digits of a row that is certain
      for (double& each : d) each -= own;
      const double mean = dot(p, d);
      for (double& each : d) each -= mean;
      visit(i, row, p, d);
    }
  }

  std::vector<double> newton_step(std::span<const double> values, std::vector<double> residual) const {
    const std::size_t classes = task_.outputs, width = residual.size() / classes;
    std::vector<double> step(residual.size()), diagonal(residual.size(), 1e-300);
    for_each_row(values, step, [&](std::size_t i, auto row, const auto& p, const auto& /*d*/) {
      for (std::size_t m = 0; m < width; ++m) {
        for (std::size_t k = 0; k < classes; ++k) {
          const double rest = k == own_class(i) ? -slopes_[k][i] : task_.examples[i].cost - slopes_[k][i];
          diagonal[m * classes + k] += row[m] * row[m] * p[k] * std::max(rest, 0.0);
        }
      }
    });
    // No step changes a column's sum over the classes, so rounding must leave none to be asked for.
    for (std::size_t first = 0; first < residual.size(); first += classes) {
      const std::span own = std::span(residual).subspan(first, classes);
      const std::span curvatures = std::span(diagonal).subspan(first, classes);
      own[std::ranges::max_element(curvatures) - curvatures.begin()] -=
          std::accumulate(own.begin(), own.end(), 0.0);
    }
    double first_gain = 0;
    conjugate_gradients(
        step, residual, width == 1 ? classes - 1 : 4 * step.size(),
        [&](std::span<const double> r, std::span<double> z) {
          for (std::size_t e = 0; e < z.size(); ++e) z[e] = r[e] / diagonal[e];
          return dot(r, z);
        },
        [&](std::span<const double> direction, std::span<double> product) {
          std::ranges::fill(product, 0);
          for_each_row(values, direction, [&](std::size_t i, auto row, const auto& p, const auto& d) {
            for (std::size_t m = 0; m < width; ++m) {
              for (std::size_t k = 0; k < classes; ++k)
                product[m * classes + k] += task_.examples[i].cost * row[m] * p[k] * d[k];
            }
          });
          return dot(direction, product);
        },
        [&](std::size_t steps, double gain) {
          return gain > 1e-20 * (first_gain = steps == 1 ? gain : first_gain);
        });
    return step;
  }

  void take_step(std::span<const double> values, std::span<const double> step) {
    for_each_row(values, step, [&](std::size_t i, auto /*row*/, const auto& /*p*/, const auto& d) {
      const std::size_t own = own_class(i);
      double others = 0;
      for (std::size_t k = 0; k < d.size(); ++k) {
        if (k == own) continue;
        LongSum slope{slopes_[k][i]};
        slope.add(slopes_[k][i] * d[k] + low_parts_[k][i]);
        others += slopes_[k][i] = slope.sum > 0 ? slope.sum : 0;
        low_parts_[k][i] = slope.sum > 0 ? slope.lost : 0;
      }
      slopes_[own][i] = -others;
      if (others <= (1 + kLeeway) * task_.examples[i].cost) return;
      for (std::size_t k = 0; k < d.size(); ++k) {
        slopes_[k][i] *= task_.examples[i].cost / others;
        low_parts_[k][i] = 0;
      }
    });
  }

  const SoftmaxColumns& x_;
  const Task& task_;
  ClassTable& slopes_;
  ClassTable low_parts_;
};

constexpr double kNotableError = 1e-5;  // of a gradient, beside the penalty of 1

// What a plain sum's gradient may be off by, for each unit of the column's norm.
double plain_error(const Task& task, const ClassTable& slopes) {
  double squares = 0;
  for (std::size_t k = 0; k < task.outputs; ++k) {
    const std::span of_class(slopes[k], task.examples.size());
    squares = std::max(squares, dot(of_class, of_class));
  }
  return 0x1p-53 * (4 + std::sqrt(static_cast<double>(task.examples.size()))) * std::sqrt(squares);
}

double value_of(const DualPoint& point, const SoftmaxColumns& x, const Task& task, const SoftmaxModel& model,
                const ClassTable& slopes) {
  const double imbalance = point.imbalance(), error = plain_error(task, slopes);
  const double precise_error = 0x1p-53 * static_cast<double>(task.examples.size() * task.outputs) * error;
  double cost_squares = 0;
  for (const Example& row : task.examples) cost_squares += row.cost * row.cost;

  std::vector<double> sizes(task.outputs * x.size());
  model.transpose(slopes, sizes);
  for_each_piece(x.size(), task.threads, [&](Range columns) {
    for (std::size_t j = columns.first; j < columns.last; ++j) {
      const bool is_plain = error * x[j].norm <= kNotableError;
      const std::vector<double> precise = is_plain ? std::vector<double>() : point.precise_gradient(j);
      const double doubt =
          ((is_plain ? error : precise_error) + imbalance * std::sqrt(cost_squares)) * x[j].norm;
      for (std::size_t k = 0; k < task.outputs; ++k) {
        double& size = sizes[k * x.size() + j];
        size = x.is_free(j) ? 0 : std::abs(is_plain ? size : precise[k]) + doubt;
      }
    }
  });
  if (std::ranges::any_of(sizes, [](double size) { return std::isnan(size); })) return 0;
  const auto value = [&](double factor) {
    double squares = 0;
    for (const double size : sizes) squares += std::pow(std::max(factor * size - 1, 0.0), 2);
    return (1 - imbalance) * point.entropy(factor) - (task.ridge > 0 ? squares / (2 * task.ridge) : 0);
  };
  double largest = 1;
  for (const double size : sizes) largest = std::max(largest, size);
  constexpr double kWhole = 1 - 2 * DualPoint::kLeeway;
  return std::max(value(kWhole / largest), task.ridge > 0 ? value(kWhole) : 0);
}

// The largest of those whose gradients drown in rounding, which no step in float64 can settle.
std::vector<std::size_t> coarse_columns(const SoftmaxColumns& x, double error) {
  constexpr std::size_t kMost = 32;
  std::vector<std::size_t> columns;
  for (std::size_t j = 0; j < x.size(); ++j) {
    if (!x.is_free(j) && error * x[j].norm > kNotableError) columns.push_back(j);
  }
  std::ranges::stable_sort(columns, std::greater(), [&](std::size_t j) { return x[j].norm; });
  if (columns.size() <= kMost) return columns;
  const double ordinary = x[columns[kMost]].norm;
  std::erase_if(columns, [&](std::size_t j) { return x[j].norm <= 4 * ordinary; });
  return columns;
}

}  // namespace

double softmax_bound(const SoftmaxColumns& x, const Task& task, const SoftmaxModel& model, ClassTable& slopes,
                     double enough) {
  constexpr int kRoundsForBias = 2, kRoundsForCoarse = 4;
  DualPoint point(x, task, slopes);
  const std::size_t bias = x.size() - 1;
  if (x.has_free_bias()) point.correct({&bias, 1}, kRoundsForBias);
  const double bound = value_of(point, x, task, model, slopes);
  std::vector<std::size_t> coarse = coarse_columns(x, plain_error(task, slopes));
  if (bound >= enough || coarse.empty()) return bound;
  if (x.has_free_bias()) coarse.push_back(bias);
  point.correct(coarse, kRoundsForCoarse);
  return std::max(bound, value_of(point, x, task, model, slopes));
}

}  // namespace lgpu::descent
