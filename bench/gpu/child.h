#pragma once

// Work in a process of its own. It inherits the data, but no run finds CUDA, threads or memory as another
// left them, and one that crashes or hangs takes nothing with it.

#include <cstddef>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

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

using TemporaryFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

TemporaryFile temporary_file();
std::string path_of(const TemporaryFile& file);  // for run_program()

struct ProgramEnd {
  int status = 0;  // as a shell gives it
  std::string output;
  double seconds = 0;
};

// Throws OutOfTime after `seconds`.
ProgramEnd run_program(std::vector<std::string> words, double seconds);

}  // namespace lgpu::kit
