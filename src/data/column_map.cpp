#include "data/column_map.h"

#include <algorithm>
#include <cmath>

#include "core/first_touch.h"
#include "core/threads.h"

namespace lgpu {

void ColumnMap::pack_weights(const double* weights, std::size_t stride, double* packed_weights) const {
  std::fill_n(packed_weights, packed_columns, 0.0);
  for (std::size_t j = 0; j < source_columns; ++j) {
    const std::size_t column = packed_column(j);
    if (column == kUnused) continue;
    packed_weights[column] += weights[j * stride] * (column < first_merged ? 1 : share[j]);
  }
}

void ColumnMap::unpack_weights(const double* packed_weights, double* weights, std::size_t stride,
                               int threads) const {
  const auto parts = static_cast<std::size_t>(threads_for(source_columns, 1 << 16, threads));
  if (stride == 1 && reach_all_pages(static_cast<double>(packed_columns), source_columns))
    spread_first_touch(weights, source_columns, source_columns / parts, threads);
  parallel_for(threads, parts, [&](std::size_t part) {
    const Range range = even_part(source_columns, parts, part);
    for (std::size_t j = range.first; j < range.last; ++j) {
      const std::size_t column = packed_column(j);
      if (column == kUnused) continue;
      weights[j * stride] = packed_weights[column] * (column < first_merged ? 1 : share[j]);
    }
  });
}

std::optional<ColumnMerger::Entry> ColumnMerger::merge(std::size_t row, const std::uint32_t* columns,
                                                       const std::uint32_t* packed, const double* values,
                                                       std::size_t count) {
  if (to_merge_.size() <= count) to_merge_.resize(count + 1);
  std::size_t merged = 0;
  for (std::size_t e = 0; e < count; ++e) {
    to_merge_[merged] = static_cast<std::uint32_t>(e);
    merged += packed[e] == ColumnMap::kToMerge;
  }
  if (merged == 0) return std::nullopt;
  for (std::size_t f = 0; f < merged; ++f) __builtin_prefetch(&map_.share[columns[to_merge_[f]]], 1);
  double squares = 0;
  for (std::size_t f = 0; f < merged; ++f) squares += values[to_merge_[f]] * values[to_merge_[f]];
  const double norm = std::sqrt(squares);
  const double scale = norm > 0 ? 1 / norm : 0;
  const auto column = static_cast<std::uint32_t>(map_.first_merged + row);
  // No other row has these columns, so no other thread reads or writes these places.
  for (std::size_t f = 0; f < merged; ++f) {
    map_.packed[columns[to_merge_[f]]] = column;
    map_.share[columns[to_merge_[f]]] = values[to_merge_[f]] * scale;
  }
  return Entry{column, norm};
}

}  // namespace lgpu
