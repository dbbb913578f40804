#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "backend/job.h"
#include "backend/workspace.h"
#include "core/error.h"
#include "core/observer.h"
#include "device/gpu_model.h"
#include "device/gpu_placer.h"
#include "solvers/newton/tron.h"

namespace lgpu {

class SpotCheck;
class WholeJob;

// Decides where a job's shards go, and keeps them there from batch to batch. GpuPlacer says what
// follows if a GPU fails, but a job that has begun together with other ranks cannot go on.
class Placement {
 public:
  // A GPU has failed, and what took over has room for fewer problems than the batch has. The weights are a
  // point to start from again.
  class BatchTooWide : public std::exception {};

  // `problems` is how many there will be in all batches together. Job::width suits the CPU; GPUs that hold
  // all of X take up to `widest` at a time, if that is more, and down to `narrowest` if only then they hold
  // it.
  Placement(const Job& job, std::size_t problems, Device device, GpuOptions gpus, Observer& observer,
            std::size_t widest = 0, std::size_t narrowest = kWidestGpuBatch);
  Placement(Placement&&) = delete;  // the job points into it
  ~Placement();

  std::size_t width() const { return job_.width; }

  // Solves a batch into `weights`: width() vectors of the dataset's columns. If `warm`, starts from them.
  std::vector<SolverStatus> solve(const Batch& batch, std::span<double> weights, bool warm);

  // For Batch::on_move: the weights so far.
  void read_weights(std::span<double> weights) { workspace_->read_weights(weights); }

  const DeviceUse& use() const { return placer_.use(); }

 private:
  void place();
  void place_on_gpus();
  GpuPlan plan_widest(const GpuModule& cuda, Job& job);
  void place_on_cpu();
  ExpectedTimes times_for(double share) const;
  void follow(const GpuModule& cuda, GpuPlan plan);
  bool rescue_weights(std::span<double> weights);

  Job job_;
  std::unique_ptr<WholeJob> whole_;  // if the job is one rank's part
  std::size_t problems_, cpu_width_, widest_, narrowest_;
  GpuPlacer placer_;
  bool loaded_ = false;  // whether the workspace has made its first pass
  std::unique_ptr<Workspace> workspace_;
  std::unique_ptr<SpotCheck> spot_check_;
};

}  // namespace lgpu
