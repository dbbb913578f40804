#pragma once

#include <cstddef>
#include <vector>

#include "core/buffer.h"
#include "cuda/gpu.h"
#include "cuda/loader.h"
#include "data/dataset.h"

namespace lgpu::gpu {

// A sparse matrix by rows, in the GPU's memory. A row's columns are distinct, but in no order.
template <class T>
struct Csr {
  Csr(Gpu& gpu, std::size_t row_count, std::size_t column_count, std::size_t most_entries)
      : rows(row_count),
        columns(column_count),
        entries(most_entries),
        starts(gpu.allocate<int>(rows + 1)),
        indices(gpu.allocate<int>(entries)),
        values(gpu.allocate<T>(entries)) {}

  std::size_t rows, columns, entries;
  int* starts;
  int* indices;
  T* values;
};

// One thread's means of turning shard after shard into its part of a block's Csr.
template <class T>
class CsrSender {
 public:
  void send(const Dataset& data, const Shipment& shipment, const Csr<T>& csr);

 private:
  void sort_by_row(const Dataset& data, const Shard& shard);

  std::vector<int> starts_;
  Buffer<int> indices_;
  Buffer<T> values_;
};

}  // namespace lgpu::gpu
