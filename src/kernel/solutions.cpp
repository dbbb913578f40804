#include "kernel/solutions.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <set>
#include <thread>

namespace lgpu::kernel {
namespace {

constexpr std::size_t kCalibrationFolds = 5;

class ProblemSolver {
 public:
  ProblemSolver(TrainingData& data, const Problems& problems) : data_(data), problems_(problems) {}

  Solutions run() {
    Communicator& ranks = resources_.ranks;
    if (pairs_.empty()) resources_.observer.warn("training data in only one class");
    if (holds_out()) draw_calibration_folds();
    // All ranks must choose alike. A class against all others needs every row.
    const std::size_t workers = ranks.sum_of<std::size_t>(resources_.threads);
    const bool are_many = pairs_.size() >= 4 * workers && !(problems_.one_vs_all && ranks.size() > 1);
    Matrix matrix(data_.packed, resources_, values_for_gpu(are_many) / ranks.size());
    resources_.observer.runs_on(matrix.describe_device());
    if (ranks.any_of(matrix.uses_gpu()) || !are_many) {
      solve_in_turn(matrix);
    } else {
      if (ranks.size() > 1) {
        deal_out_pairs();
      } else {
        solve_side_by_side({0, pairs_.size()}, data_.packed, [](std::uint32_t row) { return row; });
      }
      for (std::size_t number = 0; number < pairs_.size(); ++number) report(number);
    }
    ranks.sum(std::span<double>(found_.values), "solutions");
    if (options_.probabilities) ranks.sum(std::span<double>(found_.decisions), "solutions");

    const bool used_gpu = matrix.uses_gpu();
    resources_.observer.used({.device = used_gpu ? "gpu" : "cpu", .gpus = used_gpu ? 1 : 0});
    return std::move(found_);
  }

 private:
  // A row's place in some Packed, or kElsewhere if another rank has it.
  using PlaceOfRow = FunctionRef<std::uint32_t(std::uint32_t)>;
  static constexpr std::uint32_t kElsewhere = std::numeric_limits<std::uint32_t>::max();

  // Where a problem is solved.
  struct Site {
    Matrix& matrix;
    Communicator& ranks;
    PlaceOfRow place_of;
  };

  // Whether probabilities rest on the decision values of held-out rows.
  bool holds_out() const { return options_.probabilities && options_.type != Type::kOneClass; }

  // About a fifth of the rows become support vectors. A GPU solves one working set at a time, where the host
  // solves many small problems side by side.
  double values_for_gpu(bool are_many) const {
    constexpr double kMostRowsOfSmall = 4096;
    double rows = 0;
    for (const Group& group : groups_) rows += static_cast<double>(group.rows.size());
    if (are_many && (problems_.one_vs_all ? rows : 2 * rows / groups_.size()) <= kMostRowsOfSmall) return 0;
    return rows * rows / 5 * (problems_.one_vs_all ? groups_.size() : 1) *
           (holds_out() ? kCalibrationFolds : 1);
  }

  // Before any problem is solved, so that the folds do not depend on who solves which.
  void draw_calibration_folds() {
    folds_.resize(problems_.all_homes());
    for (const ClassPair& problem : pairs_) {
      const std::vector<std::size_t> homes = problems_.homes_of(problem);
      const std::vector<std::uint32_t> drawn = data_.drawer.draw(homes.size(), kCalibrationFolds);
      for (std::size_t i = 0; i < homes.size(); ++i) folds_[homes[i]] = static_cast<std::uint8_t>(drawn[i]);
    }
    resources_.ranks.broadcast(std::span(folds_), 0, kSetup);
  }

  // Keeps only the variables of the site's rows.
  Dual formulate_at(const Site& site, std::span<const Example> examples) const {
    Dual dual = formulate(examples, options_);
    for (Variable& variable : dual.variables) variable.row = site.place_of(variable.row);
    std::erase_if(dual.variables, [](const Variable& variable) { return variable.row == kElsewhere; });
    return dual;
  }

  void solve_one(std::size_t number, const Site& site, FunctionRef<void(double)> progress) {
    const std::vector<Example> examples = problems_.examples_of(pairs_[number]);
    const std::vector<std::size_t> homes = problems_.homes_of(pairs_[number]);
    const std::size_t folds = holds_out() ? kCalibrationFolds : 0;
    std::size_t done = 0;
    const auto progress_of_part = [&](double share) {
      progress((static_cast<double>(done) + share) / static_cast<double>(folds + 1));
    };
    for (; done < folds; ++done) decide_fold(done, examples, homes, site, progress_of_part);

    Dual dual = formulate_at(site, examples);
    Outcome& outcome = found_.outcomes[number] = solve(dual, site.matrix, site.ranks, progress_of_part);
    const double scale = model_scale(outcome, options_);
    auto variable = dual.variables.begin();
    for (std::size_t i = 0; i < examples.size(); ++i) {
      if (site.place_of(examples[i].row) == kElsewhere) continue;
      found_.values[homes[i]] = scale * variable->value();
      if (options_.probabilities && !holds_out()) found_.decisions[homes[i]] = variable->f - outcome.rho;
      ++variable;
    }
    outcome.objective *= scale * scale;
    outcome.rho *= scale;
  }

  // Trains without one fold, and notes the decision values of its rows.
  void decide_fold(std::size_t fold, std::span<const Example> examples, std::span<const std::size_t> homes,
                   const Site& site, FunctionRef<void(double)> progress) {
    std::vector<Example> kept;
    std::vector<std::uint32_t> held_rows;
    std::vector<std::size_t> held_homes;
    for (std::size_t i = 0; i < examples.size(); ++i) {
      if (folds_[homes[i]] != fold) {
        kept.push_back(examples[i]);
      } else if (const std::uint32_t place = site.place_of(examples[i].row); place != kElsewhere) {
        held_rows.push_back(place);
        held_homes.push_back(homes[i]);
      }
    }
    if (kept.size() == examples.size() || kept.empty()) return;
    const double first = kept[0].target;
    if (has_classes(options_.type) && std::ranges::count(kept, first, &Example::target) == std::ssize(kept)) {
      for (const std::size_t at : held_homes) found_.decisions[at] = first;
      return;
    }
    Dual dual = formulate_at(site, kept);
    const Outcome outcome = solve(dual, site.matrix, site.ranks, progress);
    const std::vector<double> sums = sum_kernel_rows(held_rows, dual.variables, site.matrix, site.ranks);
    for (std::size_t i = 0; i < sums.size(); ++i)
      found_.decisions[held_homes[i]] = model_scale(outcome, options_) * (sums[i] - outcome.rho);
  }

  void show_progress(double problems) {
    resources_.observer.progress("training", problems / static_cast<double>(pairs_.size()));
  }

  void solve_in_turn(Matrix& matrix) {
    const auto place_of = [&](std::uint32_t row) {
      return shard_.owns(row) ? static_cast<std::uint32_t>(row - shard_.first()) : kElsewhere;
    };
    for (std::size_t number = 0; number < pairs_.size(); ++number) {
      solve_one(number, {matrix, resources_.ranks, place_of},
                [&](double share) { show_progress(static_cast<double>(number) + share); });
      report(number);
    }
  }

  // Each thread solves whole problems, with its share of the cache.
  void solve_side_by_side(Range numbers, const Packed& packed, PlaceOfRow place_of) {
    const auto caller = std::this_thread::get_id();
    std::atomic<std::size_t> taken = numbers.first;
    std::atomic<bool> has_failed = false;  // or been cancelled
    struct Abandoned {};
    parallel_for(resources_.threads, resources_.threads, [&](std::size_t) {
      Communicator alone;
      Resources own{alone, resources_.observer, 1, resources_.cache_bytes / resources_.threads};
      Matrix matrix(packed, own, 0);
      try {
        for (std::size_t number; (number = taken++) < numbers.last;) {
          solve_one(number, {matrix, alone, place_of}, [&](double) {
            if (has_failed) throw Abandoned();
            if (std::this_thread::get_id() == caller) show_progress(static_cast<double>(number));
          });
        }
      } catch (const Abandoned&) {
        return;
      } catch (...) {
        has_failed = true;
        throw;
      }
    });
  }

  std::vector<std::uint32_t> rows_in(Range pairs) const {
    std::set<std::size_t> classes;
    for (std::size_t number = pairs.first; number < pairs.last; ++number)
      classes.insert({pairs_[number].positive, pairs_[number].negative});
    std::vector<std::uint32_t> rows;
    for (const std::size_t c : classes)
      rows.insert(rows.end(), groups_[c].rows.begin(), groups_[c].rows.end());
    return rows;
  }

  // In each turn a rank solves a few pairs on its own, for which it borrows about as many rows as its shard
  // has: neighbouring pairs share a class.
  void deal_out_pairs() {
    Communicator& ranks = resources_.ranks;
    const std::size_t threads = ranks.most_of<std::size_t>(resources_.threads);
    const std::size_t pairs_each = round_up(divide_up(groups_.size(), ranks.size()), threads);
    const std::size_t turns = divide_up(pairs_.size(), pairs_each * ranks.size());
    std::vector<std::uint32_t> places(shard_.all_rows());
    for (std::size_t turn = 0; turn < turns; ++turn) {
      const auto pairs_of = [&](int rank) {
        return even_part(pairs_.size(), turns * ranks.size(), turn * ranks.size() + rank);
      };
      std::vector<PlainBlock> stores;
      const std::vector<Row> rows = shard_.borrow([&](int rank) { return rows_in(pairs_of(rank)); }, stores);
      if (rows.empty()) continue;
      std::uint32_t next = 0;
      for (const std::uint32_t row : rows_in(pairs_of(ranks.rank()))) places[row] = next++;
      Communicator alone;
      const Packed packed = pack_for(rows, data_.magnitudes, options_, resources_.threads, alone);
      solve_side_by_side(pairs_of(ranks.rank()), packed, [&](std::uint32_t row) { return places[row]; });
    }
    static_assert(sizeof(Outcome) == Outcome::kNumbers * sizeof(double));
    ranks.sum(std::span(&found_.outcomes[0].objective, Outcome::kNumbers * found_.outcomes.size()),
              "solutions");
  }

  void report(std::size_t number) {
    const Outcome& outcome = found_.outcomes[number];
    Observer& observer = resources_.observer;
    if (!std::isfinite(outcome.objective) || !std::isfinite(outcome.rho)) {
      throw Error("the objective overflows: scale the data with svm-scale, or lower C");
    }
    if (outcome.gap >= options_.tolerance) {
      observer.warn_of(
          {Warning::Kind::kNotConverged,
           fmt::format(
               "reaching max number of iterations, or the limits of rounding: the gap is "
               "{:g}, not below {:g}. Scale the data as svm-scale does, lower C or raise the tolerance",
               outcome.gap, options_.tolerance)});
    } else if (options_.type == Type::kNuSvc && outcome.margin < options_.tolerance) {
      observer.warn(
          "nu is so small that the margin is below the tolerance: raise nu, or lower the tolerance");
    }
    const bool costs_differ = groups_[pairs_[number].positive].cost != groups_[pairs_[number].negative].cost;
    const bool has_twin = options_.type != Type::kCSvc || !(problems_.one_vs_all || costs_differ);
    observer.log(
        fmt::format("*\noptimization finished, #iter = {:.0f}\n{}obj = {:f}, rho = {:f}\n"
                    "nSV = {:.0f}, nBSV = {:.0f}\n",
                    outcome.steps, has_twin ? twin_parameter(outcome, options_) : "", outcome.objective,
                    outcome.rho, outcome.support_vectors, outcome.at_bound));
  }

  TrainingData& data_;
  const Problems& problems_;
  const Options& options_ = data_.options;
  Resources& resources_ = data_.resources;
  const RankRows& shard_ = data_.shard;
  const std::vector<Group>& groups_ = problems_.groups;
  const std::vector<ClassPair>& pairs_ = problems_.pairs;
  Solutions found_{std::vector<Outcome>(pairs_.size()), Buffer<double>(problems_.all_homes()),
                   Buffer<double>(options_.probabilities ? problems_.all_homes() : 0)};
  std::vector<std::uint8_t> folds_;  // at each home, the fold of the probabilities that holds it out
};

}  // namespace

Solutions solve_problems(TrainingData& data, const Problems& problems) {
  return ProblemSolver(data, problems).run();
}

}  // namespace lgpu::kernel
