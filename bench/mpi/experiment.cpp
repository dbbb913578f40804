// mpi-train with four more options:
//   --slowdown F      this rank takes F times as long over its minibatches
//   --svrg-by-rows    SVRG with the rows partitioned
//   --ignore-delay    with --method adadelay: asynchronous AdaGrad
//   --replay W        with --method adadelay on one rank: W simulated workers

#include "cli/mpi_train_run.h"
#include "replay.h"

namespace lgpu {
namespace {

bool take_option(cli::Option& option, DistributedOptions& options) {
  if (option.name() == "--slowdown") {
    options.slowdown = option.number();
  } else if (option.name() == "--svrg-by-rows") {
    options.method = DistributedMethod::kFdSvrg;
    options.partition = Partition::kRows;
  } else if (option.name() == "--ignore-delay") {
    options.ignores_delay = true;
  } else if (option.name() == "--replay") {
    options.make_stepper = [workers = option.integer_from(1)](const StepperInputs& inputs) {
      return make_replay(inputs, workers);
    };
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace lgpu

int main(int argc, char** argv) {
  return lgpu::cli::run_mpi_train(
      argc, argv, [](auto& option, auto& options) { return lgpu::take_option(option, options); });
}
