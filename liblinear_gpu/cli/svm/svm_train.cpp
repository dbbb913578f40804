// The `svm-train` program.

#include "cli/common/program.h"
#include "cli/svm/svm_train_run.h"
#include "device/gpu_module.h"
#include "io/data_file.h"

int main(int argc, char** argv) {
  using namespace lgpu;
  return cli::run_program(argc, argv, [](cli::Words words) {
    Communicator alone;
    cli::SvmTrainCommand command =
        cli::parse_svm_train_command(words, "svm-train", "train a kernel SVM, in LIBSVM's place");
    const std::future<void> starting = start_gpus_early(command.line.device, command.line.gpus);
    cli::SvmTrainRun run(std::move(command), alone);
    run.check_outputs({run.data_path(), run.weights_path().value_or(run.data_path())});
    if (run.weights_path()) run.read_weights(run.weights_path());
    InputFile input(run.data_path(), "input");
    const DataFile data(input, run.reading(), run.observer());
    run.run(kernel::rows_of(data, {0, data.rows()}), data.labels(), [&](std::size_t row) {
      return RowInFile{run.data_path(), row};
    });
  });
}
