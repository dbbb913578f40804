#pragma once

#include <limits>
#include <span>
#include <vector>

#include "backend/job.h"
#include "solvers/block_proof.h"
#include "solvers/gap_test.h"
#include "solvers/newton/radius.h"
#include "solvers/newton/rounding.h"
#include "solvers/newton/smoothing.h"
#include "solvers/termination.h"

namespace lgpu {

// When a problem counts as solved.
struct StopRule {
  // The gradient's norm must fall to this share of its norm at w = 0,
  double gradient = 0;
  // and the duality gap to this share of the objective.
  double gap = 0;
  double known_bound = 0;  // the optimum is proven to be at least this already
};

// Where a problem stands: at its accepted point.
struct SolverStatus {
  Termination termination = Termination::kRunning;
  int iterations = 0;
  int rejections = 0;
  double objective = 0;
  double gap = 0;  // the optimum is proven to be no further below the objective than this
  double gradient_norm = 0;
  double gradient_goal = 0;  // about where that will have to be
  double light_norm = 0;     // the gradient's outside Job::block
  RoundingModel::Noise noise;
  double support_rows = 0;
  int cg_steps = 0;  // of the last step
  double step_length = 0;
  bool on_detour = false;  // these are the figures of a stage (see continuation.h)
};

// A point that has just been evaluated.
struct TrialPoint {
  const ProblemState& state;
  std::span<const double> block = {};  // see Workspace::trial_block()
};

// Leads one problem through TRON, from scalars alone: which step comes next, whether a trial point is
// accepted, and when the problem has ended.
class TrustRegion {
 public:
  TrustRegion(const Job& job, const StopRule& rule, int most_iterations);

  const SolverStatus& status() const { return status_; }
  bool running() const { return status_.termination == Termination::kRunning; }

  // The trial point is w = 0, and will be accepted.
  void start(const TrialPoint& trial);
  // The trial point did not come from a step, and will be accepted.
  void jump(const TrialPoint& trial);

  // Whether another subspace step is worth taking.
  bool approaching() const { return running() && !approach_.ended; }
  // A few subspace steps count as one iteration. These two return whether one is complete.
  bool judge_subspace_step(const ProblemState& state);
  // The trial point is where the subspace steps have led, and will be accepted.
  bool arrive(const TrialPoint& trial);

  // Whether only the block keeps the gap open.
  bool wants_block_proof() const;
  // Tries that proof. Returns the step in the block that is to be tried next, if there is one.
  std::vector<double> judge_block(const BlockHessian& hessian, ProblemState& state);

  ProblemState::Limits next_limits() const;
  // Whether the step that CG found is worth trying. If not, the problem has ended.
  bool judge_step(const ProblemState& state);
  // Whether the trial point is accepted.
  bool judge_trial(const TrialPoint& trial);

 private:
  void note_position(const ProblemState& state);
  void move_to(const TrialPoint& trial);
  void note_block(const TrialPoint& trial);
  bool made_progress();
  void decide_termination();
  bool meets_gradient_rule() const;
  double light_goal() const;

  const Dataset* data_;
  const ColumnBlock* block_;
  double gradient_share_;
  int most_iterations_;
  RoundingModel rounding_;
  GapTest test_;
  Radius radius_;

  // At the accepted point.
  SolverStatus status_;
  ProblemState::Trial point_;
  bool noise_is_known_ = true;
  BlockPoint block_point_;
  bool block_was_tried_ = false;

  double first_objective_ = 0;
  double first_gradient_norm_ = 0;
  double last_decrease_ = std::numeric_limits<double>::infinity();  // as predicted
  bool stepping_in_block_ = false;
  double least_gradient_norm_ = std::numeric_limits<double>::infinity();
  double least_light_squares_ = std::numeric_limits<double>::infinity();
  int idle_iterations_ = 0;

  struct Approach {
    bool ended = false;
    int steps = 0;  // since the last whole iteration
    Smoothing smoothing;
  } approach_;
};

}  // namespace lgpu
