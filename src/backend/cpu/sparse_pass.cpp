#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "backend/cpu/pass.h"
#include "core/first_touch.h"

namespace lgpu::cpu {
namespace {

// Fewer problems than this are quicker one by one than side by side.
constexpr std::size_t kLeastSideBySide = 3;
constexpr std::size_t kChunkRows = 128;

// A thread's share of the cold columns in X'u: whole tiles, or some bands of one that has too many entries.
struct ColdShare {
  Range tiles;
  Range columns;  // counted from the first cold one
  bool is_whole = true;
};

// Cuts the cold columns into about `count` shares with equal numbers of entries.
std::vector<ColdShare> share_cold_columns(const Dataset& data, std::size_t count) {
  constexpr std::size_t kTile = ColdEntries::kTileColumns, kBand = ColdEntries::kBandColumns;
  std::vector<std::size_t> before(data.cold_tiles() + 1);
  for (const Shard& shard : data.shards) {
    for (std::size_t tile = 0; tile < before.size(); ++tile) before[tile] += shard.cold.starts[tile];
  }
  const std::size_t size = divide_up(before.back() + 1, count), columns = data.columns() - data.hot_columns;
  std::vector<ColdShare> shares;
  for (std::size_t first = 0; first < data.cold_tiles();) {
    std::size_t last = first + 1;
    while (last < data.cold_tiles() && before[last + 1] <= before[first] + size) ++last;
    const Range all{first * kTile, std::min(last * kTile, columns)};
    const std::size_t bands = divide_up(all.size(), kBand);
    const std::size_t pieces = std::clamp<std::size_t>((before[last] - before[first]) / size, 1, bands);
    for (std::size_t piece = 0; piece < pieces; ++piece) {
      const Range own = even_part(bands, pieces, piece);
      shares.push_back({{first, last},
                        {all.first + own.first * kBand, std::min(all.first + own.last * kBand, all.last)},
                        pieces == 1});
    }
    first = last;
  }
  return shares;
}

// The first of a tile's entries that is in this column's band or a later one.
std::uint32_t find_band(const ColdEntries& cold, std::size_t tile, std::size_t column) {
  const auto is_before = [&](ColdEntries::Position at) {
    return tile * ColdEntries::kTileColumns + at.column < column;
  };
  return static_cast<std::uint32_t>(std::partition_point(cold.positions + cold.starts[tile],
                                                         cold.positions + cold.starts[tile + 1], is_before) -
                                    cold.positions);
}

// A pass has two stages. In the first, workers take shards: X in, the transform and the hot part of X'u.
// In the second they take cold tiles for the rest of X'u, and add up the hot sums.
template <class T>
class SparseRunner final : public PassRunner<T> {
  static_assert(kChunkRows <= Pass<T>::kMostRows);

 public:
  SparseRunner(const Job& job, const Kernels<T>& kernels)
      : job_(job),
        data_(*job.data),
        kernels_(kernels),
        cold_shares_(share_cold_columns(data_, job.threads == 1 ? 1 : std::size_t{4} * job.threads)),
        share_bounds_(cold_shares_.size()),
        most_lanes_(job.width >= kLeastSideBySide ? kSideBySide : 1),
        hot_in_((data_.hot_columns + 1) * most_lanes_),
        cold_side_by_side_(most_lanes_ > 1 ? (data_.columns() - data_.hot_columns) * most_lanes_ : 0),
        by_row_(data_.rows * most_lanes_),
        workers_(job.threads),
        sums_stride_(round_up(hot_in_.size(), kCacheLine)),
        sums_(shared_buffer<T>(workers_ * sums_stride_, sums_stride_, job.threads)),
        precise_sums_(shared_buffer<double>(sums_.size(), sums_stride_, job.threads)) {}

  double run(const Pass<T>& pass) override {
    Pass<T> part = pass;
    double readings = 0;
    for (std::span slots = pass.slots; !slots.empty(); slots = slots.subspan(part.slots.size())) {
      part.slots = slots.first(slots.size() >= kLeastSideBySide ? std::min(slots.size(), kSideBySide) : 1);
      if (part.slots.size() == 1) {
        run_lanes<1>(part, kernels_.single);
      } else {
        run_lanes<kSideBySide>(part, kernels_.side_by_side);
      }
      ++readings;
    }
    return readings;
  }

 private:
  template <std::size_t kLanes>
  void run_lanes(const Pass<T>& pass, const SparseKernels<T>& kernels) {
    const T* cold_in = pass.in != nullptr ? arrange_input<kLanes>(pass) : nullptr;
    parallel_for_brief(job_.threads, workers_, [&](std::size_t worker) {
      for (const Shard& shard : shards_of(job_, worker)) {
        T* by_row = by_row_.data() + shard.rows.first * kLanes;
        std::fill_n(by_row, shard.rows.size() * kLanes, T{0});
        if (pass.in != nullptr) kernels.multiply_cold(shard.cold, {0, data_.cold_tiles()}, cold_in, by_row);
        for (std::size_t row = 0; row < shard.rows.size(); row += kChunkRows) {
          run_chunk<kLanes>(pass, kernels, worker, shard,
                            {row, std::min(row + kChunkRows, shard.rows.size())});
        }
      }
    });
    if (pass.out == nullptr) return;
    parallel_for_brief(job_.threads, cold_shares_.size() + workers_, [&](std::size_t task) {
      if (task < cold_shares_.size()) return accumulate_cold<kLanes>(pass, kernels, task);
      const Range columns = even_part(data_.hot_columns + 1, workers_, task - cold_shares_.size());
      if (pass.accumulation == Pass<T>::kPrecise) {
        add_up_hot<kLanes>(pass, precise_sums_, columns);
      } else {
        add_up_hot<kLanes>(pass, sums_, columns);
      }
    });
  }

  // Fills hot_in_ and returns the cold columns' input.
  template <std::size_t kLanes>
  const T* arrange_input(const Pass<T>& pass) {
    const std::size_t hot = data_.hot_columns;
    interleave<kLanes>(pass, {0, hot}, hot_in_.data());
    std::fill_n(&hot_in_[hot * kLanes], kLanes, T{0});  // what the rows' padding refers to
    if (kLanes == 1) return pass.in + pass.slots[0] * job_.vector_stride() + hot;
    parallel_for_brief(job_.threads, data_.cold_tiles(), [&](std::size_t tile) {
      const Range columns = columns_of({tile, tile + 1});
      interleave<kLanes>(pass, columns, &cold_side_by_side_[(columns.first - hot) * kLanes]);
    });
    return cold_side_by_side_.data();
  }

  template <std::size_t kLanes>
  void run_chunk(const Pass<T>& pass, const SparseKernels<T>& kernels, std::size_t worker, const Shard& shard,
                 Range chunk) {
    T* by_row = by_row_.data() + shard.rows.first * kLanes;
    std::array<std::uint32_t, kChunkRows> listed;
    std::span rows(listed.data(), chunk.size());
    std::iota(rows.begin(), rows.end(), static_cast<std::uint32_t>(chunk.first));
    if (kLanes == 1 && pass.relevant != nullptr) {
      rows =
          where_nonzero(chunk, pass.relevant + pass.slots[0] * data_.rows + shard.rows.first, listed.data());
    }
    if (pass.in != nullptr) kernels.multiply_hot(shard.hot, rows, hot_in_.data(), by_row);
    transform<kLanes>(pass, worker, {shard.rows.first + chunk.first, shard.rows.first + chunk.last});
    if (pass.out == nullptr) return;
    if (kLanes == 1 && pass.relevant == nullptr) rows = where_nonzero(chunk, by_row, listed.data());
    const std::size_t own = worker * sums_stride_;
    switch (pass.accumulation) {
      case Pass<T>::kQuick:
        return kernels.accumulate_hot(shard.hot, rows, by_row, &sums_[own]);
      case Pass<T>::kPrecise:
        return kernels.accumulate_hot_precisely(shard.hot, rows, by_row, &precise_sums_[own]);
      case Pass<T>::kSquares:
        return kernels.accumulate_hot_squares(shard.hot, rows, by_row, &sums_[own]);
    }
  }

  template <std::size_t kLanes>
  void transform(const Pass<T>& pass, std::size_t worker, Range rows) {
    T* by_row = by_row_.data() + rows.first * kLanes;
    if (kLanes == 1) return pass.transform(worker, pass.slots[0], rows, by_row);
    std::array<T, kChunkRows> scores;
    for (std::size_t lane = 0; lane < pass.slots.size(); ++lane) {
      for (std::size_t i = 0; i < rows.size(); ++i) scores[i] = by_row[i * kLanes + lane];
      pass.transform(worker, pass.slots[lane], rows, scores.data());
      for (std::size_t i = 0; i < rows.size(); ++i) by_row[i * kLanes + lane] = scores[i];
    }
  }

  template <std::size_t kLanes>
  void accumulate_cold(const Pass<T>& pass, const SparseKernels<T>& kernels, std::size_t number) {
    const ColdShare& share = cold_shares_[number];
    T* out = kLanes == 1 ? pass.out + pass.slots[0] * job_.vector_stride() + data_.hot_columns
                         : cold_side_by_side_.data();
    T* own = out + share.columns.first * kLanes;
    std::fill_n(own, share.columns.size() * kLanes, T{0});
    const auto accumulate =
        pass.accumulation == Pass<T>::kSquares ? kernels.accumulate_cold_squares : kernels.accumulate_cold;
    const std::size_t tile = share.tiles.first;
    std::vector<std::uint32_t>& bounds = share_bounds_[number];
    for (std::size_t s = 0; s < data_.shards.size(); ++s) {
      const Shard& shard = data_.shards[s];
      const T* by_row = by_row_.data() + shard.rows.first * kLanes;
      if (share.is_whole) {
        accumulate(shard.cold, share.tiles, by_row, out);
        continue;
      }
      if (bounds.size() == 2 * s) {
        bounds.push_back(find_band(shard.cold, tile, share.columns.first));
        bounds.push_back(find_band(shard.cold, tile, share.columns.last));
      }
      accumulate({&bounds[2 * s], shard.cold.positions, shard.cold.values}, {0, 1}, by_row,
                 out + tile * ColdEntries::kTileColumns * kLanes);
    }
    if (kLanes > 1)
      deinterleave<kLanes>(
          pass, {data_.hot_columns + share.columns.first, data_.hot_columns + share.columns.last}, own);
  }

  // `columns` may end with the padding's column.
  template <std::size_t kLanes, class Sum>
  void add_up_hot(const Pass<T>& pass, Buffer<Sum>& all, Range columns) {
    const std::size_t count = columns.size() * kLanes;
    Sum* total = all.data() + columns.first * kLanes;
    for (std::size_t worker = 1; worker < workers_; ++worker) {
      Sum* sums = total + worker * sums_stride_;
      for (std::size_t j = 0; j < count; ++j) total[j] += std::exchange(sums[j], Sum{0});
    }
    deinterleave<kLanes>(pass, {columns.first, std::min(columns.last, data_.hot_columns)}, total);
    std::fill_n(total, count, Sum{0});
  }

  Range columns_of(Range tiles) const {
    return {data_.hot_columns + tiles.first * ColdEntries::kTileColumns,
            std::min(data_.hot_columns + tiles.last * ColdEntries::kTileColumns, data_.columns())};
  }

  template <std::size_t kLanes>
  void interleave(const Pass<T>& pass, Range columns, T* to) const {
    const std::size_t stride = job_.vector_stride();
    for (std::size_t j = columns.first; j < columns.last; ++j) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        *to++ = lane < pass.slots.size() ? pass.in[pass.slots[lane] * stride + j] : 0;
      }
    }
  }

  template <std::size_t kLanes, class Sum>
  void deinterleave(const Pass<T>& pass, Range columns, const Sum* from) const {
    const std::size_t stride = job_.vector_stride();
    const std::size_t lanes = kLanes == 1 ? 1 : pass.slots.size();
    for (std::size_t j = columns.first; j < columns.last; ++j, from += kLanes) {
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        pass.out[pass.slots[lane] * stride + j] = static_cast<T>(from[lane]);
      }
    }
  }

  Job job_;
  const Dataset& data_;
  const Kernels<T>& kernels_;
  std::vector<ColdShare> cold_shares_;
  std::vector<std::vector<std::uint32_t>> share_bounds_;  // where a part of a tile lies in each shard
  std::size_t most_lanes_;
  Buffer<T> hot_in_;
  Buffer<T> cold_side_by_side_;  // the input in the first stage, the output in the second
  Buffer<T> by_row_;             // scores, and then multipliers
  std::size_t workers_;
  // Each worker's sums of the hot columns; zero between passes.
  std::size_t sums_stride_;
  Buffer<T> sums_;
  Buffer<double> precise_sums_;
};

}  // namespace

template <class T>
std::unique_ptr<PassRunner<T>> make_sparse_runner(const Job& job, const Kernels<T>& kernels) {
  return std::make_unique<SparseRunner<T>>(job, kernels);
}

template std::unique_ptr<PassRunner<float>> make_sparse_runner(const Job&, const Kernels<float>&);
template std::unique_ptr<PassRunner<double>> make_sparse_runner(const Job&, const Kernels<double>&);

}  // namespace lgpu::cpu
