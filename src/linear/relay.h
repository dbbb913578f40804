#pragma once

#include <algorithm>

#include "core/observer.h"

namespace lgpu {

// An observer that passes everything on, as the base of those that change or note a part of it.
class Relay : public Observer {
 public:
  explicit Relay(Observer& next) : next_(next) {}

  void log(std::string_view text) override { next_.log(text); }
  void warn(std::string_view message) override { next_.warn(message); }
  void warn_about_option(std::string_view message) override { next_.warn_about_option(message); }
  void progress(std::string_view stage, double fraction) override { next_.progress(stage, fraction); }
  void used(const DeviceUse& use) override { next_.used(use); }

 private:
  Observer& next_;
};

// Times add up; the device is the last one.
inline void add_use(DeviceUse& total, DeviceUse use) {
  use.peak_gpu_bytes = std::max(use.peak_gpu_bytes, total.peak_gpu_bytes);
  use.start_seconds += total.start_seconds;
  use.load_seconds += total.load_seconds;
  use.solve_seconds += total.solve_seconds;
  use.passes.count += total.passes.count;
  use.passes.seconds += total.passes.seconds;
  total = use;
}

}  // namespace lgpu
