#include "data/pack.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <numeric>
#include <thread>

#include "core/workers.h"
#include "data/dense_layout.h"

namespace lgpu {
namespace {

template <class T>
double fill_dense_rows(const RowSource& source, Range rows, std::size_t stride, T* row) {
  const std::size_t columns = source.columns();
  double squares = 0;
  source.scan(rows, [&](const RowBlock& block) {
    for (std::size_t i = 0; i < block.rows; ++i, row += stride) {
      const std::size_t length = block.starts[i + 1] - block.starts[i];
      const std::uint32_t* at = block.columns + block.starts[i];
      const double* values = block.values + block.starts[i];
      if (length == columns) {
        for (std::size_t j = 0; j < length; ++j) row[j] = static_cast<T>(values[j]);
      } else {
        for (std::size_t e = 0; e < length; ++e) row[at[e]] = static_cast<T>(values[e]);
      }
    }
    squares += sum_of_squares(block);
  });
  return squares;
}

template <class T>
class DensePacking final : public Packing {
 public:
  DensePacking(RowSource& source, Dataset layout, int threads)
      : Packing(std::move(layout), threads), source_(source) {
    data_.storage = Buffer<std::byte>(data_.rows * data_.stride * sizeof(T));
  }

 private:
  double fill(std::size_t number, std::size_t /*worker*/) override {
    Shard& shard = data_.shards[number];
    T* values = reinterpret_cast<T*>(data_.storage.data()) + shard.rows.first * data_.stride;
    shard.dense = values;
    const double squares = fill_dense_rows(source_, shard.rows, data_.stride, values);
    source_.release(shard.rows);
    return squares;
  }

  RowSource& source_;
};

}  // namespace

Survey survey(const RowSource& source) {
  constexpr std::size_t kRowsPerPlace = 4;
  const std::size_t rows = source.rows();
  const std::size_t places = std::clamp<std::size_t>(rows / 64, 1, 256);
  double entries = 0;
  std::vector<double> row_squares;
  row_squares.reserve(places * kRowsPerPlace);
  for (std::size_t place = 0; place < places; ++place) {
    Range range = even_part(rows, places, place);
    range.last = std::min(range.last, range.first + kRowsPerPlace);
    source.scan(range, [&](const RowBlock& block) {
      entries += block.starts[block.rows] - block.starts[0];
      for (std::size_t i = 0; i < block.rows; ++i)
        row_squares.push_back(sum_of_squares({1, block.starts + i, block.columns, block.values}));
    });
  }
  const double squares = std::accumulate(row_squares.begin(), row_squares.end(), 0.0);
  const auto sampled = static_cast<double>(std::max<std::size_t>(row_squares.size(), 1));
  double concentration = 0;  // of shares, which cannot overflow
  for (const double own : row_squares) concentration += (own / squares) * (own / squares);
  const double scale = static_cast<double>(rows) / sampled;
  return {entries * scale, squares * scale, std::isnormal(squares) ? sampled * concentration : 1};
}

Packing::Packing(Dataset layout, int threads)
    : data_(std::move(layout)),
      threads_(threads),
      packed_(data_.shards.size()),
      squares_(data_.shards.size()),
      unpacked_(data_.shards.size()) {}

void Packing::pack(std::size_t shard, std::size_t worker) {
  if (packed_[shard] != 0) return;
  squares_[shard] = fill(shard, worker);
  packed_[shard] = 1;
  if (--unpacked_ > 0) return;
  free_scratch();
  data_.sum_of_squares = std::accumulate(squares_.begin(), squares_.end(), 0.0);
  data_.entries = 0;
  for (const Shard& each : data_.shards) data_.entries += each.entries;
}

// Each thread takes the shards that it will have in a pass, so that they lie on its NUMA node.
void Packing::pack_all() {
  if (unpacked_ == 0) return;
  const auto shares = std::min<std::size_t>(threads_, data_.shards.size());
  parallel_for_workers(threads_, shares, [&](std::size_t share, std::size_t worker) {
    const Range own = even_part(data_.shards.size(), shares, share);
    for (std::size_t shard = own.first; shard < own.last; ++shard) pack(shard, worker);
  });
}

void Packing::pack_during(FunctionRef<void()> other_work) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> done = false;
  std::exception_ptr failure;
  const auto do_other_work = [&] {
    if (done) return;
    try {
      other_work();
    } catch (...) {
      failure = std::current_exception();
    }
    done = true;
  };
  // The first task is the caller's own.
  try {
    parallel_for_workers(threads_, data_.shards.size() + 1, [&](std::size_t task, std::size_t worker) {
      if (std::this_thread::get_id() == caller) return do_other_work();
      if (task > 0 && !done) pack(task - 1, worker);
    });
  } catch (...) {
    pack_all();  // which reports the first of several bad rows
    throw;
  }
  do_other_work();  // if the other threads have taken all tasks
  if (failure) std::rethrow_exception(failure);
}

Dataset Packing::finish() && {
  pack_all();
  return std::move(data_);
}

Dataset dense_layout(const RowSource& source, const PackOptions& options) {
  Dataset data;
  data.precision = options.precision;
  data.rows = source.rows();
  const std::size_t columns = source.columns();
  data.map = ColumnMap::unchanged(columns);
  data.entries = data.rows * columns;
  // Long rows are padded to whole 512-bit vectors; for short ones that would waste too much.
  data.stride = round_up(std::max<std::size_t>(columns, 1), Dataset::kStrideUnit * (columns > 128 ? 2 : 1));
  const std::size_t shards = std::min(
      round_up(divide_up(data.rows * data.stride, options.shard_entries), options.threads), data.rows);
  for (std::size_t s = 0; s < shards; ++s) {
    Shard& shard = data.shards.emplace_back();
    shard.rows = even_part(data.rows, shards, s);
    shard.entries = shard.rows.size() * columns;
  }
  return data;
}

std::unique_ptr<Packing> begin_dense(RowSource& source, const Survey& survey, const PackOptions& options) {
  Dataset data = dense_layout(source, options);
  data.sum_of_squares = survey.sum_of_squares;
  if (options.precision == Precision::kSingle)
    return std::make_unique<DensePacking<float>>(source, std::move(data), options.threads);
  return std::make_unique<DensePacking<double>>(source, std::move(data), options.threads);
}

std::unique_ptr<Packing> begin_packing(RowSource& source, const Survey& survey, const PackOptions& options) {
  const double cells = static_cast<double>(source.rows()) * static_cast<double>(source.columns());
  return (suits_dense(survey, cells) ? begin_dense : begin_sparse)(source, survey, options);
}

}  // namespace lgpu
