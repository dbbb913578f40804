// Sparse data with many columns is stored by column, and coordinate descent keeps X s up to date.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "solvers/descent/l1_model.h"
#include "solvers/descent/l1_screen.h"
#include "solvers/descent/loops.h"
#include "solvers/descent/sparse_columns.h"

namespace lgpu::descent {
namespace {

template <class T>
class Columns final : public L1Matrix, public SparseColumns<T> {
 public:
  Columns(RowSource& source, const Survey& survey, int threads) : SparseColumns<T>(source, survey, threads) {
    norms = Buffer<double>(map().packed_columns);
    one_norms = Buffer<double>(norms.size());
    typical_sizes = Buffer<float>(norms.size());
    for_each_piece(norms.size(), threads, [&](Range range) {
      for (std::size_t j = range.first; j < range.last; ++j) measure_column(j);
    });
    if (norms.size() == 0) return;
    const auto last = this->column(norms.size() - 1);
    const auto is_alike = [&](const auto& entry) { return entry.value == last[0].value; };
    if (last.size() == source.rows() && std::ranges::all_of(last, is_alike)) bias = last[0].value;
  }

  const ColumnMap& map() const override { return this->column_map; }
  std::unique_ptr<StepModel> make_model(const Task& task, ColumnScreen& screen) const override;

  double bias = 0;  // the last column's value, if all rows have the same

 private:
  void measure_column(std::size_t j) {
    double squares = 0, sum = 0;
    for (const auto& [row, value] : this->column(j)) {
      squares += double{value} * value;
      sum += std::abs(value);
    }
    one_norms[j] = sum;
    if (squares == 0) return;
    norms[j] = std::sqrt(squares);
    typical_sizes[j] = static_cast<float>(std::sqrt(squares / static_cast<double>(this->column(j).size())));
  }
};

template <class T>
class ColumnModel final : public StepModel {
 public:
  ColumnModel(const Columns<T>& x, const Task& task, ColumnScreen& screen)
      : x_(x), task_(task), screen_(screen), rows_(task.examples.size()) {}

  std::vector<Coordinate> list(std::span<const double> slopes, std::span<const double> curvatures,
                               std::span<const double> weights,
                               std::span<const std::uint32_t> wanted) override {
    for_each_row(rows_.size(), task_.threads, [&](std::size_t i) {
      rows_[i] = {static_cast<T>(slopes[i]), static_cast<T>(curvatures[i])};
    });
    return screen_.list(x_, slopes, weights, wanted, task_.threads,
                        [&](std::size_t j, bool /*is_needed*/) { return measure(j); });
  }

  void begin(std::span<const double> /*curvatures*/, std::span<Coordinate> /*coordinates*/) override {
    forget_step();
  }

  double product(std::size_t column) const override {
    const auto pull = [rows = rows_.data()](std::size_t row) {
      return rows[row].curvature * rows[row].change;
    };
    const Entries entries = x_.column(column);
    const std::size_t parts = parts_of(entries);
    if (parts == 1) return gather(entries, pull);
    std::array<double, kMostParts> sums{};
    parallel_for_brief(task_.threads, parts,
                       [&](std::size_t part) { sums[part] = gather(part_of(entries, parts, part), pull); });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  void move(std::size_t column, double change) override {
    const auto add = [rows = rows_.data(), scale = static_cast<T>(change)](Entries some) {
#pragma GCC unroll 4
      for (const auto& [row, value] : some) rows[row].change += scale * value;
    };
    const Entries entries = x_.column(column);
    const std::size_t parts = parts_of(entries);
    if (parts == 1) return add(entries);
    parallel_for_brief(task_.threads, parts, [&](std::size_t part) { add(part_of(entries, parts, part)); });
  }

  bool knows_overlaps(std::size_t pivot) const override {
    return x_.bias != 0 && pivot + 1 == x_.norms.size();
  }

  void multiply(std::span<const std::uint32_t> columns, std::span<const double> in,
                std::span<double> out) override {
    scratch_.assign(rows_.size(), 0);
    T* by_row = scratch_.data();
    const int threads = threads_for_columns(columns);
    combine(columns, in, by_row, threads);
    for (std::size_t row = 0; row < rows_.size(); ++row) by_row[row] *= rows_[row].curvature;
    const std::size_t pieces = threads == 1 ? 1 : 16 * threads;
    parallel_for(threads, pieces, [&](std::size_t piece) {
      const Range range = even_part(columns.size(), pieces, piece);
      for (std::size_t i = range.first; i < range.last; ++i)
        out[i] = gather(x_.column(columns[i]), [=](std::size_t row) { return by_row[row]; });
    });
  }

  void score(std::span<const double> weights, std::span<double> scores) const override {
    for_each_row(rows_.size(), task_.threads, [&](std::size_t i) { scores[i] = 0; });
    std::vector<std::uint32_t> columns;
    std::vector<double> scales;
    for (std::size_t j = 0; j < weights.size(); ++j) {
      if (weights[j] == 0) continue;
      columns.push_back(static_cast<std::uint32_t>(j));
      scales.push_back(weights[j]);
    }
    combine(columns, scales, scores.data(), threads_for_columns(columns));
  }

  void forget_step() override {
    for_each_row(rows_.size(), task_.threads, [&](std::size_t i) { rows_[i].change = 0; });
  }

  // Each stage reads what the one before it fetched. It matters for short columns only.
  void expect(std::span<Coordinate* const> next) const override {
    constexpr std::size_t kStartAhead = 6, kEntriesAhead = 3, kRowsAhead = 1;
    constexpr std::size_t kMostEntries = 32;
    constexpr std::size_t kCachedEntries = 1 << 19;
    if (next.size() <= kStartAhead || x_.entries() <= kCachedEntries) return;
    x_.fetch_start(next[kStartAhead]->column);
    const auto later = x_.column(next[kEntriesAhead]->column);
    for (std::size_t e = 0; e < std::min(later.size(), kMostEntries); e += 4) __builtin_prefetch(&later[e]);
    const auto soon = x_.column(next[kRowsAhead]->column);
    for (std::size_t e = 0; e < std::min(soon.size(), kMostEntries); ++e)
      __builtin_prefetch(&rows_[soon[e].row]);
  }

  void finish(std::span<double> score_changes) override {
    for_each_row(rows_.size(), task_.threads, [&](std::size_t i) { score_changes[i] = rows_[i].change; });
  }

  void follow(std::span<double> slopes) override {
    for (std::size_t i = 0; i < rows_.size(); ++i) slopes[i] += double{rows_[i].curvature} * rows_[i].change;
  }

  std::size_t free_sweeps(std::span<const Coordinate> coordinates) const override {
    constexpr std::size_t kEntriesPerColumn = 8;  // what visiting a column costs by itself
    std::size_t work = 1;
    for (const Coordinate& at : coordinates) work += x_.column(at.column).size() + kEntriesPerColumn;
    return (x_.entries() + kEntriesPerColumn * x_.map().packed_columns) / work / 2;
  }

 private:
  using Entries = std::span<const typename Columns<T>::Entry>;

  // Threads share a visit to a long column.
  static constexpr std::size_t kMostParts = 16;

  std::size_t parts_of(Entries entries) const {
    constexpr std::size_t kLeastEntries = 1 << 12;
    return std::min<std::size_t>(threads_for(entries.size(), kLeastEntries, task_.threads), kMostParts);
  }

  static Entries part_of(Entries entries, std::size_t parts, std::size_t part) {
    const Range range = even_part(entries.size(), parts, part);
    return entries.subspan(range.first, range.size());
  }

  // Side by side, since they are read together and at random.
  struct Row {
    T change;  // of the score; during list(), the slope
    T curvature;
  };

  // During list().
  Coordinate measure(std::size_t column) const {
    const auto entries = x_.column(column);
    Coordinate at{.column = static_cast<std::uint32_t>(column),
                  .entries = static_cast<std::uint32_t>(entries.size())};
    double gradient = 0, curvature = 0, overlap = 0;
    for (const auto& entry : entries) {
      __builtin_prefetch(&rows_[(&entry)[Columns<T>::kPadding].row]);
      const Row row = rows_[entry.row];
      const double value = entry.value, weighted = value * row.curvature;
      gradient += value * row.change;
      overlap += weighted;
      curvature += weighted * value;
    }
    at.gradient = gradient;
    at.curvature = curvature;
    at.overlap = x_.bias * overlap;
    return at;
  }

  template <class OfRow>
  static double gather(Entries entries, const OfRow& of_row) {
    const auto term = [&](std::size_t e) { return entries[e].value * of_row(entries[e].row); };
    double sum = 0;
    std::size_t e = 0;
    for (; e + 4 <= entries.size(); e += 4) sum += (term(e) + term(e + 1)) + (term(e + 2) + term(e + 3));
    for (; e < entries.size(); ++e) sum += term(e);
    return sum;
  }

  // Each thread must search each column for its rows, so only long ones are worth sharing.
  int threads_for_columns(std::span<const std::uint32_t> columns) const {
    constexpr std::size_t kLeastEntries = 1 << 16, kEntriesPerSearch = 64;
    if (task_.threads == 1) return 1;
    std::size_t entries = 0;
    for (const std::uint32_t column : columns) entries += x_.column(column).size();
    return threads_for(entries, kLeastEntries + kEntriesPerSearch * columns.size(), task_.threads);
  }

  // Adds multiples of these columns to `by_row`.
  template <class U>
  void combine(std::span<const std::uint32_t> columns, std::span<const double> scales, U* by_row,
               int threads) const {
    parallel_for(threads, threads, [&](std::size_t part) {
      const Range rows = even_part(rows_.size(), threads, part);
      for (std::size_t i = 0; i < columns.size(); ++i) {
        if (scales[i] == 0) continue;
        const auto all = x_.column(columns[i]);
        const auto from = [&](std::size_t row) {
          return std::ranges::lower_bound(all, row, {},
                                          [](const auto& entry) -> std::size_t { return entry.row; });
        };
        const auto own = threads == 1 ? all : decltype(all)(from(rows.first), from(rows.last));
        const auto scale = static_cast<U>(scales[i]);
#pragma GCC unroll 4
        for (const auto& [row, value] : own) by_row[row] += scale * value;
      }
    });
  }

  const Columns<T>& x_;
  const Task& task_;
  ColumnScreen& screen_;
  Buffer<Row> rows_;
  std::vector<T> scratch_;  // by row
};

template <class T>
std::unique_ptr<StepModel> Columns<T>::make_model(const Task& task, ColumnScreen& screen) const {
  return std::make_unique<ColumnModel<T>>(*this, task, screen);
}

}  // namespace

std::unique_ptr<L1Matrix> pack_columns(RowSource& source, const Survey& survey, Precision precision,
                                       int threads) {
  if (precision == Precision::kSingle) return std::make_unique<Columns<float>>(source, survey, threads);
  return std::make_unique<Columns<double>>(source, survey, threads);
}

}  // namespace lgpu::descent
