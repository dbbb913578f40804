#pragma once

// What `svm-train` and `mpi-svm-train` share: all but the way in which the rows are read.

#include <span>
#include <string>
#include <vector>

#include "cli/common/console.h"
#include "cli/common/run_report.h"
#include "cli/svm/svm_train_command.h"
#include "core/function_ref.h"
#include "io/messages.h"

namespace lgpu::cli {

// All ranks make the same calls, and only the root prints and writes.
class SvmTrainRun {
 public:
  SvmTrainRun(SvmTrainCommand command, Communicator& ranks);

  const std::string& data_path() const { return command_.line.files[0]; }
  // For why it is zero-based, see kernel::Row.
  ReadOptions reading() const { return {.zero_based = true, .threads = command_.line.reading.threads}; }
  Observer& observer() { return report_; }

  const std::optional<std::string>& weights_path() const { return command_.weights_path; }

  void check_outputs(const std::vector<std::string>& inputs) const;
  // With -W. The ranks' files are put end to end, and a rank may have none. Returns this rank's count.
  std::size_t read_weights(const std::optional<std::string>& path);
  // This rank's rows, and the labels of all ranks. `locate` takes a row's number among those.
  void run(std::span<const kernel::Row> rows, std::span<const double> labels,
           FunctionRef<RowInFile(std::size_t)> locate);

 private:
  kernel::TrainedModel train_and_save(std::span<const kernel::Row> rows, std::span<const double> labels,
                                      kernel::Resources& resources);
  Json cross_validate(std::span<const kernel::Row> rows, std::span<const double> labels,
                      kernel::Resources& resources);

  SvmTrainCommand command_;
  Communicator& ranks_;
  Console console_;
  RunReport report_;
  std::vector<double> row_weights_;
};

}  // namespace lgpu::cli
