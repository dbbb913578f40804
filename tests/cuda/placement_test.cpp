// Where jobs go and the memory they take, which only the simulated device can show.

#include "solvers/newton/placement.h"

#include <cuda_runtime_api.h>

#include "backend/job_part.h"
#include "clean_device.h"
#include "device/gpu_plan.h"
#include "kernel_case.h"
#include "linear/train.h"
#include "simulator/simulator.h"
#include "support/catch.h"
#include "task.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

const Shape kTiny{.rows = 40, .columns = 3, .classes = 3};

TEST_CASE("placement: shards are dealt evenly, each once") {
  using Hands = std::vector<std::vector<std::size_t>>;
  CHECK(deal_shards(std::vector<std::size_t>{2, 6}) == Hands{{1, 5}, {0, 2, 3, 4, 6, 7}});
  CHECK(deal_shards(std::vector<std::size_t>{0, 2, 2, 0}) == Hands{{}, {0, 2}, {1, 3}, {}});
}

TEST_CASE("placement: the memory estimate is never low, and high by less than half") {
  const TestDevice device;
  const Shape shape = GENERATE(Shape{.rows = 30'000, .columns = 9}, Shape{.rows = 3000, .columns = 200},
                               Shape{.rows = 30'000, .columns = 30, .per_row = 8},
                               Shape{.rows = 30'000, .columns = 400'000, .per_row = 30});
  const auto [precision, width] =
      GENERATE(std::pair(Precision::kSingle, 3), std::pair(Precision::kDouble, 1));
  CAPTURE(shape.columns, precision);
  Task task(Shape{shape.rows, shape.columns, shape.per_row, width == 1 ? 0 : width},
            {shape.per_row == 0, 8, precision},
            width == 1 ? Solver::kSquaredRegression : Solver::kSquaredHinge);
  task.options.gpus.block_values = task.job.data->entries / 2;
  task.batch.most_iterations = 0;
  const std::size_t estimate =
      load_gpu_module().needed_bytes(task.job, {.block_values = task.options.gpus.block_values});
  task.solve(Device::kGpu);
  CHECK(simulator::counters().peak_bytes <= task.use.peak_gpu_bytes);
  CHECK(task.use.peak_gpu_bytes <= estimate);
  CHECK(estimate <= task.use.peak_gpu_bytes * 3 / 2);
}

TEST_CASE("placement: mix stays within the cap, however large the data") {
  const TestDevice device;
  constexpr std::size_t kWorkspace = 20'000;
  const bool dense = GENERATE(true, false);
  const Solver solver = GENERATE(Solver::kLogistic, Solver::kSquaredHinge);
  Task task(dense ? Shape{.rows = 120'000, .columns = 16, .classes = 3}
                  : Shape{.rows = 55'000, .columns = 300, .per_row = 60, .classes = 3},
            {dense, 200}, solver);
  task.set_cost(0.01);
  task.options.gpus.library_bytes = kWorkspace;
  const std::size_t data_bytes =
      task.job.data->entries * (dense ? sizeof(float) : sizeof(float) + sizeof(int));
  double share = 1;
  for (const double times_the_cap : {1.1, 4.0, 20.0, 1000.0}) {
    CAPTURE(dense, solver, times_the_cap);
    const auto cap = static_cast<std::size_t>(static_cast<double>(data_bytes) / times_the_cap);
    task.options.gpus.memory = cap;
    simulator::reset({.blas_workspace = kWorkspace});
    task.solve(Device::kMix);
    task.certify_weights();
    CHECK(simulator::counters().peak_bytes <= cap);
    CHECK(task.use.gpu_share < std::exchange(share, task.use.gpu_share));
    if (times_the_cap <= 4) CHECK(simulator::counters().peak_bytes > cap / 2);
    if (times_the_cap <= 20) {
      CHECK(task.use.device == "mix");
      CHECK(task.transcript.warnings.empty());
    } else {
      CHECK(task.use.device == "cpu");
      REQUIRE(task.transcript.warnings.size() == 1);
      CHECK_THAT(task.transcript.warnings[0], Contains("--gpu-memory") && Contains("on the CPU"));
    }
    CHECK_THROWS_WITH(task.solve(Device::kGpu), Contains("the cap is") && Contains("Raise --gpu-memory"));
    expect_clean_device();
  }
}

TEST_CASE("placement: if a library wants more scratch than was planned for, the GPU takes fewer shards") {
  const TestDevice device;
  Task task({.rows = 3000, .columns = 200, .per_row = 60, .classes = 3}, {false, 20});
  task.cap_at_share(0.8);
  task.solve(Device::kMix);
  const double usual_share = task.use.gpu_share;
  simulator::reset({.sorting_bytes = 150});
  task.solve(Device::kMix);
  task.certify_weights();
  CHECK(task.use.gpu_share > 0);
  CHECK(task.use.gpu_share < usual_share);
  CHECK(simulator::counters().peak_bytes <= task.options.gpus.memory - task.options.gpus.library_bytes);
}

TEST_CASE("placement: more values than cuBLAS can index are cut into blocks") {
  const TestDevice device;
  constexpr std::size_t kLimit = 20'000;
  Task task({.rows = 2000, .columns = 130, .classes = 3}, {true, 30});
  REQUIRE(task.job.data->entries > 4 * kLimit);
  task.set_cost(0.1);
  simulator::reset({.most_values = kLimit});
  CHECK_THROWS_AS(task.solve(Device::kGpu), DeviceError);

  simulator::reset({.most_values = kLimit});
  task.options.gpus.block_values = kLimit;
  task.solve(Device::kGpu);
  task.certify_weights();
}

TEST_CASE("placement: several GPUs are more shards, and no other GPU is touched") {
  const TestDevice device;
  const Shape shape = GENERATE(Shape{.rows = 8000, .columns = 9, .classes = 3},
                               Shape{.rows = 3000, .columns = 900, .per_row = 30, .classes = 3});
  Task task(shape, {shape.per_row == 0, 24}, GENERATE(Solver::kLogistic, Solver::kSquaredHinge));
  task.set_cost(0.1);
  task.solve(Device::kGpu);
  const std::size_t whole = task.use.peak_gpu_bytes;
  task.options.gpus.numbers = {3, 1};
  simulator::reset({.devices = 4});
  task.solve(Device::kGpu);
  task.certify_weights();
  CHECK((task.use.device == "gpu" && task.use.gpus == 2 && task.use.gpu_share == 1));
  CHECK(task.use.peak_gpu_bytes < whole * 2 / 3);
  CHECK(simulator::counters().started_devices == 0b1010);

  task.cap_at_share(0.3);
  task.solve(Device::kMix);
  task.certify_weights();
  CHECK((task.use.device == "mix" && task.use.gpus == 2));
  CHECK_THROWS_WITH(task.solve(Device::kGpu), Contains("--device mix"));

  task.options.gpus.numbers = {1, 4};
  CHECK_THROWS_WITH(task.solve(Device::kGpu), Contains("no GPU 4") && Contains("--gpus"));
}

TEST_CASE("placement: auto uses a GPU where that is worth it, with the CPU if X does not fit") {
  const TestDevice device;
  Task task({.rows = 30'000, .columns = 130, .classes = 3}, {.shards = 10, .threads = 1});
  task.set_cost(0.01);
  const auto chosen = [&](const simulator::Settings& settings, std::size_t problems, Device wanted) {
    simulator::reset(settings);
    task.solve(wanted, problems);
    task.certify_weights();
    CHECK(task.transcript.warnings.empty());
    CHECK((simulator::counters().uploads > 0) == (task.use.device != "cpu"));
    return task.use.device;
  };
  const std::size_t half =
      2 * task.options.gpus.library_bytes + task.job.data->entries * sizeof(float) * 3 / 4;
  CHECK(chosen({}, kManyProblems, Device::kAuto) == "gpu");
  CHECK(chosen({}, 3, Device::kMix) == "gpu");
  CHECK(chosen({.capacity = half}, kManyProblems, Device::kAuto) == "mix");
  CHECK(chosen({}, kManyProblems, Device::kCpu) == "cpu");
  CHECK(simulator::counters().calls == 0);
  CHECK(chosen({}, 3, Device::kAuto) == "cpu");
  CHECK(simulator::counters().calls == 0);

  // Enough to repay the GPU for all rows, but not for half of them.
  std::size_t problems = 1;
  while (problems < kManyProblems && !expected_times(task.job, problems).favour_gpu())
    problems += 1 + problems / 20;
  CHECK(chosen({}, problems, Device::kAuto) == "gpu");
  CHECK(chosen({.capacity = half}, problems, Device::kAuto) == "cpu");
}

TEST_CASE("placement: the rule behind auto") {
  struct Shape {
    std::size_t values, columns;
    bool dense;
  };
  const auto repays = [](Shape shape, std::size_t problems, int threads) {
    Dataset data;
    data.precision = Precision::kSingle;
    data.entries = shape.values;
    data.rows = shape.values / (shape.dense ? shape.columns : 70);
    data.map.packed_columns = shape.columns;
    data.stride = shape.dense ? shape.columns : 0;
    data.hot_columns = shape.dense ? 0 : std::min<std::size_t>(shape.columns, 65'535);
    const std::size_t width = std::min<std::size_t>(problems, 16);
    return expected_times({.data = &data, .labels = {}, .width = width, .threads = threads}, problems)
        .favour_gpu();
  };
  // On 2 threads the benchmark solves each of these in about the second that CUDA needs to start, or less.
  const Shape fashion{47'040'000, 784, true}, news{28'000'000, 47'236, false};
  for (const int threads : {2, 8, 64}) {
    CHECK(!repays(fashion, 10, threads));
    CHECK(!repays(news, 1, threads));
    CHECK(!repays({28'000'000, 3'000'000, false}, 1, threads));
    CHECK(!repays({48'000'000, 24, true}, 1, threads));
  }
  CHECK(!repays({3000, 100, false}, kManyProblems, 1));
  CHECK(!repays({272'000, 1600, true}, 4 * 5 * 21, 1));  // a search that takes 0.2 s

  CHECK(repays(fashion, 1000, 8));
  CHECK(repays(news, 100, 4));
  CHECK(repays({2'400'000'000, 2048, true}, 1000, 16));
  CHECK(repays({1'000'000'000, 3'000'000, false}, 1, 8));
  CHECK(!repays({1'000'000'000, 28, true}, 1, 2));  // the upload takes longer than the CPU's few passes

  // A search starts each cost from the last.
  const Shape rcv1{49'600'000, 47'236, false};
  CHECK(repays(rcv1, 5 * 20, 16));
  CHECK(!repays(rcv1, cold_solves(5, 20), 16));
}

TEST_CASE("placement: the rule behind auto, for labels and for rescoring") {
  const auto text = [](double values) { return GpuShape{values / 73, 47'236, values}; };
  CHECK(screen_times(text(1e8), 10'000, 16).favour_gpu());
  CHECK(screen_times(text(1e7), 1000, 2).favour_gpu());
  CHECK(!screen_times(text(1e7), 1000, 16).favour_gpu());
  CHECK(!screen_times(text(1e6), 2000, 2).favour_gpu());

  const auto matches = [](double rows) { return GpuShape{rows, 24, 24 * rows, true}; };
  CHECK(learning_times(matches(215e6), 20, 8).favour_gpu());
  CHECK(learning_times(matches(5e6), 20, 2).favour_gpu());
  CHECK(!learning_times(matches(5e6), 20, 16).favour_gpu());
  CHECK(!learning_times(matches(2e5), 20, 1).favour_gpu());
}

TEST_CASE("placement: auto leaves descent for a GPU that is faster, if there is one") {
  struct Recorder : Transcript {
    void used(const DeviceUse& use) override { device = use.device, method = use.method; }
    std::string device, method;
  };
  const TestDevice device;
  Table table = make_table({.rows = 100, .columns = 900, .per_row = 20, .classes = 3});
  TrainOptions options =
      options_for(GENERATE(Solver::kSquaredHingeDual, Solver::kLogisticDual, Solver::kSquaredRegressionDual));
  options.device = Device::kAuto;
  const auto choice = [&](bool faster, int gpus) {
    simulator::reset({.devices = gpus});
    options.gpus.always_faster = faster;
    Recorder recorder;
    train(table, table.labels, options, recorder);
    CHECK(recorder.warnings.empty());
    return recorder.device + " " + recorder.method;
  };
  CHECK(choice(true, 1) == "gpu newton");
  CHECK(choice(true, 0) == "cpu descent");
  CHECK(choice(false, 1) == "cpu descent");
  CHECK(simulator::counters().calls == 0);
}

TEST_CASE("placement: free memory does not change the weights of a job that fits") {
  const TestDevice device;
  const bool dense = GENERATE(true, false);
  Task task({.rows = 3000, .columns = 130, .per_row = dense ? 0U : 60U, .classes = 3}, {dense, 10});
  task.set_cost(0.01);
  task.solve(Device::kGpu);
  const std::vector<double> expected = task.weights;
  simulator::reset({.capacity = 2 * task.options.gpus.library_bytes + 2 * task.use.peak_gpu_bytes});
  task.solve(Device::kGpu);
  CHECK((task.weights == expected));
}

TEST_CASE("placement: a job stays on its GPU, and leaves the caller's current") {
  const TestDevice device;
  simulator::reset({.devices = 3});
  const auto current = [] {
    int number = -1;
    cudaGetDevice(&number);
    return number;
  };
  Task task(kTiny, {GENERATE(true, false)});
  task.batch.on_move = [&](std::size_t, const SolverStatus&) { CHECK(current() == 2); };
  cudaSetDevice(1);
  {
    Placement placement(task.job, 1, Device::kGpu, {}, task.transcript);
    cudaSetDevice(2);
    placement.solve(task.batch, task.weights, false);
  }
  task.certify_weights();
  CHECK(current() == 2);
  CHECK(simulator::counters().started_devices == 0b110);
}

TEST_CASE("placement: sizes and lists of GPUs, as users type them") {
  constexpr std::size_t kMebi = 1 << 20;
  for (const char* size :
       {"1.5G", "1.5g", "1536M", " 1536 MB ", "1.5GiB", "1572864k", "1610612736", "1.610612736e9B"})
    CHECK(parse_gpu_memory(size) == 1536 * kMebi);
  CHECK(parse_gpu_memory("0") == 0);
  CHECK(parse_gpu_memory("1e30T") == GpuOptions::kNoCap);
  for (const char* size : {"", "G", "-1G", "1,5G", "8 gigs", "50%", "nan", "inf", "1GG"})
    CHECK_THROWS_WITH(parse_gpu_memory(size), Contains("not a size of memory"));
  CHECK(parse_gpu_numbers("2, 0,11") == std::vector{2, 0, 11});
  for (const char* list : {"", "0,", ",0", "-1", "0 1", "all", "0.5", "99999999999"})
    CHECK_THROWS_WITH(parse_gpu_numbers(list), Contains("not a list of GPUs"));
  CHECK_THROWS_WITH(parse_gpu_numbers("0,1,0"), Contains("named twice"));
}

TEST_CASE("placement: the kernel SVM fits its storage and its cache to the GPU's memory") {
  const TestDevice device;
  KernelCase data(700, 30, 25, 2);  // 2.1 MB if written out, and as much for all kernel rows
  data.cache_bytes = 100 << 20;
  const double expected = data.train(Device::kCpu).objectives.at(0);
  data.gpus = {.memory = 1'500'000, .library_bytes = 0};
  simulator::reset();
  CHECK(data.train(Device::kGpu).objectives.at(0) == Approx(expected).epsilon(1e-5));
  CHECK(simulator::counters().peak_bytes <= data.gpus.memory);
}

TEST_CASE("placement: a sparse kernel SVM launches a few kernels a round, and none for a row or a step") {
  const TestDevice device;
  const KernelCase data(600, 9, 41, 2);
  simulator::reset();
  data.train(Device::kGpu);
  CHECK(simulator::counters().sparse_library_products == 0);
  CHECK(simulator::counters().launches < data.rows.size() / 4);
}

TEST_CASE("placement: a long stream of a kernel SVM's predictions moves to the GPU") {
  const TestDevice device;
  const KernelCase data(60, 5, 1, 2);
  Communicator alone;
  Transcript transcript;
  kernel::Resources resources{alone, transcript, 1, 0, Device::kAuto};
  kernel::Options options;
  options.function.gamma = 0.5;
  const kernel::Model model = kernel::train(data.rows, data.labels, options, resources);
  const auto batch = [&] {
    return predict(model, data.rows, resources, kernel::Detail::kDecisionValues).details;
  };
  const std::vector<double> on_cpu = batch();
  batch();
  CHECK(resources.predicted_values == static_cast<double>(2 * data.rows.size() * model.support.size()));
  resources.predicted_values = 2e9;  // about a second's work
  batch();
  CHECK(simulator::counters().calls == 0);
  resources.predicted_values = 2e11;
  CHECK_THAT(batch(), Catch::Matchers::Approx(on_cpu).margin(1e-10));
  CHECK(simulator::counters().launches > 0);
}

TEST_CASE("placement: a machine's ranks take turns among its GPUs, and share their memory") {
  struct Rank : Communicator {
    explicit Rank(int on_node) {  // of 4 on the first of 2 machines, which get ranks in turn
      rank_ = 2 * on_node, size_ = 8;
      rank_on_node_ = on_node, ranks_on_node_ = 4;
    }
  };
  const TestDevice device;
  simulator::reset({.devices = 4, .capacity = 1'000'000});
  for (int rank = 0; rank < 4; ++rank) {
    const GpuGrant alone = grant_one_gpu(load_gpu_module(), {.library_bytes = 1000}, Rank(rank));
    CHECK(alone.gpu == rank);
    CHECK(alone.bytes == 999'000);
    const GpuGrant shared =
        grant_one_gpu(load_gpu_module(), {.numbers = {3, 1}, .library_bytes = 0}, Rank(rank));
    CHECK(shared.gpu == (rank % 2 == 0 ? 3 : 1));
    CHECK(shared.bytes == 500'000);
  }

  // A launcher may show each rank a GPU of its own, which looks the same as one for all.
  simulator::reset({.devices = 1, .capacity = 1'000'000});
  const auto granted = [](std::size_t memory) {
    return grant_one_gpu(load_gpu_module(), {.memory = memory, .library_bytes = 1000}, Rank(2)).bytes;
  };
  CHECK(granted(GpuOptions::kNoCap) == 249'000);
  CHECK(granted(900'000) == 900'000);
  CHECK(granted(2'000'000) == 999'000);
}

}  // namespace
}  // namespace lgpu::test
