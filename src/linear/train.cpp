#include "linear/train.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "data/pack.h"
#include "linear/classes.h"
#include "linear/objectives.h"
#include "linear/training_log.h"
#include "optim/placement.h"

namespace lgpu {
namespace {

constexpr std::size_t kEntriesPerThread = 1 << 15;

// Whether single precision is worth trying. TRON has the last word, once it knows the weights.
bool suits_single_precision(const Survey& data, std::span<const Batch::Entry> problems) {
  constexpr double kLeastEntries = 1 << 16;  // less than this fits the cache anyway
  constexpr double kFinestTolerance = 1e-6;
  // cost * |X|^2 bounds the Hessian's condition number. Near 2^48, what rounding loses would count.
  constexpr double kRange = 1e12;
  const auto in_range = [](double x) { return x > 1 / kRange && x < kRange; };
  return data.entries >= kLeastEntries &&
         std::all_of(problems.begin(), problems.end(), [&](const Batch::Entry& entry) {
           const double cost = std::max(entry.problem.positive_cost, entry.problem.negative_cost);
           const double tolerance = entry.rule.gradient > 0 ? entry.rule.gradient : entry.rule.gap;
           return tolerance >= kFinestTolerance && in_range(cost) && in_range(cost * data.sum_of_squares);
         });
}

// As many problems as keep their vectors within about the data's own size, in batches of equal width.
std::size_t batch_width(const Dataset& data, std::size_t problems) {
  constexpr std::size_t kWidest = 16;  // beyond this, a pass costs the same for each further problem
  constexpr std::size_t kLeastBudget = 1 << 24;
  const std::size_t elements_each = 14 * data.columns() + 4 * data.rows;
  const std::size_t affordable =
      std::clamp<std::size_t>(std::max(data.entries, kLeastBudget) / elements_each, 1, kWidest);
  return divide_up(problems, divide_up(problems, affordable));
}

// Fills a model's weights, one batch of columns after another.
class Training {
 public:
  Training(Model& model, std::span<const double> labels, std::vector<Batch::Entry> problems,
           const TrainOptions& options, Observer& observer)
      : model_(model),
        labels_(labels),
        problems_(std::move(problems)),
        options_(options),
        observer_(observer),
        log_(model, observer) {}

  void run(RowSource& rows) {
    const Survey expected = survey(rows);
    const auto work = static_cast<std::size_t>(expected.entries) + rows.rows();
    threads_ = threads_for(work, kEntriesPerThread, kMaxThreads);
    if (threads_ > 1) threads_ = std::min(threads_, resolve_threads(options_.threads));
    if (suits_single_precision(expected, problems_) &&
        solve_remaining(*begin_packing(rows, expected, {Precision::kSingle, threads_}))) {
      return;
    }
    rows.restore();
    solve_remaining(*begin_packing(rows, expected, {Precision::kDouble, threads_}));
  }

 private:
  // The survey may have missed large values. A GPU's first batch is solved before that can be known.
  bool precision_suffices(const Dataset& data) const {
    return data.precision == Precision::kDouble ||
           suits_single_precision({std::numeric_limits<double>::infinity(), data.sum_of_squares}, problems_);
  }

  // Returns false if the data's precision is too coarse to finish.
  bool solve_remaining(Packing& packing) {
    const Dataset& data = packing.data();
    Job job{.data = &data,
            .labels = labels_,
            .width = batch_width(data, problems_.size() - solved_),
            .threads = threads_,
            .packing = &packing};
    if (!options_.regularize_bias) {
      job.free_column = static_cast<std::uint32_t>(data.map.packed_column(model_.weight_rows() - 1));
    }
    Placement placement(job, problems_.size() - solved_, options_.device, options_.gpus, observer_);
    Buffer<double> weights(job.width * data.columns());
    bool suffices = precision_suffices(data);
    while (suffices && solved_ < problems_.size()) suffices = solve_batch(job, placement, weights);
    observer_.used(placement.use());
    return suffices;
  }

  bool solve_batch(const Job& job, Placement& placement, std::span<double> weights) {
    const std::size_t count = std::min(job.width, problems_.size() - solved_);
    const std::span entries = std::span(problems_).subspan(solved_, count);
    const Batch batch{.entries = {entries.begin(), entries.end()},
                      .exact_zeros = options_.exact_zeros,
                      .on_move = [&](std::size_t slot, const Standing& now) { log_.moved(slot, now); }};
    const ColumnMap& map = job.data->map;
    const std::size_t outputs = model_.outputs();
    const double* initial = solved_ < begun_ ? model_.weights.get() : options_.initial_weights;
    for (std::size_t slot = 0; slot < count && initial != nullptr; ++slot) {
      map.pack_weights(initial + solved_ + slot, outputs, weights.data() + slot * map.packed_columns);
    }

    log_.begin_batch(solved_, count);
    const std::vector<Standing> standings = placement.solve(batch, weights, initial != nullptr);
    for (std::size_t slot = 0; slot < count; ++slot) {
      map.unpack_weights(weights.data() + slot * map.packed_columns, model_.weights.get() + solved_ + slot,
                         outputs, threads_);
    }
    begun_ = std::max(begun_, solved_ + count);
    const auto too_coarse = [](const Standing& end) { return end.ending == Ending::kTooCoarse; };
    if (std::any_of(standings.begin(), standings.end(), too_coarse) || !precision_suffices(*job.data))
      return false;
    log_.end_batch(standings);
    solved_ += count;
    return true;
  }

  Model& model_;
  std::span<const double> labels_;
  std::vector<Batch::Entry> problems_;
  const TrainOptions& options_;
  Observer& observer_;
  TrainingLog log_;
  int threads_ = 1;
  std::size_t solved_ = 0;  // columns of the model that are final
  std::size_t begun_ = 0;   // columns of the model that hold a point to go on from
};

void check_data(const RowSource& rows, std::span<const double> labels, const TrainOptions& options) {
  if (labels.empty()) throw Error("there are no rows to train on");
  if (options.bias >= 0 && rows.columns() == 0) throw Error("there is a bias but no column for it");
  if (rows.columns() > kMaxWeights) {
    throw Error(fmt::format("the model is too large: {} features are past the limit of {}", rows.columns(),
                            kMaxWeights));
  }
  const auto bad = std::find_if_not(labels.begin(), labels.end(), [](double y) { return std::isfinite(y); });
  if (bad != labels.end()) {
    throw Error(fmt::format("the label of row {} is not a finite number", bad - labels.begin() + 1));
  }
}

}  // namespace

Model train(RowSource& rows, std::span<const double> labels, const TrainOptions& options,
            Observer& observer) {
  if (const char* refusal = check_options(options)) throw Error(refusal);
  check_data(rows, labels, options);
  Model model;
  model.solver = options.solver;
  model.bias = options.bias;
  model.features = static_cast<int>(rows.columns()) - (options.bias >= 0 ? 1 : 0);
  if (is_regression(options.solver)) {
    model.weights = allocate_weights(model);
    Training(model, labels, {regression_problem(options)}, options, observer).run(rows);
  } else {
    const Classes classes = find_classes(labels, observer);
    model.labels = classes.labels;
    model.classes = static_cast<int>(classes.labels.size());
    model.weights = allocate_weights(model);
    Training(model, classes.of_row, classification_problems(classes, options, observer), options, observer)
        .run(rows);
  }
  return model;
}

}  // namespace lgpu
