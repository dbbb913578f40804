// The parts of the Newton methods' decisions, on scalars.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "solvers/block_proof.h"
#include "solvers/gap_test.h"
#include "solvers/newton/cg_effort.h"
#include "solvers/newton/continuation.h"
#include "solvers/newton/radius.h"
#include "solvers/newton/rounding.h"
#include "solvers/newton/smoothing.h"
#include "solvers/newton/subspace_model.h"
#include "solvers/newton/trust_region.h"
#include "solvers/softmax/proof.h"
#include "support/catch.h"

namespace lgpu::test {
namespace {

TEST_CASE("the gap test keeps the best bound, and charges the objective's noise") {
  GapTest test(0.01);
  CHECK(test.gap(200) == 200);
  CHECK(test.is_met(0));
  for (const double bound : {150.0, 198.5, 100.0, std::nan(""), -HUGE_VAL}) test.raise_bound(bound);
  CHECK(test.gap(200) == 1.5);
  CHECK(test.is_met(200, 0.5));
  CHECK(!test.is_met(200, 0.6));
  CHECK(!test.is_met(201));
  CHECK(!test.is_met(std::nan("")));

  GapTest near_zero(0.01);
  CHECK(!near_zero.is_met(1e-30));
  near_zero.allow_for_free_bias(1e6);
  CHECK(near_zero.is_met(0.9e-8));
  CHECK(!near_zero.is_met(1.1e-8));
}

TEST_CASE(
    "near the goal, steps are shortened to the mean of points weighted by their inverse squared gradients") {
  const double fall = GENERATE(0.1, 0.6, 0.9);
  Smoothing smoothing;
  double norm = 4 / std::pow(fall, 5.5), inverse_squares = 0;
  for (int step = 0; step < 12; ++step, norm *= fall) {
    smoothing.note(norm, 1);
    if (norm < 4) inverse_squares += 1 / (norm * norm);
    const double next = 1 / std::pow(fall * norm, 2);
    CHECK(smoothing.share() == Approx(next / (next + inverse_squares)));
  }
}

TEST_CASE("a step takes an empty place of the basis, or else the oldest that is not kept for good") {
  const bool deflated = GENERATE(false, true);
  constexpr int kEmpty = -1, kForGood = 1000;
  std::vector<int> filled_at(kBasisSize, kEmpty);
  for (int step = 0; step < 30; ++step) {
    if (deflated && step == BasisPlaces::kDeflating) filled_at[BasisPlaces::kDeflating] = kForGood;
    const BasisPlaces places = deflated ? BasisPlaces::deflated(step) : BasisPlaces::plain(step);
    REQUIRE(filled_at.begin() + places.newest == std::ranges::min_element(filled_at));
    filled_at[places.newest] = step == 0 ? kForGood : step;
    REQUIRE(filled_at.begin() + places.count == std::ranges::find(filled_at, kEmpty));
  }
}

TEST_CASE("steps keep some length where the gradient does not fall") {
  const double norm = GENERATE(0.0, 2.0);
  Smoothing smoothing;
  for (int step = 0; step < 100; ++step) smoothing.note(norm, 1);
  CHECK(smoothing.share() == Approx(0.15).margin(1e-3));
}

// One of two ranks, which takes the larger of its own value and the last that the other had.
class SecondRank final : public Communicator {
 public:
  explicit SecondRank(double& largest) : largest_(largest) { size_ = 2; }

 private:
  void reduce_in_place(void* values, std::size_t /*count*/, Number /*type*/, Reduction reduction) override {
    auto* const own = static_cast<double*>(values);
    if (reduction == Reduction::kMost) largest_ = *own = std::max(*own, largest_);
  }

  double& largest_;
};

TEST_CASE("ranks that store their rows differently agree on softmax's gap") {
  const auto gap_of = [](std::size_t stride, Communicator* ranks) {
    Dataset data;
    data.precision = Precision::kSingle;
    data.rows = 1000;
    data.stride = stride;
    const Job job{.data = &data, .labels = {}, .part = {ranks}};
    const softmax::ClassVectors vectors(job, 3);
    return softmax::Proof(job, vectors, 0.01).gap({.weights = {}, .objective = 100, .rows = {}});
  };
  const double dense = gap_of(16, nullptr);
  REQUIRE(gap_of(0, nullptr) < dense);
  double largest = 0;
  SecondRank rank(largest);
  CHECK(gap_of(16, &rank) == dense);
  CHECK(gap_of(0, &rank) == dense);
}

TEST_CASE("the radius is unbounded until a step disappoints, and grows only at its boundary") {
  Radius radius;
  radius.update({.norm = 8, .length = 1}, 0.5);
  CHECK(std::isinf(radius.value()));
  radius.update({.norm = 8, .length = 3}, 0.1);
  CHECK(radius.value() == 4);
  radius.update({.norm = 2, .length = 1}, 1);
  CHECK(radius.value() == 4);
  radius.update({.norm = 4, .length = 1, .hit_boundary = true}, 1);
  CHECK(radius.value() == 16);
  radius.update({.norm = 16, .length = 0.5, .hit_boundary = true}, std::nan(""));
  CHECK(radius.value() == 2);
}

TEST_CASE("CG works harder as the steps gain less and as a solve grows long") {
  const auto effort = [](const Progress& progress) {
    ProblemState::Limits limits;
    choose_cg_effort(progress, limits);
    return limits;
  };
  CHECK(effort({.last_gain = HUGE_VAL}).forcing == 0.5);
  CHECK(effort({.last_gain = 1e-8}).forcing == Approx(0.01));
  CHECK(effort({.last_gain = 0}).forcing == 0.001);
  CHECK(effort({.gradient_goal = 10}).residual_squares < 100);
  CHECK(effort({.gradient_goal = 0}).residual_squares == 0);
  CHECK(effort({.iterations = 30}).least_steps == 1);
  CHECK(effort({.iterations = 230}).least_steps == 100);
  CHECK(effort({.iterations = 31}).forcing == 0.01);
  CHECK(effort({.columns = 100}).most_steps > 100);
  CHECK(effort({.columns = 1'000'000}).most_steps == 1000);
}

TEST_CASE("the rounding model covers what float32 does to a squared loss") {
  constexpr std::size_t kRows = 500;
  std::mt19937 random(GENERATE(1, 2, 3, 4, 5));
  std::normal_distribution<double> normal;
  const double offset = GENERATE(0.0, 1000.0);  // it cancels in the scores
  const std::array<float, 2> w = {1.25F, -1.25F};
  ProblemState state;
  double squares = 0, loss = 0;
  std::array<double, 2> gradient = {}, rounded_gradient = {}, residual = {};
  for (std::size_t row = 0; row < kRows; ++row) {
    const std::array x = {offset + normal(random), offset + normal(random)};
    const double error = w[0] * x[0] + w[1] * x[1] - 1;
    const float rounded = w[0] * static_cast<float>(x[0]) + w[1] * static_cast<float>(x[1]) - 1;
    loss += error * error;
    state.trial.loss += rounded * rounded;
    state.trial.slope_squares += 4 * rounded * rounded;
    for (std::size_t j = 0; j < 2; ++j) {
      gradient[j] += 2 * error * x[j];
      residual[j] += 2 * rounded * x[j];
      rounded_gradient[j] += 2 * rounded * static_cast<float>(x[j]);
      squares += x[j] * x[j];
      state.trial.weighted_squares += 2 * x[j] * x[j] * w[j] * w[j];
    }
  }
  state.trial.objective = state.trial.loss;
  state.cg.trace = 2 * squares;
  Dataset data;
  data.rows = kRows;
  const RoundingModel::Noise in_double = RoundingModel(data).noise(state, squares, 0);
  data.precision = Precision::kSingle;
  const RoundingModel::Noise noise = RoundingModel(data).noise(state, squares, 0);
  const auto distance = [&](const auto& to) {
    return std::hypot(to[0] - rounded_gradient[0], to[1] - rounded_gradient[1]);
  };
  CHECK(std::abs(state.trial.loss - loss) <= noise.objective);
  CHECK(distance(residual) <= noise.residual);
  CHECK(distance(gradient) <= noise.gradient);
  CHECK(noise.objective <= 1e-3 * loss);
  CHECK(in_double.gradient <= 1e-6 * noise.gradient);
}

TEST_CASE("an enclosed solution covers the noise, and a matrix that may be singular has none") {
  const std::vector<double> matrix = {4e18, 1e9, 1e9, 1};
  const auto solution = enclose_solution(matrix, 1e-12, std::vector{7e9, 4.0}, std::vector{0.0, 0.3});
  REQUIRE(solution);
  CHECK(solution->value[0] == Approx(1e-9));
  CHECK(solution->value[1] == Approx(3));
  CHECK(solution->largest[0] == Approx(1.1e-9));
  CHECK(solution->largest[1] == Approx(3.4));

  const std::vector<double> parallel = {1, 1 - 1e-9, 1 - 1e-9, 1}, ones = {1, 1};
  CHECK(enclose_solution(parallel, 1e-12, ones, ones));
  CHECK(!enclose_solution(parallel, 1e-9, ones, ones));
  CHECK(!enclose_solution(std::vector{0.0}, 0, std::vector{1.0}, std::vector{0.0}));
}

// w^2 / 2 + 50 (b + w - 1)^2 has its optimum, 0, at w = 0 and b = 1.
TEST_CASE("the proof in a block bounds what is left, where the reach allows it") {
  const double w = GENERATE(0.0, 0.3, -2.0), b = GENERATE(0.99, 1.0, 1.5, 3.0);
  const double slope = 100 * (b + w - 1);
  const ColumnBlock block{.columns = {{.largest = 1}}, .last_is_free = true, .other_squares = 1};
  const BlockHessian hessian{{100}, {100 * 100}};
  BlockPoint point{.gradient = {slope}, .light_norm = std::abs(w + slope), .rows = 1, .reach = HUGE_VAL};
  const BlockVerdict verdict = prove_with_block(block, point, hessian);
  const double left = w * w / 2 + slope * slope / 200;
  CHECK(verdict.gap >= left * (1 - 1e-12));
  if (slope == 0) CHECK(verdict.gap == Approx(left));
  CHECK(b + verdict.step.at(0) == Approx(1 - w));

  point.reach = std::abs(b + w - 1);
  if (slope != 0) CHECK(std::isinf(prove_with_block(block, point, hessian).gap));
}

TEST_CASE("a small gradient ends a problem only with a small gap, and the other way round") {
  const Dataset data;
  const auto ending_at = [&](double objective, double gradient_norm) {
    TrustRegion region({.data = &data, .labels = {}}, {.gradient = 0.01, .gap = 0.01}, 100);
    ProblemState state;
    state.trial = {.objective = 1e9, .gradient_squares = 1e6 * 1e6};
    region.start({state});
    state.trial = {.objective = objective, .gradient_squares = gradient_norm * gradient_norm};
    region.jump({state});
    CHECK(region.status().gap == Approx(std::min(objective, gradient_norm * gradient_norm / 2)));
    return region.status().termination;
  };
  CHECK(ending_at(5000, 9.9) == Termination::kConverged);
  CHECK(ending_at(5000, 10.1) == Termination::kRunning);
  CHECK(ending_at(5000, 9000) == Termination::kRunning);
  CHECK(ending_at(1e10, 9000) == Termination::kConverged);
  CHECK(ending_at(1e10, 11000) == Termination::kRunning);
}

TEST_CASE("stages that all drag on leave iterations for the true cost, within the limit") {
  Batch batch;
  batch.entries.emplace_back().problem = {
      .loss = LossKind::kSquaredHinge, .positive_cost = 1, .negative_cost = 1};
  batch.most_iterations = GENERATE(300, 329, 400, 2000);
  std::vector<Batch> parts;
  const std::vector<SolverStatus> ends = solve_in_stages(batch, false, 1e12, [&](const Batch& part, bool) {
    parts.push_back(part);
    SolverStatus end;
    end.termination = Termination::kOutOfIterations;
    end.iterations = part.most_iterations;
    return std::vector{end};
  });
  CHECK(parts.size() > 5);
  CHECK(parts.back().entries[0].problem.positive_cost == 1);
  CHECK(parts.back().most_iterations >= kIterationsBeforeStages);
  CHECK(ends[0].iterations == batch.most_iterations);
}

TEST_CASE("only a stiff problem has stages, and the first is an easy one") {
  CHECK(cost_stages(50).empty());
  const std::vector<double> shares = cost_stages(1e7);
  REQUIRE(shares.size() > 2);
  CHECK(shares.front() * 1e7 <= 100);
  CHECK(shares.back() < 1);
  for (std::size_t i = 1; i < shares.size(); ++i)
    CHECK(shares[i] / shares[i - 1] == Approx(1 / shares.back()));
  CHECK(cost_stages(HUGE_VAL).size() < 100);
}

}  // namespace
}  // namespace lgpu::test
