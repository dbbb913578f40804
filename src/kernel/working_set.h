#pragma once

#include <algorithm>
#include <cstddef>

#include "kernel/products.h"

namespace lgpu::kernel {

inline constexpr std::size_t kMostWorkingSet = 1024;  // which a GPU's block can hold
inline constexpr std::size_t kLeastShare = 8;         // half of which leaves a place for each list's extreme

// The working set of `active` variables. Its own kernel matrix should cost little beside the update, and it
// leaves room for the ranks whose shares are raised to the least.
inline std::size_t usual_working_set(std::size_t active, std::size_t ranks) {
  constexpr std::size_t kLeastWorkingSet = 512;
  const std::size_t room = std::min(kLeastShare * (ranks - 1), kMostWorkingSet - kLeastWorkingSet);
  return std::clamp(active / 12, kLeastWorkingSet, kMostWorkingSet - room);
}

// The part of a working set of `size` that a rank fills, if it has `own` of the active variables.
inline std::size_t share_of_working_set(std::size_t size, std::size_t own, std::size_t active) {
  return std::max(size * own / active, kLeastShare);
}

// The steps of a working set on one core. `kernel` is the set's matrix, whose rows are aligned to cache lines
// and finite up to a multiple of kStepUnit. Returns the number of steps.
template <class T>
std::size_t solve_on_host(const WorkingSet& set, const T* kernel, std::size_t stride);

}  // namespace lgpu::kernel
