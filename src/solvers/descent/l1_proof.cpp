#include "solvers/descent/l1_proof.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "solvers/descent/l1_step.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {

L1Proof::L1Proof(L1Point& point, double tolerance) : test(tolerance), point_(point) {
  const Buffer<double>& norms = point.x.norms;
  const auto light_norm = [&](std::size_t j) { return Largest<double>{point.is_light(j) ? norms[j] : 0}; };
  largest_light_norm_ = sum_by_index(norms.size(), point.task.threads, light_norm).value;
}

bool L1Proof::is_proven(FunctionRef<void()> on_progress) {
  if (point_.block.size() > 0 || least_gap_of_slopes() <= test.allowed_gap(point_.objective)) raise_bound();
  if (!test.is_met(point_.objective)) try_relaxed_slopes(on_progress);
  if (!test.is_met(point_.objective)) return false;
  score_afresh();
  return test.is_met(point_.objective, objective_noise_);
}

void L1Proof::conclude() {
  score_afresh();
  point_.linearise();
  raise_bound();
}

double L1Proof::noise_floor() const {
  const double sum =
      point_.sum_over_coordinates([&](const Coordinate& at) { return point_.x.norms[at.column]; });
  return 0x1p-53 * sum * point_.slope_norm;
}

bool L1Proof::is_too_coarse() const {
  if (point_.task.precision != Precision::kSingle) return false;
  const double noise = 2 * product_error() * point_.slope_norm * largest_light_norm_;
  return noise * (point_.penalty().norm_at(0) + noise * point_.objective) + objective_noise_ >
         test.allowed_gap(point_.objective) / 2;
}

// Of X'u, relative to |X| |u|: the values and the slopes are rounded, and the sums are long.
double L1Proof::product_error() const {
  const double roundoff = point_.task.precision == Precision::kSingle ? 0x1p-24 : 0x1p-53;
  return 2 * roundoff + 0x1p-53 * std::sqrt(static_cast<double>(point_.scores.size()));
}

double L1Proof::loss_gradient(const Coordinate& at) const {
  return at.gradient - point_.ridge_of(at) * point_.weights[at.column];
}

// The gradients are taken to be off by `error` times their columns' norms. Bounds `of_block`, if there are
// any, stand for the listed ones of the block. A free column is left out.
Buffer<GradientBound> L1Proof::bound_gradients(std::span<const Coordinate> listed, double error,
                                               std::span<const double> of_block) const {
  Buffer<GradientBound> bounds(listed.size() + 1 + of_block.size());
  for_each_index(listed.size(), point_.task.threads, [&](std::size_t i) {
    const Coordinate& at = listed[i];
    if (at.place == 0 || (of_block.empty() && !at.is_free))
      bounds[i] = {std::abs(loss_gradient(at)) + error * point_.x.norms[at.column]};
  });
  bounds[listed.size()] = {1 + error * largest_light_norm_,
                           static_cast<double>(point_.weights.size() - listed.size())};
  for (std::size_t m = 0; m < of_block.size(); ++m) bounds[listed.size() + 1 + m] = {of_block[m]};
  return bounds;
}

Buffer<double> L1Proof::copy_slopes() const {
  Buffer<double> slopes(point_.slopes.size());
  for_each_index(slopes.size(), point_.task.threads,
                 [&](std::size_t row) { slopes[row] = point_.slopes[row]; });
  return slopes;
}

// See choose_shrinkage(). This is its value at the optimum.
double L1Proof::growth() const { return 2 * point_.penalty().at(0) - point_.penalty().norm_at(0); }

// The rows' terms are concave and 0 at 0, so slopes that may yet change by a share lose at most that of them.
double L1Proof::bound_by(std::span<const double> slopes, std::span<const GradientBound> gradients,
                         double share) const {
  const auto [factor, price] = choose_shrinkage(gradients, point_.task.ridge, growth(), point_.task.threads);
  return (1 - share) * dual_value(point_.task, slopes, factor) - price;
}

// About a lower bound on the gap of the shrunken slopes, which takes no pass over the rows.
double L1Proof::least_gap_of_slopes() const {
  const auto [factor, price] = choose_shrinkage(bound_gradients(point_.coordinates, 0, {}), point_.task.ridge,
                                                growth(), point_.task.threads);
  const double pull = point_.sum_over_coordinates(
      [&](const Coordinate& at) { return point_.weights[at.column] * loss_gradient(at); });
  const double penalty = point_.penalty().at(0);
  return penalty + price + factor * pull + (1 - factor) * (1 - factor) * (point_.objective - penalty) / 4;
}

// By the rows' own slopes.
void L1Proof::raise_bound() {
  if (!point_.block.rotation.last_is_free) {
    const double error = product_error() * point_.slope_norm;
    test.raise_bound(bound_by(point_.slopes, bound_gradients(point_.coordinates, error, {}), 0));
  }
  if (point_.block.size() == 0) return;
  // The signs of dependent columns may contradict each other, if their weights are too small to matter.
  Buffer<double> slopes = copy_slopes();
  if (raise_bound_by(slopes, point_.curvatures, 0).overshoot > test.tolerance()) {
    const double negligible =
        test.allowed_gap(point_.objective) / static_cast<double>(4 * point_.block.size());
    slopes = copy_slopes();
    raise_bound_by(slopes, point_.curvatures, negligible);
  }
}

L1Proof::Attempt L1Proof::raise_bound_by(std::span<double> slopes, std::span<const double> curvatures,
                                         double negligible) {
  std::vector<double> weights;
  for (const std::uint32_t column : point_.block.packed) weights.push_back(point_.weights[column]);
  const Correction rest =
      correct_slopes(point_.block, point_.task, weights, negligible, slopes, 1e-3 * test.tolerance());
  if (!std::isfinite(rest.overshoot)) return {rest.overshoot, {}};
  const TwoSums squares = sum_by_index(slopes.size(), point_.task.threads, [&](std::size_t row) {
    const double change = slopes[row] - point_.slopes[row];
    return TwoSums{slopes[row] * slopes[row], change * change};
  });
  const auto raise_with = [&](std::span<const Coordinate> listed, double distance) {
    const double error = product_error() * (std::sqrt(squares.first) + distance) + distance + rest.norm;
    test.raise_bound(bound_by(slopes, bound_gradients(listed, error, rest.gradients), rest.share));
  };
  // Slopes that are close enough to the point's own need no pass.
  const double distance = std::sqrt(squares.second);
  if (distance * largest_light_norm_ * point_.penalty().norm_at(0) < test.allowed_gap(point_.objective)) {
    raise_with(point_.coordinates, distance);
    if (test.is_met(point_.objective)) return {rest.overshoot, {}};
  }
  Coordinates listed = point_.list_columns(slopes, curvatures);
  raise_with(listed, 0);
  return {rest.overshoot, std::move(listed)};
}

// It costs about as much as a step, so it is tried where it should succeed. Sweeps do nothing for heavy
// columns.
void L1Proof::try_relaxed_slopes(FunctionRef<void()> on_progress) {
  if (point_.block.has_heavy_columns()) return;
  const double allowed = test.allowed_gap(point_.objective);
  const double expected = point_.sum_over_coordinates([&](const Coordinate& at) {
    const double weight = point_.weights[at.column];
    return std::abs(weight) * violation(weight, at.gradient, at.penalty());
  });
  if (!(expected < std::min(allowed, expected_when_relaxed_ / 2))) return;
  expected_when_relaxed_ = expected;

  Buffer<double> slopes = copy_slopes(), room(slopes.size());
  find_room(point_.task, slopes, room);
  const bool room_is_curvature = point_.task.loss == LossKind::kLogistic;
  Coordinates listed =
      room_is_curvature ? Coordinates(point_.coordinates.size()) : point_.list_columns(slopes, room);
  if (room_is_curvature)
    for_each_index(listed.size(), point_.task.threads,
                   [&](std::size_t i) { listed[i] = point_.coordinates[i]; });
  // The penalty's share of the gap grows with the slack, and the rows' share with its square.
  const double slack = std::min(allowed / point_.penalty().norm_at(0), std::sqrt(test.tolerance())) / 4;
  // Relaxing may push a few columns that were not listed over their limits, which a further round mends.
  constexpr int kMostRounds = 3;
  for (int round = 0; round < kMostRounds && !listed.empty(); ++round) {
    point_.model->begin(room, listed);
    point_.model->narrow_to(listed);
    const bool is_relaxed =
        relax_slopes(*point_.model, point_.batches.get(), listed, point_.task, slack, on_progress, slopes);
    listed = raise_bound_by(slopes, room, 0).listed;
    if (!is_relaxed || test.is_met(point_.objective)) return;
    if (point_.objective - dual_value(point_.task, slopes, 1) > allowed) return;
  }
}

void L1Proof::score_afresh() {
  point_.score_afresh();
  const double terms = point_.sum_over_coordinates(
      [&](const Coordinate& at) { return std::abs(point_.weights[at.column]) * point_.x.norms[at.column]; });
  const double roundoff = point_.task.precision == Precision::kSingle ? 0x1p-24 : 0x1p-51;
  objective_noise_ = roundoff * terms * point_.slope_norm + product_error() * point_.objective;
}

}  // namespace lgpu::descent
