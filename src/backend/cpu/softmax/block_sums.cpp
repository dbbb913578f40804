#include "backend/cpu/softmax/block_sums.h"

#include <algorithm>
#include <cmath>

#include "math/gram.h"

namespace lgpu::cpu {
namespace {

// The proof needs a point that is feasible to the last digit. So the other classes' slopes define it, and the
// own class has exactly what they leave. `panel` gets a row of sqrt(cost) * value * probability for each row.
template <class T>
void add_group_to_block(const RowGroup<T>& group, const T* slopes, std::span<const T* const> columns,
                        std::size_t first_row, T* panel, SoftmaxBlockSums& sums) {
  constexpr double kLeastProbability = sizeof(T) == 4 ? 1e-12 : 1e-100;  // products of two stay normal
  const std::size_t classes = group.classes;
  std::vector<double> row(classes);
  for (std::size_t i = 0; i < kGroupRows; ++i, panel += sums.stride) {
    const double cost = group.costs[i];
    const auto own = static_cast<std::size_t>(group.labels[i]);
    for (std::size_t k = 0; k < classes; ++k) row[k] = slopes[k * kGroupRows + i];
    row[own] = 0;
    double others = 0;
#pragma omp simd reduction(+ : others)
    for (std::size_t k = 0; k < classes; ++k) others += row[k];
    if (others > cost) {
      for (double& slope : row) slope *= cost / others;
      others = cost;
    }
    for (std::size_t k = 0; k < classes; ++k) sums.slope_sizes[k] += row[k];
    sums.slope_sizes[own] += others;
    for (std::size_t a = 0; a < columns.size(); ++a) {
      const double value = columns[a][first_row + i], factor = cost > 0 ? value / std::sqrt(cost) : 0;
      double* gradient = &sums.gradient[a * classes];
      const double least = kLeastProbability * cost;
#pragma omp simd
      for (std::size_t k = 0; k < classes; ++k) {
        gradient[k] += value * row[k];
        panel[a * classes + k] = static_cast<T>(factor * (row[k] < least ? 0 : row[k]));
      }
      gradient[own] -= value * others;
      panel[a * classes + own] = static_cast<T>(factor * (cost - others < least ? 0 : cost - others));
    }
  }
}

}  // namespace

template <class T>
SoftmaxBlockSums add_up_block(RowGroups<T>& groups, std::span<const T* const> columns, int threads) {
  constexpr std::size_t kPanelGroups = 4, kMostEntries = 1 << 26;  // of all threads' Hessians
  const std::size_t size = columns.size() * groups.classes(), stride = round_up(size, Dataset::kStrideUnit);
  std::vector<SoftmaxBlockSums> parts;
  parts.reserve(threads);
  for (int part = 0; part < threads_for(kMostEntries, size * stride, threads); ++part)
    parts.emplace_back(columns.size(), groups.classes());
  parallel_for(threads, parts.size(), [&](std::size_t part) {
    SoftmaxBlockSums& sums = parts[part];
    Buffer<T> panel(kPanelGroups * kGroupRows * stride);
    const Range share = even_part(groups.count(), parts.size(), part);
    for (std::size_t first = share.first; first < share.last; first += kPanelGroups) {
      const std::size_t count = std::min(kPanelGroups, share.last - first);
      for (std::size_t g = 0; g < count; ++g) {
        add_group_to_block(groups.group(part, first + g), groups.work(first + g), columns,
                           (first + g) * kGroupRows, &panel[g * kGroupRows * stride], sums);
      }
      add_gram<T>(kernels<T>(), {panel.data(), count * kGroupRows, stride, stride}, size, nullptr,
                  sums.couplings.data(), stride);
    }
  });
  for (const SoftmaxBlockSums& part : std::span(parts).subspan(1)) parts.front().add(part);
  return std::move(parts.front());
}

template SoftmaxBlockSums add_up_block(RowGroups<float>&, std::span<const float* const>, int);
template SoftmaxBlockSums add_up_block(RowGroups<double>&, std::span<const double* const>, int);

}  // namespace lgpu::cpu
