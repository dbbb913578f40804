#include "backend/job_part.h"

#include <algorithm>
#include <numeric>

namespace lgpu {

std::vector<std::vector<std::size_t>> deal_shards(std::span<const std::size_t> quotas) {
  std::vector<std::vector<std::size_t>> hands(quotas.size());
  const std::size_t shards = std::accumulate(quotas.begin(), quotas.end(), std::size_t{0});
  // Whether a's next shard is due before b's. The k-th of q is due at (k + 1/2) / q.
  const auto sooner = [&](std::size_t a, std::size_t b) {
    return (2 * hands[a].size() + 1) * quotas[b] < (2 * hands[b].size() + 1) * quotas[a];
  };
  for (std::size_t shard = 0; shard < shards; ++shard) {
    std::size_t next = 0;
    for (std::size_t hand = 1; hand < hands.size(); ++hand) next = sooner(hand, next) ? hand : next;
    hands[next].push_back(shard);
  }
  return hands;
}

Dataset select_shards(const Dataset& whole, std::span<const std::size_t> shards) {
  Dataset part;
  part.precision = whole.precision;
  part.stride = whole.stride;
  part.hot_columns = whole.hot_columns;
  part.map.packed_columns = whole.columns();
  for (const std::size_t number : shards) {
    Shard& shard = part.shards.emplace_back(whole.shards[number]);
    shard.rows = {part.rows, part.rows + shard.rows.size()};
    part.rows = shard.rows.last;
    part.entries += shard.entries;
  }
  return part;
}

JobPart::JobPart(const Job& whole, std::vector<std::size_t> shards)
    : Packing(select_shards(*whole.data, shards), whole.threads),
      whole_(whole),
      shards_(std::move(shards)),
      labels_(gather(whole.labels)),
      row_weights_(gather(whole.row_weights)),
      folds_(gather(whole.folds)),
      job_(whole) {
  job_.data = &data_;
  job_.labels = labels_;
  job_.row_weights = row_weights_;
  job_.folds = folds_;
  job_.packing = this;
  job_.row_share *= static_cast<double>(data_.rows) / static_cast<double>(whole.data->rows);
}

// Only the whole has a use for the sum of squares.
double JobPart::fill(std::size_t shard, std::size_t worker) {
  if (whole_.packing != nullptr) whole_.packing->pack(shards_[shard], worker);
  const Range rows = data_.shards[shard].rows;
  data_.shards[shard] = whole_.data->shards[shards_[shard]];
  data_.shards[shard].rows = rows;
  return 0;
}

template <class T>
Buffer<T> JobPart::gather(std::span<const T> by_row) const {
  if (by_row.empty()) return {};
  Buffer<T> own(data_.rows);
  parallel_for(whole_.threads, shards_.size(), [&](std::size_t shard) {
    const Range from = whole_.data->shards[shards_[shard]].rows;
    std::copy_n(by_row.data() + from.first, from.size(), own.data() + data_.shards[shard].rows.first);
  });
  return own;
}

}  // namespace lgpu
