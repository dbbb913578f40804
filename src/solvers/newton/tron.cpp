#include "solvers/newton/tron.h"

#include <algorithm>

#include "comm/communicator.h"

namespace lgpu {
namespace {

class Tron {
 public:
  Tron(const Job& job, Workspace& workspace, const Batch& batch)
      : part_(job.part),
        block_size_(job.block != nullptr ? job.block->size() : 0),
        workspace_(workspace),
        batch_(batch),
        states_(workspace.states()) {
    std::fill(states_.begin(), states_.end(), ProblemState{});
    for (const Batch::Entry& entry : batch.entries) {
      states_[regions_.size()].problem = entry.problem;
      regions_.emplace_back(job, entry.rule, batch.most_iterations);
    }
  }

  void start(std::span<const double> initial) {
    enter(kEvaluating, [](std::size_t) { return true; });
    workspace_.try_zero();
    accept_where([&](std::size_t slot) {
      regions_[slot].start(trial_of(slot));
      return true;
    });
    // A rank may have no columns.
    if (part_.is_cut(Partition::kFeatures) ? part_.ranks->any_of(!initial.empty()) : !initial.empty()) {
      enter(kEvaluating, [&](std::size_t slot) {
        return regions_[slot].running() ||
               regions_[slot].status().termination == Termination::kOutOfIterations;
      });
      workspace_.try_weights(initial);
      accept_where([&](std::size_t slot) {
        const bool better = states_[slot].trial.objective < regions_[slot].status().objective;
        if (better) regions_[slot].jump(trial_of(slot));
        return better;
      });
    }
    for (std::size_t slot = 0; slot < regions_.size(); ++slot) report(slot);
  }

  // Gets near the solutions by subspace steps, which need fewer passes than Newton's. Their scores drift, so
  // nothing is decided on them but when to stop taking them.
  void approach() {
    if (!workspace_.takes_subspace_steps()) return;
    std::vector<bool> stepped(regions_.size());
    for (std::size_t slot = 0; slot < regions_.size(); ++slot) stepped[slot] = regions_[slot].approaching();
    for (std::size_t number = 0; enter_stepping(&TrustRegion::approaching); ++number) {
      workspace_.take_subspace_step(number);
      workspace_.receive();
      for (std::size_t slot = 0; slot < regions_.size(); ++slot) {
        if (regions_[slot].approaching() && regions_[slot].judge_subspace_step(states_[slot])) report(slot);
      }
    }
    if (!enter(kEvaluating, [&](std::size_t slot) { return stepped[slot]; })) return;
    workspace_.try_accepted();
    accept_where([&](std::size_t slot) {
      if (regions_[slot].arrive(trial_of(slot))) report(slot);
      return true;
    });
  }

  void iterate() {
    while (!any_ended(Termination::kTooCoarse)) {
      if (!find_block_steps() && !find_steps()) return;
      workspace_.try_step(batch_.refinements);
      accept_where([&](std::size_t slot) { return regions_[slot].judge_trial(trial_of(slot)); });
      for (std::size_t slot = 0; slot < regions_.size(); ++slot) {
        if (states_[slot].in(kAccepting)) report(slot);
      }
    }
  }

  // Returns whether any weight changed. That moves the scores a little, so TRON may have to go on.
  bool prune() {
    enter(kEvaluating,
          [&](std::size_t slot) { return regions_[slot].status().termination == Termination::kConverged; });
    workspace_.try_pruned();
    bool changed = false;
    accept_where([&](std::size_t slot) {
      changed |= states_[slot].trial.objective != regions_[slot].status().objective;
      regions_[slot].jump(trial_of(slot));
      return true;
    });
    return changed;
  }

  std::vector<SolverStatus> statuses() const {
    std::vector<SolverStatus> all;
    all.reserve(regions_.size());
    for (const TrustRegion& region : regions_) all.push_back(region.status());
    return all;
  }

 private:
  // Puts the chosen problems, and only those, in this phase. Returns whether there are any.
  template <class Choose>
  bool enter(Phase phase, const Choose& chosen) {
    bool any = false;
    for (std::size_t slot = 0; slot < regions_.size(); ++slot) {
      states_[slot].phases = chosen(slot) ? phase : std::uint32_t{0};
      any |= states_[slot].in(phase);
    }
    workspace_.send();
    return any;
  }

  template <class Judge>
  void accept_where(const Judge& accepted) {
    workspace_.receive();
    trial_block_.assign(workspace_.trial_block().begin(), workspace_.trial_block().end());
    share(trial_block_);
    enter(kAccepting, [&](std::size_t slot) { return states_[slot].in(kEvaluating) && accepted(slot); });
    workspace_.accept();
  }

  bool enter_stepping(bool (TrustRegion::*wants_step)() const) {
    return enter(kStepping, [&](std::size_t slot) {
      states_[slot].limits = regions_[slot].next_limits();
      return (regions_[slot].*wants_step)();
    });
  }

  // Gives all ranks the same values of the block's columns.
  void share(std::span<double> values) const {
    if (part_.ranks == nullptr || values.empty()) return;
    part_.is_cut(Partition::kFeatures) ? part_.ranks->sum(values, "scalars")
                                       : part_.ranks->broadcast(values, 0, "scalars");
  }

  TrialPoint trial_of(std::size_t slot) const {
    return {states_[slot], std::span(trial_block_).subspan(2 * slot * block_size_, 2 * block_size_)};
  }

  // These two leave the problems that have a step to try in kEvaluating, and return whether there are any.

  bool find_block_steps() {
    const auto wants_proof = [](const TrustRegion& region) { return region.wants_block_proof(); };
    if (std::none_of(regions_.begin(), regions_.end(), wants_proof)) return false;
    enter_stepping(&TrustRegion::wants_block_proof);
    std::vector<BlockHessian> hessians = workspace_.measure_block();
    std::vector<double> steps(states_.size() * block_size_);
    const bool any_step = enter(kStepping, [&](std::size_t slot) {
      if (!states_[slot].in(kStepping)) return false;
      share(hessians[slot].entries);
      const std::vector<double> step = regions_[slot].judge_block(hessians[slot], states_[slot]);
      std::copy(step.begin(), step.end(), steps.data() + slot * block_size_);
      return !step.empty();
    });
    if (!any_step) return false;
    workspace_.set_block_step(steps);
    return enter(kEvaluating, [&](std::size_t slot) { return states_[slot].in(kStepping); });
  }

  bool find_steps() {
    if (!enter_stepping(&TrustRegion::running)) return false;
    workspace_.find_step();
    workspace_.receive();
    return enter(kEvaluating, [&](std::size_t slot) {
      return states_[slot].in(kStepping) && regions_[slot].judge_step(states_[slot]);
    });
  }

  bool any_ended(Termination termination) const {
    return std::any_of(regions_.begin(), regions_.end(),
                       [&](const TrustRegion& region) { return region.status().termination == termination; });
  }

  void report(std::size_t slot) const {
    if (batch_.on_move) batch_.on_move(slot, regions_[slot].status());
  }

  RankPart part_;
  std::size_t block_size_;
  Workspace& workspace_;
  const Batch& batch_;
  std::span<ProblemState> states_;
  std::vector<TrustRegion> regions_;
  std::vector<double> trial_block_;  // see Workspace::trial_block()
};

}  // namespace

std::vector<SolverStatus> run_tron(const Job& job, Workspace& workspace, const Batch& batch,
                                   std::span<const double> initial) {
  constexpr int kMostPrunings = 20;
  Tron tron(job, workspace, batch);
  tron.start(initial);
  tron.approach();
  tron.iterate();
  for (int round = 0; batch.exact_zeros && round < kMostPrunings && tron.prune(); ++round) tron.iterate();
  return tron.statuses();
}

}  // namespace lgpu
