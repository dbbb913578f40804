#pragma once

// Each calling thread has a pool of its own, which ends with it.
//
// It is not OpenMP's, for the sake of host programs. That one hangs in the child of a fork, ends the process
// if it cannot start a thread, and waits for all its threads in a loop even while other jobs hold their
// cores.

#include "core/function_ref.h"

namespace lgpu {

// Calls work(0), and meanwhile offers work(1) .. work(team - 1) to other threads. An offer that has not been
// taken up when work(0) returns is withdrawn. `work` must not throw.
void offer_to_pool(int team, FunctionRef<void(int seat)> work);

// Whether this thread is inside such work.
bool is_in_team();

}  // namespace lgpu
