// Dense data with many columns is stored by column. Coordinate descent keeps D X s up to date, unless a step
// has so few columns that their part of X'DX is worth forming.
//
// Most of the time would go into finding that gradients are still below the penalty. A copy of X with one
// byte for each value proves that for nearly all of them, in a quarter of the traffic.

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "core/first_touch.h"
#include "solvers/descent/column_kernels.h"
#include "solvers/descent/dense_step.h"
#include "solvers/descent/l1_model.h"
#include "solvers/descent/l1_screen.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

template <class T>
class DenseColumns final : public L1Matrix {
 public:
  static constexpr std::size_t kUnit = ColumnKernels<T>::kUnit;

  // An odd number of units between the columns spreads their pieces over the cache's sets.
  DenseColumns(RowSource& source, int threads)
      : length(round_up(source.rows(), kUnit) | kUnit),
        nonzeros(source.columns()),
        quantisations(source.columns()),
        map_(ColumnMap::unchanged(source.columns())),
        values_(length * source.columns()),
        bytes_(values_.size()) {
    const auto parts = static_cast<std::size_t>(threads);
    spread_first_touch(values_.data(), values_.size(), length / parts, threads);
    parallel_for(threads, parts, [&](std::size_t part) {
      const Range units = even_part(divide_up(source.rows(), kUnit), parts, part);
      const Range rows{units.first * kUnit, std::min(units.last * kUnit, source.rows())};
      if (units.size() == 0) return;
      transpose(source, rows);
      source.release(rows);
    });
    measure_columns(threads);
  }

  const ColumnMap& map() const override { return map_; }
  std::unique_ptr<StepModel> make_model(const Task& task, ColumnScreen& screen) const override;

  const T* column(std::size_t j) const { return values_.data() + j * length; }
  const std::int8_t* bytes(std::size_t j) const { return bytes_.data() + j * length; }

  const ColumnKernels<T> kernels = column_kernels<T>();
  const std::size_t length;  // the rows and some zeros
  Buffer<std::uint32_t> nonzeros;
  Buffer<Quantisation> quantisations;  // of bytes()

 private:
  // A unit of rows at a time, so that whole cache lines are written.
  void transpose(const RowSource& source, Range rows) {
    const std::size_t columns = map_.packed_columns, stride = round_up(columns, kUnit) | kUnit;
    Buffer<T> tile(kUnit * stride);
    std::size_t first = rows.first, filled = 0;
    const auto flush = [&] {
      constexpr std::size_t kAhead = 16;
      for (std::size_t j = 0; j < columns; ++j) {
        T* to = &values_[j * length + first];
        __builtin_prefetch(&values_[std::min(j + kAhead, columns - 1) * length + first], 1);
        for (std::size_t i = 0; i < kUnit; ++i) to[i] = tile[i * stride + j];
      }
      first += std::exchange(filled, 0);
    };
    source.scan(rows, [&](const RowBlock& block) {
      for (std::size_t i = 0; i < block.rows; ++i) {
        T* row = &tile[filled * stride];
        const std::size_t begin = block.starts[i], end = block.starts[i + 1];
        if (end - begin == columns) {
          std::transform(block.values + begin, block.values + end, row,
                         [](double x) { return static_cast<T>(x); });
        } else {
          std::fill_n(row, columns, T{0});
          for (std::size_t e = begin; e < end; ++e) row[block.columns[e]] = static_cast<T>(block.values[e]);
        }
        if (++filled == kUnit) flush();
      }
    });
    if (filled == 0) return;
    std::fill(tile.begin() + filled * stride, tile.end(), T{0});
    flush();
  }

  void measure_columns(int threads) {
    norms = Buffer<double>(map_.packed_columns);
    one_norms = Buffer<double>(norms.size());
    typical_sizes = Buffer<float>(norms.size());
    parallel_for(threads, threads, [&](std::size_t part) {
      const Range range = even_part(norms.size(), threads, part);
      for (std::size_t j = range.first; j < range.last; ++j) {
        const auto [squares, count] = kernels.measure(column(j), length);
        norms[j] = std::sqrt(squares);
        one_norms[j] = norms[j] * std::sqrt(count);
        typical_sizes[j] = static_cast<float>(std::sqrt(squares / std::max(count, 1.0)));
        nonzeros[j] = static_cast<std::uint32_t>(count);
        quantisations[j] = kernels.to_bytes(column(j), &bytes_[j * length], length);
      }
    });
  }

  ColumnMap map_;
  Buffer<T> values_;
  Buffer<std::int8_t> bytes_;
};

template <class T>
class DenseModel final : public StepModel {
 public:
  DenseModel(const DenseColumns<T>& x, const Task& task, ColumnScreen& screen)
      : x_(x),
        task_(task),
        screen_(screen),
        slopes_(x.length),
        short_slopes_(x.length),
        curvatures_(x.length),
        by_rows_(x.column(0), curvatures_, task.threads),
        step_(x.norms.size()),
        places_(x.norms.size()) {}

  Coordinates list(std::span<const double> slopes, std::span<const double> curvatures,
                   std::span<const double> weights, std::span<const std::uint32_t> wanted) override {
    std::ranges::copy(slopes, slopes_.begin());
    std::ranges::transform(curvatures, curvatures_.begin(), [](double d) { return static_cast<T>(d); });
    const Quantisation u = x_.kernels.to_shorts(slopes_.data(), short_slopes_.data(), x_.length);
    const double slope_norm = std::sqrt(dot(slopes, slopes));
    const auto bound_gradient = [&](std::size_t j) {
      const Quantisation x = x_.quantisations[j];
      const auto sum =
          static_cast<double>(x_.kernels.integer_dot(x_.bytes(j), short_slopes_.data(), x_.length));
      return std::abs(sum) * x.unit * u.unit + x.error * slope_norm + (x_.norms[j] + x.error) * u.error;
    };
    return screen_.list(x_, slopes, weights, wanted, task_.threads, [&](std::size_t j, bool is_needed) {
      Coordinate at{.column = static_cast<std::uint32_t>(j),
                    .entries = std::max(x_.nonzeros[j], kShortColumn + 1)};
      if (!is_needed && (at.gradient = bound_gradient(j)) <= 1) return at;
      at.gradient = x_.kernels.dot(x_.column(j), slopes_.data(), x_.length);
      if (is_needed || !(std::abs(at.gradient) <= 1))
        at.curvature = x_.kernels.weighted_squares(x_.column(j), curvatures_.data(), x_.length);
      return at;
    });
  }

  void begin(std::span<const double> /*curvatures*/, std::span<Coordinate> /*coordinates*/) override {
    working_set_.clear();
    forget_step();
  }

  std::size_t least_newcomers(std::size_t /*rows*/) const override { return 100; }

  // X'DX costs about one sweep for each 24 of its columns, runs on all threads, and makes the step exact.
  void narrow_to(std::span<Coordinate> coordinates) override {
    constexpr std::size_t kMostColumns = 768, kLeastRowsPerColumn = 4;
    if (coordinates.empty() || coordinates.size() > std::min(kMostColumns, x_.length / kLeastRowsPerColumn))
      return;
    for (const Coordinate& at : coordinates) {
      places_[at.column] = static_cast<std::uint32_t>(working_set_.size());
      working_set_.push_back(at.column);
    }
    form_gram();
    for (Coordinate& at : coordinates) at.curvature = gram().at(at.column, at.column);
  }

  Gram gram() const override {
    return has_gram() ? Gram{gram_.data(), working_set_.size(), places_.data()} : Gram{};
  }

  double product(std::size_t column) const override {
    return has_gram() ? products_[places_[column]] : by_rows_.product(column);
  }

  void move(std::size_t column, double change) override {
    step_[column] += change;
    has_gram() ? add_gram_row(column, change, products_) : by_rows_.move(column, change);
  }

  void products(std::span<const std::uint32_t> columns, std::span<double> out) override {
    has_gram() ? StepModel::products(columns, out) : by_rows_.products(columns, out);
  }

  void move_all(std::span<const std::uint32_t> columns, std::span<const double> changes) override {
    if (has_gram()) return StepModel::move_all(columns, changes);
    for (std::size_t i = 0; i < columns.size(); ++i) step_[columns[i]] += changes[i];
    by_rows_.move_all(columns, changes);
  }

  void forget_step() override {
    std::ranges::fill(step_, 0.0);
    std::ranges::fill(products_, 0.0);
    by_rows_.forget();
  }

  void multiply(std::span<const std::uint32_t> columns, std::span<const double> in,
                std::span<double> out) override {
    if (!has_gram()) return by_rows_.multiply(columns, in, out);
    Buffer<double> products(working_set_.size());
    for (std::size_t i = 0; i < columns.size(); ++i) add_gram_row(columns[i], in[i], products);
    for (std::size_t i = 0; i < columns.size(); ++i) out[i] = products[places_[columns[i]]];
  }

  void expect(std::span<Coordinate* const> next) const override {
    if (!has_gram()) by_rows_.expect(next);
  }

  void finish(std::span<double> score_changes) override { score(step_, score_changes); }

  void follow(std::span<double> slopes) override {
    Buffer<double> changes(slopes.size());
    finish(changes);
    for (std::size_t i = 0; i < slopes.size(); ++i) slopes[i] += curvatures_[i] * changes[i];
  }

  std::size_t free_sweeps(std::span<const Coordinate> coordinates) const override {
    return has_gram() ? x_.length / 32 + 20 : x_.norms.size() / (coordinates.size() + 1) / 2;
  }

  void score(std::span<const double> weights, std::span<double> scores) const override {
    constexpr std::size_t kLeastRows = 256, kMostRows = 2048;  // whose sums stay in the cache
    const std::size_t share = round_up(divide_up(x_.length, task_.threads), x_.kUnit);
    const std::size_t rows = std::clamp(share, kLeastRows, kMostRows);
    std::vector<std::size_t> used;
    for (std::size_t j = 0; j < weights.size(); ++j) {
      if (weights[j] != 0) used.push_back(j);
    }
    parallel_for(task_.threads, divide_up(scores.size(), rows), [&](std::size_t piece) {
      const std::size_t first = piece * rows;
      Buffer<double> sums(std::min(rows, x_.length - first));
      for (const std::size_t j : used)
        x_.kernels.add(x_.column(j) + first, weights[j], sums.data(), sums.size());
      std::copy_n(sums.data(), std::min(rows, scores.size() - first), &scores[first]);
    });
  }

 private:
  bool has_gram() const { return !working_set_.empty(); }

  void add_gram_row(std::size_t column, double scale, std::span<double> products) const {
    if (scale == 0) return;
    const double* row = &gram_[places_[column] * products.size()];
    for (std::size_t k = 0; k < products.size(); ++k) products[k] += scale * row[k];
  }

  void form_gram() {
    // A little on the diagonal keeps the matrix positive definite, in spite of rounding.
    constexpr double kDiagonal = 1 + (std::is_same_v<T, float> ? 4e-6 : 0);
    const std::size_t size = working_set_.size();
    gram_ = Buffer<double>(size * size);
    products_ = Buffer<double>(size);
    add_in_parts(x_.length / x_.kUnit, x_.length * size * size / 32, task_.threads, gram_,
                 [&](Range units, double* sums) {
                   by_rows_.add_gram(working_set_, {units.first * x_.kUnit, units.last * x_.kUnit}, sums);
                 });
    for (std::size_t i = 0; i < size; ++i) {
      gram_[i * size + i] *= kDiagonal;
      for (std::size_t j = 0; j < i; ++j) gram_[j * size + i] = gram_[i * size + j];
    }
  }

  const DenseColumns<T>& x_;
  const Task& task_;
  ColumnScreen& screen_;
  Buffer<double> slopes_;
  Buffer<std::int16_t> short_slopes_;
  Buffer<T> curvatures_;
  mutable DenseStep<T> by_rows_;            // without `gram_`; reading a product may move its window
  Buffer<double> step_;                     // by column
  std::vector<std::uint32_t> working_set_;  // the columns of `gram_`, if there is one
  Buffer<std::uint32_t> places_;            // in that, by column
  Buffer<double> gram_, products_;          // X'DX, and X'DX s
};

template <class T>
std::unique_ptr<StepModel> DenseColumns<T>::make_model(const Task& task, ColumnScreen& screen) const {
  return std::make_unique<DenseModel<T>>(*this, task, screen);
}

}  // namespace

std::unique_ptr<L1Matrix> pack_dense_columns(RowSource& source, Precision precision, int threads) {
  if (precision == Precision::kSingle) return std::make_unique<DenseColumns<float>>(source, threads);
  return std::make_unique<DenseColumns<double>>(source, threads);
}

}  // namespace lgpu::descent
