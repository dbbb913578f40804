#include "solvers/descent/l1_face.h"

#include <algorithm>
#include <utility>

#include "math/cholesky.h"
#include "math/conjugate_gradients.h"
#include "math/kernels.h"

namespace lgpu::descent {
namespace {

constexpr double kLeastDamping = 1e-26;  // of a curvature: about where its rounding begins to count

// The quadratic in the weights that are not 0.
class Face {
  std::size_t size() const { return members_.size(); }
  Coordinate& member(std::size_t i) const { return problem_.coordinates[members_[i]]; }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for_each_index(size(), problem_.threads, visit);
  }

  template <class Term>
  auto sum(const Term& term) const {
    return sum_by_index(size(), problem_.threads, term);
  }

 public:
  explicit Face(StepProblem& problem) : problem_(problem) {
    const std::span<Coordinate> all = problem.coordinates;
    const auto select = [&](bool heavy) {
      const std::size_t first = size();
      select_indices(
          all.size(), problem.threads,
          [&](std::size_t i) {
            return (all[i].place > 0) == heavy && problem.weights[all[i].column] + all[i].step != 0;
          },
          [&](std::size_t count) {
            members_.reserve(first + count + problem.block.size());
            members_.resize(first + count);
          },
          [&](std::size_t place, std::size_t i) { members_[first + place] = static_cast<std::uint32_t>(i); });
    };
    select(false);
    light_ = size();
    if (problem.block.size() > 0) select(true);
    columns_ = Buffer<std::uint32_t>(size());
    for (Buffer<double>* vector : {&weights_, &penalties_, &gradients_, &diagonal_, &dampings_})
      *vector = Buffer<double>(size());
    for_each([&](std::size_t i) { columns_[i] = member(i).column; });
    problem.model.products(columns_, gradients_);
    for_each([&](std::size_t i) {
      const Coordinate& at = member(i);
      weights_[i] = problem.weights[at.column] + at.step;
      penalties_[i] = at.penalty();
      gradients_[i] =
          at.gradient + gradients_[i] + at.damping * at.step + std::copysign(penalties_[i], weights_[i]);
      diagonal_[i] = at.damped_curvature();
      dampings_[i] = at.damping + kLeastDamping * at.curvature;
    });
  }

  // Each of these two gives a change towards the minimum.

  // Dependent columns get a long change along their dependence, which is what drives one of them to 0.
  Buffer<double> solve_directly(StepProducts::Gram gram) const {
    constexpr double kDiagonal = 1e13;  // what each column is scaled to, before the identity is added
    const std::size_t stride = round_up(size(), Dataset::kStrideUnit);
    Buffer<double> scales(size()), factor(size() * stride), solution(stride);
    for (std::size_t i = 0; i < size(); ++i) {
      scales[i] = std::sqrt(kDiagonal / diagonal_[i]);
      for (std::size_t j = 0; j < i; ++j)
        factor[i * stride + j] = scales[i] * gram.at(columns_[i], columns_[j]) * scales[j];
      factor[i * stride + i] = kDiagonal + 1;
      solution[i] = -gradients_[i] * scales[i];
    }
    cpu::factor_cholesky(factor.data(), size(), stride, problem_.threads);
    cpu::kernels<double>().solve_factored({factor.data(), size(), stride, stride}, solution.data());
    Buffer<double> change(size());
    for (std::size_t i = 0; i < size(); ++i) change[i] = solution[i] * scales[i];
    return change;
  }

  // Conjugate gradients, preconditioned by the diagonal and the block. It gives up once so many weights have
  // crossed 0 that the face is plainly the wrong one.
  Buffer<double> solve_iteratively(double violation_goal, std::size_t most_steps) {
    constexpr double kFall = 1e-2;  // of r'z, at least
    std::vector<std::size_t> places;
    for (std::size_t i = light_; i < size(); ++i) places.push_back(member(i).place - 1);
    problem_.block_curvature.choose(places, kLeastDamping);
    Buffer<double> change(size()), residual(size());
    for_each([&](std::size_t i) { residual[i] = -gradients_[i]; });
    double first_rz = 0;
    const auto precondition = [&](std::span<const double> /*residual*/, std::span<double> scaled) {
      problem_.on_progress();
      const auto [light_rz, light_violation] = sum_by_index(light_, problem_.threads, [&](std::size_t i) {
        scaled[i] = residual[i] / diagonal_[i];
        return TwoSums{residual[i] * scaled[i], std::abs(residual[i])};
      });
      const std::span<const double> heavy = std::span(residual).subspan(light_);
      std::ranges::copy(heavy, scaled.subspan(light_).begin());
      problem_.block_curvature.solve(scaled.subspan(light_));
      const double rz = light_rz + dot(heavy, scaled.subspan(light_));
      if (first_rz == 0) first_rz = rz;
      const bool solved = light_violation <= violation_goal && rz <= kFall * first_rz;
      const bool wrong_face = value(change, 0) > 0;  // crossing costs more than twice the gain
      return solved || wrong_face ? 0 : rz;
    };
    conjugate_gradients(
        change, residual, most_steps, precondition,
        [&](std::span<const double> direction, std::span<double> product) {
          return multiply(direction, product);
        },
        [](std::size_t /*steps*/, double /*gain*/) { return true; }, problem_.threads);
    return change;
  }

  // Moves along the change: as far as is best, or further with the weights that would cross 0 left there.
  // Returns whether it was cut short.
  bool follow(std::span<const double> change) {
    constexpr int kMostProjections = 4;
    Buffer<double> product(size()), projected(size()), best(size());
    const double curvature = multiply(change, product);
    const double length = best_length(change, curvature);
    for_each([&](std::size_t i) {
      best[i] = length == -weights_[i] / change[i] ? -weights_[i] : length * change[i];
    });
    double best_value = value(best, length * length * curvature);
    const bool cut_short = length < 0.9;
    for (int halvings = 0; cut_short && halvings < kMostProjections; ++halvings) {
      const double longer = std::ldexp(1.0, -halvings);
      if (longer <= length) break;
      for_each([&](std::size_t i) {
        projected[i] = longer * change[i];
        if (i < light_ && overshoot_cost(i, projected[i]) > 0) projected[i] = -weights_[i];
      });
      if (const double found = value(projected, multiply(projected, product)); found < best_value) {
        best_value = found;
        best = std::move(projected);
        break;
      }
    }
    if (!(best_value < 0)) return false;
    problem_.model.move_all(columns_, best);
    for_each([&](std::size_t i) {
      Coordinate& at = member(i);
      at.step = best[i] == -weights_[i] ? -problem_.weights[at.column] : at.step + best[i];
    });
    return cut_short;
  }

  std::size_t products() const { return products_; }

 private:
  // Returns in'out.
  double multiply(std::span<const double> in, std::span<double> out) {
    ++products_;
    problem_.model.multiply(columns_, in, out);
    return sum([&](std::size_t i) { return in[i] * (out[i] += dampings_[i] * in[i]); });
  }

  // What the quadratic misses of the penalty, if the change takes this weight across 0.
  double overshoot_cost(std::size_t i, double change) const {
    const double next = weights_[i] + change;
    return (next > 0) == (weights_[i] > 0) ? 0 : 2 * penalties_[i] * std::abs(next);
  }

  // What the change adds to the step's model.
  double value(std::span<const double> change, double curvature) const {
    return curvature / 2 +
           sum([&](std::size_t i) { return gradients_[i] * change[i] + overshoot_cost(i, change[i]); });
  }

  // Along the change, the model is a parabola whose slope jumps wherever a weight crosses 0.
  double best_length(std::span<const double> change, double curvature) const {
    constexpr double kLongest = 2;
    constexpr int kHalvings = 6;
    double slope = sum([&](std::size_t i) { return gradients_[i] * change[i]; });
    if (!(slope < 0)) return 0;
    const auto crossing = [&](std::size_t i) { return -weights_[i] / change[i]; };
    const auto jump_at = [&](std::size_t i) { return 2 * penalties_[i] * std::abs(change[i]); };
    // Bisection leaves so few crossings that one thread can sort them.
    double low = 0, high = kLongest;
    const auto is_within = [&](std::size_t i) { return crossing(i) > low && crossing(i) <= high; };
    for (int halvings = 0; size() > kIndexGrain && halvings < kHalvings; ++halvings) {
      const double middle = (low + high) / 2;
      const double jumps =
          sum([&](std::size_t i) { return is_within(i) && crossing(i) <= middle ? jump_at(i) : 0; });
      if (slope + jumps + middle * curvature >= 0) {
        high = middle;
      } else {
        low = middle;
        slope += jumps;
      }
    }
    std::vector<std::pair<double, double>> crossings;  // their lengths and jumps
    select_indices(
        size(), problem_.threads, is_within, [&](std::size_t count) { crossings.resize(count); },
        [&](std::size_t place, std::size_t i) {
          crossings[place] = {crossing(i), jump_at(i)};
        });
    crossings.emplace_back(high, kInfinity);
    std::sort(crossings.begin(), crossings.end());
    for (const auto& [length, jump] : crossings) {
      if (slope + length * curvature >= 0) return -slope / curvature;
      slope += jump;
      if (slope + length * curvature >= 0) return length;
    }
    return 0;
  }

  StepProblem& problem_;
  LargeVector<std::uint32_t> members_;  // among the coordinates; the light ones first
  std::size_t light_ = 0;
  Buffer<std::uint32_t> columns_;
  Buffer<double> weights_, penalties_, gradients_, diagonal_, dampings_;
  std::size_t products_ = 0;
};

}  // namespace

// A jump that is cut short starts again, where that is cheap, and for the block, whose weights sweeps would
// only bring back.
std::size_t jump_on_face(StepProblem& problem, double violation_goal, std::size_t most_sweeps) {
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

}  // namespace lgpu::descent
