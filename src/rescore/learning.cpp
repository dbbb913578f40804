#include "rescore/learning.h"

#include <fmt/format.h>

#include <array>
#include <functional>

#include "io/messages.h"
#include "rescore/features.h"

namespace lgpu::rescore {
namespace {

// Makes the scores of different models comparable.
struct ScoreScale {
  double zero = 0, unit = 1;

  float operator()(float score) const { return static_cast<float>((score - zero) / unit); }
  Weights operator()(Weights model) const {
    model.back() -= zero;
    for (double& weight : model) weight /= unit;
    return model;
  }
};

// Of n scores, the one that is n / 2-th from the top.
float median_of(std::vector<float> scores) {
  const std::size_t rank = std::max<std::size_t>(scores.size() / 2, 1) - 1;
  std::nth_element(scores.begin(), scores.begin() + rank, scores.end(), std::greater());
  return scores[rank];
}

// The scores of some rows under one model.
struct ScoredRows {
  const LabelledRows& rows;
  std::vector<float> scores;

  std::span<const float> decoys() const { return rows.of_decoys(scores.data()); }
  Accepted accepted(const FdrRule& rule) const {
    return accept(rows.of_targets(scores.data()), decoys(), rule);
  }

  // Percolator's: 0 is the last accepted score, or else the best one, and -1 is the median decoy's.
  std::optional<ScoreScale> threshold_scale(double fdr) const {
    if (decoys().empty()) return std::nullopt;
    const float median = median_of({decoys().begin(), decoys().end()});
    const float bound = accepted({fdr, 1}).above;
    float zero = *std::max_element(scores.begin(), scores.end());
    for (const float score : scores) zero = score > bound && score >= median ? std::min(zero, score) : zero;
    if (zero <= median) return std::nullopt;
    return ScoreScale{zero, static_cast<double>(zero) - median};
  }

  // Steadier, as it rests on all decoys: -1 is their mean, and 0 is three standard deviations above it.
  ScoreScale decoy_scale() const {
    const std::span<const float> sample = decoys().size() > 1 ? decoys() : scores;
    if (sample.empty()) return {};
    const double mean = std::accumulate(sample.begin(), sample.end(), 0.0) / sample.size();
    double squares = 0;
    for (const float score : sample) squares += (score - mean) * (score - mean);
    const double unit = squares > 0 ? 3 * std::sqrt(squares / sample.size()) : 1;
    return {mean + unit, unit};
  }
};

struct Fold {
  LabelledRows held_out;
  Weights start, model;
  ScoreScale start_scale, model_scale;  // by the decoys of the training set
};
using Split = std::array<Fold, kFolds>;

class Learner {
 public:
  Learner(const PsmTable& table, const Spectra& spectra, const LearningOptions& options,
          const Machine& machine, Observer& observer)
      : table_(table), spectra_(spectra), options_(options), machine_(machine), observer_(observer) {
    if (options.most_rows > 0) sampled_ = spectra.sample(options.most_rows);
    result_.scores = Buffer<float>(table.size());
  }

  Learned run() && {
    for (std::size_t number = 0; number < options_.splits; ++number) {
      Split split = train_split(number);
      add_scores(split, judge(split));
    }
    if (options_.splits > 1) {
      rescale_all();
    } else if (options_.most_rows > 0) {
      result_.scores = apply_model(table_, result_.mean_model(), machine_.threads).scores;
      rescale_all();
    }
    return std::move(result_);
  }

 private:
  enum class Verdict { kKept, kKeptWhenPooled, kDiscarded };

  template <class Wanted>
  LabelledRows rows_where(const Wanted& wanted) const {
    const auto with_label = [&](bool is_target) {
      return select_rows(table_.size(), machine_.threads, [&](std::size_t row) {
        return (table_.psms[row].is_target == is_target) & wanted(row);
      });
    };
    LabelledRows found{with_label(true)};
    found.targets = found.size();
    const RowList decoys = with_label(false);
    found.rows.insert(found.rows.end(), decoys.begin(), decoys.end());
    return found;
  }

  ScoredRows scored(const LabelledRows& rows, const Weights& model) const {
    ScoredRows result{rows, std::vector<float>(rows.size())};
    for_each_row(rows.size(), machine_.threads, [&](std::size_t i) {
      result.scores[i] = static_cast<float>(score_of(table_.matrix, rows.rows[i], model));
    });
    return result;
  }

  Split train_split(std::size_t number) {
    const std::vector<std::uint8_t> folds = spectra_.folds(options_.seed, number, observer_);
    Split split;
    for (std::size_t f = 0; f < kFolds; ++f) {
      split[f].held_out = rows_where([&](std::size_t row) { return folds[row] == f; });
      const LabelledRows training = rows_where(
          [&](std::size_t row) { return (folds[row] != f) & (sampled_.empty() || sampled_[row] != 0); });
      train_fold(split[f], training, number * kFolds + f);
    }
    return split;
  }

  void train_fold(Fold& fold, const LabelledRows& training, std::size_t number) {
    const RoundOptions& rounds = options_.training;
    const auto show_progress = [&](double share) {
      observer_.progress("training", (number + share) / static_cast<double>(options_.splits * kFolds));
    };
    show_progress(0);
    std::string counts;
    const auto on_round = [&](int round, const Weights& model, std::size_t accepted) {
      show_progress(static_cast<double>(round) / rounds.rounds);
      counts += fmt::format(" {}", accepted);
      if (!options_.tests_each_round) return;
      counts +=
          fmt::format(" ({} held out)", scored(fold.held_out, model).accepted({rounds.test_fdr}).targets);
    };
    std::string start_name;
    {
      FoldTrainer trainer(table_, spectra_, training, rounds, machine_, observer_);
      fold.start = options_.named_direction.empty() ? table_.default_direction : options_.named_direction;
      if (fold.start.empty()) fold.start = trainer.best_feature();
      const bool has_initial = !options_.initial_weights.empty();
      start_name = has_initial ? "the given weights" : describe(fold.start);
      fold.model = trainer.train(has_initial ? options_.initial_weights : fold.start, on_round);
    }
    observer_.log(fmt::format("Fold {} starts from {}. Its rounds accept:{}\n", number + 1, start_name,
                              counts.empty() ? " none ran" : counts));
    fold.start_scale = scored(training, fold.start).decoy_scale();
    fold.model_scale = scored(training, fold.model).decoy_scale();
  }

  std::string describe(const Weights& direction) const {
    const auto is_used = [](double weight) { return weight != 0; };
    if (std::count_if(direction.begin(), direction.end(), is_used) != 1) return "the default direction";
    const auto used = std::find_if(direction.begin(), direction.end(), is_used);
    return (*used < 0 ? "minus " : "") + quote(table_.feature_names[used - direction.begin()]);
  }

  // What the held-out rows say of the models or of the starts.
  struct Tally {
    std::size_t by_fold = 0;  // Percolator's: the sum of the folds' counts
    bool has_empty_fold = false;
    std::size_t pooled = 0;  // of all folds together, and without the added decoy
  };

  Tally tally(const Split& split, Weights Fold::*model, ScoreScale Fold::*scale) const {
    Tally result;
    std::vector<float> targets, decoys;
    for (const Fold& fold : split) {
      const ScoredRows rows = scored(fold.held_out, fold.*model);
      const std::size_t count = rows.accepted({options_.training.test_fdr, 1}).targets;
      result.by_fold += count;
      result.has_empty_fold |= count == 0;
      for (std::size_t i = 0; i < rows.scores.size(); ++i) {
        (i < fold.held_out.targets ? targets : decoys).push_back((fold.*scale)(rows.scores[i]));
      }
    }
    result.pooled = accept(targets, decoys, {options_.training.test_fdr}).targets;
    return result;
  }

  Verdict judge(const Split& split) {
    const Tally models = tally(split, &Fold::model, &Fold::model_scale);
    const Tally starts = tally(split, &Fold::start, &Fold::start_scale);
    const Weights& named = options_.named_direction;
    const bool turned = !named.empty() && std::any_of(split.begin(), split.end(), [&](const Fold& fold) {
      return std::inner_product(named.begin(), named.end(), fold.model.begin(), 0.0) <= 0;
    });
    if (!turned && models.by_fold > 0 && models.by_fold >= starts.by_fold) return Verdict::kKept;

    // A fold accepts nothing until it has 1 / FDR targets above its first decoy, which says little of its
    // model.
    const bool too_small = models.has_empty_fold;
    const std::string counts =
        fmt::format("{} held-out targets against the start's {}", too_small ? models.pooled : models.by_fold,
                    too_small ? starts.pooled : starts.by_fold);
    if (!turned && too_small && models.pooled >= starts.pooled) {
      if (options_.splits == 1) {
        observer_.warn("the folds are too small to judge the model one by one. Pooled, it accepts " + counts +
                       ", and is kept");
      }
      return Verdict::kKeptWhenPooled;
    }
    const std::string fault =
        turned ? "the model turned against the feature of -V" : "the model accepts " + counts;
    if (options_.keeps_any_model) {
      observer_.warn(fault + ", but is kept as -O asks");
      return too_small ? Verdict::kKeptWhenPooled : Verdict::kKept;
    }
    observer_.warn(fault + ", and is discarded. The scores are those of " + describe(split[0].start));
    ++result_.discarded_splits;
    return Verdict::kDiscarded;
  }

  ScoreScale threshold_scale(const ScoredRows& rows) {
    if (const std::optional<ScoreScale> scale = rows.threshold_scale(options_.training.train_fdr))
      return *scale;
    observer_.warn("no score threshold lay above the median decoy, so scores were scaled by their spread");
    return rows.decoy_scale();
  }

  void add_scores(const Split& split, Verdict verdict) {
    const bool alone = options_.splits == 1;
    for (const Fold& fold : split) {
      const bool discarded = verdict == Verdict::kDiscarded;
      const Fold& source = discarded && alone ? split[0] : fold;
      const Weights& model = discarded ? source.start : source.model;
      const ScoredRows rows = scored(fold.held_out, model);
      ScoreScale scale = discarded ? source.start_scale : source.model_scale;
      if (alone && verdict != Verdict::kKeptWhenPooled) scale = threshold_scale(rows);
      for_each_row(rows.scores.size(), machine_.threads, [&](std::size_t i) {
        result_.scores[fold.held_out.rows[i]] += scale(rows.scores[i]) / static_cast<float>(options_.splits);
      });
      result_.models.push_back(scale(model));
    }
  }

  void rescale_all() {
    const LabelledRows all = rows_where([](std::size_t) { return true; });
    ScoredRows rows{all, std::vector<float>(all.size())};
    for_each_row(all.size(), machine_.threads,
                 [&](std::size_t i) { rows.scores[i] = result_.scores[all.rows[i]]; });
    const ScoreScale scale = threshold_scale(rows);
    for_each_row(all.size(), machine_.threads,
                 [&](std::size_t row) { result_.scores[row] = scale(result_.scores[row]); });
    for (Weights& model : result_.models) model = scale(model);
  }

  const PsmTable& table_;
  const Spectra& spectra_;
  const LearningOptions& options_;
  const Machine& machine_;
  Observer& observer_;
  std::vector<std::uint8_t> sampled_;  // by row; empty if all may be trained on
  Learned result_;
};

}  // namespace

Weights Learned::mean_model() const {
  Weights mean(models.empty() ? 0 : models.front().size());
  for (const Weights& model : models) {
    for (std::size_t j = 0; j < mean.size(); ++j) mean[j] += model[j] / static_cast<double>(models.size());
  }
  return mean;
}

Learned learn(const PsmTable& table, const Spectra& spectra, const LearningOptions& options,
              const Machine& machine, Observer& observer) {
  return Learner(table, spectra, options, machine, observer).run();
}

Learned apply_model(const PsmTable& table, const Weights& model, int threads) {
  Learned result{Buffer<float>(table.size()), std::vector(kFolds, model)};
  for_each_row(table.size(), threads, [&](std::size_t row) {
    result.scores[row] = static_cast<float>(score_of(table.matrix, row, model));
    if (!std::isfinite(result.scores[row]))
      throw Error("a score overflows: the weights do not suit these features");
  });
  return result;
}

}  // namespace lgpu::rescore
