// This rank's rows are uploaded once. After that a product sends row numbers, weights and any pooled rows,
// and waits once for its sums. A working set sends its variables too, and waits once for them.

#include <algorithm>
#include <optional>
#include <vector>

#include "cuda/kernel/block_steps.cuh"
#include "cuda/kernel/kernel_products.h"
#include "cuda/linear/csr_product.cuh"
#include "cuda/runtime/device_scope.h"

namespace lgpu::gpu {
namespace {

using kernel::Sources;
using kernel::View;

constexpr std::size_t kRowThreads = 32;  // that copy one row together
constexpr std::size_t kStrideUnit = 4;   // cuBLAS is fastest on vectors aligned to 16 bytes

// Where a matrix has its elements.
struct Steps {
  std::size_t row, column;
};

// Writes rows out in full, over zeros.
template <class T>
struct SpreadRows {
  View<T> x;
  const std::uint32_t* rows;
  T* out;
  Steps steps;
  LGPU_PORTABLE void operator()(std::size_t thread) const {
    const std::size_t row = rows[thread / kRowThreads];
    T* const to = out + thread / kRowThreads * steps.row;
    if (x.starts == nullptr) {
      for (std::size_t j = thread % kRowThreads; j < x.width; j += kRowThreads) {
        const std::size_t at = row * x.width + j;
        to[j * steps.column] = x.unit != 0 ? x.unit * static_cast<T>(x.multiples[at]) : x.values[at];
      }
      return;
    }
    for (std::size_t e = x.starts[row] + thread % kRowThreads; e < x.starts[row + 1]; e += kRowThreads)
      to[x.columns[e] * steps.column] = x.values[e];
  }
};

template <class T>
struct CollectRows {
  View<T> x;
  const std::uint32_t* rows;
  const int* starts;
  int* indices;
  T* values;
  LGPU_PORTABLE void operator()(std::size_t thread) const {
    const std::size_t i = thread / kRowThreads;
    const std::size_t from = x.starts[rows[i]];
    const auto size = static_cast<std::size_t>(starts[i + 1] - starts[i]);
    for (std::size_t e = thread % kRowThreads; e < size; e += kRowThreads) {
      indices[starts[i] + e] = static_cast<int>(x.columns[from + e]);
      values[starts[i] + e] = x.values[from + e];
    }
  }
};

// Turns dot products into kernel values, source after source, and caches those whose source has a slot.
template <class T>
struct ApplyKernel {
  View<T> x, z;  // of the targets and of the sources
  const std::uint32_t *targets, *sources, *slots;
  std::size_t target_count, stride;
  const T*
      dots;  // with a row for each source; they may be where the values go. A precomputed kernel has none
  Steps dot_steps;
  T *values, *cache;
  LGPU_PORTABLE void operator()(std::size_t at) const {
    // A batch has fewer than 2^31 values, and dividing in 32 bits is much faster.
    const std::uint32_t j = static_cast<std::uint32_t>(at) / static_cast<std::uint32_t>(target_count);
    const std::size_t i = at - j * target_count;
    const T dot = dots == nullptr ? 0 : dots[j * dot_steps.row + i * dot_steps.column];
    const T value = x.value(targets[i], z, sources[j], dot);
    values[j * stride + i] = value;
    if (slots[j] != Sources::kNoSlot) cache[slots[j] * target_count + i] = value;
  }
};

// A working set's kernel matrix, in the place of its dot products if it has them. One half gives both.
template <class T>
struct FillSquare {
  View<T> z;
  const std::uint32_t* rows;
  std::size_t count, stride;
  T *square, *diagonal;
  bool has_dots;
  LGPU_PORTABLE void operator()(std::size_t at) const {
    const std::size_t i = static_cast<std::uint32_t>(at) / static_cast<std::uint32_t>(count),
                      j = at - i * count;
    if (j > i) return;
    const T dot = has_dots ? square[i * stride + j] : z.starts == nullptr ? 0 : merged_dot(rows[i], rows[j]);
    const T value = square[i * stride + j] = square[j * stride + i] = z.value(rows[i], z, rows[j], dot);
    if (i == j) diagonal[i] = value;
  }

  LGPU_PORTABLE T merged_dot(std::size_t a, std::size_t b) const {
    T sum = 0;
    for (std::size_t i = z.starts[a], j = z.starts[b]; i < z.starts[a + 1] && j < z.starts[b + 1];) {
      const std::uint32_t in_a = z.columns[i], in_b = z.columns[j];
      if (in_a == in_b) sum += z.values[i] * z.values[j];
      i += in_a <= in_b ? 1 : 0;
      j += in_b <= in_a ? 1 : 0;
    }
    return sum;
  }
};

// Adds up kernel rows, which are the first `count` or those in `slots`, for each output and target.
template <class T>
struct AddKernelRows {
  const T* rows;
  std::size_t stride;
  const std::uint32_t* slots;
  const double* weights;
  std::size_t count, outputs, target_count;
  double* sums;
  LGPU_PORTABLE void operator()(std::size_t at) const {
    const std::size_t target = at % target_count, output = at / target_count;
    const T* const column = rows + target;
    double sum = 0;
    LGPU_UNROLL(16)
    for (std::size_t j = 0; j < count; ++j)
      sum += weights[j * outputs + output] * column[(slots == nullptr ? j : slots[j]) * stride];
    sums[target * outputs + output] += sum;
  }
};

template <class T>
class CudaProducts final : public kernel::Products {
 public:
  CudaProducts(const kernel::Packed& packed, const GpuGrant& grant) : packed_(packed), number_(grant.gpu) {
    constexpr std::size_t kUsualCopy = 4 << 20;
    Gpu& gpu = gpu_.emplace(grant,
                            std::min(kUsualCopy, packed.entries() * sizeof(double) +
                                                     (packed.rows + 1) * sizeof(kernel::Variable)),
                            1);
    Rooms rooms;
    x_ = send(packed, rooms);
    const bool fits_in_full = packed.rows * row_stride() * sizeof(T) <= gpu.bytes_left() / 2;
    const bool in_full = packed.is_dense() || (kernel::suits_dense_products(packed) && fits_in_full);
    if (in_full && !is_precomputed()) blas_ = &gpu.blas();
    resident_ = gpu.holding();
  }

  ~CudaProducts() override {
    const DeviceScope scope(number_, std::nothrow);
    gpu_.reset();
  }

  std::size_t aim(std::span<const std::uint32_t> targets, std::size_t slots) override {
    const DeviceScope scope(number_);
    gpu_->free_since(resident_);
    rows_ = slots_ = {};
    weights_ = sums_ = {};
    pooled_ = {};
    square_ = {};
    variables_ = {};
    steps_ = {};
    count_ = targets.size();
    std::span<std::uint32_t> room;
    targets_ = send(targets, room);
    if (is_precomputed()) {
      allocate_batch(1);
    } else {
      blas_ != nullptr ? prepare_dense() : prepare_sparse(targets);
    }
    slots = std::min(slots, gpu_->bytes_left() / 2 / (count_ * sizeof(T)));
    cache_ = gpu_->allocate<T>(slots * count_);
    return slots;
  }

  void multiply(const Sources& sources, double* sums) override {
    const DeviceScope scope(number_);
    Stream& stream = gpu_->stream();
    const std::size_t total = sources.rows.size();
    const std::size_t outputs = sources.outputs(), results = outputs * count_;
    const View<T> z = &sources.from == &packed_ ? x_ : send(sources.from, pooled_);
    const std::uint32_t* const rows = send(sources.rows, rows_);
    const std::uint32_t* const slots = send(sources.slots, slots_);
    const double* const weights = send(sources.weights, weights_);
    double* const out = reserve(results, sums_);
    stream.clear(out, results * sizeof(double));
    if (sources.known > 0)
      launch(stream, results,
             AddKernelRows<T>{cache_, count_, slots, weights, sources.known, outputs, count_, out});
    for (std::size_t first = sources.known; first < total; first += batch_) {
      const std::size_t size = std::min(batch_, total - first);
      const Steps steps = is_precomputed()   ? Steps{}
                          : blas_ != nullptr ? multiply_dense(z, rows + first, size)
                                             : multiply_sparse(z, rows + first, size);
      launch(stream, size * count_,
             ApplyKernel<T>{x_, z, targets_, rows + first, slots + first, count_, values_stride(), dots_,
                            steps, values_, cache_});
      launch(stream, results,
             AddKernelRows<T>{values_, values_stride(), nullptr, weights + first * outputs, size, outputs,
                              count_, out});
    }
    gpu_->start_download(sums, out, results * sizeof(double));
    gpu_->finish_downloads();
  }

  std::optional<std::size_t> solve(const kernel::WorkingSet& set) override {
    const DeviceScope scope(number_);
    const std::size_t count = set.rows.size(), stride = round_up(count, kStrideUnit);
    const std::size_t values = (count + 1) * stride + (blas_ != nullptr ? count * row_stride() : 0);
    // A room that grows doubles, and the products need theirs too.
    const bool has_room = values <= square_.size() || 4 * values * sizeof(T) <= gpu_->bytes_left();
    if (!has_room || !fits_a_block<T>(count, set.rules.form.groups)) return std::nullopt;

    T* const square = reserve(values, square_);
    T* const diagonal = square + count * stride;
    const View<T> z = &set.from == &packed_ ? x_ : send(set.from, pooled_);
    const std::uint32_t* const rows = send(set.rows, rows_);
    if (blas_ != nullptr) {
      T* const full = diagonal + stride;
      spread_rows(z, rows, count, full);
      blas_->multiply<T>({count, count, x_.width}, {full, row_stride(), 0, CUBLAS_OP_T}, {full, row_stride()},
                         {square, stride});
    }
    launch(gpu_->stream(), count * count,
           FillSquare<T>{z, rows, count, stride, square, diagonal, blas_ != nullptr});
    send(std::span<const kernel::Variable>(set.variables), variables_);
    const kernel::StepArrays<T> arrays{set.rules, variables_.data(), count,   count,   square,
                                       stride,    diagonal,          nullptr, nullptr, nullptr};
    launch_steps(gpu_->stream(), arrays, reserve(1, steps_));
    std::size_t steps = 0;
    gpu_->start_download(set.variables.data(), variables_.data(), set.variables.size_bytes());
    gpu_->start_download(&steps, steps_.data(), sizeof steps);
    gpu_->finish_downloads();
    return steps;
  }

 private:
  // For a Packed's arrays.
  struct Rooms {
    std::span<std::size_t> starts;
    std::span<std::uint32_t> columns;
    std::span<T> values, norms;
    std::span<std::int16_t> multiples;
  };

  bool is_precomputed() const { return x_.function.kind == kernel::Kind::kPrecomputed; }
  // Of a row that is written out in full.
  std::size_t row_stride() const { return is_precomputed() ? 0 : round_up(x_.width, kStrideUnit); }
  std::size_t values_stride() const { return round_up(count_, kStrideUnit); }

  template <class V>
  V* reserve(std::size_t count, std::span<V>& room) {
    if (room.size() < count) {
      const std::size_t size = std::max({count, 2 * room.size(), std::size_t{2048}});
      room = {gpu_->allocate<V>(size), size};
    }
    return room.data();
  }

  template <class V>
  const V* send(std::span<const V> host, std::span<V>& room) {
    gpu_->stream().upload(reserve(host.size(), room), host.data(), host.size_bytes());
    return room.data();
  }

  View<T> send(const kernel::Packed& packed, Rooms& rooms) {
    View<T> view = packed.view<T>();
    if (packed.unit != 0) {
      view.multiples = send(std::span(view.multiples, packed.entries()), rooms.multiples);
    } else {
      view.values = send(std::span(view.values, packed.entries()), rooms.values);
    }
    view.norms = send(std::span(view.norms, packed.rows), rooms.norms);
    if (packed.is_dense()) return view;
    view.starts = send(std::span(packed.starts), rooms.starts);
    view.columns = send(std::span(view.columns, packed.entries()), rooms.columns);
    return view;
  }

  void prepare_dense() {
    dense_targets_ = gpu_->allocate<T>(count_ * row_stride());
    spread_rows(x_, targets_, count_, dense_targets_);
    allocate_batch(1);
    dots_ = values_;
  }

  void prepare_sparse(std::span<const std::uint32_t> targets) {
    const Csr<T>& csr = sparse_targets_.emplace(collect(targets));
    cut_long_rows(gpu_->stream(), csr);
    allocate_batch(2 + divide_up(csr.segments(), count_));
    dots_ = gpu_->allocate<T>(batch_ * values_stride());
    tails_ = gpu_->allocate<T>(batch_ * csr.segments());
  }

  // With `arrays` of a value for each source and target, it takes at most half of the memory that is left.
  void allocate_batch(std::size_t arrays) {
    constexpr std::size_t kMostBytes = std::size_t{1} << 30, kMostSources = 1024;
    const std::size_t values = std::min(gpu_->bytes_left() / 2, kMostBytes) / sizeof(T);
    batch_ = std::clamp<std::size_t>(values / (row_stride() + arrays * values_stride()), 1, kMostSources);
    while (panel_stride_for(batch_) != batch_) --batch_;
    panel_ = gpu_->zeros<T>(batch_ * row_stride());
    values_ = gpu_->allocate<T>(batch_ * values_stride());
  }

  void spread_rows(const View<T>& from, const std::uint32_t* rows, std::size_t count, T* out) {
    if (!packed_.is_dense()) gpu_->stream().clear(out, count * row_stride() * sizeof(T));
    launch(gpu_->stream(), count * kRowThreads, SpreadRows<T>{from, rows, out, {row_stride(), 1}});
  }

  Csr<T> collect(std::span<const std::uint32_t> targets) {
    std::vector<int> starts{0};
    for (const std::uint32_t row : targets) {
      const std::size_t end = starts.back() + packed_.starts[row + 1] - packed_.starts[row];
      if (end > kMostEntries) throw OverGrant("the data has too many values for one GPU");
      starts.push_back(static_cast<int>(end));
    }
    const Csr<T> csr(*gpu_, count_, SIZE_MAX, starts.back(), /*compact=*/false);
    gpu_->stream().upload(csr.starts, starts.data(), starts.size() * sizeof(int));
    launch(gpu_->stream(), count_ * kRowThreads,
           CollectRows<T>{x_, targets_, csr.starts, csr.indices.wide(), csr.values});
    return csr;
  }

  // These two write the dot products of `size` sources with all targets, and return how they lie.

  Steps multiply_dense(const View<T>& from, const std::uint32_t* sources, std::size_t size) {
    spread_rows(from, sources, size, panel_);
    blas_->multiply<T>({count_, size, x_.width}, {dense_targets_, row_stride(), 0, CUBLAS_OP_T},
                       {panel_, row_stride()}, {dots_, values_stride()});
    return {values_stride(), 1};
  }

  Steps multiply_sparse(const View<T>& from, const std::uint32_t* sources, std::size_t size) {
    Stream& stream = gpu_->stream();
    const Steps steps{1, panel_stride_for(size)};
    stream.clear(panel_, x_.width * steps.column * sizeof(T));
    launch(stream, size * kRowThreads, SpreadRows<T>{from, sources, panel_, steps});
    multiply_csr(stream, *sparse_targets_, panel_, static_cast<unsigned>(steps.column), tails_,
                 StoreProduct<T>{dots_});
    return steps;
  }

  const kernel::Packed& packed_;
  const int number_;
  std::optional<Gpu> gpu_;
  View<T> x_{};
  const Blas* blas_ = nullptr;  // if the targets are written out in full
  Gpu::Holding resident_;

  // The rest is allocated anew for each choice of targets.
  std::size_t count_ = 0, batch_ = 0;
  const std::uint32_t* targets_ = nullptr;
  T *dense_targets_ = nullptr, *cache_ = nullptr, *panel_ = nullptr, *dots_ = nullptr, *values_ = nullptr,
    *tails_ = nullptr;
  std::optional<Csr<T>> sparse_targets_;
  std::span<std::uint32_t> rows_, slots_;
  std::span<double> weights_, sums_;
  Rooms pooled_;
  std::span<T> square_;  // a working set's matrix, its diagonal, and its rows in full
  std::span<kernel::Variable> variables_;
  std::span<std::size_t> steps_;
};

}  // namespace

std::unique_ptr<kernel::Products> make_kernel_products(const kernel::Packed& packed, const GpuGrant& grant) {
  const DeviceScope scope(grant.gpu);
  if (packed.single) return std::make_unique<CudaProducts<float>>(packed, grant);
  return std::make_unique<CudaProducts<double>>(packed, grant);
}

}  // namespace lgpu::gpu
