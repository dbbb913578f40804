#pragma once

// What the methods' loops have in common: parallel loops, repeatable sums and the measure of progress.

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
#include "core/workers.h"

namespace lgpu::descent {

inline constexpr std::size_t kSumPiece = 1 << 11;

// Calls visit(range) in parallel on pieces of [0, count), and returns the sum of the results. The pieces,
// and so the rounding, do not depend on the number of threads.
template <class Visit>
auto sum_over(std::size_t count, int threads, const Visit& visit, std::size_t piece_size = kSumPiece) {
  using Sum = decltype(visit(Range{}));
  std::vector<Sum> sums(divide_up(count, piece_size));
  parallel_for(threads, sums.size(),
               [&](std::size_t piece) { sums[piece] = visit(even_part(count, sums.size(), piece)); });
  return std::accumulate(sums.begin(), sums.end(), Sum{});
}

// The same without a result.
template <class Visit>
void for_each_piece(std::size_t count, int threads, const Visit& visit) {
  sum_over(count, threads, [&](Range range) { return visit(range), 0; });
}

inline constexpr std::size_t kIndexGrain = 1 << 12;

// Calls visit(i) for each i below `count`.
template <class Visit>
void for_each_index(std::size_t count, int threads, const Visit& visit) {
  const auto loop = [&](Range range) {
    for (std::size_t i = range.first; i < range.last; ++i) visit(i);
  };
  if (threads_for(count, kIndexGrain, threads) == 1) return loop({0, count});
  parallel_ranges(threads, count, loop, kIndexGrain);
}

// Adds up term(i) with +=.
template <class Term>
auto sum_by_index(std::size_t count, int threads, const Term& term) {
  const auto loop = [&](Range range) {
    decltype(term(count)) sum{};
    for (std::size_t i = range.first; i < range.last; ++i) sum += term(i);
    return sum;
  };
  if (threads_for(count, kIndexGrain, threads) == 1) return loop({0, count});
  return parallel_sum(threads, count, loop, kIndexGrain);
}

// Two sums in one loop.
struct TwoSums {
  double first = 0, second = 0;

  void operator+=(const TwoSums& more) { *this = {first + more.first, second + more.second}; }
};

// A "sum" that is the largest of its terms, and at least 0.
template <class T>
struct Largest {
  T value{};

  void operator+=(const Largest& more) { value = value < more.value ? more.value : value; }
};

// Tells reserve() how many i are chosen, and then calls put(place among those, i) for each.
template <class IsChosen, class Reserve, class Put>
void select_indices(std::size_t count, int threads, const IsChosen& is_chosen, const Reserve& reserve,
                    const Put& put) {
  const auto parts = static_cast<std::size_t>(threads_for(count, kIndexGrain, threads));
  std::vector<std::size_t> starts(parts + 1);
  parallel_for(threads, parts, [&](std::size_t part) {
    const Range range = even_part(count, parts, part);
    std::size_t chosen = 0;
    for (std::size_t i = range.first; i < range.last; ++i) chosen += is_chosen(i) ? 1 : 0;
    starts[part + 1] = chosen;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  reserve(starts.back());
  parallel_for(threads, parts, [&](std::size_t part) {
    for (std::size_t i = even_part(count, parts, part).first, place = starts[part]; place < starts[part + 1];
         ++i) {
      if (is_chosen(i)) put(place++, i);
    }
  });
}

// Calls visit(i) for one of `hands` interleaved shares of the i below `count`. Those are about equal work
// however the work is spread, and hardly share a cache line.
template <class Visit>
void for_each_dealt(std::size_t count, std::size_t hands, std::size_t hand, const Visit& visit) {
  constexpr std::size_t kRun = 8;
  for (std::size_t first = hand * kRun; first < count; first += hands * kRun) {
    for (std::size_t i = first; i < first + kRun && i < count; ++i) visit(i);
  }
}

inline double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline double squared_norm(std::span<const double> vector, int threads) {
  return parallel_sum(threads, vector.size(), [&](Range range) {
    const std::span<const double> part = vector.subspan(range.first, range.size());
    return dot(part, part);
  });
}

inline double soft_threshold(double value, double threshold) {
  return value - std::clamp(value, -threshold, threshold);
}

// Of a move whose parts were each chosen as if the others stood still, and which gains at least
// a * fall - a^2 * curvature / 2 from its share a.
inline double share_to_keep(double fall, double curvature) {
  constexpr double kBoldest = 1.9, kBold = 1.3;  // times the best share; 2 gains nothing
  return curvature > kBoldest * fall && fall > 0 ? kBold * fall / curvature : 1;
}

// How far an error that falls about geometrically has come from `first` towards `goal`, from 0 to 1.
inline double share_done(double first, double now, double goal) {
  const double share = std::log(first / now) / std::log(first / goal);
  return share > 0 ? std::min(share, 1.0) : 0;
}

}  // namespace lgpu::descent
