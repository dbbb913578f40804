#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <numeric>
#include <vector>

#include "core/workers.h"
#include "data/column_counts.h"
#include "data/pack.h"

namespace lgpu {
namespace {

// Cuts the rows into shards of equal work, the same number for each thread.
std::vector<Shard> cut_shards(const ColumnCounts& counted, const PackOptions& options) {
  constexpr std::size_t kRowWork = 8;  // a row costs as much as this many entries
  const std::size_t rows = counted.row_lengths.size();
  const std::size_t work = counted.entries + kRowWork * rows;
  // Each thread stages a whole shard, so many threads need small shards, or all of X would be staged at once.
  const std::size_t staged =
      divide_up(std::max(counted.entries / 6, 2 * options.shard_entries), options.threads);
  const std::size_t wanted =
      round_up(std::max(divide_up(counted.entries, std::min(options.shard_entries, staged)),
                        divide_up(rows, Shard::kMaxSparseRows * 15 / 16)),
               options.threads);
  // Shards end between groups of rows, so that this thread need not look at each row.
  const std::size_t group_rows = std::bit_floor(std::clamp<std::size_t>(rows / wanted / 128, 1, 1024));
  std::vector<std::size_t> groups(divide_up(rows, group_rows));  // their entries
  const auto rows_of = [&](std::size_t group) {
    return Range{group * group_rows, std::min((group + 1) * group_rows, rows)};
  };
  const auto add_up = [&](Range some) {
    const std::uint32_t* lengths = counted.row_lengths.data();
    for (std::size_t g = some.first; g < some.last; ++g)
      groups[g] = std::accumulate(lengths + rows_of(g).first, lengths + rows_of(g).last, std::size_t{0});
  };
  parallel_ranges(options.threads, groups.size(), add_up, kLoopGrain / group_rows);

  std::vector<Shard> shards;
  std::size_t done = 0;
  for (std::size_t group = 0; group < groups.size();) {
    Shard& shard = shards.emplace_back();
    shard.rows.first = rows_of(group).first;
    const std::size_t goal = even_part(work, wanted, done * wanted / work).last;
    do {
      shard.entries += groups[group];
      shard.rows.last = rows_of(group).last;
      done += groups[group] + kRowWork * rows_of(group).size();
    } while (++group < groups.size() && done <= goal && shard.rows.size() < Shard::kMaxSparseRows);
  }
  return shards;
}

// Each thread clears and adds up its own sums of the hot columns in every pass. Where there are cold columns
// anyway, that must not rival its work on the entries.
std::size_t count_hot_columns(const Dataset& data, int threads) {
  constexpr std::size_t kEntriesPerSum = 8, kFewest = 1 << 13;
  constexpr int kFewThreads = 4;
  if (data.columns() <= HotEntries::kMaxColumns || threads <= kFewThreads)
    return std::min(data.columns(), HotEntries::kMaxColumns);
  return std::clamp(data.entries / threads / kEntriesPerSum, kFewest, HotEntries::kMaxColumns);
}

// Hands out a stretch of memory to the threads that pack.
class Arena {
 public:
  explicit Arena(std::byte* start) : start_(start) {}

  template <class U>
  U* take(std::size_t count) {
    return reinterpret_cast<U*>(start_ + used_.fetch_add(round_up(count * sizeof(U), kCacheLine)));
  }
  template <class U>
  const U* copy(const U* from, std::size_t count) {
    U* to = take<U>(count);
    std::copy_n(from, count, to);
    return to;
  }

 private:
  std::byte* start_;
  std::atomic<std::size_t> used_ = 0;
};

// A row gains at most its padding and a merged entry.
std::size_t most_entries(const Shard& shard) {
  return shard.entries + shard.rows.size() * HotEntries::kGroup;
}

// Enough for any mix of hot and cold entries. What stays untouched takes no memory.
template <class T>
std::size_t most_bytes(const Dataset& data, Range shards) {
  constexpr std::size_t kArrays = 6;
  std::size_t bytes = 0;
  for (const Shard& shard : std::span(data.shards).subspan(shards.first, shards.size())) {
    bytes += most_entries(shard) * (sizeof(ColdEntries::Position) + sizeof(T)) +
             (shard.rows.size() + data.cold_tiles() + 2) * sizeof(std::uint32_t) + kArrays * kCacheLine;
  }
  return round_up(bytes, kCacheLine);
}

// One thread's means of packing shard after shard.
template <class T>
class alignas(kCacheLine) ShardPacker {
 public:
  static std::size_t staging_bytes(std::size_t capacity) {
    return round_up((capacity + 1) * (sizeof(std::uint16_t) + sizeof(T) + sizeof(StagedCold)), kCacheLine) +
           3 * kCacheLine;
  }

  ShardPacker(Dataset& data, Arena&& staging, std::size_t capacity)
      : data_(data),
        hot_columns_(staging.take<std::uint16_t>(capacity + 1), capacity + 1),
        hot_values_(staging.take<T>(capacity + 1), capacity + 1),
        cold_(staging.take<StagedCold>(capacity + 1), capacity + 1),
        merger_(data.map) {}

  // Returns the sum of the squared values.
  double pack(const RowSource& source, Shard& shard, Arena& arena) {
    first_row_ = shard.rows.first;
    row_ = hot_count_ = cold_count_ = padding_ = 0;
    hot_starts_ = arena.take<std::uint32_t>(shard.rows.size() + 1);
    double squares = 0;
    source.scan(shard.rows, [&](const RowBlock& block) {
      stage(block);
      squares += sum_of_squares(block);
    });
    shard.hot = store_hot(arena);
    shard.cold = store_cold(arena);
    shard.entries = hot_count_ - padding_ + cold_count_;
    return squares;
  }

 private:
  struct StagedCold {
    std::uint32_t column;  // counted from the first cold one
    std::uint32_t row;
    T value;
  };

  void stage(const RowBlock& block) {
    const std::size_t first = block.starts[0];
    const std::size_t count = block.starts[block.rows] - first;
    if (packed_.size() < count) packed_.resize(count);
    const std::uint32_t* map = data_.map.packed.data();
    for_each_by_column(
        block, map, [packed = packed_.data()](std::size_t e, std::uint32_t column) { packed[e] = column; });

    const bool merges = data_.map.merges();
    for (std::size_t i = 0; i < block.rows; ++i) {
      const std::size_t start = block.starts[i];
      const std::size_t length = block.starts[i + 1] - start;
      const std::uint32_t* packed = packed_.data() + (start - first);
      stage_entries(packed, block.values + start, length);
      if (merges) {
        const auto merged =
            merger_.merge(first_row_ + row_, block.columns + start, packed, block.values + start, length);
        if (merged) stage_entries(&merged->column, &merged->value, 1);
      }
      for (; hot_count_ % HotEntries::kGroup != 0; ++hot_count_, ++padding_) {
        hot_columns_[hot_count_] = static_cast<std::uint16_t>(data_.hot_columns);
        hot_values_[hot_count_] = 1;
      }
      hot_starts_[++row_] = static_cast<std::uint32_t>(hot_count_);
    }
  }

  // Hot and cold entries alternate at random, so each is written to both lists and kept by one.
  void stage_entries(const std::uint32_t* columns, const double* values, std::size_t count) {
    const auto hot_limit = static_cast<std::uint32_t>(data_.hot_columns);
    const auto row = static_cast<std::uint32_t>(row_);
    std::uint16_t* hot_columns = hot_columns_.data() + hot_count_;
    T* hot_values = hot_values_.data() + hot_count_;
    if (data_.cold_tiles() == 0 && !data_.map.merges()) {
      for (std::size_t e = 0; e < count; ++e) hot_columns[e] = static_cast<std::uint16_t>(columns[e]);
      for (std::size_t e = 0; e < count; ++e) hot_values[e] = static_cast<T>(values[e]);
      hot_count_ += count;
      return;
    }
    StagedCold* cold = cold_.data() + cold_count_;
    std::size_t hot_kept = 0;
    std::size_t cold_kept = 0;
    for (std::size_t e = 0; e < count; ++e) {
      const std::uint32_t column = columns[e];
      const auto value = static_cast<T>(values[e]);
      hot_columns[hot_kept] = static_cast<std::uint16_t>(column);
      hot_values[hot_kept] = value;
      cold[cold_kept] = {column - hot_limit, row, value};
      hot_kept += column < hot_limit;
      cold_kept += column - hot_limit < ColumnMap::kToMerge - hot_limit;
    }
    hot_count_ += hot_kept;
    cold_count_ += cold_kept;
  }

  HotEntries store_hot(Arena& arena) {
    const T* values = hot_values_.data();
    const bool all_ones = std::all_of(values, values + hot_count_, [](T value) { return value == 1; });
    return {hot_starts_, arena.copy(hot_columns_.data(), hot_count_),
            all_ones ? nullptr : arena.copy(values, hot_count_)};
  }

  // A counting sort by band of columns. Products then walk through their vector nearly in order.
  ColdEntries store_cold(Arena& arena) {
    constexpr std::size_t kBand = ColdEntries::kBandColumns;
    constexpr std::size_t kBandsPerTile = ColdEntries::kTileColumns / kBand;
    const std::span staged(cold_.data(), cold_count_);
    const std::size_t tiles = data_.cold_tiles();
    std::vector<std::uint32_t> next(tiles * kBandsPerTile + 1);
    bool all_ones = true;
    for (const StagedCold& entry : staged) {
      ++next[entry.column / kBand + 1];
      all_ones &= entry.value == 1;
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    auto* starts = arena.take<std::uint32_t>(tiles + 1);
    for (std::size_t tile = 0; tile <= tiles; ++tile) starts[tile] = next[tile * kBandsPerTile];
    auto* positions = arena.take<ColdEntries::Position>(staged.size());
    T* values = all_ones ? nullptr : arena.take<T>(staged.size());
    for (const StagedCold& entry : staged) {
      const std::uint32_t place = next[entry.column / kBand]++;
      positions[place] = {static_cast<std::uint16_t>(entry.row),
                          static_cast<std::uint16_t>(entry.column % ColdEntries::kTileColumns)};
      if (values != nullptr) values[place] = entry.value;
    }
    return {starts, positions, values};
  }

  Dataset& data_;
  std::size_t first_row_ = 0;
  std::size_t row_ = 0;  // within the shard
  std::size_t hot_count_ = 0;
  std::size_t cold_count_ = 0;
  std::size_t padding_ = 0;
  std::uint32_t* hot_starts_ = nullptr;
  std::span<std::uint16_t> hot_columns_;
  std::span<T> hot_values_;
  std::span<StagedCold> cold_;
  std::vector<std::uint32_t> packed_;
  ColumnMerger merger_;
};

template <class T>
class SparsePacking final : public Packing {
 public:
  SparsePacking(RowSource& source, Dataset layout, int threads)
      : Packing(std::move(layout), threads), source_(source), packers_(threads) {
    // Memory is placed a huge page at a time, so each thread's shards need a stretch of their own. But a
    // stretch wastes about one such page, so threads with little data share one.
    constexpr std::size_t kShortestStretch = 4 * kHugePage;
    const std::size_t stretches =
        std::min({packers_.size(), data_.shards.size(),
                  divide_up(most_bytes<T>(data_, {0, data_.shards.size()}), kShortestStretch)});
    std::vector<std::size_t> starts{0};
    for (std::size_t stretch = 0; stretch < stretches; ++stretch) {
      const Range own = even_part(data_.shards.size(), stretches, stretch);
      starts.push_back(starts.back() + most_bytes<T>(data_, own));
      stretch_of_.resize(own.last, stretch);
    }
    data_.storage = Buffer<std::byte>(starts.back());
    for (std::size_t stretch = 0; stretch < stretches; ++stretch)
      arenas_.emplace_back(data_.storage.data() + starts[stretch]);
    for (const Shard& shard : data_.shards) capacity_ = std::max(capacity_, most_entries(shard));
    staging_ = Buffer<std::byte>(packers_.size() * ShardPacker<T>::staging_bytes(capacity_));
  }

 private:
  double fill(std::size_t number, std::size_t worker) override {
    std::unique_ptr<ShardPacker<T>>& packer = packers_[worker];
    if (!packer) {
      std::byte* const own = staging_.data() + worker * ShardPacker<T>::staging_bytes(capacity_);
      packer = std::make_unique<ShardPacker<T>>(data_, Arena(own), capacity_);
    }
    const double squares = packer->pack(source_, data_.shards[number], arenas_[stretch_of_[number]]);
    source_.release(data_.shards[number].rows);
    return squares;
  }

  void free_scratch() override {
    packers_.clear();
    staging_ = {};
  }

  RowSource& source_;
  std::vector<std::size_t> stretch_of_;  // by shard
  std::deque<Arena> arenas_;             // by stretch
  Buffer<std::byte> staging_;            // one block, which is quick to give back
  std::size_t capacity_ = 0;
  std::vector<std::unique_ptr<ShardPacker<T>>> packers_;  // by worker
};

}  // namespace

std::unique_ptr<Packing> begin_sparse(RowSource& source, const Survey& survey, const PackOptions& options) {
  ColumnCounts counted = count_columns(source, survey.entries, options);
  Dataset data;
  data.precision = options.precision;
  data.rows = source.rows();
  data.entries = counted.entries;
  data.sum_of_squares = survey.sum_of_squares;
  data.shards = cut_shards(counted, options);
  data.map = std::move(counted.map);
  data.hot_columns = count_hot_columns(data, options.threads);
  if (options.precision == Precision::kSingle)
    return std::make_unique<SparsePacking<float>>(source, std::move(data), options.threads);
  return std::make_unique<SparsePacking<double>>(source, std::move(data), options.threads);
}

}  // namespace lgpu
