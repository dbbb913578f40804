#include "solvers/descent/l1_slopes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "math/losses/series.h"
#include "solvers/block_proof.h"
#include "solvers/descent/dual_losses.h"
#include "solvers/descent/l1_step.h"
#include "solvers/descent/loops.h"
#include "solvers/descent/row_matrix.h"

namespace lgpu::descent {
namespace {

// Corrections change the slopes by room * Z c, which keeps them in their range while Z c is below 1 in size.
class Corrector {
 public:
  Corrector(const L1Block& block, const Task& task, std::span<const double> weights, double negligible,
            std::span<double> slopes)
      : block_(block),
        task_(task),
        size_(block.size()),
        slopes_(slopes),
        room_(slopes.size()),
        goals_(size_) {
    for (std::size_t m = 0; m < size_; ++m) {
      if (weights[m] == 0 && !block.is_free(m)) continue;
      active_.push_back(m);
      goals_[m] = block.is_free(m) || std::abs(weights[m]) < negligible
                      ? 0
                      : -std::copysign(1.0, weights[m]) - task.ridge * weights[m];
    }
  }

  // Finds the correction that brings the active columns to their goals, and where it takes the others.
  void plan() {
    constexpr double kDamping = 1e-22;
    find_room(task_, slopes_, room_);
    sums_.assign(3 * size_, 0);
    add_in_parts(room_.size(), 3 * block_.values.size(), task_.threads, sums_, [&](Range part, double* sums) {
      block_.for_each_stretch(part, [&](Range rows) {
        for (std::size_t a = 0; a < size_; ++a) {
          double sum = 0, sizes = 0, squares = 0;
#pragma omp simd reduction(+ : sum, sizes, squares)
          for (std::size_t i = rows.first; i < rows.last; ++i) {
            const double z = block_.row(i)[a];
            sum += slopes_[i] * z;
            sizes += std::abs(slopes_[i] * z);
            squares += room_[i] * z * room_[i] * z;
          }
          sums[a] += sum;
          sums[size_ + a] += sizes;
          sums[2 * size_ + a] += squares;
        }
      });
    });
    BlockCurvature curvature(block_, room_, task_.threads);
    gram_ = curvature.rotated();
    curvature.choose(active_, kDamping);

    std::vector<double> left(sums_.data(), sums_.data() + size_), excess(active_.size()), change(size_);
    const std::vector<double> gradient = block_.restore_gradient(left);
    for (std::size_t k = 0; k < active_.size(); ++k) excess[k] = gradient[active_[k]] - goals_[active_[k]];
    curvature.solve(excess);
    for (std::size_t k = 0; k < active_.size(); ++k) change[active_[k]] = excess[k];
    correction_ = block_.rotate_change(change);
    for (std::size_t a = 0; a < size_; ++a) left[a] -= dot({&gram_[a * size_], size_}, correction_);
    outcome_ = block_.restore_gradient(left);
  }

  // Whether applying the plan once will do: one column needs no solve, and its correction is not clamped.
  bool is_exact() const { return size_ == 1 && std::abs(correction_[0]) * block_.largest[0] < 0.9; }

  void apply() {
    for_each_index(room_.size(), task_.threads, [&](std::size_t i) {
      const double move = std::inner_product(correction_.begin(), correction_.end(), block_.row(i), 0.0);
      slopes_[i] -= room_[i] * std::clamp(move, -0.9, 0.9);
    });
  }

  // Bounds the correction that would give the planned gradient exactly. Z'room Z may be singular, so a little
  // is added to its diagonal, and that much of each column's residual stays. A column whose noise is within
  // the `slack` needs no correction, and keeps all of it.
  Correction bound_rest(double slack) const {
    constexpr double kLittle = 1e-10, kMuch = 1e30;
    const double error = block_.rotation.relative_error() + 0x1p-52 * (1 + std::sqrt(room_.size()));
    std::vector<double> gradient = outcome_, residual(size_), noise(size_), added(size_), matrix = gram_;
    for (double& element : gradient) element = std::clamp(element, -1.0, 1.0);
    for (const std::size_t m : active_) gradient[m] = goals_[m];
    block_.rotation.rotate_values(gradient.data(), residual.data());
    for (std::size_t a = 0; a < size_; ++a) {
      noise[a] = error * (sums_[size_ + a] + std::abs(residual[a]));
      residual[a] = sums_[a] - residual[a];
      double& diagonal = matrix[a * size_ + a];
      if (block_.is_free(a)) continue;
      added[a] = diagonal > 0 ? diagonal * (noise[a] <= slack ? kMuch : kLittle) : 1;
      diagonal += added[a];
    }
    const auto rest = enclose_solution(matrix, error, residual, noise);
    if (!rest) return {.overshoot = kInfinity};
    Correction found;
    found.share = dot(rest->largest, block_.largest);
    for (std::size_t a = 0; a < size_; ++a) found.norm += rest->largest[a] * std::sqrt(sums_[2 * size_ + a]);
    for (std::size_t m = 0; m < size_; ++m) {
      const double planned = std::max(std::abs(gradient[m]), 1.0);
      double size = std::abs(gradient[m]) + error * planned;
      for (std::size_t a = 0; a < size_; ++a)
        size += std::abs(block_.mixing[a * size_ + m]) * added[a] * rest->largest[a];
      if (block_.is_free(m)) continue;
      found.gradients.push_back(size);
      found.overshoot = std::max(found.overshoot, size / planned - 1);
    }
    return found.share < 0.5 ? found : Correction{.overshoot = kInfinity};
  }

 private:
  const L1Block& block_;
  const Task& task_;
  std::size_t size_;
  std::span<double> slopes_;
  Buffer<double> room_;
  std::vector<std::size_t> active_;
  std::vector<double> goals_;
  std::vector<double> sums_;  // Z'u, the sums of its terms' sizes, and the squares of room * Z's columns
  std::vector<double> gram_, correction_, outcome_;
};

// A lower bound on the sum of LogisticDual's terms, within float32's rounding, which SIMD makes far quicker.
double rough_entropy(std::span<const Example> examples, const double* slopes, double factor) {
  constexpr double kRounding = 4e-6;
  constexpr float kLeast = 1e-30F;
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const double cost = examples[i].cost, p = std::abs(factor * slopes[i]) / (cost > 0 ? cost : 1);
    const auto rarer = static_cast<float>(p < 0.5 ? p : 1 - p);
    const float odds = (rarer > kLeast ? rarer : kLeast) / (1 - rarer);
    const float entropy =
        rarer * series::log_one_plus_any(1 / odds) + (1 - rarer) * series::log_one_plus(odds);
    sum += cost * (rarer > kLeast ? entropy : 0);
  }
  return (1 - kRounding) * sum;
}

struct ExcessSums {
  double squares = 0, rise = 0, bend = 0;

  void operator+=(const ExcessSums& more) {
    *this = {squares + more.squares, rise + more.rise, bend + more.bend};
  }
};

}  // namespace

void find_room(const Task& task, std::span<const double> slopes, std::span<double> room) {
  for_each_index(room.size(), task.threads, [&](std::size_t i) {
    const double size = std::abs(slopes[i]);
    room[i] = task.loss == LossKind::kLogistic && size > 0 ? size * (1 - size / task.examples[i].cost) : size;
  });
}

// The relaxation method of Agmon, Motzkin and Schoenberg. It needs far fewer sweeps than a Newton step does,
// as a column that is within its limit is left alone.
bool relax_slopes(StepModel& model, Batches* batches, std::span<Coordinate> listed, const Task& task,
                  double slack, FunctionRef<void()> on_progress, std::span<double> slopes) {
  constexpr std::size_t kLeastSweeps = 16;
  constexpr double kBoldness = 1.7;
  const std::size_t most_sweeps = kLeastSweeps + model.free_sweeps(listed);
  const double stiffest = sum_by_index(listed.size(), task.threads, [&](std::size_t i) {
                            Coordinate& at = listed[i];
                            at.step = 0;
                            at.damping = task.ridge * at.penalty();
                            return Largest<double>{at.penalty() * at.curvature};
                          }).value;  // of the penalised columns
  const auto relax = [&](Coordinate& at, double product, VisitSums& sums) {
    const double excess = soft_threshold(at.gradient + product + at.damping * at.step, at.penalty());
    if (excess == 0 || !(at.curvature > 0)) return 0.0;
    // A free column's excess matters only by what its correction can do to the others.
    sums.worst = std::max(
        sums.worst, std::abs(excess) * (at.is_free ? std::min(std::sqrt(stiffest / at.curvature), 1.0) : 1));
    const double margin = std::copysign(slack * at.penalty(), excess);
    const double move = -((at.is_free ? 1 : kBoldness) * excess + margin) / (at.curvature + at.damping);
    sums.fall -= (excess + margin) * move;
    at.step += move;
    return move;
  };
  const bool in_batches = batches != nullptr && batches->deal(listed, nullptr);
  std::vector<Coordinate*> in_turn(in_batches ? 0 : listed.size());
  std::iota(in_turn.begin(), in_turn.end(), listed.data());
  VisitSums sums{.worst = kInfinity};
  for (std::size_t sweep = 0; sweep < most_sweeps && sums.worst > slack; ++sweep) {
    on_progress();
    if (in_batches) {
      sums = batches->sweep(
          [&](Coordinate& at, double product, VisitSums& own) { return relax(at, product, own), true; },
          [](const VisitSums& batch) { return share_to_keep(batch.fall, batch.curvature); });
      continue;
    }
    sums = {};
    for (std::size_t i = 0; i < in_turn.size(); ++i) {
      model.expect(std::span(in_turn).subspan(i));
      Coordinate& at = *in_turn[i];
      if (const double move = relax(at, model.product(at.column), sums); move != 0)
        model.move(at.column, move);
    }
  }
  model.follow(slopes);
  for_each_index(slopes.size(), task.threads, [&](std::size_t i) {
    const Example& row = task.examples[i];
    const double most = task.loss == LossKind::kLogistic || row.cost == 0 ? row.cost : kInfinity;
    slopes[i] = -row.target * std::clamp(-row.target * slopes[i], 0.0, most);
  });
  return sums.worst <= slack;
}

Correction correct_slopes(const L1Block& block, const Task& task, std::span<const double> weights,
                          double negligible, std::span<double> slopes, double slack) {
  constexpr int kRounds = 2;
  if (block.size() == 0) return {};
  Corrector corrector(block, task, weights, negligible, slopes);
  corrector.plan();
  for (int round = 0; round < kRounds; ++round) {
    const bool is_exact = corrector.is_exact();
    corrector.apply();
    corrector.plan();
    if (is_exact) break;
  }
  return corrector.bound_rest(slack);
}

// The price's derivative is convex in the factor, so Newton's method comes down to the best one from 1.
Shrinkage choose_shrinkage(std::span<const GradientBound> gradients, double ridge, double growth,
                           int threads) {
  constexpr int kMostSteps = 30;
  const auto size_of = [&](std::size_t i) { return Largest<double>{gradients[i].size}; };
  const double largest = std::max(1.0, sum_by_index(gradients.size(), threads, size_of).value);
  const Shrinkage without_excess{.factor = 1 / largest};
  if (ridge == 0 || !std::isfinite(largest)) return without_excess;
  double factor = 1;
  for (int step = 0; factor > without_excess.factor; ++step) {
    const auto [squares, rise, bend] = sum_by_index(gradients.size(), threads, [&](std::size_t i) {
      const auto [size, columns] = gradients[i];
      const double excess = std::max(factor * size - 1 + 0x1p-52, 0.0);
      return ExcessSums{columns * excess * excess, columns * excess * size,
                        excess > 0 ? columns * size * size : 0};
    });
    if (rise <= 1.001 * ridge * growth || step == kMostSteps) return {factor, squares / (2 * ridge)};
    factor -= (rise - ridge * growth) / bend;
  }
  return without_excess;
}

double dual_value(const Task& task, std::span<const double> slopes, double factor) {
  const auto sum_with = [&](const auto& loss) {
    return sum_over(slopes.size(), task.threads, [&](Range rows) {
      double sum = 0;
      for (std::size_t row = rows.first; row < rows.last; ++row) {
        const double dual = -factor * slopes[row];
        if (dual != 0) sum += loss.dual_term(task.examples[row], &dual);
      }
      return sum;
    });
  };
  if (task.loss == LossKind::kLogistic && task.precision == Precision::kSingle) {
    return sum_over(slopes.size(), task.threads, [&](Range rows) {
      return rough_entropy(task.examples.subspan(rows.first, rows.size()), &slopes[rows.first], factor);
    });
  }
  return task.loss == LossKind::kLogistic ? sum_with(LogisticDual(task)) : sum_with(IntervalDual(task));
}

}  // namespace lgpu::descent
