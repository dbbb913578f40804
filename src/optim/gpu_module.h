#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "backend/problem.h"
#include "core/error.h"
#include "optim/workspace.h"

namespace lgpu {

// What the CUDA module offers, on the calling thread's current GPU. Each may throw DeviceError.
struct GpuModule {
  std::size_t (*free_bytes)();
  std::size_t (*needed_bytes)(const Job& job);
  // Before a GPU's first job of each kind, this checks it against the CPU.
  std::unique_ptr<Workspace> (*make_workspace)(const Job& job);
};

// The module's one entry point. It returns null unless `interface` is its own kGpuInterface.
using GpuEntryPoint = const GpuModule*(std::uint64_t interface);
inline constexpr const char* kGpuEntryPointName = "liblinear_gpu_module";

// Raise this whenever a type that crosses into the module changes. Their sizes catch some lapses.
inline constexpr std::uint64_t kGpuInterfaceVersion = 2;
inline constexpr std::uint64_t kGpuInterface = kGpuInterfaceVersion << 48 | sizeof(ProblemState) << 36 |
                                               sizeof(Dataset) << 24 | sizeof(Shard) << 12 | sizeof(Job);

// The machine has no GPU to offer, as opposed to one that does not work.
class NoGpu : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

// Loads the module from the folder of the library or program that this code is in, or for a program in bin/
// from the lib/ beside that. It stays loaded. Without a GPU this throws NoGpu and loads none of CUDA's large
// libraries; any other failure is a DeviceError.
const GpuModule& load_gpu_module();

}  // namespace lgpu
