// What lies below TRON: the losses, packed data, Cholesky's factor and the CPU's executor.

#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "backend/cpu/cpu_executor.h"
#include "data/pack.h"
#include "math/cholesky.h"
#include "math/loss.h"
#include "math/triangle.h"
#include "support/catch.h"
#include "support/matrices.h"
#include "support/operation_check.h"
#include "support/synthetic.h"

namespace lgpu::test {
namespace {

constexpr Precision kPrecisions[] = {Precision::kSingle, Precision::kDouble};
constexpr LossKind kLosses[] = {LossKind::kLogistic, LossKind::kSquaredHinge, LossKind::kSquaredInsensitive};

Problem problem_with(LossKind loss) { return {loss, 2, 1.5, 0.75, 0.25}; }

template <class T>
LossTerms<T> terms_of(LossKind loss, double score, double label) {
  const auto rounded_label = static_cast<T>(label);
  return with_loss<T>(problem_with(loss), {&rounded_label, nullptr, nullptr},
                      [&](auto function) { return function(0, static_cast<T>(score)); });
}

TEMPLATE_TEST_CASE("losses agree with the standard library to a few ulps", "", float, double) {
  constexpr double kUlps = 6 * std::numeric_limits<TestType>::epsilon();
  constexpr double kLevelsOffAt = std::is_same_v<TestType, float> ? 1e-17 : 1e-129;
  const auto is_near = [](TestType found, long double exact) {
    return std::abs(found - exact) <= kUlps * std::abs(exact) + kLevelsOffAt;
  };
  for (const LossKind loss : kLosses) {
    for (const double label : {2.0, -1.5}) {
      // Odd multiples of 2^-13 miss the kinks, and their distances from them are exact in float.
      for (int step = -40'000; step <= 40'000; ++step) {
        const double score = (158 * step + 1) * 0x1p-13;
        const LossTerms<TestType> found = terms_of<TestType>(loss, score, label);
        const Terms<long double> exact = loss_at<long double>(problem_with(loss), score, label);
        if (is_near(found.value, exact.value) && is_near(found.slope, exact.slope) &&
            is_near(found.curvature, exact.curvature)) {
          continue;
        }
        CAPTURE(loss, label, score);
        FAIL("off by " << found.value / exact.value - 1 << ", " << found.slope / exact.slope - 1 << " and "
                       << found.curvature / exact.curvature - 1);
      }
    }
  }
}

TEMPLATE_TEST_CASE("the logistic loss neither overflows nor turns subnormal", "", float, double) {
  const auto wrong = terms_of<TestType>(LossKind::kLogistic, -0x1p100, 2);
  CHECK(wrong.value == 1.5 * 0x1p100);
  CHECK(wrong.slope == -1.5);
  const auto right = terms_of<TestType>(LossKind::kLogistic, 0x1p100, 2);
  for (const TestType tiny : {wrong.curvature, right.value, -right.slope, right.curvature}) {
    CHECK((tiny > 0 && tiny < 1e-17));
    CHECK(std::isnormal(tiny * tiny));
  }
}

TEMPLATE_TEST_CASE("slopes and curvatures are the losses' derivatives", "", float, double) {
  constexpr double kStep = std::is_same_v<TestType, float> ? 0x1p-6 : 0x1p-16;
  const auto check_derivative = [](double derivative, double before, double after) {
    const double rounding =
        2 * std::numeric_limits<TestType>::epsilon() * (std::abs(before) + std::abs(after));
    CHECK(std::abs(derivative - (after - before) / (2 * kStep)) <= kStep * kStep + rounding / kStep);
  };
  for (const LossKind loss : kLosses) {
    for (const double label : {2.0, -1.5}) {
      for (int eighths = -63; eighths <= 63; eighths += 2) {  // between the kinks
        const double score = eighths / 8.0;
        CAPTURE(loss, label, score);
        const auto before = terms_of<TestType>(loss, score - kStep, label);
        const auto at = terms_of<TestType>(loss, score, label);
        const auto after = terms_of<TestType>(loss, score + kStep, label);
        check_derivative(at.slope, before.value, after.value);
        check_derivative(at.curvature, before.slope, after.slope);
      }
    }
  }
}

// Many columns with few entries. Unused ones lie between them.
struct WideShape {
  std::size_t rows = 0;
  std::size_t twice = 0;  // columns in two rows
  std::size_t once = 0;   // columns in one row
  bool all_ones = false;
  std::size_t empty_rows = 0;  // the first ones
};

Table wide_table(const WideShape& shape) {
  std::mt19937 random(2);
  std::normal_distribution<double> normal;
  const std::size_t used_rows = shape.rows - shape.empty_rows;
  std::vector<std::vector<std::size_t>> rows(shape.rows);
  const std::size_t used = shape.twice + shape.once;
  for (std::size_t j = 0; j < used; ++j) {
    const std::size_t row = random() % used_rows;
    rows[shape.empty_rows + row].push_back(j + j / 2);
    if (j * shape.once / used != (j + 1) * shape.once / used) continue;
    rows[shape.empty_rows + (row + 1 + random() % (used_rows - 1)) % used_rows].push_back(j + j / 2);
  }
  Table table;
  for (const std::vector<std::size_t>& row : rows) {
    for (const std::size_t column : row) table.add(column, shape.all_ones ? 1 : normal(random));
    table.end_row(0);
  }
  table.column_count += 3;
  return table;
}

// Counts how often each row is released, and notices a scan after that.
struct WatchedRows final : RowSource {
  const Table& table;
  std::vector<int> releases;
  mutable std::atomic<bool> scanned_late = false;

  explicit WatchedRows(const Table& watched) : table(watched), releases(watched.rows()) {}
  std::size_t rows() const override { return table.rows(); }
  std::size_t columns() const override { return table.columns(); }
  void scan(Range range, Visitor visit) const override {
    for (std::size_t row = range.first; row < range.last; ++row) {
      if (releases[row] != 0) scanned_late = true;
    }
    table.scan(range, visit);
  }
  void release(Range range) override {
    for (std::size_t row = range.first; row < range.last; ++row) ++releases[row];
  }
};

double squared_norm(const std::vector<double>& vector) {
  return std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0);
}

void check_layout(const Table& table, const Dataset& data, const std::vector<Entry>& entries) {
  std::size_t next_row = 0;
  for (const Shard& shard : data.shards) {
    REQUIRE(shard.rows.first == next_row);
    REQUIRE((data.is_dense() || shard.rows.size() <= Shard::kMaxSparseRows));
    next_row = shard.rows.last;
  }
  REQUIRE(next_row == table.rows());
  REQUIRE(data.rows == table.rows());
  REQUIRE(std::all_of(entries.begin(), entries.end(),
                      [&](const Entry& e) { return e.row < data.rows && e.column < data.columns(); }));
  CHECK(data.entries == entries.size());
  CHECK(data.sum_of_squares == Approx(squared_norm(table.values)).epsilon(1e-10));
}

// Weights lie as in a model with two outputs, of which the other is all zeros.
constexpr std::size_t kOutputs = 2;

void check_scores(const Table& table, const std::vector<double>& weights, const std::vector<double>& scores,
                  double tolerance) {
  for (std::size_t row = 0; row < table.rows(); ++row) {
    double score = 0, magnitude = 0;
    for (auto e = table.starts[row]; e < table.starts[row + 1]; ++e) {
      score += table.values[e] * weights[table.indices[e] * kOutputs];
      magnitude += std::abs(table.values[e]);
    }
    if (std::abs(scores[row] - score) <= tolerance * magnitude) continue;
    FAIL("row " << row << " scores " << scores[row] << ", not " << score);
  }
}

void check_weights(const Table& table, const Dataset& data, const std::vector<Entry>& entries, int threads) {
  const ColumnMap& map = data.map;
  std::mt19937 random(3);
  std::vector<double> weights(table.columns() * kOutputs);
  for (std::size_t j = 0; j < table.columns(); ++j)
    weights[j * kOutputs] = static_cast<double>(random()) * 0x1p-31 - 1;
  std::vector<double> packed(data.columns(), 9);
  map.pack_weights(weights.data(), kOutputs, packed.data());
  std::vector<double> scores(data.rows);
  for (const Entry& e : entries) scores[e.row] += e.value * packed[e.column];
  const double tolerance = data.precision == Precision::kSingle ? 0x1p-23 : 1e-14;
  check_scores(table, weights, scores, tolerance);

  // Merged columns come back with other weights, but with the same scores and the packed penalty.
  std::vector<double> unpacked(weights.size());
  map.unpack_weights(packed.data(), unpacked.data(), kOutputs, threads);
  check_scores(table, unpacked, scores, tolerance);
  CHECK(squared_norm(unpacked) == Approx(squared_norm(packed)).epsilon(1e-10));
  CHECK(std::all_of(table.indices.begin(), table.indices.end(), [&](std::size_t j) {
    return map.packed_column(j) >= map.first_merged || unpacked[j * kOutputs] == weights[j * kOutputs];
  }));
  std::vector<double> again(packed.size());
  map.pack_weights(unpacked.data(), kOutputs, again.data());
  CHECK(std::equal(again.begin(), again.end(), packed.begin(),
                   [](double a, double b) { return std::abs(a - b) <= 1e-13 * std::abs(b); }));
}

// Packs `table` in every way that pack() might be asked to. Returns the last result, which is one thread's.
Dataset check_packing(const Table& table) {
  Dataset data;
  for (const Precision precision : kPrecisions) {
    for (const int threads : {7, 3, 1}) {
      CAPTURE(table.rows(), table.columns(), precision, threads);
      WatchedRows rows(table);
      data = pack(rows, survey(rows), precision, threads);
      CHECK(!rows.scanned_late);
      CHECK((rows.releases == std::vector(table.rows(), 1)));
      REQUIRE(data.precision == precision);
      const std::vector<Entry> entries = entries_of(data);
      check_layout(table, data, entries);
      check_weights(table, data, entries, threads);
    }
  }
  return data;
}

bool merges(const Dataset& data) { return data.map.first_merged < data.columns(); }

TEST_CASE("packing: dense rows") {
  const Shape shape = GENERATE(Shape{.rows = 1, .columns = 1}, Shape{.rows = 5, .columns = 8},
                               Shape{.rows = 597, .columns = 43}, Shape{.rows = 50, .columns = 131},
                               Shape{.rows = 70'001, .columns = 2},
                               Shape{.rows = 3000, .columns = 9, .per_row = 40});  // with gaps and empty rows
  CHECK(check_packing(make_table(shape)).is_dense());
}

TEST_CASE("packing: other threads pack while the caller does something else") {
  Table table = make_table({.rows = 3000, .columns = 9});
  const int threads = GENERATE(1, 2, 7);
  const auto packing = begin_dense(table, survey(table), {Precision::kDouble, threads, 100});
  std::vector<std::thread::id> workers;
  packing->pack_during([&] { workers.push_back(std::this_thread::get_id()); });
  CHECK(workers == std::vector{std::this_thread::get_id()});
  CHECK_THROWS_WITH(packing->pack_during([] { throw std::runtime_error("no driver"); }), "no driver");
  const Dataset data = std::move(*packing).finish();
  check_layout(table, data, entries_of(data));
}

TEST_CASE("packing: sparse rows with only hot columns") {
  const bool all_ones = GENERATE(false, true);
  const std::size_t rows = GENERATE(3, 2000);
  const Table table = make_table({.rows = rows, .columns = 3000, .per_row = 12, .all_ones = all_ones});
  const Dataset data = check_packing(table);
  REQUIRE(!data.is_dense());
  CHECK(data.cold_tiles() == 0);
  CHECK(data.columns() < table.columns());
  if (!merges(data)) CHECK((data.shards[0].hot.values == nullptr) == all_ones);
}

TEST_CASE("packing: no entries at all") {
  Table table;
  table.column_count = GENERATE(0, 5);
  for (int row = 0; row < 9; ++row) table.end_row(0);
  CHECK(check_packing(table).entries == 0);
}

TEST_CASE("packing: cold tiles") {
  constexpr std::size_t kHot = HotEntries::kMaxColumns;
  constexpr std::size_t kTile = ColdEntries::kTileColumns;
  const std::size_t cold = GENERATE_COPY(as<std::size_t>(), 0, 1, kTile, 2 * kTile + 1);
  const bool all_ones = cold == kTile;
  const Dataset data = check_packing(wide_table({.rows = 500, .twice = kHot + cold, .all_ones = all_ones}));
  CHECK(data.cold_tiles() == divide_up(cold, kTile));
  if (cold >= kTile) CHECK((data.shards[0].cold.values == nullptr) == all_ones);
}

TEST_CASE("packing: merged columns") {
  const WideShape shape = GENERATE(WideShape{.rows = 2, .once = 9}, WideShape{300, 50, 600, false, 20},
                                   WideShape{300, 50, 600, true, 20},
                                   WideShape{2000, 65'000, 30'000});  // some rows' are hot, and some cold
  Table table = wide_table(shape);
  table.column_count += 100;
  const Dataset data = check_packing(table);
  CHECK(merges(data));
  CHECK(data.columns() == shape.twice + shape.rows);
}

TEST_CASE("packing: merged columns that hold only zeros") {
  Table table = wide_table({.rows = 30, .once = 200});
  std::fill_n(table.values.begin(), table.starts[5], 0);
  CHECK(merges(check_packing(table)));
}

TEST_CASE("packing: more rows than a sparse shard can number") {
  // Empty rows are so little work that the first shard would like to take more than it can.
  const Dataset data = check_packing(wide_table({.rows = 122'000, .twice = 90'000, .empty_rows = 65'500}));
  CHECK(data.cold_tiles() > 1);
  CHECK(data.shards[0].rows.size() == Shard::kMaxSparseRows);
}

TEST_CASE("packing: a column in more rows than are counted") {
  // 2 * 65536 would wrap to 0, which stands for an unused column.
  const Table table = make_table({.rows = 131'072, .columns = 50, .per_row = 2, .bias = 1});
  const Dataset data = check_packing(table);
  REQUIRE(!data.is_dense());
  CHECK(data.map.packed_column(50) == 0);
}

TEST_CASE("Cholesky's factor gives the matrix back") {
  const std::size_t size = GENERATE(1, 7, 8, 9, 24, 25, 53, 131, 203);
  const std::size_t least = round_up(size, Dataset::kStrideUnit);
  const std::size_t stride = std::array{least, least + Dataset::kStrideUnit, cpu::kPacked}[GENERATE(0, 1, 2)];
  CAPTURE(size, stride);
  const auto start = [&](std::size_t row) { return cpu::row_start(row, stride); };
  const Table x = make_table({.rows = size / 2 + 3, .columns = size, .spread = 30});
  std::vector<double> matrix(start(size));
  for (std::size_t i = 0; i < size; ++i) {
    REQUIRE(start(i) + i < start(i + 1));
    for (std::size_t j = 0; j <= i; ++j) {
      double& element = matrix[start(i) + j] = i == j ? 1 : 0;
      for (std::size_t row = 0; row < x.rows(); ++row)
        element += x.values[row * size + i] * x.values[row * size + j];
    }
  }
  std::vector<double> lower = matrix;
  const double least_share = cpu::factor_cholesky(lower.data(), size, stride, GENERATE(1, 3));

  double expected_share = 1;
  for (std::size_t i = 0; i < size; ++i) {
    const double* row = &lower[start(i)];
    for (std::size_t j = 0; j <= i; ++j) {
      const double product = std::inner_product(row, row + j + 1, &lower[start(j)], 0.0);
      const double scale = std::sqrt(matrix[start(i) + i] * matrix[start(j) + j]);
      if (std::abs(product - matrix[start(i) + j]) <= 1e-14 * scale) continue;
      FAIL("element " << i << ", " << j << " is " << product << ", not " << matrix[start(i) + j]);
    }
    expected_share = std::min(expected_share, row[i] * row[i] / matrix[start(i) + i]);
  }
  CHECK(least_share == Approx(expected_share));
}

TEST_CASE("Cholesky raises a pivot that rounding has taken away") {
  std::vector<double> matrix(2 * Dataset::kStrideUnit, 0x1p60 + 1);
  CHECK(cpu::factor_cholesky(matrix.data(), 2, Dataset::kStrideUnit) < 1e-15);
  CHECK(matrix[Dataset::kStrideUnit + 1] == 1);
}

enum class Hessian { kNone, kSampled, kWhole };

// In place of a first loss: all problems are the same, and most rows have no slope or curvature in it.
constexpr int kFewRowsCount = -1;

template <class T>
Hessian check_with_all_kernels(const Dataset& data, std::size_t width, int threads, int first_loss) {
  Hessian hessian = Hessian::kNone;
  for (const cpu::Kernels<T>& kernels : cpu::supported_kernels<T>()) {
    OperationCheck<CpuExecutor<T>> check(data, width, threads, std::max(first_loss, 0), kernels);
    if (first_loss == kFewRowsCount)
      check.pose({.loss = LossKind::kSquaredInsensitive, .insensitivity = 1.9});
    const std::size_t sample = cpu::hessian_rows(check.job());
    if (sample > 0) hessian = sample < data.rows ? Hessian::kSampled : Hessian::kWhole;
    CAPTURE(kernels.instruction_set, hessian);
    check.run(hessian == Hessian::kSampled ? Diagonal::kSampled : Diagonal::kCurrentOrOld);
  }
  return hessian;
}

Hessian check_cpu(const Dataset& data, std::size_t width, int threads, int first_loss) {
  CAPTURE(data.rows, data.columns(), data.is_dense(), data.precision, width, threads, first_loss);
  return data.precision == Precision::kSingle
             ? check_with_all_kernels<float>(data, width, threads, first_loss)
             : check_with_all_kernels<double>(data, width, threads, first_loss);
}

constexpr int kThreads = 3;

// Also checks that the shapes lead to every kind of Hessian.
void check_shapes(bool dense, std::initializer_list<MatrixShape> shapes) {
  std::set<Hessian> seen;
  for (const MatrixShape& shape : shapes) {
    for (const Precision precision : kPrecisions) {
      const Dataset data = random_dataset(shape, dense, precision, kThreads);
      for (int loss = 0; loss < 3; ++loss) seen.insert(check_cpu(data, 1, loss == 0 ? 1 : kThreads, loss));
      for (const std::size_t width : {2, 5, 11}) seen.insert(check_cpu(data, width, kThreads, 1));
      for (const std::size_t width : {1, 3}) check_cpu(data, width, kThreads, kFewRowsCount);
    }
  }
  CHECK(seen.size() == 3);
}

TEST_CASE("CPU executor: dense rows, short and long") {
  check_shapes(true, {{1501, 5, 1}, {597, 13, 0.9}, {301, 37, 0.9}, {83, 139, 0.9}});
}

TEST_CASE("CPU executor: hot columns, with and without values") {
  const bool all_ones = GENERATE(false, true);
  check_shapes(false, {{597, 3, 1, all_ones},
                       {597, 8, 0.7, all_ones},
                       {597, 43, 0.4, all_ones},
                       {401, 2500, 0.004, all_ones}});
}

void check_cold(const WideShape& shape, Precision precision, std::initializer_list<std::size_t> widths) {
  Table table = wide_table(shape);
  const Dataset data = pack_as(table, false, precision, kThreads);
  REQUIRE(data.cold_tiles() > 1);
  for (const std::size_t width : widths) check_cpu(data, width, kThreads, 1);
}

TEST_CASE("CPU executor: cold and merged columns") {
  const WideShape shape{.rows = 450, .twice = 82'000, .once = 900, .empty_rows = 3};
  check_cold(shape, Precision::kSingle, {11});
  check_cold(shape, Precision::kDouble, {2});
}

TEST_CASE("CPU executor: cold columns without values") {
  const WideShape shape{.rows = 450, .twice = 82'500, .all_ones = true};
  check_cold(shape, Precision::kSingle, {1});
  check_cold(shape, Precision::kDouble, {5});
}

TEST_CASE("CPU executor: more shards than threads") {
  check_cpu(random_dataset({70'001, 2500, 0.0005}, false, Precision::kSingle), 1, 1, 1);
  for (const bool dense : {true, false}) {
    const Dataset data = random_dataset({597, 19, 0.5}, dense, Precision::kDouble, 7);
    for (const std::size_t width : {1, 5}) check_cpu(data, width, kThreads, 1);
  }
}

TEST_CASE("CPU executor: empty and thin shapes") {
  const MatrixShape shape = GENERATE(MatrixShape{1, 1, 1}, MatrixShape{1, 37, 1}, MatrixShape{4, 1, 1},
                                     MatrixShape{9, 0, 1}, MatrixShape{9, 5, 0});
  for (const bool dense : {true, false}) {
    for (const Precision precision : kPrecisions) {
      const Dataset data = random_dataset(shape, dense, precision, kThreads);
      for (const std::size_t width : {1, 5}) check_cpu(data, width, kThreads, 0);
    }
  }
}

}  // namespace
}  // namespace lgpu::test
