#pragma once

#include <memory>

#include "linear/method.h"

namespace lgpu {

// TRON, on the device that the options ask for: solvers 0, 2 and 11, and 7, 1 and 12, which have their
// objectives. The arguments must outlive it.
std::unique_ptr<Method> make_newton_method(const TrainingSet& set, const TrainOptions& options,
                                           Observer& observer);

}  // namespace lgpu
