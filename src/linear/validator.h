#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/unreleased_rows.h"
#include "linear/scorecard.h"
#include "linear/selection.h"
#include "linear/training_input.h"

namespace lgpu {

// Trains the folds' models on one packed copy of the rows, and predicts the rows that they hold out.
class Validator {
 public:
  // The arguments must outlive it. `rounds` is about how often each fold will be trained.
  Validator(RowSource& rows, std::span<const double> labels, const TrainOptions& options, const Folds& folds,
            std::optional<Metric> metric, std::size_t rounds, Observer& observer);

  // The models of these folds, untrained. Each is the one that LIBLINEAR makes of the fold's rows: it has
  // only their classes, in the order of their shuffled appearance.
  std::vector<Fit> fits(Range folds, double cost, double insensitivity) const;
  std::vector<Convergence> train(std::span<Fit> fits);
  // Predicts the rows that these consecutive folds hold out.
  void predict(std::span<const Fit> fits);

  // The scores of up to kMostTogether sets of all folds' models, which lie one after another and have one
  // output each. It reads the rows once. There must be no other ranks.
  static constexpr std::size_t kMostTogether = 3;
  std::vector<FoldScores> score_together(std::span<const Fit> fits) const;

  // These tell of each row's last prediction.
  const std::vector<double>& predictions() const { return scorecard_->predictions(); }
  Score score() const;
  FoldScores scores() const { return scorecard_->scores(threads_); }
  Metric metric() const { return metric_; }

  // Shows `visit` all rows, cut into parts() that threads share out.
  using BlockVisitor = FunctionRef<void(std::size_t part, std::size_t first_row, const RowBlock&)>;
  void scan(BlockVisitor visit) const;
  std::size_t parts() const { return std::size_t{4} * threads_; }

  int threads() const { return threads_; }
  std::size_t columns() const { return rows_.columns(); }
  std::size_t weights_per_fold() const;

 private:
  bool counts(std::size_t row) const { return set_.row_weights.empty() || set_.row_weights[row] > 0; }
  ModelRows sample(std::size_t fold) const;

  UnreleasedRows rows_;  // they must stay to be predicted
  std::span<const double> labels_;
  const TrainOptions& options_;
  const Folds& folds_;
  Metric metric_;
  TrainingInput input_;
  std::vector<std::int32_t> fold_of_row_;  // rows of weight 0 are in fold 0
  std::vector<std::uint32_t> held_out_;    // how many rows, by fold and class
  TrainingSet set_;
  int threads_ = 1;
  std::optional<Scorecard> scorecard_;
  std::unique_ptr<Method> method_;
};

}  // namespace lgpu
