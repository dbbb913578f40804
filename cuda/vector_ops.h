#pragma once

// Passes over device arrays that know nothing of problems, for code that the host compiler builds.

#include <cstddef>

#include "backend/executor.h"
#include "cuda/gpu.h"

namespace lgpu::gpu {

template <class T>
void square(Stream& stream, const T* in, T* out, std::size_t count);

void widen(Stream& stream, const float* in, double* out, std::size_t count);

// Consecutive dense rows, and a weight for each row and each of `width` problems.
template <class T>
struct WeightedRows {
  std::size_t count, stride;
  const T* values;
  std::size_t width, weight_stride;
  const T* weights;
};

// Deals the rows out to `groups` groups and sums each group's weighted rows in double, which cuBLAS cannot do
// for floats. `out` gets, group after group, a vector of `length` for each problem, padded with zeros.
void sum_rows_in_double(Stream& stream, const WeightedRows<float>& rows, std::size_t groups,
                        std::size_t length, double* out);

// Some rows of a block as a dense matrix, once for each problem, each row times the root of its weight. They
// lie group after group, and within a group problem after problem. The last group is filled up with zeros.
template <class T>
struct ScaledRows {
  Range rows;
  std::size_t group_rows, stride;
  std::size_t width, weight_stride;
  const T* weights;  // of all the block's rows
  T* out;

  std::size_t groups() const { return divide_up(rows.size(), group_rows); }
  std::size_t size() const { return groups() * width * group_rows * stride; }
};

// The other arguments are those of the whole block. Sparse rows write only their entries.
template <class T>
void scale_dense_rows(Stream& stream, const T* values, const ScaledRows<T>& scaled);
template <class T>
void scale_sparse_rows(Stream& stream, const int* starts, const int* indices, const T* values,
                       const ScaledRows<T>& scaled);

// Adds up vectors of one length in double precision, in an order that never changes.
class VectorTotal {
 public:
  // One call of add() may bring up to `most_vectors`.
  VectorTotal(Gpu& gpu, std::size_t length, std::size_t most_vectors);

  // `vectors` lie one after another.
  template <class T>
  void add(const T* vectors, std::size_t count);
  // The total so far, which stays valid until the next add() starts a new one.
  const double* take();

 private:
  Stream& stream_;
  std::size_t length_;
  bool empty_ = true;
  double* total_;
  double* subtotals_;
};

// Reduces each of `segments` consecutive runs of `length` Sums to one, in an order that never changes.
class SegmentSums {
 public:
  SegmentSums(Gpu& gpu, std::size_t segments, std::size_t length);

  Sums* terms() const { return terms_; }
  const Sums* reduce();

 private:
  void call_cub(void* scratch);

  Stream& stream_;
  std::size_t segments_;
  Sums* terms_;
  Sums* sums_;
  int* starts_;
  std::size_t scratch_bytes_ = 0;
  std::byte* scratch_ = nullptr;
};

struct AddSums {
  LGPU_PORTABLE Sums operator()(Sums a, const Sums& b) const { return a += b; }
};

}  // namespace lgpu::gpu
