#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/buffer.h"
#include "core/threads.h"
#include "solvers/descent/l1_model.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {

// Spares StepModel::list() the columns whose gradients cannot have reached the penalty since they were last
// measured. If the slopes go from v to u = a v + d, then |x'u| <= |a| |x'v| + |x'd|. The last term is at most
// |x| |d|, and at most x's 1-norm times d's largest element, which is far less for a rare column. That holds
// whatever the slopes are, so one ColumnScreen may serve a sequence of problems on one matrix, such as a
// path.
class ColumnScreen {
 public:
  // StepModel::list(), where measure(column, whether it must be listed) gives a Coordinate. For one that will
  // not be listed, a bound on the gradient's size is enough.
  template <class Measure>
  Coordinates list(const L1Matrix& x, std::span<const double> slopes, std::span<const double> weights,
                   std::span<const std::uint32_t> wanted, int threads, const Measure& measure) {
    constexpr std::size_t kPiecesPerThread = 8, kBatch = 64;
    if (bounds_.size() == 0) {
      bounds_ = Buffer<double>(weights.size());
      for_each_index(weights.size(), threads, [&](std::size_t j) { bounds_[j] = kInfinity; });
    }
    const double least_guessed = std::exchange(guesses_next_, false) ? strong_limit(slopes, threads) : 0;
    has_guessed_ = least_guessed > 0;
    const Change change = has_guessed_ ? Change{} : move_to(slopes, threads);
    const double limit = has_guessed_ ? least_guessed : 1;
    std::vector<Coordinates> found(threads == 1 ? 1 : kPiecesPerThread * threads);
    const std::vector<std::size_t> pieces = x.cut_evenly(found.size());
    parallel_for(threads, found.size(), [&](std::size_t task) {
      const std::size_t piece = found.size() - 1 - task;  // the last ones have the longest columns
      const Range range{pieces[piece], pieces[piece + 1]};
      Coordinates own;
      auto next_wanted = std::lower_bound(wanted.begin(), wanted.end(), range.first);
      // Whether a column is measured or listed is a coin toss, so they are gathered without a branch.
      std::array<std::size_t, kBatch> doubtful;
      std::array<bool, kBatch> is_needed;
      std::array<Coordinate, kBatch> listed;
      for (std::size_t first = range.first; first < range.last; first += kBatch) {
        std::size_t doubts = 0, count = 0;
        for (std::size_t j = first; j < std::min(first + kBatch, range.last); ++j) {
          const double drift = std::min(change.rest * x.norms[j], change.largest_rest * x.one_norms[j]);
          if (!has_guessed_)
            bounds_[j] = std::min(change.largest_slope * x.one_norms[j], change.factor * bounds_[j] + drift);
          const bool is_wanted = next_wanted != wanted.end() && *next_wanted == j;
          if (is_wanted) ++next_wanted;
          is_needed[doubts] = (static_cast<int>(is_wanted) | static_cast<int>(weights[j] != 0)) != 0;
          doubtful[doubts] = j;
          doubts += static_cast<int>(is_needed[doubts]) | static_cast<int>(!(bounds_[j] <= limit));
        }
        for (std::size_t i = 0; i < doubts; ++i) {
          const std::size_t j = doubtful[i];
          const double size = std::abs((listed[count] = measure(j, is_needed[i])).gradient);
          if (!has_guessed_) bounds_[j] = size;
          count += static_cast<int>(is_needed[i]) | static_cast<int>(!(size <= 1));
        }
        own.insert(own.end(), listed.begin(), listed.begin() + count);
      }
      found[piece] = std::move(own);
    });
    return join(found, threads);
  }

  // Lets the next list() guess, by the strong rule (Tibshirani et al., 2012), which columns may matter. That
  // is enough to steer a step, but it proves nothing.
  void guess_next() { guesses_next_ = bounds_.size() > 0; }
  // In the last list().
  bool has_guessed() const { return has_guessed_; }

 private:
  struct Change {
    double factor, rest;                 // |a| and |d|
    double largest_rest, largest_slope;  // in d and in u
  };

  static Coordinates join(std::span<Coordinates> pieces, int threads);
  // The `a` that makes d shortest.
  double factor_for(std::span<const double> slopes, int threads) const;
  // Columns whose bounds are below this are guessed not to matter. 0 if too few would be.
  double strong_limit(std::span<const double> slopes, int threads) const;
  Change move_to(std::span<const double> slopes, int threads);

  Buffer<double> slopes_;
  Buffer<double> bounds_;  // on the sizes of those slopes' gradients
  bool guesses_next_ = false, has_guessed_ = false;
};

}  // namespace lgpu::descent
