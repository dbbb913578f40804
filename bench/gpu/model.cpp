// Estimates the times of the GPU's target jobs without a GPU. A small version of each is trained on the
// simulated device, and device/gpu_model.h prices the operations that it took at the job's full size.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <map>
#include <string>

#include "device/gpu_model.h"
#include "device/gpu_module.h"
#include "device/gpu_plan.h"
#include "gpu/linear_part.h"
#include "gpu/matches.h"
#include "gpu/rescore_part.h"

namespace lgpu::kit {
namespace {

constexpr int kThreads = 16;
constexpr double kGibi = 1 << 30;

// The host's work on either device, in one thread's seconds. bench/experiments.md says how each was measured.
struct PredictingValue {
  double one_cost, three_costs;
};
constexpr PredictingValue kPredictingDense{2.1e-9, 2.2e-9}, kPredictingSparse{2.7e-9, 5.5e-9};
constexpr double kDescendingLabel = 24e-3;
constexpr double kPreparingMatch = 280e-9, kRankingMatch = 480e-9;
constexpr double kDealingMatch = 350e-9;  // the part of learning_cpu_seconds() that is outside the rounds

// A GPU's seconds, by what takes them.
class Parts {
 public:
  void add(const char* name, double seconds) { by_name_[name] += seconds; }

  void add(const GpuCard& card, const GpuWork& work) {
    add("memory", card.seconds({.bytes = work.bytes}));
    add("gathering", card.seconds({.gathered_bytes = work.gathered_bytes}));
    add("float32", card.seconds({.tensor = work.tensor, .singles = work.singles}));
    add("float64", card.seconds({.doubles = work.doubles}));
    add("launches", card.seconds({.launches = work.launches, .waits = work.waits}));
    add("the bus", card.seconds({.sent_bytes = work.sent_bytes}));
  }

  double seconds() const {
    double sum = 0;
    for (const auto& part : by_name_) sum += part.second;
    return sum;
  }

  std::string largest(std::size_t count) const {
    std::multimap<double, std::string, std::greater<>> by_size;
    for (const auto& [name, part] : by_name_) by_size.emplace(part, name);
    std::string text;
    for (auto part = by_size.begin(); count-- > 0; ++part)
      text +=
          fmt::format("{}{} {:.0f}%", text.empty() ? "" : ", ", part->second, 100 * part->first / seconds());
    return text;
  }

 private:
  std::map<std::string, double> by_name_;
};

struct Machine {
  GpuCard card;
  double memory;
  double start = kCudaStartSeconds;
};

struct Estimate {
  double passes = 0;
  double other_seconds = 0;  // of what the target compares with
  std::function<Parts(const Machine&)> on_gpu;
  bool auto_takes_gpu = false;
};

OperationTally take_tally() {
  OperationTally tally;
  load_gpu_module().take_tally(tally);
  return tally;
}

// Packing on the host's threads, which both devices wait for.
double packing_seconds(const GpuShape& shape) { return shape.values * (shape.dense ? 0.15e-9 : 0.5e-9); }

// CUDA starts and X is sent while the host packs.
Parts begin_on_gpu(const GpuShape& shape, const Machine& machine) {
  const double packing = packing_seconds(shape) - machine.start;
  const double upload = shape.upload_seconds(machine.card, kThreads);
  Parts parts;
  parts.add("CUDA's start", machine.start);
  parts.add(packing > upload ? "packing" : "the bus", std::max(packing, upload));
  return parts;
}

// The sizes of a dataset, without its values.
Dataset outline_of(const GpuShape& shape) {
  constexpr std::size_t kShards = 512;
  Dataset data;
  data.precision = Precision::kSingle;
  data.rows = static_cast<std::size_t>(shape.rows);
  data.entries = static_cast<std::size_t>(shape.values);
  data.map.packed_columns = static_cast<std::size_t>(shape.columns);
  data.stride = shape.dense ? data.columns() : 0;
  for (std::size_t s = 0; s < kShards; ++s)
    data.shards.push_back({even_part(data.rows, kShards, s), data.entries / kShards, nullptr, {}, {}});
  return data;
}

double needed_bytes(const GpuShape& shape, std::size_t width, NeededBytes needed = &GpuModule::needed_bytes) {
  const Dataset data = outline_of(shape);
  return static_cast<double>((load_gpu_module().*needed)({.data = &data, .labels = {}, .width = width}, {}));
}

struct LinearJob {
  GpuShape shape;
  std::size_t problems;  // that can be solved at once
  BatchJob small;
  double small_values;
  double tolerance = default_tolerance(small.solver);
};

struct Counted {
  OperationTally each;  // as if all of the small version's problems were one
  double solves;
  double cpu_passes, cpu_solves;  // they differ in a search, where the CPU takes one cost at a time
};

Counted count_operations(const LinearJob& job) {
  Data data(job.small.shape, job.small_values, 1);
  const BatchData given(job.small, data, 1);
  Task task = given.task();
  task.tolerance = job.tolerance;
  const auto solves = static_cast<double>(train_with_product(task, Device::kGpu).solves);
  OperationTally tally = take_tally();
  const int classes = job.small.shape.classes;
  for (double& problems : tally.problems)
    problems /= classes > 2 ? classes : static_cast<double>(job.problems);
  if (!task.searches) return {tally, solves, tally.problem_passes(), solves};
  const Training on_cpu = train_with_product(task, Device::kCpu);
  return {tally, solves, on_cpu.use.passes.count, static_cast<double>(on_cpu.solves)};
}

// `memory_share` is of what the job would take. Problems then take turns.
Estimate estimate_tron(const LinearJob& job, const Counted& counted, double memory_share = 1) {
  const GpuShape& shape = job.shape;
  const auto problems = static_cast<double>(job.problems);
  const auto cpu_pass = [&](std::size_t width) {
    return cpu_seconds(shape, width > 1, kThreads) /
           usual_solve(shape, static_cast<double>(width)).problem_passes();
  };
  const PredictingValue predicting = shape.dense ? kPredictingDense : kPredictingSparse;
  const double predicted = job.small.kind == BatchJob::kSearch ? shape.values / kThreads : 0;
  const auto on_gpu = [=, check = cpu_pass(1)](const Machine& machine) {
    std::size_t width = std::min(job.problems, kWidestGpuBatch);
    const double memory = std::min(machine.memory, memory_share * needed_bytes(shape, width));
    while (width > 1 && needed_bytes(shape, width) > memory) width = width * 2 / 3;
    Parts parts = begin_on_gpu(shape, machine);
    parts.add(machine.card, shape.work(counted.each.for_batches(problems, static_cast<double>(width))));
    parts.add("the host", counted.solves * (predicted * predicting.three_costs +
                                            static_cast<double>(divide_up(job.problems, width)) * check));
    return parts;
  };
  const Dataset data = outline_of(shape);
  const Job on_cpu{.data = &data, .labels = {}, .width = job.problems, .threads = kThreads};
  const std::size_t solves = cold_solves(job.problems, static_cast<std::size_t>(counted.cpu_solves));
  return {counted.each.problem_passes(),
          packing_seconds(shape) + counted.cpu_solves * predicted * predicting.one_cost +
              problems * counted.cpu_passes * cpu_pass(job.problems),
          on_gpu, expected_times(on_cpu, solves).favour_gpu()};
}

// The CPU takes the rows that do not fit, and the GPU waits for it.
Estimate estimate_softmax(const LinearJob& job, const Counted& counted, double memory_share = 1) {
  const GpuShape& shape = job.shape;
  const auto classes = static_cast<double>(job.problems);
  const double cpu = softmax_cpu_seconds(shape, classes, kThreads);
  const auto on_gpu = [=](const Machine& machine) {
    const auto needed = [&](double share) {
      return needed_bytes(shape.share_of_rows(share), job.problems, &GpuModule::softmax_bytes);
    };
    const double memory = std::min(machine.memory, memory_share * needed(1));
    double share = 1;
    while (needed(share) > memory) share *= 0.99;
    const GpuShape own = shape.share_of_rows(share);
    const GpuWork work = own.work(counted.each.for_batches(classes, classes));
    Parts parts = begin_on_gpu(own, machine);
    parts.add(machine.card, work);
    parts.add("the host", softmax_host_seconds(shape, classes, counted.each, kThreads));
    parts.add("the CPU's rows", std::max((1 - share) * cpu - machine.card.seconds(work), 0.0));
    return parts;
  };
  const Dataset data = outline_of(shape);
  return {
      counted.each.problem_passes(), packing_seconds(shape) + cpu, on_gpu,
      softmax_times({.data = &data, .labels = {}, .width = job.problems, .threads = kThreads}).favour_gpu()};
}

// With PyTorch on an H100. An evaluation has two products in float32, and passes over the scores about eight
// times.
Estimate beside_torch(Estimate ours, const LinearJob& job, double evaluations) {
  const GpuShape& shape = job.shape;
  const auto classes = static_cast<double>(job.problems);
  const GpuWork evaluation{.bytes = sizeof(float) * (2 * shape.values + 8 * shape.rows * classes),
                           .singles = 4 * shape.values * classes};
  ours.other_seconds =
      kCudaStartSeconds + shape.upload_seconds(kH100, kThreads) + evaluations * kH100.seconds(evaluation);
  return ours;
}

Estimate estimate_labels(const LinearJob& job, const Counted& counted) {
  const GpuShape& shape = job.shape;
  const auto labels = static_cast<double>(job.problems);
  const OperationTally tally = counted.each;
  const double queries = tally.problems[kScreenHighest] + tally.problems[kScreenLosses];
  const double host = packing_seconds(shape) + labels * kDescendingLabel / kThreads;
  const auto on_gpu = [=](const Machine& machine) {
    OperationTally full;  // a label that ends makes room for the next, so rounds are full
    for (const GpuOperation operation : {kScreenHighest, kScreenLosses})
      full.add(operation, labels * tally.problems[operation] / kWidestScreen, kWidestScreen);
    Parts parts;
    parts.add("CUDA's start", machine.start);
    parts.add("the host", host);
    parts.add("the bus", shape.upload_seconds(machine.card, 1));
    parts.add(machine.card, shape.work(full));
    return parts;
  };
  return {queries, host + screen_cpu_seconds(shape, labels * queries, kThreads), on_gpu,
          screen_times(shape, job.problems, kThreads).favour_gpu()};
}

// CUDA starts while the host prepares.
Estimate estimate_rescoring(const OperationTally& tally) {
  constexpr double kPasses = 20;  // ten rounds of three folds, each on two thirds of the rows
  const auto stride = static_cast<double>(round_up(kMatchFeatures + 1, Dataset::kStrideUnit));
  const GpuShape features{kFullMatches, stride, kFullMatches * stride, true};
  const double each_match = kFullMatches / kThreads, host = each_match * (kPreparingMatch + kRankingMatch);
  const auto on_gpu = [=](const Machine& machine) {
    Parts parts;
    parts.add("CUDA's start", std::max(machine.start - each_match * kPreparingMatch, 0.0));
    parts.add("the host", host + each_match * kDealingMatch);
    parts.add("the bus", features.upload_seconds(machine.card, kThreads));
    parts.add(machine.card, learning_work(features, tally));
    return parts;
  };
  return {tally.passes(), host + learning_cpu_seconds(features, kPasses, kThreads), on_gpu,
          learning_times(features, kPasses, kThreads).favour_gpu()};
}

OperationTally count_rescoring() {
  constexpr std::size_t kRows = 60'000;
  rescore_matches(kRows, Device::kGpu, 1);
  OperationTally tally = take_tally();
  for (double& rows : tally.rows) rows *= kFullMatches / kRows;
  return tally;
}

void print_row(const char* name, const char* target, const Estimate& estimate,
               double start = kCudaStartSeconds) {
  const Parts fast = estimate.on_gpu({kH100, 78 * kGibi, start});
  const Parts slow = estimate.on_gpu({kSlowFloat64, 23 * kGibi, start});
  const double started = estimate.on_gpu({kH100, 78 * kGibi, 0}).seconds();
  fmt::print("| {} | {:.0f} | {:.3g} | {:.3g} | {:.1f}x | {} | {:.3g} | {} | {:.3g} | {} | {} |\n", name,
             estimate.passes, estimate.other_seconds, fast.seconds(), estimate.other_seconds / fast.seconds(),
             target, started, fast.largest(3), slow.seconds(), slow.largest(1),
             estimate.auto_takes_gpu ? "GPU" : "CPU");
}

void print_dense_classes(const char* name, Solver solver, double torch_evaluations) {
  const BatchJob small{{"", Shape::kUnitRows, 256, 256, 8, 0, 24}, solver, BatchJob::kClasses, 0, 0, ""};
  const LinearJob job{{1.2e6, 2048, 1.2e6 * 2048, true}, 1000, small, 1.5e6};
  const Counted counted = count_operations(job);
  const auto estimate = is_softmax(solver) ? estimate_softmax : estimate_tron;
  print_row(name, "20x", estimate(job, counted, 1));
  print_row("The same, against PyTorch", "3x",
            beside_torch(estimate(job, counted, 1), job, torch_evaluations));
  print_row("The same, in half of the memory", "1.7x", estimate(job, counted, 0.5));
}

void print_table() {
  fmt::print(
      "All times are estimates. Passes are counted on small synthetic versions of the jobs.\n\n"
      "| Job | Passes | {} cores or PyTorch, s | {}, s | Speed | Target | Once started, s | Largest parts | "
      "{}, s "
      "| Largest part | `auto` |\n|---|--:|--:|--:|--:|--:|--:|---|--:|---|---|\n",
      kThreads, kH100.name, kSlowFloat64.name);
  // The evaluations are those that lbfgs.py took on the small version.
  print_dense_classes("1.2M x 2,048, 1,000 classes, softmax", Solver::kSoftmax, 22);
  print_dense_classes("1.2M x 2,048, 1,000 classes, one-vs-rest", Solver::kLogistic, 36);

  const auto small = [](Shape shape, Solver solver, BatchJob::Kind kind) {
    return BatchJob{shape, solver, kind, 0, 0, ""};
  };
  const LinearJob labels{
      {1e8 / 73, 47'236, 1e8},
      10'000,
      small({"", Shape::kText, 47'236, 73, 0, 0, 64}, Solver::kSquaredHingeDual, BatchJob::kLabels),
      6.4e5};
  print_row("1e8 sparse values, 10,000 labels", "5x", estimate_labels(labels, count_operations(labels)));

  const auto print_tron = [](const char* name, const char* target, const LinearJob& job,
                             double start = kCudaStartSeconds) {
    print_row(name, target, estimate_tron(job, count_operations(job)), start);
  };
  print_tron("`-C`, rcv1", "4x",
             {{677'399, 47'236, 49.6e6}, 5, small(kShapes[0], Solver::kLogistic, BatchJob::kSearch), 1.5e5});
  print_tron("`-C`, epsilon", "4x",
             {{4e5, 2000, 8e8, true},
              5,
              small({"", Shape::kUnitRows, 160, 160, 0.35, 0}, Solver::kLogistic, BatchJob::kSearch),
              5e5});
  print_tron("url, `-s 2 -e 0.0001`", "4x",
             {{2'396'130, 3'231'961, kFullUrlValues},
              1,
              small(kShapes[1], Solver::kSquaredHinge, BatchJob::kClasses),
              6e5,
              1e-4});

  print_row("`rescore`, 50M rows", "5x", estimate_rescoring(count_rescoring()));

  print_tron("A second fit of 5M x 128", "0.266 s",
             {{5e6, 128, 5e6 * 128, true},
              1,
              small({"", Shape::kUnitRows, 128, 128, 0.35, 0}, Solver::kLogistic, BatchJob::kRefit),
              1e6},
             0);
}

}  // namespace
}  // namespace lgpu::kit

int main() {
  try {
    lgpu::kit::print_table();
    return std::fflush(stdout) == 0 ? 0 : 1;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "gpu-model: %s\n", failure.what());
    return 1;
  }
}
