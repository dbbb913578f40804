#pragma once

// What surrounds each program's own work: messages, exit codes and signals.

#include <span>
#include <string>
#include <string_view>

#include "comm/communicator.h"
#include "core/function_ref.h"
#include "io/output_file.h"

namespace lgpu::cli {

// Runs `body` on the words after the program's name, and returns the exit code: 0, or 1 after a message.
int run_program(int argc, char** argv, std::string_view usage, void (*body)(std::span<char* const> words));
// The same on each of several ranks. If any fails, all end, with one message.
int run_program(int argc, char** argv, std::string_view usage,
                FunctionRef<void(std::span<char* const> words)> body, Communicator& ranks);

// An OutputFile whose temporary file is removed even if a signal ends the program.
class GuardedOutput : public OutputFile {
 public:
  static constexpr std::size_t kMost = 16;  // at once

  GuardedOutput(const std::string& path, std::string_view failure);
  ~GuardedOutput();

 private:
  char* name_ = nullptr;  // where the signal handler finds it
};

// Throws Error if both paths lead to the same regular file.
void refuse_overwriting(const std::string& input, const std::string& output);

}  // namespace lgpu::cli
