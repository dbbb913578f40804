#include "solvers/newton/cg_effort.h"

#include <algorithm>
#include <cmath>

namespace lgpu {

void choose_cg_effort(const Progress& progress, ProblemState::Limits& limits) {
  constexpr double kLeastForcing = 0.001, kMostForcing = 0.5;
  constexpr double kResidualShare = 0.3;
  // A solve is long where H is ill-conditioned. There, CG's gains pause for many steps before they go on.
  constexpr int kUsualIterations = 30, kIterationsPerStep = 2;
  constexpr double kLongForcing = 0.01;
  const double residual = kResidualShare * progress.gradient_goal;
  limits.forcing = std::clamp(std::sqrt(std::sqrt(progress.last_gain)), kLeastForcing,
                              progress.iterations > kUsualIterations ? kLongForcing : kMostForcing);
  limits.residual_squares = residual * residual;
  limits.least_steps = std::max(1, (progress.iterations - kUsualIterations) / kIterationsPerStep);
  limits.most_steps = static_cast<int>(std::clamp<std::size_t>(2 * progress.columns, 10, 1000));
}

}  // namespace lgpu
