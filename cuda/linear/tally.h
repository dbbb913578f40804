#pragma once

#include <cstddef>

#include "device/gpu_model.h"

namespace lgpu::gpu {

// As OperationTally::add().
void count_operation(GpuOperation operation, double problems, double times = 1, std::size_t rows = 0);
// See GpuModule::take_tally.
void take_tally(OperationTally& tally);

}  // namespace lgpu::gpu
