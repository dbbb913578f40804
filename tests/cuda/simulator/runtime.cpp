// The simulated runtime.

#include <cuda_runtime.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "machine.h"
#include "races.h"

using namespace lgpu::simulator;

struct CUevent_st : Object {
  Mark mark;  // an event that was never recorded counts as reached
};

namespace {

Machine& machine() { return Machine::get(); }

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t remember(cudaError_t status) {
  if (status != cudaSuccess) last_error = status;
  return status;
}

template <class Body>
cudaError_t call(const char* name, const Body& body, CallKind kind = CallKind::kOrdinary) {
  constexpr Codes<cudaError_t> kCodes{cudaSuccess, cudaErrorInvalidValue, cudaErrorUnknown,
                                      cudaErrorIllegalAddress};
  return remember(machine().call(name, kCodes, body, kind));
}

// For calls that may be refused although they break no rule: `body` returns the status.
template <class Body>
cudaError_t refusable_call(const char* name, const Body& body) {
  cudaError_t refusal = cudaSuccess;
  const cudaError_t status = call(name, [&] {
    const Settings& settings = machine().settings;
    refusal = settings.old_driver     ? cudaErrorInsufficientDriver
              : settings.devices == 0 ? cudaErrorNoDevice
                                      : body();
  });
  return status != cudaSuccess ? status : remember(refusal);
}

bool is_pinned(const void* first, std::size_t bytes) {
  auto after = machine().pinned.upper_bound(first);
  if (after == machine().pinned.begin()) return false;
  const std::vector<std::byte>& block = (--after)->second;
  return std::less_equal<const void*>()(static_cast<const std::byte*>(first) + bytes,
                                        block.data() + block.size());
}

// Sizes are too small to be taken for addresses, and doubles too large.
bool points_to_host_memory(std::byte* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  // Two small integers would point into the memory that AddressSanitizer maps below 2^45.
  if (address >> 45 == 0 || address >> 48 != 0 || machine().memory.is_device_address(pointer)) return false;
  return msync(pointer - address % static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE)), 1, MS_ASYNC) == 0;
}

// The blocks of memory that a kernel's arguments lead to.
std::vector<std::span<std::byte>> blocks_in_reach(std::initializer_list<Bytes> arguments, bool padding) {
  std::vector<std::span<std::byte>> blocks;
  for (const Bytes argument : arguments) {
    for (std::size_t at = 0; at + sizeof(void*) <= argument.size(); at += sizeof(void*)) {
      std::byte* pointer = nullptr;
      std::memcpy(&pointer, &argument[at], sizeof pointer);
      require(padding || !points_to_host_memory(pointer), "a kernel's argument points to host memory");
      const std::span<std::byte> block = machine().memory.block_at(pointer);
      const auto same = [&](std::span<std::byte> other) { return other.data() == block.data(); };
      if (!block.empty() && std::ranges::none_of(blocks, same)) blocks.push_back(block);
    }
  }
  return blocks;
}

void check_shape(const cudaLaunchConfig_t& shape) {
  const dim3 &grid = shape.gridDim, &block = shape.blockDim;
  require(grid.x > 0 && grid.x <= INT_MAX && grid.y > 0 && grid.y <= 65535 && grid.z == 1,
          "the grid is empty or too large");
  require(block.x > 0 && block.x <= kMostBlockThreads && block.y == 1 && block.z == 1,
          "the block is empty or too large");
  require(shape.dynamicSmemBytes <= kMostSharedBytes, "the block has too much shared memory");
}

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInsufficientDriver:
      return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    default:
      return "unknown error";
  }
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) {
  return refusable_call(__func__, [&] {
    *count = machine().settings.devices;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return refusable_call(__func__, [&] {
    *device = Machine::current_device();
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return refusable_call(__func__, [&] {
    if (device < 0 || device >= machine().settings.devices) return cudaErrorInvalidDevice;
    Machine::context() = device;
    machine().start_device();
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return refusable_call(__func__, [&] {
    machine().start_device();
    *total = machine().settings.capacity;
    *free = *total - machine().memory.used(Machine::current_device());
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** block, std::size_t bytes) {
  return refusable_call(__func__, [&] {
    void* made = machine().allocate(bytes);
    if (made == nullptr) return cudaErrorMemoryAllocation;
    *block = made;
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* block) {
  const auto release = [&] {
    machine().start_device();
    machine().wait_for_everything();
    if (block != nullptr) machine().memory.release(block);
  };
  return call(__func__, release, CallKind::kRelease);
}

cudaError_t cudaHostAlloc(void** block, std::size_t bytes, unsigned /*flags*/) {
  return call(__func__, [&] {
    machine().start_device();
    std::vector<std::byte> memory(bytes, std::byte{0xFF});
    std::byte* data = memory.data();
    machine().pinned[data] = std::move(memory);
    ++machine().counters.allocations;
    *block = data;
  });
}

cudaError_t cudaFreeHost(void* block) {
  const auto release = [&] {
    machine().wait_for_everything();
    require(machine().pinned.erase(static_cast<std::byte*>(block)) == 1, "the block is not allocated");
  };
  return call(__func__, release, CallKind::kRelease);
}

cudaError_t cudaMemsetAsync(void* device, int value, std::size_t bytes, cudaStream_t stream) {
  return call(__func__, [&] {
    machine().require_on_device(device, bytes, 1);
    machine().enqueue(stream, [=] { std::memset(device, value, bytes); });
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(__func__, [&] {
    const bool uploads = kind == cudaMemcpyHostToDevice;
    machine().require_on_device(uploads ? to : from, bytes, 1);
    if (kind == cudaMemcpyDeviceToDevice) {
      machine().require_on_device(to, bytes, 1);
      machine().enqueue(stream, [=] { std::memcpy(to, from, bytes); });
      return;
    }
    require(is_pinned(uploads ? from : to, bytes), "a copy of pageable memory may block");
    machine().enqueue(stream, [=] { std::memcpy(to, from, bytes); });
    Counters& counters = machine().counters;
    ++(uploads ? counters.uploads : counters.downloads);
    (uploads ? counters.uploaded_bytes : counters.downloaded_bytes) += bytes;
    const Mark end = machine().mark(stream);
    if (uploads && ++end.queue->uploads == end.position) {
      counters.overlapping_bytes += bytes;
    } else {
      machine().copy_sizes.insert(bytes);
    }
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call(__func__, [&] {
    require(flags == cudaStreamNonBlocking, "a blocking stream would wait for the caller's own work");
    *stream = machine().create<CUstream_st>();
    ++machine().counters.handles;
    (*stream)->queue = machine().queues.emplace_back(std::make_shared<Queue>());
    (*stream)->queue->device = Machine::current_device();
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto release = [&] { machine().destroy(stream); };
  return call(__func__, release, CallKind::kRelease);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call(__func__, [&] { machine().wait(machine().mark(stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call(__func__, [&] {
    machine().enqueue(stream, [mark = machine().live(event).mark] { machine().run_until(mark); });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call(__func__, [&] {
    *event = machine().create<CUevent_st>();
    ++machine().counters.handles;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const auto release = [&] { machine().destroy(event); };
  return call(__func__, release, CallKind::kRelease);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call(__func__, [&] { machine().live(event).mark = machine().mark(stream); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call(__func__, [&] { machine().wait(machine().live(event).mark); });
}

std::size_t lgpu::simulator::sorting_bytes(std::size_t items) {
  const std::lock_guard lock(machine().mutex);
  return 1 + items * machine().settings.sorting_bytes;
}

cudaError_t lgpu::simulator::launch(const char* name, cudaStream_t stream,
                                    std::initializer_list<Bytes> arrays, const std::function<void()>& work) {
  call(name, [&] {
    for (const Bytes array : arrays) machine().require_on_device(array.data(), array.size(), 1);
    ++machine().counters.launches;
    machine().enqueue(stream, work);
  });
  return last_error;  // as CUB does, be it this call's or an earlier one's
}

cudaError_t lgpu::simulator::launch_grid(const char* name, const cudaLaunchConfig_t& shape,
                                         std::initializer_list<Bytes> arguments, bool padding,
                                         std::function<void()> thread) {
  const bool is_product = std::strstr(name, "::SumRows<") != nullptr ||
                          std::strstr(name, "::FusedRows<") != nullptr ||
                          std::strstr(name, "::NarrowRows") != nullptr;
  return call(name, [&] {
    check_shape(shape);
    std::vector<std::span<std::byte>> memory = blocks_in_reach(arguments, padding);
    ++machine().counters.launches;
    if (is_product) ++machine().counters.products;
    const Settings& settings = machine().settings;
    const std::size_t first_block =
        is_product && (settings.wrong_products || settings.wrong_own_products) ? 1 : 0;
    const std::size_t number = ++machine().launches_of[name];
    const bool twice = settings.all_races || std::has_single_bit(number);
    const auto run = [=, thread = std::move(thread)](Order order) {
      try {
        run_grid(shape, thread, order, first_block);
      } catch (const Violation& violation) {
        throw Violation(std::string(violation.what()) + " in " + name);
      }
    };
    machine().enqueue(shape.stream, [=, memory = std::move(memory)] {
      twice ? run_in_both_orders(name, run, memory) : run(Order::kBackwards);
    });
  });
}
