#include "solvers/descent/placed_screen.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/stopwatch.h"

namespace lgpu::descent {
namespace {

// At this width, a warp's lanes all read one row of the panel.
constexpr std::size_t kLeastGpuWidth = 32;

// Two devices' scores may differ by this many times the error that each allows for.
constexpr double kErrorsApart = 8;

// Whether `b` has each hit of `a` with about the same score, unless rounding could have cut that row off.
bool has_hits_of(const Screen::HighestQuery& a, const Screen::HighestQuery& b, const RowMatrix& x,
                 double score_error) {
  const double error = kErrorsApart * score_error * std::sqrt(a.weights->squared_norm());
  const float cut =
      b.hits.size() < b.limit ? b.floor : std::ranges::min(b.hits, {}, &Screen::Hit::score).score;
  return std::ranges::all_of(a.hits, [&](Screen::Hit hit) {
    if (hit.row >= x.rows) return false;
    const double allowed = error * std::sqrt(x.squares(hit.row)) + 0x1p-22 * std::abs(hit.score);
    const auto same = std::ranges::lower_bound(b.hits, hit.row, {}, &Screen::Hit::row);
    if (same == b.hits.end() || same->row != hit.row) return hit.score - allowed <= cut;
    return std::abs(same->score - hit.score) <= allowed || same->score == hit.score;
  });
}

}  // namespace

PlacedScreen::PlacedScreen(const RowMatrix& x, std::span<const double> row_weights, std::size_t problems,
                           const Resources& resources)
    : x_(x),
      row_weights_(row_weights),
      problems_(problems),
      threads_(resources.threads),
      placer_(resources.device, resources.gpus, resources.observer),
      whole_(make_cpu_screen(x, {0, x.rows}, row_weights, threads_)) {
  placer_.wants_gpu(times_for(1));
  place();
}

ExpectedTimes PlacedScreen::times_for(double share) const {
  const GpuShape shape{static_cast<double>(x_.rows), static_cast<double>(x_.columns()),
                       static_cast<double>(x_.entries), x_.dense,
                       x_.precision == Precision::kSingle ? 4.0 : 8.0};
  return screen_times(shape.share_of_rows(share), problems_, threads_);
}

void PlacedScreen::place() {
  Stopwatch stopwatch;
  placer_.try_gpus([&] { place_on_gpus(); });
  if (parts_.empty()) placer_.note_cpu();
  placer_.use().start_seconds += stopwatch.lap();
}

void PlacedScreen::place_on_gpus() {
  const GpuModule& cuda = load_gpu_module();
  std::vector<GpuScreenJob> jobs;
  GpuPlan plan = deal_rows(cuda, jobs);
  if (!placer_.accepts(plan, times_for(plan.gpu_share))) return;
  std::vector<std::unique_ptr<GpuScreen>> parts;
  placer_.follow(plan, [&] {
    for (std::size_t g = 0; g < jobs.size(); ++g) parts.push_back(cuda.make_screen(jobs[g], plan.grants[g]));
  });
  placer_.note_memory();
  parts_ = std::move(parts);
  if (plan.needs_cpu) rest_ = make_cpu_screen(x_, {jobs.back().rows.last, x_.rows}, row_weights_, threads_);
}

// Adds a job for each of the plan's grants.
GpuPlan PlacedScreen::deal_rows(const GpuModule& cuda, std::vector<GpuScreenJob>& jobs) const {
  GpuPlan plan = grant_gpus(cuda, placer_.options(), placer_.fill());
  const std::vector<GpuGrant> grants = std::exchange(plan.grants, {});
  const GpuScreenJob whole{x_, {0, x_.rows}, row_weights_, kLeastGpuWidth, score_error(), threads_};
  plan.whole_bytes = cuda.screen_bytes(whole, grants.front()) + placer_.options().library_bytes;
  std::size_t dealt = 0;
  for (std::size_t g = 0; g < grants.size(); ++g) {
    const Range share{dealt, dealt + divide_up(x_.rows - dealt, grants.size() - g)};
    const GpuScreenJob job = largest_job(cuda, grants[g], share);
    if (job.rows.size() == 0) continue;
    dealt = jobs.emplace_back(job).rows.last;
    plan.grants.push_back(grants[g]);
  }
  plan.needs_cpu = dealt < x_.rows;
  plan.gpu_share = static_cast<double>(dealt) / static_cast<double>(x_.rows);
  return plan;
}

// It gives up width before rows, and may have none left.
GpuScreenJob PlacedScreen::largest_job(const GpuModule& cuda, const GpuGrant& grant, Range wanted) const {
  const std::size_t widest = std::clamp(std::bit_ceil(problems_), kLeastGpuWidth, kWidestScreen);
  GpuScreenJob job{x_, wanted, row_weights_, widest, score_error(), threads_};
  const auto fits = [&] { return job.rows.size() == 0 || grant.has_room_for(cuda.screen_bytes(job, grant)); };
  while (job.width > kLeastGpuWidth && !fits()) job.width /= 2;
  if (fits()) return job;
  std::size_t fitting = wanted.first;
  for (std::size_t too_many = wanted.last; fitting + 1 < too_many;) {
    job.rows.last = std::midpoint(fitting, too_many);
    (fits() ? fitting : too_many) = job.rows.last;
  }
  job.rows.last = fitting;
  return job;
}

std::size_t PlacedScreen::width() const {
  return parts_.empty() ? whole_->width() : std::max(whole_->width(), kWidestScreen);
}

DeviceUse PlacedScreen::use(double load_seconds, double seconds) const {
  DeviceUse use = placer_.use();
  use.load_seconds = load_seconds;
  use.solve_seconds = seconds - use.start_seconds;
  use.method = "descent";
  return use;
}

void PlacedScreen::move_to_cpu() {
  parts_.clear();
  rest_.reset();
}

bool PlacedScreen::try_on_gpus(FunctionRef<void()> work) {
  for (; !parts_.empty(); place()) {
    try {
      work();
      return true;
    } catch (const DeviceError& failure) {
      move_to_cpu();
      placer_.recover_from(failure);
    }
  }
  return false;
}

void PlacedScreen::run_on_cpu(FunctionRef<void()> work) {
  Stopwatch stopwatch;
  work();
  placer_.use().passes.seconds += stopwatch.lap();
}

void PlacedScreen::find_highest(std::span<HighestQuery> queries) {
  if (!queries.empty() && !try_on_gpus([&] { find_on_gpus(queries); }))
    run_on_cpu([&] { whole_->find_highest(queries); });
}

void PlacedScreen::sum_losses(LossKind loss, std::span<LossQuery> queries) {
  if (!queries.empty() && !try_on_gpus([&] { sum_on_gpus(loss, queries); }))
    run_on_cpu([&] { whole_->sum_losses(loss, queries); });
}

void PlacedScreen::find_on_gpus(std::span<HighestQuery> queries) {
  for (const auto& part : parts_) part->start_highest(queries);
  const HighestQuery& sample = queries[calls_++ % queries.size()];
  HighestQuery repeated = sample;
  whole_->find_highest({&repeated, 1});
  if (rest_) rest_->find_highest(queries);

  std::vector<std::vector<std::vector<Hit>>> by_part;
  for (const auto& part : parts_) by_part.push_back(part->finish_highest());
  parallel_for(threads_, queries.size(), [&](std::size_t q) {
    std::vector<Hit> hits;
    for (const auto& found : by_part) hits.insert(hits.end(), found[q].begin(), found[q].end());
    if (rest_) hits.insert(hits.end(), queries[q].hits.begin(), queries[q].hits.end());
    if (hits.size() > queries[q].limit) keep_highest(hits, queries[q].limit);
    queries[q].hits = std::move(hits);
  });
  if (!has_hits_of(sample, repeated, x_, score_error()) || !has_hits_of(repeated, sample, x_, score_error()))
    fail_self_check("the rows near a label's margin");
}

void PlacedScreen::sum_on_gpus(LossKind loss, std::span<LossQuery> queries) {
  for (const auto& part : parts_) part->start_losses(loss, queries);
  const LossQuery& sample = queries[calls_++ % queries.size()];
  LossQuery repeated = sample;
  whole_->sum_losses(loss, {&repeated, 1});
  for (LossQuery& query : queries) query.loss = 0;
  if (rest_) rest_->sum_losses(loss, queries);

  for (const auto& part : parts_) {
    const std::vector<double> sums = part->finish_losses();
    for (std::size_t q = 0; q < queries.size(); ++q) queries[q].loss += sums[q];
  }
  // Rounding errors in the scores are far smaller than this share of the objective.
  constexpr double kLossesApart = 1e-3;
  const double objective = repeated.loss + sample.weights->squared_norm() / 2;
  if (std::isfinite(objective) && !(std::abs(sample.loss - repeated.loss) <= kLossesApart * objective))
    fail_self_check("a label's loss");
}

}  // namespace lgpu::descent
