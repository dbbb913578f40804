#include "solvers/newton/trust_region.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "math/loss.h"
#include "solvers/newton/cg_effort.h"

namespace lgpu {
namespace {

// The gradient's norm on the caller's columns. Rotating them has not changed it, but centring them has.
double uncentred_norm(const ColumnBlock& block, std::span<const double> gradient, double light_squares) {
  for (std::size_t a = 0; a < block.size(); ++a) {
    const double element = gradient[a] - block.columns[a].centring * gradient.back();
    light_squares += element * element;
  }
  return std::sqrt(light_squares);
}

// See BlockPoint::reach.
double reach_of(const ProblemState& state) {
  const LossTraits loss = loss_traits(state.problem);
  if (!loss.piecewise_quadratic) return 1;
  return loss.has_kink ? 1 / std::sqrt(state.trial.kink_nearness) : std::numeric_limits<double>::infinity();
}

}  // namespace

TrustRegion::TrustRegion(const Job& job, const StopRule& rule, int most_iterations)
    : data_(job.data),
      block_(job.block),
      gradient_share_(rule.gradient),
      most_iterations_(most_iterations),
      rounding_(*job.data),
      test_(rule.gap) {
  test_.raise_bound(rule.known_bound);
}

void TrustRegion::start(const TrialPoint& trial) {
  const ProblemState::Trial& point = trial.state.trial;
  first_objective_ = point.objective;
  first_gradient_norm_ = block_ != nullptr
                             ? uncentred_norm(*block_, trial.block.last(block_->size()), point.light_squares)
                             : std::sqrt(point.gradient_squares);
  if (block_ != nullptr && block_->last_is_free) test_.allow_for_free_bias(first_objective_);
  jump(trial);
}

void TrustRegion::jump(const TrialPoint& trial) {
  status_.termination = Termination::kRunning;
  move_to(trial);
  decide_termination();
}

// The steps go on a little beyond the stopping rule, so that TRON usually has nothing left to do. They cannot
// tell the gradient outside a block, so there they end when they gain little.
bool TrustRegion::judge_subspace_step(const ProblemState& state) {
  constexpr int kStepsPerIteration = 4;
  constexpr int kMostIterations = 100;
  approach_.ended = !state.in(kAccepting);
  if (approach_.ended) return false;
  last_decrease_ = state.cg.predicted_decrease;
  status_.step_length = state.line.length;
  status_.cg_steps = ++approach_.steps;
  note_position(state);
  approach_.smoothing.note(status_.gradient_norm, status_.gradient_goal);

  const bool arrived = status_.gradient_norm <= 0.95 * status_.gradient_goal ||
                       (block_ != nullptr && last_decrease_ <= 1e-3 * test_.allowed_gap(status_.objective));
  const bool blurred = last_decrease_ <= 1e-2 * rounding_.roundoff() * status_.objective;
  approach_.ended =
      arrived || blurred || status_.iterations + 1 >= std::min(kMostIterations, most_iterations_);
  if (approach_.ended || approach_.steps < kStepsPerIteration) return false;
  approach_.steps = 0;
  ++status_.iterations;
  return true;
}

bool TrustRegion::arrive(const TrialPoint& trial) {
  const bool moved = approach_.steps > 0;
  status_.iterations += moved ? 1 : 0;
  jump(trial);
  return moved;
}

bool TrustRegion::wants_block_proof() const {
  return running() && block_ != nullptr && !block_was_tried_ && point_.kept_curvature == 0 &&
         !test_.is_met(status_.objective, status_.noise.objective) && block_point_.light_norm <= light_goal();
}

std::vector<double> TrustRegion::judge_block(const BlockHessian& hessian, ProblemState& state) {
  BlockVerdict verdict = prove_with_block(*block_, block_point_, hessian);
  block_was_tried_ = true;
  test_.raise_bound(status_.objective - status_.noise.objective - verdict.gap);
  decide_termination();
  stepping_in_block_ = running() && verdict.predicted_decrease > 0;
  if (!stepping_in_block_) return {};
  state.cg = {.predicted_decrease = verdict.predicted_decrease, .trace = state.cg.trace};
  return std::move(verdict.step);
}

ProblemState::Limits TrustRegion::next_limits() const {
  ProblemState::Limits limits{.radius = radius_.value(),
                              .loss = point_.loss,
                              .support_rows = point_.support_rows,
                              .kept_curvature = point_.kept_curvature,
                              .light_goal = light_goal(),
                              .step_share = approach_.smoothing.share()};
  // CG measures its residual outside the block, which says nothing of the gradient rule.
  const double goal = block_ == nullptr ? status_.gradient_goal : meets_gradient_rule() ? light_goal() : 0;
  choose_cg_effort({data_->columns(), status_.iterations, last_decrease_ / status_.objective, goal}, limits);
  return limits;
}

bool TrustRegion::judge_step(const ProblemState& state) {
  const double decrease = state.cg.predicted_decrease;
  if (!std::isfinite(decrease) || !std::isfinite(state.cg.trace)) {
    status_.termination = rounding_.is_single() ? Termination::kTooCoarse : Termination::kNotFinite;
  } else if (decrease <= 0) {
    status_.termination = rounding_.is_single() ? Termination::kTooCoarse : Termination::kStalled;
  }
  return running();
}

bool TrustRegion::judge_trial(const TrialPoint& trial) {
  const ProblemState& state = trial.state;
  const double predicted = state.cg.predicted_decrease;
  const double actual = status_.objective - state.trial.objective;
  // Below its rounding the objective says nothing, but the gradient may still fall a long way.
  const double blur = rounding_.blur(status_.objective);
  const bool blurred = predicted <= blur && std::abs(actual) <= blur;
  const double length = std::min(state.line.length, 1.0);  // the model is a parabola along the step
  const double agreement = blurred ? 1 : actual / (predicted * length * (2 - length));
  const bool accepted = agreement > Radius::kLeastAgreement && std::isfinite(state.trial.gradient_squares);

  const bool in_block = std::exchange(stepping_in_block_, false);
  if (!in_block) {
    radius_.update({std::sqrt(state.cg.sMs), state.line.length, state.cg.hit_boundary != 0},
                   accepted ? agreement : 0);
  }
  if (accepted) {
    ++status_.iterations;
    status_.cg_steps = state.cg.steps;
    status_.step_length = state.line.length;
    if (!in_block) last_decrease_ = predicted;
    move_to(trial);
  } else {
    ++status_.rejections;
  }
  idle_iterations_ = made_progress() || (accepted && actual > blur) ? 0 : idle_iterations_ + 1;
  decide_termination();
  return accepted;
}

void TrustRegion::note_position(const ProblemState& state) {
  point_ = state.trial;
  const double label_squares = loss_traits(state.problem).subtracts_labels ? 2 * first_objective_ : 0;
  status_.noise = rounding_.noise(state, data_->sum_of_squares, label_squares);
  status_.objective = point_.objective;
  status_.gradient_norm = std::sqrt(point_.gradient_squares);
  status_.light_norm = std::sqrt(point_.light_squares);
  status_.support_rows = point_.support_rows;
  const auto within = [](double goal, double noise) { return std::max(goal - noise, goal / 2); };
  const double gap = within(test_.allowed_gap(point_.objective), 2 * status_.noise.objective);
  status_.gradient_goal = std::min(within(gradient_share_ * first_gradient_norm_, status_.noise.gradient),
                                   within(std::sqrt(2 * gap), status_.noise.residual));
}

// The rows' slopes are a dual point, and |g|^2 / 2 is its gap. A free column must have no residual at all.
void TrustRegion::move_to(const TrialPoint& trial) {
  note_position(trial.state);
  // At a warm start there is no diagonal yet. Single precision must then take a step before it can stop.
  noise_is_known_ =
      !rounding_.is_single() || trial.state.cg.trace > 0 || point_.objective == first_objective_;
  if (block_ != nullptr) note_block(trial);
  const bool feasible = block_ == nullptr || !block_->last_is_free || point_.support_rows == 0;
  const double residual = std::sqrt(point_.gradient_squares) + status_.noise.residual;
  if (feasible && noise_is_known_)
    test_.raise_bound(point_.objective - status_.noise.objective - residual * residual / 2);
}

void TrustRegion::note_block(const TrialPoint& trial) {
  const std::span gradient = trial.block.last(block_->size());
  block_point_ = {.gradient = {gradient.begin(), gradient.end()},
                  .light_norm = std::sqrt(point_.light_squares),
                  .slope_norm = std::sqrt(point_.slope_squares),
                  .rows = static_cast<double>(data_->rows),
                  .product_error = rounding_.product_error(),
                  .reach = reach_of(trial.state)};
  block_was_tried_ = !noise_is_known_;
  status_.gradient_norm = uncentred_norm(*block_, gradient, point_.light_squares);
  double score_error = 0;
  for (std::size_t a = 0; a < block_->size(); ++a) score_error += block_->score_error(a, trial.block[a]);
  status_.noise.objective += score_error * std::sqrt(point_.support_rows) * block_point_.slope_norm;
  status_.noise.residual +=
      block_->relative_error * std::sqrt(data_->sum_of_squares) * block_point_.slope_norm;
}

// A heavy column's noise can hide the progress in all others.
bool TrustRegion::made_progress() {
  const bool progress =
      status_.gradient_norm < 0.9 * least_gradient_norm_ || point_.light_squares < 0.8 * least_light_squares_;
  least_gradient_norm_ = std::min(least_gradient_norm_, status_.gradient_norm);
  least_light_squares_ = std::min(least_light_squares_, point_.light_squares);
  return progress;
}

bool TrustRegion::meets_gradient_rule() const {
  const double goal = gradient_share_ * first_gradient_norm_;
  return status_.gradient_norm <= std::max(goal - status_.noise.gradient, goal / 2) ||
         (!rounding_.is_single() && first_gradient_norm_ <= status_.noise.gradient);
}

// It leaves half of the gap to the block.
double TrustRegion::light_goal() const {
  return block_ != nullptr ? std::sqrt(test_.allowed_gap(status_.objective)) : status_.gradient_goal;
}

void TrustRegion::decide_termination() {
  constexpr int kMostIdleIterations = 8;
  const double norm = status_.gradient_norm;
  const bool finite = std::isfinite(status_.objective) && std::isfinite(norm);
  const bool stalled = idle_iterations_ >= kMostIdleIterations;
  const bool rule_is_noisy = status_.noise.gradient > gradient_share_ * first_gradient_norm_ / 3;
  const bool proof_is_noisy = status_.noise.residual > status_.gradient_goal ||
                              status_.noise.objective > test_.allowed_gap(status_.objective) / 4;
  const bool lost_in_noise = (rule_is_noisy || proof_is_noisy) && norm <= 4 * status_.noise.gradient;
  status_.gap = test_.gap(status_.objective + status_.noise.objective);
  if (rounding_.is_single() && (!finite || stalled || lost_in_noise)) {
    status_.termination = Termination::kTooCoarse;
  } else if (!finite) {
    status_.termination = Termination::kNotFinite;
  } else if (noise_is_known_ && meets_gradient_rule() &&
             test_.is_met(status_.objective, status_.noise.objective)) {
    status_.termination = Termination::kConverged;
  } else if (stalled) {
    status_.termination = Termination::kStalled;
  } else if (status_.iterations >= most_iterations_) {
    status_.termination = Termination::kOutOfIterations;
  }
}

}  // namespace lgpu
