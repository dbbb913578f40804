#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "math/kernels.h"
#include "math/triangle.h"

namespace lgpu::cpu {

// sums += X'WX for a few dense rows, as far as the lower triangle needs: in bands of outputs that each stop
// at the diagonal. W is 1 if there are no `weights`. The `stride` of `sums` may be kPacked only without
// `weights`. See entry_pairs.h for sparse rows. Only the rows of `sums` from `first_output` up to
// `columns` change.
template <class T>
void add_gram(const Kernels<T>& kernels, Rows<T> x, std::size_t columns, const T* weights, double* sums,
              std::size_t stride, std::size_t first_output = 0) {
  constexpr std::size_t kUnit = Dataset::kStrideUnit;
  const std::size_t band = weights == nullptr && x.stride > 4 * kUnit ? kGramBand : kUnit;
  std::vector<T> weighted(weights != nullptr ? x.count * kUnit : 0);
  for (std::size_t first = first_output; first < columns; first += band) {
    Multipliers<T> outputs{x.data + first, std::min(band, columns - first), x.stride, 1};
    if (weights != nullptr) {
      for (std::size_t i = 0; i < x.count; ++i) {
#pragma omp simd
        for (std::size_t j = 0; j < kUnit; ++j)
          weighted[i * kUnit + j] = weights[i] * x.data[i * x.stride + first + j];
      }
      outputs = {weighted.data(), kUnit, kUnit, 1};
    }
    kernels.accumulate({x.data, x.count, std::min(first + band, x.stride), x.stride}, outputs,
                       sums + row_start(first, stride), stride_at(first, stride));
  }
}

}  // namespace lgpu::cpu
