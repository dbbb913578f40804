#include "kernel/smo.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "core/threads.h"
#include "kernel/slopes.h"
#include "kernel/working_set.h"

namespace lgpu::kernel {
namespace {

constexpr std::size_t kStepsPerRound = 100'000;  // at most
constexpr double kGapReduction = 0.2;            // that a round asks of its working set
constexpr double kMostGapReduction = 1e-4;       // that float32 can give, if the working set is all there is
constexpr double kFinalShare = 0.95;             // of the tolerance, so that rounding needs no further round
constexpr double kMostKept = 0.7;                // of the active variables, for shrinking to be worth it

// Variables that shrinking has set aside. Their f is that of the values that the problem had then.
struct Shelf {
  std::vector<Variable> variables;
  std::vector<Variable> others;  // those that stayed active
};

std::vector<std::uint32_t> rows_of(std::span<const Variable> variables) {
  std::vector<std::uint32_t> rows(variables.size());
  std::ranges::transform(variables, rows.begin(), &Variable::row);
  return rows;
}

std::vector<double> values_of(std::span<const Variable> variables) {
  std::vector<double> values(variables.size());
  std::ranges::transform(variables, values.begin(), &Variable::value);
  return values;
}

std::vector<double> moves_of(std::span<const Variable> variables, std::vector<double> since) {
  for (std::size_t j = 0; j < since.size(); ++j) since[j] = variables[j].value() - since[j];
  return since;
}

// Each round solves a working set of the worst violators, and then updates every f with one product. Only the
// variables that moved need their kernel rows (after Wen et al., 2018).
//
// Each rank nominates its share of the working set. One exchange brings all nominees and their rows to all
// ranks, which solve them alike and update their own f.
//
// The steps take one core, and all else takes all. So the product for a round's first steps can run beside
// its later ones.
class Smo {
 public:
  Smo(Dual& dual, Matrix& matrix, Communicator& ranks) : dual_(dual), matrix_(matrix), ranks_(ranks) {
    for (std::uint32_t i = 0; i < dual.variables.size(); ++i) dual.variables[i].place = i;
    active_ = dual.variables;
    const bool has_start = std::ranges::any_of(active_, [](const Variable& v) { return v.value() != 0; });
    if (ranks.any_of(has_start)) add_kernel_rows(active_, active_);
    aim_at_active(all_rows_);
  }

  Outcome run(FunctionRef<void(double)> progress) {
    if (all_rows_ == 0) return {};
    for (double first_gap = 0;;) {
      const std::vector<Variable> own = nominate();
      reach_.include(own, dual_.form);
      const std::size_t own_staying = count_staying();
      std::array tallies{own_staying, std::size_t{is_stuck_ || steps_ >= most_steps_}, digest_,
                         matrix_.work() - work_before_waiting_, price_of_shrinking(own_staying)};
      std::vector<Variable> chosen = pool_.fill(rows_of(own), own, tallies);
      const auto [staying, stalled, digests, waited, price] = tallies;
      check_agreement(digests);

      Extremes extremes;
      extremes.include(chosen, dual_.form);
      const double gap = extremes.gap();
      if (gap >= dual_.tolerance && stalled == 0) {
        first_gap = std::max({first_gap, gap, 2 * dual_.tolerance});
        progress(std::clamp(std::log(gap / first_gap) / std::log(dual_.tolerance / first_gap), 0.0, 1.0));
        const bool could_shrink = static_cast<double>(staying) < kMostKept * static_cast<double>(all_active_);
        if (!could_shrink) work_before_waiting_ = matrix_.work();
        if (could_shrink && waited >= price) shrink(staying);
        solve_round(chosen, extremes);
        reach_ = extremes;
      } else if (!shelves_.empty()) {
        restore();
        may_shrink_ &= stalled == 0;
        is_stuck_ = false;
      } else {
        return finish(extremes);
      }
    }
  }

 private:
  void check_agreement(std::size_t digests) const {
    if (digests == digest_ * ranks_.size()) return;
    throw Error(
        "the ranks have solved a working set differently. Give all the same options and the same build, on "
        "CPUs that all have AVX2 or all lack it");
  }

  void aim_at_active(std::size_t of_all_ranks) {
    all_active_ = of_all_ranks;
    matrix_.aim(rows_of(active_), all_active_);
    work_before_waiting_ = matrix_.work();
    slopes_.resize(active_.size());
    apply({});
    members_.clear();
    for (std::uint32_t i = 0; i < active_.size(); ++i) {
      if (active_[i].joined != 0) members_.push_back(i);
    }
  }

  // Adds any `changes` to the active variables' f. Their slopes can wait if more changes follow.
  void apply(std::span<const double> changes, bool notes_slopes = true) {
    constexpr std::size_t kStretch = 1024;
    const std::size_t tasks = divide_up(active_.size(), kStretch);
    parallel_for_brief(threads_for(tasks, 2, matrix_.threads()), tasks, [&](std::size_t task) {
      const std::size_t first = task * kStretch, last = std::min(first + kStretch, active_.size());
      for (std::size_t i = first; i < last && !changes.empty(); ++i) active_[i].f += changes[i];
      if (notes_slopes) slopes_.note(first, std::span(active_).subspan(first, last - first));
    });
  }

  // The few variables that shrinking leaves take many rounds, so if values are costly it is cheaper to
  // compute their whole matrix once.
  std::size_t working_set_size() const {
    constexpr std::size_t kMostWhole = 2048, kLeastCostForWhole = 256;
    if (!shelves_.empty() && !has_gpus_ && all_active_ <= kMostWhole &&
        matrix_.packed().dot_cost >= kLeastCostForWhole)
      return all_active_;
    return usual_working_set(all_active_, ranks_.size());
  }

  // Keeps the newest free members of the working set, and fills up with the worst violators of each list.
  void choose_members(std::size_t share) {
    std::vector<std::pair<std::uint32_t, std::uint32_t>> free;  // each one's age, and its place
    for (const std::uint32_t i : std::exchange(members_, {})) {
      const std::uint32_t age = round_ - std::exchange(active_[i].joined, 0);
      if (active_[i].is_free(0) || active_[i].is_free(1)) free.emplace_back(age, i);
    }
    if (free.size() > share / 2) {
      std::nth_element(free.begin(), free.begin() + share / 2, free.end());
      free.resize(share / 2);
    }
    const auto admit = [&](std::uint32_t i, std::uint32_t round) {
      if (active_[i].joined != 0 || members_.size() == share) return;
      active_[i].joined = round;
      members_.push_back(i);
    };
    for (const auto& [age, i] : free) admit(i, round_ - age);

    std::vector<std::vector<std::uint32_t>> lists(slopes_.lists());
    const std::size_t wanted = share >= active_.size() ? share : 2 * (share - free.size()) / lists.size();
    parallel_for_brief(
        threads_for(active_.size(), 2048, matrix_.threads()), lists.size(),
        [&](std::size_t list) { lists[list] = slopes_.worst(static_cast<int>(list), wanted); });
    for (std::size_t rank = 0; rank < share && members_.size() < share; ++rank) {
      for (const std::vector<std::uint32_t>& list : lists) {
        if (rank < list.size()) admit(list[rank], round_);
      }
    }
    std::sort(members_.begin(), members_.end());
  }

  // This rank's part of the next working set.
  std::vector<Variable> nominate() {
    ++round_;
    choose_members(share_of_working_set(working_set_size(), active_.size(), all_active_));
    std::vector<Variable> own(members_.size());
    std::ranges::transform(members_, own.begin(), [&](std::uint32_t i) { return active_[i]; });
    return own;
  }

  void solve_round(std::span<Variable> chosen, const Extremes& extremes) {
    const bool takes_all = chosen.size() == all_active_;
    const StepRules rules{dual_.form,
                          std::max(kFinalShare * dual_.tolerance,
                                   (takes_all ? kMostGapReduction : kGapReduction) * extremes.gap()),
                          std::min(most_steps_ - steps_, kStepsPerRound),
                          {extremes.level(0), extremes.level(1)}};
    WorkingSet set{pool_.packed(), pool_.rows(), chosen, rules, takes_all && !has_gpus_};
    const std::vector<double> start = values_of(chosen);
    std::vector<double> applied = start;  // the values that f is of

    const std::size_t early_steps =
        takes_all ? rules.most_steps : std::min(steps_before_product(), rules.most_steps);
    set.rules.most_steps = early_steps;
    std::size_t steps = take_steps_of(set);
    if (steps == early_steps && steps < rules.most_steps) {
      set.rules.most_steps = rules.most_steps - steps;
      applied = values_of(chosen);
      apply(matrix_.multiply_and_resume(pool_, moves_of(chosen, start), set, steps), /*notes_slopes=*/false);
    }

    const std::vector<double> moves = moves_of(chosen, start);
    last_round_ = {chosen.size(), steps, moves.size() - std::ranges::count(moves, 0.0)};
    steps_ += steps;
    is_stuck_ = steps == 0 || circles_in_rounding(chosen, extremes.gap());
    digest_ = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(moves.data()), moves.size() * sizeof(double)});

    const std::span<const Variable> solved = chosen.subspan(pool_.first_own(), members_.size());
    for (std::size_t j = 0; j < members_.size(); ++j) {
      Variable& variable = active_[members_[j]];
      std::ranges::copy(solved[j].alpha, variable.alpha);
      std::ranges::copy(solved[j].alpha, dual_.variables[variable.place].alpha);
      if (set.needs_exact_f) variable.f = solved[j].f;
    }
    set.needs_exact_f ? apply({}) : apply(matrix_.multiply(pool_, moves_of(chosen, applied)));
  }

  // Steps of a last digit can go round for ever. So a gap that is as small as those must keep falling.
  bool circles_in_rounding(std::span<const Variable> chosen, double gap) {
    constexpr double kNoise = 1e-14;         // of a slope, against its terms
    constexpr std::uint32_t kPatience = 20;  // rounds
    double size = 0;
    for (const Variable& variable : chosen) {
      const double alphas = variable.alpha[0] + variable.alpha[1];
      size = std::max(size, std::abs(variable.f) + alphas * matrix_.packed().largest_value);
    }
    if (gap > kNoise * size || gap < least_gap_) {
      least_gap_ = gap;
      round_of_least_gap_ = round_;
    }
    return round_ - round_of_least_gap_ > kPatience;
  }

  // GPUs need not round alike, or all keep working, so then one rank solves for all.
  std::size_t take_steps_of(const WorkingSet& set) {
    if (!has_gpus_ || ranks_.size() == 1) return matrix_.solve(set);
    std::size_t steps = ranks_.is_root() ? matrix_.solve(set) : 0;
    ranks_.broadcast(set.variables, 0, "solutions");
    ranks_.broadcast(std::span(&steps, 1), 0, "solutions");
    return steps;
  }

  // So many that their product lasts as long as the other steps, if this round is like the last. All, if that
  // would save less than it costs: a variable that moves in both parts is in both products.
  std::size_t steps_before_product() const {
    constexpr std::size_t kStepCost = 48;     // for each variable, in the units of Packed::dot_cost
    constexpr std::size_t kIdleSources = 32;  // what a second product wastes, in its last panel
    const auto [members, steps, moved] = last_round_;
    if (has_gpus_ || least_threads_ == 1 || steps == 0) return kStepsPerRound;
    const auto product_time = [&](std::size_t sources) {
      return product_cost(matrix_.packed(), all_active_ / ranks_.size(), sources) / least_threads_;
    };
    const auto step_time = static_cast<double>(kStepCost * members * steps);
    const double share = step_time / (step_time + product_time(moved));
    const auto early = static_cast<std::size_t>(share * static_cast<double>(steps)) + 1;
    const std::size_t twice = std::min({2 * early, moved, (2 * steps - moved) / 2});
    const double saved = (1 - share) * step_time * (1 - 1.0 / least_threads_);
    return saved > product_time(twice + kIdleSources) ? early : kStepsPerRound;
  }

  bool stays(std::size_t i) const { return slopes_.is_drawn(i, reach_) || active_[i].joined != 0; }

  std::size_t count_staying() const {
    if (!may_shrink_) return active_.size();
    std::size_t count = slopes_.count_drawn(reach_);
    for (const std::uint32_t i : members_) count += slopes_.is_drawn(i, reach_) ? 0 : 1;
    return count;
  }

  // Shrinking empties the cache, and rows that move again are computed anew for all variables, the shelf's
  // too. So it waits until going without it has cost about as much, in the units of Matrix::work().
  std::size_t price_of_shrinking(std::size_t staying) const {
    const std::size_t all_staying = staying * all_active_ / std::max<std::size_t>(active_.size(), 1);
    return std::min(matrix_.cached_rows(), all_staying) * active_.size();
  }

  void shrink(std::size_t staying) {
    Shelf& shelf = shelves_.emplace_back();
    for (std::size_t i = 0; i < active_.size(); ++i)
      (stays(i) ? shelf.others : shelf.variables).push_back(active_[i]);
    active_ = shelf.others;
    aim_at_active(staying);
  }

  void add_kernel_rows(std::span<Variable> targets, std::span<const Variable> sources) {
    const std::vector<double> sums = sum_kernel_rows(rows_of(targets), sources, matrix_, ranks_);
    for (std::size_t i = 0; i < targets.size(); ++i) targets[i].f += sums[i];
  }

  void restore() {
    for (Shelf& shelf : shelves_) {
      for (Variable& other : shelf.others) {  // its value becomes its move since
        other.alpha[1] = other.value();
        other.alpha[0] = dual_.variables[other.place].value();
      }
      add_kernel_rows(shelf.variables, shelf.others);
      active_.insert(active_.end(), shelf.variables.begin(), shelf.variables.end());
    }
    shelves_.clear();
    reach_ = Extremes::widest();
    aim_at_active(all_rows_);
  }

  Outcome finish(const Extremes& extremes) {
    std::array<double, 9> sums{};
    auto& [objective, alpha_sum, cost_sum, support_vectors, at_bound, free0, free1, slopes0, slopes1] = sums;
    for (const Variable& variable : active_) {
      const double less_target = std::exchange(dual_.variables[variable.place].f, variable.f);
      const double alphas = variable.alpha[0] + variable.alpha[1];
      const double cost = std::max(variable.cost[0], variable.cost[1]);
      objective += variable.value() * (variable.f + less_target) / 2 + dual_.form.epsilon * alphas;
      alpha_sum += alphas;
      cost_sum += cost;
      support_vectors += variable.value() != 0 ? 1 : 0;
      at_bound += variable.value() != 0 && std::abs(variable.value()) >= cost ? 1 : 0;
      for (int side = 0; side < 2; ++side) {
        if (!variable.is_free(side)) continue;
        const bool is_second = dual_.form.groups == 2 && side == 1;
        ++(is_second ? free1 : free0);
        (is_second ? slopes1 : slopes0) += variable.slope_of(dual_.form, side);
      }
    }
    ranks_.sum(std::span<double>(sums), "solutions");
    // Without a free variable, any level between the extremes is right.
    const double first = free0 > 0 ? slopes0 / free0 : extremes.level(0);
    const double second = dual_.form.groups == 1 ? first : free1 > 0 ? slopes1 / free1 : extremes.level(1);
    return {objective,
            (first + second) / 2,
            (first - second) / 2,
            alpha_sum,
            cost_sum,
            static_cast<double>(steps_),
            support_vectors,
            at_bound,
            std::max(extremes.gap(), 0.0)};
  }

  Dual& dual_;  // whose alphas are always the present ones
  Matrix& matrix_;
  Communicator& ranks_;
  const std::size_t all_rows_ = ranks_.sum_of(dual_.variables.size());
  const std::size_t most_steps_ =
      dual_.most_steps.value_or(std::max<std::size_t>(20'000'000, 200 * all_rows_));
  const bool has_gpus_ = ranks_.any_of(matrix_.uses_gpu());
  const unsigned least_threads_ = ranks_.least_of<unsigned>(matrix_.threads());

  std::vector<Variable> active_;
  std::size_t all_active_ = 0;  // on all ranks
  std::vector<std::uint32_t>
      members_;  // the places in active_ of this rank's part of the working set, in order
  Slopes slopes_{dual_.form};
  Pool pool_{matrix_.packed(), ranks_};
  struct {
    std::size_t members, steps, moved;
  } last_round_{};

  bool may_shrink_ = dual_.shrinks;
  // What shrinking goes by: the last round's extremes, widened by this rank's present ones. So the count of
  // those that stay can travel with the nominees.
  Extremes reach_ = Extremes::widest();
  std::vector<Shelf> shelves_;
  std::size_t work_before_waiting_ = 0;

  std::size_t steps_ = 0;
  bool is_stuck_ = false;
  double least_gap_ = HUGE_VAL;  // since it has been within rounding
  std::uint32_t round_of_least_gap_ = 0;
  std::size_t digest_ = 0;  // of the last round's moves, on which all ranks must agree
  std::uint32_t round_ = 0;
};

}  // namespace

Outcome solve(Dual& dual, Matrix& matrix, Communicator& ranks, FunctionRef<void(double)> progress) {
  return Smo(dual, matrix, ranks).run(progress);
}

// The sources are pooled a few at a time.
std::vector<double> sum_kernel_rows(std::span<const std::uint32_t> targets, std::span<const Variable> sources,
                                    Matrix& matrix, Communicator& ranks) {
  const std::size_t share = divide_up(kMostWorkingSet, ranks.size());
  std::vector<double> sums(targets.size());
  Pool pool(matrix.packed(), ranks);
  matrix.aim(targets, 0);
  auto next = sources.begin();
  for (std::size_t left = 1; left > 0;) {
    std::vector<std::uint32_t> rows;
    std::vector<double> values;
    for (; next != sources.end() && rows.size() < share; ++next) {
      if (next->value() == 0) continue;
      rows.push_back(next->row);
      values.push_back(next->value());
    }
    left = sources.end() - next;
    const std::span<const double> parts = matrix.multiply(pool, pool.fill(rows, values, {&left, 1}));
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += parts[i];
  }
  return sums;
}

}  // namespace lgpu::kernel
