#include "optim/placement.h"

#include <algorithm>
#include <string>

#include "backend/cpu/cpu_executor.h"
#include "data/pack.h"
#include "optim/gpu_module.h"
#include "optim/workspace_on.h"

namespace lgpu {

std::unique_ptr<Workspace> make_cpu_workspace(const Job& job) {
  if (job.data->precision == Precision::kSingle)
    return std::make_unique<WorkspaceOn<CpuExecutor<float>>>(job);
  return std::make_unique<WorkspaceOn<CpuExecutor<double>>>(job);
}

// The figures are rough assumptions for a whole solve, in seconds. docs/gpu.md states them too.
bool repays_gpu(const Job& job, std::size_t problems) {
  constexpr double kCpuPerValue = 30e-9;       // for one problem on one thread
  constexpr double kCpuPerNarrowValue = 6e-9;  // where an explicit Hessian saves most passes
  constexpr std::size_t kNarrow = 128;
  constexpr int kUsefulThreads = 16;  // more only wait for memory
  constexpr double kGpuStart = 1;
  constexpr double kGpuUploadPerValue = 1e-9;
  constexpr double kGpuPerValue = 0.2e-9;  // for one problem
  constexpr double kGpuPerBatch = 5e-3;    // launches and waits

  const auto values = static_cast<double>(job.data->entries);
  const double work = values * static_cast<double>(problems);
  const auto batches = static_cast<double>(divide_up(problems, job.width));
  const bool narrow = job.data->is_dense() && job.data->columns() <= kNarrow;
  const double cpu =
      work * (narrow ? kCpuPerNarrowValue : kCpuPerValue) / std::min(job.threads, kUsefulThreads);
  return cpu > kGpuStart + values * kGpuUploadPerValue + work * kGpuPerValue + batches * kGpuPerBatch;
}

Placement::Placement(const Job& job, std::size_t problems, Device device, const GpuOptions& /*gpus*/,
                     Observer& observer)
    : job_(job), device_(device), observer_(observer) {
  if (job.packing != nullptr) job.packing->pack_all();
  if (device == Device::kGpu || device == Device::kMix ||
      (device == Device::kAuto && repays_gpu(job, problems))) {
    try {
      workspace_ = make_gpu_workspace();
    } catch (const NoGpu& absence) {
      if (device == Device::kGpu) give_up_gpu(absence);
    } catch (const DeviceError& failure) {
      give_up_gpu(failure);
    }
  }
  on_gpu_ = workspace_ != nullptr;
  if (!on_gpu_) workspace_ = make_cpu_workspace(job);
}

std::vector<Standing> Placement::solve(const Batch& batch, std::span<double> weights, bool warm) {
  return on_gpu_ ? solve_on_gpu(batch, weights, warm) : solve_here(batch, weights, warm);
}

// Null if the job may not fit. A user who insists on the GPU gets to try, as the estimate is generous.
std::unique_ptr<Workspace> Placement::make_gpu_workspace() const {
  const GpuModule& gpu = load_gpu_module();
  if (device_ == Device::kAuto && gpu.needed_bytes(job_) > gpu.free_bytes()) return nullptr;
  return gpu.make_workspace(job_);
}

std::vector<Standing> Placement::solve_on_gpu(const Batch& batch, std::span<double> weights, bool warm) {
  // Until TRON reports a point, the GPU's accepted weights may be those of the batch before.
  bool started = false;
  Batch watched = batch;
  watched.on_move = [&](std::size_t slot, const Standing& now) {
    started = true;
    if (batch.on_move) batch.on_move(slot, now);
  };
  try {
    return solve_here(watched, weights, warm);
  } catch (const DeviceError& failure) {
    give_up_gpu(failure);
  }
  const bool rescued = started && rescue_weights(weights);
  workspace_ = make_cpu_workspace(job_);
  on_gpu_ = false;
  return solve_here(batch, weights, warm || rescued);
}

std::vector<Standing> Placement::solve_here(const Batch& batch, std::span<double> weights, bool warm) {
  std::vector<Standing> standings = run_tron(job_, *workspace_, batch, warm ? weights : std::span<double>());
  workspace_->read_weights(weights);
  return standings;
}

// The weights need no trust: TRON starts from them only where the CPU finds them better than zero.
bool Placement::rescue_weights(std::span<double> weights) {
  try {
    workspace_->read_weights(weights);
    return true;
  } catch (const DeviceError&) {
    return false;
  }
}

// Throws if the user insists on the GPU.
void Placement::give_up_gpu(const DeviceError& failure) {
  const std::string cause = failure.what();
  if (device_ == Device::kGpu) {
    throw DeviceError(cause + ". To train without a GPU, use --device cpu or LIBLINEAR_GPU_DEVICE=cpu");
  }
  observer_.warn(cause + ". Training goes on on the CPU");
}

}  // namespace lgpu
