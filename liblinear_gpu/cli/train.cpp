// The `train` program.

#include "linear/train.h"

#include <fmt/format.h>

#include <filesystem>
#include <optional>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/program.h"
#include "io/data_file.h"
#include "io/messages.h"
#include "io/model_file.h"
#include "io/numbers.h"

namespace lgpu::cli {
namespace {

constexpr std::string_view kUsage = R"(Usage: train [options] training_set_file [model_file]
options:
-s type : solver (default 1)
   0, 7 -- L2-regularized logistic regression
   1, 2 -- L2-regularized support vector classification with squared hinge loss
 11, 12 -- L2-regularized support vector regression with squared loss
-c cost : the parameter C (default 1)
-p epsilon : errors up to this size cost nothing in regression (default 0.1)
-e epsilon : stopping tolerance (default 0.01 for -s 0 and 2, 0.0001 for -s 11, else 0.1)
-B bias : if bias >= 0, add a feature with this value to every row (default -1)
-R : do not regularize the bias; needs -B 1 and -s 0, 2 or 11
-wi weight : multiply C by weight for the class with label i
)";

struct TrainCommand {
  CommandLine line;
  TrainOptions options;
};

ClassWeight class_weight(Option& option) {
  const std::optional<int> label = parse_int(option.name().substr(2));
  if (!label)
    throw Error(fmt::format("option {} needs a class label, as in -w1 or -w-1", quote(option.name())));
  return {*label, option.number()};
}

TrainCommand parse_command(std::span<char* const> words) {
  TrainOptions options;
  std::optional<double> tolerance;
  CommandLine line = parse_command_line(words, 1, 2, [&](Option& option) {
    switch (option.letter()) {
      case 's':
        options.solver = static_cast<Solver>(option.integer());
        return true;
      case 'c':
        options.cost = option.number();
        return true;
      case 'p':
        options.insensitivity = option.number();
        return true;
      case 'n':
        options.nu = option.number();
        return true;
      case 'e':
        tolerance = option.number();
        return true;
      case 'B':
        options.bias = option.number();
        return true;
      case 'R':
        options.regularize_bias = false;
        return true;
      case 'w':
        options.class_weights.push_back(class_weight(option));
        return true;
      case 'v':
        throw Error("cross-validation (-v) is not supported in this version");
      case 'C':
        throw Error("parameter search (-C) is not supported in this version");
      default:
        return false;
    }
  });
  options.tolerance = tolerance.value_or(default_tolerance(options.solver));
  options.device = line.device;
  options.gpus = line.gpus;
  options.threads = line.reading.threads;
  if (const char* reason = check_options(options)) throw Error(reason);
  return {std::move(line), std::move(options)};
}

Model train_on(InputFile& file, const TrainCommand& command, Console& console) {
  DataFile data(file, command.line.reading, console);
  if (command.options.bias < 0) return train(data, data.labels(), command.options, console);
  WithBiasColumn with_bias(data, command.options.bias);
  return train(with_bias, data.labels(), command.options, console);
}

void run(std::span<char* const> words) {
  const TrainCommand command = parse_command(words);
  const std::vector<std::string>& files = command.line.files;
  const std::string model_path =
      files.size() > 1 ? files[1] : std::filesystem::path(files[0]).filename().string() + ".model";

  InputFile input(files[0], "input");
  refuse_overwriting(files[0], model_path);
  OutputFile::check_writable(model_path, kCannotSaveModel);
  Console console(command.line.quiet);
  const Model model = train_on(input, command, console);

  GuardedOutput output(model_path, kCannotSaveModel);
  if (output.is_terminal()) console.stop_showing_progress();
  write_model(model.view(), output, command.options.threads, console);
}

}  // namespace
}  // namespace lgpu::cli

int main(int argc, char** argv) {
  using namespace lgpu::cli;
  return run_program(argc, argv, std::string(kUsage).append(kDeviceUsage), run);
}
