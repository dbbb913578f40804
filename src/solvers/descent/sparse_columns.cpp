#include "solvers/descent/sparse_columns.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "solvers/descent/l1_model.h"

namespace lgpu::descent {
namespace {

// Makes the map, and returns the source's column for each packed one.
Buffer<std::uint32_t> order_by_length(const std::vector<Buffer<std::uint32_t>>& counts, ColumnMap& map) {
  map.source_columns = counts[0].size();
  map.packed = Buffer<std::uint32_t>(map.source_columns);
  Buffer<std::uint32_t> used(map.source_columns + 1);
  std::size_t count = 0;
  for (std::size_t j = 0; j < map.source_columns; ++j) {
    std::uint32_t length = 0;
    for (const Buffer<std::uint32_t>& of_part : counts) length += of_part[j];
    map.packed[j] = std::min(length, kShortColumn + 1) - 1;
    used[count] = static_cast<std::uint32_t>(j);
    count += length > 0 ? 1 : 0;
  }
  static_assert(ColumnMap::kUnused == std::uint32_t{0} - 1);
  map.first_merged = map.packed_columns = count;
  std::array<std::uint32_t, kShortColumn + 1> next{};
  for (std::size_t i = 0; i < count; ++i) ++next[map.packed[used[i]]];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), std::uint32_t{0});
  Buffer<std::uint32_t> sources(count);
  for (std::size_t i = 0; i < count; ++i) {
    std::uint32_t& packed = map.packed[used[i]];
    packed = next[packed]++;
    sources[packed] = used[i];
  }
  return sources;
}

}  // namespace

// A counting sort, in parts of the rows.
template <class T>
SparseColumns<T>::SparseColumns(RowSource& source, const Survey& survey, int threads) {
  // Each part has its own cursors, so there are only as many as take less memory than the data.
  const auto parts = static_cast<std::size_t>(
      threads_for(static_cast<std::size_t>(survey.entries), source.columns() + 1, threads));
  std::vector<Buffer<std::uint32_t>> counts(parts);
  parallel_for(threads, parts, [&](std::size_t part) {
    counts[part] = Buffer<std::uint32_t>(source.columns());
    source.scan(even_part(source.rows(), parts, part), [&](const RowBlock& block) {
      for_each_by_column(block, counts[part].data(), [](std::size_t, std::uint32_t& count) { ++count; });
    });
  });
  const Buffer<std::uint32_t> sources = order_by_length(counts, column_map);
  std::vector<Buffer<std::size_t>> cursors(parts);
  for (Buffer<std::size_t>& of_part : cursors) of_part = Buffer<std::size_t>(column_map.packed_columns + 1);
  std::size_t total = 0;
  for (std::size_t j = 0; j < column_map.packed_columns; ++j) {
    for (std::size_t part = 0; part < parts; ++part)
      cursors[part][j + 1] = std::exchange(total, total + counts[part][sources[j]]);
  }
  counts.clear();
  entries_ = Buffer<Entry>(total + kPadding);
  parallel_for(threads, parts, [&](std::size_t part) {
    const Range rows = even_part(source.rows(), parts, part);
    scatter(source, rows, cursors[part].data() + 1);
    source.release(rows);
  });
  starts_ = std::move(cursors.back());  // each of these now stands at its column's end
}

template <class T>
void SparseColumns<T>::scatter(const RowSource& source, Range rows, std::size_t* cursors) {
  std::vector<std::uint32_t> packed;
  std::vector<Entry*> places;
  auto row = static_cast<std::uint32_t>(rows.first);
  source.scan(rows, [&](const RowBlock& block) {
    const std::size_t first = block.starts[0], count = block.starts[block.rows] - first;
    places.resize(std::max(places.size(), count));
    packed.resize(places.size());
    for_each_by_column(block, std::as_const(column_map.packed).data(),
                       [&](std::size_t e, std::uint32_t column) {
                         packed[e] = column;
                         __builtin_prefetch(cursors + column, 1);
                       });
    for (std::size_t e = 0; e < count; ++e) {
      places[e] = &entries_[cursors[packed[e]]++];
      __builtin_prefetch(places[e], 1);
    }
    for (std::size_t i = 0; i < block.rows; ++i, ++row) {
      for (std::size_t e = block.starts[i]; e < block.starts[i + 1]; ++e) {
        *places[e - first] = {row, static_cast<T>(block.values[e])};
      }
    }
  });
}

template class SparseColumns<float>;
template class SparseColumns<double>;

}  // namespace lgpu::descent
