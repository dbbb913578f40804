#pragma once

// The objective of any of the twelve solvers, in plain float64 loops that share no code with them.

#include <algorithm>
#include <cmath>

#include "data/model.h"
#include "linear/options.h"
#include "support/synthetic.h"

namespace lgpu::test {

inline double row_loss(const TrainOptions& options, double score, double target) {
  if (is_logistic(options.solver))
    return std::log1p(std::exp(-std::abs(score))) + std::max(0.0, -target * score);
  const double error =
      std::max(0.0, is_regression(options.solver) ? std::abs(score - target) - options.insensitivity
                                                  : 1 - target * score);
  const bool plain =
      options.solver == Solver::kHingeDual || options.solver == Solver::kAbsoluteRegressionDual;
  return plain ? error : error * error;
}

// Summed over the outputs. For solver 21 it is |w|^2 / 2.
inline double objective_of(const Table& table, const ModelView& model, const TrainOptions& options) {
  const std::size_t outputs = model.outputs();
  const bool l1 = options.solver == Solver::kL1SquaredHinge || options.solver == Solver::kL1Logistic;
  double objective = 0;
  for (std::size_t i = 0; i < (table.columns() - (options.regularize_bias ? 0 : 1)) * outputs; ++i) {
    objective += l1 ? std::abs(model.weights[i]) : model.weights[i] * model.weights[i] / 2;
  }
  for (std::size_t row = 0; row < table.rows() && options.solver != Solver::kOneClass; ++row) {
    const double label = table.labels[row];
    double own_cost = options.cost;
    for (const ClassWeight& given : options.class_weights)
      own_cost *= given.label == label ? given.weight : 1;
    double own_score = 0, best_bid = -HUGE_VAL;
    for (std::size_t c = 0; c < outputs; ++c) {
      double score = 0;
      for (auto e = table.starts[row]; e < table.starts[row + 1]; ++e)
        score += table.values[e] * model.weights[table.indices[e] * outputs + c];
      if (is_regression(options.solver)) {
        objective += options.cost * row_loss(options, score, label);
        continue;
      }
      const bool own = label == model.labels[c];
      if (own) own_score = score;
      best_bid = std::max(best_bid, score + (own ? 0 : 1));
      if (options.solver == Solver::kCrammerSinger) continue;
      objective += (own || outputs == 1 ? own_cost : options.cost) * row_loss(options, score, own ? 1 : -1);
    }
    if (options.solver == Solver::kCrammerSinger) objective += own_cost * (best_bid - own_score);
  }
  return objective;
}

}  // namespace lgpu::test
