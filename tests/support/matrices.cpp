#include "support/matrices.h"

#include <algorithm>
#include <random>

#include "data/pack.h"
#include "support/synthetic.h"

namespace lgpu::test {
namespace {

template <class T>
std::vector<Entry> list_entries(const Dataset& data) {
  std::vector<Entry> entries;
  for (const Shard& shard : data.shards) {
    const auto add = [&](std::size_t row, std::size_t column, T value) {
      entries.push_back({shard.rows.first + row, column, value});
    };
    if (!data.is_dense()) {
      for_each_entry<T>(data, shard, add);
      continue;
    }
    for (std::size_t i = 0; i < shard.rows.size(); ++i) {
      for (std::size_t j = 0; j < data.columns(); ++j)
        add(i, j, static_cast<const T*>(shard.dense)[i * data.stride + j]);
    }
  }
  return entries;
}

}  // namespace

Dataset pack_as(RowSource& rows, bool dense, Precision precision, int shards) {
  return std::move(*(dense ? begin_dense : begin_sparse)(rows, survey(rows), {precision, shards})).finish();
}

Dataset random_dataset(const MatrixShape& shape, bool dense, Precision precision, int shards) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  std::geometric_distribution<std::size_t> gap(std::clamp(shape.density, 1e-9, 1 - 1e-9));
  Table rows;
  rows.column_count = shape.columns;
  for (std::size_t i = 0; i < shape.rows; ++i) {
    for (std::size_t j = gap(random); j < shape.columns && i % 7 != 6; j += 1 + gap(random)) {
      rows.add(j, shape.all_ones ? 1 : normal(random));
    }
    rows.end_row(0);
  }
  return pack_as(rows, dense, precision, shards);
}

std::vector<Entry> entries_of(const Dataset& data) {
  return data.precision == Precision::kSingle ? list_entries<float>(data) : list_entries<double>(data);
}

}  // namespace lgpu::test
