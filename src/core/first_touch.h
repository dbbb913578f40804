#pragma once

#include <algorithm>
#include <cstddef>

#include "core/buffer.h"
#include "core/threads.h"

namespace lgpu {

// For fresh memory that threads will use in pieces of `piece` elements. Where several pieces share a huge
// page, their threads would all wait while the system clears it. So each thread first touches some whole
// pages. Larger pieces are left to their users, on whose NUMA nodes they should lie.
template <class T>
void spread_first_touch(T* values, std::size_t count, std::size_t piece, int threads) {
  constexpr std::size_t kPage = (std::size_t{2} << 20) / sizeof(T);
  if (threads == 1 || 2 * piece > kPage || count < 2 * kPage) return;
  parallel_for(threads, divide_up(count, kPage), [&](std::size_t page) {
    __atomic_fetch_or(reinterpret_cast<char*>(values + page * kPage), 0, __ATOMIC_RELAXED);
  });
}

template <class T>
Buffer<T> shared_buffer(std::size_t count, std::size_t piece, int threads) {
  Buffer<T> buffer(count);
  spread_first_touch(buffer.data(), count, piece, threads);
  return buffer;
}

}  // namespace lgpu
