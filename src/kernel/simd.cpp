// Highway compiles this file once for each instruction set.

#include "kernel/simd.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numbers>
#include <tuple>
#include <type_traits>

#include "core/buffer.h"
#include "math/instruction_sets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lgpu::kernel::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::CappedTag<T, kCacheLine / sizeof(T)>;
template <class T>
constexpr std::size_t kLanes = hn::MaxLanes(Tag<T>());
template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// 6 x 2 sums and their operands fill AVX2's 16 registers. The last block repeats the last target. A strip is
// taken in pieces that stay in the nearest cache while all blocks pass.
template <class T>
void dense_dots(const View<T>& x, std::span<const std::uint32_t> targets, const Panel<T>& panel, T* tile) {
  constexpr std::size_t kBlock = 6;
  constexpr std::size_t kStrip = 2 * kLanes<T>;
  constexpr std::size_t kMostDepth = (18 << 10) / (kStrip * sizeof(T));
  static_assert(kTileRows % kBlock == 0);
  const Tag<T> d;
  const std::size_t depth = divide_up(x.width, divide_up(x.width, kMostDepth));
  for (std::size_t begin = 0; begin < x.width; begin += depth) {
    const std::size_t end = std::min(begin + depth, x.width);
    for (std::size_t lane = 0; lane < panel.rows.size(); lane += kStrip) {
      const T* strip = panel.values + lane * x.width;
      for (std::size_t first = 0; first < targets.size(); first += kBlock) {
        T* const out = tile + first * kPanelLanes + lane;
        const T* rows[kBlock];
        hn::Vec<Tag<T>> left[kBlock], right[kBlock];
#pragma GCC unroll 6
        for (std::size_t i = 0; i < kBlock; ++i) {
          rows[i] = x.values + targets[std::min(first + i, targets.size() - 1)] * x.width;
          left[i] = begin == 0 ? hn::Zero(d) : hn::Load(d, out + i * kPanelLanes);
          right[i] = begin == 0 ? hn::Zero(d) : hn::Load(d, out + i * kPanelLanes + kLanes<T>);
        }
#pragma GCC unroll 2
        for (std::size_t j = begin; j < end; ++j) {
          const auto left_values = hn::Load(d, strip + j * kStrip);
          const auto right_values = hn::Load(d, strip + j * kStrip + kLanes<T>);
#pragma GCC unroll 6
          for (std::size_t i = 0; i < kBlock; ++i) {
            const auto value = hn::Set(d, rows[i][j]);
            left[i] = hn::MulAdd(value, left_values, left[i]);
            right[i] = hn::MulAdd(value, right_values, right[i]);
          }
        }
#pragma GCC unroll 6
        for (std::size_t i = 0; i < kBlock; ++i) {
          hn::Store(left[i], d, out + i * kPanelLanes);
          hn::Store(right[i], d, out + i * kPanelLanes + kLanes<T>);
        }
      }
    }
  }
}

// x86 multiplies two pairs of 16-bit integers and adds both products in the time of one multiplication of
// floats. Highway has that only from 1.0.3 on, and other CPUs gain nothing by it.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
constexpr bool kTakesMultiples = true;

template <class V>
HWY_INLINE V add_pair_products(V a, V b, V sum) {
#if HWY_TARGET == HWY_AVX2
  auto raw = _mm256_add_epi32(sum.raw, _mm256_madd_epi16(a.raw, b.raw));
#else
  auto raw = _mm512_add_epi32(sum.raw, _mm512_madd_epi16(a.raw, b.raw));
#endif
  asm volatile("" : "+v"(raw));  // or GCC copies every sum in every turn
  return V{raw};
}

// As dense_dots(), but exact until the sums become floats. The products need registers too, so blocks are
// smaller.
void integer_dots(const View<float>& x, std::span<const std::uint32_t> targets, const Panel<float>& panel,
                  float* tile) {
  constexpr std::size_t kBlock = 4;
  constexpr std::size_t kStrip = 2 * kLanes<float>;
  static_assert(kTileRows % kBlock == 0);
  const Tag<float> d;
  const Tag<std::int32_t> pairs;
  const std::size_t depth = x.width / 2;
  for (std::size_t lane = 0; lane < panel.rows.size(); lane += kStrip) {
    const float* strip = panel.values + lane * depth;
    for (std::size_t first = 0; first < targets.size(); first += kBlock) {
      const std::int16_t* rows[kBlock];
      hn::Vec<Tag<std::int32_t>> left[kBlock], right[kBlock];
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kBlock; ++i) {
        rows[i] = x.multiples + targets[std::min(first + i, targets.size() - 1)] * x.width;
        left[i] = right[i] = hn::Zero(pairs);
      }
      for (std::size_t j = 0; j < depth; ++j) {
        const auto left_pairs = hn::BitCast(pairs, hn::Load(d, strip + j * kStrip));
        const auto right_pairs = hn::BitCast(pairs, hn::Load(d, strip + j * kStrip + kLanes<float>));
#pragma GCC unroll 4
        for (std::size_t i = 0; i < kBlock; ++i) {
          std::int32_t pair = 0;
          std::memcpy(&pair, rows[i] + 2 * j, sizeof pair);
          left[i] = add_pair_products(hn::Set(pairs, pair), left_pairs, left[i]);
          right[i] = add_pair_products(hn::Set(pairs, pair), right_pairs, right[i]);
        }
      }
      const auto scale = hn::Set(d, x.unit * x.unit);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kBlock; ++i) {
        float* const out = tile + (first + i) * kPanelLanes + lane;
        hn::Store(scale * hn::ConvertTo(d, left[i]), d, out);
        hn::Store(scale * hn::ConvertTo(d, right[i]), d, out + kLanes<float>);
      }
    }
  }
}
#else
constexpr bool kTakesMultiples = false;
#endif

template <class T>
void sparse_dots(const View<T>& x, std::span<const std::uint32_t> targets, const Panel<T>& panel, T* tile) {
  constexpr std::size_t kVectors = std::min<std::size_t>(8, kPanelLanes / kLanes<T>);
  const Tag<T> d;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    for (std::size_t lane = 0; lane < panel.rows.size(); lane += kVectors * kLanes<T>) {
      hn::Vec<Tag<T>> sums[kVectors];
      for (auto& sum : sums) sum = hn::Zero(d);
      for (std::size_t e = x.starts[targets[i]], end = x.starts[targets[i] + 1]; e < end; ++e) {
        const T* column = panel.values + panel.places[x.columns[e]] * kPanelLanes + lane;
        const auto value = hn::Set(d, x.values[e]);
#pragma GCC unroll 8
        for (std::size_t v = 0; v < kVectors; ++v)
          sums[v] = hn::MulAdd(value, hn::Load(d, column + v * kLanes<T>), sums[v]);
      }
#pragma GCC unroll 8
      for (std::size_t v = 0; v < kVectors; ++v)
        hn::Store(sums[v], d, tile + i * kPanelLanes + lane + v * kLanes<T>);
    }
  }
}

template <class T>
void find_dots(const View<T>& x, std::span<const std::uint32_t> targets, const Panel<T>& panel, T* tile) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (std::is_same_v<T, float>) {
    if (x.unit != 0) return integer_dots(x, targets, panel, tile);
  }
#endif
  (x.starts == nullptr ? dense_dots<T> : sparse_dots<T>)(x, targets, panel, tile);
}

// exp(x) for x <= 0. It is 0 well before it would be subnormal, which is slow.
template <class T, class V>
HWY_INLINE V decay(V x) {
  const Tag<T> d;
  const V least = hn::Set(d, std::is_same_v<T, float> ? -60 : -600);
  const V bounded = hn::Min(x, hn::Zero(d));
  if constexpr (std::is_same_v<T, double>) {
    return hn::IfThenZeroElse(x < least, hn::Exp(d, hn::Max(bounded, least)));
  } else {
    // 2^n exp(r), by Taylor's series: Highway's Exp takes twice as long. Adding `shift` leaves n in the low
    // bits.
    const V shift = hn::Set(d, 0x1.8p23F);
    const V shifted = hn::MulAdd(bounded, hn::Set(d, std::numbers::log2e_v<float>), shift);
    const V r = hn::NegMulAdd(shifted - shift, hn::Set(d, std::numbers::ln2_v<float>), bounded);
    const V square = r * r;
    const auto term = [&](float even, float odd)
                          HWY_ATTR { return hn::MulAdd(r, hn::Set(d, odd), hn::Set(d, even)); };
    const V high = hn::MulAdd(square, term(1.F / 720, 1.F / 5040), term(1.F / 24, 1.F / 120));
    const V series = hn::MulAdd(square, hn::MulAdd(square, high, term(1.F / 2, 1.F / 6)), r) + hn::Set(d, 1);
    const hn::RebindToSigned<Tag<T>> bits;
    const auto power = hn::BitCast(bits, series) + hn::ShiftLeft<23>(hn::BitCast(bits, shifted));
    return hn::IfThenZeroElse(x < least, hn::BitCast(d, power));
  }
}

template <class T>
void look_up(const View<T>& x, std::span<const std::uint32_t> targets, const Panel<T>& panel, T* tile) {
  std::size_t columns[kPanelLanes];
  std::copy_n(panel.norms, kPanelLanes, columns);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const T* const row = x.values + targets[i] * x.width;
    for (std::size_t lane = 0; lane < kPanelLanes; ++lane) tile[i * kPanelLanes + lane] = row[columns[lane]];
  }
}

// The vector form of View::value().
template <class T>
void fill_tile(const View<T>& x, std::span<const std::uint32_t> targets, const Panel<T>& panel, T* tile) {
  const Function function = x.function;
  if (function.kind == Kind::kPrecomputed) return look_up(x, targets, panel, tile);
  find_dots(x, targets, panel, tile);
  if (function.kind == Kind::kLinear) return;
  const Tag<T> d;
  const auto gamma = hn::Set(d, static_cast<T>(function.gamma));
  const auto coef0 = hn::Set(d, static_cast<T>(function.coef0));
  const std::size_t lanes = panel.rows.size();
  for (std::size_t i = 0; i < targets.size(); ++i) {
    T* const row = tile + i * kPanelLanes;
    if (x.subtracts) {
      for (std::size_t lane = 0; lane < lanes; ++lane)
        row[lane] = x.value(targets[i], panel.from, panel.rows[lane], row[lane]);
    } else if (function.kind == Kind::kRbf) {
      const auto norm = hn::Set(d, x.norms[targets[i]]);
      for (std::size_t lane = 0; lane < lanes; lane += kLanes<T>) {
        const auto both = norm + hn::Load(d, panel.norms + lane);
        const auto exponent = gamma * hn::MulSub(hn::Set(d, 2), hn::Load(d, row + lane), both);
        hn::Store(decay<T>(exponent), d, row + lane);
      }
    } else {
      for (std::size_t lane = 0; lane < lanes; lane += kLanes<T>) {
        auto base = hn::MulAdd(gamma, hn::Load(d, row + lane), coef0);
        auto value = hn::Set(d, 1);
        if (function.kind == Kind::kSigmoid) {
          value = hn::Tanh(d, base);
        } else {
          for (int bits = function.degree; bits > 0; bits /= 2, base *= base) {
            if (bits % 2 == 1) value *= base;
          }
        }
        hn::Store(value, d, row + lane);
      }
    }
  }
}

template <class T>
void weigh_tile(const T* tile, std::size_t rows, std::size_t lanes, const T* weights, double* sums,
                std::size_t stride) {
  const Tag<T> d;
  for (std::size_t i = 0; i < rows; ++i) {
    const T* const row = tile + i * kPanelLanes;
    auto sum = hn::Zero(d);
#pragma GCC unroll 8
    for (std::size_t lane = 0; lane < kPanelLanes; lane += kLanes<T>) {
      if (lane < lanes) sum = hn::MulAdd(hn::Load(d, row + lane), hn::Load(d, weights + lane), sum);
    }
    sums[i * stride] += hn::GetLane(hn::SumOfLanes(d, sum));
  }
}

template <class T>
void add_row(const T* values, std::size_t count, double weight, double* sums) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) sums[i] += weight * values[i];
}

template <class T>
void add_four_rows(const T* const* rows, std::size_t count, const double* weights, double* sums) {
  const T *const a = rows[0], *const b = rows[1], *const c = rows[2], *const d = rows[3];
  const double of_a = weights[0], of_b = weights[1], of_c = weights[2], of_d = weights[3];
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) sums[i] += of_a * a[i] + of_b * b[i] + (of_c * c[i] + of_d * d[i]);
}

// The first place where score(place), a vector, is least. Two vectors a turn hide the latency of comparing.
template <class T, class Score>
HWY_INLINE Choice least_of(std::size_t count, const Score& score) {
  const Tag<T> d;
  auto places = hn::Iota(d, 0);
  auto even = hn::Set(d, kInfinity<T>), odd = even;
  auto even_places = places, odd_places = places;
  const auto take = [&](std::size_t i, auto& least, auto& least_places) HWY_ATTR {
    const auto scores = score(i);
    least_places = hn::IfThenElse(scores < least, places, least_places);
    least = hn::Min(scores, least);
    places += hn::Set(d, kLanes<T>);
  };
  for (std::size_t i = 0; i < count; i += 2 * kLanes<T>) {
    take(i, even, even_places);
    take(i + kLanes<T>, odd, odd_places);
  }
  const auto least = hn::MinOfLanes(d, hn::Min(even, odd));
  const auto last = hn::Set(d, static_cast<T>(count - 1));
  const auto place = hn::MinOfLanes(d, hn::Min(hn::IfThenElse(even == least, even_places, last),
                                               hn::IfThenElse(odd == least, odd_places, last)));
  return {static_cast<std::size_t>(hn::GetLane(place)), hn::GetLane(least)};
}

template <class T>
Choice update(const StepArrays<T>& arrays, int group, T step, std::size_t rose, std::size_t fell) {
  const Tag<T> d;
  T* const changes = arrays.changes;
  const T *const added = arrays.kernel_row(rose), *const taken = arrays.kernel_row(fell);
  const T* const rising = arrays.rising + group * arrays.length;
  return least_of<T>(arrays.length, [=](std::size_t i) HWY_ATTR {
    const auto change = hn::MulAdd(hn::Set(d, step), hn::Load(d, added + i) - hn::Load(d, taken + i),
                                   hn::Load(d, changes + i));
    hn::Store(change, d, changes + i);
    return change + hn::Load(d, rising + i);
  });
}

// A step gains (the difference of the slopes)^2 / curvature / 2.
template <class T>
Choice partner(const StepArrays<T>& arrays, int group, const Choice& up) {
  const Tag<T> d;
  const T* const row = arrays.kernel_row(up.index);
  const T* const falling = arrays.falling + group * arrays.length;
  const auto up_slope = hn::Set(d, static_cast<T>(up.value));
  const auto up_diagonal = hn::Set(d, arrays.diagonal[up.index]);
  auto largest = hn::Set(d, -kInfinity<T>);
  const Choice best = least_of<T>(arrays.length, [&](std::size_t i) HWY_ATTR {
    const auto slope = hn::Load(d, arrays.changes + i) + hn::Load(d, falling + i);
    largest = hn::Max(largest, slope);
    const auto gain = hn::Max(slope - up_slope, hn::Zero(d));
    const auto curvature =
        hn::NegMulAdd(hn::Set(d, 2), hn::Load(d, row + i), up_diagonal + hn::Load(d, arrays.diagonal + i));
    return gain * gain / hn::Min(hn::Neg(curvature), hn::Set(d, static_cast<T>(-kLeastCurvature)));
  });
  return {best.index, hn::GetLane(hn::MaxOfLanes(d, largest))};
}

template <class T>
constexpr Loops<T> kLoops{2 * kLanes<T>, kTakesMultiples,  fill_tile<T>, weigh_tile<T>,
                          add_row<T>,    add_four_rows<T>, update<T>,    partner<T>};
constexpr std::tuple kAllLoops{kLoops<float>, kLoops<double>};

}  // namespace lgpu::kernel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "math/dispatch.h"

namespace lgpu::kernel {
namespace {

const auto& best_loops() {
  static const auto* const fastest = LGPU_VERSIONS(kAllLoops).front();
  return *fastest;
}

}  // namespace

template <class T>
const Loops<T>& loops() {
  return std::get<Loops<T>>(best_loops());
}
template const Loops<float>& loops();
template const Loops<double>& loops();

}  // namespace lgpu::kernel
#endif
