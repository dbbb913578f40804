#pragma once

#include <cstddef>
#include <limits>
#include <string_view>
#include <vector>

namespace lgpu {

// Where the user wants to train. kMix is the GPU for the rows that fit there, and the CPU for the rest.
enum class Device { kAuto, kCpu, kGpu, kMix };

inline bool insists_on_gpu(Device device) { return device == Device::kGpu || device == Device::kMix; }

struct GpuOptions {
  static constexpr std::size_t kNoCap = std::numeric_limits<std::size_t>::max();

  std::size_t memory = kNoCap;    // the most bytes to take on each GPU
  std::vector<int> numbers = {};  // CUDA's; if there are none, the calling thread's current GPU

  // Tests change the next two, to reach with little data what users reach with much.
  std::size_t block_values = std::size_t{1} << 30;  // the most in one matrix; libraries index with 32 bits
  std::size_t library_bytes = std::size_t{128}
                              << 20;  // of `memory`, left for what the libraries take unasked
  bool always_faster = false;  // auto takes a GPU however small the job, as when rescore's rows are there
};

// These take any letter case, and throw Error on what they do not understand.
Device parse_device(std::string_view name);                 // auto, cpu, gpu or mix
std::size_t parse_gpu_memory(std::string_view size);        // bytes, or as in 500M, 1.5G, 2GB or 2GiB
std::vector<int> parse_gpu_numbers(std::string_view list);  // as in 0,1

// What LIBLINEAR_GPU_DEVICE and LIBLINEAR_GPU_MEMORY say; kAuto and kNoCap if they are unset or empty.
Device device_from_environment();
std::size_t gpu_memory_from_environment();

}  // namespace lgpu
