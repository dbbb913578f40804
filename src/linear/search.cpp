#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "linear/selection.h"
#include "linear/validator.h"

namespace lgpu {
namespace {

constexpr int kInsensitivitySteps = 20;
constexpr int kMostSettledCosts = 5;
constexpr std::size_t kUsualCosts = 20;  // in a sweep

class Searcher {
 public:
  Searcher(RowSource& rows, std::span<const double> labels, const TrainOptions& options, const Folds& folds,
           const SearchRange& range, Observer& observer)
      : labels_(labels),
        options_(options),
        folds_(folds),
        range_(range),
        regression_(is_regression(options.solver)),
        observer_(observer),
        stretch_(observer, /*logs=*/false),
        validator_(rows, labels, options, folds, kUsualCosts * (regression_ ? kInsensitivitySteps : 1),
                   stretch_),
        predictions_(labels.size()) {
    if (!(range_.most_cost > 0)) range_.most_cost = regression_ ? 0x1p20 : 0x1p10;
    if (!(range_.first_cost > 0)) longest_row_squares_ = longest_row_squares();
  }

  Search run() && {
    const std::vector<double> all = regression_ ? insensitivities() : std::vector{-1.0};
    for (std::size_t i = 0; i < all.size(); ++i) sweep(all[i], i, all.size());
    return std::move(search_);
  }

 private:
  double weight(std::size_t row) const {
    return options_.row_weights.empty() ? 1 : options_.row_weights[row];
  }

  double longest_row_squares() const {
    std::vector<double> longest(validator_.parts());
    validator_.scan([&](std::size_t part, std::size_t first_row, const RowBlock& block) {
      double most = longest[part];
      for (std::size_t i = 0; i < block.rows; ++i) {
        if (weight(first_row + i) == 0) continue;
        most = std::max(most, sum_of_squares({1, block.starts + i, block.columns, block.values}));
      }
      longest[part] = most;
    });
    return *std::max_element(longest.begin(), longest.end());
  }

  // Steps of a twentieth of the largest target, down to 0.
  std::vector<double> insensitivities() const {
    double largest = 0;
    for (std::size_t row = 0; row < labels_.size(); ++row) {
      if (weight(row) > 0) largest = std::max(largest, std::abs(labels_[row]));
    }
    double steps = largest > 0 ? kInsensitivitySteps - 1 : 0;
    if (range_.first_insensitivity > 0) {
      steps = std::min(steps, range_.first_insensitivity / (largest / kInsensitivitySteps));
    }
    std::vector<double> all;
    for (auto i = static_cast<int>(steps); i >= 0; --i) all.push_back(i * largest / kInsensitivitySteps);
    return all;
  }

  // Below this, the models hardly differ from w = 0 (Chu, Ho, Tsai, Lin and Lin, 2015; Hsia and Lin, 2020).
  double first_cost(double insensitivity) const {
    if (range_.first_cost > 0) return range_.first_cost;
    double rows = 0, targets = 0, loss = 0;
    for (std::size_t row = 0; row < labels_.size(); ++row) {
      if (weight(row) == 0) continue;
      const double excess = std::max(std::abs(labels_[row]) - insensitivity, 0.0);
      rows += weight(row);
      targets += weight(row) * std::abs(labels_[row]);
      loss += weight(row) * excess * excess;
    }
    const double bound = regression_
                             ? 0.01 * loss / (8 * targets * targets * longest_row_squares_)
                             : 1 / ((is_logistic(options_.solver) ? 1 : 2) * rows * longest_row_squares_);
    if (bound < std::numeric_limits<double>::min()) {
      throw Error("numerical failure: the squares of the values overflow; scale the data");
    }
    return std::exp2(std::floor(std::log2(bound < range_.most_cost ? bound : range_.most_cost)));
  }

  // Doubles the cost, each fold going on from its last weights. LIBLINEAR ends a sweep when five costs in a
  // row leave all weights as they were, which happens when those already meet its stopping rule. Training is
  // stricter here and would still move them, so it is that rule which is counted.
  void sweep(double insensitivity, std::size_t number, std::size_t sweeps) {
    const double first = first_cost(insensitivity);
    const double costs = std::max(std::floor(std::log2(range_.most_cost) - std::log2(first)), 0.0) + 1;
    const auto done = [&](int step) { return (static_cast<double>(number) + step / costs) / sweeps; };
    std::vector<Fit> fits = validator_.fits({0, folds_.count}, first, insensitivity);
    std::vector<double> thresholds;  // of LIBLINEAR's rule, for each subproblem at this cost
    for (int step = 0, settled = 0; step < costs && settled < kMostSettledCosts; ++step) {
      stretch_.begin(done(step), done(step + 1));
      const std::vector<Convergence> convergence = validator_.train(fits);
      validator_.predict(fits, predictions_);
      judge(std::ldexp(first, step), insensitivity, convergence);

      bool moved = false;
      std::size_t i = 0;
      for (Fit& fit : fits) {
        for (Subproblem& subproblem : fit.subproblems) {
          const double norm = convergence[i].first_gradient_norm;
          if (step == 0) thresholds.push_back(options_.tolerance * subproblem.smaller_side_share * norm);
          moved |= step > 0 && norm > thresholds[i];
          thresholds[i++] *= 2;
          subproblem.positive_cost *= 2;
          subproblem.negative_cost *= 2;
          subproblem.initial = subproblem.weights;
        }
      }
      settled = moved ? 0 : settled + 1;
      if (step + 1 >= costs && settled < kMostSettledCosts) observer_.log("WARNING: maximum C reached.\n");
    }
  }

  void judge(double cost, double insensitivity, const std::vector<Convergence>& convergence) {
    const Scores scores = validator_.scores(predictions_);
    const Candidate candidate{cost, insensitivity, regression_ ? scores.mean_squared_error : scores.accuracy};
    observer_.log(regression_
                      ? fmt::format("log2c={:7.2f}\tp={:7.2f}\tMean squared error={:g}\n", std::log2(cost),
                                    insensitivity, candidate.score)
                      : fmt::format("log2c={:7.2f}\trate={:g}\n", std::log2(cost), 100 * candidate.score));
    if (search_.tried.empty() ||
        (regression_ ? candidate.score < search_.best.score : candidate.score > search_.best.score)) {
      search_.best = candidate;
      search_.convergence = convergence;
    }
    search_.tried.push_back(candidate);
  }

  std::span<const double> labels_;
  const TrainOptions& options_;
  const Folds& folds_;
  SearchRange range_;
  bool regression_;
  Observer& observer_;
  Stretch stretch_;
  Validator validator_;
  double longest_row_squares_ = 0;
  std::vector<double> predictions_;
  Search search_;
};

}  // namespace

const char* check_search(const TrainOptions& options) {
  const bool supported = options.solver == Solver::kLogistic || options.solver == Solver::kSquaredHinge ||
                         options.solver == Solver::kSquaredRegression;
  return supported ? nullptr : "Warm-start parameter search only available for -s 0, -s 2 and -s 11";
}

Search search_parameters(RowSource& rows, std::span<const double> labels, const TrainOptions& options,
                         const Folds& folds, const SearchRange& range, Observer& observer) {
  if (const char* refusal = check_search(options)) throw Error(refusal);
  if (!std::isfinite(range.first_cost) || !std::isfinite(range.most_cost) ||
      !std::isfinite(range.first_insensitivity)) {
    throw Error("the search's first or last C, or its first p, is not a finite number");
  }
  return Searcher(rows, labels, options, folds, range, observer).run();
}

}  // namespace lgpu
