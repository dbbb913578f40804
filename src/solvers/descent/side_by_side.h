#pragma once

#include <cstddef>
#include <functional>

#include "core/function_ref.h"

namespace lgpu::descent {

using OnProgress = std::function<void(double)>;

// Runs solve(job, threads for it, its Task::on_progress) for each of `count` jobs: side by side on one thread
// each, or with all threads if there is only one or they go `in_turn`. Meanwhile `progress` hears, on the
// calling thread alone, how much of all is done. If it or a job throws, the other jobs end at their next
// report of progress.
void run_jobs(std::size_t count, int threads, FunctionRef<void(std::size_t, int, const OnProgress&)> solve,
              FunctionRef<void(double)> progress, bool in_turn = false);

// The same on one thread each. In the place of its threads, a job is told its worker, as by
// parallel_for_workers().
void run_jobs_on_workers(std::size_t count, int threads,
                         FunctionRef<void(std::size_t, int, const OnProgress&)> solve,
                         FunctionRef<void(double)> progress);

}  // namespace lgpu::descent
