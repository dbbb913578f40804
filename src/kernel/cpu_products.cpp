#include "kernel/cpu_products.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "core/threads.h"
#include "kernel/simd.h"
#include "kernel/working_set.h"

namespace lgpu::kernel {
namespace {

constexpr std::size_t kPanelsBytes = 2 << 20;    // of panels that share one reading of the targets
constexpr std::size_t kTaskCost = 1 << 21;       // in the units of Packed::dot_cost: about 50 microseconds
constexpr std::size_t kCachedStretch = 1 << 11;  // targets whose sums stay in the nearest cache
constexpr std::size_t kMostFewOutputs = 32;

using RowNumbers = std::span<const std::uint32_t>;

std::size_t panels_at_once(const Packed& packed) {
  const std::size_t entries = divide_up(packed.entries(), packed.rows + 1);  // of a row
  const std::size_t columns =
      packed.is_dense() ? packed.width : std::min(packed.width, kPanelLanes * entries);
  const std::size_t places = packed.is_dense() ? 0 : packed.width * sizeof(std::uint32_t);
  const std::size_t bytes = columns * kPanelLanes * packed.entry_bytes() + places;
  return packed.function.kind == Kind::kPrecomputed
             ? 16
             : std::clamp<std::size_t>(kPanelsBytes / (bytes + 1), 1, 16);
}

template <class T>
class CpuProductsOf final : public CpuProducts {
 public:
  CpuProductsOf(const Packed& packed, int threads)
      : packed_(packed),
        x_(packed.view<T>()),
        threads_(threads),
        most_panels_(panels_at_once(packed)),
        sparse_panels_(packed.is_dense() ? 0 : most_panels_),
        norms_(most_panels_ * kPanelLanes) {}

  std::size_t aim(RowNumbers targets, std::size_t slots) override {
    targets_ = targets;
    if (cache_.size() < slots * targets.size()) {
      cache_ = {};
      cache_ = Buffer<T>(slots * targets.size());
    }
    return slots;
  }

  void multiply(const Sources& sources, double* sums) override {
    const std::size_t outputs = sources.outputs();
    if (outputs > kMostFewOutputs) return multiply_many(sources, sums);
    if (x_.function.kind == Kind::kLinear) return multiply_linear(sources, sums);
    add_cached(sources, sums);
    const RowNumbers fresh = sources.rows.subspan(sources.known);
    const std::size_t padded = round_up(fresh.size(), kPanelLanes);
    Buffer<T> weights(outputs * padded);
    for (std::size_t j = 0; j < fresh.size(); ++j) {
      for (std::size_t o = 0; o < outputs; ++o)
        weights[o * padded + j] = static_cast<T>(sources.weights[(sources.known + j) * outputs + o]);
    }
    const auto use = [&](Range rows, Range lanes, const T* tile) {
      for (std::size_t o = 0; o < outputs; ++o) {
        loops_.weigh_tile(tile, rows.size(), lanes.size(), &weights[o * padded + lanes.first],
                          sums + rows.first * outputs + o, outputs);
      }
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        const std::uint32_t slot = sources.slots[sources.known + lanes.first + lane];
        if (slot == Sources::kNoSlot) continue;
        T* const to = cached(slot) + rows.first;
        for (std::size_t i = 0; i < rows.size(); ++i) to[i] = tile[i * kPanelLanes + lane];
      }
    };
    for_each_tile(x_, targets_, sources.from.view<T>(), fresh, /*lower_half=*/false, use);
  }

  std::optional<std::size_t> solve(const WorkingSet& set) override {
    fill_square(set);
    return solve_on_host(set, square_.data(), square_stride_);
  }

  std::size_t multiply_and_resume(const Sources& sources, double* sums, const WorkingSet& set) override {
    std::size_t steps = 0;
    const auto take = [&] { steps = solve_on_host(set, square_.data(), square_stride_); };
    side_task_.emplace(take);
    if (!sources.rows.empty()) multiply(sources, sums);
    if (std::exchange(side_task_, std::nullopt)) take();
    return steps;
  }

 private:
  struct SparsePanel {
    Buffer<std::uint32_t> places;
    std::vector<std::uint32_t> placed;  // the columns that have a place
    Buffer<T> values;
  };

  T* cached(std::uint32_t slot) { return cache_.data() + slot * targets_.size(); }

  void fill_square(const WorkingSet& set) {
    // A column spreads over the cache if the rows are not a power of two apart.
    const std::size_t stride = square_stride_ = round_up(set.rows.size(), kStepUnit) + kCacheLine / sizeof(T);
    reserve(square_, set.rows.size() * stride);
    T* const out = square_.data();
    const View<T> z = set.from.view<T>();
    const auto store = [=](Range down, Range across, const T* tile) {
      for (std::size_t i = std::max(down.first, across.first); i < down.last; ++i) {
        std::copy_n(tile + (i - down.first) * kPanelLanes, std::min(across.last, i + 1) - across.first,
                    out + i * stride + across.first);
      }
      for (std::size_t j = across.first; j < across.last; ++j) {
        for (std::size_t i = std::max(down.first, j + 1); i < down.last; ++i)
          out[j * stride + i] = tile[(i - down.first) * kPanelLanes + j - across.first];
      }
    };
    for_each_tile(z, set.rows, z, set.rows, /*lower_half=*/true, store);
  }

  // Calls run(stretch) for stretches of `count` that are multiples of `unit`, each worth a task. They grow
  // while every thread still gets many. The last go first, as they are the longest in a triangle.
  void in_parallel(std::size_t count, std::size_t unit, std::size_t cost_each, FunctionRef<void(Range)> run,
                   std::optional<FunctionRef<void()>> side_task = {}) {
    constexpr std::size_t kTasksPerThread = 16, kMostGrowth = 16;
    const std::size_t least = divide_up(kTaskCost, cost_each + 1);
    const std::size_t length =
        round_up(std::clamp(count / (kTasksPerThread * threads_), least, kMostGrowth * least), unit);
    const std::size_t stretches = divide_up(count, length), tasks = stretches + (side_task ? 1 : 0);
    parallel_for_brief(tasks < 4 && !side_task ? 1 : threads_, tasks, [&](std::size_t task) {
      const std::size_t stretch = tasks - 1 - task;
      if (stretch == stretches) return (*side_task)();
      run({stretch * length, std::min(count, (stretch + 1) * length)});
    });
  }

  // The same for a product's main loop, which any side task joins.
  void over_targets(std::size_t count, std::size_t unit, std::size_t cost_each,
                    FunctionRef<void(Range)> run) {
    in_parallel(count, unit, cost_each, run, std::exchange(side_task_, std::nullopt));
  }

  template <class Visit>
  static void for_each_entry(const View<T>& x, std::size_t row, const Visit& visit) {
    if (x.starts == nullptr) {
      for (std::size_t j = 0; j < x.width; ++j) visit(j, x.values[row * x.width + j]);
    } else {
      for (std::size_t e = x.starts[row]; e < x.starts[row + 1]; ++e) visit(x.columns[e], x.values[e]);
    }
  }

  // The vectors run along the outputs, since there may be only a few sources.
  void multiply_many(const Sources& sources, double* sums) {
    const std::size_t outputs = sources.outputs();
    const auto add_row = loops<double>().add_row;
    const auto use = [&](Range rows, Range lanes, const T* tile) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
          add_row(&sources.weights[(lanes.first + lane) * outputs], outputs, tile[i * kPanelLanes + lane],
                  sums + (rows.first + i) * outputs);
        }
      }
    };
    for_each_tile(x_, targets_, sources.from.view<T>(), sources.rows, /*lower_half=*/false, use);
  }

  // The sources add up to one vector.
  void multiply_linear(const Sources& sources, double* sums) {
    const View<T> z = sources.from.view<T>();
    combined_.resize(x_.width);
    for (std::size_t o = 0; o < sources.outputs(); ++o) {
      for (std::size_t j = 0; j < sources.rows.size(); ++j) {
        const double weight = sources.weights[j * sources.outputs() + o];
        for_each_entry(z, sources.rows[j], [&](std::size_t column, T x) { combined_[column] += weight * x; });
      }
      over_targets(targets_.size(), 1, kLinearSlowdown * packed_.dot_cost, [&](Range rows) {
        for (std::size_t i = rows.first; i < rows.last; ++i) {
          double dot = 0;
          for_each_entry(x_, targets_[i], [&](std::size_t column, T x) { dot += combined_[column] * x; });
          sums[i * sources.outputs() + o] = dot;
        }
      });
      for (const std::uint32_t row : sources.rows)
        for_each_entry(z, row, [&](std::size_t column, T) { combined_[column] = 0; });
    }
  }

  void add_cached(const Sources& sources, double* sums) {
    if (sources.known == 0) return;
    in_parallel(targets_.size(), kCachedStretch, kCachedCost * sources.known, [&](Range rows) {
      for (std::size_t first = rows.first; first < rows.last; first += kCachedStretch) {
        const std::size_t count = std::min(kCachedStretch, rows.last - first);
        const auto row = [&](std::size_t j) { return cached(sources.slots[j]) + first; };
        std::size_t j = 0;
        for (; j + 4 <= sources.known; j += 4) {
          const T* const four[] = {row(j), row(j + 1), row(j + 2), row(j + 3)};
          loops_.add_four_rows(four, count, &sources.weights[j], sums + first);
        }
        for (; j < sources.known; ++j) loops_.add_row(row(j), count, sources.weights[j], sums + first);
      }
    });
  }

  // Calls use(places among the targets, places among the sources, their tile). Each target meets the sources
  // in order, and on one thread at a time.
  void for_each_tile(const View<T>& x, RowNumbers targets, const View<T>& z, RowNumbers sources,
                     bool lower_half, FunctionRef<void(Range, Range, const T*)> use) {
    for (std::size_t first = 0; first < sources.size(); first += most_panels_ * kPanelLanes) {
      const RowNumbers batch =
          sources.subspan(first, std::min(most_panels_ * kPanelLanes, sources.size() - first));
      lay_out(z, batch);
      const std::size_t cost = batch.size() * (packed_.dot_cost + kFunctionCost);
      over_targets(targets.size(), kTileRows, cost, [&](Range stretch) {
        alignas(kCacheLine) T tile[kTileRows * kPanelLanes];
        // Sparse targets are small, so there it is the panel that should stay in the nearest cache.
        const std::size_t block = packed_.is_dense() ? kTileRows : stretch.size();
        for (std::size_t start = stretch.first; start < stretch.last; start += block) {
          const std::size_t end = std::min(stretch.last, start + block);
          for (std::size_t lane = 0; lane < batch.size(); lane += kPanelLanes) {
            const Panel<T> panel = panel_at(z, batch, lane);
            for (std::size_t top = start; top < end; top += kTileRows) {
              const Range rows{top, std::min(end, top + kTileRows)};
              if (lower_half && first + lane >= rows.last) continue;
              loops_.fill_tile(x, targets.subspan(top, rows.size()), panel, tile);
              use(rows, {first + lane, first + lane + panel.rows.size()}, tile);
            }
          }
        }
      });
    }
  }

  static RowNumbers panel_rows(RowNumbers batch, std::size_t lane) {
    return batch.subspan(lane, std::min(kPanelLanes, batch.size() - lane));
  }

  Panel<T> panel_at(const View<T>& z, RowNumbers batch, std::size_t lane) const {
    Panel<T> panel{z, panel_rows(batch, lane), nullptr, nullptr, &norms_[lane]};
    if (!packed_.is_dense()) {
      panel.values = sparse_panels_[lane / kPanelLanes].values.data();
      panel.places = sparse_panels_[lane / kPanelLanes].places.data();
    } else if (x_.function.kind != Kind::kPrecomputed) {
      panel.values = &dense_panels_[lane * depth_];
    }
    return panel;
  }

  void lay_out(const View<T>& z, RowNumbers batch) {
    for (std::size_t lane = 0; lane < norms_.size(); ++lane)
      norms_[lane] = lane < batch.size() ? z.norms[batch[lane]] : 0;
    if (x_.function.kind == Kind::kPrecomputed) return;
    if (packed_.is_dense()) return lay_out_dense(z, batch);
    constexpr std::size_t kLayoutSlowdown = 1024;  // against a dot product with the same row
    const std::size_t cost = kPanelLanes * kLayoutSlowdown * packed_.dot_cost;
    in_parallel(divide_up(batch.size(), kPanelLanes), 1, cost, [&](Range panels) {
      for (std::size_t p = panels.first; p < panels.last; ++p)
        lay_out_sparse(z, panel_rows(batch, p * kPanelLanes), sparse_panels_[p]);
    });
  }

  void lay_out_dense(const View<T>& z, RowNumbers batch) {
    const std::size_t strip = loops_.strip;
    const std::size_t strips = divide_up(batch.size(), strip);
    const auto* const rows = z.unit != 0 ? reinterpret_cast<const std::byte*>(z.multiples)
                                         : reinterpret_cast<const std::byte*>(z.values);
    reserve(dense_panels_, strips * strip * depth_);
    in_parallel(strips, 1, 32 * strip * x_.width, [&, strip, depth = depth_](Range some) {
      for (std::size_t first = some.first * strip; first < some.last * strip; first += strip) {
        const std::size_t lanes = std::min(strip, batch.size() - first);
        const std::byte* from[kPanelLanes];
        for (std::size_t lane = 0; lane < lanes; ++lane)
          from[lane] = rows + batch[first + lane] * depth * sizeof(T);
        T* const to = &dense_panels_[first * depth];
        if (lanes < strip) std::fill_n(to, strip * depth, 0);
        for (std::size_t j = 0; j < depth; ++j) {
          for (std::size_t lane = 0; lane < lanes; ++lane)
            std::memcpy(to + j * strip + lane, from[lane] + j * sizeof(T), sizeof(T));
        }
      }
    });
  }

  static void lay_out_sparse(const View<T>& z, RowNumbers rows, SparsePanel& panel) {
    if (panel.places.size() == 0) panel.places = Buffer<std::uint32_t>(z.width);
    for (const std::uint32_t column : panel.placed) panel.places[column] = 0;
    panel.placed.clear();
    for (const std::uint32_t row : rows) {
      for_each_entry(z, row, [&](std::size_t column, T) {
        if (panel.places[column] != 0) return;
        panel.placed.push_back(static_cast<std::uint32_t>(column));
        panel.places[column] = static_cast<std::uint32_t>(panel.placed.size());
      });
    }
    const std::size_t size = (panel.placed.size() + 1) * kPanelLanes;
    reserve(panel.values, size);
    std::fill_n(panel.values.data(), size, 0);
    for (std::size_t lane = 0; lane < rows.size(); ++lane) {
      for_each_entry(z, rows[lane], [&](std::size_t column, T x) {
        panel.values[panel.places[column] * kPanelLanes + lane] = x;
      });
    }
  }

  static void reserve(Buffer<T>& buffer, std::size_t size) {
    if (buffer.size() < size) buffer = Buffer<T>(size + size / 4);
  }

  const Packed& packed_;
  const View<T> x_;
  const Loops<T>& loops_ = loops<T>();
  const int threads_;
  const std::size_t most_panels_;
  RowNumbers targets_;
  Buffer<T> cache_;

  Buffer<T> square_;  // a working set's kernel matrix
  std::size_t square_stride_ = 0;
  std::optional<FunctionRef<void()>> side_task_;

  std::vector<SparsePanel> sparse_panels_;
  const std::size_t depth_ = x_.width * packed_.entry_bytes() / sizeof(T);  // of a dense panel
  Buffer<T> dense_panels_, norms_;
  std::vector<double> combined_;  // 0 between calls
};

}  // namespace

std::unique_ptr<CpuProducts> make_cpu_products(const Packed& packed, int threads) {
  if (packed.single) return std::make_unique<CpuProductsOf<float>>(packed, threads);
  return std::make_unique<CpuProductsOf<double>>(packed, threads);
}

}  // namespace lgpu::kernel
