#include "linear/method.h"
#include "linear/newton_method.h"

namespace lgpu {

std::unique_ptr<Method> choose_method(const TrainingSet& set, const TrainOptions& options,
                                      Observer& observer) {
  return make_newton_method(set, options, observer);
}

}  // namespace lgpu
