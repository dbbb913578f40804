#pragma once

// The element-wise steps of TRON and its CG, written once for every executor (see backend/executor.h).
// H = P + X'DX is the Hessian, where P is the identity but for a 0 in the free column.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "backend/executor.h"
#include "backend/job.h"
#include "core/portable.h"
#include "math/loss.h"

namespace lgpu::steps {

// Where a batch's vectors are.
template <class T>
struct Vectors {
  std::size_t stride;
  std::uint32_t free_column;
  T *w, *g;              // the accepted point
  T *trial_w, *trial_g;  // the trial point
  T* diagonal;           // of X'DX
  T *s, *r, *d;          // CG's step, residual and direction
  T* product;            // X'DX d, and then M^-1 r where M is factored

  // With a Job::block: by column, its place there counted from 1, or else 0. All problems share it.
  const std::uint8_t* places;
  std::size_t block_size;
  double* block;  // two vectors of the block's columns for each problem, on their way to or from the host
};

// One problem's vectors: the base of every step.
template <class T>
struct Slot : Vectors<T> {
  LGPU_PORTABLE Slot(const ProblemState& /*state*/, const Vectors<T>& v, std::size_t slot)
      : Vectors<T>{v.stride,
                   v.free_column,
                   v.w + slot * v.stride,
                   v.g + slot * v.stride,
                   v.trial_w + slot * v.stride,
                   v.trial_g + slot * v.stride,
                   v.diagonal + slot * v.stride,
                   v.s + slot * v.stride,
                   v.r + slot * v.stride,
                   v.d + slot * v.stride,
                   v.product + slot * v.stride,
                   v.places,
                   v.block_size,
                   v.block + slot * 2 * v.block_size} {}

  // (P x)_j
  LGPU_PORTABLE T penalised(std::size_t j, T x) const {
    return static_cast<std::uint32_t>(j) == this->free_column ? 0 : x;
  }
  // x_j^2 outside the block
  LGPU_PORTABLE double light_square(std::size_t j, T x) const {
    const double light = this->places != nullptr && this->places[j] != 0 ? 0 : x;
    return light * light;
  }
};

// The base of the steps that apply the preconditioner M: a factored Hessian, or a raised diagonal.
template <class T, bool kFactored>
struct Preconditioning : Slot<T> {
  T damping;
  LGPU_PORTABLE Preconditioning(const ProblemState& state, const Vectors<T>& v, std::size_t slot)
      : Slot<T>(state, v, slot), damping(static_cast<T>(1 / state.diagonal_floor)) {}

  // z_j = (M^-1 r)_j
  LGPU_PORTABLE T preconditioned(std::size_t j, T residual) const {
    return kFactored ? this->product[j] : residual / (1 + damping * this->diagonal[j]);
  }
};

template <class T>
LGPU_PORTABLE double times(T a, T b) {
  return static_cast<double>(a) * static_cast<double>(b);
}

template <class T>
struct ClearTrial : Slot<T> {
  static constexpr Phase kPhase = kEvaluating;
  using Slot<T>::Slot;
  LGPU_PORTABLE void operator()(std::size_t j) const { this->trial_w[j] = this->diagonal[j] = 0; }
};

// Where the gradient is the penalty's alone, no row with a slope has the column.
template <class T>
struct PruneTrial : Slot<T> {
  static constexpr Phase kPhase = kEvaluating;
  using Slot<T>::Slot;
  LGPU_PORTABLE void operator()(std::size_t j) const {
    const T weight = this->w[j];
    this->trial_w[j] = this->g[j] == weight ? 0 : weight;
  }
};

// Adds the penalty to the rows' objective and gradient.
template <class T>
struct FinishTrial : Slot<T> {
  static constexpr Phase kPhase = kEvaluating;
  using Slot<T>::Slot;
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    const T weight = this->penalised(j, this->trial_w[j]);
    const T gradient = this->trial_g[j] += weight;
    const double square = times(this->trial_w[j], this->trial_w[j]);
    return {times(weight, weight), times(gradient, gradient), square * this->diagonal[j],
            this->light_square(j, gradient)};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    state.trial.objective = state.trial.loss + sums.first / 2;
    state.trial.gradient_squares = sums.second;
    state.trial.weighted_squares = sums.third;
    state.trial.light_squares = sums.fourth;
    state.trial.kept_curvature = 0;
  }
};

template <class T>
struct GatherTrialBlock : Slot<T> {
  static constexpr Phase kPhase = kEvaluating;
  using Slot<T>::Slot;
  LGPU_PORTABLE void operator()(std::size_t j) const {
    const std::size_t place = this->places[j];
    if (place == 0) return;
    this->block[place - 1] = this->trial_w[j];
    this->block[this->block_size + place - 1] = this->trial_g[j];
  }
};

// s = the first of the block's vectors, and 0 elsewhere.
template <class T>
struct SpreadBlock : Slot<T> {
  static constexpr Phase kPhase = kStepping;
  using Slot<T>::Slot;
  LGPU_PORTABLE void operator()(std::size_t j) const {
    const std::size_t place = this->places[j];
    this->s[j] = place == 0 ? 0 : static_cast<T>(this->block[place - 1]);
  }
};

template <class T>
struct GatherProductBlock : Slot<T> {
  static constexpr Phase kPhase = kSolving;
  using Slot<T>::Slot;
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    const std::size_t place = this->places[j];
    if (place != 0) this->block[place - 1] = this->product[j];
    return {this->light_square(j, this->product[j])};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    state.cg.product_squares = sums.first;
  }
};

// A squared loss has no curvature in rows just beyond their margin, so a step runs into them and must be cut
// short, again and again. Then rows that leave the support keep part of their curvature for a while. The
// proof in Job::block needs the true curvature, so that ends before it is tried.
struct KeepCurvature {
  static constexpr Phase kPhase = kEvaluating;
  static LGPU_PORTABLE void finish(ProblemState& state) {
    const ProblemState::Limits& limits = state.limits;
    const bool cut_short = loss_traits(state.problem).piecewise_quadratic && state.line.length < 0.3;
    const double kept = cut_short ? 0.5 : 0.9 * limits.kept_curvature;
    const bool nearly_done = std::sqrt(state.trial.light_squares) <= limits.light_goal;
    state.trial.kept_curvature = kept < 0.02 || nearly_done ? 0 : kept;
  }
};

template <class T>
struct AcceptTrial : Slot<T> {
  static constexpr Phase kPhase = kAccepting;
  using Slot<T>::Slot;
  LGPU_PORTABLE void operator()(std::size_t j) const {
    this->w[j] = this->trial_w[j];
    this->g[j] = this->trial_g[j];
  }
};

// With fewer rows than columns, H has a large cluster of eigenvalues at 1, which dividing by its diagonal
// would scatter. So M = 1 + diagonal / floor scales only the columns that stand out above a typical row's
// eigenvalue:
//   floor = 4 + 2 (sum of diagonal_j / M_j) / rows.
// With many rows M is nearly the plain diagonal. This is one round of Newton's method on it.
template <class T>
struct FitDiagonalFloor : Preconditioning<T, false> {
  static constexpr Phase kPhase = kStepping;
  using Preconditioning<T, false>::Preconditioning;
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    const T capped = this->preconditioned(j, this->diagonal[j]);
    return {capped, times(capped, capped)};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    constexpr double kLeastFloor = 4, kMostFloor = 1e4;
    constexpr double kLeastSlope = 1.0 / 32;  // limits the growth in a round
    const double rows = state.limits.support_rows / 2 + 1;
    const double floor = state.diagonal_floor;
    const double slope = std::fmax(1 - sums.second / (floor * floor * rows), kLeastSlope);
    const double fitted = floor + (kLeastFloor + sums.first / rows - floor) / slope;
    state.diagonal_floor = std::fmin(std::fmax(fitted, kLeastFloor), kMostFloor);
  }
};

struct EnterCg {
  static constexpr Phase kPhase = kStepping;
  static LGPU_PORTABLE void finish(ProblemState& state) { state.phases |= kSolving; }
};

// s = 0, r = -g, d = z. A factored M has been applied to g.
template <class T, bool kFactored>
struct StartCg : Preconditioning<T, kFactored> {
  static constexpr Phase kPhase = kSolving;
  using Preconditioning<T, kFactored>::Preconditioning;
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    const T gradient = this->g[j];
    const T z = -this->preconditioned(j, gradient);
    this->s[j] = 0;
    this->r[j] = -gradient;
    this->d[j] = z;
    return {-times(gradient, z), this->diagonal[j]};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    state.cg = {};
    state.cg.first_rz = state.cg.rz = state.cg.dMd = sums.first;
    state.cg.trace = sums.second;
    if (!(sums.first > 0)) state.leave(kSolving);
  }
};

// alpha = r'z / d'Hd, or what takes s + alpha d to the boundary. M-norms follow from recurrences.
template <class T>
struct MeasureDirection : Slot<T> {
  static constexpr Phase kPhase = kSolving;
  using Slot<T>::Slot;
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    return {times(this->d[j], this->product[j] + this->penalised(j, this->d[j]))};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    ProblemState::Cg& cg = state.cg;
    const double dHd = sums.first;
    if (!(dHd > 0)) {
      state.leave(kSolving);
      return;
    }
    const double room = state.limits.radius * state.limits.radius - cg.sMs;
    cg.alpha = cg.rz / dHd;
    if (cg.alpha * (2 * cg.sMd + cg.alpha * cg.dMd) > room) {
      cg.alpha = room > 0 ? room / (cg.sMd + std::sqrt(cg.sMd * cg.sMd + cg.dMd * room)) : 0;
      cg.hit_boundary = 1;
    }
    cg.sMs += cg.alpha * (2 * cg.sMd + cg.alpha * cg.dMd);
    cg.last_gain = cg.alpha * (cg.rz - cg.alpha * dHd / 2);
    cg.predicted_decrease += cg.last_gain;
    ++cg.steps;
  }
};

// Given the new r'z and r'r, ends CG or sets beta.
LGPU_PORTABLE void end_cg_step(ProblemState& state, double rz, double rr) {
  constexpr double kSolved = 1e-6;  // of the first r'z
  ProblemState::Cg& cg = state.cg;
  const ProblemState::Limits& limits = state.limits;
  const bool gains_little = cg.steps * cg.last_gain <= limits.forcing * cg.predicted_decrease;
  const bool enough = gains_little || rr <= limits.residual_squares;
  const bool solved = rz <= kSolved * cg.first_rz;
  if (cg.hit_boundary != 0 || cg.steps >= limits.most_steps || !(rz > 0) || solved ||
      (enough && cg.steps >= limits.least_steps)) {
    state.leave(kSolving);
    return;
  }
  cg.beta = rz / cg.rz;
  cg.sMd = cg.beta * (cg.sMd + cg.alpha * cg.dMd);
  cg.dMd = rz + cg.beta * cg.beta * cg.dMd;
  cg.rz = rz;
}

// s += alpha d, r -= alpha H d. With a diagonal M this also does MeasureResidual's work.
template <class T, bool kFactored>
struct Advance : Preconditioning<T, kFactored> {
  static constexpr Phase kPhase = kSolving;
  T alpha;
  LGPU_PORTABLE Advance(const ProblemState& state, const Vectors<T>& v, std::size_t slot)
      : Preconditioning<T, kFactored>(state, v, slot), alpha(static_cast<T>(state.cg.alpha)) {}
  LGPU_PORTABLE auto operator()(std::size_t j) const {
    const T direction = this->d[j];
    this->s[j] += alpha * direction;
    [[maybe_unused]] const T residual = this->r[j] -=
        alpha * (this->product[j] + this->penalised(j, direction));
    if constexpr (!kFactored) {
      return Sums{times(residual, this->preconditioned(j, residual)), this->light_square(j, residual)};
    }
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    end_cg_step(state, sums.first, sums.second);
  }
};

// r'z and r'r, once a factored M has been applied to r.
template <class T>
struct MeasureResidual : Slot<T> {
  static constexpr Phase kPhase = kSolving;
  using Slot<T>::Slot;
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    return {times(this->r[j], this->product[j]), this->light_square(j, this->r[j])};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    end_cg_step(state, sums.first, sums.second);
  }
};

// d = z + beta d
template <class T, bool kFactored>
struct Turn : Preconditioning<T, kFactored> {
  static constexpr Phase kPhase = kSolving;
  T beta;
  LGPU_PORTABLE Turn(const ProblemState& state, const Vectors<T>& v, std::size_t slot)
      : Preconditioning<T, kFactored>(state, v, slot), beta(static_cast<T>(state.cg.beta)) {}
  LGPU_PORTABLE void operator()(std::size_t j) const {
    this->d[j] = this->preconditioned(j, this->r[j]) + beta * this->d[j];
  }
};

// The penalty along the step is a parabola: w's and s's give it.
template <class T>
struct StartLine : Slot<T> {
  static constexpr Phase kPhase = kEvaluating;
  using Slot<T>::Slot;
  LGPU_PORTABLE Sums operator()(std::size_t j) const {
    const T step = this->penalised(j, this->s[j]);
    return {times(this->w[j], step), times(step, step)};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    constexpr double kLongest = 8;
    state.line = {.length = 1, .shortest = 0, .longest = kLongest, .ws = sums.first, .ss = sums.second};
    state.phases |= kRefining;
  }
};

// One round of Newton's method on the step's length, kept within a bracket of the minimum.
struct RefineLength {
  static constexpr Phase kPhase = kRefining;
  static LGPU_PORTABLE void finish(ProblemState& state) {
    constexpr double kSettled = 0.05;
    ProblemState::Line& line = state.line;
    const double slope = line.slope + line.ws + line.length * line.ss;
    (slope < 0 ? line.shortest : line.longest) = line.length;
    double next = line.length - slope / (line.curvature + line.ss);
    if (!(next > 0 && next >= line.shortest && next <= line.longest))
      next = (line.shortest + line.longest) / 2;
    if (std::fabs(next - line.length) <= kSettled * line.length) state.leave(kRefining);
    line.length = next;
  }
};

// trial w = w + length s
template <class T>
struct MoveTrial : Slot<T> {
  static constexpr Phase kPhase = kEvaluating;
  T length;
  LGPU_PORTABLE MoveTrial(const ProblemState& state, const Vectors<T>& v, std::size_t slot)
      : Slot<T>(state, v, slot), length(static_cast<T>(state.line.length)) {}
  LGPU_PORTABLE void operator()(std::size_t j) const { this->trial_w[j] = this->w[j] + length * this->s[j]; }
};

}  // namespace lgpu::steps
