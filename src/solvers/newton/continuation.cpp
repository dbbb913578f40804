#include "solvers/newton/continuation.h"

#include <algorithm>

#include "math/loss.h"

namespace lgpu {
namespace {

std::vector<double> stages_of(const Problem& problem, double row_squares) {
  return cost_stages(loss_traits(problem).has_kink
                         ? std::max(problem.positive_cost, problem.negative_cost) * row_squares
                         : 0);
}

}  // namespace

std::vector<double> cost_stages(double stiffness) {
  constexpr double kEasy = 100, kGrowth = 5;
  constexpr std::size_t kMostStages = 24;
  std::vector<double> shares;
  for (double share = 1; share * stiffness > kEasy && shares.size() < kMostStages;)
    shares.insert(shares.begin(), share /= kGrowth);
  return shares;
}

std::vector<SolverStatus> solve_in_stages(const Batch& batch, bool warm, double row_squares,
                                          SolveBatch solve) {
  std::vector<double> stages;
  for (const Batch::Entry& entry : batch.entries) {
    std::vector<double> own = stages_of(entry.problem, row_squares);
    if (own.size() > stages.size()) stages = std::move(own);
  }
  // Stages that a low limit cuts short would be worse than none.
  if (stages.size() < 2 || batch.most_iterations < 10 * kIterationsBeforeStages) return solve(batch, warm);

  Batch part = batch;
  part.most_iterations = kIterationsBeforeStages;
  std::vector<SolverStatus> first = solve(part, warm);
  const auto drags_on = [](const SolverStatus& end) {
    return end.termination == Termination::kOutOfIterations;
  };
  const auto too_coarse = [](const SolverStatus& end) { return end.termination == Termination::kTooCoarse; };
  if (std::none_of(first.begin(), first.end(), drags_on) ||
      std::any_of(first.begin(), first.end(), too_coarse))
    return first;

  std::vector<SolverStatus> ends = first;
  std::vector<int> spent(first.size());
  stages.push_back(1);
  for (const double share : stages) {
    const int left = batch.most_iterations - std::ranges::max(ends, {}, &SolverStatus::iterations).iterations;
    if (share < 1 && !has_room_for_stage(left)) continue;
    for (std::size_t slot = 0; slot < first.size(); ++slot) {
      spent[slot] = ends[slot].iterations;
      Batch::Entry& entry = part.entries[slot] = batch.entries[slot];
      const bool staged = drags_on(first[slot]);
      if (!staged || share > stages.front()) entry.rule.known_bound = ends[slot].objective - ends[slot].gap;
      if (!staged || share == 1) continue;
      entry.problem.positive_cost *= share;
      entry.problem.negative_cost *= share;
      entry.rule.gradient = 1;
      entry.rule.gap = kStageGap;
    }
    // A stage that drags on too shows that the cost is not what makes the problem hard.
    part.most_iterations = share < 1 ? kIterationsBeforeStages : left;
    part.on_move = [&](std::size_t slot, SolverStatus now) {
      now.on_detour = share < 1 || now.iterations == 0;
      now.iterations += spent[slot];
      if (batch.on_move) batch.on_move(slot, now);
    };
    ends = solve(part, true);
    for (std::size_t slot = 0; slot < ends.size(); ++slot) ends[slot].iterations += spent[slot];
    if (std::any_of(ends.begin(), ends.end(), too_coarse)) break;
  }
  return ends;
}

}  // namespace lgpu
