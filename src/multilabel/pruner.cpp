#include "multilabel/pruner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <vector>

#include "linear/objectives.h"
#include "solvers/gap_test.h"

namespace lgpu::multilabel {
namespace {

// About the highest threshold below which the weights' squares add up to no more than `budget`.
double threshold_for(const SparseVector& weights, double budget) {
  // A number's leading bits are its logarithm, here in eighths of a doubling.
  constexpr int kDroppedBits = 49;
  const auto level = [](double x) {
    return static_cast<std::int64_t>(std::bit_cast<std::uint64_t>(std::abs(x)) >> kDroppedBits);
  };
  std::array<double, 256> squares{};
  const std::int64_t lowest = level(std::sqrt(budget)) - std::ssize(squares) + 2;
  for (const double value : weights.values)
    squares[std::clamp<std::int64_t>(level(value) - lowest, 0, squares.size() - 1)] += value * value;
  std::int64_t levels = 0;
  for (double sum = squares[0]; levels + 1 < std::ssize(squares) && sum <= budget;) sum += squares[++levels];
  return levels == 0 ? 0 : std::bit_cast<double>(std::max<std::int64_t>(lowest + levels, 0) << kDroppedBits);
}

// The power of ten by which the digits worth keeping become whole; 0 if all are.
double decimal_scale(double threshold) {
  const double digits = std::max(2 - std::floor(std::log10(threshold)), 0.0);
  return digits <= 15 ? std::pow(10.0, digits) : 0;
}

}  // namespace

struct Pruner::Attempt {
  SolvedLabel* label;
  double budget;  // for the squares of the dropped weights
  double threshold = 0, penalty = 0;
};

void Pruner::prune(std::span<SolvedLabel> labels) const {
  constexpr int kMostAttempts = 3;
  constexpr double kSquaresForSlack = 0.9;  // the objective rises by about the dropped weights' squares
  std::vector<Attempt> attempts;
  std::vector<double> budgets(labels.size());
  parallel_for(threads_, threshold_ ? 0 : labels.size(), [&](std::size_t i) {
    budgets[i] = std::min(kSquaresForSlack * slack(labels[i]), budget_for_ranking(labels[i].weights));
  });
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (threshold_ || budgets[i] > 0) attempts.push_back({&labels[i], budgets[i]});
  }
  // Fresh memory would cost more than the pruning, so a few copies serve all labels.
  constexpr std::size_t kMostCopies = 256;
  std::vector<SparseVector> packed(std::min({attempts.size(), screen_.width(), kMostCopies}));
  for (int round = 0; round < kMostAttempts && !attempts.empty(); ++round) {
    for (std::size_t first = 0; first < attempts.size(); first += packed.size()) {
      const std::span some =
          std::span(attempts).subspan(first, std::min(packed.size(), attempts.size() - first));
      parallel_for(threads_, some.size(), [&](std::size_t a) { prepare(some[a], packed[a]); });
      std::vector<descent::Screen::LossQuery> queries;
      queries.reserve(some.size());
      for (const Attempt& each : some)
        queries.push_back({&packed[queries.size()], problems_.sides(each.label->number)});
      screen_.sum_losses(loss_of(options_.solver), queries);
      parallel_for(threads_, some.size(), [&](std::size_t a) {
        if (judge(some[a], queries[a].loss)) some[a].label = nullptr;
      });
    }
    std::erase_if(attempts, [](const Attempt& each) { return each.label == nullptr; });
  }
  parallel_for(threads_, packed.size(), [&](std::size_t a) { packed[a] = {}; });
}

// The objective hardly feels a change that reorders the labels, least of all with a small cost. Most of the
// weights' size then goes into lowering every score, which all labels do alike. What sets this one apart
// shows in the weights of the other sign.
double Pruner::budget_for_ranking(const SparseVector& weights) const {
  constexpr double kShare = 1e-4;  // changes the first label of a few rows in a thousand
  double positive = 0, negative = 0;
  const std::size_t count = weights.size() - (weights.size() > 0 && is_bias(weights.indices.back()) ? 1 : 0);
#pragma omp simd reduction(+ : positive, negative)
  for (std::size_t e = 0; e < count; ++e) {
    const double value = weights.values[e], square = value * value;
    positive += value > 0 ? square : 0;
    negative += value > 0 ? 0 : square;
  }
  return std::min(kShare, duality_gap_goal(options_)) * std::min(positive, negative);
}

double Pruner::slack(const SolvedLabel& label) const {
  return GapTest(duality_gap_goal(options_)).allowed_gap(label.end.objective) - label.end.gap;
}

void Pruner::cut(const SparseVector& from, double threshold, SparseVector& to) const {
  const std::size_t size = from.size();
  const bool has_bias = size > 0 && is_bias(from.indices.back());
  to.indices.resize(size);
  to.values.resize(size);
  std::size_t count = 0;
  for (std::size_t e = 0; e < size; ++e) {
    to.indices[count] = from.indices[e];
    const double value = to.values[count] = from.values[e];
    count += std::abs(value) >= (has_bias && e + 1 == size ? 0 : threshold);
  }
  to.indices.resize(count);
  to.values.resize(count);
  const double scale = decimal_scale(threshold);
  for (double& value : std::span(to.values).first(scale > 0 ? count - (has_bias ? 1 : 0) : 0)) {
    if (std::abs(value) * scale < 0x1p52) value = std::rint(value * scale) / scale;
  }
}

void Pruner::prepare(Attempt& attempt, SparseVector& packed) const {
  const SparseVector& weights = attempt.label->weights;
  attempt.threshold = threshold_ ? *threshold_ : threshold_for(weights, attempt.budget);
  cut(weights, attempt.threshold, packed);
  const ColumnMap& map = x_.map;
  const double l1_share = has_l1_penalty(options_.solver) ? options_.l1_ratio : 0;
  std::size_t placed = 0;
  std::map<std::size_t, double> merged;
  double penalty = 0;
  for (std::size_t e = 0; e < packed.size(); ++e) {
    const std::uint32_t j = packed.indices[e];
    const double value = packed.values[e];
    if (options_.regularize_bias || !is_bias(j))
      penalty += l1_share * std::abs(value) + (1 - l1_share) * value * value / 2;
    const std::size_t column = map.packed_column(j);
    if (column == ColumnMap::kUnused) continue;
    if (column < map.first_merged) {
      packed.indices[placed] = static_cast<std::uint32_t>(column);
      packed.values[placed++] = value;
    } else {
      merged[column] += value * map.share[j];
    }
  }
  packed.indices.resize(placed);
  packed.values.resize(placed);
  for (const auto& [column, value] : merged) packed.add(column, value);
  attempt.penalty = penalty;
}

bool Pruner::judge(Attempt& attempt, double loss) const {
  Convergence& end = attempt.label->end;
  const double objective = attempt.penalty + loss;
  GapTest test(duality_gap_goal(options_));
  test.raise_bound(end.objective - end.gap);
  if (!threshold_ && !test.is_met(objective)) {
    constexpr double kCaution = 0.8;
    attempt.budget *= kCaution * slack(*attempt.label) / (objective - end.objective);
    return !(attempt.budget > 0);
  }
  SparseVector& weights = attempt.label->weights;
  cut(weights, attempt.threshold, weights);
  if (8 * weights.size() < 7 * weights.values.capacity()) weights = SparseVector(weights);
  end.objective = objective;
  end.gap = test.gap(objective);
  return true;
}

}  // namespace lgpu::multilabel
