#pragma once

#include <memory>

#include "backend/cpu/pass.h"

namespace lgpu::cpu {

// The runner for a job that has only some features of each row, given the one that reads those. Between a
// pass's two products, the ranks add up their scores.
template <class T>
std::unique_ptr<PassRunner<T>> share_scores(const Job& job, std::unique_ptr<PassRunner<T>> own);

}  // namespace lgpu::cpu
