#include "linear/method_choice.h"

#include <limits>

#include "multilabel/disjoint_labels.h"
#include "support/catch.h"
#include "support/synthetic.h"

namespace lgpu::test {
namespace {

TEST_CASE("the choice of method, as a table") {
  using enum Solver;
  constexpr MethodKind kNewton = MethodKind::kNewton, kDescent = MethodKind::kDescent;
  // Rows of unit length.
  const auto shape = [](double rows, double columns, double per_row, int threads = 2) {
    return DataShape{{rows * per_row, rows}, rows, columns, threads};
  };
  const DataShape tall = shape(1e6, 100, 100), text = shape(1e5, 1e6, 50), genes = shape(200, 2e4, 2e4);
  struct Row {
    DataShape data;
    Solver solver;
    double cost;
    MethodKind expected;
    Device device = Device::kAuto;
    Circumstances given = {};
  };
  const std::vector<Row> rows = {
      {tall, kSquaredHingeDual, 1, kNewton},
      {text, kSquaredHingeDual, 1, kDescent},
      {genes, kLogisticDual, 1, kDescent},
      {shape(1e5, 4e4, 50), kSquaredRegressionDual, 1, kNewton},
      {shape(1e5, 6e4, 50), kSquaredRegressionDual, 1, kDescent},
      {text, kSquaredHingeDual, 1, kNewton, Device::kGpu},
      {text, kSquaredHingeDual, 1, kNewton, Device::kMix},
      {text, kSquaredHingeDual, 1, kNewton, Device::kAuto, {.has_block = true}},
      {text, kLogistic, 1000, kNewton},
      {text, kSquaredRegression, 1000, kNewton},
      {text, kSquaredHinge, 1, kNewton},
      {text, kSquaredHinge, 100, kDescent},
      {text, kSquaredHinge, 100, kNewton, Device::kAuto, {.solves_again = true}},
      {shape(1e5, 1e6, 50, 16), kSquaredHinge, 100, kNewton},
      {genes, kSquaredHinge, 100, kNewton},
      {tall, kHingeDual, 1, kDescent, Device::kGpu},
      {tall, kCrammerSinger, 1, kDescent},
      {tall, kL1SquaredHinge, 1, kDescent},
      {tall, kL1Logistic, 1, kDescent},
      {tall, kAbsoluteRegressionDual, 1, kDescent, Device::kAuto, {.has_block = true}},
      {tall, kOneClass, 1, kDescent},
      {tall, kSoftmax, 1, MethodKind::kSoftmax},
      {tall, kL1Softmax, 1, MethodKind::kL1Softmax},
  };
  for (const Row& row : rows) {
    CAPTURE(&row - rows.data());
    TrainOptions options;
    options.solver = row.solver;
    options.cost = row.cost;
    options.device = row.device;
    CHECK(choose_method_kind(row.data, options, row.given) == row.expected);
  }
}

TEST_CASE("threads that descent would leave idle go to a method of whole passes") {
  const auto text = [](int threads) { return DataShape{{1e7, 1e5}, 1e5, 4e6, threads}; };
  const auto clicks = [](int threads) { return DataShape{{3e7, 3e7}, 8e5, 3e6, threads}; };
  TrainOptions options;
  options.tolerance = 0.1;
  options.solver = Solver::kSquaredHingeDual;
  CHECK(!threads_favour_newton(clicks(1), options, 1));
  CHECK(threads_favour_newton(clicks(2), options, 1));
  CHECK(!threads_favour_newton(text(2), options, 1));
  CHECK(threads_favour_newton(text(4), options, 1));
  CHECK(!threads_favour_newton(text(16), options, 10));
  options.max_iterations = 100;
  CHECK(!threads_favour_newton(text(4), options, 1));
  options.solver = Solver::kHingeDual;
  CHECK(!passes_beat_descent(text(2), options, 1, 1));
  CHECK(passes_beat_descent(text(4), options, 1, 1));
  CHECK(!passes_beat_descent({{5e7, 5e7}, 2e6, 25, 64}, options, 1, 1));  // its Hessian can be factored
  const ColumnBlock block{.columns = std::vector<ColumnBlock::Column>(20), .other_squares = 1e5};
  const DataShape with_dates{{1e7, 1e23}, 1e5, 4e5, 64};
  CHECK(passes_beat_descent(with_dates, options, 1, 1, &block));
  CHECK(!passes_beat_descent(with_dates, options, 1, 5, &block));  // its proof would take too many passes
  options.tolerance = 1e-5;
  CHECK(!passes_beat_descent(text(8), options, 1, 1));
  options.tolerance = 0.1;
  options.solver = Solver::kCrammerSinger;
  CHECK(passes_beat_descent(clicks(16), options, 1, 5));
  CHECK(!passes_beat_descent(clicks(64), options, 1, 500));  // for lack of memory
}

TEST_CASE("the survey tells how uneven the rows' norms are, at any scale") {
  const auto unevenness = [](double usual, double every_fourth) {
    Table table;
    for (int row = 0; row < 1024; ++row) {
      table.add(0, row % 4 == 0 ? every_fourth : usual);
      table.end_row(1);
    }
    return survey_shape(table, 1).expected.unevenness;
  };
  for (const double scale : {1e-140, 1.0, 1e140}) {
    CHECK(unevenness(scale, -scale) == Approx(1));
    CHECK(unevenness(scale, 3 * scale) == Approx((3 + 81) / 4.0 / (3 * 3)));
    CHECK(unevenness(0, scale) == Approx(4));
  }
  CHECK(unevenness(0, 0) == 1);
  CHECK(unevenness(1, 1e200) == 1);
}

TEST_CASE("rows of very uneven norms keep descent for more threads") {
  const auto text = [](double unevenness, int threads) {
    return DataShape{{2e6, 1e5, unevenness}, 1e5, 1e5, threads};
  };
  TrainOptions options;
  options.tolerance = 0.1;
  options.device = Device::kAuto;
  options.solver = Solver::kSquaredHingeDual;
  CHECK(threads_favour_newton(text(1, 2), options, 1));
  CHECK(!threads_favour_newton(text(60, 4), options, 1));
  CHECK(threads_favour_newton(text(60, 16), options, 1));
  CHECK(!gpu_beats_descent({{1e8, 1e6, 1000}, 1e6, 1e6, 16}, options, 1000, 1));
  options.solver = Solver::kHingeDual;
  CHECK(passes_beat_descent(text(1, 4), options, 1, 1));
  CHECK(!passes_beat_descent(text(60, 4), options, 1, 1));
}

TEST_CASE("labels that are solved side by side take no more memory for more threads") {
  TrainOptions options;
  options.device = Device::kCpu;
  const auto plan = [&](int threads, double rows, double columns) {
    return multilabel::plan_side_by_side({{1e6, rows}, rows, columns, threads}, 10'000, options);
  };
  for (const int threads : {3, 16, 32, 64, 1024}) {
    const auto [width, used] = plan(threads, 2e4, 4.5e4).value();
    CHECK(used >= std::min(threads, 64));
    CHECK(width * used <= 172);  // 3 MiB each
  }
  CHECK(plan(16, 2e4, 4.5e4).value().width == 8);
  CHECK(!plan(4, 2e4, 3e5));                     // so few threads share a pass well
  CHECK(plan(16, 3e4, 200).value().width == 4);  // as in test_label_training.py
}

TEST_CASE("working sets are for cold starts on the CPU, and rising costs for no penalty") {
  TrainOptions options;
  options.device = Device::kCpu;
  options.solver = Solver::kSquaredHinge;
  CHECK(choose_approach(options) == Approach::kWorkingSets);
  CHECK(choose_approach(options, {.solves_again = true}) == Approach::kDirect);
  CHECK(choose_approach(options, {.has_checkpoints = true}) == Approach::kDirect);
  CHECK(choose_approach(options, {.allows_working_sets = false}) == Approach::kDirect);
  options.solver = Solver::kLogistic;
  CHECK(choose_approach(options) == Approach::kDirect);
  options.cost = std::numeric_limits<double>::infinity();
  CHECK(choose_approach(options) == Approach::kRisingCosts);
}

TEST_CASE("auto takes solvers 1, 7 and 12 from descent to a GPU only for large batches") {
  const DataShape text{{1e8, 1e6}, 1e6, 1e6, 16};
  TrainOptions options;
  options.device = Device::kAuto;
  for (const Solver solver :
       {Solver::kSquaredHingeDual, Solver::kLogisticDual, Solver::kSquaredRegressionDual}) {
    options.solver = solver;
    CHECK(gpu_beats_descent(text, options, 1000, 1));
    CHECK(!gpu_beats_descent(text, options, 1, 1));
  }
  options.cost = 1e4;
  CHECK(!gpu_beats_descent(text, options, 1000, 1));
  options.cost = 1;
  options.solver = Solver::kHingeDual;
  CHECK(!gpu_beats_descent(text, options, 1000, 1));
}

}  // namespace
}  // namespace lgpu::test
