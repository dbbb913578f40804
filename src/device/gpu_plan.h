#pragma once

#include <cstddef>
#include <vector>

#include "backend/job.h"
#include "backend/split_executor.h"
#include "comm/communicator.h"
#include "device/gpu_model.h"
#include "device/gpu_module.h"
#include "device/options.h"
#include "device/policy.h"

namespace lgpu {

// Which of a job's rows fit which GPU.
struct GpuPlan {
  std::vector<GpuGrant> grants;  // for each GPU that has some; none if nothing fits anywhere
  Split split;                   // if the rows are in shards
  bool needs_cpu = false;        // for the rest
  double gpu_share = 0;          // of the values of X
  std::size_t whole_bytes = 0;   // that one GPU would need to hold the whole job, the libraries' included
  std::size_t most_bytes = 0;    // that any of the GPUs has to give
  bool capped = false;           // whether GpuOptions::memory sets most_bytes, rather than what is free

  bool is_resident() const { return grants.size() == 1 && grants.front().resident; }
};

// For jobs in which each process uses one GPU. A machine's ranks take turns among those that `options` names,
// or else among all, and ranks on one GPU share its free memory. A stated size replaces that share, since
// ranks that each see a GPU of their own look like ranks on one.
GpuGrant grant_one_gpu(const GpuModule& cuda, GpuOptions options, const Communicator& ranks);

// The start of a plan: a grant for each GPU that may be used, but no rows yet. See GpuGrant for `fill`.
GpuPlan grant_gpus(const GpuModule& cuda, const GpuOptions& options, double fill);

using NeededBytes = decltype(&GpuModule::needed_bytes);

// Gives the GPUs all the shards they can hold, in equal numbers if that is more than there are.
GpuPlan plan_gpus(const GpuModule& cuda, const Job& job, const GpuOptions& options, double fill,
                  NeededBytes needed = &GpuModule::needed_bytes);

// The rest is the rule behind auto, which asks nothing of CUDA.

// What one problem takes at the default tolerance, in a batch of this width.
OperationTally usual_solve(const GpuShape& shape, double width);
// The solves from zero that are as much work as solving these problems `calls` times, each from the last.
std::size_t cold_solves(std::size_t problems, std::size_t calls);
// On the CPU, for each problem.
double cpu_seconds(const GpuShape& shape, bool in_batch, int threads);
// For all problems, with the upload. The card is not known yet, so it is taken to be slow at float64.
double gpu_seconds(const GpuShape& shape, std::size_t problems, std::size_t width, int threads);

// For this share of X. `problems` are those of all batches, which on a GPU have up to `widest`, if that is
// more than Job::width.
ExpectedTimes expected_times(const Job& job, std::size_t problems, double share = 1, std::size_t widest = 0);

// Softmax keeps its vectors on the host, which also solves with the preconditioner. This is its time for
// that.
double softmax_host_seconds(const GpuShape& shape, double classes, const OperationTally& tally, int threads);
double softmax_cpu_seconds(const GpuShape& shape, double classes, int threads);
ExpectedTimes softmax_times(const Job& job, double share = 1);

// For the screening of so many labels. Their descent is the host's on either device.
double screen_cpu_seconds(const GpuShape& shape, double queries, int threads);
ExpectedTimes screen_times(const GpuShape& shape, std::size_t labels, int threads);

// For rescoring's rounds. `passes` is how many training sets of all rows would equal those of all rounds.
double learning_cpu_seconds(const GpuShape& features, double passes, int threads);
GpuWork learning_work(const GpuShape& features, const OperationTally& tally);
ExpectedTimes learning_times(const GpuShape& features, double passes, int threads);

}  // namespace lgpu
