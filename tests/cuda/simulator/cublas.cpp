// The simulated cuBLAS.

#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "machine.h"

using namespace lgpu::simulator;

struct cublasContext : Context {
  void* workspace = nullptr;
};

namespace {

Machine& machine() { return Machine::get(); }

template <class Body>
cublasStatus_t call(const char* name, const Body& body, CallKind kind = CallKind::kOrdinary) {
  constexpr Codes<cublasStatus_t> kCodes{CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE,
                                         CUBLAS_STATUS_EXECUTION_FAILED, CUBLAS_STATUS_EXECUTION_FAILED};
  return machine().call(name, kCodes, body, kind);
}

// A batch of column-major matrices, each `rows` by `columns` once `op` is applied.
template <class T>
struct Operand {
  T* data;
  cublasOperation_t op;
  long long rows, columns, ld, batch_stride;

  T& at(long long batch, long long i, long long j) const {
    return data[batch * batch_stride + (op == CUBLAS_OP_N ? i + j * ld : j + i * ld)];
  }
  long long extent() const {
    return op == CUBLAS_OP_N ? rows + (columns - 1) * ld : columns + (rows - 1) * ld;
  }

  void check(int batches) const {
    require(rows > 0 && columns > 0, "with an empty matrix, cuBLAS may leave the result unwritten");
    require(ld >= (op == CUBLAS_OP_N ? rows : columns), "a leading dimension is too small");
    require(static_cast<std::size_t>(rows * columns) <= machine().settings.most_values,
            "a matrix is too large");
    require(batch_stride > 0, "a stride is not positive");
    machine().require_on_device(
        data, static_cast<std::size_t>((batches - 1) * batch_stride + extent()) * sizeof(T), sizeof(T));
  }
};

float cut(float x, bool coarse) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & (coarse ? ~0U << 13 : ~0U));
}
double cut(double x, bool /*coarse*/) { return x; }

// It touches only the simulator's own arrays.
template <class T>
__attribute__((no_sanitize("address", "undefined"))) void add_scaled(T factor, const T* __restrict values,
                                                                     T* __restrict sums, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

template <class T>
void multiply(cublasHandle_t handle, const T* alpha, Operand<const T> a, Operand<const T> b, const T* beta,
              Operand<T> c, int batches, bool coarse) {
  require(batches > 0, "the batch is empty");
  require(c.columns <= 1 << 19, "before CUDA 12.2, the result has too many columns for a grid");
  ++machine().counters.launches;
  if (coarse) ++machine().counters.coarse_products;
  ++machine().counters.products;
  a.check(batches);
  b.check(batches);
  c.check(batches);
  require(batches == 1 || c.batch_stride >= c.extent(), "the batch's results overlap");
  require(!machine().memory.is_device_address(alpha) && !machine().memory.is_device_address(beta),
          "alpha and beta must be the host's");
  machine().enqueue(handle, [=, scale = *alpha * static_cast<T>(machine().product_error()), keep = *beta] {
    // With a's columns side by side, and a column of sums at a time, the inner loop is SIMD.
    std::vector<T> columns(a.rows * a.columns), sums(c.rows);
    for (int batch = 0; batch < batches; ++batch) {
      for (long long k = 0; k < a.columns; ++k) {
        for (long long i = 0; i < a.rows; ++i) columns[k * a.rows + i] = cut(a.at(batch, i, k), coarse);
      }
      for (long long j = 0; j < c.columns; ++j) {
        std::ranges::fill(sums, T{0});
        for (long long k = 0; k < a.columns; ++k)
          add_scaled(cut(b.at(batch, k, j), coarse), &columns[k * a.rows], sums.data(), sums.size());
        for (long long i = 0; i < c.rows; ++i) {
          T& result = c.at(batch, i, j);
          result = keep == 0 ? scale * sums[i] : scale * sums[i] + keep * result;
        }
      }
    }
  });
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_ALLOC_FAILED ? "the resource allocation failed" : "the function failed";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  bool has_room = true;
  const cublasStatus_t status = call(__func__, [&] {
    const std::size_t bytes = machine().settings.blas_workspace;
    void* workspace = bytes > 0 ? machine().allocate(bytes) : nullptr;
    has_room = bytes == 0 || workspace != nullptr;
    if (!has_room) return;
    *handle = machine().create<cublasContext>();
    (*handle)->device = Machine::current_device();
    (*handle)->workspace = workspace;
  });
  return has_room ? status : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  const auto release = [&] {
    machine().wait_for_everything();
    if (machine().live(handle).workspace != nullptr) machine().memory.release(handle->workspace);
    machine().destroy(handle);
  };
  return call(__func__, release, CallKind::kRelease);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return call(__func__, [&] { machine().live(handle).stream = stream; });
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType type_a, int lda, long long stride_a,
                                          const void* b, cudaDataType type_b, int ldb, long long stride_b,
                                          const void* beta, void* c, cudaDataType type_c, int ldc,
                                          long long stride_c, int batches, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  const auto multiply_as = [&]<class T>(T* out) {
    multiply<T>(handle, static_cast<const T*>(alpha), {static_cast<const T*>(a), op_a, m, k, lda, stride_a},
                {static_cast<const T*>(b), op_b, k, n, ldb, stride_b}, static_cast<const T*>(beta),
                {out, CUBLAS_OP_N, m, n, ldc, stride_c}, batches, compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  };
  return call(__func__, [&] {
    require(type_a == type_c && type_b == type_c && (type_c == CUDA_R_64F) == (compute == CUBLAS_COMPUTE_64F),
            "the types do not match");
    require(compute != CUBLAS_COMPUTE_32F, "the environment may turn on TF32");
    type_c == CUDA_R_32F ? multiply_as(static_cast<float*>(c)) : multiply_as(static_cast<double*>(c));
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType type_a, int lda,
                            const void* b, cudaDataType type_b, int ldb, const void* beta, void* c,
                            cudaDataType type_c, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 1, b, type_b, ldb, 1,
                                    beta, c, type_c, ldc, 1, 1, compute, algorithm);
}
