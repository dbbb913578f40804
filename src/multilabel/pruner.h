#pragma once

#include <optional>
#include <span>

#include "multilabel/disjoint_labels.h"
#include "multilabel/label_problems.h"
#include "solvers/descent/screen.h"

namespace lgpu::multilabel {

// Drops small weights, and measures the objective of what is left on all rows. So the gap stays true. The
// other weights are rounded to a hundredth of the threshold or finer, which keeps their text short. A bias
// stays as it is.
class Pruner {
 public:
  // Without a `threshold`, each label gets one that leaves its gap within the tolerance, and its rank among
  // the labels. The other arguments must outlive it.
  Pruner(const descent::RowMatrix& x, descent::Screen& screen, const LabelProblems& problems,
         const TrainOptions& options, std::optional<double> threshold, int threads)
      : x_(x),
        screen_(screen),
        problems_(problems),
        options_(options),
        threshold_(threshold),
        threads_(threads) {}

  void prune(std::span<SolvedLabel> labels) const;

 private:
  struct Attempt;

  double budget_for_ranking(const SparseVector& weights) const;
  double slack(const SolvedLabel& label) const;
  // Sets `packed` to what is left of the weights, by packed column.
  void prepare(Attempt& attempt, SparseVector& packed) const;
  // `to` may be `from`.
  void cut(const SparseVector& from, double threshold, SparseVector& to) const;
  // Returns whether the label is done.
  bool judge(Attempt& attempt, double loss) const;
  bool is_bias(std::size_t column) const { return options_.bias >= 0 && column + 1 == x_.map.source_columns; }

  const descent::RowMatrix& x_;
  descent::Screen& screen_;
  const LabelProblems& problems_;
  const TrainOptions& options_;
  std::optional<double> threshold_;
  int threads_;
};

}  // namespace lgpu::multilabel
