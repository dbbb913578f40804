#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "device/policy.h"
#include "linear/cluster.h"
#include "linear/descent_method.h"
#include "linear/method.h"
#include "linear/newton_method.h"
#include "linear/rotated_method.h"
#include "linear/softmax_l1_method.h"
#include "linear/softmax_method.h"
#include "linear/training_log.h"
#include "linear/unpenalised_method.h"
#include "linear/working_set_method.h"

namespace lgpu {
namespace {

Circumstances circumstances_of(const TrainingSet& set) {
  return {.has_block = set.block != nullptr,
          .solves_again = set.calls > 1,
          .has_checkpoints = static_cast<bool>(set.checkpoint)};
}

std::unique_ptr<Method> choose_for_rows(const TrainingSet& set, const TrainOptions& options,
                                        Observer& observer) {
  const DataShape shape = survey_shape(set.rows, options.threads);
  const MethodKind kind = choose_method_kind(shape, options, circumstances_of(set));
  if (kind == MethodKind::kNewton) return make_newton_method(set, options, observer);
  if (kind == MethodKind::kSoftmax) return make_softmax_method(set, options, observer);
  if (insists_on_gpu(options.device))
    observer.warn(fmt::format("solver {} trains on the CPU only", static_cast<int>(options.solver)));
  if (kind == MethodKind::kL1Softmax) return make_softmax_l1_method(set, options, shape, observer);
  return make_descent_method(set, options, shape, observer);
}

std::unique_ptr<Method> choose_for_set(const TrainingSet& set, const TrainOptions& options,
                                       Observer& observer) {
  const auto choose = [&](const TrainingSet& chosen) { return choose_for_rows(chosen, options, observer); };
  if (has_l1_penalty(options.solver)) return choose(set);
  return make_rotated_method(set, options, {0, set.rows.rows()}, nullptr, choose);
}

// If training stops short, it looks for heavy columns that the sample has missed, and trains again with them.
class SecondLook final : public Method {
 public:
  SecondLook(const TrainingSet& set, const TrainOptions& options, Observer& observer)
      : set_(set),
        options_(options),
        observer_(observer),
        withholder_(observer),
        inner_(choose_for_set(set_, options, withholder_)) {}

  std::vector<Convergence> solve(std::span<const Subproblem> subproblems) override {
    std::vector<Convergence> results = inner_->solve(subproblems);
    const auto is_stuck = [&](const Convergence& end) {
      return !end.converged && (options_.max_iterations == 0 || end.iterations < options_.max_iterations);
    };
    if (std::ranges::any_of(results, is_stuck) && !std::exchange(has_looked_, true) &&
        sample_missed_columns()) {
      withholder_.take();
      inner_.reset();
      set_.look = Look::kAllRows;
      set_.kept = nullptr;
      inner_ = choose_for_set(set_, options_, withholder_);
      results = inner_->solve(subproblems);
    }
    for (const Warning& warning : withholder_.take()) observer_.warn_of(warning);
    return results;
  }

 private:
  bool sample_missed_columns() {
    set_.rows.restore();
    const Range all{0, set_.rows.rows()};
    return !std::ranges::includes(find_heavy_columns(set_.rows, all, Look::kSample),
                                  find_heavy_columns(set_.rows, all, Look::kAllRows));
  }

  TrainingSet set_;
  const TrainOptions& options_;
  Observer& observer_;
  Withholder withholder_;
  std::unique_ptr<Method> inner_;
  bool has_looked_ = false;
};

std::unique_ptr<Method> make_direct_method(const TrainingSet& set, const TrainOptions& options,
                                           Observer& observer) {
  // It has no way to treat heavy columns apart.
  if (options.solver == Solver::kOneClass) return choose_for_rows(set, options, observer);
  return std::make_unique<SecondLook>(set, options, observer);
}

std::unique_ptr<Method> make_method_for(Circumstances given, const TrainingSet& set,
                                        const TrainOptions& options, Observer& observer) {
  switch (choose_approach(options, given)) {
    case Approach::kWorkingSets:
      return make_working_set_method(set, options, observer);
    case Approach::kCluster:
      return options.cluster->make_method(set, options, observer);
    case Approach::kRisingCosts:
      return make_unpenalised_method(set, options, observer,
                                     [](const TrainingSet& evened, const TrainOptions& used, Observer& own) {
                                       return make_direct_method(evened, used, own);
                                     });
    case Approach::kDirect:
      break;
  }
  return make_direct_method(set, options, observer);
}

}  // namespace

std::unique_ptr<Method> choose_method(const TrainingSet& set, const TrainOptions& options,
                                      Observer& observer) {
  return make_method_for(circumstances_of(set), set, options, observer);
}

std::unique_ptr<Method> choose_general_method(const TrainingSet& set, const TrainOptions& options,
                                              Observer& observer) {
  Circumstances given = circumstances_of(set);
  given.allows_working_sets = false;
  return make_method_for(given, set, options, observer);
}

}  // namespace lgpu
