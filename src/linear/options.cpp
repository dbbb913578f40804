#include "linear/options.h"

#include <cmath>

namespace lgpu {
namespace {

using enum Solver;

const char* liblinear_refusal(const TrainOptions& o) {
  if (o.tolerance <= 0) return "eps <= 0";
  if (o.cost <= 0) return "C <= 0";
  if (o.insensitivity < 0 && o.solver == kSquaredRegression) return "p < 0";
  if (o.bias >= 0 && o.solver == kOneClass) return "prob->bias >=0, but this is ignored in ONECLASS_SVM";
  if (!o.regularize_bias) {
    if (o.bias != 1) return "To not regularize bias, must specify -B 1 along with -R";
    if (describe(o.solver).formulation == Formulation::kDualL2) {
      return "-R option supported only for solver L2R_LR, L2R_L2LOSS_SVC, L1R_L2LOSS_SVC, L1R_LR, and "
             "L2R_L2LOSS_SVR";
    }
  }
  if (solver_name(o.solver).empty()) return "unknown solver type";
  if (o.has_initial_weights() && !starts_warm(o)) {
    return "Initial-solution specification supported only for solvers L2R_LR, L2R_L2LOSS_SVC, and "
           "L2R_L2LOSS_SVR";
  }
  if (o.exact_zeros && o.solver != kSquaredHingeDual && o.solver != kHingeDual) {
    return "Recalculating w in the end is only for dual solvers for L2-regularized L1/L2-loss SVM";
  }
  return nullptr;
}

}  // namespace

bool starts_warm(const TrainOptions& o) {
  return is_primal_l2(o.solver) || has_l1_penalty(o.solver) ||
         (is_smooth_dual(o.solver) && o.cluster != nullptr);
}

const char* check_options(const TrainOptions& o) {
  if (const char* refusal = liblinear_refusal(o)) return refusal;
  if (!std::isfinite(o.tolerance)) return "eps is not a finite number";
  const bool may_be_unpenalised = has_probabilities(o.solver) && o.cluster == nullptr;
  if (std::isnan(o.cost)) return "C is not a finite number";
  if (std::isinf(o.cost) && !may_be_unpenalised)
    return "C is not a finite number, which only logistic regression on one machine allows";
  if (!std::isfinite(o.bias)) return "bias is not a finite number";
  if (is_regression(o.solver) && o.insensitivity < 0) return "p < 0";
  if (is_regression(o.solver) && !std::isfinite(o.insensitivity)) return "p is not a finite number";
  if (o.solver == kOneClass && !(o.nu > 0 && o.nu <= 1)) return "nu <= 0 or nu > 1";
  if (o.solver == kOneClass && !o.row_weights.empty())
    return "row weights are not supported for ONECLASS_SVM";
  if (has_l1_penalty(o.solver) && !(o.l1_ratio >= 0 && o.l1_ratio <= 1))
    return "the L1 ratio is not from 0 to 1";
  if (o.max_iterations < 0) return "the iteration limit is negative";
  for (const ClassWeight& given : o.class_weights) {
    if (!std::isfinite(given.weight) || given.weight < 0) return "a class weight is negative or not finite";
  }
  return nullptr;
}

}  // namespace lgpu
