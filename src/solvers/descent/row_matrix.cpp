#include "solvers/descent/row_matrix.h"

#include <algorithm>
#include <vector>

#include "math/gram.h"

namespace lgpu::descent {

double RowMatrix::sum_of_squares() const {
  double sum = 0;
  for (std::size_t row = 0; row < rows; ++row) sum += squares(row);
  return sum;
}

// The way for dense rows: matrix products of a few at a time.
void RowMatrix::add_products(std::span<const std::uint32_t> picks, const double* weights,
                             double* gram) const {
  constexpr std::size_t kBlockRows = 64;
  std::vector<double> block(kBlockRows * width);
  for (std::size_t first = 0; first < picks.size(); first += kBlockRows) {
    const std::size_t count = std::min(kBlockRows, picks.size() - first);
    std::fill_n(block.begin(), count * width, 0.0);
    for (std::size_t i = 0; i < count; ++i) {
      expect(picks.subspan(first + i), nullptr, 1);
      add(picks[first + i], 1, &block[i * width], 1);
    }
    cpu::add_gram(cpu::kernels<double>(), {block.data(), count, width, width}, columns(), weights + first,
                  gram, width);
  }
}

void add_in_parts(std::size_t count, std::size_t work, int threads, std::span<double> total,
                  FunctionRef<void(Range, double*)> add) {
  constexpr std::size_t kLeastWork = 1 << 16;
  const auto parts = static_cast<std::size_t>(threads_for(work, kLeastWork + 4 * total.size(), threads));
  std::vector<Buffer<double>> sums(parts);
  parallel_for(threads, parts, [&](std::size_t part) {
    if (part > 0) sums[part] = Buffer<double>(total.size());
    add(even_part(count, parts, part), part > 0 ? sums[part].data() : total.data());
  });
  parallel_for(threads, parts, [&](std::size_t piece) {
    const Range range = even_part(total.size(), parts, piece);
    for (std::size_t part = 1; part < parts; ++part) {
      for (std::size_t j = range.first; j < range.last; ++j) total[j] += sums[part][j];
    }
  });
}

double gram_work_per_row(const RowMatrix& x) {
  constexpr double kProductsPerEntry = 4;  // a matrix product is that much faster than a pass over memory
  const auto width = static_cast<double>(x.width);
  const double length = static_cast<double>(x.entries) / static_cast<double>(x.rows);
  return x.dense ? width + width * width / 2 / kProductsPerEntry : length + length * length / 2;
}

Buffer<double> gram_matrix(const RowMatrix& x, std::span<const std::uint32_t> rows,
                           std::span<const double> weights, int threads) {
  Buffer<double> gram(x.width * x.width);
  const auto work = static_cast<std::size_t>(gram_work_per_row(x)) * rows.size();
  add_in_parts(rows.size(), work, threads, gram, [&](Range part, double* sums) {
    x.add_products(rows.subspan(part.first, part.size()), weights.data() + part.first, sums);
  });
  for (std::size_t j = 0; j < x.columns(); ++j) {
    for (std::size_t k = 0; k < j; ++k) gram[k * x.width + j] = gram[j * x.width + k];
  }
  return gram;
}

}  // namespace lgpu::descent
