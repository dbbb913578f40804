#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernel/model.h"
#include "kernel/options.h"
#include "kernel/smo.h"

namespace lgpu::kernel {

struct Problems;
struct TrainingData;

struct TrainedModel : Model {
  std::vector<Outcome> outcomes;            // of the problems, in the order of the log, at the model's scale
  std::vector<std::uint32_t> support_rows;  // the support vectors' numbers among all ranks' rows
};

// The model points into `rows`. The log is LIBSVM's. Each rank gives its own rows, and the labels of all
// ranks. Only the root's model has its support vectors.
TrainedModel train(std::span<const Row> rows, std::span<const double> labels, const Options& options,
                   Resources& resources);

// The same for problems on any of the rows. The first `holders` ranks get the support vectors.
TrainedModel train_model(TrainingData& data, const Problems& problems, int holders);

}  // namespace lgpu::kernel
