#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

namespace lgpu {

// Shortens a problem's last subspace steps, so that its gradient falls sooner.
//
// Whole steps minimise the objective, but the proof needs a small gradient. Successive gradients are nearly
// orthogonal, so the mean of the points, each weighted by 1 / |g|^2, has a smaller one than any of them
// (this is known as minimal residual smoothing). Taking a share of each step keeps us at that mean, and
// the next step finds the rest again in its basis.
class Smoothing {
 public:
  // Of the next step.
  double share() const { return 1 / weights_; }

  // After each step.
  void note(double gradient_norm, double goal) {
    constexpr double kNear = 4;        // before that, the objective's progress matters more
    constexpr double kSlowest = 0.85;  // bounds the mean's length by about that of the basis
    const std::size_t window = steps_ < 4 ? 2 : 4;
    if (steps_ >= window && (weights_ > 1 || gradient_norm < kNear * goal)) {
      // Of |g|^2 in one step. Ranks must agree on it, and their pow() might not.
      const double ratio = gradient_norm / norms_[(steps_ - window) % norms_.size()];
      const double fall = window == 2 ? ratio : std::sqrt(ratio);
      weights_ = 1 + std::fmin(fall, kSlowest) * weights_;
    }
    norms_[steps_++ % norms_.size()] = gradient_norm;
  }

 private:
  std::array<double, 4> norms_{};  // the last few, in turn
  std::size_t steps_ = 0;
  double weights_ = 1;  // of all points in the mean, if the next one's is 1
};

}  // namespace lgpu
