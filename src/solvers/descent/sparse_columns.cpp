#include "solvers/descent/sparse_columns.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/workers.h"
#include "solvers/descent/l1_model.h"

namespace lgpu::descent {
namespace {

// How threads share a pass over the source. Each part of the rows needs a number for every column, so there
// are only as many as take less memory than the data. Further threads take groups of a part's columns.
class PackingGrid {
 public:
  PackingGrid(const RowSource& source, const Survey& survey, int threads)
      : source_(source), threads_(threads_for(static_cast<std::size_t>(survey.entries), 1 << 12, threads)) {
    const auto most = static_cast<std::size_t>(
        threads_for(static_cast<std::size_t>(survey.entries), source.columns() + 1, threads_));
    groups_ = divide_up(threads_, most);
    parts_ = threads_ / groups_;
  }

  std::size_t parts() const { return parts_; }
  Range rows(std::size_t part) const { return even_part(source_.rows(), parts_, part); }

  // Each task calls make_visitor(part), and shows the result its entries, in blocks of all its rows.
  template <class MakeVisitor>
  void scan(bool needs_values, const MakeVisitor& make_visitor) const {
    parallel_for(threads_, parts_ * groups_, [&](std::size_t task) {
      auto visit = make_visitor(task / groups_);
      Selection own;
      const auto show = [&](const RowBlock& block) {
        visit(groups_ == 1 ? block : select(block, task % groups_, own));
      };
      if (needs_values) return source_.scan(rows(task / groups_), show);
      source_.scan_columns(rows(task / groups_), show);
    });
  }

 private:
  struct Selection {
    std::vector<std::uint32_t> starts, columns;
    std::vector<double> values;
  };

  // Columns whose counts share a cache line go to one group, by a hash.
  RowBlock select(const RowBlock& block, std::size_t group, Selection& own) const {
    own.starts.resize(block.rows + 1);
    own.columns.resize(std::max<std::size_t>(own.columns.size(), block.starts[block.rows] - block.starts[0]));
    own.values.resize(own.columns.size());
    std::uint32_t* columns = own.columns.data();
    double* values = own.values.data();
    std::uint32_t count = 0;
    for (std::size_t i = 0; i < block.rows; ++i) {
      for (std::size_t e = block.starts[i], end = block.starts[i + 1]; e < end; ++e) {
        const std::uint32_t column = columns[count] = block.columns[e], hash = column / 16 * 0x9e3779b9;
        if (block.values != nullptr) values[count] = block.values[e];
        count += (hash * std::uint64_t{groups_} >> 32) == group ? 1 : 0;
      }
      own.starts[i + 1] = count;
    }
    return {block.rows, own.starts.data(), columns, values};
  }

  const RowSource& source_;
  int threads_;
  std::size_t parts_, groups_;
};

// Else all threads would wait for each other's page faults.
template <class T>
void touch_pages(std::span<Buffer<T>> buffers, int threads) {
  constexpr std::size_t kPage = 4096 / sizeof(T), kPiece = kHugePage / sizeof(T);
  if (threads == 1) return;
  const std::size_t size = buffers[0].size(), pieces = divide_up(size, kPiece);
  parallel_for(threads, buffers.size() * pieces, [&](std::size_t task) {
    const std::size_t first = task % pieces * kPiece;
    for (std::size_t i = first; i < std::min(size, first + kPiece); i += kPage)
      buffers[task / pieces][i] = {};
  });
}

template <class T>
std::vector<Buffer<T>> make_tables(std::size_t count, std::size_t size, int threads) {
  std::vector<Buffer<T>> tables(count);
  parallel_for(threads, count, [&](std::size_t i) { tables[i] = Buffer<T>(size); });
  touch_pages(std::span(tables), threads);
  return tables;
}

// Makes the map, by a counting sort on the columns' lengths. Returns for each part where its entries of
// packed column j begin, at j + 1, and the number of all entries.
std::pair<std::vector<Buffer<std::size_t>>, std::size_t> order_by_length(
    const std::vector<Buffer<std::uint32_t>>& counts, ColumnMap& map, int threads) {
  struct Tally {
    std::size_t columns = 0, entries = 0;
  };
  using ByLength = std::array<Tally, kShortColumn + 2>;  // the last is for all longer ones
  map.source_columns = counts[0].size();
  map.packed = Buffer<std::uint32_t>(map.source_columns);
  std::vector<ByLength> pieces(threads_for(map.source_columns * counts.size(), kLoopGrain, threads));
  parallel_for(threads, pieces.size(), [&](std::size_t piece) {
    const Range range = even_part(map.source_columns, pieces.size(), piece);
    ByLength tallies{};
    for (std::size_t j = range.first; j < range.last; ++j) {
      std::uint32_t length = 0;
      for (const Buffer<std::uint32_t>& of_part : counts) length += of_part[j];
      Tally& tally = tallies[map.packed[j] = std::min(length, kShortColumn + 1)];
      tally = {tally.columns + 1, tally.entries + length};
    }
    pieces[piece] = tallies;
  });
  Tally all;
  for (std::size_t length = 1; length <= kShortColumn + 1; ++length) {
    for (ByLength& tallies : pieces) {
      const Tally own = std::exchange(tallies[length], all);
      all = {all.columns + own.columns, all.entries + own.entries};
    }
  }
  map.first_merged = map.packed_columns = all.columns;
  auto cursors = make_tables<std::size_t>(counts.size(), all.columns + 1, threads);
  parallel_for(threads, pieces.size(), [&](std::size_t piece) {
    const Range range = even_part(map.source_columns, pieces.size(), piece);
    ByLength next = pieces[piece];
    for (std::size_t j = range.first; j < range.last; ++j) {
      const std::uint32_t length = std::exchange(map.packed[j], ColumnMap::kUnused);
      if (length == 0) continue;
      auto& [column, entry] = next[length];
      map.packed[j] = static_cast<std::uint32_t>(column++);
      for (std::size_t part = 0; part < counts.size(); ++part)
        cursors[part][column] = std::exchange(entry, entry + counts[part][j]);
    }
  });
  return {std::move(cursors), all.entries};
}

// Large blocks take a while to give back.
template <class T>
void free_tables(std::vector<Buffer<T>>& tables, int threads) {
  parallel_for(threads, tables.size(), [&](std::size_t i) { tables[i] = {}; });
}

}  // namespace

// A counting sort.
template <class T>
SparseColumns<T>::SparseColumns(RowSource& source, const Survey& survey, int threads) {
  const PackingGrid grid(source, survey, threads);
  auto counts = make_tables<std::uint32_t>(grid.parts(), source.columns(), threads);
  grid.scan(/*needs_values=*/false, [&](std::size_t part) {
    return [table = counts[part].data()](const RowBlock& block) {
      for_each_by_column(block, table, [](std::size_t, std::uint32_t& count) { ++count; });
    };
  });
  auto ordered = order_by_length(counts, column_map, threads);
  std::vector<Buffer<std::size_t>>& cursors = ordered.first;
  free_tables(counts, threads);
  entries_ = Buffer<Entry>(ordered.second + kPadding);
  touch_pages(std::span(&entries_, 1), threads);
  grid.scan(/*needs_values=*/true, [&](std::size_t part) {
    return [this, own = cursors[part].data() + 1, row = static_cast<std::uint32_t>(grid.rows(part).first),
            packed = std::vector<std::uint32_t>(),
            places = std::vector<Entry*>()](const RowBlock& block) mutable {
      scatter(block, row, own, packed, places);
      row += static_cast<std::uint32_t>(block.rows);
    };
  });
  parallel_ranges(
      threads, source.rows(), [&](Range rows) { source.release(rows); }, 1 << 10);
  starts_ = std::move(cursors.back());  // each of these now stands at its column's end
  free_tables(cursors, threads);
}

template <class T>
void SparseColumns<T>::scatter(const RowBlock& block, std::uint32_t first_row, std::size_t* cursors,
                               std::vector<std::uint32_t>& packed, std::vector<Entry*>& places) {
  const std::size_t first = block.starts[0], count = block.starts[block.rows] - first;
  places.resize(std::max(places.size(), count));
  packed.resize(places.size());
  for_each_by_column(block, std::as_const(column_map.packed).data(),
                     [&](std::size_t e, std::uint32_t column) {
                       packed[e] = column;
                       __builtin_prefetch(cursors + column, 1);
                     });
  for (std::size_t e = 0; e < count; ++e) {
    places[e] = &entries_[cursors[packed[e]]++];
    __builtin_prefetch(places[e], 1);
  }
  for (std::uint32_t i = 0; i < block.rows; ++i) {
    for (std::size_t e = block.starts[i]; e < block.starts[i + 1]; ++e)
      *places[e - first] = {first_row + i, static_cast<T>(block.values[e])};
  }
}

template <class T>
std::vector<std::size_t> SparseColumns<T>::cut_evenly(std::size_t pieces) const {
  const std::size_t columns = column_map.packed_columns;
  const auto work_before = [&](std::size_t j) { return starts_[j] + kEntriesPerColumn * j; };
  std::vector<std::size_t> bounds(pieces + 1, columns);
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    const std::size_t work = even_part(work_before(columns), pieces, piece).first;
    const auto is_before = [&](const std::size_t& start) {
      return work_before(&start - starts_.data()) < work;
    };
    bounds[piece] = std::ranges::partition_point(starts_, is_before) - starts_.data();
  }
  return bounds;
}

template class SparseColumns<float>;
template class SparseColumns<double>;

}  // namespace lgpu::descent
