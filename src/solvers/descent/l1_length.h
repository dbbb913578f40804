#pragma once

// How far a proximal Newton step goes, whatever the loss: damping before it is sought, and backtracking
// after.

#include <algorithm>
#include <cmath>
#include <span>

#include "core/function_ref.h"
#include "solvers/descent/l1_step.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {

// A column whose rows all lie far out on their losses has next to no curvature, and the model would send its
// weight far off. Damping holds what it can do to a score by itself to a few units, or more while whole steps
// succeed.
class Damper {
 public:
  // `growth` is the factor by which each whole step raises that limit.
  explicit Damper(double growth) : growth_(growth) {}

  void damp(Coordinate& at, double weight, double typical_size, double ridge) const {
    const double pull = violation(weight, at.gradient, at.penalty());
    at.damping = std::max(pull * typical_size / longest_move_ - at.curvature, ridge * at.penalty());
  }

  void adapt(double length) {
    longest_move_ =
        length < 1 ? std::max(longest_move_ / 4, kFirstMove) : std::min(growth_ * longest_move_, 1e9);
  }

 private:
  static constexpr double kFirstMove = 2;

  double growth_;
  double longest_move_ = kFirstMove;
};

// The penalty along the step that the coordinates hold. All weights that are not 0 must be among them.
struct StepPenalty {
  std::span<const Coordinate> coordinates;
  std::span<const double> weights;
  double ridge = 0;
  int threads = 1;

  // The 1-norm alone.
  double norm_at(double length) const { return StepPenalty{coordinates, weights, 0, threads}.at(length); }

  double at(double length) const {
    return sum_by_index(coordinates.size(), threads, [&](std::size_t i) {
      const Coordinate& each = coordinates[i];
      const double size = std::abs(weights[each.column] + length * each.step);
      return each.penalty() * (1 + ridge * size / 2) * size;
    });
  }

  // What the whole step would add to the objective, if its smooth part were linear.
  double promised_change() const {
    return sum_by_index(coordinates.size(), threads, [&](std::size_t i) {
      const Coordinate& each = coordinates[i];
      const double weight = weights[each.column];
      return each.gradient * each.step + each.penalty() * (std::abs(weight + each.step) - std::abs(weight));
    });
  }
};

struct StepLength {
  double length = 0, objective = 0;
};

// Halves the length from 1 until the objective has fallen by a share of the promise, but for the `noise`. If
// that fails, the length is 0.
inline StepLength backtrack(const StepPenalty& penalty, double objective, double noise,
                            FunctionRef<double(double)> loss_at) {
  constexpr int kMostHalvings = 40;
  constexpr double kSufficient = 0.01;
  const double promised = penalty.promised_change();
  for (int halvings = 0; halvings < kMostHalvings; ++halvings) {
    const double length = std::ldexp(1.0, -halvings), reached = loss_at(length) + penalty.at(length);
    if (reached <= objective + noise + kSufficient * length * promised) return {length, reached};
  }
  return {0, objective};
}

}  // namespace lgpu::descent
