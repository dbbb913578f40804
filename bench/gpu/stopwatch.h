#pragma once

#include <algorithm>
#include <array>
#include <chrono>

namespace lgpu::kit {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

// The seconds of one `step`, once warm: the median of three rounds, each ended by `wait`.
template <class Step, class Wait>
double seconds_per_step(const Step& step, const Wait& wait) {
  constexpr int kSteps = 10;
  step();
  wait();
  std::array<double, 3> rounds{};
  for (double& round : rounds) {
    const Stopwatch watch;
    for (int i = 0; i < kSteps; ++i) step();
    wait();
    round = watch.seconds() / kSteps;
  }
  std::sort(rounds.begin(), rounds.end());
  return rounds[1];
}

}  // namespace lgpu::kit
