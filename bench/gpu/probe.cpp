// The GPU's half of rates.h. The tests build it against the simulated device too.

#include "cuda/linear/cuda_executor.h"
#include "cuda/runtime/status.h"
#include "gpu/rates.h"

namespace lgpu::kit {
namespace {

using gpu::check;

// Dense rows are read once. X v and X'u each read sparse ones, as CSR with 32-bit indices.
double bytes_read_by_gpu(const Dataset& data) {
  return static_cast<double>(data.is_dense() ? data.rows * data.columns() * sizeof(float)
                                             : 2 * data.entries * (sizeof(float) + sizeof(std::int32_t)));
}

double device_copy_rate(std::size_t bytes) {
  using Stream = gpu::Owned<cudaStream_t, cudaStreamDestroy>;
  using Block = gpu::Owned<void*, cudaFree>;
  const auto allocate = [&] {
    void* block = nullptr;
    check(cudaMalloc(&block, bytes), "cudaMalloc");
    return Block(block);
  };
  const Block from = allocate();
  const Block to = allocate();
  const auto stream = gpu::create_owned<Stream>("cudaStreamCreateWithFlags", cudaStreamCreateWithFlags,
                                                cudaStreamNonBlocking);
  check(cudaMemsetAsync(from.get(), 0x5A, bytes, stream.get()), "cudaMemsetAsync");
  const auto copy = [&] {
    check(cudaMemcpyAsync(to.get(), from.get(), bytes, cudaMemcpyDeviceToDevice, stream.get()),
          "cudaMemcpyAsync");
  };
  const auto wait = [&] { check(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize"); };
  return 2 * static_cast<double>(bytes) / seconds_per_step(copy, wait);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void liblinear_gpu_probe(const Job& job, bool with_cusparse,
                                                                           std::size_t copy_bytes,
                                                                           Rates& rates) {
  gpu::Granularity granularity = gpu::choose_granularity(job, {});
  granularity.factors = false;  // so that each product reads X
  granularity.sparse = !with_cusparse   ? gpu::SparseKernels::kOurs
                       : job.width == 1 ? gpu::SparseKernels::kBoth
                                        : gpu::SparseKernels::kLibrary;
  rates = {seconds_per_product<gpu::CudaExecutor<float>>(job, GpuGrant{}, granularity),
           bytes_read_by_gpu(*job.data), device_copy_rate(copy_bytes)};
}

extern "C" __attribute__((visibility("default"))) double liblinear_gpu_copy_rate(std::size_t bytes) {
  return device_copy_rate(bytes);
}

}  // namespace lgpu::kit
