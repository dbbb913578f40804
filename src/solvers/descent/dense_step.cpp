#include "solvers/descent/dense_step.h"

#include <algorithm>
#include <utility>

#include "math/kernels.h"

namespace lgpu::descent {
namespace {

constexpr std::size_t kWindowColumns = 16;

// Windows about double the work, and a part of one must outlast the wait for the other threads.
std::size_t parts_for_windows(std::size_t rows, int threads) {
  constexpr std::size_t kLeastParts = 3, kLeastRows = 1024;
  const auto parts = static_cast<std::size_t>(threads_for(rows, kLeastRows, threads));
  return parts < kLeastParts ? 1 : parts;
}

}  // namespace

template <class T>
DenseStep<T>::DenseStep(const T* values, std::span<const T> curvatures, int threads)
    : values_(values),
      curvatures_(curvatures),
      pulls_(curvatures.size()),
      scratch_(curvatures.size()),
      sums_(parts_for_windows(curvatures.size(), threads)) {}

template <class T>
void DenseStep<T>::forget() {
  window_.clear();
  std::ranges::fill(pulls_, T{0});
}

template <class T>
void DenseStep<T>::expect(std::span<Coordinate* const> next) {
  if (sums_.size() == 1 || std::ranges::count(window_, next.front()->column) > 0) return;
  std::vector<std::uint32_t> columns(std::min(next.size(), kWindowColumns));
  for (std::size_t k = 0; k < columns.size(); ++k) columns[k] = next[k]->column;
  open_window(std::move(columns));
}

template <class T>
double DenseStep<T>::product(std::size_t column) {
  if (sums_.size() == 1) return kernels_.quick_dot(values_of(column, {}), pulls_.data(), pulls_.size());
  const std::size_t place = place_of(column);
  return known_[place];
}

template <class T>
void DenseStep<T>::move(std::size_t column, double change) {
  if (sums_.size() == 1) {
    const auto only = static_cast<std::uint32_t>(column);
    return add({&only, 1}, {&change, 1}, {0, pulls_.size()}, pulls_.data());
  }
  const std::size_t place = place_of(column), size = window_.size();
  moves_[place] += change;
  const double* square = &known_[size];
  for (std::size_t k = 0; k < size; ++k)
    known_[k] += change * square[std::max(k, place) * size + std::min(k, place)];
}

template <class T>
void DenseStep<T>::products(std::span<const std::uint32_t> columns, std::span<double> out) {
  on_parts(out, [&](Range rows, double* sums) { gather(columns, rows, pulls_.data(), sums); });
}

template <class T>
void DenseStep<T>::move_all(std::span<const std::uint32_t> columns, std::span<const double> changes) {
  on_parts({}, [&](Range rows, double* /*sums*/) { add(columns, changes, rows, pulls_.data()); });
}

template <class T>
void DenseStep<T>::multiply(std::span<const std::uint32_t> columns, std::span<const double> in,
                            std::span<double> out) {
  on_parts(out, [&](Range rows, double* sums) {
    std::fill_n(&scratch_[rows.first], rows.size(), T{0});
    add(columns, in, rows, scratch_.data());
    gather(columns, rows, scratch_.data(), sums);
  });
}

// For a piece of the rows at a time: a band of weighted columns, times all that come before its end.
template <class T>
void DenseStep<T>::add_gram(std::span<const std::uint32_t> columns, Range rows, double* square) const {
  constexpr std::size_t kPiece = 4096 / sizeof(T), kBand = 4;
  const std::size_t size = columns.size();
  alignas(kCacheLine) T band[kBand * kPiece];
  std::vector<T> products(kBand * size);
  for (std::size_t first = rows.first; first < rows.last; first += kPiece) {
    const Range piece{first, std::min(first + kPiece, rows.last)};
    for (std::size_t top = 0; top < size; top += kBand) {
      const std::size_t count = std::min(kBand, size - top);
      for (std::size_t c = 0; c < count; ++c)
        kernels_.weigh(values_of(columns[top + c], piece), &curvatures_[first], &band[c * kPiece],
                       piece.size());
      cpu::kernels<T>().multiply(
          {values_of(0, piece), top + count, piece.size(), curvatures_.size(), columns.data()},
          {band, count, piece.size(), kPiece}, products.data(), size);
      for (std::size_t c = 0; c < count; ++c) {
        for (std::size_t j = 0; j <= top + c; ++j) square[(top + c) * size + j] += products[c * size + j];
      }
    }
  }
}

template <class T>
void DenseStep<T>::add(std::span<const std::uint32_t> columns, std::span<const double> scales, Range rows,
                       T* pulls) const {
  for (std::size_t k = 0; k < columns.size(); ++k) {
    if (scales[k] == 0) continue;
    kernels_.add_weighted(values_of(columns[k], rows), &curvatures_[rows.first], static_cast<T>(scales[k]),
                          pulls + rows.first, rows.size());
  }
}

template <class T>
void DenseStep<T>::gather(std::span<const std::uint32_t> columns, Range rows, const T* pulls,
                          double* out) const {
  for (std::size_t k = 0; k < columns.size(); ++k)
    out[k] = kernels_.quick_dot(values_of(columns[k], rows), pulls + rows.first, rows.size());
}

template <class T>
void DenseStep<T>::on_parts(std::span<double> totals, FunctionRef<void(Range, double*)> work) {
  constexpr std::size_t kUnit = ColumnKernels<T>::kUnit;
  parallel_for_brief(static_cast<int>(sums_.size()), sums_.size(), [&](std::size_t part) {
    const Range units = even_part(pulls_.size() / kUnit, sums_.size(), part);
    const Range rows{units.first * kUnit, units.last * kUnit};
    add(window_, moves_, rows, pulls_.data());
    sums_[part].assign(totals.size(), 0);
    work(rows, sums_[part].data());
  });
  window_.clear();
  std::ranges::fill(totals, 0);
  for (const std::vector<double>& sums : sums_) {
    for (std::size_t k = 0; k < totals.size(); ++k) totals[k] += sums[k];
  }
}

template <class T>
void DenseStep<T>::open_window(std::vector<std::uint32_t> columns) {
  const std::size_t size = columns.size();
  known_.resize(size + size * size);
  on_parts(known_, [&](Range rows, double* sums) {
    gather(columns, rows, pulls_.data(), sums);
    add_gram(columns, rows, sums + size);
  });
  window_ = std::move(columns);
  moves_.assign(size, 0);
}

template <class T>
std::size_t DenseStep<T>::place_of(std::size_t column) {
  if (std::ranges::count(window_, column) == 0) open_window({static_cast<std::uint32_t>(column)});
  return std::ranges::find(window_, column) - window_.begin();
}

template class DenseStep<float>;
template class DenseStep<double>;

}  // namespace lgpu::descent
