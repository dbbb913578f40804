#include "gpu/rates.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/cpu_executor.h"
#include "capi/liblinear/node_rows.h"
#include "data/pack.h"
#include "gpu/library.h"

namespace lgpu::kit {
namespace {

// A task's rows as a training packs them.
class PackedTask {
 public:
  explicit PackedTask(const Task& task, std::size_t width = 1) {
    capi::NodeRows rows(task.rows);
    data_ = pack(rows, survey(rows), Precision::kSingle, task.threads);
    job_ = {.data = &data_, .labels = {task.rows.y, rows.rows()}, .width = width, .threads = task.threads};
  }
  PackedTask(const PackedTask&) = delete;

  const Job& job() const { return job_; }
  // As many as X has, so that the copy fits a cache only if X does.
  std::size_t copy_bytes() const { return std::min(data_.entries * sizeof(float), std::size_t{1} << 30); }

 private:
  Dataset data_;
  Job job_;
};

// The CPU makes both products of dense and of hot entries while they are in its cache.
double bytes_read_by_cpu(const Dataset& data) {
  const auto value_bytes = [](const void* values) { return values == nullptr ? 0 : sizeof(float); };
  if (data.is_dense()) return static_cast<double>(data.rows * data.columns() * sizeof(float));
  std::size_t bytes = 0;
  for (const Shard& shard : data.shards) {
    const std::size_t cold = data.cold_tiles() == 0 ? 0 : shard.cold.starts[data.cold_tiles()];
    bytes += (shard.entries - cold) * (sizeof(*shard.hot.columns) + value_bytes(shard.hot.values));
    bytes += 2 * cold * (sizeof(ColdEntries::Position) + value_bytes(shard.cold.values));
  }
  return static_cast<double>(bytes);
}

}  // namespace

double host_copy_rate(std::size_t bytes, int threads) {
  Buffer<std::byte> from(bytes);
  Buffer<std::byte> to(bytes);
  const auto in_parts = [&](const auto& work) {
    parallel_for(threads, threads, [&](std::size_t part) { work(even_part(bytes, threads, part)); });
  };
  in_parts([&](Range part) { std::memset(&from[part.first], 0x5A, part.size()); });
  const auto copy = [&](Range part) { std::memcpy(&to[part.first], &from[part.first], part.size()); };
  return 2.0 * static_cast<double>(bytes) / seconds_per_step([&] { in_parts(copy); }, [] {});
}

double gpu_copy_rate(std::size_t bytes, const std::string& probe) {
  return load_function<double(std::size_t)>(probe, "liblinear_gpu_copy_rate")(bytes);
}

Rates measure_cpu_rates(const Task& task) {
  const PackedTask packed(task);
  return {seconds_per_product<CpuExecutor<float>>(packed.job()), bytes_read_by_cpu(*packed.job().data),
          host_copy_rate(packed.copy_bytes(), task.threads)};
}

Rates measure_gpu_rates(const Task& task, std::size_t width, const std::string& probe, bool with_cusparse) {
  auto* measure = load_function<ProbeEntryPoint>(probe, kProbeEntryPointName);
  const PackedTask packed(task, width);
  Rates rates;
  measure(packed.job(), with_cusparse, packed.copy_bytes(), rates);
  return rates;
}

}  // namespace lgpu::kit
