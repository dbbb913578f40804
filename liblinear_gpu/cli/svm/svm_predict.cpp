// The `svm-predict` program.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/common/common_options.h"
#include "cli/common/console.h"
#include "cli/common/output_paths.h"
#include "cli/common/program.h"
#include "cli/svm/row_batches.h"
#include "io/messages.h"
#include "io/numbers.h"
#include "io/write_lines.h"
#include "kernel/predict.h"
#include "linear/forwarding_observer.h"
#include "linear/score.h"

namespace lgpu::cli {
namespace {

using kernel::Detail;

constexpr ProgramInfo kProgram{.name = "svm-predict",
                               .summary = "apply a kernel SVM to a data file",
                               .files = "test_file model_file output_file",
                               .least_files = 3,
                               .most_files = 3};

struct SvmPredictCommand {
  CommandLine line;
  Detail detail = Detail::kNone;
};

SvmPredictCommand parse_command(Words words) {
  bool probabilities = false, decision_values = false;
  const auto take_probabilities = [&](Argument& argument) {
    const int value = argument.integer();
    if (value != 0 && value != 1) argument.needs("0 or 1");
    probabilities = value == 1;
  };
  CommonOptions common;
  const Options options{
      {"-b", "0|1", "whether to write probabilities too; the model needs svm-train -b 1 (default 0)",
       take_probabilities},
      {"--decision-values", "", "write each row's decision values after its prediction",
       set_flag(decision_values)},
      common.threads("--threads"),
      common.quiet(),
      common.zero_based()};
  CommandLine line = common.resolve(OptionTable(kProgram, {options, common.device()}).parse(words));
  if (probabilities && decision_values) throw Error("give either -b 1 or --decision-values, not both");
  if (probabilities) return {std::move(line), Detail::kProbabilities};
  return {std::move(line), decision_values ? Detail::kDecisionValues : Detail::kNone};
}

std::string heading_of(const kernel::Model& model, Detail detail) {
  if (detail != Detail::kNone && has_classes(model.type))
    return fmt::format("labels {}\n", fmt::join(model.labels, " "));
  return detail == Detail::kProbabilities && model.type == kernel::Type::kOneClass ? "labels 1 -1\n" : "";
}

std::string score_lines(const Score& score, kernel::Type type) {
  if (is_regression(type)) {
    return fmt::format(
        "Mean squared error = {:g} (regression)\nSquared correlation coefficient = {:g} (regression)\n",
        score.mean_squared_error(), score.squared_correlation());
  }
  return fmt::format("Accuracy = {:g}% ({}/{}) (classification)\n", score.accuracy() * 100, score.correct(),
                     score.rows());
}

// The progress bar follows the file, not each batch.
class WithoutProgress final : public ForwardingObserver {
 public:
  using ForwardingObserver::ForwardingObserver;
  void progress(std::string_view /*stage*/, double /*fraction*/) override {}
};

class FilePredictor {
 public:
  FilePredictor(const SvmPredictCommand& command, const kernel::Model& model, GuardedOutput& output,
                Console& console)
      : command_(command), model_(model), output_(output), observer_(console) {}

  // With many classes, the details of a whole batch would not fit.
  void add(std::span<const kernel::Row> rows, std::span<const double> labels) {
    constexpr std::size_t kDetailsAtOnce = 1 << 22;
    const std::size_t most = divide_up(kDetailsAtOnce, details_ + 1);
    for (std::size_t first = 0; first < rows.size(); first += most) {
      const kernel::Predictions found = predict(rows.subspan(first, std::min(most, rows.size() - first)));
      write(found);
      for (std::size_t i = 0; i < found.values.size(); ++i) score_.add(found.values[i], labels[first + i]);
    }
  }

  const Score& score() const { return score_; }

 private:
  kernel::Predictions predict(std::span<const kernel::Row> rows) {
    try {
      return kernel::predict(model_, rows, resources_, command_.detail);
    } catch (const RowError& fault) {
      throw fault_at(fault, {command_.line.files[0], score_.rows() + fault.row()});
    }
  }

  void write(const kernel::Predictions& found) {
    constexpr std::size_t kNumbersAtOnce = 4096;
    const int digits = command_.detail == Detail::kProbabilities ? kShortDigits : kExactDigits;
    const auto append = [&](Range lines, std::string& text) {
      for (std::size_t i = lines.first; i < lines.last; ++i) {
        append_double(text, found.values[i], kExactDigits);
        for (std::size_t k = 0; k < details_; ++k)
          append_double(text += ' ', found.details[i * details_ + k], digits);
        text += '\n';
      }
    };
    write_lines(output_, found.values.size(), resources_.threads, append,
                divide_up(kNumbersAtOnce, details_ + 1));
  }

  const SvmPredictCommand& command_;
  const kernel::Model& model_;
  GuardedOutput& output_;
  WithoutProgress observer_;
  const std::size_t details_ = detail_count(model_, command_.detail);
  Communicator alone_;
  kernel::Resources resources_{
      alone_, observer_, command_.line.reading.threads, 0, command_.line.device, command_.line.gpus};
  Score score_;
};

void run(Words words) {
  const SvmPredictCommand command = parse_command(words);
  const CommandLine& line = command.line;
  InputFile input(line.files[0], "input");
  check_output(line.files[2], "can't open output file", {line.files[0], line.files[1]});
  const kernel::Model model = kernel::read_model(line.files[1], line.reading.threads);
  Console console(line.quiet);
  if (command.detail != Detail::kProbabilities) {
    if (model.has_probabilities)
      console.log("Model supports probability estimates, but disabled in prediction.\n");
  } else if (!model.has_probabilities) {
    throw Error("the model does not support probability estimates: train it with -b 1");
  } else if (is_regression(model.type)) {
    console.log(describe_errors(model));
  }

  GuardedOutput output(line.files[2], "can't write output file");
  if (output.is_terminal()) console.stop_showing_progress();
  output.write(heading_of(model, command.detail));
  FilePredictor predictor(command, model, output, console);
  read_in_batches(input, line.reading.threads, console,
                  [&](std::span<const kernel::Row> rows, std::span<const double> labels) {
                    predictor.add(rows, labels);
                  });
  output.commit();
  console.stop_showing_progress();
  if (predictor.score().rows() == 0) return console.warn(input.path() + " holds no rows");
  console.log(score_lines(predictor.score(), model.type));
}

}  // namespace
}  // namespace lgpu::cli

int main(int argc, char** argv) { return lgpu::cli::run_program(argc, argv, lgpu::cli::run); }
