#pragma once

#include <memory>
#include <span>

#include "linear/method.h"

namespace lgpu {

// Ranks that train together. Each runs the same training or model selection, on all labels, but sees the rows
// of the others as empty. All call these together.
class Cluster {
 public:
  virtual ~Cluster() = default;

  // As choose_method(). Every rank gets all weights.
  virtual std::unique_ptr<Method> make_method(const TrainingSet& set, const TrainOptions& options,
                                              Observer& observer) = 0;
  // Fills in the values of the other ranks' rows.
  virtual void share(std::span<double> by_row) = 0;
  virtual double most_of(double own) = 0;
};

}  // namespace lgpu
