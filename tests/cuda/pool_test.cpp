// What lasts on a GPU from one job to the next.

#include "cuda/runtime/pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include "cuda/runtime/device_scope.h"
#include "cuda/runtime/gpu.h"
#include "device/gpu_module.h"
#include "simulator/simulator.h"
#include "support/catch.h"
#include "task.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

std::size_t bytes_in_use() {
  std::size_t free = 0, total = 0;
  cudaMemGetInfo(&free, &total);
  return total - free;
}

TEST_CASE("pool: a second fit creates no handle and allocates nothing, until the pool is released") {
  const TestDevice device;
  // With cuBLAS, and with cuSPARSE.
  const bool dense = GENERATE(true, false);
  Task task(dense ? Shape{.rows = 300, .columns = 20, .classes = 3}
                  : Shape{.rows = 300, .columns = 3000, .per_row = 20, .classes = 0},
            {dense}, dense ? Solver::kLogistic : Solver::kSquaredRegression);
  task.set_cost(0.1);
  const std::size_t free = load_gpu_module().free_bytes(0);
  task.solve(Device::kGpu);
  const std::vector<double> expected = task.weights;
  const simulator::Counters first = simulator::counters();
  REQUIRE(first.handles > 0);
  CHECK(bytes_in_use() > 0);
  CHECK(load_gpu_module().free_bytes(0) == free);

  task.solve(Device::kGpu);
  CHECK((task.weights == expected));
  CHECK(simulator::counters().handles == first.handles);
  CHECK(simulator::counters().allocations == first.allocations);

  release_gpu_memory();
  CHECK(bytes_in_use() == 0);
  task.solve(Device::kGpu);
  CHECK((task.weights == expected));
  CHECK(simulator::counters().handles > first.handles);
}

TEST_CASE("pool: a forked child releases nothing of its parent's") {
  const TestDevice device;
  Task task({.rows = 100, .columns = 5, .classes = 3}, {});
  task.solve(Device::kGpu);
  const auto calls_to_release = [] {
    const std::size_t before = simulator::counters().calls;
    release_gpu_memory();
    return simulator::counters().calls - before;
  };
  const pid_t child = fork();
  if (child == 0) _exit(calls_to_release() == 0 ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(calls_to_release() > 0);
}

TEST_CASE("pool: it is bounded, and counts towards the next job's cap") {
  const TestDevice device;
  const gpu::DeviceScope scope(0);
  constexpr std::size_t kBlock = 1 << 20;
  {
    gpu::Gpu gpu({}, 1, 1);
    gpu.allocate<std::byte>(gpu::kKeptDeviceBytes + 1);
    for (int block = 0; block < 5; ++block) gpu.allocate<std::byte>(kBlock);
  }
  CHECK(bytes_in_use() == 5 * kBlock);
  gpu::Gpu capped({.bytes = 3 * kBlock}, 1, 1);
  capped.allocate<std::byte>(kBlock / 2);
  CHECK(bytes_in_use() == 2 * kBlock + kBlock / 2);

  // What a running job holds is not kept either.
  gpu::empty_pool();
  capped.free_since({});
  CHECK(bytes_in_use() == 0);
}

TEST_CASE("pool: nothing is used or freed that the program has destroyed by resetting the GPU") {
  const TestDevice device;
  Task task({.rows = 100, .columns = 5, .classes = 3}, {});
  task.solve(Device::kGpu);
  simulator::reset_devices();
  if (GENERATE(true, false)) release_gpu_memory();
  task.solve(Device::kGpu);
  task.certify_weights();
}

}  // namespace
}  // namespace lgpu::test
