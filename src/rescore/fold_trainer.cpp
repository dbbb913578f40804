#include "rescore/fold_trainer.h"

#include <fmt/format.h>

namespace lgpu::rescore {
namespace {

constexpr float kMarginSlack = 0.25F;  // rows this far outside the margin may well come in

// A search on the training set favours the highest cost, which fits noise unless each feature has many
// positives.
double cost_for(std::size_t positives, std::size_t features) {
  constexpr double kAmplePositives = 100;  // for each feature
  return std::min(1.0, static_cast<double>(positives) / (kAmplePositives * static_cast<double>(features)));
}

}  // namespace

FoldTrainer::FoldTrainer(const PsmTable& table, const Spectra& spectra, const LabelledRows& rows,
                         const RoundOptions& options, double targets_per_decoy, bool relaxes,
                         const Machine& machine, Observer& observer)
    : table_(table),
      spectra_(spectra),
      rows_(rows),
      options_(options),
      relaxes_(relaxes),
      machine_(machine),
      observer_(observer),
      columns_(table.matrix.features + 1),
      on_cpu_(machine.on_gpu == nullptr ? make_cpu_fold_rows(table.matrix, machine.threads) : nullptr),
      places_(on_cpu_ ? *on_cpu_ : *machine.on_gpu) {
  places_.begin(rows.rows, rows.targets);
  std::vector<double> costs{10, 1, 0.1},
      ratios{targets_per_decoy, 3 * targets_per_decoy, 10 * targets_per_decoy};
  if (options.sizes_cost) costs = {1};
  if (options.quick) costs = ratios = {1};
  if (options.positive_cost > 0) costs = {options.positive_cost};
  if (options.positive_cost > 0 && options.negative_cost > 0)
    ratios = {options.negative_cost / options.positive_cost};
  for (const double cost : costs) {
    // Percolator's objective halves its losses.
    for (const double ratio : ratios)
      grid_.push_back({LossKind::kSquaredHinge, 1, cost / 2, cost * ratio / 2});
  }
  width_ = ratios.size();
  models_.resize(grid_.size() * columns_);
}

void FoldTrainer::score(std::span<const double> models) {
  const std::size_t count = models.size() / columns_, stride = table_.matrix.stride;
  Buffer<float> padded(count * stride);
  for (std::size_t c = 0; c < count; ++c) std::copy_n(&models[c * columns_], columns_, &padded[c * stride]);
  places_.score(padded);
}

std::vector<std::size_t> FoldTrainer::count_accepted(std::size_t models, double fdr) {
  std::vector<std::size_t> counts(models);
  std::ranges::transform(places_.accept({0, models}, {fdr}), counts.begin(), &Accepted::targets);
  return counts;
}

std::optional<double> FoldTrainer::workable_fdr(double fdr, FunctionRef<std::size_t(double)> accepted_at) {
  const std::size_t accepted = accepted_at(fdr);
  starved_ = accepted < kLeastPositives;
  if (!starved_) return fdr;
  if (!relaxes_) return accepted > 0 ? std::optional(fdr) : std::nullopt;
  for (const double relaxed : {0.02, 0.05, 0.1, 0.2, 0.5}) {
    if (relaxed <= fdr || accepted_at(relaxed) < kLeastPositives) continue;
    observer_.warn(
        fmt::format("fewer than {} targets of a training set passed q = {}, so that was relaxed to {}",
                    kLeastPositives, fdr, relaxed));
    return relaxed;
  }
  observer_.warn(fmt::format(
      "fewer than {} targets of a training set stood out from its decoys, so its training stopped",
      kLeastPositives));
  return std::nullopt;
}

Weights FoldTrainer::best_feature() {
  const auto direction = [&](std::size_t number, double* weights) {
    weights[number / 2] = number % 2 == 0 ? -1 : 1;
  };
  const std::size_t directions = 2 * table_.matrix.features;
  std::size_t best = 0;
  workable_fdr(options_.initial_fdr, [&](double fdr) {
    std::vector<std::size_t> counts;
    while (counts.size() < directions) {
      const std::size_t count = std::min(FoldRows::kMostModels, directions - counts.size());
      std::vector<double> models(count * columns_);
      for (std::size_t c = 0; c < count; ++c) direction(counts.size() + c, &models[c * columns_]);
      score(models);
      for (const std::size_t accepted : count_accepted(count, fdr)) counts.push_back(accepted);
    }
    best = std::max_element(counts.begin(), counts.end()) - counts.begin();
    return counts[best];
  });
  Weights weights(columns_);
  direction(best, weights.data());
  return weights;
}

// Marks the accepted targets that are not the best of their scan.
std::vector<std::uint8_t> FoldTrainer::find_runners_up(std::size_t slot, float above) {
  const std::span<const float> scores = places_.scores(slot);
  RowList places =
      select_rows(rows_.targets, machine_.threads, [&](std::size_t i) { return scores[i] > above; });
  const auto scan = [&](std::uint32_t i) { return spectra_.scan_key(rows_.rows[i]); };
  std::stable_sort(places.begin(), places.end(), [&](std::uint32_t a, std::uint32_t b) {
    return std::pair(scan(a), scores[b]) < std::pair(scan(b), scores[a]);
  });
  std::vector<std::uint8_t> marks(rows_.targets);
  for (std::size_t k = 1; k < places.size(); ++k)
    marks[places[k]] = scan(places[k]) == scan(places[k - 1]) ? 1 : 0;
  return marks;
}

std::optional<FoldRows::Members> FoldTrainer::choose_members(std::size_t slot, double fdr) {
  Accepted positives;
  const auto accepted_at = [&](double rate) {
    return (positives = places_.accept({slot, slot + 1}, {.fdr = rate, .or_equal = true}).front()).targets;
  };
  if (!workable_fdr(fdr, accepted_at)) return std::nullopt;
  if (!options_.one_positive_a_scan) return places_.choose_members(slot, positives.above, {});
  return places_.choose_members(slot, positives.above, find_runners_up(slot, positives.above));
}

// Each batch has one positive cost, and starts as far from the batch before as it ended last time.
void FoldTrainer::solve(const Selection& selection, double rows_each) {
  Buffer<double> labels(selection.size);
  for_each_row(selection.targets, machine_.threads, [&](std::size_t i) { labels[i] = 1; });
  const auto read = [&](std::size_t i, double* values) {
    std::copy_n(table_.matrix.row(selection.rows[i]), columns_, values);
  };
  DenseProblems engine({columns_, read, labels, {}, selection.on_gpu}, width_, grid_.size() / width_,
                       machine_, observer_);
  std::vector<Problem> problems = grid_;
  for (Problem& problem : problems) {
    problem.positive_cost *= rows_each * cost_factor_;
    problem.negative_cost *= rows_each * cost_factor_;
  }
  const std::vector<double> before = models_;
  const std::size_t batch_size = width_ * columns_;
  for (std::size_t batch = 0; batch * width_ < grid_.size(); ++batch) {
    const std::size_t first = batch * batch_size;
    for (std::size_t e = first; batch > 0 && e < first + batch_size; ++e) {
      models_[e] += models_[e - batch_size] - before[e - batch_size];
    }
    engine.solve(std::span(problems).subspan(batch * width_, width_),
                 std::span(models_).subspan(first, batch_size));
  }
  score(models_);
  has_models_ = true;
}

void FoldTrainer::fit(std::span<const std::uint8_t> held_out) {
  constexpr std::size_t kFirstRows = 1 << 15;
  places_.begin_fit(held_out);
  if (!has_models_) {
    // A sample tells roughly where the margins lie.
    const auto one_in = static_cast<std::uint32_t>(divide_up(rows_.size(), kFirstRows));
    const Selection sample = places_.select({.one_in = one_in});
    if (sample.size > 0) solve(sample, one_in);
    if (one_in == 1) return;
  }
  const auto below = [](float margin) { return std::nextafter(margin, 0.0F); };
  do {
    Selection near = places_.select({.margin = below(1 + kMarginSlack)});
    if (near.size == 0) near = places_.select({});
    if (near.size == 0) return;
    solve(near, 1);
  } while (places_.has_any({.margin = below(1), .takes_given = false}));
}

// The targets that each pair of costs accepts in inner folds that it was not fitted to.
std::vector<std::size_t> FoldTrainer::cross_validate() {
  std::vector<std::size_t> counts(grid_.size());
  for (std::size_t fold = 0; fold < options_.inner_folds; ++fold) {
    const RowList held_out = select_rows(rows_.size(), machine_.threads, [&](std::size_t i) {
      return scramble(~spectra_.scan_key(rows_.rows[i])) % options_.inner_folds == fold;
    });
    std::vector<std::uint8_t> marks(rows_.size());
    for (const std::uint32_t i : held_out) marks[i] = 1;
    fit(marks);
    // A GPU hands over one model's scores at a time.
    parallel_for(on_cpu_ ? machine_.threads : 1, counts.size(), [&](std::size_t c) {
      const std::span<const float> scores = places_.scores(c);
      std::vector<float> targets, decoys;
      for (const std::uint32_t i : held_out) (i < rows_.targets ? targets : decoys).push_back(scores[i]);
      counts[c] += accept(targets, decoys, {options_.test_fdr}, 1).targets;
    });
  }
  return counts;
}

Weights FoldTrainer::train(Weights model, FunctionRef<void(int, const Weights&, std::size_t)> on_round) {
  score(model);
  std::size_t best = 0;
  std::vector<std::size_t> history;
  for (int round = 1; round <= options_.rounds; ++round) {
    const std::optional members =
        choose_members(best, round == 1 ? options_.initial_fdr : options_.train_fdr);
    // The same positives would give the same models, in this round and all later ones.
    if (!members || !members->changed) break;
    if (options_.sizes_cost) cost_factor_ = cost_for(members->positives, table_.matrix.features);
    std::vector<std::size_t> merits;
    if (options_.inner_folds > 1 && grid_.size() > 1) merits = cross_validate();
    fit();
    const std::vector<std::size_t> counts = count_accepted(grid_.size(), options_.test_fdr);
    if (merits.empty()) merits = counts;
    best = merits.rend() - std::max_element(merits.rbegin(), merits.rend()) - 1;  // the last of equals
    std::copy_n(model_at(best).begin(), columns_, model.begin());
    on_round(round, model, counts[best]);
    history.push_back(counts[best]);
    if (options_.quick && round > 2 && 100 * history.back() <= 101 * history[round - 3]) break;
  }
  return model;
}

}  // namespace lgpu::rescore
