// Loops of a loss over rows, as part of kernels.cpp. The compiler turns them into SIMD code.

template <class T>
void evaluate_rows(const Problem& problem, RowFacts<T> rows, T* scores, T* curvatures, std::size_t count,
                   LossSums& sums) {
  with_loss<T>(problem, rows, [=, &sums](auto loss) HWY_ATTR {
    double value = 0;
    T slope_squares = 0;
    T support_rows = 0;
    T nearness = 0;
    T curvature = 0;
#pragma omp simd reduction(+ : value, slope_squares, support_rows, nearness, curvature)
    for (std::size_t i = 0; i < count; ++i) {
      const LossTerms<T> terms = loss(i, scores[i]);
      scores[i] = terms.slope;
      value += terms.value;
      curvature += curvatures[i] = terms.curvature;
      slope_squares += terms.slope * terms.slope;
      support_rows += terms.slope != 0 ? 1 : 0;
      nearness += kink_nearness(terms.slope, terms.curvature);
    }
    sums.loss += value;
    sums.slope_squares += slope_squares;
    sums.support_rows += support_rows;
    sums.kink_nearness += nearness;
    sums.curvature += curvature;
  });
}

template <class T>
double curvatures(const Problem& problem, RowFacts<T> rows, const T* scores, T kept, T* out,
                  std::size_t count) {
  return with_loss<T>(problem, rows, [=](auto loss) HWY_ATTR {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (std::size_t i = 0; i < count; ++i) {
      total += out[i] = next_curvature(loss(i, scores[i]).curvature, kept, out[i]);
    }
    return total;
  });
}

template <class T>
LineSums measure_line(const Problem& problem, RowFacts<T> rows, const T* scores, const T* change, T length,
                      std::size_t count) {
  return with_loss<T>(problem, rows, [=](auto loss) HWY_ATTR {
    double slope = 0;
    double curvature = 0;
#pragma omp simd reduction(+ : slope, curvature)
    for (std::size_t i = 0; i < count; ++i) {
      const LossTerms<T> terms = loss(i, scores[i] + length * change[i]);
      slope += terms.slope * change[i];
      curvature += terms.curvature * change[i] * change[i];
    }
    return LineSums{slope, curvature};
  });
}
