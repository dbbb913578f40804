#include "solvers/descent/softmax_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/threads.h"

namespace lgpu::descent {
namespace {

constexpr std::size_t kRowsAtOnce = 512;

template <class OfRow>
double gather(const SoftmaxColumns::Column& column, const OfRow& of_row) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t e = 0; e < column.entries.size(); ++e)
    sum += column.entries[e].value * of_row(column.entries[e].row);
  return sum;
}

}  // namespace

SoftmaxModel::SoftmaxModel(const SoftmaxColumns& x, const Task& task)
    : x_(x),
      task_(task),
      rows_(task.examples.size()),
      probabilities_(task.outputs, rows_),
      changes_(task.outputs, rows_),
      scratch_(task.outputs, rows_),
      mean_changes_(rows_) {}

template <class Visit>
void SoftmaxModel::for_each_part_of_rows(const Visit& visit) const {
  parallel_for_brief(task_.threads, divide_up(rows_, kRowsAtOnce), [&](std::size_t part) {
    visit(Range{part * kRowsAtOnce, std::min((part + 1) * kRowsAtOnce, rows_)});
  });
}

void SoftmaxModel::add_column(std::size_t coordinate, double weight, ClassTable& scores) const {
  const SoftmaxColumns::Column& column = x_[coordinate % x_.size()];
  double* const of_class = scores[coordinate / x_.size()];
  if (weight == 0) return;
  for (const auto& [i, value] : column.entries) of_class[i] += weight * value;
}

void SoftmaxModel::add_scores(std::span<const double> weights, ClassTable& scores) const {
  parallel_for(task_.threads, task_.outputs, [&](std::size_t k) {
    for (std::size_t c = k * x_.size(); c < (k + 1) * x_.size(); ++c) add_column(c, weights[c], scores);
  });
}

// A column stays in the cache for all classes.
void SoftmaxModel::transpose(const ClassTable& table, std::span<double> out) const {
  const std::size_t parts = 16 * static_cast<std::size_t>(task_.threads);
  parallel_for(task_.threads, parts, [&](std::size_t part) {
    const Range columns = even_part(x_.size(), parts, part);
    for (std::size_t j = columns.first; j < columns.last; ++j) {
      for (std::size_t k = 0; k < task_.outputs; ++k)
        out[k * x_.size() + j] = gather(x_[j], [of_class = table[k]](std::size_t i) { return of_class[i]; });
    }
  });
}

double SoftmaxModel::loss(const ClassTable& scores, double length) const {
  std::vector<double> sums(divide_up(rows_, kRowsAtOnce));
  for_each_part_of_rows([&](Range rows) {
    for (std::size_t i = rows.first; i < rows.last; ++i) {
      const auto score = [&](std::size_t k) { return scores[k][i] + length * changes_[k][i]; };
      std::size_t best = 0;
      for (std::size_t k = 1; k < task_.outputs; ++k) best = score(k) > score(best) ? k : best;
      double others = 0;
      for (std::size_t k = 0; k < task_.outputs; ++k)
        others += k == best ? 0 : std::exp(score(k) - score(best));
      const auto [own, cost] = task_.examples[i];
      sums[rows.first / kRowsAtOnce] +=
          cost * (score(best) - score(static_cast<std::size_t>(own)) + std::log1p(others));
    }
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void SoftmaxModel::begin(const ClassTable& scores) {
  constexpr double kLowest = -300;  // products of such probabilities stay normal
  gram_.clear();
  for_each_part_of_rows([&](Range rows) {
    for (std::size_t i = rows.first; i < rows.last; ++i) {
      double top = scores[0][i], total = 0;
      for (std::size_t k = 1; k < task_.outputs; ++k) top = std::max(top, scores[k][i]);
      for (std::size_t k = 0; k < task_.outputs; ++k)
        total += probabilities_[k][i] = std::exp(std::max(scores[k][i] - top, kLowest));
      for (std::size_t k = 0; k < task_.outputs; ++k) {
        probabilities_[k][i] /= total;
        changes_[k][i] = 0;
      }
      mean_changes_[i] = 0;
    }
  });
}

double SoftmaxModel::curvature(std::size_t coordinate) const {
  const SoftmaxColumns::Column& column = x_[coordinate % x_.size()];
  const double* p = probabilities_[coordinate / x_.size()];
  double sum = 0;
  for (const auto& [i, value] : column.entries) {
    sum += value * value * task_.examples[i].cost * p[i] * (1 + 0x1p-50 - p[i]);
  }
  return sum;
}

// The own class's slope is what the others leave, which keeps its digits in a row that is all but certain.
void SoftmaxModel::expect_slopes(ClassTable& slopes) const {
  for_each_part_of_rows([&](Range rows) {
    for (std::size_t i = rows.first; i < rows.last; ++i) {
      const auto own = static_cast<std::size_t>(task_.examples[i].target);
      double others = 0;
      for (std::size_t k = 0; k < task_.outputs; ++k) {
        const double expected = probabilities_[k][i] * std::max(1 + changes_[k][i] - mean_changes_[i], 0.0);
        others += slopes[k][i] = k == own ? 0 : expected;
      }
      slopes[own][i] = -others;
      for (std::size_t k = 0; k < task_.outputs; ++k)
        slopes[k][i] *= task_.examples[i].cost / std::max(others, 1.0);
    }
  });
}

void SoftmaxModel::form_gram() {
  const std::size_t size = task_.outputs * x_.size();
  std::vector<std::uint32_t> all(size);
  std::iota(all.begin(), all.end(), 0);
  gram_.resize(size * size);
  for (std::size_t c = 0; c < size; ++c) {
    std::vector<double> unit(size);
    unit[c] = 1;
    multiply(all, unit, std::span(gram_).subspan(c * size, size));
  }
}

double SoftmaxModel::product(std::size_t coordinate) const {
  const double *p = probabilities_[coordinate / x_.size()], *changes = changes_[coordinate / x_.size()];
  return gather(x_[coordinate % x_.size()], [&](std::size_t i) {
    return task_.examples[i].cost * p[i] * (changes[i] - mean_changes_[i]);
  });
}

void SoftmaxModel::move(std::size_t coordinate, double change) {
  const SoftmaxColumns::Column& column = x_[coordinate % x_.size()];
  const double* p = probabilities_[coordinate / x_.size()];
  double* changes = changes_[coordinate / x_.size()];
  for (const auto& [i, value] : column.entries) {
    changes[i] += change * value;
    mean_changes_[i] += change * value * p[i];
  }
}

// The coordinates ascend.
void SoftmaxModel::multiply(std::span<const std::uint32_t> coordinates, std::span<const double> in,
                            std::span<double> out) {
  const auto for_each_class = [&](const auto& visit) {
    const auto first_of = [&](std::size_t k) {
      return static_cast<std::size_t>(std::ranges::lower_bound(coordinates, k * x_.size()) -
                                      coordinates.begin());
    };
    parallel_for_brief(task_.threads, task_.outputs, [&](std::size_t k) {
      visit(k, Range{first_of(k), first_of(k + 1)});
    });
  };
  for_each_class([&](std::size_t k, Range own) {
    std::fill_n(scratch_[k], rows_, 0.0);
    for (std::size_t c = own.first; c < own.last; ++c) add_column(coordinates[c], in[c], scratch_);
  });
  for_each_part_of_rows([&](Range rows) {
    double means[kRowsAtOnce] = {};
    for (std::size_t k = 0; k < task_.outputs; ++k) {
      for (std::size_t i = rows.first; i < rows.last; ++i)
        means[i - rows.first] += probabilities_[k][i] * scratch_[k][i];
    }
    for (std::size_t k = 0; k < task_.outputs; ++k) {
      for (std::size_t i = rows.first; i < rows.last; ++i)
        scratch_[k][i] =
            task_.examples[i].cost * probabilities_[k][i] * (scratch_[k][i] - means[i - rows.first]);
    }
  });
  for_each_class([&](std::size_t k, Range own) {
    for (std::size_t c = own.first; c < own.last; ++c)
      out[c] = gather(x_[coordinates[c] % x_.size()],
                      [of_class = scratch_[k]](std::size_t i) { return of_class[i]; });
  });
}

}  // namespace lgpu::descent
