#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/job.h"
#include "core/buffer.h"
#include "core/workers.h"
#include "math/loss.h"

namespace lgpu {

// The RowFacts of some of a job's rows, rounded to T, in the host's memory.
template <class T>
struct RowTable {
  RowTable(const Job& job, Range rows, int threads = 1)
      : labels(rows.size()), weights(is_weighted(job) ? rows.size() : 0), folds(weights.size()) {
    parallel_ranges(threads, rows.size(), [&](Range own) {
      const std::size_t first = rows.first + own.first;
      std::copy_n(job.labels.data() + first, own.size(), labels.data() + own.first);
      if (!is_weighted(job)) return;
      if (job.row_weights.empty()) {
        std::fill_n(weights.data() + own.first, own.size(), T{1});
      } else {
        std::copy_n(job.row_weights.data() + first, own.size(), weights.data() + own.first);
      }
      if (job.folds.empty()) {
        std::fill_n(folds.data() + own.first, own.size(), INT32_MIN);  // which no problem holds out
      } else {
        std::copy_n(job.folds.data() + first, own.size(), folds.data() + own.first);
      }
    });
  }

  static bool is_weighted(const Job& job) { return !job.row_weights.empty() || !job.folds.empty(); }

  RowFacts<T> facts() const { return {labels.data(), weights.data(), folds.data()}; }

  Buffer<T> labels, weights;
  Buffer<std::int32_t> folds;
};

}  // namespace lgpu
