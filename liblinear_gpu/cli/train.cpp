// The `train` program.

#include "linear/train.h"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "cli/console.h"
#include "cli/program.h"
#include "cli/report.h"
#include "cli/train_command.h"
#include "io/data_file.h"
#include "io/messages.h"
#include "io/model_file.h"
#include "io/row_weights.h"
#include "linear/objectives.h"
#include "linear/selection.h"

namespace lgpu::cli {
namespace {

constexpr std::string_view kCannotSaveReport = "can't save report to file";

// Whether two outputs would end up as one file, which need not exist yet.
bool is_same_output(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code unknown;
  const fs::path place = fs::weakly_canonical(fs::absolute(a), unknown);
  return !unknown && !fs::is_other(a, unknown) && place == fs::weakly_canonical(fs::absolute(b), unknown);
}

// Better now than after hours of training. The model may replace the one that it starts from.
void check_outputs(const TrainCommand& command) {
  const auto check = [&](const std::string& path, std::string_view failure) {
    refuse_overwriting(command.line.files[0], path);
    if (command.weights_path) refuse_overwriting(*command.weights_path, path);
    OutputFile::check_writable(path, failure);
  };
  if (command.model_path) check(*command.model_path, kCannotSaveModel);
  if (!command.report_path) return;
  check(*command.report_path, kCannotSaveReport);
  if (command.initial_model_path) refuse_overwriting(*command.initial_model_path, *command.report_path);
  if (command.model_path && is_same_output(*command.model_path, *command.report_path)) {
    throw Error("the report and the model are the same file");
  }
}

// The files of -W and -i, which the options point into.
class SideInputs {
 public:
  SideInputs(const TrainCommand& command, TrainOptions& options) {
    if (command.weights_path) {
      InputFile file(*command.weights_path, "weight");
      options.row_weights = row_weights_ = read_row_weights(file);
    }
    if (command.initial_model_path) {
      if (!is_primal_l2(options.solver)) throw Error("-i needs -s 0, 2 or 11");
      initial_model_ = read_model(*command.initial_model_path, options.threads);
      options.initial_model = initial_model_.view();
    }
    if (const char* reason = check_options(options)) throw Error(reason);
  }

 private:
  std::vector<double> row_weights_;
  Model initial_model_;
};

std::string validation_lines(const Score& score, bool regression) {
  if (!regression) return fmt::format("Cross Validation Accuracy = {:g}%\n", 100 * score.accuracy());
  return fmt::format(
      "Cross Validation Mean squared error = {:g}\nCross Validation Squared correlation coefficient = {:g}\n",
      score.mean_squared_error(), score.squared_correlation());
}

std::string search_line(const Candidate& best, bool regression) {
  if (!regression) return fmt::format("Best C = {:g}  CV accuracy = {:g}%\n", best.cost, 100 * best.score);
  return fmt::format("Best C = {:g} Best p = {:g}  CV MSE = {:g}\n", best.cost, best.insensitivity,
                     best.score);
}

class Run {
 public:
  explicit Run(const TrainCommand& command)
      : command_(command), options_(command.options), console_(command.line.quiet), report_(console_) {}

  void run() {
    InputFile input(command_.line.files[0], "input");
    check_outputs(command_);
    const SideInputs side_inputs(command_, options_);
    warn_of_unused_files();
    learn_from(input);
    if (command_.model_path && results_.model) {
      GuardedOutput output(*command_.model_path, kCannotSaveModel);
      if (output.is_terminal()) console_.stop_showing_progress();
      write_model(results_.model->view(), output, options_.threads, console_);
      report_.end_phase("writing");
    }
    if (command_.report_path) {
      console_.stop_showing_progress();
      GuardedOutput output(*command_.report_path, kCannotSaveReport);
      output.write(report_.json(options_, results_));
      output.commit();
    }
  }

 private:
  void warn_of_unused_files() {
    if (command_.model_path) return;
    if (command_.line.files.size() > 1) {
      report_.warn(
          fmt::format("-v and -C write no model; add --refit to train one on all rows and write it to {}",
                      command_.line.files[1]));
    }
    if (command_.initial_model_path) report_.warn("-i is used only by --refit: the folds start from zero");
  }

  void learn_from(InputFile& input) {
    DataFile data(input, command_.line.reading, report_);
    report_.end_phase("reading");
    results_.rows = data.rows();
    results_.features = data.columns();
    if (command_.weights_path && options_.row_weights.size() != data.rows()) {
      throw Error(fmt::format("{} has {} row weights, but {} has {} rows", *command_.weights_path,
                              options_.row_weights.size(), input.path(), data.rows()));
    }
    WithBiasColumn with_bias(data, options_.bias);
    RowSource& rows = options_.bias < 0 ? static_cast<RowSource&>(data) : with_bias;
    if (command_.folds > 0) select(rows, data.labels());
    if (command_.model_path) {
      results_.model = train(rows, data.labels(), options_, report_);
      report_.end_phase("training");
    }
  }

  void select(RowSource& rows, std::span<const double> labels) {
    const bool regression = is_regression(options_.solver);
    // LIBLINEAR never seeds rand(), which is as if with 1. glibc takes 0 for 1, so it gets a free number.
    std::srand(options_.seed == 0 ? 1U << 31 : options_.seed);
    const Folds folds = draw_folds(rows.rows(), command_.folds, report_, options_.row_weights);
    results_.folds = folds.count;
    if (command_.search) {
      console_.print_result(
          fmt::format("Doing parameter search with {}-fold cross validation.\n", command_.folds));
      results_.search = search_parameters(rows, labels, options_, folds, *command_.search, report_);
      const Candidate& best = results_.search->best;
      console_.print_result(search_line(best, regression));
      options_.cost = best.cost;
      if (regression) options_.insensitivity = best.insensitivity;
    } else {
      results_.validation = cross_validate(rows, labels, options_, folds, report_);
      console_.print_result(validation_lines(results_.validation->score, regression));
    }
    report_.end_phase("selection");
  }

  const TrainCommand& command_;
  TrainOptions options_;
  Console console_;
  Report report_;
  Results results_;
};

void run(std::span<char* const> words) { Run(parse_train_command(words)).run(); }

}  // namespace
}  // namespace lgpu::cli

int main(int argc, char** argv) {
  using namespace lgpu::cli;
  return run_program(argc, argv, std::string(kTrainUsage).append(kDeviceUsage), run);
}
