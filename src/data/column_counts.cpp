#include "data/column_counts.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <span>
#include <vector>

#include "core/first_touch.h"

namespace lgpu {
namespace {

// Counts stop at their type's largest value: beyond it, the order of columns no longer matters.
using Count = std::uint16_t;
constexpr std::uint32_t kMaxCount = 0xFFFF;

// Columns are ordered by the bit width of their count: 0 for unused ones, 1 for those in a single row.
constexpr std::size_t kWidths = 17;
using ColumnsByWidth = std::array<std::size_t, kWidths>;

void count_one(Count& count) { count += count != kMaxCount ? 1 : 0; }

// Notes the rows' lengths while `visit` sees their columns. Returns the sum.
std::size_t scan_lengths(const RowSource& source, Range rows, Buffer<std::uint32_t>& all_lengths,
                         RowSource::Visitor visit) {
  std::uint32_t* lengths = all_lengths.data() + rows.first;
  std::size_t entries = 0;
  source.scan_columns(rows, [&](const RowBlock& block) {
    for (std::size_t i = 0; i < block.rows; ++i) *lengths++ = block.starts[i + 1] - block.starts[i];
    visit(block);
    entries += block.starts[block.rows] - block.starts[0];
  });
  return entries;
}

// Each part of the rows has a tally of its own.
std::vector<Buffer<Count>> count_apart(const RowSource& source, int parts, ColumnCounts& counted) {
  std::vector<Buffer<Count>> tallies(parts);
  std::atomic<std::size_t> entries = 0;
  parallel_for(parts, tallies.size(), [&](std::size_t part) {
    tallies[part] = Buffer<Count>(source.columns());
    const Range rows = even_part(source.rows(), tallies.size(), part);
    entries += scan_lengths(source, rows, counted.row_lengths, [&](const RowBlock& block) {
      for_each_by_column(block, tallies[part].data(), [](std::size_t, Count& count) { count_one(count); });
    });
  });
  counted.entries = entries;
  return tallies;
}

// Each cache line of one tally has an owner. In turns, the threads deal out some rows' columns to their
// owners, and count those that they were dealt.
std::vector<Buffer<Count>> count_by_owners(const RowSource& source, double expected_entries, int threads,
                                           ColumnCounts& counted) {
  constexpr std::size_t kEntriesPerHand = 1 << 16;
  constexpr std::uint32_t kLineCounts = kCacheLine / sizeof(Count);
  const auto team = static_cast<std::size_t>(threads);
  const auto owner_of = [team](std::uint32_t column) {
    return std::uint64_t{column / kLineCounts * 0x9E3779B1U} * team >> 32;
  };
  std::vector<Buffer<Count>> tallies(1);
  tallies[0] = Buffer<Count>(source.columns());
  if (reach_all_pages(expected_entries, source.columns()))
    spread_first_touch(tallies[0].data(), source.columns(), kLineCounts, threads);
  std::vector<std::vector<std::vector<std::uint32_t>>> dealt(team);  // by dealer and owner
  std::atomic<std::size_t> entries = 0;
  const std::size_t turns = divide_up(static_cast<std::size_t>(expected_entries) + 1, kEntriesPerHand * team);
  for (std::size_t turn = 0; turn < turns; ++turn) {
    parallel_for(threads, team, [&](std::size_t dealer) {
      std::vector<std::vector<std::uint32_t>>& hands = dealt[dealer];
      hands.resize(team);
      for (std::vector<std::uint32_t>& hand : hands) {
        hand.clear();
        hand.reserve(kEntriesPerHand / team * 5 / 4);
      }
      const Range rows = even_part(source.rows(), turns * team, dealer * turns + turn);
      entries += scan_lengths(source, rows, counted.row_lengths, [&](const RowBlock& block) {
        for (const std::uint32_t column :
             std::span(block.columns + block.starts[0], block.columns + block.starts[block.rows]))
          hands[owner_of(column)].push_back(column);
      });
    });
    parallel_for(threads, team, [&](std::size_t owner) {
      Count* const tally = tallies[0].data();
      for (const auto& hands : dealt) {
        for (const std::uint32_t column : hands[owner]) count_one(tally[column]);
      }
    });
  }
  counted.entries = entries;
  return tallies;
}

// Adds all tallies of these columns into the first.
ColumnsByWidth merge_tallies(std::vector<Buffer<Count>>& tallies, Range columns) {
  Count* total = tallies[0].data();
  for (std::size_t t = 1; t < tallies.size(); ++t) {
    const Count* counts = tallies[t].data();
    for (std::size_t j = columns.first; j < columns.last; ++j) {
      total[j] = static_cast<Count>(std::min(std::uint32_t{total[j]} + counts[j], kMaxCount));
    }
  }
  ColumnsByWidth found{};
  for (std::size_t j = columns.first; j < columns.last; ++j) ++found[std::bit_width(total[j])];
  return found;
}

// A counting sort of the columns, in parts. Without `rows` it merges none.
ColumnMap order_columns(std::vector<Buffer<Count>>& tallies, std::size_t rows, int threads) {
  ColumnMap map;
  map.source_columns = tallies[0].size();
  const auto parts =
      static_cast<std::size_t>(threads_for(map.source_columns * tallies.size(), 1 << 16, threads));
  std::vector<ColumnsByWidth> next(parts);
  parallel_for(threads, parts, [&](std::size_t part) {
    next[part] = merge_tallies(tallies, even_part(map.source_columns, parts, part));
  });

  std::size_t used = 0;
  for (std::size_t width = kWidths - 1; width >= 1; --width) {
    for (ColumnsByWidth& part : next) used += std::exchange(part[width], used);
  }
  const std::size_t repeated = next[0][1];
  // With a single row even the bias column, which may go unpenalised, would count as one to merge.
  const bool merge = rows > 1 && used - repeated > rows + rows / 2;
  map.first_merged = merge ? repeated : used;
  map.packed_columns = merge ? repeated + rows : used;
  map.packed = shared_buffer<std::uint32_t>(map.source_columns, map.source_columns / parts, threads);
  if (merge) map.share = Buffer<double>(map.source_columns);
  if (reach_all_pages(static_cast<double>(used), map.source_columns))
    spread_first_touch(map.share.data(), map.share.size(), 1, threads);

  parallel_for(threads, parts, [&](std::size_t part) {
    const Range columns = even_part(map.source_columns, parts, part);
    ColumnsByWidth place = next[part];
    ColumnsByWidth advance;
    advance.fill(1);
    place[0] = ColumnMap::kUnused;
    advance[0] = 0;
    if (merge) {
      place[1] = ColumnMap::kToMerge;
      advance[1] = 0;
    }
    for (std::size_t j = columns.first; j < columns.last; ++j) {
      const std::size_t width = std::bit_width(tallies[0][j]);
      map.packed[j] = static_cast<std::uint32_t>(place[width]);
      place[width] += advance[width];
    }
  });
  return map;
}

}  // namespace

ColumnCounts count_columns(const RowSource& source, double expected_entries, const PackOptions& options) {
  const int threads = options.threads;
  // Tallies must take less memory than the data. Dealing costs about three times as much as counting.
  const int affordable =
      threads_for(static_cast<std::size_t>(expected_entries), source.columns() + 1, threads);
  ColumnCounts counted;
  counted.row_lengths = Buffer<std::uint32_t>(source.rows());
  std::vector<Buffer<Count>> tallies = 3 * affordable < threads
                                           ? count_by_owners(source, expected_entries, threads, counted)
                                           : count_apart(source, affordable, counted);
  if (options.add_other_counts) {
    merge_tallies(tallies, {0, source.columns()});
    tallies.resize(1);
    options.add_other_counts(tallies[0]);
  }
  // A merged column belongs to a row, so it cannot be shared with the holders of other rows.
  counted.map = order_columns(tallies, options.add_other_counts ? 0 : source.rows(), threads);
  return counted;
}

}  // namespace lgpu
