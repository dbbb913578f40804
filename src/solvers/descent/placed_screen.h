#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/observer.h"
#include "device/gpu_module.h"
#include "device/policy.h"
#include "solvers/descent/gpu_screen.h"

namespace lgpu::descent {

// A Screen on the devices that the user allows: GPUs take the first rows, and the CPU any that do not fit.
// The CPU repeats one query of each call. If a GPU fails or disagrees, the CPU goes on alone, where that is
// allowed. It sums only the losses that working sets serve.
class PlacedScreen final : public Screen {
 public:
  struct Resources {
    Device device;
    const GpuOptions& gpus;
    int threads;
    Observer& observer;
  };

  // For so many `problems` in all. The arguments must outlive it. `row_weights` is empty if all are 1.
  PlacedScreen(const RowMatrix& x, std::span<const double> row_weights, std::size_t problems,
               const Resources& resources);

  void find_highest(std::span<HighestQuery> queries) override;
  void sum_losses(LossKind loss, std::span<LossQuery> queries) override;
  double score_error() const override { return whole_->score_error(); }
  std::size_t width() const override;
  bool is_on_cpu() const override { return parts_.empty(); }

  // Where it runs now. `seconds` are those since before it was made.
  DeviceUse use(double load_seconds, double seconds) const;
  // Frees the GPUs for other work.
  void move_to_cpu();

 private:
  struct Part {
    GpuUsage usage;
    std::unique_ptr<GpuScreen> screen;
  };

  ExpectedTimes expected_times(std::size_t rows) const;
  void start_gpus();
  void deal_rows(const GpuModule& cuda, std::span<const GpuGrant> grants);
  GpuScreenJob largest_job(const GpuModule& cuda, const GpuGrant& grant, Range wanted) const;
  void give_up(const DeviceError& failure);
  // Returns whether the work succeeded.
  bool try_on_gpus(FunctionRef<void()> work);
  void find_on_gpus(std::span<HighestQuery> queries);
  void sum_on_gpus(LossKind loss, std::span<LossQuery> queries);

  const RowMatrix& x_;
  std::span<const double> row_weights_;
  std::size_t problems_;
  Resources resources_;
  std::unique_ptr<Screen> whole_, rest_;  // on the CPU: all rows, and any that no GPU has
  std::list<Part> parts_;                 // by row
  std::size_t gpu_rows_ = 0;
  std::size_t calls_ = 0;
  double start_seconds_ = 0;
};

}  // namespace lgpu::descent
