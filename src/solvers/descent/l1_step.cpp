// Sweeps of coordinate descent find which weights are not 0, but crawl where columns are correlated. Jumps
// (l1_face.h) do the rest.

#include "solvers/descent/l1_step.h"

#include <algorithm>
#include <utility>

#include "solvers/descent/l1_face.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

// Coordinate descent on a list of the coordinates, from which those that will stay at 0 drop out.
//
// Every move shifts the scores' mean, and only the next visit to the bias would put that right. So the
// longest column, the pivot, follows each move to its own best weight. That is as if all others were centred.
class Sweeper {
 public:
  explicit Sweeper(StepProblem& problem) : problem_(problem), model_(problem.model) {}

  void choose_pivot() {
    const std::span<Coordinate> all = problem_.coordinates;
    if (all.empty() || model_.gram().entries != nullptr) return;
    const std::size_t place = sum_by_index(all.size(), problem_.threads, [&](std::size_t i) {
                                return Largest<std::pair<std::uint32_t, std::size_t>>{{all[i].entries, i}};
                              }).value.second;
    Coordinate& longest = all[place];
    if (2 * std::size_t{longest.entries} < problem_.rows || !(longest.curvature > 0)) return;
    pivot_ = &longest;
    if (model_.knows_overlaps(longest.column)) return;
    Buffer<std::uint32_t> columns(all.size());
    Buffer<double> unit(all.size()), overlaps(all.size());
    for_each_index(all.size(), problem_.threads, [&](std::size_t i) { columns[i] = all[i].column; });
    unit[place] = 1;
    model_.multiply(columns, unit, overlaps);
    for_each_index(all.size(), problem_.threads, [&](std::size_t i) { all[i].overlap = overlaps[i]; });
  }

  void list_all() {
    active_.clear();
    in_batches_ = problem_.batches != nullptr && problem_.batches->deal(problem_.coordinates, pivot_);
    if (in_batches_) return;
    active_.reserve(problem_.coordinates.size());
    for (Coordinate& at : problem_.coordinates) {
      if (&at != pivot_) active_.push_back(&at);
    }
  }

  void shuffle_all() { problem_.shuffler.shuffle(std::span(active_)); }

  // Returns the sums of the violations that it met.
  VisitSums sweep() {
    // Moves that overshoot cost a little on easy problems, and halve the sweeps of the others.
    constexpr int kPlainSweeps = 2;
    constexpr double kBoldness = 1.5;
    const bool is_late = ++sweeps_ > kPlainSweeps;
    found_ = {};
    if (pivot_ != nullptr) {
      visit(*pivot_, 1);
      following_ = weight_of(*pivot_) != 0 ? 1 / pivot_->damped_curvature() : 0;
    }
    // Short columns that share their few rows are the slowest to settle, and the cheapest to visit.
    const int short_sweeps = is_late ? 2 : 0;
    if (in_batches_) {
      sweep_in_batches(short_sweeps, is_late ? kBoldness : 1);
    } else {
      sweep_in_turn(short_sweeps, is_late ? kBoldness : 1);
    }
    if (shift_ != 0) move(*pivot_, weight_of(*pivot_) + std::exchange(shift_, 0));
    following_ = 0;
    return found_;
  }

 private:
  double weight_of(const Coordinate& at) const { return problem_.weights[at.column] + at.step; }

  void move(Coordinate& at, double next) {
    model_.move(at.column, next - weight_of(at));
    at.step = next - problem_.weights[at.column];
  }

  // Short columns come first, in the order of their lengths, which makes their loops predictable. The long
  // ones are the correlated ones, and need a new order each time. Coming last, they end with small
  // violations.
  void sweep_in_turn(int short_sweeps, double boldness) {
    constexpr std::size_t kColumnsPerReport = 1 << 8;
    const auto is_long = [](const Coordinate* at) { return at->entries > kShortColumn; };
    const auto first_long = std::find_if(active_.begin(), active_.end(), is_long);
    problem_.shuffler.shuffle(std::span(first_long, active_.end()));
    const std::span<Coordinate* const> short_ones(active_.begin(), first_long);
    const VisitSums before = found_;
    for (int sweep = 0; sweep < short_sweeps; ++sweep) {
      problem_.on_progress();
      for (std::size_t i = 0; i < short_ones.size(); ++i) {
        model_.expect(short_ones.subspan(i));
        visit(*short_ones[i], boldness);
      }
    }
    found_ = before;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < active_.size(); ++i) {
      if (i % kColumnsPerReport == 0) problem_.on_progress();
      model_.expect(std::span(active_).subspan(i));
      if (visit(*active_[i], boldness)) active_[kept++] = active_[i];
    }
    active_.resize(kept);
  }

  // The pivot follows each batch as a whole.
  void sweep_in_batches(int short_sweeps, double boldness) {
    const auto visit_one = [&](Coordinate& at, double product, VisitSums& sums) {
      const double gradient = gradient_of(at, product), weight = weight_of(at);
      if (is_settled(at, gradient)) return false;
      const double next = best_weight(at, gradient, boldness);
      if (next == weight) return true;
      count_violation(at, gradient, sums);
      sums.fall -= gradient * (next - weight) + at.penalty() * (std::abs(next) - std::abs(weight));
      at.step = next - problem_.weights[at.column];
      return true;
    };
    const auto judge = [&](const VisitSums& batch) {
      problem_.on_progress();
      if (following_ != 0 && !can_shift(shift_ - following_ * batch.overlap)) following_ = 0;
      const double share =
          share_to_keep(batch.fall, batch.curvature - following_ * batch.overlap * batch.overlap);
      shift_ -= share * following_ * batch.overlap;
      return share;
    };
    const auto visit_short = [&](Coordinate& at, double product, VisitSums& sums) {
      return visit_one(at, product, sums), true;
    };
    for (int sweep = 0; sweep < short_sweeps; ++sweep) problem_.batches->sweep_short(visit_short, judge);
    found_ += problem_.batches->sweep(visit_one, judge);
  }

  // Returns false if the weight will stay at 0.
  bool visit(Coordinate& at, double boldness) {
    const double gradient = gradient_of(at, model_.product(at.column)), weight = weight_of(at);
    if (is_settled(at, gradient)) return false;
    double next = best_weight(at, gradient, boldness);
    if (next == weight) return true;
    if (following_ != 0) {
      if (const double shift = shift_ - at.overlap * following_ * (next - weight); can_shift(shift)) {
        shift_ = shift;
      } else {
        following_ = 0;
        next = best_weight(at, gradient, boldness);
      }
    }
    count_violation(at, gradient, found_);
    move(at, next);
    return true;
  }

  double gradient_of(const Coordinate& at, double product) const {
    return at.gradient + product + at.damping * at.step + at.overlap * shift_;
  }

  bool is_settled(const Coordinate& at, double gradient) const {
    constexpr double kSettled = 0.8;  // of the penalty
    return weight_of(at) == 0 && at.place == 0 && std::abs(gradient) < kSettled * at.penalty();
  }

  double best_weight(const Coordinate& at, double gradient, double boldness) const {
    constexpr double kLeastLeft = 0.01;  // of a curvature, once the pivot's part is taken off
    const double own = at.damped_curvature();
    const double curvature =
        std::max(own - at.overlap * at.overlap * following_, kLeastLeft * own) / boldness;
    return soft_threshold(weight_of(at) * curvature - gradient, at.penalty()) / curvature;
  }

  // The pivot cannot follow across 0, where its penalty bends.
  bool can_shift(double shift) const {
    return pivot_->is_free || (weight_of(*pivot_) + shift) * weight_of(*pivot_) > 0;
  }

  void count_violation(const Coordinate& at, double gradient, VisitSums& sums) const {
    const double size = violation(weight_of(at), gradient, at.penalty());
    sums.violation += size;
    sums.light_violation += at.place == 0 ? size : 0;
  }

  StepProblem& problem_;
  StepProducts& model_;
  std::vector<Coordinate*> active_;
  Coordinate* pivot_ = nullptr;
  double following_ = 0;  // one over the pivot's curvature, while it follows
  double shift_ = 0;      // of its weight, which the model has not yet heard of
  VisitSums found_;
  bool in_batches_ = false;
  int sweeps_ = 0;
};

}  // namespace

void admit_few_columns(Coordinates& coordinates, std::span<const double> weights, std::size_t least_newcomers,
                       int threads) {
  const auto is_new = [&](const Coordinate& at) {
    return weights[at.column] == 0 && at.place == 0 && !at.is_free;
  };
  const auto gain = [](const Coordinate& at) {
    const double excess = soft_threshold(at.gradient, 1);
    return excess == 0 ? 0 : excess * excess / (at.curvature + at.damping);
  };
  const std::size_t newcomers = sum_by_index(
      coordinates.size(), threads, [&](std::size_t i) -> std::size_t { return is_new(coordinates[i]); });
  const std::size_t most = std::max(least_newcomers, (coordinates.size() - newcomers) / 2);
  if (newcomers <= most) return;
  // Ties go to the first. One thread ranks them, so with many it takes a sample.
  constexpr std::size_t kLeastSampled = 1 << 10;  // of those that are admitted
  using Rank = std::pair<double, std::size_t>;
  const auto rank = [&](std::size_t i) { return Rank(-gain(coordinates[i]), i); };
  const auto stride = static_cast<std::size_t>(threads_for(most, kLeastSampled, threads));
  std::vector<Rank> ranks;
  select_indices(
      divide_up(coordinates.size(), stride), threads,
      [&](std::size_t i) { return is_new(coordinates[i * stride]); },
      [&](std::size_t count) { ranks.resize(count); },
      [&](std::size_t place, std::size_t i) { ranks[place] = rank(i * stride); });
  if (ranks.empty()) return;
  const auto last = ranks.begin() + static_cast<std::ptrdiff_t>((most * ranks.size() - 1) / newcomers);
  std::nth_element(ranks.begin(), last, ranks.end());
  Coordinates admitted;
  select_indices(
      coordinates.size(), threads,
      [&](std::size_t i) { return !is_new(coordinates[i]) || !(*last < rank(i)); },
      [&](std::size_t count) { admitted.resize(count); },
      [&](std::size_t place, std::size_t i) { admitted[place] = coordinates[i]; });
  coordinates = std::move(admitted);
}

double sweep_once(StepProblem& problem) {
  Sweeper sweeper(problem);
  sweeper.list_all();
  sweeper.shuffle_all();
  return sweeper.sweep().violation;
}

// Sweeps hardly move heavy columns, or tell how far they are from their minimum. So with those there is
// always a jump, as there is where it costs little.
void find_step(StepProblem& problem, double violation_goal, std::size_t most_sweeps) {
  constexpr double kSlow = 0.7;  // of the violation of the sweep before
  const bool must_jump = problem.block.has_heavy_columns() || problem.model.gram().entries != nullptr;
  const std::size_t sweeps_per_jump = must_jump ? 4 : 16;
  Sweeper sweeper(problem);
  sweeper.choose_pivot();
  double left = 0;
  std::size_t work = 0;
  for (bool jumped = false; work < most_sweeps; jumped = true) {
    sweeper.list_all();
    for (std::size_t sweeps = 1; work < most_sweeps; ++sweeps) {
      const double before = std::exchange(left, sweeper.sweep().light_violation);
      ++work;
      if (left <= violation_goal || (sweeps >= sweeps_per_jump && left > kSlow * before)) break;
    }
    if (left <= violation_goal && (jumped || !must_jump)) break;
    work += jump_on_face(problem, violation_goal / 2, most_sweeps);
  }
}

}  // namespace lgpu::descent
