// A proximal Newton method (Yuan, Ho and Lin, 2012): each step minimises a quadratic model of the loss, plus
// the penalty.

#include "solvers/descent/l1.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "solvers/descent/l1_point.h"
#include "solvers/descent/l1_proof.h"
#include "solvers/descent/l1_screen.h"
#include "solvers/descent/l1_step.h"
#include "solvers/descent/loops.h"
#include "solvers/gap_test.h"
#include "solvers/newton/continuation.h"

namespace lgpu::descent {
namespace {

class ProximalNewton {
 public:
  ProximalNewton(const L1Matrix& x, const L1Block& block, const Task& task, const L1Options& options,
                 const L1Start& start)
      : options_(options),
        start_(start),
        point_(x, block, task, start.screen),
        proof_(point_, options.gap),
        shuffler_(task.seed) {}

  Solution run() {
    Solution solution;
    solution.violation_goal = start();
    solution.termination = solve_in_stages(solution.violation_goal);
    solution.iterations = iterations_;
    if (solution.termination == Termination::kOutOfIterations ||
        solution.termination == Termination::kStalled)
      proof_.conclude();
    if (iterations_ > 0) start_.screen.guess_next();  // as the next problem will probably take a step too
    solution.objective = point_.objective;
    solution.lower_bound = proof_.lower_bound();
    solution.support = point_.sum_over_coordinates(
        [&](const Coordinate& at) -> std::size_t { return point_.weights[at.column] != 0; });
    solution.weights = std::move(point_.weights);
    return solution;
  }

 private:
  // See solvers/newton/continuation.h.
  Termination solve_in_stages(double goal) {
    constexpr int kFirstIterations = 12;
    const int limit = point_.task.most_iterations;
    const std::vector<double> stages = cost_stages(point_.task.loss == LossKind::kLogistic ? 0 : stiffness());
    if (stages.size() < 2 || limit < 10 * kIterationsBeforeStages) return iterate(goal, limit);
    if (const Termination termination = iterate(goal, kFirstIterations);
        termination != Termination::kOutOfIterations)
      return termination;

    const std::span<const Example> examples = point_.task.examples;
    GapTest test = std::exchange(proof_.test, GapTest(kStageGap));
    Buffer<Example> cheaper(examples.size());
    point_.task.examples = cheaper;
    for (const double share : stages) {
      if (!has_room_for_stage(limit - iterations_)) break;
      for_each_index(cheaper.size(), point_.task.threads, [&](std::size_t row) {
        cheaper[row] = {examples[row].target, share * examples[row].cost};
      });
      take_up_costs();
      iterate(kInfinity, iterations_ + kIterationsBeforeStages);
    }
    point_.task.examples = examples;
    test.raise_bound(proof_.test.bound());
    proof_.test = test;
    take_up_costs();
    return iterate(goal, limit);
  }

  double stiffness() const {
    const Task& task = point_.task;
    const double squares = sum_by_index(point_.weights.size(), task.threads, [&](std::size_t j) {
      return point_.is_light(j) ? point_.x.norms[j] * point_.x.norms[j] : 0;
    });
    const auto [cost] = sum_by_index(task.examples.size(), task.threads, [&](std::size_t row) {
      return Largest<double>{task.examples[row].cost};
    });
    return cost * squares / static_cast<double>(point_.scores.size()) / (1 + task.ridge);
  }

  void take_up_costs() {
    point_.take_up_costs();
    proof_.forget_attempts();
  }

  // Returns the goal for the sum of the violations.
  double start() {
    const double at_zero = point_.start_at(start_.weights);
    if (point_.block.rotation.last_is_free) proof_.test.allow_for_free_bias(at_zero);
    first_violation_ = point_.violations.all;
    if (start_.violation_goal > 0) return start_.violation_goal;
    // The violations at w = 0 would cost a pass, which is about all that a point of a path takes.
    if (point_.objective < at_zero) return options_.gap * std::max(point_.penalty_gradient_norm(), 1.0);
    // LIBLINEAR's yardstick for the squared hinge is its first sweep.
    const bool sweeps = point_.task.loss == LossKind::kSquaredHinge && std::isfinite(first_violation_);
    return options_.subgradient * std::min(first_violation_, sweeps ? measure_first_sweep() : kInfinity);
  }

  Termination iterate(double goal, int most_iterations) {
    constexpr int kMostIdleSteps = 10;
    const int first_iteration = iterations_;
    double least_light = point_.violations.light;
    double gain = 0;  // of the last step
    for (int idle_steps = 0; idle_steps < kMostIdleSteps; ++iterations_) {
      const auto is_close = [&] { return point_.violations.all <= std::max(goal, proof_.noise_floor()); };
      if (start_.screen.has_guessed() && is_close()) point_.linearise();
      if (!std::isfinite(point_.violations.all + point_.objective)) return Termination::kNotFinite;
      if (is_close() && gain <= L1Point::kLargeGain * point_.objective) {
        if (proof_.is_proven(on_progress_)) return Termination::kConverged;
        if (proof_.is_too_coarse()) return Termination::kTooCoarse;
      }
      if (iterations_ >= most_iterations) return Termination::kOutOfIterations;
      done_ = std::max(done_, share_done(first_violation_, point_.violations.all, std::min(goal, 1.0)));

      begin_step();
      choose_step(iterations_ - first_iteration);
      const double before = point_.objective;
      damper_.adapt(point_.take_step());
      gain = before - point_.objective;
      point_.linearise();
      idle_steps =
          point_.violations.light < 0.99 * least_light || gain > L1Point::kRoundoff * point_.objective
              ? 0
              : idle_steps + 1;
      least_light = std::min(least_light, point_.violations.light);
    }
    if (proof_.is_proven(on_progress_)) return Termination::kConverged;
    return point_.task.precision == Precision::kSingle ? Termination::kTooCoarse : Termination::kStalled;
  }

  StepProblem step_problem() {
    return {*point_.model,
            point_.block,
            BlockCurvature(point_.block, point_.curvatures, point_.task.threads, point_.task.ridge),
            point_.scores.size(),
            point_.weights,
            point_.coordinates,
            shuffler_,
            on_progress_,
            point_.task.threads,
            point_.batches.get()};
  }

  void begin_step() {
    point_.model->begin(point_.curvatures, point_.coordinates);
    point_.for_each_coordinate([&](Coordinate& at) {
      damper_.damp(at, point_.weights[at.column], point_.x.typical_sizes[at.column], point_.task.ridge);
    });
  }

  double measure_first_sweep() {
    begin_step();
    StepProblem problem = step_problem();
    const double found = sweep_once(problem);
    point_.for_each_coordinate([](Coordinate& at) { at.step = 0; });
    point_.model->forget_step();
    return found;
  }

  // The longer a solve takes, the more work each step gets.
  void choose_step(int iterations) {
    constexpr std::size_t kLeastSweeps = 10, kMoreSweeps = 3;
    admit_few_columns(point_.coordinates, point_.weights, point_.model->least_newcomers(point_.scores.size()),
                      point_.task.threads);
    point_.model->narrow_to(point_.coordinates);
    const double forcing = point_.model->gram().entries != nullptr ? 0.01
                           : point_.block.size() > 0               ? 0.3
                                                                   : 0.6;
    StepProblem problem = step_problem();
    find_step(problem, forcing * point_.violations.light,
              point_.model->free_sweeps(point_.coordinates) + kLeastSweeps +
                  kMoreSweeps * static_cast<std::size_t>(iterations));
    point_.model->finish(point_.changes);
  }

  const L1Options& options_;
  L1Start start_;
  L1Point point_;
  L1Proof proof_;
  Shuffler shuffler_;
  double first_violation_ = 0;
  int iterations_ = 0;
  Damper damper_{1.3};
  double done_ = 0;
  const std::function<void()> on_progress_ = [this] { point_.task.on_progress(done_); };
};

}  // namespace

Solution solve_l1(const L1Matrix& x, const L1Block& block, const Task& task, const L1Options& options,
                  const L1Start& start) {
  return ProximalNewton(x, block, task, options, start).run();
}

}  // namespace lgpu::descent
