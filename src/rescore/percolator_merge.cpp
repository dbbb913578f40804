#include "rescore/percolator_merge.h"

#include <fmt/format.h>

#include "rescore/features.h"

namespace lgpu::rescore {
namespace {

// What the held-out rows say of the models, or of their starts.
struct Contender {
  Learned pooled;           // on the scales of the training sets
  std::size_t by_fold = 0;  // the sum of the folds' counts
  bool has_empty_fold = false;
};

class PercolatorMerger {
 public:
  PercolatorMerger(const PsmTable& table, std::span<const Fold> folds, const LearningOptions& options,
                   int threads, Observer& observer)
      : table_(table), folds_(folds), options_(options), threads_(threads), observer_(observer) {}

  Learned run() {
    Contender models = held_out(&Fold::model, &Fold::model_scale);
    const Verdict verdict = judge(models, held_out(&Fold::start, &Fold::start_scale));
    const bool discarded = verdict == Verdict::kDiscarded, pooled = verdict == Verdict::kKeptPooled;
    Learned learned = pooled ? std::move(models.pooled) : merge_by_thresholds(discarded);
    const bool by_mean_model = options_.most_rows > 0;
    if (by_mean_model) {
      observer_.warn(
          "with -N and --percolator-folds, PSMs are scored by models that trained on them, so the q-values "
          "can be too low");
      learned.scores = apply_model(table_, learned.mean_model(), threads_).scores;
    }
    if (pooled || by_mean_model) learned.rescale(table_, options_.training.train_fdr, threads_, observer_);
    learned.is_discarded = discarded;
    return learned;
  }

 private:
  enum class Verdict { kKept, kKeptPooled, kDiscarded };

  Contender held_out(Weights Fold::*model, ScoreScale Fold::*scale) const {
    Contender contender{{Buffer<float>(table_.size()), {}}};
    for (const Fold& fold : folds_) {
      const ScoredRows rows(fold.held_out, table_.matrix, fold.*model, threads_);
      const std::size_t count = rows.accepted({options_.training.test_fdr, 1}).targets;
      contender.by_fold += count;
      contender.has_empty_fold |= count == 0;
      contender.pooled.add_fold(rows, fold.*model, fold.*scale);
    }
    return contender;
  }

  // Whether the models stay. A fold accepts nothing until it has 1 / FDR targets above its first decoy, which
  // says little of its model; so small folds are judged together, and without that added decoy.
  Verdict judge(const Contender& models, const Contender& starts) {
    const bool turned = std::any_of(folds_.begin(), folds_.end(), [&](const Fold& fold) {
      return options_.turns_against_direction(fold.model);
    });
    if (!turned && models.by_fold > 0 && models.by_fold >= starts.by_fold) return Verdict::kKept;

    const bool pools = models.has_empty_fold;
    const LabelledRows all = all_rows(table_, threads_);
    const auto count = [&](const Contender& each) {
      if (!pools) return each.by_fold;
      return ScoredRows(all, each.pooled.scores, threads_).accepted({options_.training.test_fdr}).targets;
    };
    const std::size_t own = count(models), rival = count(starts);
    const std::string counts = fmt::format("accepts {} held-out targets against its start's {}", own, rival);
    if (!turned && own >= rival) {
      if (options_.training.rounds > 0)
        observer_.warn("the folds are too small to judge the model one by one. Pooled, it " + counts +
                       ", and is kept");
      return Verdict::kKeptPooled;
    }
    const std::string replacement = "the start, " + describe_direction(table_, folds_.front().start);
    if (options_.discards(turned ? kTurnedFault : counts, replacement, observer_)) return Verdict::kDiscarded;
    return pools ? Verdict::kKeptPooled : Verdict::kKept;
  }

  // Each fold is scaled by its own threshold, and all share the first one's start.
  Learned merge_by_thresholds(bool from_start) {
    Learned merged{Buffer<float>(table_.size()), {}};
    for (const Fold& fold : folds_) {
      const Weights& model = from_start ? folds_.front().start : fold.model;
      const ScoredRows rows(fold.held_out, table_.matrix, model, threads_);
      merged.add_fold(rows, model, rows.threshold_scale(options_.training.train_fdr, observer_));
    }
    return merged;
  }

  const PsmTable& table_;
  std::span<const Fold> folds_;
  const LearningOptions& options_;
  int threads_;
  Observer& observer_;
};

}  // namespace

Learned merge_as_percolator(const PsmTable& table, std::span<const Fold> folds,
                            const LearningOptions& options, int threads, Observer& observer) {
  return PercolatorMerger(table, folds, options, threads, observer).run();
}

}  // namespace lgpu::rescore
