// Where training ends: on problems that make TRON reject steps, after subspace steps, and on public data
// beside LIBLINEAR's results.

#include <fstream>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include "backend/cpu/cpu_executor.h"
#include "data/pack.h"
#include "io/data_file.h"
#include "linear/classes.h"
#include "linear/objectives.h"
#include "linear/train.h"
#include "linear/training_input.h"
#include "solvers/newton/cpu_workspace.h"
#include "solvers/newton/tron.h"
#include "solvers/newton/workspace_on.h"
#include "support/catch.h"
#include "support/objective.h"
#include "support/reference.h"
#include "support/skip.h"
#include "support/synthetic.h"

namespace lgpu::test {
namespace {

struct PlainWorkspace : WorkspaceOn<CpuExecutor<double>> {
  using WorkspaceOn::WorkspaceOn;
  bool takes_subspace_steps() const override { return false; }
};

struct Course {
  int rejections = 0;
  int steps_to_boundary = 0;
  double passes = 0;
};

// Solves all of the table's problems as one batch, and checks each point that TRON reports on the way.
template <class MakeWorkspace>
Course follow_tron(Table& table, const TrainOptions& options, int refinements, const MakeWorkspace& make) {
  Transcript transcript;
  const TrainingInput task(table, table.labels, options, transcript);
  Fit fit = task.fit(task.all_rows(), options.cost, options.insensitivity);
  const std::size_t outputs = fit.model.outputs();
  const Dataset data = pack(table, survey(table), Precision::kDouble, 1);
  PassTally passes;
  Job job{.data = &data, .labels = task.training_set().labels, .width = outputs};
  job.passes = &passes;
  ColumnBlock block{.columns = {}, .last_is_free = true, .other_squares = data.sum_of_squares};
  if (!options.regularize_bias) {
    job.free_column = data.map.packed_column(table.columns() - 1);
    block.columns = {{.number = job.free_column, .largest = 1, .largest_terms = 1}};
    job.block = &block;
  }
  const std::unique_ptr<Workspace> workspace = make(job);

  std::vector<double> packed(outputs * data.columns());
  const auto accepted_model = [&] {
    workspace->read_weights(packed);
    for (std::size_t slot = 0; slot < outputs; ++slot)
      data.map.unpack_weights(&packed[slot * data.columns()], fit.model.weights.get() + slot, outputs, 1);
    return fit.model.view();
  };
  Course course;
  std::vector<double> objectives(outputs, std::numeric_limits<double>::infinity());
  const auto on_move = [&](std::size_t slot, const SolverStatus& now) {
    CAPTURE(slot, now.iterations);
    REQUIRE(now.objective ==
            Approx(evaluate(table, accepted_model(), options, slot).objective).epsilon(1e-10));
    REQUIRE(now.objective <= objectives[slot]);
    objectives[slot] = now.objective;
    course.steps_to_boundary += workspace->states()[slot].cg.hit_boundary;
  };
  Batch batch{.entries = {}, .refinements = refinements, .on_move = on_move};
  for (const Subproblem& each : fit.subproblems) batch.entries.push_back(newton_problem(each, options));
  for (const SolverStatus& end : run_tron(job, *workspace, batch, {})) {
    CHECK(end.termination == Termination::kConverged);
    course.rejections += end.rejections;
  }
  const double cold_passes = passes.count;

  // A start is kept even where no iteration is left.
  workspace->read_weights(packed);
  batch.most_iterations = 0;
  batch.on_move = {};
  const std::vector<SolverStatus> again = run_tron(job, *workspace, batch, packed);
  for (std::size_t slot = 0; slot < outputs; ++slot) CHECK(again[slot].objective == Approx(objectives[slot]));

  const Certificate found = certify(table, accepted_model(), options);
  CHECK(found.gradient_ratio <= 1);
  if (options.regularize_bias && options.tolerance <= 1e-5) CHECK(found.gap <= 1e-4 * found.objective);
  course.passes = cold_passes;
  return course;
}

std::unique_ptr<Workspace> make_plain_workspace(const Job& job) {
  return std::make_unique<PlainWorkspace>(job);
}

TEST_CASE("without refined lengths, the trust region rejects steps and still finds the optimum") {
  const Shape shape =
      GENERATE(Shape{.rows = 130, .columns = 20, .classes = 3, .spread = 30, .noise = 0.1},
               Shape{.rows = 300, .columns = 3000, .per_row = 20, .classes = 3, .spread = 5, .noise = 0.1});
  CAPTURE(shape.columns);
  Table table = make_table(shape);
  TrainOptions options = options_for(Solver::kSquaredHinge);
  options.cost = shape.per_row == 0 ? 30 : 1;
  options.tolerance = 1e-7;
  const Course course = follow_tron(table, options, 0, make_plain_workspace);
  CHECK(course.rejections > 0);
  CHECK(course.steps_to_boundary > 0);
}

TEST_CASE("subspace steps report true objectives, and reach the optimum in fewer passes than TRON alone") {
  double passes = 0, plain_passes = 0;
  for (const Solver solver : {Solver::kLogistic, Solver::kSquaredHinge, Solver::kSquaredRegression}) {
    for (Shape shape : {Shape{.rows = 1500, .columns = 4000, .per_row = 30, .classes = 3},
                        Shape{.rows = 1501, .columns = 4000, .per_row = 30, .all_ones = true, .bias = 1},
                        Shape{.rows = 600, .columns = 100'000, .per_row = 60, .seed = 2},
                        Shape{.rows = 803, .columns = 150, .classes = 4, .noise = 10}}) {
      CAPTURE(solver, shape.rows);
      if (is_regression(solver)) shape.classes = 0;
      Table table = make_table(shape);
      TrainOptions options = options_for(solver);
      options.cost = 0.3;
      options.bias = shape.bias;
      options.regularize_bias = shape.bias < 0;
      passes += follow_tron(table, options, Batch{}.refinements, make_cpu_workspace).passes;
      plain_passes += follow_tron(table, options, Batch{}.refinements, make_plain_workspace).passes;
      options.tolerance = 1e-6;
      follow_tron(table, options, Batch{}.refinements, make_cpu_workspace);
    }
  }
  CHECK(passes < plain_passes);
}

TEST_CASE("a bias beside short rows costs no more passes") {
  const Solver solver = GENERATE(Solver::kLogistic, Solver::kSquaredHinge);
  const auto passes_with = [&](double bias) {
    Table table = make_table({.rows = 6000, .columns = 8000, .per_row = 60, .all_ones = true, .bias = bias});
    for (std::size_t e = 0; e < table.values.size(); ++e) {
      if (table.indices[e] < 8000) table.values[e] = 0.2;
    }
    TrainOptions options = options_for(solver);
    options.bias = bias;
    options.tolerance = 1e-3;
    return follow_tron(table, options, Batch{}.refinements, make_cpu_workspace).passes;
  };
  CHECK(passes_with(3) <= passes_with(-1));
}

// A line of reference/objectives.tsv.
struct Reference {
  std::string data, flags;
  double stock_objective = 0, best_objective = 0;
};

TrainOptions parse_flags(const std::string& flags) {
  std::istringstream words(flags);
  std::string flag;
  int solver = -1;
  words >> flag >> solver;
  REQUIRE(flag == "-s");
  TrainOptions options = options_for(static_cast<Solver>(solver));
  while (words >> flag) {
    if (flag == "-R") {
      options.regularize_bias = false;
    } else if (flag.starts_with("-w")) {
      options.class_weights.push_back({std::stoi(flag.substr(2))});
      words >> options.class_weights.back().weight;
    } else {
      REQUIRE((flag == "-c" || flag == "-B"));
      words >> (flag == "-c" ? options.cost : options.bias);
    }
  }
  return options;
}

Table copy_rows(const RowSource& source, std::span<const double> labels) {
  Table table;
  source.scan({0, source.rows()}, [&](const RowBlock& block) {
    for (std::size_t i = 0; i < block.rows; ++i) {
      for (auto e = block.starts[i]; e < block.starts[i + 1]; ++e)
        table.add(block.columns[e], block.values[e]);
      table.end_row(labels[table.rows()]);
    }
  });
  return table;
}

void check_reference(DataFile& file, const Reference& reference, bool also_finely) {
  CAPTURE(reference.data, reference.flags);
  TrainOptions options = parse_flags(reference.flags);
  options.threads = 1;  // the files run side by side
  Table table = options.bias >= 0 ? copy_rows(WithBiasColumn(file, options.bias), file.labels())
                                  : copy_rows(file, file.labels());
  const auto train_and_certify = [&] {
    Transcript transcript;
    const Model model = train(table, table.labels, options, transcript);
    CHECK(transcript.warnings == std::vector<std::string>());
    const Solver solver = options.solver;
    if (solver == Solver::kLogistic || solver == Solver::kSquaredHinge ||
        solver == Solver::kSquaredRegression) {
      CHECK(certify(table, model.view(), options).gradient_ratio <= 1);
    }
    return objective_of(table, model.view(), options);
  };
  const double objective = train_and_certify();
  CHECK(objective <= std::max(1.02 * reference.stock_objective, 1.01 * reference.best_objective));
  // Or this is not the reference's problem. Where LIBLINEAR crawls, the best known is 1.6 times the optimum.
  CHECK(objective >= 0.5 * reference.best_objective);
  if (!also_finely) return;
  options.tolerance = 1e-7;
  CHECK(train_and_certify() <= 1.0001 * reference.best_objective);
}

// Checks each reference result for this file. A slow file is not also solved to a fine tolerance, and
// under the sanitizers only its first result is checked.
void check_public_data(const std::string& name, bool slow = false) {
  const auto folder = public_data();
  if (!folder) return;
  InputFile input(*folder / "data/libsvm" / (name + ".gz"), "input");
  Transcript transcript;
  DataFile file(input, {}, transcript);
  std::ifstream lines(*folder / "reference/objectives.tsv");
  int checked = 0;
  for (std::string line; std::getline(lines, line) && !(slow && kSanitized && checked > 0);) {
    std::istringstream fields(line);
    Reference reference;
    std::getline(std::getline(fields, reference.data, '\t'), reference.flags, '\t');
    if (reference.data != name) continue;
    fields >> reference.stock_objective >> reference.best_objective;
    check_reference(file, reference, !slow);
    ++checked;
  }
  CHECK(checked > 0);
}

TEST_CASE("public data: a9a") { check_public_data("a9a", /*slow=*/true); }
TEST_CASE("public data: agaricus") { check_public_data("agaricus.txt.train"); }
TEST_CASE("public data: breast-cancer") { check_public_data("breast-cancer"); }
TEST_CASE("public data: heart_scale") { check_public_data("heart_scale"); }
TEST_CASE("public data: housing_scale") { check_public_data("housing_scale"); }
TEST_CASE("public data: news20 in two classes") { check_public_data("news20-small.binary"); }
TEST_CASE("public data: news20 in twenty classes") { check_public_data("news20-multiclass", /*slow=*/true); }
TEST_CASE("public data: small_train") { check_public_data("small_train.dat"); }

}  // namespace
}  // namespace lgpu::test
