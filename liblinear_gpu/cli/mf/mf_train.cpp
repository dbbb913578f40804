// The `mf-train` program.

#include "cli/common/program.h"
#include "cli/mf/mf_train_run.h"
#include "device/gpu_module.h"

int main(int argc, char** argv) {
  using namespace lgpu::cli;
  return run_program(argc, argv, [](Words words) {
    constexpr std::string_view kSummary = "factorise a matrix of ratings, in LIBMF's place";
    lgpu::Communicator alone;
    const MfTrainCommand command = parse_mf_train_command(words, "mf-train", kSummary, alone.ranks_on_node());
    const std::future<void> starting = lgpu::start_gpus_early(command.line.device, command.line.gpus);
    run_mf_train(command, alone);
  });
}
