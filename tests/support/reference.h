#pragma once

// Plain float64 loops that judge a model. They share no code with the solver.

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "core/observer.h"
#include "data/model.h"
#include "linear/options.h"
#include "support/synthetic.h"

namespace lgpu::test {

// Keeps what the engine says.
struct Transcript : Observer {
  std::string lines;
  std::vector<std::string> warnings;

  void log(std::string_view text) override { lines += text; }
  void warn(std::string_view message) override { warnings.emplace_back(message); }
};

inline TrainOptions options_for(Solver solver) {
  TrainOptions options;
  options.solver = solver;
  options.tolerance = default_tolerance(solver);
  options.device = Device::kCpu;
  return options;
}

struct Evaluation {
  double objective = 0;
  double gradient_norm = 0;
  double smaller_side_share = 1;
};

// One output's objective at scale * its weights.
inline Evaluation evaluate(const Table& table, const ModelView& model, const TrainOptions& options,
                           std::size_t output, double scale = 1) {
  const auto weight = [&](std::size_t column) {
    return scale * model.weights[column * model.outputs() + output];
  };
  Evaluation found;
  std::vector<double> gradient(table.columns());
  for (std::size_t j = 0; j < table.columns() - (options.regularize_bias ? 0 : 1); ++j) {
    gradient[j] = weight(j);
    found.objective += weight(j) * weight(j) / 2;
  }
  double positives = 0;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    double score = 0;
    for (auto e = table.starts[row]; e < table.starts[row + 1]; ++e)
      score += table.values[e] * weight(table.indices[e]);
    double cost = options.cost;
    double slope = 0;
    if (is_regression(options.solver)) {
      const double excess = std::max(0.0, std::abs(score - table.labels[row]) - options.insensitivity);
      found.objective += cost * excess * excess;
      slope = std::copysign(2 * excess, score - table.labels[row]);
    } else {
      const double y = table.labels[row] == model.labels[output] ? 1 : -1;
      positives += y > 0 ? 1 : 0;
      for (const ClassWeight& given : options.class_weights) {
        if (given.label == table.labels[row] && (y > 0 || model.classes == 2)) cost *= given.weight;
      }
      const double margin = y * score;
      const double shortfall = std::max(0.0, 1 - margin);
      const bool logistic = is_logistic(options.solver);
      found.objective += cost * (logistic ? std::log1p(std::exp(-std::abs(margin))) + std::max(0.0, -margin)
                                          : shortfall * shortfall);
      slope = -y * (logistic ? 1 / (1 + std::exp(margin)) : 2 * shortfall);
    }
    for (auto e = table.starts[row]; e < table.starts[row + 1]; ++e) {
      gradient[table.indices[e]] += cost * slope * table.values[e];
    }
  }
  for (const double part : gradient) found.gradient_norm += part * part;
  found.gradient_norm = std::sqrt(found.gradient_norm);
  const auto rows = static_cast<double>(table.rows());
  if (!is_regression(options.solver))
    found.smaller_side_share = std::max(std::min(positives, rows - positives), 1.0) / rows;
  return found;
}

struct Certificate {
  double objective = 0;       // summed over the outputs
  double gradient_ratio = 0;  // the worst |g| over LIBLINEAR's threshold for solvers 0, 2 and 11
  double gap = 0;  // the sum of |g|^2 / 2: with the bias penalised, the optimum is at most this far
};

inline Certificate certify(const Table& table, const ModelView& model, const TrainOptions& options) {
  Certificate certificate;
  for (std::size_t output = 0; output < model.outputs(); ++output) {
    const Evaluation at_model = evaluate(table, model, options, output);
    const Evaluation at_zero = evaluate(table, model, options, output, 0);
    const double threshold = options.tolerance * at_zero.smaller_side_share * at_zero.gradient_norm;
    certificate.objective += at_model.objective;
    certificate.gap += at_model.gradient_norm * at_model.gradient_norm / 2;
    certificate.gradient_ratio =
        std::max(at_model.gradient_norm / std::max(threshold, 1e-300), certificate.gradient_ratio);
  }
  return certificate;
}

}  // namespace lgpu::test
