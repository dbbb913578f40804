#pragma once

// The smooth losses of losses/, written once for the CPU and the GPU. They have no branches or library calls,
// so that loops over rows compile to SIMD code.

#include <cstddef>
#include <cstdint>

#include "core/portable.h"
#include "math/losses/logistic.h"
#include "math/losses/squared_hinge.h"
#include "math/losses/squared_insensitive.h"

namespace lgpu {

// These two take scalars: a LossTerms whose address is taken keeps GCC from vectorising the loop around it.

// A row's curvature once a point is accepted (see ProblemState::Trial::kept_curvature).
template <class T>
LGPU_PORTABLE T next_curvature(T curvature, T kept, T before) {
  return kept * before > curvature ? kept * before : curvature;
}

// With a squared loss, one over the squared distance from the score to where the row's curvature ends.
template <class T>
LGPU_PORTABLE T kink_nearness(T slope, T curvature) {
  const T ratio = curvature / (slope != 0 ? slope : 1);
  return slope != 0 ? ratio * ratio : 0;
}

// What the losses need to know of consecutive rows.
template <class T>
struct RowFacts {
  const T* labels;
  const T* weights;  // null if all are 1 and no row is held out
  const std::int32_t* folds;

  RowFacts from(std::size_t row) const {
    return weights == nullptr ? RowFacts{labels + row, nullptr, nullptr}
                              : RowFacts{labels + row, weights + row, folds + row};
  }
};

// A loss on those rows.
template <class T, class Loss, bool kWeighted>
struct RowLoss {
  Loss loss;
  RowFacts<T> rows;
  std::int32_t held_out_fold;

  LGPU_PORTABLE LossTerms<T> operator()(std::size_t row, T score) const {
    const LossTerms<T> terms = loss(score, rows.labels[row]);
    if constexpr (kWeighted) {
      const T given = rows.weights[row];
      const T weight = rows.folds[row] == held_out_fold ? 0 : given;
      return {weight * terms.value, weight * terms.slope, weight * terms.curvature};
    } else {
      return terms;
    }
  }
};

// Returns use(a null pointer to the type of this smooth loss).
template <class T, class Use>
LGPU_PORTABLE auto with_loss_type(LossKind kind, const Use& use) {
  switch (kind) {
    case LossKind::kLogistic:
      return use(static_cast<LogisticLoss<T>*>(nullptr));
    case LossKind::kSquaredHinge:
      return use(static_cast<SquaredHingeLoss<T>*>(nullptr));
    case LossKind::kSquaredInsensitive:
      return use(static_cast<SquaredInsensitiveLoss<T>*>(nullptr));
    case LossKind::kHinge:
    case LossKind::kInsensitive:
    case LossKind::kCrammerSinger:
    case LossKind::kOneClass:
    case LossKind::kSoftmax:
      break;  // no Problem has them
  }
  __builtin_unreachable();
}

struct AskTraits {
  const Problem& problem;
  template <class Loss>
  LGPU_PORTABLE LossTraits operator()(Loss* /*type*/) const {
    return Loss::traits(problem);
  }
};

LGPU_PORTABLE LossTraits loss_traits(const Problem& problem) {
  return with_loss_type<double>(problem.loss, AskTraits{problem});
}

// Not a lambda, which would not take on the caller's instruction set.
template <class T, class Use>
struct UseRowLoss {
  const Problem& problem;
  const RowFacts<T>& rows;
  const Use& use;
  template <class Loss>
  LGPU_PORTABLE auto operator()(Loss* /*type*/) const {
    if (rows.weights == nullptr)
      return use(RowLoss<T, Loss, false>{Loss(problem), rows, problem.held_out_fold});
    return use(RowLoss<T, Loss, true>{Loss(problem), rows, problem.held_out_fold});
  }
};

// Returns use(the problem's RowLoss).
template <class T, class Use>
LGPU_PORTABLE auto with_loss(const Problem& problem, const RowFacts<T>& rows, const Use& use) {
  return with_loss_type<T>(problem.loss, UseRowLoss<T, Use>{problem, rows, use});
}

}  // namespace lgpu
