// What only the simulated device can show of multi-label training: its traffic, several GPUs, and failures.

#include "clean_device.h"
#include "label_case.h"
#include "simulator/simulator.h"
#include "solvers/descent/placed_screen.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

constexpr Shape kFewLabelledRows{.rows = 300, .columns = 200, .per_row = 9, .classes = 14};

TEST_CASE("screen: a wider call has no more launches or waits, and X does not travel again") {
  const TestDevice device;
  Table table = make_table({.rows = 1000, .columns = 200, .per_row = 40});
  const auto x = descent::pack_sparse_rows(table, survey(table), Precision::kSingle, 1);
  const GpuOptions gpus;
  Observer silent;
  descent::PlacedScreen screen(*x, {}, 1000, {Device::kGpu, gpus, 1, silent});
  const SparseVector weights{{3, 7}, {1, -1}};
  const auto cost_of = [&](std::size_t count) {
    std::vector<descent::Screen::HighestQuery> queries(count, {&weights, 0, 5});
    const simulator::Counters before = simulator::counters();
    screen.find_highest(queries);
    const simulator::Counters after = simulator::counters();
    CHECK(queries.back().hits.size() == 5);
    CHECK(after.allocations == before.allocations);
    CHECK(after.uploaded_bytes - before.uploaded_bytes <= 100 * count);
    CHECK(after.downloaded_bytes - before.downloaded_bytes <= 100 * count);
    CHECK(after.waits - before.waits <= 2);
    return after.launches - before.launches;
  };
  CHECK(cost_of(4) == cost_of(200));
}

TEST_CASE("screen: several GPUs share the rows, and auto leaves a small job alone") {
  const TestDevice device;
  LabelCase given(kFewLabelledRows);
  given.train(Device::kAuto);
  CHECK(simulator::counters().calls == 0);
  simulator::reset({.devices = 3});
  given.options.gpus.numbers = {0, 2};
  given.certify(given.train(Device::kGpu));
  CHECK((given.heard.use.gpus == 2 && simulator::counters().started_devices == 0b101));
}

TEST_CASE("screen: the model of a GPU's times has about the launches and waits that are counted") {
  const TestDevice device;
  LabelCase given(kFewLabelledRows);
  OperationTally tally;
  load_gpu_module().take_tally(tally);
  given.train(Device::kGpu);
  load_gpu_module().take_tally(tally);
  CHECK((tally.problems[kScreenHighest] >= 17 && tally.problems[kScreenLosses] >= 17));
  const GpuWork work = GpuShape{300, 200, 300 * 9}.work(tally);
  CHECK(work.launches == Approx(simulator::counters().launches).epsilon(0.3));
  CHECK(work.waits == Approx(simulator::counters().waits).epsilon(0.3).margin(20));
}

TEST_CASE("screen: if memory is taken after planning, mix and auto plan again with less") {
  const TestDevice device;
  LabelCase given({.rows = 700, .columns = 101, .classes = 15});
  given.options.cost = 0.002;
  given.options.gpus.always_faster = true;
  given.train(Device::kGpu);
  const std::size_t needed = given.heard.use.peak_gpu_bytes;
  simulator::reset({.capacity = 2 * needed, .blas_workspace = needed * 3 / 2});
  given.certify(given.train(GENERATE(Device::kMix, Device::kAuto)));
  CHECK((given.heard.use.device == "mix" && given.heard.warnings.empty()));
}

TEST_CASE("screen: a GPU that lies is found out") {
  const TestDevice device;
  LabelCase given({.rows = 300, .columns = 40, .per_row = GENERATE(0U, 9U), .classes = 14});
  given.options.gpus.always_faster = true;
  simulator::reset({.wrong_products = true});
  CHECK_THROWS_WITH(given.train(Device::kGpu), Contains("self-check"));
  given.certify(given.train(Device::kAuto));
  REQUIRE(given.heard.warnings.size() == 1);
  CHECK((given.heard.use.device == "cpu" && given.heard.warnings[0].find("self-check") != std::string::npos));
}

TEST_CASE("screen: auto goes on on the CPU after a failure at any time") {
  const TestDevice device;
  LabelCase given(kFewLabelledRows);
  given.options.gpus.always_faster = true;
  given.train(Device::kAuto);
  REQUIRE(given.heard.use.device == "gpu");
  const std::size_t calls = simulator::counters().calls;
  for (std::size_t call = 0; call + 40 < calls; call += 1 + call / 2) {
    simulator::reset();
    simulator::fail_call(call, simulator::Failure::kFatal);
    given.certify(given.train(Device::kAuto));
    CHECK((given.heard.use.device == "cpu" && given.heard.warnings.size() <= 1));
    expect_clean_device();
  }
  simulator::reset();
}

}  // namespace
}  // namespace lgpu::test
