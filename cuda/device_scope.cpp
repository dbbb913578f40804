#include "cuda/device_scope.h"

#include "cuda/status.h"

namespace lgpu::gpu {
namespace {

// The driver is reached through the runtime, so that programs that link this code start without one.
template <class Function>
Function* driver_function(const char* name) {
  constexpr unsigned kCudaVersion = 12000;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, kCudaVersion, cudaEnableDefault, nullptr), name);
  if (function == nullptr) check(cudaErrorInsufficientDriver, name);
  return reinterpret_cast<Function*>(function);
}

struct ContextCalls {
  int (*get)(void**) = driver_function<int(void**)>("cuCtxGetCurrent");
  int (*set)(void*) = driver_function<int(void*)>("cuCtxSetCurrent");
};

const ContextCalls& context_calls() {
  static const ContextCalls calls;
  return calls;
}

// The driver numbers its errors as the runtime does.
void* current_context() {
  void* context = nullptr;
  check(static_cast<cudaError_t>(context_calls().get(&context)), "cuCtxGetCurrent");
  return context;
}

}  // namespace

int current_device() {
  int device = 0;
  if (current_context() != nullptr) check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

DeviceScope::DeviceScope(int device) { enter(device); }

DeviceScope::DeviceScope(int device, std::nothrow_t) noexcept {
  try {
    enter(device);
  } catch (...) {
    return;
  }
}

DeviceScope::~DeviceScope() {
  if (entered_) context_calls().set(callers_context_);
}

void DeviceScope::enter(int device) {
  callers_context_ = current_context();
  check(cudaSetDevice(device), "cudaSetDevice");
  entered_ = true;
}

}  // namespace lgpu::gpu
