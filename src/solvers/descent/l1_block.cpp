#include "solvers/descent/l1_block.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>
#include <utility>

#include "solvers/descent/loops.h"
#include "solvers/descent/row_matrix.h"

namespace lgpu::descent {
namespace {

// Notes the last column's values of the rows that pass, if there is a place for them.
class LastColumnReader final : public RowSource {
 public:
  LastColumnReader(RowSource& source, double* values) : source_(source), values_(values) {}

  std::size_t rows() const override { return source_.rows(); }
  std::size_t columns() const override { return source_.columns(); }
  void release(Range rows) override { source_.release(rows); }

  void scan_columns(Range rows, Visitor visit) const override { source_.scan_columns(rows, visit); }

  void scan(Range rows, Visitor visit) const override {
    if (values_ == nullptr || !is_first_scan(rows)) return source_.scan(rows, visit);
    double* value = values_ + rows.first;
    const std::size_t last = columns() - 1;
    source_.scan(rows, [&](const RowBlock& block) {
      for (std::size_t i = 0; i < block.rows; ++i, ++value) {
        const std::size_t end = block.starts[i + 1];
        if (end > block.starts[i] && block.columns[end - 1] == last) *value = block.values[end - 1];
      }
      visit(block);
    });
  }

 private:
  // Several threads may scan the same rows at once.
  bool is_first_scan(Range rows) const {
    const std::lock_guard lock(mutex_);
    return scanned_.emplace(rows.first, rows.last).second;
  }

  RowSource& source_;
  double* values_;
  mutable std::mutex mutex_;
  mutable std::set<std::pair<std::size_t, std::size_t>> scanned_;
};

}  // namespace

L1Block::L1Block(const RowSource& source, Bias bias, Look look, int threads)
    : rotation(find_rotation(source, {0, source.rows()}, bias, look)),
      values(source.rows() * size()),
      mixing(size() * size()),
      threads_(threads) {
  if (!has_heavy_columns()) return;
  const Magnitudes sizes = measure_magnitudes(source, {0, source.rows()}, rotation, threads, values.data());
  if (sizes.largest.back() == 0) {  // A caller has named a bias, but left it out of the rows. X may lack it.
    *this = L1Block(source, Bias::kNone, look, threads);
    return;
  }
  largest = sizes.largest_rotated;
  for (std::size_t a = 0; a < size(); ++a)
    cancellation = std::max(cancellation, sizes.largest_terms(rotation, a) / largest[a]);

  Rotation alone = rotation;
  std::iota(alone.columns.begin(), alone.columns.end(), 0);
  for (std::size_t m = 0; m < size(); ++m) {
    mixing[m * size() + m] = 1;
    alone.rotate_weights(&mixing[m], size());
  }
}

std::unique_ptr<RowSource> L1Block::rows_to_pack(RowSource& source) {
  return std::make_unique<LastColumnReader>(source, has_heavy_columns() ? nullptr : values.data());
}

void L1Block::find_in(const ColumnMap& map) {
  if (size() > 0 && !has_heavy_columns()) {
    const auto size_in = [&](std::size_t row) { return Largest<double>{std::abs(values[row])}; };
    largest = {sum_by_index(values.size(), threads_, size_in).value};
    mixing = {1};
    if (largest[0] == 0) rotation = {};  // as in the constructor
  }
  for (const std::uint32_t column : rotation.columns)
    packed.push_back(static_cast<std::uint32_t>(map.packed_column(column)));
}

std::vector<double> L1Block::rotate_change(std::span<const double> change) const {
  std::vector<double> rotated(size());
  for (std::size_t a = 0; a < size(); ++a) rotated[a] = dot({&mixing[a * size()], size()}, change);
  return rotated;
}

std::vector<double> L1Block::restore_gradient(std::span<const double> gradient) const {
  std::vector<double> restored(size());
  for (std::size_t a = 0; a < size(); ++a) {
    for (std::size_t m = 0; m < size(); ++m) restored[m] += mixing[a * size() + m] * gradient[a];
  }
  return restored;
}

// With Z'DZ = L L', the roots are the columns of L' times the mixing matrix.
BlockCurvature::BlockCurvature(const L1Block& block, std::span<const double> curvatures, int threads,
                               double ridge)
    : size_(block.size()),
      gram_(size_ * size_),
      ridges_(size_, ridge),
      roots_(size_, std::vector<double>(size_)) {
  constexpr double kLeastPivot = 1e-14;  // of its diagonal element
  if (size_ == 0) return;
  if (block.rotation.last_is_free) ridges_.back() = 0;
  add_in_parts(curvatures.size(), curvatures.size() * gram_.size(), threads, gram_,
               [&](Range part, double* sums) {
                 block.for_each_stretch(part, [&](Range rows) {
                   for (std::size_t a = 0; a < size_; ++a) {
                     for (std::size_t b = a; b < size_; ++b) {
                       double sum = 0;
#pragma omp simd reduction(+ : sum)
                       for (std::size_t i = rows.first; i < rows.last; ++i)
                         sum += curvatures[i] * block.row(i)[a] * block.row(i)[b];
                       sums[b * size_ + a] = sums[a * size_ + b] += sum;
                     }
                   }
                 });
               });
  std::vector<double> rest = gram_;
  for (std::size_t a = 0; a < size_; ++a) {
    double* row = &rest[a * size_];
    if (!(row[a] > kLeastPivot * gram_[a * size_ + a])) continue;
    const double root = std::sqrt(row[a]);
    for (std::size_t b = a; b < size_; ++b) row[b] /= root;
    for (std::size_t b = a; b < size_; ++b) {
      for (std::size_t c = b; b > a && c < size_; ++c) rest[b * size_ + c] -= row[b] * row[c];
      for (std::size_t m = 0; m < size_; ++m) roots_[m][a] += row[b] * block.mixing[b * size_ + m];
    }
  }
}

// Gram-Schmidt on the roots, which loses half the digits that factoring their products would.
void BlockCurvature::choose(std::span<const std::size_t> places, double damping) {
  const std::size_t count = places.size();
  factor_.assign(count * count, 0);
  std::vector<std::vector<double>> units;
  for (std::size_t j = 0; j < count; ++j) {
    std::vector<double> column = roots_[places[j]];
    const double squares = dot(column, column);
    column.resize(size_ + count);
    column[size_ + j] = squares > 0 ? std::sqrt(damping * squares + ridges_[places[j]]) : 1;
    for (std::size_t i = 0; i < j; ++i) {
      const double overlap = factor_[i * count + j] = dot(units[i], column);
      for (std::size_t e = 0; e < column.size(); ++e) column[e] -= overlap * units[i][e];
    }
    const double norm = factor_[j * count + j] = std::sqrt(dot(column, column));
    for (double& element : column) element /= norm;
    units.push_back(std::move(column));
  }
}

void BlockCurvature::solve(std::span<double> b) const {
  const std::size_t count = b.size();
  for (std::size_t j = 0; j < count; ++j) {
    for (std::size_t i = 0; i < j; ++i) b[j] -= factor_[i * count + j] * b[i];
    b[j] /= factor_[j * count + j];
  }
  for (std::size_t i = count; i-- > 0;) {
    for (std::size_t j = i + 1; j < count; ++j) b[i] -= factor_[i * count + j] * b[j];
    b[i] /= factor_[i * count + i];
  }
}

}  // namespace lgpu::descent
