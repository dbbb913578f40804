// Coordinate descent on the dual (Hsieh et al., 2008; for Crammer and Singer's loss, Keerthi et al., 2008).

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "solvers/descent/class_moves.h"
#include "solvers/descent/dual_losses.h"
#include "solvers/descent/dual_state.h"
#include "solvers/descent/kink_proof.h"
#include "solvers/descent/loops.h"
#include "solvers/descent/proximal_block.h"

namespace lgpu::descent {
namespace {

// A pass visits the active rows in a new random order, and sets aside those that have settled at a bound. It
// also estimates the gap, from scores that change as it goes. A review measures the gap over all rows, in
// parallel, and chooses the active ones afresh.
template <class RowLoss>
class Descent {
 public:
  explicit Descent(DualState& state)
      : state_(state),
        x_(state.x),
        examples_(state.task.examples),
        loss_(state.task),
        shuffler_(state.task.seed),
        asleep_(RowLoss::kCoupled ? state.duals.size() : 0),
        matters_(x_.rows),
        last_moves_(x_.rows),
        scores_(loss_.outputs()),
        next_(loss_.outputs()) {
    if (state.task.block != nullptr) block_.emplace(state);
    if (ClassMoves::pays(state)) moves_.emplace(state, block_ ? &*block_ : nullptr);
  }

  Termination run(double patience) {
    constexpr double kFallBetweenReviews = 0.05;
    constexpr double kWorkBetweenReviews = 8;
    constexpr int kPlainPasses = 6;
    constexpr double kBoldness = 1.3;
    constexpr int kPassesBetweenReviews = 200;
    // However few rows are active. The next method gets half of a limit that is not tiny.
    const int most_passes = std::clamp(state_.task.most_iterations / 2, 50, 10'000);
    if (const auto termination = start()) return *termination;
    const auto rows = static_cast<double>(active_.size());
    double work_at_review = 0;
    double optimism = 1;  // the last measured gap over its estimate
    double review_below = kFallBetweenReviews * state_.objective;
    while (true) {
      const double estimate = pass();
      // Steps that overshoot a little cost a pass on easy problems, and save a tenth of them on the others.
      if (++state_.iterations == kPlainPasses) caution_ = 1 / kBoldness;
      if (estimate * optimism > review_below && work_ < work_at_review + kWorkBetweenReviews * rows &&
          state_.iterations < std::min(most_passes, state_.task.most_iterations) &&
          state_.iterations % kPassesBetweenReviews != 0) {
        continue;
      }
      const Gap found = review();
      const auto termination = state_.record(found.objective, found.objective - found.total);
      if (termination) return *termination;
      work_at_review = work_ += kReviewWork * rows;
      if (work_ > patience * rows || state_.iterations >= most_passes) return Termination::kCrawling;
      const double gap = found.of_rows;
      optimism = gap < estimate ? gap / estimate : 1;
      review_below = std::max(kFallBetweenReviews * gap, 0.7 * state_.test.allowed_gap(state_.test.bound()));
    }
  }

 private:
  static constexpr double kReviewWork = 0.4;

  // At w = 0.
  std::optional<Termination> start() {
    const std::vector<double> zeros(loss_.outputs());
    double objective = 0;
    active_.reserve(x_.rows);
    for (std::size_t row = 0; row < x_.rows; ++row) {
      if (examples_[row].cost == 0) continue;
      if (!std::isfinite(x_.squares(row) * examples_[row].cost)) return Termination::kNotFinite;
      active_.push_back(static_cast<std::uint32_t>(row));
      objective += loss_.loss(examples_[row], zeros.data());
    }
    return state_.record(objective, 0);
  }

  double* duals(std::size_t row) { return &state_.duals[row * loss_.outputs()]; }
  std::uint8_t* asleep(std::size_t row) {
    return RowLoss::kCoupled ? &asleep_[row * loss_.outputs()] : nullptr;
  }

  void fetch_ahead(std::span<const std::uint32_t> next) {
    constexpr std::size_t kAhead = 8;
    constexpr std::size_t kCachedEntries = 1 << 15;
    if (x_.entries + state_.duals.size() + state_.weights.size() <= kCachedEntries) return;
    x_.expect(next, state_.weights.data(), state_.layout.step);
    if (next.size() <= kAhead) return;
    __builtin_prefetch(&examples_[next[kAhead]]);
    __builtin_prefetch(duals(next[kAhead]));
    if constexpr (RowLoss::kCoupled) {
      __builtin_prefetch(duals(next[kAhead]) + loss_.outputs() - 1);
      __builtin_prefetch(asleep(next[kAhead]));
    }
  }

  // Many rows are shuffled in runs of neighbours, and a few runs at a time take turns. That mixes them about
  // as well, and each page and cache line of the rows' facts is fetched only once.
  void draw_order() {
    constexpr std::size_t kManyRows = 1 << 14;
    constexpr std::size_t kRunLength = 16;
    constexpr std::size_t kRunsAtOnce = 32;
    const std::size_t length = active_.size() >= kManyRows ? kRunLength : 1;
    std::vector<std::uint32_t> runs(divide_up(active_.size(), length));
    std::iota(runs.begin(), runs.end(), 0);
    shuffler_.shuffle(std::span(runs));
    order_.clear();
    for (std::size_t first = 0; first < runs.size(); first += kRunsAtOnce) {
      const std::span current = std::span(runs).subspan(first, std::min(kRunsAtOnce, runs.size() - first));
      for (std::size_t turn = 0; turn < length; ++turn) {
        for (const std::size_t run : current) {
          if (const std::size_t at = run * length + turn; at < active_.size()) order_.push_back(active_[at]);
        }
      }
    }
  }

  struct Visit {
    bool matters = false;
    double gap = 0;
    double squared_move = 0;  // of the row's scores
    int moves = 0;
  };

  // Takes the row's step in its dual variables, and calls move(output, change), which must bring the weights
  // into line. `scores` and `next` are scratch.
  template <class Move>
  Visit step(std::uint32_t row, double* scores, double* next, const Move& move) {
    constexpr double kLeastCurvature = 1e-9;  // times the cost: keeps the steps of empty rows finite
    const Example& example = examples_[row];
    double* b = duals(row);
    for (std::size_t c = 0; c < loss_.outputs(); ++c) {
      scores[c] = RowLoss::kCoupled && asleep(row)[c] ? kAsleep : state_.score(row, state_.weights.data(), c);
    }
    if (!loss_.matters(example, scores, b, margin_, asleep(row))) return {};
    Visit found{.matters = true, .gap = loss_.gap(example, scores, b)};
    double q = (block_ ? block_->squares(row) : x_.squares(row)) * caution_;
    if (q * example.cost < kLeastCurvature) [[unlikely]]
      q = kLeastCurvature / example.cost;
    loss_.step(example, scores, b, q, next);
    for (std::size_t c = 0; c < loss_.outputs(); ++c) {
      const double change = next[c] - b[c];
      if (change == 0) continue;
      move(c, change);
      b[c] = next[c];
      found.squared_move += change * q * change * q;
      ++found.moves;
    }
    return found;
  }

  // Calls hear(i, the visit to rows[i]), in order.
  template <class Hear>
  void visit_all(std::span<const std::uint32_t> rows, const Hear& hear) {
    constexpr std::size_t kRowsPerReport = 1 << 12;
    for (std::size_t i = 0; i < rows.size();) {
      state_.on_progress();
      if (const std::size_t size = moves_ ? std::min(moves_->next_size(), rows.size() - i) : 0; size > 1) {
        for (const Visit& found : visit_batch(rows.subspan(i, size))) hear(i++, found);
        continue;
      }
      const std::size_t end = std::min(i + (moves_ ? ClassMoves::kRowsAlone : kRowsPerReport), rows.size());
      for (; i < end; ++i) {
        fetch_ahead(rows.subspan(i));
        hear(i, step(rows[i], scores_.data(), next_.data(), [&](std::size_t c, double change) {
               block_ ? block_->add_row(rows[i], change, c)
                      : state_.add_row(rows[i], change, state_.weights.data(), c);
             }));
      }
    }
  }

  // For Crammer and Singer's loss, whose dual term is linear.
  std::vector<Visit> visit_batch(std::span<const std::uint32_t> rows) {
    constexpr std::size_t kLeastRows = 2;
    std::vector<Visit> found(rows.size());
    const auto step_some = [&](Range own) {
      std::vector<double> next(loss_.outputs());
      double fall = 0;
      for (std::size_t i = own.first; i < own.last; ++i) {
        fetch_ahead(rows.subspan(i, own.last - i));
        double *const scores = moves_->scores(i), *const changes = moves_->changes(i);
        std::fill_n(changes, loss_.outputs(), 0);
        found[i] = step(rows[i], scores, next.data(), [&](std::size_t c, double change) {
          changes[c] = change;
          fall -= change * scores[c];
        });
        fall += loss_.dual_term(examples_[rows[i]], changes);
      }
      return fall;
    };
    moves_->apply(rows, parallel_sum(state_.task.threads, rows.size(), step_some, kLeastRows));
    return found;
  }

  // Returns the estimate of the gap.
  double pass() {
    constexpr double kRestless = 10;  // times the usual squared move
    double gap = 0, squared_moves = 0, moves = 0;
    draw_order();
    work_ += static_cast<double>(order_.size() + 1);
    visit_all(order_, [&](std::size_t i, const Visit& found) {
      matters_[order_[i]] = found.matters;
      last_moves_[i] = static_cast<float>(found.squared_move);
      gap += found.gap;
      squared_moves += found.squared_move;
      moves += found.moves;
    });
    std::erase_if(active_, [&](std::uint32_t row) { return !matters_[row]; });
    // Other rows shake a row's score by about as much as its own step moves it.
    const double usual = squared_moves / std::max(moves, 1.0);
    margin_ = std::sqrt(usual);
    calm_restless_rows(kRestless * usual, usual);
    if (block_) block_->move_centre();
    return gap;
  }

  // Nearly equal rows with different targets undo each other's steps, for as long as their dual variables
  // take to grow large. A pass for each of those steps would be wasted on all other rows.
  void calm_restless_rows(double restless, double calm) {
    std::vector<std::uint32_t> rows;
    for (std::size_t i = 0; i < order_.size(); ++i) {
      if (last_moves_[i] > restless) rows.push_back(order_[i]);
    }
    for (std::size_t visits = 0; !rows.empty() && visits < active_.size();) {
      visits += rows.size();
      work_ += static_cast<double>(rows.size());
      double squared_moves = 0;
      shuffler_.shuffle(std::span(rows));
      visit_all(rows, [&](std::size_t, const Visit& found) { squared_moves += found.squared_move; });
      if (squared_moves <= calm * static_cast<double>(rows.size())) return;
    }
  }

  Gap review() {
    const double* weights = state_.weights.data();
    const auto add_up = [&](Range range) {
      state_.on_progress();
      RowSums found;
      std::vector<double> scores(loss_.outputs());
      for (std::size_t row = range.first; row < range.last; ++row) {
        const Example& example = examples_[row];
        if (example.cost == 0) continue;
        for (std::size_t c = 0; c < scores.size(); ++c) scores[c] = state_.score(row, weights, c);
        found.loss += loss_.loss(example, scores.data());
        found.dual_term += loss_.dual_term(example, duals(row));
        matters_[row] = loss_.matters(example, scores.data(), duals(row), margin_, asleep(row));
      }
      return found;
    };
    const RowSums sums =
        sum_over(x_.rows, state_.task.threads, add_up, divide_up(kSumPiece, loss_.outputs()));
    active_.clear();
    for (std::size_t row = 0; row < x_.rows; ++row) {
      if (matters_[row]) active_.push_back(static_cast<std::uint32_t>(row));
    }
    if (block_) {
      Buffer<double> gradient(state_.weights.size());
      return measure_gap(state_, sums, gradient);
    }
    const double squares = squared_norm(state_.weights, state_.task.threads),
                 gap = sums.loss - sums.dual_term + squares;
    return {sums.loss + squares / 2, gap, gap};
  }

  DualState& state_;
  const RowMatrix& x_;
  std::span<const Example> examples_;
  const RowLoss loss_;
  Shuffler shuffler_;
  std::vector<std::uint32_t> active_;  // ascending
  std::vector<std::uint32_t> order_;
  Buffer<std::uint8_t> asleep_;
  Buffer<bool> matters_;
  Buffer<float> last_moves_;  // squared, as in order_
  std::vector<double> scores_, next_;
  double work_ = 0;     // in visits to rows
  double caution_ = 1;  // the exact step over the one taken
  double margin_ = kInfinity;
  std::optional<ProximalBlock> block_;
  std::optional<ClassMoves> moves_;
};

}  // namespace

Termination descend(DualState& state, double patience) {
  switch (state.task.loss) {
    case LossKind::kLogistic:
      return Descent<LogisticDual>(state).run(patience);
    case LossKind::kCrammerSinger:
      return Descent<CrammerSingerDual>(state).run(patience);
    case LossKind::kSquaredHinge:
    case LossKind::kSquaredInsensitive:
    case LossKind::kHinge:
    case LossKind::kInsensitive:
    case LossKind::kOneClass:  // these two have methods of their own
    case LossKind::kSoftmax:
      break;
  }
  return Descent<IntervalDual>(state).run(patience);
}

}  // namespace lgpu::descent
