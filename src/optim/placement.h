#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "backend/device.h"
#include "backend/problem.h"
#include "core/error.h"
#include "core/observer.h"
#include "optim/tron.h"
#include "optim/workspace.h"

namespace lgpu {

// Decides where a job runs, and keeps its data there from batch to batch. With Device::kGpu, any failure of
// the GPU is a DeviceError. With Device::kAuto it is a warning, and the job goes on on the CPU.
class Placement {
 public:
  // `problems` is how many there will be in all batches together.
  Placement(const Job& job, std::size_t problems, Device device, const GpuOptions& gpus, Observer& observer);

  // Solves a batch into `weights`: Job::width vectors of the dataset's columns. If `warm`, starts from them.
  std::vector<Standing> solve(const Batch& batch, std::span<double> weights, bool warm);

  const DeviceUse& use() const { return use_; }

 private:
  std::unique_ptr<Workspace> make_gpu_workspace() const;
  std::vector<Standing> solve_on_gpu(const Batch& batch, std::span<double> weights, bool warm);
  std::vector<Standing> solve_here(const Batch& batch, std::span<double> weights, bool warm);
  bool rescue_weights(std::span<double> weights);
  void give_up_gpu(const DeviceError& failure);

  Job job_;
  Device device_;
  Observer& observer_;
  DeviceUse use_;
  bool on_gpu_ = false;
  std::unique_ptr<Workspace> workspace_;
};

// Whether a GPU would finish first, start-up and upload included. It asks nothing of CUDA, and its answer
// does not depend on earlier jobs, so the same job always runs in the same place.
bool repays_gpu(const Job& job, std::size_t problems);

std::unique_ptr<Workspace> make_cpu_workspace(const Job& job);

}  // namespace lgpu
