#pragma once

#include <cstddef>

namespace lgpu {

// How well predictions match labels.
class Score {
 public:
  void add(double prediction, double label) {
    ++rows_;
    correct_ += prediction == label ? 1 : 0;
    squared_error_ += (prediction - label) * (prediction - label);
    p_ += prediction;
    y_ += label;
    pp_ += prediction * prediction;
    yy_ += label * label;
    py_ += prediction * label;
  }

  std::size_t rows() const { return rows_; }
  std::size_t correct() const { return correct_; }
  double accuracy() const { return static_cast<double>(correct_) / static_cast<double>(rows_); }
  double mean_squared_error() const { return squared_error_ / static_cast<double>(rows_); }
  double squared_correlation() const {
    const auto n = static_cast<double>(rows_);
    const double covariance = n * py_ - p_ * y_;
    return covariance * covariance / ((n * pp_ - p_ * p_) * (n * yy_ - y_ * y_));
  }

 private:
  std::size_t rows_ = 0;
  std::size_t correct_ = 0;
  double squared_error_ = 0;
  double p_ = 0, y_ = 0, pp_ = 0, yy_ = 0, py_ = 0;  // sums of predictions p, labels y and their products
};

}  // namespace lgpu
