// Rescoring's features stay here for all folds and rounds. The solver copies its rows from them.

#include <algorithm>
#include <bit>
#include <cfloat>
#include <climits>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "cuda/arrays/cuda_array.h"
#include "cuda/linear/tally.h"
#include "cuda/rescore/cuda_fold_rows.h"
#include "cuda/runtime/device_scope.h"
#include "cuda/runtime/gpu.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"
#include "device/policy.h"
#include "rescore/psm_table.h"

namespace lgpu::rescore {
namespace {

// A training set. The arrays are by place.
struct Places {
  std::size_t size, targets;
  std::uint32_t* rows;
  float* scores;  // model after model
  float* least_margins;
  std::uint8_t* marks;
  std::uint8_t* flags;  // from the host, or for a selection
};

// A thread reads its row once for all models, whose weights come from the cache.
struct ScorePlaces {
  LGPU_DEVICE void operator()(std::size_t i) const {
    using Floats = gpu::Pack<float>;
    constexpr unsigned kModels = FoldRows::kMostModels;
    const Floats* row = Floats::at(features + places.rows[i] * stride);
    float sums[kModels] = {};
    for (std::size_t p = 0; p < stride / Floats::kSize; ++p) {
      const Floats values = row[p];
      LGPU_UNROLL(kModels)
      for (unsigned c = 0; c < kModels; ++c) {
        if (c >= count) continue;
        const Floats weights = Floats::at(models + c * stride)[p];
        for (unsigned k = 0; k < Floats::kSize; ++k) sums[c] += values.of[k] * weights.of[k];
      }
    }
    float least = INFINITY;
    LGPU_UNROLL(kModels)
    for (unsigned c = 0; c < kModels; ++c) {
      if (c >= count) continue;
      places.scores[c * places.size + i] = sums[c];
      const float margin = i < places.targets ? sums[c] : -sums[c];
      if (margin < least) least = margin;
    }
    places.least_margins[i] = least;
  }

  Places places;
  const float *features, *models;
  std::size_t stride, count;
};

// As rescore::accept(), on scores that ascend among the targets and among the decoys.
struct AcceptSorted {
  LGPU_DEVICE void operator()(std::size_t /*one*/) const {
    const auto decoys = static_cast<std::ptrdiff_t>(size - targets);
    Accepted accepted{targets, -INFINITY};
    while (accepted.targets > 0) {
      const std::ptrdiff_t allowed = most_decoys(accepted.targets, rule);
      if (allowed >= decoys) break;
      if (allowed >= 0) accepted.above = sorted[size - 1 - allowed];
      const std::size_t count = allowed >= 0 ? count_above(accepted.above) : 0;
      if (count >= accepted.targets) break;
      accepted.targets = count;
    }
    *out = accepted.targets > 0 ? accepted : Accepted{};
  }

  LGPU_DEVICE std::size_t count_above(float bound) const {
    std::size_t first = 0;
    for (std::size_t last = targets; first < last;) {
      const std::size_t middle = (first + last) / 2;
      sorted[middle] > bound ? last = middle : first = middle + 1;
    }
    return targets - first;
  }

  const float* sorted;
  std::size_t size, targets;
  FdrRule rule;
  Accepted* out;
};

// It flags the places that have joined or left.
struct MarkMembers {
  LGPU_DEVICE void operator()(std::size_t i) const {
    const bool member = i >= places.targets || (scores[i] > above && !(heeds_flags && places.flags[i] != 0));
    places.flags[i] = member != ((places.marks[i] & kMember) != 0) ? 1 : 0;
    places.marks[i] = member ? kMember : 0;
  }

  Places places;
  const float* scores;
  float above;
  bool heeds_flags;
};

struct MarkHeldOut {
  LGPU_DEVICE void operator()(std::size_t i) const {
    places.marks[i] = (places.marks[i] & kMember) | (heeds_flags && places.flags[i] != 0 ? kHeldOut : 0);
  }

  Places places;
  bool heeds_flags;
};

struct FlagChoice {
  LGPU_DEVICE void operator()(std::size_t i) const {
    const bool taken = choice.takes(i, places.marks[i], places.least_margins[i]);
    places.flags[i] = taken ? 1 : 0;
    if (taken && gives) places.marks[i] |= kGiven;
  }

  Places places;
  Choice choice;
  bool gives;
};

struct FillPicks {
  LGPU_DEVICE void operator()(std::size_t i) const { picks[i] = row; }

  std::uint32_t* picks;
  std::uint32_t row;
};

// With only a few sizes, one solve finds the memory of an earlier one in the pool. It adds at most a quarter.
std::size_t round_size(std::size_t rows) {
  return round_up(rows, std::max<std::size_t>(std::bit_floor(rows) / 4, 1));
}

class CudaFoldRows final : public FoldRows {
 public:
  CudaFoldRows(const FeatureMatrix& matrix, int threads, const GpuGrant& grant)
      : matrix_(matrix), device_(grant.gpu) {
    if (matrix.rows > INT_MAX) throw OverGrant("there are more rows than a GPU can index");
    const std::size_t rows = matrix.rows, values = rows * matrix.stride;
    const gpu::DeviceScope scope(device_);
    auto hold = std::make_unique<gpu::Gpu>(grant, std::min(values * sizeof(float), kUsualCopy), threads);
    features_ = hold->allocate<float>(values + matrix.stride);
    hold->stream().clear(features_ + values, matrix.stride * sizeof(float));
    places_ = {.size = 0,
               .targets = 0,
               .rows = hold->allocate<std::uint32_t>(rows),
               .scores = hold->allocate<float>(kMostModels * rows),
               .least_margins = hold->allocate<float>(rows),
               .marks = hold->allocate<std::uint8_t>(rows),
               .flags = hold->allocate<std::uint8_t>(rows)};
    sorted_ = hold->allocate<float>(rows);
    picks_ = hold->allocate<std::uint32_t>(round_size(rows));
    models_ = hold->allocate<float>(kMostModels * matrix.stride);
    accepted_ = hold->allocate<Accepted>(kMostModels);
    picked_ = hold->allocate<int>(1);
    // Without scratch, CUB only says how much it needs.
    scratch_bytes_ = std::max(sort(nullptr, {0, rows}, nullptr), pick(nullptr, {0, rows}, 0, nullptr));
    scratch_ = hold->allocate<std::byte>(scratch_bytes_);
    hold->stream().upload(features_, matrix.values.data(), values * sizeof(float));
    selection_ = gpu::make_cuda_array(device_);
    gpu_ = std::move(hold);
  }

  ~CudaFoldRows() override {
    const gpu::DeviceScope scope(device_, std::nothrow);
    selection_.reset();
    gpu_.reset();
  }

  void begin(std::span<const std::uint32_t> rows, std::size_t targets) override {
    const gpu::DeviceScope scope(device_);
    rows_ = rows;
    places_.size = rows.size();
    places_.targets = targets;
    stream().upload(places_.rows, rows.data(), rows.size_bytes());
    stream().clear(places_.marks, rows.size());
  }

  void score(std::span<const float> models) override {
    const gpu::DeviceScope scope(device_);
    const std::size_t count = models.size() / matrix_.stride;
    stream().upload(models_, models.data(), models.size_bytes());
    note(kScoreRows, count);
    launch(stream(), places_.size, ScorePlaces{places_, features_, models_, matrix_.stride, count});
    check_some_scores(count - 1, models.last(matrix_.stride));
  }

  std::vector<Accepted> accept(Range slots, const FdrRule& rule) override {
    const gpu::DeviceScope scope(device_);
    note(kSortScores, slots.size());
    for (std::size_t slot = slots.first; slot < slots.last; ++slot) {
      for (const Range side : {Range{0, places_.targets}, Range{places_.targets, places_.size}}) {
        if (side.size() > 0) sort(scores_at(slot), side, stream().get());
      }
      launch(stream(), 1, AcceptSorted{sorted_, places_.size, places_.targets, rule, accepted_ + slot});
    }
    return bring(accepted_ + slots.first, slots.size());
  }

  std::span<const float> scores(std::size_t slot) override {
    const gpu::DeviceScope scope(device_);
    return host_scores_ = bring(scores_at(slot), places_.size);
  }

  Members choose_members(std::size_t slot, float above, std::span<const std::uint8_t> passed_over) override {
    const gpu::DeviceScope scope(device_);
    stream().upload(places_.flags, passed_over.data(), passed_over.size());
    note(kFlagRows);
    launch(stream(), places_.size, MarkMembers{places_, scores_at(slot), above, !passed_over.empty()});
    const bool changed = pick_flagged(places_.flags, {0, places_.size}) > 0;
    return {pick_flagged(places_.marks, {0, places_.targets}), changed};
  }

  void begin_fit(std::span<const std::uint8_t> held_out) override {
    const gpu::DeviceScope scope(device_);
    stream().upload(places_.flags, held_out.data(), held_out.size());
    launch(stream(), places_.size, MarkHeldOut{places_, !held_out.empty()});
  }

  bool has_any(const Choice& choice) override {
    const gpu::DeviceScope scope(device_);
    note(kFlagRows);
    launch(stream(), places_.size, FlagChoice{places_, choice, false});
    return pick_flagged(places_.flags, {0, places_.size}) > 0;
  }

  Selection select(const Choice& choice) override {
    const gpu::DeviceScope scope(device_);
    note(kFlagRows);
    launch(stream(), places_.size, FlagChoice{places_, choice, choice.one_in == 1});
    const std::size_t targets = pick_flagged(places_.flags, {0, places_.targets});
    const std::size_t picked =
        targets + pick_flagged(places_.flags, {places_.targets, places_.size}, targets);
    const std::size_t size = round_size(picked);
    gpu::count_operation(kHandOverRows, 1, 1, size);
    launch(stream(), size - picked, FillPicks{picks_ + picked, static_cast<std::uint32_t>(matrix_.rows)});
    stream().mark();
    stream().wait_for_mark();
    selection_->show({.values = features_,
                      .precision = Precision::kSingle,
                      .rows = size,
                      .columns = matrix_.features + 1,
                      .row_stride = static_cast<std::int64_t>(matrix_.stride),
                      .column_stride = 1,
                      .picks = picks_});
    return {.size = size, .targets = targets, .on_gpu = selection_.get()};
  }

 private:
  static constexpr std::size_t kUsualCopy = std::size_t{16} << 20;

  gpu::Stream& stream() { return gpu_->stream(); }
  void note(GpuOperation operation, std::size_t models = 1) const {
    gpu::count_operation(operation, static_cast<double>(models), 1, places_.size);
  }
  const float* scores_at(std::size_t slot) const { return places_.scores + slot * places_.size; }

  template <class T>
  std::vector<T> bring(const T* device, std::size_t count) {
    std::vector<T> host(count);
    gpu_->start_download(host.data(), device, count * sizeof(T));
    gpu_->finish_downloads();
    return host;
  }

  // These two return the scratch that they need.
  std::size_t sort(const float* scores, Range places, cudaStream_t on) {
    std::size_t bytes = scratch_bytes_;
    gpu::check(
        cub::DeviceRadixSort::SortKeys(scratch_, bytes, scores + places.first, sorted_ + places.first,
                                       static_cast<int>(places.size()), 0, CHAR_BIT * sizeof(float), on),
        "cub::DeviceRadixSort");
    return bytes;
  }
  std::size_t pick(const std::uint8_t* flags, Range places, std::size_t first_pick, cudaStream_t on) {
    std::size_t bytes = scratch_bytes_;
    gpu::check(cub::DeviceSelect::Flagged(scratch_, bytes, places_.rows + places.first, flags + places.first,
                                          picks_ + first_pick, picked_, static_cast<int>(places.size()), on),
               "cub::DeviceSelect");
    return bytes;
  }

  // Lists the rows of the places whose flag is 1, and returns their number.
  std::size_t pick_flagged(const std::uint8_t* flags, Range places, std::size_t first_pick = 0) {
    if (places.size() == 0) return 0;
    pick(flags, places, first_pick, stream().get());
    return static_cast<std::size_t>(bring(picked_, 1).front());
  }

  // Other rows each time.
  void check_some_scores(std::size_t slot, std::span<const float> model) {
    constexpr std::size_t kRows = 32;
    if (places_.size == 0) return;
    const std::size_t first = scramble(++checks_) % places_.size;
    const std::vector<float> claims = bring(scores_at(slot) + first, std::min(kRows, places_.size - first));
    for (std::size_t i = 0; i < claims.size(); ++i) {
      double score = 0, size = FLT_MIN / FLT_EPSILON;  // below which products underflow
      for (std::size_t j = 0; j < model.size(); ++j) {
        const double term = double{model[j]} * matrix_.row(rows_[first + i])[j];
        score += term;
        size += std::abs(term);
      }
      const double slack = static_cast<double>(model.size()) * FLT_EPSILON * size;
      if (size < FLT_MAX && !(std::abs(claims[i] - score) <= slack)) fail_self_check("some rows' scores");
    }
  }

  const FeatureMatrix& matrix_;
  int device_;
  std::span<const std::uint32_t> rows_;
  std::vector<float> host_scores_;
  std::uint32_t checks_ = 0;
  std::size_t scratch_bytes_ = 0;
  std::unique_ptr<gpu::Gpu> gpu_;
  std::unique_ptr<GpuArray> selection_;

  // On the GPU.
  Places places_ = {};
  float* features_ = nullptr;  // and then a row of zeros
  float *models_ = nullptr, *sorted_ = nullptr;
  std::uint32_t* picks_ = nullptr;
  int* picked_ = nullptr;
  Accepted* accepted_ = nullptr;  // by slot
  std::byte* scratch_ = nullptr;
};

}  // namespace
}  // namespace lgpu::rescore

namespace lgpu::gpu {

std::unique_ptr<rescore::FoldRows> make_cuda_fold_rows(const rescore::FeatureMatrix& matrix, int threads,
                                                       const GpuGrant& grant) {
  return std::make_unique<rescore::CudaFoldRows>(matrix, threads, grant);
}

}  // namespace lgpu::gpu
