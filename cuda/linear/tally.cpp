#include "cuda/linear/tally.h"

#include <mutex>
#include <utility>

namespace lgpu::gpu {
namespace {

std::mutex tally_mutex;
OperationTally tally_so_far;

}  // namespace

void count_operation(GpuOperation operation, double problems, double times, std::size_t rows) {
  const std::lock_guard lock(tally_mutex);
  tally_so_far.add(operation, times, problems, static_cast<double>(rows));
}

void take_tally(OperationTally& tally) {
  const std::lock_guard lock(tally_mutex);
  tally = std::exchange(tally_so_far, {});
}

}  // namespace lgpu::gpu
