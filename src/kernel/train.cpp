// From the problems' solutions to a model.

#include "kernel/train.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernel/predict.h"
#include "kernel/solutions.h"

namespace lgpu::kernel {
namespace {

void add_group(const Problems& problems, const Solutions& solutions, std::size_t c, TrainedModel& model) {
  for (const std::uint32_t row : problems.groups[c].rows) {
    const std::span values(solutions.values.data() + row * problems.per_row, problems.per_row);
    if (std::all_of(values.begin(), values.end(), [](double value) { return value == 0; })) continue;
    model.support_rows.push_back(row);
    model.coefficients.insert(model.coefficients.end(), values.begin(), values.end());
  }
}

// LIBSVM's files know only pairs. But if the pair (a, b) decides by the score of a less that of b, the
// class with the best score wins all its votes.
void add_problem_as_class(const Problems& problems, const Solutions& solutions, std::size_t c,
                          TrainedModel& model) {
  for (const std::size_t at : problems.homes_of(problems.pairs[c])) {
    if (solutions.values[at] == 0) continue;
    model.support_rows.push_back(static_cast<std::uint32_t>(at / problems.per_row));
    model.coefficients.insert(model.coefficients.end(), c, -solutions.values[at]);
    model.coefficients.insert(model.coefficients.end(), problems.groups.size() - 1 - c, solutions.values[at]);
  }
}

TrainedModel assemble(const Problems& problems, const Solutions& solutions) {
  TrainedModel model;
  model.type = problems.options.type;
  model.function = problems.options.function;
  const std::vector<Outcome>& outcomes = model.outcomes = solutions.outcomes;
  for (std::size_t c = 0; c < problems.groups.size(); ++c) {
    const std::size_t before = model.support_rows.size();
    (problems.one_vs_all ? add_problem_as_class : add_group)(problems, solutions, c, model);
    model.counts.push_back(model.support_rows.size() - before);
    has_classes(model.type) ? model.labels.push_back(problems.groups[c].label)
                            : model.rho.push_back(outcomes[0].rho);
    for (std::size_t b = c + 1; b < problems.groups.size(); ++b)
      model.rho.push_back(problems.one_vs_all ? outcomes[c].rho - outcomes[b].rho
                                              : outcomes[model.rho.size()].rho);
  }
  return model;
}

// Those that the rows of class `own` have for the pair (a, b).
std::vector<double> pair_decisions(const Problems& problems, const Solutions& solutions, std::size_t own,
                                   std::size_t a, std::size_t b) {
  std::vector<double> found;
  for (const std::uint32_t row : problems.groups[own].rows) {
    const double* const of_row = &solutions.decisions[row * problems.per_row];
    found.push_back(problems.one_vs_all ? of_row[a] - of_row[b] : of_row[place_against(own, a + b - own)]);
  }
  return found;
}

void calibrate(const Problems& problems, const Solutions& solutions, Resources& resources, Model& model) {
  model.has_probabilities = true;
  if (has_classes(model.type)) {
    std::vector<ClassPair> pairs;
    for (std::size_t a = 0; a < problems.groups.size(); ++a) {
      for (std::size_t b = a + 1; b < problems.groups.size(); ++b) pairs.push_back({a, b});
    }
    model.sigmoids.resize(pairs.size());
    return parallel_for_brief(resources.threads, pairs.size(), [&](std::size_t pair) {
      const auto [a, b] = pairs[pair];
      model.sigmoids[pair] = fit_sigmoid(pair_decisions(problems, solutions, a, a, b),
                                         pair_decisions(problems, solutions, b, a, b));
    });
  }
  std::vector<double> found;
  for (const std::uint32_t row : problems.groups[0].rows)
    found.push_back(solutions.decisions[row] - (is_regression(model.type) ? problems.labels[row] : 0));
  if (is_regression(model.type)) {
    model.laplace_scale = laplace_scale(found);
    return resources.observer.log(describe_errors(model));
  }
  model.density_marks = density_marks(std::move(found));
  model.has_probabilities = !model.density_marks.empty();
  if (!model.has_probabilities)
    resources.observer.warn("the model has no probabilities, which need 5 rows inside and 5 outside");
}

}  // namespace

TrainedModel train_model(TrainingData& data, const Problems& problems, int holders) {
  const Solutions solutions = solve_problems(data, problems);
  TrainedModel model = assemble(problems, solutions);
  if (data.options.probabilities) calibrate(problems, solutions, data.resources, model);
  const std::vector<std::uint32_t>& support = model.support_rows;
  if (has_classes(model.type)) data.resources.observer.log(fmt::format("Total nSV = {}\n", support.size()));
  model.support = data.shard.borrow(
      [&](int rank) { return rank < holders ? support : std::vector<std::uint32_t>(); }, model.stores);
  return model;
}

TrainedModel train(std::span<const Row> rows, std::span<const double> labels, const Options& options,
                   Resources& resources) {
  TrainingData data{labels, options, resources, {rows, resources.ranks}};
  const Problems problems(data, data.groups);
  problems.check_nu();
  return train_model(data, problems, 1);
}

}  // namespace lgpu::kernel
