#include "backend/cpu/sampled_gram.h"

#include <algorithm>
#include <cmath>

#include "math/entry_pairs.h"
#include "math/gram.h"

namespace lgpu::cpu {
namespace {

constexpr std::size_t kPanelRows = 96;

// Rough cycles to add one row to X'DX: as part of a dense matrix product, or pair by pair of its entries.
double cost_in_panel(const Dataset& data) {
  const auto n = static_cast<double>(data.columns());
  return n * n / 24 + 3 * n;
}

double cost_by_pairs(double entries) { return entries * (entries + 8); }

// Rows scaled by the roots of their weights, gathered until there are enough for one matrix product.
template <class T>
class Panel {
 public:
  Panel(const Dataset& data, const Kernels<T>& kernels, double* sums, std::size_t sums_stride, Range outputs)
      : data_(data),
        kernels_(kernels),
        stride_(gram_stride(data)),
        sums_(sums),
        sums_stride_(sums_stride),
        outputs_(outputs),
        starts_(row_starts(data.is_dense() ? 0 : data.columns(), sums_stride)),
        values_(kPanelRows * stride_ + 1) {}

  void add(const Shard& shard, std::size_t row, T weight) {
    if (!data_.is_dense() &&
        cost_by_pairs(shard.hot.starts[row + 1] - shard.hot.starts[row]) < cost_in_panel(data_)) {
      return add_pairs(shard.hot, row, weight);
    }
    const T scale = std::sqrt(weight);
    T* to = &values_[rows_ * stride_];
    if (data_.is_dense()) {
      const T* from = static_cast<const T*>(shard.dense) + row * stride_;
      const std::size_t needed = std::min(round_up(outputs_.last, kGramBand), stride_);
#pragma omp simd
      for (std::size_t j = 0; j < needed; ++j) to[j] = scale * from[j];
    } else {
      std::fill_n(to, stride_, T{0});
      const T* values = static_cast<const T*>(shard.hot.values);
      for (std::size_t e = shard.hot.starts[row]; e < shard.hot.starts[row + 1]; ++e) {
        to[shard.hot.columns[e]] = values == nullptr ? scale : scale * values[e];
      }
      to[data_.hot_columns] = 0;  // the row's padding
    }
    if (++rows_ == kPanelRows) flush();
  }

  void flush() {
    if (rows_ > 0)
      add_gram<T>(kernels_, {values_.data(), rows_, stride_, stride_}, outputs_.last, nullptr, sums_,
                  sums_stride_, outputs_.first);
    rows_ = 0;
  }

 private:
  void add_pairs(const HotEntries& hot, std::size_t row, double weight) {
    const std::size_t first = hot.starts[row];
    const T* values = hot.values == nullptr ? nullptr : static_cast<const T*>(hot.values) + first;
    const auto add_to_lower_triangle = [&](std::size_t a, std::size_t b, double product) {
      const std::size_t low = std::min(a, b);
      sums_[starts_[a + b - low] + low] += product;
    };
    for_each_pair(std::span(hot.columns + first, hot.starts[row + 1] - first), data_.hot_columns, values,
                  weight, add_to_lower_triangle);
  }

  const Dataset& data_;
  const Kernels<T>& kernels_;
  std::size_t stride_;
  double* sums_;
  std::size_t sums_stride_;
  Range outputs_;
  std::vector<std::uint32_t> starts_;  // of the rows of sums_, for sparse data
  Buffer<T> values_;
  std::size_t rows_ = 0;
};

}  // namespace

Range band_of_triangle(std::size_t size, std::size_t bands, std::size_t band) {
  const auto start = [&](std::size_t number) {
    const double share = std::sqrt(static_cast<double>(number) / static_cast<double>(bands));
    const auto units = static_cast<std::size_t>(std::lround(share * static_cast<double>(size) / kGramBand));
    return number == bands ? size : std::min(units * kGramBand, size);
  };
  return {start(band), start(band + 1)};
}

double gram_cycles_per_row(const Dataset& data) {
  const double entries = data.is_dense()
                             ? static_cast<double>(data.columns())
                             : static_cast<double>(data.entries) / static_cast<double>(data.rows) + 2;
  return std::min(cost_in_panel(data), cost_by_pairs(entries));
}

template <class T>
void add_sampled_gram(const Dataset& data, const Kernels<T>& kernels, std::span<const Shard> shards,
                      const T* weights, T quantum, double* sums, std::size_t sums_stride, Range outputs) {
  const std::size_t stride = gram_stride(data);
  Panel<T> panel(data, kernels, sums, sums_stride, outputs);
  T gone_by = quantum / 2;
  for (const Shard& shard : shards) {
    const std::size_t rows = shard.rows.size();
    const T* streamed = quantum == 0 ? static_cast<const T*>(shard.dense) : nullptr;
    for (std::size_t row = 0; row < rows; ++row) {
      // The hardware stops fetching while a panel is multiplied.
      for (std::size_t j = 0; streamed != nullptr && j < stride; j += kCacheLine / sizeof(T))
        __builtin_prefetch(streamed + (row + kPanelRows) * stride + j, 0, 2);
      const T weight = weights[shard.rows.first + row];
      if (weight > quantum) {
        panel.add(shard, row, weight);
      } else if ((gone_by += weight) > quantum) {
        gone_by -= quantum;
        panel.add(shard, row, quantum);
      }
    }
  }
  panel.flush();
}

template void add_sampled_gram(const Dataset&, const Kernels<float>&, std::span<const Shard>, const float*,
                               float, double*, std::size_t, Range);
template void add_sampled_gram(const Dataset&, const Kernels<double>&, std::span<const Shard>, const double*,
                               double, double*, std::size_t, Range);

}  // namespace lgpu::cpu
