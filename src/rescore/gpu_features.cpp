#include "rescore/gpu_features.h"

#include <algorithm>

#include "device/gpu_plan.h"
#include "rescore/fold_rows.h"

namespace lgpu::rescore {
namespace {

// Returns null if they do not fit. Otherwise `machine` has them, and what is left for the solver.
std::unique_ptr<FoldRows> upload_features(const FeatureMatrix& matrix, Machine& machine, GpuUsage& usage) {
  const GpuModule& cuda = load_gpu_module();
  GpuGrant grant = grant_one_gpu(cuda, machine.gpus, Communicator());
  grant.usage = &usage;
  const std::size_t cap = machine.gpus.memory - std::min(machine.gpus.memory, machine.gpus.library_bytes);
  grant.bytes = std::min(grant.bytes, cap) / 2;  // the rest is the solver's
  std::unique_ptr<FoldRows> rows;
  try {
    rows = cuda.make_fold_rows(matrix, machine.threads, grant);
  } catch (const OverGrant&) {
    return nullptr;
  }
  machine.on_gpu = rows.get();
  machine.gpus.numbers = {grant.gpu};
  machine.gpus.always_faster = true;
  if (machine.gpus.memory != GpuOptions::kNoCap) machine.gpus.memory -= usage.bytes;
  return rows;
}

}  // namespace

void with_features_placed(const FeatureMatrix& matrix, double passes, const Machine& machine,
                          Observer& observer, FunctionRef<void(const Machine&)> learn) {
  const auto size = static_cast<double>(matrix.rows), stride = static_cast<double>(matrix.stride);
  const ExpectedTimes times = learning_times({size, stride, size * stride, true}, passes, machine.threads);
  if (machine.gpus.numbers.size() > 1 || !wants_gpu(machine.device, machine.gpus, times))
    return learn(machine);
  bool has_begun = false;
  try {
    Machine placed = machine;
    GpuUsage usage;
    const std::unique_ptr<FoldRows> rows = upload_features(matrix, placed, usage);
    has_begun = true;
    return learn(placed);
  } catch (const DeviceError& failure) {
    if (has_begun && insists_on_gpu(machine.device)) throw;  // the solver's errors name the remedy already
    give_up_gpus(failure, machine.device, observer);
  }
  learn({.threads = machine.threads});
}

}  // namespace lgpu::rescore
