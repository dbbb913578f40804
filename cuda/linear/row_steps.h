#pragma once

// The executor's element-wise work on the rows of a block, in the form of solvers/newton/steps.h.

#include <cstddef>
#include <cstdint>

#include "backend/executor.h"
#include "core/portable.h"
#include "math/loss.h"

namespace lgpu::gpu {

// Where a block's values by row are. Each row has one for each of `width` slots, side by side.
template <class T>
struct RowVectors {
  std::uint32_t width;
  RowFacts<T> facts;
  T *scores, *curvatures;  // at the accepted point
  T* trial_scores;
  // The change of the scores along a step is dead once its trial point is evaluated, so these two are one.
  T *changes, *trial_curvatures;
  // A panel: what a product with X has just made, or a product with X' is about to take.
  T* work;
  std::uint32_t work_stride;
  std::size_t size;  // of each vector

  // For subspace steps, which have no trial point: the first two places are that point's vectors.
  LGPU_PORTABLE T* basis(std::size_t place) const { return trial_scores + place * size; }
};

template <class T>
struct LossAt {
  std::size_t row;
  T score;
  template <class Loss>
  LGPU_PORTABLE LossTerms<T> operator()(const Loss& loss) const {
    return loss(row, score);
  }
};

// One problem's rows: the base of every step.
template <class T>
struct RowSlot {
  Problem problem;
  RowVectors<T> v;
  std::size_t slot, place;

  LGPU_PORTABLE RowSlot(const ProblemState& state, const RowVectors<T>& all, std::size_t own_slot,
                        std::size_t own_place)
      : problem(state.problem), v(all), slot(own_slot), place(own_place) {}

  LGPU_PORTABLE std::size_t at(std::size_t i) const { return i * v.width + slot; }
  LGPU_PORTABLE T& work(std::size_t i) const { return v.work[i * v.work_stride + place]; }
  LGPU_PORTABLE LossTerms<T> loss(std::size_t i, T score) const {
    return with_loss<T>(problem, v.facts, LossAt<T>{i, score});
  }
};

// Turns scores into slopes.
template <class T>
struct EvaluateRows : RowSlot<T> {
  static constexpr Phase kPhase = kEvaluating;
  using RowSlot<T>::RowSlot;
  LGPU_PORTABLE Sums operator()(std::size_t i) const {
    const T score = this->work(i);
    const LossTerms<T> terms = this->loss(i, score);
    this->v.trial_scores[this->at(i)] = score;
    this->work(i) = terms.slope;
    const double slope = terms.slope;
    return {terms.value, slope * slope, slope != 0 ? 1.0 : 0.0, kink_nearness(terms.slope, terms.curvature)};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    state.trial.loss = sums.first;
    state.trial.slope_squares = sums.second;
    state.trial.support_rows = sums.third;
    state.trial.kink_nearness = sums.fourth;
  }
};

// A squared loss's active set is the rows where this is not 0: it masks the products, and X stays as it is.
template <class T>
struct FindTrialCurvatures : RowSlot<T> {
  static constexpr Phase kPhase = kEvaluating;
  T kept;
  LGPU_PORTABLE FindTrialCurvatures(const ProblemState& state, const RowVectors<T>& all, std::size_t own_slot,
                                    std::size_t own_place)
      : RowSlot<T>(state, all, own_slot, own_place), kept(static_cast<T>(state.trial.kept_curvature)) {}
  LGPU_PORTABLE void operator()(std::size_t i) const {
    this->v.trial_curvatures[this->at(i)] = this->work(i) = next_curvature(
        this->loss(i, this->v.trial_scores[this->at(i)]).curvature, kept, this->v.curvatures[this->at(i)]);
  }
};

template <class T>
struct LoadCurvatures : RowSlot<T> {
  static constexpr Phase kPhase = kStepping;
  using RowSlot<T>::RowSlot;
  LGPU_PORTABLE void operator()(std::size_t i) const { this->work(i) = this->v.curvatures[this->at(i)]; }
};

// This and MoveRows add up the curvatures in the fourth sum.
template <class T>
struct AcceptRows : RowSlot<T> {
  static constexpr Phase kPhase = kAccepting;
  using RowSlot<T>::RowSlot;
  LGPU_PORTABLE Sums operator()(std::size_t i) const {
    const T score = this->v.trial_scores[this->at(i)], curvature = this->v.trial_curvatures[this->at(i)];
    this->v.scores[this->at(i)] = score;
    this->v.curvatures[this->at(i)] = curvature;
    return {0, 0, 0, curvature};
  }
  static LGPU_PORTABLE void finish(ProblemState& /*state*/, const Sums& /*sums*/) {}
};

template <class T, Phase kWhen>
struct KeepChanges : RowSlot<T> {
  static constexpr Phase kPhase = kWhen;
  using RowSlot<T>::RowSlot;
  LGPU_PORTABLE void operator()(std::size_t i) const { this->v.changes[this->at(i)] = this->work(i); }
};

template <class T>
struct MeasureLine : RowSlot<T> {
  static constexpr Phase kPhase = kRefining;
  T length;
  LGPU_PORTABLE MeasureLine(const ProblemState& state, const RowVectors<T>& all, std::size_t own_slot,
                            std::size_t own_place)
      : RowSlot<T>(state, all, own_slot, own_place), length(static_cast<T>(state.line.length)) {}
  LGPU_PORTABLE Sums operator()(std::size_t i) const {
    const T change = this->v.changes[this->at(i)];
    const LossTerms<T> terms = this->loss(i, this->v.scores[this->at(i)] + length * change);
    const double wide_change = change;
    return {terms.slope * wide_change, terms.curvature * wide_change * wide_change};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    state.line.slope = sums.first;
    state.line.curvature = sums.second;
  }
};

template <class T>
struct RowCombinations {
  RowVectors<T> v;
  std::uint32_t count;
  const Coefficients* coefficients;  // by slot
};

template <class T>
struct CombineChanges : RowSlot<T> {
  static constexpr Phase kPhase = kRefining;
  std::uint32_t count;
  T factors[kBasisSize];
  LGPU_PORTABLE CombineChanges(const ProblemState& state, const RowCombinations<T>& all, std::size_t own_slot,
                               std::size_t own_place)
      : RowSlot<T>(state, all.v, own_slot, own_place), count(all.count) {
    for (std::size_t a = 0; a < kBasisSize; ++a) factors[a] = static_cast<T>(all.coefficients[own_slot][a]);
  }
  LGPU_PORTABLE void operator()(std::size_t i) const {
    T sum = 0;
    for (std::size_t a = 0; a < kBasisSize; ++a)
      sum += a < count ? factors[a] * this->v.basis(a)[this->at(i)] : 0;
    this->v.changes[this->at(i)] = sum;
  }
};

// Moves the accepted point along the line, and leaves the slopes there.
template <class T>
struct MoveRows : MeasureLine<T> {
  static constexpr Phase kPhase = kEvaluating;
  using MeasureLine<T>::MeasureLine;
  LGPU_PORTABLE Sums operator()(std::size_t i) const {
    const T score = this->v.scores[this->at(i)] += this->length * this->v.changes[this->at(i)];
    const LossTerms<T> terms = this->loss(i, score);
    this->v.curvatures[this->at(i)] = terms.curvature;
    this->work(i) = terms.slope;
    const double slope = terms.slope;
    return {terms.value, slope * slope, slope != 0 ? 1.0 : 0.0, terms.curvature};
  }
  static LGPU_PORTABLE void finish(ProblemState& state, const Sums& sums) {
    EvaluateRows<T>::finish(state, {sums.first, sums.second, sums.third});
  }
};

}  // namespace lgpu::gpu
