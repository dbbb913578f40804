#pragma once

#include <optional>
#include <string>

#include "cli/common/common_options.h"
#include "linear/options.h"
#include "linear/selection.h"

namespace lgpu::cli {

inline constexpr ProgramInfo kTrainProgram{.name = "train",
                                           .summary = "train a linear classifier or regressor",
                                           .files = "training_set_file [model_file]",
                                           .most_files = 2};

// A command line of `train`.
struct TrainCommand {
  CommandLine line;
  TrainOptions options;               // without what the files below hold
  int folds = 0;                      // 0: no model selection
  std::optional<SearchRange> search;  // -C
  std::optional<Metric> metric;
  bool stratify = false;
  std::optional<std::string> plot_path;
  bool refit = false;
  bool multilabel = false;
  std::optional<double> prune;
  std::optional<std::string> weights_path, initial_model_path;
  std::optional<std::string> model_path;  // none if no model is to be written
};

// Throws Error or UsageError on one that makes no sense. Another `program` may have `more` options,
// which replace those of the same names.
TrainCommand parse_train_command(Words words, const ProgramInfo& program = kTrainProgram,
                                 const Options& more = {});

}  // namespace lgpu::cli
