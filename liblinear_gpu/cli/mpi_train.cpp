// The `mpi-train` program.

#include "cli/mpi_train_run.h"

int main(int argc, char** argv) {
  return lgpu::cli::run_mpi_train(argc, argv,
                                  [](lgpu::cli::Option&, lgpu::DistributedOptions&) { return false; });
}
