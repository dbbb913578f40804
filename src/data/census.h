#pragma once

#include <cstddef>
#include <cstdint>

#include "core/buffer.h"
#include "data/column_map.h"
#include "data/pack.h"
#include "data/row_source.h"

namespace lgpu {

// What the first pass over sparse rows learns.
struct Census {
  // In a ColumnMap that is still being built: a column to be folded into its one row.
  static constexpr std::uint32_t kToFold = ColumnMap::kUnused - 1;

  Buffer<std::uint32_t> row_lengths;
  std::size_t entries = 0;
  ColumnMap map;  // frequent columns first
};

Census take_census(const RowSource& source, double expected_entries, const PackOptions& options);

}  // namespace lgpu
