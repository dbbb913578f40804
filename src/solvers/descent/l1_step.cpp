// Sweeps of coordinate descent find which weights are not 0, but crawl where columns are correlated. While no
// weight changes its sign the model is a plain quadratic, so jumps towards its minimum do the rest.

#include "solvers/descent/l1_step.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "math/cholesky.h"
#include "math/conjugate_gradients.h"
#include "math/kernels.h"

namespace lgpu::descent {
namespace {

constexpr double kLeastDamping = 1e-26;  // of a curvature: about where its rounding begins to count

double curvature_of(const Coordinate& at) {
  constexpr double kLeastCurvature = 1e-100;
  return std::max(at.curvature + at.damping, kLeastCurvature);
}

double gradient_of(const Coordinate& at, const StepProducts& model) {
  return at.gradient + model.product(at.column) + at.damping * at.step;
}

// The sums of the violations that a sweep has met.
struct Sweep {
  double violation = 0, light_violation = 0;
};

// Coordinate descent on a list of the coordinates, from which those that will stay at 0 drop out.
//
// Every move shifts the scores' mean, and only the next visit to the bias would put that right. So the
// longest column, the pivot, follows each move to its own best weight. That is as if all others were centred.
class Sweeper {
 public:
  explicit Sweeper(StepProblem& problem) : problem_(problem), model_(problem.model) {}

  void choose_pivot() {
    if (problem_.coordinates.empty() || model_.gram().entries != nullptr) return;
    const auto place = std::max_element(problem_.coordinates.rbegin(), problem_.coordinates.rend(),
                                        [](const auto& a, const auto& b) { return a.entries < b.entries; });
    Coordinate& longest = *place;
    if (2 * std::size_t{longest.entries} < problem_.rows || !(longest.curvature > 0)) return;
    pivot_ = &longest;
    if (model_.knows_overlaps(longest.column)) return;
    std::vector<std::uint32_t> columns;
    for (const Coordinate& at : problem_.coordinates) columns.push_back(at.column);
    std::vector<double> unit(columns.size()), overlaps(columns.size());
    unit[&longest - problem_.coordinates.data()] = 1;
    model_.multiply(columns, unit, overlaps);
    for (std::size_t i = 0; i < columns.size(); ++i) problem_.coordinates[i].overlap = overlaps[i];
  }

  void list_all() {
    active_.clear();
    active_.reserve(problem_.coordinates.size());
    for (Coordinate& at : problem_.coordinates) {
      if (&at != pivot_) active_.push_back(&at);
    }
  }

  void shuffle_all() { problem_.shuffler.shuffle(std::span(active_)); }

  // Short columns come first, in the order of their lengths, which makes their loops predictable. The long
  // ones are the correlated ones, and need a new order each time. Coming last, they end with small
  // violations.
  Sweep sweep() {
    constexpr std::size_t kColumnsPerReport = 1 << 8;
    const auto is_long = [](const Coordinate* at) { return at->entries > kShortColumn; };
    const auto first_long = std::find_if(active_.begin(), active_.end(), is_long);
    problem_.shuffler.shuffle(std::span(first_long, active_.end()));
    // Moves that overshoot cost a little on easy problems, and halve the sweeps of the others.
    constexpr int kPlainSweeps = 2;
    constexpr double kBoldness = 1.5;
    const double boldness = ++sweeps_ > kPlainSweeps ? kBoldness : 1;
    found_ = {};
    if (pivot_ != nullptr) {
      visit(*pivot_, 1);
      following_ = weight_of(*pivot_) != 0 ? 1 / curvature_of(*pivot_) : 0;
    }
    if (sweeps_ > kPlainSweeps) settle({active_.begin(), first_long}, boldness);
    std::size_t kept = 0;
    for (std::size_t i = 0; i < active_.size(); ++i) {
      if (i % kColumnsPerReport == 0) problem_.on_progress();
      model_.expect(std::span(active_).subspan(i));
      if (visit(*active_[i], boldness)) active_[kept++] = active_[i];
    }
    active_.resize(kept);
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

  // Short columns that share their few rows are the slowest to settle, and the cheapest to visit.
  void settle(std::span<Coordinate* const> short_ones, double boldness) {
    constexpr int kExtraSweeps = 2;
    const Sweep before = found_;
    for (int extra = 0; extra < kExtraSweeps; ++extra) {
      problem_.on_progress();
      for (std::size_t i = 0; i < short_ones.size(); ++i) {
        model_.expect(short_ones.subspan(i));
        visit(*short_ones[i], boldness);
      }
    }
    found_ = before;
  }

  // Returns false if the weight will stay at 0.
  bool visit(Coordinate& at, double boldness) {
    constexpr double kSettled = 0.8;     // of the penalty
    constexpr double kLeastLeft = 0.01;  // of a curvature, once the pivot's part is taken off
    const double gradient = gradient_of(at, model_) + at.overlap * shift_;
    const double weight = weight_of(at), penalty = at.penalty();
    if (weight == 0 && at.place == 0 && std::abs(gradient) < kSettled * penalty) return false;
    const auto best_weight = [&] {
      const double own = curvature_of(at);
      const double curvature =
          std::max(own - at.overlap * at.overlap * following_, kLeastLeft * own) / boldness;
      return soft_threshold(weight * curvature - gradient, penalty) / curvature;
    };
    double next = best_weight();
    if (next == weight) return true;
    if (following_ != 0) {
      const double shift = shift_ - at.overlap * following_ * (next - weight);
      // The pivot cannot follow across 0, where its penalty bends.
      if (pivot_->is_free || (weight_of(*pivot_) + shift) * weight_of(*pivot_) > 0) {
        shift_ = shift;
      } else {
        following_ = 0;
        next = best_weight();
      }
    }
    const double size = violation(weight, gradient, penalty);
    found_.violation += size;
    found_.light_violation += at.place == 0 ? size : 0;
    move(at, next);
    return true;
  }

  StepProblem& problem_;
  StepProducts& model_;
  std::vector<Coordinate*> active_;
  Coordinate* pivot_ = nullptr;
  double following_ = 0;  // one over the pivot's curvature, while it follows
  double shift_ = 0;      // of its weight, which the model has not yet heard of
  Sweep found_;
  int sweeps_ = 0;
};

// The quadratic in the weights that are not 0.
class Face {
 public:
  explicit Face(StepProblem& problem) : problem_(problem) {
    std::vector<Coordinate*> heavy;
    members_.reserve(problem.coordinates.size());
    for (Coordinate& at : problem.coordinates) {
      if (problem.weights[at.column] + at.step != 0) (at.place > 0 ? heavy : members_).push_back(&at);
    }
    light_ = members_.size();
    members_.insert(members_.end(), heavy.begin(), heavy.end());
    columns_.resize(size());
    weights_ = penalties_ = gradients_ = std::vector<double>(size());
    for (std::size_t i = 0; i < size(); ++i) {
      const Coordinate& at = *members_[i];
      columns_[i] = at.column;
      weights_[i] = problem.weights[at.column] + at.step;
      penalties_[i] = at.penalty();
      gradients_[i] = gradient_of(at, problem.model) + std::copysign(penalties_[i], weights_[i]);
    }
  }

  // Each of these two gives a change towards the minimum.

  // Dependent columns get a long change along their dependence, which is what drives one of them to 0.
  std::vector<double> solve_directly(StepProducts::Gram gram) const {
    constexpr double kDiagonal = 1e13;  // what each column is scaled to, before the identity is added
    const std::size_t stride = round_up(size(), Dataset::kStrideUnit);
    Buffer<double> scales(size()), factor(size() * stride), solution(stride);
    for (std::size_t i = 0; i < size(); ++i) {
      scales[i] = std::sqrt(kDiagonal / curvature_of(*members_[i]));
      for (std::size_t j = 0; j < i; ++j)
        factor[i * stride + j] = scales[i] * gram.at(columns_[i], columns_[j]) * scales[j];
      factor[i * stride + i] = kDiagonal + 1;
      solution[i] = -gradients_[i] * scales[i];
    }
    cpu::factor_cholesky(factor.data(), size(), stride);
    cpu::kernels<double>().solve_factored({factor.data(), size(), stride, stride}, solution.data());
    std::vector<double> change(size());
    for (std::size_t i = 0; i < size(); ++i) change[i] = solution[i] * scales[i];
    return change;
  }

  // Conjugate gradients, preconditioned by the diagonal and the block. It gives up once so many weights have
  // crossed 0 that the face is plainly the wrong one.
  std::vector<double> solve_iteratively(double violation_goal, std::size_t most_steps) {
    constexpr double kFall = 1e-2;  // of r'z, at least
    std::vector<std::size_t> places;
    for (std::size_t i = light_; i < size(); ++i) places.push_back(members_[i]->place - 1);
    problem_.block_curvature.choose(places, kLeastDamping);
    std::vector<double> change(size()), residual(size());
    for (std::size_t i = 0; i < size(); ++i) residual[i] = -gradients_[i];
    double first_rz = 0;
    const auto precondition = [&](std::span<const double> /*residual*/, std::span<double> scaled) {
      problem_.on_progress();
      double light_violation = 0, crossed = 0;
      std::ranges::copy(residual, scaled.begin());
      for (std::size_t i = 0; i < light_; ++i) {
        scaled[i] /= curvature_of(*members_[i]);
        light_violation += std::abs(residual[i]);
      }
      for (std::size_t i = 0; i < size(); ++i) crossed += overshoot_cost(i, change[i]);
      problem_.block_curvature.solve(scaled.subspan(light_));
      const double rz = dot(residual, scaled);
      if (first_rz == 0) first_rz = rz;
      const bool solved = light_violation <= violation_goal && rz <= kFall * first_rz;
      const bool wrong_face = crossed > -dot(gradients_, change);  // twice the gain
      return solved || wrong_face ? 0 : rz;
    };
    conjugate_gradients(
        change, residual, most_steps, precondition,
        [&](std::span<const double> direction, std::span<double> product) {
          return multiply(direction, product);
        },
        [](std::size_t /*steps*/, double /*gain*/) { return true; });
    return change;
  }

  // Moves along the change: as far as is best, or further with the weights that would cross 0 left there.
  // Returns whether it was cut short.
  bool follow(const std::vector<double>& change) {
    constexpr int kMostProjections = 4;
    std::vector<double> product(size()), projected(size());
    const double curvature = multiply(change, product);
    const double length = best_length(change, curvature);
    std::vector<double> best(size());
    for (std::size_t i = 0; i < size(); ++i)
      best[i] = length == -weights_[i] / change[i] ? -weights_[i] : length * change[i];
    double best_value = value(best, length * length * curvature);
    const bool cut_short = length < 0.9;
    for (int halvings = 0; cut_short && halvings < kMostProjections; ++halvings) {
      const double longer = std::ldexp(1.0, -halvings);
      if (longer <= length) break;
      for (std::size_t i = 0; i < size(); ++i) {
        projected[i] = longer * change[i];
        if (i < light_ && overshoot_cost(i, projected[i]) > 0) projected[i] = -weights_[i];
      }
      if (const double found = value(projected, multiply(projected, product)); found < best_value) {
        best_value = found;
        best = projected;
        break;
      }
    }
    if (!(best_value < 0)) return false;
    for (std::size_t i = 0; i < size(); ++i) {
      Coordinate& at = *members_[i];
      problem_.model.move(at.column, best[i]);
      at.step = best[i] == -weights_[i] ? -problem_.weights[at.column] : at.step + best[i];
    }
    return cut_short;
  }

  std::size_t products() const { return products_; }

 private:
  std::size_t size() const { return members_.size(); }

  // Returns in'out.
  double multiply(std::span<const double> in, std::span<double> out) {
    ++products_;
    problem_.model.multiply(columns_, in, out);
    for (std::size_t i = 0; i < size(); ++i)
      out[i] += (members_[i]->damping + kLeastDamping * members_[i]->curvature) * in[i];
    return dot(in, out);
  }

  // What the quadratic misses of the penalty, if the change takes this weight across 0.
  double overshoot_cost(std::size_t i, double change) const {
    const double next = weights_[i] + change;
    return (next > 0) == (weights_[i] > 0) ? 0 : 2 * penalties_[i] * std::abs(next);
  }

  // What the change adds to the step's model.
  double value(std::span<const double> change, double curvature) const {
    double sum = dot(gradients_, change) + curvature / 2;
    for (std::size_t i = 0; i < size(); ++i) sum += overshoot_cost(i, change[i]);
    return sum;
  }

  // Along the change, the model is a parabola whose slope jumps wherever a weight crosses 0.
  double best_length(std::span<const double> change, double curvature) const {
    constexpr double kLongest = 2;
    std::vector<std::pair<double, double>> crossings;  // their lengths and jumps
    for (std::size_t i = 0; i < size(); ++i) {
      const double length = -weights_[i] / change[i];
      if (length > 0 && length < kLongest)
        crossings.emplace_back(length, 2 * penalties_[i] * std::abs(change[i]));
    }
    crossings.emplace_back(kLongest, kInfinity);
    std::sort(crossings.begin(), crossings.end());
    double slope = dot(gradients_, change);
    if (!(slope < 0)) return 0;
    for (const auto& [length, jump] : crossings) {
      if (slope + length * curvature >= 0) return -slope / curvature;
      slope += jump;
      if (slope + length * curvature >= 0) return length;
    }
    return 0;
  }

  StepProblem& problem_;
  std::vector<Coordinate*> members_;  // the light ones first
  std::size_t light_ = 0;
  std::vector<std::uint32_t> columns_;
  std::vector<double> weights_, penalties_, gradients_;
  std::size_t products_ = 0;
};

// A jump that is cut short starts again, where that is cheap, and for the block, whose weights sweeps would
// only bring back. Returns about its work, in sweeps.
std::size_t jump(StepProblem& problem, double violation_goal, std::size_t most_sweeps) {
  constexpr std::size_t kMostFactors = 10, kSweepsPerFactor = 8;
  const StepProducts::Gram gram = problem.model.gram();
  const bool direct = gram.entries != nullptr;
  const std::size_t most_turns = direct ? kMostFactors + problem.block.size() : 1 + 2 * problem.block.size();
  std::size_t work = 0;
  for (std::size_t turn = 0; turn < most_turns && (direct || work < 2 * most_sweeps); ++turn) {
    Face face(problem);
    const bool cut_short =
        face.follow(direct ? face.solve_directly(gram) : face.solve_iteratively(violation_goal, most_sweeps));
    work += 1 + face.products() + (direct ? kSweepsPerFactor : 0);
    if (!cut_short) break;
  }
  return work;
}

}  // namespace

void admit_few_columns(std::vector<Coordinate>& coordinates, std::span<const double> weights,
                       std::size_t least_newcomers) {
  const auto is_new = [&](const Coordinate& at) {
    return weights[at.column] == 0 && at.place == 0 && !at.is_free;
  };
  const auto gain = [](const Coordinate& at) {
    const double excess = soft_threshold(at.gradient, 1);
    return excess == 0 ? 0 : excess * excess / (at.curvature + at.damping);
  };
  const auto newcomers = static_cast<std::size_t>(std::ranges::count_if(coordinates, is_new));
  const std::size_t most = std::max(least_newcomers, (coordinates.size() - newcomers) / 2);
  if (newcomers <= most) return;
  std::vector<double> gains;
  for (const Coordinate& at : coordinates) {
    if (is_new(at)) gains.push_back(gain(at));
  }
  std::nth_element(gains.begin(), gains.begin() + most - 1, gains.end(), std::greater());
  const double least = gains[most - 1];
  auto ties = std::count(gains.begin(), gains.begin() + most, least);  // that there is room for
  std::erase_if(coordinates, [&](const Coordinate& at) {
    return is_new(at) && (gain(at) < least || (gain(at) == least && --ties < 0));
  });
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
    work += jump(problem, violation_goal / 2, most_sweeps);
  }
}

}  // namespace lgpu::descent
