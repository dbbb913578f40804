#include "solvers/descent/side_by_side.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/workers.h"

namespace lgpu::descent {
namespace {

class SideBySide {
 public:
  SideBySide(std::size_t count, FunctionRef<void(double)> progress) : done_(count), progress_(progress) {}

  // Past the last job, it waits for the earlier ones: the calling thread must go on reporting.
  void work(std::size_t job, int threads, FunctionRef<void(std::size_t, int, const OnProgress&)> solve) {
    try {
      if (job >= done_.size()) {
        while (!wait_briefly()) report();
        return;
      }
      rethrow_failure();
      solve(job, threads, [this, job](double done) { on_progress(job, done); });
      done_[job] = 1;
      const std::lock_guard lock(mutex_);
      if (++finished_ == done_.size()) over_.notify_all();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      failed_ = true;
      over_.notify_all();
      std::rethrow_exception(failure_);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr auto kInterval = std::chrono::milliseconds(20);

  void rethrow_failure() const {
    if (failed_) std::rethrow_exception(failure_);
  }

  bool wait_briefly() {
    std::unique_lock lock(mutex_);
    return over_.wait_for(lock, kInterval, [&] { return failed_ || finished_ == done_.size(); });
  }

  void on_progress(std::size_t job, double done) {
    rethrow_failure();
    if (done > done_[job]) done_[job] = done;
    report();
  }

  void report() {
    if (std::this_thread::get_id() != caller_ || Clock::now() < next_report_) return;
    double sum = 0;
    for (const std::atomic<double>& done : done_) sum += done;
    progress_(sum / static_cast<double>(done_.size()));
    next_report_ = Clock::now() + kInterval;
  }

  std::vector<std::atomic<double>> done_;
  FunctionRef<void(double)> progress_;
  const std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_report_;

  std::mutex mutex_;
  std::condition_variable over_;
  std::size_t finished_ = 0;
  std::exception_ptr failure_;
  std::atomic<bool> failed_ = false;
};

}  // namespace

void run_jobs(std::size_t count, int threads, FunctionRef<void(std::size_t, int, const OnProgress&)> solve,
              FunctionRef<void(double)> progress, bool in_turn) {
  SideBySide jobs(count, progress);
  if (in_turn || count == 1) {
    for (std::size_t job = 0; job < count; ++job) jobs.work(job, threads, solve);
  } else {
    parallel_for(threads, count + threads, [&](std::size_t job) { jobs.work(job, 1, solve); });
  }
}

void run_jobs_on_workers(std::size_t count, int threads,
                         FunctionRef<void(std::size_t, int, const OnProgress&)> solve,
                         FunctionRef<void(double)> progress) {
  if (count == 0) return;
  SideBySide jobs(count, progress);
  parallel_for_workers(threads, count + threads, [&](std::size_t job, std::size_t worker) {
    jobs.work(job, static_cast<int>(worker), solve);
  });
}

}  // namespace lgpu::descent
