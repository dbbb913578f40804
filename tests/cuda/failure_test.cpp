// What happens when a GPU fails, which only the simulated device can show.

#include <cuda_runtime_api.h>

#include "clean_device.h"
#include "factor_case.h"
#include "kernel_case.h"
#include "linear/train.h"
#include "simulator/simulator.h"
#include "solvers/newton/placement.h"
#include "support/catch.h"
#include "task.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

using simulator::Failure;

// As few calls as show every kind: dense from two threads, sparse, and dense on two GPUs.
struct SmallTask : Task {
  explicit SmallTask(int variant)
      : Task({.rows = 40, .columns = 3, .classes = 0},
             {variant != 1, 2, Precision::kSingle, variant == 0 ? 2 : 1}, Solver::kSquaredRegression) {
    if (variant == 2) options.gpus.numbers = {0, 1};
    options.gpus.always_faster = true;
    set_cost(0.001);
    batch.refinements = 1;
    batch.entries[0].rule = {.gradient = 0.01, .gap = 0.005};
  }
};

// The calls of a solve, once the self-check is behind it.
std::size_t count_calls(Task& task, Device device, const simulator::Settings& settings = {}) {
  simulator::reset(settings);
  task.solve(device);
  simulator::reset(settings);
  task.solve(device);
  return simulator::counters().calls;
}

TEST_CASE("failures: errors name their cause and a remedy") {
  const TestDevice device;
  Task task({.rows = 500, .columns = 130, .classes = 3}, {GENERATE(true, false)});
  task.options.gpus.always_faster = true;
  const auto expect = [&](const simulator::Settings& settings, const char* cause, const char* remedy) {
    simulator::reset(settings);
    // A GPU is checked only before its first job, and no other case uses this one.
    if (settings.wrong_products) cudaSetDevice(settings.devices - 1);
    for (const Device insisting : {Device::kGpu, Device::kMix})
      CHECK_THROWS_WITH(task.solve(insisting),
                        Contains(cause) && Contains(remedy) && Contains("--device cpu"));
    task.solve(Device::kAuto);
    task.certify_weights();
    // Of a machine without a GPU, auto says nothing.
    REQUIRE(task.transcript.warnings.size() == (settings.devices == 0 ? 0 : 1));
    for (const std::string& warning : task.transcript.warnings)
      CHECK_THAT(warning, Contains(cause) && Contains("on the CPU"));
    expect_clean_device();
  };
  expect({.devices = 0}, "sees no GPU", "CUDA_VISIBLE_DEVICES");
  expect({.old_driver = true}, "driver version is insufficient", "newer NVIDIA driver");
  expect({.capacity = 200'000}, "out of memory", "Free some of the GPU's memory");
  expect({.devices = 8, .wrong_products = true}, "self-check", "nvidia-smi");
}

TEST_CASE("failures: cuSPARSE and our sparse kernel each take over from the other") {
  const TestDevice device;
  const bool ours_is_wrong = GENERATE(true, false);
  Task task({.rows = 300, .columns = 3000, .per_row = 20, .classes = ours_is_wrong ? 3 : 0}, {false},
            ours_is_wrong ? Solver::kLogistic : Solver::kSquaredRegression);
  task.set_cost(0.1);
  task.options.gpus.numbers = {8};  // which no other case has checked
  simulator::reset(
      {.devices = 9, .wrong_sparse_library = !ours_is_wrong, .wrong_own_products = ours_is_wrong});
  task.solve(Device::kGpu);
  task.certify_weights();
  REQUIRE(task.transcript.warnings.size() == 1);
  CHECK_THAT(task.transcript.warnings[0], Contains("others take over"));
}

TEST_CASE("failures: if memory is taken after planning, mix and auto plan again with less") {
  const TestDevice device;
  Task task({.rows = 6000, .columns = 130, .classes = 3}, {true, 20});
  task.options.gpus.always_faster = true;
  task.options.gpus.library_bytes = 0;
  constexpr std::size_t kCapacity = 100'000'000;
  const std::size_t data_bytes = task.job.data->entries * sizeof(float);
  const auto leave = [&](std::size_t bytes) {
    simulator::reset({.capacity = kCapacity, .blas_workspace = kCapacity - bytes});
  };
  task.options.gpus.memory = 2 * data_bytes;
  for (const Device wanted : {Device::kMix, Device::kAuto}) {
    leave(data_bytes / 2);
    task.solve(wanted);
    task.certify_weights();
    CHECK((task.use.device == "mix" && task.transcript.warnings.empty()));
    leave(1000);
    task.solve(wanted);
    task.certify_weights();
    CHECK((task.use.device == "cpu" && task.transcript.warnings.size() == 1));
  }
  CHECK_THROWS_WITH(task.solve(Device::kGpu), Contains("out of memory"));
}

TEST_CASE("failures: a failure of any one call is an error or harmless with gpu and mix, and leaks nothing") {
  const TestDevice device;
  SmallTask task(GENERATE(0, 1, 2));
  const simulator::Settings settings{.devices = 2};
  const bool split = !task.options.gpus.numbers.empty();
  const Device wanted = split ? Device::kMix : Device::kGpu;
  const std::size_t calls = count_calls(task, wanted, settings);
  const std::vector<double> expected = task.weights;
  std::size_t dropped = 0;
  for (std::size_t call = 0; call < calls; ++call) {
    CAPTURE(call);
    simulator::reset(settings);
    simulator::fail_call(call, Failure::kPassing);
    try {
      task.solve(wanted);
      REQUIRE(task.weights == expected);
      if (simulator::counters().failed_releases == 0) ++dropped;
    } catch (const DeviceError& error) {
      REQUIRE_THAT(error.what(), Contains("the GPU failed in") && Contains("--device cpu"));
      REQUIRE(dropped == 0);
    }
    expect_clean_device();
  }
  // For each GPU, destructors set the device and wait for its own stream and for each lane's.
  CHECK(dropped == (split ? 2U : 1U) * (2 + task.job.threads));
}

TEST_CASE("failures: a failure of any one call leaves auto a certified model from the CPU") {
  const TestDevice device;
  SmallTask task(GENERATE(0, 1, 2));
  const simulator::Settings settings{.devices = 2};
  const std::size_t calls = count_calls(task, Device::kAuto, settings);
  bool in_destructors = false;
  for (std::size_t call = 0; call < calls; ++call) {
    CAPTURE(call);
    simulator::reset(settings);
    simulator::fail_call(call, call % 2 == 0 ? Failure::kPassing : Failure::kFatal);
    task.solve(Device::kAuto);
    task.certify_weights();
    in_destructors |= task.use.device != "cpu";
    REQUIRE(task.transcript.warnings.size() == (in_destructors ? 0 : 1));
    REQUIRE((!in_destructors || call > calls / 2));
    expect_clean_device();
  }
}

TEST_CASE("failures: a failure of any one call of the self-check is survived too") {
  const TestDevice device;
  SmallTask task(GENERATE(0, 1));
  // No other case has checked these two GPUs.
  const auto calls_on = [&](int gpu, std::size_t failing_call) {
    simulator::reset({.devices = 7});
    simulator::fail_call(failing_call, Failure::kFatal);
    task.options.gpus.numbers = {gpu};
    task.solve(Device::kAuto);
    task.certify_weights();
    expect_clean_device();
    return simulator::counters().calls;
  };
  constexpr std::size_t kNever = 1'000'000;
  const std::size_t with_check = calls_on(5, kNever);
  const std::size_t of_check = with_check - calls_on(5, kNever);
  REQUIRE(of_check > 100);
  for (std::size_t call = 0; call < of_check; ++call) {
    CAPTURE(call);
    calls_on(6, call);
    REQUIRE(task.transcript.warnings.size() == 1);
  }
}

TEST_CASE("failures: auto goes on from the last accepted weights if it can read them") {
  const TestDevice device;
  Task task({.rows = 1000, .columns = 130, .classes = 3}, {true, 10});
  const Failure failure = GENERATE(Failure::kPassing, Failure::kFatal);
  const bool mix = GENERATE(false, true);  // whose weights are with the host
  if (mix) task.cap_at_share(0.6);
  task.options.gpus.always_faster = true;
  std::vector<double> objectives;
  task.batch.on_move = [&](std::size_t slot, const SolverStatus& now) {
    if (slot != 0) return;
    objectives.push_back(now.objective);
    if (objectives.size() == 3) simulator::fail_call(0, failure);
  };
  Placement placement(task.job, kManyProblems, Device::kAuto, task.options.gpus, task.transcript);
  REQUIRE(placement.use().device == (mix ? "mix" : "gpu"));
  placement.solve(task.batch, task.weights, false);
  task.certify_weights();
  REQUIRE(objectives.size() > 3);
  REQUIRE(objectives[2] < 0.9 * objectives[0]);
  CHECK(objectives[3] == Approx(objectives[failure == Failure::kPassing || mix ? 2 : 0]));

  // Later batches stay on the CPU.
  expect_clean_device();
  placement.solve(task.batch, task.weights, false);
  CHECK(task.transcript.warnings.size() == 1);
}

TEST_CASE("failures: the CPU takes over a batch that is wider than its own") {
  const TestDevice device;
  Table table = make_table({.rows = 300, .columns = 900, .per_row = GENERATE(4U, 40U), .classes = 50});
  const Failure failure = GENERATE(Failure::kPassing, Failure::kFatal);
  TrainOptions options = options_for(Solver::kLogistic);
  options.device = Device::kAuto;
  options.gpus.always_faster = true;
  const auto train_and_certify = [&] {
    Transcript transcript;
    CHECK(certify(table, train(table, table.labels, options, transcript).view(), options).gradient_ratio <=
          1);
    expect_clean_device();
    return transcript.warnings.size();
  };
  train_and_certify();  // for the self-check
  simulator::reset();
  REQUIRE(train_and_certify() == 0);
  const std::size_t calls = simulator::counters().calls;
  for (std::size_t call = 0; call < calls * 0.9; call += calls / 12) {
    CAPTURE(call);
    simulator::reset();
    simulator::fail_call(call, failure);
    CHECK(train_and_certify() == 1);
  }
}

TEST_CASE("failures: a GPU that goes wrong after its self-check gives no model") {
  const TestDevice device;
  // cuBLAS's products are 1% too large, or our own kernel never sums a row.
  const bool dense = GENERATE(true, false);
  const int classes = dense ? kWidestNarrowBatch + 1 : 3;
  Task task({.rows = 500, .columns = 140, .per_row = dense ? 0U : 40U, .classes = classes}, {dense});
  task.options.gpus.always_faster = true;
  task.solve(Device::kGpu);
  simulator::reset({.wrong_products = true});
  CHECK_THROWS_WITH(task.solve(Device::kGpu),
                    Contains("with the CPU on the solution") && Contains("--device cpu"));
  task.solve(Device::kAuto);
  CHECK(task.transcript.warnings.size() == 1);
  task.certify_weights();
}

// Such a gradient looks lost in rounding, so training starts again in float64, which has another kernel.
TEST_CASE("failures: a narrow batch's kernel that goes wrong after its self-check spoils no model") {
  const TestDevice device;
  Table table = make_table({.rows = 2000, .columns = 140, .classes = 3});
  TrainOptions options = options_for(Solver::kLogistic);
  options.device = Device::kGpu;
  options.cost = 0.01;
  Task({.rows = 100, .columns = 140, .classes = 3}, {}).solve(Device::kGpu);
  simulator::reset({.wrong_own_products = true});
  Transcript transcript;
  const Model model = train(table, table.labels, options, transcript);
  CHECK(certify(table, model.view(), options).gradient_ratio <= 1);
}

TEST_CASE("failures: cancelling leaves nothing on the GPU") {
  const TestDevice device;
  Task task({.rows = 40, .columns = 3, .classes = 3}, {false});
  task.batch.on_move = [](std::size_t, const SolverStatus&) { throw std::runtime_error("cancelled"); };
  CHECK_THROWS_WITH(task.solve(Device::kGpu), "cancelled");
}

TEST_CASE("failures: the kernel SVM goes on on the CPU when its GPU fails or computes wrongly") {
  const TestDevice device;
  const KernelCase data(600, 2, GENERATE(1, 40), 2);
  const double expected = data.train(Device::kCpu).objectives.at(0);
  simulator::reset();
  REQUIRE(data.train(Device::kAuto).warnings.empty());
  const std::size_t calls = simulator::counters().calls;
  for (std::size_t call = 0; call < calls * 0.9; call += calls / 15) {
    CAPTURE(call);
    simulator::reset();
    simulator::fail_call(call, Failure::kFatal);
    const KernelCase::Result result = data.train(Device::kAuto);
    CHECK(result.objectives.at(0) == Approx(expected).epsilon(1e-5));
    CHECK(result.warnings.size() == 1);
    expect_clean_device();
  }
  simulator::reset({.wrong_products = true});
  CHECK_THROWS_WITH(data.train(Device::kGpu), Contains("self-check") && Contains("--device cpu"));
}

// A matrix that insists on the GPU, and a working set of its first two rows.
struct KernelOnGpu {
  static constexpr kernel::Function kFunction{kernel::Kind::kPolynomial, 2, 0.5, 0};

  const KernelCase data{20, 5, 1, 2};
  Communicator alone;
  Transcript transcript;
  kernel::Resources resources{alone, transcript, 1, 0, Device::kGpu, {.memory = 400'000, .library_bytes = 0}};
  const kernel::Packed packed = kernel::pack(data.rows, kFunction, 1e-3, 1, alone);
  kernel::Matrix matrix{packed, resources, 0};

  // Returns the alpha of both.
  double solve(const kernel::Packed& from) {
    const std::vector<std::uint32_t> rows{0, 1};
    std::vector<kernel::Variable> pair{{{0, 0}, {1e3, 0}, -1, 0}, {{0, 0}, {0, 1e3}, 1, 1}};
    const std::size_t steps = matrix.solve({from, rows, pair, {{0, 1}, 1e-3, 1}});
    CHECK(steps == 1);
    return pair[0].alpha[0];
  }
};

TEST_CASE("failures: a kernel SVM's working set that outgrows the GPU is solved on the host") {
  const TestDevice device;
  KernelOnGpu job;
  const KernelCase more(30'000, 5, 1, 2);  // as if from other ranks. It begins with the same rows
  const double on_host = job.solve(kernel::pack(more.rows, KernelOnGpu::kFunction, 1e-3, 1, job.alone));
  const std::size_t launches = simulator::counters().launches;
  CHECK(job.solve(job.packed) == Approx(on_host).epsilon(1e-5));
  CHECK(simulator::counters().launches > launches);
  CHECK(job.transcript.warnings.empty());
}

TEST_CASE("failures: a kernel SVM's first step on a GPU shows a wrong matrix") {
  const TestDevice device;
  KernelOnGpu job;
  const KernelCase more(30'000, 5, 1, 2);
  if (GENERATE(false, true))  // a set that the host solves does not count as the first
    job.solve(kernel::pack(more.rows, KernelOnGpu::kFunction, 1e-3, 1, job.alone));
  simulator::reset({.wrong_products = true});
  CHECK_THROWS_WITH(job.solve(job.packed), Contains("disagrees with the CPU on a step"));
}

TEST_CASE("failures: a factorisation starts again on the CPU when its GPU fails") {
  const TestDevice device;
  FactorCase data{.users = 30, .items = 20};
  data.options.epochs = 2;
  const double expected = data.train(Device::kCpu).rmse;
  simulator::reset();
  REQUIRE(data.train(Device::kAuto).warnings == 0);
  const std::size_t calls = simulator::counters().calls;
  for (std::size_t call = 0; call < calls * 0.9; call += calls / 25) {
    CAPTURE(call);
    simulator::reset();
    simulator::fail_call(call, Failure::kFatal);
    const FactorCase::Result result = data.train(Device::kAuto);
    CHECK(result.rmse == expected);
    CHECK(result.warnings == 1);
    expect_clean_device();
  }
}

}  // namespace
}  // namespace lgpu::test
