// What only the simulated device can show: what crosses the bus, who waits for whom, and what overlaps.

#include <optional>
#include <set>

#include "backend/split_executor.h"
#include "cuda/linear/cuda_executor.h"
#include "executor_check.h"
#include "linear/fold_paths.h"
#include "linear/selection.h"
#include "simulator/simulator.h"
#include "support/catch.h"
#include "support/matrices.h"
#include "task.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

// Dense with the whole Hessian, dense with a sampled one, and sparse.
const std::vector<Shape> kShapes = {{.rows = 3000, .columns = 20, .classes = 3},
                                    {.rows = 1000, .columns = 140, .classes = 3},
                                    {.rows = 3000, .columns = 9000, .per_row = 40, .classes = 3}};

// The self-check is behind it, and the counters are at 0.
struct CheckedTask : Task {
  explicit CheckedTask(const Shape& shape, Solver solver = Solver::kLogistic, std::size_t shards = 8)
      : Task(shape, {shape.per_row == 0, shards}, solver) {
    set_cost(0.1);
    const int most_iterations = std::exchange(batch.most_iterations, 0);
    solve(Device::kGpu);
    batch.most_iterations = most_iterations;
    simulator::reset();
  }
};

OperationTally take_tally() {
  OperationTally tally;
  load_gpu_module().take_tally(tally);
  return tally;
}

// Of the values, their indices and the labels, once all is packed.
std::size_t bytes_of_rows(const Dataset& data) {
  const std::size_t values = data.is_dense() ? data.rows * data.stride * sizeof(float)
                                             : data.entries * (sizeof(float) + sizeof(std::uint16_t)) +
                                                   (data.rows + 1) * sizeof(int);
  return values + data.rows * sizeof(float);
}

TEST_CASE("traffic: X crosses once, and a resident solve moves only scalars") {
  const TestDevice device;
  CheckedTask task(GENERATE(from_range(kShapes)), GENERATE(Solver::kLogistic, Solver::kSquaredHinge));
  task.start_packing(task.table);
  Placement placement(task.job, 1, Device::kGpu, {}, task.transcript);
  simulator::Counters first, last;
  OperationTally since_first;
  task.batch.entries.resize(1);
  task.batch.on_move = [&](std::size_t, const SolverStatus& now) {
    (now.iterations == 0 ? first : last) = simulator::counters();
    const OperationTally tally = take_tally();
    if (now.iterations == 0) return void(since_first = {});
    for (int operation = 0; operation < kGpuOperations; ++operation)
      since_first.calls[operation] += tally.calls[operation];
  };
  std::size_t allocations = 0;
  for (const double cost : {0.1, 1.0}) {
    task.set_cost(cost);
    REQUIRE(placement.solve(task.batch, task.weights, false)[0].iterations >= 2);
    const auto& calls = since_first.calls;
    const double cg_steps = calls[kHessianProduct] + calls[kStoredProduct];
    const auto waits = static_cast<double>(last.waits - first.waits);
    CHECK(waits <= cg_steps + 2 * calls[kSubspaceMove] + 3 * calls[kEvaluation]);
    const std::size_t scalars = task.job.width * (sizeof(ProblemState) + 2 * sizeof(InnerProducts));
    CHECK(last.downloaded_bytes - first.downloaded_bytes <= (last.waits - first.waits) * scalars);
    CHECK(last.uploaded_bytes - first.uploaded_bytes <= (last.waits - first.waits) * scalars);
    if (allocations == 0) allocations = first.allocations;
    CHECK(simulator::counters().allocations == allocations);
  }
  CHECK(simulator::counters().overlapping_bytes == bytes_of_rows(*task.job.data));
  // Only the solution is longer.
  const std::size_t weights = task.job.width * task.job.vector_stride() * sizeof(float);
  for (const std::size_t bytes : simulator::copy_sizes())
    CHECK((bytes <= 3 * task.job.width * sizeof(InnerProducts) || bytes == weights));
}

TEST_CASE("traffic: ones do not cross, and indices have 16 bits while the columns allow") {
  const TestDevice device;
  const std::size_t columns = GENERATE(65'536, 65'537);
  Table table;
  for (std::size_t row = 0; row < 4; ++row) {
    for (std::size_t column = row % 2; column < columns; column += 2) table.add(column, 1);
    table.end_row(0);
  }
  const Dataset data = pack_as(table, false, Precision::kSingle, 1);
  REQUIRE(data.columns() == columns);
  check_executor(data, 1, {.block_values = 1 << 20, .scratch_values = 1});
  const std::size_t by_row = (data.rows + 1) * sizeof(int) + data.rows * sizeof(float);
  CHECK(simulator::counters().overlapping_bytes == data.entries * (columns == 65'536 ? 2 : 4) + by_row);
}

TEST_CASE("traffic: X crosses once for all classes, folds and costs of a search") {
  const TestDevice device;
  Table table = make_table({.rows = 400, .columns = 8, .classes = 7});
  TrainOptions options = options_for(Solver::kSquaredHinge);
  options.device = Device::kGpu;
  Transcript transcript;
  const Folds folds = draw_folds(table.rows(), 3, transcript);
  const auto search = [&] {
    return search_parameters(table, table.labels, options, folds, {0.25, -1, 1}, transcript);
  };
  search();  // for the self-check
  simulator::reset();
  CHECK(search().tried.size() == 3);
  const std::size_t row_bytes =
      (table.columns() + 2) * sizeof(double) + sizeof(std::int32_t);  // label, weight, fold
  CHECK(simulator::counters().overlapping_bytes == table.rows() * row_bytes);
}

TEST_CASE("traffic: folds and costs of a path share a batch, and end where the CPU's do") {
  const TestDevice device;
  Table table = make_table({.rows = 1000, .columns = 6, .classes = 2});
  TrainOptions options = options_for(Solver::kLogistic);
  options.tolerance = 1e-7;
  std::vector<std::int32_t> folds(table.rows());
  for (std::size_t row = 0; row < folds.size(); ++row) folds[row] = static_cast<std::int32_t>(row % 5);
  const std::vector costs{0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0};
  Transcript transcript;
  const auto paths_on = [&](Device wanted) {
    options.device = wanted;
    std::vector<double> weights(5 * costs.size() * table.columns());
    take_tally();
    const std::vector<Convergence> ends = train_fold_paths(table, table.labels, options, {5, folds, costs},
                                                           weights.data(), transcript, nullptr);
    CHECK(ends.size() == 5 * costs.size());
    CHECK(summarise(ends).converged);
    return weights;
  };
  const std::vector<double> expected = paths_on(Device::kCpu), found = paths_on(Device::kGpu);
  const OperationTally tally = take_tally();
  CHECK(tally.problems[kEvaluation] > 7 * tally.calls[kEvaluation]);
  CHECK_THAT(found, Catch::Matchers::Approx(expected).margin(1e-3));

  // With less memory the costs take turns, and X stays on the GPU.
  options.gpus.library_bytes = 0;
  options.gpus.memory = simulator::counters().peak_bytes * 9 / 10;
  CHECK_THAT(paths_on(Device::kGpu), Catch::Matchers::Approx(expected).margin(1e-3));
}

TEST_CASE("traffic: a search for one output trains three costs at a time, and finds what the CPU does") {
  const TestDevice device;
  const bool regression = GENERATE(false, true);
  Table table = make_table({.rows = 200, .columns = 6, .classes = regression ? 0 : 2});
  TrainOptions options = options_for(regression ? Solver::kSquaredRegression : Solver::kLogistic);
  options.tolerance = 1e-7;
  options.gpus.always_faster = true;
  Transcript transcript;
  const Folds folds = draw_folds(table.rows(), 5, transcript);
  const auto search = [&](Device wanted) {
    options.device = wanted;
    take_tally();
    // Regression has two sweeps, or more.
    return search_parameters(table, table.labels, options, folds, {0x1p-8, 1, 0x1p-2}, transcript,
                             regression ? std::optional<Metric>() : Metric::kLogLoss);
  };
  const Search expected = search(Device::kCpu), found = search(GENERATE(Device::kGpu, Device::kAuto));
  const OperationTally tally = take_tally();
  CHECK(tally.problems[kEvaluation] > 8 * tally.calls[kEvaluation]);
  REQUIRE(found.tried.size() == expected.tried.size());
  for (std::size_t i = 0; i < found.tried.size(); ++i) {
    CHECK(found.tried[i].cost == expected.tried[i].cost);
    CHECK_THAT(found.tried[i].fold_scores,
               Catch::Matchers::Approx(expected.tried[i].fold_scores).epsilon(1e-4));
  }
  CHECK(found.convergence.at(4).objective == Approx(expected.convergence.at(4).objective));
  CHECK(transcript.warnings.empty());

  // Warnings still count the candidates one by one.
  if (regression) return;  // whose first step is often the last
  options.max_iterations = 1;
  options.tolerance = 1e-12;
  search(Device::kCpu);
  const std::vector<std::string> warnings = std::exchange(transcript.warnings, {});
  search(Device::kGpu);
  REQUIRE((!warnings.empty() && transcript.warnings.size() == warnings.size()));
  CHECK(transcript.warnings.back() == warnings.back());
}

TEST_CASE("traffic: the preconditioner at a trial point is under way before the verdict") {
  const TestDevice device;
  // The whole Hessian, and a diagonal once a step has wanted a new one.
  CheckedTask task(kShapes[GENERATE(0, 2)], GENERATE(Solver::kLogistic, Solver::kSquaredHinge));
  PassTally counted;
  task.job.passes = &counted;
  const std::unique_ptr<Workspace> workspace = load_gpu_module().make_workspace(task.job, {});
  const auto enter = [&](Phase phase) {
    ProblemState& state = workspace->states()[0];
    state.problem = task.batch.entries[0].problem;
    state.phases = phase;
    state.limits = {.radius = 1e9, .most_steps = 1};
    workspace->send();
  };
  enter(kEvaluating);
  workspace->try_zero();
  for (int step = 0; step < 2; ++step) {
    workspace->receive();
    CHECK(workspace->states()[0].trial.gradient_squares > 0);
    CHECK(simulator::pending_work() > 0);
    const OperationTally before = take_tally();
    enter(kAccepting);
    workspace->accept();
    enter(kStepping);
    workspace->find_step();
    workspace->receive();
    CHECK(workspace->states()[0].cg.trace > 0);
    const OperationTally after = take_tally();
    if (step > 0) {
      CHECK(before.calls[kWholeHessian] + before.calls[kDiagonal] == 1);
      CHECK(after.calls[kWholeHessian] + after.calls[kDiagonal] == 0);
    }
    enter(kEvaluating);
    workspace->try_step(1);
  }
}

// Notes how far the GPU has come when the last rows are packed.
struct WatchedRows final : RowSource {
  explicit WatchedRows(const Table& given) : table(given) {}
  std::size_t rows() const override { return table.rows(); }
  std::size_t columns() const override { return table.columns(); }
  void scan(Range range, Visitor visit) const override { table.scan(range, visit); }
  void release(Range range) override {
    if (range.last == rows()) at_last_rows = simulator::counters();
  }

  const Table& table;
  simulator::Counters at_last_rows;
};

TEST_CASE("traffic: packing, upload and the first pass overlap") {
  const TestDevice device;
  CheckedTask task(GENERATE(from_range(kShapes)), Solver::kLogistic, 16);
  WatchedRows rows(task.table);
  task.start_packing(rows);
  const std::unique_ptr<Workspace> workspace =
      load_gpu_module().make_workspace(task.job, {.block_values = task.job.data->entries / 4});
  workspace->states()[0].phases = kEvaluating;
  workspace->send();
  workspace->try_zero();
  const simulator::Counters queued = simulator::counters();
  CHECK(rows.at_last_rows.overlapping_bytes > queued.overlapping_bytes / 2);
  CHECK(rows.at_last_rows.products > 0);
  CHECK(simulator::pending_work() > 0);
  workspace->receive();
  CHECK(workspace->states()[0].trial.loss == Approx(std::log(2) * static_cast<double>(rows.rows())));
}

TEST_CASE("traffic: in mix, the GPU's rows cross once, and after them only states and vectors by column") {
  const TestDevice device;
  CheckedTask task(GENERATE(from_range(kShapes)));
  task.cap_at_share(0.6);
  task.solve(Device::kMix);  // this may be a new kind of job for the self-check
  simulator::reset();
  std::optional<simulator::Counters> loaded;
  task.batch.on_move = [&](std::size_t, const SolverStatus&) {
    if (!loaded) loaded = simulator::counters();
  };
  task.solve(Device::kMix);
  REQUIRE(task.use.device == "mix");
  const simulator::Counters all = simulator::counters();
  CHECK(static_cast<double>(all.overlapping_bytes) ==
        Approx(task.use.gpu_share * static_cast<double>(bytes_of_rows(*task.job.data))).epsilon(0.02));
  CHECK(all.allocations == loaded.value_or(simulator::Counters()).allocations);
  const std::size_t vectors = task.job.width * task.job.vector_stride() * sizeof(float);
  const std::set<std::size_t> sizes = simulator::copy_sizes();
  for (const std::size_t bytes : sizes) {
    CAPTURE(bytes, vectors);
    // A copy is cut in two where the staging memory ends.
    CHECK((bytes <= task.job.width * sizeof(ProblemState) || bytes == vectors ||
           sizes.contains(vectors - bytes)));
  }
}

// Sees what the CPU does between the start and the finish of the GPU's part.
class WatchedRemote final : public RemoteRows {
 public:
  WatchedRemote(std::unique_ptr<RemoteRows> remote, const float& cpu_output, int& overlaps)
      : remote_(std::move(remote)), cpu_output_(cpu_output), overlaps_(overlaps) {}

  bool factors() const override { return remote_->factors(); }
  bool suits_subspace_steps() const override { return remote_->suits_subspace_steps(); }
  void start(RowOperation operation, const ProblemState* states, const RowOperands& operands) override {
    waits_ = simulator::counters().waits;
    output_before_ = cpu_output_;
    remote_->start(operation, states, operands);
  }
  Results finish() override {
    const bool gpu_is_busy = simulator::counters().waits == waits_ && simulator::pending_work() > 0;
    overlaps_ += gpu_is_busy && cpu_output_ != output_before_ ? 1 : 0;
    return remote_->finish();
  }

 private:
  std::unique_ptr<RemoteRows> remote_;
  const float& cpu_output_;
  int& overlaps_;
  std::size_t waits_ = 0;
  float output_before_ = 0;
};

TEST_CASE("traffic: in mix, the CPU works on each product while the GPU does") {
  const TestDevice device;
  CheckedTask task(GENERATE(from_range(kShapes)), Solver::kLogistic, 2);
  std::vector<ProblemState> states(task.job.width);
  for (ProblemState& state : states) state.phases = kEvaluating | kAccepting | kStepping | kSolving;
  std::vector<float> in(task.job.width * task.job.vector_stride());
  std::vector<float> diagonal(in.size()), out(in.size());
  int overlaps = 0;
  const auto make_remote = [&](std::size_t, const Job& part, bool) -> std::unique_ptr<RemoteRows> {
    return std::make_unique<WatchedRemote>(load_gpu_module().make_remote(part, {.resident = false}), out[0],
                                           overlaps);
  };
  SplitExecutor<float> executor(task.job, {{0}, {{1}}}, make_remote);
  executor.evaluate(states.data(), in.data(), true, out.data());  // loading may wait for pinned memory
  overlaps = 0;
  in[0] = 0.5;
  executor.evaluate(states.data(), in.data(), false, out.data());
  CHECK(overlaps == 1);
  executor.look_ahead(states.data());
  executor.accept(states.data());
  executor.prepare_curvature(states.data(), diagonal.data());
  executor.hessian_product(states.data(), in.data(), out.data());
  CHECK(overlaps == 2);
}

TEST_CASE("traffic: one sparse problem has cuSPARSE, and a batch our own kernel") {
  const TestDevice device;
  const int classes = GENERATE(0, 3);
  CheckedTask task({.rows = 300, .columns = 3000, .per_row = 20, .classes = classes},
                   classes == 0 ? Solver::kSquaredRegression : Solver::kLogistic, 1);
  task.solve(Device::kGpu);
  task.certify_weights();
  const simulator::Counters counters = simulator::counters();
  CHECK((classes == 0 ? counters.sparse_library_products > counters.products / 2
                      : counters.sparse_library_products == 0));
}

// Small versions of the benchmark's: psm, even-odd, fashion, embeddings, news, clicks, topics and a
// regression.
TEST_CASE("traffic: a GPU reads X at most 1.25 times as often as the CPU, alone, in pairs or in mix") {
  const TestDevice device;
  const Shape shape =
      GENERATE(Shape{.rows = 3000, .columns = 20, .classes = 0},
               Shape{.rows = 2400, .columns = 130, .classes = 0, .spread = 5},
               Shape{.rows = 2400, .columns = 130, .classes = 3, .spread = 5},
               Shape{.rows = 2400, .columns = 132, .classes = 14},
               Shape{.rows = 1000, .columns = 5000, .per_row = 30, .classes = 0},
               Shape{.rows = 1000, .columns = 80'000, .per_row = 20, .classes = 3, .all_ones = true},
               Shape{.rows = 1000, .columns = 3000, .per_row = 20, .classes = 8});
  const Solver solver =
      shape.classes == 0 ? Solver::kSquaredRegression : GENERATE(Solver::kLogistic, Solver::kSquaredHinge);
  Task task(shape, {shape.per_row == 0, 8}, solver);
  task.set_cost(shape.per_row == 0 ? 0.1 : 1);
  task.solve(Device::kCpu);
  const double passes = task.use.passes.count;
  const auto passes_on = [&](Device wanted) {
    task.start_packing(task.table);
    Placement placement(task.job, 1, wanted, task.options.gpus, task.transcript);
    take_tally();
    for (const SolverStatus& end : placement.solve(task.batch, task.weights, false))
      CHECK(end.termination == Termination::kConverged);
    CHECK(placement.use().device == (wanted == Device::kMix ? "mix" : "gpu"));
    return take_tally().passes() / placement.use().gpus;
  };
  CAPTURE(shape.columns, shape.classes, solver, passes);
  CHECK(passes_on(Device::kGpu) <= 1.25 * passes);
  task.options.gpus.numbers = {0, 1};
  CHECK(passes_on(Device::kGpu) <= 1.25 * passes);
  task.options.gpus.numbers = {};
  task.cap_at_share(0.9);
  CHECK(passes_on(Device::kMix) <= 1.25 * passes);
}

TEST_CASE("traffic: the model of a GPU's times has about the launches and waits that are counted") {
  const TestDevice device;
  CheckedTask task(GENERATE(from_range(kShapes)));
  take_tally();
  task.solve(Device::kGpu);
  const GpuWork work = shape_for_gpu(*task.job.data).work(take_tally());
  const simulator::Counters counted = simulator::counters();
  CHECK(work.launches == Approx(counted.launches).epsilon(0.3));
  CHECK(work.waits == Approx(counted.waits).epsilon(0.3).margin(8));
}

TEST_CASE("traffic: a product's launches do not grow with the batch, which finished problems leave") {
  const TestDevice device;
  const Dataset data = random_dataset({1024, 43, 0.5}, GENERATE(true, false), Precision::kSingle);
  const std::vector<double> labels(data.rows);
  const auto product = [&](std::size_t width, std::size_t unfinished, double weighted_squares) {
    const Job job{.data = &data, .labels = labels, .width = width};
    gpu::CudaExecutor<float> executor(job, {},
                                      {.block_values = 1 << 22, .scratch_values = 1 << 22, .coarse = true});
    const auto states = executor.allocate<ProblemState>(width);
    const auto vectors = executor.allocate<float>(width * job.vector_stride());
    std::vector<ProblemState> host(width);
    for (std::size_t slot = 0; slot < width; ++slot) {
      host[slot].phases = kEvaluating | (slot < unfinished ? kSolving : kStepping);
      host[slot].trial.objective = 1;
    }
    host.back().trial.weighted_squares = weighted_squares;
    executor.upload(states.data(), host.data(), width);
    executor.evaluate(states.data(), vectors.data(), true, vectors.data());
    executor.any(states.data(), kSolving);
    simulator::reset();
    executor.hessian_product(states.data(), vectors.data(), vectors.data());
    return simulator::counters();
  };
  const simulator::Counters few = product(3, 3, 1), many = product(300, 300, 1), one = product(300, 1, 1);
  CHECK(many.launches <= few.launches);
  CHECK(many.products == 2);
  CHECK(many.coarse_products == (data.is_dense() ? 2 : 0));
  CHECK(one.products == (data.is_dense() ? 1 : 2));
  CHECK(product(300, 300, 1e6).coarse_products == 0);
}

}  // namespace
}  // namespace lgpu::test
