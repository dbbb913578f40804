#include "data/heavy_columns.h"

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "linear/train.h"
#include "support/catch.h"
#include "support/objective.h"
#include "support/reference.h"
#include "support/synthetic.h"

namespace lgpu::test {
namespace {

constexpr std::size_t kStart = 40, kEnd = 41, kBias = 90;

// Flags on both sides of a start and an end in seconds since `epoch`, and a bias. The duration matters most.
Table events(double epoch, int classes = 2) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  Table table;
  for (int row = 0; row < 1500; ++row) {
    const std::size_t low = random() % kStart, high = kEnd + 1 + random() % (kBias - kEnd - 2);
    const auto start = static_cast<double>(random() % 30'000'000),
               duration = static_cast<double>(random() % 7200);
    table.add(low, 1);
    table.add(kStart, epoch + start);
    table.add(kEnd, epoch + start + duration);
    table.add(high, 1);
    table.add(kBias, 1);
    const double score =
        duration / 1000 - 3.6 + std::sin(static_cast<double>(low * high)) + normal(random) / 2;
    table.end_row(classes == 0 ? score : score < 0 ? 1 : classes > 2 && score > 2 ? 3 : 2);
  }
  return table;
}

TEST_CASE("rotated heavy columns are about orthogonal, and keep the scores and the penalty") {
  const Bias bias = GENERATE(Bias::kPenalised, Bias::kFree);
  Table table = events(1.7e12);
  const Rotation rotation = find_rotation(table, {0, table.rows()}, bias);
  REQUIRE(rotation.columns == std::vector<std::uint32_t>{kStart, kEnd, kBias});

  std::vector<double> w(table.columns(), 0.5);
  w[kStart] = -0x1p-10;
  w[kEnd] = 0x1p-10;
  std::vector<double> rotated = w;
  rotation.rotate_weights(rotated.data(), 1);
  std::size_t row = 0;
  double products[3][3] = {};
  RotatedRows(table, rotation).scan({0, table.rows()}, [&](const RowBlock& block) {
    for (std::size_t i = 0; i < block.rows; ++i, ++row) {
      const double* x = &table.values[5 * row];
      const double* z = block.values + block.starts[i];
      double score = 0;
      for (auto e = block.starts[i]; e < block.starts[i + 1]; ++e)
        score += block.values[e] * rotated[block.columns[e]];
      REQUIRE(score == Approx(1.5 + (x[2] - x[1]) / 1024).margin(1e-6));
      const double heavy[] = {z[1], z[2], z[4]};
      for (int a = 0; a < 9; ++a) products[a / 3][a % 3] += heavy[a / 3] * heavy[a % 3];
    }
  });
  CHECK(row == table.rows());
  for (const auto& [a, b] : {std::pair(0, 1), std::pair(0, 2), std::pair(1, 2)})
    CHECK(std::abs(products[a][b]) < 0.1 * std::sqrt(products[a][a] * products[b][b]));
  const auto penalty = [&](const std::vector<double>& v) {
    return v[kStart] * v[kStart] + v[kEnd] * v[kEnd] + (bias == Bias::kFree ? 0 : v[kBias] * v[kBias]);
  };
  CHECK(penalty(rotated) == Approx(penalty(w)).epsilon(1e-12));
  rotation.restore_weights(rotated.data(), 1);
  for (const std::size_t j : rotation.columns) CHECK(rotated[j] == Approx(w[j]).epsilon(1e-6));
}

TEST_CASE("a rotated value is accurate however much cancels") {
  const Rotation rotation{{0, 1, 2}, {0.1, 0.1, -0.1, 0, 1, 0, 0, 0, 1}};
  const double x[] = {1.7e15, 3, 1.7e15 + 1};
  double z[3];
  rotation.rotate_values(x, z);
  CHECK(z[0] == Approx(0.2).epsilon(1e-15));
}

TEST_CASE("scaled data has no heavy columns, nor has data whose columns are all large") {
  Table table = make_table({.columns = 200, .bias = 1});
  CHECK(find_rotation(table, {0, table.rows()}, Bias::kPenalised).size() == 0);
  CHECK(find_rotation(table, {0, table.rows()}, Bias::kFree).columns == std::vector<std::uint32_t>{200});
  for (double& value : table.values) value *= 255;
  CHECK(find_rotation(table, {0, table.rows()}, Bias::kPenalised).size() == 0);
}

TEST_CASE("with a free bias, the optimum does not depend on where the time begins") {
  using enum Solver;
  const Solver solver = GENERATE(kLogistic, kSquaredHinge, kSquaredRegression, kL1Logistic, kL1SquaredHinge);
  CAPTURE(solver);
  TrainOptions options = options_for(solver);
  options.bias = 1;
  options.regularize_bias = false;
  std::vector<Convergence> ends;
  for (const double epoch : {-1.5e7, 1.7e9, 1.7e12}) {
    Table table = events(epoch, is_regression(solver) ? 0 : 2);
    Transcript transcript;
    const TrainedModel model = train(table, table.labels, options, transcript);
    const Convergence& end = ends.emplace_back(model.convergence.at(0));
    CHECK(transcript.warnings == std::vector<std::string>());
    CHECK(end.gap <= 0.01 * end.objective);
    CHECK(objective_of(table, model.view(), options) == Approx(end.objective).epsilon(1e-6));
    if (is_primal_l2(solver)) CHECK(certify(table, model.view(), options).gradient_ratio <= 1);
  }
  for (const Convergence& a : ends) {
    for (const Convergence& b : ends) CHECK(a.objective - a.gap <= b.objective);
  }
}

TEST_CASE("a bias that no row has gets no weight") {
  using enum Solver;
  Table table = events(1.7e9);
  table.column_count = GENERATE(kBias + 2, 5000);
  TrainOptions options = options_for(GENERATE(kLogistic, kL1Logistic, kL1SquaredHinge));
  options.bias = 1;
  options.regularize_bias = GENERATE(true, false);
  CAPTURE(table.column_count, options.solver, options.regularize_bias);
  Transcript transcript;
  const TrainedModel model = train(table, table.labels, options, transcript);
  CHECK(model.weights[table.columns() - 1] == 0);
  CHECK(objective_of(table, model.view(), options) ==
        Approx(model.convergence.at(0).objective).epsilon(1e-6));
  CHECK(model.convergence.at(0).objective < 0.6 * static_cast<double>(table.rows()));
}

TEST_CASE("a heavy column in a single row is not folded with the others there") {
  Table table;
  for (std::size_t row = 0; row < 100; ++row) {
    table.add(row % 2, 1);
    for (std::size_t own = 0; own < 5; ++own) table.add(2 + 5 * row + own, row == 7 && own == 2 ? 150 : 1);
    table.end_row(row % 2 == 0 ? 1 : -1);
  }
  REQUIRE(find_rotation(table, {0, table.rows()}, Bias::kNone).size() == 1);
  const TrainOptions options = options_for(GENERATE(Solver::kLogistic, Solver::kHingeDual));
  Transcript transcript;
  const TrainedModel model = train(table, table.labels, options, transcript);
  CHECK(model.convergence.at(0).converged);
  CHECK(objective_of(table, model.view(), options) ==
        Approx(model.convergence.at(0).objective).epsilon(1e-6));
}

TEST_CASE("a heavy column that the sample misses gets a second look") {
  const Table plain = make_table({.rows = 20'000, .columns = 80, .per_row = 8, .all_ones = true});
  Table table;
  for (std::size_t row = 0; row < plain.rows(); ++row) {
    for (auto e = plain.starts[row]; e < plain.starts[row + 1]; ++e) table.add(plain.indices[e], 1);
    if (row % 2500 == 30) table.add(80, 1.7e18 + 1e12 * static_cast<double>(row));
    table.end_row(plain.labels[row]);
  }
  REQUIRE(find_heavy_columns(table, {0, table.rows()}, Look::kSample).empty());
  using enum Solver;
  const TrainOptions options = options_for(GENERATE(kLogistic, kSquaredHinge));
  Transcript transcript;
  const TrainedModel model = train(table, table.labels, options, transcript);
  CHECK(transcript.warnings == std::vector<std::string>());
  CHECK(objective_of(table, model.view(), options) ==
        Approx(model.convergence.at(0).objective).epsilon(1e-6));
}

TEST_CASE("dual descent solves wide data beside a year in few passes") {
  const Table plain =
      make_table({.rows = 300, .columns = 20'000, .per_row = 80, .classes = 5, .all_ones = true});
  Table table;
  for (std::size_t row = 0; row < plain.rows(); ++row) {
    for (auto e = plain.starts[row]; e < plain.starts[row + 1]; ++e) table.add(plain.indices[e], 1);
    table.add(20'000, static_cast<double>(2000 + row % 24));
    table.end_row(plain.labels[row]);
  }
  TrainOptions options = options_for(GENERATE(Solver::kHingeDual, Solver::kCrammerSinger));
  options.max_iterations = 45;  // too few for a hand-over
  Transcript transcript;
  const TrainedModel model = train(table, table.labels, options, transcript);
  const Convergence end = summarise(model.convergence);
  CHECK(end.converged);
  CHECK(objective_of(table, model.view(), options) == Approx(end.objective).epsilon(1e-6));
}

TEST_CASE("Crammer and Singer's problem ends proven on timestamps") {
  Table table = events(GENERATE(1.7e9, 1.7e12), 3);
  TrainOptions options = options_for(Solver::kCrammerSinger);
  options.bias = 1;
  Transcript transcript;
  const TrainedModel model = train(table, table.labels, options, transcript);
  const Convergence& end = model.convergence.at(0);
  CHECK(transcript.warnings == std::vector<std::string>());
  CHECK(end.gap <= 0.005 * end.objective);
  CHECK(objective_of(table, model.view(), options) == Approx(end.objective).epsilon(1e-6));
}

TEST_CASE("warm starts and checkpoints have the weights of the caller's columns") {
  Table table = events(1.7e9, 3);
  TrainOptions options = options_for(Solver::kLogistic);
  options.bias = 1;
  options.regularize_bias = GENERATE(true, false);
  Transcript transcript;
  const TrainedModel plain = train(table, table.labels, options, transcript);
  const Convergence total = summarise(plain.convergence);
  const std::vector<double> weights(plain.weights.get(), plain.weights.get() + 3 * table.columns());

  TrainOptions watched = options;
  double last_saved = 0;
  watched.checkpoint = [&](const ModelView& model, FunctionRef<void()> update) {
    update();
    last_saved = objective_of(table, model, options);
  };
  const TrainedModel again = train(table, table.labels, watched, transcript);
  CHECK(last_saved == Approx(total.objective));
  CHECK(std::equal(weights.begin(), weights.end(), again.weights.get()));

  std::vector<double> initial = weights;
  initial[3 * (kBias - 1)] = 1;  // no row has this column
  options.initial_weights = initial.data();
  const TrainedModel warm = train(table, table.labels, options, transcript);
  CHECK(summarise(warm.convergence).iterations <= 1);
  CHECK(total.iterations > 1);
  CHECK(warm.weights[3 * (kBias - 1)] == 0);
  CHECK(objective_of(table, warm.view(), options) <= total.objective * (1 + 1e-9));
}

TEST_CASE("a tolerance that float64 cannot prove gives a warning with the gap that it can") {
  Table table = events(1.7e12);
  TrainOptions options = options_for(GENERATE(Solver::kLogistic, Solver::kL1Logistic, Solver::kHingeDual));
  CAPTURE(options.solver);
  options.bias = 1;
  options.tolerance = 1e-14;
  Transcript transcript;
  const Convergence end = train(table, table.labels, options, transcript).convergence.at(0);
  CHECK(!end.converged);
  CHECK(end.gap > 1e-14 * end.objective);
  CHECK(end.gap < 1e-4 * end.objective);
  REQUIRE(transcript.warnings.size() == 1);
  CHECK(transcript.warnings[0].find("duality gap") != std::string::npos);
}

}  // namespace
}  // namespace lgpu::test
