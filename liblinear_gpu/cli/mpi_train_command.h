#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/train_command.h"
#include "distributed/options.h"

namespace lgpu::cli {

std::string mpi_train_usage();

std::string_view name_of(DistributedMethod method);
std::string_view name_of(Partition partition);

// A command line of `mpi-train`.
struct MpiTrainCommand {
  TrainCommand train;
  DistributedOptions distributed;
  std::optional<std::string> checkpoint_path;
};

// Throws Error or UsageError on one that makes no sense.
MpiTrainCommand parse_mpi_train_command(std::span<char* const> words, int ranks_on_node,
                                        FunctionRef<bool(Option&, DistributedOptions&)> take_more);

}  // namespace lgpu::cli
