#pragma once

// X'WX of a dataset without cold columns, from all rows or a sample.

#include <cstddef>
#include <span>

#include "data/dataset.h"
#include "math/kernels.h"
#include "math/triangle.h"

namespace lgpu::cpu {

inline std::size_t gram_stride(const Dataset& data) {
  return data.is_dense() ? data.stride : round_up(data.columns(), Dataset::kStrideUnit);
}

// The rows of a lower triangle, cut into bands of about equal area.
Range band_of_triangle(std::size_t size, std::size_t bands, std::size_t band);

// A rough figure.
double gram_cycles_per_row(const Dataset& data);

// Adds to the lower triangle of `sums`. The sample takes one row for each `quantum` of weight that goes by,
// and gives it that weight. A row with more than that is always taken, at its own weight.
// `outputs` are the rows of `sums` to fill: all, or for dense data some, from a multiple of kGramBand.
// The `sums_stride` is gram_stride() or kPacked.
template <class T>
void add_sampled_gram(const Dataset& data, const Kernels<T>& kernels, std::span<const Shard> shards,
                      const T* weights, T quantum, double* sums, std::size_t sums_stride, Range outputs);

}  // namespace lgpu::cpu
