// Sparse data with many columns is stored by column, and coordinate descent keeps X s up to date.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "solvers/descent/column_scatter.h"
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
    const std::vector<std::size_t> pieces = cut_evenly(threads_for(this->entries(), kLoopGrain, 8 * threads));
    parallel_for(threads, pieces.size() - 1, [&](std::size_t piece) {
      for (std::size_t j = pieces[piece]; j < pieces[piece + 1]; ++j) measure_column(j);
    });
    if (norms.size() == 0) return;
    const auto last = this->column(norms.size() - 1);
    const auto is_alike = [&](std::size_t e) -> std::size_t { return last[e].value == last[0].value; };
    if (sum_by_index(last.size(), threads, is_alike) == source.rows()) bias = last[0].value;
  }

  const ColumnMap& map() const override { return this->column_map; }
  std::unique_ptr<StepModel> make_model(const Task& task, ColumnScreen& screen) const override;
  std::vector<std::size_t> cut_evenly(std::size_t pieces) const override {
    return SparseColumns<T>::cut_evenly(pieces);
  }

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
class ColumnModel final : public StepModel, public SharedProducts {
 public:
  ColumnModel(const Columns<T>& x, const Task& task, ColumnScreen& screen)
      : x_(x),
        task_(task),
        screen_(screen),
        rows_(task.examples.size()),
        parts_(threads_for(x.entries(), kLeastPartEntries, std::min(task.threads, kMostRowParts))) {}

  Coordinates list(std::span<const double> slopes, std::span<const double> curvatures,
                   std::span<const double> weights, std::span<const std::uint32_t> wanted) override {
    for_each_index(rows_.size(), task_.threads, [&](std::size_t i) {
      rows_[i] = {static_cast<T>(slopes[i]), static_cast<T>(curvatures[i])};
    });
    return screen_.list(x_, slopes, weights, wanted, task_.threads,
                        [&](std::size_t j, bool /*is_needed*/) { return measure(j); });
  }

  void begin(std::span<const double> /*curvatures*/, std::span<Coordinate> /*coordinates*/) override {
    forget_step();
  }

  double product(std::size_t column) const override {
    const Entries entries = x_.column(column);
    const std::size_t parts = parts_of(entries);
    if (parts == 1) return gather(entries, pulls());
    std::array<double, kMostParts> sums{};
    parallel_for_brief(task_.threads, parts, [&](std::size_t part) {
      sums[part] = gather(piece_of(entries, parts, part), pulls());
    });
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
    parallel_for_brief(task_.threads, parts, [&](std::size_t part) { add(piece_of(entries, parts, part)); });
  }

  bool knows_overlaps(std::size_t pivot) const override {
    return x_.bias != 0 && pivot + 1 == x_.norms.size();
  }

  void products(std::span<const std::uint32_t> columns, std::span<double> out) override {
    gather_all(columns, pulls(), out);
  }

  void move_all(std::span<const std::uint32_t> columns, std::span<const double> changes) override {
    combine(columns, changes, scatter_,
            [rows = rows_.data()](std::uint32_t row, T amount) { rows[row].change += amount; });
  }

  void multiply(std::span<const std::uint32_t> columns, std::span<const double> in,
                std::span<double> out) override {
    if (scratch_.size() == 0) scratch_ = Buffer<T>(rows_.size());
    T* by_row = scratch_.data();
    for_each_index(rows_.size(), task_.threads, [=](std::size_t row) { by_row[row] = 0; });
    combine(columns, in, scatter_, [=](std::uint32_t row, T amount) { by_row[row] += amount; });
    for_each_index(rows_.size(), task_.threads,
                   [&](std::size_t row) { by_row[row] *= rows_[row].curvature; });
    gather_all(
        columns, [=](std::size_t row) { return by_row[row]; }, out);
  }

  void score(std::span<const double> weights, std::span<double> scores) const override {
    for_each_index(rows_.size(), task_.threads, [&](std::size_t i) { scores[i] = 0; });
    Buffer<std::uint32_t> columns;
    Buffer<double> scales;
    select_indices(
        weights.size(), task_.threads, [&](std::size_t j) { return weights[j] != 0; },
        [&](std::size_t count) {
          columns = Buffer<std::uint32_t>(count);
          scales = Buffer<double>(count);
        },
        [&](std::size_t i, std::size_t j) {
          columns[i] = static_cast<std::uint32_t>(j);
          scales[i] = weights[j];
        });
    std::optional<ColumnScatter<T, double>> scatter;
    combine(columns, scales, scatter, [=](std::uint32_t row, double amount) { scores[row] += amount; });
  }

  void forget_step() override {
    for_each_index(rows_.size(), task_.threads, [&](std::size_t i) { rows_[i].change = 0; });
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
    for_each_index(rows_.size(), task_.threads, [&](std::size_t i) { score_changes[i] = rows_[i].change; });
  }

  void follow(std::span<double> slopes) override {
    for_each_index(rows_.size(), task_.threads,
                   [&](std::size_t i) { slopes[i] += double{rows_[i].curvature} * rows_[i].change; });
  }

  std::size_t free_sweeps(std::span<const Coordinate> coordinates) const override {
    constexpr std::size_t kPerColumn = Columns<T>::kEntriesPerColumn;
    const std::size_t work = sum_by_index(coordinates.size(), task_.threads,
                                          [&](std::size_t i) { return coordinates[i].entries + kPerColumn; });
    return (x_.entries() + kPerColumn * x_.map().packed_columns) / (work + 1) / 2;
  }

  SharedProducts* shared() override { return parts_ > 1 ? this : nullptr; }
  std::size_t parts() const override { return parts_; }

  std::size_t begin_sharing() override {
    if (!scatter_) scatter_.emplace(row_parts());
    return row_parts_->long_column;
  }

  std::size_t part_of(std::size_t column) const override {
    return row_parts_->part_of(x_.column(column)[0].row);
  }

  void fetch_rows(std::size_t part) const override {
    const Range own = even_part(rows_.size(), parts_, part);
    for (std::size_t row = own.first; row < own.last; row += kCacheLine / sizeof(Row))
      __builtin_prefetch(&rows_[row]);
  }

  void partial_products(std::span<Coordinate* const> columns, std::size_t part,
                        std::span<double> out) const override {
    row_parts_->for_each_slice(
        columns.size(), part, [&](std::size_t k) { return columns[k]->column; },
        [&](std::size_t k, Entries slice) { out[k] = gather(slice, pulls()); });
  }

  void clear_posts(std::size_t sender) override { scatter_->clear(sender); }

  void post(std::size_t sender, std::uint32_t column, double change) override {
    scatter_->post(sender, column, change);
  }

  double deliver(std::size_t part, double factor) override {
    return scatter_->receive(
        part, [rows = rows_.data(), scale = static_cast<T>(factor)](std::uint32_t row, T amount) {
          const T before = rows[row].change, after = rows[row].change = before + scale * amount;
          return rows[row].curvature * (scale * amount) * (before + after);
        });
  }

 private:
  using Entries = std::span<const typename Columns<T>::Entry>;

  static constexpr std::size_t kLeastPartEntries = 1 << 15;
  static constexpr int kMostRowParts = 128;  // each has a list for each other

  // Outside batches, threads share a visit to a very long column.
  static constexpr std::size_t kMostParts = 16;

  std::size_t parts_of(Entries entries) const {
    constexpr std::size_t kLeastEntries = 1 << 12;
    return std::min<std::size_t>(threads_for(entries.size(), kLeastEntries, task_.threads), kMostParts);
  }

  static Entries piece_of(Entries entries, std::size_t parts, std::size_t part) {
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

  // D X s, by row.
  auto pulls() const {
    return [rows = rows_.data()](std::size_t row) { return rows[row].curvature * rows[row].change; };
  }

  const RowParts<T>& row_parts() const {
    if (!row_parts_) row_parts_.emplace(x_, rows_.size(), parts_);
    return *row_parts_;
  }

  bool is_worth_sharing(std::span<const std::uint32_t> columns) const {
    const auto entries = [&](std::size_t i) { return x_.column(columns[i]).size(); };
    return parts_ > 1 && sum_by_index(columns.size(), task_.threads, entries) >= 2 * kLeastPartEntries;
  }

  // Calls add(row, amount) for the terms of these multiples of columns.
  template <class Amount, class Add>
  void combine(std::span<const std::uint32_t> columns, std::span<const double> scales,
               std::optional<ColumnScatter<T, Amount>>& scatter, const Add& add) const {
    if (is_worth_sharing(columns)) {
      if (!scatter) scatter.emplace(row_parts());
      return scatter->combine(columns, scales, add);
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (scales[i] == 0) continue;
      const auto scale = static_cast<Amount>(scales[i]);
#pragma GCC unroll 4
      for (const auto& [row, value] : x_.column(columns[i])) add(row, scale * value);
    }
  }

  // Each of these columns times a vector by rows.
  template <class OfRow>
  void gather_all(std::span<const std::uint32_t> columns, const OfRow& of_row, std::span<double> out) const {
    if (!is_worth_sharing(columns)) {
      for (std::size_t i = 0; i < columns.size(); ++i) out[i] = gather(x_.column(columns[i]), of_row);
      return;
    }
    const RowParts<T>& parts = row_parts();
    std::vector<std::size_t> longs;
    select_indices(
        columns.size(), task_.threads, [&](std::size_t i) { return parts.is_long(columns[i]); },
        [&](std::size_t count) { longs.resize(count); }, [&](std::size_t k, std::size_t i) { longs[k] = i; });
    std::vector<Buffer<double>> partial(parts_);
    parallel_for(task_.threads, parts_, [&](std::size_t part) {
      partial[part] = Buffer<double>(longs.size());
      parts.for_each_slice(
          longs.size(), part, [&](std::size_t k) { return columns[longs[k]]; },
          [&](std::size_t k, Entries slice) { partial[part][k] = gather(slice, of_row); });
      for_each_dealt(columns.size(), parts_, part, [&](std::size_t i) {
        out[i] = parts.is_long(columns[i]) ? 0 : gather(x_.column(columns[i]), of_row);
      });
    });
    const auto add_up = [&](Range range) {
      for (const Buffer<double>& sums : partial) {
        for (std::size_t k = range.first; k < range.last; ++k) out[longs[k]] += sums[k];
      }
    };
    parallel_ranges(task_.threads, longs.size(), add_up, kLoopGrain / parts_);
  }

  const Columns<T>& x_;
  const Task& task_;
  ColumnScreen& screen_;
  Buffer<Row> rows_;
  Buffer<T> scratch_;  // by row
  std::size_t parts_;
  mutable std::optional<RowParts<T>> row_parts_;  // made when first needed
  std::optional<ColumnScatter<T, T>> scatter_;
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
