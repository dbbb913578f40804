#include "linear/working_set_method.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/stopwatch.h"
#include "linear/forwarding_observer.h"
#include "linear/objectives.h"
#include "linear/rotated_method.h"
#include "solvers/descent/placed_screen.h"

namespace lgpu {
namespace {

// With fewer problems a panel is not full, and other methods make better use of many threads.
constexpr std::size_t kFewestForWorkingSets = 16;

class WorkingSetMethod final : public Method {
 public:
  WorkingSetMethod(const TrainingSet& set, const TrainOptions& options, Observer& observer)
      : set_(set), options_(options), observer_(observer), general_observer_(observer, /*logs=*/true) {}

  std::vector<Convergence> solve(std::span<const Subproblem> subproblems) override {
    std::vector<Convergence> results(subproblems.size());
    std::map<std::int32_t, std::vector<std::size_t>> by_fold;
    for (std::size_t number = 0; number < subproblems.size(); ++number)
      by_fold[subproblems[number].held_out_fold].push_back(number);
    solved_ = 0;
    for (const auto& [fold, numbers] : by_fold) {
      if (general_ || !working_sets_pay(numbers.size(), set_.labels.size(), set_.rows.columns()) ||
          (!x_ && has_block(set_.rows, options_)))
        break;
      const std::size_t before = solved_;
      solve_fold(subproblems, numbers, results);
      if (2 * (solved_ - before) < numbers.size()) break;  // the other folds would fare no better
    }
    if (solved_ < subproblems.size()) hand_over(subproblems, results);
    return results;
  }

 private:
  void solve_fold(std::span<const Subproblem> subproblems, std::span<const std::size_t> numbers,
                  std::vector<Convergence>& results) {
    Stopwatch stopwatch;
    if (!x_) {
      shape_ = survey_for_problems(set_.rows, numbers.size(), options_);
      x_ = pack_for_screen(set_.rows, shape_, options_, set_.kept);
    }
    const double load_seconds = stopwatch.lap();

    const std::vector<double> row_weights = weights_without(subproblems[numbers.front()].held_out_fold);
    std::map<std::size_t, std::vector<std::uint32_t>> rows_by_class;
    for (std::uint32_t row = 0; row < set_.labels.size(); ++row) {
      if (row_weights.empty() || row_weights[row] > 0)
        rows_by_class[static_cast<std::size_t>(set_.labels[row])].push_back(row);
    }
    std::vector<descent::LabelProblem> problems;
    for (const std::size_t number : numbers) {
      const Subproblem& each = subproblems[number];
      problems.push_back(
          label_problem({rows_by_class[each.positive_class], each.positive_cost, each.negative_cost},
                        each.smaller_side_share, options_));
    }

    std::vector<std::string> logs(numbers.size());
    const auto deliver = [&](std::span<descent::LabelSolution> solutions) {
      parallel_for(shape_.threads, solutions.size(), [&](std::size_t i) {
        const descent::LabelSolution& solution = solutions[i];
        write_weights(solution.weights, subproblems[numbers[solution.problem]]);
        results[numbers[solution.problem]] = convergence_of(solution);
        logs[solution.problem] = log_of(solution);
      });
    };
    const auto progress = [&](std::size_t done) {
      observer_.progress("training",
                         static_cast<double>(solved_ + done) / static_cast<double>(results.size()));
    };
    descent::PlacedScreen screen(*x_, row_weights, numbers.size(),
                                 {options_.device, options_.gpus, shape_.threads, observer_});
    const descent::LabelTask task = label_task(options_, row_weights, shape_.threads);
    solved_ += numbers.size() - solve_on_working_sets(*x_, screen, task, problems, deliver, progress).size();
    for (const std::string& lines : logs) {
      if (!lines.empty()) observer_.log(lines);
    }
    observer_.used(screen.use(load_seconds, stopwatch.lap()));
  }

  std::vector<double> weights_without(std::int32_t fold) const {
    std::vector<double> weights(set_.row_weights.begin(), set_.row_weights.end());
    if (fold < 0) return weights;
    weights.resize(set_.labels.size(), 1);
    for (std::size_t row = 0; row < weights.size(); ++row) weights[row] *= set_.folds[row] == fold ? 0 : 1;
    return weights;
  }

  // Without a search, the others are still 0.
  static void write_weights(const SparseVector& weights, const Subproblem& subproblem) {
    for (std::size_t e = 0; e < weights.size(); ++e)
      subproblem.weights[weights.indices[e] * subproblem.stride] = weights.values[e];
  }

  std::string log_of(const descent::LabelSolution& end) const {
    if (is_primal_l2(options_.solver)) {
      return fmt::format(
          "init f {:5.3e} |g| {:5.3e}\niter {:2} f {:5.3e} |g| {:5.3e} CG {:3} step_size {:4.2e} \n",
          end.objective_at_zero, end.gradient_norm_at_zero, end.passes, end.objective, end.gradient_norm, 0,
          1.0);
    }
    return fmt::format("\noptimization finished, #iter = {}\nObjective value = {:f}\nnSV = {}\n", end.passes,
                       0 - end.lower_bound, end.support);
  }

  void hand_over(std::span<const Subproblem> subproblems, std::vector<Convergence>& results) {
    x_.reset();
    std::vector<Subproblem> rest;
    for (std::size_t number = 0; number < results.size(); ++number) {
      if (!results[number].converged) rest.push_back(subproblems[number]);
    }
    if (!general_) general_ = choose_general_method(set_, options_, general_observer_);
    general_observer_.begin(static_cast<double>(solved_) / static_cast<double>(results.size()), 1);
    const std::vector<Convergence> ends = general_->solve(rest);
    auto end = ends.begin();
    for (Convergence& result : results) {
      if (!result.converged) result = *end++;
    }
  }

  TrainingSet set_;
  const TrainOptions& options_;
  Observer& observer_;
  PartialProgress general_observer_;
  DataShape shape_;
  std::shared_ptr<const descent::RowMatrix> x_;
  std::unique_ptr<Method> general_;  // once it is needed, it gets all later calls
  std::size_t solved_ = 0;           // in this call
};

// A key of its own in PackedCopies.
struct ScreenedRows {
  std::unique_ptr<descent::RowMatrix> x;
};

}  // namespace

// Descent is slow on a working set of many more rows than there are columns, where Newton's method is fast.
bool working_sets_pay(std::size_t problems, std::size_t positives, std::size_t columns) {
  return problems >= kFewestForWorkingSets && positives / problems <= columns;
}

bool has_block(RowSource& rows, const TrainOptions& options) {
  rows.restore();
  return find_rotation(rows, {0, rows.rows()}, bias_of(options)).size() > 0;
}

DataShape survey_for_problems(RowSource& rows, std::size_t problems, const TrainOptions& options) {
  DataShape shape = survey_shape(rows, options.threads);
  const double turns = static_cast<double>(divide_up(problems, kFewestForWorkingSets));
  shape.threads = threads_for_data(rows.rows(), shape.expected.entries * turns, options.threads);
  return shape;
}

std::shared_ptr<const descent::RowMatrix> pack_for_screen(RowSource& rows, const DataShape& shape,
                                                          const TrainOptions& options, PackedCopies* kept,
                                                          bool exact) {
  constexpr SingleLimits kLimits{.finest_tolerance = 1e-4, .range = 1e10};
  const double squares = shape.expected.sum_of_squares;
  const bool single = !exact && shape.expected.entries >= kLeastSingleEntries &&
                      suits_single(kLimits, duality_gap_goal(options), {squares, options.cost * squares});
  const Precision precision = single ? Precision::kSingle : Precision::kDouble;
  const auto make = [&] {
    rows.restore();
    const auto pack = shape.is_dense() ? descent::pack_dense_rows : descent::pack_sparse_rows;
    return ScreenedRows{pack(rows, shape.expected, precision, shape.threads)};
  };
  const auto packed =
      kept != nullptr ? kept->find_or_make<ScreenedRows>(static_cast<int>(precision), {options.bias}, make)
                      : std::make_shared<const ScreenedRows>(make());
  return {packed, packed->x.get()};
}

descent::LabelTask label_task(const TrainOptions& options, std::span<const double> row_weights, int threads) {
  return {.loss = loss_of(options.solver),
          .row_weights = row_weights,
          .gap = duality_gap_goal(options),
          .most_passes = options.max_iterations,
          .seed = options.seed,
          .threads = threads};
}

descent::LabelProblem label_problem(const descent::Sides& sides, double smaller_side_share,
                                    const TrainOptions& options) {
  return {sides, is_primal_l2(options.solver) ? options.tolerance * smaller_side_share : 0};
}

Convergence convergence_of(const descent::LabelSolution& solution) {
  return {.converged = true,
          .iterations = solution.passes,
          .objective = solution.objective,
          .gap = std::max(solution.objective - solution.lower_bound, 0.0),
          .first_gradient_norm = solution.gradient_norm_at_zero};
}

std::unique_ptr<Method> make_working_set_method(const TrainingSet& set, const TrainOptions& options,
                                                Observer& observer) {
  return std::make_unique<WorkingSetMethod>(set, options, observer);
}

}  // namespace lgpu
