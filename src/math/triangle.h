#pragma once

// Where the rows of a lower triangle lie: a fixed stride apart, as in a square matrix, or packed.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/dataset.h"

namespace lgpu::cpu {

// Kernels fill this many rows at once, as far as the last one's diagonal.
inline constexpr std::size_t kGramBand = 2 * Dataset::kStrideUnit;

// In place of a stride: each band's rows are only as long as that, which takes about half the memory.
inline constexpr std::size_t kPacked = 0;

// Between the rows of this row's band.
constexpr std::size_t stride_at(std::size_t row, std::size_t stride) {
  return stride != kPacked ? stride : round_up(row + 1, kGramBand);
}

constexpr std::size_t row_start(std::size_t row, std::size_t stride) {
  if (stride != kPacked) return row * stride;
  const std::size_t length = stride_at(row, stride), earlier_rows = length - kGramBand;
  return earlier_rows * length / 2 + (row - earlier_rows) * length;
}

// As Rows::picks, with a Rows::stride of 1.
inline std::vector<std::uint32_t> row_starts(std::size_t size, std::size_t stride) {
  std::vector<std::uint32_t> starts(size);
  for (std::size_t row = 0; row < size; ++row)
    starts[row] = static_cast<std::uint32_t>(row_start(row, stride));
  return starts;
}

}  // namespace lgpu::cpu
