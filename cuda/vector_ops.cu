#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cub/device/device_segmented_reduce.cuh>

#include "cuda/launch.cuh"
#include "cuda/sizes.h"
#include "cuda/vector_ops.h"

namespace lgpu::gpu {
namespace {

template <class T>
struct Square {
  const T* in;
  T* out;
  LGPU_PORTABLE void operator()(std::size_t i) const { out[i] = in[i] * in[i]; }
};

struct Widen {
  const float* in;
  double* out;
  LGPU_PORTABLE void operator()(std::size_t i) const { out[i] = in[i]; }
};

struct SumRows {
  WeightedRows<float> rows;
  std::size_t groups, length;
  double* out;
  LGPU_PORTABLE void operator()(std::size_t i) const {
    const std::size_t column = i % length;
    const std::size_t slot = i / length % rows.width;
    const std::size_t group = i / length / rows.width;
    const float* weights = rows.weights + slot * rows.weight_stride;
    const std::size_t count = column < rows.stride ? rows.count : 0;
    double sum = 0;
    for (std::size_t row = group; row < count; row += groups) {
      sum += static_cast<double>(rows.values[row * rows.stride + column]) * weights[row];
    }
    out[i] = sum;
  }
};

struct Multiples {
  int* out;
  std::size_t unit;
  LGPU_PORTABLE void operator()(std::size_t i) const { out[i] = static_cast<int>(i * unit); }
};

// out[i] = in[i] + in[i + period] + in[i + 2 period] + ...
template <class T>
struct Fold {
  const T* in;
  std::size_t count, period;
  double* out;
  bool add_to_out;
  LGPU_PORTABLE void operator()(std::size_t i) const {
    double sum = add_to_out ? out[i] : 0;
    for (std::size_t k = i; k < count; k += period) sum += in[k];
    out[i] = sum;
  }
};

// One of the rows that ScaledRows holds. They are few enough for 32 bits, in which a GPU divides far faster.
template <class T>
struct ScaledRow {
  std::size_t row;
  T scale = 0;  // also beyond the last row

  LGPU_PORTABLE ScaledRow(const ScaledRows<T>& scaled, std::uint32_t place) {
    const auto group_rows = static_cast<std::uint32_t>(scaled.group_rows);
    const auto width = static_cast<std::uint32_t>(scaled.width);
    const std::uint32_t matrix = place / group_rows;
    row = scaled.rows.first + matrix / width * scaled.group_rows + place % group_rows;
    const T weight = row < scaled.rows.last ? scaled.weights[matrix % width * scaled.weight_stride + row] : 0;
    if (weight > 0) scale = std::sqrt(weight);
  }
};

template <class T>
struct ScaleDense {
  const T* values;
  ScaledRows<T> scaled;
  LGPU_PORTABLE void operator()(std::size_t i) const {
    const auto stride = static_cast<std::uint32_t>(scaled.stride);
    const auto place = static_cast<std::uint32_t>(i);
    const ScaledRow<T> from(scaled, place / stride);
    scaled.out[i] = from.scale == 0 ? 0 : from.scale * values[from.row * scaled.stride + place % stride];
  }
};

template <class T>
struct ScaleSparse {
  const int *starts, *indices;
  const T* values;
  ScaledRows<T> scaled;
  LGPU_PORTABLE void operator()(std::size_t i) const {
    const ScaledRow<T> from(scaled, static_cast<std::uint32_t>(i));
    if (from.scale == 0) return;
    T* out = scaled.out + i * scaled.stride;
    for (int e = starts[from.row]; e < starts[from.row + 1]; ++e) out[indices[e]] = from.scale * values[e];
  }
};

}  // namespace

template <class T>
void square(Stream& stream, const T* in, T* out, std::size_t count) {
  launch(stream, count, Square<T>{in, out});
}

template void square(Stream&, const float*, float*, std::size_t);
template void square(Stream&, const double*, double*, std::size_t);

void widen(Stream& stream, const float* in, double* out, std::size_t count) {
  launch(stream, count, Widen{in, out});
}

void sum_rows_in_double(Stream& stream, const WeightedRows<float>& rows, std::size_t groups,
                        std::size_t length, double* out) {
  launch(stream, groups * rows.width * length, SumRows{rows, groups, length, out});
}

template <class T>
void scale_dense_rows(Stream& stream, const T* values, const ScaledRows<T>& scaled) {
  launch(stream, scaled.size(), ScaleDense<T>{values, scaled});
}

template <class T>
void scale_sparse_rows(Stream& stream, const int* starts, const int* indices, const T* values,
                       const ScaledRows<T>& scaled) {
  launch(stream, scaled.size() / scaled.stride, ScaleSparse<T>{starts, indices, values, scaled});
}

template void scale_dense_rows(Stream&, const float*, const ScaledRows<float>&);
template void scale_dense_rows(Stream&, const double*, const ScaledRows<double>&);
template void scale_sparse_rows(Stream&, const int*, const int*, const float*, const ScaledRows<float>&);
template void scale_sparse_rows(Stream&, const int*, const int*, const double*, const ScaledRows<double>&);

VectorTotal::VectorTotal(Gpu& gpu, std::size_t length, std::size_t most_vectors)
    : stream_(gpu.stream()),
      length_(length),
      total_(gpu.allocate<double>(length)),
      subtotals_(gpu.allocate<double>(subtotals_for(most_vectors) * length)) {}

template <class T>
void VectorTotal::add(const T* vectors, std::size_t count) {
  const std::size_t folded = subtotals_for(count) * length_;
  if (folded == 0) {
    launch(stream_, length_, Fold<T>{vectors, count * length_, length_, total_, !empty_});
  } else {
    launch(stream_, folded, Fold<T>{vectors, count * length_, folded, subtotals_, false});
    launch(stream_, length_, Fold<double>{subtotals_, folded, length_, total_, !empty_});
  }
  empty_ = false;
}

template void VectorTotal::add(const float*, std::size_t);
template void VectorTotal::add(const double*, std::size_t);

const double* VectorTotal::take() {
  if (empty_) stream_.clear(total_, length_ * sizeof(double));
  empty_ = true;
  return total_;
}

SegmentSums::SegmentSums(Gpu& gpu, std::size_t segments, std::size_t length)
    : stream_(gpu.stream()),
      segments_(segments),
      terms_(gpu.zeros<Sums>(segments * length)),
      sums_(gpu.allocate<Sums>(segments)),
      starts_(gpu.allocate<int>(segments + 1)) {
  launch(stream_, segments + 1, Multiples{starts_, length});
  call_cub(nullptr);
  scratch_ = gpu.allocate<std::byte>(std::max<std::size_t>(scratch_bytes_, 1));
}

const Sums* SegmentSums::reduce() {
  call_cub(scratch_);
  return sums_;
}

// Without scratch, CUB only says how much it needs.
void SegmentSums::call_cub(void* scratch) {
  check(cub::DeviceSegmentedReduce::Reduce(scratch, scratch_bytes_, terms_, sums_,
                                           static_cast<std::int64_t>(segments_), starts_, starts_ + 1,
                                           AddSums{}, Sums{}, stream_.get()),
        "cub::DeviceSegmentedReduce");
}

}  // namespace lgpu::gpu
