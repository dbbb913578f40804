// The simulated cuBLAS. Every product is a case of the strided batched gemm.

#include <cublas_v2.h>

#include "machine.h"

using namespace lgpu::simulator;

struct cublasContext : Context {
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  void* workspace = nullptr;
};

namespace {

Machine& machine() { return Machine::get(); }

template <class Body>
cublasStatus_t call(const char* name, const Body& body, CallKind kind = CallKind::kOrdinary) {
  constexpr Codes<cublasStatus_t> kCodes{CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE,
                                         CUBLAS_STATUS_ALLOC_FAILED, CUBLAS_STATUS_EXECUTION_FAILED};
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
    require(batch_stride >= 0, "a stride is negative");
    machine().require_on_device(
        data, static_cast<std::size_t>((batches - 1) * batch_stride + extent()) * sizeof(T), sizeof(T));
  }
};

template <class T>
void multiply(cublasHandle_t handle, const T* alpha, Operand<const T> a, Operand<const T> b, const T* beta,
              Operand<T> c, int batches) {
  require(batches > 0, "the batch is empty");
  require(sizeof(T) == sizeof(double) || machine().live(handle).math == CUBLAS_PEDANTIC_MATH,
          "the environment may turn on TF32");
  ++machine().counters.products;
  a.check(batches);
  b.check(batches);
  c.check(batches);
  require(batches == 1 || c.batch_stride >= c.extent(), "the batch's results overlap");
  require(!machine().memory.is_device_address(alpha) && !machine().memory.is_device_address(beta),
          "alpha and beta must be the host's");
  machine().enqueue(handle, [=, scale = *alpha * static_cast<T>(machine().product_error()), keep = *beta] {
    for (int batch = 0; batch < batches; ++batch) {
      for (long long j = 0; j < c.columns; ++j) {
        for (long long i = 0; i < c.rows; ++i) {
          T sum = 0;
          for (long long k = 0; k < a.columns; ++k) sum += a.at(batch, i, k) * b.at(batch, k, j);
          T& result = c.at(batch, i, j);
          result = keep == 0 ? scale * sum : scale * sum + keep * result;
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
  return call(__func__, [&] {
    *handle = machine().create<cublasContext>();
    (*handle)->device = Machine::current_device();
    if (machine().settings.blas_workspace == 0) return;
    (*handle)->workspace = machine().allocate(machine().settings.blas_workspace);
    require((*handle)->workspace != nullptr, "no room was left for the workspace");
  });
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

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return call(__func__, [&] { machine().live(handle).math = mode; });
}

namespace lgpu::simulator {

template <class T>
cublasStatus_t Blas<T>::gemm_batched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                                     int m, int n, int k, const T* alpha, const T* a, int lda,
                                     long long stride_a, const T* b, int ldb, long long stride_b,
                                     const T* beta, T* c, int ldc, long long stride_c, int batches) {
  return call("cublas gemm", [&] {
    multiply<T>(handle, alpha, {a, op_a, m, k, lda, stride_a}, {b, op_b, k, n, ldb, stride_b}, beta,
                {c, CUBLAS_OP_N, m, n, ldc, stride_c}, batches);
  });
}

// A vector is a transposed matrix of one row, with its increment for the leading dimension.
template <class T>
cublasStatus_t Blas<T>::gemv_batched(cublasHandle_t handle, cublasOperation_t op, int m, int n,
                                     const T* alpha, const T* a, int lda, long long stride_a, const T* x,
                                     int incx, long long stride_x, const T* beta, T* y, int incy,
                                     long long stride_y, int batches) {
  const int rows = op == CUBLAS_OP_N ? m : n;
  const int columns = op == CUBLAS_OP_N ? n : m;
  return call("cublas gemv", [&] {
    multiply<T>(handle, alpha, {a, op, rows, columns, lda, stride_a},
                {x, CUBLAS_OP_T, columns, 1, incx, stride_x}, beta, {y, CUBLAS_OP_T, rows, 1, incy, stride_y},
                batches);
  });
}

template <class T>
cublasStatus_t Blas<T>::gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                             int n, int k, const T* alpha, const T* a, int lda, const T* b, int ldb,
                             const T* beta, T* c, int ldc) {
  return gemm_batched(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

template <class T>
cublasStatus_t Blas<T>::gemv(cublasHandle_t handle, cublasOperation_t op, int m, int n, const T* alpha,
                             const T* a, int lda, const T* x, int incx, const T* beta, T* y, int incy) {
  return gemv_batched(handle, op, m, n, alpha, a, lda, 0, x, incx, 0, beta, y, incy, 0, 1);
}

template struct Blas<float>;
template struct Blas<double>;

}  // namespace lgpu::simulator
