#include "linear/validator.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "data/pack.h"
#include "linear/cluster.h"
#include "linear/predict.h"

namespace lgpu {

Validator::Validator(RowSource& rows, std::span<const double> labels, const TrainOptions& options,
                     const Folds& folds, std::optional<Metric> metric, std::size_t rounds, Observer& observer)
    : rows_(rows),
      labels_(labels),
      options_(options),
      folds_(folds),
      metric_(metric.value_or(default_metric(options.solver))),
      input_(rows_, labels, options, observer),
      set_(input_.training_set()) {
  if (folds.order.size() != input_.all_rows().rows) throw Error("the folds were drawn for other rows");
  if (const char* refusal = check_metric(metric_, options.solver)) throw Error(refusal);
  fold_of_row_ = folds.of_rows(labels.size(), 0);
  scorecard_.emplace(metric_, labels, input_.classes(), folds);
  rows.restore();
  threads_ = threads_for_data(rows_.rows(), survey(rows_).entries, options.threads);
  if (has_labels(options.solver)) {
    const Classes& classes = input_.classes();
    held_out_.resize(folds.count * classes.labels.size());
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const auto number = static_cast<std::size_t>(classes.of_row[row]);
      if (counts(row)) ++held_out_[fold_of_row_[row] * classes.labels.size() + number];
    }
  }
  set_.folds = fold_of_row_;
  set_.calls = rounds;
  method_ = choose_method(set_, input_.options(), observer);
}

ModelRows Validator::sample(std::size_t fold) const {
  const Range held_out = folds_.places(fold);
  ModelRows sample{.rows = folds_.order.size() - held_out.size(),
                   .held_out_fold = static_cast<std::int32_t>(fold)};
  const Classes& classes = input_.classes();
  std::vector<std::size_t> unlisted = classes.sizes;  // rows of each class
  for (std::size_t c = 0; c < unlisted.size(); ++c) unlisted[c] -= held_out_[fold * unlisted.size() + c];

  std::vector<int> labels;
  for (std::size_t i = 0, listed = 0; !unlisted.empty() && listed < sample.rows; ++i) {
    const std::size_t row = folds_.order[i < held_out.first ? i : i + held_out.size()];
    const auto number = static_cast<std::size_t>(classes.of_row[row]);
    if (unlisted[number] == 0) continue;
    sample.classes.push_back({number, unlisted[number]});
    labels.push_back(classes.labels[number]);
    listed += std::exchange(unlisted[number], 0);
  }
  if (swaps_places(labels)) std::swap(sample.classes[0], sample.classes[1]);
  return sample;
}

std::vector<Fit> Validator::fits(Range folds, double cost, double insensitivity) const {
  std::vector<Fit> fits;
  for (std::size_t fold = folds.first; fold < folds.last; ++fold) {
    fits.push_back(input_.fit(sample(fold), cost, insensitivity));
  }
  return fits;
}

std::size_t Validator::weights_per_fold() const {
  const std::size_t classes = input_.classes().labels.size();
  return rows_.columns() * (classes > 2 ? classes : 1);
}

std::vector<Convergence> Validator::train(std::span<Fit> fits) {
  std::vector<Subproblem> all;
  for (const Fit& fit : fits) all.insert(all.end(), fit.subproblems.begin(), fit.subproblems.end());
  std::vector<Convergence> convergence = method_->solve(all);
  if (options_.solver == Solver::kOneClass) {
    for (std::size_t i = 0; i < fits.size(); ++i) fits[i].model.rho = convergence[i].rho;
  }
  return convergence;
}

void Validator::scan(BlockVisitor visit) const {
  parallel_for(threads_, parts(), [&](std::size_t part) {
    const Range range = even_part(rows_.rows(), parts(), part);
    std::size_t first_row = range.first;
    rows_.scan(range, [&](const RowBlock& block) {
      visit(part, first_row, block);
      first_row += block.rows;
    });
  });
}

void Validator::predict(std::span<const Fit> fits) {
  std::vector<ModelView> models;
  std::vector<std::vector<std::size_t>> class_numbers;
  for (const Fit& fit : fits) {
    models.push_back(fit.model.view());
    class_numbers.push_back(scorecard_->class_numbers(models.back()));
  }
  const std::int32_t first_fold = fits.front().subproblems.front().held_out_fold;
  scan([&](std::size_t, std::size_t first_row, const RowBlock& block) {
    std::vector<double> decision_values(input_.classes().labels.size() + 1);
    for (std::size_t i = 0; i < block.rows; ++i) {
      const auto place = static_cast<std::size_t>(fold_of_row_[first_row + i] - first_fold);
      if (place >= models.size()) continue;
      const auto for_each_entry = [&](const auto& add) {
        for (std::size_t e = block.starts[i]; e < block.starts[i + 1]; ++e) {
          add(block.columns[e], block.values[e]);
        }
      };
      const double prediction = predict_entries(models[place], for_each_entry, decision_values.data());
      scorecard_->record(first_row + i, prediction, models[place], class_numbers[place],
                         decision_values.data());
    }
  });
  if (options_.cluster != nullptr) scorecard_->share(*options_.cluster);
}

// Each sum is predict_entries()'s. As each waits for its own last term, several take no longer than one.
std::vector<FoldScores> Validator::score_together(std::span<const Fit> fits) const {
  const std::size_t sets = fits.size() / folds_.count;
  std::vector<Scorecard> cards(sets, scorecard_.value());
  std::vector<ModelView> models;
  std::vector<std::vector<std::size_t>> class_numbers;
  for (const Fit& fit : fits) {
    models.push_back(fit.model.view());
    class_numbers.push_back(cards[0].class_numbers(models.back()));
  }
  scan([&](std::size_t, std::size_t first_row, const RowBlock& block) {
    std::vector<double> decision_values(input_.classes().labels.size() + 1);
    for (std::size_t i = 0; i < block.rows; ++i) {
      const auto place = [&](std::size_t set) {
        return std::min(set, sets - 1) * folds_.count + fold_of_row_[first_row + i];
      };
      const double *first = models[place(0)].weights, *second = models[place(1)].weights,
                   *third = models[place(2)].weights;
      std::array<double, kMostTogether> sums{};
      for (std::size_t e = block.starts[i]; e < block.starts[i + 1]; ++e) {
        const std::size_t j = block.columns[e];
        const double value = block.values[e];
        sums = {sums[0] + first[j] * value, sums[1] + second[j] * value, sums[2] + third[j] * value};
      }
      for (std::size_t set = 0; set < sets; ++set) {
        const ModelView& model = models[place(set)];
        decision_values[0] = sums[set];
        cards[set].record(first_row + i, prediction_from(model, decision_values.data()), model,
                          class_numbers[place(set)], decision_values.data());
      }
    }
  });
  std::vector<FoldScores> scores(sets);
  std::ranges::transform(cards, scores.begin(), [&](const Scorecard& card) { return card.scores(threads_); });
  return scores;
}

Score Validator::score() const {
  Score score;
  for (std::size_t row = 0; row < labels_.size(); ++row) {
    if (counts(row)) score.add(predictions()[row], labels_[row]);
  }
  return score;
}

}  // namespace lgpu
