// The kernel SVM on a GPU, against the CPU. tests/kernel/ holds the CPU to independent answers.

#include <cmath>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "device/gpu_module.h"
#include "kernel/products.h"
#include "kernel/simd.h"
#include "kernel/slopes.h"
#include "kernel/working_set.h"
#include "kernel_case.h"
#include "support/catch.h"
#include "test_device.h"

namespace lgpu::test {
namespace {

double kernel_plainly(const kernel::Function& function, const kernel::Row& a, const kernel::Row& b) {
  std::map<std::uint32_t, std::pair<double, double>> cells;
  for (std::size_t e = 0; e < a.size; ++e) cells[a.columns[e]].first = a.values[e];
  for (std::size_t e = 0; e < b.size; ++e) cells[b.columns[e]].second = b.values[e];
  double dot = 0, distance = 0;
  for (const auto& [column, cell] : cells) {
    dot += cell.first * cell.second;
    distance += std::pow(cell.first - cell.second, 2);
  }
  return function.kind == kernel::Kind::kRbf
             ? std::exp(-function.gamma * distance)
             : std::pow(function.gamma * dot + function.coef0, function.degree);
}

TEST_CASE("kernel: products, with and without the cache, are those of a plain loop") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  // Dense; sparse but written out; sparse; sparse with rows that are cut.
  const auto [filled, spread] =
      GENERATE(std::pair(33, 1), std::pair(5, 7), std::pair(9, 41), std::pair(300, 37));
  const double rounding = GENERATE(1e-3, 1e-12);
  const kernel::Function function{filled < 9 ? kernel::Kind::kPolynomial : kernel::Kind::kRbf, 3, 0.5, -0.25};
  CAPTURE(filled, rounding);
  const KernelCase data(71, filled, spread, 2);
  Communicator alone;
  const kernel::Packed packed = kernel::pack(data.rows, function, rounding, 1, alone);
  const auto products = load_gpu_module().make_kernel_products(packed, {.bytes = 2'000'000});
  const std::vector<std::uint32_t> targets = {70, 3, 4, 5, 19, 0, 33, 34, 41, 42, 50, 69, 12};
  REQUIRE(products->aim(targets, 4) == 4);

  constexpr std::uint32_t kNoSlot = kernel::Sources::kNoSlot;
  const auto check = [&](const std::vector<std::uint32_t>& rows, std::vector<std::uint32_t> slots,
                         std::size_t known, std::size_t outputs) {
    slots.resize(rows.size(), kNoSlot);
    std::vector<double> weights(rows.size() * outputs), sums(targets.size() * outputs);
    for (std::size_t j = 0; j < weights.size(); ++j) weights[j] = std::sin(j + 1);
    products->multiply({packed, rows, weights, slots, known}, sums.data());
    for (std::size_t at = 0; at < sums.size(); ++at) {
      double sum = 0;
      for (std::size_t j = 0; j < rows.size(); ++j) {
        sum += weights[j * outputs + at % outputs] *
               kernel_plainly(function, data.rows[targets[at / outputs]], data.rows[rows[j]]);
      }
      CHECK(sums[at] == Approx(sum).epsilon(0).margin(packed.single ? 1e-5 : 1e-12));
    }
  };
  check({7}, {2}, 0, 1);
  check({7, 70, 1, 8, 22}, {2, 0, kNoSlot, 3}, 1, 1);
  check({8, 70, 7}, {3, 0, 2}, 3, 1);
  std::vector<std::uint32_t> many(37);
  for (std::uint32_t j = 0; j < many.size(); ++j) many[j] = j * 5 % 71;
  check(many, {}, 0, 3);
}

// Multiples of 1 / 255, of both signs, with the digits that a file would have.
KernelCase pixel_case(std::size_t filled, std::size_t spread) {
  KernelCase data(71, filled, spread, 2);
  for (double& value : data.values) value = std::round(std::round(value * 2550) / 255 * 1e7) / 1e7;
  return data;
}

TEST_CASE("kernel: multiples of one unit are stored as integers, whose products are those of a plain loop") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  // Full rows of an odd width; rows with gaps.
  const KernelCase data = pixel_case(67, GENERATE(1, 2));
  const kernel::Function function{GENERATE(kernel::Kind::kRbf, kernel::Kind::kPolynomial), 3, 0.005, -0.25};
  Communicator alone;
  const kernel::Packed packed = kernel::pack(data.rows, function, 1e-3, 2, alone);
  CHECK(packed.unit == Approx(kernel::loops<float>().takes_multiples ? 1.0 / 255 : 0));
  const auto check = [&](kernel::Products& products) {
    const std::vector<std::uint32_t> targets = {70, 3, 4, 5, 19, 0, 33}, slots(69, kernel::Sources::kNoSlot);
    std::vector<std::uint32_t> rows;
    std::vector<double> weights, sums(targets.size());
    for (std::uint32_t j = 0; j < slots.size(); ++j) {
      rows.push_back(j * 5 % 71);
      weights.push_back(std::sin(j + 1));
    }
    products.aim(targets, 0);
    products.multiply({packed, rows, weights, slots}, sums.data());
    for (std::size_t i = 0; i < targets.size(); ++i) {
      double sum = 0;
      for (std::size_t j = 0; j < rows.size(); ++j)
        sum += weights[j] * kernel_plainly(function, data.rows[targets[i]], data.rows[rows[j]]);
      CHECK(sums[i] == Approx(sum).epsilon(0).margin(5e-6));
    }
  };
  check(*kernel::make_cpu_products(packed, 1));
  check(*load_gpu_module().make_kernel_products(packed, {.bytes = 2'000'000}));
}

TEST_CASE("kernel: one value between the multiples, or too large, keeps all rows as floats") {
  KernelCase data(300, 64, 1, 2);
  for (double& value : data.values) value = std::round(value * 50);
  Communicator alone;
  const auto unit_with = [&](double value, double rounding = 1e-3) {
    data.values.back() = value;  // of a row that is not sampled
    const kernel::Packed packed =
        kernel::pack(data.rows, {kernel::Kind::kRbf, 3, 1e-9, 0}, rounding, 2, alone);
    CHECK(packed.single == (rounding > 0));
    return packed.unit;
  };
  CHECK(unit_with(-31'000) == (kernel::loops<float>().takes_multiples ? 1 : 0));
  CHECK(unit_with(33'000) == 0);
  CHECK(unit_with(3.001) == 0);
  CHECK(unit_with(3, 0) == 0);
}

// How far a working set is from its optimum, by slopes from a plain loop.
double gap_plainly(const KernelCase& data, const kernel::Function& function, const kernel::Form& form,
                   const std::vector<kernel::Variable>& start, std::vector<kernel::Variable> moved) {
  for (kernel::Variable& target : moved) {
    for (std::size_t j = 0; j < moved.size(); ++j) {
      target.f += (moved[j].value() - start[j].value()) *
                  kernel_plainly(function, data.rows[target.row], data.rows[moved[j].row]);
    }
  }
  kernel::Extremes extremes;
  extremes.include(moved, form);
  return extremes.gap();
}

TEST_CASE("kernel: one block solves a working set, with one launch for all its steps") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  // Dense; sparse but written out; sparse. The last has more variables than a warp takes.
  const auto [filled, spread, count] =
      GENERATE(std::tuple(9, 1, 37), std::tuple(5, 7, 37), std::tuple(9, 41, 131));
  const kernel::Form form = GENERATE(kernel::Form{0.1, 1}, kernel::Form{0, 2});
  const double rounding = form.groups == (filled == 9 ? 1 : 2) ? 1e-3 : 1e-12;
  CAPTURE(filled, spread, form.groups);
  const KernelCase data(2 * count, filled, spread, 3);
  const kernel::Function function{kernel::Kind::kRbf, 3, 2, 0};
  Communicator alone;
  const kernel::Packed packed = kernel::pack(data.rows, function, rounding, 1, alone);
  std::vector<std::uint32_t> rows;
  std::vector<kernel::Variable> start;
  for (std::uint32_t row = 1; row < data.rows.size(); row += 2) {
    const double alpha = form.groups == 2 ? 0.25 : 0;
    rows.push_back(row);
    start.push_back({{alpha, alpha}, {1, 0.5}, -data.labels[row], row});
  }
  const auto products = load_gpu_module().make_kernel_products(packed, {.bytes = 4'000'000});
  std::vector<kernel::Variable> moved = start;
  CHECK(products->solve({packed, rows, moved, {form, 0.01, 3}}) == 3);
  CHECK(gap_plainly(data, function, form, start, moved) > 0.5);
  moved = start;
  CHECK(products->solve({packed, rows, moved, {form, 0.01, 10'000}}) > count / 2);
  CHECK(gap_plainly(data, function, form, start, moved) < 0.0101);
}

TEST_CASE("kernel: ranks with few variables left do not make a working set larger than the largest") {
  constexpr std::size_t kActive = 1'000'000;
  const std::size_t ranks = GENERATE(1, 2, 6, 64);
  const std::size_t size = kernel::usual_working_set(kActive, ranks);
  const std::size_t total = kernel::share_of_working_set(size, kActive - 20 * (ranks - 1), kActive) +
                            (ranks - 1) * kernel::share_of_working_set(size, 20, kActive);
  CHECK(total <= kernel::kMostWorkingSet);
  CHECK(total > 0.99 * kernel::kMostWorkingSet);
}

TEST_CASE("kernel: the largest working set fits a block") {
  const TestDevice device(Races::kAll);
  if (device.missing()) return;
  const KernelCase data(kernel::kMostWorkingSet, 2, 1, 2);
  Communicator alone;
  const kernel::Packed packed = kernel::pack(data.rows, {kernel::Kind::kRbf, 3, 2, 0}, 1e-12, 1, alone);
  std::vector<std::uint32_t> rows;
  std::vector<kernel::Variable> on_gpu;
  for (std::uint32_t row = 0; row < data.rows.size(); ++row) {
    rows.push_back(row);
    on_gpu.push_back({{0.25, 0.25}, {1, 0.5}, std::sin(row), row});
  }
  std::vector<kernel::Variable> on_cpu = on_gpu;
  const kernel::StepRules rules{{0, 2}, 0.01, 1};
  const auto products = load_gpu_module().make_kernel_products(packed, {.bytes = 40'000'000});
  REQUIRE(products->solve({packed, rows, on_gpu, rules}) == 1);
  REQUIRE(kernel::make_cpu_products(packed, 1)->solve({packed, rows, on_cpu, rules}) == 1);
  double apart = 0;
  for (const std::uint32_t row : rows) apart += std::abs(on_gpu[row].value() - on_cpu[row].value());
  CHECK(apart < 1e-6);
}

TEST_CASE("kernel: every function, storage and precision gives the CPU's model") {
  using enum kernel::Kind;
  const TestDevice device;
  if (device.missing()) return;
  const auto check = [](const KernelCase& data, kernel::Kind kind, double tolerance) {
    const KernelCase::Result cpu = data.train(Device::kCpu, kind, tolerance);
    const KernelCase::Result gpu = data.train(Device::kGpu, kind, tolerance);
    CHECK(gpu.warnings.empty());
    CHECK_THAT(gpu.objectives, Catch::Matchers::Approx(cpu.objectives).epsilon(1e-4));
    std::size_t differing = 0;
    for (std::size_t i = 0; i < data.rows.size(); ++i) differing += gpu.predictions[i] != cpu.predictions[i];
    CHECK(differing <= data.rows.size() / 500);
  };
  constexpr double kSingle = 1e-3, kDouble = 1e-6;
  check({701, 67, 1, 2}, kRbf, kSingle);        // dense, with a cache that is too small
  check({701, 23, 41, 2}, kRbf, kDouble);       // sparse, likewise
  check({901, 5, 7, 3}, kPolynomial, kSingle);  // sparse, but written out for cuBLAS
  check({601, 5, 41, 2}, kSigmoid, kSingle);
  check({601, 5, 1, 2}, kLinear, kDouble);
  KernelCase others(150, 5, 1, 2);
  others.type = kernel::Type::kNuSvc;
  check(others, kRbf, kDouble);
}

}  // namespace
}  // namespace lgpu::test
