#include "core/threads.h"

#include <omp.h>
#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <mutex>
#include <vector>

#include "core/guest.h"
#include "core/heartbeat.h"

namespace lgpu {
namespace {

// The cores' worth of time that the container grants. An unlimited cgroup says "max" (v2) or -1 (v1).
int container_quota() {
  long quota = 0;
  long period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;
  if (quota <= 0) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kMaxThreads;
  return static_cast<int>(std::min<long>((quota + period - 1) / period, kMaxThreads));
}

// Each thread takes address space for its stack and its malloc arena, about 72 MiB, and most of a limited
// space must remain for the data.
int address_space_limit() {
  constexpr rlim_t kBytesPerThread = rlim_t{256} << 20;
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  return static_cast<int>(std::clamp<rlim_t>(limit.rlim_cur / kBytesPerThread, 1, kMaxThreads));
}

// The threads in the calling thread's OpenMP pool, itself included.
thread_local int pool_size = 1;

// GNU OpenMP's pool does not survive fork(), and a child that uses it hangs. Closing it first lets both
// processes start a new one.
void close_pool_before_forks() {
  const auto close_pool = [] {
    omp_pause_resource_all(omp_pause_soft);
    pool_size = 1;
  };
  [[maybe_unused]] static const int once = pthread_atfork(close_pool, nullptr, nullptr);
}

// How many of `wanted` more threads the system lets this process run.
int count_startable_threads(int wanted) {
  std::mutex gate;
  const auto pass_gate = [](void* mutex) -> void* {
    const std::lock_guard passing(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  // Not std::thread, whose threads call free() and so reserve a malloc arena each.
  std::vector<pthread_t> threads(static_cast<std::size_t>(wanted));
  int started = 0;
  gate.lock();
  while (started < wanted && pthread_create(&threads[started], nullptr, pass_gate, &gate) == 0) ++started;
  gate.unlock();
  for (int i = 0; i < started; ++i) pthread_join(threads[i], nullptr);
  return started;
}

// GNU OpenMP ends the process if it cannot start a thread, so a larger team than the caller's last is tried
// out first, with one thread to spare.
int startable_team(int wanted) {
  if (wanted > pool_size) {
    wanted = pool_size + std::max(count_startable_threads(wanted - pool_size + 1) - 1, 0);
  }
  if (wanted > 1) pool_size = wanted;
  return wanted;
}

// The caller's share of the cores, while other threads of the process are in the library too.
int fair_team(int threads) {
  const int callers = Guest::count();
  if (callers <= 1) return threads;
  static const int cores = std::min(omp_get_num_procs(), container_quota());
  return std::clamp(cores / callers, 1, threads);
}

}  // namespace

int resolve_threads(int requested) {
  if (requested > 0) return std::min(requested, address_space_limit());
  static const int limit = std::getenv("OMP_NUM_THREADS") != nullptr ? kMaxThreads : container_quota();
  return std::min({omp_get_max_threads(), limit, address_space_limit()});
}

void parallel_for(int threads, std::size_t tasks, FunctionRef<void(std::size_t)> task) {
  // The team is not cut to the number of tasks: GNU OpenMP ends and restarts threads when its size changes.
  const int team =
      threads <= 1 || tasks <= 1 || omp_in_parallel() != 0 ? 1 : startable_team(fair_team(threads));
  if (team == 1) {
    for (std::size_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  close_pool_before_forks();
  std::atomic<std::size_t> next = 0;
  std::mutex failure_mutex;
  std::size_t failed_task = tasks;
  std::exception_ptr failure;
#pragma omp parallel num_threads(team)
  {
    const DefaultFloatingPoint arithmetic;  // the pool may be the host program's too
    // Tasks can be long, so a thread steps back when another call arrives.
    for (std::size_t i = 0; omp_get_thread_num() < fair_team(threads) && (i = next++) < tasks;) {
      try {
        task(i);
      } catch (...) {
        next = tasks;
        const std::lock_guard lock(failure_mutex);
        if (i < failed_task) {
          failed_task = i;
          failure = std::current_exception();
        }
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_for_brief(int threads, std::size_t tasks, FunctionRef<void(std::size_t)> task) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kUsualDelay = std::chrono::microseconds(500);  // waking a thread takes less
  constexpr auto kLongestAlone = std::chrono::milliseconds(200);
  constexpr int kAlonePerDelay = 10;
  Heartbeat::beat();
  if (threads <= 1 || tasks <= 1) return parallel_for(1, tasks, task);

  thread_local Clock::time_point alone_until;
  std::size_t done = 0;
  Clock::time_point start = Clock::now();
  for (; done < tasks && start < alone_until; start = Clock::now()) task(done++);

  std::atomic<Clock::rep> work = 0;
  parallel_for(threads, tasks - done, [&](std::size_t i) {
    const Clock::time_point begin = Clock::now();
    task(done + i);
    work += (Clock::now() - begin).count();
  });
  const Clock::time_point end = Clock::now();
  const Clock::duration delay = end - start - Clock::duration(work);  // against one thread doing it all
  if (delay > kUsualDelay)
    alone_until = end + std::min<Clock::duration>(kAlonePerDelay * delay, kLongestAlone);
}

}  // namespace lgpu
