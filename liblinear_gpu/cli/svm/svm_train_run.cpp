#include "cli/svm/svm_train_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/common/output_paths.h"
#include "cli/common/program.h"
#include "cli/common/rank_report.h"
#include "io/model_file.h"
#include "io/row_weights.h"
#include "kernel/cross_validation.h"

namespace lgpu::cli {
namespace {

// The largest index, unless the user says that they start at 0.
std::size_t count_features(std::span<const kernel::Row> rows, bool zero_based, Communicator& ranks) {
  std::size_t features = 0;
  for (const kernel::Row& row : rows) {
    if (row.size > 0)
      features = std::max(features, std::size_t{row.columns[row.size - 1]} + (zero_based ? 1 : 0));
  }
  return ranks.most_of(features);
}

// As in `train`'s report, the whole has the most iterations of any problem, and the sum of the objectives.
void add_model_fields(Json& json, const kernel::TrainedModel& model, double tolerance) {
  std::size_t most_iterations = 0;
  double objective = 0;
  Json problems = Json::array();
  for (const kernel::Outcome& outcome : model.outcomes) {
    const auto iterations = static_cast<std::size_t>(outcome.steps);
    most_iterations = std::max(most_iterations, iterations);
    objective += outcome.objective;
    problems.push_back({{"converged", outcome.gap < tolerance},
                        {"iterations", iterations},
                        {"objective", outcome.objective},
                        {"support_vectors", static_cast<std::size_t>(outcome.support_vectors)}});
  }
  json["iterations"] = most_iterations;
  json["objective"] = objective;
  json["support_vectors"] = model.support.size();
  json["labels"] = model.labels;
  json["problems"] = std::move(problems);
}

}  // namespace

SvmTrainRun::SvmTrainRun(SvmTrainCommand command, Communicator& ranks)
    : command_(std::move(command)),
      ranks_(ranks),
      console_(command_.line.quiet, ranks.is_root()),
      report_(console_) {
  if (ranks.size() > 1) share_cores(command_.line, ranks.ranks_on_node());
  if (command_.line.gpus.numbers.size() > static_cast<std::size_t>(ranks.size()))
    report_.warn("each process uses one GPU: to use all of --gpus, give mpi-svm-train as many ranks");
}

void SvmTrainRun::check_outputs(const std::vector<std::string>& inputs) const {
  if (ranks_.is_root()) check_model_and_report(command_.model_path, command_.line.report_path, inputs);
}

std::size_t SvmTrainRun::read_weights(const std::optional<std::string>& path) {
  std::vector<double> own;
  if (path) {
    InputFile file(*path, "weight");
    own = read_row_weights(file);
  }
  command_.options.row_weights = row_weights_ = ranks_.gather<double>(own);
  return own.size();
}

void SvmTrainRun::run(std::span<const kernel::Row> rows, std::span<const double> labels,
                      FunctionRef<RowInFile(std::size_t)> locate) {
  constexpr double kMostMegabytes = 1e12;
  report_.end_phase("reading");
  if (labels.empty()) throw Error("there are no rows to train on");
  if (command_.weights_path)
    check_weight_count(*command_.weights_path, row_weights_.size(), data_path(), labels.size());
  const CommandLine& line = command_.line;
  seed_folds(line.seed);
  const int threads = line.reading.threads;
  const std::size_t features = count_features(rows, line.reading.zero_based, ranks_);
  double& gamma = command_.options.function.gamma;
  if (gamma == 0 && features > 0) gamma = 1 / static_cast<double>(features);
  const auto cache_bytes =
      static_cast<std::size_t>(std::min(command_.cache_megabytes, kMostMegabytes) * (1 << 20));
  kernel::Resources resources{ranks_, report_, threads, cache_bytes, line.device, line.gpus};

  Json results = {{"svm_type", static_cast<int>(command_.options.type)},
                  {"kernel", static_cast<int>(command_.options.function.kind)},
                  {"gamma", gamma},
                  {"rows", labels.size()},
                  {"features", features}};
  try {
    if (command_.model_path) {
      add_model_fields(results, train_and_save(rows, labels, resources), command_.options.tolerance);
    } else {
      results["cross_validation"] = cross_validate(rows, labels, resources);
    }
  } catch (const RowError& fault) {
    throw fault_at(fault, locate(fault.row()));
  }
  results["converged"] = report_.converged();

  if (ranks_.size() > 1) {
    gather_warnings(report_, ranks_);
    gather_statistics(report_, rows.size(), threads, ranks_);
  }
  console_.stop_showing_progress();
  if (line.report_path && ranks_.is_root()) report_.save(*line.report_path, threads, std::move(results));
}

kernel::TrainedModel SvmTrainRun::train_and_save(std::span<const kernel::Row> rows,
                                                 std::span<const double> labels,
                                                 kernel::Resources& resources) {
  kernel::TrainedModel model = kernel::train(rows, labels, command_.options, resources);
  report_.end_phase("training");
  if (ranks_.is_root()) {
    GuardedOutput output(command_.model_path.value(), kCannotSaveModel);
    kernel::write_model(model, output, resources.threads);
  }
  report_.end_phase("writing");
  return model;
}

Json SvmTrainRun::cross_validate(std::span<const kernel::Row> rows, std::span<const double> labels,
                                 kernel::Resources& resources) {
  const Score score = kernel::cross_validate(rows, labels, command_.folds, command_.options, resources);
  Json json = {{"folds", std::min<std::size_t>(command_.folds, score.rows())}};
  if (is_regression(command_.options.type)) {
    console_.print_result(
        fmt::format("Cross Validation Mean squared error = {:g}\nCross Validation Squared correlation "
                    "coefficient = {:g}\n",
                    score.mean_squared_error(), score.squared_correlation()));
    json["mean_squared_error"] = score.mean_squared_error();
    json["squared_correlation"] = score.squared_correlation();
  } else {
    console_.print_result(fmt::format("Cross Validation Accuracy = {:g}%\n", score.accuracy() * 100));
    json["accuracy"] = score.accuracy();
  }
  report_.end_phase("selection");
  return json;
}

}  // namespace lgpu::cli
