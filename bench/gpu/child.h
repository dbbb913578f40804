#pragma once

// Work in a process of its own. It inherits the data, but no run finds CUDA, threads or memory as another
// left them, and one that crashes or hangs takes nothing with it.

#include <cstddef>
#include <span>
#include <type_traits>

#include "core/error.h"
#include "core/function_ref.h"

namespace lgpu::kit {

class OutOfTime : public Error {
 public:
  OutOfTime() : Error("it ran out of time; allow more with --seconds") {}
};

// Runs `body` in a child, and brings back what it left in `result`. Throws OutOfTime after `seconds`, and
// Error if the child throws or dies.
void run_in_child(double seconds, std::span<std::byte> result, FunctionRef<void()> body);

template <class Body>
auto in_child(double seconds, const Body& body) {
  std::invoke_result_t<Body> result{};
  static_assert(std::is_trivially_copyable_v<decltype(result)>);
  run_in_child(seconds, std::as_writable_bytes(std::span(&result, 1)), [&] { result = body(); });
  return result;
}

}  // namespace lgpu::kit
