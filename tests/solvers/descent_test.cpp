// The solvers of src/solvers/descent/. convergence_test.cpp and capi/library_test.cpp compare them with
// LIBLINEAR.

#include <numeric>
#include <set>
#include <stdexcept>
#include <thread>

#include "linear/train.h"
#include "solvers/descent/l1.h"
#include "solvers/descent/l1_screen.h"
#include "support/catch.h"
#include "support/objective.h"
#include "support/reference.h"
#include "support/skip.h"
#include "support/synthetic.h"

namespace lgpu::test {
namespace {

using enum Solver;

constexpr std::array kSolvers{
    kSquaredHingeDual, kHingeDual,    kCrammerSinger,         kL1SquaredHinge,
    kL1Logistic,       kLogisticDual, kSquaredRegressionDual, kAbsoluteRegressionDual,
    kOneClass};

// Wide enough for solvers 1, 7 and 12 to go by descent.
constexpr Shape kWide{.rows = 150, .columns = 900, .per_row = 40, .classes = 3};

Table table_for(Solver solver, Shape shape) {
  if (is_regression(solver)) shape.classes = 0;
  return make_table(shape);
}

struct Run : Transcript {
  TrainedModel model;
  double objective;

  Run(Table& table, const TrainOptions& options)
      : model(train(table, table.labels, options, *this)),
        objective(objective_of(table, model.view(), options)) {}

  std::vector<double> weights() const {
    return {model.weights.get(), model.weights.get() + model.weight_count()};
  }
};

TrainOptions finely(TrainOptions options) {
  options.tolerance = 1e-5;
  return options;
}

Table table_of(std::initializer_list<std::vector<double>> labels_and_values) {
  Table table;
  for (const std::vector<double>& row : labels_and_values) {
    for (std::size_t j = 1; j < row.size(); ++j) table.add(j - 1, row[j]);
    table.end_row(row[0]);
  }
  return table;
}

TEST_CASE("descent: small problems have the answers found by hand") {
  const auto solve = [](Solver solver, double cost, Table table) {
    TrainOptions options = options_for(solver);
    options.tolerance = 1e-10;
    options.cost = cost;
    return Run(table, options);
  };
  const Table line = table_of({{1, 1}, {-1, -1}, {1, 3}});
  // w^2 / 2 + 0.8 (1 - w)
  CHECK_THAT(solve(kHingeDual, 0.4, line).lines, Contains("Objective value = -0.480000\nnSV = 2\n"));
  // w and -w: w^2 + 0.4 (1 - 2 w)
  CHECK_THAT(solve(kCrammerSinger, 0.2, line).weights(), Catch::Matchers::Approx(std::vector{0.4, -0.4}));
  // w + 2 (1 - w)^2
  CHECK_THAT(solve(kL1SquaredHinge, 1, line).lines,
             Contains("Objective value = 0.875000\n#nonzeros/#features = 1/1\n"));
  // 1 = 4 / (1 + e^w)
  CHECK(solve(kL1Logistic, 2, table_of({{1, 1}, {-1, -1}})).weights()[0] == Approx(std::log(3)));
  // The lower edge of the tube around the median.
  CHECK(solve(kAbsoluteRegressionDual, 9, table_of({{1, 1}, {2, 1}, {7, 1}})).weights()[0] == Approx(1.9));
  // The alphas are 1, 0.5 and 0.
  CHECK_THAT(solve(kOneClass, 1, table_of({{1, 4}, {1, 2}, {1, 1}})).lines,
             Contains("Objective value = 2.000000\nnSV = 2\nrho = 4.000000\n"));
}

TEST_CASE("descent: every kind of storage gives the optimum, repeatably") {
  const Solver solver = GENERATE(from_range(kSolvers));
  const Shape shape =
      GENERATE(Shape{.rows = 5000, .columns = 14, .classes = 3},  // dense, few columns
               Shape{.rows = 40, .columns = 1700, .classes = 3},  // dense and wide
               Shape{.rows = 900, .columns = 90, .per_row = 20},  // sparse, few columns
               Shape{.rows = 2500, .columns = 3000, .per_row = 70, .classes = 3, .all_ones = true},
               Shape{.rows = 2000, .columns = 400'000, .per_row = 90});  // merged columns
  CAPTURE(solver, shape.rows, shape.columns);
  Table table = table_for(solver, shape);
  if (solver == kOneClass) {  // around the origin, the optimum would be 0
    for (double& value : table.values) value = std::abs(value);
  }
  TrainOptions options = options_for(solver);
  options.cost = 0.1;
  options.threads = 2;
  const Run run(table, options);
  const Run fine(table, finely(options));
  CHECK(run.warnings.empty());
  CHECK(fine.warnings.empty());
  CHECK(run.objective <= 1.0051 * fine.objective);
  CHECK(fine.objective <= 1.00001 * run.objective);
  double reported = 0;
  for (const Convergence& each : run.model.convergence) reported += each.objective;
  CHECK(reported == Approx(run.objective).epsilon(1e-5));
  CHECK((Run(table, options).weights() == run.weights()));
}

TEST_CASE("descent: under an L1 penalty, a weight is exactly 0 unless its gradient balances the penalty") {
  TrainOptions options = options_for(GENERATE(kL1SquaredHinge, kL1Logistic));
  options.tolerance = 1e-7;
  options.cost = 0.15;
  options.bias = 1;
  options.regularize_bias = GENERATE(true, false);
  Table table = make_table({.columns = GENERATE(as<std::size_t>(), 60, 900), .per_row = 30, .bias = 1});
  Run run(table, options);
  std::size_t zeros = 0;
  for (std::size_t j = 0; j < table.columns(); ++j) {
    double& weight = run.model.weights[j];
    const double solved = weight;
    zeros += solved == 0 ? 1 : 0;
    for (const double nudge : {-1e-4, 1e-4}) {
      weight = solved + nudge;
      REQUIRE(objective_of(table, run.model.view(), options) >= run.objective - 1e-8);
    }
    weight = solved;
    REQUIRE((solved == 0 || std::abs(solved) > 1e-7));
  }
  CHECK(zeros > table.columns() / 4);
  CHECK(zeros < table.columns());
}

// Each row has a few groups of columns that are nearly copies of each other.
Table table_of_near_copies() {
  constexpr std::size_t kRows = 9000, kGroups = 24, kCopies = 24;
  std::mt19937 random(1);
  std::uniform_real_distribution<double> unit;
  Table table;
  for (std::size_t row = 0; row < kRows; ++row) {
    double score = unit(random) - 0.5;
    for (std::size_t group = 0; group < kGroups; ++group) {
      if (unit(random) > 0.2) continue;
      for (std::size_t copy = 0; copy < kCopies; ++copy)
        table.add(group * kCopies + copy, 1 + unit(random) / 2);
      score += std::sin(static_cast<double>(group));
    }
    table.add(kGroups * kCopies, 1);
    table.end_row(score > 0 ? 1 : 2);
  }
  return table;
}

TEST_CASE("descent: many threads prove one L1 problem repeatably, and keep its zeros") {
  const auto [solver, is_correlated, threads] = GENERATE(table<Solver, bool, int>(
      {{kL1Logistic, false, 64}, {kL1SquaredHinge, false, 5}, {kL1Logistic, true, 16}}));
  CAPTURE(solver, is_correlated, threads);
  Table table =
      is_correlated
          ? table_of_near_copies()
          : make_table({.rows = 20'000, .columns = 300'000, .per_row = 120, .all_ones = true, .bias = 1});
  TrainOptions options = options_for(solver);
  options.cost = solver == kL1Logistic ? 0.5 : 0.1;
  options.bias = 1;
  options.regularize_bias = solver != kL1Logistic;
  options.threads = 1;
  const Run alone(table, options);
  options.threads = threads;
  const Run shared(table, options);
  const Convergence& proof = shared.model.convergence[0];
  CHECK(proof.converged);
  CHECK(proof.objective == Approx(shared.objective).epsilon(1e-5));
  CHECK(proof.gap <= 0.01 * proof.objective);
  CHECK(proof.objective - proof.gap <= alone.objective);
  const auto support = [](const Run& run) {
    return static_cast<double>(run.model.weight_count()) -
           static_cast<double>(std::ranges::count(run.weights(), 0.0));
  };
  CHECK(support(shared) == Approx(support(alone)).epsilon(0.2));
  CHECK((Run(table, options).weights() == shared.weights()));
}

TEST_CASE("descent: a row of weight 2 counts twice, and one of weight 0 not at all") {
  const Solver solver = GENERATE(filter([](Solver s) { return s != kOneClass; }, from_range(kSolvers)));
  CAPTURE(solver);
  Table table = table_for(solver, kWide);
  Table copies;
  std::vector<double> weights;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    weights.push_back(static_cast<double>((row + 1) % 3));
    for (std::size_t copy = 0; copy < (row + 1) % 3; ++copy) {
      for (auto e = table.starts[row]; e < table.starts[row + 1]; ++e)
        copies.add(table.indices[e], table.values[e]);
      copies.end_row(table.labels[row]);
    }
  }
  copies.column_count = table.column_count;
  const TrainOptions options = finely(options_for(solver));
  TrainOptions weighted = options;
  weighted.row_weights = weights;
  CHECK(objective_of(copies, Run(table, weighted).model.view(), options) ==
        Approx(Run(copies, options).objective).epsilon(1e-4));
}

TEST_CASE("descent: a huge column does not spoil the model") {
  const Solver solver = GENERATE(filter([](Solver s) { return s != kOneClass; }, from_range(kSolvers)));
  const std::size_t columns = GENERATE(8, 200, 50'000);  // the last is too many to factor the Hessian
  CAPTURE(solver, columns);
  Table plain = table_for(solver, {.rows = 300, .columns = columns, .per_row = 40, .classes = 3});
  Table table;
  for (std::size_t row = 0; row < plain.rows(); ++row) {
    table.add(0, 1e5 * static_cast<double>(10 + row % 7));
    for (auto e = plain.starts[row]; e < plain.starts[row + 1]; ++e)
      table.add(plain.indices[e] + 1, plain.values[e]);
    table.end_row(plain.labels[row]);
  }
  const Run run(table, options_for(solver));
  CHECK(run.warnings.empty());
  // One more column can only lower the optimum.
  CHECK(run.objective <= 1.01 * Run(plain, options_for(solver)).objective);
}

TEST_CASE("descent: an L1 penalty copes with features far from 0") {
  const Solver solver = GENERATE(kL1SquaredHinge, kL1Logistic);
  Table centred = make_table({.rows = GENERATE(300U, 8000U), .columns = 10, .bias = 1});
  Table shifted = centred;
  for (std::size_t e = 0; e < shifted.values.size(); ++e) {
    if (shifted.indices[e] < 10) shifted.values[e] += shifted.indices[e] == 0 ? 2000 : 100;
  }
  TrainOptions options = options_for(solver);
  options.bias = 1;
  options.regularize_bias = false;  // so that the shift leaves the optimal objective as it is
  const Run run(shifted, options);
  CHECK(run.warnings.empty());
  CHECK(run.objective == Approx(Run(centred, finely(options)).objective).epsilon(0.01));
}

TEST_CASE("descent: short steps under kept curvature are not taken for convergence") {
  Table table = table_of({{2, 0, 1, 10}, {1, 100, 100, 10}, {1, 0, 0, 10}, {1, 100, 0, 10}, {2, 0, 100, 10}});
  for (int copy = 0; copy < 20; ++copy) {
    table.add(0, 100);
    table.add(1, copy % 2 == 0 ? 0 : 100);
    table.add(2, 10);
    table.end_row(1);
  }
  TrainOptions options = options_for(kL1SquaredHinge);
  options.cost = options.bias = 10;
  CHECK(Run(table, options).objective <= 4.1);  // w = (-2, 2, -0.1) has no loss
}

TEST_CASE("descent: equal rows with opposite labels take few passes") {
  Table table = make_table({.rows = 600, .columns = 20'000, .per_row = 60});
  for (const double label : {1, 2}) {
    for (std::size_t j = 0; j < 50; ++j) table.add(97 * j, 3);
    table.end_row(label);
  }
  const Run run(table, options_for(kHingeDual));
  CHECK(run.warnings.empty());
  CHECK(run.model.convergence[0].iterations < 100);  // the pair needs 225 steps each
}

TEST_CASE("descent: w_recalc clears the columns that no support vector has") {
  // The second row is a support vector only until the first is visited.
  Table table = table_of({{1, 0.7}, {1, 3.1, 0.3, 0.7, 0.9}, {-1, -0.9, 0, 0, 0, 0.1}});
  TrainOptions options = finely(options_for(GENERATE(kSquaredHingeDual, kHingeDual)));
  options.seed = GENERATE(range(0U, 8U));
  options.exact_zeros = true;
  const std::vector<double> weights = Run(table, options).weights();
  CHECK(weights[0] > 0.5);
  CHECK(std::vector(weights.begin() + 1, weights.begin() + 4) == std::vector<double>(3));
}

TEST_CASE("descent: an L1 problem that float32 cannot prove goes on from its weights in float64") {
  Table table = make_table({.rows = 20'000, .columns = 200'000, .per_row = 24, .all_ones = true, .bias = 3});
  std::vector<descent::Example> examples;
  for (const double label : table.labels) examples.push_back({label == table.labels[0] ? 1.0 : -1.0, 3});
  const auto solve = [&](Precision precision, const descent::Solution& from) {
    descent::ColumnScreen screen;
    return descent::solve_l1(*descent::pack_columns(table, survey(table), precision, 1), {},
                             {.loss = LossKind::kLogistic,
                              .examples = examples,
                              .precision = precision,
                              .most_iterations = 1000,
                              .on_progress = [](double) {}},
                             {.subgradient = 4e-4, .gap = 1e-3}, {from.weights, screen, from.violation_goal});
  };
  const descent::Solution rough = solve(Precision::kSingle, {});
  REQUIRE(rough.termination == Termination::kTooCoarse);
  const descent::Solution cold = solve(Precision::kDouble, {}), resumed = solve(Precision::kDouble, rough);
  CHECK(resumed.termination == Termination::kConverged);
  CHECK(resumed.violation_goal == Approx(cold.violation_goal).epsilon(1e-5));
  CHECK(resumed.iterations < cold.iterations / 2);

  TrainOptions options = options_for(kL1Logistic);
  options.cost = 3;
  options.tolerance = 1e-3;
  const Run run(table, options);
  const Convergence end = run.model.convergence[0];
  CHECK(run.warnings.empty());
  CHECK(end.objective == Approx(cold.objective).epsilon(1e-3));
  CHECK(end.objective - end.gap <= cold.objective);
  CHECK(std::abs(end.iterations - cold.iterations) <= 3);  // both tries count
}

TEST_CASE("descent: with nu = 1, every row is a support vector and rho is the highest score") {
  Table table = table_of({{1, 1}, {1, 2}, {1, 4}});
  TrainOptions options = options_for(kOneClass);
  options.nu = 1;
  const Run run(table, options);
  CHECK(run.weights()[0] == 7);
  CHECK(run.model.rho == 28);
}

TEST_CASE("descent: with one positive feature, the one-class weight adds up its lowest values") {
  // The threshold is first sought by every 16th row. A shift of just those misleads that sample.
  const double shift = GENERATE(0.0, -1.0, 1.0);
  const double nu = GENERATE(0.01, 0.5, 0.99);
  CAPTURE(shift, nu);
  std::mt19937 random(1);
  Table table;
  for (std::size_t row = 0; row < 8192; ++row) {
    table.add(0, 2 + static_cast<double>(random() % 1000) / 1000 + (row % 16 == 0 ? shift : 0));
    table.end_row(1);
  }
  std::vector<double> sorted = table.values;
  std::sort(sorted.begin(), sorted.end());
  double expected = 0;
  for (std::size_t i = 0; i < sorted.size(); ++i)
    expected += sorted[i] * std::clamp(nu * 8192 - static_cast<double>(i), 0.0, 1.0);
  TrainOptions options = options_for(kOneClass);
  options.nu = nu;
  const Run run(table, options);
  CHECK(run.warnings.empty());
  CHECK(run.weights()[0] == Approx(expected).epsilon(1e-6));
}

TEST_CASE("descent: rows that surround the origin have the one-class weights 0") {
  Table table = make_table({.rows = 30'000, .columns = 10, .spread = 5});
  TrainOptions options = options_for(kOneClass);
  options.nu = 0.1;
  const Run run(table, options);
  CHECK(run.warnings.empty());
  CHECK(run.objective < 1e-6);
}

TEST_CASE("descent: the seed, the iteration limit and an unreachable tolerance") {
  const Solver solver = GENERATE(from_range(kSolvers));
  CAPTURE(solver);
  Table table = table_for(solver, kWide);
  TrainOptions options = options_for(solver);
  const Run usual(table, options);
  options.seed = 2;
  if (solver != kOneClass) CHECK((Run(table, options).weights() != usual.weights()));

  options.tolerance = 1e-30;
  if (kSanitized) options.max_iterations = summarise(usual.model.convergence).iterations + 25;
  const Run endless(table, options);
  CHECK(endless.objective <= usual.objective);
  for (const Convergence& each : endless.model.convergence)
    CHECK((each.converged || !endless.warnings.empty()));

  options.max_iterations = 2;
  const Run cut(table, options);
  CHECK(cut.model.convergence[0].iterations == 2);
  CHECK(!cut.model.convergence[0].converged);
  REQUIRE(cut.warnings.size() == cut.model.convergence.size());
  CHECK_THAT(cut.warnings[0], Contains("reaching max number of iterations"));
}

TEST_CASE("descent: progress is heard on the calling thread, and can cancel") {
  struct Canceller final : Observer {
    std::thread::id heard_on;
    void progress(std::string_view, double fraction) override {
      heard_on = std::this_thread::get_id();
      if (fraction < 1) throw std::range_error("cancelled");
    }
  } canceller;
  const Solver solver = GENERATE(from_range(kSolvers));
  Table table = table_for(solver, {.rows = 3000, .columns = 5000, .per_row = 70, .classes = 5});
  TrainOptions options = options_for(solver);
  options.threads = 3;
  options.tolerance = 1e-12;
  CHECK_THROWS_AS(train(table, table.labels, options, canceller), std::range_error);
  CHECK(canceller.heard_on == std::this_thread::get_id());
}

TEST_CASE("descent: one weight on every class gives the very model of that cost") {
  // The hinge loss needs float64 from a cost that lies between this weight and its square.
  constexpr double kWeight = 8;
  Table table = table_for(kHingeDual, {.rows = 2000, .columns = 40, .classes = 2});
  const double squares =
      std::inner_product(table.values.begin(), table.values.end(), table.values.begin(), 0.0);
  TrainOptions weighted = options_for(kHingeDual), plain = weighted;
  weighted.cost = 4 * static_cast<double>(table.rows()) / squares;
  plain.cost = kWeight * weighted.cost;
  for (const double label : std::set(table.labels.begin(), table.labels.end()))
    weighted.class_weights.push_back({static_cast<int>(label), kWeight});
  CHECK(Run(table, weighted).weights() == Run(table, plain).weights());
}

TEST_CASE("descent: degenerate data trains or is refused with a reason") {
  const TrainOptions options = options_for(GENERATE(from_range(kSolvers)));
  CAPTURE(options.solver);
  for (Table table : {table_of({{1}, {2}, {3}}), table_of({{1, 1e-200}, {2, 0}, {3, 0}}), table_of({{1, 2}}),
                      table_of({{0, 0.1}, {0, 0.1}}), table_of({{1, 0.1}, {-1, 0.1}, {1}})}) {
    const Run run(table, options);
    CHECK(std::isfinite(run.objective + run.model.rho));
    CHECK(run.warnings.empty());
  }
  Table huge = table_of({{0, -1e200}, {1, 1e200}, {1, 1e200}, {1, 1e200}});
  CHECK_THROWS_WITH(Run(huge, options), Contains("numerical failure"));
}

}  // namespace
}  // namespace lgpu::test
