#include "multilabel/disjoint_labels.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>
#include <utility>

#include "core/buffer.h"
#include "core/deferred_observer.h"
#include "core/stopwatch.h"
#include "data/unreleased_rows.h"
#include "device/gpu_plan.h"
#include "device/policy.h"
#include "linear/forwarding_observer.h"
#include "solvers/descent/side_by_side.h"

namespace lgpu::multilabel {
namespace {

// In a group that one thread takes. A pass serves so many as quickly as fewer.
constexpr std::size_t kGroupLabels = 8;

// Leaves them all 0.
SparseVector take_nonzeros(std::span<double> weights) {
  SparseVector sparse;
  const auto count = weights.size() - static_cast<std::size_t>(std::ranges::count(weights, 0.0));
  sparse.indices.reserve(count);
  sparse.values.reserve(count);
  for (std::size_t j = 0; j < weights.size(); ++j) {
    if (weights[j] != 0) sparse.add(j, std::exchange(weights[j], 0));
  }
  return sparse;
}

double share_of(std::size_t some, std::size_t all) {
  return static_cast<double>(some) / static_cast<double>(all);
}

// How many labels have dense weights at a time.
std::size_t dense_width(const DataShape& shape, const TrainOptions& options) {
  const double budget = std::max(shape.expected.entries, insists_on_gpu(options.device) ? 0x1p25 : 0x1p21);
  return std::max<std::size_t>(static_cast<std::size_t>(budget / (shape.columns + 1)), shape.threads);
}

// Whether a group might be placed on a GPU.
bool suits_gpu(const DataShape& shape, std::size_t labels, const TrainOptions& options) {
  const GpuShape x{shape.rows, shape.columns, shape.expected.entries, shape.is_dense()};
  const std::size_t batch = std::min(dense_width(shape, options), labels);
  const ExpectedTimes times{static_cast<double>(batch) * cpu_seconds(x, /*in_batch=*/true, shape.threads),
                            gpu_seconds(x, batch, batch, shape.threads)};
  return options.gpu_array != nullptr || wants_gpu(options.device, options.gpus, times);
}

// Solves a group of labels, as many at a time as `weights` has room for.
class GroupSolver {
 public:
  GroupSolver(const RowSource& rows, const LabelProblems& problems, const TrainOptions& options,
              PackedCopies& kept, std::size_t width, int threads)
      : rows_(rows),
        problems_(problems),
        options_(options),
        kept_(kept),
        width_(width),
        threads_(threads),
        weights_(width * rows.columns()),
        classes_(rows.rows()) {}

  // The observer hears the progress of this group alone.
  void solve(std::span<const std::size_t> group, Observer& observer,
             FunctionRef<void(std::span<SolvedLabel>)> deliver) {
    std::ranges::fill(classes_, static_cast<double>(group.size()));
    for (std::size_t c = 0; c < group.size(); ++c) {
      for (const std::uint32_t row : problems_.sides(group[c]).positives)
        classes_[row] = static_cast<double>(c);
    }
    const TrainingSet set{.rows = rows_,
                          .labels = classes_,
                          .row_weights = options_.row_weights,
                          .kept = &kept_,
                          .on_gpu = {options_.gpu_array, {options_.bias}}};
    PartialProgress stretch(observer, /*logs=*/false);
    const std::unique_ptr<Method> method = choose_general_method(set, options_, stretch);
    for (std::size_t first = 0; first < group.size(); first += width_) {
      std::vector<Subproblem> subproblems;
      for (std::size_t c = first; c < std::min(first + width_, group.size()); ++c)
        subproblems.push_back(subproblem(group[c], c, &weights_[(c - first) * rows_.columns()]));
      stretch.begin(share_of(first, group.size()), share_of(first + subproblems.size(), group.size()));
      const std::vector<Convergence> ends = method->solve(subproblems);
      std::vector<SolvedLabel> solved(ends.size());
      parallel_for(threads_, solved.size(), [&](std::size_t i) {
        solved[i] = {group[first + i], take_nonzeros({subproblems[i].weights, rows_.columns()}), ends[i]};
      });
      deliver(solved);
    }
  }

 private:
  Subproblem subproblem(std::size_t number, std::size_t own_class, double* weights) const {
    const descent::Sides sides = problems_.sides(number);
    return {.positive_class = own_class,
            .positive_cost = sides.positive_cost,
            .negative_cost = sides.negative_cost,
            .smaller_side_share = problems_.smaller_side_share(number),
            .label = problems_.label(number),
            .weights = weights};
  }

  UnreleasedRows rows_;  // each group's method looks at them
  const LabelProblems& problems_;
  const TrainOptions& options_;
  PackedCopies& kept_;
  std::size_t width_;
  int threads_;
  Buffer<double> weights_;
  std::vector<double> classes_;
};

// What a group says while other groups are solved beside it.
class GroupObserver final : public DeferredObserver {
 public:
  void progress(std::string_view /*stage*/, double fraction) override { (*on_progress)(fraction); }
  void used(const DeviceUse& use) override { add_use(total, use); }

  const descent::OnProgress* on_progress = nullptr;
  DeviceUse total;
};

}  // namespace

// Each label joins the first group that has none of its rows. One sweep fills a group for each bit of a word.
std::vector<std::vector<std::size_t>> group_disjoint(const LabelProblems& problems,
                                                     std::span<const std::size_t> numbers, std::size_t rows,
                                                     std::size_t most) {
  constexpr std::size_t kGroupsInSweep = 64;
  std::vector<std::vector<std::size_t>> groups;
  for (std::vector<std::size_t> waiting(numbers.begin(), numbers.end()); !waiting.empty();) {
    const std::size_t first = groups.size();
    Buffer<std::uint64_t> groups_of_row(rows);
    std::uint64_t full = 0;
    for (const std::size_t number : std::exchange(waiting, {})) {
      const std::span positives = problems.sides(number).positives;
      std::uint64_t taken = full;
      for (const std::uint32_t row : positives) taken |= groups_of_row[row];
      const auto free = static_cast<std::size_t>(std::countr_one(taken));
      if (free == kGroupsInSweep) {
        waiting.push_back(number);
        continue;
      }
      for (const std::uint32_t row : positives) groups_of_row[row] |= std::uint64_t{1} << free;
      groups.resize(std::max(groups.size(), first + free + 1));
      groups[first + free].push_back(number);
      if (groups[first + free].size() == most) full |= std::uint64_t{1} << free;
    }
  }
  return groups;
}

void solve_in_groups(RowSource& rows, const LabelProblems& problems, std::span<const std::size_t> numbers,
                     const TrainOptions& options, PackedCopies& kept, Observer& observer,
                     FunctionRef<void(std::span<SolvedLabel>)> deliver) {
  const DataShape shape = survey_shape(rows, options.threads);
  GroupSolver solver(rows, problems, options, kept, std::min(dense_width(shape, options), numbers.size()),
                     shape.threads);
  PartialProgress stretch(observer, /*logs=*/false);
  std::size_t done = 0;
  for (const std::vector<std::size_t>& group :
       group_disjoint(problems, numbers, rows.rows(), numbers.size())) {
    stretch.begin(share_of(done, numbers.size()), share_of(done + group.size(), numbers.size()));
    solver.solve(group, stretch, deliver);
    done += group.size();
  }
}

std::optional<SideBySide> plan_side_by_side(const DataShape& shape, std::size_t labels,
                                            const TrainOptions& options) {
  constexpr double kMostEntries = 0x1p24;
  constexpr int kFewestThreads = 3;
  constexpr int kGainOfSharing = 12;  // at most, if the threads share the passes over such data
  if (shape.threads < kFewestThreads || shape.expected.entries > kMostEntries ||
      suits_gpu(shape, labels, options))
    return std::nullopt;
  // A solver has about a dozen floats for each label and row or column. All together may take as much memory
  // as the unpruned weights, within limits. So many threads take fewer labels at a time, which is slower.
  constexpr double kFloats = 12, kFloatsOfWeight = 4, kMostOfSolver = 0x1p24;
  const double budget = std::clamp(kFloatsOfWeight * static_cast<double>(labels) * shape.columns,
                                   2 * kMostOfSolver, 8 * kMostOfSolver);
  struct Choice {
    std::size_t width;
    double time;  // of a label
  };
  std::optional<SideBySide> best;
  double best_gain = std::min(shape.threads, kGainOfSharing);
  for (const auto [width, time] : {Choice{1, 1.6}, Choice{4, 1.3}, Choice{kGroupLabels, 1}}) {
    const double floats = kFloats * static_cast<double>(width) * (shape.rows + shape.columns);
    const std::size_t most = std::min(static_cast<std::size_t>(budget / floats), labels / kGroupLabels);
    const int threads = threads_for(most, 1, shape.threads);
    if (floats > kMostOfSolver || threads / time < best_gain) continue;
    best_gain = threads / time;
    best = {width, threads};
  }
  return best;
}

void solve_side_by_side(RowSource& rows, const LabelProblems& problems, std::span<const std::size_t> numbers,
                        const TrainOptions& options, PackedCopies& kept, Observer& observer, SideBySide plan,
                        FunctionRef<void(std::span<SolvedLabel>)> deliver) {
  Stopwatch stopwatch;
  rows.restore();
  TrainOptions alone = options;
  alone.threads = 1;
  alone.device = Device::kCpu;
  std::vector<std::vector<std::size_t>> groups = group_disjoint(problems, numbers, rows.rows(), kGroupLabels);
  std::ranges::stable_sort(groups, std::greater(), &std::vector<std::size_t>::size);
  std::vector<GroupObserver> heard(groups.size());
  std::vector<std::optional<GroupSolver>> solvers(plan.threads);
  const auto solve = [&](std::size_t g, int worker, const descent::OnProgress& on_progress) {
    std::optional<GroupSolver>& own = solvers[worker];
    if (!own) own.emplace(rows, problems, alone, kept, plan.width, 1);
    heard[g].on_progress = &on_progress;
    std::vector<SolvedLabel> solved;
    own->solve(groups[g], heard[g],
               [&](std::span<SolvedLabel> some) { std::ranges::move(some, std::back_inserter(solved)); });
    deliver(solved);  // together, as one pass prunes them all
  };
  descent::run_jobs_on_workers(groups.size(), plan.threads, solve,
                               [&](double done) { observer.progress("training", done); });

  DeviceUse use;
  for (const GroupObserver& each : heard) {
    each.replay(observer);
    add_use(use, each.total);
  }
  // The groups' times overlap.
  const double scale = stopwatch.lap() / (use.start_seconds + use.load_seconds + use.solve_seconds);
  for (double* seconds : {&use.start_seconds, &use.load_seconds, &use.solve_seconds, &use.passes.seconds})
    *seconds *= scale;
  observer.used(use);
}

}  // namespace lgpu::multilabel
