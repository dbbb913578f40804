#pragma once

#include <string_view>

namespace lgpu {

// The engine's only way to speak. It is called on the thread that called the engine, and may throw to
// cancel the job.
class Observer {
 public:
  virtual ~Observer() = default;

  // LIBLINEAR's log: whole lines, newline included.
  virtual void log(std::string_view /*text*/) {}
  // What the user should hear even when the log is silenced: no "WARNING: " in front, no newline behind.
  virtual void warn(std::string_view /*message*/) {}
  // A warning that an option could not be used as it was given. LIBLINEAR's library writes these to stderr,
  // wherever its log goes.
  virtual void warn_about_option(std::string_view message) { warn(message); }
  // How much of `stage` is done, from 0 to 1; negative when that cannot be known.
  virtual void progress(std::string_view /*stage*/, double /*fraction*/) {}
};

}  // namespace lgpu
