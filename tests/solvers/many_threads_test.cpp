// The paths that only many threads take. They run however few cores there are.

#include <numeric>

#include "data/column_counts.h"
#include "linear/classes.h"
#include "linear/train.h"
#include "solvers/descent/dense_step.h"
#include "solvers/descent/subspace_multipliers.h"
#include "support/catch.h"
#include "support/objective.h"
#include "support/reference.h"
#include "support/synthetic.h"

namespace lgpu::test {
namespace {

constexpr int kManyThreads = 24;

// Its columns are drawn evenly, so that many are cold.
Table scattered_table(std::size_t rows, std::size_t columns, std::size_t per_row) {
  std::mt19937 random(1);
  Table table;
  for (std::size_t row = 0; row < rows; ++row) {
    double score = 0;
    for (std::size_t e = 0; e < per_row; ++e) {
      const std::size_t column = e == 0 ? 0 : e * (columns / per_row) + random() % (columns / per_row);
      table.add(column, 0.1 + 0.01 * static_cast<double>(random() % 8));
      score += std::sin(static_cast<double>(column));
    }
    table.end_row(score > 1 ? 1 : score > -2 ? 2 : 3);
  }
  return table;
}

// Checks that so many threads prove the optimum that one thread finds, repeatably. Returns both models.
std::pair<TrainedModel, TrainedModel> train_both_ways(Table& table, TrainOptions options, int many) {
  Transcript heard;
  const auto train_on = [&](int threads) {
    options.threads = threads;
    return train(table, table.labels, options, heard);
  };
  TrainedModel alone = train_on(1), shared = train_on(many);
  const TrainedModel again = train_on(many);
  CHECK(heard.warnings.empty());
  const double objective = objective_of(table, shared.view(), options);
  const Convergence reported = summarise(shared.convergence), other = summarise(alone.convergence);
  CHECK(reported.objective == Approx(objective).epsilon(1e-5));
  CHECK(reported.gap <= 0.01 * objective);
  CHECK(reported.objective - reported.gap <= objective_of(table, alone.view(), options));
  CHECK(other.objective - other.gap <= objective);
  CHECK(std::equal(shared.weights.get(), shared.weights.get() + shared.weight_count(), again.weights.get()));
  return {std::move(alone), std::move(shared)};
}

TEST_CASE("many threads: columns are counted as one thread counts them") {
  const Table table = scattered_table(GENERATE(3, 9000), 200'000, 40);
  const auto entries = static_cast<double>(table.values.size());
  const ColumnCounts alone = count_columns(table, entries, {.threads = 1});
  const ColumnCounts shared =
      count_columns(table, GENERATE_COPY(entries, 20 * entries), {.threads = 2 * kManyThreads});
  CHECK(shared.entries == table.values.size());
  CHECK(std::ranges::equal(shared.row_lengths, alone.row_lengths));
  CHECK(std::ranges::equal(shared.map.packed, alone.map.packed));
}

TEST_CASE("many threads: classes are numbered as they first appear") {
  std::vector<double> labels(100'000, 7);
  labels[40'000] = 3.5;
  labels[70'000] = labels[99'999] = -2.5;
  labels[70'001] = 3;
  Transcript heard;
  const Classes classes = find_classes(labels, heard, {}, false, kManyThreads);
  CHECK(classes.labels == std::vector{7, 3, -2});
  CHECK(classes.sizes == std::vector<std::size_t>{99'996, 2, 2});
  CHECK((classes.of_row[70'001] == 1 && classes.of_row[99'999] == 2));
  REQUIRE(heard.warnings.size() == 1);
  CHECK_THAT(heard.warnings[0], Contains("3.5"));
}

TEST_CASE("many threads: each solver proves the optimum that one thread finds, repeatably") {
  using enum Solver;
  static Table wide = scattered_table(16'000, 100'000, 50);
  static Table dense = make_table({.rows = 3100, .columns = 270});  // its sampled Hessian is formed in bands
  const auto [solver, table] =
      GENERATE(Catch::Generators::table<Solver, Table*>({{kSquaredHingeDual, &wide},
                                                         {kHingeDual, &wide},
                                                         {kCrammerSinger, &wide},
                                                         {kAbsoluteRegressionDual, &wide},
                                                         {kLogistic, &dense},
                                                         {kL1SquaredHinge, &dense},
                                                         {kHingeDual, &dense}}));
  CAPTURE(solver, table->columns());
  TrainOptions options = options_for(solver);
  options.cost = table == &dense ? 0.01 : 1;
  train_both_ways(*table, options, kManyThreads);
}

// Descent on one thread, to which a failed method would fall back, gives another objective.
TEST_CASE("many threads: whole passes prove the optimum beside heavy columns") {
  const Table light = scattered_table(5000, 4000, 50);
  Table table;
  for (std::size_t row = 0; row < light.rows(); ++row) {
    for (std::size_t e = light.starts[row]; e < light.starts[row + 1]; ++e)
      table.add(light.indices[e], light.values[e]);
    table.add(4000, static_cast<double>(1990 + row * 7 % 31) + light.labels[row]);
    table.add(4001, static_cast<double>(1'600'000'000 + row * row * 7919 % 100'000'000));
    table.end_row(light.labels[row]);
  }
  const Solver solver = GENERATE(Solver::kHingeDual, Solver::kCrammerSinger, Solver::kAbsoluteRegressionDual);
  CAPTURE(solver);
  if (solver == Solver::kHingeDual) std::ranges::replace(table.labels, 3, 2);
  TrainOptions options = options_for(solver);
  options.cost = 0.1;
  const auto [alone, shared] = train_both_ways(table, options, kManyThreads);
  CHECK(shared.convergence[0].objective != Approx(alone.convergence[0].objective).epsilon(1e-9));
}

TEST_CASE("many threads: descent on many classes takes its rows in batches") {
  // Rows with one column in common get in each other's way.
  const double bias = GENERATE(-1.0, 6.0);
  CAPTURE(bias);
  Table table = make_table({.rows = 4000, .columns = 3000, .per_row = 100, .classes = 17, .bias = bias});
  TrainOptions options = options_for(Solver::kCrammerSinger);
  options.cost = 0.01;
  const auto [alone, shared] = train_both_ways(table, options, 4);
  CHECK(shared.convergence[0].objective != Approx(alone.convergence[0].objective).epsilon(1e-9));
  CHECK(shared.convergence[0].iterations <= 2 * alone.convergence[0].iterations);
}

TEST_CASE("many threads: w_recalc clears the columns of the rows that are far beyond their margins") {
  Table table = scattered_table(6000, 100'000, 50);
  // The first column alone puts every tenth row there.
  for (std::size_t row = 0; row < table.rows(); ++row) {
    table.labels[row] = row % 2 == 0 ? 1 : 2;
    table.values[table.starts[row]] =
        (row % 2 == 0 ? 1 : -1) * (row % 10 == 0 ? 3 : 0.04 * static_cast<double>(row % 10));
  }
  TrainOptions options = options_for(Solver::kHingeDual);
  options.exact_zeros = true;
  const auto [alone, shared] = train_both_ways(table, options, kManyThreads);
  CHECK(shared.convergence[0].objective != Approx(alone.convergence[0].objective).epsilon(1e-9));
  std::vector<bool> is_supported(table.columns());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    for (std::size_t e = table.starts[row]; e < table.starts[row + 1] && row % 10 != 0; ++e)
      is_supported[table.indices[e]] = true;
  }
  const auto strays = [&](const TrainedModel& model) {
    std::size_t count = 0;
    for (std::size_t j = 0; j < table.columns(); ++j) count += !is_supported[j] && model.weights[j] != 0;
    return count;
  };
  CHECK(strays(shared) == 0);
  options.exact_zeros = false;
  options.threads = kManyThreads;
  Transcript heard;
  CHECK(strays(train(table, table.labels, options, heard)) > 0);
}

TEST_CASE("many threads: an L1 step on dense columns has the products of its moves") {
  constexpr std::size_t kRows = 5008, kColumns = 37;
  std::mt19937 random(1);
  std::uniform_real_distribution<double> draw;
  std::vector<double> x(kRows * kColumns), curvatures(kRows), step(kColumns), found(kColumns);
  for (std::vector<double>* each : {&x, &curvatures})
    std::ranges::generate(*each, [&] { return draw(random); });
  const auto expected = [&](const std::vector<double>& vector, std::size_t column) {
    double sum = 0;
    for (std::size_t row = 0; row < kRows; ++row) {
      for (std::size_t j = 0; j < kColumns; ++j)
        sum += x[column * kRows + row] * curvatures[row] * x[j * kRows + row] * vector[j];
    }
    return Approx(sum).epsilon(1e-10);
  };
  std::vector<std::uint32_t> columns(kColumns);
  std::iota(columns.begin(), columns.end(), 0);
  std::vector<descent::Coordinate> coordinates(kColumns);
  std::vector<descent::Coordinate*> order;
  order.reserve(columns.size());
  for (const std::uint32_t j : columns) order.push_back(&(coordinates[j] = {.column = j}));
  descent::DenseStep<double> products(x.data(), curvatures, GENERATE(1, kManyThreads));
  const auto move = [&](std::size_t column) {
    const double change = draw(random);
    step[column] += change;
    products.move(column, change);
  };
  for (int sweep = 0; sweep < 2; ++sweep) {
    std::ranges::shuffle(order, random);
    for (std::size_t i = 0; i < kColumns; ++i) {
      products.expect(std::span(order).subspan(i));
      CHECK(products.product(order[i]->column) == expected(step, order[i]->column));
      if (i % 3 != 1) move(order[i]->column);
    }
    move(order[0]->column);  // unannounced
  }
  const std::vector<double> ones(kColumns, 1);
  products.multiply(columns, ones, found);
  CHECK(found[5] == expected(ones, 5));
  products.move_all(columns, ones);
  for (double& each : step) ++each;
  products.products(columns, found);
  CHECK(found[36] == expected(step, 36));
  move(3);
  products.forget();
  CHECK(products.product(3) == 0);
}

TEST_CASE("whole passes find the answers worked out by hand") {
  Table line;
  for (const auto& [label, value] : {std::pair{1, 1}, {-1, -1}, {1, 3}}) {
    line.add(0, value);
    line.end_row(label);
  }
  const Dataset x = pack(line, survey(line), Precision::kDouble, 1);
  const auto solve = [&](LossKind loss, std::vector<descent::Example> examples, std::size_t outputs) {
    return descent::solve_in_passes(x,
                                    {.loss = loss,
                                     .examples = examples,
                                     .outputs = outputs,
                                     .most_iterations = 100,
                                     .on_progress = [](double) {}},
                                    1e-9, false);
  };
  // w^2 / 2 + 0.8 (1 - w)
  const descent::Solution hinge = solve(LossKind::kHinge, {{1, 0.4}, {-1, 0.4}, {1, 0.4}}, 1);
  CHECK(hinge.termination == Termination::kConverged);
  CHECK(hinge.weights[0] == Approx(0.8).epsilon(1e-4));
  CHECK(hinge.lower_bound <= 0.48);
  // w and -w: w^2 + 0.4 (1 - 2 w)
  const descent::Solution joined = solve(LossKind::kCrammerSinger, {{0, 0.2}, {1, 0.2}, {0, 0.2}}, 2);
  CHECK(joined.weights[1] == Approx(-0.4).epsilon(1e-4));
  CHECK(joined.objective == Approx(0.24));
  // The last row is absent, and the others meet at w = 2.
  CHECK(solve(LossKind::kInsensitive, {{2, 9}, {-2, 9}, {50, 0}}, 1).weights[0] == Approx(2).epsilon(1e-4));
}

TEST_CASE("many threads: whole passes keep within an iteration limit, and finish within that of descent") {
  Table table = scattered_table(6000, 100'000, 50);
  std::ranges::replace(table.labels, 3, 2);
  TrainOptions options = options_for(Solver::kHingeDual);
  options.tolerance = 0.01;
  Transcript heard;
  const auto end_on = [&](int threads) {
    options.threads = threads;
    return train(table, table.labels, options, heard).convergence[0];
  };
  const Convergence alone = end_on(1), unlimited = end_on(kManyThreads);
  options.max_iterations = alone.iterations;
  CHECK(end_on(kManyThreads).objective == unlimited.objective);
  CHECK(unlimited.objective != Approx(alone.objective).epsilon(1e-9));
  CHECK(heard.warnings.empty());
  options.max_iterations = 1;
  const Convergence cut = end_on(kManyThreads);
  CHECK((!cut.converged && cut.iterations == 1 && heard.warnings.size() == 1));
  CHECK(cut.objective - cut.gap <= alone.objective);
}

}  // namespace
}  // namespace lgpu::test
