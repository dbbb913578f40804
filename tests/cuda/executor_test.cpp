// The executor, operation by operation, against plain loops that share no code with it.

#include <cmath>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "backend/split_executor.h"
#include "cuda/linear/cuda_executor.h"
#include "executor_check.h"
#include "support/catch.h"
#include "support/matrices.h"
#include "support/operation_check.h"
#include "support/synthetic.h"
#include "test_device.h"

namespace lgpu::test {

using gpu::CudaExecutor;

void check_executor(const Dataset& data, std::size_t width, gpu::Granularity granularity, int first_loss) {
  CAPTURE(data.rows, data.columns(), data.is_dense(), data.precision, width, first_loss, granularity.factors);
  const Diagonal diagonal = granularity.factors           ? Diagonal::kCurrent
                            : granularity.sample_rows > 0 ? Diagonal::kSampled
                                                          : Diagonal::kCurrentOrOld;
  if (data.precision == Precision::kSingle) {
    OperationCheck<CudaExecutor<float>>(data, width, 2, first_loss, GpuGrant{}, granularity).run(diagonal);
  } else {
    OperationCheck<CudaExecutor<double>>(data, width, 2, first_loss, GpuGrant{}, granularity).run(diagonal);
  }
}

namespace {

constexpr Precision kPrecisions[] = {Precision::kSingle, Precision::kDouble};

void check_whole(const Dataset& data, std::size_t width, int first_loss = 0) {
  gpu::Granularity granularity = gpu::choose_granularity({.data = &data, .labels = {}, .width = width}, {});
  do {
    check_executor(data, width, granularity, first_loss);
  } while (std::exchange(granularity.factors, false) || std::exchange(granularity.sample_rows, 0) > 0);
}

TEST_CASE("executor: every loss, alone and in a batch") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const bool dense = GENERATE(true, false);
  for (const Precision precision : kPrecisions) {
    const Dataset data = random_dataset({597, 21, 0.4}, dense, precision);
    for (int loss = 0; loss < 3; ++loss) check_whole(data, 1, loss);
    check_whole(data, 5);
  }
}

TEST_CASE("executor: hot and cold columns, with and without values") {
  const TestDevice device;
  if (device.missing()) return;
  const bool all_ones = GENERATE(true, false);
  const Dataset data = random_dataset({120, 90'000, 0.03, all_ones}, false,
                                      all_ones ? Precision::kSingle : Precision::kDouble, 2);
  REQUIRE(data.cold_tiles() > 0);
  check_whole(data, 2);
}

TEST_CASE("executor: several blocks, and scratch for only a few rows") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const bool dense = GENERATE(true, false);
  for (const Precision precision : kPrecisions) {
    const Dataset data = random_dataset({2501, 19, 0.5}, dense, precision, 7);
    const std::size_t block_values = data.entries / 2;
    REQUIRE(gpu::BlockLayout({.data = &data, .labels = {}}, {block_values, 250}).blocks.size() >= 3);
    for (const std::size_t width : {1, 3}) {
      for (const bool factors : {false, true}) check_executor(data, width, {block_values, 250, factors});
    }
    check_executor(data, 3, {.block_values = block_values, .scratch_values = 2000, .sample_rows = 300});
  }
}

// With whole row weights that add up to the sample's size, the sample is X itself.
TEST_CASE("executor: the sampled preconditioner inverts its matrix, at sizes around a block's") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const std::size_t columns = GENERATE(1, 63, 64, 65, 150);
  const Dataset data = random_dataset({200, columns, 0.5}, GENERATE(true, false), Precision::kDouble, 3);
  std::vector<double> labels(data.rows, 1), weights(data.rows);
  std::size_t sample = 0;
  for (std::size_t i = 0; i < data.rows; ++i) weights[i] = static_cast<double>(i % 3), sample += i % 3;
  const Job job{.data = &data, .labels = labels, .width = 3, .row_weights = weights};
  const std::size_t stride = job.vector_stride();
  CudaExecutor<double> executor(
      job, {}, {.block_values = 1, .scratch_values = (columns + 72) * (columns + 8), .sample_rows = sample});
  std::vector<ProblemState> host(job.width);
  std::vector<double> b(job.width * stride), x(b.size());
  for (std::size_t slot = 0; slot < job.width; ++slot) {
    const double cost = 1 + static_cast<double>(slot);  // and the curvature is twice that
    host[slot].problem = {.loss = LossKind::kSquaredHinge, .positive_cost = cost, .negative_cost = cost};
    host[slot].phases = kEvaluating | kAccepting | kStepping | kSolving;
    for (std::size_t j = 0; j < data.columns(); ++j)
      b[slot * stride + j] = std::sin(static_cast<double>(j + slot));
  }
  const auto states = executor.allocate<ProblemState>(job.width);
  const auto in = executor.allocate<double>(b.size()), out = executor.allocate<double>(b.size());
  executor.upload(states.data(), host.data(), job.width);
  executor.upload(in.data(), b.data(), b.size());
  executor.evaluate(states.data(), in.data(), true, out.data());
  executor.look_ahead(states.data());
  executor.accept(states.data());
  CHECK(executor.prepare_curvature(states.data(), out.data()));
  CHECK(!executor.prepare_curvature(states.data(), out.data()));
  executor.solve(states.data(), in.data(), out.data());
  download(executor, x.data(), out.data(), x.size());

  const std::vector<Entry> entries = entries_of(data);
  for (std::size_t slot = 0; slot < job.width; ++slot) {
    const double* solution = &x[slot * stride];
    std::vector<double> scores(data.rows), product(solution, solution + stride);
    for (const Entry& e : entries) scores[e.row] += e.value * solution[e.column];
    for (const Entry& e : entries) {
      product[e.column] += 2 * host[slot].problem.positive_cost * weights[e.row] * e.value *
                           (scores[e.row] + 0.03 * e.value * solution[e.column]);
    }
    for (std::size_t j = 0; j < stride; ++j) CHECK(product[j] == Approx(b[slot * stride + j]).margin(1e-10));
  }
}

TEST_CASE("executor: long vectors and wide batches") {
  const TestDevice device;
  if (device.missing()) return;
  // More rows than lanes, and than one call of cuBLAS takes.
  check_executor(random_dataset({530'001, 2, 0.9}, true, Precision::kDouble), 2, {1 << 23, 1 << 22});
  check_whole(random_dataset({50, 7, 0.5}, false, Precision::kDouble), 300);
}

TEST_CASE("executor: dense gradients of narrow batches, and of one that is just too wide") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const Dataset data = random_dataset({gpu::kGroupRows + 91, 37, 0.5}, true, Precision::kSingle);
  const std::size_t width = GENERATE(std::size_t{4}, kWidestNarrowBatch - 1, kWidestNarrowBatch + 1);
  check_executor(data, width, {1 << 22, 1 << 22});
}

TEST_CASE("executor: dense rows for teams of every size, and too long for any") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const std::size_t columns = GENERATE(16, 17, 130, 512, 513, 2100, 4096, 8192, 8193);
  for (const Precision precision : kPrecisions) {
    const Dataset data = random_dataset({columns < 1000 ? 203U : 37U, columns, 0.5}, true, precision);
    check_executor(data, 1, {1 << 22, 1 << 22});
    if (columns == 130 || columns == 8193) check_executor(data, 2, {1 << 22, 1 << 22});
  }
}

TEST_CASE("executor: sparse rows and columns of every length around a segment's") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  constexpr std::size_t kSegment = gpu::kSegmentEntries, kSize = 3 * kSegment + 40;
  // Row i has its first lengths[i] columns, so the columns' lengths vary as much.
  const std::vector<std::size_t> lengths = {kSegment, kSegment + 1,    kSegment - 1, 0, 2 * kSegment, kSize,
                                            1,        2 * kSegment + 1};
  std::mt19937 random(5);
  Table rows;
  for (std::size_t i = 0; i < kSize; ++i) {
    for (std::size_t j = 0; j < (i < lengths.size() ? lengths[i] : (kSize - i) / 40); ++j)
      rows.add(j, std::normal_distribution<double>()(random));
    rows.end_row(0);
  }
  const std::size_t width = GENERATE(1, 2, 5, 17);
  for (const Precision precision : kPrecisions)
    check_executor(pack_as(rows, false, precision, 1), width, {1 << 22, 1 << 22});
  // More packs than a warp has lanes.
  if (width == 1) check_executor(pack_as(rows, false, Precision::kDouble, 1), 67, {1 << 22, 1 << 22});
}

TEST_CASE("executor: cuSPARSE for one problem, and for everything") {
  const TestDevice device;
  if (device.missing()) return;
  const MatrixShape shape = GENERATE(MatrixShape{203, 37, 0.3}, MatrixShape{130, 33, 0.001});
  for (const Precision precision : kPrecisions) {
    const Dataset data = random_dataset(shape, false, precision, 3);
    gpu::Granularity granularity{.block_values = 1, .scratch_values = 1, .sparse = gpu::SparseKernels::kBoth};
    check_executor(data, 1, granularity);
    granularity.sparse = gpu::SparseKernels::kLibrary;
    for (const std::size_t width : {1, 5}) check_executor(data, width, granularity);
  }
}

TEST_CASE("executor: shards of ones beside others, and too many rows for 16 bits") {
  const TestDevice device;
  if (device.missing()) return;
  const std::size_t count = GENERATE(400, 65'537);
  Table rows;
  for (std::size_t i = 0; i < count; ++i) {
    if (i < 300 || i + 100 >= count) rows.add(i % 40, i < 300 ? 1 : 0.5), rows.add(40 + i % 3, 1);
    rows.end_row(0);
  }
  const Dataset data = pack_as(rows, false, Precision::kSingle, 4);
  check_executor(data, 1, {.block_values = 1 << 20, .scratch_values = 1});
  if (count > 400) return;
  REQUIRE((data.shards.front().hot.values == nullptr && data.shards.back().hot.values != nullptr));
  for (const gpu::SparseKernels kernels : {gpu::SparseKernels::kOurs, gpu::SparseKernels::kLibrary})
    check_executor(data, 2, {.block_values = 1, .scratch_values = 1, .sparse = kernels});
}

TEST_CASE("executor: empty and thin shapes") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const MatrixShape shape = GENERATE(MatrixShape{1, 1, 1}, MatrixShape{1, 37, 1}, MatrixShape{37, 1, 1},
                                     MatrixShape{9, 0, 1}, MatrixShape{9, 5, 0}, MatrixShape{60, 3, 0.02});
  for (const bool dense : {true, false}) {
    for (const Precision precision : kPrecisions) {
      // With a block for each shard, the last shape has blocks without entries between others.
      const Dataset data = random_dataset(shape, dense, precision, 6);
      for (const std::size_t width : {1, 2})
        check_executor(data, width, {1, 1 << 10, width == 2 && data.columns() > 0});
    }
  }
}

TEST_CASE("executor: the CPU and GPUs together") {
  const TestDevice device;
  if (device.missing()) return;
  const bool dense = GENERATE(true, false);
  const std::size_t columns = GENERATE(9, 150);
  const Split split = GENERATE(Split{{0, 2, 3, 5}, {{1, 4}}}, Split{{1, 4}, {{0, 2, 3, 5}}},
                               Split{{0, 3}, {{1, 4}, {2, 5}}}, Split{{}, {{0, 2, 4}, {1, 3, 5}}});
  CAPTURE(dense, columns, split.local.size());
  const auto make_remote = [](std::size_t, const Job& part, bool may_factor) {
    const GpuGrant grant{.resident = false, .may_factor = may_factor};
    return gpu::make_cuda_remote(part, grant, gpu::choose_granularity(part, grant));
  };
  const Dataset data = random_dataset({597, columns, 0.3}, dense, Precision::kSingle, 6);
  REQUIRE(data.shards.size() == 6);
  for (const std::size_t width : {1, 5})
    OperationCheck<SplitExecutor<float>>(data, width, 2, 0, split, MakeRemote(make_remote))
        .run(Diagonal::kSplit);
}

// TRON allows the gradient two roundings, and X has had one. Equal terms are the worst case: their errors all
// have one sign.
TEST_CASE("executor: the gradient in float is rounded only once") {
  const TestDevice device;
  if (device.missing()) return;
  constexpr std::size_t kRows = 200'000;
  constexpr std::size_t kColumns = 8;
  const auto value = [](std::size_t column) { return 0.1F + 0.37F * static_cast<float>(column); };
  Table rows;
  rows.column_count = kColumns;
  for (std::size_t i = 0; i < kRows; ++i) {
    for (std::size_t j = 0; j < kColumns; ++j) rows.add(j, value(j));
    rows.end_row(0);
  }
  const Dataset data = pack_as(rows, GENERATE(true, false), Precision::kSingle, 4);
  const std::vector<double> labels(kRows);
  const Job job{.data = &data, .labels = labels, .width = GENERATE(1U, 3U)};
  CudaExecutor<float> executor(job, {}, {data.entries / 2, 1 << 20});
  std::vector<ProblemState> host(job.width);
  for (std::size_t slot = 0; slot < job.width; ++slot) {
    // The slope at 0 is -2 times the cost.
    host[slot].problem = {.loss = LossKind::kSquaredHinge, .positive_cost = value(slot)};
    host[slot].phases = kEvaluating;
  }
  std::vector<float> gradient(job.width * job.vector_stride());
  const auto states = executor.allocate<ProblemState>(job.width);
  const auto in = executor.allocate<float>(gradient.size());
  const auto out = executor.allocate<float>(gradient.size());
  executor.upload(states.data(), host.data(), job.width);
  executor.evaluate(states.data(), in.data(), false, out.data());
  download(executor, gradient.data(), out.data(), gradient.size());
  for (std::size_t slot = 0; slot < job.width; ++slot) {
    for (std::size_t j = 0; j < kColumns; ++j) {
      const double exact = -2.0 * value(slot) * value(j) * kRows;
      const float found = gradient[slot * job.vector_stride() + data.map.packed_column(j)];
      CHECK(std::fabs(found / exact - 1) <= 0x1p-24);
    }
  }
}

TEST_CASE("executor: copies longer than the pinned memory arrive whole") {
  const TestDevice device;
  if (device.missing()) return;
  const Dataset data = random_dataset({3, 3, 1}, true, Precision::kDouble);
  const std::vector<double> labels(data.rows);
  CudaExecutor<double> executor({.data = &data, .labels = labels}, {});
  std::vector<double> host(100'003);
  std::iota(host.begin(), host.end(), 1);
  const std::vector<double> expected = host;
  const auto array = executor.allocate<double>(host.size());
  executor.upload(array.data(), host.data(), host.size());
  std::fill(host.begin(), host.end(), 0);
  download(executor, host.data(), array.data(), host.size());
  CHECK((host == expected));
}

}  // namespace
}  // namespace lgpu::test
