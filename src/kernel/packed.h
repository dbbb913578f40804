#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "comm/communicator.h"
#include "core/buffer.h"
#include "kernel/function.h"
#include "kernel/rows.h"

namespace lgpu::kernel {

// How rows are packed. It follows from the rows of all ranks, so that one's rows can meet another's.
struct Format {
  Function function;
  std::size_t width = 0;
  bool single = false;
  bool subtracts = false;    // see View
  double largest_value = 0;  // a bound on |K|
  double rounding = 0;       // about the largest error of a value of K
  std::size_t dot_cost = 0;  // of one dot product, in multiplications of a dense matrix product
  // If not 0, the rows are dense, of an even width, and stored as 16-bit multiples of it. Their dot products
  // fit 32 bits, and all else is float32.
  double unit = 0;

  std::size_t value_bytes() const { return single ? sizeof(float) : sizeof(double); }  // of K, or of a norm
  std::size_t entry_bytes() const { return unit != 0 ? sizeof(std::int16_t) : value_bytes(); }
};

// Rows as the products read them: dense or sparse, in float32, float64 or integers. A Dataset would not do,
// as it cannot show single rows.
struct Packed : Format {
  std::size_t rows = 0;
  std::vector<std::size_t> starts;  // empty if the rows are dense
  Buffer<std::uint32_t> columns;
  Buffer<std::byte> values, norms;

  bool is_dense() const { return starts.empty(); }
  std::size_t entries() const { return is_dense() ? rows * width : starts.back(); }

  template <class T>
  View<T> view() const {
    return {function,
            subtracts,
            width,
            is_dense() ? nullptr : starts.data(),
            columns.data(),
            unit == 0 ? reinterpret_cast<const T*>(values.data()) : nullptr,
            reinterpret_cast<const T*>(norms.data()),
            static_cast<T>(unit),
            unit != 0 ? reinterpret_cast<const std::int16_t*>(values.data()) : nullptr};
  }
};

// Each rank packs its own rows, and some rank must have one. Uses float32 only if that keeps `rounding`
// within `allowed_rounding`. A precomputed kernel's rows must have passed check_precomputed().
Packed pack(std::span<const Row> rows, const Function& function, double allowed_rounding, int threads,
            Communicator& ranks);

}  // namespace lgpu::kernel
