// What only the simulated device can show: traffic, memory, and what happens when a GPU fails.

#include "optim/placement.h"

#include <cuda_runtime_api.h>

#include <catch2/catch.hpp>
#include <numeric>

#include "executor_check.h"
#include "optim/gpu_module.h"
#include "simulator/simulator.h"
#include "support/matrices.h"
#include "support/reference.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

using Catch::Contains;
using simulator::Failure;

// So many problems repay a GPU's start-up, if each is large enough to repay its launches.
constexpr std::size_t kManyProblems = 1'000'000;

// One-vs-rest logistic regression, for a Placement.
struct Task {
  Task(const Shape& shape, bool dense, Precision precision = Precision::kSingle)
      : table(make_table(shape)),
        data(pack_as(table, dense, precision, 2)),
        job{.data = &data, .labels = table.labels, .width = static_cast<std::size_t>(shape.classes)},
        weights(job.width * data.columns()) {
    for (int label = 1; label <= shape.classes; ++label) {
      batch.entries.push_back(
          {{.positive_label = static_cast<double>(label)}, {.gradient = 1e-3, .gap = 1e-3}});
    }
  }

  std::vector<Standing> solve(Device device) {
    transcript.warnings.clear();
    std::fill(weights.begin(), weights.end(), 0);
    return Placement(job, kManyProblems, device, {}, transcript).solve(batch, weights, /*warm=*/false);
  }

  void certify_weights() const {
    std::vector<int> labels(job.width);
    std::iota(labels.begin(), labels.end(), 1);
    std::vector<double> unpacked(job.width * table.columns());
    for (std::size_t slot = 0; slot < job.width; ++slot) {
      data.map.unpack_weights(&weights[slot * data.columns()], &unpacked[slot], job.width, 1);
    }
    const ModelShape shape{.classes = static_cast<int>(job.width),
                           .features = static_cast<int>(table.columns())};
    CHECK(certify(table, {shape, labels.data(), unpacked.data()}, options_for(Solver::kLogistic))
              .gradient_ratio <= 1);
  }

  Table table;
  Dataset data;
  Job job;
  Batch batch;
  std::vector<double> weights;
  Transcript transcript;
};

const Shape kTiny{.rows = 40, .columns = 5, .classes = 3};
const Shape kWorthwhile{.rows = 500, .columns = 130, .classes = 3};

// The calls of a solve, once the self-check is behind it.
std::size_t count_calls(Task& task, Device device) {
  task.solve(device);
  simulator::reset();
  task.solve(device);
  return simulator::counters().calls;
}

void expect_clean_device() {
  REQUIRE(simulator::violations() == std::vector<std::string>());
  REQUIRE(simulator::live_objects() == 0);
}

TEST_CASE("placement: X crosses once, and a solve moves only scalars") {
  const TestDevice device;
  const bool dense = GENERATE(true, false);
  Task task({.rows = 3000, .columns = dense ? 40U : 9000U, .per_row = dense ? 0U : 40U, .classes = 3}, dense);
  task.solve(Device::kGpu);
  simulator::reset();

  Placement placement(task.job, 1, Device::kGpu, {}, task.transcript);
  const std::size_t rows = task.data.rows;
  const std::size_t x_bytes = dense ? rows * task.data.stride * sizeof(float)
                                    : task.data.entries * (sizeof(float) + sizeof(int)) + rows * sizeof(int);
  CHECK(simulator::counters().uploaded_bytes == x_bytes + rows * sizeof(float));

  task.batch.entries.resize(1);  // so that the steps reported are all the steps made
  std::size_t cg_steps = 0;
  simulator::Counters first;
  simulator::Counters last;
  task.batch.on_move = [&](std::size_t, const Standing& now) {
    cg_steps += now.cg_steps;
    (now.iterations == 0 ? first : last) = simulator::counters();
  };
  const simulator::Counters before = simulator::counters();
  for (int batch = 0; batch < 2; ++batch) {
    cg_steps = 0;
    const Standing end = placement.solve(task.batch, task.weights, false)[0];
    REQUIRE(end.rejections == 0);
    REQUIRE(end.iterations >= 3);
    const std::size_t states = task.job.width * sizeof(ProblemState);
    const std::size_t newton_steps = end.iterations;
    CHECK(last.waits - first.waits <= cg_steps + 2 * newton_steps);
    CHECK(last.downloaded_bytes - first.downloaded_bytes <=
          cg_steps * sizeof(std::uint32_t) + 2 * newton_steps * states);
    CHECK(last.uploaded_bytes - first.uploaded_bytes <= 3 * newton_steps * states);
  }
  CHECK(simulator::counters().allocations == before.allocations);
  CHECK(simulator::counters().uploaded_bytes - before.uploaded_bytes < x_bytes / 4);
}

TEST_CASE("placement: the memory estimate is generous, but by less than twice") {
  const TestDevice device;
  const bool dense = GENERATE(true, false);
  const GpuModule& cuda = load_gpu_module();
  const Task task(
      {.rows = 100'000, .columns = dense ? 30U : 400'000U, .per_row = dense ? 0U : 30U, .classes = 5}, dense,
      Precision::kDouble);
  cuda.make_workspace(task.job);
  const std::size_t used = simulator::counters().peak_bytes;
  const std::size_t estimate = cuda.needed_bytes(task.job) - gpu::kLibraryBytes;
  CHECK(used <= estimate);
  CHECK(estimate <= 2 * used);
}

TEST_CASE("placement: auto uses a GPU only where it is there, large enough and worth it") {
  const TestDevice device;
  Task task(kWorthwhile, true);
  const auto uses_gpu = [&](const simulator::Settings& settings, std::size_t problems, Device wanted) {
    simulator::reset(settings);
    Placement(task.job, problems, wanted, {}, task.transcript).solve(task.batch, task.weights, false);
    task.certify_weights();
    return simulator::counters().uploads > 0;
  };
  CHECK(uses_gpu({}, kManyProblems, Device::kAuto));
  CHECK(!uses_gpu({.devices = 0}, kManyProblems, Device::kAuto));
  CHECK(!uses_gpu({.capacity = 100'000}, kManyProblems, Device::kAuto));
  CHECK(!uses_gpu({}, kManyProblems, Device::kCpu));
  CHECK(simulator::counters().calls == 0);
  CHECK(!uses_gpu({}, 3, Device::kAuto));
  CHECK(simulator::counters().calls == 0);
  CHECK(task.transcript.warnings.empty());
}

TEST_CASE("placement: the rule behind auto") {
  const auto repays = [](std::size_t values, std::size_t dense_columns, std::size_t problems, int threads) {
    Dataset data;
    data.entries = values;
    data.stride = data.map.packed_columns = dense_columns;
    return repays_gpu({.data = &data, .labels = {}, .threads = threads}, problems);
  };
  CHECK(!repays(3000, 0, kManyProblems, 1));
  CHECK(!repays(60'000'000, 0, 1, 2));
  CHECK(repays(80'000'000, 0, 1, 2));
  CHECK(!repays(80'000'000, 0, 1, 16));
  CHECK(repays(80'000'000, 0, 10, 16));
  CHECK(repays(80'000'000, 800, 1, 2));
  CHECK(!repays(80'000'000, 24, 1, 2));
}

TEST_CASE("placement: errors name their cause and a remedy") {
  const TestDevice device;
  Task task(kWorthwhile, GENERATE(true, false));
  const auto expect = [&](const simulator::Settings& settings, const char* cause, const char* remedy,
                          bool auto_warns) {
    simulator::reset(settings);
    // A GPU is checked only before its first job, and no other case uses this one.
    if (settings.wrong_products) cudaSetDevice(settings.devices - 1);
    CHECK_THROWS_WITH(task.solve(Device::kGpu),
                      Contains(cause) && Contains(remedy) && Contains("--device cpu"));
    task.solve(Device::kAuto);
    task.certify_weights();
    REQUIRE(task.transcript.warnings.size() == (auto_warns ? 1 : 0));
    if (auto_warns) CHECK_THAT(task.transcript.warnings[0], Contains(cause) && Contains("on the CPU"));
    expect_clean_device();
  };
  expect({.devices = 0}, "sees no GPU", "CUDA_VISIBLE_DEVICES", false);
  expect({.old_driver = true}, "driver version is insufficient", "newer NVIDIA driver", true);
  expect({.capacity = 200'000}, "out of memory", "Free some of the GPU's memory", false);
  expect({.devices = 4, .wrong_products = true}, "self-check", "nvidia-smi", true);
}

TEST_CASE("placement: a failure of any one call is an error or harmless, and leaks nothing") {
  const TestDevice device;
  Task task(kTiny, GENERATE(true, false));
  task.batch.most_iterations = 1;
  const std::size_t calls = count_calls(task, Device::kGpu);
  const std::vector<double> expected = task.weights;
  std::size_t dropped = 0;
  for (std::size_t call = 0; call < calls; ++call) {
    CAPTURE(call);
    simulator::reset();
    simulator::fail_call(call, Failure::kPassing);
    try {
      task.solve(Device::kGpu);
      REQUIRE(task.weights == expected);
      if (simulator::counters().failed_releases == 0) ++dropped;
    } catch (const DeviceError& error) {
      REQUIRE_THAT(error.what(), Contains("the GPU failed in"));
      REQUIRE(dropped == 0);
    }
    expect_clean_device();
  }
  CHECK(dropped == 2);  // destructors ask for the current device, and wait for the stream
}

TEST_CASE("placement: auto finishes on the CPU, wherever the GPU fails") {
  const TestDevice device;
  Task task(kWorthwhile, GENERATE(true, false));
  const Failure failure = GENERATE(Failure::kPassing, Failure::kFatal);
  const std::size_t calls = count_calls(task, Device::kAuto);
  for (std::size_t call = 0; call < calls * 9 / 10; call += 3 + call / 2) {
    CAPTURE(call);
    simulator::reset();
    simulator::fail_call(call, failure);
    task.solve(Device::kAuto);
    task.certify_weights();
    CHECK(task.transcript.warnings.size() == 1);
    expect_clean_device();
  }
}

TEST_CASE("placement: auto goes on from the last accepted weights if it can read them") {
  const TestDevice device;
  Task task(kWorthwhile, true);
  const Failure failure = GENERATE(Failure::kPassing, Failure::kFatal);
  std::vector<double> objectives;
  task.batch.on_move = [&](std::size_t slot, const Standing& now) {
    if (slot != 0) return;
    objectives.push_back(now.objective);
    if (objectives.size() == 3) simulator::fail_call(0, failure);
  };
  Placement placement(task.job, kManyProblems, Device::kAuto, {}, task.transcript);
  placement.solve(task.batch, task.weights, false);
  task.certify_weights();
  REQUIRE(objectives.size() > 3);
  REQUIRE(objectives[2] < 0.9 * objectives[0]);
  CHECK(objectives[3] == Approx(objectives[failure == Failure::kPassing ? 2 : 0]));

  // Later batches stay on the CPU.
  expect_clean_device();
  placement.solve(task.batch, task.weights, false);
  CHECK(task.transcript.warnings.size() == 1);
}

TEST_CASE("placement: a job stays on its GPU, and leaves the caller's current") {
  const TestDevice device;
  simulator::reset({.devices = 3});
  const auto current = [] {
    int number = -1;
    cudaGetDevice(&number);
    return number;
  };
  Task task(kTiny, GENERATE(true, false));
  task.batch.on_move = [&](std::size_t, const Standing&) { CHECK(current() == 2); };
  cudaSetDevice(1);
  {
    Placement placement(task.job, 1, Device::kGpu, {}, task.transcript);
    cudaSetDevice(2);
    placement.solve(task.batch, task.weights, false);
  }
  task.certify_weights();
  CHECK(current() == 2);
}

TEST_CASE("placement: cancelling leaves nothing on the GPU") {
  const TestDevice device;
  Task task(kTiny, false);
  task.batch.on_move = [](std::size_t, const Standing&) { throw std::runtime_error("cancelled"); };
  CHECK_THROWS_WITH(task.solve(Device::kGpu), "cancelled");
}

TEST_CASE("executor: batches go through SpMM where that is repeatable") {
  const TestDevice device;
  const Dataset data =
      random_dataset({597, 43, 0.2}, false, GENERATE(Precision::kSingle, Precision::kDouble), 3);
  const auto calls_with = [&](int version) {
    simulator::reset({.cusparse_version = version});
    check_executor(data, 5, {data.entries / 2, 0});
    expect_clean_device();
    return simulator::counters().calls;
  };
  CHECK(calls_with(12700) < calls_with(12603));
}

}  // namespace
}  // namespace lgpu::test
