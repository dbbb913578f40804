#include "device/gpu_placer.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "device/listing.h"

namespace lgpu {
namespace {

std::string describe_size(std::size_t bytes) {
  constexpr std::size_t kMebi = 1 << 20;
  if (bytes < kMebi) return fmt::format("{} bytes", bytes);
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMebi);
}

std::string describe_shortage(const GpuPlan& plan, const GpuOptions& options) {
  return fmt::format(
      "out of memory on the GPU: the whole job needs about {}, of which CUDA's libraries get {}, but {} {}. "
      "{}",
      describe_size(plan.whole_bytes), describe_size(options.library_bytes),
      plan.capped ? "the cap is" : "the GPU can spare", describe_size(plan.most_bytes),
      plan.capped ? "Raise --gpu-memory or LIBLINEAR_GPU_MEMORY (as in 8G)"
                  : "Free some of the GPU's memory");
}

}  // namespace

bool GpuPlacer::wants_gpu(const ExpectedTimes& times) {
  if (!lgpu::wants_gpu(device_, options_, times)) device_ = Device::kCpu;
  return device_ != Device::kCpu;
}

// A cap that leaves the GPU nothing is the user's wish; a GPU that has nothing to give is a failure.
bool GpuPlacer::accepts(const GpuPlan& plan, const ExpectedTimes& times) {
  if (device_ == Device::kGpu && plan.needs_cpu) {
    throw DeviceError(describe_shortage(plan, options_) +
                      (plan.grants.empty() ? "" : ", or let the CPU take the rest with --device mix"));
  }
  if (plan.grants.empty()) {
    if (!plan.capped) throw DeviceError(describe_shortage(plan, options_));
    observer_.warn_of(
        {Warning::Kind::kGpuGivenUp,
         describe_shortage(plan, options_) + ". No part of the data fits, so training runs on the CPU"});
    device_ = Device::kCpu;
  }
  return wants_gpu(times);
}

void GpuPlacer::try_gpus(FunctionRef<void()> place) {
  while (device_ != Device::kCpu) {
    try {
      return place();
    } catch (const DeviceError& failure) {
      recover_from(failure);
    }
  }
}

// The libraries tell how much scratch they need only once they see the data.
void GpuPlacer::recover_from(const DeviceError& failure) {
  if (dynamic_cast<const OverGrant*>(&failure) != nullptr && (fill_ *= 0.75) > 0.1) return;
  give_up_gpus(failure, device_, observer_);
  device_ = Device::kCpu;
}

void GpuPlacer::follow(GpuPlan& plan, FunctionRef<void()> allocate) {
  usage_.assign(plan.grants.size(), {});
  for (std::size_t g = 0; g < usage_.size(); ++g) plan.grants[g].usage = &usage_[g];
  allocate();
  if (std::ranges::any_of(usage_, &GpuUsage::fell_back)) {
    observer_.warn_of(
        {Warning::Kind::kGpuGivenUp,
         "the GPU's usual sparse kernels disagree with the CPU, so others take over, which agree "
         "but may be slower. Report this with the versions of CUDA and the driver"});
  }
  std::vector<int> numbers;
  for (const GpuGrant& grant : plan.grants) numbers.push_back(grant.gpu);
  observer_.runs_on(describe_gpus(numbers, plan.needs_cpu));
  use_.device = plan.needs_cpu ? "mix" : "gpu";
  use_.gpus = static_cast<int>(plan.grants.size());
  use_.gpu_share = plan.gpu_share;
}

void GpuPlacer::note_cpu() {
  observer_.runs_on(describe_cpu());
  use_.device = "cpu";
  use_.gpus = 0;
  use_.gpu_share = 0;
}

void GpuPlacer::note_memory() {
  for (const GpuUsage& usage : usage_) use_.peak_gpu_bytes = std::max(use_.peak_gpu_bytes, usage.bytes);
}

}  // namespace lgpu
