#include "cli/linear/train_command.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/common/console.h"
#include "cli/common/output_paths.h"
#include "multilabel/training.h"

namespace lgpu::cli {
namespace {

constexpr std::string_view kSolverHelp = R"(solver (default 1)
  classification
     0 -- L2-regularized logistic regression (primal)
     1 -- L2-regularized squared hinge loss (dual)
     2 -- L2-regularized squared hinge loss (primal)
     3 -- L2-regularized hinge loss (dual)
     4 -- Crammer and Singer's multi-class SVM
     5 -- L1-regularized squared hinge loss
     6 -- L1-regularized logistic regression
     7 -- L2-regularized logistic regression (dual)
  regression
    11 -- L2-regularized squared loss (primal)
    12 -- L2-regularized squared loss (dual)
    13 -- L2-regularized absolute loss (dual)
  outlier detection
    21 -- one-class SVM (dual))";

// The options whose default depends on others.
struct DependentOptions {
  std::optional<Solver> solver;
  std::optional<double> cost, insensitivity, tolerance, l1_ratio;
  bool search = false, multinomial = false;
};

Options train_options(TrainCommand& command, DependentOptions& given) {
  TrainOptions& options = command.options;
  return {
      {"-s", "type", kSolverHelp,
       [&given](Argument& argument) { given.solver = static_cast<Solver>(argument.integer()); }},
      {"--multinomial", "",
       "with -s 0 or 6, train one softmax model of all classes, not each class against the rest",
       set_flag(given.multinomial)},
      {"-c", "cost", "the parameter C (default 1); inf: logistic regression without a penalty",
       [&given](Argument& argument) { given.cost = argument.number_or_infinity(); }},
      {"--l1-ratio", "r", "elastic net: -s 5 and 6 get the penalty r |w|_1 + (1 - r) |w|^2 / 2 (default 1)",
       store(given.l1_ratio)},
      {"-p", "epsilon", "errors up to this size cost nothing in regression (default 0.1)",
       store(given.insensitivity)},
      {"-n", "nu", "about the share of outliers for -s 21 (default 0.5)", store(options.nu)},
      {"-e", "epsilon",
       "stopping tolerance (default 0.01 for -s 0, 2, 5, 6 and 21, 0.0001 for -s 11, else 0.1)",
       store(given.tolerance)},
      {"-B", "bias", "if bias >= 0, add a feature with this value to every row (default -1)",
       store(options.bias)},
      {"-R", "", "do not regularize the bias; needs -B 1 and -s 0, 2, 5, 6 or 11",
       set_flag(options.regularize_bias, false)},
      class_weight_option(options.class_weights),
      {"-W", "file", "multiply C by a weight for each row, read from this file; 0 drops the row",
       store(command.weights_path)},
      {"-i", "model_file", "start from this model; on one machine, only for -s 0, 2, 5, 6 and 11",
       store(command.initial_model_path)},
      folds_option(command.folds),
      {"-C", "",
       "find the best C for -s 0, 2, 5 and 6, or C and p for -s 11, starting at -c and -p if given; writes "
       "no "
       "model",
       set_flag(given.search)},
      {"--metric", "accuracy|auc|f1|logloss", "what -v and -C score a classifier by (default accuracy)",
       [&command](Argument& argument) {
         constexpr std::array kKeys{describe(Metric::kAccuracy).key, describe(Metric::kAuc).key,
                                    describe(Metric::kF1).key, describe(Metric::kLogLoss).key};
         command.metric = static_cast<Metric>(argument.choice(kKeys));
       }},
      {"--stratify", "", "give each fold of -v and -C an equal share of each class",
       set_flag(command.stratify)},
      {"--plot", "file.svg", "with -C, draw the score and the number of weights that are not 0 against C",
       store(command.plot_path)},
      {"--refit", "",
       "after -v or -C, train on all rows and write the model; -C then uses the best parameters",
       set_flag(command.refit)},
      {"--multilabel", "",
       "rows have any number of labels, as in 3,17 1:0.5; train each label against the rest; for -s 0 to 7",
       set_flag(command.multilabel)},
      {"--prune", "threshold",
       "with --multilabel, drop weights below this (default: as many as the tolerance allows; 0 keeps all)",
       store(command.prune)},
      {"--max-iter", "n", "stop each problem after n iterations, with a warning",
       store_at_least(1, options.max_iterations)}};
}

void prepare_search(TrainCommand& command, const DependentOptions& given, const OptionTable& table) {
  constexpr int kDefaultFolds = 5;
  if (command.folds == 0) command.folds = kDefaultFolds;
  if (!given.solver) {
    print_to_stderr("Solver not specified. Using -s 2\n");
    command.options.solver = Solver::kSquaredHinge;
  }
  if (const char* reason = check_search(command.options)) table.refuse(reason);
  command.search = {given.cost.value_or(-1), given.insensitivity.value_or(-1)};
}

void check_selection(const TrainCommand& command) {
  if (command.plot_path && !command.search) throw Error("--plot needs -C");
  if (!command.metric && !command.stratify) return;
  const std::string option = command.metric ? "--metric" : "--stratify";
  if (command.folds == 0) throw Error(option + " needs -v or -C");
  if (!has_labels(command.options.solver)) throw Error(option + " needs a classifier");
  if (const char* reason = check_metric(command.metric.value_or(Metric::kAccuracy), command.options.solver))
    throw Error(reason);
}

void prepare_multilabel(TrainCommand& command) {
  if (command.initial_model_path) throw Error("-i does not work with --multilabel");
  if (command.metric || command.stratify)
    throw Error("--metric and --stratify do not work with --multilabel");
  if (const char* reason = multilabel::check_options(command.options, command.prune)) throw Error(reason);
  command.line.reading.labels = RowLabels::kList;
}

}  // namespace

TrainCommand parse_train_command(Words words, const ProgramInfo& program, const Options& more) {
  TrainCommand command;
  DependentOptions given;
  CommonOptions common;
  const Options general{
      common.seed("decides the folds, and the order in which coordinate descent works (default 1)"),
      common.report("write the device, iterations, objective, convergence and times as JSON"),
      common.threads("-m, --threads"), common.quiet(), common.zero_based()};
  Options own = train_options(command, given);
  std::erase_if(
      own, [&](const Option& option) { return std::ranges::count(more, option.names, &Option::names) > 0; });
  const OptionTable table(program, {own, more, general, common.device()});
  command.line = common.resolve(table.parse(words));

  TrainOptions& options = command.options;
  if (given.multinomial) {
    const Solver named = given.solver.value_or(Solver::kLogistic);
    if (named != Solver::kLogistic && named != Solver::kL1Logistic)
      throw Error("--multinomial needs -s 0 or 6");
    given.solver = solver_for(LossKind::kSoftmax, describe(named).formulation);
  }
  options.solver = given.solver.value_or(options.solver);
  if (given.search && command.multilabel)
    throw Error("-C does not work with --multilabel; compare values of -c with -v");
  if (given.search && std::isinf(given.cost.value_or(1))) throw Error("-C needs a finite -c to start from");
  if (given.search) prepare_search(command, given, table);
  if (given.l1_ratio && !has_l1_penalty(options.solver)) throw Error("--l1-ratio needs -s 5 or 6");
  options.l1_ratio = given.l1_ratio.value_or(options.l1_ratio);
  options.cost = given.cost.value_or(options.cost);
  options.insensitivity = given.insensitivity.value_or(options.insensitivity);
  options.tolerance = given.tolerance.value_or(default_tolerance(options.solver));
  options.seed = command.line.seed;
  options.device = command.line.device;
  options.gpus = command.line.gpus;
  options.threads = command.line.reading.threads;
  command.line.reading.compact = true;
  if (const char* reason = check_options(options)) throw Error(reason);

  if (command.multilabel) prepare_multilabel(command);
  if (command.prune && !command.multilabel) throw Error("--prune needs --multilabel");
  check_selection(command);
  if (command.refit && command.folds == 0) throw Error("--refit needs -v or -C");
  if (command.folds == 0 || command.refit) command.model_path = output_path(command.line.files, 1, ".model");
  return command;
}

}  // namespace lgpu::cli
