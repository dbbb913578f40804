#pragma once

// The element-wise parts of a subspace step, in the manner of steps.h.

#include <cstddef>
#include <cstdint>

#include "backend/subspace.h"
#include "solvers/newton/steps.h"

namespace lgpu::steps {

// product = M^-1 g, with a diagonal M.
template <class T>
struct PreconditionGradient : Preconditioning<T, false> {
  static constexpr Phase kPhase = kSolving;
  using Preconditioning<T, false>::Preconditioning;
  LGPU_PORTABLE void operator()(std::size_t j) const {
    this->product[j] = this->preconditioned(j, this->g[j]);
  }
};

template <class T>
struct FindTrace : Slot<T> {
  static constexpr Phase kPhase = kStepping;
  using Slot<T>::Slot;
  LGPU_PORTABLE Sums operator()(std::size_t j) const { return {this->diagonal[j]}; }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) { state.cg.trace = sums.first; }
};

struct ShortenStep {
  static constexpr Phase kPhase = kEvaluating;
  static LGPU_PORTABLE void finish(ProblemState& state) { state.line.length *= state.limits.step_share; }
};

// The rows have moved already. If that was uphill, the weights stay, and a fresh evaluation will put the rest
// right.
struct JudgeMove {
  static constexpr Phase kPhase = kEvaluating;
  static LGPU_PORTABLE void finish(ProblemState& state) {
    const ProblemState::Line& line = state.line;
    const double gain =
        state.limits.loss - state.trial.loss - line.length * (line.ws + line.length * line.ss / 2);
    state.phases = gain > -1e-6 * state.limits.loss ? kAccepting : std::uint32_t{0};
  }
};

template <class T>
struct Combinations {
  Directions<T> directions;
  const Coefficients* coefficients;  // by slot
  std::size_t stride;
  std::uint32_t free_column;
};

// s = the combination, which replaces the newest direction; w += length s; and g, the rows' part, gets the
// penalty's.
template <class T>
struct MoveInSubspace {
  static constexpr Phase kPhase = kAccepting;
  const T* basis[kBasisSize];
  T factors[kBasisSize];
  T *step, *w, *g;
  T length;
  std::uint32_t free_column;

  LGPU_PORTABLE MoveInSubspace(const ProblemState& state, const Combinations<T>& all, std::size_t slot)
      : length(static_cast<T>(state.line.length)), free_column(all.free_column) {
    const Directions<T>& d = all.directions;
    for (std::size_t a = 0; a < kBasisSize; ++a) {
      basis[a] = d.vectors(d.places[a]) + slot * all.stride;
      factors[a] = static_cast<T>(all.coefficients[slot][a]);
    }
    step = d.vectors(d.others[Directions<T>::kNewest]) + slot * all.stride;
    w = d.vectors(d.others[Directions<T>::kWeights]) + slot * all.stride;
    g = d.vectors(d.others[Directions<T>::kGradient]) + slot * all.stride;
  }
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    static_assert(kBasisSize == 6, "written out, so that the loop over j becomes SIMD");
    const T sum = factors[0] * basis[0][j] + factors[1] * basis[1][j] + factors[2] * basis[2][j] +
                  factors[3] * basis[3][j] + factors[4] * basis[4][j] + factors[5] * basis[5][j];
    step[j] = sum;
    const T moved = w[j] += length * sum;
    const T weight = static_cast<std::uint32_t>(j) == free_column ? 0 : moved;
    const T gradient = g[j] += weight;
    return {times(weight, weight), times(gradient, gradient)};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    FinishTrial<T>::finish(state, sums);
  }
};

template <class T>
struct RepeatAccepted : Slot<T> {
  static constexpr Phase kPhase = kEvaluating;
  using Slot<T>::Slot;
  LGPU_PORTABLE void operator()(std::size_t j) const { this->trial_w[j] = this->w[j]; }
};

}  // namespace lgpu::steps
