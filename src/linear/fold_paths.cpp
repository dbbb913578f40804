#include "linear/fold_paths.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linear/extrapolation.h"
#include "linear/forwarding_observer.h"
#include "linear/training_input.h"
#include "linear/training_log.h"

namespace lgpu {
namespace {

// Each fold's rows, with all classes in the order of the model's outputs.
std::vector<ModelRows> rows_of_folds(const TrainingInput& input, const FoldGrid& grid) {
  const Classes& classes = input.classes();
  ModelRows all = input.all_rows();
  std::ranges::sort(all.classes, {}, [&](const auto& each) { return classes.labels[each.number]; });
  if (all.classes.size() == 2) std::swap(all.classes[0], all.classes[1]);
  std::vector<std::size_t> places(all.classes.size());
  for (std::size_t place = 0; place < places.size(); ++place) places[all.classes[place].number] = place;

  std::vector<ModelRows> samples(grid.folds, all);
  for (std::size_t fold = 0; fold < grid.folds; ++fold)
    samples[fold].held_out_fold = static_cast<std::int32_t>(fold);
  const std::span<const double> row_weights = input.options().row_weights;
  for (std::size_t row = 0; row < grid.fold_of_row.size(); ++row) {
    const auto fold = static_cast<std::size_t>(grid.fold_of_row[row]);
    if (fold == grid.folds || (!row_weights.empty() && row_weights[row] == 0)) continue;
    --samples[fold].classes[places[static_cast<std::size_t>(classes.of_row[row])]].rows;
    if (--samples[fold].rows == 0) throw Error("a split leaves no rows to train on");
  }
  return samples;
}

// By output and column, where the model has it by column and output.
void copy_transposed(const Model& model, double* to) {
  const std::size_t columns = model.weight_rows(), outputs = model.outputs();
  for (std::size_t output = 0; output < outputs; ++output) {
    for (std::size_t j = 0; j < columns; ++j) *to++ = model.weights[j * outputs + output];
  }
}

double distance(const double* a, const double* b, std::size_t size) {
  double squares = 0;
  for (std::size_t j = 0; j < size; ++j) squares += (a[j] - b[j]) * (a[j] - b[j]);
  return std::sqrt(squares);
}

// Moves the model on from the last of the `solutions` so far, which are laid out as by copy_transposed(), in
// step with the logarithm of the cost. `costs` are theirs, and the next.
void follow_trend(Model& model, const double* solutions, std::span<const double> costs) {
  const std::size_t last = costs.size() - 2, size = model.weight_count();
  const auto stretch = [&](std::size_t to) { return std::log(costs[to] / costs[to - 1]); };
  const auto speed = [&](std::size_t to) {
    return distance(solutions + to * size, solutions + (to - 1) * size, size) / stretch(to);
  };
  double momentum = std::min(stretch(last + 1) / stretch(last), 1.0);
  // Unless the classes are separable, the weights come to rest. An L1 penalty's move too unevenly to tell.
  if (last > 1 && !has_l1_penalty(model.solver)) momentum *= std::min(speed(last) / speed(last - 1), 1.0);
  if (!(momentum > 0)) return;
  const double* before = solutions + (last - 1) * size;
  const std::size_t columns = model.weight_rows(), outputs = model.outputs();
  for (std::size_t output = 0; output < outputs; ++output) {
    for (std::size_t j = 0; j < columns; ++j) {
      double& weight = model.weights[j * outputs + output];
      weight = extrapolate(weight, *before++, momentum, model.solver);
    }
  }
}

}  // namespace

std::vector<Convergence> train_fold_paths(RowSource& rows, std::span<const double> labels,
                                          const TrainOptions& options, const FoldGrid& grid, double* weights,
                                          Observer& observer, PackedCopies* kept) {
  const TrainingInput input(rows, labels, options, observer);
  const std::vector<ModelRows> samples = rows_of_folds(input, grid);
  TrainingSet set = input.training_set();
  set.folds = grid.fold_of_row;
  set.kept = kept;
  set.calls = grid.costs.size();
  Withholder withholder(observer);
  const std::unique_ptr<Method> method = choose_method(set, input.options(), withholder);

  std::vector<Convergence> all;
  std::vector<Fit> fits(grid.folds);
  for (std::size_t step = 0; step < grid.costs.size(); ++step) {
    std::vector<Subproblem> batch;
    for (std::size_t fold = 0; fold < grid.folds; ++fold) {
      Fit next = input.fit(samples[fold], grid.costs[step], 0);
      const double* start = step > 0 ? fits[fold].model.weights.get() : nullptr;
      if (start != nullptr) std::copy_n(start, next.model.weight_count(), next.model.weights.get());
      if (step > 1) {
        follow_trend(next.model, weights + fold * grid.costs.size() * next.model.weight_count(),
                     grid.costs.first(step + 1));
      }
      fits[fold] = std::move(next);
      for (Subproblem& subproblem : fits[fold].subproblems) {
        if (start != nullptr) subproblem.initial = subproblem.weights;
        batch.push_back(subproblem);
      }
    }
    const std::vector<Convergence> ends = method->solve(batch);
    all.insert(all.end(), ends.begin(), ends.end());
    const std::size_t size = fits.front().model.weight_count();
    parallel_for(threads_for(grid.folds * size, 1 << 16, resolve_threads(options.threads)), grid.folds,
                 [&](std::size_t fold) {
                   copy_transposed(fits[fold].model, weights + (fold * grid.costs.size() + step) * size);
                 });
  }
  return all;
}

}  // namespace lgpu
