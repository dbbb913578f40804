#include "linear/softmax_l1_method.h"

#include <fmt/format.h>

#include <optional>

#include "core/stopwatch.h"
#include "device/listing.h"
#include "linear/joined_classes.h"
#include "linear/objectives.h"
#include "linear/training_log.h"
#include "solvers/descent/side_by_side.h"
#include "solvers/descent/softmax_l1.h"

namespace lgpu {
namespace {

class SoftmaxL1Method final : public Method {
 public:
  SoftmaxL1Method(const TrainingSet& set, const TrainOptions& options, const DataShape& shape,
                  Observer& observer)
      : set_(set), options_(options), shape_(shape), observer_(observer) {}

  std::vector<Convergence> solve(std::span<const Subproblem> subproblems) override {
    observer_.runs_on(describe_cpu());
    Stopwatch stopwatch;
    if (!x_) {
      set_.rows.restore();
      x_.emplace(set_.rows, shape_.expected, !options_.regularize_bias, shape_.threads);
    }
    const double load_seconds = stopwatch.lap();
    std::vector<descent::Solution> solutions(subproblems.size());
    descent::run_jobs(
        subproblems.size(), shape_.threads,
        [&](std::size_t job, int threads, const descent::OnProgress& on_progress) {
          solutions[job] = solve_one(subproblems[job], threads, on_progress);
        },
        [&](double done) { observer_.progress("training", done); });
    observer_.used({.load_seconds = load_seconds, .solve_seconds = stopwatch.lap(), .method = "descent"});
    std::vector<Convergence> results;
    for (const descent::Solution& end : solutions) {
      if (end.termination == Termination::kNotFinite) throw_overflow();
      const bool converged = end.termination == Termination::kConverged;
      const Subproblem& subproblem = subproblems[results.size()];
      observer_.log(fmt::format("\noptimization finished, #iter = {}\n", end.iterations));
      observer_.log(fmt::format("Objective value = {:f}\n", end.objective));
      observer_.log(fmt::format("#nonzeros/#weights = {}/{}\n", end.support,
                                set_.rows.columns() * subproblem.outputs()));
      if (!converged)
        warn_stopped_short(observer_, subproblem, end.termination == Termination::kOutOfIterations,
                           end.objective, end.gap());
      results.push_back({converged, end.iterations, end.objective, end.gap()});
    }
    observer_.progress("training", 1);
    return results;
  }

 private:
  // The solver works on the objective divided by the L1 ratio.
  descent::Solution solve_one(const Subproblem& subproblem, int threads,
                              const descent::OnProgress& on_progress) const {
    constexpr int kMostIterations = 1000;
    const JoinedClasses joined(set_, options_, subproblem);
    if (joined.outputs.empty()) return {};
    const double ratio = options_.l1_ratio;
    const Job rows{.labels = set_.labels, .row_weights = set_.row_weights, .folds = set_.folds};
    Buffer<descent::Example> examples(set_.labels.size());
    for (std::size_t i = 0; i < examples.size(); ++i) {
      const auto [own, cost] = joined.problem.row(rows, i);
      examples[i] = {static_cast<double>(own), cost / ratio};
    }
    const std::size_t classes = joined.outputs.size(), columns = x_->size();
    std::vector<double> start(subproblem.initial != nullptr ? classes * columns : 0);
    for (std::size_t k = 0; k < classes && !start.empty(); ++k)
      x_->pack_weights(subproblem.initial + joined.outputs[k], subproblem.stride,
                       std::span(start).subspan(k * columns, columns));
    descent::Solution end = descent::solve_softmax_l1(
        *x_,
        {.loss = LossKind::kSoftmax,
         .examples = examples,
         .outputs = classes,
         .ridge = (1 - ratio) / ratio,
         .most_iterations = options_.max_iterations > 0 ? options_.max_iterations : kMostIterations,
         .seed = options_.seed,
         .threads = threads,
         .on_progress = on_progress},
        {.subgradient = options_.tolerance * subproblem.smaller_side_share,
         .gap = duality_gap_goal(options_)},
        start);
    for (std::size_t k = 0; k < classes; ++k)
      x_->unpack_weights(std::span(end.weights).subspan(k * columns, columns),
                         subproblem.weights + joined.outputs[k], subproblem.stride);
    if (x_->has_free_bias()) {  // only their differences matter
      double* const biases = subproblem.weights + (set_.rows.columns() - 1) * subproblem.stride;
      double mean = 0;
      for (const std::size_t output : joined.outputs) mean += biases[output] / static_cast<double>(classes);
      for (const std::size_t output : joined.outputs) biases[output] -= mean;
    }
    joined.write_left_out(subproblem, set_.rows.columns());
    end.weights = {};
    end.objective *= ratio;
    end.lower_bound *= ratio;
    return end;
  }

  TrainingSet set_;
  const TrainOptions& options_;
  DataShape shape_;
  Observer& observer_;
  std::optional<descent::SoftmaxColumns> x_;
};

}  // namespace

std::unique_ptr<Method> make_softmax_l1_method(const TrainingSet& set, const TrainOptions& options,
                                               const DataShape& shape, Observer& observer) {
  return std::make_unique<SoftmaxL1Method>(set, options, shape, observer);
}

}  // namespace lgpu
