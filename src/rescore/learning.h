#pragma once

#include <string_view>
#include <vector>

#include "core/observer.h"
#include "rescore/fold_trainer.h"
#include "rescore/sequences.h"

namespace lgpu::rescore {

// All weights are for the normalised features.
struct LearningOptions {
  RoundOptions training;
  std::uint32_t seed = 1;
  bool percolator_folds = false;  // dealt, judged and merged as Percolator does
  std::size_t splits = 0;        // into folds, whose scores are averaged; 0 for as many as the size calls for
  std::size_t most_rows = 0;     // to train on; 0 for all
  Weights initial_weights;       // if not empty, training starts here
  Weights named_direction;       // if not empty, the start otherwise; no model may turn against it
  bool keeps_any_model = false;  // even one that does worse than a single feature or the start
  bool tests_each_round = false;

  bool turns_against_direction(const Weights& model) const;
  // Whether a model with this fault gives way to the replacement. It warns either way.
  bool discards(std::string_view fault, std::string_view replacement, Observer& observer) const;
};
inline constexpr const char* kTurnedFault = "turned against the feature of -V";

struct Learned {
  Buffer<float> scores;  // by row: about 0 at the training threshold, and -1 at the median decoy
  // On that scale: each fold's of each split or, if the splits were not asked for, kFolds means of them.
  std::vector<Weights> models;
  std::size_t splits = 1;
  bool is_discarded = false;  // training did harm, so the models are directions that took no training

  Weights mean_model() const;  // empty if there are no models
  // Adds a fold's model, and its share of the scores of the held-out rows.
  void add_fold(const ScoredRows& held_out, const Weights& model, ScoreScale scale);
  // Puts scores and models on their scale, for this threshold.
  void rescale(const PsmTable& table, double fdr, int threads, Observer& observer);
};

// Percolator's semi-supervised learning. The table must have both targets and decoys. `sequences` is empty
// with Percolator's folds.
Learned learn(const PsmTable& table, const Spectra& spectra, const Sequences& sequences,
              const LearningOptions& options, const Machine& machine, Observer& observer);

// Scores all rows with one model, as it is.
Learned apply_model(const PsmTable& table, const Weights& model, int threads);

// Gives the rows the scores of a direction that took no training, in the place of a discarded model's.
void fall_back(Learned& learned, const Weights& direction, const PsmTable& table,
               const LearningOptions& options, int threads, Observer& observer);

}  // namespace lgpu::rescore
