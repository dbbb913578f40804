#pragma once

#include <string>
#include <string_view>

#include "core/observer.h"
#include "device/options.h"

namespace lgpu {

// An observer that passes everything on, as the base of those that change or note a part of it.
class ForwardingObserver : public Observer {
 public:
  explicit ForwardingObserver(Observer& next) : next_(next) {}

  void log(std::string_view text) override { next_.log(text); }
  void warn(std::string_view message) final { warn_of({.pattern = std::string(message)}); }
  void warn_of(const Warning& warning) override { next_.warn_of(warning); }
  void progress(std::string_view stage, double fraction) override { next_.progress(stage, fraction); }
  void used(const DeviceUse& use) override { next_.used(use); }
  void runs_on(const std::string& device) override { next_.runs_on(device); }

 private:
  Observer& next_;
};

// Passes on what one stretch of a longer job says, with its progress as a part of the whole.
class PartialProgress final : public ForwardingObserver {
 public:
  PartialProgress(Observer& whole, bool logs) : ForwardingObserver(whole), logs_(logs) {}

  void begin(double from, double to) {
    from_ = from;
    to_ = to;
  }

  void log(std::string_view text) override {
    if (logs_) ForwardingObserver::log(text);
  }
  void progress(std::string_view stage, double fraction) override {
    ForwardingObserver::progress(stage, fraction < 0 ? fraction : from_ + fraction * (to_ - from_));
  }

 private:
  bool logs_;
  double from_ = 0;
  double to_ = 1;
};

// Knows whether all rows are on GPUs.
class DeviceWatcher final : public ForwardingObserver {
 public:
  DeviceWatcher(Observer& next, Device device) : ForwardingObserver(next), on_gpu_(device == Device::kGpu) {}

  void used(const DeviceUse& use) override {
    on_gpu_ = use.device == "gpu";
    ForwardingObserver::used(use);
  }
  bool on_gpu() const { return on_gpu_; }

 private:
  bool on_gpu_;
};

}  // namespace lgpu
