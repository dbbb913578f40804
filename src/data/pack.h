#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "data/row_source.h"

namespace lgpu {

// What a small sample of the rows says about all of them.
struct Survey {
  double entries = 0;
  double sum_of_squares = 0;
  // The mean of the rows' |x|^4 over the squared mean of their |x|^2: 1 if all rows have the same norm.
  double unevenness = 1;
};

Survey survey(const RowSource& source);

// From this share of filled cells on, dense rows are quicker to multiply and at most twice as large.
inline bool suits_dense(const Survey& survey, double cells) { return survey.entries >= 0.3 * cells; }

struct PackOptions {
  Precision precision = Precision::kDouble;
  int threads = 1;
  // Shards hold about this many entries: enough to outweigh their overhead, few enough to balance threads.
  std::size_t shard_entries = std::size_t{1} << 21;
  // If the rows are only some of X's: adds the others' entries to those counted in each column.
  std::function<void(std::span<std::uint16_t>)> add_other_counts = {};
};

// A dataset whose shards are packed when they are first asked for, so that a GPU can take some while others
// are still to come. Until a shard is packed, only its rows are known, and a bound on its entries. Until all
// are, the dataset's totals are estimates.
class Packing {
 public:
  virtual ~Packing() = default;

  const Dataset& data() const { return data_; }

  // Does nothing if the shard is packed. Calls may overlap if their shards differ, and their workers, which
  // count up to PackOptions::threads.
  void pack(std::size_t shard, std::size_t worker);
  void pack_all();
  // The calling thread does `other_work`, which must not look at the dataset, and the others pack meanwhile.
  void pack_during(FunctionRef<void()> other_work);
  Dataset finish() &&;

 protected:
  Packing(Dataset layout, int threads);

  // Returns the sum of the shard's squared values.
  virtual double fill(std::size_t shard, std::size_t worker) = 0;
  virtual void free_scratch() {}

  Dataset data_;

 private:
  int threads_;
  std::vector<char> packed_;
  std::vector<double> squares_;
  std::atomic<std::size_t> unpacked_;
};

// Dense or sparse, as the survey suggests. Rows are released from the source as they are packed.
std::unique_ptr<Packing> begin_packing(RowSource& source, const Survey& survey, const PackOptions& options);
std::unique_ptr<Packing> begin_dense(RowSource& source, const Survey& survey, const PackOptions& options);
std::unique_ptr<Packing> begin_sparse(RowSource& source, const Survey& survey, const PackOptions& options);

// Packs all rows at once.
inline Dataset pack(RowSource& source, const Survey& survey, Precision precision, int threads) {
  return std::move(*begin_packing(source, survey, {precision, threads})).finish();
}

}  // namespace lgpu
