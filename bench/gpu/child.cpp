#include "gpu/child.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <system_error>

#include "gpu/stopwatch.h"

namespace lgpu::kit {
namespace {

constexpr std::size_t kMessageBytes = 1024;

// The last step of a child that did all its work. Any other end is a failure, exit(0) in a peer included.
constexpr int kDone = 77;

[[noreturn]] void be_child(double seconds, std::span<std::byte> result, FunctionRef<void()> body,
                           char* message) {
  // Handlers that the parent has installed would make a crash look like something else.
  for (const int number : {SIGALRM, SIGABRT, SIGSEGV}) std::signal(number, SIG_DFL);
  alarm(static_cast<unsigned>(std::min<double>(std::ceil(seconds), INT_MAX)));
  try {
    body();
    std::memcpy(message + kMessageBytes, result.data(), result.size());
    _exit(kDone);
  } catch (const std::exception& failure) {
    std::snprintf(message, kMessageBytes, "%s", failure.what());
  } catch (...) {
    std::snprintf(message, kMessageBytes, "an unknown exception");
  }
  _exit(1);
}

}  // namespace

void run_in_child(double seconds, std::span<std::byte> result, FunctionRef<void()> body) {
  if (seconds <= 0) throw OutOfTime();
  const std::size_t bytes = kMessageBytes + result.size();
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  const auto unmap = [bytes](char* block) { munmap(block, bytes); };
  const std::unique_ptr<char, decltype(unmap)> message(static_cast<char*>(shared), unmap);

  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) be_child(seconds, result, body, message.get());
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    throw std::system_error(errno, std::generic_category(), "can't run a child process");
  }
  if (WIFSIGNALED(status)) {
    if (WTERMSIG(status) == SIGALRM) throw OutOfTime();
    throw Error(std::string("its process died: ") + strsignal(WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != kDone) throw Error(*message != '\0' ? message.get() : "its process ended early");
  std::memcpy(result.data(), message.get() + kMessageBytes, result.size());
}

TemporaryFile temporary_file() {
  TemporaryFile file(std::tmpfile(), std::fclose);
  if (!file) throw Error("can't make a temporary file");
  return file;
}

std::string path_of(const TemporaryFile& file) { return "/dev/fd/" + std::to_string(fileno(file.get())); }

ProgramEnd run_program(std::vector<std::string> words, double seconds) {
  constexpr int kNotStarted = 127, kSignalled = 128;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const TemporaryFile log = temporary_file();
  const Stopwatch watch;
  const pid_t child = fork();
  if (child == 0) {
    alarm(static_cast<unsigned>(std::max(seconds, 1.0)));
    dup2(fileno(log.get()), STDOUT_FILENO);
    execvp(arguments[0], arguments.data());
    _exit(kNotStarted);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) throw Error("can't run " + words[0]);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) throw OutOfTime();
  ProgramEnd end{WIFSIGNALED(status) ? kSignalled + WTERMSIG(status) : WEXITSTATUS(status), "",
                 watch.seconds()};
  end.output.resize(1 << 16);
  std::rewind(log.get());
  end.output.resize(std::fread(end.output.data(), 1, end.output.size(), log.get()));
  return end;
}

}  // namespace lgpu::kit
