#include "kernel/cross_validation.h"

#include <algorithm>
#include <limits>

#include "kernel/predict.h"
#include "kernel/problems.h"
#include "kernel/train.h"

namespace lgpu::kernel {
namespace {

constexpr std::uint32_t kNoFold = std::numeric_limits<std::uint32_t>::max();

// Each row's fold, as LIBSVM draws them.
std::vector<std::uint32_t> draw_folds(TrainingData& data, std::size_t folds, bool leaves_one_out) {
  std::vector<std::uint32_t> fold_of(data.labels.size(), kNoFold);
  std::uint32_t dealt = 0;
  for (const Group& group : data.groups) {
    const std::vector<std::uint32_t> drawn = data.drawer.draw(group.rows.size(), folds);
    for (std::size_t i = 0; i < drawn.size(); ++i)
      fold_of[group.rows[i]] = leaves_one_out ? dealt++ : drawn[i];
  }
  data.resources.ranks.broadcast(std::span(fold_of), 0, kSetup);
  return fold_of;
}

// The predictions for `rows` by the model of all folds but one.
std::vector<double> predict_fold(TrainingData& data, std::span<const std::uint32_t> fold_of,
                                 std::uint32_t fold, std::span<const Row> rows) {
  std::vector<Group> kept = data.groups;
  for (Group& group : kept)
    std::erase_if(group.rows, [&](std::uint32_t row) { return fold_of[row] == fold; });
  std::erase_if(kept, [](const Group& group) { return group.rows.empty(); });
  if (kept.empty()) return std::vector<double>(rows.size(), data.groups[0].label);
  const Model model = train_model(data, Problems(data, std::move(kept)), data.resources.ranks.size());
  const bool by_probability = model.has_probabilities && has_classes(model.type);
  return predict(model, rows, data.resources, by_probability ? Detail::kProbabilities : Detail::kNone).values;
}

}  // namespace

Score cross_validate(std::span<const Row> rows, std::span<const double> labels, std::size_t folds,
                     const Options& options, Resources& resources) {
  Options of_folds = options;
  of_folds.probabilities &= has_classes(options.type);  // only there do they change a prediction
  TrainingData data{labels, of_folds, resources, {rows, resources.ranks}};
  Problems(data, data.groups).check_nu();
  std::size_t counted = 0;
  for (const Group& group : data.groups) counted += group.rows.size();
  if (counted < 2) throw Error("cross-validation needs at least 2 rows");
  if (folds > counted) {
    folds = counted;
    resources.observer.warn(
        "# folds > # data. Will use # folds = # data instead (i.e., leave-one-out cross validation)");
  }
  const std::vector<std::uint32_t> fold_of = draw_folds(data, folds, folds == counted);

  std::vector<double> predictions(labels.size());
  for (std::uint32_t fold = 0; fold < folds; ++fold) {
    if (std::ranges::find(fold_of, fold) == fold_of.end()) continue;
    std::vector<Row> held_out;
    std::vector<std::size_t> numbers;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (fold_of[data.shard.first() + i] != fold) continue;
      held_out.push_back(rows[i]);
      numbers.push_back(data.shard.first() + i);
    }
    const std::vector<double> found = predict_fold(data, fold_of, fold, held_out);
    for (std::size_t i = 0; i < found.size(); ++i) predictions[numbers[i]] = found[i];
  }
  resources.ranks.sum(std::span(predictions), "solutions");
  Score score;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (fold_of[row] != kNoFold) score.add(predictions[row], labels[row]);
  }
  return score;
}

}  // namespace lgpu::kernel
