// The screen of multi-label training on any GPU, against plain loops.

#include "device/gpu_module.h"
#include "label_case.h"
#include "solvers/descent/gpu_screen.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

using descent::Screen;

// Values and weights are small whole numbers, so that scores are exact and many of them tie.
struct ScreenCase {
  ScreenCase(bool dense, Precision precision, std::size_t count) {
    Table table = make_table({.rows = 331, .columns = dense ? 19U : 700U, .per_row = dense ? 0U : 12U});
    for (std::size_t j = 0; j < table.columns(); ++j) table.add(j, 1);  // longer than a segment, and all ones
    table.end_row(1);
    for (double& value : table.values) value = std::ceil(2 * value - 1);
    x = (dense ? descent::pack_dense_rows : descent::pack_sparse_rows)(table, survey(table), precision, 1);
    std::mt19937 random(1);
    for (std::size_t row = 0; row < x->rows; ++row) row_weights.push_back(static_cast<double>(random() % 4));
    weights.resize(count);
    positives.resize(count);
    for (std::size_t q = 0; q < count; ++q) {
      for (std::size_t j = q % 2; j < x->columns(); j += 1 + q % 3)
        weights[q].add(j, static_cast<double>(random() % 7) - 3);
      for (std::uint32_t row = q % 5; row < x->rows; row += 1 + q % 40) positives[q].push_back(row);
    }
  }

  double score(std::size_t row, std::size_t q) const {
    std::vector<double> dense(x->width);
    for (std::size_t e = 0; e < weights[q].size(); ++e) dense[weights[q].indices[e]] = weights[q].values[e];
    return x->dot(row, dense.data(), 1);
  }

  std::vector<std::pair<std::uint32_t, float>> highest(Range rows, std::size_t q, float floor,
                                                       std::size_t limit) const {
    std::vector<std::pair<std::uint32_t, float>> hits;
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      if (row_weights[row] > 0 && score(row, q) > floor) hits.emplace_back(row, score(row, q));
    }
    std::ranges::stable_sort(hits, std::greater(), [](auto hit) { return hit.second; });
    hits.resize(std::min(hits.size(), limit));
    std::ranges::sort(hits);
    return hits;
  }

  double loss(Range rows, std::size_t q, bool squared) const {
    double sum = 0;
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      const bool is_positive = std::ranges::binary_search(positives[q], row);
      const double shortfall = std::max(1 - (is_positive ? 1 : -1) * score(row, q), 0.0);
      sum += row_weights[row] * (is_positive ? 3 : 2) * shortfall * (squared ? shortfall : 1);
    }
    return sum;
  }

  std::unique_ptr<descent::RowMatrix> x;
  std::vector<double> row_weights;
  std::vector<SparseVector> weights;
  std::vector<std::vector<std::uint32_t>> positives;
};

TEST_CASE("screen: hits and losses are those of plain loops, in several blocks and rounds") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const bool dense = GENERATE(false, true), single = GENERATE(false, true);
  const std::size_t count = dense == single ? 1 : 43;
  const ScreenCase given(dense, single ? Precision::kSingle : Precision::kDouble, count);
  const descent::GpuScreenJob job{*given.x, {13, given.x->rows}, given.row_weights, 32, 0, 1};
  GpuUsage usage;
  const GpuGrant grant{.block_values = 1500, .usage = &usage};
  const auto screen = load_gpu_module().make_screen(job, grant);
  CHECK(usage.bytes == load_gpu_module().screen_bytes(job, grant));

  std::vector<Screen::HighestQuery> highest;
  std::vector<Screen::LossQuery> losses;
  for (std::size_t q = 0; q < count; ++q) {
    highest.push_back({&given.weights[q], static_cast<float>(q % 4) * 3 - 6, (q * q + 70) % 400 + 1});
    losses.push_back({&given.weights[q], {given.positives[q], 3, 2}});
  }
  screen->start_highest(highest);
  const auto hits = screen->finish_highest();
  screen->start_losses(single ? LossKind::kSquaredHinge : LossKind::kHinge, losses);
  const std::vector<double> sums = screen->finish_losses();
  REQUIRE((hits.size() == count && sums.size() == count));
  for (std::size_t q = 0; q < count; ++q) {
    std::vector<std::pair<std::uint32_t, float>> found;
    for (const Screen::Hit hit : hits[q]) found.emplace_back(hit.row, hit.score);
    CHECK(found == given.highest(job.rows, q, highest[q].floor, highest[q].limit));
    CHECK(sums[q] == given.loss(job.rows, q, single));
  }
}

TEST_CASE("screen: more dense rows than one call of cuBLAS takes") {
  const TestDevice device;
  if (device.missing()) return;
  constexpr std::uint32_t kRows = (1 << 19) + 3;
  Table table;
  for (std::uint32_t row = 0; row < kRows; ++row) {
    table.add(0, row < 2 || row + 2 >= kRows ? 1 : -1);
    table.end_row(1);
  }
  const auto x = descent::pack_dense_rows(table, survey(table), Precision::kSingle, 1);
  const auto screen = load_gpu_module().make_screen({*x, {0, kRows}, {}, 32, 0, 1}, {});
  const SparseVector weights{{0}, {2}};
  const Screen::LossQuery query{&weights, {}};
  screen->start_losses(LossKind::kHinge, {&query, 1});
  CHECK(screen->finish_losses() == std::vector<double>{4 * 3});
}

TEST_CASE("screen: labels are proven on a GPU, and with half of the memory that they need") {
  const TestDevice device;
  if (device.missing()) return;
  const bool dense = GENERATE(false, true);
  LabelCase given({.rows = dense ? 700U : 2100U,
                   .columns = dense ? 101U : 900U,
                   .per_row = dense ? 0U : 14U,
                   .classes = 15});
  given.options.solver = dense ? Solver::kSquaredHingeDual : Solver::kHingeDual;
  given.options.cost = dense ? 0.002 : 0.02;
  given.certify(given.train(Device::kGpu));
  CHECK((given.heard.use.device == "gpu" && given.heard.use.method == "descent"));

  given.options.gpus.memory = given.heard.use.peak_gpu_bytes / 2;
  CHECK_THROWS_WITH(given.train(Device::kGpu), Contains("--device mix"));
  given.certify(given.train(Device::kMix));
  CHECK((given.heard.use.device == "mix" && given.heard.use.peak_gpu_bytes <= given.options.gpus.memory));
  CHECK(given.heard.warnings.empty());
}

}  // namespace
}  // namespace lgpu::test
