#pragma once

#include <memory>

#include "comm/communicator.h"

namespace lgpu {

// Starts MPI, which ends with the communicator, and so can be called once. It spans all ranks of the launch.
// A failure of MPI itself ends them all.
std::unique_ptr<Communicator> start_mpi();

}  // namespace lgpu
