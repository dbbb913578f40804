#pragma once

// What the operations of linear models and of rescoring cost on a GPU: counts of bytes, arithmetic, launches
// and waits, over a card's rates. The rates are estimates from data sheets, and no part of an operation is
// taken to overlap with another.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numeric>

#include "data/dataset.h"

namespace lgpu {

// Each includes the element-wise work that goes with it.
enum GpuOperation {
  // These read X once, as a pass on the CPU does.
  kEvaluation,
  kDiagonal,
  kHessianProduct,  // a step of CG
  kProjection,      // of a direction or a step
  kSubspaceMove,
  // These count as no pass, there or here.
  kWholeHessian,
  kSampledHessian,
  kStoredProduct,  // a step of CG with the whole Hessian
  kFactorSolve,
  kLineRound,
  kSoftmaxRows,  // one sweep of its tables
  kSoftmaxBlock,
  kSoftmaxGram,
  // A screen's rounds, whose problems are the queries.
  kScreenHighest,
  kScreenLosses,
  // Rescoring's, whose problems are the models.
  kScoreRows,
  kSortScores,
  kFlagRows,
  kHandOverRows,  // to the solver, and the check of its solution
  kGpuOperations,
};

// How often each has run, and the problems that those runs served together.
struct OperationTally {
  std::array<double, kGpuOperations> calls = {}, problems = {};
  std::array<double, kGpuOperations> rows = {};  // likewise, for rescoring, whose runs each have their own

  void add(GpuOperation operation, double times, double width, double row_count = 0) {
    calls[operation] += times;
    problems[operation] += times * width;
    rows[operation] += times * row_count;
  }
  double passes() const { return std::accumulate(calls.begin(), calls.begin() + kWholeHessian, 0.0); }
  double problem_passes() const {
    return std::accumulate(problems.begin(), problems.begin() + kWholeHessian, 0.0);
  }

  // From that of a batch of one, to that of so many problems in batches of up to `width`.
  OperationTally for_batches(double count, double width) const {
    OperationTally all = *this;
    for (double& times : all.calls) times *= std::ceil(count / width);
    for (double& served : all.problems) served *= count;
    return all;
  }
};

struct GpuWork {
  double bytes = 0;
  double gathered_bytes = 0;                    // in no order, and mostly from the L2 cache
  double tensor = 0, singles = 0, doubles = 0;  // floating-point operations: in TF32, float32 and float64
  double launches = 0, waits = 0;
  double sent_bytes = 0;  // over the bus, either way

  GpuWork& add(const GpuWork& more, double times = 1) {
    for (const auto part : {&GpuWork::bytes, &GpuWork::gathered_bytes, &GpuWork::tensor, &GpuWork::singles,
                            &GpuWork::doubles, &GpuWork::launches, &GpuWork::waits, &GpuWork::sent_bytes})
      this->*part += times * more.*part;
    return *this;
  }
};

struct GpuCard {
  const char* name;
  double bytes, gathered_bytes, tensor, singles, doubles, uploaded_bytes;  // in a second

  double seconds(const GpuWork& work) const {
    constexpr double kLaunch = 4e-6, kWait = 15e-6;
    return work.bytes / bytes + work.gathered_bytes / gathered_bytes + work.tensor / tensor +
           work.singles / singles + work.doubles / doubles + work.launches * kLaunch + work.waits * kWait +
           work.sent_bytes / uploaded_bytes;
  }
};

inline constexpr GpuCard kH100{"H100", 2.7e12, 4e12, 300e12, 45e12, 45e12, 25e9};
inline constexpr GpuCard kSlowFloat64{"RTX 4090", 0.85e12, 2.5e12, 65e12, 50e12, 1.1e12, 15e9};

inline constexpr std::size_t kWidestGpuBatch = 1024;  // a product of more problems gains nothing
inline constexpr std::size_t kWidestScreen = 256;     // enough to make a screen's launches few
// Up to this many problems, a dense gradient is bound by reading X, so it reads the floats as they are.
inline constexpr std::size_t kWidestNarrowBatch = 16;
// Of a path or search, in one batch. More start too far from their solutions to gain anything.
inline constexpr std::size_t kMostGpuCosts = 3;
// A sampled Hessian is factored in blocks of so many columns.
inline constexpr std::size_t kFactorBlock = 64;

// X, as far as the model knows it.
struct GpuShape {
  double rows = 0, columns = 0, values = 0;
  bool dense = false;
  double value_bytes = sizeof(float);

  GpuShape share_of_rows(double share) const {
    return {share * rows, columns, share * values, dense, value_bytes};
  }

  // Forming the whole Hessian moves about as many bytes for each problem as a diagonal does for all of them.
  bool suits_whole_hessian(double width) const {
    return columns > 0 && columns <= 128 && width * columns <= 512;
  }

  // Enough for a good preconditioner, and more where they cost little beside a pass.
  double sample_rows() const { return std::max(4 * columns, std::min(12 * rows / columns, 16384.0)); }

  // Whether making that preconditioner costs no more than a few subspace steps. Sparse data gains less.
  bool suits_sampled_hessian(double width) const {
    if (columns == 0 || columns > 2048) return false;
    // With few rows, much of the Hessian is the identity, and a pass is cheap.
    if (dense ? columns > 256 && rows < 4 * columns : rows < 8 * columns) return false;
    const double step = kH100.seconds(work(kProjection, width).add(work(kSubspaceMove, width)));
    return kH100.seconds(work(kSampledHessian, width)) <= (dense ? 10 : 3) * step;
  }

  // Of one call that serves this many problems.
  GpuWork work(GpuOperation operation, double problems) const {
    const double by_row = rows * problems * value_bytes, by_column = columns * problems * value_bytes;
    const double matrices = problems * columns * columns;
    const bool has_gemm = dense && problems > 1;
    const double copy = has_gemm ? values * value_bytes : 0;  // cuBLAS needs X squared or widened
    const auto vectors = [&](double of_rows, double of_columns, double launches, double waits = 0) {
      return GpuWork{
          .bytes = of_rows * by_row + of_columns * by_column, .launches = launches, .waits = waits};
    };
    const GpuWork steering = product(problems, &GpuWork::tensor);
    switch (operation) {
      case kEvaluation:
        return vectors(has_gemm ? 16 : 11, 18, 16, 2)
            .add(product(problems, &GpuWork::singles))
            .add(product(problems, &GpuWork::doubles))
            .add({.bytes = problems > kWidestNarrowBatch && value_bytes < sizeof(double) ? 4 * copy : 0});
      case kDiagonal:
        return vectors(2, 8, 6).add(steering).add({.bytes = 2 * copy});
      case kHessianProduct:
        return vectors(has_gemm ? 3 : 1, 20, 9, 1).add(steering, dense && !has_gemm ? 1 : 2);
      case kProjection:  // with the two rounds that its step's length usually takes
        return vectors(6, 4, 4).add(steering);
      case kSubspaceMove:
        return vectors(21, 28, 18, 2).add(steering);
      case kWholeHessian: {
        GpuWork work{.bytes = 3 * rows * by_column, .launches = columns + 6};
        work.*available(&GpuWork::tensor) = 2 * rows * matrices;
        return work;
      }
      case kSampledHessian: {
        constexpr double kBlockLaunches = 10;  // three, of which one takes as long as eight
        const double blocks = std::ceil(columns / kFactorBlock);
        return {.bytes = 2 * by_row + 3 * sample_rows() * by_column + (blocks + 4) * matrices * value_bytes,
                .tensor = 2 * sample_rows() * matrices,
                .singles = columns * matrices,
                .launches = 7 + blocks * kBlockLaunches};
      }
      case kStoredProduct:
        return vectors(0, 14, 8, 1).add({.bytes = matrices * sizeof(double)});
      case kFactorSolve:
        return {.bytes = matrices * value_bytes, .launches = 2};
      case kSoftmaxRows:
        return vectors(4, 0, 2, 1);
      case kSoftmaxBlock:
        return vectors(12, 0, 40, 1).add({.singles = 2 * rows * problems * problems});
      case kSoftmaxGram: {
        const double sample = std::max(8 * columns, rows * std::max(problems, 12.0) / columns * 2);
        return {.bytes = 4 * sample * columns * value_bytes,
                .tensor = 2 * sample * columns * columns,
                .launches = 20,
                .waits = 2};
      }
      case kScreenHighest:  // a radix select reads the scores eight times, and taking the hits twice
        return vectors(10, 0, 27, 1).add(screen_scores(problems));
      case kScreenLosses:
        return vectors(1, 0, 2, 1).add(screen_scores(problems));
      case kScoreRows:
        return vectors(0, 0, 0, 1).add(product(problems, &GpuWork::singles)).add({.bytes = 8 * rows});
      case kSortScores:  // the one thread that then finds the threshold takes as long as 40 launches
        return vectors(9, 0, 52 * problems, 1);
      case kFlagRows:
        return {.bytes = 20 * rows, .launches = 6, .waits = 2};
      case kHandOverRows: {
        constexpr double kShardValues = 1 << 21, kSetUpWaits = 100;  // most of those are allocations
        const double shards = std::ceil(values / kShardValues);
        return {.bytes = 6 * values * value_bytes,
                .launches = 10 + shards,
                .waits = kSetUpWaits + shards,
                .sent_bytes = 3 * rows * sizeof(double)};
      }
      case kLineRound:
      case kGpuOperations:
        break;
    }
    return {.launches = 3};
  }

  GpuWork work(const OperationTally& tally) const {
    GpuWork total;
    for (int operation = 0; operation < kGpuOperations; ++operation) {
      const double calls = tally.calls[operation];
      if (calls > 0) total.add(work(GpuOperation(operation), tally.problems[operation] / calls), calls);
    }
    return total;
  }

  // Sparse rows are sorted on the host's threads, and transposed on the card.
  double upload_seconds(const GpuCard& card, int threads) const {
    constexpr double kSortSeconds = 4e-9, kTransposingBytes = 150;
    if (dense) return values * value_bytes / card.uploaded_bytes;
    return values * (std::max(entry_bytes() / card.uploaded_bytes, kSortSeconds / threads) +
                     kTransposingBytes / card.bytes);
  }

 private:
  using Arithmetic = double GpuWork::*;

  // Without the savings of compact storage, which not all data allows.
  double entry_bytes() const { return value_bytes + sizeof(int); }

  // Float64 data has no cheaper arithmetic.
  Arithmetic available(Arithmetic arithmetic) const {
    return value_bytes == sizeof(double) ? &GpuWork::doubles : arithmetic;
  }

  // A query brings a weight for each column that the rows of its working set have.
  GpuWork screen_scores(double queries) const {
    constexpr double kWorkingRows = 1000;
    const double weights = std::min(columns, kWorkingRows * values / rows);
    return product(queries, &GpuWork::singles)
        .add({.bytes = 2 * columns * queries * value_bytes,
              .launches = 1,
              .sent_bytes = queries * weights * entry_bytes()});
  }

  // With X or its transpose. Only cuBLAS has tensor cores.
  GpuWork product(double problems, Arithmetic arithmetic) const {
    constexpr double kSector = 32, kLayerBytes = 512;
    const double panel_row = problems * value_bytes;
    GpuWork work{.bytes = rows * panel_row, .launches = 2};
    work.bytes += values * (dense ? value_bytes : entry_bytes() * std::ceil(panel_row / kLayerBytes));
    if (!dense) work.gathered_bytes = values * std::max(panel_row, kSector);
    if (!(dense && problems > 1) && arithmetic == &GpuWork::tensor) arithmetic = &GpuWork::singles;
    work.*available(arithmetic) = 2 * values * problems;
    return work;
  }
};

inline GpuShape shape_for_gpu(const Dataset& data) {
  return {static_cast<double>(data.rows), static_cast<double>(data.columns()),
          static_cast<double>(data.entries), data.is_dense(), static_cast<double>(data.value_bytes())};
}

}  // namespace lgpu
