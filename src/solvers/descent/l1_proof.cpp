#include "solvers/descent/l1_proof.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "solvers/descent/l1_step.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {

L1Proof::L1Proof(L1Point& point, double tolerance) : test(tolerance), point_(point) {
  const Buffer<double>& norms = point.x.norms;
  for (std::size_t j = 0; j < norms.size(); ++j) {
    if (norms[j] > largest_light_norm_ && point.is_light(j)) largest_light_norm_ = norms[j];
  }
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
  double sum = 0;
  for (const Coordinate& at : point_.coordinates) sum += point_.x.norms[at.column];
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

// The gradients are taken to be off by `error` times their columns' norms.
std::vector<GradientBound> L1Proof::bound_light_gradients(std::span<const Coordinate> listed,
                                                          double error) const {
  std::vector<GradientBound> bounds;
  bounds.reserve(listed.size() + 1);
  bounds.push_back(
      {1 + error * largest_light_norm_, static_cast<double>(point_.weights.size() - listed.size())});
  for (const Coordinate& at : listed) {
    if (at.place == 0) bounds.push_back({std::abs(loss_gradient(at)) + error * point_.x.norms[at.column]});
  }
  return bounds;
}

// See choose_shrinkage(). This is its value at the optimum.
double L1Proof::growth() const { return 2 * point_.penalty().at(0) - point_.penalty().norm_at(0); }

// The rows' terms are concave and 0 at 0, so slopes that may yet change by a share lose at most that of them.
double L1Proof::bound_by(std::span<const double> slopes, std::span<const GradientBound> gradients,
                         double share) const {
  const auto [factor, price] = choose_shrinkage(gradients, point_.task.ridge, growth());
  return (1 - share) * dual_value(point_.task, slopes, factor) - price;
}

// About a lower bound on the gap of the shrunken slopes, which takes no pass over the rows.
double L1Proof::least_gap_of_slopes() const {
  const auto [factor, price] =
      choose_shrinkage(bound_light_gradients(point_.coordinates, 0), point_.task.ridge, growth());
  double pull = 0;
  for (const Coordinate& at : point_.coordinates) pull += point_.weights[at.column] * loss_gradient(at);
  const double penalty = point_.penalty().at(0);
  return penalty + price + factor * pull + (1 - factor) * (1 - factor) * (point_.objective - penalty) / 4;
}

// By the rows' own slopes.
void L1Proof::raise_bound() {
  if (!point_.block.rotation.last_is_free) {
    const double error = product_error() * point_.slope_norm;
    std::vector<GradientBound> gradients = bound_light_gradients(point_.coordinates, error);
    for (const Coordinate& at : point_.coordinates) {
      if (at.place > 0)
        gradients.push_back({std::abs(loss_gradient(at)) + error * point_.x.norms[at.column]});
    }
    test.raise_bound(bound_by(point_.slopes, gradients, 0));
  }
  if (point_.block.size() == 0) return;
  // The signs of dependent columns may contradict each other, if their weights are too small to matter.
  if (raise_bound_by({point_.slopes.begin(), point_.slopes.end()}, 0).overshoot > test.tolerance()) {
    const double negligible =
        test.allowed_gap(point_.objective) / static_cast<double>(4 * point_.block.size());
    raise_bound_by({point_.slopes.begin(), point_.slopes.end()}, negligible);
  }
}

Correction L1Proof::raise_bound_by(std::vector<double> slopes, double negligible) {
  std::vector<double> weights;
  for (const std::uint32_t column : point_.block.packed) weights.push_back(point_.weights[column]);
  Correction rest =
      correct_slopes(point_.block, point_.task, weights, negligible, slopes, 1e-3 * test.tolerance());
  if (!std::isfinite(rest.overshoot)) return rest;
  const auto raise_with = [&](std::span<const Coordinate> listed, double distance) {
    const double error = product_error() * (std::sqrt(dot(slopes, slopes)) + distance) + distance + rest.norm;
    std::vector<GradientBound> gradients = bound_light_gradients(listed, error);
    for (const double size : rest.gradients) gradients.push_back({size});
    test.raise_bound(bound_by(slopes, gradients, rest.share));
  };
  // Slopes that are close enough to the point's own need no pass.
  const double distance =
      std::sqrt(std::inner_product(slopes.begin(), slopes.end(), point_.slopes.begin(), 0.0, std::plus(),
                                   [](double a, double b) { return (a - b) * (a - b); }));
  if (distance * largest_light_norm_ * point_.penalty().norm_at(0) < test.allowed_gap(point_.objective)) {
    raise_with(point_.coordinates, distance);
    if (test.is_met(point_.objective)) return rest;
  }
  raise_with(point_.list_columns(slopes, point_.curvatures), 0);
  return rest;
}

// It costs about as much as a step, so it is tried where it should succeed. Sweeps do nothing for heavy
// columns.
void L1Proof::try_relaxed_slopes(FunctionRef<void()> on_progress) {
  if (point_.block.has_heavy_columns()) return;
  const double allowed = test.allowed_gap(point_.objective);
  double expected = 0;
  for (const Coordinate& at : point_.coordinates) {
    const double weight = point_.weights[at.column];
    expected += std::abs(weight) * violation(weight, at.gradient, at.penalty());
  }
  if (!(expected < std::min(allowed, expected_when_relaxed_ / 2))) return;
  expected_when_relaxed_ = expected;

  std::vector<double> slopes(point_.slopes.begin(), point_.slopes.end()), room(slopes.size());
  find_room(point_.task, slopes, room);
  const bool room_is_curvature = point_.task.loss == LossKind::kLogistic;
  std::vector<Coordinate> listed = room_is_curvature ? point_.coordinates : point_.list_columns(slopes, room);
  point_.model->begin(room, listed);
  point_.model->narrow_to(listed);
  // The penalty's share of the gap grows with the slack, and the rows' share with its square.
  const double slack = std::min(allowed / point_.penalty().norm_at(0), std::sqrt(test.tolerance())) / 4;
  relax_slopes(*point_.model, listed, point_.task, slack, on_progress, slopes);
  raise_bound_by(std::move(slopes), 0);
}

void L1Proof::score_afresh() {
  point_.score_afresh();
  double terms = 0;
  for (const Coordinate& at : point_.coordinates)
    terms += std::abs(point_.weights[at.column]) * point_.x.norms[at.column];
  const double roundoff = point_.task.precision == Precision::kSingle ? 0x1p-24 : 0x1p-51;
  objective_noise_ = roundoff * terms * point_.slope_norm + product_error() * point_.objective;
}

}  // namespace lgpu::descent
