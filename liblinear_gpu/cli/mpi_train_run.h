#pragma once

#include "cli/arguments.h"
#include "distributed/options.h"

namespace lgpu::cli {

// The main() of `mpi-train`. The benchmark's experiments add options of their own with `take_more`.
int run_mpi_train(int argc, char** argv, FunctionRef<bool(Option&, DistributedOptions&)> take_more);

}  // namespace lgpu::cli
