#pragma once

#include <cstddef>
#include <span>

namespace lgpu::cpu {

// Overwrites the lower triangle of each symmetric row-major matrix with its factor L. `stride` is a multiple
// of Dataset::kStrideUnit, or kPacked. The matrix is at least the identity, so pivots that rounding pushes
// below 1 are raised. Returns the least pivot as a share of its diagonal element: small where columns are
// nearly dependent.
template <class T>
double factor_cholesky(std::span<T* const> matrices, std::size_t size, std::size_t stride, int threads);

template <class T>
double factor_cholesky(T* matrix, std::size_t size, std::size_t stride, int threads = 1) {
  return factor_cholesky<T>({&matrix, 1}, size, stride, threads);
}

// Copies L' into the upper triangle of a factored matrix, and pads its rows with zeros.
template <class T>
void mirror_factor(T* matrix, std::size_t size, std::size_t stride);

// Overwrites `count` vectors b, `stride` apart and padded with zeros, with the solutions of L L' x = b.
template <class T>
void solve_mirrored(const T* matrix, std::size_t size, std::size_t stride, T* vectors, std::size_t count);

}  // namespace lgpu::cpu
