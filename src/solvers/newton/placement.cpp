#include "solvers/newton/placement.h"

#include <algorithm>
#include <numeric>

#include "backend/split_executor.h"
#include "core/stopwatch.h"
#include "data/gpu_packing.h"
#include "device/gpu_module.h"
#include "device/gpu_plan.h"
#include "solvers/newton/cpu_workspace.h"
#include "solvers/newton/make_workspace.h"
#include "solvers/newton/spot_check.h"
#include "solvers/newton/whole_job.h"
#include "solvers/newton/workspace_on.h"

namespace lgpu {

Placement::Placement(const Job& job, std::size_t problems, Device device, GpuOptions gpus, Observer& observer,
                     std::size_t widest, std::size_t narrowest)
    : job_(job),
      problems_(problems),
      cpu_width_(job.width),
      widest_(widest),
      narrowest_(std::min(narrowest, job.width)),
      placer_(device, std::move(gpus), observer) {
  job_.passes = &placer_.use().passes;
  placer_.wants_gpu(times_for(1));
  if (job.part.ranks != nullptr) whole_ = std::make_unique<WholeJob>(job);
  place();
}

Placement::~Placement() = default;

std::vector<SolverStatus> Placement::solve(const Batch& batch, std::span<double> weights, bool warm) {
  for (;; place()) {
    if (batch.entries.size() > job_.width) {
      if (!warm) std::ranges::fill(weights, 0);
      throw BatchTooWide();
    }
    Stopwatch stopwatch;
    // Until TRON reports a point, the accepted weights may be those of the batch before.
    bool started = false;
    Batch watched = batch;
    watched.on_move = [&](std::size_t slot, const SolverStatus& now) {
      started = true;
      if (!std::exchange(loaded_, true)) placer_.use().load_seconds += stopwatch.lap();
      if (batch.on_move) batch.on_move(slot, now);
    };
    try {
      std::vector<SolverStatus> statuses =
          run_tron(whole_ ? whole_->job() : job_, *workspace_, watched, warm ? weights : std::span<double>());
      workspace_->read_weights(weights);
      if (placer_.use().gpus > 0 && !whole_) {
        if (!spot_check_) spot_check_ = std::make_unique<SpotCheck>(job_);
        spot_check_->run(batch, statuses, weights);
      }
      placer_.use().solve_seconds += stopwatch.lap();
      placer_.note_memory();
      return statuses;
    } catch (const DeviceError& failure) {
      if (placer_.use().gpus == 0 || whole_) throw;  // the other ranks cannot start again
      placer_.recover_from(failure);
    }
    warm |= started && rescue_weights(weights);
  }
}

void Placement::place() {
  workspace_.reset();
  loaded_ = false;
  placer_.try_gpus([&] { place_on_gpus(); });
  if (!workspace_) place_on_cpu();
}

void Placement::place_on_gpus() {
  Stopwatch stopwatch;
  const GpuModule* cuda = nullptr;
  GpuPlan plan;
  // Starting CUDA is slow and needs only the shards' sizes, so other threads pack meanwhile.
  std::vector<std::size_t> all_shards(job_.data->shards.size());
  std::iota(all_shards.begin(), all_shards.end(), 0);
  const Dataset outline = select_shards(*job_.data, all_shards);
  Job outlined = job_;
  outlined.data = &outline;
  const auto start = [&] {
    cuda = &load_gpu_module();
    plan = plan_widest(*cuda, outlined);
    if (plan.is_resident()) cuda->check(outlined, plan.grants.front());
  };
  const bool packs = job_.packing != nullptr && GpuPacking::from(job_.packing) == nullptr;
  packs ? job_.packing->pack_during(start) : start();
  job_.width = outlined.width;
  if (placer_.accepts(plan, times_for(plan.gpu_share))) {
    // Merging shrinks shards, and the blocks must not depend on how far packing has come.
    if (job_.packing != nullptr && job_.data->map.merges()) job_.packing->pack_all();
    follow(*cuda, std::move(plan));
  }
  placer_.use().start_seconds += stopwatch.lap();
}

// The batches are of equal width, and never widen after a failure. Ranks must all have one width.
GpuPlan Placement::plan_widest(const GpuModule& cuda, Job& job) {
  const std::size_t wanted = whole_ ? 0 : widest_;
  for (std::size_t most = std::min(wanted, kWidestGpuBatch); most >= narrowest_;) {
    job.width = divide_up(wanted, divide_up(wanted, most));
    GpuPlan plan = plan_gpus(cuda, job, placer_.options(), placer_.fill());
    const bool fits = placer_.options().numbers.size() > 1 ? plan.split.local.empty() : plan.is_resident();
    if (fits && job.width >= narrowest_) {
      widest_ = job.width;
      return plan;
    }
    most = job.width > narrowest_ ? std::max(job.width * 2 / 3, narrowest_) : 0;
  }
  job.width = widest_ = cpu_width_;
  return plan_gpus(cuda, job, placer_.options(), placer_.fill());
}

void Placement::place_on_cpu() {
  Stopwatch stopwatch;
  job_.width = cpu_width_;
  workspace_ = make_cpu_workspace(job_);
  placer_.use().passes.bytes = packed_bytes(*job_.data);
  placer_.note_cpu();
  placer_.use().load_seconds += stopwatch.lap();
}

ExpectedTimes Placement::times_for(double share) const {
  Job on_cpu = job_;
  on_cpu.width = cpu_width_;
  return expected_times(on_cpu, problems_, share, whole_ ? 0 : widest_);
}

void Placement::follow(const GpuModule& cuda, GpuPlan plan) {
  const auto make_remote = [&](std::size_t number, const Job& part, bool may_factor) {
    plan.grants[number].may_factor = may_factor;
    return cuda.make_remote(part, plan.grants[number]);
  };
  placer_.follow(plan, [&] {
    workspace_ = plan.is_resident()
                     ? cuda.make_workspace(job_, plan.grants.front())
                     : make_workspace<WorkspaceOn, SplitExecutor>(job_, plan.split, MakeRemote(make_remote));
  });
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

}  // namespace lgpu
