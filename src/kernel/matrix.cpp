#include "kernel/matrix.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "device/gpu_module.h"
#include "device/gpu_plan.h"
#include "device/listing.h"

namespace lgpu::kernel {

Matrix::Matrix(const Packed& packed, Resources& resources, double values)
    : packed_(packed), resources_(resources), cpu_(make_cpu_products(packed, resources.threads)) {
  if (packed.rows == 0) return;
  // The CPU computes no kernel rows for these.
  const Kind kind = packed.function.kind;
  if (resources.device == Device::kAuto && (kind == Kind::kLinear || kind == Kind::kPrecomputed)) return;
  if (!wants_gpu(resources.device, resources.gpus, expected_times(values))) return;
  try {
    start_gpu();
  } catch (const DeviceError& failure) {
    give_up_gpu(failure);
  }
}

std::string Matrix::describe_device() const {
  return gpu_ ? describe_gpus({&gpu_number_, 1}) : describe_cpu();
}

void Matrix::aim(std::span<const std::uint32_t> targets, std::size_t sources) {
  constexpr std::size_t kLeastCostToCache = 64;  // cheaper values are computed faster than stored and fetched
  targets_.assign(targets.begin(), targets.end());
  const bool caches = packed_.function.kind != Kind::kLinear && packed_.dot_cost >= kLeastCostToCache;
  const std::size_t row_bytes = std::max<std::size_t>(targets.size(), 1) * packed_.value_bytes();
  slots_ = caches ? std::min(sources, resources_.cache_bytes / row_bytes) : 0;
  aimed_ = false;
}

std::span<const double> Matrix::multiply(const Pool& pool, std::span<const double> weights,
                                         std::size_t outputs) {
  sums_.assign(outputs * targets_.size(), 0);
  if (targets_.empty() || std::ranges::all_of(weights, [](double weight) { return weight == 0; }))
    return sums_;
  try {
    multiply_on(gpu_ ? *gpu_ : *cpu_, pool, weights);
  } catch (const DeviceError& failure) {
    give_up_gpu(failure);
    std::fill(sums_.begin(), sums_.end(), 0);
    multiply_on(*cpu_, pool, weights);
  }
  return sums_;
}

void Matrix::pass_aim_to(Products& device) {
  if (!std::exchange(aimed_, true)) cache_ = RowCache(device.aim(targets_, slots_));
}

Matrix::Weighted Matrix::prepare(Products& device, const Pool& pool, std::span<const double> weights) {
  pass_aim_to(device);
  Weighted weighted(pool, weights, cache_);
  const std::size_t fresh = weighted.rows.size() - weighted.known;
  work_ += targets_.size() * (fresh + weighted.known * kCachedCost / (packed_.dot_cost + kFunctionCost));
  return weighted;
}

Matrix::Weighted::Weighted(const Pool& pool, std::span<const double> all_weights, RowCache& cache) {
  const auto add = [&](std::size_t j, std::uint32_t slot) {
    slots.push_back(slot);
    rows.push_back(pool.rows()[j]);
    weights.push_back(all_weights[j]);
  };
  std::vector<std::size_t> missing;
  cache.begin_batch();
  for (std::size_t j = 0; j < all_weights.size(); ++j) {
    if (all_weights[j] == 0) continue;
    const std::uint32_t slot = cache.find(pool.name(j));
    slot == Sources::kNoSlot ? missing.push_back(j) : add(j, slot);
  }
  known = slots.size();
  for (const std::size_t j : missing) add(j, cache.admit(pool.name(j)));
}

void Matrix::multiply_on(Products& device, const Pool& pool, std::span<const double> weights) {
  if (weights.size() == pool.rows().size())
    return device.multiply(prepare(device, pool, weights).of(pool), sums_.data());
  // Several outputs, which the cache does not serve.
  pass_aim_to(device);
  const std::vector<std::uint32_t> slots(pool.rows().size(), Sources::kNoSlot);
  device.multiply({pool.packed(), pool.rows(), weights, slots}, sums_.data());
}

std::span<const double> Matrix::multiply_and_resume(const Pool& pool, std::span<const double> weights,
                                                    const WorkingSet& set, std::size_t& steps) {
  sums_.assign(targets_.size(), 0);
  const Weighted weighted = prepare(*cpu_, pool, weights);
  steps += cpu_->multiply_and_resume(weighted.of(pool), sums_.data(), set);
  return sums_;
}

std::size_t Matrix::solve(const WorkingSet& set) {
  work_ += set.rows.size() * set.rows.size() / 2;
  try {
    if (const std::size_t steps = gpu_ ? solve_on_gpu(set) : 0; steps > 0) return steps;
  } catch (const OverGrant&) {  // the products still fit
    return cpu_->solve(set).value_or(0);
  } catch (const DeviceError& failure) {
    give_up_gpu(failure);
  }
  return cpu_->solve(set).value_or(0);
}

// Any feasible point is harmless, as the products then give its true slopes. Returns 0 if the CPU should try.
std::size_t Matrix::solve_on_gpu(const WorkingSet& set) {
  constexpr double kMostDrift = 1e-9;  // of a group's sum, against the sum of the costs
  if (set.rows.size() >= 2 && !has_checked_step_) check_gpu_step(set);
  std::vector<Variable> moved(set.variables.begin(), set.variables.end());
  const std::size_t steps = gpu_->solve({set.from, set.rows, moved, set.rules}).value_or(0);
  std::array<double, 2> drifts{};
  double scale = 0;
  bool is_feasible = steps <= set.rules.most_steps;
  for (std::size_t i = 0; i < moved.size(); ++i) {
    for (int side = 0; side < 2; ++side) {
      const double alpha = moved[i].alpha[side];
      is_feasible &= alpha >= 0 && alpha <= set.variables[i].cost[side];
      drifts[side] += alpha - set.variables[i].alpha[side];
      scale += set.variables[i].cost[side];
    }
  }
  const double drift = set.rules.form.groups == 1 ? drifts[0] - drifts[1] : std::hypot(drifts[0], drifts[1]);
  if (!is_feasible || !(std::abs(drift) <= kMostDrift * scale)) fail_self_check("a working set");
  for (std::size_t i = 0; i < moved.size(); ++i) std::ranges::copy(moved[i].alpha, set.variables[i].alpha);
  return steps;
}

// The figures are rough assumptions.
ExpectedTimes Matrix::expected_times(double values) const {
  constexpr double kCpuSecondsPerMultiplication = 2.5e-11;
  constexpr double kSparseGpuSecondsPerMultiplication = 1.5e-12;  // each source reads all targets anew
  const auto cost = static_cast<double>(packed_.dot_cost);
  const double on_cpu = (cost + kFunctionCost) * kCpuSecondsPerMultiplication / resources_.threads;
  const double on_gpu = suits_dense_products(packed_) ? 0 : cost * kSparseGpuSecondsPerMultiplication;
  return {values * on_cpu, values * on_gpu};
}

void Matrix::start_gpu() {
  const GpuModule& cuda = load_gpu_module();
  GpuGrant grant = grant_one_gpu(cuda, resources_.gpus, resources_.ranks);
  grant.bytes -= std::min(grant.bytes, resources_.gpus.library_bytes);
  gpu_number_ = grant.gpu;
  gpu_ = cuda.make_kernel_products(packed_, grant);
  check_gpu();
}

void Matrix::check_gpu() {
  static constexpr std::array<std::uint32_t, 8> kFirstRows{0, 1, 2, 3, 4, 5, 6, 7};
  const std::span rows(kFirstRows.data(), std::min(packed_.rows, kFirstRows.size()));
  const std::vector<double> weights(rows.size(), 1);
  const std::vector<std::uint32_t> slots(rows.size(), Sources::kNoSlot);
  const auto sums_on = [&](Products& device) {
    std::array<double, kFirstRows.size()> sums{};
    device.aim(rows, 0);
    device.multiply({packed_, rows, weights, slots}, sums.data());
    return sums;
  };
  const auto expected = sums_on(*cpu_), found = sums_on(*gpu_);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (std::abs(found[i] - expected[i]) <= check_tolerance() || !std::isfinite(expected[i])) continue;
    fail_self_check("kernel values");
  }
}

// Steps on a wrong matrix would be feasible, and lead nowhere. One step between two rows shows their
// curvature.
void Matrix::check_gpu_step(const WorkingSet& set) {
  constexpr double kCost = 1e6;
  const auto curvature_on = [&](Products& device) -> std::optional<double> {
    std::array<Variable, 2> pair{{{{0, 0}, {kCost, 0}, -1, 0}, {{0, 0}, {0, kCost}, 1, 1}}};
    if (!device.solve({set.from, set.rows.first(2), pair, {{0, 1}, 1e-3, 1}})) return std::nullopt;
    return 2 / pair[0].alpha[0];
  };
  const std::optional<double> found = curvature_on(*gpu_), expected = curvature_on(*cpu_);
  if (!found || !expected || !std::isfinite(*expected)) return;
  has_checked_step_ = true;
  // Steps may be taken in float32, whatever the values' precision.
  if (!(std::abs(*found - *expected) <= check_tolerance() + 1e-5 * (packed_.largest_value + *expected)))
    fail_self_check("a step");
}

double Matrix::check_tolerance() const {
  return packed_.rounding * (200 + 8 * std::sqrt(static_cast<double>(packed_.dot_cost)));
}

void Matrix::give_up_gpu(const DeviceError& failure) {
  give_up_gpus(failure, resources_.device, resources_.observer);
  resources_.device = Device::kCpu;
  gpu_.reset();
  aimed_ = false;
}

}  // namespace lgpu::kernel
