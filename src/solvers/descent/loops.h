#pragma once

// What the methods' loops have in common: repeatable sums and the measure of progress.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "core/buffer.h"
#include "core/random.h"
#include "core/threads.h"

namespace lgpu::descent {

// Calls visit(range) in parallel on pieces of [0, count), and returns the sum of the results. The pieces,
// and so the rounding, do not depend on the number of threads.
template <class Visit>
auto sum_over(std::size_t count, int threads, const Visit& visit) {
  constexpr std::size_t kPiece = 1 << 11;
  using Sum = decltype(visit(Range{}));
  std::vector<Sum> sums(divide_up(count, kPiece));
  parallel_for(threads, sums.size(),
               [&](std::size_t piece) { sums[piece] = visit(even_part(count, sums.size(), piece)); });
  return std::accumulate(sums.begin(), sums.end(), Sum{});
}

// The same without a result.
template <class Visit>
void for_each_piece(std::size_t count, int threads, const Visit& visit) {
  sum_over(count, threads, [&](Range range) { return visit(range), 0; });
}

// Calls visit(row), for loops that do so little that only very many rows are worth sharing.
template <class Visit>
void for_each_row(std::size_t rows, int threads, const Visit& visit) {
  constexpr std::size_t kLeastRows = 1 << 13;
  const auto parts = static_cast<std::size_t>(threads_for(rows, kLeastRows, threads));
  parallel_for(threads, parts, [&](std::size_t part) {
    const Range range = even_part(rows, parts, part);
    for (std::size_t row = range.first; row < range.last; ++row) visit(row);
  });
}

inline double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline double soft_threshold(double value, double threshold) {
  return value - std::clamp(value, -threshold, threshold);
}

// How far an error that falls about geometrically has come from `first` towards `goal`, from 0 to 1.
inline double share_done(double first, double now, double goal) {
  const double share = std::log(first / now) / std::log(first / goal);
  return share > 0 ? std::min(share, 1.0) : 0;
}

}  // namespace lgpu::descent
