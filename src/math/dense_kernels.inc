// Dense matrix products, as part of kernels.cpp. They work in tiles of vectors which, with their operands,
// fill AVX2's 16 registers or AVX-512's 32.

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t kTileSide = HWY_TARGET == HWY_AVX3 ? 6 : 3;
constexpr std::size_t kTileOutputs = 4;
constexpr std::size_t kWidestVector = 2 * Dataset::kStrideUnit;

// One of several equal parts.
struct Share {
  std::size_t number, of;
};

// Walks through its share of the rows that come next, at the pace of a kernel's inner loop. Memory is then
// busy for as long as the kernel computes.
struct Fetcher {
  const char* at;
  std::size_t step = 0;

  template <class T>
  Fetcher(const Rows<T>& rows, Share share, std::size_t turns)
      : at(reinterpret_cast<const char*>(rows.data)) {
    if (rows.ahead == 0 || turns == 0) return;
    const std::size_t bytes = rows.count * rows.stride * sizeof(T) / share.of;
    at += rows.ahead * sizeof(T) + share.number * bytes;
    step = divide_up(bytes, turns);
  }

  template <std::size_t kMostBytes>
  HWY_INLINE void turn() {
    constexpr std::size_t kLines = divide_up(kMostBytes, kCacheLine);
    for (std::size_t line = 0; line < kLines; ++line) __builtin_prefetch(at + line * kCacheLine, 0, 2);
    at += step;
  }
};

// Cuts `count` outputs into nearly equal groups, and calls run(first, size, share) with each size as a
// constant.
template <class Run>
HWY_INLINE void for_each_group(std::size_t count, const Run& run) {
  const std::size_t groups = divide_up(count, kTileOutputs);
  for (std::size_t group = 0; group < groups; ++group) {
    const Range outputs = even_part(count, groups, group);
    const Share share{group, groups};
    switch (outputs.size()) {
      case 1:
        run(outputs.first, std::integral_constant<std::size_t, 1>(), share);
        break;
      case 2:
        run(outputs.first, std::integral_constant<std::size_t, 2>(), share);
        break;
      case 3:
        run(outputs.first, std::integral_constant<std::size_t, 3>(), share);
        break;
      default:
        run(outputs.first, std::integral_constant<std::size_t, kTileOutputs>(), share);
    }
  }
}

// Calls run(tag) for the widest vectors that divide `length`.
template <class T, class Run>
HWY_INLINE void with_vectors_for(std::size_t length, const Run& run) {
  const hn::CappedTag<T, kWidestVector> wide;
  if constexpr (hn::MaxLanes(wide) > Dataset::kStrideUnit) {
    if (length % kWidestVector == 0) return run(wide);
  }
  run(hn::CappedTag<T, Dataset::kStrideUnit>());
}

// The last tile repeats the last row where it reaches past it.
template <std::size_t kOutputs, class D, class T>
HWY_INLINE void multiply_tile(D d, const Rows<T>& rows, std::size_t first, const Rows<T>& v, T* z,
                              std::size_t z_stride, Fetcher& fetcher) {
  const auto row = [&](std::size_t i) HWY_ATTR { return std::min(first + i, rows.count - 1); };
  const T* x[kTileSide];
  hn::Vec<D> sums[kTileSide][kOutputs];
  for (std::size_t i = 0; i < kTileSide; ++i) {
    x[i] = rows.data + rows.offset(row(i));
    for (auto& sum : sums[i]) sum = hn::Zero(d);
  }
  const T* vectors[kOutputs];
  for (std::size_t c = 0; c < kOutputs; ++c) vectors[c] = v.data + v.offset(c);
  for (std::size_t j = 0; j < rows.length; j += hn::Lanes(d)) {
    hn::Vec<D> values[kTileSide];
    for (std::size_t i = 0; i < kTileSide; ++i) values[i] = hn::LoadU(d, x[i] + j);
    fetcher.turn<sizeof values>();
    for (std::size_t c = 0; c < kOutputs; ++c) {
      const auto weights = hn::LoadU(d, vectors[c] + j);
      for (std::size_t i = 0; i < kTileSide; ++i) sums[i][c] = hn::MulAdd(values[i], weights, sums[i][c]);
    }
  }
#pragma GCC unroll 4
  for (std::size_t c = 0; c < kOutputs; ++c) {
#pragma GCC unroll 6
    for (std::size_t i = 0; i < kTileSide; ++i) {
      z[c * z_stride + row(i)] = hn::GetLane(hn::SumOfLanes(d, sums[i][c]));
    }
  }
}

template <class T>
void multiply(Rows<T> x, Rows<T> v, T* z, std::size_t z_stride) {
  with_vectors_for<T>(x.length, [&](auto d) HWY_ATTR {
    for_each_group(v.count, [&](std::size_t first, auto outputs, Share share) HWY_ATTR {
      Fetcher fetcher(x, share, divide_up(x.count, kTileSide) * (x.length / hn::Lanes(d)));
      for (std::size_t i = 0; i < x.count; i += kTileSide) {
        multiply_tile<decltype(outputs)::value>(d, x, i, v.part(first, outputs), z + first * z_stride,
                                                z_stride, fetcher);
      }
    });
  });
}

template <class D>
HWY_INLINE void add_as_doubles(D d, hn::Vec<D> sum, double* out) {
  HWY_ALIGN hn::TFromD<D> lanes[kWidestVector];
  hn::Store(sum, d, lanes);
#pragma omp simd
  for (std::size_t j = 0; j < hn::MaxLanes(d); ++j) out[j] += lanes[j];
}

template <std::size_t kVectors, std::size_t kOutputs, bool kSquared, class D, class T>
HWY_INLINE void accumulate_tile(D d, const Rows<T>& rows, std::size_t first, Multipliers<T> u, double* out,
                                std::size_t out_stride, Fetcher& fetcher) {
  hn::Vec<D> sums[kOutputs][kVectors];
  for (auto& output : sums) {
    for (auto& sum : output) sum = hn::Zero(d);
  }
  for (std::size_t i = 0; i < rows.count; ++i, u.data += u.row_stride) {
    const T* x = rows.data + first + rows.offset(i);
    hn::Vec<D> values[kVectors];
    for (std::size_t j = 0; j < kVectors; ++j) {
      values[j] = hn::LoadU(d, x + j * hn::Lanes(d));
      if constexpr (kSquared) values[j] = hn::Mul(values[j], values[j]);
    }
    fetcher.turn<sizeof values>();
    for (std::size_t c = 0; c < kOutputs; ++c) {
      const auto multiplier = hn::Set(d, u.data[c * u.output_stride]);
      for (std::size_t j = 0; j < kVectors; ++j) sums[c][j] = hn::MulAdd(values[j], multiplier, sums[c][j]);
    }
  }
#pragma GCC unroll 4
  for (std::size_t c = 0; c < kOutputs; ++c) {
#pragma GCC unroll 6
    for (std::size_t j = 0; j < kVectors; ++j) {
      add_as_doubles(d, sums[c][j], out + c * out_stride + j * hn::Lanes(d));
    }
  }
}

template <class T, bool kSquared>
void accumulate(Rows<T> x, Multipliers<T> u, double* out, std::size_t out_stride) {
  with_vectors_for<T>(x.length, [&](auto d) HWY_ATTR {
    for_each_group(u.count, [&](std::size_t first, auto outputs, Share share) HWY_ATTR {
      constexpr std::size_t kOutputs = decltype(outputs)::value;
      Multipliers<T> group = u;
      group.data += first * u.output_stride;
      double* results = out + first * out_stride;
      const std::size_t lanes = hn::Lanes(d);
      const std::size_t vectors = x.length / lanes;
      Fetcher fetcher(x, share, x.count * (vectors / kTileSide + divide_up(vectors % kTileSide, 3)));
      std::size_t j = 0;
      for (; j + kTileSide * lanes <= x.length; j += kTileSide * lanes) {
        accumulate_tile<kTileSide, kOutputs, kSquared>(d, x, j, group, results + j, out_stride, fetcher);
      }
      if (kTileSide > 3 && j + 3 * lanes <= x.length) {
        accumulate_tile<3, kOutputs, kSquared>(d, x, j, group, results + j, out_stride, fetcher);
        j += 3 * lanes;
      }
      if (j + 2 * lanes == x.length) {
        accumulate_tile<2, kOutputs, kSquared>(d, x, j, group, results + j, out_stride, fetcher);
      } else if (j < x.length) {
        accumulate_tile<1, kOutputs, kSquared>(d, x, j, group, results + j, out_stride, fetcher);
      }
    });
  });
}

template <class T>
void solve_factored(Rows<T> lower, T* HWY_RESTRICT b) {
  for (std::size_t i = 0; i < lower.count; ++i) {
    const T* row = lower.data + lower.offset(i);
    T known = 0;
#pragma omp simd reduction(+ : known)
    for (std::size_t j = 0; j < i; ++j) known += row[j] * b[j];
    b[i] = (b[i] - known) / row[i];
  }
  for (std::size_t i = lower.count; i-- > 0;) {
    const T* row = lower.data + lower.offset(i);
    const T solved = b[i] /= row[i];
    for (std::size_t j = 0; j < i; ++j) b[j] -= solved * row[j];
  }
}
