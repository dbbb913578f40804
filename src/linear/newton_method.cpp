#include "linear/newton_method.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "comm/communicator.h"
#include "core/first_touch.h"
#include "device/gpu_plan.h"
#include "linear/objectives.h"
#include "linear/packed_set.h"
#include "linear/training_log.h"
#include "solvers/newton/continuation.h"
#include "solvers/newton/placement.h"

namespace lgpu {
namespace {

// As many problems as keep their vectors within about the data's own size, in batches of equal width.
std::size_t batch_width(const Dataset& data, std::size_t problems) {
  constexpr std::size_t kWidest = 16;  // beyond this, a pass costs the same for each further problem
  constexpr std::size_t kLeastBudget = 1 << 24;
  const std::size_t elements_each = 14 * data.columns() + 10 * data.rows;
  const std::size_t affordable =
      std::clamp<std::size_t>(std::max(data.entries, kLeastBudget) / elements_each, 1, kWidest);
  return divide_up(problems, divide_up(problems, affordable));
}

// The subproblems of one call, which are solved in order.
struct Queue {
  std::span<const Subproblem> subproblems;
  std::vector<Batch::Entry> entries;
  TrainingLog log;
  std::vector<Convergence> solved = {};
  std::vector<double> first_gradient_norms = std::vector<double>(subproblems.size());
  std::size_t begun = 0;  // this many hold a point to go on from

  std::size_t remaining() const { return subproblems.size() - solved.size(); }
};

class NewtonMethod final : public Method {
 public:
  NewtonMethod(const TrainingSet& set, const TrainOptions& options, Observer& observer)
      : set_(set), options_(options), observer_(observer), largest_row_weight_(largest_row_weight(set)) {}

  std::vector<Convergence> solve(std::span<const Subproblem> subproblems) override {
    Queue queue{subproblems, {}, TrainingLog(options_.solver, subproblems, observer_)};
    for (const Subproblem& each : subproblems) queue.entries.push_back(newton_problem(each, options_));
    while (queue.remaining() > 0) {
      if (!packed_) {
        packed_.emplace(set_, options_, [&](double squares) {
          return !too_coarse_ && suits_single_precision(squares, queue);
        });
      } else if (!solve_remaining(queue)) {
        too_coarse_ = true;
        placement_.reset();
        packed_.reset();
      }
    }
    return std::move(queue.solved);
  }

 private:
  // Whether single precision is worth trying. TRON has the last word, once it knows the weights.
  bool suits_single_precision(double sum_of_squares, const Queue& queue) const {
    // cost * |X|^2 bounds the Hessian's condition number. Near 2^48, what rounding loses would count.
    constexpr SingleLimits kLimits{.finest_tolerance = 1e-6, .range = 1e12};
    // The proof in a block needs scores that are finer than any row's distance from a kink.
    const bool only_logistic_bias = set_.block != nullptr && set_.block->size() == 1 &&
                                    set_.block->last_is_free && is_logistic(options_.solver);
    return (set_.block == nullptr || only_logistic_bias) &&
           std::all_of(queue.entries.begin(), queue.entries.end(), [&](const Batch::Entry& entry) {
             const double cost =
                 std::max(entry.problem.positive_cost, entry.problem.negative_cost) * largest_row_weight_;
             const double tolerance = entry.rule.gap / 10;
             return suits_single(kLimits, tolerance, {largest_row_weight_, cost, cost * sum_of_squares});
           });
  }

  // The survey may have missed large values. A GPU's first batch is solved before that can be known.
  bool precision_suffices(const Queue& queue) const {
    return packed_->data().precision == Precision::kDouble ||
           suits_single_precision(packed_->data().sum_of_squares, queue);
  }

  // Returns false if the data's precision is too coarse to finish.
  bool solve_remaining(Queue& queue) {
    std::size_t width = batch_width(packed_->data(), queue.remaining());
    if (ranks_ != nullptr) width = ranks_->least_of(width);
    // Ranks must place together, and only some may have a GPU.
    const bool outgrows_gpu = ranks_ == nullptr && placement_ && placement_->use().gpus > 0 &&
                              queue.remaining() > placed_for_ && placement_->width() >= placed_for_;
    if (!placement_ || width > packed_->job().width || outgrows_gpu) {
      placed_for_ = queue.remaining();
      packed_->job().width = width;
      // A path's costs share a batch only as far as X stays on the GPU.
      const std::size_t narrowest = set_.calls > 1 ? divide_up(width, kMostGpuCosts) : width;
      placement_.emplace(packed_->job(), cold_solves(queue.remaining(), set_.calls), options_.device,
                         options_.gpus, observer_, queue.remaining(), narrowest);
      const std::size_t columns = packed_->data().columns();
      const int threads = packed_->job().threads;
      weights_ =
          shared_buffer<double>(std::max(placement_->width(), width) * columns, columns / threads, threads);
      told_ = {};
    }
    bool suffices = precision_suffices(queue);
    while (suffices && queue.remaining() > 0) suffices = solve_batch(queue);
    tell_use();
    return suffices;
  }

  bool solve_batch(Queue& queue) {
    const std::size_t first = queue.solved.size();
    const std::size_t count = std::min(placement_->width(), queue.remaining());
    const std::span entries = std::span(queue.entries).subspan(first, count);
    const auto on_move = [&](std::size_t slot, const SolverStatus& now) {
      if (now.iterations == 0 && first + slot >= queue.begun)
        queue.first_gradient_norms[first + slot] = now.gradient_norm;
      queue.log.moved(slot, now);
      if (set_.checkpoint && now.iterations > 0 && !now.on_detour)
        set_.checkpoint([&] { write_weights_so_far(queue, count); });
    };
    Batch batch{
        .entries = {entries.begin(), entries.end()}, .exact_zeros = options_.exact_zeros, .on_move = on_move};
    if (options_.max_iterations > 0) batch.most_iterations = options_.max_iterations;

    const ColumnMap& map = packed_->data().map;
    const auto packed = [&](std::size_t slot) { return weights_.data() + slot * map.packed_columns; };
    const auto start = [&](std::size_t slot) -> const double* {
      const Subproblem& subproblem = queue.subproblems[first + slot];
      return first + slot < queue.begun ? subproblem.weights : subproblem.initial;
    };
    bool warm = false;
    for (std::size_t slot = 0; slot < count; ++slot) warm |= start(slot) != nullptr;
    // Where a merged column goes is known only once its row is packed.
    if (warm && map.merges()) packed_->pack_all();
    parallel_for(threads_for(count * map.source_columns, 1 << 16, packed_->job().threads), warm ? count : 0,
                 [&](std::size_t slot) {
                   if (start(slot) == nullptr) return std::fill(packed(slot), packed(slot + 1), 0.0);
                   map.pack_weights(start(slot), queue.subproblems[first + slot].stride, packed(slot));
                 });

    queue.log.begin_batch(first, count);
    std::vector<SolverStatus> statuses;
    try {
      statuses = solve_in_stages(batch, warm, largest_row_weight_ * packed_->row_squares(),
                                 [&](const Batch& stage, bool from_weights) {
                                   return placement_->solve(stage, weights_, from_weights);
                                 });
    } catch (const Placement::BatchTooWide&) {
      packed_->pack_all();  // for the map
    }
    // Neighbouring classes' weights share cache lines in the model.
    constexpr std::size_t kSlotsTogether = 32;
    const std::size_t groups = divide_up(count, kSlotsTogether);
    parallel_for(packed_->job().threads, groups, [&](std::size_t group) {
      const Range slots = even_part(count, groups, group);
      for (std::size_t slot = slots.first; slot < slots.last; ++slot) {
        const Subproblem& subproblem = queue.subproblems[first + slot];
        // A rotated start lies in the weights, and may have some for columns that no row has.
        for (std::size_t j = 0; warm && set_.block != nullptr && j < map.source_columns; ++j)
          subproblem.weights[j * subproblem.stride] = 0;
        map.unpack_weights(packed(slot), subproblem.weights, subproblem.stride, packed_->job().threads);
      }
    });
    queue.begun = std::max(queue.begun, first + count);
    if (statuses.empty()) return true;
    const auto too_coarse = [](const SolverStatus& end) {
      return end.termination == Termination::kTooCoarse;
    };
    if (std::any_of(statuses.begin(), statuses.end(), too_coarse) || !precision_suffices(queue)) return false;
    queue.log.end_batch(statuses);
    for (const SolverStatus& end : statuses) {
      queue.solved.push_back({.converged = end.termination == Termination::kConverged,
                              .iterations = end.iterations,
                              .objective = end.objective,
                              .gap = end.gap,
                              .first_gradient_norm = queue.first_gradient_norms[queue.solved.size()]});
    }
    return true;
  }

  // Of the `count` subproblems in the running batch, and of the later ones, which are still at their start.
  void write_weights_so_far(const Queue& queue, std::size_t count) {
    const ColumnMap& map = packed_->data().map;
    Buffer<double> packed(weights_.size());
    placement_->read_weights(packed);
    const std::size_t first = queue.solved.size();
    for (std::size_t number = first; number < queue.subproblems.size(); ++number) {
      const Subproblem& subproblem = queue.subproblems[number];
      const bool waits = number >= first + count;
      if (waits && (number < queue.begun || subproblem.initial == nullptr)) continue;
      if (waits) map.pack_weights(subproblem.initial, subproblem.stride, packed.data());
      map.unpack_weights(packed.data() + (waits ? 0 : number - first) * map.packed_columns,
                         subproblem.weights, subproblem.stride, packed_->job().threads);
    }
  }

  // The times are those since the observer last heard, so that it can add them up.
  void tell_use() {
    DeviceUse use = placement_->use();
    use.start_seconds -= told_.start_seconds;
    use.load_seconds -= told_.load_seconds;
    use.solve_seconds -= told_.solve_seconds;
    use.passes.count -= told_.passes.count;
    use.passes.seconds -= told_.passes.seconds;
    told_ = placement_->use();
    observer_.used(use);
  }

  TrainingSet set_;
  Communicator* ranks_ = set_.part.ranks;
  const TrainOptions& options_;
  Observer& observer_;
  double largest_row_weight_;
  bool too_coarse_ = false;

  std::optional<PackedSet> packed_;
  std::optional<Placement> placement_;
  std::size_t placed_for_ = 0;  // problems at once
  Buffer<double> weights_;      // a batch's, by packed column
  DeviceUse told_;
};

}  // namespace

std::unique_ptr<Method> make_newton_method(const TrainingSet& set, const TrainOptions& options,
                                           Observer& observer) {
  return std::make_unique<NewtonMethod>(set, options, observer);
}

}  // namespace lgpu
