#include "linear/descent_method.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/stopwatch.h"
#include "core/workers.h"
#include "data/pack.h"
#include "device/gpu_module.h"
#include "device/listing.h"
#include "device/policy.h"
#include "linear/forecast.h"
#include "linear/forwarding_observer.h"
#include "linear/newton_method.h"
#include "linear/objectives.h"
#include "linear/rotated_method.h"
#include "linear/training_log.h"
#include "solvers/descent/dual.h"
#include "solvers/descent/l1.h"
#include "solvers/descent/l1_screen.h"
#include "solvers/descent/one_class.h"
#include "solvers/descent/side_by_side.h"
#include "solvers/descent/subspace_multipliers.h"

namespace lgpu {
namespace {

using enum Solver;

// Whether X'DX costs only a few passes over X.
bool suits_gram_matrix(const DataShape& shape) {
  if (shape.is_dense()) return shape.columns <= 160;
  // With as many rows as columns none is merged, which an L1 penalty would not allow.
  return shape.columns <= 400 && shape.expected.entries <= 48 * shape.rows && shape.rows >= shape.columns;
}

// The L1 solvers work on the objective divided by this, in which |w|_1 has the factor 1.
double scale_of(const TrainOptions& options) { return has_l1_penalty(options.solver) ? options.l1_ratio : 1; }

// Float32 values, unless the data is small, the tolerance fine, or rounding could move the objective.
Precision choose_precision(const DataShape& shape, const TrainingSet& set, const TrainOptions& options) {
  constexpr SingleLimits kLimits{.finest_tolerance = 1e-3, .range = 1e10};
  double cost = class_costs(options).most / scale_of(options);
  if (!set.row_weights.empty()) cost *= *std::max_element(set.row_weights.begin(), set.row_weights.end());
  // Under an L1 penalty, a full column's gradient must be known to well within the penalty of 1.
  constexpr double kMostGradientTerms = 2.5e6;
  const double mean_square = shape.expected.sum_of_squares / shape.expected.entries;
  if (has_l1_penalty(options.solver) && cost * shape.rows * std::sqrt(mean_square) > kMostGradientTerms)
    return Precision::kDouble;
  // A loss with a kink charges its whole cost for each rounding error.
  constexpr double kStiffest = 100;
  const bool has_kink = !describe(loss_of(options.solver)).smooth && options.solver != kOneClass;
  if (has_kink && cost * shape.expected.sum_of_squares / shape.rows > kStiffest) return Precision::kDouble;
  const bool single = set.block == nullptr && shape.expected.entries >= kLeastSingleEntries &&
                      suits_single(kLimits, options.tolerance, {cost, cost * shape.expected.sum_of_squares});
  return single ? Precision::kSingle : Precision::kDouble;
}

// X by rows, for an L1 penalty, or for whole passes.
struct Packed {
  std::unique_ptr<descent::RowMatrix> rows;
  std::unique_ptr<descent::L1Matrix> for_l1;
  std::unique_ptr<descent::L1Block> block;
  Precision precision;
  std::optional<Dataset> shards = {};

  const ColumnMap& map() const { return shards ? shards->map : rows ? rows->map : for_l1->map(); }
};

Packed pack_for(const TrainOptions& options, const TrainingSet& set, const DataShape& shape,
                Precision precision, bool in_passes) {
  RowSource& source = set.rows;
  const auto by_rows = [&](RowSource& rows) {
    return shape.is_dense() ? descent::pack_dense_rows(rows, shape.expected, precision, shape.threads)
                            : descent::pack_sparse_rows(rows, shape.expected, precision, shape.threads);
  };
  source.restore();
  if (in_passes)
    return {nullptr, nullptr, nullptr, precision, pack(source, shape.expected, precision, shape.threads)};
  if (!has_l1_penalty(options.solver)) return {by_rows(source), nullptr, nullptr, precision};

  // X'DX has the square of the block's cancellation.
  constexpr double kMostCancellation = 1e4;
  auto block = std::make_unique<descent::L1Block>(source, bias_of(options), set.look, shape.threads);
  if (block->has_heavy_columns()) precision = Precision::kDouble;
  const auto for_l1 = [&](RowSource& rows) {
    if (suits_gram_matrix(shape) && block->cancellation <= kMostCancellation)
      return descent::with_gram_matrix(by_rows(rows), shape.threads);
    if (shape.is_dense() && !block->has_heavy_columns())
      return descent::pack_dense_columns(rows, precision, shape.threads);
    return descent::pack_columns(rows, shape.expected, precision, shape.threads);
  };
  auto x = for_l1(*block->rows_to_pack(source));
  block->find_in(x->map());
  return {nullptr, std::move(x), std::move(block), precision};
}

class DescentMethod final : public Method {
 public:
  DescentMethod(const TrainingSet& set, const TrainOptions& options, const DataShape& shape,
                Observer& observer)
      : set_(set),
        options_(options),
        shape_(shape),
        observer_(observer),
        precision_(choose_precision(shape, set, options)) {}

  std::vector<Convergence> solve(std::span<const Subproblem> subproblems) override {
    if (!std::exchange(has_chosen_, true)) choose(subproblems);
    if (by_newton_) return by_newton_->solve(subproblems);
    std::vector<descent::Solution> solutions = descend(subproblems);
    if (in_passes_ && std::ranges::any_of(solutions, crawls)) {
      in_passes_ = false;
      redo(subproblems, solutions, crawls);
    }
    if (precision_ == Precision::kSingle && std::ranges::any_of(solutions, has_failed)) {
      precision_ = Precision::kDouble;
      redo(subproblems, solutions, has_failed);
    }
    if (std::any_of(solutions.begin(), solutions.end(), has_failed)) throw_overflow();
    // For a primal solver, descent only finds TRON a starting point.
    const bool preliminary = is_primal_l2(options_.solver);
    std::vector<Convergence> results;
    std::vector<std::size_t> unfinished;
    for (const descent::Solution& solution : solutions) {
      if (preliminary || crawls(solution)) {
        unfinished.push_back(results.size());
      } else {
        report(subproblems[results.size()], solution);
      }
      results.push_back({solution.termination == Termination::kConverged,
                         preliminary ? 0 : solution.iterations, solution.objective, solution.gap(),
                         solution.rho});
    }
    if (!unfinished.empty()) hand_over(subproblems, unfinished, results);
    observer_.progress("training", 1);
    return results;
  }

 private:
  void choose(std::span<const Subproblem> subproblems) {
    if (set_.part.ranks != nullptr) return;  // they may differ in their threads and GPUs
    if (threads_favour_newton(shape_, options_, subproblems.size()) || goes_to_gpu(subproblems.size()))
      by_newton_ = make_newton_method(set_, options_, observer_);
    const std::size_t classes = subproblems.empty() ? 0 : subproblems.front().classes.size();
    in_passes_ =
        passes_beat_descent(shape_, options_, subproblems.size(), classes > 2 ? classes : 1, set_.block);
  }

  // What a problem takes over from its first try.
  struct Resumption {
    int iterations = 0;
    double violation_goal = 0;
  };

  // Packs the data anew, for the solutions that are `unfinished`. They start afresh, unless they can resume.
  void redo(std::span<const Subproblem> subproblems, std::vector<descent::Solution>& solutions,
            bool (*unfinished)(const descent::Solution&)) {
    std::vector<std::size_t> jobs;
    std::vector<Subproblem> rest;
    std::vector<Resumption> resumptions;
    for (std::size_t job = 0; job < solutions.size(); ++job) {
      const descent::Solution& first = solutions[job];
      if (!unfinished(first)) continue;
      jobs.push_back(job);
      rest.push_back(subproblems[job]);
      if (can_resume(first)) rest.back().initial = rest.back().weights;
      resumptions.push_back(can_resume(first) ? Resumption{first.iterations, first.violation_goal}
                                              : Resumption{});
    }
    packed_.reset();
    std::vector<descent::Solution> redone = descend(rest, resumptions);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      redone[i].iterations += resumptions[i].iterations;
      solutions[jobs[i]] = std::move(redone[i]);
    }
  }

  bool goes_to_gpu(std::size_t problems) const {
    if (!gpu_beats_descent(shape_, options_, problems, set_.calls)) return false;
    try {
      load_gpu_module();
      return true;
    } catch (const DeviceError& failure) {
      give_up_gpus(failure, options_.device, observer_);
      return false;
    }
  }

  static bool has_failed(const descent::Solution& solution) {
    return solution.termination == Termination::kNotFinite || solution.termination == Termination::kTooCoarse;
  }

  static bool crawls(const descent::Solution& solution) {
    return solution.termination == Termination::kCrawling;
  }

  // Float32 is often enough to find an L1 penalty's weights, but not to prove them.
  bool can_resume(const descent::Solution& solution) const {
    return has_l1_penalty(options_.solver) && solution.termination == Termination::kTooCoarse;
  }

  // Fills the subproblems' weights. The solutions keep none.
  std::vector<descent::Solution> descend(std::span<const Subproblem> subproblems,
                                         std::span<const Resumption> resumptions = {}) {
    observer_.runs_on(describe_cpu());
    Stopwatch stopwatch;
    if (!packed_) {
      screens_.clear();
      const auto make = [&] { return pack_for(options_, set_, shape_, precision_, in_passes_); };
      const int variant = 3 * static_cast<int>(precision_) + (in_passes_                        ? 2
                                                              : has_l1_penalty(options_.solver) ? 1
                                                                                                : 0);
      packed_ = set_.kept != nullptr
                    ? set_.kept->find_or_make<Packed>(variant,
                                                      {options_.bias, options_.regularize_bias ? 1.0 : 0.0,
                                                       static_cast<double>(shape_.threads)},
                                                      make)
                    : std::make_shared<const Packed>(make());
    }
    if (set_.block != nullptr) block_ = set_.block->packed_by(packed_->map());
    const double load_seconds = stopwatch.lap();
    std::vector<descent::Solution> solutions(subproblems.size());
    screens_.resize(keeps_screens(subproblems.size()) ? subproblems.size() : 0);
    const bool in_turn = in_passes_ || solves_in_turn(shape_, options_, subproblems.size());
    descent::run_jobs(
        subproblems.size(), shape_.threads,
        [&](std::size_t job, int threads, const descent::OnProgress& on_progress) {
          descent::ColumnScreen own;
          solutions[job] = solve_one(subproblems[job], screens_.empty() ? own : screens_[job], threads,
                                     resumptions.empty() ? Resumption{} : resumptions[job], on_progress);
          solutions[job].weights = {};
        },
        [&](double done) {
          observer_.progress("training", done_ = is_primal_l2(options_.solver) ? done / 2 : done);
        },
        in_turn);
    observer_.used({.load_seconds = load_seconds, .solve_seconds = stopwatch.lap(), .method = "descent"});
    return solutions;
  }

  // From call to call, unless they would take more memory than X.
  bool keeps_screens(std::size_t jobs) const {
    return set_.calls > 1 &&
           static_cast<double>(jobs) * (shape_.rows + shape_.columns) <= shape_.expected.entries;
  }

  // With two classes, Crammer and Singer's weights are v / 2 and -v / 2, and their objective is half that of
  // the hinge loss at twice the cost.
  static bool is_hinge_in_disguise(const Subproblem& subproblem) { return subproblem.classes.size() == 2; }

  Buffer<descent::Example> examples_of(const Subproblem& subproblem, int threads) const {
    std::vector<descent::Example> by_class;
    for (std::size_t output = 0; output < subproblem.classes.size(); ++output) {
      const auto [number, cost] = subproblem.classes[output];
      by_class.resize(std::max(by_class.size(), number + 1));
      by_class[number] = is_hinge_in_disguise(subproblem)
                             ? descent::Example{output == 0 ? 1.0 : -1.0, 2 * cost}
                             : descent::Example{static_cast<double>(output), cost};
    }
    const descent::Example sides[] = {{-1, subproblem.negative_cost}, {1, subproblem.positive_cost}};
    const auto example_of = [&](double label) -> descent::Example {
      if (options_.solver == kOneClass) return {0, 1};
      if (is_regression(options_.solver)) return {label, subproblem.positive_cost};
      if (!by_class.empty()) return by_class[static_cast<std::size_t>(label)];
      return sides[label == static_cast<double>(subproblem.positive_class) ? 1 : 0];
    };
    const double scale = scale_of(options_);
    Buffer<descent::Example> examples(set_.labels.size());
    parallel_ranges(threads, examples.size(), [&](Range rows) {
      for (std::size_t row = rows.first; row < rows.last; ++row) {
        const double weight = set_.row_weights.empty() ? 1 : set_.row_weights[row];
        if (weight == 0 || (!set_.folds.empty() && set_.folds[row] == subproblem.held_out_fold)) continue;
        examples[row] = example_of(set_.labels[row]);
        examples[row].cost *= weight / scale;
      }
    });
    return examples;
  }

  descent::Solution solve_one(const Subproblem& subproblem, descent::ColumnScreen& screen, int threads,
                              Resumption resumption, const descent::OnProgress& on_progress) const {
    const int own_limit = has_l1_penalty(options_.solver) ? 1000
                          : options_.solver == kOneClass  ? 10'000
                                                          : 100'000;
    const Buffer<descent::Example> examples = examples_of(subproblem, threads);
    descent::Task task{
        .loss = loss_of(options_.solver),
        .examples = examples,
        .outputs = std::max<std::size_t>(subproblem.classes.size(), 1),
        .insensitivity = subproblem.insensitivity,
        .ridge = (1 - scale_of(options_)) / scale_of(options_),
        .precision = packed_->precision,
        .block = set_.block != nullptr ? &block_ : nullptr,
        .most_iterations =
            (options_.max_iterations > 0 ? options_.max_iterations : own_limit) - resumption.iterations,
        .seed = options_.seed,
        .threads = threads,
        .on_progress = on_progress};
    if (is_hinge_in_disguise(subproblem)) {
      task.loss = LossKind::kHinge;
      task.outputs = 1;
    }
    descent::Solution solution =
        has_l1_penalty(options_.solver) ? solve_l1(subproblem, task, screen, resumption.violation_goal)
        : in_passes_ ? descent::solve_in_passes(*packed_->shards, task, duality_gap_goal(options_),
                                                options_.exact_zeros)
        : options_.solver == kOneClass
            ? descent::solve_one_class(*packed_->rows, task, options_.nu, options_.tolerance)
            : descent::solve_dual(*packed_->rows, task, duality_gap_goal(options_), options_.exact_zeros);
    if (!has_failed(solution) || can_resume(solution)) deliver(solution, task, subproblem);
    return solution;
  }

  descent::Solution solve_l1(const Subproblem& subproblem, const descent::Task& task,
                             descent::ColumnScreen& screen, double violation_goal) const {
    Buffer<double> initial(subproblem.initial != nullptr ? packed_->map().packed_columns : 0);
    if (subproblem.initial != nullptr)
      packed_->map().pack_weights(subproblem.initial, subproblem.stride, initial.data());
    descent::Solution solution =
        descent::solve_l1(*packed_->for_l1, *packed_->block, task,
                          {.subgradient = options_.tolerance * subproblem.smaller_side_share,
                           .gap = duality_gap_goal(options_)},
                          {initial, screen, violation_goal});
    solution.objective *= scale_of(options_);
    solution.lower_bound *= scale_of(options_);
    return solution;
  }

  void deliver(descent::Solution& solution, const descent::Task& task, const Subproblem& subproblem) const {
    const ColumnMap& map = packed_->map();
    const auto unpack = [&](const double* weights, std::size_t output) {
      map.unpack_weights(weights, subproblem.weights + output, subproblem.stride, task.threads);
    };
    if (is_hinge_in_disguise(subproblem)) {
      const auto scale_by = [&](double factor) {
        parallel_ranges(task.threads, solution.weights.size(), [&](Range own) {
          for (std::size_t j = own.first; j < own.last; ++j)
            solution.weights[j] = 0 + factor * solution.weights[j];  // never -0
        });
      };
      scale_by(0.5);
      unpack(solution.weights.data(), 0);
      scale_by(-1);
      unpack(solution.weights.data(), 1);
      solution.objective /= 2;
      solution.lower_bound /= 2;
      solution.support *= 2;
    } else if (task.outputs == 1 || in_passes_) {
      for (std::size_t output = 0; output < task.outputs; ++output)
        unpack(solution.weights.data() + output * map.packed_columns, output);
    } else {
      const descent::WeightLayout layout(*packed_->rows, task.outputs);
      const auto unpack_some = [&](Range outputs) {
        Buffer<double> weights(map.packed_columns);
        for (std::size_t output = outputs.first; output < outputs.last; ++output) {
          for (std::size_t j = 0; j < weights.size(); ++j)
            weights[j] = solution.weights[layout.place(j, output)];
          unpack(weights.data(), output);
        }
      };
      parallel_ranges(task.threads, task.outputs, unpack_some, kCacheLine / sizeof(double));
    }
  }

  void report(const Subproblem& subproblem, const descent::Solution& solution) const {
    const Solver solver = options_.solver;
    const bool primal = has_l1_penalty(solver) || solver == kOneClass;
    observer_.log(fmt::format("\noptimization finished, #iter = {}\n", solution.iterations));
    observer_.log(
        fmt::format("Objective value = {:f}\n", primal ? solution.objective : 0 - solution.lower_bound));
    if (has_l1_penalty(solver)) {
      observer_.log(fmt::format("#nonzeros/#features = {}/{}\n", solution.support, set_.rows.columns()));
    } else if (!is_logistic(solver)) {
      observer_.log(fmt::format("nSV = {}\n", solution.support));
    }
    if (solver == kOneClass) observer_.log(fmt::format("rho = {:f}\n", solution.rho));
    if (solution.termination == Termination::kConverged) return;
    warn_stopped_short(observer_, subproblem, solution.termination == Termination::kOutOfIterations,
                       solution.objective, solution.gap());
  }

  // TRON goes on from where descent got to, within what is left of the iteration limit.
  void hand_over(std::span<const Subproblem> subproblems, std::span<const std::size_t> unfinished,
                 std::vector<Convergence>& results) {
    packed_.reset();
    std::vector<Subproblem> rest;
    int spent = 0;
    for (const std::size_t job : unfinished) {
      rest.push_back(subproblems[job]);
      rest.back().initial = rest.back().weights;
      spent = std::max(spent, results[job].iterations);
    }
    TrainOptions options = options_;
    if (options.max_iterations > 0) options.max_iterations -= spent;
    PartialProgress observer(observer_, /*logs=*/true);
    observer.begin(done_, 1);
    const std::vector<Convergence> ends = make_newton_method(set_, options, observer)->solve(rest);
    for (std::size_t i = 0; i < ends.size(); ++i) {
      const int before = results[unfinished[i]].iterations;
      results[unfinished[i]] = ends[i];
      results[unfinished[i]].iterations += before;
    }
  }

  TrainingSet set_;
  const TrainOptions& options_;
  DataShape shape_;
  Observer& observer_;
  Precision precision_;
  bool has_chosen_ = false;  // which needs the number of problems
  std::unique_ptr<Method> by_newton_;
  bool in_passes_ = false;
  std::shared_ptr<const Packed> packed_;
  std::vector<descent::ColumnScreen> screens_;  // by job
  ColumnBlock block_;                           // by packed column
  double done_ = 0;                             // as the observer last heard
};

}  // namespace

std::unique_ptr<Method> make_descent_method(const TrainingSet& set, const TrainOptions& options,
                                            const DataShape& shape, Observer& observer) {
  return std::make_unique<DescentMethod>(set, options, shape, observer);
}

}  // namespace lgpu
