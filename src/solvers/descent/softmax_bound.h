#pragma once

#include "solvers/descent/softmax_model.h"

namespace lgpu::descent {

// A lower bound on |w|_1 + ridge |w|^2 / 2 plus the softmax loss: the dual's value at these slopes, once they
// are balanced for a free bias and shrunk as far as the penalty needs. It allows for rounding. If that is not
// `enough`, heavy columns are corrected for too.
double softmax_bound(const SoftmaxColumns& x, const Task& task, const SoftmaxModel& model, ClassTable& slopes,
                     double enough);

}  // namespace lgpu::descent
