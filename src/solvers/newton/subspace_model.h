#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "backend/subspace.h"

namespace lgpu {

// The places of the basis are used in turn: a step puts its new direction in the oldest one, and then the
// combination that it took. The first step stays for good: it is about the direction of w, along which nearly
// separable data lets the objective fall for long.
struct BasisPlaces {
  // A deflated basis also keeps a vector of the caller's for good, in this place and from this step on.
  static constexpr std::size_t kDeflating = 3;

  std::size_t count;   // that a step has
  std::size_t newest;  // for its direction

  static BasisPlaces plain(std::size_t step) {
    return {std::min(step + 1, kBasisSize), step == 0 ? 0 : 1 + (step - 1) % (kBasisSize - 1)};
  }
  static BasisPlaces deflated(std::size_t step) {
    if (step < kDeflating) return plain(step);
    const std::size_t turn = 1 + (step - 1) % (kBasisSize - 2);
    return {std::min(step + 2, kBasisSize), turn < kDeflating ? turn : turn + 1};
  }
};

// One problem's objective near the accepted point, as a quadratic in the coefficients of a basis.
class SubspaceModel {
 public:
  struct Step {
    Coefficients coefficients;
    double predicted_decrease = 0;
    double ws = 0, ss = 0;  // as in ProblemState::Line
  };

  // Notes the vector that was the newest in this result of measure_directions().
  void admit(BasisPlaces places, const InnerProducts& by_column) {
    set_penalty(places.newest, places.count, by_column.of[Directions<double>::kNewest]);
  }

  // From what the executor's measure_directions() and measure_basis() have found. The step then counts as the
  // newest direction. One that keeps less than `least_share` of its curvature beside the others is left out.
  Step minimise(BasisPlaces places, const InnerProducts& by_column, InnerProducts hessian,
                double least_share) {
    using Others = Directions<double>;
    const auto [count, newest] = places;
    if (count == 1) penalty_ = {};
    admit(places, by_column);
    hessian += penalty_;
    const Coefficients& slopes = by_column.of[Others::kGradient];
    const Coefficients step = solve(hessian, slopes, count, newest, least_share);
    Coefficients overlaps;
    for (std::size_t a = 0; a < count; ++a) overlaps[a] = dot(penalty_.of[a], step);
    overlaps[newest] = dot(overlaps, step);
    set_penalty(newest, count, overlaps);
    return {step, -dot(slopes, step) / 2, dot(by_column.of[Others::kWeights], step), overlaps[newest]};
  }

 private:
  static double dot(const Coefficients& a, const Coefficients& b) {
    double sum = 0;
    for (std::size_t i = 0; i < kBasisSize; ++i) sum += a[i] * b[i];
    return sum;
  }

  // Minimises slopes'c + c'Hc / 2 by conjugating the directions, the newest first.
  static Coefficients solve(const InnerProducts& hessian, const Coefficients& slopes, std::size_t count,
                            std::size_t newest, double least_share) {
    Coefficients solution;
    std::array<Coefficients, kBasisSize> pulls;  // H times a conjugate direction, over its curvature
    std::array<Coefficients, kBasisSize> directions;
    std::size_t kept = 0;
    for (std::size_t age = 0; age < count; ++age) {
      const std::size_t place = (newest + count - age) % count;
      Coefficients direction;
      direction[place] = 1;
      for (std::size_t k = 0; k < kept; ++k) {
        const double overlap = dot(pulls[k], direction);
        for (std::size_t a = 0; a < count; ++a) direction[a] -= overlap * directions[k][a];
      }
      Coefficients pull;
      for (std::size_t a = 0; a < count; ++a) pull[a] = dot(hessian.of[a], direction);
      const double curvature = dot(pull, direction);
      if (!(curvature > least_share * hessian.of[place][place])) continue;
      const double length = -dot(slopes, direction) / curvature;
      for (std::size_t a = 0; a < count; ++a) {
        solution[a] += length * direction[a];
        pull[a] /= curvature;
      }
      pulls[kept] = pull;
      directions[kept++] = direction;
    }
    return solution;
  }

  void set_penalty(std::size_t place, std::size_t count, const Coefficients& products) {
    for (std::size_t a = 0; a < count; ++a) penalty_.of[a][place] = penalty_.of[place][a] = products[a];
  }

  InnerProducts penalty_;  // the directions' inner products over the penalised columns
};

}  // namespace lgpu
