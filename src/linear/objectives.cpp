#include "linear/objectives.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace lgpu {
namespace {

// LIBLINEAR's gradient rule alone can pass a useless model, so the objective must also be close to the
// optimum: at the default tolerances, within 1% by estimate or, for the dual solvers, 0.5% by proof.
StopRule stop_rule(const TrainOptions& options, double smaller_side_share) {
  if (is_dual(options.solver)) return {.gradient = 0, .gap = 0.05 * std::min(options.tolerance, 0.2)};
  return {.gradient = std::max(options.tolerance * smaller_side_share, std::numeric_limits<double>::min()),
          .gap = std::min(options.tolerance, 0.01)};
}

std::vector<double> class_costs(const Classes& classes, const TrainOptions& options, Observer& observer) {
  std::vector<double> costs(classes.labels.size(), options.cost);
  for (const ClassWeight& given : options.class_weights) {
    const auto found = std::find(classes.labels.begin(), classes.labels.end(), given.label);
    if (found == classes.labels.end()) {
      observer.warn_about_option(fmt::format("class label {} specified in weight is not found", given.label));
    } else {
      costs[found - classes.labels.begin()] *= given.weight;
    }
  }
  return costs;
}

}  // namespace

std::vector<Batch::Entry> classification_problems(const Classes& classes, const TrainOptions& options,
                                                  Observer& observer) {
  const std::vector<double> costs = class_costs(classes, options, observer);
  const bool two_classes = costs.size() == 2;
  const std::size_t rows = classes.of_row.size();
  std::vector<Batch::Entry> entries;
  for (std::size_t c = 0; c < (two_classes ? 1 : costs.size()); ++c) {
    const std::size_t smaller_side =
        std::max<std::size_t>(std::min(classes.sizes[c], rows - classes.sizes[c]), 1);
    entries.push_back({{.loss = is_logistic(options.solver) ? LossKind::kLogistic : LossKind::kSquaredHinge,
                        .positive_label = static_cast<double>(c),
                        .positive_cost = costs[c],
                        .negative_cost = two_classes ? costs[1] : options.cost},
                       stop_rule(options, static_cast<double>(smaller_side) / static_cast<double>(rows))});
  }
  return entries;
}

Batch::Entry regression_problem(const TrainOptions& options) {
  return {{.loss = LossKind::kSquaredInsensitive,
           .positive_cost = options.cost,
           .negative_cost = options.cost,
           .insensitivity = options.insensitivity},
          stop_rule(options, 1)};
}

}  // namespace lgpu
