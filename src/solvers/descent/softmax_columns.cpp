#include "solvers/descent/softmax_columns.h"

#include <cmath>

#include "solvers/descent/loops.h"

namespace lgpu::descent {

SoftmaxColumns::SoftmaxColumns(RowSource& source, const Survey& survey, bool last_is_free, int threads)
    : x_(source, survey, threads), columns_(x_.column_map.packed_columns) {
  // A caller may have named a bias, but left it out of the rows.
  has_free_bias_ = last_is_free && size() > 0 && x_.column(size() - 1).size() == source.rows() &&
                   x_.column_map.packed_column(source.columns() - 1) == size() - 1;
  for_each_piece(size(), threads, [&](Range range) {
    for (std::size_t j = range.first; j < range.last; ++j) {
      const auto entries = x_.column(j);
      double centre = 0, squares = 0;
      if (has_free_bias_ && !is_free(j) && entries.size() == source.rows()) {
        for (const auto& entry : entries) centre += entry.value;
        centre /= static_cast<double>(entries.size());
      }
      for (auto& entry : entries) {
        entry.value -= centre;
        squares += entry.value * entry.value;
      }
      columns_[j] = {entries, centre, std::sqrt(squares)};
    }
  });
}

double SoftmaxColumns::shift_of(std::span<const double> packed) const {
  double shift = 0;
  for (std::size_t j = 0; j < size(); ++j) shift += columns_[j].centre * packed[j];
  return shift / x_.column(size() - 1).front().value;
}

void SoftmaxColumns::pack_weights(const double* source, std::size_t stride, std::span<double> packed) const {
  x_.column_map.pack_weights(source, stride, packed.data());
  if (has_free_bias_) packed.back() += shift_of(packed);
}

void SoftmaxColumns::unpack_weights(std::span<double> packed, double* source, std::size_t stride) const {
  if (has_free_bias_) packed.back() -= shift_of(packed);
  x_.column_map.unpack_weights(packed.data(), source, stride, 1);
}

}  // namespace lgpu::descent
