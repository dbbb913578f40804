#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "solvers/descent/dual_losses.h"
#include "solvers/descent/panel_product.h"
#include "solvers/descent/screen.h"

namespace lgpu::descent {
namespace {

using Hit = Screen::Hit;

template <class T>
class CpuScreen final : public Screen {
 public:
  CpuScreen(const RowMatrix& x, Range rows, std::span<const double> row_weights, int threads)
      : x_(x), rows_(rows), row_weights_(row_weights), threads_(threads), norms_(x.rows) {
    // Each thread has a panel of its own, unless they would outweigh X.
    constexpr std::size_t kLeastBudget = 1 << 25;
    const std::size_t affordable = std::max(x.entries, kLeastBudget) / (x.width * kPanelVectors);
    panels_.resize(std::clamp<std::size_t>(affordable, 1, threads));
    for (std::size_t row = 0; row < x.rows; ++row) {
      norms_[row] = std::sqrt(x.squares(row));
      largest_norm_ = std::max(largest_norm_, norms_[row]);
      longest_row_ = std::max(longest_row_, x.stored(row).length);
    }
  }

  void find_highest(std::span<HighestQuery> queries) override {
    struct alignas(kCacheLine) Found {
      std::vector<Hit> hits;
      float floor = -std::numeric_limits<float>::infinity();
    };
    const std::size_t parts = parts_for(queries.size());
    std::vector<Found> found(queries.size() * parts);
    scan(queries, parts, [&](std::size_t q, std::size_t part, std::size_t, Range rows, const T* scores) {
      Found& so_far = found[q * parts + part];
      const float floor = std::max(so_far.floor, queries[q].floor);
      Hit above[kBlockRows];
      std::size_t count = 0;
      for (std::size_t i = 0; i < rows.size(); ++i) {
        above[count] = {static_cast<float>(scores[i]), static_cast<std::uint32_t>(rows.first + i)};
        count += above[count].score > floor;
      }
      const auto is_absent = [&](Hit hit) { return row_weights_[hit.row] == 0; };
      so_far.hits.insert(
          so_far.hits.end(), above,
          row_weights_.empty() ? above + count : std::remove_if(above, above + count, is_absent));
      if (so_far.hits.size() >= 2 * queries[q].limit)
        so_far.floor = keep_highest(so_far.hits, queries[q].limit);
    });
    parallel_for(threads_, queries.size(), [&](std::size_t q) {
      std::vector<Hit>& hits = queries[q].hits = std::move(found[q * parts].hits);
      for (const Found& later : std::span(found).subspan(q * parts + 1, parts - 1))
        hits.insert(hits.end(), later.hits.begin(), later.hits.end());
      if (hits.size() > queries[q].limit) keep_highest(hits, queries[q].limit);
    });
  }

  void sum_losses(LossKind loss, std::span<LossQuery> queries) override {
    if (loss == LossKind::kLogistic) return sum_losses_of(LogisticDual(), -kInfinity, queries);
    sum_losses_of(IntervalDual(loss), -1, queries);
  }

  // The errors of a score's terms are taken to be independent.
  double score_error() const override {
    return (4 + std::sqrt(static_cast<double>(longest_row_))) * std::numeric_limits<T>::epsilon() / 2;
  }

  std::size_t width() const override { return kPanelVectors * threads_; }

 private:
  static constexpr std::size_t kBlockRows = 256;
  // The rows are cut into this many whatever the threads, so that sums keep their order.
  static constexpr std::size_t kSegments = 64;

  // A negative row whose score is below `free_below` costs nothing.
  template <class Loss>
  void sum_losses_of(const Loss& loss, double free_below, std::span<LossQuery> queries) {
    std::vector<double> errors(queries.size()), sums(queries.size() * kSegments);
    parallel_for(threads_, queries.size(), [&](std::size_t q) {
      errors[q] = score_error() * std::sqrt(queries[q].weights->squared_norm());
    });
    const auto add = [&](std::size_t q, std::size_t, std::size_t segment, Range rows, const T* scores) {
      const Sides& sides = queries[q].sides;
      const auto row_loss = [&](std::size_t i, Example side) {
        const std::size_t row = rows.first + i;
        const double worst = scores[i] - side.target * errors[q] * norms_[row];
        return (row_weights_.empty() ? 1 : row_weights_[row]) * loss.loss(side, &worst);
      };
      // The rows that may cost something are picked without branches, which would be mispredicted.
      const auto floor = static_cast<T>(free_below - (errors[q] * largest_norm_ + 0x1p-22));
      std::uint16_t picks[kBlockRows];
      std::size_t count = 0, i = 0;
      const auto pick_below = [&](std::size_t end) {
        for (; i < end; ++i) {
          picks[count] = static_cast<std::uint16_t>(i);
          count += !(scores[i] < floor);
        }
      };
      double sum = 0;
      for (auto positive = std::ranges::lower_bound(sides.positives, rows.first);
           positive != sides.positives.end() && *positive < rows.last; ++positive) {
        pick_below(*positive - rows.first);
        sum += row_loss(i++, {1, sides.positive_cost});
      }
      pick_below(rows.size());
      for (const std::size_t picked : std::span(picks, count))
        sum += row_loss(picked, {-1, sides.negative_cost});
      sums[q * kSegments + segment] += sum;
    };
    scan(queries, parts_for(queries.size()), add);
    for (std::size_t q = 0; q < queries.size(); ++q)
      queries[q].loss = std::accumulate(&sums[q * kSegments], &sums[q * kSegments] + kSegments, 0.0);
  }

  // How many threads share a panel's rows.
  std::size_t parts_for(std::size_t queries) const {
    const std::size_t at_once = std::clamp<std::size_t>(divide_up(queries, kPanelVectors), 1, panels_.size());
    return std::min(divide_up(threads_, at_once), kSegments);
  }

  // Calls take(query, part, segment, rows, their scores) for all rows, in order within each part.
  template <class Query, class Take>
  void scan(std::span<Query> queries, std::size_t parts, const Take& take) {
    const std::size_t count = divide_up(queries.size(), kPanelVectors);
    for (std::size_t first = 0; first < count; first += panels_.size()) {
      const std::size_t at_once = std::min(panels_.size(), count - first);
      const auto own = [&](std::size_t p) { return even_part(queries.size(), count, first + p); };
      const auto load = [&](std::size_t p) {
        fill(panels_[p], queries.subspan(own(p).first, own(p).size()));
      };
      if (parts > 1) parallel_for(threads_, at_once, load);
      parallel_for(threads_, at_once * parts, [&](std::size_t task) {
        const std::size_t p = task / parts, part = task % parts;
        if (parts == 1) load(p);
        const Range segments = even_part(kSegments, parts, part);
        for (std::size_t segment = segments.first; segment < segments.last; ++segment) {
          const Range within = even_part(rows_.size(), kSegments, segment);
          score(panels_[p], own(p).size(), {rows_.first + within.first, rows_.first + within.last},
                [&](std::size_t v, Range rows, const T* scores) {
                  take(own(p).first + v, part, segment, rows, scores);
                });
        }
      });
    }
  }

  template <class Query>
  void fill(Buffer<T>& panel, std::span<Query> queries) const {
    if (panel.size() == 0) panel = Buffer<T>(x_.width * kPanelVectors);
    std::ranges::fill(panel, 0);
    for (std::size_t v = 0; v < queries.size(); ++v) {
      const SparseVector& weights = *queries[v].weights;
      for (std::size_t e = 0; e < weights.size(); ++e)
        panel[place_in_panel(x_, v, weights.indices[e])] = static_cast<T>(weights.values[e]);
    }
  }

  template <class Take>
  void score(const Buffer<T>& panel, std::size_t vectors, Range rows, const Take& take) const {
    // Dense rows are read once for every few vectors, and should stay in the cache meanwhile.
    constexpr std::size_t kCachedBytes = 1 << 17, kFewestRows = 12;
    const std::size_t step = x_.dense
                                 ? std::clamp(kCachedBytes / sizeof(T) / x_.width / kFewestRows * kFewestRows,
                                              kFewestRows, kBlockRows)
                                 : kBlockRows;
    T scores[kPanelVectors * kBlockRows];
    for (std::size_t first = rows.first; first < rows.last; first += step) {
      const Range block{first, std::min(first + step, rows.last)};
      multiply_panel(x_, block, panel.data(), vectors, scores);
      for (std::size_t v = 0; v < vectors; ++v) take(v, block, scores + v * block.size());
    }
  }

  const RowMatrix& x_;
  Range rows_;
  std::span<const double> row_weights_;
  int threads_;
  Buffer<double> norms_;  // by row
  double largest_norm_ = 0;
  std::size_t longest_row_ = 0;
  std::vector<Buffer<T>> panels_;  // each is allocated by the thread that first fills it
};

}  // namespace

float keep_highest(std::vector<Hit>& hits, std::size_t limit) {
  std::vector<float> scores(hits.size());
  std::ranges::transform(hits, scores.begin(), &Hit::score);
  const auto last = scores.begin() + static_cast<std::ptrdiff_t>(limit - 1);
  std::nth_element(scores.begin(), last, scores.end(), std::greater());
  const float lowest = *last;
  auto ties = std::count(scores.begin(), last + 1, lowest);
  std::size_t kept = 0;
  for (const Hit hit : hits) {
    hits[kept] = hit;
    kept += hit.score == lowest ? ties-- > 0 : hit.score > lowest;
  }
  hits.resize(kept);
  return lowest;
}

std::unique_ptr<Screen> make_cpu_screen(const RowMatrix& x, Range rows, std::span<const double> row_weights,
                                        int threads) {
  if (x.precision == Precision::kSingle)
    return std::make_unique<CpuScreen<float>>(x, rows, row_weights, threads);
  return std::make_unique<CpuScreen<double>>(x, rows, row_weights, threads);
}

}  // namespace lgpu::descent
