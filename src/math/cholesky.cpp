#include "math/cholesky.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "math/kernels.h"
#include "math/triangle.h"

namespace lgpu::cpu {

namespace {

constexpr std::size_t kRowsAtOnce = 24;

// One matrix on its way to its factor. It is left-looking: nearly all the work is the product with the
// columns already done.
template <class T>
class Factoring {
 public:
  Factoring(T* matrix, std::size_t size, std::size_t stride)
      : matrix_(matrix), starts_(row_starts(size, stride)), diagonal_(size), inverse_pivots_(size) {
    for (std::size_t i = 0; i < size; ++i) diagonal_[i] = *at(i, i);
  }

  double least_share() const { return least_share_; }

  // Takes the share of all earlier columns from these, in the lower triangle.
  void subtract_earlier(Range rows, Range columns) {
    constexpr std::size_t kColumnsAtOnce = 24;
    std::array<T, kColumnsAtOnce * kRowsAtOnce> done;
    for (std::size_t first = columns.first; first < std::min(columns.last, rows.last);
         first += kColumnsAtOnce) {
      const std::size_t count = std::min(kColumnsAtOnce, columns.last - first);
      multiply_(part(rows, {0, columns.first}), part({first, first + count}, {0, columns.first}), done.data(),
                kRowsAtOnce);
      for (std::size_t i = rows.first; i < rows.last; ++i) {
        for (std::size_t c = 0; c < count && first + c <= i; ++c)
          *at(i, first + c) -= done[c * kRowsAtOnce + i - rows.first];
      }
    }
  }

  // Finishes these columns, after subtract_earlier(). Their own rows must come first.
  void finish(Range rows, Range columns) {
    std::array<T, kBlock * kRowsAtOnce> done;
    for (std::size_t first = columns.first; first < columns.last; first += kBlock) {
      const std::size_t block = std::min(kBlock, columns.last - first);
      const Range known{columns.first, first};
      for (std::size_t top = std::max(first, rows.first); top < rows.last; top += kRowsAtOnce) {
        const std::size_t count = std::min(kRowsAtOnce, rows.last - top);
        multiply_(part({top, top + count}, known), part({first, first + block}, known), done.data(),
                  kRowsAtOnce);
        for (std::size_t c = 0; c < block; ++c)
          finish_column(first, c, {top, top + count}, &done[c * kRowsAtOnce]);
      }
    }
  }

 private:
  static constexpr std::size_t kBlock = Dataset::kStrideUnit;

  T* at(std::size_t row, std::size_t column) const { return matrix_ + starts_[row] + column; }
  Rows<T> part(Range rows, Range columns) const {
    return {matrix_ + columns.first, rows.size(), columns.size(), 1, &starts_[rows.first]};
  }

  // Column c of the block that begins at `first`.
  void finish_column(std::size_t first, std::size_t c, Range rows, const T* done) {
    const std::size_t column = first + c;
    const T* pivot_row = at(column, first);
    for (std::size_t i = std::max(rows.first, column); i < rows.last; ++i) {
      T* row = at(i, first);
      T rest = row[c] - done[i - rows.first];
      for (std::size_t k = 0; k < c; ++k) rest -= row[k] * pivot_row[k];
      if (i == column) {
        least_share_ = std::min<double>(least_share_, rest / diagonal_[i]);
        row[c] = std::sqrt(std::max(rest, T{1}));
        inverse_pivots_[i] = 1 / row[c];
      } else {
        row[c] = rest * inverse_pivots_[column];
      }
    }
  }

  const decltype(Kernels<T>::multiply) multiply_ = kernels<T>().multiply;
  T* matrix_;
  std::vector<std::uint32_t> starts_;
  std::vector<T> diagonal_, inverse_pivots_;
  double least_share_ = 1;
};

}  // namespace

// The threads share out the rows of one panel of columns after another.
template <class T>
double factor_cholesky(std::span<T* const> matrices, std::size_t size, std::size_t stride, int threads) {
  constexpr std::size_t kPanel = 2 * kRowsAtOnce, kLeastShared = 4 * kPanel;
  std::vector<Factoring<T>> all;
  all.reserve(matrices.size());
  for (T* matrix : matrices) all.emplace_back(matrix, size, stride);
  const auto for_rows_from = [&](std::size_t first, FunctionRef<void(Factoring<T>&, Range)> work) {
    const std::size_t groups = divide_up(size - first, kRowsAtOnce);
    parallel_for_brief(threads, all.size() * groups, [&](std::size_t task) {
      const std::size_t top = first + task % groups * kRowsAtOnce;
      work(all[task / groups], {top, std::min(top + kRowsAtOnce, size)});
    });
  };
  const bool shares = size >= kLeastShared && static_cast<std::size_t>(threads) > all.size();
  for (Range panel; panel.last < size;) {
    panel = {panel.last, shares ? std::min(panel.last + kPanel, size) : size};
    if (panel.first > 0)
      for_rows_from(panel.first, [&](Factoring<T>& one, Range rows) { one.subtract_earlier(rows, panel); });
    parallel_for_brief(threads, all.size(), [&](std::size_t one) { all[one].finish(panel, panel); });
    for_rows_from(panel.last, [&](Factoring<T>& one, Range rows) { one.finish(rows, panel); });
  }
  double least_share = 1;
  for (const Factoring<T>& one : all) least_share = std::min(least_share, one.least_share());
  return least_share;
}

template <class T>
void mirror_factor(T* matrix, std::size_t size, std::size_t stride) {
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < i; ++j) matrix[j * stride + i] = matrix[i * stride + j];
    std::fill(matrix + i * stride + size, matrix + (i + 1) * stride, T{0});
  }
}

// In blocks of unknowns: nearly all the work is the product with those already found.
template <class T>
void solve_mirrored(const T* matrix, std::size_t size, std::size_t stride, T* vectors, std::size_t count) {
  constexpr std::size_t kBlock = Dataset::kStrideUnit;
  const auto multiply = kernels<T>().multiply;
  std::vector<T> rest(kBlock * count);
  const auto solve_block = [&](std::size_t first, bool forwards) {
    const std::size_t block = std::min(kBlock, size - first);
    const Range known = forwards ? Range{0, first} : Range{first + kBlock, round_up(size, kBlock)};
    multiply({vectors + known.first, count, known.size(), stride},
             {matrix + first * stride + known.first, block, known.size(), stride}, rest.data(), count);
    for (std::size_t turn = 0; turn < block; ++turn) {
      const std::size_t c = forwards ? turn : block - 1 - turn;
      const T* row = matrix + (first + c) * stride + first;
      T* own = &rest[c * count];
      for (std::size_t k = forwards ? 0 : c + 1; k < (forwards ? c : block); ++k) {
        for (std::size_t v = 0; v < count; ++v) own[v] += row[k] * rest[k * count + v];
      }
      const T inverse_pivot = 1 / row[c];
      for (std::size_t v = 0; v < count; ++v) {
        T& element = vectors[v * stride + first + c];
        element = own[v] = (element - own[v]) * inverse_pivot;
      }
    }
  };
  for (std::size_t first = 0; first < size; first += kBlock) solve_block(first, true);
  for (std::size_t last = round_up(size, kBlock); last > 0; last -= kBlock) solve_block(last - kBlock, false);
}

template void mirror_factor(float*, std::size_t, std::size_t);
template void mirror_factor(double*, std::size_t, std::size_t);
template void solve_mirrored(const float*, std::size_t, std::size_t, float*, std::size_t);
template void solve_mirrored(const double*, std::size_t, std::size_t, double*, std::size_t);
template double factor_cholesky(std::span<float* const>, std::size_t, std::size_t, int);
template double factor_cholesky(std::span<double* const>, std::size_t, std::size_t, int);

}  // namespace lgpu::cpu
