#pragma once

#include "linear/method.h"
#include "linear/options.h"
#include "optim/tron.h"

namespace lgpu {

// Solvers 0, 2 and 11: those that always use TRON, and that LIBLINEAR can start warm.
constexpr bool is_primal_l2(Solver s) {
  return s == Solver::kLogistic || s == Solver::kSquaredHinge || s == Solver::kSquaredRegression;
}

// Solvers 1, 7 and 12 are named for a dual method. They have the objectives of 2, 0 and 11.
constexpr bool is_dual(Solver s) {
  return s == Solver::kSquaredHingeDual || s == Solver::kLogisticDual || s == Solver::kSquaredRegressionDual;
}

// The share of the objective that the duality gap may be when a solver stops.
double duality_gap_goal(const TrainOptions& options);

// What TRON must solve for a subproblem, and how exactly.
Batch::Entry newton_problem(const Subproblem& subproblem, const TrainOptions& options);

}  // namespace lgpu
