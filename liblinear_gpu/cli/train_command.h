#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cli/arguments.h"
#include "linear/options.h"
#include "linear/selection.h"

namespace lgpu::cli {

extern const std::string_view kTrainUsage;

// A command line of `train`.
struct TrainCommand {
  CommandLine line;
  TrainOptions options;               // without what the files below hold
  int folds = 0;                      // 0: no model selection
  std::optional<SearchRange> search;  // -C
  bool refit = false;
  std::optional<std::string> weights_path, initial_model_path, report_path;
  std::optional<std::string> model_path;  // none if no model is to be written
};

// Throws Error or UsageError on one that makes no sense.
TrainCommand parse_train_command(std::span<char* const> words);
// For a program that has further options.
TrainCommand parse_train_command(std::span<char* const> words, FunctionRef<bool(Option&)> take_more);

}  // namespace lgpu::cli
