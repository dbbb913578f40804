#include "linear/method_choice.h"

#include <algorithm>
#include <cmath>

#include "device/gpu_plan.h"
#include "device/policy.h"
#include "linear/method.h"
#include "linear/objectives.h"
#include "solvers/descent/rounded_kink.h"

namespace lgpu {
namespace {

// For solvers 1, 7 and 12. With many rows to a column, descent needs passes in proportion to cost * |x|^2,
// and TRON, which also runs in parallel, far fewer. With few, it is TRON that slows down as the cost grows.
bool descent_beats_newton(const DataShape& shape) {
  return shape.rows < (shape.is_dense() ? 1 : 2) * shape.columns;
}

double stiffness_of(const DataShape& shape, const TrainOptions& options) {
  return options.cost * shape.expected.sum_of_squares / shape.rows;
}

// How many times as long as descent a method of whole passes takes on one thread, on data that suits descent.
// This is a rough fit to text and one-hot data. Columns that many rows share slow descent down. Rows of
// uneven norms slow only the passes, as descent scales each row's step.
double lead_of_descent(const DataShape& shape, const TrainOptions& options) {
  const bool shares_columns = shape.expected.entries > 4 * shape.columns;
  return (shares_columns ? 0.7 : 2) * std::pow(std::max(stiffness_of(shape, options), 1.0), 0.25) *
         std::sqrt(shape.expected.unevenness);
}

// Descent gives each problem one thread.
double threads_each(const DataShape& shape, std::size_t problems) {
  return shape.threads / static_cast<double>(std::max<std::size_t>(problems, 1));
}

// For solver 2. Wide data is nearly separable, and as the cost grows TRON takes hundreds of passes to find
// the support vectors. It has all threads to itself, though, and descent crawls where large values are the
// cause.
bool descent_prepares_newton(const DataShape& shape, const TrainOptions& options) {
  return !shape.is_dense() && descent_beats_newton(shape) &&
         stiffness_of(shape, options) >= 40.0 * shape.threads;
}

bool has_kink(const TrainOptions& options) {
  return !describe(loss_of(options.solver)).smooth && options.solver != Solver::kOneClass;
}

}  // namespace

DataShape survey_shape(RowSource& source, int requested_threads) {
  source.restore();
  const Survey expected = survey(source);
  return {.expected = expected,
          .rows = static_cast<double>(source.rows()),
          .columns = static_cast<double>(source.columns()),
          .threads = threads_for_data(source.rows(), expected.entries, requested_threads)};
}

bool suits_working_sets(const TrainOptions& options) {
  const LossKind loss = loss_of(options.solver);
  return (loss == LossKind::kSquaredHinge || loss == LossKind::kHinge) && !has_l1_penalty(options.solver) &&
         options.cluster == nullptr && !options.exact_zeros;
}

Approach choose_approach(const TrainOptions& options, Circumstances given) {
  const bool starts_cold = !given.solves_again && !options.has_initial_weights();
  // Whoever asks for a GPU gets TRON, which does all of its work there.
  const bool asks_for_gpu = wants_gpu(options.device, options.gpus, {});
  if (given.allows_working_sets && suits_working_sets(options) && !asks_for_gpu && starts_cold &&
      !given.has_checkpoints)
    return Approach::kWorkingSets;
  if (options.cluster != nullptr) return Approach::kCluster;
  return std::isinf(options.cost) && options.solver != Solver::kOneClass ? Approach::kRisingCosts
                                                                         : Approach::kDirect;
}

MethodKind choose_method_kind(const DataShape& shape, const TrainOptions& options, Circumstances given) {
  if (options.solver == Solver::kSoftmax) return MethodKind::kSoftmax;
  if (options.solver == Solver::kL1Softmax) return MethodKind::kL1Softmax;
  if (!suits_newton(options.solver)) return MethodKind::kDescent;
  // Descent crawls on heavy columns.
  if (insists_on_gpu(options.device) || given.has_block) return MethodKind::kNewton;
  const bool warm = options.has_initial_weights() || given.solves_again;
  const bool descends = is_smooth_dual(options.solver)
                            ? descent_beats_newton(shape)
                            : options.solver == Solver::kSquaredHinge && options.cost >= 10 && !warm &&
                                  descent_prepares_newton(shape, options);
  return descends ? MethodKind::kDescent : MethodKind::kNewton;
}

bool solves_in_turn(const DataShape& shape, const TrainOptions& options, std::size_t problems) {
  const bool scales = has_l1_penalty(options.solver) || has_kink(options);
  return scales && static_cast<std::size_t>(shape.threads) >= 4 * problems;
}

bool passes_beat_descent(DataShape shape, const TrainOptions& options, std::size_t problems,
                         std::size_t outputs, const ColumnBlock* block) {
  if (!has_kink(options)) return false;
  if (block != nullptr) {
    // Each try at the proof takes two passes for each heavy column and each direction among the outputs.
    constexpr std::size_t kMostAxes = 64;
    if (block->size() * (outputs - 1) > kMostAxes) return false;
    shape.expected = {shape.expected.entries,
                      block->other_squares};  // neither method is slowed by the block's
  }
  const auto classes = static_cast<double>(outputs);
  // Few weights have a Hessian that can be factored, which does not mind the columns' scales.
  if (shape.columns * classes <= descent::kMostFactored) return false;
  // Its vectors must not be much larger than X.
  if (10 * classes * (shape.rows + shape.columns) > std::max(8 * shape.expected.entries, 1e8)) return false;
  // Further digits cost descent a few passes, and the multipliers many.
  const double digits = std::max(std::log(duality_gap_goal(options)) / std::log(0.005), 1.0);
  const double for_block = block != nullptr ? 1.5 : 1;  // which needs float64, and further steps
  return threads_each(shape, problems) > for_block * std::max(1.5 * lead_of_descent(shape, options), 2.0) *
                                             digits * std::sqrt(digits * classes);
}

bool threads_favour_newton(const DataShape& shape, const TrainOptions& options, std::size_t problems) {
  // TRON can need several times the iterations of descent, and a limit should not fail for more threads.
  constexpr int kFewIterations = 200;
  if (options.max_iterations > 0 && options.max_iterations < kFewIterations) return false;
  return is_smooth_dual(options.solver) &&
         threads_each(shape, problems) > std::max(lead_of_descent(shape, options), 1.0);
}

// On such data descent is taken to be twice as fast as TRON, whose passes also grow with the root of the
// Hessian's condition number.
bool gpu_beats_descent(const DataShape& shape, const TrainOptions& options, std::size_t problems,
                       std::size_t calls) {
  if (options.device != Device::kAuto || !is_smooth_dual(options.solver) || problems == 0) return false;
  const GpuShape x{shape.rows, shape.columns,
                   shape.is_dense() ? shape.rows * shape.columns : shape.expected.entries, shape.is_dense()};
  const double condition = std::max(stiffness_of(shape, options), 1.0) * shape.expected.unevenness;
  const std::size_t solves = cold_solves(problems, calls);
  const double cpu = static_cast<double>(solves) * cpu_seconds(x, problems > 1, shape.threads) / 2;
  const double gpu = gpu_seconds(x, solves, problems, shape.threads) * std::sqrt(condition);
  return wants_gpu(options.device, options.gpus, {cpu, gpu});
}

}  // namespace lgpu
