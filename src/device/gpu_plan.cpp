#include "device/gpu_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "backend/job_part.h"

namespace lgpu {
namespace {

// More only wait for memory.
double useful_threads(int threads) { return std::min(threads, 16); }

std::size_t less_or_zero(std::size_t bytes, std::size_t taken) { return bytes - std::min(bytes, taken); }

using Fits = FunctionRef<bool(const Job&, const GpuGrant&)>;

// By bisection.
std::size_t most_shards(Fits fits, const Job& job, const GpuGrant& grant) {
  const std::size_t shards = job.data->shards.size();
  std::size_t fitting = 0;
  for (std::size_t too_many = shards + 1; fitting + 1 < too_many;) {
    const std::size_t count = std::midpoint(fitting, too_many);
    const Dataset some = select_shards(*job.data, deal_shards(std::array{count, shards - count})[0]);
    Job part = job;
    part.data = &some;
    (fits(part, grant) ? fitting : too_many) = count;
  }
  return fitting;
}

// Hands out shards in turn to those that have room. The last quota is what is left.
std::vector<std::size_t> level_quotas(const std::vector<std::size_t>& most, std::size_t shards) {
  std::vector<std::size_t> quotas(most.size());
  for (std::size_t level = 0; level < *std::max_element(most.begin(), most.end()); ++level) {
    for (std::size_t g = 0; g < most.size() && shards > 0; ++g) {
      if (level >= most[g]) continue;
      ++quotas[g];
      --shards;
    }
  }
  quotas.push_back(shards);
  return quotas;
}

// Those that `options` names, or else the current one.
std::vector<int> chosen_gpus(const GpuModule& cuda, const GpuOptions& options) {
  if (options.numbers.empty()) return {cuda.current_gpu()};
  const int count = cuda.gpu_count();
  for (const int number : options.numbers) {
    if (number >= 0 && number < count) continue;
    throw DeviceError(fmt::format(
        "there is no GPU {}: CUDA sees {}, numbered from 0. Check --gpus and CUDA_VISIBLE_DEVICES", number,
        count));
  }
  return options.numbers;
}

}  // namespace

GpuGrant grant_one_gpu(const GpuModule& cuda, GpuOptions options, const Communicator& ranks) {
  if (options.numbers.empty() && ranks.ranks_on_node() > 1) {
    options.numbers.resize(cuda.gpu_count());
    std::iota(options.numbers.begin(), options.numbers.end(), 0);
  }
  const std::vector<int> gpus = chosen_gpus(cuda, options);
  const int gpu = gpus[ranks.rank_on_node() % gpus.size()];
  const bool stated = options.memory != GpuOptions::kNoCap;
  const std::size_t share =
      cuda.free_bytes(gpu) / (stated ? 1 : divide_up(ranks.ranks_on_node(), gpus.size()));
  return {gpu, std::min(options.memory, less_or_zero(share, options.library_bytes))};
}

GpuPlan grant_gpus(const GpuModule& cuda, const GpuOptions& options, double fill) {
  GpuPlan plan;
  for (const int gpu : chosen_gpus(cuda, options)) {
    // Other programs' needs come and go, so as much again as the libraries get is left free.
    const std::size_t spare = less_or_zero(cuda.free_bytes(gpu), options.library_bytes);
    const std::size_t bytes = std::min(options.memory, spare);
    if (bytes >= plan.most_bytes) plan.capped = options.memory <= spare;
    plan.most_bytes = std::max(plan.most_bytes, bytes);
    plan.grants.push_back({gpu, less_or_zero(bytes, options.library_bytes), options.block_values, fill});
  }
  return plan;
}

GpuPlan plan_gpus(const GpuModule& cuda, const Job& job, const GpuOptions& options, double fill,
                  NeededBytes needed) {
  const auto fits = [&](const Job& part, const GpuGrant& grant) {
    return grant.has_room_for((cuda.*needed)(part, grant));
  };
  GpuPlan plan = grant_gpus(cuda, options, fill);
  std::vector<GpuGrant> grants = std::exchange(plan.grants, {});
  const auto estimate = static_cast<double>((cuda.*needed)(job, grants.front()));
  plan.whole_bytes = static_cast<std::size_t>(estimate / fill) + options.library_bytes;
  // Ranks add up their vectors on the host.
  if (grants.size() == 1 && job.part.ranks == nullptr && fits(job, grants.front())) {
    plan.grants = grants;
    plan.gpu_share = 1;
    return plan;
  }

  std::vector<std::size_t> most;
  for (GpuGrant& grant : grants) {
    grant.resident = false;
    most.push_back(most_shards(fits, job, grant));
  }
  std::vector<std::vector<std::size_t>> hands = deal_shards(level_quotas(most, job.data->shards.size()));
  plan.split.local = std::move(hands.back());
  plan.needs_cpu = !plan.split.local.empty();
  for (std::size_t g = 0; g < grants.size(); ++g) {
    if (hands[g].empty()) continue;
    plan.grants.push_back(grants[g]);
    plan.split.remote.push_back(std::move(hands[g]));
  }
  const auto local_entries = static_cast<double>(select_shards(*job.data, plan.split.local).entries);
  plan.gpu_share = 1 - local_entries / std::max(static_cast<double>(job.data->entries), 1.0);
  return plan;
}

OperationTally usual_solve(const GpuShape& shape, double width) {
  OperationTally tally;
  if (shape.suits_whole_hessian(width)) {
    for (const GpuOperation operation : {kEvaluation, kWholeHessian, kProjection}) tally.add(operation, 6, 1);
    tally.add(kStoredProduct, 6, 1);
    tally.add(kFactorSolve, 12, 1);
    tally.add(kLineRound, 24, 1);
    return tally;
  }
  constexpr double kSteps = 16;
  const bool sampled = shape.suits_sampled_hessian(width);
  tally.add(kEvaluation, 2, 1);
  tally.add(sampled ? kSampledHessian : kDiagonal, 4, 1);
  for (const GpuOperation operation : {kProjection, kSubspaceMove}) tally.add(operation, kSteps, 1);
  tally.add(kFactorSolve, sampled ? kSteps : 0, 1);
  tally.add(kLineRound, 8 * kSteps, 1);
  return tally;
}

std::size_t cold_solves(std::size_t problems, std::size_t calls) {
  constexpr std::size_t kWarmSolvesInOne = 4;
  return problems + problems * (std::max<std::size_t>(calls, 1) - 1) / kWarmSolvesInOne;
}

// The rates are one thread's seconds for each value of X, as bench/cpu_rates.py measures them.
double cpu_seconds(const GpuShape& shape, bool in_batch, int threads) {
  constexpr double kFewColumns = 128;  // for which an explicit Hessian saves a lone problem most passes
  struct Rates {
    double alone, in_batch;
  };
  const Rates rates =
      !shape.dense ? (shape.columns <= HotEntries::kMaxColumns ? Rates{17e-9, 9e-9} : Rates{42e-9, 30e-9})
      : shape.columns <= kFewColumns ? Rates{1.3e-9, 8e-9}
                                     : Rates{6.5e-9, 2.2e-9};
  return shape.values * (in_batch ? rates.in_batch : rates.alone) / useful_threads(threads);
}

double gpu_seconds(const GpuShape& shape, std::size_t problems, std::size_t width, int threads) {
  const auto at_once = static_cast<double>(std::min({width, problems, kWidestGpuBatch}));
  const OperationTally tally =
      usual_solve(shape, at_once).for_batches(static_cast<double>(problems), at_once);
  return shape.upload_seconds(kSlowFloat64, threads) + kSlowFloat64.seconds(shape.work(tally));
}

ExpectedTimes expected_times(const Job& job, std::size_t problems, double share, std::size_t widest) {
  const GpuShape shape = shape_for_gpu(*job.data).share_of_rows(share);
  return {static_cast<double>(problems) * cpu_seconds(shape, job.width > 1, job.threads),
          gpu_seconds(shape, problems, std::max(job.width, widest), job.threads)};
}

double softmax_host_seconds(const GpuShape& shape, double classes, const OperationTally& tally, int threads) {
  constexpr double kWeightSeconds = 6e-9, kCoreFlops = 30e9;  // a weight's copies and sums in a step of CG
  const double gram = tally.calls[kSoftmaxGram] > 0 ? shape.columns * shape.columns : 0;
  const double step = classes * (shape.columns * kWeightSeconds + 2 * gram / kCoreFlops / threads);
  return (tally.calls[kHessianProduct] + tally.calls[kEvaluation]) * step +
         tally.calls[kSoftmaxGram] * gram * (shape.columns / 3 / kCoreFlops + 2 * kWeightSeconds);
}

// On dense data it drops most of the Hessian, and takes about half as long as one class after another.
double softmax_cpu_seconds(const GpuShape& shape, double classes, int threads) {
  return classes * cpu_seconds(shape, true, threads) * (shape.dense ? 0.5 : 1);
}

ExpectedTimes softmax_times(const Job& job, double share) {
  constexpr double kSteps = 8;
  const GpuShape shape = shape_for_gpu(*job.data).share_of_rows(share);
  const auto classes = static_cast<double>(job.width);
  OperationTally tally;
  tally.add(kEvaluation, kSteps, classes);
  tally.add(kHessianProduct, 5 * kSteps, classes);
  tally.add(kSoftmaxRows, 6 * kSteps, classes);
  tally.add(shape.dense ? kSoftmaxGram : kDiagonal, kSteps / 2, classes);
  return {softmax_cpu_seconds(shape, classes, job.threads),
          shape.upload_seconds(kSlowFloat64, job.threads) + kSlowFloat64.seconds(shape.work(tally)) +
              softmax_host_seconds(shape, classes, tally, job.threads)};
}

double screen_cpu_seconds(const GpuShape& shape, double queries, int threads) {
  return queries * shape.values * (shape.dense ? 0.03e-9 : 0.2e-9) / useful_threads(threads);
}

// One thread sends a screen its rows.
ExpectedTimes screen_times(const GpuShape& shape, std::size_t labels, int threads) {
  constexpr double kQueriesOfLabel = 4;
  OperationTally tally;
  tally.add(kScreenHighest, kQueriesOfLabel, 1);
  tally = tally.for_batches(static_cast<double>(labels), kWidestScreen);
  return {screen_cpu_seconds(shape, tally.problems[kScreenHighest], threads),
          shape.upload_seconds(kSlowFloat64, 1) + kSlowFloat64.seconds(shape.work(tally))};
}

double learning_cpu_seconds(const GpuShape& features, double passes, int threads) {
  return passes * features.values * 7e-9 / useful_threads(threads);
}

// The solver has its rows in float64.
GpuWork learning_work(const GpuShape& features, const OperationTally& tally) {
  GpuWork total;
  for (int operation = 0; operation < kGpuOperations; ++operation) {
    const double calls = tally.calls[operation];
    if (calls == 0) continue;
    GpuShape own = features.share_of_rows(tally.rows[operation] / calls / features.rows);
    if (operation < kScoreRows) own.value_bytes = sizeof(double);
    total.add(own.work(GpuOperation(operation), tally.problems[operation] / calls), calls);
  }
  return total;
}

ExpectedTimes learning_times(const GpuShape& features, double passes, int threads) {
  constexpr double kTrainingShare = 2.0 / 3, kSolvedShare = 0.12, kCosts = 3, kSolves = 1.5;  // a round's
  const double rounds = passes / kTrainingShare, rows = kTrainingShare * features.rows;
  const double solves = kSolves * rounds, solved_rows = kSolvedShare * rows;
  const OperationTally solve = usual_solve(features, kCosts);
  OperationTally tally;
  for (int operation = 0; operation < kScoreRows; ++operation)
    tally.add(GpuOperation(operation), solves * solve.calls[operation], kCosts, solved_rows);
  tally.add(kHandOverRows, solves, 1, solved_rows);
  tally.add(kScoreRows, solves, kCosts, rows);
  tally.add(kSortScores, rounds, kCosts + 1, rows);
  tally.add(kFlagRows, rounds + 2 * solves, 1, rows);
  return {
      learning_cpu_seconds(features, passes, threads),
      features.upload_seconds(kSlowFloat64, threads) + kSlowFloat64.seconds(learning_work(features, tally))};
}

}  // namespace lgpu
