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
  constexpr std::size_t kPage = kHugePage / sizeof(T);
  if (threads == 1 || 2 * piece > kPage || count < 2 * kPage) return;
  parallel_for(threads, divide_up(count, kPage), [&](std::size_t page) {
    // A write that changes nothing. A read would map a shared page of zeros.
    char zero = 0;
    __atomic_compare_exchange_n(reinterpret_cast<char*>(values + page * kPage), &zero, 0, false,
                                __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  });
}

// Whether so many touches at random would reach about every page of `count` elements anyway.
inline bool reach_all_pages(double touches, std::size_t count) {
  return 16 * touches >= static_cast<double>(count);
}

template <class T>
Buffer<T> shared_buffer(std::size_t count, std::size_t piece, int threads) {
  Buffer<T> buffer(count);
  spread_first_touch(buffer.data(), count, piece, threads);
  return buffer;
}

}  // namespace lgpu
