#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "solvers/descent/sparse_columns.h"

namespace lgpu::descent {

// X by columns in float64, for softmax under an L1 penalty. Columns that no row has are dropped. A free bias
// can make up for any column's mean, so it lets the large means be taken off.
class SoftmaxColumns {
 public:
  struct Column {
    std::span<const SparseColumns<double>::Entry> entries;
    double centre = 0;  // that has been taken off
    double norm = 0;
  };

  // It releases the source's rows.
  SoftmaxColumns(RowSource& source, const Survey& survey, bool last_is_free, int threads);

  std::size_t size() const { return columns_.size(); }
  const Column& operator[](std::size_t j) const { return columns_[j]; }
  bool has_free_bias() const { return has_free_bias_; }
  bool is_free(std::size_t j) const { return has_free_bias_ && j + 1 == size(); }

  // These convert one class's weights. The source's are `stride` apart. Unpacking spoils the packed ones.
  void pack_weights(const double* source, std::size_t stride, std::span<double> packed) const;
  void unpack_weights(std::span<double> packed, double* source, std::size_t stride) const;

 private:
  // What the centres take off every score, as a weight of the bias.
  double shift_of(std::span<const double> packed) const;

  bool has_free_bias_ = false;
  SparseColumns<double> x_;
  std::vector<Column> columns_;
};

}  // namespace lgpu::descent
