// The `mpi-svm-train` program.

#include "cli/common/mpi_program.h"
#include "cli/svm/svm_train_run.h"
#include "distributed/cluster_file.h"

namespace lgpu::cli {
namespace {

void train_on_ranks(Words words, Communicator& ranks) {
  SvmTrainRun run(parse_svm_train_command(words, "mpi-svm-train", "train a kernel SVM on many machines"),
                  ranks);
  const std::optional<std::string>& weights = run.weights_path();
  std::vector<std::string> inputs;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    inputs.push_back(path_of_rank(run.data_path(), rank));
    if (weights) inputs.push_back(path_of_rank(*weights, rank));
  }
  run.check_outputs(inputs);
  const bool has_own_weights = weights && names_own_files(*weights);
  std::optional<std::string> own_weights;
  if (has_own_weights || (weights && ranks.is_root())) own_weights = path_of_rank(*weights, ranks.rank());
  const std::size_t weight_count = weights ? run.read_weights(own_weights) : 0;

  const ClusterFile data(run.data_path(), run.reading(), ranks, run.observer());
  const Range own{data.starts()[ranks.rank()], data.starts()[ranks.rank() + 1]};
  if (has_own_weights && names_own_files(run.data_path()))
    check_weight_count(*own_weights, weight_count, path_of_rank(run.data_path(), ranks.rank()), own.size());
  run.run(kernel::rows_of(data, own), data.labels(), [&](std::size_t row) { return data.locate(row); });
}

}  // namespace
}  // namespace lgpu::cli

int main(int argc, char** argv) { return lgpu::cli::run_on_ranks(argc, argv, &lgpu::cli::train_on_ranks); }
