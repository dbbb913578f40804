#pragma once

// The kernel functions, for the CPU and the GPU alike.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "core/portable.h"

namespace lgpu::kernel {

// Numbered as by the option -t.
enum class Kind { kLinear, kPolynomial, kRbf, kSigmoid, kPrecomputed };

struct Function {
  Kind kind = Kind::kRbf;
  int degree = 3;
  double gamma = 0;
  double coef0 = 0;
};

// Packed rows, in the host's memory or a GPU's.
template <class T>
struct View {
  Function function;
  bool subtracts;  // whether |x|^2 + |z|^2 - 2 x'z cancels too badly for rows that are near each other
  std::size_t width;
  const std::size_t* starts;  // null if the rows are dense
  const std::uint32_t* columns;
  const T* values;
  const T* norms;  // squared; of a precomputed kernel, the column that has each row's values
  // Unless it is 0, these stand in the place of `values`: see Format::unit.
  T unit;
  const std::int16_t* multiples;

  // K(row a, row b of `other`), given their dot product.
  LGPU_PORTABLE T value(std::size_t a, const View& other, std::size_t b, T dot) const {
    const auto gamma = static_cast<T>(function.gamma);
    if (function.kind == Kind::kLinear) return dot;
    if (function.kind == Kind::kPrecomputed)
      return values[a * width + static_cast<std::size_t>(other.norms[b])];
    if (function.kind == Kind::kRbf) return std::exp(-gamma * squared_distance(a, other, b, dot));
    T base = gamma * dot + static_cast<T>(function.coef0);
    if (function.kind == Kind::kSigmoid) return std::tanh(base);
    T power = 1;
    for (int bits = function.degree; bits > 0; bits /= 2, base *= base) {
      if (bits % 2 == 1) power *= base;
    }
    return power;
  }

  LGPU_PORTABLE T squared_distance(std::size_t a, const View& other, std::size_t b, T dot) const {
    constexpr double kRounding = 1e-12;  // generous, for float64
    constexpr double kFar = 50;          // exp(-kFar) counts for nothing
    const T both = norms[a] + other.norms[b];
    const T estimate = both - 2 * dot;
    if (subtracts && !(function.gamma * (estimate - kRounding * both) > kFar)) return subtracted(a, other, b);
    return estimate > 0 ? estimate : 0;
  }

  LGPU_PORTABLE T subtracted(std::size_t a, const View& other, std::size_t b) const {
    T sum = 0;
    if (starts == nullptr) {
      for (std::size_t j = 0; j < width; ++j) {
        const T difference = values[a * width + j] - other.values[b * width + j];
        sum += difference * difference;
      }
      return sum;
    }
    for (std::size_t i = starts[a], j = other.starts[b]; i < starts[a + 1] || j < other.starts[b + 1];) {
      const std::size_t in_a = i < starts[a + 1] ? columns[i] : width;
      const std::size_t in_b = j < other.starts[b + 1] ? other.columns[j] : width;
      const T difference = (in_a <= in_b ? values[i++] : 0) - (in_b <= in_a ? other.values[j++] : 0);
      sum += difference * difference;
    }
    return sum;
  }
};

}  // namespace lgpu::kernel
