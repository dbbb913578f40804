#include "cli/linear/mpi_train_command.h"

#include <array>

#include "distributed/rank_cluster.h"

namespace lgpu::cli {
namespace {

using enum DistributedMethod;

// In the order of the enumerations.
constexpr std::array<std::string_view, 4> kMethods = {"newton", "fd-svrg", "ring", "adadelay"};
constexpr std::array<std::string_view, 3> kSplits = {"rows", "features", "auto"};

// What was given of the options that only some methods have.
struct MethodOptions {
  bool split = false, of_stochastic = false, of_ring = false;
};

Options distributed_options(MpiTrainCommand& command, MethodOptions& given) {
  DistributedOptions& options = command.distributed;
  return {
      {"--method", "newton|fd-svrg|ring|adadelay",
       "how the ranks work together (default newton); for -s 0, 1, 2, 7, 11 and 12",
       [&options](Argument& argument) {
         options.method = static_cast<DistributedMethod>(argument.choice(kMethods));
       }},
      {"--split", "rows|features|auto", "how newton cuts the data (default auto, for the smaller traffic)",
       [&options, &given](Argument& argument) {
         const std::size_t split = argument.choice(kSplits);
         given.split = kSplits[split] != "auto";
         options.partition = given.split ? std::optional(static_cast<Partition>(split)) : std::nullopt;
       }},
      {"--checkpoint", "file", "save the model there as training goes; -i resumes from it",
       store(command.checkpoint_path)},
      {"--batch", "n", "the rows in a rank's minibatch, for the other methods (default: by the data's shape)",
       [&options, &given](Argument& argument) {
         options.batch_rows = argument.integer_from(1);
         given.of_stochastic = true;
       }},
      {"--step", "size", "their first step size (default 1 for fd-svrg, else 0.5)",
       [&options, &given](Argument& argument) {
         options.step = argument.number();
         if (options.step <= 0) argument.needs("a number above 0");
         given.of_stochastic = true;
       }},
      {"--staleness", "n", "the rounds of ring that a slow rank may sit out in a row (default 0)",
       [&options, &given](Argument& argument) {
         options.staleness = argument.integer_from(0);
         given.of_ring = true;
       }},
      {"--bits", "4|8", "quantise what ring sends (default: float32)",
       [&options, &given](Argument& argument) {
         options.bits = argument.integer();
         if (options.bits != 4 && options.bits != 8) argument.needs("4 or 8");
         given.of_ring = true;
       }}};
}

void check_method(const MpiTrainCommand& command, const MethodOptions& given) {
  const DistributedMethod method = command.distributed.method;
  if (given.split && method != kNewton) throw Error("--split needs --method newton");
  if (given.of_stochastic && method == kNewton)
    throw Error("--batch and --step need --method fd-svrg, ring or adadelay");
  if (given.of_ring && method != kRing) throw Error("--staleness and --bits need --method ring");
  if (command.train.search && method != kNewton) throw Error("-C needs --method newton");
  if (command.checkpoint_path && !command.train.model_path)
    throw Error("with -v or -C, --checkpoint needs --refit");
  if (const char* reason = check_distributed(command.train.options, command.distributed)) throw Error(reason);
}

}  // namespace

std::string_view name_of(DistributedMethod method) { return kMethods[static_cast<std::size_t>(method)]; }
std::string_view name_of(Partition partition) { return kSplits[static_cast<std::size_t>(partition)]; }

MpiTrainCommand parse_mpi_train_command(Words words, int ranks_on_node, const Options& more) {
  ProgramInfo program = kTrainProgram;
  program.name = "mpi-train";
  program.summary = "train a linear model on many machines";
  MpiTrainCommand command;
  MethodOptions given;
  Options options = distributed_options(command, given);
  const auto refuse = [](Argument&) {
    throw Error("mpi-train has no multi-label training; use train --multilabel");
  };
  options.push_back({"--multilabel", "", "", refuse});
  options.push_back({"--prune", "threshold", "", refuse});
  options.insert(options.end(), more.begin(), more.end());
  command.train = parse_train_command(words, program, options);
  share_cores(command.train.line, ranks_on_node);
  command.train.options.threads = command.train.line.reading.threads;
  check_method(command, given);
  return command;
}

}  // namespace lgpu::cli
